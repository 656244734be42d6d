/* SPDX-License-Identifier: MIT */
/* Messages to the user, and the numbers that the user writes. */
#include "util.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool qnpu_explain(struct qnpu_message *why, const char *format, ...)
{
    va_list args;

    if (why) {
        va_start(args, format);
        vsnprintf(why->text, sizeof(why->text), format, args);
        va_end(args);
    }
    return false;
}

bool qnpu_explain_more(struct qnpu_message *why, const char *format, ...)
{
    va_list args;

    if (why) {
        size_t used = strlen(why->text);

        va_start(args, format);
        vsnprintf(why->text + used, sizeof(why->text) - used, format, args);
        va_end(args);
    }
    return false;
}

/*
 * Moves @text past the digits that it starts with. Fails if there are none, or
 * too many. Unlike the C library's functions, it takes no spaces and no signs.
 */
static bool take_digits(const char **text, unsigned base, uint64_t *number)
{
    static const char digits[] = "0123456789abcdef";
    const char *start = *text;

    for (*number = 0;; ++*text) {
        const char *digit =
            memchr(digits, tolower((unsigned char)**text), base);

        if (!digit) {
            return *text != start;
        }
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit - digits, number)) {
            return false;
        }
    }
}

/*
 * Parses a number such as 2.46e12 exactly. strtod() would round, and depends on
 * the locale.
 */
static bool parse_with_exponent(const char *text, uint64_t *number)
{
    bool past_point = false;
    uint64_t value = 0, places = 0, exponent;

    for (; *text != 'e'; text++) {
        if (*text == '.' && !past_point) {
            past_point = true;
        } else if (!isdigit((unsigned char)*text) ||
                   __builtin_mul_overflow(value, 10, &value) ||
                   __builtin_add_overflow(value, *text - '0', &value)) {
            return false;
        } else {
            places += past_point;
        }
    }
    text += text[1] == '+' ? 2 : 1;
    if (!take_digits(&text, 10, &exponent) || *text || exponent < places ||
        exponent > 64) {
        return false;
    }
    for (; places < exponent; places++) {
        if (__builtin_mul_overflow(value, 10, &value)) {
            return false;
        }
    }
    *number = value;
    return true;
}

bool qnpu_parse_number(const char *text, uint64_t *number)
{
    static const char suffixes[] = "KMGT";
    const char *suffix;
    unsigned base = 10, shift = 0;
    uint64_t value;

    if (!isdigit((unsigned char)text[0])) {
        return false;
    }
    if (text[strspn(text, "0123456789.")] == 'e') {
        return parse_with_exponent(text, number);
    }
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'X')) {
        base = 16;
        text += 2;
    }
    if (!take_digits(&text, base, &value)) {
        return false;
    }
    if (*text) {
        suffix = strchr(suffixes, toupper((unsigned char)*text));
        if (!suffix || text[1]) {
            return false;
        }
        shift = 10 * (suffix - suffixes + 1);
    }
    if (value > UINT64_MAX >> shift) {
        return false;
    }
    *number = value << shift;
    return true;
}
