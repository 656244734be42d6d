/* SPDX-License-Identifier: MIT */
/* Byte spans and lists of token ids, on top of GLib. */
#ifndef LLM_UTIL_MEMORY_H
#define LLM_UTIL_MEMORY_H

#include <glib.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"

/* A list that is freed when it goes out of scope. */
#define autoids __attribute__((cleanup(ids_free)))

/* Never NULL, even for no items. */
static inline void *xcalloc(size_t count, size_t size)
{
    return g_malloc0_n(MAX(count, 1), size);
}

/* Returns `array`, moved if need be, with room for `count` items. */
void *array_reserve(void *array, size_t *capacity, size_t count, size_t size);

/* Borrowed bytes, which may include NUL. */
typedef struct Span {
    const char *data;
    size_t size;
} Span;

static inline Span span_of(const char *text)
{
    return (Span){ text, strlen(text) };
}

static inline Span span_slice(Span span, size_t start, size_t end)
{
    return (Span){ span.data + start, end - start };
}

static inline bool span_starts_with(Span span, Span prefix)
{
    return span.size >= prefix.size &&
           memcmp(span.data, prefix.data, prefix.size) == 0;
}

static inline bool span_ends_with(Span span, Span suffix)
{
    return span.size >= suffix.size &&
           span_starts_with(
               span_slice(span, span.size - suffix.size, span.size), suffix);
}

static inline bool streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline Span string_span(const GString *string)
{
    return (Span){ string->str, string->len };
}

static inline void string_append(GString *string, Span bytes)
{
    g_string_append_len(string, bytes.data, (gssize)bytes.size);
}

/* Adds `size` bytes at the end, and returns them for the caller to fill. */
static inline char *string_extend(GString *string, size_t size)
{
    g_string_set_size(string, string->len + size);
    return string->str + string->len - size;
}

/* Token ids. All zeros is an empty list. */
typedef struct Ids {
    int32_t *data;
    size_t count, capacity;
} Ids;

void ids_push(Ids *ids, int32_t id);
void ids_append(Ids *ids, const Ids *more);
void ids_free(Ids *ids);

#endif
