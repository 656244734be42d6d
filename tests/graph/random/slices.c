/* SPDX-License-Identifier: MIT */
/* StableHLO's gather, scatter and dynamic slices. */
#include <string.h>

#include "makers.h"

static int64_t clamped(real index, int64_t most)
{
    return (int64_t)fminl(fmaxl(index, 0), most);
}

/* The attributes that a gather and a scatter share, in this order. */
enum {
    WINDOW_DIMS,
    COLLAPSED_DIMS,
    OPERAND_BATCHING,
    INDEX_BATCHING,
    INDEX_MAP,
    VECTOR_DIM,
    SHARED_ATTRS
};

struct slicing {
    struct list attrs[SHARED_ATTRS];
    /* The slice's size on each axis of the operand, and all the slices' shape.
     */
    struct list sizes, shape;
    struct tensor *indices;
};

/* Returns false if the slices would have too high a rank. */
static bool choose_slicing(const struct tensor *x, bool must_fit,
                           struct slicing *s)
{
    struct list *a = s->attrs, batch = any_shape(between(0, 2), 8);
    struct list windows = { 0 }, startable = { 0 };
    unsigned rank = x->shape.count;

    for (unsigned axis = 0; axis < rank; axis++) {
        struct size size = list_at(&x->shape, axis);

        if (size.n > 0 && batch.count < 4 && one_in(6)) {
            unsigned place = random_below(batch.count + 1);

            /* The batch axis that was there moves to the end. */
            if (list_find(&a[INDEX_BATCHING], place) >= 0) {
                place = batch.count;
            }
            list_add(&batch, list_at(&batch, place));
            list_set(&batch, place, size);
            list_add_number(&a[OPERAND_BATCHING], axis);
            list_add_number(&a[INDEX_BATCHING], place);
            list_add_number(&s->sizes, 1);
            continue;
        }
        list_add_number(&startable, axis);
        if ((size.n > 0 || !must_fit) && one_in(3)) {
            list_add_number(&a[COLLAPSED_DIMS], axis);
            list_add_number(&s->sizes, 1);
        } else {
            size = one_in(2) ? size : N(between(size.n > 0, size.n));
            list_add(&s->sizes, size);
            list_add(&windows, size);
        }
    }

    unsigned total = batch.count + windows.count, used = 0;
    struct list order = any_axes(
        between(startable.count > 0, startable.count < 3 ? startable.count : 3),
        startable.count);

    if (total > ACCEL_MAX_RANK) {
        return false;
    }
    a[WINDOW_DIMS] = sorted_axes(windows.count, total);
    for (unsigned axis = 0; axis < total; axis++) {
        int window = list_find(&a[WINDOW_DIMS], axis);

        list_add(&s->shape, window < 0 ? list_at(&batch, used++)
                                       : list_at(&windows, window));
    }
    for (unsigned i = 0; i < order.count; i++) {
        list_add_number(&a[INDEX_MAP], startable.n[order.n[i]]);
    }

    /* One start needs no axis for its vector. */
    bool implicit = order.count == 1 && one_in(2);
    unsigned vector = implicit ? batch.count : random_below(batch.count + 1);
    struct list shape = { 0 };

    for (unsigned axis = 0; axis < batch.count + !implicit; axis++) {
        list_add(&shape, axis == vector
                             ? N(order.count)
                             : list_at(&batch, axis - (axis > vector)));
    }
    for (unsigned i = 0; i < a[INDEX_BATCHING].count; i++) {
        int64_t axis = a[INDEX_BATCHING].n[i];

        list_set(&a[INDEX_BATCHING], i, N(axis + (axis >= vector)));
    }
    list_add_number(&a[VECTOR_DIM], vector);
    s->indices = wild_indices(any_type(INTEGERS), shape,
                              order.count ? x->shape.n[a[INDEX_MAP].n[0]] : 1);
    return true;
}

static void set_slicing(struct step *step, const struct slicing *s,
                        const char *const *names)
{
    for (unsigned i = 0; i < VECTOR_DIM; i++) {
        set_list(step, names[i], s->attrs[i]);
    }
    set_number(step, "index_vector_dim", s->attrs[VECTOR_DIM].n[0]);
}

/*
 * The offset in the first operand of the slices' element at @point, or -1. With
 * @sizes, the starts are clamped so that such a slice fits.
 */
