/* SPDX-License-Identifier: MIT */
/* The phases that collectives are made of. Each works along one level. */
#ifndef LIBACCEL_COMPILER_BACKEND_COLLECTIVE_PHASE_H
#define LIBACCEL_COMPILER_BACKEND_COLLECTIVE_PHASE_H

#include "compiler/backend/collective/plan.h"

/*
 * A part of the value that goes through the phases independently of the other
 * parts. Its rows are divided into one chunk for each member of the group.
 */
struct channel {
    struct plan *plan;
    accel_dim first_element, rows;
    /* The chunks that this rank is still working on. */
    unsigned first_chunk, chunks;
    /* The next step, and the most peers that one packet may address. */
    unsigned step, width;
    /* Small enough to send directly to each peer, whatever the wiring. */
    bool small;
    /* The channel's region of the staging memory. */
    accel_dim staging, staging_size;
};

/* Where element 0 of the value would be; @offset may be negative. */
struct origin {
    enum memory memory;
    accel_dim offset;
};

/* The span of @count chunks, starting at @first. */
struct span channel_span(const struct channel *channel, struct origin origin,
                         unsigned first, unsigned count);
/* Narrows the channel from a level's chunks to this rank's part of them. */
void channel_narrow(struct channel *channel, const struct level *level);

/* Adds a transfer to the channel's next step. */
void channel_add_transfer(struct channel *channel, unsigned peer,
                          unsigned batch, struct span send,
                          struct span receive);

/* Reduce-scatter and scatter narrow the channel; all-gather widens it. */
void phase_reduce_scatter(struct channel *channel, const struct level *level,
                          struct origin dst, struct origin src,
                          unsigned divisor);
/*
 * Works in the result's memory. If @root is outside the level, the members only
 * synchronise.
 */
void phase_scatter(struct channel *channel, const struct level *level,
                   unsigned root);
void phase_all_gather(struct channel *channel, const struct level *level);

/* These move all of the channel's chunks at once. */
void phase_all_reduce(struct channel *channel, const struct level *level,
                      struct origin src, unsigned divisor);
void phase_broadcast(struct channel *channel, const struct level *level,
                     unsigned root);
void phase_all_to_all(struct channel *channel, const struct level *level);

#endif
