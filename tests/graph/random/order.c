/* SPDX-License-Identifier: MIT */
/* Sorting, searching and compaction. */
#include <stdlib.h>

#include "makers.h"

/* NaN is above infinity, and the two zeros are equal. */
static int compare_values(real a, real b)
{
    if (isnan(a) || isnan(b)) {
        return !isnan(b) - !isnan(a);
    }
    return (a > b) - (a < b);
}

/* Entry i has the keys keys[k][first + i * stride + j], for each j < width. */
struct line {
    struct tensor *const *keys;
    size_t key_count, first, stride, width;
    bool descending;
};

static int compare_entries(const void *left, const void *right, void *opaque)
{
    const struct line *line = opaque;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;

    for (size_t k = 0; k < line->key_count; k++) {
        const real *key = line->keys[k]->values + line->first;

        for (size_t j = 0; j < line->width; j++) {
            int order = compare_values(key[a * line->stride + j],
                                       key[b * line->stride + j]);

            if (order) {
                return line->descending ? -order : order;
            }
        }
    }
    return (a > b) - (a < b);
}

static void sort_line(struct line line, size_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        order[i] = i;
    }
    qsort_r(order, count, sizeof(*order), compare_entries, &line);
}

/* The results are the sorted operands, if any, and then the indices. */
static void expect_sorted(struct step *step, unsigned axis, size_t key_count,
                          bool descending)
{
    const struct tensor *x = step->x[0];
    struct tensor *indices = step->y[step->y_count - 1];
    size_t length = x->shape.n[axis], stride = 1;
    size_t *order = sample_alloc(length, sizeof(*order));
    struct list lines = x->shape;

    lines.n[axis] = length > 0;
    for (unsigned inner = axis + 1; inner < lines.count; inner++) {
        stride *= lines.n[inner];
    }
    for_each_point(p, &lines)
    {
        size_t first = offset_in(x, p.at);

        sort_line(
            (struct line){ step->x, key_count, first, stride, 1, descending },
            order, length);
        for (int64_t i = 0; i < indices->shape.n[axis]; i++) {
            size_t to = offset_in(indices, p.at) + i * stride;

            for (unsigned k = 0; k + 1 < step->y_count; k++) {
                expect_copy(step->y[k], to, step->x[k],
                            first + order[i] * stride);
            }
            expect_exactly(indices, to, order[i]);
        }
    }
}

static void check_sort(struct step *step)
{
    expect_sorted(step, number_attr(step, "dimension"),
                  number_attr(step, "num_keys"),
                  number_attr(step, "descending"));
}

static struct step *add_sort(struct tensor *x, unsigned count, unsigned axis,
                             bool descending)
{
    struct step *step = STEP("sort", check_sort, x);
    unsigned keys = between(1, count);

    step_result(step, x->dtype, x->shape);
    while (step->x_count < count) {
        struct tensor *other = operand(any_type(ALL), x->shape);

        step->x[step->x_count++] = other;
        step_result(step, other->dtype, x->shape);
    }
    step_result(step, ACCEL_I64, x->shape);
    step->selectors = (1U << keys) - 1;
    set_number(step, "dimension", axis);
    set_number(step, "num_keys", keys);
    set_number(step, "descending", descending);
    step_apply(step);
    return step;
}

static struct tensor *make_sort(struct tensor *x)
{
    unsigned count = between(1, 3), axis = random_below(x->shape.count);

    return add_sort(x, count, axis, one_in(2))->y[0];
}

static void check_top_k(struct step *step)
{
    expect_sorted(step, step->x[0]->shape.count - 1, 1,
                  !number_attr(step, "smallest"));
}

static struct tensor *make_top_k(struct tensor *x)
{
    struct step *step = STEP("top_k", check_top_k, x);
    struct list shape = x->shape;
    int64_t *k = &shape.n[shape.count - 1];

    *k = between(*k > 0, one_in(2) && *k > 4 ? 4 : *k);
    step->selectors = 1;
    set_size(step, "k", size_from(*k, 0));
    set_number(step, "smallest", one_in(2));
    return step_giving(step, ACCEL_I32, shape);
}

static void check_search(struct step *step)
{
    const struct tensor *sorted = step->x[0], *values = step->x[1];
    size_t length = sorted->shape.n[sorted->shape.count - 1];
    size_t per_row = values->shape.n[values->shape.count - 1];
    int64_t right = number_attr(step, "right");

    for (size_t i = 0; i < values->count; i++) {
        const real *row = sorted->values + i / per_row * length;
        size_t count = 0;

        for (size_t k = 0; k < length; k++) {
            count += compare_values(row[k], values->values[i]) < right;
        }
        expect_exactly(step->y[0], i, count);
    }
}

