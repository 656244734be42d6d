/* SPDX-License-Identifier: MIT */
/* The approximate tile operations, against the C library in long double. */
#include "support.h"

#ifndef LANES
#define LANES 6007
#endif

static long double sigmoid(long double x)
{
    return 1 / (1 + expl(-x));
}

static long double rsqrt(long double x)
{
    return 1 / sqrtl(x);
}

/* glibc's powl() gives infinity for -infinity to the power of -2^63. */
static long double power(long double x, long double y)
{
    return isinf(x) ? pow((double)x, (double)y) : powl(x, y);
}

/* Zeros, infinities, NaNs and signs must be exactly right. */
static double ulps_off(uint64_t got, long double want, bool wide)
{
    uint64_t rounded = real_lane(want, wide);
    long double x = real_of(got, wide);

    if (got == rounded) {
        return 0;
    }
    if (!isfinite(real_of(rounded, wide)) || !isfinite(x) || want == 0 ||
        !signbit(want) != !signbit(x)) {
        return INFINITY;
    }
    return (double)(fabsl(x - want) /
                    ldexpl(1, ilogbl(fmaxl(fabsl(want),
                                           wide ? 0x1p-1022 : 0x1p-126)) -
                                  (wide ? 52 : 23)));
}

static void unary_functions_are_accurate(void **state)
{
    static const struct {
        enum qnpu_tile_unary op;
        long double (*reference)(long double x);
        double ulps;
    } functions[] = {
        { QNPU_UNARY_RSQRT, rsqrt, 1.5 },  { QNPU_UNARY_EXP, expl, 1.5 },
        { QNPU_UNARY_EXPM1, expm1l, 1.5 }, { QNPU_UNARY_LOG, logl, 1.5 },
        { QNPU_UNARY_LOG1P, log1pl, 1.5 }, { QNPU_UNARY_SIN, sinl, 1.5 },
        { QNPU_UNARY_COS, cosl, 1.5 },     { QNPU_UNARY_TAN, tanl, 2 },
        { QNPU_UNARY_TANH, tanhl, 1.5 },   { QNPU_UNARY_SIGMOID, sigmoid, 2.5 },
        { QNPU_UNARY_ERF, erfl, 1.5 },     { QNPU_UNARY_ERFC, erfcl, 2 },
        { QNPU_UNARY_CBRT, cbrtl, 1 },
    };
    static uint64_t x[LANES], y[LANES];

    for (size_t round = 0; round < 2 * COUNT(functions); round++) {
        size_t f = round / 2;
        bool wide = round % 2;

        fill_lanes(x, LANES, wide);
        for (size_t i = 0; i < LANES / 16; i++) {
            set_lane(x, i, wide,
                     real_lane(M_PI_2l * random_below(700000), wide));
        }
        qnpu_simd_tile_unary(*state, functions[f].op, y, x,
                             (QnpuTileShape){ 1, LANES, wide });
        for (size_t i = 0; i < LANES; i++) {
            long double a = real_of(lane_at(x, i, wide), wide);
            double off =
                ulps_off(lane_at(y, i, wide), functions[f].reference(a), wide);

            if (off > functions[f].ulps) {
                fail_msg("operation %d of %a in f%d: %g ulp", functions[f].op,
                         (double)a, 32 << wide, off);
            }
        }
    }
}

static void check_binary(const QnpuSimd *simd, enum qnpu_tile_binary op,
                         const void *x, const void *y, bool wide, double ulps)
{
    static uint64_t z[LANES];

    qnpu_simd_tile_binary(simd, op, z, (QnpuTileSource){ x },
                          (QnpuTileSource){ y },
                          (QnpuTileShape){ 1, LANES, wide });
    for (size_t i = 0; i < LANES; i++) {
        long double a = real_of(lane_at(x, i, wide), wide),
                    b = real_of(lane_at(y, i, wide), wide);
        double off =
            ulps_off(lane_at(z, i, wide),
                     op == QNPU_BINARY_POW ? power(a, b) : atan2l(a, b), wide);

        if (off > ulps) {
            fail_msg("operation %d of %a and %a in f%d: %g ulp", op, (double)a,
                     (double)b, 32 << wide, off);
        }
    }
}

static void pow_and_atan2_are_accurate_and_follow_c99(void **state)
{
    static const double edges[] = { 0,    -0.0,  1,        -1,        0.5,
                                    -0.5, 2,     -2,       3,         -3,
                                    1e30, -1e30, INFINITY, -INFINITY, NAN };
    static uint64_t x[LANES], y[LANES];

    for (int wide = 0; wide < 2; wide++) {
        fill_lanes(x, LANES, wide);
        fill_lanes(y, LANES, wide);
        for (size_t i = 0; i < COUNT(edges) * COUNT(edges); i++) {
            set_lane(x, i, wide, real_lane(edges[i / COUNT(edges)], wide));
            set_lane(y, i, wide, real_lane(edges[i % COUNT(edges)], wide));
        }
        check_binary(*state, QNPU_BINARY_ATAN2, x, y, wide, 2);
        check_binary(*state, QNPU_BINARY_POW, x, y, wide, 1.5);

        /* The largest exponents magnify the logarithm's error most. */
        for (size_t i = 0; i < LANES; i++) {
            long double a = fabsl(real_of(lane_at(x, i, wide), wide));

            set_lane(x, i, wide, real_lane(a, wide));
            set_lane(
                y, i, wide,
                real_lane(random_unit() * (wide ? 750 : 105) / logl(a), wide));
        }
        check_binary(*state, QNPU_BINARY_POW, x, y, wide, 1.5);
    }
}

static void whole_powers_and_cube_roots_are_exact(void **state)
{
    for (size_t round = 4; round < 1000; round++) {
        QnpuTileShape one = { 1, 1, round % 2 };
        uint64_t base = round / 2, power = base, got = 0;

        for (int n = 1; power < UINT64_C(1) << (one.wide ? 53 : 24);
             n++, power *= base) {
            qnpu_simd_tile_binary(
                *state, QNPU_BINARY_POW, &got,
                (QnpuTileSource){ .scalar = real_lane(base, one.wide) },
                (QnpuTileSource){ .scalar = real_lane(n, one.wide) }, one);
            assert_int_equal(got, real_lane(power, one.wide));
            if (n == 3) {
                qnpu_simd_tile_unary(*state, QNPU_UNARY_CBRT, &got, &got, one);
                assert_int_equal(got, real_lane(base, one.wide));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unary_functions_are_accurate),
        cmocka_unit_test(pow_and_atan2_are_accurate_and_follow_c99),
        cmocka_unit_test(whole_powers_and_cube_roots_are_exact),
    };

    return run_at_each_level(tests, COUNT(tests));
}
