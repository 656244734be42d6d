/* SPDX-License-Identifier: MIT */
/* Builds each collective from phases, to suit the wiring and the size. */
#include "compiler/backend/collective/phase.h"

#include <limits.h>

/* Between groups, this many channels are pipelined through the same phases. */
#define STAGGERED_CHANNELS 4
#define NO_ROOT UINT_MAX

static const struct origin input = { MEMORY_INPUT, 0 };
static const struct origin result = { MEMORY_RESULT, 0 };

static bool is_small(const struct plan *plan)
{
    accel_dim elements = dim_mul(plan->dims, plan->rows, plan->row_elements);

    return dim_range(plan->dims, elements).max <=
           plan->levels.small_bytes / (int64_t)accel_dtype_size(plan->dtype);
}

/* Opens channel number @index of @count. */
static struct channel channel_open(struct plan *plan, unsigned index,
                                   unsigned count)
{
    struct dim_table *dims = plan->dims;

    return (struct channel){
        .plan = plan,
        .first_element = dim_mul(dims, plan->row_elements,
                                 chunk_start(dims, plan->rows, index, count)),
        .rows = chunk_count(dims, plan->rows, index, count),
        .chunks = plan->group.size,
        .width = QNPU_EXCHANGE_MAX_TRANSFERS / count,
        .small = is_small(plan),
        .staging = plan->scratch[MEMORY_STAGING],
    };
}

static void channel_close(const struct channel *channel)
{
    channel->plan->scratch[MEMORY_STAGING] =
        dim_add(channel->plan->dims, channel->staging, channel->staging_size);
}

static unsigned divisor_after(const struct plan *plan, unsigned phases)
{
    return plan->op == ACCEL_COMBINE_MEAN && phases == plan->levels.count
               ? plan->group.size
               : 1;
}

/*
 * A channel's first level carries most of its traffic. In a torus, each channel
 * starts on a different level, so that all links are busy. Between groups, all
 * channels start inside the group, one step apart, so that the few links to the
 * switch work at the same time as the others.
 */
static void plan_large_all_reduce(struct plan *plan)
{
    const struct levels *levels = &plan->levels;
    unsigned count = levels->count;
    unsigned channels =
        levels->torus || count == 1 ? count : STAGGERED_CHANNELS;

    for (unsigned index = 0; index < channels; index++) {
        struct channel channel = channel_open(plan, index, channels);
        unsigned first = levels->torus ? index : 0;

        channel.step = levels->torus ? 0 : index;
        for (unsigned i = 0; i < count; i++) {
            phase_reduce_scatter(&channel, &levels->level[(first + i) % count],
                                 result, i ? result : input,
                                 divisor_after(plan, i + 1));
        }
        for (unsigned i = count; i-- > 0;) {
            phase_all_gather(&channel, &levels->level[(first + i) % count]);
        }
        channel_close(&channel);
    }
}

static void plan_small_all_reduce(struct channel *channel)
{
    const struct plan *plan = channel->plan;

    for (unsigned i = 0; i < plan->levels.count; i++) {
        phase_all_reduce(channel, &plan->levels.level[i], i ? result : input,
                         divisor_after(plan, i + 1));
    }
}

/*
 * The origin for @memory, if it starts with the channel's next part at @level.
 */
static struct origin holding_part(const struct channel *channel,
                                  const struct level *level, enum memory memory,
                                  accel_dim *count)
{
    struct channel narrow = *channel;
    struct span part;

    channel_narrow(&narrow, level);
    part = channel_span(&narrow, result, narrow.first_chunk, narrow.chunks);
    *count = part.count;
    return (struct origin){ memory,
                            dim_sub(channel->plan->dims, 0, part.offset) };
}

/* Chunks are in member order, so the level of the top digit comes first. */
static void plan_reduce_scatter(struct channel *channel)
{
    struct plan *plan = channel->plan;
    struct origin src = input, dst = input;
    accel_dim count;

    for (unsigned i = plan->levels.count; i-- > 0; src = dst) {
        const struct level *level = &plan->levels.level[i];

        if (i == 0) {
            dst = holding_part(channel, level, MEMORY_RESULT, &count);
        } else if (src.memory == MEMORY_INPUT) {
            dst = holding_part(channel, level, MEMORY_PARTIAL,
                               &plan->scratch[MEMORY_PARTIAL]);
        }
        phase_reduce_scatter(channel, level, dst, src,
                             divisor_after(plan, plan->levels.count - i));
    }
}

