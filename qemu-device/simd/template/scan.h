/* SPDX-License-Identifier: MIT */
/*
 * Scans, for the instruction set included before this file. Running values
 * always have 64 bits, so a vector holds SPAN of them. SCAN_KERNEL names the
 * function that this file defines.
 */
#ifndef QNPU_SIMD_TEMPLATE_SCAN_H
#define QNPU_SIMD_TEMPLATE_SCAN_H

#define SPAN (LANES / 2)

typedef uint64_t Wide __attribute__((vector_size(VEC_BYTES)));
typedef int64_t WideI __attribute__((vector_size(VEC_BYTES)));
typedef double WideF __attribute__((vector_size(VEC_BYTES)));
typedef int32_t HalfI __attribute__((vector_size(VEC_BYTES / 2)));
typedef float HalfF __attribute__((vector_size(VEC_BYTES / 2)));

#define RUN_SIGN 0x8000000000000000u
#define RUN_NAN 0x7ff8000000000000u

/* The list f(0, n), f(1, n), ... with SPAN entries. */
#if SPAN == 2
#define EACH(f, n) LIST_OF(f(0, n), f(1, n))
#elif SPAN == 4
#define EACH(f, n) LIST_OF(f(0, n), f(1, n), f(2, n), f(3, n))
#else
#define EACH(f, n)                                                         \
    LIST_OF(f(0, n), f(1, n), f(2, n), f(3, n), f(4, n), f(5, n), f(6, n), \
            f(7, n))
#endif

/* Shuffle indices. Those from SPAN on choose from the second vector. */
#define FROM(i, first) ((i) + (first))
#define ALWAYS(i, lane) (lane)
#define UPWARDS(i, by) ((i) < (by) ? SPAN + (i) : (i) - (by))
#define DOWNWARDS(i, by) ((i) + (by) < SPAN ? (i) + (by) : SPAN + (i))

typedef struct ScanKind {
    enum qnpu_tile_scan op;
    bool wide;
} ScanKind;

INLINE bool is_arithmetic_on_floats(ScanKind kind)
{
    return kind.op == QNPU_SCAN_SUM || kind.op == QNPU_SCAN_PRODUCT;
}

INLINE bool is_extreme_of_floats(ScanKind kind)
{
    return kind.op == QNPU_SCAN_MIN || kind.op == QNPU_SCAN_MAX;
}

INLINE Wide choose_run(WideI mask, Wide yes, Wide no)
{
    return ((Wide)mask & yes) | (~(Wide)mask & no);
}

INLINE WideI run_is_nan(Wide x)
{
    return (WideF)x != (WideF)x; /* NOLINT(misc-redundant-expression) */
}

/* Turns floats into integers that sort alike, and back. */
INLINE Wide flip_negatives(Wide x)
{
    return x ^ ((Wide)((WideI)x < 0) >> 1);
}

/* Extremes of floats are found among keys, where a NaN always wins. */
INLINE Wide run_from_lanes(ScanKind kind, Wide x)
{
    uint64_t winner = kind.op == QNPU_SCAN_MIN ? RUN_SIGN : ~RUN_SIGN;

    return is_extreme_of_floats(kind)
               ? choose_run(run_is_nan(x), (Wide){ 0 } + winner,
                            flip_negatives(x))
               : x;
}

INLINE Wide run_to_lanes(ScanKind kind, Wide x)
{
    x = is_extreme_of_floats(kind) ? flip_negatives(x) : x;
    return kind.op < QNPU_SCAN_ISUM
               ? choose_run(run_is_nan(x), (Wide){ 0 } + RUN_NAN, x)
               : x;
}

INLINE Wide run_load(ScanKind kind, const char *src, size_t count)
{
    Vec raw = load_bytes(src, count << (2 + kind.wide));
    HalfI half = (HalfI)__builtin_shufflevector(raw, raw, EACH(FROM, 0));

    if (kind.wide) {
        return run_from_lanes(kind, (Wide)raw);
    }
    /* Sign extension keeps the order of unsigned numbers too. */
    return run_from_lanes(
        kind, kind.op < QNPU_SCAN_ISUM
                  ? (Wide) __builtin_convertvector((HalfF)half, WideF)
                  : (Wide) __builtin_convertvector(half, WideI));
}

