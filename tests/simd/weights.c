/* SPDX-License-Identifier: MIT */
/* Products with quantised weights give the bits of two plain products. */
#include "support.h"

#define UNIT QNPU_WEIGHT_BLOCK_UNIT

static Fenced scratch;

typedef struct Matrix {
    Fenced memory;
    QnpuMatrix view;
} Matrix;

static Matrix matrix_new(enum qnpu_dtype dtype, size_t rows, size_t cols,
                         bool by_rows)
{
    ptrdiff_t size = qnpu_dtype_size(dtype);
    Matrix matrix = { fenced_new(rows * cols * size) };

    matrix.view = (QnpuMatrix){ matrix.memory.data, dtype,
                                by_rows ? (ptrdiff_t)cols * size : size,
                                by_rows ? size : (ptrdiff_t)rows * size };
    return matrix;
}

static void *at(const Matrix *matrix, size_t row, size_t col)
{
    return matrix->memory.data + (ptrdiff_t)row * matrix->view.row_stride +
           (ptrdiff_t)col * matrix->view.col_stride;
}

/* With @tiny, scales of f32 and bf16 are at the low end of their range. */
static void fill_scales(Matrix *scales, bool tiny)
{
    size_t size = qnpu_dtype_size(scales->view.dtype);

    for (size_t i = 0; i < scales->memory.size; i += size) {
        uint32_t bits = bits_of((float)random_unit() * (tiny ? 0x1p-120f : 1));

        memcpy(scales->memory.data + i, (char *)&bits + 4 - size, size);
    }
}

static int weight(const Matrix *codes, bool nibbles, size_t row, size_t col)
{
    if (nibbles) {
        return (*(uint8_t *)at(codes, row / 2, col) >> row % 2 * 4 & 15) - 8;
    }
    return *(int8_t *)at(codes, row, col);
}

/* Every level but the portable one rounds a multiply and an add only once. */
static float add_product(bool fused, float sum, float a, float b)
{
    return fused ? fmaf(a, b, sum) : sum + (float)((double)a * b);
}

/* @whole's B is the bare weights. Each unit of them has a row of @scales. */
static void multiply_in_two_steps(const QnpuSimd *simd, QnpuGemm whole,
                                  const Matrix *scales)
{
    bool fused = strcmp(qnpu_simd_level_name(simd->level), "portable") != 0;
    const float *a = whole.a.data, *b = whole.b.data;

    for (size_t i = 0; i < whole.m * whole.n; i++) {
        size_t row = i / whole.n, col = i % whole.n;
        float total = 0, sum = 0;

        for (size_t k = 0; k < whole.k; k++) {
            sum = add_product(fused, sum, a[row * whole.k + k],
                              b[k * whole.n + col]);
            if ((k + 1) % UNIT == 0 || k + 1 == whole.k) {
                total = add_product(fused, total, sum,
                                    *(float *)at(scales, k / UNIT, col));
                sum = 0;
            }
        }
        ((float *)whole.c.data)[i] = isnan(total) ? NAN : total;
    }
}

static void check(const QnpuSimd *simd, size_t m, size_t n, size_t k)
{
    static const enum qnpu_dtype types[] = { QNPU_F16, QNPU_F32, QNPU_BF16 };
    static const float sizes[] = { 1, 1, 1, 1, 1, 1, 0x1p110f, 0x1p-135f };
    bool nibbles = random_below(3) == 0, by_rows = random_below(2);
    float size = PICK(sizes);
    size_t block = UNIT * (1 + random_below(4));
    QnpuQuantization q = { nibbles ? QNPU_WEIGHTS_INT4 : QNPU_WEIGHTS_INT8,
                           block, UNIT * random_below(block / UNIT) };
    Matrix a = matrix_new(QNPU_F32, m, k, true);
    Matrix b = matrix_new(QNPU_F32, k, n, true);
    Matrix codes =
        matrix_new(QNPU_U8, qnpu_weight_bytes(q.format, k), n, by_rows);
    Matrix scales = matrix_new(PICK(types), (q.phase + k + block - 1) / block,
                               n, by_rows ^ !random_below(8));
    Matrix factors = matrix_new(QNPU_F32, (k + UNIT - 1) / UNIT, n, true);
    Matrix want = matrix_new(QNPU_F32, m, n, true);
    Matrix got = matrix_new(QNPU_F32, m, n, true);
    Matrix *all[] = { &a, &b, &codes, &scales, &factors, &want, &got };
    QnpuGemm gemm = { m, n, k, a.view, b.view, want.view, 1 };

    for (size_t i = 0; i < m * k; i++) {
        *(float *)at(&a, 0, i) = (float)random_unit() * size;
    }
    for (size_t i = 0; i < codes.memory.size; i++) {
        codes.memory.data[i] = (uint8_t)random_bits();
    }
    fill_scales(&scales, !random_below(8));
    for (size_t i = 0; i < k * n; i++) {
        const void *scale = at(&scales, (q.phase + i / n) / block, i % n);

        *(float *)at(&b, 0, i) = (float)weight(&codes, nibbles, i / n, i % n);
        *(float *)at(&factors, i / n / UNIT, i % n) =
            (float)decode(simd, scales.view.dtype, scale);
    }
    multiply_in_two_steps(simd, gemm, &factors);
    q.scales = scales.view;
    gemm.quantization = q;
    gemm.b = codes.view;
    gemm.c = got.view;
    qnpu_simd_gemm(simd, &gemm, scratch.data);
    assert_memory_equal(got.memory.data, want.memory.data, want.memory.size);
    for (size_t i = 0; i < COUNT(all); i++) {
        fenced_free(&all[i]->memory);
    }
}

static void any_shape_layout_and_scale_gives_the_same_bits(void **state)
{
    static const size_t heights[] = { 1, 1, 1, 2, 3, 4, 7, 8, 9, 20 };
    static const size_t widths[] = { 1, 9, 32, 48, 64, 77, 150 };
    static const size_t depths[] = { 1, 15, 16, 33, 128, 301, 576, 1100 };

    for (size_t round = 0; round < 300; round++) {
        check(*state, PICK(heights), PICK(widths), PICK(depths));
    }
}

static void so_do_shapes_past_each_block_size(void **state)
{
    for (size_t round = 0; round < 6; round++) {
        check(*state, 1, 70, 8300);
        check(*state, 8, 4200, 20);
        check(*state, 9, 1100, 50);
        check(*state, 1, 16400, 33);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_shape_layout_and_scale_gives_the_same_bits),
        cmocka_unit_test(so_do_shapes_past_each_block_size),
    };

    scratch = fenced_new(QNPU_GEMM_SCRATCH_SIZE);
    return run_at_each_level(tests, COUNT(tests));
}
