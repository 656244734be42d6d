/* SPDX-License-Identifier: MIT */
/* The message that a failed call leaves for the user. */
#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../../common/text.h"

void error_set(Error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(err->text, sizeof(err->text), format, args);
    va_end(args);
}

void error_prepend(Error *err, const char *format, ...)
{
    Error cause = *err, context;
    va_list args;

    va_start(args, format);
    vsnprintf(context.text, sizeof(context.text), format, args);
    va_end(args);
    error_set(err, "%s: %s", context.text, cause.text);
}

void error_append(Error *err, const char *format, ...)
{
    Error cause = *err, advice;
    va_list args;

    va_start(args, format);
    vsnprintf(advice.text, sizeof(advice.text), format, args);
    va_end(args);
    error_set(err, "%s; %s", cause.text, advice.text);
}

void report(const char *format, ...)
{
    /* A byte may be spelt with four. */
    char line[4 * sizeof(Error)] = "";
    Error message;
    va_list args;
    FILE *out;

    va_start(args, format);
    vsnprintf(message.text, sizeof(message.text), format, args);
    va_end(args);

    /* Messages quote files and servers, which must not drive the terminal. */
    out = fmemopen(line, sizeof(line), "w");
    if (out) {
        text_print(out, message.text, SIZE_MAX);
        fclose(out);
    }
    fprintf(stderr, "accel-llm: %s\n", out ? line : "out of memory");
}
