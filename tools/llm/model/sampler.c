/* SPDX-License-Identifier: MIT */
/*
 * Drawing a token from logits.
 *
 * A guest emulates floating point very slowly, so probabilities are fixed-point
 * numbers from a table, good to 0.02%, and only the tokens that a filter keeps
 * are ever sorted.
 */
#include "model/sampler.h"

#include <math.h>

#include "util/memory.h"

/*
 * The likeliest token has weight 2^WEIGHT_BITS, so a sum of 2^22 weights cannot
 * overflow. Exponents are fixed-point, and their FRACTION_BITS fractional bits
 * index a table.
 */
enum {
    WEIGHT_BITS = 40,
    FRACTION_BITS = 12,
    FRACTIONS = 1 << FRACTION_BITS
};

typedef struct Choice {
    uint64_t weight;
    int32_t order; /* an integer that sorts as the logit does */
    int32_t id;
} Choice;

struct Sampler {
    SamplerOptions options;
    uint64_t state;
    size_t vocab;
    Choice *choices;
    uint64_t powers[FRACTIONS]; /* 2^(WEIGHT_BITS - i / FRACTIONS) */
};

/* SplitMix64. */
static uint64_t next_random(Sampler *sampler)
{
    uint64_t x = sampler->state += 0x9e3779b97f4a7c15U;

    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

Sampler *sampler_create(const SamplerOptions *options, size_t vocab)
{
    Sampler *sampler = xcalloc(1, sizeof(*sampler));

    sampler->options = *options;
    sampler->state = options->seed;
    sampler->vocab = vocab;
    sampler->choices = xcalloc(vocab, sizeof(Choice));
    for (int i = 0; i < FRACTIONS; i++) {
        sampler->powers[i] =
            (uint64_t)exp2(WEIGHT_BITS - (double)i / FRACTIONS);
    }
    return sampler;
}

void sampler_free(Sampler *sampler)
{
    if (sampler) {
        free(sampler->choices);
        free(sampler);
    }
}

static int32_t order_of(const float *logit)
{
    int32_t bits;

    memcpy(&bits, logit, sizeof(bits));
    return bits < 0 ? -(bits & INT32_MAX) : bits;
}

int32_t sampler_likeliest(const float *logits, size_t vocab)
{
    size_t best = 0;

    for (size_t id = 1; id < vocab; id++) {
        if (order_of(&logits[id]) > order_of(&logits[best])) {
            best = id;
        }
    }
    return (int32_t)best;
}

/* Lists the tokens that have any weight, and returns how many there are. */
static size_t weigh(Sampler *sampler, const float *logits, int32_t best)
{
    /*
     * The lower limit only keeps the scale finite. At so low a temperature,
     * every token but the best and its ties already has weight 0.
     */
    double scale =
        M_LOG2E * FRACTIONS / MAX(sampler->options.temperature, 1e-100);
    double top = logits[best];
    size_t count = 0;

    for (size_t id = 0; id < sampler->vocab; id++) {
        double drop = (top - logits[id]) * scale;

        if (drop >= 0 && drop < WEIGHT_BITS * FRACTIONS) {
            uint32_t steps = (uint32_t)drop;

            sampler->choices[count++] = (Choice){
                sampler->powers[steps % FRACTIONS] >> (steps / FRACTIONS),
                order_of(&logits[id]),
                (int32_t)id,
            };
        }
    }
    return count;
}

static bool is_likelier(const Choice *a, const Choice *b)
{
    return a->order != b->order ? a->order > b->order : a->id < b->id;
}

static void sift_down(Choice *heap, size_t count, size_t at)
{
    Choice moved = heap[at];

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child +=
            child + 1 < count && is_likelier(&heap[child + 1], &heap[child]);
        if (!is_likelier(&heap[child], &moved)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

typedef struct Pool {
    Choice *choices;
    size_t count;
    uint64_t weight; /* the total */
} Pool;

/* Keeps the likeliest tokens, up to `count` of them or a total of `weight`. */
static Pool keep_likeliest(Pool pool, uint64_t count, uint64_t weight)
{
    Pool kept = { pool.choices + pool.count, 0, 0 };

    for (size_t at = pool.count / 2; at-- > 0;) {
        sift_down(pool.choices, pool.count, at);
    }
    while (pool.count && kept.count < count && kept.weight < weight) {
        Choice top = pool.choices[0];

        pool.choices[0] = pool.choices[--pool.count];
        sift_down(pool.choices, pool.count, 0);
        *--kept.choices = top;
        kept.count++;
        kept.weight += top.weight;
    }
    return kept;
}

int32_t sampler_draw(Sampler *sampler, const float *logits, int32_t best)
{
    const SamplerOptions *options = &sampler->options;
    Pool pool = { sampler->choices, weigh(sampler, logits, best), 0 };
    uint64_t point;

    for (size_t i = 0; i < pool.count; i++) {
        pool.weight += pool.choices[i].weight;
    }
    if (options->top_k) {
        pool = keep_likeliest(pool, options->top_k, UINT64_MAX);
    }
    if (options->top_p < 1) {
        double share = ceil(options->top_p * (double)pool.weight);

        pool = keep_likeliest(pool, UINT64_MAX, (uint64_t)share);
    }
    point = (uint64_t)(ldexp((double)(next_random(sampler) >> 11), -53) *
                       (double)pool.weight);
    for (size_t i = 0; i < pool.count; i++) {
        if (point < pool.choices[i].weight) {
            return pool.choices[i].id;
        }
        point -= pool.choices[i].weight;
    }
    return best;
}
