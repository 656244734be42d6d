/* SPDX-License-Identifier: MIT */
/*
 * The host code of the TPC's instructions in qnpu/tpc_index.h. It is bound by
 * memory accesses that depend on data, so one version serves every level. The
 * rules at the top of simd.h apply.
 */
#ifndef QNPU_SIMD_INDEX_H
#define QNPU_SIMD_INDEX_H

#include "simd.h"

/* The offset of a row that is gathered as zeros, and is not scattered. */
#define QNPU_ROW_SKIPPED UINT64_MAX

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
 * element = op(element, lane), in order, for elements that have a lane's type.
 * Returns false, and does nothing, unless @op is one of the usual combiners.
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

#endif
