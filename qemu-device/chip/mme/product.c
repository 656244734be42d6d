/* SPDX-License-Identifier: MIT */
/* A matrix product in place, or in pieces where an operand is scattered. */
#include "product.h"

#include "../engine/plane.h"

#define PIECE_SIDE 256
#define PIECE_AREA (QNPU_OUTPUT_ROOM / 4)

/*
 * The largest K whose scales fit their buffer, at any offset in a quantization
 * block.
 */
#define SCALED_DEPTH ((PIECE_AREA / PIECE_SIDE - 1) * QNPU_WEIGHT_BLOCK_UNIT)

#define MAX_PLACES 65536
/*
 * Far more than any split needs. It stops a saved state from making a time
 * slice endless.
 */
#define MAX_BLOCK_WORK (UINT64_C(1) << 34)
#define LEAST_DEPTH 64

_Static_assert(2 * QNPU_INPUT_ROOM + 6 * QNPU_OUTPUT_ROOM <= QNPU_BOUNCE_SIZE,
               "every piece fits");

uint8_t *qnpu_product_room(struct qnpu_worker *worker, unsigned role)
{
    return worker->bounce + (role < QNPU_ROLE_C
                                 ? role * QNPU_INPUT_ROOM
                                 : 2 * QNPU_INPUT_ROOM +
                                       (role - QNPU_ROLE_C) * QNPU_OUTPUT_ROOM);
}

uint64_t qnpu_product_estimate(uint64_t m, uint64_t n, uint64_t k)
{
    double area = (double)m * n;
    double ns =
        100 + area * k / 64 + ((double)m * k + (double)k * n + area) / 8;

    return ns < 0x1p62 ? (uint64_t)ns : UINT64_C(1) << 62;
}

uint64_t qnpu_product_rows(const struct qnpu_product *product, unsigned role,
                           uint64_t m, uint64_t k)
{
    if (role == QNPU_ROLE_SCALES) {
        return product->format && k
                   ? qnpu_div_round_up(product->phase + k, product->block)
                   : 0;
    }
    return role == QNPU_ROLE_B ? qnpu_weight_bytes(product->format, k) : m;
}

void qnpu_product_narrow(struct qnpu_product *product, const uint64_t at[3],
                         const uint64_t size[3])
{
    for (unsigned role = 0; role < QNPU_ROLE_COUNT; role++) {
        if (role != QNPU_ROLE_SCALES) {
            qnpu_factor_advance(&product->factors[role],
                                qnpu_product_rows(product, role, at[0], at[2]),
                                at[role == QNPU_ROLE_A ? 2 : 1]);
        }
    }
    if (product->format) {
        product->phase += at[2];
        qnpu_factor_advance(&product->factors[QNPU_ROLE_SCALES],
                            product->phase / product->block, at[1]);
        product->phase %= product->block;
    }
    product->m = qnpu_min(size[0], product->m - at[0]);
    product->n = qnpu_min(size[1], product->n - at[1]);
    product->k = qnpu_min(size[2], product->k - at[2]);
}

void qnpu_product_chain(struct qnpu_product *product, unsigned role, void *sums,
                        bool first, bool last)
{
    struct qnpu_factor *factors = product->factors;
    unsigned size = qnpu_sum_size(factors[QNPU_ROLE_A].dtype);
    struct qnpu_factor kept = {
        .dtype = qnpu_sum_dtype(factors[QNPU_ROLE_A].dtype),
        .data = sums,
        .stride = { size, size * product->n },
    };

    if (!first) {
        factors[role] = kept;
    }
    if (!last && role == QNPU_ROLE_CARRY) {
        factors[QNPU_ROLE_PRIOR] = (struct qnpu_factor){ 0 };
    }
    if (!last) {
        factors[QNPU_ROLE_C] = kept;
        factors[QNPU_ROLE_BIAS] = (struct qnpu_factor){ 0 };
        factors[QNPU_ROLE_ADDEND] = (struct qnpu_factor){ 0 };
        product->alpha = 1;
    }
}

static QnpuMatrix matrix_of(const struct qnpu_factor *factor)
{
    return (QnpuMatrix){ factor->data, factor->dtype, factor->stride[1],
                         factor->stride[0] };
}

