/* SPDX-License-Identifier: MIT */
/* Counts what the random graphs have checked. */
#include "tally.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A mean error is judged only if it is over this many steps. */
#define ENOUGH_STEPS 30

struct comparisons {
    size_t all, tight;
    /* The same with a weight of 1 for each tensor, so that none dominates. */
    double tensors, tight_tensors;
};

struct op_tally {
    const char *name;
    size_t steps;
    struct comparisons elements;
    /* A bit for each type of an operand or a result that has elements. */
    unsigned types;
    /* Sums of each step's mean error, so that no large step dominates. */
    double device_error, library_error;
    size_t measured_steps;
    const struct step *last_measured;
};

static struct op_tally ops[256];
static struct comparisons elements, reruns;
static size_t features[FEATURE_COUNT];

static struct op_tally *tally_of(const char *name)
{
    static struct op_tally *op;

    if (op && op->name == name) {
        return op;
    }
    for (op = ops; op->name && strcmp(op->name, name) != 0;) {
        assert_true(++op < ops + COUNT(ops));
    }
    op->name = name;
    return op;
}

void tally_feature(enum feature feature)
{
    features[feature]++;
}

static void tally_tensor(struct op_tally *op, const struct tensor *x)
{
    op->types |= (x->count > 0) << x->dtype;
    features[FEATURE_RANK_8] += x->shape.count == 8 && x->count > 100;
    features[FEATURE_EMPTY] += x->count == 0;
    for (unsigned axis = 0; axis < x->shape.count; axis++) {
        features[FEATURE_LONG_AXIS] += x->shape.n[axis] > 65536;
        features[FEATURE_SYMBOLIC] += x->shape.dim[axis] != x->shape.n[axis];
    }
}

void tally_step(const struct step *step)
{
    struct op_tally *op = tally_of(step->op);

    op->steps++;
    op->last_measured = NULL;
    for (unsigned i = 0; i < step->x_count; i++) {
        tally_tensor(op, step->x[i]);
    }
    for (unsigned i = 0; i < step->y_count; i++) {
        tally_tensor(op, step->y[i]);
    }
}

static void count(struct comparisons *comparisons, const struct tensor *x,
                  real value, real bound, real relative)
{
    bool tight = bound < 1e-30L ||
                 (isfinite(bound) && !(bound > relative * fabsl(value)));

    comparisons->all++;
    comparisons->tight += tight;
    comparisons->tensors += 1 / (double)x->count;
    comparisons->tight_tensors += tight / (double)x->count;
}

void tally_element(const struct tensor *y, real exact, real tolerance)
{
    features[FEATURE_NOT_FINITE] += !isfinite(exact);
    count(&elements, y, exact, tolerance, 1e-4L);
    count(&tally_of(y->step->op)->elements, y, exact, tolerance, 0.02L);
}

void tally_error(const struct tensor *y, real device, real library)
{
    struct op_tally *op = tally_of(y->step->op);

    op->device_error += (double)device / (double)y->count;
    op->library_error += (double)library / (double)y->count;
    op->measured_steps += op->last_measured != y->step;
    op->last_measured = y->step;
}

void tally_rerun(const struct tensor *x, size_t index)
{
    count(&reruns, x, x->values[index], x->slack[index], 0.02L);
}

static double share(struct comparisons comparisons)
{
    return comparisons.tight_tensors / fmax(comparisons.tensors, 1e-9);
}

void tally_print(void)
{
    printf("%-22s %8s %11s %6s %5s  %s\n", "op", "steps", "elements", "tight",
           "types", "mean error over the library's");
    for (const struct op_tally *op = ops; op->name; op++) {
        printf("%-22s %8zu %11zu %5.1f%% %5d", op->name, op->steps,
               op->elements.all, 100 * share(op->elements),
               __builtin_popcount(op->types));
        printf(op->library_error > 0 ? "  %.2f\n" : "\n",
               op->device_error / op->library_error);
    }
    printf("%zu elements against the reference, %zu of them tightly\n"
           "%zu elements after passes, %zu of them tightly\n"
           "%zu tiled recipes among every sixteenth graph's\n",
           elements.all, elements.tight, reruns.all, reruns.tight,
           features[FEATURE_TILED]);
}

void tally_assert_tight(void)
{
    assert_true(share(elements) > 0.9);
    assert_true(share(reruns) > 0.8);
}

void tally_assert_complete(void)
{
    unsigned types = 0;

    for (const struct op_tally *op = ops; op->name; op++) {
        types |= op->types;
        if (op->elements.all && share(op->elements) < 0.5) {
            fail_msg("most bounds on %s are loose", op->name);
        }
        if (op->measured_steps >= ENOUGH_STEPS &&
            op->device_error > 2 * op->library_error) {
            fail_msg("the mean error of %s is %.2f times the library's",
                     op->name, op->device_error / op->library_error);
        }
    }
    assert_int_equal(types, (1U << QNPU_DTYPE_END) - 2);
    for (size_t i = 0; i < accel_op_count(); i++) {
        struct accel_op_info info = { sizeof(info) };

        assert_ok(accel_op_get(i, &info));
        /* lookups.c compares paged_attention with attention's reference. */
        if (!info.composite && strcmp(info.name, "paged_attention") != 0 &&
            !tally_of(info.name)->elements.tight) {
            fail_msg("no random graph checks the primitive op %s", info.name);
        }
    }
    for (unsigned i = 0; i < FEATURE_COUNT; i++) {
        if (!features[i]) {
            fail_msg("no random graph has feature %u", i);
        }
    }
}
