/* SPDX-License-Identifier: MIT */
/* matmul, dot_general and grouped_matmul, against plain loops. */
#include <math.h>

#include "operands.h"

static void every_integer_type_wraps_and_bools_are_ored(void **state)
{
    static const enum accel_dtype types[] = {
        ACCEL_BOOL, ACCEL_I8,  ACCEL_U8,  ACCEL_I16, ACCEL_U16,
        ACCEL_I32,  ACCEL_U32, ACCEL_I64, ACCEL_U64
    };

    for (size_t round = 0; round < COUNT(types) * COUNT(types); round++) {
        enum accel_dtype in = types[round % COUNT(types)],
                         out = types[round / COUNT(types)];
        size_t size = accel_dtype_size(in), m = 7, n = 19,
               k = in == ACCEL_BOOL ? 3 : 33;
        int64_t limit = in == ACCEL_BOOL ? 1
                        : size == 1      ? 127
                        : size == 2      ? 32767
                                         : INT32_MAX;
        double unit = size == 8                           ? 1000003
                      : in == ACCEL_U8 || in == ACCEL_U32 ? 2
                                                          : 1;
        struct operand *a, *b, *c;
        struct job job;

        job_open(&job, 0);
        a = job_input(&job, in, limit, unit, SIZES(m, k));
        b = job_input(&job, in, limit, unit, SIZES(k, n));
        c = job_output(&job,
                       accel_graph_matmul(job.graph, a->value, b->value, out),
                       SIZES(m, n));
        assert_int_equal(c->dtype, out);
        assert_ok(job_run(&job, *state));
        for (size_t i = 0; i < c->count; i++) {
            uint64_t sum = 0;

            for (size_t j = 0; j < k; j++) {
                uint64_t x = (int64_t)a->elements[i / n * k + j];
                uint64_t y = (int64_t)b->elements[j * n + i % n];

                sum = out == ACCEL_BOOL ? sum || (x && y) : sum + x * y;
            }
            assert_memory_equal(c->bytes + i * accel_dtype_size(out), &sum,
                                accel_dtype_size(out));
        }
        job_close(&job);
    }
}

static void shuffle(int64_t *order, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        size_t other = random_below(i + 1);

        order[i] = order[other];
        order[other] = i;
    }
}

/* One side of a dot_general: its batch, contracting and then its free axes. */
struct side {
    unsigned rank;
    int64_t axes[ACCEL_MAX_RANK];
    struct operand *x;
};

static int64_t random_size(void)
{
    return random_below(30) ? 1 + (int64_t)random_below(3) : 0;
}

static void check_dot(struct fixture *fixture, unsigned batch, unsigned summed)
{
    static const enum accel_dtype types[] = { ACCEL_F32, ACCEL_F64, ACCEL_I64,
                                              ACCEL_I8 };
    enum accel_dtype dtype = PICK(types);
    unsigned shared = batch + summed;
    struct operand terms = { .rank = summed, .count = 1 },
                   like = { .rank = batch }, *y;
    int64_t sizes[ACCEL_MAX_RANK], free_axes[2][ACCEL_MAX_RANK] = { 0 };
    struct side sides[2] = { 0 };
    struct job job;

    job_open(&job, random_below(2) * 3);
    for (unsigned i = 0; i < shared; i++) {
        sizes[i] = random_size();
        *(i < batch ? &like.shape[i] : &terms.shape[i - batch]) = sizes[i];
        terms.count *= i < batch ? 1 : sizes[i];
    }
    for (unsigned s = 0; s < 2; s++) {
        struct side *side = &sides[s];
        int64_t shape[ACCEL_MAX_RANK];

        side->rank = shared + random_below(shared < 6 ? 3 : 1);
        shuffle(side->axes, side->rank);
        for (unsigned i = 0; i < side->rank; i++) {
            shape[side->axes[i]] = i < shared ? sizes[i] : random_size();
            free_axes[s][side->axes[i]] = i >= shared;
        }
        for (unsigned axis = 0; axis < side->rank; axis++) {
            if (free_axes[s][axis]) {
                free_axes[s][axis] = 1 + like.rank;
                like.shape[like.rank++] = shape[axis];
            }
        }
        side->x = job_input(&job, dtype, 100, 1, side->rank, shape);
    }
    y = job_output(
        &job,
        accel_graph_op(
            job.graph, "dot_general",
            OPERANDS(sides[0].x->value, sides[1].x->value),
            ATTRS({ "lhs_batching_dimensions", .list = sides[0].axes, batch },
                  { "rhs_batching_dimensions", .list = sides[1].axes, batch },
                  { "lhs_contracting_dimensions", .list = sides[0].axes + batch,
                    summed },
                  { "rhs_contracting_dimensions", .list = sides[1].axes + batch,
                    summed })),
        like.rank, like.shape);
    assert_ok(job_run(&job, fixture));
    for (size_t i = 0; i < y->count; i++) {
        int64_t out[ACCEL_MAX_RANK], term[ACCEL_MAX_RANK], at[ACCEL_MAX_RANK];
        double sum = 0;

        operand_locate(y, i, out);
        for (size_t j = 0; j < terms.count; j++) {
            double product = 1;

            operand_locate(&terms, j, term);
            for (unsigned s = 0; s < 2; s++) {
                for (unsigned k = 0; k < sides[s].rank; k++) {
                    int64_t axis = sides[s].axes[k];

                    at[axis] = k < batch    ? out[k]
                               : k < shared ? term[k - batch]
                                            : out[free_axes[s][axis] - 1];
                }
                product *= *operand_at(sides[s].x, at);
            }
            sum += product;
        }
        assert_agrees(y, i, sum, 0);
    }
    job_close(&job);
}

