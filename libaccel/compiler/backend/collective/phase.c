/* SPDX-License-Identifier: MIT */
/*
 * The phases of collectives. In a direct phase every member meets every other.
 * Otherwise shares are passed from neighbour to neighbour, both ways at once.
 * Members meet even with nothing to move, so that any disagreement is seen.
 */
#include "compiler/backend/collective/phase.h"

static const struct span nothing;
static const struct origin result = { MEMORY_RESULT, 0 };

static accel_dim elements_before(const struct lane *lane, unsigned share)
{
    const struct plan *plan = lane->plan;

    return dim_mul(
        plan->dims, plan->row_elements,
        share_start(plan->dims, lane->rows, share, plan->group.size));
}

struct span lane_span(const struct lane *lane, struct origin origin,
                      unsigned first, unsigned count)
{
    struct dim_table *dims = lane->plan->dims;
    accel_dim start = elements_before(lane, first);

    return (struct span){
        origin.memory,
        dim_add(dims, dim_add(dims, origin.offset, lane->first_element), start),
        dim_sub(dims, elements_before(lane, first + count), start),
    };
}

void lane_narrow(struct lane *lane, const struct level *level)
{
    lane->shares /= level->size;
    lane->first_share += level->self * lane->shares;
}

static void lane_widen(struct lane *lane, const struct level *level)
{
    lane->first_share -= level->self * lane->shares;
    lane->shares *= level->size;
}

static struct span all_of(const struct lane *lane, struct origin origin)
{
    return lane_span(lane, origin, lane->first_share, lane->shares);
}

/* The part of the lane's shares that is member @digit's. */
static struct span part_of(const struct lane *lane, const struct level *level,
                           struct origin origin, unsigned digit)
{
    unsigned shares = lane->shares / level->size;

    return lane_span(lane, origin, lane->first_share + digit * shares, shares);
}

/* Takes room for @count spans of up to @pitch. */
static void reserve(struct lane *lane, unsigned count, accel_dim pitch)
{
    struct dim_table *dims = lane->plan->dims;

    lane->staging_size =
        dim_max(dims, lane->staging_size, dim_mul(dims, pitch, count));
}

static struct span staged(const struct lane *lane, unsigned index,
                          accel_dim pitch, accel_dim count)
{
    struct dim_table *dims = lane->plan->dims;

    return (struct span){
        MEMORY_STAGING,
        dim_add(dims, lane->staging, dim_mul(dims, pitch, index)), count
    };
}

void lane_add_transfer(struct lane *lane, unsigned peer, unsigned batch,
                       struct span send, struct span receive)
{
    struct plan *plan = lane->plan;
    const struct transfer transfer = {
        lane->step, batch, peer, plan->transfers.count, send, receive,
    };

    if (plan->status == ACCEL_OK) {
        plan->status = array_push(&plan->transfers, &transfer);
    }
}

static void meet(struct lane *lane, const struct level *level, unsigned digit,
                 struct span send, struct span receive)
{
    lane_add_transfer(lane, level_rank(&lane->plan->group, level, digit),
                      pair_batch(level->self, digit, level->size, lane->width),
                      send, receive);
}

static void combine(struct lane *lane, struct combination combination)
{
    struct plan *plan = lane->plan;

    combination.step = lane->step;
    combination.order = plan->combinations.count;
    if (plan->status == ACCEL_OK) {
        plan->status = array_push(&plan->combinations, &combination);
    }
}

#define for_each_peer(digit, level)                                 \
    for (unsigned(digit) = !(level)->self; (digit) < (level)->size; \
         (digit) += 1 + ((digit) + 1 == (level)->self))

/*
 * Each peer sends what is to be combined with @own, and is sent its own part.
 */
static void reduce_directly(struct lane *lane, const struct level *level,
                            struct combination sum, struct origin src,
                            bool whole)
{
    reserve(lane, level->size - 1, sum.pitch);
    for_each_peer(digit, level)
    {
        meet(lane, level, digit,
             whole ? sum.own : part_of(lane, level, src, digit),
             staged(lane, digit - (digit > level->self), sum.pitch,
                    sum.own.count));
    }
    sum.others = staged(lane, 0, sum.pitch, sum.own.count);
    sum.count = level->size - 1;
    sum.position = level->self;
    combine(lane, sum);
    lane->step++;
}

/* Sides are 0 for up the level and 1 for down it. */
#define SIDES 2

/* The member @distance towards @side, or -1 past the end of a line. */
static int member_at(const struct level *level, unsigned side, int distance)
{
    int size = (int)level->size;
    int digit = (int)level->self + (side ? -distance : distance);

    if (level->ring) {
        return (digit + size) % size;
    }
    return digit >= 0 && digit < size ? digit : -1;
}

