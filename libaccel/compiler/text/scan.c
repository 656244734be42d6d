/* SPDX-License-Identifier: MIT */
/* The tokenizer of the text form. */
#include "compiler/text/scan.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"

enum accel_status scan_error(const struct scanner *s, const char *where,
                             const char *format, ...)
{
    char cause[ERROR_MESSAGE_SIZE];
    size_t line = 1, column = 1;
    va_list args;

    for (const char *at = s->start; at < where; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
    }
    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);
    return error_set(ACCEL_ERROR_INVALID, "%.200s:%zu:%zu: %s", s->source, line,
                     column, cause);
}

const char *scan_next(struct scanner *s)
{
    for (;;) {
        s->at += strspn(s->at, s->in_list ? " \t\r\n" : " \t\r");
        if (*s->at != '#') {
            return s->at;
        }
        s->at += strcspn(s->at, "\n");
    }
}

enum accel_status scan_expected(struct scanner *s, const char *what)
{
    const char *at = scan_next(s);
    struct word found = { at, 0 };

    if (*at == '\0' || *at == '\n') {
        return scan_error(s, at, "expected %s, but the %s ends", what,
                          *at ? "line" : "text");
    }
    while (at[found.length] > ' ' && at[found.length] < 0x7f) {
        found.length++;
    }
    if (found.length == 0) {
        return scan_error(s, at, "expected %s, not the byte 0x%02x", what,
                          (unsigned char)*at);
    }
    return scan_error(s, at, "expected %s, not '%.*s'", what, WORD(found));
}

bool scan_accept(struct scanner *s, const char *mark)
{
    if (strncmp(scan_next(s), mark, strlen(mark)) != 0) {
        return false;
    }
    s->at += strlen(mark);
    return true;
}

enum accel_status scan_expect(struct scanner *s, const char *mark)
{
    char quoted[16];

    if (scan_accept(s, mark)) {
        return ACCEL_OK;
    }
    snprintf(quoted, sizeof(quoted), "'%s'", mark);
    return scan_expected(s, quoted);
}

struct word scan_word(struct scanner *s, const char *more)
{
    const char *start = scan_next(s);

    while (is_name_char(*s->at) || (*s->at && strchr(more, *s->at))) {
        s->at++;
    }
    return (struct word){ start, s->at - start };
}

bool word_is(struct word word, const char *text)
{
    return strlen(text) == word.length && !memcmp(text, word.text, word.length);
}

static enum accel_status scan_escape(struct scanner *s, char *byte)
{
    const char *at = s->at;

    if (at[1] == '"' || at[1] == '\\') {
        *byte = at[1];
        s->at += 2;
        return ACCEL_OK;
    }
    if (at[1] != 'x' || !at[2] || !at[3] || !strchr(HEX_DIGITS, at[2]) ||
        !strchr(HEX_DIGITS, at[3])) {
        return scan_error(s, at,
                          "an escape is \\\", \\\\ or \\x and two hex digits");
    }
    *byte = (char)strtoul((const char[]){ at[2], at[3], '\0' }, NULL, 16);
    s->at += 4;
    return ACCEL_OK;
}

enum accel_status scan_string(struct scanner *s, bool allow_zeros)
{
    const char *start = scan_next(s);

    if (!scan_accept(s, "\"")) {
        return scan_expected(s, "a string in double quotes");
    }
    for (s->string.count = 0;;) {
        size_t plain = strcspn(s->at, "\"\\\n");
        char byte = 0;

        TRY(array_append(&s->string, s->at, plain));
        s->at += plain;
        if (*s->at != '\\') {
            break;
        }
        TRY(scan_escape(s, &byte));
        if (byte == 0 && !allow_zeros) {
            return scan_error(s, s->at - 4, "a name cannot hold a zero byte");
        }
        TRY(array_push(&s->string, &byte));
    }
    if (*s->at != '"') {
        return scan_error(s, start, "this string is not closed on its line");
    }
    s->at++;
    TRY(array_append(&s->string, NULL, 1));
    s->string.count--;
    return ACCEL_OK;
}

enum accel_status scan_integer(struct scanner *s, int64_t min, int64_t max,
                               int64_t *value)
{
    const char *start = scan_next(s);
    char *end;

    if (!is_digit(start[*start == '-'])) {
        return scan_expected(s, "an integer");
    }
    errno = 0;
    *value = strtoll(start, &end, 10);
    if (is_name_char(*end) || (*end == '.' && end[1] != '.')) {
        return scan_expected(s, "an integer");
    }
    if (errno || *value < min || *value > max) {
        struct word number = { start, end - start };

        return scan_error(s, start, "%.*s is not from %" PRId64 " to %" PRId64,
                          WORD(number), min, max);
    }
    s->at = end;
    return ACCEL_OK;
}

static enum accel_status scan_bits(struct scanner *s, enum accel_dtype dtype,
                                   uint64_t *bits)
{
    size_t digits = strspn(s->at + 2, HEX_DIGITS);

    if (digits == 0 || digits > 2 * accel_dtype_size(dtype)) {
        return scan_error(s, s->at, "%s has 1 to %zu hex digits, not %zu",
                          accel_dtype_name(dtype), 2 * accel_dtype_size(dtype),
                          digits);
    }
    *bits = strtoull(s->at, NULL, 16);
    s->at += 2 + digits;
    return ACCEL_OK;
}

static enum accel_status scan_float(struct scanner *s, bool wide,
                                    uint64_t *bits)
{
    char *end;

    errno = 0;

    double value = wide ? strtod(s->at, &end) : strtof(s->at, &end);

    if (*s->at <= ' ' || end == s->at || is_name_char(*end)) {
        return scan_expected(s, "a number");
    }
    if (errno && isinf(value)) {
        return scan_expected(s, wide ? "a number within the range of f64"
                                     : "a number within the range of f32");
    }
    *bits = wide ? double_bits(value) : float_bits((float)value);
    s->at = end;
    return ACCEL_OK;
}

static enum accel_status scan_u64(struct scanner *s, uint64_t *bits)
{
    char *end;

    errno = 0;
    *bits = strtoull(s->at, &end, 10);
    if (!is_digit(*s->at) || errno || is_name_char(*end) || *end == '.') {
        return scan_expected(s, "an integer from 0 to 2^64 - 1");
    }
    s->at = end;
    return ACCEL_OK;
}

enum accel_status scan_element(struct scanner *s, enum accel_dtype dtype,
                               uint64_t *bits)
{
    int64_t max = INT64_MAX >> (64 - 8 * accel_dtype_size(dtype)), value = 0;

    if (strncmp(scan_next(s), "0x", 2) == 0) {
        return scan_bits(s, dtype, bits);
    }
    if (dtype == ACCEL_F32 || dtype == ACCEL_F64) {
        return scan_float(s, dtype == ACCEL_F64, bits);
    }
    if (dtype_is_float(dtype)) {
        return scan_expected(s, "the bits of a narrow float, such as 0x3f80");
    }
    if (dtype == ACCEL_U64) {
        return scan_u64(s, bits);
    }
    TRY(dtype_kind(dtype) == QNPU_KIND_SIGNED
            ? scan_integer(s, -max - 1, max, &value)
            : scan_integer(s, 0, 2 * max + 1, &value));
    *bits = value;
    return ACCEL_OK;
}
