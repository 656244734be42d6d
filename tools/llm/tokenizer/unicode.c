/* SPDX-License-Identifier: MIT */
/* The transforms of valid UTF-8 that tokenizers use. */
#include "tokenizer/unicode.h"

#include <utf8proc.h>

#include "util/utf8.h"

enum {
    LONGEST_DECOMPOSITION = 18, /* U+FDFA */
    CHARACTER_BITS = 21,
    /*
     * utf8proc 2.8 mistakes this vowel for "no final consonant", and drops it.
     */
    HANGUL_O_YAE = 0x11a7,
};

static int combining_class(int32_t character)
{
    return utf8proc_get_property(character)->combining_class;
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

    return (x > y) - (x < y);
}

/* A stable sort by class. utf8proc's own is quadratic in the count. */
static void order_marks(int32_t *marks, size_t count)
{
    g_autofree uint64_t *keys = xcalloc(count, sizeof(*keys));

    for (size_t i = 0; i < count; i++) {
        keys[i] = (uint64_t)combining_class(marks[i]) << 56 |
                  (uint64_t)i << CHARACTER_BITS | (uint64_t)marks[i];
    }
    qsort(keys, count, sizeof(*keys), compare_keys);
    for (size_t i = 0; i < count; i++) {
        marks[i] = (int32_t)(keys[i] & ((1U << CHARACTER_BITS) - 1));
    }
}

static void decompose(Ids *out, Span text, unsigned form)
{
    utf8proc_option_t options =
        UTF8PROC_DECOMPOSE | (form & FORM_COMPATIBLE ? UTF8PROC_COMPAT : 0);

    for (size_t at = 0; at < text.size;) {
        int32_t parts[LONGEST_DECOMPOSITION];
        utf8proc_ssize_t count = utf8proc_decompose_char(
            utf8_next(text, &at), parts, G_N_ELEMENTS(parts), options, NULL);

        for (int i = 0; i < MIN(count, LONGEST_DECOMPOSITION); i++) {
            ids_push(out, parts[i]);
        }
    }
    for (size_t start = 0, end; start < out->count; start = end + 1) {
        for (end = start;
             end < out->count && combining_class(out->data[end]);) {
            end++;
        }
        if (end - start > 1) {
            order_marks(out->data + start, end - start);
        }
    }
}

void unicode_normalize(GString *out, Span text, unsigned form)
{
    utf8proc_option_t options =
        form & FORM_COMPOSED ? UTF8PROC_COMPOSE | UTF8PROC_STABLE : 0;
    autoids Ids characters = { 0 };

    decompose(&characters, text, form);
    for (size_t start = 0, end; start < characters.count; start = end) {
        int32_t *run = characters.data + start;
        utf8proc_ssize_t count;

        end = start + 1;
        while (end < characters.count && characters.data[end] != HANGUL_O_YAE) {
            end++;
        }
        count = utf8proc_normalize_utf32(run, (utf8proc_ssize_t)(end - start),
                                         options);
        for (utf8proc_ssize_t i = 0; i < count; i++) {
            g_string_append_unichar(out, run[i]);
        }
    }
}

bool unicode_is_space(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);

    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS &&
            category <= UTF8PROC_CATEGORY_ZP);
}

bool unicode_is_word(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    bool joiner = character == 0x200c || character == 0x200d;
    bool circled_letter = character >= 0x24b6 && character <= 0x24e9;

    /* The range holds letters, marks, digits and letter-like numbers. */
    return (category >= UTF8PROC_CATEGORY_LU &&
            category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || joiner || circled_letter;
}

/* Bytes that are unprintable in Latin-1 map to U+0100 onwards, in order. */
static int32_t printable_for(uint8_t byte)
{
    if (byte <= ' ') {
        return 0x100 + byte;
    }
    if (byte >= 0x7f && byte <= 0xa0) {
        return 0x121 + (byte - 0x7f);
    }
    return byte == 0xad ? 0x143 : byte;
}

void bytes_to_printable(GString *out, Span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        g_string_append_unichar(out, printable_for((uint8_t)bytes.data[i]));
    }
}

void bytes_from_printable(GString *out, Span token)
{
    size_t start = out->len;

    for (size_t at = 0; at < token.size;) {
        int32_t character = utf8_next(token, &at);
        int byte = 0;

        while (byte <= UINT8_MAX && printable_for((uint8_t)byte) != character) {
            byte++;
        }
        if (byte > UINT8_MAX) {
            g_string_truncate(out, start);
            string_append(out, token);
            return;
        }
        g_string_append_c(out, (char)byte);
    }
}
