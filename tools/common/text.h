/* SPDX-License-Identifier: MIT */
/* Makes untrusted text safe to display. */
#ifndef COMMON_TEXT_H
#define COMMON_TEXT_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/*
 * Reads the character at *@text, which is not the final NUL, and steps over it.
 * A byte that is not UTF-8 gives U+FFFD.
 */
int32_t text_next(const char **text);

/* A copy that is valid UTF-8, to free(); NULL if memory runs out. */
char *text_repair(const char *text);

/* The columns that text_print() needs for all of @text. */
size_t text_columns(const char *text);

/* Writes one printable character. */
typedef void TextWriter(FILE *out, int32_t character);
void text_put(FILE *out, int32_t character);

/*
 * Writes @text on one line, in at most @columns, and returns how many it used.
 * Control characters are escaped, as in \x1b. If the text is too long, an
 * ellipsis replaces its middle, since names tend to differ at both ends.
 */
size_t text_write(FILE *out, const char *text, size_t columns, TextWriter *put);

static inline size_t text_print(FILE *out, const char *text, size_t columns)
{
    return text_write(out, text, columns, text_put);
}

#endif
