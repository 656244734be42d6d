/* SPDX-License-Identifier: MIT */
/* Messages, and ending a command with one. */
#include "fail.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_MISUSE 2

#define SAY(format)                                             \
    do {                                                        \
        va_list args;                                           \
                                                                \
        va_start(args, format);                                 \
        fprintf(stderr, "%s: ", program_invocation_short_name); \
        vfprintf(stderr, format, args);                         \
        fputc('\n', stderr);                                    \
        va_end(args);                                           \
    } while (0)

void warning(const char *format, ...)
{
    SAY(format);
}

void fail(const char *format, ...)
{
    SAY(format);
    exit(EXIT_FAILURE);
}

void misuse(const char *format, ...)
{
    SAY(format);
    fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
    exit(EXIT_MISUSE);
}

void misuse_option(int code, char **argv)
{
    const char *word = argv[optind - 1];

    if (code == ':') {
        misuse("%s needs a value", word);
    }
    /*
     * Among several letters, optind has not yet passed the one at fault. A long
     * option sets optopt only if it was given a value that it does not take.
     */
    if (optopt && (strncmp(word, "--", 2) != 0 || !strchr(word, '='))) {
        misuse("there is no option '-%c'", optopt);
    }
    misuse("there is no option '%s'", word);
}

void flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail("cannot write the output: %s", strerror(errno));
    }
}

void answer_with(const char *text)
{
    fputs(text, stdout);
    flush_output();
    exit(EXIT_SUCCESS);
}

void *allocated(void *memory)
{
    if (!memory) {
        fail("out of memory");
    }
    return memory;
}
