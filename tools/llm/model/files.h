/* SPDX-License-Identifier: MIT */
/* The files of a model's folder, as transformers names them. */
#ifndef LLM_MODEL_FILES_H
#define LLM_MODEL_FILES_H

#define CONFIG_FILE "config.json"
#define GENERATION_FILE "generation_config.json"
#define TOKENIZER_FILE "tokenizer.json"
#define TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define SPECIAL_TOKENS_FILE "special_tokens_map.json"
#define ADDED_TOKENS_FILE "added_tokens.json"
#define ADAPTER_FILE "adapter_config.json"
#define WEIGHTS_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"

#define NO_WEIGHTS_MESSAGE                            \
    "it has neither " WEIGHTS_FILE " nor " INDEX_FILE \
    "; weights in other formats are not supported"

#endif
