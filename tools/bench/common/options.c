/* SPDX-License-Identifier: MIT */
/* The command line that accel-bench and its peer on the host share. */
#include "options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_EXTENT ((uint64_t)1 << 24)
#define MAX_LAYER 8192
#define MAX_SIZE ((uint64_t)1 << 40)
#define LAYER_FORM "SIDExINxOUTxWINDOWxSTRIDE[xGROUPS]"
#define MAX_COUNT 1000000
#define MAX_CONCURRENCY 65536
#define MAX_TOKENS (1 << 24)

const char *const layout_names[] = { "kn", "nk", NULL };
const char *const direction_names[] = { "d2d", "h2d", "d2h", NULL };
const char *const stream_names[] = { "kernel", "user", "poll", NULL };
const char *const scenario_names[] = { "offline", "poisson", NULL };
const char *const collective_names[] = { "all-reduce", "reduce-scatter",
                                         "all-gather", "all-to-all",
                                         "broadcast",  "send-receive",
                                         NULL };

static const char *const dtype_names[] = { "f32",  "bf16", "f16",
                                           "e4m3", "e5m2", "int8",
                                           "fp8",  "i8",   NULL };
static const enum accel_dtype dtypes[] = { ACCEL_F32,  ACCEL_BF16, ACCEL_F16,
                                           ACCEL_E4M3, ACCEL_E5M2, ACCEL_I8,
                                           ACCEL_E4M3, ACCEL_I8 };

void *allocate(size_t size)
{
    void *memory = malloc(size);

    if (!memory) {
        fail("cannot allocate %zu bytes", size);
    }
    return memory;
}

const char *dtype_name(enum accel_dtype dtype)
{
    size_t i = 0;

    while (dtypes[i] != dtype) {
        i++;
    }
    return dtype_names[i];
}

const char *layer_text(const Layer *l, char text[LAYER_TEXT_SIZE])
{
    snprintf(text, LAYER_TEXT_SIZE,
             "%" PRIu64 "x%" PRIu64 "x%" PRIu64 "x%" PRIu64 "x%" PRIu64
             "x%" PRIu64,
             l->side, l->in, l->out, l->window, l->stride, l->groups);
    return text;
}

/* Reads up to @room numbers with an x between them. Returns how many, or 0. */
static size_t scan_extents(const char *text, uint64_t max, uint64_t *extents,
                           size_t room)
{
    for (size_t i = 0; i < room && cli_scan(&text, 1, max, &extents[i]); i++) {
        if (tolower((unsigned char)*text) != 'x') {
            return *text ? 0 : i + 1;
        }
        text++;
    }
    return 0;
}

static bool parse_shape(const CliOption *option, const char *text)
{
    uint64_t n[3] = { 0 };
    size_t count = scan_extents(text, MAX_EXTENT, n, COUNT(n));

    *(Shape *)option->target = (Shape){ n[0], n[1], n[2] };
    return count == COUNT(n);
}

static bool parse_layer(const CliOption *option, const char *text)
{
    uint64_t n[] = { 0, 0, 0, 0, 0, 1 };

    if (scan_extents(text, MAX_LAYER, n, COUNT(n)) < COUNT(n) - 1) {
        return false;
    }
    if (n[1] % n[5] || n[2] % n[5]) {
        misuse("--layer '%s' has groups that do not divide its channels", text);
    }
    *(Layer *)option->target = (Layer){ n[0], n[1], n[2], n[3], n[4], n[5] };
    return true;
}

static bool parse_size(const CliOption *option, const char *text)
{
    static const char units[] = "KMG";
    uint64_t value;
    bool valid = cli_scan(&text, 1, MAX_SIZE, &value);
    const char *unit =
        *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;

    *(uint64_t *)option->target = value << shift;
    return valid && !text[unit != NULL] && value <= MAX_SIZE >> shift;
}

static bool parse_range(const CliOption *option, const char *text)
{
    uint64_t min;
    bool valid = cli_scan(&text, 1, MAX_TOKENS, &min);
    uint64_t max = min;

    if (valid && *text == '-') {
        text++;
        valid = cli_scan(&text, min, MAX_TOKENS, &max);
    }
    *(Range *)option->target = (Range){ (unsigned)min, (unsigned)max };
    return valid && !*text;
}

static bool parse_levels(const CliOption *option, const char *text)
{
    Load *load = option->target;
    uint64_t value = 0;

    for (load->levels = 0; load->levels < MAX_LEVELS &&
                           cli_scan(&text, value + 1, MAX_CONCURRENCY, &value);
         text++) {
        load->concurrency[load->levels++] = (unsigned)value;
        if (*text != ',') {
            return !*text;
        }
    }
    return false;
}

#define SIZE(to) \
    CLI_PARSE(parse_size, to, "a size from 1 to 1024G, such as 256M")
#define RANGE(to)              \
    CLI_PARSE(parse_range, to, \
              "a number or a range such as 16-64, from 1 to 16777216")

