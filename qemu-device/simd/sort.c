/* SPDX-License-Identifier: MIT */
/*
 * Sorts, merges, compacts and reverses lanes. No inner loop branches on the
 * data. Each function is specialised for its lane size, which is @size bytes.
 */
#include "target.h"

#include "index.h"

/* Up to this many keys, counting the smaller ones beats a radix sort. */
#define MOST_RANKED 20
#define MOST_DIGIT_BITS 11

INLINE int64_t lane_at(const uint8_t *lanes, size_t index, size_t size)
{
    int32_t narrow;
    int64_t wide;

    if (size == 4) {
        memcpy(&narrow, lanes + index * size, sizeof(narrow));
        return narrow;
    }
    memcpy(&wide, lanes + index * size, sizeof(wide));
    return wide;
}

INLINE void set_lane(uint8_t *lanes, size_t index, size_t size, int64_t value)
{
    memcpy(lanes + index * size, &value, size);
}

/* In scratch memory, each key is followed by its payload. */
INLINE void pack(QnpuSortRow row, uint8_t *pairs, size_t size)
{
    for (size_t i = 0; i < row.count; i++) {
        set_lane(pairs, 2 * i, size, lane_at(row.keys, i, size));
        set_lane(pairs, 2 * i + 1, size, lane_at(row.payload, i, size));
    }
}

INLINE int64_t key_of(const uint8_t *pairs, size_t index, size_t size)
{
    return lane_at(pairs, 2 * index, size);
}

INLINE void unpack(QnpuSortRow row, size_t to, const uint8_t *pairs,
                   size_t from, size_t size)
{
    set_lane(row.keys, to, size, key_of(pairs, from, size));
    set_lane(row.payload, to, size, lane_at(pairs, 2 * from + 1, size));
}

INLINE void sort_by_rank(QnpuSortRow row, const uint8_t *pairs, size_t size)
{
    uint32_t ranks[MOST_RANKED];

    for (size_t i = 0; i < row.count; i++) {
        int64_t key = key_of(pairs, i, size);
        uint32_t rank = i;

        for (size_t j = 0; j < i; j++) {
            bool overtakes = key < key_of(pairs, j, size);

            ranks[j] += overtakes;
            rank -= overtakes;
        }
        ranks[i] = rank;
    }
    for (size_t i = 0; i < row.count; i++) {
        unpack(row, ranks[i], pairs, i, size);
    }
}

/* One stable pass, by @bits bits of each key's distance from @least. */
INLINE void sort_by_digit(uint8_t *to, const uint8_t *from, size_t count,
                          uint64_t least, unsigned shift, unsigned bits,
                          size_t size)
{
    uint32_t starts[1 << MOST_DIGIT_BITS], mask = (1U << bits) - 1, total = 0;

    memset(starts, 0, sizeof(*starts) << bits);
    for (size_t i = 0; i < count; i++) {
        starts[(key_of(from, i, size) - least) >> shift & mask]++;
    }
    for (uint32_t digit = 0; digit <= mask; digit++) {
        total += starts[digit];
        starts[digit] = total - starts[digit];
    }
    for (size_t i = 0; i < count; i++) {
        size_t at = starts[(key_of(from, i, size) - least) >> shift & mask]++;

        memcpy(to + at * 2 * size, from + i * 2 * size, 2 * size);
    }
}

/* Only the bits in which keys can differ take passes. */
INLINE void sort_by_radix(QnpuSortRow row, uint8_t *pairs, size_t size)
{
    uint8_t *spare = pairs + row.count * 2 * size;
    int64_t least = INT64_MAX, most = INT64_MIN, first = key_of(pairs, 0, size);
    uint64_t varying = 0;

    for (size_t i = 0; i < row.count; i++) {
        int64_t key = key_of(pairs, i, size);

        least = MIN_OF(least, key);
        most = MAX_OF(most, key);
        varying |= key ^ first;
    }
    if (!varying) {
        return;
    }

    unsigned low = __builtin_ctzll(varying);
    unsigned end = 64 - __builtin_clzll((uint64_t)most - least);
    unsigned widest = MIN_OF(64 - __builtin_clzll(row.count), MOST_DIGIT_BITS);
    unsigned passes = DIV_UP(end - low, widest);
    unsigned bits = DIV_UP(end - low, passes);

    for (unsigned shift = low; shift < end; shift += bits) {
        uint8_t *sorted = spare;

        sort_by_digit(sorted, pairs, row.count, least, shift, bits, size);
        spare = pairs;
        pairs = sorted;
    }
    for (size_t i = 0; i < row.count; i++) {
        unpack(row, i, pairs, i, size);
    }
}

INLINE void sort(QnpuSortRow row, uint8_t *pairs, size_t size)
{
    pack(row, pairs, size);
    if (row.count <= MOST_RANKED) {
        sort_by_rank(row, pairs, size);
    } else {
        sort_by_radix(row, pairs, size);
    }
}

