/* SPDX-License-Identifier: MIT */
/* The "added_tokens" of tokenizer.json, as JSON that other files can add to. */
#ifndef LLM_TOKENIZER_TOKEN_LIST_H
#define LLM_TOKENIZER_TOKEN_LIST_H

#include "util/json.h"

typedef struct TokenList {
    const json_t *vocab;
    json_t *entries;    /* in the root */
    json_t *by_content; /* the same entries */
    int64_t next_id;
} TokenList;

/*
 * The tokenizers library assigns the ids of added tokens itself, whatever a
 * file states. These functions refuse a stated id that differs from the one it
 * would assign. Free `list` whether this succeeds or not.
 */
bool token_list_open(TokenList *list, json_t *root, Error *err);
void token_list_free(TokenList *list);

/* The entry whose content is the string `content`, or NULL. */
json_t *token_list_find(const TokenList *list, const json_t *content);

/*
 * Adds a copy of the object `token`, or replaces the flags of the entry with
 * its content. `id` is negative if none is stated. Returns the entry, or NULL.
 */
json_t *token_list_put(TokenList *list, const json_t *token, double id,
                       Error *err);

#endif