static QnpuGemm describe(const struct qnpu_product *product)
{
    return (QnpuGemm){
        .m = product->m,
        .n = product->n,
        .k = product->k,
        .alpha = product->alpha,
        .a = matrix_of(&product->factors[QNPU_ROLE_A]),
        .b = matrix_of(&product->factors[QNPU_ROLE_B]),
        .c = matrix_of(&product->factors[QNPU_ROLE_C]),
        .bias = matrix_of(&product->factors[QNPU_ROLE_BIAS]),
        .addend = matrix_of(&product->factors[QNPU_ROLE_ADDEND]),
        .carry = matrix_of(&product->factors[QNPU_ROLE_CARRY]),
        .prior = matrix_of(&product->factors[QNPU_ROLE_PRIOR]),
        .skip_zeros = product->skip_zeros,
        .quantization = { product->format, product->block, product->phase,
                          matrix_of(&product->factors[QNPU_ROLE_SCALES]) },
    };
}

/*
 * An upper bound on the number of separate memory ranges in a block's operand.
 */
static uint64_t count_places(const struct qnpu_product *product, unsigned role,
                             const uint64_t size[3])
{
    const struct qnpu_factor *factor = &product->factors[role];
    uint64_t rows = qnpu_product_rows(product, role, size[0], size[2]);
    uint64_t columns = size[role == QNPU_ROLE_A ? 2 : 1];
    unsigned element_size = qnpu_dtype_size(factor->dtype);

    /* Results that cannot be stored as vectors are finished one by one. */
    if (role >= QNPU_ROLE_C && role != QNPU_ROLE_SCALES && element_size &&
        factor->stride[0] != element_size &&
        factor->stride[1] != element_size) {
        return rows * columns;
    }
    return (factor->stride[0] > QNPU_CACHE_LINE ? columns : 1) *
           (factor->stride[1] > QNPU_CACHE_LINE ? rows : 1);
}

static bool is_too_sparse(const struct qnpu_product *product,
                          const uint64_t size[3])
{
    for (unsigned role = 0; role < QNPU_GEMM_OPERANDS; role++) {
        if (count_places(product, role, size) > MAX_PLACES) {
            return true;
        }
    }
    return false;
}

void qnpu_product_split(const QnpuSimd *simd,
                        const struct qnpu_product *product, unsigned workers,
                        uint64_t size[3])
{
    QnpuGemm shape = describe(product);
    QnpuGemmCut cut;

    /*
     * Zero strides allow any size. All sizes beyond this are split the same
     * way.
     */
    shape.m = qnpu_min(shape.m, INT32_MAX);
    shape.n = qnpu_min(shape.n, INT32_MAX);
    shape.k = qnpu_min(shape.k, INT32_MAX);
    cut = qnpu_simd_gemm_cut(simd, &shape, workers);
    size[0] = cut.m;
    size[1] = cut.n;
    size[2] = cut.k;
    /* Each range may cost a page walk, which the SIMD code's plan ignores. */
    while (size[0] * size[1] > 1 && is_too_sparse(product, size)) {
        size[size[1] > size[0]] /= 2;
    }
}

bool qnpu_product_split_is_valid(const uint64_t size[3], uint64_t k)
{
    uint64_t area = qnpu_mul_sat(size[0], size[1]);

    return area && size[2] &&
           qnpu_mul_sat(area, qnpu_max(size[2], LEAST_DEPTH)) <=
               MAX_BLOCK_WORK &&
           (size[2] >= k || size[2] % QNPU_WEIGHT_BLOCK_UNIT == 0);
}

static void multiply(struct qnpu_worker *worker,
                     const struct qnpu_product *product)
{
    QnpuGemm gemm = describe(product);

    qnpu_simd_gemm(worker->simd, &gemm, worker->gemm_scratch);
}

static bool needs_finding(const struct qnpu_product *product, unsigned role)
{
    const struct qnpu_factor *factor = &product->factors[role];

    return factor->dtype && !factor->data &&
           (product->k || (role > QNPU_ROLE_B && role != QNPU_ROLE_SCALES));
}

static struct qnpu_plane plane_of(const struct qnpu_product *product,
                                  unsigned role)
{
    const struct qnpu_factor *factor = &product->factors[role];

    return (struct qnpu_plane){
        .addr = factor->addr,
        .size = { role == QNPU_ROLE_A ? product->k : product->n,
                  qnpu_product_rows(product, role, product->m, product->k) },
        .stride = { factor->stride[0], factor->stride[1] },
        .element_size = qnpu_dtype_size(factor->dtype),
    };
}

