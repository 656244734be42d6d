/* SPDX-License-Identifier: MIT */
/* The primitive ops that read and write rows by index. */
#include "makers.h"

enum bounds {
    FAIL,
    SKIP,
    CLAMP,
    WRAP
};

/* Sets the step's bounds, and adds indices into @size that do not fail it. */
static void add_indices(struct step *step, struct list shape, int64_t size)
{
    static const char *const names[] = { "fail", "skip", "clamp", "wrap" };
    enum bounds bounds = size ? random_below(COUNT(names)) : SKIP;
    enum accel_dtype dtype = any_type(INTEGERS);

    set_word(step, "bounds", names, bounds);
    step->x[step->x_count++] =
        bounds == SKIP || bounds == CLAMP
            ? wild_indices(dtype, shape, size)
            : fresh_between(dtype, shape, bounds == WRAP ? -size : 0, size - 1);
}

/*
 * The offset in x, seen as [B, R, W], of element @i of rows [B, T, W] that the
 * second operand selects; or -1.
 */
static int64_t row_offset(const struct step *step, size_t i, unsigned axis)
{
    const struct tensor *x = step->x[0], *indices = step->x[1];
    int64_t rows = x->shape.n[axis], width = 1;
    int64_t taken = axis ? indices->shape.n[axis] : (int64_t)indices->count;

    for (unsigned inner = axis + 1; inner < x->shape.count; inner++) {
        width *= x->shape.n[inner];
    }

    int64_t entry = (int64_t)i / width;
    real row = indices->values[entry];

    if (number_attr(step, "bounds") == CLAMP) {
        row = fminl(fmaxl(row, 0), rows - 1);
    } else if (number_attr(step, "bounds") == WRAP && row < 0) {
        row += rows;
    }
    return row < 0 || row >= rows
               ? -1
               : (entry / taken * rows + (int64_t)row) * width +
                     (int64_t)i % width;
}

static void expect_taken(struct step *step, unsigned axis)
{
    for (size_t i = 0; i < step->y[0]->count; i++) {
        int64_t from = row_offset(step, i, axis);

        if (from < 0) {
            expect_exactly(step->y[0], i, 0);
        } else {
            expect_copy(step->y[0], i, step->x[0], from);
        }
    }
}

static void check_take(struct step *step)
{
    expect_taken(step, step->x[1]->shape.count - 1);
}

static struct tensor *make_take(struct tensor *x)
{
    struct step *step = STEP("take", check_take, x);
    struct list shape = x->shape;

    list_set(&shape, shape.count - 1, any_size(x->count > 300 ? 3 : 40));
    add_indices(step, shape, x->shape.n[shape.count - 1]);
    return step_giving(step, x->dtype, shape);
}

/* Adds indices [B, T], and returns the shape of their rows. */
static struct list add_row_indices(struct step *step)
{
    struct list shape = step->x[0]->shape;

    list_set(&shape, 1, any_size(step->x[0]->count > 300 ? 3 : 40));
    add_indices(step, LIST_OF(list_at(&shape, 0), list_at(&shape, 1)),
                step->x[0]->shape.n[1]);
    return shape;
}

static struct tensor *make_take_rows(struct tensor *x)
{
    struct step *step = STEP("take_rows", check_take, with_rank(x, 3));

    return step_giving(step, x->dtype, add_row_indices(step));
}

static void check_gather(struct step *step)
{
    expect_taken(step, 0);
}

static struct tensor *make_gather(struct tensor *x)
{
    unsigned rank = between(0, x->shape.count < ACCEL_MAX_RANK ? 2 : 1);
    struct list shape = any_shape(rank, 8);

    if (x->shape.n[0] == 0) {
        return NULL;
    }

    struct tensor *indices = fresh_between(one_in(2) ? ACCEL_I32 : ACCEL_I64,
                                           shape, 0, x->shape.n[0] - 1);
    struct step *step = STEP("gather", check_gather, x, indices);

    for (unsigned axis = 1; axis < x->shape.count; axis++) {
        list_add(&shape, list_at(&x->shape, axis));
    }
    set_number(step, "bounds", FAIL);
    step_result(step, x->dtype, shape);
    return step_record_one(
        step, accel_graph_gather(sample.graph, x->value, indices->value));
}

static void check_put(struct step *step)
{
    int64_t *targets = sample_alloc(step->x[2]->count, sizeof(*targets));

    for (size_t i = 0; i < step->x[2]->count; i++) {
        targets[i] = row_offset(step, i, 1);
    }
    expect_updated(step, 2, targets, number_attr(step, "mode"));
}

static struct tensor *make_put(struct tensor *any)
{
    struct tensor *x = with_rank(any, 3);
    struct step *step = STEP("put", check_put, x);
    struct list shape = add_row_indices(step);

    step->x[step->x_count++] = operand(x->dtype, shape);
    set_word(step, "mode", update_modes, random_below(5));
    return step_giving(step, x->dtype, x->shape);
}

static void check_runs(struct step *step)
{
    const struct tensor *runs = step->x[2];
    int64_t *targets = sample_alloc(runs->count, sizeof(*targets));

    for_each_point(p, &runs->shape)
    {
        targets[p.index] = (int64_t)step->x[1]->values[p.at[0]] + p.at[1];
    }
    expect_updated(step, 2, targets, 0);
}

