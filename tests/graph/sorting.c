/* SPDX-License-Identifier: MIT */
/* Sorting, searching and compaction, against qsort() and plain loops. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "qnpu/types.h"

#include "arrays.h"

static int compare_elements(const struct array *x, size_t i,
                            const struct array *y, size_t j)
{
    if (qnpu_dtype_is_float(x->dtype)) {
        double a = element_load(x->dtype, array_at(x, i));
        double b = element_load(y->dtype, array_at(y, j));

        return isunordered(a, b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
    }

    int64_t top = x->dtype == ACCEL_U64 ? INT64_MIN : 0;
    int64_t a = array_get(x, i) ^ top, b = array_get(y, j) ^ top;

    return (a > b) - (a < b);
}

/* Random bits, with many ties and every special value. */
static struct array *random_keys(struct trial *t, enum accel_dtype dtype,
                                 unsigned rank, const int64_t *shape)
{
    static const double special[] = { 0,    -0.0,    INFINITY, -INFINITY, NAN,
                                      -NAN, FLT_MAX, -FLT_MAX, 1 };
    struct array *x = trial_input(t, dtype, rank, shape);
    size_t ties = random_below(4);

    for (size_t i = 1; i < x->count; i++) {
        if (qnpu_dtype_is_float(dtype) && !random_below(8)) {
            element_store(dtype, array_at(x, i), PICK(special));
        } else if (ties == 3) {
            element_store(dtype, array_at(x, i), (double)random_below(2));
        } else if (random_below(3) < ties) {
            array_copy(x, i, x, random_below(i));
        }
    }
    /* Chips agree on the codes of E4M3 only up to 240. */
    for (size_t i = 0; dtype == ACCEL_E4M3 && i < x->count; i++) {
        x->data[i] &= ~0x40;
    }
    return x;
}

/* What compare_positions() sorts by. */
static struct {
    struct array *const *keys;
    size_t count;
    bool descending;
} order;

static int compare_positions(const void *left, const void *right)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;

    for (size_t i = 0; i < order.count; i++) {
        int sign = compare_elements(order.keys[i], a, order.keys[i], b);

        if (sign) {
            return order.descending ? -sign : sign;
        }
    }
    return a < b ? -1 : 1;
}

/* Returns the sorted positions of @count elements, for the caller to free. */
static size_t *sorted_positions(size_t first, size_t step, size_t count)
{
    size_t *positions = calloc(count + 1, sizeof(*positions));

    assert_non_null(positions);
    for (size_t i = 0; i < count; i++) {
        positions[i] = first + i * step;
    }
    qsort(positions, count, sizeof(*positions), compare_positions);
    return positions;
}

static void check_sort(struct fixture *fixture, struct trial *t, unsigned rank,
                       int64_t *shape, unsigned axis, int64_t count,
                       size_t keys)
{
    struct array *x[2], *y[3];
    struct accel_value *results[3];
    size_t length = shape[axis], step = 1;

    for (size_t i = 0; i < 2; i++) {
        x[i] = random_keys(t, random_dtype(), rank, shape);
    }
    order.keys = x;
    order.count = keys;
    order.descending = random_below(2);
    assert_ok(accel_graph_apply(
        t->graph, "sort", VALUES(x[0]->value, x[1]->value),
        WITH({ "dimension", axis }, { "num_keys", (int64_t)keys },
             { "descending", order.descending },
             { "count", trial_dim(t, count) }),
        results, 3));
    shape[axis] = count;
    for (size_t i = 0; i < 3; i++) {
        y[i] = trial_expect(t, results[i], i < 2 ? x[i]->dtype : ACCEL_I64,
                            rank, shape);
    }
    for (unsigned i = axis + 1; i < rank; i++) {
        step *= shape[i];
    }
    for (size_t row = 0; row * length < x[0]->count; row++) {
        size_t first = row / step * step * length + row % step;
        size_t *positions = sorted_positions(first, step, length);

        for (int64_t i = 0; i < count; i++) {
            size_t to = (row / step * count + i) * step + row % step;

            array_copy(y[0], to, x[0], positions[i]);
            array_copy(y[1], to, x[1], positions[i]);
            array_set(y[2], to, (int64_t)((positions[i] - first) / step));
        }
        free(positions);
    }
    order.keys = NULL;
    trial_end(fixture, t, NULL);
}

static void sorts_are_stable_along_any_axis_in_every_type(void **state)
{
    for (uint64_t seed = 0; seed < 150; seed++) {
        unsigned rank = 1 + seed / 2 % ACCEL_MAX_RANK, axis;
        int64_t shape[ACCEL_MAX_RANK];
        struct trial t;

        trial_begin(&t, seed);
        for (unsigned i = 0; i < rank; i++) {
            shape[i] = random_between(random_below(30) > 0, rank > 3 ? 2 : 12);
        }
        axis = random_below(rank);
        shape[axis] = random_between(0, random_below(2) ? 25 : 300);
        check_sort(*state, &t, rank, shape, axis, shape[axis],
                   1 + random_below(2));
    }
}

