/* SPDX-License-Identifier: MIT */
/* Messages, and ending a command with one. */
#include "fail.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int fail_status = EXIT_FAILURE;

void warning(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vwarnx(format, args);
    va_end(args);
}

void fail(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    verrx(fail_status, format, args);
}

void flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail("cannot write the output: %m");
    }
}

void print_and_exit(const char *text)
{
    fputs(text, stdout);
    flush_output();
    _exit(EXIT_SUCCESS);
}

void *allocated(void *memory)
{
    if (!memory) {
        fail("out of memory");
    }
    return memory;
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    char *text;
    int length;

    va_start(args, format);
    length = vasprintf(&text, format, args);
    va_end(args);
    return allocated(length < 0 ? NULL : text);
}
