/* SPDX-License-Identifier: MIT */
/*
 * Branches, loops and sizes from data. The device's values inside a region
 * cannot be read, so there the reference computes them, with their slack.
 */
#include <string.h>

#include "makers.h"

static void assign(struct tensor *to, const struct tensor *from)
{
    memcpy(to->values, from->values, to->count * sizeof(real));
    memcpy(to->slack, from->slack, to->count * sizeof(real));
}

/* A tensor with the type and shape of @like, which depends on @x. */
static struct tensor *conform(struct tensor *x, struct tensor *like)
{
    if (same_dims(&x->shape, &like->shape)) {
        return cast(x, like->dtype);
    }
    x = cast(x, like->dtype);
    if (x->shape.count > 0) {
        x = reduce_all(x, is_float(x->dtype) ? ACCEL_REDUCE_MAX
                                             : ACCEL_REDUCE_XOR);
    }
    return elementwise("add", like, x);
}

struct region {
    struct step *step;
    struct block *block;
    /* The step's first operand that is an argument. */
    unsigned first;
    /* Sets the block's results. */
    void (*fill)(struct block *block, unsigned count, struct tensor *limit);
    struct tensor *limit;
};

static enum accel_status build_region(void *opaque, struct accel_graph *graph,
                                      struct accel_value *const *arguments,
                                      size_t argument_count,
                                      struct accel_value **results,
                                      size_t result_count)
{
    const struct region *region = opaque;
    struct block *outer = sample.block, *block = region->block;
    size_t pool_count = sample.pool_count;

    *block = (struct block){ 0 };
    sample.block = block;
    for (size_t i = 0; i < argument_count; i++) {
        const struct tensor *x = region->step->x[region->first + i];

        block->arguments[i] = tensor_new(x->dtype, x->shape);
        block->arguments[i]->value = arguments[i];
        pool_add(block->arguments[i]);
    }
    region->fill(block, argument_count, region->limit);
    for (size_t i = 0; i < result_count; i++) {
        results[i] = block->results[i]->value;
    }
    sample.block = outer;
    sample.pool_count = pool_count;
    return ACCEL_OK;
}

static struct accel_region add_region(struct region region, unsigned index)
{
    region.block = sample_alloc(1, sizeof(*region.block));
    region.step->regions[index] = region.block;
    return (struct accel_region){
        build_region,
        memcpy(sample_alloc(1, sizeof(region)), &region, sizeof(region)),
    };
}

/*
 * Each result is new, or else an argument: its own or another's. A loop, which
 * has a @limit, sets its first result itself.
 */
static void fill_values(struct block *block, unsigned count,
                        struct tensor *limit)
{
    for (unsigned i = limit != NULL; i < count; i++) {
        struct tensor *x = block->arguments[between(limit != NULL, count - 1)];

        for (unsigned ops = between(0, 2); ops > 0; ops--) {
            struct tensor *y = make_any();

            x = y ? y : x;
        }
        block->results[i] = conform(x, block->arguments[i]);
    }
}

/* Adds @x, and perhaps a second value, as operands and as results. */
static void add_values(struct step *step, struct tensor *x)
{
    for (unsigned i = between(1, 2); i > 0; i--) {
        struct tensor *value = i == 1 ? x : partner(x->dtype, x->shape);

        step->x[step->x_count++] = value;
        step_result(step, value->dtype, value->shape);
    }
}

static void expect_computed(struct tensor *y, const struct tensor *x)
{
    for (size_t i = 0; i < y->count; i++) {
        expect(y, i,
               (struct estimate){ x->values[i], x->slack[i], .varies = true });
    }
}

static void check_branch(struct step *step)
{
    real index = step->x[0]->values[0];
    unsigned count = 0;

    while (count < STEP_REGIONS && step->regions[count]) {
        count++;
    }
    index = strcmp(step->op, "if") == 0 ? index == 0 : index;

    const struct block *block =
        step->regions[index >= 0 && index < count ? (unsigned)index
                                                  : count - 1];

    for (unsigned i = 0; i < step->y_count; i++) {
        assign(block->arguments[i], step->x[1 + i]);
    }
    check_block(block);
    for (unsigned i = 0; i < step->y_count; i++) {
        expect_computed(step->y[i], block->results[i]);
    }
}

static bool is_deeply_nested(void)
{
    return sample.block != &sample.top && !one_in(3);
}

static struct tensor *make_if(struct tensor *x)
{
    if (is_deeply_nested()) {
        return NULL;
    }

