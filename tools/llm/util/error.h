/* SPDX-License-Identifier: MIT */
/* The message that a failed call leaves for the user. */
#ifndef LLM_UTIL_ERROR_H
#define LLM_UTIL_ERROR_H

#include <glib.h>
#include <stdbool.h>

typedef struct Error {
    char text[2048];
} Error;

#define error_set(err, ...) \
    ((void)g_snprintf((err)->text, sizeof((err)->text), __VA_ARGS__))

/* Puts "CONTEXT: " before the message. */
#define error_prepend(err, ...) \
    error_join(err, g_strdup_printf(__VA_ARGS__), ": ", g_strdup((err)->text))

/* Puts "; ADVICE" after the message. */
#define error_append(err, ...) \
    error_join(err, g_strdup((err)->text), "; ", g_strdup_printf(__VA_ARGS__))

/* Sets the message, and frees `first` and `second`. */
void error_join(Error *err, char *first, const char *separator, char *second);

/* These evaluate to false, so a function can end with `return fail(...)`. */
#define fail(err, ...) (error_set(err, __VA_ARGS__), false)
#define fail_in(err, ...) (error_prepend(err, __VA_ARGS__), false)

/* Writes one line on stderr, after the command's name. */
void report(const char *format, ...) G_GNUC_PRINTF(1, 2);

#endif
