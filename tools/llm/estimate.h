/* SPDX-License-Identifier: MIT */
/* How long a model's real graph would take on silicon. It needs no weights. */
#ifndef LLM_ESTIMATE_H
#define LLM_ESTIMATE_H

#include "model/chips.h"
#include "model/network.h"

enum {
    MAX_ESTIMATE_BATCH = 1 << 16,
    MAX_FORWARD_TOKENS = 1 << 22,
};

/* Sequences that start together. No output means one forward pass. */
typedef struct Workload {
    size_t batch, input, output;
    size_t samples; /* of each kind of step; 0 for all steps */
} Workload;

/* Time and resources used by one chip. */
typedef struct Cost {
    double seconds, joules, hbm_traffic;
} Cost;

typedef struct Estimate {
    Cost prefill; /* until every sequence has its first token */
    Cost decode;
    uint64_t hbm_bytes;
    bool too_large; /* it failed because the workload does not fit */
} Estimate;

/* `options` gives the types and the sharding. Use a timing-only chip. */
bool estimate_run(const Chips *chips, const ModelConfig *config,
                  NetworkOptions options, Workload workload, Estimate *estimate,
                  Error *err);

#endif
