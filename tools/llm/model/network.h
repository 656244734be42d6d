/* SPDX-License-Identifier: MIT */
/*
 * A model as a graph, and the tensors that it must be launched with. Building
 * one needs neither weights nor a device.
 *
 * A launch is a step. It takes new tokens of several sequences, adds them to
 * the sequences' pages of the KV cache, and runs the head on some of them. The
 * symbols' ranges depend on the model alone, so one recipe serves every step.
 */
#ifndef LLM_MODEL_NETWORK_H
#define LLM_MODEL_NETWORK_H

#include "model/config.h"
#include "model/quantize.h"
#include "model/share.h"

enum {
    PAGE_TOKENS = 128,
    MAX_PAGES = INT32_MAX / PAGE_TOKENS,
    MAX_BATCH = 1024,
    MAX_CHUNK = 1024, /* the most prompt tokens in a step */
    MAX_STEP_TOKENS = MAX_BATCH + MAX_CHUNK,
};

enum {
    SYMBOL_TOKENS,
    SYMBOL_SEQUENCES,
    SYMBOL_ROWS,  /* tokens that reach the LM head */
    SYMBOL_PAGES, /* of the whole cache */
    SYMBOL_WIDTH, /* of the page table */
    SYMBOL_COUNT,
};

typedef enum {
    /* The i32 inputs that describe a step. For each token: */
    ROLE_TOKENS,
    ROLE_POSITIONS,
    ROLE_SLOTS, /* its row of the cache */
    /* For each sequence, as accel_graph_paged_attention() takes them: */
    ROLE_STARTS,
    ROLE_LENGTHS,
    ROLE_PAGE_TABLE,
    /* For each row of the LM head: */
    ROLE_ROWS,    /* which of the step's tokens it is */
    ROLE_TARGETS, /* the id that follows it */
    STEP_ROLES,

    /* Outputs. The shapes of the first three are per row of the LM head. */
    ROLE_LOGITS = STEP_ROLES,
    ROLE_BEST,     /* i32: where the largest logit is */
    ROLE_CHECKSUM, /* not finite if any logit is not */
    ROLE_LOSS,     /* the sum of -log P(target) */

    /* There are many tensors of each of these. */
    ROLE_CACHE, /* its shape is that of one page */
    ROLE_WEIGHT,
    ROLE_PEAKS, /* the largest magnitude so far of each input of a matrix */
    /* A quantised matrix is three consecutive tensors with the same name. */
    ROLE_CODES,
    ROLE_SCALES,
    ROLE_SMOOTHING,
    ROLE_COUNT,
} TensorRole;

typedef struct NetworkTensor {
    char *name; /* for a weight, its name in transformers */
    TensorRole role;
    enum accel_dtype dtype;
    unsigned rank;
    int64_t shape[2];
    bool by_rows;           /* a launch reads only a row for each token */
    bool tied;              /* it is also the LM head's matrix */
    QuantizedMatrix matrix; /* for ROLE_CODES */
    Share share;            /* this chip's shard, which has `shape` */
} NetworkTensor;

#define HEAD_MODULE "lm_head"

typedef enum {
    TASK_PREDICT,   /* gives logits, best and checksum */
    TASK_LOGITS,    /* gives logits alone, in the model's type */
    TASK_SCORE,     /* gives the loss */
    TASK_CALIBRATE, /* updates the peaks */
} Task;

typedef struct NetworkOptions {
    Task task;
    enum accel_dtype dtype;       /* of matrices not quantised */
    enum accel_dtype cache_dtype; /* 0 for the same */
    Quantization quantization;
    double e4m3_max; /* the device's, for QUANTIZE_FP8 */
    /* Limits for one step, if above MAX_BATCH and MAX_STEP_TOKENS. */
    size_t most_sequences, most_tokens;
    /* The mesh axes over which each layer is sharded; 0 for none. */
    unsigned mesh_axes;
} NetworkOptions;

typedef struct Network {
    ModelConfig config;
    NetworkOptions options;
    struct accel_graph *graph;
    NetworkTensor *tensors; /* in the graph's order */
    size_t tensor_count;
} Network;

Network *network_build(const ModelConfig *config, const NetworkOptions *options,
                       Error *err);
/* Returns the partition of the network that the mesh's rank runs. */
Network *network_partition(const Network *network,
                           const struct accel_mesh *mesh, Error *err);
void network_free(Network *network);

/* As --dtype spells it. */
const char *network_type_name(const NetworkOptions *options);
uint64_t network_tensor_bytes(const NetworkTensor *tensor);
/* Bytes of weights that a launch with one token reads. */
uint64_t network_decode_bytes(const Network *network);

static inline enum accel_dtype
network_cache_dtype(const NetworkOptions *options)
{
    return options->cache_dtype ? options->cache_dtype : options->dtype;
}

static inline size_t pages_for(size_t tokens)
{
    return (tokens + PAGE_TOKENS - 1) / PAGE_TOKENS;
}

#endif
