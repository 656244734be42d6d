/* SPDX-License-Identifier: MIT */
/* The exact tile operations, in both lane widths, against scalar C. */
#include "support.h"

#define LANES 3001

static uint64_t saturated(long double x, long double least, long double most)
{
    if (isnan(x)) {
        return 0;
    }
    x = truncl(fminl(fmaxl(x, least), most));
    return x < 0 ? (uint64_t)(int64_t)x : (uint64_t)x;
}

/* To a format with @bits bits of mantissa and exponents up to @bias. */
static long double rounded_to(long double x, int bits, int bias)
{
    long double unit;

    if (!isfinite(x)) {
        return x;
    }
    unit = ldexpl(1, ilogbl(fmaxl(fabsl(x), ldexpl(1, 1 - bias))) - bits);
    x = nearbyintl(x / unit) * unit;
    return fabsl(x) < ldexpl(2, bias) ? x : x * INFINITY;
}

static uint64_t rounded_to_odd(long double x)
{
    uint64_t nearest = real_lane(x, false);
    long double back = real_of(nearest, false);

    if (isnan(x) || back == x || nearest % 2) {
        return nearest;
    }
    return fabsl(back) > fabsl(x) ? nearest - 1 : nearest + 1;
}

/* False for an operation that is only approximate. @x has the width @wide. */
static bool exact_unary(enum qnpu_tile_unary op, uint64_t x, bool wide,
                        uint64_t *want)
{
    uint64_t ones = lane_mask(wide), sign = ones / 2 + 1;
    long double f = real_of(x, wide);
    int64_t i = int_of(x, wide);

    switch (op) {
#define CASE(name, value)     \
    case QNPU_UNARY_##name: { \
        *want = (value);      \
        return true;          \
    }
        CASE(COPY, x)
        CASE(NEG, x ^ sign)
        CASE(ABS, x & ~sign)
        CASE(RECIP, real_lane(1 / (double)f, wide))
        CASE(SQRT, real_lane(sqrt((double)f), wide))
        CASE(FLOOR, real_lane(floorl(f), wide))
        CASE(CEIL, real_lane(ceill(f), wide))
        CASE(ROUND, real_lane(nearbyintl(f), wide))
        CASE(TRUNC, real_lane(truncl(f), wide))
        CASE(TO_FLOAT, real_lane(i, wide))
        CASE(TO_INT, saturated(f, -(long double)sign, sign - 1) & ones)
        CASE(UINT_TO_FLOAT, real_lane(x, wide))
        CASE(TO_UINT, saturated(f, 0, ones))
        CASE(CLZ, (x ? __builtin_clzll(x) : 64) - (wide ? 0 : 32))
        CASE(POPCOUNT, __builtin_popcountll(x))
        CASE(ROUND_BF16, real_lane(rounded_to(f, 7, 127), wide))
        CASE(ROUND_F16, real_lane(rounded_to(f, 10, 15), wide))
        CASE(WIDEN_FLOAT, real_lane(f, true))
        CASE(WIDEN_INT, (uint64_t)i)
        CASE(WIDEN_UINT, x & UINT32_MAX)
        CASE(NARROW_FLOAT, real_lane(f, false))
        CASE(NARROW_FLOAT_ODD, rounded_to_odd(f))
        CASE(NARROW_INT, (uint32_t)x)
        CASE(NARROW_INT_TO_FLOAT, real_lane(i, false))
        CASE(NARROW_UINT_TO_FLOAT, real_lane(x, false))
#undef CASE
    default:
        return false;
    }
}

static bool source_is_wide(enum qnpu_tile_unary op, bool wide)
{
    return op < QNPU_UNARY_WIDEN_FLOAT ? wide : op >= QNPU_UNARY_NARROW_FLOAT;
}

static bool result_is_wide(enum qnpu_tile_unary op, bool wide)
{
    return op < QNPU_UNARY_WIDEN_FLOAT ? wide : op < QNPU_UNARY_NARROW_FLOAT;
}

static void unary_operations_are_exact(void **state)
{
    static uint64_t x[LANES], y[LANES];

    for (size_t round = 0; round < 2 * (size_t)QNPU_UNARY_SPREAD_ROWS;
         round++) {
        enum qnpu_tile_unary op = round / 2;
        bool from = source_is_wide(op, round % 2),
             to = result_is_wide(op, round % 2);

        fill_lanes(x, LANES, from);
        qnpu_simd_tile_unary(*state, op, y, x,
                             (QnpuTileShape){ 1, LANES, round % 2 });
        for (size_t i = 0; i < LANES; i++) {
            uint64_t want, a = lane_at(x, i, from), got = lane_at(y, i, to);

            if (exact_unary(op, a, from, &want) && got != want) {
                fail_msg("operation %d of %#lx: %#lx, not %#lx", op, a, got,
                         want);
            }
        }
    }
}

