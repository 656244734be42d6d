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
    /* These two always have their @data. */
    QNPU_ROLE_CARRY,
    QNPU_ROLE_PRIOR,
    QNPU_ROLE_COUNT
};

/* Absent if @dtype is zero. It is at @data, or at @addr if @data is NULL. */
struct qnpu_factor {
    enum qnpu_dtype dtype;
    uint8_t *data;
    uint64_t addr;
    /* The strides between columns and between rows. */
    uint64_t stride[2];
};

/* Like a QnpuGemm. Only k may be zero, and then A and B are not accessed. */
struct qnpu_product {
    uint64_t m, n, k;
    float alpha;
    bool skip_zeros;
    /* As in a QnpuQuantization. */
    enum qnpu_weight_format format;
    uint64_t block, phase;
    struct qnpu_factor factors[QNPU_ROLE_COUNT];
};

/* The bytes in one sum of a product whose A has the type @a. */
static inline unsigned qnpu_sum_size(enum qnpu_dtype a)
{
    return qnpu_dtype_size(qnpu_sum_dtype(a));
}

/* Only sums in f32 can be scaled. @alpha is the bits of an f32. */
static inline bool qnpu_alpha_is_valid(uint32_t alpha, enum qnpu_dtype a)
{
    return alpha == QNPU_ONE_AS_F32 || qnpu_sum_dtype(a) == QNPU_F32;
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
 * The bounce buffer has an area for a piece of A, one for B, and a smaller one
 * for each other role. The caller of qnpu_product_run() may use the area of
 * QNPU_ROLE_PRIOR, and that of a factor that is absent or has @data.
 */
#define QNPU_INPUT_ROOM QNPU_MIB
#define QNPU_OUTPUT_ROOM (256 * QNPU_KIB)
uint8_t *qnpu_product_room(struct qnpu_worker *worker, unsigned role);

/* Whether @dtype is valid for @role in a product whose A has the type @a. */
bool qnpu_role_takes(unsigned role, unsigned dtype, unsigned a);
/* How many rows the factor in @role would have if the sizes were @m and @k. */
uint64_t qnpu_product_rows(const struct qnpu_product *product, unsigned role,
                           uint64_t m, uint64_t k);
/* The estimated work in nanoseconds; saturates. */
uint64_t qnpu_product_estimate(uint64_t m, uint64_t n, uint64_t k);
/* Narrows @product to the part of at most @size that starts at @at: m, n, k. */
void qnpu_product_narrow(struct qnpu_product *product, const uint64_t at[3],
                         const uint64_t size[3]);
/*
 * Makes it one part of a split K, with the partial sums packed at @sums. They
 * enter in @role, which is QNPU_ROLE_CARRY or QNPU_ROLE_PRIOR; see QnpuGemm.
 */
void qnpu_product_chain(struct qnpu_product *product, unsigned role, void *sums,
                        bool first, bool last);
/*
 * Chooses the m, n and k of blocks that each take a few milliseconds at most.
 * If k is less than the product's, m * n sums fit in QNPU_GEMM_MAX_CARRY lanes.
 */
void qnpu_product_split(const QnpuSimd *simd,
                        const struct qnpu_product *product, unsigned workers,
                        uint64_t size[3]);
/*
 * Whether blocks of @size, which any release may have chosen, are valid for a
 * product of depth @k.
 */
bool qnpu_product_split_is_valid(const uint64_t size[3], uint64_t k);
/*
 * The result is the same bits wherever the operands are. May change @product.
 */
bool qnpu_product_run(struct qnpu_worker *worker, struct qnpu_product *product);

#endif
