/* SPDX-License-Identifier: MIT */
/* What the backend and its TPC kernels agree on. */
#ifndef GGML_QNPU_KERNELS_ABI_H
#define GGML_QNPU_KERNELS_ABI_H

#include <stdbool.h>
#include <stdint.h>

/*
 * @bits of each code, in the bytes from @start on. The first @run codes take
 * the low bits of as many bytes, the next @run take the bits above, and so on.
 */
typedef struct Field {
    uint8_t bits, start, run;
} Field;

/* What multiplies a block's scale, and its minimum, for each of its groups. */
typedef enum GroupScales {
    GROUPS_NONE,
    GROUPS_SIX_BITS, /* scales and negated minima, packed in 12 bytes */
    GROUPS_INT8,
} GroupScales;

/*
 * A block of ggml's quantised weights. A weight is (code - @middle) * scale, or
 * code * scale + minimum if there are minima. Offsets are in bytes.
 */
typedef struct Format {
    uint16_t weights, bytes;
    uint8_t group; /* the weights that share a scale */
    Field low, high;
    uint8_t middle;
    /* The offsets of two f16 values. A minimum_at of 0 means no minimum. */
    uint8_t scale_at, minimum_at;
    GroupScales groups;
    uint8_t groups_at;
} Format;

enum {
    FORMAT_Q4_0,
    FORMAT_Q4_1,
    FORMAT_Q5_0,
    FORMAT_Q5_1,
    FORMAT_Q8_0,
    FORMAT_Q4_K,
    FORMAT_Q5_K,
    FORMAT_Q6_K,
    FORMAT_COUNT
};

/* clang-format off */
static const Format formats[FORMAT_COUNT] = {
    [FORMAT_Q4_0] = { 32, 18, 32, { 4, 2, 16 }, { 0 }, 8 },
    [FORMAT_Q4_1] = { 32, 20, 32, { 4, 4, 16 }, { 0 }, 8, 0, 2 },
    [FORMAT_Q5_0] = { 32, 22, 32, { 4, 6, 16 }, { 1, 2, 1 }, 16 },
    [FORMAT_Q5_1] = { 32, 24, 32, { 4, 8, 16 }, { 1, 4, 1 }, 16, 0, 2 },
    [FORMAT_Q8_0] = { 32, 34, 32, { 8, 2, 32 }, { 0 }, 128 },
    [FORMAT_Q4_K] = { 256, 144, 32, { 4, 16, 32 }, { 0 }, 8, 0, 2,
                      GROUPS_SIX_BITS, 4 },
    [FORMAT_Q5_K] = { 256, 176, 32, { 4, 48, 32 }, { 1, 16, 32 }, 16, 0, 2,
                      GROUPS_SIX_BITS, 4 },
    [FORMAT_Q6_K] = { 256, 210, 16, { 4, 0, 64 }, { 2, 128, 32 }, 32, 208, 0,
                      GROUPS_INT8, 192 },
};
/* clang-format on */

static inline bool format_has_nibbles(const Format *format)
{
    return format->low.bits + format->high.bits == 4;
}

/* The first PART_VALUES of them are a matrix as the MME takes it. */
typedef enum Part {
    PART_CODES,
    PART_SCALES,
    PART_OFFSETS, /* what a group adds to code times scale */
    PART_VALUES,
} Part;

/*
 * unpack.c and pack.c. Their tensors have the dimensions: within a block,
 * block, row, and two more. An instance takes BLOCK_LANES blocks along one of
 * the middle two; the other is the second dimension of the index space.
 */
#define BLOCK_LANES 256

enum {
    BLOCKS_ARG_FORMAT,
    BLOCKS_ARG_ALONG_ROWS,
    BLOCKS_ARG_PART,
    BLOCKS_ARG_COUNT
};

/* experts.c. An instance computes this many outputs of one expert. */
#define EXPERT_COLUMNS 512

enum {
    EXPERTS_INPUT,   /* [tokens, used, K] */
    EXPERTS_CHOICES, /* [tokens * used] */
    EXPERTS_WEIGHTS, /* [experts, N, K], or their codes */
    EXPERTS_SCALES,  /* if there is a format */
};

enum {
    EXPERTS_ARG_GROUP, /* zero for floats */
    EXPERTS_ARG_NIBBLES,
    EXPERTS_ARG_COUNT
};

#endif
