/* SPDX-License-Identifier: MIT */
/* accel-bench serve: a language model's server under load. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../common/plot.h"
#include "../../common/text.h"
#include "../bench.h"
#include "client.h"

/* In milliseconds; NAN if there were no samples. */
typedef struct Spread {
    double median, p99;
} Spread;

typedef struct Level {
    unsigned concurrency;
    size_t completed, failed;
    double seconds, tokens, prompt_tokens;
    Spread first_token, per_token;
    char error[sizeof((Reply){ 0 }.error)];
} Level;

static unsigned draw(uint64_t *state, Range range)
{
    return range.least + next_random(state) % (range.most - range.least + 1);
}

/* Each level gets the same lengths and arrivals, but prompts of its own. */
static Request *plan(const Load *load, size_t count, uint64_t level)
{
    Request *requests = allocate(count * sizeof(*requests));
    uint64_t state = load->seed;
    double arrival = 0;

    for (size_t i = 0; i < count; i++) {
        requests[i] = (Request){ .arrival = arrival };
        requests[i].seed =
            (uint64_t)next_random(&state) << 32 ^ level << 20 ^ i;
        requests[i].words = draw(&state, load->input);
        requests[i].max_tokens = draw(&state, load->output);

        double uniform = (next_random(&state) % (1 << 24) + 0.5) / (1 << 24);

        arrival -=
            load->scenario == SCENARIO_POISSON ? log(uniform) / load->rate : 0;
    }
    return requests;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

/* Uses the nearest rank, so p99 of fewer than 100 samples is the maximum. */
static Spread spread_of(double *seconds, size_t count)
{
    if (!count) {
        return (Spread){ NAN, NAN };
    }
    qsort(seconds, count, sizeof(*seconds), ascending);
    return (Spread){ (seconds[(count - 1) / 2] + seconds[count / 2]) * 500,
                     seconds[(99 * count + 99) / 100 - 1] * 1000 };
}

static void summarise(Level *level, const Load *load, const Request *requests)
{
    double *first = allocate(load->requests * sizeof(*first));
    double *each = allocate(load->requests * sizeof(*each));
    size_t timed = 0;

    for (const Request *r = requests; r < requests + load->requests; r++) {
        const Reply *reply = &r->reply;

        level->seconds = fmax(level->seconds, r->ended);
        if (reply->error[0]) {
            if (!level->failed++) {
                memcpy(level->error, reply->error, sizeof(level->error));
            }
            continue;
        }
        /* Count from the arrival, which includes the time in our queue. */
        first[level->completed++] =
            reply->first -
            (load->scenario == SCENARIO_POISSON ? r->arrival : r->sent);
        if (reply->tokens > 1 && reply->pieces > 1) {
            each[timed++] =
                (reply->last - reply->first) / (double)(reply->tokens - 1);
        }
        level->tokens += (double)reply->tokens;
        level->prompt_tokens += (double)reply->prompt_tokens;
    }
    level->first_token = spread_of(first, level->completed);
    level->per_token = spread_of(each, timed);
    free(first);
    free(each);
}

static Level run_level(Client *client, const Load *load, size_t index)
{
    Level level = { .concurrency = load->concurrency[index] };
    Request *requests = plan(load, load->requests, index + 1);

    if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "%u requests, %u at a time...\r", load->requests,
                level.concurrency);
    }
    client_run(client, requests, load->requests, level.concurrency);
    if (isatty(STDERR_FILENO)) {
        fputs("\033[K", stderr);
    }
    summarise(&level, load, requests);
    free(requests);
    return level;
}

static void warm_up(Client *client, const Load *load)
{
    Request *request = plan(load, 1, 0);

    client_run(client, request, 1, 1);
    if (request->reply.error[0]) {
        fail_because("the first request failed", request->reply.error);
    }
    free(request);
}

static void print_heading(const Client *client, const Load *load)
{
    text_print(stdout, client_model(client), 120);
    printf(": %s, %u requests a row\n", scenario_names[load->scenario],
           load->requests);
    printf("%11s %7s %9s %9s %21s %21s\n%61s %10s %10s\n", "", "", "", "",
           "first token, ms", "each token, ms",
           "concurrency  failed     req/s     tok/s     median        p99",
           "median", "p99");
}

static void print_level(const Level *level)
{
    const double times[] = { level->first_token.median, level->first_token.p99,
                             level->per_token.median, level->per_token.p99 };

    printf("%11u %7zu %9.2f %9.1f", level->concurrency, level->failed,
           (double)level->completed / level->seconds,
           level->tokens / level->seconds);
    for (size_t i = 0; i < COUNT(times); i++) {
        if (isnan(times[i])) {
            printf(" %10s", "-");
        } else {
            printf(" %10.1f", times[i]);
        }
    }
    putchar('\n');
    fflush(stdout);
}

