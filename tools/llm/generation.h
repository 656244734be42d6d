/* SPDX-License-Identifier: MIT */
/* Continuous batching: the loop that continues prompts, a step at a time. */
#ifndef LLM_GENERATION_H
#define LLM_GENERATION_H

#include "model/session.h"
#include "sampler.h"

typedef struct Request {
    Ids prompt;
    size_t limit; /* of new tokens, at least 1 */

    Ids ids;
    bool ended;
    bool stopped; /* by a stop id */
} Request;

typedef struct Generation {
    const Network *network;
    Request *requests;
    size_t count;
    size_t batch;             /* the most sequences in a step */
    size_t chunk;             /* the most prompt tokens in a step */
    const StopIds *stop;      /* a stop id is kept, and is the last */
    float repetition_penalty; /* as in transformers; 1 for none */
    /* Each sequence draws on its own from these; NULL takes the likeliest. */
    const SamplerOptions *sampling;

    /* Follows each token. `logits` may be NULL unless they are wanted. */
    bool (*on_token)(void *opaque, const float *logits, Error *err);
    void *opaque;
    bool wants_logits;
} Generation;

/* The times leave out on_token(). */
typedef struct GenerationStats {
    size_t prefill_tokens; /* of prompts */
    double prefill_s;      /* in the steps that had any */
    size_t decode_tokens;  /* made by the other steps */
    double decode_s;
    const Request *culprit; /* of a failure, or NULL */
} GenerationStats;

/* What lets any `batch` of the requests run together. */
Capacity generation_capacity(const Request *requests, size_t count,
                             size_t batch);

bool generation_run(const Generation *generation, Session *session,
                    GenerationStats *stats, Error *err);

#endif
