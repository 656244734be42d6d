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

/* Appends the ids of `text`, with the model's special tokens around them. */
bool tokenizer_encode(const Tokenizer *tokenizer, Span text, Ids *ids,
                      Error *err);

/*
 * These encode a text in pieces. tokenizer_begin() appends the ids that precede
 * any text. tokenizer_continue() appends the ids that `text` has when it
 * follows `context`; no token may span the two.
 */
void tokenizer_begin(const Tokenizer *tokenizer, Ids *ids);
bool tokenizer_continue(const Tokenizer *tokenizer, Span context, Span text,
                        Ids *ids, Error *err);

/* Special tokens and the vocabulary's padding ids decode to nothing. */
void tokenizer_decode(const Tokenizer *tokenizer, TextStream *stream,
                      int32_t id);
/* Decodes `ids` and flushes the stream. */
void tokenizer_decode_all(const Tokenizer *tokenizer, TextStream *stream,
                          const Ids *ids);
void tokenizer_flush(const Tokenizer *tokenizer, TextStream *stream);

#endif
