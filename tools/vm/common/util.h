/* SPDX-License-Identifier: MIT */
/* Fatal errors, strings, byte queues and word lists. */
#ifndef VM_UTIL_H
#define VM_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../../common/count.h"
#include "../../common/fail.h"

#define PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Exit statuses that are not the command's own. */
enum {
    STATUS_REPORT = 122,
    STATUS_PANIC = 123,
    STATUS_FAILED = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128,
};

/* If set, die() hands its message to this instead of printing it. */
extern void (*die_hook)(const char *message);

_Noreturn void die(const char *text, ...) PRINTF(1, 2);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* Accepts only decimal digits, for a number from min to max. */
bool parse_number(const char *text, long min, long max, long *number);

int64_t now_ms(void);
void sleep_ms(long ms);
void set_nonblocking(int fd);
void close_fd(int *fd);
bool write_all(int fd, const void *data, size_t size);

/* Closes every descriptor above 2 that is not listed. */
void close_others(const int *keep, size_t count);

/* A queue of bytes, always NUL-terminated. A zeroed queue is empty. */
typedef struct Buffer {
    char *memory;
    size_t start;
    size_t size;
    size_t capacity;
} Buffer;

const char *buffer_data(const Buffer *buffer);
void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_printf(Buffer *buffer, const char *text, ...) PRINTF(2, 3);
/* Appends the text with its NUL. */
void buffer_add_word(Buffer *buffer, const char *word);
/* The dropped bytes stay readable until the next append. */
void buffer_drop(Buffer *buffer, size_t size);
/* Appends a file's content, or sets errno. */
bool buffer_read_file(Buffer *buffer, const char *path);
void buffer_free(Buffer *buffer);

/* A list of strings that it owns, ended by NULL unless it is all zeros. */
typedef struct Words {
    char **items;
    size_t count;
} Words;

void words_add(Words *words, const char *text, ...) PRINTF(2, 3);
bool words_contain(const Words *words, const char *word);
/* Adds each NUL-terminated string in the data. */
void words_split(Words *words, const char *data, size_t size);
void words_sort(Words *words);
void words_free(Words *words);

#endif
