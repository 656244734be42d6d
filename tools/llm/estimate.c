/* SPDX-License-Identifier: MIT */
/* Times a sample of a workload's steps, and extrapolates the total. */
#include "estimate.h"

#include <math.h>

#include "model/session.h"
#include "model/status.h"

#define GOLDEN_SECTION 0.6180339887498949

typedef struct Estimator {
    Workload workload;
    Session *session;
    Ids zeros; /* dummy ids: all tokens cost the same */
    Ids *pages;
    Feed *feeds;
    Cost before; /* the chip's counters before the step */
    Error *err;
} Estimator;

/* A step in which each of the first `sequences` has the same token counts. */
typedef struct Step {
    size_t sequences, past, count, rows;
} Step;

static double counter(const json_t *counters, const char *name)
{
    return json_number_value(json_object_get(counters, name));
}

static bool read_spent(Estimator *e, Cost *spent)
{
    json_auto_t *counters = session_counters(e->session, e->err);

    *spent = (Cost){
        .seconds = counter(counters, "modelled_ps") / 1e12,
        .joules = counter(counters, "modelled_nj") / 1e9,
        .hbm_traffic = counter(counters, "hbm_read_bytes") +
                       counter(counters, "hbm_write_bytes"),
    };
    return counters != NULL;
}

/* Runs the step once, and adds its cost to `total`, multiplied by `times`. */
static bool run_step(Estimator *e, Step step, double times, Cost *total)
{
    Cost now;

    for (size_t i = 0; i < step.sequences; i++) {
        e->feeds[i] = (Feed){ e->zeros.data, step.count, step.past,
                              &e->pages[i], step.rows };
    }
    if (!session_step(e->session, e->feeds, step.sequences, e->err) ||
        !read_spent(e, &now)) {
        return false;
    }
    total->seconds += times * (now.seconds - e->before.seconds);
    total->joules += times * (now.joules - e->before.joules);
    total->hbm_traffic += times * (now.hbm_traffic - e->before.hbm_traffic);
    e->before = now;
    return true;
}

/*
 * Times consecutive steps, each of which adds its tokens to the KV cache. The
 * steps are divided into spans, and each span is sampled at two steps that lie
 * symmetrically about its middle. That is exact where time grows linearly. Time
 * also jumps whenever another MME tile is needed, so spans end at those jumps.
 */
static bool run_series(Estimator *e, Step first, size_t steps, double times,
                       Cost *total)
{
    size_t samples = e->workload.samples, each = 1, before = 0;

    /* Prefill steps are slow to time, and each covers many of those jumps. */
    if (samples && first.count > 1) {
        samples = MAX(samples / 8, 2);
    }
    if (samples && samples < steps) {
        each = 2 * steps / samples;
    }
    if (each > 1 && first.count == 1) {
        each = each <= PAGE_TOKENS / 2 ? PAGE_TOKENS / 2
                                       : pages_for(each) * PAGE_TOKENS;
        before = first.past;
    }
    for (size_t span = 1, start = 0, end; start < steps; span++, start = end) {
        end = MIN(start + each - (before + start) % each, steps);

        double length = (double)(end - start);
        size_t inset =
            (size_t)(fmod((double)span * GOLDEN_SECTION, 1) * length);
        const size_t chosen[] = { start + inset, end - 1 - inset };
        size_t count = chosen[0] == chosen[1] ? 1 : 2;

        for (size_t i = 0; i < count; i++) {
            Step step = first;

            step.past += chosen[i] * first.count;
            if (!run_step(e, step, times * length / (double)count, total)) {
                return false;
            }
        }
    }
    return true;
}

/* Short prompts share a step, and a long one takes several. */
static bool prefill(Estimator *e, Cost *total)
{
    const Workload *w = &e->workload;
    size_t together = MIN(MAX(MAX_STEP_TOKENS / w->input, 1), w->batch);
    size_t groups = w->batch / together, rest = w->batch % together;
    size_t chunks = (w->input - 1) / MAX_STEP_TOKENS;
    Step last = { together, chunks * MAX_STEP_TOKENS, .rows = 1 };

    last.count = w->input - last.past;
    if (!run_series(e, (Step){ 1, 0, MAX_STEP_TOKENS, 0 }, chunks,
                    (double)w->batch, total) ||
        !run_step(e, last, (double)groups, total)) {
        return false;
    }
    last.sequences = rest;
    return !rest || run_step(e, last, 1, total);
}

static bool run_steps(Estimator *e, size_t pages_each, Estimate *estimate)
{
    const Workload *w = &e->workload;
    bool ok;

    e->pages = xcalloc(w->batch, sizeof(*e->pages));
    e->feeds = xcalloc(w->batch, sizeof(*e->feeds));
    for (size_t i = 0; i < w->input; i++) {
        ids_push(&e->zeros, 0);
    }
    for (size_t page = 0; page < w->batch * pages_each; page++) {
        ids_push(&e->pages[page / pages_each], (int32_t)page);
    }
    ok = w->output ? prefill(e, &estimate->prefill) &&
                         run_series(e, (Step){ w->batch, w->input, 1, 1 },
                                    w->output - 1, 1, &estimate->decode)
                   : run_step(e, (Step){ w->batch, 0, w->input, w->input }, 1,
                              &estimate->prefill);
    for (size_t i = 0; i < w->batch; i++) {
        ids_free(&e->pages[i]);
    }
    ids_free(&e->zeros);
    free(e->pages);
    free(e->feeds);
    return ok;
}

static bool check_size(const ModelConfig *config, Workload w, size_t longest,
                       Error *err)
{
    if (longest > (size_t)config->context) {
        return fail(err,
                    "an input of %zu tokens and an output of %zu are more than "
                    "the model's context of %zu",
                    w.input, w.output, (size_t)config->context);
    }
    if (!w.output && w.batch * w.input > MAX_FORWARD_TOKENS) {
        return fail(err, "one forward pass takes at most %d tokens, not %zu",
                    MAX_FORWARD_TOKENS, w.batch * w.input);
    }
    return true;
}

bool estimate_run(const Chips *chips, const ModelConfig *config,
                  NetworkOptions options, Workload w, Estimate *estimate,
                  Error *err)
{
    /* The last token is not fed back. */
    size_t longest = w.input + MAX(w.output, 1) - 1;
    size_t tokens = w.output
                        ? MAX(w.batch, MIN(w.batch * w.input, MAX_STEP_TOKENS))
                        : w.batch * w.input;
    const SessionOptions settings = {
        .capacity = { .sequences = w.batch,
                      .longest = longest,
                      .pages = w.batch * pages_for(longest),
                      .tokens = tokens,
                      .rows = w.output ? w.batch : tokens },
    };
    Estimator e = { .workload = w, .err = err };
    Network *network = NULL;
    bool ok;

    *estimate = (Estimate){ 0 };
    options.task = w.output ? TASK_PREDICT : TASK_LOGITS;
    options.most_sequences = w.batch;
    options.most_tokens = tokens;
    ok = check_size(config, w, longest, err) &&
         (network = network_build(config, &options, err)) &&
         (e.session = session_open_empty(chips, network, &settings,
                                         &estimate->hbm_bytes,
                                         &estimate->too_large, err)) &&
         read_spent(&e, &e.before) &&
         run_steps(&e, pages_for(longest), estimate);
    session_close(e.session);
    network_free(network);
    return ok;
}
