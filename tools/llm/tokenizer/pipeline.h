/* SPDX-License-Identifier: MIT */
/*
 * Steps that rewrite text and split it into words. Normalizers and
 * pre-tokenizers are both made of them.
 */
#ifndef LLM_TOKENIZER_PIPELINE_H
#define LLM_TOKENIZER_PIPELINE_H

#include "tokenizer/pattern.h"
#include "util/json.h"

enum {
    MAX_STEPS = 32
};

typedef enum {
    STEP_NORMALIZE,    /* normalize to `form` */
    STEP_PREPEND,      /* prepend `text` */
    STEP_BEGIN_WITH,   /* the same, unless already there */
    STEP_BEGIN_FIRST,  /* the same, at the start of the input only */
    STEP_REPLACE,      /* replace `pattern` with `text` */
    STEP_ISOLATE,      /* split off each match of `pattern` */
    STEP_TO_PRINTABLE, /* map bytes to printable characters */
} StepKind;

typedef struct Step {
    StepKind kind;
    unsigned form;
    Span text; /* borrowed from the JSON */
    Pattern *pattern;
} Step;

typedef struct Pipeline {
    Step steps[MAX_STEPS];
    size_t count;
} Pipeline;

/* Valid UTF-8, and whether it begins the input. */
typedef struct Piece {
    Span text;
    bool first;
} Piece;

typedef bool PieceSink(void *opaque, Piece piece, Error *err);

/* `root` is all of tokenizer.json, and must outlive the pipeline. */
bool pipeline_parse_normalizer(Pipeline *pipeline, const json_t *root,
                               Error *err);
bool pipeline_parse_pre_tokenizer(Pipeline *pipeline, const json_t *root,
                                  Error *err);
void pipeline_free(Pipeline *pipeline);

/* Passes each resulting piece to `sink` in order, skipping empty ones. */
bool pipeline_run(const Pipeline *pipeline, Piece piece, PieceSink *sink,
                  void *opaque, Error *err);

typedef struct Metaspace {
    Span mark; /* one character, which stands for a space */
    bool prepend, first_only, split;
} Metaspace;

/* Parses a Metaspace pre-tokenizer or decoder; both have the same fields. */
bool metaspace_parse(Metaspace *metaspace, const json_t *json, Error *err);

#endif
