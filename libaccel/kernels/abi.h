/* SPDX-License-Identifier: MIT */
/*
 * The tensors and arguments of the library's kernels, shared by each kernel and
 * the lowering that launches it. Sizes are listed innermost first.
 */
#ifndef LIBACCEL_KERNELS_ABI_H
#define LIBACCEL_KERNELS_ABI_H

/*
 * Row kernels work on the lines of ROW_INPUT, which run along dimension 0. Only
 * norm has a weight, and only layer norm a bias.
 */
enum {
    ROW_INPUT,
    ROW_OUTPUT,
    ROW_WEIGHT,
    ROW_BIAS
};

/*
 * An instance takes a block of BLOCK_ARG_LINES lines, and holds up to
 * BLOCK_LANES lanes of it at once. Only a block of at most BLOCK_LEAST_COLUMNS
 * lines may be too large for that.
 */
#define BLOCK_LANES 16384
#define BLOCK_MOST_LINES 1024
#define BLOCK_LEAST_COLUMNS 32
enum {
    BLOCK_ARG_LINES,
    BLOCK_ARG_COLUMNS, /* a line is a column of the tile */
    NORM_ARG_EPSILON
};

/* rope: one instance for each (token, batch). */
enum {
    ROPE_INPUT,       /* [pairs, 2, heads, tokens, batch] */
    ROPE_OUTPUT,      /* likewise */
    ROPE_POSITIONS,   /* [tokens, batch] */
    ROPE_FREQUENCIES, /* [pairs] */
};

/*
 * attention: one instance for each (block of rows, group, batch). The rows of a
 * group are its (token, head) pairs, so that they share each read of K and V.
 */
enum {
    ATTENTION_Q,      /* [D, heads, T, batch] */
    ATTENTION_K,      /* [D, groups, S, batch] */
    ATTENTION_V,      /* [E, groups, S, batch] */
    ATTENTION_OUTPUT, /* [E, heads, T, batch] */
    ATTENTION_MASK,   /* [S, T, heads, batch], if there is one */
};

/*
 * In paged attention, the blocks of all sequences are consecutive, with one
 * spare block for each sequence, and there is no batch. Q holds the tokens of
 * all sequences, K and V are [D, groups, page size, pages], and there is no
 * mask.
 */
enum {
    ATTENTION_PAGE_TABLE =
        ATTENTION_MASK, /* [pages of a sequence, sequences] */
    ATTENTION_STARTS,   /* [sequences + 1] */
    ATTENTION_LENGTHS,  /* [sequences] */
};

enum {
    ATTENTION_ARG_SCALE,
    ATTENTION_ARG_CAUSAL, /* an enum attention_causality */
    ATTENTION_ARG_ROWS,
    ATTENTION_ARG_PAGED,
    /*
     * No key is hidden: the mask is only added. So results are NaN exactly
     * where two products with a softmax between them would give NaN.
     */
    ATTENTION_ARG_LITERAL,
};

enum attention_causality {
    ATTENTION_SEES_ALL,
    /* The last query sees the last key. */
    ATTENTION_LOWER_RIGHT,
    /* The first query sees only the first key. */
    ATTENTION_UPPER_LEFT,
};

#define ATTENTION_MAX_HEAD_SIZE 1024
#define ATTENTION_MAX_ROWS 64
/* Lanes for the queries and results of one block: rows * (D + E). */
#define ATTENTION_ROW_LANES 24576

/*
 * grouped_matmul: one instance for each (block of columns, first block of rows,
 * group). If the rows are grouped, one more group has those after the last.
 */
enum {
    GROUPED_A,      /* [K, M] */
    GROUPED_B,      /* [N, K, groups], or [N, K] if the terms are grouped */
    GROUPED_ENDS,   /* [groups] */
    GROUPED_OUTPUT, /* [N, M], or [N, M, groups] if the terms are grouped */
};
enum {
    GROUPED_ARG_TERMS,
    GROUPED_ARG_WIDE
};
/* A block's rows, and the 32-bit lanes in each. */
#define GROUPED_ROWS 192
#define GROUPED_LANES 256

/*
 * scan: one instance for each (group of lines, three more dimensions of lines).
 */
#define SCAN_TILE 4096
enum {
    SCAN_INPUT, /* [length, lines...] */
    SCAN_OUTPUT,
};
enum {
    SCAN_ARG_CODE, /* the instruction's funct7 */
    SCAN_ARG_WIDE,
    SCAN_ARG_IDENTITY, /* the first carry */
    SCAN_ARG_LINES,    /* in a group; at most SCAN_TILE */
};

/*
 * pool: one instance for each (row of the output, group of channels, image).
 * Column x of the input is at any phase and step for which x = phase + step *
 * stride, so that one load takes the same tap of many windows.
 */
#define POOL_TILE 2048
enum {
    POOL_INPUT,  /* [channels, phases, steps, height, images] */
    POOL_OUTPUT, /* [channels, width, height, images] */
};
enum {
    POOL_ARG_OP, /* an enum qnpu_tile_binary */
    POOL_ARG_IDENTITY,
    POOL_ARG_FINISH,
    POOL_ARG_WIDE,
    POOL_ARG_PLANAR,   /* the rows of a tile run along x */
    POOL_ARG_CHANNELS, /* in a group; at most POOL_TILE */
    POOL_ARG_WIDTH,    /* of the input */
    /* Each of these is for x, and the next for y. */
    POOL_ARG_WINDOW,
    POOL_ARG_STRIDE = POOL_ARG_WINDOW + 2,
    POOL_ARG_DILATION = POOL_ARG_STRIDE + 2,
    POOL_ARG_PAD = POOL_ARG_DILATION + 2,
};
enum pool_finish {
    POOL_AS_IS,
    POOL_MEAN,
    POOL_MEAN_WITH_PADDING,
    POOL_POSITION,
};

/*
 * resample: one instance for each (block of the output's rows, block of
 * columns, batch). If it is transposed, there is one block of rows.
 */
#define RESAMPLE_TILE 2048
enum {
    RESAMPLE_OUTPUT, /* [columns, rows, batches] */
    RESAMPLE_INPUT,
    RESAMPLE_INDICES, /* [sums, taps] */
    RESAMPLE_WEIGHTS, /* likewise, if there are any */
};
enum {
    /* The size of a tile. */
    RESAMPLE_ARG_ROWS,
    RESAMPLE_ARG_COLUMNS,
    RESAMPLE_ARG_TRANSPOSED,
};

/* combine: one instance for each COMBINE_BYTES of lanes. */
#define COMBINE_BYTES 65536
enum {
    COMBINE_OWN,
    COMBINE_OTHERS, /* [lanes, parts] */
    COMBINE_OUTPUT,
};
enum {
    COMBINE_ARG_OP,
    COMBINE_ARG_POSITION, /* how many peers' parts precede this rank's */
    COMBINE_ARG_DIVISOR,
};
enum combine_op {
    COMBINE_SUM,
    COMBINE_PRODUCT,
    COMBINE_MIN,
    COMBINE_MAX
};

/* random: one instance for each RANDOM_CHUNK elements. */
#define RANDOM_CHUNK 2048
enum {
    RANDOM_KEY,
    RANDOM_OUTPUT
};
enum {
    RANDOM_ARG_KIND
};
enum random_kind {
    RANDOM_UNIFORM,
    RANDOM_NORMAL,
    RANDOM_BITS_32,
    RANDOM_BITS_64
};

#endif
