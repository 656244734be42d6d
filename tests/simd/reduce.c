/* SPDX-License-Identifier: MIT */
/* Reductions of rows and of columns, against scalar C. */
#include "support.h"

/* The lanes of one row or column. */
typedef struct Line {
    const void *tile;
    size_t first, step, count;
    bool wide;
} Line;

static uint64_t term(const Line *line, size_t i)
{
    return lane_at(line->tile, line->first + i * line->step, line->wide);
}

static uint64_t exact_reduction(enum qnpu_tile_reduce op, const Line *line)
{
    bool wide = line->wide;
    uint64_t ones = lane_mask(wide);
    uint64_t t[QNPU_REDUCE_END] = {
        [QNPU_REDUCE_MIN] = real_lane(INFINITY, wide),
        [QNPU_REDUCE_MAX] = real_lane(-INFINITY, wide),
        [QNPU_REDUCE_IPRODUCT] = 1,
        [QNPU_REDUCE_IMIN] = ones / 2,
        [QNPU_REDUCE_IMAX] = ones / 2 + 1,
        [QNPU_REDUCE_UMIN] = ones,
        [QNPU_REDUCE_AND] = ones,
    };
    uint64_t total = t[op];

    for (size_t i = 0; i < line->count; i++) {
        uint64_t x = term(line, i);
        bool below = int_of(x, wide) < int_of(total, wide);

        if (op == QNPU_REDUCE_ARGMAX) {
            long double leader = real_of(term(line, total), wide);

            t[op] = !isnan(leader) && !(real_of(x, wide) <= leader) ? i : total;
        } else if (op <= QNPU_REDUCE_MAX) {
            t[op] = extreme(total, x, op == QNPU_REDUCE_MIN, wide);
        }
        t[QNPU_REDUCE_ISUM] = total + x;
        t[QNPU_REDUCE_IPRODUCT] = total * x;
        t[QNPU_REDUCE_IMIN] = below ? x : total;
        t[QNPU_REDUCE_IMAX] = below ? total : x;
        t[QNPU_REDUCE_UMIN] = x < total ? x : total;
        t[QNPU_REDUCE_UMAX] = x < total ? total : x;
        t[QNPU_REDUCE_AND] = total & x;
        t[QNPU_REDUCE_OR] = total | x;
        t[QNPU_REDUCE_XOR] = total ^ x;
        total = t[op] & ones;
    }
    return total;
}

static void check_line(enum qnpu_tile_reduce op, const Line *line, uint64_t got)
{
    long double want = op == QNPU_REDUCE_PRODUCT, sizes = 0, error;

    if (op != QNPU_REDUCE_SUM && op != QNPU_REDUCE_PRODUCT) {
        assert_int_equal(got, exact_reduction(op, line));
        return;
    }
    for (size_t i = 0; i < line->count; i++) {
        long double x = real_of(term(line, i), line->wide);

        want = op == QNPU_REDUCE_SUM ? want + x : want * x;
        sizes += fabsl(x);
    }
    error = (op == QNPU_REDUCE_SUM ? 4 * sizes : line->count * fabsl(want)) *
            (line->wide ? 0x1p-52 : 0x1p-23);
    assert_true(isfinite(want) ? fabsl(real_of(got, line->wide) - want) <= error
                               : got == real_lane(want, line->wide));
}

