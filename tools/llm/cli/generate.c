/* SPDX-License-Identifier: MIT */
/* accel-llm generate: load a model, and print how it continues prompts. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/model.h"
#include "cli/prompt.h"
#include "generation.h"
#include "util/file.h"
#include "util/progress.h"

enum {
    DEFAULT_TOKENS = 32
};

typedef struct Run {
    const Options *options;
    Model model;
    Request *requests;
    size_t count, capacity;
    Ids lines;         /* each request's line number in its file */
    Decoding decoding; /* the model's settings, with options applied */
    int logits_fd;
    GenerationStats stats;

    /*
     * Results are printed in request order, even if they finish out of order.
     */
    size_t reported; /* requests printed so far */
    size_t decoded;  /* tokens decoded of the next request */
    TextStream stream;
    json_t *results;
    Progress progress;
} Run;

static bool check_prompt(const ModelConfig *config, const Ids *prompt,
                         Error *err)
{
    if (prompt->count == 0) {
        return fail(
            err,
            "the prompt is empty, and this model needs at least one token");
    }
    if (prompt->count > (size_t)config->context) {
        return fail(err,
                    "the prompt has %zu tokens, but the model's context "
                    "length is %" PRId64,
                    prompt->count, config->context);
    }
    for (size_t i = 0; i < prompt->count; i++) {
        if (prompt->data[i] >= config->vocab) {
            return fail(err,
                        "the prompt has the token id %d, but the model's "
                        "vocabulary has %" PRId64 " tokens",
                        prompt->data[i], config->vocab);
        }
    }
    return true;
}

static bool choose_limit(const Run *run, Request *request, Error *err)
{
    int64_t context = run->model.config.context;
    /* The last token is never fed back, so it needs no KV cache slot. */
    size_t room = (size_t)context - request->prompt.count + 1;
    uint64_t asked = run->options->tokens;

    request->limit = asked ? asked : MIN(DEFAULT_TOKENS, room);
    return request->limit <= room ||
           fail(err,
                "%zu tokens after a prompt of %zu go past the model's "
                "context length of %" PRId64 "; --tokens can be at most %zu",
                request->limit, request->prompt.count, context, room);
}

static bool add_request(void *opaque, Ids *prompt, size_t line, Error *err)
{
    Run *run = opaque;
    Request request = { .prompt = *prompt };

    if (!check_prompt(&run->model.config, prompt, err) ||
        !choose_limit(run, &request, err)) {
        return false;
    }
    run->requests = array_reserve(run->requests, &run->capacity, run->count + 1,
                                  sizeof(request));
    run->requests[run->count++] = request;
    ids_push(&run->lines, (int32_t)line);
    *prompt = (Ids){ 0 };
    return true;
}

static bool read_requests(Run *run, Error *err)
{
    const Options *options = run->options;
    const Tokenizer *tokenizer = run->model.tokenizer;
    autoids Ids prompt = { 0 };

    if (options->prompts) {
        return prompt_read_lines(options, tokenizer, add_request, run, err);
    }
    return prompt_read(options, tokenizer, &prompt, err) &&
           add_request(run, &prompt, 1, err);
}

/* An option overrides the model's own setting. */
static bool choose_sampling(Run *run, Error *err)
{
    const Options *options = run->options;
    const SamplerOptions *given = &options->sampler;
    SamplerOptions *sampler = &run->decoding.sampler;
    uint32_t seed;

    if (options->has_temperature) {
        sampler->temperature = given->temperature;
    }
    if (options->has_top_k) {
        sampler->top_k = given->top_k;
    }
    if (options->has_top_p) {
        sampler->top_p = given->top_p;
    }
    sampler->seed = given->seed;
    run->decoding.sample = sampler->temperature > 0 &&
                           (options->has_temperature || options->has_top_k ||
                            options->has_top_p || options->has_seed);
    if (run->decoding.sample && !options->has_seed) {
        if (getrandom(&seed, sizeof(seed), GRND_INSECURE) < 0) {
            return fail(err, "cannot draw a seed: %s; give --seed",
                        strerror(errno));
        }
        sampler->seed = seed;
    }
    return true;
}

static bool logits_failed(const Run *run, Error *err)
{
    return fail(err, "cannot write %s: %s", run->options->logits,
                strerror(errno));
}

/* Adds the request's new tokens to the stream. */
static void decode(Run *run, const Request *request)
{
    const Tokenizer *tokenizer = run->model.tokenizer;

    if (run->decoded == 0) {
        /* A token decodes differently at the start of the text. */
        tokenizer_decode_all(tokenizer, &run->stream, &request->prompt);
        if (!run->options->echo) {
            g_string_truncate(run->stream.text, 0);
        }
    }
    while (run->decoded < request->ids.count) {
        tokenizer_decode(tokenizer, &run->stream,
                         request->ids.data[run->decoded++]);
    }
    if (request->ended) {
        tokenizer_flush(tokenizer, &run->stream);
    }
}

