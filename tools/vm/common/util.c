/* SPDX-License-Identifier: MIT */
/* Fatal errors, strings, byte queues and word lists. */
#include "util.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void (*die_hook)(const char *message);

static PRINTF(1, 0) char *format_list(const char *text, va_list args)
{
    char *result;

    return allocated(vasprintf(&result, text, args) < 0 ? NULL : result);
}

#define FORMAT_ARGUMENTS(result, text)      \
    do {                                    \
        va_list args;                       \
        va_start(args, text);               \
        (result) = format_list(text, args); \
        va_end(args);                       \
    } while (0)

void die(const char *text, ...)
{
    char *message;

    FORMAT_ARGUMENTS(message, text);
    if (die_hook) {
        die_hook(message);
    } else {
        fprintf(stderr, "accel-vm: %s\n", message);
    }
    _exit(STATUS_FAILED);
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);

    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

bool parse_number(const char *text, long min, long max, long *number)
{
    char *end;

    errno = 0;
    *number = strtol(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno && *number >= min &&
           *number <= max;
}

int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(long ms)
{
    struct timespec left = { ms / 1000, ms % 1000 * 1000000 };

    while (nanosleep(&left, &left) < 0 && errno == EINTR) {
    }
}

void set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void close_fd(int *fd)
{
    if (*fd >= 0) {
        close(*fd);
        *fd = -1;
    }
}

bool write_all(int fd, const void *data, size_t size)
{
    const char *next = data;

    while (size) {
        ssize_t done = write(fd, next, size);

        if (done >= 0) {
            next += done;
            size -= done;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

void close_others(const int *keep, size_t count)
{
    int highest = STDERR_FILENO;

    for (size_t i = 0; i < count; i++) {
        highest = keep[i] > highest ? keep[i] : highest;
    }
    for (int fd = STDERR_FILENO + 1; fd < highest; fd++) {
        bool kept = false;

        for (size_t i = 0; i < count; i++) {
            kept |= keep[i] == fd;
        }
        if (!kept) {
            close(fd);
        }
    }
    closefrom(highest + 1);
}

const char *buffer_data(const Buffer *buffer)
{
    return buffer->memory ? buffer->memory + buffer->start : "";
}

void buffer_append(Buffer *buffer, const void *data, size_t size)
{
    size_t needed = buffer->size + size + 1;

    if (!buffer->memory || buffer->start + needed > buffer->capacity) {
        char *memory = allocated(malloc(needed * 2));

        memcpy(memory, buffer_data(buffer), buffer->size);
        free(buffer->memory);
        buffer->memory = memory;
        buffer->capacity = needed * 2;
        buffer->start = 0;
    }
    if (size) {
        memcpy(buffer->memory + buffer->start + buffer->size, data, size);
    }
    buffer->size += size;
    buffer->memory[buffer->start + buffer->size] = '\0';
}

void buffer_printf(Buffer *buffer, const char *text, ...)
{
    char *result;

    FORMAT_ARGUMENTS(result, text);
    buffer_append(buffer, result, strlen(result));
    free(result);
}

void buffer_add_word(Buffer *buffer, const char *word)
{
    buffer_append(buffer, word, strlen(word) + 1);
}

void buffer_drop(Buffer *buffer, size_t size)
{
    buffer->start += size;
    buffer->size -= size;
}

bool buffer_read_file(Buffer *buffer, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char chunk[65536];
    ssize_t size;

    if (fd < 0) {
        return false;
    }
    while ((size = read(fd, chunk, sizeof(chunk))) > 0) {
        buffer_append(buffer, chunk, size);
    }
    close(fd);
    return size == 0;
}

void buffer_free(Buffer *buffer)
{
    free(buffer->memory);
    *buffer = (Buffer){ 0 };
}

void words_add(Words *words, const char *text, ...)
{
    /* The capacity doubles whenever the count reaches a power of two. */
    if (!(words->count & (words->count - 1))) {
        words->items = allocated(
            reallocarray(words->items, (words->count + 1) * 2, sizeof(char *)));
    }
    FORMAT_ARGUMENTS(words->items[words->count], text);
    words->items[++words->count] = NULL;
}

bool words_contain(const Words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++) {
        if (strcmp(words->items[i], word) == 0) {
            return true;
        }
    }
    return false;
}

void words_split(Words *words, const char *data, size_t size)
{
    const char *end;

    while (size && (end = memchr(data, '\0', size))) {
        words_add(words, "%s", data);
        size -= end + 1 - data;
        data = end + 1;
    }
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void words_sort(Words *words)
{
    if (words->count) {
        qsort(words->items, words->count, sizeof(char *), compare_words);
    }
}

void words_free(Words *words)
{
    for (size_t i = 0; i < words->count; i++) {
        free(words->items[i]);
    }
    free(words->items);
    *words = (Words){ 0 };
}
