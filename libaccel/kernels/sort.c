/* SPDX-License-Identifier: MIT */
/* One launch of a stable merge sort, which gives the order of each row. */
#include "keys.h"

/* So few indices of a row are picked one by one, which beats a sort. */
#define MOST_PICKED 8
#define LENGTH_PER_PICK 8

enum {
    KEYS,
    POSITIONS
};

struct sort {
    /* The coordinates of this instance's part of the input and the output. */
    long at[QNPU_DIMS];
    long length, row, launch;
    bool wide;
    int64_t tiles[2][SORT_RUN];
};

static void load_runs(struct sort *s, unsigned part, void *tile, long first,
                      long count)
{
    const long at[QNPU_DIMS] = { first, s->row, part, (s->launch - 1) % 2 };

    tile_load_rows(0, 1, tile, SORT_SCRATCH, at,
                   ((struct tile_shape){ 1, count, s->wide }));
}

static long key_at(struct sort *s, long position)
{
    int64_t key = 0;

    load_runs(s, KEYS, &key, position, 1);
    return s->wide ? key : (int32_t)key;
}

/*
 * The runs are from @first to @middle and from there to @end. Returns how many
 * of the first @count elements of their merge come from the first run.
 */
static long share_of_first(struct sort *s, long first, long middle, long end,
                           long count)
{
    long low = count - tpc_min(count, end - middle);
    long high = tpc_min(count, middle - first);

    while (low < high) {
        long share = (low + high) / 2;

        if (key_at(s, first + share) <= key_at(s, middle + count - share - 1)) {
            low = share + 1;
        } else {
            high = share;
        }
    }
    return low;
}

static void merge(struct sort *s, struct tile_shape shape)
{
    long run = (long)SORT_RUN << (s->launch - 1);
    long done = s->at[0] % (2 * run), first = s->at[0] - done;
    long middle = tpc_min(first + run, s->length);
    long end = tpc_min(middle + run, s->length);
    long skip = share_of_first(s, first, middle, end, done);
    long split =
        share_of_first(s, first, middle, end, done + shape.length) - skip;

    for (unsigned part = KEYS; part <= POSITIONS; part++) {
        load_runs(s, part, s->tiles[part], first + skip, split);
        load_runs(s, part, lane_at(s->tiles[part], split, s->wide),
                  middle + done - skip, shape.length - split);
    }
    tile_merge(s->tiles[KEYS], s->tiles[POSITIONS], split, shape);
}

/* Loads the keys and their positions. @spare holds a row of several. */
static void load_input(struct sort *s, struct tile_shape shape, void *spare)
{
    int64_t *keys = s->tiles[KEYS], *positions = s->tiles[POSITIONS];
    const struct tile_shape row = { 1, shape.length, s->wide };

    tile_load_rows(0, 1, keys, SORT_INPUT, s->at, shape);
    make_keys(keys, positions, tensor_type(SORT_INPUT)->kind,
              tpc_arg(SORT_ARG_DESCENDING), shape);
    if (shape.rows > 1) {
        tile_ramp_rows(spare, 0, 1, row);
        tile_unary(SPREAD_COLUMNS, positions, spare, shape);
    } else {
        tile_ramp_rows(positions, s->at[0], 1, row);
    }
}

/*
 * Stores the position of each row's first least key, and then the next. A lane
 * that has been picked gets the largest key and position, and so loses ties.
 */
static void pick_least(struct sort *s, struct tile_shape shape, void *spare)
{
    int64_t *keys = s->tiles[KEYS], *positions = s->tiles[POSITIONS];
    long largest = s->wide ? INT64_MAX : INT32_MAX;

    for (;;) {
        tile_reduce_rows(IMIN, spare, keys, shape);
        tile_unary(SPREAD_ROWS, spare, spare, shape);
        tile_binary(IEQ, spare, spare, keys, shape);
        tile_ternary(SELECT, QNPU_TILE_SCALAR_RS3, spare, spare, positions,
                     largest, shape);
        tile_reduce_rows(IMIN, spare, spare, shape);
        tile_store_rows(0, 1, spare, SORT_OUTPUT, s->at,
                        ((struct tile_shape){ shape.rows, 1, s->wide }));
        if (++s->at[0] == tpc_size(SORT_OUTPUT, 0)) {
            return;
        }
        tile_unary(SPREAD_ROWS, spare, spare, shape);
        tile_binary(IEQ, spare, spare, positions, shape);
        tile_ternary(SELECT, QNPU_TILE_SCALAR_RS2, keys, spare, largest, keys,
                     shape);
        tile_ternary(SELECT, QNPU_TILE_SCALAR_RS2, positions, spare, largest,
                     positions, shape);
    }
}

void tpc_main(long part, long block, long i2, long i3, long i4)
{
    long rows = tpc_arg(SORT_ARG_ROWS);
    struct sort s;

    s.at[0] = part * SORT_RUN;
    s.at[1] = s.row = block * rows;
    s.at[2] = i2;
    s.at[3] = i3;
    s.at[4] = i4;
    s.row +=
        tpc_size(SORT_INPUT, 1) *
        (i2 + tpc_size(SORT_INPUT, 2) * (i3 + tpc_size(SORT_INPUT, 3) * i4));
    s.length = tpc_size(SORT_INPUT, 0);
    s.launch = tpc_arg(SORT_ARG_LAUNCH);
    s.wide = tensor_is_wide(SORT_INPUT);

    bool last = (long)SORT_RUN << s.launch >= s.length;
    const struct tile_shape shape = {
        tpc_min(rows, tpc_size(SORT_INPUT, 1) - s.at[1]),
        tpc_min(SORT_RUN, s.length - s.at[0]),
        s.wide,
    };

    if (last && s.at[0] >= tpc_size(SORT_OUTPUT, 0)) {
        return;
    }
    if (s.launch) {
        merge(&s, shape);
    } else {
        int64_t spare[SORT_RUN];
        long k = tpc_size(SORT_OUTPUT, 0);

        load_input(&s, shape, spare);
        if (last && k <= MOST_PICKED && k * LENGTH_PER_PICK <= s.length) {
            pick_least(&s, shape, spare);
            return;
        }
        tile_sort(s.tiles[KEYS], s.tiles[POSITIONS], shape);
    }
    if (last) {
        tile_store_rows(QNPU_TILE_CLIPPED, 1, s.tiles[POSITIONS], SORT_OUTPUT,
                        s.at, shape);
        return;
    }
    for (unsigned tile = KEYS; tile <= POSITIONS; tile++) {
        const long at[QNPU_DIMS] = { s.at[0], s.row, tile, s.launch % 2 };

        tile_store_rows(0, 1, s.tiles[tile], SORT_SCRATCH, at, shape);
    }
}
