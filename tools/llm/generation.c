/* SPDX-License-Identifier: MIT */
/*
 * Continuous batching. Requests are admitted in order, as soon as the batch has
 * a free slot and all the pages that they can need are free, so none is ever
 * evicted. A step has one token of each sequence that is decoding, and prefill
 * chunks of the oldest prompts.
 */
#include "generation.h"

#include <math.h>

#include "util/progress.h"

typedef struct Sequence {
    Request *request;
    Sampler *sampler;
    Ids pages;
    size_t past;  /* tokens in its KV cache */
    bool has_row; /* it gets a row of logits in this step */
} Sequence;

typedef struct Scheduler {
    const Generation *generation;
    Session *session;
    GenerationStats *stats;
    Ids free_pages;
    size_t admitted;
    Sequence *active; /* oldest first */
    size_t active_count;
    double callback_s;

    /* The inputs and outputs of the current step. */
    Feed *feeds;
    size_t feed_count, rows, prompt_tokens;
    int32_t *best;
    float *checksums;
    float *logits;    /* one row, or NULL if nothing needs them */
    float *penalised; /* the same after the repetition penalty, or NULL */
} Scheduler;

/* The last token is never fed back, so it needs no KV cache slot. */
static size_t cached_tokens(const Request *request)
{
    return request->prompt.count + request->limit - 1;
}

static int largest_first(const void *a, const void *b)
{
    size_t x = *(const size_t *)a, y = *(const size_t *)b;

    return (x < y) - (x > y);
}

Capacity generation_capacity(const Request *requests, size_t count,
                             size_t batch)
{
    g_autofree size_t *lengths = xcalloc(count, sizeof(*lengths));
    Capacity capacity = { .sequences = MIN(count, batch) };

    for (size_t i = 0; i < count; i++) {
        lengths[i] = cached_tokens(&requests[i]);
    }
    qsort(lengths, count, sizeof(*lengths), largest_first);
    capacity.longest = lengths[0];
    for (size_t i = 0; i < capacity.sequences; i++) {
        capacity.pages += pages_for(lengths[i]);
    }
    return capacity;
}

static void admit(Scheduler *s)
{
    const Generation *g = s->generation;

    while (s->admitted < g->count && s->active_count < g->batch) {
        Sequence sequence = { .request = &g->requests[s->admitted] };
        size_t pages = pages_for(cached_tokens(sequence.request));

        if (pages > s->free_pages.count) {
            return;
        }
        while (sequence.pages.count < pages) {
            ids_push(&sequence.pages,
                     s->free_pages.data[--s->free_pages.count]);
        }
        if (g->sampling) {
            sequence.sampler =
                sampler_create(g->sampling, (size_t)g->network->config.vocab);
        }
        s->active[s->active_count++] = sequence;
        s->admitted++;
    }
}

static void release(Scheduler *s, Sequence *sequence)
{
    ids_append(&s->free_pages, &sequence->pages);
    ids_free(&sequence->pages);
    sampler_free(sequence->sampler);
}

static void retire(Scheduler *s)
{
    size_t kept = 0;

    for (size_t i = 0; i < s->active_count; i++) {
        if (s->active[i].request->ended) {
            release(s, &s->active[i]);
        } else {
            s->active[kept++] = s->active[i];
        }
    }
    s->active_count = kept;
}

/*
 * A chunk that does not fit waits for a later step, and is never shortened. So
 * a prompt is split at the same places in any batch, and its sums are computed
 * in the same order.
 */
static void plan(Scheduler *s)
{
    size_t chunk = s->generation->chunk;

    s->feed_count = s->rows = s->prompt_tokens = 0;
    for (size_t i = 0; i < s->active_count; i++) {
        Sequence *sequence = &s->active[i];
        const Ids *prompt = &sequence->request->prompt;
        Feed feed = { .past = sequence->past, .pages = &sequence->pages };

        sequence->has_row = false;
        if (feed.past < prompt->count) {
            feed.ids = prompt->data + feed.past;
            feed.count = MIN(prompt->count - feed.past, chunk);
            if (s->prompt_tokens + feed.count > chunk) {
                continue;
            }
            s->prompt_tokens += feed.count;
        } else {
            feed.ids = sequence->request->ids.data + feed.past - prompt->count;
            feed.count = 1;
        }
        sequence->past += feed.count;
        sequence->has_row = sequence->past >= prompt->count;
        feed.rows = sequence->has_row;
        s->rows += feed.rows;
        s->feeds[s->feed_count++] = feed;
    }
}

static bool is_stop(const StopIds *stop, int32_t id)
{
    for (size_t i = 0; i < stop->count; i++) {
        if (stop->ids[i] == id) {
            return true;
        }
    }
    return false;
}

