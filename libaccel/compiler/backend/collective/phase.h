/* SPDX-License-Identifier: MIT */
/* The phases that collectives are made of. Each works along one level. */
#ifndef LIBACCEL_COMPILER_BACKEND_COLLECTIVE_PHASE_H
#define LIBACCEL_COMPILER_BACKEND_COLLECTIVE_PHASE_H

#include "compiler/backend/collective/plan.h"

/*
 * A part of the value that goes through phases of its own. Its rows are dealt
 * to as many shares as the group has members.
 */
struct lane {
    struct plan *plan;
    accel_dim first_element, rows;
    /* The shares that this rank still deals with. */
    unsigned first_share, shares;
    /* Its next step, and how many peers it may meet in one packet. */
    unsigned step, width;
    /* It is small enough to go straight to each peer, whatever the wiring. */
    bool small;
    /* Its stretch of the staging memory. */
    accel_dim staging, staging_size;
};

/* Where element 0 of the value would be; @offset may be negative. */
struct origin {
    enum memory memory;
    accel_dim offset;
};

/* @count shares from @first on. */
struct span lane_span(const struct lane *lane, struct origin origin,
                      unsigned first, unsigned count);
/* From the shares of a level to this rank's part of them. */
void lane_narrow(struct lane *lane, const struct level *level);

/* To the lane's next step. */
void lane_add_transfer(struct lane *lane, unsigned peer, unsigned batch,
                       struct span send, struct span receive);

/* These two narrow the lane, and the next widens it. */
void phase_reduce_scatter(struct lane *lane, const struct level *level,
                          struct origin dst, struct origin src,
                          unsigned divisor);
/* Within the result. With @root past the level, its members only meet. */
void phase_scatter(struct lane *lane, const struct level *level, unsigned root);
void phase_all_gather(struct lane *lane, const struct level *level);

/* These move all the lane's shares at once. */
void phase_all_reduce(struct lane *lane, const struct level *level,
                      struct origin src, unsigned divisor);
void phase_broadcast(struct lane *lane, const struct level *level,
                     unsigned root);
void phase_all_to_all(struct lane *lane, const struct level *level);

#endif