int bench_main(const CliCommand *program, int argc, char **argv)
{
    const CliCommand *command = cli_subcommand(program, argc, argv);
    bool has_ranks = false, has_mesh = false, has_size = false,
         has_range = false;
    unsigned dtype = 0;
    Options o = { 0 };
    const CliOption table[] = {
        { "op", "NAME",
          "all-reduce, reduce-scatter, all-gather, all-to-all, broadcast or "
          "send-receive",
          CLI_CHOICE(&o.collective, 0, collective_names) },
        { "ranks", "N", "how many chips (all, or 2 if simulated)",
          .given = &has_ranks,
          CLI_NUMBER(&o.mesh.shape[0], 1, ACCEL_MESH_MAX_RANKS) },
        { "mesh", "RxC[xD]",
          "the chips, as a mesh; simulated ones are wired in this shape",
          .given = &has_mesh, CLI_MESH(&o.mesh) },
        { "dtype", "TYPE", "f32, bf16, f16, e4m3 (or fp8), e5m2, int8",
          CLI_CHOICE(&dtype, 0, dtype_names) },
        { "shape", "MxNxK", "A is MxK and B is KxN",
          CLI_PARSE(parse_shape, &o.shape,
                    "MxNxK with each from 1 to 16777216") },
        { "layer", "LAYER", LAYER_FORM,
          CLI_PARSE(parse_layer, &o.layer,
                    LAYER_FORM " with each from 1 to 8192") },
        { "layout", "LAYOUT", "B is stored as kn, or transposed as nk",
          CLI_CHOICE(&o.layout, 0, layout_names) },
        { "size", "BYTES", "the data's size, such as 256M", .given = &has_size,
          SIZE(&o.size) },
        { "min-size", "BYTES", "the first size of a sweep that doubles it",
          .given = &has_range, SIZE(&o.min_size) },
        { "max-size", "BYTES", "the last size of that sweep",
          .given = &has_range, SIZE(&o.max_size) },
        { "direction", "WAY", "d2d, h2d or d2h, where d is device and h host",
          CLI_CHOICE(&o.direction, 0, direction_names) },
        { "stream", "KIND",
          "kernel, user, or poll: a user stream that busy-waits",
          CLI_CHOICE(&o.stream, 0, stream_names) },
        { "buffers", "N", "keep N buffers bound during the run",
          CLI_NUMBER(&o.buffers, 0, MAX_COUNT) },
        { "long-job", NULL, "compete with another context's endless GEMMs",
          .given = &o.long_job },
        { "url", "URL", "the server, its /v1, or an endpoint",
          CLI_TEXT(&o.load.url) },
        { "model", "NAME", "the model (the first that the server lists)",
          CLI_TEXT(&o.load.model) },
        { "scenario", "KIND", "offline, or poisson arrivals",
          CLI_CHOICE(&o.load.scenario, 0, scenario_names) },
        { "rate", "R", "mean arrivals per second, for poisson",
          CLI_REAL(&o.load.rate, 1e-3, 1e6, "a number from 0.001 to 1000000") },
        { "concurrency", "N,...", "the most requests at a time",
          CLI_PARSE(
              parse_levels, &o.load,
              "up to 32 rising numbers from 1 to 65536, such as 1,4,16") },
        { "requests", "N", "requests at each concurrency",
          CLI_NUMBER(&o.load.requests, 1, MAX_COUNT) },
        { "input", "N[-M]", "words in a prompt", RANGE(&o.load.input) },
        { "output", "N[-M]", "tokens to ask for", RANGE(&o.load.output) },
        { "ignore-eos", NULL, "ask the server never to stop early",
          .given = &o.load.ignore_eos },
        { "seed", "N", "the seed for prompts, lengths and arrivals",
          CLI_NUMBER(&o.load.seed, 0, UINT32_MAX) },
        { "timeout", "SECONDS", "the time limit of one request",
          CLI_NUMBER(&o.load.timeout, 1, MAX_COUNT) },
        { "plot", "FILE", "also draw the results, as SVG",
          CLI_TEXT(&o.load.plot) },
        { "profile", "NAME", "simulate this chip", CLI_PROFILE(&o.profile) },
        { "timing-only", NULL, "report only the modelled time",
          .given = &o.timing_only },
        { "device", "N", "which device", CLI_NUMBER(&o.device, 0, UINT16_MAX) },
        { "rounds", "N", "report the median of N timings",
          CLI_NUMBER(&o.rounds, 1, MAX_COUNT) },
        { "json", NULL, "print one JSON object", .given = &o.json },
        { 0 },
    };

    cli_parse(command, table, argc - 1, argv + 1);
    if (has_ranks && has_mesh) {
        misuse("give --ranks or --mesh, not both");
    }
    if (has_size && has_range) {
        misuse("give --size or a range of sizes, not both");
    }
    o.dtype = dtypes[dtype];
    ((const Command *)command)->run(&o);
    flush_output();
    return EXIT_SUCCESS;
}
