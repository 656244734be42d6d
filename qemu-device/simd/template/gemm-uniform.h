/* SPDX-License-Identifier: MIT */
/*
 * The inner loop of a GEMM of f64, i32 or i64. Nothing is converted, so A is
 * read in place, with any strides.
 */
#ifndef QNPU_SIMD_TEMPLATE_GEMM_UNIFORM_H
#define QNPU_SIMD_TEMPLATE_GEMM_UNIFORM_H

typedef double Doubles __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t Longs __attribute__((vector_size(VEC_BYTES)));

INLINE Vec uniform_step(enum qnpu_dtype dtype, Vec sum, Vec a, Vec b)
{
    if (dtype == QNPU_I32) {
        return sum + a * b;
    }
    if (dtype == QNPU_I64) {
        return (Vec)((Longs)sum + (Longs)a * (Longs)b);
    }
#if LANES > 4
    /* Assembly for the same reason as add_product(). */
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    return sum;
#else
    return (Vec)((Doubles)sum + (Doubles)a * (Doubles)b);
#endif
}

INLINE Vec uniform_add(enum qnpu_dtype dtype, Vec a, Vec b)
{
    if (dtype == QNPU_F64) {
        return (Vec)((Doubles)a + (Doubles)b);
    }
    return dtype == QNPU_I64 ? (Vec)((Longs)a + (Longs)b) : a + b;
}

INLINE Vec uniform_splat(enum qnpu_dtype dtype, const char *p)
{
    uint64_t bits;

    if (dtype == QNPU_I32) {
        return load_splat(p);
    }
    memcpy(&bits, p, sizeof(bits));
    return (Vec)((Longs){ 0 } + bits);
}

/* The @rows rows from @row on, and the @vecs vectors from byte @at on. */
INLINE void uniform_tile(enum qnpu_dtype dtype, bool skip_zeros, size_t rows,
                         size_t vecs, const UniformStrip *strip, size_t row,
                         size_t at)
{
    const char *a = view_at(&strip->a, row, 0), *b = strip->b.data + at;
    ptrdiff_t down = strip->a.row_stride, along = strip->a.col_stride;
    ptrdiff_t pitch = strip->b.pitch;
    Vec sums[STRIP_ROWS][PANEL_VECS] = { 0 };

    for (size_t k = strip->a.cols; k; k--, a += along, b += pitch) {
        Vec columns[PANEL_VECS];

        UNROLL
        for (size_t j = 0; j < vecs; j++) {
            columns[j] = load(b + j * VEC_BYTES);
        }
        UNROLL
        for (size_t i = 0; i < rows; i++) {
            Vec element = uniform_splat(dtype, a + (ptrdiff_t)i * down);

            if (skip_zeros && ((Doubles)element)[0] == 0) {
                continue;
            }
            UNROLL
            for (size_t j = 0; j < vecs; j++) {
                sums[i][j] =
                    uniform_step(dtype, sums[i][j], element, columns[j]);
            }
        }
    }

    Sums to = strip->to;

    UNROLL
    for (size_t i = 0; i < rows; i++) {
        UNROLL
        for (size_t j = 0; j < vecs; j++) {
            char *p =
                to.data + (ptrdiff_t)(row + i) * to.pitch + at + j * VEC_BYTES;

            store(p, uniform_add(dtype, load(p), sums[i][j]));
        }
    }
}

INLINE void uniform_rows(enum qnpu_dtype dtype, bool skip_zeros, size_t rows,
                         const UniformStrip *strip, size_t row)
{
    if (strip->bytes == PANEL_VECS * VEC_BYTES) {
        uniform_tile(dtype, skip_zeros, rows, PANEL_VECS, strip, row, 0);
        return;
    }
    for (size_t at = 0; at < strip->bytes; at += VEC_BYTES) {
        uniform_tile(dtype, skip_zeros, rows, 1, strip, row, at);
    }
}

INLINE void uniform_strip(enum qnpu_dtype dtype, bool skip_zeros,
                          const UniformStrip *strip)
{
    if (strip->a.rows == STRIP_ROWS) {
        uniform_rows(dtype, skip_zeros, STRIP_ROWS, strip, 0);
        return;
    }
    for (size_t row = 0; row < strip->a.rows; row++) {
        uniform_rows(dtype, skip_zeros, 1, strip, row);
    }
}

static void multiply_uniform(const UniformStrip *strip)
{
    if (strip->dtype == QNPU_I32) {
        uniform_strip(QNPU_I32, false, strip);
    } else if (strip->dtype == QNPU_I64) {
        uniform_strip(QNPU_I64, false, strip);
    } else if (strip->skip_zeros) {
        uniform_strip(QNPU_F64, true, strip);
    } else {
        uniform_strip(QNPU_F64, false, strip);
    }
}

#define UNIFORM_KERNELS                                         \
    {                                                           \
        VEC_BYTES, (PANEL_VECS) * (VEC_BYTES), multiply_uniform \
    }

#endif
