/* SPDX-License-Identifier: MIT */
/* Text to ids and back, as tokenizer.json describes it. */
#ifndef LLM_TOKENIZER_TOKENIZER_H
#define LLM_TOKENIZER_TOKENIZER_H

#include "tokenizer/decoder.h"
#include "tokenizer/overrides.h"

typedef struct Tokenizer Tokenizer;

Tokenizer *tokenizer_read(const char *folder, Error *err);
/* Changes `root`, which is all of tokenizer.json, and keeps a reference. */
Tokenizer *tokenizer_parse(json_t *root, const Overrides *overrides,
                           Error *err);
void tokenizer_free(Tokenizer *tokenizer);

/* Appends the ids of `text`, with those that the model wants around them. */
bool tokenizer_encode(const Tokenizer *tokenizer, Span text, Ids *ids,
                      Error *err);

/*
 * For a text in pieces. The first appends the ids that go before any text, and
 * the second those of `text` as it reads after `context`, with which it must
 * share no token.
 */
void tokenizer_begin(const Tokenizer *tokenizer, Ids *ids);
bool tokenizer_continue(const Tokenizer *tokenizer, Span context, Span text,
                        Ids *ids, Error *err);

/* Special tokens have no text, nor have ids that pad the vocabulary. */
void tokenizer_decode(const Tokenizer *tokenizer, TextStream *stream,
                      int32_t id);
/* Decodes `ids` as the end of a text, so that nothing stays held. */
void tokenizer_decode_all(const Tokenizer *tokenizer, TextStream *stream,
                          const Ids *ids);
void tokenizer_flush(const Tokenizer *tokenizer, TextStream *stream);

#endif