static void a_lane_does_not_depend_on_its_place(void **state)
{
    for (size_t round = 0; round < 30 * (size_t)QNPU_UNARY_SPREAD_ROWS;
         round++) {
        enum qnpu_tile_unary op = round % QNPU_UNARY_SPREAD_ROWS;
        bool wide = random_below(2);
        bool from = source_is_wide(op, wide), to = result_is_wide(op, wide);
        size_t count = random_below(70);
        Fenced run = fenced_new(count * 4 << (from || to));
        uint64_t x[70];

        fill_lanes(x, count, from);
        memcpy(run.data, x, count * 4 << from);
        qnpu_simd_tile_unary(*state, op, run.data, run.data,
                             (QnpuTileShape){ 1, count, wide });
        for (size_t i = 0; i < count; i++) {
            uint64_t a = lane_at(x, i, from), alone = 0;

            qnpu_simd_tile_unary(*state, op, &alone, &a,
                                 (QnpuTileShape){ 1, 1, wide });
            assert_int_equal(lane_at(run.data, i, to), alone);
        }
        fenced_free(&run);
    }
}

static void spreads_repeat_rows_and_columns_even_in_place(void **state)
{
    for (size_t round = 0; round < 600; round++) {
        QnpuTileShape shape = random_shape(1);
        bool rows = round % 2, in_place = round / 2 % 2;
        size_t count = rows ? shape.rows : shape.length;
        Fenced src = fenced_new(count * 4 << shape.wide);
        Fenced dst = fenced_new(shape.rows * shape.length * 4 << shape.wide);

        fill_lanes(src.data, count, shape.wide);
        if (in_place) {
            memcpy(dst.data, src.data, src.size);
        }
        qnpu_simd_tile_unary(
            *state, rows ? QNPU_UNARY_SPREAD_ROWS : QNPU_UNARY_SPREAD_COLUMNS,
            dst.data, in_place ? dst.data : src.data, shape);
        for (size_t i = 0; i < shape.rows * shape.length; i++) {
            assert_int_equal(lane_at(dst.data, i, shape.wide),
                             lane_at(src.data,
                                     rows ? i / shape.length : i % shape.length,
                                     shape.wide));
        }
        fenced_free(&src);
        fenced_free(&dst);
    }
}

/* An f32 result of one operation in double rounds as if it were exact. */
static uint64_t exact_binary(enum qnpu_tile_binary op, uint64_t x, uint64_t y,
                             bool wide)
{
    double f = (double)real_of(x, wide), g = (double)real_of(y, wide);
    __int128 i = int_of(x, wide), j = int_of(y, wide);
    unsigned shift = y % (32 << wide);
    const uint64_t values[QNPU_BINARY_POW] = {
        [QNPU_BINARY_ADD] = real_lane(f + g, wide),
        [QNPU_BINARY_SUB] = real_lane(f - g, wide),
        [QNPU_BINARY_MUL] = real_lane(f * g, wide),
        [QNPU_BINARY_DIV] = real_lane(f / g, wide),
        [QNPU_BINARY_REM] =
            op == QNPU_BINARY_REM ? real_lane(fmodl(f, g), wide) : 0,
        [QNPU_BINARY_MIN] = extreme(x, y, true, wide),
        [QNPU_BINARY_MAX] = extreme(x, y, false, wide),
        [QNPU_BINARY_EQ] = f == g,
        [QNPU_BINARY_NE] = f != g,
        [QNPU_BINARY_LT] = f < g,
        [QNPU_BINARY_LE] = f <= g,
        [QNPU_BINARY_IADD] = x + y,
        [QNPU_BINARY_ISUB] = x - y,
        [QNPU_BINARY_IMUL] = x * y,
        [QNPU_BINARY_IDIV] = (uint64_t)(j ? i / j : -1),
        [QNPU_BINARY_IREM] = (uint64_t)(j ? i % j : i),
        [QNPU_BINARY_UDIV] = y ? x / y : UINT64_MAX,
        [QNPU_BINARY_UREM] = y ? x % y : x,
        [QNPU_BINARY_IMIN] = i < j ? x : y,
        [QNPU_BINARY_IMAX] = i < j ? y : x,
        [QNPU_BINARY_UMIN] = x < y ? x : y,
        [QNPU_BINARY_UMAX] = x < y ? y : x,
        [QNPU_BINARY_IEQ] = i == j,
        [QNPU_BINARY_INE] = i != j,
        [QNPU_BINARY_ILT] =
            i<j, [QNPU_BINARY_ILE] = i <= j,
              [QNPU_BINARY_ULT] =
                  x<y, [QNPU_BINARY_ULE] = x <= y, [QNPU_BINARY_AND] = x & y,
                    [QNPU_BINARY_OR] = x | y, [QNPU_BINARY_XOR] = x ^ y,
                    [QNPU_BINARY_SHL] = x << shift, [QNPU_BINARY_SHR] = x>>
                shift,
        [QNPU_BINARY_SAR] = (uint64_t)(i >> shift),
    };

    return values[op] & lane_mask(wide);
}

