/* SPDX-License-Identifier: MIT */
/* Reading, writing and repairing UTF-8. */
#ifndef LLM_UTIL_UTF8_H
#define LLM_UTIL_UTF8_H

#include "util/memory.h"

#define UTF8_REPLACEMENT "\xef\xbf\xbd"

/* The length of the longest valid prefix. */
size_t utf8_valid_size(Span text);

/* Reads the character at `*at` in valid text, and moves past it. */
int32_t utf8_next(Span text, size_t *at);

/* Reads the character before `*at` in valid text, and moves onto it. */
int32_t utf8_previous(Span text, size_t *at);

/*
 * Appends `bytes`, replacing each maximal ill-formed part with U+FFFD (Unicode
 * section 3.9). Returns the number of bytes consumed. Unless `last` is set, an
 * incomplete character at the end is not consumed.
 */
size_t utf8_append_lossy(GString *out, Span bytes, bool last);

#endif
