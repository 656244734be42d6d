/* SPDX-License-Identifier: MIT */
/* Reads a completion that arrives as server-sent events. */
#ifndef BENCH_SERVE_REPLY_H
#define BENCH_SERVE_REPLY_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define REPLY_MAX_EVENT (16 << 20)

/* Starts as zeros. Times are the values of @now, in seconds. */
typedef struct Reply {
    /* The times of the first and the last event that had text. */
    double first, last;
    uint64_t pieces;
    /* By the server's own count; zero if it gave none. */
    uint64_t tokens, prompt_tokens;
    bool finished;
    char error[512];

    /* The current event's data, followed by the incomplete line. */
    char *text;
    size_t data_size, size, capacity;
    bool after_cr, is_error;
} Reply;

/* False once there is an error. */
bool reply_feed(Reply *reply, const char *bytes, size_t size, double now);
/* Frees the reply's memory. False if it has an error or is incomplete. */
bool reply_end(Reply *reply, double now);

/* Keeps the first cause, and returns false. */
bool reply_fail(Reply *reply, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* The message in an API's error object, or NULL. */
const char *error_message(const json_t *body);

#endif
