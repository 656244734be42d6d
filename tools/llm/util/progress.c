/* SPDX-License-Identifier: MIT */
/* A clock, human-readable sizes, and a progress line for terminals. */
#include "util/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "util/memory.h"

#define ERASE_LINE "\r\033[K"
#define REDRAW_SECONDS 0.1

double clock_seconds(void)
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

SizeText size_text(uint64_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
    double value = (double)bytes;
    size_t unit = 0;
    SizeText size;

    for (; value >= 1024 && unit + 1 < G_N_ELEMENTS(units); unit++) {
        value /= 1024;
    }
    snprintf(size.text, sizeof(size.text), "%.*f %s", unit ? 1 : 0, value,
             units[unit]);
    return size;
}

Progress progress_begin(const char *label, uint64_t total, const char *unit)
{
    return (Progress){ .label = label, .total = total, .unit = unit };
}

void progress_update(Progress *progress, uint64_t done)
{
    double now = clock_seconds();

    if (now - progress->updated_at < REDRAW_SECONDS) {
        return;
    }
    progress->updated_at = now;
    progress->drawn = isatty(STDERR_FILENO);
    if (progress->drawn && progress->unit) {
        fprintf(stderr, ERASE_LINE "%s: %" PRIu64 " of %" PRIu64 " %s",
                progress->label, done, progress->total, progress->unit);
    } else if (progress->drawn) {
        fprintf(stderr, ERASE_LINE "%s: %s of %s", progress->label,
                size_text(done).text, size_text(progress->total).text);
    }
}

void progress_end(Progress *progress)
{
    if (progress->drawn) {
        fputs(ERASE_LINE, stderr);
        progress->drawn = false;
    }
}
