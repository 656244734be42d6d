/* SPDX-License-Identifier: MIT */
/*
 * Tracks a kernel's accesses to its tensors, and finds its races with the MME.
 */
#include "checker.h"

#include <string.h>

#define OVERLAP_BUDGET 65536

static struct qnpu_footprint part_of(const struct qnpu_tensor *tensor,
                                     const __le64 at[QNPU_DIMS],
                                     const __le64 size[QNPU_DIMS])
{
    struct qnpu_view view = tensor->view;

    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        view.addr += at[dim] * view.stride[dim];
    }
    return qnpu_footprint(&view, size, qnpu_dtype_size(tensor->dtype));
}

void qnpu_checker_tensor(const struct qnpu_kernel_site *site,
                         const struct qnpu_tensor *tensor,
                         const __le64 at[QNPU_DIMS],
                         const __le64 size[QNPU_DIMS], bool write)
{
    struct qnpu_box *box =
        &site->checker->boxes[tensor - site->launch->tensors][write];
    struct qnpu_footprint bytes = part_of(tensor, at, size);

    qnpu_checker_touch(site->worker, site->checker, &bytes,
                       write ? QNPU_USE_WRITE : 0, site->pc);
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        box->first[dim] =
            box->end[dim] ? qnpu_min(box->first[dim], at[dim]) : at[dim];
        box->end[dim] = qnpu_max(box->end[dim], at[dim] + size[dim]);
    }
}

bool qnpu_checker_end_launch(struct qnpu_worker *worker,
                             struct qnpu_checker *checker,
                             const struct qnpu_launch *launch)
{
    for (unsigned i = 0; i < 2 * launch->tensor_count; i++) {
        struct qnpu_box *box = &checker->boxes[i / 2][i % 2];
        struct qnpu_access access = { .use = i % 2 ? QNPU_USE_WRITE : 0 };
        __le64 at[QNPU_DIMS], size[QNPU_DIMS];

        if (!box->end[0]) {
            continue;
        }
        for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
            at[dim] = box->first[dim];
            size[dim] = box->end[dim] - box->first[dim];
        }
        memset(box, 0, sizeof(*box));
        access.bytes = part_of(&launch->tensors[i / 2], at, size);
        if (!qnpu_checker_access(worker, checker, access)) {
            return false;
        }
    }
    return true;
}

static void note_block(const struct qnpu_kernel_site *site,
                       const struct qnpu_block *block, uint64_t rows,
                       uint64_t columns, unsigned lane, unsigned use)
{
    struct qnpu_checker *checker = site->checker;
    __le64 size[QNPU_DIMS] = { 1, 1, 1, 1, 1 };

    if (!rows || !columns) {
        return;
    }
    if (block->tensor != QNPU_BLOCK_LOCAL) {
        size[block->row] = rows;
        size[block->column] = columns;
        qnpu_checker_tensor(site, &site->launch->tensors[block->tensor],
                            block->at, size, false);
    } else if (checker->in_flight_count < QNPU_COUNT(checker->in_flight)) {
        const struct qnpu_view view = { block->local,
                                        { block->column, block->row } };

        size[0] = columns;
        size[1] = rows;
        checker->in_flight[checker->in_flight_count++] = (struct qnpu_access){
            .bytes = qnpu_footprint(&view, size, lane),
            .use = use,
            .packet = site->pc,
        };
    }
}

/* The TPC has already validated the GEMM's blocks. */
void qnpu_checker_issue(const struct qnpu_kernel_site *site,
                        const struct qnpu_tile_quantized_gemm *issued,
                        unsigned sum_size)
{
    const struct qnpu_tile_gemm *gemm = &issued->gemm;

    if (issued->format) {
        note_block(site, &issued->scales,
                   qnpu_div_round_up(gemm->k, issued->block), gemm->n,
                   QNPU_LANE, 0);
    }
    note_block(site, &gemm->a, gemm->m, gemm->k, QNPU_LANE, 0);
    note_block(site, &gemm->b, qnpu_weight_bytes(issued->format, gemm->k),
               gemm->n, QNPU_LANE, 0);
    note_block(site, &gemm->c, gemm->m, gemm->n, sum_size, QNPU_USE_WRITE);
}

bool qnpu_checker_tile(struct qnpu_worker *worker,
                       const struct qnpu_checker *checker, uint64_t addr,
                       uint64_t size, bool write)
{
    const struct qnpu_footprint tile = qnpu_footprint_range(addr, size);
    uint64_t budget = OVERLAP_BUDGET;

    for (unsigned i = 0; i < checker->in_flight_count; i++) {
        const struct qnpu_access *block = &checker->in_flight[i];

        if ((write || block->use & QNPU_USE_WRITE) &&
            qnpu_footprints_overlap(&tile, &block->bytes, &budget, &addr)) {
            return qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_TPC_RACE, addr,
                                 block->packet);
        }
    }
    worker->work += OVERLAP_BUDGET - budget;
    return true;
}
