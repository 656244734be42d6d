/* SPDX-License-Identifier: MIT */
/* The message that a failed call leaves for the user. */
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>

#include "../../common/text.h"

void error_join(Error *err, char *first, const char *separator, char *second)
{
    error_set(err, "%s%s%s", first, separator, second);
    g_free(first);
    g_free(second);
}

void report(const char *format, ...)
{
    /* Escaping turns a byte into at most four. */
    char line[4 * sizeof(Error)] = "";
    FILE *out = fmemopen(line, sizeof(line), "w");
    Error message;
    va_list args;

    va_start(args, format);
    vsnprintf(message.text, sizeof(message.text), format, args);
    va_end(args);

    /* Messages quote files and servers, so escape control characters. */
    if (out) {
        text_print(out, message.text, SIZE_MAX);
        fclose(out);
    }
    fprintf(stderr, "accel-llm: %s\n", out ? line : "out of memory");
}
