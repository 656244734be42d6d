/* SPDX-License-Identifier: MIT */
/* What the guest's kernel has printed, and the bugs that it has reported. */
#include "console.h"

#include <string.h>

#define LINE_BYTES 1024
#define TAIL_BYTES (64 << 10)
#define REPORTS_BYTES (256 << 10)
/* No line reliably ends a report. lockdep's are the longest. */
#define REPORT_LINES 300

/* KASAN's reports start with BUG, and lockdep's and DMA-API's with WARNING. */
static const char *const report_starts[] = {
    "BUG: ",
    "WARNING: ",
    "UBSAN: ",
    "kernel BUG at ",
    "Oops: ",
    "INFO: task ",
    "INFO: trying to register non-static key",
};

/* Skips the time, and the caller if the kernel prints that. */
static const char *message_of(const char *line)
{
    const char *end;

    while (*line == '[' && (end = strchr(line, ']'))) {
        line = end + 1;
    }
    return line + strspn(line, " ");
}

static void end_line(Console *console)
{
    const char *line = buffer_data(&console->line);
    const char *message = message_of(line);
    Buffer *tail = &console->tail;

    console->panicked |= starts_with(message, "Kernel panic");
    for (size_t i = 0; i < COUNT(report_starts); i++) {
        if (starts_with(message, report_starts[i])) {
            console->report_count++;
            console->lines_to_keep = REPORT_LINES;
        }
    }
    if (console->lines_to_keep && console->reports.size < REPORTS_BYTES) {
        buffer_printf(&console->reports, "%s\n", line);
        console->lines_to_keep--;
    }
    buffer_printf(tail, "%s\n", line);
    while (tail->size > TAIL_BYTES) {
        buffer_drop(tail, strcspn(buffer_data(tail), "\n") + 1);
    }
    buffer_drop(&console->line, console->line.size);
}

void console_feed(Console *console, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n') {
            end_line(console);
        } else if (data[i] != '\r' && data[i] != '\0' &&
                   console->line.size < LINE_BYTES) {
            buffer_append(&console->line, &data[i], 1);
        }
    }
}

ConsoleMark console_mark(const Console *console)
{
    return (ConsoleMark){ console->report_count, console->reports.size };
}

bool console_reports(const Console *console, ConsoleMark since, Buffer *text)
{
    if (console->report_count == since.reports) {
        return false;
    }
    buffer_printf(text, "%s", buffer_data(&console->reports) + since.offset);
    if (console->reports.size >= REPORTS_BYTES) {
        buffer_printf(text, "(there were more reports than are kept)\n");
    }
    return true;
}

void console_free(Console *console)
{
    buffer_free(&console->line);
    buffer_free(&console->tail);
    buffer_free(&console->reports);
}
