/* SPDX-License-Identifier: MIT */
/* Views, stores, and ops that move elements to places known in advance. */
#include <string.h>

#include "makers.h"

/* Replaces the coordinates of a result's element by those of its source. */
struct mapping {
    void (*map)(const struct step *step, int64_t *at);
};

/* A source outside the first operand is the second operand. */
static void check_mapped(struct step *step)
{
    const struct mapping *mapping = step->detail;

    for_each_point(p, &step->y[0]->shape)
    {
        int64_t at[ACCEL_MAX_RANK];

        memcpy(at, p.at, sizeof(at));
        mapping->map(step, at);

        int64_t from = offset_in(step->x[0], at);

        expect_copy(step->y[0], p.index, step->x[from < 0],
                    from < 0 ? 0 : from);
    }
}

#define MAPPING(name)                                             \
    static void map_##name(const struct step *step, int64_t *at); \
    static const struct mapping name##_mapping = { map_##name };  \
    static void map_##name(const struct step *step, int64_t *at)

static struct step *mapped(const char *op, const struct mapping *mapping,
                           struct tensor *x)
{
    struct step *step = STEP(op, check_mapped, x);

    step->detail = mapping;
    return step;
}

static struct tensor *apply_view(struct step *step, struct list shape)
{
    step_result(step, step->x[0]->dtype, shape);
    step->y[0]->is_state = step->x[0]->is_state;
    step->y[0]->unrounded = step->x[0]->unrounded;
    return step_apply(step);
}

static void check_same_order(struct step *step)
{
    for (size_t i = 0; i < step->y[0]->count; i++) {
        expect_copy(step->y[0], i, step->x[0], i);
    }
}

struct tensor *reshape(struct tensor *x, struct list shape)
{
    struct step *step = STEP("reshape", check_same_order, x);

    set_list(step, "shape", shape);
    return apply_view(step, shape);
}

static struct size size_product(struct size a, struct size b)
{
    return (struct size){ accel_dim_mul(sample.graph, a.dim, b.dim),
                          a.n * b.n };
}

struct tensor *with_rank(struct tensor *x, unsigned rank)
{
    struct list shape = { 0 };
    int extra = (int)x->shape.count - (int)rank;

    if (extra == 0) {
        return x;
    }
    for (int axis = 0; axis < (int)rank; axis++) {
        list_add(&shape,
                 axis + extra < 0 ? N(1) : list_at(&x->shape, axis + extra));
    }
    for (int axis = 0; axis < extra; axis++) {
        list_set(&shape, 0,
                 size_product(list_at(&shape, 0), list_at(&x->shape, axis)));
    }
    return reshape(x, shape);
}

/* Splits axes, merges neighbours, and adds axes of size 1. */
static struct tensor *make_reshape(struct tensor *x)
{
    struct list shape = { 0 };

    for (unsigned axis = 0; axis < x->shape.count; axis++) {
        struct size size = list_at(&x->shape, axis);
        int64_t factor = between(1, 4);

        if (shape.count + x->shape.count - axis < ACCEL_MAX_RANK && one_in(2) &&
            is_plain(size) && size.n % factor == 0) {
            list_add_number(&shape, size.n / factor);
            list_add_number(&shape, factor);
        } else if (shape.count > 0 && one_in(2)) {
            list_set(&shape, shape.count - 1,
                     size_product(list_at(&shape, shape.count - 1), size));
        } else {
            list_add(&shape, size);
        }
    }
    return reshape(x, shape);
}

static struct tensor *make_copy(struct tensor *x)
{
    struct tensor *y =
        step_giving(STEP("copy", check_same_order, x), x->dtype, x->shape);

    y->unrounded = x->unrounded;
    return y;
}

MAPPING(transpose)
{
    const struct list *permutation = list_attr(step, "permutation");
    int64_t own[ACCEL_MAX_RANK];

    memcpy(own, at, sizeof(own));
    for (unsigned i = 0; i < permutation->count; i++) {
        at[permutation->n[i]] = own[i];
    }
}

