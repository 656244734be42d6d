/* SPDX-License-Identifier: MIT */
/*
 * softmax(Q K^T / sqrt(D)) V for one head. An instance takes ROWS queries and
 * walks the keys in blocks, so the scores never leave local memory.
 */
#include <assert.h>
#include <math.h>
#include <tpc/tpc.h>

#define ROWS 16
#define KEYS 128
#define WIDEST 256

enum {
    Q,
    K,
    V,
    OUT
};

struct row {
    /* The running maximum of the scores, and the sum of exp(score - max). */
    float max, sum;
    float out[WIDEST];
};

/* The rows of a matrix are its dimension 1, and the columns its dimension 0. */
static struct qnpu_block rows_from(unsigned tensor, long first)
{
    return (struct qnpu_block){ tensor, .row = 1, .column = 0,
                                .at = { 0, first } };
}

static void issue_scores(float *scores, long query, long queries, long key)
{
    struct qnpu_tile_gemm gemm = {
        .m = queries,
        .n = tpc_min(tpc_size(K, 1) - key, KEYS),
        .k = tpc_size(K, 0),
        .alpha = tpc_float_bits(1 / sqrtf(tpc_size(K, 0))),
        .a = rows_from(Q, query),
        .b = { K, .row = 0, .column = 1, .at = { 0, key } }, /* transposed */
        .c = tpc_local_block(scores, KEYS),
    };

    tpc_mme_issue(&gemm);
}

/* Turns scores into weights, and rescales the sums to the new largest score. */
static void weigh(struct row *row, float *scores, long keys)
{
    float max = fmaxf(row->max, tile_reduce_max(scores, keys));
    float shrink = expf(row->max - max);

    tile_sub_s(scores, scores, max, keys);
    tile_exp(scores, scores, keys);
    tile_mul_s(row->out, row->out, shrink, tpc_size(V, 0));
    row->sum = row->sum * shrink + tile_reduce_sum(scores, keys);
    row->max = max;
}

static void issue_values(struct row *rows, const float *weights, long queries,
                         long key, long keys)
{
    struct qnpu_tile_gemm gemm = {
        .m = queries,
        .n = tpc_size(V, 0),
        .k = keys,
        .alpha = tpc_float_bits(1),
        .flags = QNPU_TILE_GEMM_ACCUMULATE,
        .a = tpc_local_block(weights, KEYS),
        .b = rows_from(V, key),
        .c = tpc_local_block(rows->out, sizeof(*rows) / sizeof(float)),
    };

    tpc_mme_issue(&gemm);
}

void tpc_main(long block, long i1, long i2, long i3, long i4)
{
    long query = block * ROWS, queries = tpc_min(tpc_size(Q, 1) - query, ROWS);
    long all_keys = tpc_size(K, 1), width = tpc_size(V, 0);
    float scores[2][ROWS * KEYS];
    struct row rows[ROWS];

    assert(width <= WIDEST && all_keys > 0);
    for (long r = 0; r < queries; r++) {
        rows[r] = (struct row){ .max = -INFINITY };
    }

    issue_scores(scores[0], query, queries, 0);
    for (long key = 0, now = 0; key < all_keys; key += KEYS, now = !now) {
        long keys = tpc_min(all_keys - key, KEYS);

        tpc_mme_wait();
        /* The MME computes the next scores during this block's softmax. */
        if (key + KEYS < all_keys) {
            issue_scores(scores[!now], query, queries, key + KEYS);
        }
        for (long r = 0; r < queries; r++) {
            weigh(&rows[r], &scores[now][r * KEYS], keys);
        }
        issue_values(rows, scores[now], queries, key, keys);
    }
    tpc_mme_wait();

    for (long r = 0; r < queries; r++) {
        const long at[QNPU_DIMS] = { 0, query + r };

        tile_div_s(rows[r].out, rows[r].out, rows[r].sum, width);
        tile_store(rows[r].out, OUT, at, width);
    }
}