static void long_rows_are_merged_or_filtered(void **state)
{
    /* Rows, their length, and how much of each is wanted. */
    static const int64_t cases[][3] = {
        { 2, 8192, 8192 },   { 1, 8193, 8193 },  { 3, 16385, 16385 },
        { 1, 45000, 45000 }, { 2, 30000, 9000 }, { 2, 30000, 4096 },
        { 3, 20000, 50 },    { 5, 700, 1 },      { 2, 9000, 0 },
        { 900, 40, 3 },      { 70, 64, 8 },      { 70, 200, 5 },
    };

    for (uint64_t seed = 0; seed < 4 * COUNT(cases); seed++) {
        const int64_t *n = cases[seed / 4];
        struct trial t;

        trial_begin(&t, seed);
        check_sort(*state, &t, SIZES(n[0], n[1]), 1, n[2], 1);
    }
}

static void a_search_counts_the_elements_before_each_value(void **state)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct trial t;

        trial_begin(&t, seed);

        int64_t rows = random_between(1, 5), length = random_between(0, 70);
        int64_t count = seed < 2 ? 5000 : random_between(0, 40);
        struct array *x = random_keys(&t, random_dtype(), SIZES(rows, length));
        struct array *values = random_keys(&t, x->dtype, SIZES(rows, count));
        bool right = random_below(2);
        struct array *y = trial_expect(
            &t,
            accel_graph_op(t.graph, "searchsorted",
                           VALUES(OP(t.graph, "sort", x->value), values->value),
                           WITH({ "right", right })),
            ACCEL_I64, SIZES(rows, count));

        for (int64_t n = 0; n < rows * count; n++) {
            int64_t before = 0;

            if (length && random_below(2)) {
                array_copy(values, n, x, random_below(x->count));
            }
            for (int64_t i = 0; i < length; i++) {
                before += compare_elements(x, n / count * length + i, values,
                                           n) < right;
            }
            array_set(y, n, before);
        }
        trial_end(*state, &t, NULL);
    }
}

static void nonzero_lists_coordinates_in_order(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        int64_t shape[3], at[3], count = 0;
        unsigned rank = seed / 2 % 4;
        struct accel_value *results[2];
        struct trial t;

        trial_begin(&t, seed);
        for (unsigned i = 0; i < rank; i++) {
            shape[i] = random_between(0, rank == 1 ? 9000 : 12);
        }

        struct array *x = random_keys(&t, random_dtype(), rank, shape), *y;

        assert_ok(accel_graph_apply(t.graph, "nonzero", VALUES(x->value), NULL,
                                    results, 2));
        y = trial_expect(&t, results[0], ACCEL_I64,
                         SIZES((int64_t)x->count, rank));
        for (size_t n = 0; n < x->count; n++) {
            if (random_below(2)) {
                array_set(x, n, 0);
            }
            if (element_load(x->dtype, array_at(x, n)) != 0) {
                coordinates_of(x, n, at);
                memcpy(array_at(y, count++ * rank), at, rank * sizeof(*at));
            }
        }
        array_set(trial_expect(&t, results[1], ACCEL_I64, 0, NULL), 0, count);
        trial_end(*state, &t, NULL);
    }
}

static void unique_merges_equal_rows(void **state)
{
    for (uint64_t seed = 0; seed < 24; seed++) {
        bool consecutive = seed & 2;
        int64_t width = 1 + (int64_t)seed % 3,
                length = seed < 4 ? (int64_t)seed : 60, count = 0;
        struct accel_value *results[4];
        struct trial t;

        trial_begin(&t, seed);
        t.symbolic &= ~(UINT64_C(1) << width);

        struct array *x = trial_input(&t, ACCEL_I64, SIZES(length, width));
        struct array columns[3], *keys[3];

        for (size_t n = 0; n < x->count; n++) {
            array_set(x, n, random_between(-1, 1) * (INT64_C(1) << 40));
        }
        for (int64_t i = 0; i < width; i++) {
            columns[i] = *x;
            columns[i].data += i * sizeof(int64_t);
            keys[i] = &columns[i];
        }
        assert_ok(accel_graph_apply(t.graph, "unique", VALUES(x->value),
                                    WITH({ "consecutive", consecutive }),
                                    results, 4));

        struct array *y = trial_expect(&t, results[0], ACCEL_I64, 2, x->shape);
        struct array *inverse =
            trial_expect(&t, results[2], ACCEL_I64, 1, x->shape);
        struct array *counts =
            trial_expect(&t, results[3], ACCEL_I64, 1, x->shape);
        size_t bytes = width * sizeof(int64_t), *positions;

        order.keys = keys;
        order.count = consecutive ? 0 : width;
        order.descending = false;
        positions = sorted_positions(0, width, length);
        for (int64_t i = 0; i < length; i++) {
            void *row = array_at(x, positions[i]);

            if (!count ||
                memcmp(row, array_at(y, (count - 1) * width), bytes) != 0) {
                memcpy(array_at(y, count++ * width), row, bytes);
            }
            array_set(inverse, positions[i] / width, count - 1);
            array_set(counts, count - 1, array_get(counts, count - 1) + 1);
        }
        free(positions);
        order.keys = NULL;
        array_set(trial_expect(&t, results[1], ACCEL_I64, 0, NULL), 0, count);
        trial_end(*state, &t, NULL);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorts_are_stable_along_any_axis_in_every_type),
        cmocka_unit_test(long_rows_are_merged_or_filtered),
        cmocka_unit_test(a_search_counts_the_elements_before_each_value),
        cmocka_unit_test(nonzero_lists_coordinates_in_order),
        cmocka_unit_test(unique_merges_equal_rows),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
