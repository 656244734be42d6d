/* SPDX-License-Identifier: MIT */
/* Drawing a token from logits. */
#ifndef LLM_SAMPLER_H
#define LLM_SAMPLER_H

#include <stddef.h>
#include <stdint.h>

/* They apply in this order, as in transformers. */
typedef struct SamplerOptions {
    double temperature; /* above 0 */
    uint64_t top_k;     /* 0 keeps all */
    double top_p;       /* above 0; 1 keeps all */
    uint64_t seed;
} SamplerOptions;

typedef struct Sampler Sampler;

Sampler *sampler_create(const SamplerOptions *options, size_t vocab);
void sampler_free(Sampler *sampler);

/* The index of the largest logit; the first, if several are. */
int32_t sampler_likeliest(const float *logits, size_t vocab);

/* `logits` are finite, and `best` is the index of the largest. */
int32_t sampler_draw(Sampler *sampler, const float *logits, int32_t best);

#endif
