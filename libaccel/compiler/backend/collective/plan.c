/* SPDX-License-Identifier: MIT */
/*
 * Puts each collective together from phases, to suit the wiring and the size.
 */
#include "compiler/backend/collective/phase.h"

#include <limits.h>

/* Between groups, so many lanes follow each other through the same phases. */
#define STAGGERED_LANES 4
#define NO_ROOT UINT_MAX

static const struct origin input = { MEMORY_INPUT, 0 };
static const struct origin result = { MEMORY_RESULT, 0 };

static bool is_small(const struct plan *plan)
{
    accel_dim elements = dim_mul(plan->dims, plan->rows, plan->row_elements);

    return dim_range(plan->dims, elements).max <=
           plan->levels.small_bytes / (int64_t)accel_dtype_size(plan->dtype);
}

/* Number @index of @count lanes. */
static struct lane lane_open(struct plan *plan, unsigned index, unsigned count)
{
    struct dim_table *dims = plan->dims;

    return (struct lane){
        .plan = plan,
        .first_element = dim_mul(dims, plan->row_elements,
                                 share_start(dims, plan->rows, index, count)),
        .rows = share_count(dims, plan->rows, index, count),
        .shares = plan->group.size,
        .width = QNPU_EXCHANGE_MAX_TRANSFERS / count,
        .small = is_small(plan),
        .staging = plan->scratch[MEMORY_STAGING],
    };
}

static void lane_close(const struct lane *lane)
{
    lane->plan->scratch[MEMORY_STAGING] =
        dim_add(lane->plan->dims, lane->staging, lane->staging_size);
}

static unsigned divisor_after(const struct plan *plan, unsigned phases)
{
    return plan->op == ACCEL_COMBINE_MEAN && phases == plan->levels.count
               ? plan->group.size
               : 1;
}

/*
 * The first level of a lane carries most of it. In a torus each lane starts on
 * another, so that all links are busy. Between groups all start inside the
 * group, a step apart, so that the few links to the switch work beside the
 * others.
 */
static void plan_large_all_reduce(struct plan *plan)
{
    const struct levels *levels = &plan->levels;
    unsigned count = levels->count;
    unsigned lanes = levels->torus || count == 1 ? count : STAGGERED_LANES;

    for (unsigned index = 0; index < lanes; index++) {
        struct lane lane = lane_open(plan, index, lanes);
        unsigned first = levels->torus ? index : 0;

        lane.step = levels->torus ? 0 : index;
        for (unsigned i = 0; i < count; i++) {
            phase_reduce_scatter(&lane, &levels->level[(first + i) % count],
                                 result, i ? result : input,
                                 divisor_after(plan, i + 1));
        }
        for (unsigned i = count; i-- > 0;) {
            phase_all_gather(&lane, &levels->level[(first + i) % count]);
        }
        lane_close(&lane);
    }
}

static void plan_small_all_reduce(struct lane *lane)
{
    const struct plan *plan = lane->plan;

    for (unsigned i = 0; i < plan->levels.count; i++) {
        phase_all_reduce(lane, &plan->levels.level[i], i ? result : input,
                         divisor_after(plan, i + 1));
    }
}

/* @memory, where it begins with the lane's next part at @level. */
static struct origin holding_part(const struct lane *lane,
                                  const struct level *level, enum memory memory,
                                  accel_dim *count)
{
    struct lane narrow = *lane;
    struct span part;

    lane_narrow(&narrow, level);
    part = lane_span(&narrow, result, narrow.first_share, narrow.shares);
    *count = part.count;
    return (struct origin){ memory, dim_sub(lane->plan->dims, 0, part.offset) };
}

/*
 * Shares lie in the members' order, so the level of the top digit comes first.
 */
