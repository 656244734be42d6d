/* SPDX-License-Identifier: MIT */
/* The MME's GEMM packets: their checks, and their split into blocks. */
#include "product.h"

#include <stdlib.h>
#include <string.h>

/* A quantization block size larger than any K, so a column has one scale. */
#define WHOLE_COLUMN (UINT64_C(1) << 62)
#define FIRST_BATCH_DIM (QNPU_DIMS - QNPU_GEMM_BATCH_DIMS)

/* The packet's state during one time slice. */
struct run {
    const struct qnpu_work *work;
    struct qnpu_product whole;
    /* How many blocks there are along m, n and k. */
    uint64_t blocks[3];
    void *carry;
};

static const struct qnpu_matrix absent;

/* NULL for a plain GEMM. */
static const struct qnpu_quantized_gemm *quantized(const struct qnpu_work *work)
{
    return work->header.opcode == QNPU_OP_QUANTIZED_GEMM
               ? (const void *)work->body
               : NULL;
}

static const struct qnpu_matrix *matrix_for(const struct qnpu_work *work,
                                            unsigned role)
{
    const struct qnpu_gemm *gemm = (const void *)work->body;
    const struct qnpu_matrix *const matrices[QNPU_GEMM_OPERANDS] = {
        &gemm->a,      &gemm->b,
        &gemm->c,      &gemm->bias,
        &gemm->addend, quantized(work) ? &quantized(work)->scales : &absent,
    };

    return matrices[role];
}

bool qnpu_role_takes(unsigned role, unsigned dtype, unsigned a)
{
    bool is_factor = role <= QNPU_ROLE_B || role == QNPU_ROLE_SCALES;

    if (qnpu_sum_dtype(a) != QNPU_F32) {
        return dtype == (is_factor ? a : qnpu_sum_dtype(a));
    }
    return dtype == QNPU_F32 || dtype == QNPU_BF16 || dtype == QNPU_F16 ||
           (is_factor && (dtype == QNPU_E4M3 || dtype == QNPU_E5M2));
}

static bool fits_role(const struct qnpu_work *work, unsigned role)
{
    unsigned dtype = matrix_for(work, role)->dtype;

    if (quantized(work)) {
        return role == QNPU_ROLE_B ? dtype == QNPU_U8
                                   : qnpu_role_takes(role, dtype, QNPU_F32);
    }
    return qnpu_role_takes(role, dtype, matrix_for(work, QNPU_ROLE_A)->dtype);
}

static bool check_matrix(struct qnpu_worker *worker, struct qnpu_work *work,
                         const struct qnpu_product *product, unsigned role)
{
    const struct qnpu_gemm *gemm = (const void *)work->body;
    const struct qnpu_matrix *matrix = matrix_for(work, role);
    bool optional =
        role == QNPU_ROLE_SCALES ? !product->format : role > QNPU_ROLE_C;
    unsigned element_size = qnpu_dtype_size(matrix->dtype);
    uint64_t *extent = &work->gemm.extent[role];
    bool write = role == QNPU_ROLE_C;
    __le64 size[QNPU_DIMS] = { 0 };

    *extent = 0;
    if (optional && !memcmp(matrix, &absent, sizeof(absent))) {
        return true;
    }
    if (!fits_role(work, role)) {
        return qnpu_work_refuse(worker, work, &matrix->dtype);
    }
    if (matrix->reserved) {
        return qnpu_work_refuse(worker, work, &matrix->reserved);
    }
    if (role == QNPU_ROLE_BIAS && matrix->view.stride[1]) {
        return qnpu_work_refuse(worker, work, &matrix->view.stride[1]);
    }
    if (gemm->m && gemm->n) {
        size[0] = role == QNPU_ROLE_A ? gemm->k : gemm->n;
        size[1] = qnpu_product_rows(product, role, gemm->m, gemm->k);
        memcpy(&size[FIRST_BATCH_DIM], gemm->batch, sizeof(gemm->batch));
    }
    if (!qnpu_work_check_view(worker, work, &matrix->view, size, element_size,
                              write, extent)) {
        return false;
    }
    if (*extent) {
        qnpu_work_add_operand(
            work, matrix->view.addr,
            qnpu_view_bytes(&matrix->view, size, element_size), write);
    }
    return true;
}

