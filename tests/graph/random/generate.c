/* SPDX-License-Identifier: MIT */
/* Chooses the ops of a random graph. */
#include "makers.h"

static const struct maker *any_maker(void)
{
    static const struct maker *const tables[] = {
        control_makers, elementwise_makers, fold_makers,
        index_makers,   layer_makers,       move_makers,
        order_makers,   product_makers,     slice_makers,
    };
    const struct maker *chosen = NULL;
    unsigned total = 0;

    for (size_t i = 0; i < COUNT(tables); i++) {
        for (const struct maker *maker = tables[i]; maker->make; maker++) {
            total += maker->weight;
            chosen = random_below(total) < maker->weight ? maker : chosen;
        }
    }
    return chosen;
}

struct tensor *make_any(void)
{
    const struct maker *maker = any_maker();
    /* Mostly the latest, so that there are chains to fuse. */
    struct tensor *x = sample.pool[one_in(4) ? random_below(sample.pool_count)
                                             : sample.pool_count - 1];
    struct list bound = x->shape;

    /* An op can fill an empty axis, as a reduction does. */
    for (unsigned axis = 0; axis < bound.count; axis++) {
        bound.n[axis] += !bound.n[axis];
    }
    if (maker->most_elements &&
        (size_t)list_product(&bound) > maker->most_elements) {
        return NULL;
    }
    if (!has_kind(x->dtype, maker->kinds) ||
        (is_fp8(x->dtype) && maker->kinds != STORAGE)) {
        x = cast(x, any_type(maker->kinds));
    }
    return maker->make(x->shape.count < maker->rank ? with_rank(x, maker->rank)
                                                    : x);
}

static struct list first_shape(void)
{
    unsigned rank = one_in(5) ? between(0, ACCEL_MAX_RANK) : between(1, 3);

    if (!one_in(50)) {
        return any_shape(rank, one_in(12) ? 2000 : rank > 5 ? 400 : 120);
    }

    struct list shape = any_shape(between(1, 3), 3);
    int64_t length = one_in(20) ? between(65537, 80000) : between(500, 5000);

    list_set(&shape, random_below(shape.count), size_from(length, 0));
    return shape;
}

void make_graph(void)
{
    enum accel_dtype dtype = any_type(one_in(4) ? FLOATS : STORAGE);
    struct list shape = first_shape();
    unsigned count = list_product(&shape) > 2000 ? 2 : between(1, 7);
    struct tensor *y = NULL;

    sample.inexact = one_in(3);
    if (one_in(5)) {
        pool_add(as_input(random_tensor(dtype, shape)));
        sample.state = &sample.bindings[0];
        sample.state->after->is_state = true;
    } else {
        pool_add(fresh(dtype, shape));
    }
    while (count > 0) {
        y = make_any();
        count -= y != NULL;
    }
    for (struct step *step = sample.top.first; step; step = step->next) {
        for (unsigned i = 0; i < step->y_count; i++) {
            if (step->y[i] == y || one_in(step == y->step ? 2 : 8)) {
                add_output(step->y[i]);
            }
        }
    }
}
