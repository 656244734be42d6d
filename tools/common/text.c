/* SPDX-License-Identifier: MIT */
/* Makes untrusted text safe to display. */
#include "text.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define REPLACEMENT 0xfffd
#define REPLACEMENT_BYTES 3
#define ELLIPSIS 0x2026
#define MAX_CHARACTER_BYTES 4
#define SPELLING_SIZE 12

int32_t text_next(const char **text)
{
    int32_t character;
    utf8proc_ssize_t size = utf8proc_iterate(
        (const uint8_t *)*text,
        (utf8proc_ssize_t)strnlen(*text, MAX_CHARACTER_BYTES), &character);

    *text += size > 0 ? size : 1;
    return size > 0 ? character : REPLACEMENT;
}

char *text_repair(const char *text)
{
    uint8_t *copy = malloc(strlen(text) * REPLACEMENT_BYTES + 1), *at = copy;

    if (!copy) {
        return NULL;
    }
    while (*text) {
        at += utf8proc_encode_char(text_next(&text), at);
    }
    *at = '\0';
    return (char *)copy;
}

void text_put(FILE *out, int32_t character)
{
    uint8_t bytes[MAX_CHARACTER_BYTES];

    fwrite(bytes, 1, (size_t)utf8proc_encode_char(character, bytes), out);
}

/* Terminal controls, bidirectional controls, and what XML forbids. */
static bool is_control(int32_t c)
{
    return c < ' ' || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069) || c == 0xfffe || c == 0xffff;
}

static size_t spell(int32_t control, char spelling[SPELLING_SIZE])
{
    return (size_t)snprintf(spelling, SPELLING_SIZE,
                            control < 0x80 ? "\\x%02x" : "\\u%04x",
                            (unsigned)control);
}

static size_t columns_of(int32_t character)
{
    return is_control(character) ? spell(character, (char[SPELLING_SIZE]){ 0 })
                                 : (size_t)utf8proc_charwidth(character);
}

size_t text_columns(const char *text)
{
    size_t columns = 0;

    while (*text) {
        columns += columns_of(text_next(&text));
    }
    return columns;
}

static void show(FILE *out, int32_t character, TextWriter *put)
{
    char spelling[SPELLING_SIZE];

    if (!is_control(character)) {
        put(out, character);
        return;
    }
    spell(character, spelling);
    fputs(spelling, out);
}

size_t text_write(FILE *out, const char *text, size_t columns, TextWriter *put)
{
    size_t total = text_columns(text), head = total, tail = total;
    size_t at = 0, used = 0;
    bool elided = false;

    if (!columns) {
        return 0;
    }
    if (total > columns) {
        head = (columns - 1) / 2;
        tail = total - (columns - 1 - head);
    }
    while (*text) {
        int32_t character = text_next(&text);
        size_t width = columns_of(character);

        if (at + width <= head || at >= tail) {
            show(out, character, put);
            used += width;
        } else if (!elided) {
            put(out, ELLIPSIS);
            elided = true;
            used++;
        }
        at += width;
    }
    return used;
}
