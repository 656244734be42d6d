/* SPDX-License-Identifier: MIT */
/* GEMMs that a kernel issues. They run on its worker, a block at a time. */
#include "tpc.h"

#include <string.h>

#include "../mme/product.h"

/* Up to this many multiplications run as one block, whatever the strides. */
#define SMALL_WORK 65536

_Static_assert(QNPU_TILE_GEMM_MAX_SIDE <= QNPU_GEMM_WHOLE_K,
               "K is never split");

static bool place_locally(const struct qnpu_tpc *tpc,
                          const struct qnpu_block *block, uint64_t rows,
                          uint64_t columns, enum qnpu_dtype dtype,
                          struct qnpu_factor *factor)
{
    *factor = (struct qnpu_factor){
        .dtype = dtype,
        .stride = { block->column, block->row },
    };
    if (!rows || !columns) {
        return true;
    }
    factor->data = qnpu_tpc_writable(tpc, block->local,
                                     (rows - 1) * block->row +
                                         (columns - 1) * block->column +
                                         qnpu_dtype_size(dtype));
    return factor->data;
}

/* Whether a factor of @dtype fits the parts of @product that are set. */
static bool has_type(const struct qnpu_product *product, unsigned role,
                     enum qnpu_dtype dtype)
{
    if (product->format) {
        return role == QNPU_ROLE_B ? dtype == QNPU_U8 || dtype == QNPU_I8
                                   : qnpu_role_takes(role, dtype, QNPU_F32);
    }
    return qnpu_role_takes(
        role, dtype,
        role == QNPU_ROLE_A ? dtype : product->factors[QNPU_ROLE_A].dtype);
}

/*
 * False, with no trap, unless the block is part of a tensor of the right type.
 */
static bool place_in_tensor(const struct qnpu_tpc *tpc,
                            const struct qnpu_block *block, uint64_t rows,
                            uint64_t columns, struct qnpu_product *product,
                            unsigned role)
{
    const struct qnpu_tensor *tensor = qnpu_tpc_tensor(tpc, block->tensor);
    struct qnpu_factor *factor = &product->factors[role];
    bool codes = role == QNPU_ROLE_B && product->format;

    if (!tensor || !has_type(product, role, tensor->dtype) ||
        block->row >= QNPU_DIMS || block->column >= QNPU_DIMS ||
        block->row == block->column) {
        return false;
    }
    *factor = (struct qnpu_factor){
        .dtype = codes ? QNPU_U8 : tensor->dtype,
        .addr = tensor->view.addr,
        .stride = { tensor->view.stride[block->column],
                    tensor->view.stride[block->row] },
    };
    if (!rows || !columns) {
        return true;
    }
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        uint64_t count = dim == block->row      ? rows
                         : dim == block->column ? columns
                                                : 1;

        if (!qnpu_tpc_within(block->at[dim], count, 0, tensor->size[dim])) {
            return false;
        }
        factor->addr += block->at[dim] * tensor->view.stride[dim];
    }
    return true;
}

static bool place(const struct qnpu_tpc *tpc, const struct qnpu_block *block,
                  struct qnpu_product *product, unsigned role)
{
    struct qnpu_factor *factor = &product->factors[role];
    uint64_t rows = qnpu_product_rows(product, role, product->m, product->k);
    uint64_t columns = role == QNPU_ROLE_A ? product->k : product->n;
    enum qnpu_dtype local =
        role == QNPU_ROLE_C
            ? qnpu_sum_dtype(product->factors[QNPU_ROLE_A].dtype)
            : QNPU_F32;

    if (block->tensor == QNPU_BLOCK_LOCAL && has_type(product, role, local)) {
        return place_locally(tpc, block, rows, columns, local, factor);
    }
    if (!place_in_tensor(tpc, block, rows, columns, product, role)) {
        return qnpu_tpc_outside(tpc, tpc->core->gemm_addr);
    }
    if (!rows || !columns || tpc->core->gemm_blocks_done) {
        return true;
    }

    uint64_t bytes = rows * columns * qnpu_dtype_size(factor->dtype);

    qnpu_tally_block(tpc, block->tensor, bytes);
    if (!qnpu_timing_only(tpc->worker->config) &&
        qnpu_mmu_span(&tpc->worker->mmu, factor->addr, 1, false)) {
        qnpu_worker_count(tpc->worker, bytes, false);
    }
    return true;
}

static bool is_tile_gemm(const struct qnpu_tile_gemm *gemm)
{
    return gemm->m <= QNPU_TILE_GEMM_MAX_SIDE &&
           gemm->n <= QNPU_TILE_GEMM_MAX_SIDE &&
           gemm->k <= QNPU_TILE_GEMM_MAX_SIDE &&
           (uint64_t)gemm->m * gemm->n * qnpu_max(gemm->k, 1) <=
               QNPU_TILE_GEMM_MAX_WORK &&
           !(gemm->flags &
             ~(QNPU_TILE_GEMM_ACCUMULATE | QNPU_TILE_GEMM_SKIP_ZEROS)) &&
           !gemm->reserved && gemm->c.tensor == QNPU_BLOCK_LOCAL;
}

