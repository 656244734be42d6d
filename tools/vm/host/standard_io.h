/* SPDX-License-Identifier: MIT */
/* The client's descriptors 0 to 2, which are relayed to the command's. */
#ifndef VM_STANDARD_IO_H
#define VM_STANDARD_IO_H

#include <sys/ioctl.h>

#include "../common/stream.h"

/* Call this first, so that no socket reuses a closed descriptor 0 to 2. */
void stdio_reserve(void);

/* Gives the FileMode of each descriptor. */
void stdio_modes(char modes[4]);
/* Opens the streams of a command with these modes, which need not be ours. */
void stdio_attach(Streams *streams, const char *modes);
/*
 * Waits until all output is written; the streams must be over. Returns false,
 * with a message, if some was lost.
 */
bool stdio_finish(void);
/* After stdio_finish(): whether the command printed an EROFS message. */
bool stdio_saw_read_only(void);
/* Takes the terminal out of raw mode. */
void stdio_restore(void);

struct winsize stdio_window(void);
/* Writes to stderr, with carriage returns if the terminal is raw. */
void stdio_log(const char *text, size_t size);

#endif