static void penalise_ids(Scheduler *s, const Ids *ids)
{
    float penalty = s->generation->repetition_penalty;

    for (size_t i = 0; i < ids->count; i++) {
        float logit = s->logits[ids->data[i]];

        s->penalised[ids->data[i]] =
            logit < 0 ? logit * penalty : logit / penalty;
    }
}

/* Fills `s->penalised`, and returns its likeliest token. */
static int32_t penalise(Scheduler *s, const Request *request)
{
    size_t vocab = (size_t)s->generation->network->config.vocab;

    memcpy(s->penalised, s->logits, vocab * sizeof(float));
    penalise_ids(s, &request->prompt);
    penalise_ids(s, &request->ids);
    return sampler_likeliest(s->penalised, vocab);
}

static bool take_token(Scheduler *s, Sequence *sequence, size_t row, Error *err)
{
    const Generation *g = s->generation;
    Request *request = sequence->request;
    int32_t id = s->best[row];
    double start;
    bool ok;

    if (!isfinite(s->checksums[row])) {
        s->stats->failed_request = request;
        return fail(err,
                    "the logits after %zu tokens are not finite: the weights "
                    "are corrupt, or values overflow %s",
                    sequence->past, network_type_name(&g->network->options));
    }
    if (s->logits &&
        !session_read(s->session, ROLE_LOGITS, row, 1, s->logits, err)) {
        return false;
    }
    if (s->penalised) {
        id = penalise(s, request);
    }
    if (sequence->sampler) {
        id = sampler_draw(sequence->sampler,
                          s->penalised ? s->penalised : s->logits, id);
    }
    ids_push(&request->ids, id);
    request->stopped = is_stop(g->stop, id);
    request->ended = request->stopped || request->ids.count == request->limit;

    start = clock_seconds();
    ok = g->on_token(g->opaque, s->logits, err);
    s->callback_s += clock_seconds() - start;
    return ok;
}

static bool step(Scheduler *s, Error *err)
{
    size_t row = 0;

    plan(s);
    if (!session_step(s->session, s->feeds, s->feed_count, err) ||
        !session_read(s->session, ROLE_BEST, 0, s->rows, s->best, err) ||
        !session_read(s->session, ROLE_CHECKSUM, 0, s->rows, s->checksums,
                      err)) {
        return false;
    }
    for (size_t i = 0; i < s->active_count; i++) {
        if (s->active[i].has_row && !take_token(s, &s->active[i], row++, err)) {
            return false;
        }
    }
    return true;
}

static bool timed_step(Scheduler *s, Error *err)
{
    double start = clock_seconds(), seconds;

    s->callback_s = 0;
    if (!step(s, err)) {
        return false;
    }
    seconds = clock_seconds() - start - s->callback_s;
    if (s->prompt_tokens) {
        s->stats->prefill_tokens += s->prompt_tokens;
        s->stats->prefill_s += seconds;
    } else {
        s->stats->decode_tokens += s->rows;
        s->stats->decode_s += seconds;
    }
    return true;
}

/* Progress is shown only until the first token, since text follows it. */
static bool run_steps(Scheduler *s, Error *err)
{
    const Request *first = s->generation->requests;
    Progress progress =
        progress_begin("reading the prompt", first->prompt.count, "tokens");
    bool ok = true;

    for (admit(s); ok && s->active_count; admit(s)) {
        if (!first->ids.count &&
            first->prompt.count - s->active->past > s->generation->chunk) {
            progress_update(&progress, s->active->past);
        } else {
            progress_end(&progress);
        }
        ok = timed_step(s, err);
        retire(s);
    }
    progress_end(&progress);
    return ok;
}

bool generation_run(const Generation *generation, Session *session,
                    GenerationStats *stats, Error *err)
{
    size_t batch = generation->batch;
    size_t vocab = (size_t)generation->network->config.vocab;
    Scheduler s = {
        .generation = generation,
        .session = session,
        .stats = stats,
        .active = xcalloc(batch, sizeof(Sequence)),
        .feeds = xcalloc(batch, sizeof(Feed)),
        .best = xcalloc(batch, sizeof(int32_t)),
        .checksums = xcalloc(batch, sizeof(float)),
    };
    bool ok;

    if (generation->repetition_penalty != 1) {
        s.penalised = xcalloc(vocab, sizeof(float));
    }
    if (s.penalised || generation->sampling || generation->wants_logits) {
        s.logits = xcalloc(vocab, sizeof(float));
    }
    for (size_t page = session_pages(session); page > 0; page--) {
        ids_push(&s.free_pages, (int32_t)page - 1);
    }
    ok = run_steps(&s, err);
    for (size_t i = 0; i < s.active_count; i++) {
        release(&s, &s.active[i]);
    }
    ids_free(&s.free_pages);
    free(s.active);
    free(s.feeds);
    free(s.best);
    free(s.checksums);
    free(s.logits);
    free(s.penalised);
    return ok;
}
