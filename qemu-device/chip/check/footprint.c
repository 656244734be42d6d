/* SPDX-License-Identifier: MIT */
/* The set of bytes that a strided operand covers. */
#include "footprint.h"

struct qnpu_footprint qnpu_footprint_range(uint64_t addr, uint64_t size)
{
    return (
        struct qnpu_footprint){ .addr = addr, .run = size, .extent = { size } };
}

struct qnpu_footprint qnpu_footprint(const struct qnpu_view *view,
                                     const __le64 size[QNPU_DIMS], uint64_t run)
{
    struct qnpu_footprint result = qnpu_footprint_range(view->addr, run);
    unsigned left = (1U << QNPU_DIMS) - 1;

    while (left) {
        unsigned dim = __builtin_ctz(left), rank = result.rank;

        for (unsigned other = dim; other < QNPU_DIMS; other++) {
            if (left >> other & 1 && view->stride[other] < view->stride[dim]) {
                dim = other;
            }
        }
        left &= ~(1U << dim);

        uint64_t reach = (size[dim] - 1) * view->stride[dim];

        if (rank == 0 && view->stride[dim] <= result.run) {
            result.extent[0] = result.run += reach;
        } else if (reach) {
            result.size[rank] = size[dim];
            result.stride[rank] = view->stride[dim];
            result.extent[++result.rank] = result.extent[rank] + reach;
        }
    }
    return result;
}

/* The inner @rank dimensions of a footprint, moved to @addr. */
struct part {
    const struct qnpu_footprint *of;
    uint64_t addr;
    unsigned rank;
};

static uint64_t end_of(struct part part)
{
    return part.addr + part.of->extent[part.rank];
}

static uint64_t outer_stride(struct part part)
{
    return part.rank ? part.of->stride[part.rank - 1] : 0;
}

/*
 * Splits the coarser part into pieces, and tests each piece that lies in the
 * range of the other part.
 */
static bool parts_overlap(struct part a, struct part b, uint64_t *budget,
                          uint64_t *addr)
{
    if (!*budget) {
        return false;
    }
    --*budget;
    if (end_of(a) <= b.addr || end_of(b) <= a.addr) {
        return false;
    }
    if (outer_stride(a) < outer_stride(b)) {
        return parts_overlap(b, a, budget, addr);
    }
    if (!a.rank) {
        *addr = qnpu_max(a.addr, b.addr);
        return true;
    }

    struct part piece = { a.of, a.addr, a.rank - 1 };
    uint64_t stride = outer_stride(a);
    uint64_t i =
        end_of(piece) <= b.addr ? (b.addr - end_of(piece)) / stride + 1 : 0;

    for (piece.addr += i * stride;
         i < a.of->size[piece.rank] && piece.addr < end_of(b) && *budget;
         i++, piece.addr += stride) {
        if (parts_overlap(piece, b, budget, addr)) {
            return true;
        }
    }
    return false;
}

bool qnpu_footprints_overlap(const struct qnpu_footprint *a,
                             const struct qnpu_footprint *b, uint64_t *budget,
                             uint64_t *addr)
{
    return parts_overlap((struct part){ a, a->addr, a->rank },
                         (struct part){ b, b->addr, b->rank }, budget, addr);
}

uint64_t qnpu_footprint_runs(const struct qnpu_footprint *footprint)
{
    uint64_t runs = 1;

    for (unsigned dim = 0; dim < footprint->rank; dim++) {
        runs = qnpu_mul_sat(runs, footprint->size[dim]);
    }
    return runs;
}

uint64_t qnpu_footprint_run_addr(const struct qnpu_footprint *footprint,
                                 uint64_t index)
{
    uint64_t addr = footprint->addr;

    for (unsigned dim = 0; dim < footprint->rank; dim++) {
        addr += qnpu_take_digit(&index, footprint->size[dim]) *
                footprint->stride[dim];
    }
    return addr;
}
