/* SPDX-License-Identifier: MIT */
/* What the guest's kernel has printed, and the bugs that it has reported. */
#ifndef VM_CONSOLE_H
#define VM_CONSOLE_H

#include "../common/util.h"

/* A place in the console's history. All zeros is its start. */
typedef struct ConsoleMark {
    unsigned int reports;
    size_t offset;
} ConsoleMark;

/*
 * The console's state, whose size is bounded whatever the guest prints. A
 * zeroed one is empty.
 */
typedef struct Console {
    Buffer line; /* not yet ended */
    Buffer tail; /* the last lines */
    Buffer reports;
    unsigned int report_count;
    unsigned int lines_to_keep; /* lines still to save of the current report */
    bool panicked;
} Console;

void console_feed(Console *console, const char *data, size_t size);
ConsoleMark console_mark(const Console *console);
/* Appends the reports since the mark, and says whether there were any. */
bool console_reports(const Console *console, ConsoleMark since, Buffer *text);
void console_free(Console *console);

#endif
