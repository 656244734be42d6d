/* SPDX-License-Identifier: MIT */
/*
 * Attention for one block of rows. It walks the keys a block at a time with a
 * running softmax, so the scores never leave local memory. It skips the keys
 * that a mask hides at the end of a block, such as the padding of a cache.
 *
 * Other hidden keys get a weight of zero, which an infinity or a NaN in K or V
 * would turn into NaN. Guarding against that costs time, so only a block that
 * has a result which is not finite is computed again, with care. For finite
 * data, no branch depends on a score, so the modelled time does not either.
 */
#include <float.h>
#include <math.h>

#include "abi.h"
#include "wide_index.h"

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
    bool stored;
};

struct block {
    long group, sequence;
    /* Where the sequence's queries lie in Q. */
    long batch, first_token, tokens;
    long keys;
    long rows;
    long key_size, value_size;
    float *q, *result;
    /* Whether @result holds sums yet, and whether this is the second pass. */
    bool started, careful;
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

static bool is_literal(void)
{
    return tpc_arg(ATTENTION_ARG_LITERAL);
}

static long share(void)
{
    return tpc_size(ATTENTION_Q, 1) / tpc_size(ATTENTION_K, 1);
}

static long start_of(long sequence, long limit)
{
    return tpc_check_index(load_index(ATTENTION_STARTS, sequence, 0),
                           limit + 1);
}

/*
 * This leaves each sequence room for its blocks, the short last one included.
 */
static long first_block(long sequence)
{
    return start_of(sequence, tpc_size(ATTENTION_Q, 2)) * share() /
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
        long end = start_of(sequence + 1, block->tokens);

        block->batch = 0;
        block->first_token = start_of(sequence, end);
        block->tokens = end - block->first_token;
        block->keys = tpc_check_index(
            load_index(ATTENTION_LENGTHS, sequence, 0), capacity + 1);
    }
}

/*
 * Points @part at a key, and returns how many of @wanted are contiguous there.
 */
static long find_keys(const struct block *block, struct qnpu_block *part,
                      long key, long wanted)
{
    long page_size = tpc_size(ATTENTION_K, 2);
    long page = is_paged() ? load_index(ATTENTION_PAGE_TABLE, key / page_size,
                                        block->sequence)
                           : block->batch;

    part->at[2] = key % page_size;
    part->at[3] = tpc_check_index(page, tpc_size(ATTENTION_K, 3));
    return tpc_min(wanted, page_size - key % page_size);
}

static long key_end_of(const struct block *block, long token)
{
    switch (tpc_arg(ATTENTION_ARG_CAUSAL)) {
    case ATTENTION_LOWER_RIGHT:
        return token + 1 + block->keys - block->tokens;
    case ATTENTION_UPPER_LEFT:
        return tpc_min(token + 1, block->keys);
    default:
        return block->keys;
    }
}

static void load_queries(struct block *block, long first_row)
{
    long heads = share(), tokens = block->tokens;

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
            .key_end = key_end_of(block, token),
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

static void add_mask(const struct block *block, long r, float *scores,
                     long first_key, long keys)
{
    float mask[KEYS];
    int32_t hidden[KEYS];

    load_mask(block, r, mask, first_key, keys);
    tile_add(scores, scores, mask, keys);
    if (block->careful && !is_literal()) {
        tile_eq_s(hidden, mask, -INFINITY, keys);
        tile_select(scores, hidden, mask, scores, keys);
    }
}

/*
 * The careful pass has the MME skip weights of zero. So a weight that only
 * underflows must stay above zero, since its key is not hidden.
 */
static void exponentiate_carefully(float *scores, long keys)
{
    float positive[KEYS];
    int32_t hidden[KEYS];

    tile_eq_s(hidden, scores, -INFINITY, keys);
    tile_exp(scores, scores, keys);
    tile_max_s(positive, scores, FLT_TRUE_MIN, keys);
    tile_select(scores, hidden, scores, positive, keys);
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
        add_mask(block, r, scores, first_key, seen);
    }
    if (block->careful && is_literal()) {
        /* The first pass found the maximum and the sum that a softmax uses. */
        tile_sub_s(scores, scores, query->max, seen);
        tile_exp(scores, scores, seen);
        tile_mul_s(scores, scores, 1 / query->sum, seen);
        return;
    }

    float max = fmaxf(tile_reduce_max(scores, seen), query->max);

    if (block->started) {
        float shrink = expf(query->max - max);
        float *result = block->result + r * block->value_size;

        tile_mul_s(result, result, shrink, block->value_size);
        query->sum *= shrink;
    }
    query->max = max;
    tile_sub_s(scores, scores, query->max, seen);
    if (block->careful) {
        exponentiate_carefully(scores, seen);
    } else {
        tile_exp(scores, scores, seen);
    }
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
        .flags =
            block->careful && !is_literal() ? QNPU_TILE_GEMM_SKIP_ZEROS : 0,
        .b = { .tensor = ATTENTION_V,
               .row = 2,
               .column = 0,
               .at = { 0, block->group } },
        .c = tpc_local_block(block->result, block->value_size),
    };
    long key_end = block->queries[block->rows - 1].key_end;

    block->started = false;
    for (long first = 0; first < key_end; first += KEYS) {
        long all = tpc_min(key_end - first, KEYS);
        long keys = is_masked() && !is_literal()
                        ? without_hidden(block, first, all)
                        : all;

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
            pv.flags |= QNPU_TILE_GEMM_ACCUMULATE;
        }
        block->started = true;
        /*
         * The next block's scores will overwrite the ones that are being read.
         */
        tpc_mme_wait();
    }
}

static void normalize(const struct block *block)
{
    for (long r = 0; r < block->rows; r++) {
        float *result = block->result + r * block->value_size;
        float sum = block->queries[r].sum;

        if (!block->started) {
            tile_fill(result, 0, block->value_size);
        } else if (!is_literal()) {
            tile_mul_s(result, result, 1 / fmaxf(sum, FLT_MIN),
                       block->value_size);
        } else if (!block->careful) {
            tile_mul_s(result, result, 1 / sum, block->value_size);
        }
    }
}

/* It may also give false for finite lanes, if their sum overflows. */
static bool are_finite(const float *lanes, long count)
{
    float sum = 0;

    for (long done = 0; done < count; done += QNPU_TILE_MAX_LENGTH) {
        sum += tile_reduce_sum(lanes + done,
                               tpc_min(count - done, QNPU_TILE_MAX_LENGTH));
    }
    return isfinite(sum);
}

/* Returns false if it has left some rows for the careful pass. */
static bool store_results(struct block *block)
{
    long size = block->value_size;
    bool final =
        block->careful || are_finite(block->result, block->rows * size);

    for (long r = 0; r < block->rows; r++) {
        struct query *query = &block->queries[r];
        const long at[QNPU_DIMS] = { 0, query->head, query->token,
                                     block->batch };
        float *result = block->result + r * size;

        if (!query->stored && (final || are_finite(result, size))) {
            tile_store(result, ATTENTION_OUTPUT, at, size);
            query->stored = true;
        }
        if (!final && !is_literal()) {
            query->max = -FLT_MAX;
            query->sum = 0;
        }
    }
    return final;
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
    for (block.careful = false;; block.careful = true) {
        attend(&block, scores);
        normalize(&block);
        if (store_results(&block)) {
            return;
        }
    }
}
