/* SPDX-License-Identifier: MIT */
/* The tokens of a text of any size, read a piece at a time. */
#ifndef LLM_CORPUS_H
#define LLM_CORPUS_H

#include <stdio.h>

#include "tokenizer/tokenizer.h"

typedef struct Corpus {
    const char *name; /* for messages */
    Ids ids;          /* read, and not yet dropped */
    uint64_t size;    /* of the file, or 0 if that is unknown */
    uint64_t offset;  /* bytes read */

    const Tokenizer *tokenizer;
    int64_t vocab;
    FILE *file;       /* NULL after its end */
    GString *mark;    /* its byte order mark, if it is UTF-16 */
    GString *text;    /* UTF-8 that has no tokens yet */
    GString *context; /* the character before `text` */
    size_t line;      /* the line on which `text` begins */
    bool begun;
} Corpus;

/* "-" is standard input. Close the corpus whether this succeeds or not. */
bool corpus_open(Corpus *corpus, const char *path, const Tokenizer *tokenizer,
                 int64_t vocab, Error *err);
bool corpus_open_text(Corpus *corpus, const char *name, const char *text,
                      const Tokenizer *tokenizer, int64_t vocab, Error *err);
void corpus_close(Corpus *corpus);

/* Reads until `ids` has `count`, or the text ends. */
bool corpus_fill(Corpus *corpus, size_t count, Error *err);
void corpus_drop(Corpus *corpus, size_t count);

#endif