struct tensor *transpose(struct tensor *x, struct list permutation)
{
    struct step *step = mapped("transpose", &transpose_mapping, x);
    struct list shape = { 0 };

    for (unsigned i = 0; i < permutation.count; i++) {
        list_add(&shape, list_at(&x->shape, permutation.n[i]));
    }
    set_list(step, "permutation", permutation);
    return apply_view(step, shape);
}

static struct tensor *make_transpose(struct tensor *x)
{
    return transpose(x, any_axes(x->shape.count, x->shape.count));
}

MAPPING(slice)
{
    int64_t *along = &at[number_attr(step, "axis")];

    *along = number_attr(step, "start") + *along * number_attr(step, "step");
}

struct tensor *slice(struct tensor *x, unsigned axis, struct size start,
                     struct size count, int64_t stride)
{
    struct step *step = mapped("slice", &slice_mapping, x);
    struct list shape = x->shape;

    list_set(&shape, axis, count);
    set_number(step, "axis", axis);
    set_size(step, "start", start);
    set_size(step, "count", count);
    set_number(step, "step", stride);
    return apply_view(step, shape);
}

static struct tensor *make_slice(struct tensor *x)
{
    unsigned axis = random_below(x->shape.count);
    int64_t size = x->shape.n[axis], step = between(1, 3);
    int64_t start = between(0, size / 2);
    int64_t count = (size - start + step - 1) / step;
    struct size first = size_from(start, 0);

    return slice(x, axis, first, size_from(count - (count > 1 && one_in(2)), 0),
                 step);
}

static void check_broadcast(struct step *step)
{
    for_each_point(p, &step->y[0]->shape)
    {
        expect_copy(step->y[0], p.index, step->x[0],
                    broadcast_offset(step->x[0], &p));
    }
}

struct tensor *broadcast(struct tensor *x, struct list shape)
{
    struct step *step = STEP("broadcast", check_broadcast, x);

    set_list(step, "shape", shape);
    return apply_view(step, shape);
}

MAPPING(broadcast_in_dim)
{
    const struct list *axes = list_attr(step, "broadcast_dimensions");
    int64_t own[ACCEL_MAX_RANK];

    memcpy(own, at, sizeof(own));
    for (unsigned i = 0; i < axes->count; i++) {
        at[i] = step->x[0]->shape.n[i] == 1 ? 0 : own[axes->n[i]];
    }
}

static struct tensor *make_broadcast(struct tensor *x)
{
    struct step *step =
        mapped("broadcast_in_dim", &broadcast_in_dim_mapping, x);
    unsigned rank =
        between(x->shape.count, one_in(3) ? ACCEL_MAX_RANK : x->shape.count);
    struct list axes = any_axes(x->shape.count, rank);
    struct list shape = any_shape(rank, 8);

    for (unsigned i = 0; i < axes.count; i++) {
        if (x->shape.dim[i] != 1) {
            list_set(&shape, axes.n[i], list_at(&x->shape, i));
        }
    }
    set_list(step, "shape", shape);
    set_list(step, "broadcast_dimensions", axes);
    return apply_view(step, shape);
}

static void check_concat(struct step *step)
{
    int64_t axis = number_attr(step, "axis");

    for_each_point(p, &step->y[0]->shape)
    {
        struct tensor *const *part = step->x;
        int64_t at[ACCEL_MAX_RANK];

        memcpy(at, p.at, sizeof(at));
        for (; at[axis] >= (*part)->shape.n[axis]; part++) {
            at[axis] -= (*part)->shape.n[axis];
        }
        expect_copy(step->y[0], p.index, *part, offset_in(*part, at));
    }
}

static struct tensor *make_concat(struct tensor *x)
{
    struct step *step = STEP("concat", check_concat, NULL);
    unsigned axis = random_below(x->shape.count), count = between(1, 3);
    struct list shape = x->shape;

