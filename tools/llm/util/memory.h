/* SPDX-License-Identifier: MIT */
/* Allocation that ends the command when it fails, and growing arrays. */
#ifndef LLM_UTIL_MEMORY_H
#define LLM_UTIL_MEMORY_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Variables that are released when they go out of scope. */
#define autofree __attribute__((cleanup(free_pointer_at)))
#define autobuf __attribute__((cleanup(buffer_free)))
#define autoids __attribute__((cleanup(ids_free)))

void free_pointer_at(void *variable);
void *xcalloc(size_t count, size_t size);
char *xstrdup(const char *text);
char *xprintf(const char *format, ...) PRINTF_LIKE(1, 2);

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

/* Owned bytes. All zeros is an empty buffer. */
typedef struct Buffer {
    char *data;
    size_t size, capacity;
} Buffer;

/* Adds `size` bytes at the end, and returns them for the caller to fill. */
char *buffer_extend(Buffer *buffer, size_t size);
void buffer_append(Buffer *buffer, Span bytes);
void buffer_swap(Buffer *a, Buffer *b);
/* The contents with a NUL after them, valid until the next change. */
const char *buffer_string(Buffer *buffer);
void buffer_free(Buffer *buffer);

static inline Span buffer_span(const Buffer *buffer)
{
    return (Span){ buffer->data ? buffer->data : "", buffer->size };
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