INLINE void run_store(ScanKind kind, char *dst, Wide x, size_t count)
{
    Wide lanes = run_to_lanes(kind, x);
    HalfI half = kind.op < QNPU_SCAN_ISUM
                     ? (HalfI) __builtin_convertvector((WideF)lanes, HalfF)
                     : __builtin_convertvector((WideI)lanes, HalfI);

    if (kind.wide) {
        store_bytes(dst, (Vec)lanes, count * 8);
    } else if (count == SPAN) {
        memcpy(dst, &half, sizeof(half));
    } else {
        store_bytes(dst,
                    (Vec)__builtin_shufflevector(half, half, EACH(FROM, 0),
                                                 EACH(FROM, 0)),
                    count * 4);
    }
}

INLINE Wide run_combine(ScanKind kind, Wide x, Wide y)
{
    switch (kind.op) {
    case QNPU_SCAN_SUM:
        return (Wide)((WideF)x + (WideF)y);
    case QNPU_SCAN_PRODUCT:
        return (Wide)((WideF)x * (WideF)y);
    case QNPU_SCAN_ISUM:
        return x + y;
    case QNPU_SCAN_IPRODUCT:
        return x * y;
    case QNPU_SCAN_MIN:
    case QNPU_SCAN_IMIN:
        return choose_run((WideI)x < (WideI)y, x, y);
    case QNPU_SCAN_MAX:
    case QNPU_SCAN_IMAX:
        return choose_run((WideI)x < (WideI)y, y, x);
    case QNPU_SCAN_UMIN:
        return choose_run(x < y, x, y);
    default:
        return choose_run(x < y, y, x);
    }
}

/* What stands in for lanes before the first. An extreme may see @x twice. */
INLINE Wide run_neutral(ScanKind kind, Wide x)
{
    switch (kind.op) {
    case QNPU_SCAN_SUM:
        return (Wide){ 0 } + RUN_SIGN;
    case QNPU_SCAN_ISUM:
        return (Wide){ 0 };
    case QNPU_SCAN_IPRODUCT:
        return (Wide){ 0 } + 1;
    default:
        return x;
    }
}

#define SCAN_STEP(by)                                                      \
    run_combine(kind, x,                                                   \
                reverse ? __builtin_shufflevector(x, run_neutral(kind, x), \
                                                  EACH(DOWNWARDS, by))     \
                        : __builtin_shufflevector(x, run_neutral(kind, x), \
                                                  EACH(UPWARDS, by)))

INLINE Wide scan_vector(ScanKind kind, bool reverse, Wide x)
{
    x = SCAN_STEP(1);
#if SPAN > 2
    x = SCAN_STEP(2);
#endif
#if SPAN > 4
    x = SCAN_STEP(4);
#endif
    return x;
}

/*
 * Scans @count lanes and returns the new carry, which is in every lane. Only
 * one operation lies between a carry and the next.
 */
INLINE Wide scan_span(ScanKind kind, bool reverse, char *dst, const char *src,
                      size_t count, Wide carry)
{
    Wide x = run_load(kind, src, count);

    if (count < SPAN) {
        x = choose_run((WideI){ EACH(FROM, 0) } < (int64_t)count, x,
                       run_neutral(kind, carry));
    }
    x = scan_vector(kind, reverse, x);
    run_store(kind, dst, run_combine(kind, carry, x), count);
    return run_combine(
        kind, carry,
        reverse ? __builtin_shufflevector(x, x, EACH(ALWAYS, 0))
                : __builtin_shufflevector(x, x, EACH(ALWAYS, SPAN - 1)));
}

