/* SPDX-License-Identifier: MIT */
/*
 * ggml's graphs hold plain numbers, and do not say which of them vary. A
 * pattern learns that from examples: each number is a factor times a symbol,
 * and numbers share a symbol as long as they have kept their proportion.
 *
 * Learning only ever splits a symbol or lowers a factor, so it converges
 * quickly.
 */
#ifndef GGML_QNPU_PATTERN_H
#define GGML_QNPU_PATTERN_H

#include "util.h"

/* The symbol whose value is always 1. */
#define SYMBOL_ONE 0
#define SYMBOL_MAX (INT64_C(1) << 40)

typedef struct Term {
    int64_t factor;
    size_t symbol;
} Term;

/* Numbers are never negative. */
typedef struct Pattern {
    Term *terms;
    size_t count;
    size_t symbols; /* with SYMBOL_ONE */
} Pattern;

/* It matches these numbers alone. */
Pattern pattern_exact(const int64_t *numbers, size_t count);
/*
 * The most specific pattern that matches these numbers and all that @old does.
 */
Pattern pattern_widen(const Pattern *old, const int64_t *numbers);
void pattern_free(Pattern *pattern);

/* @values has room for each symbol. */
bool pattern_match(const Pattern *pattern, const int64_t *numbers,
                   int64_t *values);

#endif