/* Fills in @product for the first matrix product of the packet's batch. */
static void describe(const struct qnpu_work *work, struct qnpu_product *product)
{
    const struct qnpu_gemm *gemm = (const void *)work->body;
    const struct qnpu_quantized_gemm *weights = quantized(work);

    *product = (struct qnpu_product){
        .m = gemm->m,
        .n = gemm->n,
        .k = gemm->k,
        .skip_zeros = gemm->flags & QNPU_GEMM_SKIP_ZEROS,
    };
    if (weights) {
        product->format = weights->format;
        product->block = weights->block ? weights->block : WHOLE_COLUMN;
    }
    memcpy(&product->alpha, &gemm->alpha, sizeof(product->alpha));
    for (unsigned role = 0; role < QNPU_GEMM_OPERANDS; role++) {
        const struct qnpu_matrix *matrix = matrix_for(work, role);

        product->factors[role] = (struct qnpu_factor){
            .dtype = matrix->dtype,
            .addr = matrix->view.addr,
            .stride = { matrix->view.stride[0], matrix->view.stride[1] },
        };
    }
}

static void count_blocks(const struct qnpu_work *work, uint64_t blocks[3])
{
    const struct qnpu_gemm *gemm = (const void *)work->body;

    blocks[0] = qnpu_div_round_up(gemm->m, work->gemm.block[0]);
    blocks[1] = qnpu_div_round_up(gemm->n, work->gemm.block[1]);
    blocks[2] = qnpu_max(qnpu_div_round_up(gemm->k, work->gemm.block[2]), 1);
}

static uint64_t count_batches(const struct qnpu_gemm *gemm)
{
    uint64_t batches = 1;

    for (unsigned i = 0; i < QNPU_GEMM_BATCH_DIMS; i++) {
        batches = qnpu_mul_sat(batches, gemm->batch[i]);
    }
    return batches;
}

static void count_units(struct qnpu_work *work)
{
    const struct qnpu_gemm *gemm = (const void *)work->body;
    uint64_t batches = count_batches(gemm), blocks[3];

    count_blocks(work, blocks);
    work->units = qnpu_mul_sat(qnpu_mul_sat(blocks[0], blocks[1]),
                               qnpu_mul_sat(blocks[2], batches));
    /*
     * If K is split, the blocks run in order on one thread, since they share
     * one buffer of partial sums.
     */
    work->share =
        blocks[2] == 1 &&
        qnpu_mul_sat(batches, qnpu_product_estimate(gemm->m, gemm->n,
                                                    gemm->k)) >= QNPU_SHARE_NS;
}

bool qnpu_gemm_apply_split(struct qnpu_work *work)
{
    const struct qnpu_gemm *gemm = (const void *)work->body;
    const uint64_t *size = work->gemm.block;

    if (!qnpu_product_split_is_valid(size, gemm->k) ||
        (size[2] < gemm->k && size[0] * size[1] * qnpu_sum_size(gemm->a.dtype) >
                                  QNPU_GEMM_MAX_CARRY * sizeof(float))) {
        return false;
    }
    count_units(work);
    return true;
}

static bool check_quantization(struct qnpu_worker *worker,
                               const struct qnpu_work *work)
{
    const struct qnpu_quantized_gemm *weights = quantized(work);

    if (!weights->format || weights->format >= QNPU_WEIGHTS_END) {
        return qnpu_work_refuse(worker, work, &weights->format);
    }
    if (weights->reserved) {
        return qnpu_work_refuse(worker, work, &weights->reserved);
    }
    if (weights->block % QNPU_WEIGHT_BLOCK_UNIT ||
        weights->block >= QNPU_VA_END) {
        return qnpu_work_refuse(worker, work, &weights->block);
    }
    return true;
}