    shape.n[axis] = 0;
    for (unsigned own = random_below(count); step->x_count < count;) {
        struct list part = x->shape;

        if (step->x_count != own && one_in(2)) {
            list_set(&part, axis, any_size(4));
        }
        step->x[step->x_count] =
            step->x_count == own ? x : operand(x->dtype, part);
        step->x_count++;
        shape.n[axis] += part.n[axis];
    }
    set_number(step, "axis", axis);
    return step_giving(step, x->dtype, shape);
}

MAPPING(pad)
{
    const struct list *low = list_attr(step, "edge_padding_low");
    const struct list *interior = list_attr(step, "interior_padding");

    for (unsigned i = 0; i < low->count; i++) {
        int64_t place = at[i] - low->n[i], period = interior->n[i] + 1;

        at[i] = place % period ? -1 : place / period;
    }
}

static struct tensor *make_pad(struct tensor *x)
{
    struct step *step = mapped("pad", &pad_mapping, x);
    struct list low = { 0 }, high = { 0 }, interior = { 0 }, shape = x->shape;

    for (unsigned i = 0; i < shape.count; i++) {
        int64_t most = random_below(shape.count) < 2 ? 2 : 0, *n = &shape.n[i];

        list_add_number(&interior, one_in(2) ? between(0, most) : 0);
        list_add_number(&low, between(-most, most));
        *n += low.n[i] + (*n > 0 ? (*n - 1) * interior.n[i] : 0);
        list_add_number(&high, between(-most, most));
        if (*n + high.n[i] < 0) {
            list_set(&high, i, N(-*n));
        }
        *n += high.n[i];
    }
    step->x[step->x_count++] = operand(x->dtype, (struct list){ 0 });
    set_list(step, "edge_padding_low", low);
    set_list(step, "edge_padding_high", high);
    set_list(step, "interior_padding", interior);
    return step_giving(step, x->dtype, shape);
}

MAPPING(reverse)
{
    const struct list *axes = list_attr(step, "dimensions");

    for (unsigned i = 0; i < axes->count; i++) {
        at[axes->n[i]] = step->x[0]->shape.n[axes->n[i]] - 1 - at[axes->n[i]];
    }
}

static struct tensor *make_reverse(struct tensor *x)
{
    struct step *step = mapped("reverse", &reverse_mapping, x);

    set_list(step, "dimensions",
             any_axes(between(0, x->shape.count), x->shape.count));
    return step_giving(step, x->dtype, x->shape);
}

MAPPING(reverse_rows)
{
    const struct list *shape = &step->x[0]->shape;

    at[shape->count - 1] =
        shape->n[shape->count - 1] - 1 - at[shape->count - 1];
}

static struct tensor *make_reverse_rows(struct tensor *x)
{
    return step_giving(mapped("reverse_rows", &reverse_rows_mapping, x),
                       x->dtype, x->shape);
}

/*
 * Records a write to the state, whose result is the state's next version. The
 * earlier ones and their views leave the pool, since they now show the new one.
 */
static struct tensor *record_write(struct step *step, enum accel_status status)
{
    struct tensor *state = step->x[0];
    size_t kept = 0;

    sample_require(status);
    for (size_t i = 0; i < sample.pool_count; i++) {
        if (!sample.pool[i]->is_state) {
            sample.pool[kept++] = sample.pool[i];
        }
    }
    sample.pool_count = kept;
    step_result(step, state->dtype, state->shape);
    step->y[0]->is_state = true;
    return sample.state->after = step_record(step, &state->value);
}

static void keep_state(struct step *step, const bool *written)
{
    for (size_t i = 0; i < step->y[0]->count; i++) {
        if (!written[i]) {
            expect_copy(step->y[0], i, step->x[0], i);
        }
    }
}