static void dot_general_takes_any_axes_in_any_order(void **state)
{
    for (unsigned round = 0; round < 120; round++) {
        check_dot(*state, round % 5, round / 5 % 4);
    }
    for (unsigned round = 0; round < 9; round++) {
        check_dot(*state, 6 + round % 3, round % 3 < 2);
    }
}

/* Summed in order, f32 would stop at 2^24, and a tenth would drift long before.
 */
static void a_sum_of_twenty_million_terms_does_not_drift(void **state)
{
    const int64_t terms = 20000000;
    struct accel_value *factors[2];
    struct operand *y;
    struct job job;

    job_open(&job, 0);
    for (unsigned i = 0; i < 2; i++) {
        struct operand *x = job_input(&job, ACCEL_F32, 0, 0, SIZES(1));

        x->elements[0] = i ? 1 : (double)0.1f;
        factors[i] = accel_graph_broadcast(job.graph, x->value,
                                           SIZES(i ? terms : 1, i ? 1 : terms));
    }
    y = job_output(
        &job, accel_graph_matmul(job.graph, factors[0], factors[1], ACCEL_F32),
        SIZES(1, 1));
    assert_ok(job_run(&job, *state));
    assert_agrees(y, 0, (double)0.1f * (double)terms, 20);
    job_close(&job);
}

static void
a_product_that_overflows_f16_stays_infinite_when_scaled(void **state)
{
    struct operand *x, *y;
    struct job job;

    job_open(&job, 0);
    x = job_input(&job, ACCEL_F16, 0, 0, SIZES(1, 1));
    x->elements[0] = 300;
    y = job_output(
        &job,
        accel_graph_binary(
            job.graph, ACCEL_MUL,
            accel_graph_matmul(job.graph, x->value, x->value, ACCEL_F16),
            accel_graph_scalar(job.graph, ACCEL_F32, 0.25)),
        SIZES(1, 1));
    assert_ok(job_run(&job, *state));
    assert_agrees(y, 0, INFINITY, 0);
    job_close(&job);
}

enum grouped {
    ROWS,
    COLUMNS,
    TERMS
};

static void check_grouped(struct fixture *fixture, enum grouped mode,
                          enum accel_dtype dtype, bool as_sizes)
{
    static const int64_t ends[] = { 0, 5, 5, 410, 411 };
    const int64_t groups = COUNT(ends), m = mode == ROWS ? 420 : 3;
    const int64_t n = mode == COLUMNS ? 420 : mode == ROWS ? 5 : 270;
    const int64_t k = mode == TERMS ? 420 : as_sizes ? 1030 : 9;
    struct operand *a, *b, *given, *y;
    struct job job;

