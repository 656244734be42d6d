/* SPDX-License-Identifier: MIT */
/* The internals of a communicator, which comm.c and calls.c share. */
#ifndef LIBACCEL_COLLECTIVE_COMM_H
#define LIBACCEL_COLLECTIVE_COMM_H

#include "compiler/ir/group.h"
#include "runtime/collective_tag.h"
#include "runtime/device.h"
#include "util/array.h"

/* The cache key of a call's recipe. It has no padding. */
struct call_kind {
    enum collective collective;
    enum accel_dtype dtype;
    enum accel_combine op;
    /* The peers' ranks, or -1. For a broadcast, @from is the root. */
    int to, from;
    /* Nonzero if the data fits in the communicator's @small_bytes. */
    uint32_t small;
};

struct compiled_call {
    struct call_kind kind;
    struct accel_recipe *recipe;
};

struct accel_comm {
    struct accel_device *device;
    struct accel_stream *stream;
    struct accel_mesh mesh;
    unsigned size;
    int64_t small_bytes;

    /* Protects the fields below. */
    pthread_mutex_t lock;
    ARRAY(struct compiled_call) calls;
};

#endif
