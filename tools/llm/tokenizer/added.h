/* SPDX-License-Identifier: MIT */
/* Added tokens: strings that become one id wherever they occur. */
#ifndef LLM_TOKENIZER_ADDED_H
#define LLM_TOKENIZER_ADDED_H

#include "tokenizer/pipeline.h"

typedef struct AddedToken {
    int32_t id;
    bool single_word; /* not next to a letter or digit */
    bool lstrip;      /* takes the white space before it */
    bool rstrip;      /* and after it */
} AddedToken;

/* A trie. A zeroed trie is empty. */
typedef struct AddedTokens {
    struct TrieNode *nodes;
    size_t count, capacity;
} AddedTokens;

/* `text` is valid UTF-8 and not empty. */
void added_tokens_insert(AddedTokens *tokens, Span text, AddedToken token);
void added_tokens_free(AddedTokens *tokens);

/*
 * Appends the tokens in `piece` to `ids`, leftmost and longest first, and hands
 * the text between them to `sink`.
 */
bool added_tokens_split(const AddedTokens *tokens, Piece piece, Ids *ids,
                        PieceSink *sink, void *opaque, Error *err);

#endif
