/* SPDX-License-Identifier: MIT */
/* Reading, writing and repairing UTF-8. */
#include "util/utf8.h"

typedef enum {
    WHOLE,
    UNFINISHED,
    ILL_FORMED
} Form;

/* Classifies the sequence at `at` by table 3-7 of the Unicode standard. */
static Form measure(Span text, size_t at, size_t *size)
{
    const uint8_t *bytes = (const uint8_t *)text.data + at;
    uint8_t lead = bytes[0];
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    size_t whole = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;

    *size = 1;
    if (lead < 0x80) {
        return WHOLE;
    }
    if (lead < 0xc2 || lead > 0xf4) {
        return ILL_FORMED;
    }
    for (; *size < whole; ++*size, low = 0x80, high = 0xbf) {
        if (at + *size == text.size) {
            return UNFINISHED;
        }
        if (bytes[*size] < low || bytes[*size] > high) {
            return ILL_FORMED;
        }
    }
    return WHOLE;
}

size_t utf8_valid_size(Span text)
{
    size_t at = 0, size;

    while (at < text.size && measure(text, at, &size) == WHOLE) {
        at += size;
    }
    return at;
}

int32_t utf8_next(Span text, size_t *at)
{
    const char *start = text.data + *at;

    *at = (size_t)(g_utf8_next_char(start) - text.data);
    return (int32_t)g_utf8_get_char(start);
}

int32_t utf8_previous(Span text, size_t *at)
{
    *at = (size_t)(g_utf8_prev_char(text.data + *at) - text.data);
    return (int32_t)g_utf8_get_char(text.data + *at);
}

size_t utf8_append_lossy(GString *out, Span bytes, bool last)
{
    size_t at = 0, size;

    while (at < bytes.size) {
        Form form = measure(bytes, at, &size);

        if (form == UNFINISHED && !last) {
            break;
        }
        string_append(out, form == WHOLE ? span_slice(bytes, at, at + size)
                                         : span_of(UTF8_REPLACEMENT));
        at += size;
    }
    return at;
}
