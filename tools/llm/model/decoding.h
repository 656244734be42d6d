/* SPDX-License-Identifier: MIT */
/* How a model asks for its tokens to be chosen: generation_config.json. */
#ifndef LLM_MODEL_DECODING_H
#define LLM_MODEL_DECODING_H

#include "model/config.h"
#include "model/sampler.h"

typedef struct Decoding {
    StopIds stop;
    double repetition_penalty; /* 1 for none */
    bool sample;
    SamplerOptions sampler; /* used as defaults only if `sample` is set */
} Decoding;

/* `json` is generation_config.json. `decoding->stop` may hold a default. */
bool decoding_parse(const json_t *json, Decoding *decoding, Error *err);

/* As in transformers, config.json is used if the folder lacks that file. */
bool decoding_read(const char *folder, const ModelConfig *config,
                   Decoding *decoding, Error *err);

#endif
