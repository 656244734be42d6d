/* SPDX-License-Identifier: MIT */
/*
 * Propagates splits through views. In its base's row-major order, a split value
 * is a sequence of periods, each made of equal units. A split propagates
 * through a view if one of the view's axes runs through whole periods, and
 * every other axis either steps over periods or stays within one unit.
 */
#include "compiler/passes/shard/split.h"

/* In elements of the base. */
struct pattern {
    accel_dim unit, period;
};

static accel_dim stride_of(const struct accel_value *view, unsigned axis)
{
    return view->shape[axis] == 1 ? 0 : view->attr[VIEW_STRIDES + axis];
}

static accel_dim dense_stride(struct dim_table *dims, unsigned rank,
                              const accel_dim *shape, unsigned axis)
{
    return dim_product(dims, rank - axis - 1, shape + axis + 1);
}

static struct pattern pattern_of(const struct accel_value *base, unsigned axis,
                                 struct accel_split split)
{
    struct dim_table *dims = node_dims(base);
    accel_dim unit =
        dim_mul(dims, split_granule(dims, base->shape[axis], split),
                dense_stride(dims, base->rank, base->shape, axis));

    return (struct pattern){ unit, dim_mul(dims, unit, split.units) };
}

/* Subtracts the whole periods from *@offset, and returns their number. */
static accel_dim take_periods(struct dim_table *dims, accel_dim *offset,
                              accel_dim period)
{
    accel_dim periods =
        dim_is_number(*offset) && dim_is_number(period) && period
            ? *offset / period
            : dim_div_exactly(dims, *offset, period);

    if (periods == ACCEL_DIM_INVALID) {
        return 0;
    }
    *offset = dim_sub(dims, *offset, dim_mul(dims, periods, period));
    return periods;
}

/* How many periods an axis runs through, or zero if not a whole number. */
static uint32_t repeat_of(struct dim_table *dims, accel_dim size,
                          accel_dim stride, struct pattern pattern)
{
    accel_dim repeat =
        dim_div_exactly(dims, dim_mul(dims, size, stride), pattern.period);

    return dim_div_exactly(dims, pattern.unit, stride) != ACCEL_DIM_INVALID &&
                   repeat > 0 && repeat <= INT32_MAX
               ? repeat
               : 0;
}

static bool others_fit(const struct accel_value *view, unsigned runner,
                       struct pattern pattern)
{
    struct dim_table *dims = node_dims(view);
    accel_dim last = view->attr[VIEW_OFFSET];

    take_periods(dims, &last, pattern.period);
    for (unsigned axis = 0; axis < view->rank; axis++) {
        accel_dim stride = stride_of(view, axis);

        if (axis != runner && dim_div_exactly(dims, stride, pattern.period) ==
                                  ACCEL_DIM_INVALID) {
            last = dim_add(
                dims, last,
                dim_mul(dims, dim_sub(dims, view->shape[axis], 1), stride));
        }
    }
    /* They must not reach the running axis's next step. */
    return dim_range(dims, dim_sub(dims, stride_of(view, runner), last)).min >=
           1;
}

/*
 * Returns the view's axis that inherits a split of its base, and its repeat; or
 * -1.
 */
static int follow(const struct accel_value *view, unsigned base_axis,
                  struct accel_split *split)
{
    struct pattern pattern = pattern_of(view->inputs[0], base_axis, *split);

    for (unsigned axis = 0; axis < view->rank; axis++) {
        uint32_t repeat = repeat_of(node_dims(view), view->shape[axis],
                                    stride_of(view, axis), pattern);

        if (repeat && others_fit(view, axis, pattern)) {
            split->repeat = repeat;
            return (int)axis;
        }
    }
    return -1;
}

bool view_follow(const struct accel_value *view, struct sharding *base,
                 struct sharding *result)
{
    bool all = true;

    *result = (struct sharding){ 0 };
    for (unsigned from = 0; from < view->inputs[0]->rank; from++) {
        struct accel_split split = base->axis[from];
        int axis = split.mesh_axes ? follow(view, from, &split) : -1;

        if (axis >= 0 && !result->axis[axis].mesh_axes) {
            result->axis[axis] = split;
        } else if (split.mesh_axes) {
            base->axis[from] = (struct accel_split){ 0 };
            all = false;
        }
    }
    return all;
}

int view_trace(const struct accel_value *view, unsigned axis,
               struct accel_split *split)
{
    const struct accel_value *base = view->inputs[0];
    struct dim_table *dims = node_dims(view);
    accel_dim unit = dim_mul(dims, stride_of(view, axis),
                             split_granule(dims, view->shape[axis], *split));
    struct pattern pattern = { unit, dim_mul(dims, unit, split->units) };

    for (unsigned to = 0; to < base->rank && unit != 0; to++) {
        struct accel_split traced = *split, back;

        traced.repeat =
            repeat_of(dims, base->shape[to],
                      dense_stride(dims, base->rank, base->shape, to), pattern);
        back = traced;
        if (traced.repeat && follow(view, to, &back) == (int)axis &&
            split_equal(back, *split)) {
            *split = traced;
            return (int)to;
        }
    }
    return -1;
}

/* What a distance in the base becomes in this rank's part of it. */
static accel_dim shrink(const struct accel_value *base,
                        const struct sharding *sharding,
                        const struct accel_value *part, accel_dim distance)
{
    struct dim_table *dims = node_dims(base);
    accel_dim shrunk = 0;

    for (unsigned axis = 0; axis < base->rank; axis++) {
        struct accel_split split = sharding->axis[axis];

        if (split.mesh_axes) {
            accel_dim periods = take_periods(
                dims, &distance, pattern_of(base, axis, split).period);
            accel_dim period = dim_div(
                dims, dim_product(dims, part->rank - axis, part->shape + axis),
                split.repeat);

            shrunk = dim_add(dims, shrunk, dim_mul(dims, periods, period));
        }
    }
    return dim_add(dims, shrunk, distance);
}

struct accel_value *view_of_part(const struct accel_mesh *mesh,
                                 const struct accel_value *view,
                                 const struct sharding *base,
                                 struct accel_value *part)
{
    accel_dim shape[ACCEL_MAX_RANK], strides[ACCEL_MAX_RANK];
    struct sharding followed = *base, own;

    if (!part) {
        return NULL;
    }
    view_follow(view, &followed, &own);
    sharding_shape(mesh, view, &own, shape);
    for (unsigned axis = 0; axis < view->rank; axis++) {
        strides[axis] =
            shrink(view->inputs[0], base, part, stride_of(view, axis));
    }
    return accel_graph_view(
        view->graph, part,
        shrink(view->inputs[0], base, part, view->attr[VIEW_OFFSET]),
        view->rank, shape, strides);
}
