/* SPDX-License-Identifier: MIT */
/*
 * Random convolutions and their gradients. One loop over all terms, written
 * from StableHLO's definition, gives all three.
 */
#include <math.h>
#include <stdlib.h>

#include "operands.h"

enum {
    X,
    W,
    Y,
    ROLES
};

struct problem {
    unsigned axes;
    int64_t strides[3], spreads[3], dilations[3], padding[6], reversal[3];
    int64_t feature_groups, batch_groups;
    /* For each role: the outer axis, the features, the spatial axes. */
    int64_t sizes[ROLES][5], layouts[ROLES][5];
};

static int64_t between(int64_t low, int64_t high)
{
    return low + (int64_t)random_below(high - low + 1);
}

static void random_axis(struct problem *p, unsigned i, bool plain)
{
    int64_t size = random_below(25) ? between(1, 7) : 0,
            taps = random_below(40) ? between(1, 4) : 0;
    int64_t padded, reach;

    p->strides[i] = between(1, 3);
    p->spreads[i] = plain || random_below(2) ? 1 : between(2, 4);
    p->dilations[i] = random_below(2) ? 1 : between(2, 3);
    p->reversal[i] = !plain && !random_below(3);
    padded = size ? (size - 1) * p->spreads[i] + 1 : 0;
    for (unsigned side = 0; side < 2; side++) {
        padded += p->padding[2 * i + side] = between(plain ? 0 : -2, 4);
    }
    reach = taps ? (taps - 1) * p->dilations[i] + 1 : 0;
    p->sizes[X][2 + i] = size;
    p->sizes[W][2 + i] = taps;
    p->sizes[Y][2 + i] = padded <= 0 || reach > padded
                             ? 0
                             : (padded - reach) / p->strides[i] + 1;
}

static struct problem random_problem(void)
{
    struct problem p = { random_below(12) ? between(1, 3) : 0,
                         .feature_groups = 1, .batch_groups = 1 };
    int64_t groups = between(1, 3), batch = between(1, 2);
    int64_t channels = random_below(3) ? between(1, 3) : 1;
    int64_t filters = channels == 1 && random_below(2) ? 1 : between(1, 3);
    bool plain = !random_below(3);

    *(plain || random_below(3) ? &p.feature_groups : &p.batch_groups) = groups;
    p.sizes[X][0] = batch * p.batch_groups;
    p.sizes[X][1] = channels * p.feature_groups;
    p.sizes[W][0] = p.sizes[Y][1] = filters * groups;
    p.sizes[W][1] = channels;
    p.sizes[Y][0] = batch;
    for (unsigned i = 0; i < p.axes; i++) {
        random_axis(&p, i, plain);
    }
    for (unsigned role = 0; role < ROLES; role++) {
        for (unsigned i = 0; i < p.axes + 2; i++) {
            size_t other = plain ? i : random_below(i + 1);

            p.layouts[role][i] = p.layouts[role][other];
            p.layouts[role][other] = i;
        }
    }
    return p;
}

static const int64_t *in_layout(const struct problem *p, unsigned role,
                                const int64_t *numbers, int64_t *laid_out)
{
    for (unsigned i = 0; i < p->axes + 2; i++) {
        laid_out[p->layouts[role][i]] = numbers[i];
    }
    return laid_out;
}

static struct accel_value *add_op(const struct problem *p,
                                  struct accel_graph *graph, unsigned role,
                                  struct operand *const *in,
                                  enum accel_dtype dtype)
{
    static const char *const names[] = { "convolution_input_gradient",
                                         "convolution_weight_gradient",
                                         "convolution" };
    const int64_t(*layouts)[5] = p->layouts;
    size_t n = p->axes;

    return accel_graph_op(
        graph, names[role],
        OPERANDS(in[role == Y ? X : Y]->value, in[role == W ? X : W]->value),
        ATTRS({ "input_batch_dimension", layouts[X][0] },
              { "input_feature_dimension", layouts[X][1] },
              { "input_spatial_dimensions", .list = layouts[X] + 2, n },
              { "kernel_output_feature_dimension", layouts[W][0] },
              { "kernel_input_feature_dimension", layouts[W][1] },
              { "kernel_spatial_dimensions", .list = layouts[W] + 2, n },
              { "output_batch_dimension", layouts[Y][0] },
              { "output_feature_dimension", layouts[Y][1] },
              { "output_spatial_dimensions", .list = layouts[Y] + 2, n },
              { "window_strides", .list = p->strides, n },
              { "lhs_dilation", .list = p->spreads, n },
              { "rhs_dilation", .list = p->dilations, n },
              { "padding", .list = p->padding, 2 * n },
              { "window_reversal", .list = p->reversal, n },
              { "feature_group_count", p->feature_groups },
              { "batch_group_count", p->batch_groups }, { "dtype", dtype },
              { role == Y ? NULL : "size", .list = p->sizes[role] + 2, n }));
}

