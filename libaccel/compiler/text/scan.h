/* SPDX-License-Identifier: MIT */
/*
 * The tokenizer of the text form. Each call skips the blanks before its token.
 */
#ifndef LIBACCEL_COMPILER_TEXT_SCAN_H
#define LIBACCEL_COMPILER_TEXT_SCAN_H

#include "compiler/text/text.h"

struct scanner {
    /* The text ends with a NUL, and contains no other. */
    const char *source, *start, *at;
    /* Within a list, the end of a line is a blank. */
    bool in_list;
    /* The latest string, followed by a NUL that its count does not include. */
    ARRAY(char) string;
};

struct word {
    const char *text;
    size_t length;
};

/* For "%.*s". */
#define WORD(word) (int)((word).length < 64 ? (word).length : 64), (word).text

/* Sets an error message about the position @where. */
__attribute__((format(printf, 3, 4))) enum accel_status
scan_error(const struct scanner *s, const char *where, const char *format, ...);
/* Says what was found in place of @what. */
enum accel_status scan_expected(struct scanner *s, const char *what);

const char *scan_next(struct scanner *s);
/* Steps over @mark if that comes next. */
bool scan_accept(struct scanner *s, const char *mark);
enum accel_status scan_expect(struct scanner *s, const char *mark);
/* Letters, digits and underscores, and any of @more. It may be empty. */
struct word scan_word(struct scanner *s, const char *more);
bool word_is(struct word word, const char *text);

enum accel_status scan_string(struct scanner *s, bool allow_zeros);
enum accel_status scan_integer(struct scanner *s, int64_t min, int64_t max,
                               int64_t *value);
/* A number, or 0x and its bits. */
enum accel_status scan_element(struct scanner *s, enum accel_dtype dtype,
                               uint64_t *bits);

#endif
