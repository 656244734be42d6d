/* SPDX-License-Identifier: MIT */
/*
 * Attention for one block of rows. It walks the keys a block at a time with a
 * running softmax, so the scores never leave local memory. No branch depends on
 * a score, so the modelled time does not either. It does skip the keys that a
 * mask hides at the end of a block, such as the padding of a cache.
 */
#include <float.h>
#include <math.h>

#include "tpc/tpc.h"

#include "abi.h"

/* Fixed, so that a row's sums do not depend on the rows beside it. */
#define KEYS 512
/* A power of two would put all rows in the same sets of the host's cache. */
#define SCORE_STRIDE (KEYS + 16)
/*
 * Masked keys are skipped in multiples of this, to keep the MME's vectors full.
 */
#define SKIP_UNIT 16

struct query {
    long token, head;
    /* The query sees the keys before this one. */
    long key_end;
    /* The running maximum of the scores, and the sum of exp(score - max). */
    float max, sum;
};

struct block {
    long group, sequence;
    /* Where the sequence's queries lie in Q. */
    long batch, first_token, tokens;
    long keys;
    long rows;
    long key_size, value_size;
    float *q, *result;
    struct query queries[ATTENTION_MAX_ROWS];
};

static bool is_paged(void)
{
    return tpc_arg(ATTENTION_ARG_PAGED);
}

static bool is_masked(void)
{
    return tpc_launch()->tensor_count == ATTENTION_MASK + 1;
}

static long share(void)
{
    return tpc_size(ATTENTION_Q, 1) / tpc_size(ATTENTION_K, 1);
}

/*
 * This leaves each sequence room for its blocks, the short last one included.
 */
static long first_block(long sequence)
{
    return tpc_load_int(ATTENTION_STARTS, sequence) * share() /
               tpc_arg(ATTENTION_ARG_ROWS) +
           sequence;
}

/* The last sequence that starts at or before a block. */
static long owner_of(long row_block)
{
    /* Its index is below the block's by at most the number of full blocks. */
    long full =
        tpc_size(ATTENTION_Q, 2) * share() / tpc_arg(ATTENTION_ARG_ROWS);
    long low = row_block - tpc_min(full, row_block);
    long high = tpc_min(tpc_size(ATTENTION_LENGTHS, 0), row_block + 1);

    while (high - low > 1) {
        long middle = (low + high) / 2;

        *(first_block(middle) <= row_block ? &low : &high) = middle;
    }
    return low;
}

static void find_sequence(struct block *block, long sequence)
{
    block->sequence = block->batch = sequence;
    block->first_token = 0;
    block->tokens = tpc_size(ATTENTION_Q, 2);
    block->keys = tpc_size(ATTENTION_K, 2);
    if (is_paged()) {
        long capacity = block->keys * tpc_size(ATTENTION_PAGE_TABLE, 0);
        long end = tpc_check_index(tpc_load_int(ATTENTION_STARTS, sequence + 1),
                                   block->tokens + 1);

        block->batch = 0;
        block->first_token =
            tpc_check_index(tpc_load_int(ATTENTION_STARTS, sequence), end + 1);
        block->tokens = end - block->first_token;
        block->keys = tpc_check_index(tpc_load_int(ATTENTION_LENGTHS, sequence),
                                      capacity + 1);
    }
}

/*
 * Points @part at a key, and returns how many of @wanted are contiguous there.
 */
static long find_keys(const struct block *block, struct qnpu_block *part,
                      long key, long wanted)
{
    long page_size = tpc_size(ATTENTION_K, 2);
    const long at[QNPU_DIMS] = { key / page_size, block->sequence };
    int32_t page = block->batch;

    if (is_paged()) {
        tile_load(&page, ATTENTION_PAGE_TABLE, at, 1);
    }
    part->at[2] = key % page_size;
    part->at[3] = tpc_check_index(page, tpc_size(ATTENTION_K, 3));
    return tpc_min(wanted, page_size - key % page_size);
}

static void load_queries(struct block *block, long first_row)
{
    long heads = share(), tokens = block->tokens, keys = block->keys;

    block->rows =
        tpc_min(tokens * heads - first_row, tpc_arg(ATTENTION_ARG_ROWS));
    for (long r = 0; r < block->rows; r++) {
        long token = (first_row + r) / heads;
        long head = block->group * heads + (first_row + r) % heads;
        const long at[QNPU_DIMS] = { 0, head, block->first_token + token,
                                     block->batch };

        block->queries[r] = (struct query){
            .token = at[2],
            .head = head,
            .key_end = tpc_arg(ATTENTION_ARG_CAUSAL) ? token + 1 + keys - tokens
                                                     : keys,
            .max = -FLT_MAX,
        };
        tile_load(block->q + r * block->key_size, ATTENTION_Q, at,
                  block->key_size);
    }
}

static void load_mask(const struct block *block, long r, float *mask,
                      long first_key, long keys)
{
    const struct query *query = &block->queries[r];
    const long at[QNPU_DIMS] = { first_key, query->token, query->head,
                                 block->batch };

    tile_load(mask, ATTENTION_MASK, at, keys);
}

static bool hides_from(const float *mask, long key, long keys)
{
    return tile_reduce_max(mask + key, keys - key) == -INFINITY;
}

/*
 * How many of these keys remain after dropping trailing keys that no row sees.
 */