/* Finds the element of x that tap at[W] of output at[Y] reads, if there is one.
 */
static bool find_input(const struct problem *p, int64_t at[ROLES][5])
{
    int64_t group =
        at[Y][1] / (p->sizes[Y][1] / p->feature_groups / p->batch_groups);

    at[X][0] = at[Y][0] + (p->batch_groups > 1 ? group * p->sizes[Y][0] : 0);
    at[X][1] = at[W][1] + (p->feature_groups > 1 ? group * p->sizes[W][1] : 0);
    for (size_t i = 0; i < p->axes; i++) {
        int64_t tap = p->reversal[i] ? p->sizes[W][2 + i] - 1 - at[W][2 + i]
                                     : at[W][2 + i];
        int64_t place = at[Y][2 + i] * p->strides[i] + tap * p->dilations[i] -
                        p->padding[2 * i];

        at[X][2 + i] = place / p->spreads[i];
        if (place < 0 || place % p->spreads[i] ||
            at[X][2 + i] >= p->sizes[X][2 + i]) {
            return false;
        }
    }
    return true;
}

/* Each term adds the product of two of its elements to the sum for the third.
 */
static void sum_terms(const struct problem *p, struct operand *const *in,
                      double *sums[ROLES])
{
    struct operand y = { .rank = p->axes + 2 }, filter = y;
    size_t terms = 1;

    for (unsigned i = 0; i < y.rank; i++) {
        y.shape[i] = p->sizes[Y][i];
        filter.shape[i] = i ? p->sizes[W][i] : 1;
        terms *= filter.shape[i];
    }
    for (size_t i = 0; i < in[Y]->count * terms; i++) {
        int64_t at[ROLES][5], place[5];
        double *e[ROLES];

        operand_locate(&y, i / terms, at[Y]);
        operand_locate(&filter, i % terms, at[W]);
        at[W][0] = at[Y][1];
        if (!find_input(p, at)) {
            continue;
        }
        for (unsigned role = 0; role < ROLES; role++) {
            e[role] = operand_at(in[role], in_layout(p, role, at[role], place));
        }
        for (unsigned role = 0; role < ROLES; role++) {
            sums[role][e[role] - in[role]->elements] +=
                *e[(role + 1) % ROLES] * *e[(role + 2) % ROLES];
        }
    }
}

/* Checks the results in the mask @checked, after it has spoiled one operand. */
static void check(struct fixture *fixture, const struct problem *p,
                  enum accel_dtype dtype, int64_t symbolic, unsigned spoiled,
                  unsigned checked)
{
    struct operand *in[ROLES], *out[ROLES] = { NULL };
    double *sums[ROLES];
    struct job job;

    job_open(&job, symbolic);
    for (unsigned role = 0; role < ROLES; role++) {
        int64_t shape[5];

        in[role] = job_input(&job, dtype, 9, 1, p->axes + 2,
                             in_layout(p, role, p->sizes[role], shape));
        sums[role] = calloc(in[role]->count + 1, sizeof(double));
        assert_non_null(sums[role]);
        if (role == spoiled && in[role]->count) {
            in[role]->elements[random_below(in[role]->count)] =
                random_below(2) ? NAN : INFINITY;
        }
    }
    for (unsigned role = 0; role < ROLES; role++) {
        if (checked >> role & 1) {
            out[role] = job_output(
                &job,
                add_op(p, job.graph, role, in,
                       dtype == ACCEL_BF16 || dtype == ACCEL_E4M3 ? ACCEL_F32
                                                                  : dtype),
                in[role]->rank, in[role]->shape);
        }
    }
    assert_ok(job_run(&job, fixture));
    sum_terms(p, in, sums);
    for (unsigned role = 0; role < ROLES; role++) {
        for (size_t i = 0; out[role] && i < out[role]->count; i++) {
            assert_agrees(out[role], i, sums[role][i], 0);
        }
        free(sums[role]);
    }
    job_close(&job);
}

