/* SPDX-License-Identifier: MIT */
/* The scans of tiles, against a loop over their lanes. */
#include "support.h"

#include "../../qemu-device/simd/scan.h"

union value {
    double f;
    int64_t i;
    uint64_t u;
};

static bool on_floats(const QnpuScan *scan)
{
    return scan->op < QNPU_SCAN_ISUM;
}

/* Sums and products of these are exact, so their order does not matter. */
static union value draw(const QnpuScan *scan)
{
    static const double rare[] = { NAN, -NAN, INFINITY, -INFINITY, 0, -0.0 };
    static const double factors[] = { 1, -1, 2, 0.5 };
    union value x = { .u = (uint64_t)random_bits() << 32 | random_bits() };

    if (!on_floats(scan)) {
        x.u |= scan->op == QNPU_SCAN_IPRODUCT;
        x.i = scan->wide ? x.i : (int32_t)x.i;
    } else if (random_below(100) == 0) {
        x.f = PICK(rare);
    } else {
        x.f = scan->op == QNPU_SCAN_PRODUCT ? PICK(factors)
                                            : (double)(x.i >> 40) / 8;
    }
    return x;
}

static double least_or_most(double a, double b, bool least)
{
    if (isnan(a) || isnan(b)) {
        return NAN;
    }
    return (a == b ? signbit(a) != 0 : a < b) == least ? a : b;
}

static union value next(enum qnpu_tile_scan op, union value a, union value b)
{
    switch (op) {
    case QNPU_SCAN_SUM:
        return (union value){ .f = a.f + b.f };
    case QNPU_SCAN_PRODUCT:
        return (union value){ .f = a.f * b.f };
    case QNPU_SCAN_MIN:
    case QNPU_SCAN_MAX:
        return (
            union value){ .f = least_or_most(a.f, b.f, op == QNPU_SCAN_MIN) };
    case QNPU_SCAN_ISUM:
        return (union value){ .u = a.u + b.u };
    case QNPU_SCAN_IPRODUCT:
        return (union value){ .u = a.u * b.u };
    case QNPU_SCAN_IMIN:
    case QNPU_SCAN_IMAX:
        return (a.i < b.i) == (op == QNPU_SCAN_IMIN) ? a : b;
    default:
        return (a.u < b.u) == (op == QNPU_SCAN_UMIN) ? a : b;
    }
}

static void put(const QnpuScan *scan, bool wide, void *tile, size_t lane,
                union value x)
{
    uint64_t bits = wide || !on_floats(scan) ? x.u : bits_of((float)x.f);

    memcpy((char *)tile + (lane << (2 + wide)), &bits, 4 << wide);
}

static union value canonical(const QnpuScan *scan, union value x)
{
    return on_floats(scan) && isnan(x.f) ? (union value){ .f = NAN } : x;
}

static void check(const QnpuSimd *simd, QnpuScan scan, bool in_place)
{
    size_t bytes = scan.rows * scan.length << (2 + scan.wide);
    size_t lines = scan.columns ? scan.length : scan.rows;
    size_t steps = scan.columns ? scan.rows : scan.length;
    Fenced src = fenced_new(bytes), dst = fenced_new(bytes);
    Fenced want = fenced_new(bytes), carries = fenced_new(lines * 8);
    Fenced last = fenced_new(lines * 8);

    for (size_t line = 0; line < lines; line++) {
        union value so_far = draw(&scan);

        put(&scan, true, carries.data, line, so_far);
        for (size_t i = 0; i < steps; i++) {
            size_t step = scan.reverse ? steps - 1 - i : i;
            size_t lane =
                scan.columns ? step * lines + line : line * steps + step;
            union value x = draw(&scan);

            so_far = canonical(&scan, next(scan.op, so_far, x));
            put(&scan, scan.wide, src.data, lane, x);
            put(&scan, scan.wide, want.data, lane, so_far);
        }
        put(&scan, true, last.data, line, so_far);
    }
    scan.src = src.data;
    scan.dst = in_place ? src.data : dst.data;
    scan.carries = carries.data;
    qnpu_simd_scan(simd, &scan);
    assert_memory_equal(scan.dst, want.data, bytes);
    assert_memory_equal(carries.data, last.data, lines * 8);
    fenced_free(&src);
    fenced_free(&dst);
    fenced_free(&want);
    fenced_free(&carries);
    fenced_free(&last);
}

static void every_scan_equals_a_loop_bit_for_bit(void **state)
{
    for (unsigned round = 0; round < 16 * 12 * QNPU_SCAN_END; round++) {
        QnpuScan scan = {
            .op = round / 16 % QNPU_SCAN_END,
            .wide = round & 1,
            .columns = round & 2,
            .reverse = round & 4,
            .rows = 1 + random_below(9),
            .length = 1 + random_below(40),
        };

        check(*state, scan, round & 8);
    }
}

static void a_product_overflows_only_where_its_results_do(void **state)
{
    double lanes[] = { 1e-300, 1, 1e300, 1e300, 1e-300, 1e-300, 1, 1 };
    double carry = 1;
    QnpuScan scan = { QNPU_SCAN_PRODUCT, true,  false, false, 1,
                      COUNT(lanes),      lanes, lanes, &carry };

    qnpu_simd_scan(*state, &scan);
    assert_true(fabs(lanes[3] / 1e300 - 1) < 1e-15);
    assert_true(fabs(carry / 1e-300 - 1) < 1e-15);
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_scan_equals_a_loop_bit_for_bit),
        cmocka_unit_test(a_product_overflows_only_where_its_results_do),
    };

    return run_at_each_level(tests, COUNT(tests));
}