void qnpu_simd_sort(const QnpuSortRow *row, void *scratch)
{
    if (row->wide) {
        sort(*row, scratch, 8);
    } else {
        sort(*row, scratch, 4);
    }
}

/* What is left of the two runs, and the part of the row that it must fill. */
typedef struct Merge {
    size_t a, a_end, b, b_end;
    size_t first, end;
} Merge;

INLINE void take_first(Merge *m, QnpuSortRow row, const uint8_t *pairs,
                       size_t size)
{
    size_t from_b = key_of(pairs, m->b, size) < key_of(pairs, m->a, size);

    unpack(row, m->first++, pairs, m->a + ((m->b - m->a) & -from_b), size);
    m->a += 1 - from_b;
    m->b += from_b;
}

INLINE void take_last(Merge *m, QnpuSortRow row, const uint8_t *pairs,
                      size_t size)
{
    size_t a = m->a_end - 1, b = m->b_end - 1;
    size_t from_a = key_of(pairs, b, size) < key_of(pairs, a, size);

    unpack(row, --m->end, pairs, b - ((b - a) & -from_a), size);
    m->a_end -= from_a;
    m->b_end -= 1 - from_a;
}

/* Each step waits for the one before it, so both ends are merged at once. */
INLINE void merge(QnpuSortRow row, size_t split, uint8_t *pairs, size_t size)
{
    Merge m = { 0, split, split, row.count, 0, row.count };

    pack(row, pairs, size);
    for (size_t steps; (steps = MIN_OF(m.a_end - m.a, m.b_end - m.b) / 2);) {
        while (steps--) {
            take_first(&m, row, pairs, size);
            take_last(&m, row, pairs, size);
        }
    }
    while (m.a < m.a_end && m.b < m.b_end) {
        take_first(&m, row, pairs, size);
    }
    for (size_t i = m.a < m.a_end ? m.a : m.b; m.first < m.end; i++) {
        unpack(row, m.first++, pairs, i, size);
    }
}

void qnpu_simd_merge(const QnpuSortRow *row, size_t split, void *scratch)
{
    if (row->wide) {
        merge(*row, split, scratch, 8);
    } else {
        merge(*row, split, scratch, 4);
    }
}

INLINE bool is_clear(const uint8_t *line)
{
    int64_t any = 0;

    UNROLL
    for (size_t i = 0; i < CACHE_LINE / 8; i++) {
        any |= lane_at(line, i, 8);
    }
    return !any;
}

INLINE size_t compact(uint8_t *dst, const uint8_t *src, const uint8_t *mask,
                      size_t count, size_t size)
{
    size_t kept = 0, step = CACHE_LINE / size;

    for (size_t first = 0; first < count; first += step) {
        if (first + step <= count && is_clear(mask + first * size)) {
            continue;
        }
        for (size_t i = first; i < MIN_OF(first + step, count); i++) {
            bool keep = lane_at(mask, i, size);

            set_lane(dst, kept, size, lane_at(src, i, size));
            kept += keep;
        }
    }
    return kept;
}

size_t qnpu_simd_compact(void *dst, const void *src, const void *mask,
                         size_t count, bool wide)
{
    return wide ? compact(dst, src, mask, count, 8)
                : compact(dst, src, mask, count, 4);
}

typedef uint32_t Quad __attribute__((vector_size(16)));

INLINE Quad load_reversed(const uint8_t *lanes, size_t size)
{
    Quad v;

    memcpy(&v, lanes, sizeof(v));
    return size == 4 ? (Quad){ v[3], v[2], v[1], v[0] }
                     : (Quad){ v[2], v[3], v[0], v[1] };
}

/* The last pair of vectors may overlap, since both are loaded first. */
INLINE void reverse(uint8_t *tile, QnpuTileShape shape, size_t size)
{
    for (size_t r = 0; r < shape.rows; r++, tile += shape.length * size) {
        uint8_t *first = tile, *end = tile + shape.length * size;

        for (; end - first >= (ptrdiff_t)sizeof(Quad);
             first += sizeof(Quad), end -= sizeof(Quad)) {
            Quad a = load_reversed(first, size),
                 b = load_reversed(end - sizeof(b), size);

            memcpy(first, &b, sizeof(b));
            memcpy(end - sizeof(a), &a, sizeof(a));
        }
        /* At most three lanes are left. */
        if (end > first) {
            int64_t a = lane_at(first, 0, size),
                    b = lane_at(end - size, 0, size);

            set_lane(first, 0, size, b);
            set_lane(end - size, 0, size, a);
        }
    }
}

void qnpu_simd_reverse(uint8_t *tile, QnpuTileShape shape)
{
    if (shape.wide) {
        reverse(tile, shape, 8);
    } else {
        reverse(tile, shape, 4);
    }
}
