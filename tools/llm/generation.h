/* SPDX-License-Identifier: MIT */
/* Continuous batching: the loop that continues prompts, a step at a time. */
#ifndef LLM_GENERATION_H
#define LLM_GENERATION_H

#include "model/session.h"
#include "model/sampler.h"

typedef struct Request {
    Ids prompt;
    size_t limit; /* the most new tokens; at least 1 */

    Ids ids;
    bool ended;
    bool stopped; /* it ended with a stop token */
} Request;

typedef struct Generation {
    const Network *network;
    Request *requests;
    size_t count;
    size_t batch;             /* the most sequences in a step */
    size_t chunk;             /* the most prompt tokens in a step */
    const StopIds *stop;      /* a stop token is kept, as the last id */
    float repetition_penalty; /* as in transformers; 1 for none */
    /* Each sequence samples independently. NULL means greedy decoding. */
    const SamplerOptions *sampling;

    /* Called after each token. `logits` may be NULL unless requested. */
    bool (*on_token)(void *opaque, const float *logits, Error *err);
    void *opaque;
    bool wants_logits;
} Generation;

/* The times exclude on_token(). */
typedef struct GenerationStats {
    size_t prefill_tokens; /* prompt tokens */
    double prefill_s;      /* time in steps that had prompt tokens */
    size_t decode_tokens;  /* tokens made by the other steps */
    double decode_s;
    const Request *failed_request; /* the request that failed, or NULL */
} GenerationStats;

/* The capacity needed to run any `batch` of the requests together. */
Capacity generation_capacity(const Request *requests, size_t count,
                             size_t batch);

bool generation_run(const Generation *generation, Session *session,
                    GenerationStats *stats, Error *err);

#endif
