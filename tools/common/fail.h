/* SPDX-License-Identifier: MIT */
/* A command's messages on stderr, each a line that starts with its name. */
#ifndef COMMON_FAIL_H
#define COMMON_FAIL_H

#define MESSAGE_FORMAT __attribute__((format(printf, 1, 2)))

/* The exit status of fail(): 1, unless the command changes it. */
extern int fail_status;

MESSAGE_FORMAT void warning(const char *format, ...);
MESSAGE_FORMAT _Noreturn void fail(const char *format, ...);

/* Fails if any of standard output was lost. */
void flush_output(void);
_Noreturn void print_and_exit(const char *text);

/* Fails if @memory is NULL, and otherwise returns it. */
void *allocated(void *memory);
/* Returns a string to free(), or fails. */
MESSAGE_FORMAT char *xasprintf(const char *format, ...);

#endif
