/* SPDX-License-Identifier: MIT */
/*
 * A transfer's tag identifies its collective, so that the chips can detect
 * ranks that disagree, and the error message can say how.
 */
#ifndef LIBACCEL_RUNTIME_COLLECTIVE_TAG_H
#define LIBACCEL_RUNTIME_COLLECTIVE_TAG_H

#include "accel/collective.h"

enum collective {
    /* Zero is reserved for hand-written packets. */
    COLLECTIVE_HANDSHAKE = 1,
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_ALL_TO_ALL,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_BARRIER,
    COLLECTIVE_SEND_RECEIVE,
    COLLECTIVE_END
};

/* The rest of a tag is its count of elements, times this. */
#define TAG_COUNT_UNIT (INT64_C(1) << 24)

/* @detail is the enum accel_combine, the root, or a digest of the mesh. */
static inline int64_t tag_kind(enum collective kind, enum accel_dtype dtype,
                               uint16_t detail)
{
    return kind | dtype << 4 | detail << 8;
}

/* Indexed by enum accel_combine, and ended by NULL. */
extern const char *const combine_names[];

struct tag_text {
    char text[96];
};

struct tag_text tag_text(uint64_t tag);

#endif
