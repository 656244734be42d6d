/* SPDX-License-Identifier: MIT */
/* A decoder-only transformer, as config.json describes it. */
#ifndef LLM_MODEL_CONFIG_H
#define LLM_MODEL_CONFIG_H

#include "accel/graph.h"
#include "util/json.h"

enum {
    MAX_HEAD_SIZE = 1024,
    MAX_STOP_IDS = 64,
    MAX_CONTEXT = 1 << 26
};

/*
 * A family's module names. Which names are set also determines the network's
 * structure, as the comments below say.
 */
typedef struct Layout {
    const char *prefix; /* of all but the LM head; a checkpoint may omit it */
    const char *embedding;
    const char *positions; /* learned; or NULL */
    const char *layers;
    const char *final_norm;

    /* In each layer. */
    const char *attention_norm;
    const char *qkv; /* all three in one matrix; or NULL for the next three */
    const char *query, *key, *value;
    const char *attention_output;
    const char *mlp_norm; /* NULL if the MLP is parallel to attention */
    const char *gate;     /* or NULL */
    const char *up, *down;

    bool rms_norm;     /* otherwise layer norm, with a bias */
    bool inputs_first; /* a layer's matrices are [inputs, outputs] */
} Layout;

typedef struct Rope {
    int64_t size; /* rotated elements per head; 0 for no RoPE */
    enum accel_rope_style style;
    double theta;
    /*
     * Divides the frequencies; only the low ones if `original_context` is set.
     */
    double factor;
    double low_frequency_factor, high_frequency_factor;
    int64_t original_context;
} Rope;

typedef struct StopIds {
    int32_t ids[MAX_STOP_IDS];
    size_t count;
} StopIds;

typedef struct ModelConfig {
    const Layout *layout;
    int64_t vocab, hidden, inner, layers, context;
    int64_t heads, kv_heads, head_size;
    enum accel_unary activation;
    double norm_epsilon;
    bool scale_by_head_size, scale_by_layer; /* of attention's scores */
    bool qkv_bias, attention_output_bias, mlp_bias, head_bias;
    bool tied; /* the LM head uses the embedding matrix */
    Rope rope;
    StopIds stop;
} ModelConfig;

bool config_parse(const json_t *json, ModelConfig *config, Error *err);
bool config_read(const char *path, ModelConfig *config, Error *err);

/* Reads the folder's config.json. Fails if the folder has an adapter. */
bool config_read_folder(const char *folder, ModelConfig *config, Error *err);

/* "eos_token_id": one id, a list or null. Without it, `stop` stays as it is. */
bool stop_ids_parse(const json_t *json, StopIds *stop, Error *err);

#endif
