/* SPDX-License-Identifier: MIT */
/* The tile operations, against scalar C and the C library in double. */
#include "support.h"

#define LANES 20011
#define CANONICAL_NAN 0x7fc00000u

static const float specials[] = {
    0,           1,
    0.5f,        1.5f,
    2.5f,        0x1p-149f,
    0x1p-126f,   4,
    10,          87.3f,
    88.72f,      88.73f,
    103.9f,      104.1f,
    3.14159274f, 0x1p20f,
    0x1p23f,     0x1.fffffep22f,
    0x1p31f,     0x1.fffffep30f,
    1e30f,       0x1.fffffep127f,
    INFINITY,    NAN,
};

/* Edge cases, any bits, and the ranges where the functions are least linear. */
static uint32_t random_lane(void)
{
    static const double ranges[] = { 1, 2, 5, 20, 110, 1e4, 2e6 };

    switch (random_below(8)) {
    case 0:
        return bits_of(PICK(specials)) ^ (random_bits() & 0x80000000u);
    case 1:
    case 2:
        return random_bits();
    default:
        return bits_of((float)(random_unit() * PICK(ranges)));
    }
}

static void fill(uint32_t *lanes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        lanes[i] = random_lane();
    }
}

static uint32_t result(float x)
{
    return isnan(x) ? CANONICAL_NAN : bits_of(x);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double rsqrt(double x)
{
    return 1 / sqrt(x);
}

static double ulps_off(uint32_t got, double want)
{
    float rounded = (float)want;

    if (got == result(rounded)) {
        return 0;
    }
    if (!isfinite(rounded) || !isfinite(float_of(got)) ||
        !signbit(want) != !signbit(float_of(got))) {
        return INFINITY;
    }
    return fabs(float_of(got) - want) /
           ldexp(1, ilogb(fmax(fabs(want), 0x1p-126)) - 23);
}

static void functions_are_within_4_ulp(void **state)
{
    static const struct {
        enum qnpu_tile_unary op;
        double (*reference)(double x);
    } functions[] = {
        { QNPU_UNARY_RSQRT, rsqrt },     { QNPU_UNARY_EXP, exp },
        { QNPU_UNARY_LOG, log },         { QNPU_UNARY_SIN, sin },
        { QNPU_UNARY_COS, cos },         { QNPU_UNARY_TANH, tanh },
        { QNPU_UNARY_SIGMOID, sigmoid }, { QNPU_UNARY_ERF, erf },
    };
    static uint32_t x[LANES], y[LANES];

    for (size_t f = 0; f < COUNT(functions); f++) {
        fill(x, LANES);
        qnpu_simd_unary(*state, functions[f].op, y, x, LANES);
        for (size_t i = 0; i < LANES; i++) {
            double want = functions[f].reference(float_of(x[i]));

            if (ulps_off(y[i], want) > 4) {
                fail_msg("operation %d of %a: %a, not %a", functions[f].op,
                         float_of(x[i]), float_of(y[i]), want);
            }
        }
    }
}

/* False for an operation that is only approximate. */
static bool exact_unary(enum qnpu_tile_unary op, uint32_t x, uint32_t *want)
{
    float f = float_of(x);
    const uint32_t values[QNPU_UNARY_END] = {
        [QNPU_UNARY_COPY] = x,
        [QNPU_UNARY_NEG] = x ^ 0x80000000u,
        [QNPU_UNARY_ABS] = x & 0x7fffffffu,
        [QNPU_UNARY_RECIP] = result(1 / f),
        [QNPU_UNARY_SQRT] = result(sqrtf(f)),
        [QNPU_UNARY_FLOOR] = result(floorf(f)),
        [QNPU_UNARY_CEIL] = result(ceilf(f)),
        [QNPU_UNARY_ROUND] = result(nearbyintf(f)),
        [QNPU_UNARY_TO_FLOAT] = bits_of((float)(int32_t)x),
        [QNPU_UNARY_TO_INT] =
            isnan(f) ? 0
                     : (uint32_t)(int32_t)fmin(fmax(f, INT32_MIN), INT32_MAX),
    };

    *want = values[op];
    return op < QNPU_UNARY_RSQRT || op > QNPU_UNARY_SIGMOID;
}

static void other_unary_operations_are_exact(void **state)
{
    static uint32_t x[LANES / 4], y[LANES / 4];

    for (enum qnpu_tile_unary op = 0; op < QNPU_UNARY_EXPM1; op++) {
        fill(x, COUNT(x));
        qnpu_simd_unary(*state, op, y, x, COUNT(x));
        for (size_t i = 0; i < COUNT(x); i++) {
            uint32_t want;

            if (exact_unary(op, x[i], &want) && y[i] != want) {
                fail_msg("operation %d of %#x: %#x, not %#x", op, x[i], y[i],
                         want);
            }
        }
    }
}

static void a_lane_does_not_depend_on_its_place(void **state)
{
    for (size_t round = 0; round < 20 * (size_t)QNPU_UNARY_END; round++) {
        enum qnpu_tile_unary op = round % QNPU_UNARY_EXPM1;
        size_t count = random_below(70);
        Fenced run = fenced_new(count * 4);
        uint32_t x[70];

        fill(x, count);
        memcpy(run.data, x, count * 4);
        qnpu_simd_unary(*state, op, run.data, run.data, count);
        for (size_t i = 0; i < count; i++) {
            qnpu_simd_unary(*state, op, &x[i], &x[i], 1);
        }
        assert_memory_equal(run.data, x, count * 4);
        fenced_free(&run);
    }
}

static uint32_t extreme(uint32_t x, uint32_t y, bool least)
{
    float f = float_of(x), g = float_of(y);

    if (isnan(f) || isnan(g)) {
        return CANONICAL_NAN;
    }
    return (f == g ? signbit(f) != 0 : f < g) == least ? x : y;
}

static uint32_t exact_binary(enum qnpu_tile_binary op, uint32_t x, uint32_t y)
{
    float f = float_of(x), g = float_of(y);
    int32_t i = (int32_t)x, j = (int32_t)y;
    const uint32_t values[QNPU_BINARY_END] = {
        [QNPU_BINARY_ADD] = result(f + g),
        [QNPU_BINARY_SUB] = result(f - g),
        [QNPU_BINARY_MUL] = result(f * g),
        [QNPU_BINARY_DIV] = result(f / g),
        [QNPU_BINARY_MIN] = extreme(x, y, true),
        [QNPU_BINARY_MAX] = extreme(x, y, false),
        [QNPU_BINARY_EQ] = f == g,
        [QNPU_BINARY_LT] = f < g,
        [QNPU_BINARY_LE] = f <= g,
        [QNPU_BINARY_IADD] = x + y,
        [QNPU_BINARY_ISUB] = x - y,
        [QNPU_BINARY_IMUL] = x * y,
        [QNPU_BINARY_IMIN] = i < j ? x : y,
        [QNPU_BINARY_IMAX] = i < j ? y : x,
        [QNPU_BINARY_IEQ] = i == j,
        [QNPU_BINARY_ILT] = i < j,
        [QNPU_BINARY_ILE] = i <= j,
        [QNPU_BINARY_AND] = x & y,
        [QNPU_BINARY_OR] = x | y,
        [QNPU_BINARY_XOR] = x ^ y,
        [QNPU_BINARY_SHL] = x << y % 32,
        [QNPU_BINARY_SHR] = x >> y % 32,
        [QNPU_BINARY_SAR] = (uint32_t)(i >> y % 32),
    };

    return values[op];
}

/*
 * Chooses a tile or, occasionally, a scalar. For a scalar, all @lanes are set
 * to its value.
 */
static QnpuTileSource source_of(uint32_t *lanes, size_t count)
{
    QnpuTileSource scalar = { NULL, lanes[0] };

    if (random_below(3)) {
        return (QnpuTileSource){ lanes, 0 };
    }
    for (size_t i = 0; i < count; i++) {
        lanes[i] = scalar.scalar;
    }
    return scalar;
}

static void binary_operations_are_exact(void **state)
{
    for (size_t round = 0; round < 40 * (size_t)QNPU_BINARY_END; round++) {
        enum qnpu_tile_binary op = round % QNPU_BINARY_IDIV;
        size_t count = random_below(70);
        uint32_t x[71], y[71], want[71];

        fill(x, COUNT(x));
        fill(y, COUNT(y));
        for (size_t i = 0; i < count; i += 3) {
            y[i] = x[i] ^ (random_bits() & 0x80000000u);
        }

        QnpuTileSource a = source_of(x, count), b = source_of(y, count);

        for (size_t i = 0; i < COUNT(y); i++) {
            want[i] = i < count ? exact_binary(op, x[i], y[i]) : y[i];
        }
        qnpu_simd_binary(*state, op, y, a, b, count);
        assert_memory_equal(y, want, sizeof(y));
    }
}

static void ternary_operations_take_tiles_and_scalars(void **state)
{
    for (size_t round = 0; round < 200; round++) {
        size_t count = random_below(70);
        uint32_t x[70], y[70], z[70], sum[70], chosen[70];

        fill(x, COUNT(x));
        fill(y, COUNT(y));
        fill(z, COUNT(z));
        for (size_t i = round % 2; i < count; i += 3) {
            x[i] = 0;
        }

        QnpuTileSource a = source_of(x, count), b = source_of(y, count);
        QnpuTileSource c = source_of(z, count);

        qnpu_simd_ternary(*state, QNPU_TERNARY_FMA, sum, a, b, c, count);
        qnpu_simd_ternary(*state, QNPU_TERNARY_SELECT, chosen, a, b, c, count);
        for (size_t i = 0; i < count; i++) {
            float f = float_of(x[i]), g = float_of(y[i]), h = float_of(z[i]);

            assert_true(sum[i] == result(fmaf(f, g, h)) ||
                        sum[i] == result(f * g + h));
            assert_int_equal(chosen[i], x[i] ? y[i] : z[i]);
        }
    }
}

static void check_reductions(const QnpuSimd *simd, const uint32_t *x,
                             const void *copy, size_t count)
{
    uint32_t least = bits_of(INFINITY), most = bits_of(-INFINITY);
    uint32_t total = 0, best = 0;
    double sum = 0, sizes = 0;

    for (size_t i = 0; i < count; i++) {
        float f = float_of(x[i]), leader = float_of(x[best]);

        if (!isnan(leader) && (isnan(f) || f > leader)) {
            best = (uint32_t)i;
        }
        least = extreme(least, x[i], true);
        most = extreme(most, x[i], false);
        total += x[i];
        sum += f;
        sizes += fabsf(f);
    }
    assert_int_equal(qnpu_simd_reduce(simd, QNPU_REDUCE_MIN, copy, count),
                     least);
    assert_int_equal(qnpu_simd_reduce(simd, QNPU_REDUCE_MAX, copy, count),
                     most);
    assert_int_equal(qnpu_simd_reduce(simd, QNPU_REDUCE_ARGMAX, copy, count),
                     best);
    assert_int_equal(qnpu_simd_reduce(simd, QNPU_REDUCE_ISUM, copy, count),
                     total);

    uint32_t got = qnpu_simd_reduce(simd, QNPU_REDUCE_SUM, copy, count);

    assert_true(isfinite(sum) ? fabs(float_of(got) - sum) <= sizes * 0x1p-19
                              : got == result((float)sum));
}

static void reductions_see_every_lane_and_no_other(void **state)
{
    static const float odd[] = { NAN, -NAN, INFINITY, -INFINITY, 0, -0.0f, 3 };

    for (size_t round = 0; round < 600; round++) {
        size_t count = random_below(round % 2 ? 20 : 300);
        Fenced copy = fenced_new(count * 4);
        uint32_t x[300];

        for (size_t i = 0; i < count; i++) {
            x[i] =
                bits_of((float)(random_unit() + 2 * ((double)(round % 3) - 1)));
        }
        for (size_t i = random_below(4); count && i; i--) {
            x[random_below(count)] = bits_of(PICK(odd));
        }
        memcpy(copy.data, x, count * 4);
        check_reductions(*state, x, copy.data, count);
        fenced_free(&copy);
    }
}

static void a_ramp_wraps(void **state)
{
    for (uint32_t count = 0; count < 40; count++) {
        uint32_t first = random_bits(), step = random_bits(), x[41] = { 0 };

        qnpu_simd_ramp(*state, x, first, step, count);
        for (uint32_t i = 0; i < COUNT(x); i++) {
            assert_int_equal(x[i], i < count ? first + i * step : 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_are_within_4_ulp),
        cmocka_unit_test(other_unary_operations_are_exact),
        cmocka_unit_test(a_lane_does_not_depend_on_its_place),
        cmocka_unit_test(binary_operations_are_exact),
        cmocka_unit_test(ternary_operations_take_tiles_and_scalars),
        cmocka_unit_test(reductions_see_every_lane_and_no_other),
        cmocka_unit_test(a_ramp_wraps),
    };

    return run_at_each_level(tests, COUNT(tests));
}