bool qnpu_gemm_check(struct qnpu_worker *worker, struct qnpu_work *work)
{
    const struct qnpu_gemm *gemm = (const void *)work->body;
    struct qnpu_product product;

    if (quantized(work) && !check_quantization(worker, work)) {
        return false;
    }
    if (!qnpu_alpha_is_valid(gemm->alpha, gemm->a.dtype)) {
        return qnpu_work_refuse(worker, work, &gemm->alpha);
    }
    if (gemm->flags & ~(quantized(work) ? 0 : QNPU_GEMM_SKIP_ZEROS)) {
        return qnpu_work_refuse(worker, work, &gemm->flags);
    }
    describe(work, &product);
    for (unsigned role = 0; role < QNPU_GEMM_OPERANDS; role++) {
        if (!check_matrix(worker, work, &product, role)) {
            return false;
        }
    }
    if (work->gemm.extent[QNPU_ROLE_C]) {
        work->result = gemm->c.view.addr;
        work->result_size = qnpu_dtype_size(gemm->c.dtype);
        qnpu_product_split(
            worker->simd, &product,
            qnpu_div_round_up(worker->pool->count, count_batches(gemm)),
            work->gemm.block);
        count_units(work);
    }
    return true;
}

static void select_batch(const struct qnpu_work *work, uint64_t batch,
                         struct qnpu_product *product)
{
    const struct qnpu_gemm *gemm = (const void *)work->body;

    for (unsigned i = 0; batch && i < QNPU_GEMM_BATCH_DIMS; i++) {
        uint64_t index = qnpu_take_digit(&batch, gemm->batch[i]);

        for (unsigned role = 0; role < QNPU_GEMM_OPERANDS; role++) {
            struct qnpu_factor *factor = &product->factors[role];
            uint64_t offset =
                index *
                matrix_for(work, role)->view.stride[FIRST_BATCH_DIM + i];

            factor->addr += offset;
            if (factor->data) {
                factor->data += offset;
            }
        }
    }
}

static bool run_block(struct qnpu_worker *worker, const void *arg,
                      uint64_t unit)
{
    const struct run *run = arg;
    const uint64_t *size = run->work->gemm.block;
    struct qnpu_product block = run->whole;
    uint64_t at[3];

    /*
     * Step through rows before columns, so that weights are read from memory
     * once.
     */
    at[2] = size[2] * qnpu_take_digit(&unit, run->blocks[2]);
    at[0] = size[0] * qnpu_take_digit(&unit, run->blocks[0]);
    at[1] = size[1] * qnpu_take_digit(&unit, run->blocks[1]);
    select_batch(run->work, unit, &block);
    qnpu_product_narrow(&block, at, size);
    if (run->blocks[2] > 1) {
        qnpu_product_chain(&block, QNPU_ROLE_PRIOR, run->carry, !at[2],
                           at[2] + block.k == run->whole.k);
    }
    return qnpu_product_run(worker, &block);
}

enum qnpu_progress qnpu_gemm_resume(struct qnpu_worker *worker,
                                    struct qnpu_stream *stream,
                                    struct qnpu_work *work)
{
    struct qnpu_mme_state *mme = qnpu_stream_mme(stream);
    struct run run;

    run.work = work;
    describe(work, &run.whole);
    count_blocks(work, run.blocks);
    if (run.blocks[2] > 1 && !mme->carry) {
        mme->carry = calloc(QNPU_GEMM_MAX_CARRY, sizeof(float));
        if (!mme->carry) {
            qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_INTERNAL, 0, 0);
            return QNPU_FAILED;
        }
    }
    run.carry = mme->carry;

    /*
     * If an operand is not contiguous as a whole, each block maps its own part.
     */
    for (unsigned role = 0; role < QNPU_GEMM_OPERANDS; role++) {
        struct qnpu_factor *factor = &run.whole.factors[role];

        if (work->gemm.extent[role]) {
            factor->data =
                qnpu_mmu_span(&worker->mmu, factor->addr,
                              work->gemm.extent[role], role == QNPU_ROLE_C);
        }
    }
    return qnpu_pool_split(worker->pool, work->share, &work->next, work->units,
                           run_block, &run);
}
