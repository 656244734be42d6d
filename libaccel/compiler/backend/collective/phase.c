/* SPDX-License-Identifier: MIT */
/*
 * The phases of collectives. In a direct phase, every member exchanges data
 * with every other. Otherwise chunks are passed from neighbour to neighbour, in
 * both directions at once. Members exchange packets even when there is no data
 * to move, so that any disagreement between them is detected.
 */
#include "compiler/backend/collective/phase.h"

static const struct span nothing;
static const struct origin result = { MEMORY_RESULT, 0 };

static accel_dim elements_before(const struct channel *channel, unsigned chunk)
{
    const struct plan *plan = channel->plan;

    return dim_mul(
        plan->dims, plan->row_elements,
        chunk_start(plan->dims, channel->rows, chunk, plan->group.size));
}

struct span channel_span(const struct channel *channel, struct origin origin,
                         unsigned first, unsigned count)
{
    struct dim_table *dims = channel->plan->dims;
    accel_dim start = elements_before(channel, first);

    return (struct span){
        origin.memory,
        dim_add(dims, dim_add(dims, origin.offset, channel->first_element),
                start),
        dim_sub(dims, elements_before(channel, first + count), start),
    };
}

void channel_narrow(struct channel *channel, const struct level *level)
{
    channel->chunks /= level->size;
    channel->first_chunk += level->self * channel->chunks;
}

static void channel_widen(struct channel *channel, const struct level *level)
{
    channel->first_chunk -= level->self * channel->chunks;
    channel->chunks *= level->size;
}

static struct span all_of(const struct channel *channel, struct origin origin)
{
    return channel_span(channel, origin, channel->first_chunk, channel->chunks);
}

/* The channel's chunks that belong to member @digit. */
static struct span part_of(const struct channel *channel,
                           const struct level *level, struct origin origin,
                           unsigned digit)
{
    unsigned chunks = channel->chunks / level->size;

    return channel_span(channel, origin, channel->first_chunk + digit * chunks,
                        chunks);
}

/* Reserves staging memory for @count spans of up to @pitch elements. */
static void reserve(struct channel *channel, unsigned count, accel_dim pitch)
{
    struct dim_table *dims = channel->plan->dims;

    channel->staging_size =
        dim_max(dims, channel->staging_size, dim_mul(dims, pitch, count));
}

static struct span staged(const struct channel *channel, unsigned index,
                          accel_dim pitch, accel_dim count)
{
    struct dim_table *dims = channel->plan->dims;

    return (struct span){
        MEMORY_STAGING,
        dim_add(dims, channel->staging, dim_mul(dims, pitch, index)), count
    };
}

void channel_add_transfer(struct channel *channel, unsigned peer,
                          unsigned batch, struct span send, struct span receive)
{
    struct plan *plan = channel->plan;
    const struct transfer transfer = {
        channel->step, batch, peer, plan->transfers.count, send, receive,
    };

    if (plan->status == ACCEL_OK) {
        plan->status = array_push(&plan->transfers, &transfer);
    }
}

static void meet(struct channel *channel, const struct level *level,
                 unsigned digit, struct span send, struct span receive)
{
    channel_add_transfer(
        channel, level_rank(&channel->plan->group, level, digit),
        pair_batch(level->self, digit, level->size, channel->width), send,
        receive);
}

static void combine(struct channel *channel, struct combination combination)
{
    struct plan *plan = channel->plan;

    combination.step = channel->step;
    combination.order = plan->combinations.count;
    if (plan->status == ACCEL_OK) {
        plan->status = array_push(&plan->combinations, &combination);
    }
}

#define for_each_peer(digit, level)                                 \
    for (unsigned(digit) = !(level)->self; (digit) < (level)->size; \
         (digit) += 1 + ((digit) + 1 == (level)->self))

/* Receives each peer's contribution to @own, and sends each peer its part. */
static void reduce_directly(struct channel *channel, const struct level *level,
                            struct combination sum, struct origin src,
                            bool whole)
{
    reserve(channel, level->size - 1, sum.pitch);
    for_each_peer(digit, level)
    {
        meet(channel, level, digit,
             whole ? sum.own : part_of(channel, level, src, digit),
             staged(channel, digit - (digit > level->self), sum.pitch,
                    sum.own.count));
    }
    sum.others = staged(channel, 0, sum.pitch, sum.own.count);
    sum.count = level->size - 1;
    sum.position = level->self;
    combine(channel, sum);
    channel->step++;
}

/* Side 0 is towards higher members of the level, and side 1 towards lower. */
#define SIDES 2

/* The member @distance steps towards @side, or -1 past the end of a line. */
static int member_at(const struct level *level, unsigned side, int distance)
{
    int size = (int)level->size;
    int digit = (int)level->self + (side ? -distance : distance);

    if (level->ring) {
        return (digit + size) % size;
    }
    return digit >= 0 && digit < size ? digit : -1;
}

/* How many steps a chunk travels towards @side. */
static int reach(const struct level *level, unsigned side)
{
    return (int)(level->ring ? (level->size - side) / 2 : level->size - 1);
}