static bool run_piece(struct qnpu_worker *worker, struct qnpu_product *piece)
{
    struct qnpu_plane result = plane_of(piece, QNPU_ROLE_C);
    struct qnpu_window windows[QNPU_GEMM_OPERANDS] = { 0 };

    for (unsigned role = 0; role < QNPU_GEMM_OPERANDS; role++) {
        struct qnpu_factor *factor = &piece->factors[role];
        struct qnpu_plane plane = plane_of(piece, role);

        if (!needs_finding(piece, role)) {
            continue;
        }
        if (!qnpu_plane_open(&worker->mmu, &plane, role == QNPU_ROLE_C,
                             qnpu_product_room(worker, role), &windows[role])) {
            return false;
        }
        factor->data = windows[role].data;
        factor->stride[0] = windows[role].stride[0];
        factor->stride[1] = windows[role].stride[1];
    }
    multiply(worker, piece);
    return qnpu_plane_close(&worker->mmu, &result, &windows[QNPU_ROLE_C]);
}

/* The largest m, n and k whose scattered operands fit the bounce buffer. */
static void size_pieces(const struct qnpu_product *product, uint64_t size[3])
{
    bool scales = needs_finding(product, QNPU_ROLE_SCALES);
    enum qnpu_dtype a = product->factors[QNPU_ROLE_A].dtype;
    uint64_t area = QNPU_OUTPUT_ROOM / qnpu_sum_size(a);
    uint64_t unit =
        product->format
            ? QNPU_WEIGHT_BLOCK_UNIT
            : qnpu_gemm_k_unit(a, product->factors[QNPU_ROLE_B].dtype);

    size[0] = qnpu_min(product->m, PIECE_SIDE);
    size[1] = qnpu_min(product->n, area / size[0]);
    if (scales || needs_finding(product, QNPU_ROLE_B)) {
        size[1] = qnpu_min(size[1], PIECE_SIDE);
    }
    size[2] = scales ? qnpu_min(product->k, SCALED_DEPTH) : product->k;
    for (unsigned role = QNPU_ROLE_A; role <= QNPU_ROLE_B; role++) {
        uint64_t line =
            size[role] * qnpu_dtype_size(product->factors[role].dtype);

        if (needs_finding(product, role) && size[2] > QNPU_INPUT_ROOM / line) {
            size[2] = QNPU_INPUT_ROOM / line / unit * unit;
        }
    }
}

static bool run_in_pieces(struct qnpu_worker *worker,
                          const struct qnpu_product *product)
{
    uint64_t size[3], at[3];

    size_pieces(product, size);
    for (at[1] = 0; at[1] < product->n; at[1] += size[1]) {
        for (at[0] = 0; at[0] < product->m; at[0] += size[0]) {
            at[2] = 0;
            do {
                struct qnpu_product piece = *product;

                qnpu_product_narrow(&piece, at, size);
                qnpu_product_chain(&piece, QNPU_ROLE_CARRY,
                                   qnpu_product_room(worker, QNPU_ROLE_CARRY),
                                   !at[2], at[2] + piece.k == product->k);
                if (!run_piece(worker, &piece)) {
                    return false;
                }
                at[2] += piece.k;
            } while (at[2] < product->k);
        }
    }
    return true;
}

bool qnpu_product_run(struct qnpu_worker *worker, struct qnpu_product *product)
{
    bool in_place = true;

    worker->work += qnpu_product_estimate(product->m, product->n, product->k);
    worker->counters[QNPU_COUNTER_MME_OPS] +=
        2 * product->m * product->n * product->k;
    for (unsigned role = 0; role < QNPU_GEMM_OPERANDS; role++) {
        if (needs_finding(product, role)) {
            struct qnpu_plane plane = plane_of(product, role);
            uint8_t *data =
                qnpu_mmu_span(&worker->mmu, plane.addr,
                              qnpu_plane_extent(&plane), role == QNPU_ROLE_C);

            product->factors[role].data = data;
            in_place &= data != NULL;
        }
    }
    if (!in_place) {
        return run_in_pieces(worker, product);
    }
    multiply(worker, product);
    return true;
}
