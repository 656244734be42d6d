/* SPDX-License-Identifier: MIT */
/* From tokens back to text, one token at a time. */
#ifndef LLM_TOKENIZER_DECODER_H
#define LLM_TOKENIZER_DECODER_H

#include "util/json.h"

/* Spans are borrowed from the JSON. */
typedef struct Decoder {
    int stage;       /* of the latest component; they come in a fixed order */
    bool byte_level; /* tokens spell bytes as printable characters */
    Span from, to;   /* a replacement in each token, unless `from` is empty */
    bool bare_first; /* in the first token, `from` is just removed */
    bool byte_fallback; /* <0xNN> is a byte */
    Span strip;         /* dropped once from the start of the text */
} Decoder;

typedef struct TextStream {
    GString *text; /* valid UTF-8; the caller may empty it */
    GString *held; /* bytes whose meaning depends on the next token */
    bool has_token, has_text;
} TextStream;

bool decoder_parse(Decoder *decoder, const json_t *root, Error *err);
void decoder_push(const Decoder *decoder, TextStream *stream, Span token);
/* Emits the held bytes; an unfinished character becomes U+FFFD. */
void decoder_flush(const Decoder *decoder, TextStream *stream);
TextStream text_stream_new(void);
void text_stream_free(TextStream *stream);

#endif
