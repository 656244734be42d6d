/* SPDX-License-Identifier: MIT */
/* Plans a GEMM: which kernels, whether to transpose, and the block sizes. */
#include "gemm.h"

/*
 * Work is counted in multiply instructions, of which a core does 2 per cycle.
 */
#define SLICE_STEPS ((size_t)32 << 20)
#define HAND_OFF_STEPS ((size_t)1 << 19)
/* Fetching a vector of B takes about as long as using it for this many rows. */
#define FETCH_ROWS 16
/*
 * A block narrower than this would fetch A too often for the work that it does.
 */
#define CUT_COLS 128
#define CUT_ROW_UNIT ((size_t)8 * STRIP_ROWS)

static bool is_narrow_float(enum qnpu_dtype dtype)
{
    return qnpu_dtype_is_float(dtype) && dtype != QNPU_F64;
}

/* A @dtype of zero stands for any float of at most 32 bits. */
static bool absent_or(const QnpuMatrix *matrix, enum qnpu_dtype dtype)
{
    return !matrix->data ||
           (dtype ? matrix->dtype == dtype : is_narrow_float(matrix->dtype));
}

bool qnpu_simd_gemm_types_valid(const QnpuGemm *gemm)
{
    enum qnpu_dtype sums = qnpu_sum_dtype(gemm->a.dtype);
    enum qnpu_dtype b = gemm->quantization.format
                            ? gemm->quantization.scales.dtype
                            : gemm->b.dtype;
    bool factors = sums == QNPU_F32
                       ? is_narrow_float(gemm->a.dtype) && is_narrow_float(b)
                       : b == gemm->a.dtype && !gemm->quantization.format;
    bool float_c = is_narrow_float(gemm->c.dtype) && !is_uniform(gemm);

    return factors && (float_c || gemm->c.dtype == sums) &&
           absent_or(&gemm->bias, float_c ? 0 : sums) &&
           absent_or(&gemm->addend, float_c ? 0 : sums) &&
           absent_or(&gemm->carry, sums) && absent_or(&gemm->prior, sums);
}

static bool fits_bf16(enum qnpu_dtype dtype)
{
    return dtype == QNPU_BF16 || dtype == QNPU_E4M3 || dtype == QNPU_E5M2;
}

static const GemmKernels *choose_kernels(const QnpuSimdLevel *level,
                                         const QnpuGemm *gemm)
{
    if (gemm->a.dtype == QNPU_I8) {
        return level->int8;
    }
    return fits_bf16(gemm->a.dtype) && fits_bf16(gemm->b.dtype) ? level->bf16
                                                                : level->f32;
}

/* Lanes run along C's rows, so those should be long and contiguous. */
static bool better_turned(const QnpuGemm *gemm)
{
    ptrdiff_t size = qnpu_dtype_size(gemm->c.dtype);

    if (gemm->quantization.format || gemm->skip_zeros) {
        return false;
    }
    /* Those kernels read A in place, but would transpose B by element. */
    if (is_uniform(gemm) && MIN_OF(gemm->m, gemm->n) <= THIN_ROWS) {
        return gemm->n < gemm->m ? gemm->a.col_stride != size
                                 : gemm->b.row_stride == size;
    }
    if (gemm->m <= THIN_ROWS || gemm->n <= THIN_ROWS) {
        return gemm->n < gemm->m;
    }
    return gemm->c.row_stride == size && gemm->c.col_stride != size;
}

static View view_of(const QnpuSimd *simd, const QnpuMatrix *matrix, size_t rows,
                    size_t cols, bool turned)
{
    View view = { matrix->data,
                  format_of(simd, matrix->dtype),
                  rows,
                  cols,
                  matrix->row_stride,
                  matrix->col_stride };

    return turned ? view_transposed(&view) : view;
}

static Weights weights_of(const QnpuSimd *simd, const QnpuGemm *gemm)
{
    const QnpuQuantization *q = &gemm->quantization;

    if (!q->format) {
        return (Weights){ 0 };
    }
    return (Weights){
        .format = q->format,
        .codes = view_of(simd, &gemm->b, qnpu_weight_bytes(q->format, gemm->k),
                         gemm->n, false),
        .scales = view_of(simd, &q->scales,
                          DIV_UP(q->phase + gemm->k, q->block), gemm->n, false),
        .depth = gemm->k,
        .block = q->block,
        .phase = q->phase,
    };
}

