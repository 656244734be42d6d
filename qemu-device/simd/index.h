/* SPDX-License-Identifier: MIT */
/*
 * The host code of the TPC's instructions in qnpu/tpc_index.h. It is bound by
 * memory accesses that depend on data, so one version serves every level. The
 * rules at the top of simd.h apply.
 */
#ifndef QNPU_SIMD_INDEX_H
#define QNPU_SIMD_INDEX_H

#include "../../include/qnpu/tpc_index.h"
#include "simd.h"

/* The offset of a row that is gathered as zeros, and is not scattered. */
#define QNPU_ROW_SKIPPED UINT64_MAX

/*
 * Row r is at this many bytes, if its 64-bit index is below @positions:
 * index * @stride + r % @group * @row_step + r / @group * @group_step.
 * Each index is read once, since it may change meanwhile.
 */
typedef struct QnpuIndices {
    const uint8_t *indices;
    uint64_t count, positions, group;
    uint64_t stride, row_step, group_step;
    uint64_t wrap; /* what QNPU_BOUNDS_WRAP adds */
} QnpuIndices;

/* Returns false, and sets *@bad to the index, if the bounds refuse one. */
bool qnpu_simd_offsets(uint64_t *offsets, const QnpuIndices *indices,
                       enum qnpu_index_bounds bounds, uint64_t *bad);
/*
 * Gathers rows of one element, which is extended with zeros to a lane. Returns
 * false if it met an index that is out of range, or cannot do these sizes.
 */
bool qnpu_simd_gather_elements(void *lanes, size_t lane_size,
                               const uint8_t *data, size_t element_size,
                               const QnpuIndices *indices);

/* Row r starts at @data + @offsets[r]. All sizes are in bytes. */
typedef struct QnpuRows {
    uint8_t *data;
    const uint64_t *offsets;
    size_t count, length;
    size_t element_size, stride;
} QnpuRows;

void qnpu_simd_gather(void *dense, const QnpuRows *rows);
void qnpu_simd_scatter(const QnpuRows *rows, const void *dense);
/*
 * element = op(element, lane), column by column, for elements that have a
 * lane's type. Returns false, and does nothing, unless @op is one of the usual
 * combiners.
 */
bool qnpu_simd_update(enum qnpu_tile_binary op, const QnpuRows *rows,
                      const void *lanes);

/* One row of signed keys, and the lanes that move with them. */
typedef struct QnpuSortRow {
    uint8_t *keys, *payload;
    size_t count; /* at most QNPU_TILE_MAX_LENGTH */
    bool wide;
} QnpuSortRow;

/* @scratch is aligned to 8 bytes, and has this size. */
#define QNPU_SORT_SCRATCH_SIZE (32 * (size_t)QNPU_TILE_MAX_LENGTH)

void qnpu_simd_sort(const QnpuSortRow *row, void *scratch);
/* @split is at most the row's count. */
void qnpu_simd_merge(const QnpuSortRow *row, size_t split, void *scratch);
/* Returns how many lanes it kept. It may write all @count lanes of @dst. */
size_t qnpu_simd_compact(void *dst, const void *src, const void *mask,
                         size_t count, bool wide);
void qnpu_simd_reverse(uint8_t *tile, QnpuTileShape shape);

#endif
