/* SPDX-License-Identifier: MIT */
/* Gathers, scatters and updates rows by their offsets. */
#include "target.h"

#include "index.h"

/* How many rows ahead of the current one are prefetched. */
#define AHEAD 8

INLINE uint64_t index_at(const uint8_t *indices, size_t row)
{
    uint64_t index;

    memcpy(&index, indices + row * sizeof(index), sizeof(index));
    OPAQUE(index);
    return index;
}

/* Returns an index that may now be in range. */
static uint64_t resolve(const QnpuIndices *in, enum qnpu_index_bounds bounds,
                        uint64_t index)
{
    bool negative = (int64_t)index < 0;

    if (bounds == QNPU_BOUNDS_CLAMP) {
        return negative ? 0 : in->positions - 1;
    }
    return bounds == QNPU_BOUNDS_WRAP && negative ? index + in->wrap : index;
}

bool qnpu_simd_offsets(uint64_t *offsets, const QnpuIndices *indices,
                       enum qnpu_index_bounds bounds, uint64_t *bad)
{
    const QnpuIndices in = *indices;

    for (uint64_t r = 0, first = 0; r < in.count; first += in.group_step) {
        uint64_t end = MIN_OF(r + in.group, in.count);

        for (uint64_t start = first; r < end; r++, start += in.row_step) {
            uint64_t given = index_at(in.indices, r), index = given;

            if (__builtin_expect(index >= in.positions, false)) {
                index = resolve(indices, bounds, given);
            }
            if (index < in.positions) {
                offsets[r] = start + index * in.stride;
            } else if (bounds == QNPU_BOUNDS_SKIP) {
                offsets[r] = QNPU_ROW_SKIPPED;
            } else {
                *bad = given;
                return false;
            }
        }
    }
    return true;
}

INLINE bool gather_elements(uint8_t *lanes, size_t lane_size,
                            const uint8_t *data, size_t size, QnpuIndices in)
{
    for (uint64_t r = 0, first = 0; r < in.count; first += in.group_step) {
        uint64_t end = MIN_OF(r + in.group, in.count);

        for (uint64_t start = first; r < end; r++, start += in.row_step) {
            uint64_t index = index_at(in.indices, r), element = 0;

            if (__builtin_expect(index >= in.positions, false)) {
                return false;
            }
            memcpy(&element, data + start + index * in.stride, size);
            memcpy(lanes + r * lane_size, &element, lane_size);
        }
    }
    return true;
}

bool qnpu_simd_gather_elements(void *lanes, size_t lane_size,
                               const uint8_t *data, size_t element_size,
                               const QnpuIndices *indices)
{
    if (lane_size == 8) {
        return element_size == 8 &&
               gather_elements(lanes, 8, data, 8, *indices);
    }
    return element_size == 1 ? gather_elements(lanes, 4, data, 1, *indices)
           : element_size == 2
               ? gather_elements(lanes, 4, data, 2, *indices)
               : element_size == 4 &&
                     gather_elements(lanes, 4, data, 4, *indices);
}

INLINE void move_row(uint8_t *dense, uint8_t *row, size_t size, bool scatter)
{
    memmove(scatter ? row : dense, scatter ? dense : row, size);
}

/* Rows of @size adjacent bytes. */
INLINE void move_runs(QnpuRows rows, uint8_t *dense, size_t size, bool scatter)
{
    for (size_t r = 0; r < rows.count; r++, dense += size) {
        uint64_t offset = rows.offsets[r];

        /* The processor runs far enough ahead by itself if rows are short. */
        if (size > 16 && r + AHEAD < rows.count) {
            uintptr_t next = (uintptr_t)rows.data + rows.offsets[r + AHEAD];

            for (size_t at = 0; at < MIN_OF(size, 256); at += CACHE_LINE) {
                __builtin_prefetch((const void *)(next + at));
            }
        }
        if (offset != QNPU_ROW_SKIPPED) {
            move_row(dense, rows.data + offset, size, scatter);
        } else if (!scatter) {
            memset(dense, 0, size);
        }
    }
}

INLINE void move_strided(QnpuRows rows, uint8_t *dense, size_t size,
                         bool scatter)
{
    for (size_t r = 0; r < rows.count; r++, dense += rows.length * size) {
        uint64_t offset = rows.offsets[r];

        if (offset == QNPU_ROW_SKIPPED) {
            memset(dense, 0, scatter ? 0 : rows.length * size);
            continue;
        }
        for (size_t i = 0; i < rows.length; i++) {
            move_row(dense + i * size, rows.data + offset + i * rows.stride,
                     size, scatter);
        }
    }
}

