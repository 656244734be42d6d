/* SPDX-License-Identifier: MIT */
/* The internals of a device's memory pool. */
#ifndef LIBACCEL_RUNTIME_POOL_H
#define LIBACCEL_RUNTIME_POOL_H

#include "accel/pool.h"

struct pool;
struct queue;

/* NULL if there is no memory. */
struct pool *pool_new(void);
/* It must have no slabs. */
void pool_free(struct pool *pool);

/* Takes back the memory of a pooled buffer that has no references left. */
void pool_release(struct accel_buffer *buffer);
/* Offers the memory of a queue that has ended to all streams. */
void pool_leave(struct queue *queue);
/* Allocates no more from the present slabs, and frees each once it is empty. */
void pool_retire(struct pool *pool);

/*
 * Makes room after the driver has run out of memory. Call it with @step at 0,
 * 1 and so on, and try again each time, until it returns false. Later steps
 * cost more, and may wait for jobs.
 */
bool pool_reclaim(struct accel_device *device, unsigned step);

#endif