static void check_store(struct step *step)
{
    struct tensor *y = step->y[0];
    bool *written = sample_alloc(y->count, sizeof(bool));

    for_each_point(p, list_attr(step, "shape"))
    {
        int64_t at[ACCEL_MAX_RANK];

        memcpy(at, p.at, sizeof(at));
        map_slice(step, at);
        written[offset_in(y, at)] = true;
        expect(
            y, offset_in(y, at),
            converted(step->x[1], broadcast_offset(step->x[1], &p), y->dtype));
    }
    keep_state(step, written);
}

static struct tensor *writable_state(void)
{
    return sample.state && sample.block == &sample.top &&
                   sample.state->after->shape.count > 0
               ? sample.state->after
               : NULL;
}

/* Into all of the state, or into a slice of it. */
static struct tensor *make_store(struct tensor *x)
{
    struct tensor *state = writable_state();

    if (!state) {
        return NULL;
    }

    struct list shape = state->shape;
    unsigned axis = random_below(shape.count);
    int64_t start = 0, stride = 1;

    if (!same_dims(&x->shape, &shape) || one_in(3)) {
        start = between(0, shape.n[axis] / 2);
        stride = between(1, 2);
        list_set(&shape, axis, N((shape.n[axis] - start) / stride));
        /* Another part of the state may overlap the part that is written. */
        x = one_in(2) ? slice(state, axis, N(0), list_at(&shape, axis), 1)
                      : partner(any_type(ALL), shape);
        x = one_in(2) || is_fp8(x->dtype) ? x : elementwise("add", x, x);
    }

    struct step *step = STEP("store", check_store, state, x);
    struct accel_value *part = accel_graph_slice(
        sample.graph, state->value, (int)axis, start, shape.dim[axis], stride);

    set_number(step, "axis", axis);
    set_number(step, "start", start);
    set_number(step, "step", stride);
    set_list(step, "shape", shape);
    return record_write(step, accel_graph_store(sample.graph, part, x->value));
}

/* The last row for an index wins. */
static void check_scatter(struct step *step)
{
    const struct tensor *indices = step->x[1], *rows = step->x[2];
    bool *written = sample_alloc(step->y[0]->count, sizeof(bool));

    for (size_t i = rows->count; i-- > 0;) {
        size_t width = rows->count / indices->count;
        size_t to = (size_t)indices->values[i / width] * width + i % width;

        if (!written[to]) {
            expect_copy(step->y[0], to, rows, i);
        }
        written[to] = true;
    }
    keep_state(step, written);
}

static struct tensor *make_scatter(struct tensor *x)
{
    struct tensor *state = writable_state();

    if (!state || state->shape.n[0] == 0) {
        return NULL;
    }

    struct list shape = state->shape;

    list_set(&shape, 0,
             same_dims(&x->shape, &shape) ? list_at(&shape, 0) : any_size(4));

    struct tensor *indices =
        fresh_between(one_in(2) ? ACCEL_I32 : ACCEL_I64,
                      LIST_OF(list_at(&shape, 0)), 0, state->shape.n[0] - 1);
    struct tensor *rows = operand(state->dtype, shape);

    return record_write(STEP("scatter", check_scatter, state, indices, rows),
                        accel_graph_scatter(sample.graph, state->value,
                                            indices->value, rows->value));
}

const struct maker move_makers[] = {
    { make_reshape, 8, STORAGE },
    { make_copy, 2, STORAGE },
    { make_transpose, 10, STORAGE, 2 },
    { make_slice, 6, STORAGE, 1 },
    { make_broadcast, 5, STORAGE, 0, 1000 },
    { make_concat, 5, STORAGE, 1, 100000 },
    { make_pad, 5, STORAGE, 1, 100000 },
    { make_reverse, 3, STORAGE },
    { make_reverse_rows, 1, STORAGE, 1 },
    { make_store, 40, STORAGE },
    { make_scatter, 10, STORAGE },
    { 0 },
};
