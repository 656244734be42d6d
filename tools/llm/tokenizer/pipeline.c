/* SPDX-License-Identifier: MIT */
/* Run the steps that rewrite text and split it into words. */
#include "tokenizer/pipeline.h"

#include "tokenizer/unicode.h"
#include "util/utf8.h"

/*
 * Limits the growth from chained replacements. The worst legitimate step, NFKD,
 * makes text 11 times as long.
 */
enum {
    MAX_GROWTH = 32,
    GROWTH_ALLOWANCE = 256
};

typedef struct Run {
    const Step *end;
    PieceSink *sink;
    void *opaque;
    size_t budget; /* bytes that the steps may still add */
    Error *err;
} Run;

static bool run_from(Run *run, const Step *step, Piece piece);

/* Advances `match` to the next match. Start with all zeros. */
static bool next_match(Run *run, Pattern *pattern, Span text, Match *match)
{
    size_t from = match->end;

    if (match->found && match->start == match->end) {
        if (from == text.size) {
            match->found = false;
            return true;
        }
        utf8_next(text, &from);
    }
    return pattern_find(pattern, text, from, match, run->err);
}

static bool run_slice(Run *run, const Step *step, Piece piece, size_t start,
                      size_t end)
{
    return run_from(run, step,
                    (Piece){ span_slice(piece.text, start, end),
                             piece.first && start == 0 });
}

static bool isolate(Run *run, const Step *step, Piece piece)
{
    Match match = { 0 };

    do {
        size_t done = match.end;

        if (!next_match(run, step->pattern, piece.text, &match) ||
            !run_slice(run, step + 1, piece, done, match.start) ||
            !run_slice(run, step + 1, piece, match.start, match.end)) {
            return false;
        }
    } while (match.found);
    return true;
}

static bool replace(Run *run, const Step *step, Span text, GString *out)
{
    Match match = { 0 };

    do {
        size_t done = match.end;

        if (!next_match(run, step->pattern, text, &match)) {
            return false;
        }
        string_append(out, span_slice(text, done, match.start));
        if (match.found) {
            string_append(out, step->text);
        }
    } while (match.found && out->len <= text.size + run->budget);
    return true;
}

static bool rewrite(Run *run, const Step *step, Piece piece, GString *out)
{
    bool wanted = step->kind != STEP_BEGIN_FIRST || piece.first;

    switch (step->kind) {
    case STEP_NORMALIZE:
        unicode_normalize(out, piece.text, step->form);
        return true;
    case STEP_TO_PRINTABLE:
        bytes_to_printable(out, piece.text);
        return true;
    case STEP_REPLACE:
        return replace(run, step, piece.text, out);
    default:
        if (step->kind == STEP_PREPEND ||
            (wanted && !span_starts_with(piece.text, step->text))) {
            string_append(out, step->text);
        }
        string_append(out, piece.text);
        return true;
    }
}

static bool run_from(Run *run, const Step *step, Piece piece)
{
    g_autoptr(GString) text = g_string_new(NULL);
    size_t growth;

    if (piece.text.size == 0) {
        return true;
    }
    if (step == run->end) {
        return run->sink(run->opaque, piece, run->err);
    }
    if (step->kind == STEP_ISOLATE) {
        return isolate(run, step, piece);
    }
    if (!rewrite(run, step, piece, text)) {
        return false;
    }
    growth = text->len - MIN(text->len, piece.text.size);
    if (growth > run->budget) {
        return fail(run->err,
                    "the tokenizer makes the text more than %d times "
                    "as long",
                    MAX_GROWTH);
    }
    run->budget -= growth;
    return run_from(run, step + 1, (Piece){ string_span(text), piece.first });
}

bool pipeline_run(const Pipeline *pipeline, Piece piece, PieceSink *sink,
                  void *opaque, Error *err)
{
    Run run = {
        .end = pipeline->steps + pipeline->count,
        .sink = sink,
        .opaque = opaque,
        .budget = MAX_GROWTH * piece.text.size + GROWTH_ALLOWANCE,
        .err = err,
    };

    return run_from(&run, pipeline->steps, piece);
}

void pipeline_free(Pipeline *pipeline)
{
    for (size_t i = 0; i < pipeline->count; i++) {
        pattern_free(pipeline->steps[i].pattern);
    }
}