/* How far a share travels towards @side. */
static int reach(const struct level *level, unsigned side)
{
    return (int)(level->ring ? (level->size - side) / 2 : level->size - 1);
}

/* @sent and @received are by the side that the data moves towards. */
static void meet_neighbours(struct lane *lane, const struct level *level,
                            const struct span sent[SIDES],
                            const struct span received[SIDES])
{
    for (unsigned side = 0; side < SIDES; side++) {
        int digit = member_at(level, side, 1);

        if (digit >= 0) {
            lane_add_transfer(lane,
                              level_rank(&lane->plan->group, level, digit), 0,
                              sent[side], received[!side]);
        }
    }
}

/*
 * Each sum starts at its farthest members, and grows on its way to its owner.
 */
static void reduce_by_neighbours(struct lane *lane, const struct level *level,
                                 struct combination sum, struct origin src)
{
    struct span received[SIDES] = { 0 };

    reserve(lane, 2 * SIDES, sum.pitch);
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
                                 : part_of(lane, level, src, owner);
            }
            if (next < 0 || member_at(level, side, -1) < 0) {
                continue;
            }

            struct span own = part_of(lane, level, src, next);

            received[side] =
                staged(lane, distance % 2 * SIDES + side, sum.pitch, own.count);
            if (distance > 1) {
                combine(lane, (struct combination){ .result = received[side],
                                                    .own = own,
                                                    .others = received[side],
                                                    .count = 1 });
            }
        }
        meet_neighbours(lane, level, sent, received);
        lane->step += distance > 1;
    }
    sum.others = received[!received[0].memory];
    sum.count = !!received[0].memory + !!received[1].memory;
    combine(lane, sum);
    lane->step++;
}

void phase_reduce_scatter(struct lane *lane, const struct level *level,
                          struct origin dst, struct origin src,
                          unsigned divisor)
{
    const struct combination sum = {
        .result = part_of(lane, level, dst, level->self),
        .own = part_of(lane, level, src, level->self),
        /* No run of shares is longer than the first. */
        .pitch = elements_before(lane, lane->shares / level->size),
        .divisor = divisor,
    };

    if (level->direct || lane->small) {
        reduce_directly(lane, level, sum, src, false);
    } else {
        reduce_by_neighbours(lane, level, sum, src);
    }
    lane_narrow(lane, level);
}

void phase_all_reduce(struct lane *lane, const struct level *level,
                      struct origin src, unsigned divisor)
{
    const struct combination sum = {
        .result = all_of(lane, result),
        .own = all_of(lane, src),
        .pitch = all_of(lane, src).count,
        .divisor = divisor,
    };

    reduce_directly(lane, level, sum, src, true);
}

static void gather_by_neighbours(struct lane *lane, const struct level *level)
{
    for (int distance = 1; distance <= reach(level, 0); distance++) {
        struct span sent[SIDES] = { 0 }, received[SIDES] = { 0 };

        for (unsigned side = 0; side < SIDES && distance <= reach(level, side);
             side++) {
            int passed = member_at(level, side, 1 - distance);
            int coming = member_at(level, side, -distance);

            if (passed >= 0) {
                sent[side] = part_of(lane, level, result, passed);
            }
            if (coming >= 0) {
                received[side] = part_of(lane, level, result, coming);
            }
        }
        meet_neighbours(lane, level, sent, received);
        lane->step++;
    }
}

void phase_all_gather(struct lane *lane, const struct level *level)
{
    lane_widen(lane, level);
    if (!level->direct && !lane->small) {
        gather_by_neighbours(lane, level);
        return;
    }
    for_each_peer(digit, level)
    {
        meet(lane, level, digit, part_of(lane, level, result, level->self),
             part_of(lane, level, result, digit));
    }
    lane->step++;
}

void phase_scatter(struct lane *lane, const struct level *level, unsigned root)
{
    for_each_peer(digit, level)
    {
        meet(lane, level, digit,
             level->self == root ? part_of(lane, level, result, digit)
                                 : nothing,
             digit == root ? part_of(lane, level, result, level->self)
                           : nothing);
    }
    lane->step++;
    lane_narrow(lane, level);
}

void phase_broadcast(struct lane *lane, const struct level *level,
                     unsigned root)
{
    for_each_peer(digit, level)
    {
        meet(lane, level, digit,
             level->self == root ? all_of(lane, result) : nothing,
             digit == root ? all_of(lane, result) : nothing);
    }
    lane->step++;
}

void phase_all_to_all(struct lane *lane, const struct level *level)
{
    for_each_peer(digit, level)
    {
        meet(lane, level, digit,
             part_of(lane, level, (struct origin){ MEMORY_INPUT, 0 }, digit),
             part_of(lane, level, result, digit));
    }
    lane->step++;
}