static void any_attributes_and_types_agree_with_the_definition(void **state)
{
    static const enum accel_dtype types[] = { ACCEL_F32, ACCEL_F32, ACCEL_BF16,
                                              ACCEL_F64, ACCEL_I8,  ACCEL_U16,
                                              ACCEL_I32, ACCEL_I64 };

    for (unsigned round = 0; round < 250; round++) {
        struct problem p = random_problem();

        check(*state, &p, PICK(types), 0, ROLES, 7);
    }
}

/* No size but a spatial one is ever 5 or 7, and no window has that many taps.
 */
static void spatial_sizes_may_be_symbolic(void **state)
{
    for (unsigned round = 0; round < 100; round++) {
        struct problem p = random_problem();

        check(*state, &p, ACCEL_F32, round % 2 ? 5 : 7, ROLES, 7);
    }
}

static void
a_value_that_is_not_finite_reaches_only_its_own_results(void **state)
{
    for (unsigned round = 0; round < 240; round++) {
        struct problem p = random_problem();
        unsigned spoiled = round % ROLES;
        /* A plain convolution does multiply its padding by the weights. */
        unsigned checked = spoiled == X ? 1 << W | 1 << Y : 1 << X;

        check(*state, &p, round % 4 ? ACCEL_F32 : ACCEL_F64, 0, spoiled,
              checked);
    }
}

static void a_transposed_convolution_multiplies_no_holes(void **state)
{
    const struct problem p = {
        2,
        { 2, 2 },
        { 1, 1 },
        { 1, 1 },
        .feature_groups = 1,
        .batch_groups = 1,
        .sizes = { { 1, 3, 8, 8 }, { 5, 3, 2, 2 }, { 1, 5, 4, 4 } },
        .layouts = { { 0, 1, 2, 3 }, { 0, 1, 2, 3 }, { 0, 1, 2, 3 } },
    };
    struct fixture *fixture = *state;
    uint64_t before = device_counter(fixture->device, "mme_ops");

    check(fixture, &p, ACCEL_F32, 0, ROLES, 1 << X);
    assert_int_equal(device_counter(fixture->device, "mme_ops") - before,
                     2 * 3 * 8 * 8 * 5);
}

static void a_window_too_large_for_a_packet_becomes_a_matmul(void **state)
{
    const struct problem p = {
        1,
        { 1 },
        { 1 },
        { 1 },
        { 1, 0 },
        .feature_groups = 1,
        .batch_groups = 1,
        .sizes = { { 1, 2, 140001 }, { 1, 2, 140000 }, { 1, 1, 3 } },
        .layouts = { { 0, 1, 2 }, { 0, 1, 2 }, { 0, 1, 2 } },
    };

    check(*state, &p, ACCEL_F32, 0, ROLES, 7);
    check(*state, &p, ACCEL_E4M3, 0, ROLES, 1 << Y);
}

static void bad_attributes_are_named(void **state)
{
    const struct {
        struct accel_attr attr;
        const char *message;
    } cases[] = {
        { { "padding", .list = (int64_t[]){ 1 }, 1 },
          "padding has 1 numbers, for 1 spatial axes" },
        { { "window_strides", .list = (int64_t[]){ 0 }, 1 },
          "window_strides has 0" },
        { { "input_feature_dimension", 0 },
          "the input's layout uses axis 0 a second time" },
        { { "feature_group_count", 3 },
          "3 groups do not divide axis 0 of [2, 4, 5]" },
        { { "feature_group_count", 2 },
          "input features of [2, 4, 5] and [2, 4, 5] do not match" },
    };
    struct accel_value *x;
    struct job job;

    job_open(&job, 0);
    x = job_input(&job, ACCEL_F32, 0, 0, SIZES(2, 4, 5))->value;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_null(accel_graph_op(job.graph, "convolution", OPERANDS(x, x),
                                   ATTRS(cases[i].attr)));
        assert_message(cases[i].message);
    }
    job_close(&job);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_attributes_and_types_agree_with_the_definition),
        cmocka_unit_test(spatial_sizes_may_be_symbolic),
        cmocka_unit_test(
            a_value_that_is_not_finite_reaches_only_its_own_results),
        cmocka_unit_test(a_transposed_convolution_multiplies_no_holes),
        cmocka_unit_test(a_window_too_large_for_a_packet_becomes_a_matmul),
        cmocka_unit_test(bad_attributes_are_named),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