static long without_hidden(const struct block *block, long first_key, long keys)
{
    long units = (keys + SKIP_UNIT - 1) / SKIP_UNIT, needed = 0;
    float mask[KEYS];

    /* The last row usually sees the most keys, so start there. */
    for (long r = block->rows - 1; r >= 0 && needed < units; r--) {
        long enough = units;

        load_mask(block, r, mask, first_key, keys);
        if (hides_from(mask, needed * SKIP_UNIT, keys)) {
            continue;
        }
        for (long probe = units - 1; enough - needed > 1;
             probe = (needed + enough) / 2) {
            *(hides_from(mask, probe * SKIP_UNIT, keys) ? &enough : &needed) =
                probe;
        }
        needed = enough;
    }
    return tpc_min(needed * SKIP_UNIT, keys);
}

/*
 * Turns one row of scores into weights, and rescales what has been summed. Of
 * the block's @all keys, the first @keys have scores.
 */
static void weigh(struct block *block, long r, float *scores, long first_key,
                  long keys, long all)
{
    struct query *query = &block->queries[r];
    /* A sum's order depends on its length, so use the row's own length. */
    long own = query->key_end > first_key
                   ? tpc_min(query->key_end - first_key, all)
                   : 0;
    long seen = tpc_min(own, keys);

    if (is_masked()) {
        float mask[KEYS];

        load_mask(block, r, mask, first_key, seen);
        tile_add(scores, scores, mask, seen);
    }

    float max = fmaxf(tile_reduce_max(scores, seen), query->max);

    if (first_key > 0) {
        float shrink = expf(query->max - max);
        float *result = block->result + r * block->value_size;

        tile_mul_s(result, result, shrink, block->value_size);
        query->sum *= shrink;
    }
    query->max = max;
    tile_sub_s(scores, scores, query->max, seen);
    tile_exp(scores, scores, seen);
    if (seen < all) {
        tile_fill(scores + seen, 0, all - seen);
    }
    query->sum += tile_reduce_sum(scores, own);
}

static void attend(struct block *block, float *scores)
{
    struct qnpu_tile_gemm qk = {
        .m = block->rows,
        .k = block->key_size,
        .alpha = tpc_arg(ATTENTION_ARG_SCALE),
        .a = tpc_local_block(block->q, block->key_size),
        .b = { .tensor = ATTENTION_K,
               .row = 0,
               .column = 2,
               .at = { 0, block->group } },
    };
    struct qnpu_tile_gemm pv = {
        .m = block->rows,
        .n = block->value_size,
        .alpha = tpc_float_bits(1),
        .flags = QNPU_TILE_GEMM_ACCUMULATE,
        .b = { .tensor = ATTENTION_V,
               .row = 2,
               .column = 0,
               .at = { 0, block->group } },
        .c = tpc_local_block(block->result, block->value_size),
    };
    long key_end = block->queries[block->rows - 1].key_end;

    for (long first = 0; first < key_end; first += KEYS) {
        long all = tpc_min(key_end - first, KEYS);
        long keys = is_masked() ? without_hidden(block, first, all) : all;

        if (!keys) {
            continue;
        }
        for (long done = 0; done < keys; done += qk.n) {
            qk.n = find_keys(block, &qk.b, first + done, keys - done);
            qk.c = tpc_local_block(scores + done, SCORE_STRIDE);
            tpc_mme_issue(&qk);
        }
        tpc_mme_wait();
        for (long r = 0; r < block->rows; r++) {
            weigh(block, r, scores + r * SCORE_STRIDE, first, keys, all);
        }
        for (long done = 0; done < keys; done += pv.k) {
            pv.k = find_keys(block, &pv.b, first + done, keys - done);
            pv.a = tpc_local_block(scores + done, SCORE_STRIDE);
            tpc_mme_issue(&pv);
        }
        /*
         * The next block's scores will overwrite the ones that are being read.
         */
        tpc_mme_wait();
    }
}

static void store_results(const struct block *block)
{
    for (long r = 0; r < block->rows; r++) {
        const struct query *query = &block->queries[r];
        const long at[QNPU_DIMS] = { 0, query->head, query->token,
                                     block->batch };
        float *result = block->result + r * block->value_size;

        tile_mul_s(result, result, 1 / fmaxf(query->sum, FLT_MIN),
                   block->value_size);
        tile_store(result, ATTENTION_OUTPUT, at, block->value_size);
    }
}

void tpc_main(long row_block, long group, long sequence, long i3, long i4)
{
    _Alignas(64) float lanes[ATTENTION_ROW_LANES];
    _Alignas(64) float scores[ATTENTION_MAX_ROWS * SCORE_STRIDE];
    struct block block;

    block.group = group;
    block.key_size = tpc_size(ATTENTION_K, 0);
    block.value_size = tpc_size(ATTENTION_V, 0);
    block.q = lanes;
    if (is_paged()) {
        sequence = owner_of(row_block);
        /* The search needs sorted starts, so some instance checks each one. */
        if (row_block != sequence &&
            row_block < tpc_size(ATTENTION_LENGTHS, 0)) {
            find_sequence(&block, row_block);
        }
        row_block -= first_block(sequence);
    }
    find_sequence(&block, sequence);
    if (row_block < 0) {
        return;
    }
    load_queries(&block, row_block * tpc_arg(ATTENTION_ARG_ROWS));
    if (block.rows <= 0) {
        return;
    }
    block.result = lanes + block.rows * block.key_size;
    for (long done = 0, all = block.rows * block.value_size; done < all;
         done += QNPU_TILE_MAX_LENGTH) {
        tile_fill(block.result + done, 0,
                  tpc_min(all - done, QNPU_TILE_MAX_LENGTH));
    }
    attend(&block, scores);
    store_results(&block);
}