/* The runs do not overlap, since it is open which of them would win. */
static struct tensor *make_runs(struct tensor *any)
{
    struct tensor *x = with_rank(any, 1);
    int64_t count = between(1, 4), room = (int64_t)x->count / count;
    int64_t width = between(room > 0, room);
    struct tensor *starts = tensor_new(ACCEL_I64, LIST_OF(N(count)));

    for (int64_t i = 0; i < count; i++) {
        starts->values[count - 1 - i] = i * room + between(0, room - width);
    }
    starts = supply(starts);
    return step_giving(STEP("put_runs", check_runs, x, starts,
                            operand(x->dtype, LIST_OF(N(count), N(width)))),
                       x->dtype, x->shape);
}

static void check_resample(struct step *step)
{
    const struct tensor *x = step->x[0], *indices = step->x[1];
    bool transposed = number_attr(step, "transposed");
    struct fold fold;

    for_each_point(p, &step->y[0]->shape)
    {
        fold_begin(&fold, ACCEL_REDUCE_SUM, x->dtype);
        for_each_point(q, &indices->shape)
        {
            real ends[] = { q.at[1], indices->values[q.index] };
            real from = ends[!transposed];

            if (ends[transposed] == p.at[1] && from >= 0 &&
                from < x->shape.n[1]) {
                fold_product(&fold, x,
                             offset_in(x, (int64_t[]){ p.at[0], (int64_t)from,
                                                       p.at[2] }),
                             step->x[2], q.index);
            }
        }
        expect_fold(step->y[0], p.index, &fold);
    }
}

static struct tensor *make_resample(struct tensor *any)
{
    struct tensor *x = with_rank(any, 3);
    struct list shape = x->shape;
    bool transposed = one_in(2);
    struct size rows = any_size(8), own = list_at(&shape, 1);
    struct list taps = LIST_OF(N(between(1, 4)), transposed ? own : rows);
    struct tensor *indices = wild_indices(one_in(2) ? ACCEL_I32 : ACCEL_I64,
                                          taps, transposed ? rows.n : own.n);
    struct step *step = STEP("resample", check_resample, x, indices,
                             fresh_between(x->dtype, taps, 1, 2));

    list_set(&shape, 1, rows);
    set_number(step, "transposed", transposed);
    set_size(step, "rows", transposed ? rows : N(0));
    return step_giving(
        step, transposed && x->dtype != ACCEL_F64 ? ACCEL_F32 : x->dtype,
        shape);
}

static void check_bags(struct step *step)
{
    static const enum accel_reduction kinds[] = {
        [ACCEL_BAG_SUM] = ACCEL_REDUCE_SUM,
        [ACCEL_BAG_MEAN] = ACCEL_REDUCE_MEAN,
        [ACCEL_BAG_MAX] = ACCEL_REDUCE_MAX,
    };
    const struct tensor *table = step->x[0], *indices = step->x[1];
    const struct tensor *offsets = step->x[2], *weights = step->x[3];
    struct fold fold;

    for_each_point(p, &step->y[0]->shape)
    {
        size_t bag = p.at[0];
        size_t end = bag + 1 < offsets->count ? (size_t)offsets->values[bag + 1]
                                              : indices->count;

        fold_begin(&fold, kinds[number_attr(step, "mode")], table->dtype);
        for (size_t i = (size_t)offsets->values[bag]; i < end; i++) {
            const int64_t at[] = { (int64_t)indices->values[i], p.at[1] };

            fold_product(&fold, table, offset_in(table, at), weights,
                         weights->shape.count ? i : 0);
        }
        if (fold.count) {
            expect_fold(step->y[0], p.index, &fold);
        } else {
            expect_exactly(step->y[0], p.index, 0);
        }
    }
}

struct tensor *rising_integers(struct size count, int64_t most)
{
    struct tensor *x =
        tensor_new(one_in(2) ? ACCEL_I32 : ACCEL_I64, LIST_OF(count));
    int64_t last = 0;

    for (int64_t i = 0; i < count.n; i++) {
        int64_t room = most - last;

        last += between(0, one_in(2) ? room : room / (count.n - i));
        x->values[i] = last;
    }
    return supply(x);
}

static struct tensor *make_bags(struct tensor *x)
{
    static const char *const modes[] = { "sum", "mean", "max" };
    struct tensor *table = with_rank(x, 2);
    struct step *step = STEP("embedding_bag", check_bags, table);
    struct size entries = any_size(table->shape.n[1] > 100 ? 8 : 70);
    struct size bags = any_size(5);
    enum accel_bag_mode mode = random_below(COUNT(modes));

    if (table->shape.n[0] == 0) {
        return NULL;
    }
    step->x[1] = fresh_between(any_type(INTEGERS), LIST_OF(entries), 0,
                               table->shape.n[0] - 1);
    step->x[2] = rising_integers(bags, entries.n);
    step->x[3] = mode == ACCEL_BAG_SUM ? fresh(x->dtype, LIST_OF(entries))
                                       : scalar(x->dtype, 1);
    step->x_count = 4;
    set_word(step, "mode", modes, mode);
    return step_giving(step, x->dtype,
                       LIST_OF(bags, list_at(&table->shape, 1)));
}

const struct maker index_makers[] = {
    { make_take, 3, STORAGE, 1 },
    { make_take_rows, 2, STORAGE, 0, 100000 },
    { make_gather, 3, STORAGE, 1, 20000 },
    { make_put, 4, ALL, 0, 100000 },
    { make_runs, 1, STORAGE },
    { make_resample, 2, FLOATS, 0, 300 },
    { make_bags, 2, FLOATS, 0, 20000 },
    { 0 },
};