static int64_t locate(const struct step *step, const struct tensor *indices,
                      const struct walk *point, const struct list *sizes)
{
    struct list *const *a = step->numbers;
    const struct tensor *x = step->x[0];
    int64_t index_at[ACCEL_MAX_RANK + 1], at[ACCEL_MAX_RANK];
    unsigned vector = a[VECTOR_DIM]->n[0], batch = 0, window = 0;

    for (unsigned axis = 0; axis < point->shape->count; axis++) {
        if (list_find(a[WINDOW_DIMS], axis) < 0) {
            index_at[batch + (batch >= vector)] = point->at[axis];
            batch++;
        }
    }
    for (unsigned axis = 0; axis < x->shape.count; axis++) {
        int batching = list_find(a[OPERAND_BATCHING], axis);
        int component = list_find(a[INDEX_MAP], axis);
        real place = 0;

        if (component >= 0) {
            index_at[vector] = component;
            place = indices->values[offset_in(indices, index_at)];
        }
        if (sizes) {
            place = clamped(place, x->shape.n[axis] - sizes->n[axis]);
        }
        if (batching >= 0) {
            place += index_at[a[INDEX_BATCHING]->n[batching]];
        } else if (list_find(a[COLLAPSED_DIMS], axis) < 0) {
            place += point->at[a[WINDOW_DIMS]->n[window++]];
        }
        at[axis] = place < 0 ? -1 : clamped(place, x->shape.n[axis]);
    }
    return offset_in(x, at);
}

static void check_gather(struct step *step)
{
    const struct list *sizes = list_attr(step, "slice_sizes");

    for_each_point(p, &step->y[0]->shape)
    {
        expect_copy(step->y[0], p.index, step->x[0],
                    locate(step, step->x[1], &p, sizes));
    }
}

static struct tensor *make_gather(struct tensor *x)
{
    static const char *const names[] = { "offset_dims", "collapsed_slice_dims",
                                         "operand_batching_dims",
                                         "start_indices_batching_dims",
                                         "start_index_map" };
    struct slicing s = { 0 };

    if (!choose_slicing(x, true, &s)) {
        return NULL;
    }

    struct step *step = STEP("gather_slices", check_gather, x, s.indices);

    set_slicing(step, &s, names);
    set_list(step, "slice_sizes", s.sizes);
    return step_giving(step, x->dtype, s.shape);
}

const char *const update_modes[] = {
    "replace", "add", "mul", "min", "max", NULL
};

void expect_updated(struct step *step, unsigned first_update,
                    const int64_t *targets, unsigned mode)
{
    static const enum accel_reduction kinds[] = {
        0,
        ACCEL_REDUCE_SUM,
        ACCEL_REDUCE_PRODUCT,
        ACCEL_REDUCE_MIN,
        ACCEL_REDUCE_MAX,
    };
    const struct combiner *combiner = step->detail;
    struct tensor *const *x = step->x, *const *updates = x + first_update;
    /* Each target's updates as a list, in order, counted from 1. */
    size_t *first = sample_alloc(x[0]->count, sizeof(size_t));
    size_t *next = sample_alloc(updates[0]->count + 1, sizeof(size_t));
    struct fold fold;

    for (size_t u = updates[0]->count; u > 0; u--) {
        if (targets[u - 1] >= 0) {
            next[u] = first[targets[u - 1]];
            first[targets[u - 1]] = u;
        }
    }
    for (size_t i = 0; i < x[0]->count; i++) {
        real values[2] = { x[0]->values[i], x[step->y_count - 1]->values[i] };
        real slack = x[0]->slack[i] + x[step->y_count - 1]->slack[i];
        size_t last = 0;

        fold_begin(&fold, kinds[mode], x[0]->dtype);
        fold_element(&fold, x[0], i);
        for (size_t u = first[i]; u > 0; u = next[u]) {
            const struct tensor *other = updates[step->y_count - 1];

            last = u;
            fold_element(&fold, updates[0], u - 1);
            slack += updates[0]->slack[u - 1] + other->slack[u - 1];
            if (combiner) {
                combiner->apply(x[0]->dtype, values,
                                (real[]){ updates[0]->values[u - 1],
                                          other->values[u - 1] });
            }
        }
        for (unsigned k = 0; k < step->y_count; k++) {
            if (!last) {
                expect_copy(step->y[k], i, x[k], i);
            } else if (combiner) {
                expect(step->y[k], i,
                       (struct estimate){ values[k], 0,
                                          slack > 0 ? INFINITY : 0 });
            } else if (mode == 0) {
                expect_copy(step->y[0], i, updates[0], last - 1);
            } else {
                expect_fold(step->y[0], i, &fold);
            }
        }
    }
}