    struct tensor *condition = operand(ACCEL_BOOL, (struct list){ 0 });
    struct step *step = STEP("if", check_branch, condition);
    struct region branch = { step, .first = 1, .fill = fill_values };

    step->selectors = 1;
    add_values(step, x);
    set_number(step, "true_branch", 0)->region = add_region(branch, 0);
    set_number(step, "false_branch", 0)->region = add_region(branch, 1);
    return step_apply(step);
}

static struct tensor *make_case(struct tensor *x)
{
    if (is_deeply_nested()) {
        return NULL;
    }

    unsigned count = between(2, STEP_REGIONS);
    struct step *step =
        STEP("case", check_branch,
             wild_indices(any_type(INTEGERS), (struct list){ 0 }, count));
    struct region branch = { step, .first = 1, .fill = fill_values };
    struct accel_region branches[STEP_REGIONS];
    struct accel_attr *attr = set_number(step, "branches", 0);

    add_values(step, x);
    for (unsigned i = 0; i < count; i++) {
        branches[i] = add_region(branch, i);
    }
    attr->regions = branches;
    attr->count = count;
    return step_apply(step);
}

/* A loop's first value counts its rounds, up to the tensor @limit. */
static void fill_condition(struct block *block, unsigned count,
                           struct tensor *limit)
{
    block->results[0] = elementwise("lt", block->arguments[0], limit);
}

static void fill_body(struct block *block, unsigned count, struct tensor *limit)
{
    struct tensor *round = block->arguments[0];

    fill_values(block, count, limit);
    block->results[0] = elementwise("add", round, scalar(round->dtype, 1));
}

static void check_while(struct step *step)
{
    const struct block *condition = step->regions[0], *body = step->regions[1];
    struct tensor *const *values = step->x;

    for (;; values = body->results) {
        /* A result may be another's argument, so they move in two steps. */
        for (unsigned i = 0; i < step->x_count; i++) {
            assign(condition->arguments[i], values[i]);
        }
        check_block(condition);
        if (condition->results[0]->values[0] == 0) {
            break;
        }
        for (unsigned i = 0; i < step->x_count; i++) {
            assign(body->arguments[i], condition->arguments[i]);
        }
        check_block(body);
    }
    for (unsigned i = 0; i < step->y_count; i++) {
        expect_computed(step->y[i], condition->arguments[i]);
    }
}

static struct tensor *make_while(struct tensor *x)
{
    if (is_deeply_nested()) {
        return NULL;
    }

    enum accel_dtype dtype = any_type(INTEGERS);
    struct tensor *limit = fresh_between(dtype, (struct list){ 0 }, 0, 3);
    struct step *step = STEP("while", check_while, scalar(dtype, 0));
    struct region region = { step, .fill = fill_condition, .limit = limit };

    step_result(step, dtype, (struct list){ 0 });
    add_values(step, x);
    set_number(step, "cond", 0)->region = add_region(region, 0);
    region.fill = fill_body;
    set_number(step, "body", 0)->region = add_region(region, 1);
    step_apply(step);
    pool_add(step->y[step->y_count - 1]);
    return step->y[step->y_count - 1];
}

static void check_trim(struct step *step)
{
    for_each_point(p, &step->y[0]->shape)
    {
        expect_copy(step->y[0], p.index, step->x[0],
                    offset_in(step->x[0], p.at));
    }
}

/* The ops after it have a size that only the chip knows. */
static struct tensor *make_trim(struct tensor *x)
{
    unsigned axis = random_below(x->shape.count);
    struct list shape = x->shape;
    int64_t *count = &shape.n[axis];

    if (sample.sharded) {
        return NULL;
    }
    *count = between(one_in(8) ? 0 : *count / 2, *count);

    struct step *step = STEP("trim", check_trim, x,
                             fresh_between(one_in(2) ? ACCEL_I64 : ACCEL_U32,
                                           (struct list){ 0 }, *count, *count));

    sample.has_data_sizes = true;
    set_number(step, "axis", axis);
    step_result(step, x->dtype, shape);
    step->y[0]->is_state = x->is_state;
    step->y[0]->unrounded = x->unrounded;
    return step_apply(step);
}

const struct maker control_makers[] = {
    { make_if, 3, ALL, 0, 5000 },
    { make_case, 2, ALL, 0, 5000 },
    { make_while, 4, ALL, 0, 5000 },
    { make_trim, 4, STORAGE, 1 },
    { 0 },
};