static json_t *spread_json(Spread spread)
{
    return json_pack("{so? so?}", "median", json_real(spread.median), "p99",
                     json_real(spread.p99));
}

static void print_json(const Client *client, const Load *load,
                       const Level *levels)
{
    json_t *rows = json_array();
    json_auto_t *all = json_pack(
        "{ss ss ss so? sI so}", "benchmark", "serve", "model",
        client_model(client), "scenario", scenario_names[load->scenario],
        "rate",
        load->scenario == SCENARIO_POISSON ? json_real(load->rate) : NULL,
        "seed", (json_int_t)load->seed, "levels", rows);

    for (const Level *l = levels; all && l < levels + load->levels; l++) {
        json_t *row = json_pack(
            "{si sI sI sf sf sf sI sI so so}", "concurrency",
            (int)l->concurrency, "completed", (json_int_t)l->completed,
            "failed", (json_int_t)l->failed, "seconds", l->seconds,
            "requests_per_s", (double)l->completed / l->seconds, "tokens_per_s",
            l->tokens / l->seconds, "input_tokens",
            (json_int_t)fmin(l->prompt_tokens, 0x1p62), "output_tokens",
            (json_int_t)fmin(l->tokens, 0x1p62), "first_token_ms",
            spread_json(l->first_token), "token_ms", spread_json(l->per_token));

        if (json_array_append_new(rows, row)) {
            fail("out of memory");
        }
    }
    json_dumpf(all, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
}

static void save_plot(const Client *client, const Load *load,
                      const Level *levels)
{
    static const PlotAxis x = { "requests at a time", PLOT_LOG2 };
    PlotPoint points[6][MAX_LEVELS];
    PlotSeries series[COUNT(points)];

    for (size_t i = 0; i < load->levels; i++) {
        const Level *l = &levels[i];
        const double y[] = { l->first_token.median, l->first_token.p99,
                             l->per_token.median, l->per_token.p99,
                             l->tokens / l->seconds };

        for (size_t j = 0; j < COUNT(y); j++) {
            points[j][i] = (PlotPoint){ l->concurrency, y[j] };
        }
        points[5][i] = (PlotPoint){ l->per_token.median, y[4] };
    }
    for (size_t j = 0; j < COUNT(series); j++) {
        const char *name = j % 2 ? "99th percentile" : "median";

        series[j] = (PlotSeries){ j < 4 ? name : NULL, PLOT_CURVE, points[j],
                                  load->levels };
    }

    const Plot plots[] = {
        { "Throughput", x, { "output tokens/s" }, &series[4], 1 },
        { "Throughput against latency",
          { "median ms per token" },
          { "output tokens/s" },
          &series[5],
          1 },
        { "Time to first token", x, { "ms" }, &series[0], 2 },
        { "Time per output token", x, { "ms" }, &series[2], 2 },
    };
    const Figure figure = { client_model(client),
                            scenario_names[load->scenario], plots,
                            COUNT(plots) };

    if (!figure_save(load->plot, &figure)) {
        fail("cannot write %s: %s", load->plot, strerror(errno));
    }
}

static void run(const Options *options)
{
    const Load *load = &options->load;
    Level levels[MAX_LEVELS];

    if (!load->url) {
        misuse("serve needs --url");
    }

    Client *client = client_open(load);

    warm_up(client, load);
    if (!options->json) {
        print_heading(client, load);
    }
    for (size_t i = 0; i < load->levels; i++) {
        levels[i] = run_level(client, load, i);
        if (!options->json) {
            print_level(&levels[i]);
        }
    }
    if (options->json) {
        print_json(client, load, levels);
    }
    if (load->plot) {
        save_plot(client, load, levels);
    }
    client_close(client);
    for (size_t i = 0; i < load->levels; i++) {
        if (levels[i].failed) {
            fail_because("some requests failed; the first", levels[i].error);
        }
    }
}

const Command serve_command = {
    BENCH_COMMAND("serve",
                  "the throughput and latency of an OpenAI-style server"),
    .cli.example = "accel-bench serve --url http://127.0.0.1:8080 "
                   "--concurrency 1,4,8 --plot load.svg",
    .cli.options = CLI_LIST("url", "model", "scenario=offline", "rate=1",
                            "concurrency=1,2,4,8", "requests=16", "input=16-64",
                            "output=16-48", "ignore-eos", "seed=1",
                            "timeout=600", "plot", "json"),
    .run = run,
};