static void check_scatter(struct step *step)
{
    const struct tensor *updates = step->x[step->y_count + 1];
    int64_t *targets = sample_alloc(updates->count, sizeof(*targets));

    for_each_point(p, &updates->shape)
    {
        targets[p.index] = locate(step, step->x[step->y_count], &p, NULL);
    }
    expect_updated(step, step->y_count + 1, targets,
                   step->detail ? 0 : number_attr(step, "mode"));
}

static struct tensor *make_scatter(struct tensor *x)
{
    static const char *const names[] = {
        "update_window_dims", "inserted_window_dims", "input_batching_dims",
        "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"
    };
    const struct combiner *combiner = one_in(3) ? any_combiner(x->dtype) : NULL;
    unsigned count = combiner ? combiner->count : 1;
    struct step *step = STEP("scatter_slices", check_scatter, x);
    struct slicing s = { 0 };

    if (!choose_slicing(x, false, &s)) {
        return NULL;
    }
    if (count == 2) {
        step->x[step->x_count++] = operand(x->dtype, x->shape);
    }
    step->x[step->x_count++] = s.indices;
    set_slicing(step, &s, names);
    for (unsigned i = 0; i < count; i++) {
        step->x[step->x_count++] = operand(x->dtype, s.shape);
        step_result(step, x->dtype, x->shape);
    }
    step->detail = combiner;
    if (combiner) {
        set_number(step, "combiner", 0)->region = combiner->region;
        set_number(step, "associative", one_in(2));
    } else {
        set_word(step, "mode", update_modes, random_below(5));
    }
    return step_apply(step);
}

/* Adds the starts of a slice to the step's operands, and returns its shape. */
static struct list add_starts(struct step *step)
{
    const struct tensor *x = step->x[0];
    enum accel_dtype dtype = any_type(INTEGERS);
    struct list sizes = x->shape;

    for (unsigned axis = 0; axis < sizes.count; axis++) {
        if (one_in(2)) {
            list_set(&sizes, axis,
                     size_from(between(sizes.n[axis] > 0, sizes.n[axis]), 0));
        }
        step->x[step->x_count++] =
            wild_indices(dtype, (struct list){ 0 }, x->shape.n[axis]);
    }
    return sizes;
}

/* Moves @point by the slice's clamped starts, which are the last operands. */
static int64_t shifted(const struct step *step, const struct list *sizes,
                       const struct walk *point, int sign,
                       const struct tensor *within)
{
    int64_t at[ACCEL_MAX_RANK];

    for (unsigned axis = 0; axis < sizes->count; axis++) {
        real start = step->x[step->x_count - sizes->count + axis]->values[0];

        at[axis] =
            point->at[axis] +
            sign * clamped(start, step->x[0]->shape.n[axis] - sizes->n[axis]);
    }
    return offset_in(within, at);
}

static void check_dynamic_slice(struct step *step)
{
    for_each_point(p, &step->y[0]->shape)
    {
        expect_copy(step->y[0], p.index, step->x[0],
                    shifted(step, p.shape, &p, 1, step->x[0]));
    }
}

static struct tensor *make_dynamic_slice(struct tensor *x)
{
    struct step *step = STEP("dynamic_slice", check_dynamic_slice, x);
    struct list sizes = add_starts(step);

    set_list(step, "slice_sizes", sizes);
    return step_giving(step, x->dtype, sizes);
}

static void check_dynamic_update(struct step *step)
{
    for_each_point(p, &step->y[0]->shape)
    {
        int64_t from = shifted(step, &step->x[1]->shape, &p, -1, step->x[1]);

        expect_copy(step->y[0], p.index, step->x[from >= 0],
                    from >= 0 ? (size_t)from : p.index);
    }
}

static struct tensor *make_dynamic_update(struct tensor *x)
{
    struct step *step =
        STEP("dynamic_update_slice", check_dynamic_update, x, x);
    struct list sizes = add_starts(step);

    step->x[1] = operand(x->dtype, sizes);
    return step_giving(step, x->dtype, x->shape);
}

const struct maker slice_makers[] = {
    { make_gather, 8, STORAGE, 1, 20000 },
    { make_scatter, 8, ALL, 1, 20000 },
    { make_dynamic_slice, 3, STORAGE },
    { make_dynamic_update, 3, STORAGE },
    { 0 },
};
