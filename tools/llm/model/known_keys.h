/* SPDX-License-Identifier: MIT */
/* The settings that config.json and generation_config.json may have. */
#ifndef LLM_MODEL_KNOWN_KEYS_H
#define LLM_MODEL_KNOWN_KEYS_H

#include "model/keys.h"

extern const KnownKeys gpt2_keys[], gptj_keys[], llama_keys[], qwen2_keys[];
extern const KnownKeys rope_keys[];

extern const KnownKeys generation_keys[];
/*
 * The keys that generation accepts in a config.json that has already passed its
 * family's check.
 */
extern const KnownKeys generation_keys_in_config[];

#endif
