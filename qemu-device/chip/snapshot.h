/* SPDX-License-Identifier: MIT */
/*
 * A chip's whole state as a series of bytes, with the HBM that is allocated.
 * The chip must be paused, and so must every chip that can send it a frame.
 */
#ifndef QNPU_SNAPSHOT_H
#define QNPU_SNAPSHOT_H

#include "chip.h"

/* Writes or reads exactly @size bytes, on the caller's thread, or fails. */
typedef bool qnpu_transfer_fn(void *opaque, void *data, size_t size);

bool qnpu_chip_save(struct qnpu_chip *chip, qnpu_transfer_fn *write,
                    void *opaque, struct qnpu_message *why);
/*
 * Reads exactly what a save wrote, and validates all of it. After a failure the
 * chip is in its power-on state. No callback is made for interrupts and bus
 * faults that were in progress: the host must save those.
 */
bool qnpu_chip_load(struct qnpu_chip *chip, qnpu_transfer_fn *read,
                    void *opaque, struct qnpu_message *why);

#endif