static bool is_quantization(const struct qnpu_tile_quantized_gemm *issued)
{
    return issued->format && issued->format < QNPU_WEIGHTS_END &&
           !(issued->gemm.flags & QNPU_TILE_GEMM_SKIP_ZEROS) && issued->block &&
           issued->block % QNPU_WEIGHT_BLOCK_UNIT == 0;
}

static uint64_t count_blocks(const struct qnpu_core *core)
{
    return qnpu_div_round_up(core->issued.gemm.m, core->gemm_block[0]) *
           qnpu_div_round_up(core->issued.gemm.n, core->gemm_block[1]);
}

/* Narrows @product to the core's next block, and counts that as done. */
static void take_block(struct qnpu_core *core, struct qnpu_product *product)
{
    const uint64_t size[3] = { core->gemm_block[0], core->gemm_block[1],
                               product->k };
    uint64_t at[3] = { 0 }, block = core->gemm_blocks_done;

    core->gemm_blocks_done = (block + 1) % count_blocks(core);
    at[0] = size[0] *
            qnpu_take_digit(&block, qnpu_div_round_up(product->m, size[0]));
    at[1] = size[1] * block;
    qnpu_product_narrow(product, at, size);
}

bool qnpu_tpc_gemm_can_resume(const struct qnpu_core *core)
{
    const struct qnpu_tile_gemm *gemm = &core->issued.gemm;

    return is_tile_gemm(gemm) &&
           (!core->issued.format || is_quantization(&core->issued)) &&
           core->gemm_block[0] && core->gemm_block[1] &&
           core->gemm_blocks_done < count_blocks(core);
}

bool qnpu_tpc_gemm_step(const struct qnpu_tpc *tpc)
{
    struct qnpu_core *core = tpc->core;
    const struct qnpu_tile_gemm *gemm = &core->issued.gemm;
    struct qnpu_product product = {
        .m = gemm->m,
        .n = gemm->n,
        .k = gemm->k,
        .skip_zeros = gemm->flags & QNPU_TILE_GEMM_SKIP_ZEROS,
        .format = core->issued.format,
        .block = core->issued.block,
    };
    struct qnpu_factor *factors = product.factors;
    uint64_t size[3], done = core->gemm_blocks_done;

    memcpy(&product.alpha, &gemm->alpha, sizeof(product.alpha));
    if (!place(tpc, &gemm->a, &product, QNPU_ROLE_A) ||
        !place(tpc, &gemm->b, &product, QNPU_ROLE_B) ||
        !place(tpc, &gemm->c, &product, QNPU_ROLE_C) ||
        (product.format &&
         !place(tpc, &core->issued.scales, &product, QNPU_ROLE_SCALES))) {
        return false;
    }
    if (!qnpu_alpha_is_valid(gemm->alpha, factors[QNPU_ROLE_A].dtype)) {
        return qnpu_tpc_outside(tpc, core->gemm_addr);
    }
    if (!done) {
        qnpu_tally_gemm(tpc, &product);
    }
    if (qnpu_timing_only(tpc->worker->config)) {
        /*
         * Blocks are done only in a corrupt saved state; that GEMM must end
         * too.
         */
        core->gemm_blocks_done = 0;
        return true;
    }
    if (tpc->checker && !done) {
        const struct qnpu_kernel_site site = qnpu_tpc_site(tpc);

        qnpu_checker_issue(&site, &core->issued,
                           qnpu_dtype_size(factors[QNPU_ROLE_C].dtype));
    }
    if (gemm->flags & QNPU_TILE_GEMM_ACCUMULATE) {
        factors[QNPU_ROLE_ADDEND] = factors[QNPU_ROLE_C];
    }
    if (!done && product.m * product.n * qnpu_max(product.k, 1) <= SMALL_WORK) {
        return qnpu_product_run(tpc->worker, &product);
    }
    if (!done) {
        qnpu_product_split(tpc->worker->simd, &product, 1, size);
        memcpy(core->gemm_block, size, sizeof(core->gemm_block));
    }
    take_block(core, &product);
    return qnpu_product_run(tpc->worker, &product);
}

bool qnpu_tpc_gemm(const struct qnpu_tpc *tpc, uint32_t insn)
{
    struct qnpu_core *core = tpc->core;
    const struct qnpu_tile_gemm *gemm = &core->issued.gemm;
    bool quantized = QNPU_FUNCT7(insn) == QNPU_MME_QUANTIZED_GEMM;
    size_t size = quantized ? sizeof(core->issued) : sizeof(*gemm);
    const uint8_t *descriptor;

    core->gemm_addr = core->x[QNPU_RS1(insn)];
    descriptor = qnpu_tpc_readable(tpc, core->gemm_addr, size);
    if (!descriptor) {
        return false;
    }
    core->issued.format = 0;
    memcpy(&core->issued, descriptor, size);
    /*
     * Use only the copy: the source may be in the image, which the guest can
     * change.
     */
    atomic_signal_fence(memory_order_seq_cst);
    if (!is_tile_gemm(gemm) || (quantized && !is_quantization(&core->issued))) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    return !gemm->m || !gemm->n || qnpu_tpc_gemm_step(tpc);
}
