/* SPDX-License-Identifier: MIT */
/* As abi.h, for the kernels that follow indices or that produce them. */
#ifndef LIBACCEL_KERNELS_INDEX_ABI_H
#define LIBACCEL_KERNELS_INDEX_ABI_H

/* The lanes of a tile of indices, or of the rows that they name. */
#define INDEXED_TILE 8192
#define SEARCH_TILE 4096

/*
 * indexed and search: one instance for each (tile of the rows, block of
 * batches, three more dimensions of batches). If INDEXED_ARG_DIM is 0, a row is
 * one element, and the dimension of columns is left out.
 */
enum {
    INDEXED_TABLE,   /* [columns, rows, batches...] */
    INDEXED_INDICES, /* [entries, batches...]; for a search, the result */
    INDEXED_ROWS,    /* [columns, entries, batches...] */
};
enum {
    INDEXED_ARG_DIM,
    INDEXED_ARG_WIDE,
    /* The size of a tile. */
    INDEXED_ARG_COLUMNS,
    INDEXED_ARG_ENTRIES,
    INDEXED_ARG_BATCHES,
    /* A tile's rows are entries, not batches, since batches are adjacent. */
    INDEXED_ARG_ACROSS,
    INDEXED_ARG_ACTION, /* an enum qnpu_index_op */
    INDEXED_ARG_BOUNDS, /* an enum qnpu_index_bounds */
    INDEXED_ARG_OP,     /* an enum qnpu_tile_binary */
    INDEXED_ARG_RIGHT,  /* a search goes past equal elements */
};

/* embedding_bag: one instance for each (BAG_COLUMNS columns, BAG_BLOCK bags).
 */
#define BAG_COLUMNS 1024
#define BAG_BLOCK 32
enum {
    BAG_TABLE,   /* [columns, rows] */
    BAG_INDICES, /* [count] */
    BAG_OFFSETS, /* [bags] */
    BAG_WEIGHTS, /* [count] */
    BAG_OUTPUT,  /* [columns, bags] */
};
enum {
    BAG_ARG_MAX,
    BAG_ARG_MEAN,
    BAG_ARG_WEIGHTED,
    BAG_ARG_PADDING, /* an index to leave out, plus one; or zero */
};

/*
 * sort and top_k are row kernels whose result is the first indices of the
 * sorted row. sort has one instance for each (SORT_RUN elements, block of rows,
 * three more dimensions of rows). Its first launch sorts runs of that length.
 * Each later one merges pairs of runs, until one is left. reverse is
 * launched like the first.
 */
#define SORT_RUN 8192
enum {
    SORT_INPUT,
    SORT_OUTPUT,
    /* [length, rows, keys or positions, even or odd launch] */
    SORT_SCRATCH,
};
enum {
    SORT_ARG_DESCENDING,
    SORT_ARG_ROWS,
    SORT_ARG_LAUNCH,
};

/* The most indices that top_k gives. sort gives any number. */
#define TOP_K_MAX 4096

/* compact has one instance. */
enum {
    COMPACT_MASK,
    COMPACT_OUTPUT
};

#endif