INLINE void scan_row(ScanKind kind, bool reverse, char *dst, const char *src,
                     size_t length, char *carried)
{
    size_t lane = 4 << kind.wide, left = length;
    uint64_t bits;
    Wide carry;

    memcpy(&bits, carried, sizeof(bits));
    carry = run_from_lanes(kind, (Wide){ 0 } + bits);
    for (; left >= SPAN; left -= SPAN) {
        size_t at = (reverse ? left - SPAN : length - left) * lane;

        carry = scan_span(kind, reverse, dst + at, src + at, SPAN, carry);
    }
    if (left) {
        size_t at = (reverse ? 0 : length - left) * lane;

        carry = scan_span(kind, reverse, dst + at, src + at, left, carry);
    }
    bits = run_to_lanes(kind, carry)[0];
    memcpy(carried, &bits, sizeof(bits));
}

/*
 * For sums of f64 and for products, where another order could overflow when the
 * results do not.
 */
INLINE void scan_row_in_order(ScanKind kind, bool reverse, char *dst,
                              const char *src, size_t length, char *carried)
{
    size_t lane = 4 << kind.wide;
    double carry;

    memcpy(&carry, carried, sizeof(carry));
    for (size_t i = 0; i < length; i++) {
        size_t at = (reverse ? length - 1 - i : i) * lane;
        double wide;
        float narrow;
        void *element = kind.wide ? (void *)&wide : &narrow;

        memcpy(element, src + at, lane);
        wide = kind.wide ? wide : narrow;
        carry = kind.op == QNPU_SCAN_SUM ? carry + wide : carry * wide;
        wide = isnan(carry) ? NAN : carry;
        narrow = (float)wide;
        memcpy(dst + at, element, lane);
    }
    carry = isnan(carry) ? NAN : carry;
    memcpy(carried, &carry, sizeof(carry));
}

INLINE void scan_rows(ScanKind kind, bool reverse, QnpuScan scan)
{
    size_t row_bytes = scan.length << (2 + kind.wide);

    for (size_t row = 0; row < scan.rows; row++) {
        char *dst = (char *)scan.dst + row * row_bytes;
        const char *src = (const char *)scan.src + row * row_bytes;
        char *carry = (char *)scan.carries + row * 8;

        if (is_arithmetic_on_floats(kind) &&
            (kind.wide || kind.op == QNPU_SCAN_PRODUCT)) {
            scan_row_in_order(kind, reverse, dst, src, scan.length, carry);
        } else {
            scan_row(kind, reverse, dst, src, scan.length, carry);
        }
    }
}

/* Scans @count columns from @first on. */
INLINE void scan_strip(ScanKind kind, QnpuScan scan, size_t first, size_t count)
{
    ScanKind wide = { kind.op, true };
    size_t lane = 4 << kind.wide;
    char *carried = (char *)scan.carries + first * 8;
    Wide carry = run_load(wide, carried, count);

    for (size_t i = 0; i < scan.rows; i++) {
        size_t row = scan.reverse ? scan.rows - 1 - i : i;
        size_t at = (row * scan.length + first) * lane;

        carry = run_combine(kind, carry,
                            run_load(kind, (const char *)scan.src + at, count));
        run_store(kind, (char *)scan.dst + at, carry, count);
    }
    run_store(wide, carried, carry, count);
}

INLINE void scan_of_kind(ScanKind kind, QnpuScan scan)
{
    size_t first = 0;

    if (!scan.columns) {
        if (scan.reverse) {
            scan_rows(kind, true, scan);
        } else {
            scan_rows(kind, false, scan);
        }
        return;
    }
    for (; first + SPAN <= scan.length; first += SPAN) {
        scan_strip(kind, scan, first, SPAN);
    }
    if (first < scan.length) {
        scan_strip(kind, scan, first, scan.length - first);
    }
}

void SCAN_KERNEL(const QnpuScan *scan)
{
    switch (scan->op) {
    case QNPU_SCAN_END:
        break;
#define SCAN_CASE(name)                                                 \
    case QNPU_SCAN_##name: {                                            \
        if (scan->wide) {                                               \
            scan_of_kind((ScanKind){ QNPU_SCAN_##name, true }, *scan);  \
        } else {                                                        \
            scan_of_kind((ScanKind){ QNPU_SCAN_##name, false }, *scan); \
        }                                                               \
        break;                                                          \
    }
        QNPU_SCANS(SCAN_CASE)
    }
}

#endif
