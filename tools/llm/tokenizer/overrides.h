/* SPDX-License-Identifier: MIT */
/* What tokenizer_config.json and its companions change in tokenizer.json. */
#ifndef LLM_TOKENIZER_OVERRIDES_H
#define LLM_TOKENIZER_OVERRIDES_H

#include "util/json.h"

/* Each is NULL if the model lacks the file. */
typedef struct Overrides {
    json_t *config;         /* tokenizer_config.json */
    json_t *special_tokens; /* special_tokens_map.json */
    json_t *added_tokens;   /* added_tokens.json */
    json_t *model_config;   /* config.json, which may name the class */
} Overrides;

/* Free `overrides` whether this succeeds or not. */
bool overrides_read(Overrides *overrides, const char *folder, Error *err);
void overrides_free(Overrides *overrides);

/* Rewrites `root`, which is all of tokenizer.json. A message names the file. */
bool overrides_apply(const Overrides *overrides, json_t *root, Error *err);

#endif