static void gather_all(struct channel *channel)
{
    const struct levels *levels = &channel->plan->levels;

    for (unsigned i = 0; i < levels->count; i++) {
        phase_all_gather(channel, &levels->level[i]);
    }
}

static void plan_all_gather(struct channel *channel)
{
    struct plan *plan = channel->plan;

    channel->first_chunk = plan->group.self;
    channel->chunks = 1;
    plan->copy_to = channel_span(channel, result, channel->first_chunk, 1);
    plan->copy_from = (struct span){ MEMORY_INPUT, 0, plan->copy_to.count };
    gather_all(channel);
}

static void plan_all_to_all(struct channel *channel)
{
    struct plan *plan = channel->plan;
    const struct level all = { plan->group.size, 1, plan->group.self, true,
                               false };

    plan->copy_to = channel_span(channel, result, all.self, 1);
    plan->copy_from = channel_span(channel, input, all.self, 1);
    phase_all_to_all(channel, &all);
}

static void copy_whole(const struct channel *channel)
{
    channel->plan->copy_to = channel_span(channel, result, 0, channel->chunks);
    channel->plan->copy_from = channel_span(channel, input, 0, channel->chunks);
}

/* A large value is scattered and then gathered, so the root sends it once. */
static void plan_broadcast(struct channel *channel)
{
    const struct plan *plan = channel->plan;

    if (plan->group.self == plan->root) {
        copy_whole(channel);
    }
    for (unsigned i = plan->levels.count; i-- > 0;) {
        const struct level *level = &plan->levels.level[i];
        bool reached =
            plan->group.self % level->stride == plan->root % level->stride;
        unsigned root =
            reached ? plan->root / level->stride % level->size : NO_ROOT;

        if (channel->small) {
            phase_broadcast(channel, level, root);
        } else {
            phase_scatter(channel, level, root);
        }
    }
    if (!channel->small) {
        gather_all(channel);
    }
}

static void plan_send_receive(struct channel *channel)
{
    const struct plan *plan = channel->plan;
    const struct span nothing = { 0 };
    struct span send = channel_span(channel, input, 0, channel->chunks);
    struct span receive = channel_span(channel, result, 0, channel->chunks);
    bool both = plan->to == plan->from;

    if (plan->to >= 0) {
        channel_add_transfer(channel, plan->to, 0, send,
                             both ? receive : nothing);
    }
    if (plan->from >= 0 && !both) {
        channel_add_transfer(channel, plan->from, 0, nothing, receive);
    }
}

enum accel_status plan_collective(struct plan *plan)
{
    struct channel channel = channel_open(plan, 0, 1);

    if (plan->kind == COLLECTIVE_BARRIER) {
        for (unsigned i = 0; i < plan->levels.count; i++) {
            phase_broadcast(&channel, &plan->levels.level[i], NO_ROOT);
        }
    } else if (plan->kind == COLLECTIVE_SEND_RECEIVE) {
        plan_send_receive(&channel);
    } else if (plan->group.size == 1) {
        copy_whole(&channel);
    } else if (plan->kind == COLLECTIVE_REDUCE_SCATTER) {
        plan_reduce_scatter(&channel);
    } else if (plan->kind == COLLECTIVE_ALL_GATHER) {
        plan_all_gather(&channel);
    } else if (plan->kind == COLLECTIVE_ALL_TO_ALL) {
        plan_all_to_all(&channel);
    } else if (plan->kind == COLLECTIVE_BROADCAST) {
        plan_broadcast(&channel);
    } else if (channel.small) {
        plan_small_all_reduce(&channel);
    } else {
        plan_large_all_reduce(plan);
        return plan->status;
    }
    channel_close(&channel);
    return plan->status;
}
