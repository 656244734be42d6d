/* SPDX-License-Identifier: MIT */
/* Some blocks of one group's product. The MME reads both factors in place. */
#include "abi.h"
#include "wide_index.h"

#define DEPTH 1024
/* A power of two would put all rows in the same sets of the host's cache. */
#define STRIDE (GROUPED_LANES + 16)

_Static_assert(GROUPED_ROWS *GROUPED_LANES *DEPTH <= QNPU_TILE_GEMM_MAX_WORK,
               "a block is one GEMM");

struct range {
    long start, end;
};

/* The group after the last one ends at @size. */
static struct range find_group(long group, long size)
{
    long end =
        group < tpc_size(GROUPED_ENDS, 0)
            ? tpc_check_index(load_index(GROUPED_ENDS, group, 0), size + 1)
            : size;
    long start =
        group ? tpc_check_index(load_index(GROUPED_ENDS, group - 1, 0), end + 1)
              : 0;

    return (struct range){ start, end };
}

static void multiply(struct qnpu_tile_gemm *gemm, struct range terms)
{
    long first = terms.start;

    gemm->flags = 0;
    do {
        gemm->k = tpc_min(terms.end - first, DEPTH);
        gemm->a.at[0] = gemm->b.at[1] = first;
        tpc_mme_issue(gemm);
        gemm->flags = QNPU_TILE_GEMM_ACCUMULATE;
        first += DEPTH;
    } while (first < terms.end);
    tpc_mme_wait();
}

void tpc_main(long column_block, long row_block, long group, long i3, long i4)
{
    _Alignas(64) float sums[GROUPED_ROWS][STRIDE];
    bool by_terms = tpc_arg(GROUPED_ARG_TERMS),
         wide = tpc_arg(GROUPED_ARG_WIDE);
    long width = GROUPED_LANES >> wide, column = column_block * width;
    long step = (long)tpc_launch()->grid[1] * GROUPED_ROWS;
    struct range terms = { 0, tpc_size(GROUPED_A, 0) };
    struct range rows = { 0, tpc_size(GROUPED_A, 1) };
    struct qnpu_tile_gemm gemm = {
        .n = tpc_min(tpc_size(GROUPED_B, 0) - column, width),
        .alpha = tpc_float_bits(1),
        .a = { .tensor = GROUPED_A, .row = 1 },
        .b = { .tensor = GROUPED_B,
               .row = 1,
               .at = { column, 0, by_terms ? 0 : group } },
        .c = tpc_local_block(sums[0], STRIDE),
    };

    gemm.c.column <<= wide;
    if (by_terms) {
        terms = find_group(group, terms.end);
    } else {
        rows = find_group(group, rows.end);
        terms.end = group < tpc_size(GROUPED_ENDS, 0) ? terms.end : 0;
    }
    for (long first = rows.start + row_block * GROUPED_ROWS; first < rows.end;
         first += step) {
        gemm.m = tpc_min(rows.end - first, GROUPED_ROWS);
        gemm.a.at[1] = first;
        multiply(&gemm, terms);
        for (long r = 0; r < gemm.m; r++) {
            const long at[QNPU_DIMS] = { column, first + r,
                                         by_terms ? group : 0 };

            tile_store_rows(0, 1, sums[r], GROUPED_OUTPUT, at,
                            ((struct tile_shape){ 1, gemm.n, wide }));
        }
    }
}