static void plan_reduce_scatter(struct lane *lane)
{
    struct plan *plan = lane->plan;
    struct origin src = input, dst = input;
    accel_dim count;

    for (unsigned i = plan->levels.count; i-- > 0; src = dst) {
        const struct level *level = &plan->levels.level[i];

        if (i == 0) {
            dst = holding_part(lane, level, MEMORY_RESULT, &count);
        } else if (src.memory == MEMORY_INPUT) {
            dst = holding_part(lane, level, MEMORY_PARTIAL,
                               &plan->scratch[MEMORY_PARTIAL]);
        }
        phase_reduce_scatter(lane, level, dst, src,
                             divisor_after(plan, plan->levels.count - i));
    }
}

static void gather_all(struct lane *lane)
{
    const struct levels *levels = &lane->plan->levels;

    for (unsigned i = 0; i < levels->count; i++) {
        phase_all_gather(lane, &levels->level[i]);
    }
}

static void plan_all_gather(struct lane *lane)
{
    struct plan *plan = lane->plan;

    lane->first_share = plan->group.self;
    lane->shares = 1;
    plan->copy_to = lane_span(lane, result, lane->first_share, 1);
    plan->copy_from = (struct span){ MEMORY_INPUT, 0, plan->copy_to.count };
    gather_all(lane);
}

static void plan_all_to_all(struct lane *lane)
{
    struct plan *plan = lane->plan;
    const struct level all = { plan->group.size, 1, plan->group.self, true,
                               false };

    plan->copy_to = lane_span(lane, result, all.self, 1);
    plan->copy_from = lane_span(lane, input, all.self, 1);
    phase_all_to_all(lane, &all);
}

static void copy_whole(const struct lane *lane)
{
    lane->plan->copy_to = lane_span(lane, result, 0, lane->shares);
    lane->plan->copy_from = lane_span(lane, input, 0, lane->shares);
}

/* A large value is scattered and then gathered, so the root sends it once. */
static void plan_broadcast(struct lane *lane)
{
    const struct plan *plan = lane->plan;

    if (plan->group.self == plan->root) {
        copy_whole(lane);
    }
    for (unsigned i = plan->levels.count; i-- > 0;) {
        const struct level *level = &plan->levels.level[i];
        bool reached =
            plan->group.self % level->stride == plan->root % level->stride;
        unsigned root =
            reached ? plan->root / level->stride % level->size : NO_ROOT;

        if (lane->small) {
            phase_broadcast(lane, level, root);
        } else {
            phase_scatter(lane, level, root);
        }
    }
    if (!lane->small) {
        gather_all(lane);
    }
}

static void plan_send_receive(struct lane *lane)
{
    const struct plan *plan = lane->plan;
    const struct span nothing = { 0 };
    struct span send = lane_span(lane, input, 0, lane->shares);
    struct span receive = lane_span(lane, result, 0, lane->shares);
    bool both = plan->to == plan->from;

    if (plan->to >= 0) {
        lane_add_transfer(lane, plan->to, 0, send, both ? receive : nothing);
    }
    if (plan->from >= 0 && !both) {
        lane_add_transfer(lane, plan->from, 0, nothing, receive);
    }
}

enum accel_status plan_collective(struct plan *plan)
{
    struct lane lane = lane_open(plan, 0, 1);

    if (plan->kind == COLLECTIVE_BARRIER) {
        for (unsigned i = 0; i < plan->levels.count; i++) {
            phase_broadcast(&lane, &plan->levels.level[i], NO_ROOT);
        }
    } else if (plan->kind == COLLECTIVE_SEND_RECEIVE) {
        plan_send_receive(&lane);
    } else if (plan->group.size == 1) {
        copy_whole(&lane);
    } else if (plan->kind == COLLECTIVE_REDUCE_SCATTER) {
        plan_reduce_scatter(&lane);
    } else if (plan->kind == COLLECTIVE_ALL_GATHER) {
        plan_all_gather(&lane);
    } else if (plan->kind == COLLECTIVE_ALL_TO_ALL) {
        plan_all_to_all(&lane);
    } else if (plan->kind == COLLECTIVE_BROADCAST) {
        plan_broadcast(&lane);
    } else if (lane.small) {
        plan_small_all_reduce(&lane);
    } else {
        plan_large_all_reduce(plan);
        return plan->status;
    }
    lane_close(&lane);
    return plan->status;
}