/* Lanes for which each one can change the result. */
static void fill_terms(void *tile, enum qnpu_tile_reduce op,
                       QnpuTileShape shape)
{
    static const float odd[] = { NAN, -NAN, INFINITY, -INFINITY, 0, -0.0f, 3 };
    bool floats = op <= QNPU_REDUCE_ARGMAX || op == QNPU_REDUCE_PRODUCT;
    size_t count = shape.rows * shape.length;
    double middle = 2 * ((double)random_below(3) - 1);

    for (size_t i = 0; i < count; i++) {
        uint64_t bit =
            random_below(8) ? 0 : UINT64_C(1) << random_below(32 << shape.wide);

        set_lane(tile, i, shape.wide,
                 op == QNPU_REDUCE_PRODUCT
                     ? real_lane(1 + random_unit() / 8, shape.wide)
                 : floats ? real_lane(middle + random_unit(), shape.wide)
                 : op == QNPU_REDUCE_AND      ? ~bit
                 : op == QNPU_REDUCE_OR       ? bit
                 : op == QNPU_REDUCE_IPRODUCT ? random_lane(shape.wide) | 1
                                              : random_lane(shape.wide));
    }
    for (size_t i = random_below(6); floats && count && i; i--) {
        size_t place = random_below(count);

        set_lane(tile, place, shape.wide, real_lane(PICK(odd), shape.wide));
    }
}

static void reductions_see_every_lane_and_no_other(void **state)
{
    for (size_t round = 0; round < 120 * (size_t)QNPU_REDUCE_END; round++) {
        enum qnpu_tile_reduce op = round % QNPU_REDUCE_END;
        QnpuTileShape shape = random_shape(0);
        bool columns = random_below(2);
        size_t results = columns ? shape.length : shape.rows;
        Fenced src = fenced_new(shape.rows * shape.length * 4 << shape.wide);
        Fenced dst = fenced_new(results * 4 << shape.wide);

        fill_terms(src.data, op, shape);
        qnpu_simd_tile_reduce(*state, op, columns, dst.data, src.data, shape);
        for (size_t i = 0; i < results; i++) {
            Line row = { src.data, i * shape.length, 1, shape.length,
                         shape.wide };
            Line column = { src.data, i, shape.length, shape.rows, shape.wide };

            check_line(op, columns ? &column : &row,
                       lane_at(dst.data, i, shape.wide));
        }
        if (src.size) {
            qnpu_simd_tile_reduce(*state, op, columns, src.data, src.data,
                                  shape);
            assert_memory_equal(src.data, dst.data, dst.size);
        }
        fenced_free(&src);
        fenced_free(&dst);
    }
}

static void a_rows_sum_does_not_depend_on_the_other_rows(void **state)
{
    static uint64_t tile[QNPU_TILE_MAX_LENGTH], sums[QNPU_TILE_MAX_LENGTH];

    for (size_t round = 0; round < 100; round++) {
        QnpuTileShape shape = random_shape(1);

        fill_terms(tile, QNPU_REDUCE_SUM, shape);
        qnpu_simd_tile_reduce(*state, QNPU_REDUCE_SUM, false, sums, tile,
                              shape);
        for (size_t row = 0; row < shape.rows; row++) {
            uint64_t alone = 0;

            qnpu_simd_tile_reduce(
                *state, QNPU_REDUCE_SUM, false, &alone,
                (char *)tile + (row * shape.length * 4 << shape.wide),
                (QnpuTileShape){ 1, shape.length, shape.wide });
            assert_int_equal(alone, lane_at(sums, row, shape.wide));
        }
    }
}

/* Equal terms round the same way each time, so a running sum would drift. */
static void the_longest_sums_stay_accurate(void **state)
{
    static float tile[QNPU_TILE_MAX_LENGTH];
    float sum;

    for (size_t i = 0; i < COUNT(tile); i++) {
        tile[i] = 0.1f;
    }
    for (int columns = 0; columns < 2; columns++) {
        qnpu_simd_tile_reduce(*state, QNPU_REDUCE_SUM, columns, &sum, tile,
                              (QnpuTileShape){ columns ? COUNT(tile) : 1,
                                               columns ? 1 : COUNT(tile) });
        assert_true(fabs(sum / (0.1 * QNPU_TILE_MAX_LENGTH) - 1) < 0x1p-22);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_see_every_lane_and_no_other),
        cmocka_unit_test(a_rows_sum_does_not_depend_on_the_other_rows),
        cmocka_unit_test(the_longest_sums_stay_accurate),
    };

    return run_at_each_level(tests, COUNT(tests));
}