static bool print_text(Run *run, const Request *request, Error *err)
{
    GString *text = run->stream.text;

    if (request->ended) {
        g_string_append(text, "\n");
    }
    if (!file_write_all(STDOUT_FILENO, string_span(text))) {
        return fail(err, "cannot write the output: %s", strerror(errno));
    }
    g_string_truncate(text, 0);
    return true;
}

static void keep_result(Run *run, const Request *request)
{
    Span text = string_span(run->stream.text);
    json_t *result = json_pack("{ss% so so ss}", "text", text.data, text.size,
                               "prompt_ids", json_from_ids(&request->prompt),
                               "ids", json_from_ids(&request->ids), "stop",
                               request->stopped ? "eos" : "length");

    if (run->options->prompts) {
        json_object_set_new(result, "line",
                            json_integer(run->lines.data[run->reported]));
        progress_update(&run->progress, run->reported + 1);
    }
    json_array_append_new(run->results, result);
}

static bool on_token(void *opaque, const float *logits, Error *err)
{
    Run *run = opaque;
    Span row = { (const char *)logits,
                 (size_t)run->model.config.vocab * sizeof(*logits) };

    if (run->logits_fd >= 0 && !file_write_all(run->logits_fd, row)) {
        return logits_failed(run, err);
    }
    for (; run->reported < run->count; run->reported++) {
        const Request *request = &run->requests[run->reported];

        if (run->decoded == request->ids.count) {
            break;
        }
        decode(run, request);
        if (!run->options->json && !print_text(run, request, err)) {
            return false;
        }
        if (!request->ended) {
            break;
        }
        if (run->options->json) {
            keep_result(run, request);
        }
        text_stream_free(&run->stream);
        run->stream = text_stream_new();
        run->decoded = 0;
    }
    return true;
}

static bool generate(Run *run, Error *err)
{
    static const StopIds never = { 0 };
    const Options *options = run->options;
    Generation generation = {
        .network = run->model.network,
        .requests = run->requests,
        .count = run->count,
        .batch = options->batch,
        .chunk = options->prefill_chunk,
        .stop = options->ignore_eos ? &never : &run->decoding.stop,
        .repetition_penalty = (float)run->decoding.repetition_penalty,
        .sampling = run->decoding.sample ? &run->decoding.sampler : NULL,
        .on_token = on_token,
        .opaque = run,
        .wants_logits = options->logits != NULL,
    };
    bool ok;

    if (options->logits) {
        run->logits_fd = open(options->logits,
                              O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        if (run->logits_fd < 0) {
            return logits_failed(run, err);
        }
    }
    run->progress = progress_begin("generating", run->count, "prompts");
    ok = generation_run(&generation, run->model.session, &run->stats, err);
    progress_end(&run->progress);
    if (run->stats.failed_request && options->prompts) {
        int32_t line =
            run->lines.data[run->stats.failed_request - run->requests];

        prompt_locate_error(options->prompts, (size_t)line, err);
    }
    return ok;
}

static json_t *rate(size_t tokens, double seconds)
{
    return json_real(seconds > 0 ? (double)tokens / seconds : 0);
}

static bool print_json(Run *run, Error *err)
{
    const GenerationStats *stats = &run->stats;
    json_auto_t *object = run->options->prompts
                              ? json_pack("{sO}", "results", run->results)
                              : json_incref(json_array_get(run->results, 0));

    json_object_set_new(
        object, "seed",
        run->decoding.sample
            ? json_integer((json_int_t)run->decoding.sampler.seed)
            : json_null());
    json_object_set_new(object, "prefill_tok_s",
                        rate(stats->prefill_tokens, stats->prefill_s));
    json_object_set_new(object, "decode_tok_s",
                        rate(stats->decode_tokens, stats->decode_s));
    if (!model_report(&run->model, object, err)) {
        return false;
    }
    json_print(object);
    return true;
}

static void run_free(Run *run)
{
    for (size_t i = 0; i < run->count; i++) {
        ids_free(&run->requests[i].prompt);
        ids_free(&run->requests[i].ids);
    }
    free(run->requests);
    ids_free(&run->lines);
    json_decref(run->results);
    text_stream_free(&run->stream);
    close_fd_at(&run->logits_fd);
    model_free(&run->model);
}

bool command_generate(const Options *options, Error *err)
{
    Run run = { .options = options,
                .logits_fd = -1,
                .results = json_array(),
                .stream = text_stream_new() };
    bool ok = model_read(&run.model, options, &run.decoding, err) &&
              read_requests(&run, err) && choose_sampling(&run, err) &&
              model_start(
                  &run.model, options, TASK_PREDICT,
                  generation_capacity(run.requests, run.count, options->batch),
                  err) &&
              generate(&run, err) && (!options->json || print_json(&run, err));

    run_free(&run);
    return ok;
}