void qnpu_simd_gemm_problem(const QnpuSimd *simd, const QnpuGemm *gemm,
                            Problem *p)
{
    size_t m = gemm->m, n = gemm->n, k = gemm->k;
    bool turned = better_turned(gemm);

    p->kernels = choose_kernels(simd->level, gemm);
    p->tile = simd->level->tile;
    *(turned ? &p->b : &p->a) = view_of(simd, &gemm->a, m, k, turned);
    *(turned ? &p->a : &p->b) = view_of(simd, &gemm->b, k, n, turned);
    p->c = view_of(simd, &gemm->c, m, n, turned);
    p->bias = view_of(simd, &gemm->bias, m, n, turned);
    p->addend = view_of(simd, &gemm->addend, m, n, turned);
    p->carry = view_of(simd, &gemm->carry, m, n, turned);
    p->prior = view_of(simd, &gemm->prior, m, n, turned);
    p->weights = weights_of(simd, gemm);
    p->alpha = gemm->alpha;
    p->skip_zeros = gemm->skip_zeros && qnpu_dtype_is_float(gemm->a.dtype);
    p->turned = turned;
}

/* Blocks of at most @limit, ideally a multiple of @shares of them. */
static size_t shared_block(size_t total, size_t limit, size_t unit,
                           size_t shares)
{
    size_t blocks = DIV_UP(total, MAX_OF(limit - limit % unit, unit));
    size_t size = DIV_UP(total, ALIGN_UP(blocks, shares));

    return MIN_OF(ALIGN_UP(size, unit), total);
}

/* How many times longer a vector of terms takes than one of f32. */
static size_t step_cost(enum qnpu_dtype dtype)
{
    return dtype == QNPU_I64                        ? 4
           : dtype == QNPU_I32 || dtype == QNPU_F64 ? 2
                                                    : 1;
}

QnpuGemmCut qnpu_simd_gemm_cut(const QnpuSimd *simd, const QnpuGemm *gemm,
                               size_t workers)
{
    Problem p;

    qnpu_simd_gemm_problem(simd, gemm, &p);

    size_t lanes = p.kernels->lanes, unit = p.kernels->panel_cols;
    size_t m = MAX_OF(p.c.rows, 1), n = MAX_OF(p.c.cols, 1);
    size_t k = MIN_OF(MAX_OF(gemm->k, 1), QNPU_GEMM_WHOLE_K);
    /* Storing a vector of C counts as a few steps more. */
    size_t steps =
        (DIV_UP(k, p.kernels->group) + FETCH_ROWS) * step_cost(gemm->a.dtype);
    size_t area = SLICE_STEPS / steps * lanes;

    if (gemm->k > k) {
        size_t sum_size = qnpu_dtype_size(qnpu_sum_dtype(gemm->a.dtype));

        area = MIN_OF(area, (size_t)QNPU_GEMM_MAX_CARRY * 4 / sum_size);
    }

    double hand_offs = ((double)m + FETCH_ROWS) * (double)n / (double)lanes *
                       (double)steps / HAND_OFF_STEPS;
    size_t shares = hand_offs < (double)workers ? (size_t)hand_offs : workers;
    size_t cols = MIN_OF(n, MAX_OF(MIN_OF(CUT_COLS, area / 256), unit));
    size_t tallest = area / ALIGN_UP(cols, unit);
    /*
     * Splitting the rows repacks B for each part, so prefer to split columns.
     */
    bool by_cols = m <= tallest && n / unit >= shares;
    size_t rows = m;

    shares = MAX_OF(shares, 1);
    if (!by_cols) {
        rows = shared_block(m, tallest, CUT_ROW_UNIT, shares);
    }
    cols = shared_block(n, area / MAX_OF(rows, FETCH_ROWS), unit,
                        by_cols ? shares : 1);
    return p.turned ? (QnpuGemmCut){ cols, rows, k }
                    : (QnpuGemmCut){ rows, cols, k };
}