    job_open(&job, as_sizes ? 420 : 0);
    a = job_input(&job, dtype, 9, 1, 2 + (mode == COLUMNS),
                  (int64_t[]){ groups, m, k } + (mode != COLUMNS));
    b = job_input(&job, dtype, 9, 1, 2 + (mode == ROWS),
                  (int64_t[]){ groups, k, n } + (mode != ROWS));
    given = job_input(&job, ACCEL_I32, 0, 0, SIZES(groups));
    for (int64_t g = 0; g < groups; g++) {
        given->elements[g] =
            (double)(ends[g] - (as_sizes && g ? ends[g - 1] : 0));
    }
    y = job_output(
        &job,
        accel_graph_op(
            job.graph, "grouped_matmul",
            OPERANDS(a->value, b->value, given->value),
            ATTRS({ "given", .word = as_sizes ? "sizes" : "ends" },
                  { "dtype", dtype == ACCEL_BF16 ? ACCEL_F32 : dtype })),
        2 + (mode == TERMS), (int64_t[]){ groups, m, n } + (mode != TERMS));
    assert_ok(job_run(&job, fixture));
    for (int64_t i = 0; i < (int64_t)y->count; i++) {
        int64_t row = i / n % m, column = i % n;
        double sum = 0;

        for (int64_t j = 0; j < k; j++) {
            int64_t place = mode == ROWS      ? row
                            : mode == COLUMNS ? column
                                              : j,
                    g = 0;

            while (g < groups && place >= ends[g]) {
                g++;
            }
            if (g < groups && (mode != TERMS || g == i / n / m)) {
                sum += a->elements[((mode == COLUMNS) * g * m + row) * k + j] *
                       b->elements[((mode == ROWS) * g * k + j) * n + column];
            }
        }
        assert_agrees(y, i, sum, 0);
    }
    given->elements[2] = as_sizes ? 11 : 4;
    assert_int_not_equal(job_run(&job, fixture), ACCEL_OK);
    job_close(&job);
}

static void grouped_matmul_groups_rows_columns_or_terms(void **state)
{
    static const enum accel_dtype types[] = {
        ACCEL_F32, ACCEL_BF16, ACCEL_F64, ACCEL_I8, ACCEL_I32, ACCEL_I64
    };

    for (unsigned round = 0; round < 3 * COUNT(types); round++) {
        check_grouped(*state, round % 3, types[round / 3], round % 2);
    }
}

static void bad_axes_and_types_are_named(void **state)
{
    struct accel_value *x, *whole;
    struct job job;

    job_open(&job, 0);
    x = job_input(&job, ACCEL_F32, 0, 0, SIZES(2, 3))->value;
    whole = job_input(&job, ACCEL_I32, 0, 0, SIZES(3, 2))->value;
#define AXIS(name, axis) { name "_dimensions", .list = (int64_t[]){ axis }, 1 }
    assert_null(accel_graph_op(
        job.graph, "dot_general", OPERANDS(x, x),
        ATTRS(AXIS("lhs_contracting", 0), AXIS("rhs_contracting", 1))));
    assert_message("contracting sizes differ ([2] and [3])");
    assert_null(accel_graph_op(
        job.graph, "dot_general", OPERANDS(x, x),
        ATTRS(AXIS("lhs_contracting", 0), AXIS("lhs_batching", 0))));
    assert_message("uses axis 0 a second time");
    assert_null(accel_graph_op(job.graph, "dot_general", OPERANDS(x, x),
                               ATTRS(AXIS("lhs_batching", 2))));
    assert_message("has 2, which is no axis");
#undef AXIS
    assert_null(accel_graph_matmul(job.graph, x, whole, ACCEL_F32));
    assert_message("f32 times i32 cannot give f32");
    job_close(&job);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_integer_type_wraps_and_bools_are_ored),
        cmocka_unit_test(dot_general_takes_any_axes_in_any_order),
        cmocka_unit_test(a_sum_of_twenty_million_terms_does_not_drift),
        cmocka_unit_test(
            a_product_that_overflows_f16_stays_infinite_when_scaled),
        cmocka_unit_test(grouped_matmul_groups_rows_columns_or_terms),
        cmocka_unit_test(bad_axes_and_types_are_named),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