static struct tensor *make_search(struct tensor *x)
{
    struct list shape = x->shape;
    struct tensor *sorted = add_sort(x, 1, shape.count - 1, false)->y[0];

    if (x->count > 200 || one_in(2)) {
        list_set(&shape, shape.count - 1, any_size(8));
    }

    struct step *step =
        STEP("searchsorted", check_search, sorted, operand(x->dtype, shape));

    step->selectors = 3;
    set_number(step, "right", one_in(2));
    return step_giving(step, ACCEL_I64, shape);
}

static void expect_zeros_from(struct tensor *y, size_t first)
{
    for (size_t i = first; i < y->count; i++) {
        expect_exactly(y, i, 0);
    }
}

static void check_unique(struct step *step)
{
    const struct tensor *x = step->x[0];
    size_t length = x->shape.n[0], width = length ? x->count / length : 0;
    size_t *order = sample_alloc(length, sizeof(*order)), found = 0, start = 0;

    sort_line((struct line){ step->x, !number_attr(step, "consecutive"), 0,
                             width, width },
              order, length);
    for (size_t i = 0; i < length; i++) {
        bool ends_run = i + 1 == length;

        for (size_t j = 0; j < width && !ends_run; j++) {
            ends_run = x->values[order[i] * width + j] !=
                       x->values[order[i + 1] * width + j];
        }
        expect_exactly(step->y[2], order[i], found);
        for (size_t j = 0; j < width && ends_run; j++) {
            expect_copy(step->y[0], found * width + j, x,
                        order[start] * width + j);
        }
        if (ends_run) {
            expect_exactly(step->y[3], found++, i + 1 - start);
            start = i + 1;
        }
    }
    expect_exactly(step->y[1], 0, found);
    expect_zeros_from(step->y[0], found * width);
    expect_zeros_from(step->y[3], found);
}

static struct tensor *make_unique(struct tensor *any)
{
    /* Each element of an entry is a key of a sort. */
    struct tensor *x = any->shape.count == 2 && any->shape.n[1] <= 4 &&
                               is_plain(list_at(&any->shape, 1))
                           ? any
                           : with_rank(any, 1);
    struct step *step = STEP("unique", check_unique, x);
    struct list entries = LIST_OF(list_at(&x->shape, 0));

    step->selectors = 1;
    set_number(step, "consecutive", one_in(3));
    step_result(step, x->dtype, x->shape);
    step_result(step, ACCEL_I64, (struct list){ 0 });
    step_result(step, ACCEL_I64, entries);
    step_result(step, ACCEL_I64, entries);
    return step_apply(step);
}

/* The count is a result of its own, or else follows the coordinates. */
static void check_nonzero(struct step *step)
{
    const struct tensor *x = step->x[0];
    struct tensor *last = step->y[step->y_count - 1];
    size_t rank = x->shape.count, found = 0;

    for_each_point(p, &x->shape)
    {
        for (size_t axis = 0; axis < rank && x->values[p.index] != 0; axis++) {
            expect_exactly(step->y[0], found * rank + axis, p.at[axis]);
        }
        found += x->values[p.index] != 0;
    }
    for (size_t i = found * rank; i < x->count * rank; i++) {
        expect_exactly(step->y[0], i, 0);
    }
    expect_exactly(last, last->count - 1, found);
}

static struct tensor *make_nonzero(struct tensor *x)
{
    struct step *step = STEP("nonzero", check_nonzero, x);

    step->selectors = 1;
    step_result(step, ACCEL_I64, LIST_OF(N(x->count), N(x->shape.count)));
    step_result(step, ACCEL_I64, (struct list){ 0 });
    return step_apply(step);
}

static struct tensor *make_compact(struct tensor *x)
{
    struct step *step = STEP("compact", check_nonzero, with_rank(x, 1));

    step->selectors = 1;
    return step_giving(step, ACCEL_I64, LIST_OF(N(x->count + 1)));
}

const struct maker order_makers[] = {
    { make_sort, 6, ALL, 1 },
    { make_top_k, 3, ALL, 1 },
    { make_search, 2, ALL, 1 },
    { make_unique, 3, ALL, 1 },
    { make_nonzero, 3, ALL, 0, 100000 },
    { make_compact, 1, QNPU_KIND_BOOL },
    { 0 },
};