/* @sent and @received are indexed by the side that the data moves towards. */
static void neighbour_transfers(struct channel *channel,
                                const struct level *level,
                                const struct span sent[SIDES],
                                const struct span received[SIDES])
{
    for (unsigned side = 0; side < SIDES; side++) {
        int digit = member_at(level, side, 1);

        if (digit >= 0) {
            channel_add_transfer(
                channel, level_rank(&channel->plan->group, level, digit), 0,
                sent[side], received[!side]);
        }
    }
}

/*
 * Each sum starts at the farthest members, and accumulates on the way to its
 * owner.
 */
static void reduce_by_neighbours(struct channel *channel,
                                 const struct level *level,
                                 struct combination sum, struct origin src)
{
    struct span received[SIDES] = { 0 };

    reserve(channel, 2 * SIDES, sum.pitch);
    for (int distance = reach(level, 0); distance > 0; distance--) {
        struct span sent[SIDES] = { 0 };

        for (unsigned side = 0; side < SIDES; side++) {
            int owner = member_at(level, side, distance);
            int next = member_at(level, side, distance - 1);

            if (distance > reach(level, side)) {
                continue;
            }
            if (owner >= 0) {
                sent[side] = received[side].memory
                                 ? received[side]
                                 : part_of(channel, level, src, owner);
            }
            if (next < 0 || member_at(level, side, -1) < 0) {
                continue;
            }

            struct span own = part_of(channel, level, src, next);

            received[side] = staged(channel, distance % 2 * SIDES + side,
                                    sum.pitch, own.count);
            if (distance > 1) {
                combine(channel, (struct combination){ .result = received[side],
                                                       .own = own,
                                                       .others = received[side],
                                                       .count = 1 });
            }
        }
        neighbour_transfers(channel, level, sent, received);
        channel->step += distance > 1;
    }
    sum.others = received[!received[0].memory];
    sum.count = !!received[0].memory + !!received[1].memory;
    combine(channel, sum);
    channel->step++;
}

void phase_reduce_scatter(struct channel *channel, const struct level *level,
                          struct origin dst, struct origin src,
                          unsigned divisor)
{
    const struct combination sum = {
        .result = part_of(channel, level, dst, level->self),
        .own = part_of(channel, level, src, level->self),
        /* No run of chunks is longer than the first. */
        .pitch = elements_before(channel, channel->chunks / level->size),
        .divisor = divisor,
    };

    if (level->direct || channel->small) {
        reduce_directly(channel, level, sum, src, false);
    } else {
        reduce_by_neighbours(channel, level, sum, src);
    }
    channel_narrow(channel, level);
}

void phase_all_reduce(struct channel *channel, const struct level *level,
                      struct origin src, unsigned divisor)
{
    const struct combination sum = {
        .result = all_of(channel, result),
        .own = all_of(channel, src),
        .pitch = all_of(channel, src).count,
        .divisor = divisor,
    };

    reduce_directly(channel, level, sum, src, true);
}

static void gather_by_neighbours(struct channel *channel,
                                 const struct level *level)
{
    for (int distance = 1; distance <= reach(level, 0); distance++) {
        struct span sent[SIDES] = { 0 }, received[SIDES] = { 0 };

        for (unsigned side = 0; side < SIDES && distance <= reach(level, side);
             side++) {
            int passed = member_at(level, side, 1 - distance);
            int coming = member_at(level, side, -distance);

            if (passed >= 0) {
                sent[side] = part_of(channel, level, result, passed);
            }
            if (coming >= 0) {
                received[side] = part_of(channel, level, result, coming);
            }
        }
        neighbour_transfers(channel, level, sent, received);
        channel->step++;
    }
}

void phase_all_gather(struct channel *channel, const struct level *level)
{
    channel_widen(channel, level);
    if (!level->direct && !channel->small) {
        gather_by_neighbours(channel, level);
        return;
    }
    for_each_peer(digit, level)
    {
        meet(channel, level, digit,
             part_of(channel, level, result, level->self),
             part_of(channel, level, result, digit));
    }
    channel->step++;
}

void phase_scatter(struct channel *channel, const struct level *level,
                   unsigned root)
{
    for_each_peer(digit, level)
    {
        meet(channel, level, digit,
             level->self == root ? part_of(channel, level, result, digit)
                                 : nothing,
             digit == root ? part_of(channel, level, result, level->self)
                           : nothing);
    }
    channel->step++;
    channel_narrow(channel, level);
}

void phase_broadcast(struct channel *channel, const struct level *level,
                     unsigned root)
{
    for_each_peer(digit, level)
    {
        meet(channel, level, digit,
             level->self == root ? all_of(channel, result) : nothing,
             digit == root ? all_of(channel, result) : nothing);
    }
    channel->step++;
}

void phase_all_to_all(struct channel *channel, const struct level *level)
{
    for_each_peer(digit, level)
    {
        meet(channel, level, digit,
             part_of(channel, level, (struct origin){ MEMORY_INPUT, 0 }, digit),
             part_of(channel, level, result, digit));
    }
    channel->step++;
}
