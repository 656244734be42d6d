/* SPDX-License-Identifier: MIT */
/* The settings that config.json and generation_config.json may have. */
#ifndef LLM_MODEL_KNOWN_KEYS_H
#define LLM_MODEL_KNOWN_KEYS_H

#include "model/keys.h"

extern const KnownKeys gpt2_keys[], gptj_keys[], llama_keys[], qwen2_keys[];
extern const KnownKeys rope_keys[];

extern const KnownKeys generation_keys[];
/* What generation accepts of a config.json that has passed its family's. */
extern const KnownKeys generation_keys_in_config[];

#endif