/* Each call has a constant size, so that its copies are single moves. */
INLINE void move_rows(QnpuRows rows, uint8_t *dense, bool scatter)
{
    bool strided = rows.length > 1 && rows.stride != rows.element_size;
    size_t size = rows.element_size * (strided ? 1 : rows.length);

    if (strided && size == 1) {
        move_strided(rows, dense, 1, scatter);
    } else if (strided && size == 2) {
        move_strided(rows, dense, 2, scatter);
    } else if (strided && size == 4) {
        move_strided(rows, dense, 4, scatter);
    } else if (strided) {
        move_strided(rows, dense, 8, scatter);
    } else if (size == 1) {
        move_runs(rows, dense, 1, scatter);
    } else if (size == 2) {
        move_runs(rows, dense, 2, scatter);
    } else if (size == 4) {
        move_runs(rows, dense, 4, scatter);
    } else if (size == 8) {
        move_runs(rows, dense, 8, scatter);
    } else if (size == 16) {
        move_runs(rows, dense, 16, scatter);
    } else {
        move_runs(rows, dense, size, scatter);
    }
}

void qnpu_simd_gather(void *dense, const QnpuRows *rows)
{
    move_rows(*rows, dense, false);
}

void qnpu_simd_scatter(const QnpuRows *rows, const void *dense)
{
    move_rows(*rows, (uint8_t *)dense, true);
}

/* As in the vector code, every NaN is the same one, and -0 is below +0. */
#define CANONICAL(x) (__builtin_expect(isnan(x), false) ? NAN : (x))
#define FLOAT_MIN(a, b) \
    (isunordered(a, b) ? NAN : (a) == (b) && signbit(a) ? (a) : MIN_OF(a, b))
#define FLOAT_MAX(a, b) \
    (isunordered(a, b) ? NAN : (a) == (b) && signbit(b) ? (a) : MAX_OF(a, b))

/* X(operation, narrow type, wide type, result) */
#define FOR_EACH_COMBINER(X)                    \
    X(ADD, float, double, CANONICAL(a + b))     \
    X(MUL, float, double, CANONICAL((a) * (b))) \
    X(MIN, float, double, FLOAT_MIN(a, b))      \
    X(MAX, float, double, FLOAT_MAX(a, b))      \
    X(IADD, uint32_t, uint64_t, a + b)          \
    X(IMUL, uint32_t, uint64_t, (a) * (b))      \
    X(IMIN, int32_t, int64_t, MIN_OF(a, b))     \
    X(IMAX, int32_t, int64_t, MAX_OF(a, b))     \
    X(UMIN, uint32_t, uint64_t, MIN_OF(a, b))   \
    X(UMAX, uint32_t, uint64_t, MAX_OF(a, b))

/* Each column is updated in turn, which keeps short rows to one tight loop. */
#define DEFINE_UPDATE(name, type, result)                                  \
    static void name(QnpuRows rows, const uint8_t *lanes)                  \
    {                                                                      \
        for (size_t i = 0; i < rows.length; i++) {                         \
            const uint8_t *lane = lanes + i * sizeof(type);                \
            uint8_t *column = rows.data + i * rows.stride;                 \
                                                                           \
            for (size_t r = 0; r < rows.count; r++) {                      \
                uint64_t offset = rows.offsets[r];                         \
                type a, b;                                                 \
                                                                           \
                if (offset == QNPU_ROW_SKIPPED) {                          \
                    continue;                                              \
                }                                                          \
                memcpy(&a, column + offset, sizeof(a));                    \
                memcpy(&b, lane + r * rows.length * sizeof(b), sizeof(b)); \
                a = result;                                                \
                memcpy(column + offset, &a, sizeof(a));                    \
            }                                                              \
        }                                                                  \
    }
#define DEFINE_UPDATES(op, narrow, wide, result)      \
    DEFINE_UPDATE(update_narrow_##op, narrow, result) \
    DEFINE_UPDATE(update_wide_##op, wide, result)

FOR_EACH_COMBINER(DEFINE_UPDATES)

bool qnpu_simd_update(enum qnpu_tile_binary op, const QnpuRows *rows,
                      const void *lanes)
{
#define UPDATES(op, ...) \
    [QNPU_BINARY_##op] = { update_narrow_##op, update_wide_##op },
    static void (*const updates[QNPU_BINARY_END][2])(
        QnpuRows, const uint8_t *) = { FOR_EACH_COMBINER(UPDATES) };

    if (!updates[op][0]) {
        return false;
    }
    updates[op][rows->element_size == 8](*rows, lanes);
    return true;
}
