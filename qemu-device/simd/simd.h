/* SPDX-License-Identifier: MIT */
/*
 * The arithmetic of the chip's engines, as host vector code.
 *
 * Everything works on plain host pointers of any alignment, allocates nothing
 * and keeps no state, so any number of threads may call it. The caller checks
 * types, operations and bounds; any bit pattern in the data is valid. An output
 * that overlaps an input, other than as allowed below, gets unspecified values.
 * The thread's floating-point environment must be the default one.
 */
#ifndef QNPU_SIMD_H
#define QNPU_SIMD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../../include/qnpu/tpc.h"

/* An instruction-set level, such as "avx512-bf16", "avx2" or "portable". */
typedef struct QnpuSimdLevel QnpuSimdLevel;

/* The levels that this host runs, from the fastest at 0. NULL past the end. */
const QnpuSimdLevel *qnpu_simd_level(size_t index);
/* NULL if there is no such level, or if this host cannot run it. */
const QnpuSimdLevel *qnpu_simd_level_find(const char *name);
const char *qnpu_simd_level_name(const QnpuSimdLevel *level);

/* The settings that affect one chip's arithmetic. */
typedef struct QnpuSimd {
    const QnpuSimdLevel *level;
    bool e4m3_240; /* QNPU_E4M3 ends at 240, not at 448 */
} QnpuSimd;

/* Element [i, j] is at data + i * row_stride + j * col_stride, in bytes. */
typedef struct QnpuMatrix {
    void *data;
    enum qnpu_dtype dtype;
    ptrdiff_t row_stride;
    ptrdiff_t col_stride;
} QnpuMatrix;

/* The type in which a GEMM sums, if its A has the type @a. */
static inline enum qnpu_dtype qnpu_sum_dtype(enum qnpu_dtype a)
{
    if (a == QNPU_F64 || a == QNPU_I64) {
        return a;
    }
    return a == QNPU_I8 || a == QNPU_I32 ? QNPU_I32 : QNPU_F32;
}

/*
 * Makes a GEMM's @b quantised: it is then QNPU_U8, with qnpu_weight_bytes()
 * rows. Row i of the weights uses the scales in row (@phase + i) / @block. Both
 * are multiples of QNPU_WEIGHT_BLOCK_UNIT, as is any point at which K is split,
 * and @phase is below @block. The products for each unit of unscaled weights
 * are summed, and the sum times its scale is added to the total.
 */
typedef struct QnpuQuantization {
    enum qnpu_weight_format format; /* 0 for none */
    size_t block, phase;
    QnpuMatrix scales; /* any float type */
} QnpuQuantization;

/*
 * c = alpha * ((carry + a x b) + prior) + bias + addend
 *
 * The type of @a decides that of the sums; see qnpu_sum_dtype(). For f32 sums,
 * every operand is any float type but f64. Two QNPU_I8 are summed in wrapping
 * int32, and @c, @bias and @addend are floats or all QNPU_I32. For QNPU_F64,
 * QNPU_I32 and QNPU_I64, all operands have that one type. @alpha is ignored
 * unless @c is a float of at most 32 bits.
 *
 * A sum of floats cuts K into runs of a fixed length. Each run is summed in
 * order from zero, and then added to the total, which keeps the error of a long
 * sum small. So the bits depend only on the values, the types of @a and @b, and
 * the level: not on m, n, blocking, strides or alignment. At "avx512-bf16",
 * with only bf16 and FP8 inputs, subnormals count as zero.
 *
 * To split K, give each part but the last a @c of the sums' own type, an @alpha
 * of 1 and no @bias or @addend, and pass that @c to the next part. As its
 * @carry, it gives the bits of one unsplit sum. As its @prior, it gives a
 * smaller error.
 */
typedef struct QnpuGemm {
    size_t m, n, k; /* any may be 0 */
    QnpuMatrix a;   /* m x k */
    QnpuMatrix b;   /* k x n */
    QnpuMatrix c;   /* m x n */
    float alpha;
    /* These four are m x n, absent if their data is NULL, and may be @c. */
    QnpuMatrix bias; /* a row_stride of 0 gives one value a column */
    QnpuMatrix addend;
    QnpuMatrix carry, prior; /* of the sums' type */
    QnpuQuantization quantization;
    /*
     * Leaves out the terms whose element of @a is zero, so that an infinity or
     * a NaN in @b does not reach them. Not for quantised weights.
     */
    bool skip_zeros;
} QnpuGemm;

/*
 * A GEMM's working memory, one for each thread. It needs no initial contents.
 * It is fastest in huge pages, where it cannot collide with itself in L2.
 */
#define QNPU_GEMM_SCRATCH_SIZE ((size_t)4 << 20)
#define QNPU_GEMM_SCRATCH_ALIGN 64

