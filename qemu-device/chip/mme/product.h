/* SPDX-License-Identifier: MIT */
/* One bounded matrix product: a block of a GEMM packet, or a kernel's GEMM. */
#ifndef QNPU_PRODUCT_H
#define QNPU_PRODUCT_H

#include "mme.h"

#define QNPU_ONE_AS_F32 0x3f800000
#define QNPU_CACHE_LINE 64

/* The first QNPU_GEMM_OPERANDS are in the order of the packets. */
enum qnpu_role {
    QNPU_ROLE_A,
    QNPU_ROLE_B,
    QNPU_ROLE_C,
    QNPU_ROLE_BIAS,
    QNPU_ROLE_ADDEND,
    QNPU_ROLE_SCALES,
    QNPU_ROLE_CARRY,
    QNPU_ROLE_COUNT
};

/* Absent if @dtype is zero. It lies at @data, or at @addr if that is NULL. */
struct qnpu_factor {
    enum qnpu_dtype dtype;
    uint8_t *data;
    uint64_t addr;
    /* From column to column, and from row to row. */
    uint64_t stride[2];
};

/* As a QnpuGemm. Only k may be zero, and then A and B are not touched. */
struct qnpu_product {
    uint64_t m, n, k;
    float alpha;
    /* As in a QnpuQuantization. */
    enum qnpu_weight_format format;
    uint64_t block, phase;
    struct qnpu_factor factors[QNPU_ROLE_COUNT];
};

static inline enum qnpu_dtype qnpu_sum_dtype(enum qnpu_dtype input)
{
    return input == QNPU_I8 ? QNPU_I32 : QNPU_F32;
}

/* Moves the origin of @factor to its element (@row, @column). */
static inline void qnpu_factor_advance(struct qnpu_factor *factor, uint64_t row,
                                       uint64_t column)
{
    uint64_t offset = row * factor->stride[1] + column * factor->stride[0];

    factor->addr += offset;
    if (factor->data) {
        factor->data += offset;
    }
}

/*
 * The bounce buffer has room for a piece of A and of B, and a smaller one for
 * each other role. That of QNPU_ROLE_COUNT, and of a factor that is absent or
 * has data, is left to the caller of qnpu_product_run().
 */
#define QNPU_INPUT_ROOM QNPU_MIB
#define QNPU_OUTPUT_ROOM (256 * QNPU_KIB)
uint8_t *qnpu_product_room(struct qnpu_worker *worker, unsigned role);

/* Whether a packet may give @dtype to a factor of floats, or of @integers. */
bool qnpu_role_takes(unsigned role, unsigned dtype, bool integers);
/* The rows of the factor in @role, were the product to have @m and @k. */
uint64_t qnpu_product_rows(const struct qnpu_product *product, unsigned role,
                           uint64_t m, uint64_t k);
/* In nanoseconds; saturates. */
uint64_t qnpu_product_estimate(uint64_t m, uint64_t n, uint64_t k);
/* Narrows @product to the part of at most @size that starts at @at: m, n, k. */
void qnpu_product_narrow(struct qnpu_product *product, const uint64_t at[3],
                         const uint64_t size[3]);
/* Makes it one part of a cut K, with the sums so far kept densely at @sums. */
void qnpu_product_chain(struct qnpu_product *product, void *sums, bool first,
                        bool last);
/*
 * The m, n and k of blocks that each take a few milliseconds at most. Where k
 * is less than the product's, m * n is at most QNPU_GEMM_MAX_CARRY.
 */
void qnpu_product_cut(const QnpuSimd *simd, const struct qnpu_product *product,
                      unsigned workers, uint64_t size[3]);
/* Whether blocks of @size, from any release, suit a product of depth @k. */
bool qnpu_product_takes_cut(const uint64_t size[3], uint64_t k);
/* Gives the same bits wherever the operands lie. May change @product. */
bool qnpu_product_run(struct qnpu_worker *worker, struct qnpu_product *product);

#endif