/* A tile, or now and then a scalar, for which @lanes become all alike. */
static QnpuTileSource source_of(void *lanes, QnpuTileShape shape)
{
    /* A narrow scalar ignores the register's upper half. */
    QnpuTileSource scalar = { NULL, lane_at(lanes, 0, true) };

    if (random_below(4)) {
        return (QnpuTileSource){ lanes, 0 };
    }
    for (size_t i = 0; i < shape.length; i++) {
        set_lane(lanes, i, shape.wide, scalar.scalar);
    }
    return scalar;
}

static void binary_operations_are_exact(void **state)
{
    for (size_t round = 0; round < 120 * (size_t)QNPU_BINARY_POW; round++) {
        enum qnpu_tile_binary op = round / 2 % QNPU_BINARY_POW;
        bool wide = round % 2;
        QnpuTileShape shape = { 1, random_below(70), wide };
        uint64_t sign = lane_mask(wide) / 2 + 1;
        uint64_t x[71] = { 0 }, y[71] = { 0 }, want[71];

        fill_lanes(x, COUNT(x), wide);
        fill_lanes(y, COUNT(y), wide);
        for (size_t i = 0; i < shape.length; i += 5) {
            set_lane(y, i, wide, lane_at(x, i, wide) ^ sign * random_below(2));
        }
        set_lane(x, 7, wide, sign);
        set_lane(y, 7, wide, UINT64_MAX);

        QnpuTileSource a = source_of(x, shape), b = source_of(y, shape);

        memcpy(want, y, sizeof(y));
        for (size_t i = 0; i < shape.length; i++) {
            set_lane(want, i, wide,
                     exact_binary(op, lane_at(x, i, wide), lane_at(y, i, wide),
                                  wide));
        }
        qnpu_simd_tile_binary(*state, op, y, a, b, shape);
        if (memcmp(y, want, sizeof(y)) != 0) {
            fail_msg("operation %d in %d bits", op, 32 << wide);
        }
    }
}

static bool is_multiply_add(uint64_t got, double f, double g, double h,
                            bool wide)
{
    return got == real_lane(wide ? fma(f, g, h)
                                 : fmaf((float)f, (float)g, (float)h),
                            wide) ||
           got == real_lane(wide ? f * g + h : (float)f * (float)g + (float)h,
                            wide);
}

static void ternary_operations_take_tiles_and_scalars(void **state)
{
    for (size_t round = 0; round < 400; round++) {
        bool wide = round % 2;
        QnpuTileShape shape = { 1, random_below(70), wide };
        uint64_t x[70], y[70], z[70], sum[70], chosen[70];

        fill_lanes(x, COUNT(x), wide);
        fill_lanes(y, COUNT(y), wide);
        fill_lanes(z, COUNT(z), wide);
        for (size_t i = round / 2 % 2; i < shape.length; i += 3) {
            set_lane(x, i, wide, 0);
        }

        QnpuTileSource a = source_of(x, shape), b = source_of(y, shape);
        QnpuTileSource c = source_of(z, shape);

        qnpu_simd_tile_ternary(*state, QNPU_TERNARY_FMA, sum, a, b, c, shape);
        qnpu_simd_tile_ternary(*state, QNPU_TERNARY_SELECT, chosen, a, b, c,
                               shape);
        for (size_t i = 0; i < shape.length; i++) {
            uint64_t f = lane_at(x, i, wide), g = lane_at(y, i, wide),
                     h = lane_at(z, i, wide);

            assert_true(is_multiply_add(
                lane_at(sum, i, wide), (double)real_of(f, wide),
                (double)real_of(g, wide), (double)real_of(h, wide), wide));
            assert_int_equal(lane_at(chosen, i, wide), f ? g : h);
        }
    }
}

static void a_ramp_wraps(void **state)
{
    for (size_t round = 0; round < 80; round++) {
        QnpuTileShape shape = { 2, round / 4, round % 2 };
        uint64_t first = random_lane(true), step = random_lane(true),
                 x[41] = { 0 };

        qnpu_simd_tile_ramp(*state, x, first, step, shape);
        for (size_t i = 0; i < COUNT(x); i++) {
            assert_int_equal(lane_at(x, i, shape.wide),
                             i < 2 * shape.length
                                 ? (first + i * step) & lane_mask(shape.wide)
                                 : 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unary_operations_are_exact),
        cmocka_unit_test(a_lane_does_not_depend_on_its_place),
        cmocka_unit_test(spreads_repeat_rows_and_columns_even_in_place),
        cmocka_unit_test(binary_operations_are_exact),
        cmocka_unit_test(ternary_operations_take_tiles_and_scalars),
        cmocka_unit_test(a_ramp_wraps),
    };

    return run_at_each_level(tests, COUNT(tests));
}
