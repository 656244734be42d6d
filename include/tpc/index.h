/* SPDX-License-Identifier: MIT */
/*
 * Loads and stores by index, sorting and compaction, for TPC kernels.
 * qnpu/tpc_index.h defines each instruction.
 */
#ifndef TPC_INDEX_H
#define TPC_INDEX_H

#include "qnpu/tpc_index.h"

#include "tpc.h"

#define TPC_INDEX(op, funct2, rd, rs1, rs2, rs3, shape)                       \
    do {                                                                      \
        long rd_ = (long)(rd), rs1_ = (long)(rs1), rs2_ = (long)(rs2),        \
             rs3_ = (long)(rs3);                                              \
                                                                              \
        tpc_set_shape(shape);                                                 \
        __asm__ volatile(".insn r4 %0, %1, %2, %3, %4, %5, %6"                \
                         :                                                    \
                         : "i"(QNPU_TILE_OPCODE_INDEX), "i"(QNPU_INDEX_##op), \
                           "i"(funct2), "r"(rd_), "r"(rs1_), "r"(rs2_),       \
                           "r"(rs3_)                                          \
                         : "memory");                                         \
    } while (0)

#define TPC_INDEXED(name, op, qualifier)                                   \
    TPC_INLINE void tile_##name(                                           \
        qualifier void *tile, unsigned tensor,                             \
        const struct qnpu_tile_index *where, const int64_t *indices,       \
        enum qnpu_index_bounds bounds, struct tile_shape shape)            \
    {                                                                      \
        if (bounds == QNPU_BOUNDS_FAIL) {                                  \
            TPC_INDEX(op, QNPU_BOUNDS_FAIL, tile, tensor, where, indices,  \
                      shape);                                              \
        } else if (bounds == QNPU_BOUNDS_SKIP) {                           \
            TPC_INDEX(op, QNPU_BOUNDS_SKIP, tile, tensor, where, indices,  \
                      shape);                                              \
        } else if (bounds == QNPU_BOUNDS_CLAMP) {                          \
            TPC_INDEX(op, QNPU_BOUNDS_CLAMP, tile, tensor, where, indices, \
                      shape);                                              \
        } else {                                                           \
            TPC_INDEX(op, QNPU_BOUNDS_WRAP, tile, tensor, where, indices,  \
                      shape);                                              \
        }                                                                  \
    }

TPC_INDEXED(gather, GATHER, )
TPC_INDEXED(scatter, SCATTER, const)
TPC_INDEXED(update, UPDATE, const)

TPC_INLINE void tile_sort(void *keys, void *payload, struct tile_shape shape)
{
    TPC_INDEX(SORT, 0, keys, payload, 0, 0, shape);
}

/* The second sorted run of each row starts at lane @split. */
TPC_INLINE void tile_merge(void *keys, void *payload, long split,
                           struct tile_shape shape)
{
    TPC_INDEX(MERGE, 0, keys, payload, split, 0, shape);
}

TPC_INLINE void tile_reverse(void *tile, struct tile_shape shape)
{
    TPC_INDEX(REVERSE, 0, tile, 0, 0, 0, shape);
}

/* Returns the number of lanes that it kept. */
TPC_INLINE long tile_compact(void *dst, const void *src, const void *mask,
                             struct tile_shape shape)
{
    long count = 0;

    TPC_INDEX(COMPACT, 0, dst, src, mask, &count, shape);
    return count;
}

#endif
