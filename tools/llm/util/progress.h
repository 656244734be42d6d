/* SPDX-License-Identifier: MIT */
/* A clock, human-readable sizes, and a progress line for terminals. */
#ifndef LLM_UTIL_PROGRESS_H
#define LLM_UTIL_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Monotonic. */
double clock_seconds(void);

typedef struct SizeText {
    char text[32];
} SizeText;

/* Formats a size, such as "1.5 GiB". */
SizeText size_text(uint64_t bytes);

typedef struct Progress {
    const char *label;
    uint64_t total;
    const char *unit; /* NULL for bytes */
    double updated_at;
    bool drawn;
} Progress;

Progress progress_begin(const char *label, uint64_t total, const char *unit);
void progress_update(Progress *progress, uint64_t done);
/* Erases the line. */
void progress_end(Progress *progress);

#endif