/* Splitting K at a multiple of this, with a carry, does not change the bits. */
static inline size_t qnpu_gemm_k_unit(enum qnpu_dtype a, enum qnpu_dtype b)
{
    return qnpu_dtype_size(a) >= 4 || qnpu_dtype_size(b) >= 4 ? 128 : 256;
}

/* Whether the types of the operands that are present go together. */
bool qnpu_simd_gemm_types_valid(const QnpuGemm *gemm);
void qnpu_simd_gemm(const QnpuSimd *simd, const QnpuGemm *gemm, void *scratch);

typedef struct QnpuGemmCut {
    size_t m, n, k; /* each at least 1 */
} QnpuGemmCut;

/*
 * Chooses a block size. Blocks should take a few milliseconds at most, lose
 * little to repacking, and keep @workers threads busy if the work is worth a
 * hand-off. K stays whole up to QNPU_GEMM_WHOLE_K. If it is split, m * n sums
 * fit in QNPU_GEMM_MAX_CARRY 32-bit lanes. The data pointers are not used.
 */
QnpuGemmCut qnpu_simd_gemm_cut(const QnpuSimd *simd, const QnpuGemm *gemm,
                               size_t workers);
#define QNPU_GEMM_WHOLE_K 65536
#define QNPU_GEMM_MAX_CARRY 16384

/*
 * Tile operations, as include/qnpu/tpc.h defines them. @dst may start where a
 * source does. A lane's result does not depend on its position, and every NaN
 * that arithmetic gives is the positive quiet one with no payload.
 */
typedef struct QnpuTileShape {
    uint32_t rows, length; /* their product fits too */
    bool wide;
} QnpuTileShape;

typedef struct QnpuTileSource {
    const void *lanes; /* NULL for a scalar */
    uint64_t scalar;
} QnpuTileSource;

/*
 * The tile's rows are @pitch bytes apart. The matrix's strides may be 0 or
 * negative.
 */
void qnpu_simd_tile_load(const QnpuSimd *simd, void *dst, size_t pitch,
                         const QnpuMatrix *from, QnpuTileShape shape);
void qnpu_simd_tile_store(const QnpuSimd *simd, const QnpuMatrix *to,
                          const void *src, size_t pitch, QnpuTileShape shape);
void qnpu_simd_tile_unary(const QnpuSimd *simd, enum qnpu_tile_unary op,
                          void *dst, const void *src, QnpuTileShape shape);
void qnpu_simd_tile_binary(const QnpuSimd *simd, enum qnpu_tile_binary op,
                           void *dst, QnpuTileSource a, QnpuTileSource b,
                           QnpuTileShape shape);
void qnpu_simd_tile_ternary(const QnpuSimd *simd, enum qnpu_tile_ternary op,
                            void *dst, QnpuTileSource a, QnpuTileSource b,
                            QnpuTileSource c, QnpuTileShape shape);
/* Writes one lane for each row, or for each column. */
void qnpu_simd_tile_reduce(const QnpuSimd *simd, enum qnpu_tile_reduce op,
                           bool columns, void *dst, const void *src,
                           QnpuTileShape shape);
/* dst[i] = first + i * step. A @step of 0 fills with any bit pattern. */
void qnpu_simd_tile_ramp(const QnpuSimd *simd, void *dst, uint64_t first,
                         uint64_t step, QnpuTileShape shape);

/* One row of @count narrow lanes, whose elements are @stride bytes apart. */
static inline void qnpu_simd_load(const QnpuSimd *simd, void *dst,
                                  const void *elements, enum qnpu_dtype dtype,
                                  ptrdiff_t stride, size_t count)
{
    qnpu_simd_tile_load(simd, dst, 4 * count,
                        &(QnpuMatrix){ (void *)elements, dtype, 0, stride },
                        (QnpuTileShape){ 1, count, false });
}

static inline void qnpu_simd_store(const QnpuSimd *simd, void *elements,
                                   enum qnpu_dtype dtype, ptrdiff_t stride,
                                   const void *src, size_t count)
{
    qnpu_simd_tile_store(simd, &(QnpuMatrix){ elements, dtype, 0, stride }, src,
                         4 * count, (QnpuTileShape){ 1, count, false });
}

/* Copies a matrix of elements of any size. Strides are in bytes. */
typedef struct QnpuCopy {
    size_t rows, cols;
    size_t element_size;
    void *dst;
    ptrdiff_t dst_row_stride, dst_col_stride;
    const void *src;
    ptrdiff_t src_row_stride, src_col_stride;
} QnpuCopy;

/* Recognises contiguous rows, fills and transposes from the strides. */
void qnpu_simd_copy(const QnpuSimd *simd, const QnpuCopy *copy);

#endif
