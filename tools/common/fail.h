/* SPDX-License-Identifier: MIT */
/* A command's messages on stderr, each a line that starts with its name. */
#ifndef COMMON_FAIL_H
#define COMMON_FAIL_H

#define MESSAGE_FORMAT __attribute__((format(printf, 1, 2)))

MESSAGE_FORMAT void warning(const char *format, ...);
/* It then exits with status 1. */
MESSAGE_FORMAT _Noreturn void fail(const char *format, ...);
/* For a wrong command line: it points to --help, and exits with status 2. */
MESSAGE_FORMAT _Noreturn void misuse(const char *format, ...);

/* For what getopt_long() gives a bad option: ':' or '?'. */
_Noreturn void misuse_option(int code, char **argv);

/* Fails if any of standard output was lost. */
void flush_output(void);
/* For --help and --version: prints @text, and exits. */
_Noreturn void answer_with(const char *text);

/* Fails if @memory is NULL, and otherwise returns it. */
void *allocated(void *memory);

#endif
