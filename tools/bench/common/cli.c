/* SPDX-License-Identifier: MIT */
/* The command line that accel-bench and its peer on the host share. */
#include "cli.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_EXTENT ((uint64_t)1 << 24)
#define MAX_LAYER 8192
#define MAX_SIZE ((uint64_t)1 << 40)
#define MAX_ROUNDS 1000000
#define MAX_BUFFERS 1000000
#define MAX_REQUESTS 1000000
#define MAX_TIMEOUT 1000000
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

static const struct {
    Option option;
    const char *name, *argument, *help;
} table[] = {
    { OPTION_OP, "op", "NAME",
      "all-reduce, reduce-scatter, all-gather, all-to-all,\n"
      "                      broadcast or send-receive" },
    { OPTION_RANKS, "ranks", "N", "otherwise all chips; 2 simulated ones" },
    { OPTION_MESH, "mesh", "RxC[xD]", "as many, wired so if simulated" },
    { OPTION_DTYPE, "dtype", "TYPE",
      "f32, bf16, f16, e4m3 (or fp8), e5m2, int8" },
    { OPTION_SHAPE, "shape", "MxNxK", "A is MxK and B is KxN" },
    { OPTION_LAYER, "layer", "LAYER", "SIDExINxOUTxWINDOWxSTRIDE[xGROUPS]" },
    { OPTION_LAYOUT, "layout", "LAYOUT",
      "B is stored as kn, or transposed as nk" },
    { OPTION_SIZE, "size", "BYTES", "with an optional K, M or G" },
    { OPTION_MIN_SIZE, "min-size", "BYTES",
      "without --size, double from this" },
    { OPTION_MAX_SIZE, "max-size", "BYTES", "up to this" },
    { OPTION_DIRECTION, "direction", "WAY", "d2d, h2d or d2h (device, host)" },
    { OPTION_STREAM, "stream", "KIND",
      "kernel, user, or poll (user, spinning)" },
    { OPTION_BUFFERS, "buffers", "N", "keep so many buffers bound meanwhile" },
    { OPTION_LONG_JOB, "long-job", NULL, "run beside another's endless GEMMs" },
    { OPTION_URL, "url", "URL", "the server, its /v1, or an endpoint" },
    { OPTION_MODEL, "model", "NAME", "otherwise the first that it lists" },
    { OPTION_SCENARIO, "scenario", "KIND", "offline, or poisson arrivals" },
    { OPTION_RATE, "rate", "R", "mean arrivals a second, for poisson" },
    { OPTION_CONCURRENCY, "concurrency", "N,...",
      "the most requests at a time" },
    { OPTION_REQUESTS, "requests", "N", "for each concurrency" },
    { OPTION_INPUT, "input", "N[-M]", "words in a prompt" },
    { OPTION_OUTPUT, "output", "N[-M]", "tokens to ask for" },
    { OPTION_IGNORE_EOS, "ignore-eos", NULL,
      "ask the server never to stop early" },
    { OPTION_SEED, "seed", "N", "for prompts, lengths and arrivals" },
    { OPTION_TIMEOUT, "timeout", "SECONDS", "for one request" },
    { OPTION_PLOT, "plot", "FILE", "also draw the results, as SVG" },
    { OPTION_PROFILE, "profile", "NAME", "simulate this chip" },
    { OPTION_TIMING_ONLY, "timing-only", NULL, "give the modelled time alone" },
    { OPTION_DEVICE, "device", "N", "which device" },
    { OPTION_ROUNDS, "rounds", "N", "report the median of so many timings" },
    { OPTION_JSON, "json", NULL, "print one JSON object" },
};

static const char *program_name;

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

static unsigned parse_choice(const char *name, const char *text,
                             const char *const *choices)
{
    char list[128] = "";
    size_t used = 0;

    for (unsigned i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) {
            return i;
        }
        used += (size_t)snprintf(list + used, sizeof(list) - used, "%s%s",
                                 i ? ", " : "", choices[i]);
    }
    misuse("--%s '%s' is not one of: %s", name, text, list);
}

/* Reads decimal digits and steps over them. */
static bool take_number(const char **text, uint64_t least, uint64_t most,
                        uint64_t *value)
{
    char *end;

    if (!isdigit((unsigned char)**text)) {
        return false;
    }
    *value = strtoull(*text, &end, 10);
    *text = end;
    return *value >= least && *value <= most;
}

static unsigned parse_count(const char *name, const char *text, unsigned least,
                            unsigned most)
{
    const char *rest = text;
    uint64_t value;

    if (!take_number(&rest, least, most, &value) || *rest) {
        misuse("--%s '%s' is not a number from %u to %u", name, text, least,
               most);
    }
    return (unsigned)value;
}

static Shape parse_shape(const char *text)
{
    const char *rest = text;
    uint64_t extents[3];

    for (size_t i = 0; i < 3; i++) {
        if (!take_number(&rest, 1, MAX_EXTENT, &extents[i]) ||
            tolower((unsigned char)*rest++) != (i < 2 ? 'x' : '\0')) {
            misuse("--shape '%s' is not MxNxK with each from 1 to %" PRIu64,
                   text, MAX_EXTENT);
        }
    }
    return (Shape){ extents[0], extents[1], extents[2] };
}

static Layer parse_layer(const char *text)
{
    uint64_t n[] = { 0, 0, 0, 0, 0, 1 };
    const char *rest = text;
    size_t count = 0;
    bool valid;

    do {
        valid =
            count < COUNT(n) && take_number(&rest, 1, MAX_LAYER, &n[count++]);
    } while (valid && tolower((unsigned char)*rest) == 'x' && *++rest);
    if (!valid || *rest || count < COUNT(n) - 1 ||
        !isdigit((unsigned char)rest[-1])) {
        misuse("--layer '%s' is not SIDExINxOUTxWINDOWxSTRIDE[xGROUPS] with "
               "each from 1 to %d",
               text, MAX_LAYER);
    }
    if (n[1] % n[5] || n[2] % n[5]) {
        misuse("--layer '%s' has groups that do not divide its channels", text);
    }
    return (Layer){ n[0], n[1], n[2], n[3], n[4], n[5] };
}

const char *layer_text(const Layer *l, char text[LAYER_TEXT_SIZE])
{
    snprintf(text, LAYER_TEXT_SIZE,
             "%" PRIu64 "x%" PRIu64 "x%" PRIu64 "x%" PRIu64 "x%" PRIu64
             "x%" PRIu64,
             l->side, l->in, l->out, l->window, l->stride, l->groups);
    return text;
}

static uint64_t parse_size(const char *name, const char *text)
{
    static const char units[] = "KMG";
    const char *rest = text;
    uint64_t value = 0;
    bool valid = take_number(&rest, 1, MAX_SIZE, &value);
    const char *unit =
        *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;

    if (!valid || rest[unit != NULL] || value > MAX_SIZE >> shift) {
        misuse("--%s '%s' is not a size from 1 to %" PRIu64 "G, such as 256M",
               name, text, MAX_SIZE >> 30);
    }
    return value << shift;
}

static Range parse_range(const char *name, const char *text)
{
    const char *rest = text;
    uint64_t least = 0, most;
    bool valid = take_number(&rest, 1, MAX_TOKENS, &least);

    most = least;
    if (valid && *rest == '-') {
        rest++;
        valid = take_number(&rest, least, MAX_TOKENS, &most);
    }
    if (!valid || *rest) {
        misuse(
            "--%s '%s' is not a number or a range such as 16-64, from 1 to %d",
            name, text, MAX_TOKENS);
    }
    return (Range){ (unsigned)least, (unsigned)most };
}

static void parse_levels(Load *load, const char *text)
{
    const char *rest = text;
    uint64_t value = 0;

    for (load->levels = 0;
         load->levels < MAX_LEVELS &&
         take_number(&rest, value + 1, MAX_CONCURRENCY, &value);) {
        load->concurrency[load->levels++] = (unsigned)value;
        if (!*rest) {
            return;
        }
        if (*rest++ != ',') {
            break;
        }
    }
    misuse("--concurrency '%s' is not up to %d rising numbers from 1 to %d, "
           "such as 1,4,16",
           text, MAX_LEVELS, MAX_CONCURRENCY);
}

static double parse_rate(const char *text)
{
    char *end;
    double rate = strtod(text, &end);

    if (*end || !(rate >= 1e-3 && rate <= 1e6)) {
        misuse("--rate '%s' is not a number from 0.001 to 1000000", text);
    }
    return rate;
}

static void set_option(Options *o, Option option, const char *name,
                       const char *text)
{
    switch (option) {
    case OPTION_DTYPE:
        o->dtype = dtypes[parse_choice(name, text, dtype_names)];
        break;
    case OPTION_SHAPE:
        o->shape = parse_shape(text);
        break;
    case OPTION_LAYER:
        o->layer = parse_layer(text);
        break;
    case OPTION_LAYOUT:
        o->layout = parse_choice(name, text, layout_names);
        break;
    case OPTION_SIZE:
        o->size = parse_size(name, text);
        break;
    case OPTION_MIN_SIZE:
        o->min_size = parse_size(name, text);
        break;
    case OPTION_MAX_SIZE:
        o->max_size = parse_size(name, text);
        break;
    case OPTION_OP:
        o->collective = parse_choice(name, text, collective_names);
        break;
    case OPTION_RANKS:
        o->mesh = (struct accel_mesh){
            .shape = { parse_count(name, text, 1, ACCEL_MESH_MAX_RANKS) },
        };
        break;
    case OPTION_MESH:
        if (!mesh_parse(&o->mesh, text)) {
            misuse("--mesh '%s' is not " MESH_FORM, text);
        }
        break;
    case OPTION_DIRECTION:
        o->direction = parse_choice(name, text, direction_names);
        break;
    case OPTION_STREAM:
        o->stream = parse_choice(name, text, stream_names);
        break;
    case OPTION_DEVICE:
        o->device = parse_count(name, text, 0, UINT16_MAX);
        break;
    case OPTION_ROUNDS:
        o->rounds = parse_count(name, text, 1, MAX_ROUNDS);
        break;
    case OPTION_BUFFERS:
        o->buffers = parse_count(name, text, 0, MAX_BUFFERS);
        break;
    case OPTION_LONG_JOB:
        o->long_job = true;
        break;
    case OPTION_PROFILE:
        if (!*text || strpbrk(text, ",=")) {
            misuse("--profile '%s' is not a profile's name", text);
        }
        o->profile = text;
        break;
    case OPTION_TIMING_ONLY:
        o->timing_only = true;
        break;
    case OPTION_JSON:
        o->json = true;
        break;
    case OPTION_URL:
        o->load.url = text;
        break;
    case OPTION_MODEL:
        o->load.model = text;
        break;
    case OPTION_SCENARIO:
        o->load.scenario = parse_choice(name, text, scenario_names);
        break;
    case OPTION_RATE:
        o->load.rate = parse_rate(text);
        break;
    case OPTION_CONCURRENCY:
        parse_levels(&o->load, text);
        break;
    case OPTION_REQUESTS:
        o->load.requests = parse_count(name, text, 1, MAX_REQUESTS);
        break;
    case OPTION_INPUT:
        o->load.input = parse_range(name, text);
        break;
    case OPTION_OUTPUT:
        o->load.output = parse_range(name, text);
        break;
    case OPTION_IGNORE_EOS:
        o->load.ignore_eos = true;
        break;
    case OPTION_SEED:
        o->load.seed = parse_count(name, text, 0, UINT32_MAX);
        break;
    case OPTION_TIMEOUT:
        o->load.timeout = parse_count(name, text, 1, MAX_TIMEOUT);
        break;
    case OPTION_PLOT:
        o->load.plot = text;
        break;
    }
}

static void print_default(const Options *o, Option option)
{
    switch (option) {
    case OPTION_DTYPE:
        printf(" [%s]", dtype_name(o->dtype));
        break;
    case OPTION_SHAPE:
        printf(" [%" PRIu64 "x%" PRIu64 "x%" PRIu64 "]", o->shape.m, o->shape.n,
               o->shape.k);
        break;
    case OPTION_LAYER:
        printf(" [%s]", layer_text(&o->layer, (char[LAYER_TEXT_SIZE]){ 0 }));
        break;
    case OPTION_LAYOUT:
        printf(" [%s]", layout_names[o->layout]);
        break;
    case OPTION_SIZE:
        if (o->size) {
            printf(" [%" PRIu64 "M]", o->size >> 20);
        }
        break;
    case OPTION_MIN_SIZE:
        printf(" [%" PRIu64 "K]", o->min_size >> 10);
        break;
    case OPTION_MAX_SIZE:
        printf(" [%" PRIu64 "M]", o->max_size >> 20);
        break;
    case OPTION_OP:
        printf(" [%s]", collective_names[o->collective]);
        break;
    case OPTION_DIRECTION:
        printf(" [%s]", direction_names[o->direction]);
        break;
    case OPTION_STREAM:
        printf(" [%s]", stream_names[o->stream]);
        break;
    case OPTION_DEVICE:
        printf(" [%u]", o->device);
        break;
    case OPTION_ROUNDS:
        printf(" [%u]", o->rounds);
        break;
    case OPTION_BUFFERS:
        printf(" [%u]", o->buffers);
        break;
    case OPTION_SCENARIO:
        printf(" [%s]", scenario_names[o->load.scenario]);
        break;
    case OPTION_RATE:
        printf(" [%g]", o->load.rate);
        break;
    case OPTION_CONCURRENCY:
        for (size_t i = 0; i < o->load.levels; i++) {
            printf("%s%u", i ? "," : " [", o->load.concurrency[i]);
        }
        putchar(']');
        break;
    case OPTION_REQUESTS:
        printf(" [%u]", o->load.requests);
        break;
    case OPTION_INPUT:
        printf(" [%u-%u]", o->load.input.least, o->load.input.most);
        break;
    case OPTION_OUTPUT:
        printf(" [%u-%u]", o->load.output.least, o->load.output.most);
        break;
    case OPTION_SEED:
        printf(" [%u]", o->load.seed);
        break;
    case OPTION_TIMEOUT:
        printf(" [%u]", o->load.timeout);
        break;
    default:
        break;
    }
}

static bool takes(const Command *command, Option option)
{
    return (command->options | OPTION_JSON |
            (command->defaults.rounds ? OPTION_ROUNDS : 0)) &
           option;
}

static void print_command_help(const Command *command)
{
    printf("Usage: %s %s [OPTION]...\nMeasure %s.\n\n", program_name,
           command->name, command->summary);
    for (size_t i = 0; i < COUNT(table); i++) {
        if (takes(command, table[i].option)) {
            printf("  --%s %-*s %s", table[i].name,
                   16 - (int)strlen(table[i].name),
                   table[i].argument ? table[i].argument : "", table[i].help);
            print_default(&command->defaults, table[i].option);
            putchar('\n');
        }
    }
    printf("\nExample:\n  %s %s %s\n", program_name, command->name,
           command->example);
}

static void print_help(const char *about, const Command *const *commands)
{
    printf("Usage: %s COMMAND [OPTION]...\n%s\n\n", program_name, about);
    for (size_t i = 0; commands[i]; i++) {
        printf("  %-10s %s\n", commands[i]->name, commands[i]->summary);
    }
    printf("\nCOMMAND --help lists its options; --version prints the version.\n"
           "\nExample:\n  %s %s %s\n",
           program_name, commands[0]->name, commands[0]->example);
}

static void print_version(void)
{
    printf("%s %s\n", program_name, QNPU_VERSION);
}

static void run_command(const Command *command, int argc, char **argv)
{
    struct option known[COUNT(table) + 3] = {
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
    };
    Options options = command->defaults;
    size_t count = 2;
    int option, index, given = 0;

    for (size_t i = 0; i < COUNT(table); i++) {
        if (takes(command, table[i].option)) {
            known[count++] =
                (struct option){ table[i].name,
                                 table[i].argument ? required_argument
                                                   : no_argument,
                                 NULL, (int)table[i].option };
        }
    }
    for (int at = 1;
         (option = getopt_long(argc, argv, "+:h", known, &index)) != -1;
         at = optind) {
        if (option == 'h') {
            print_command_help(command);
            return;
        }
        if (option == 'v') {
            print_version();
            return;
        }
        if (option == ':') {
            misuse("%s needs a value", argv[at]);
        }
        if (option == '?') {
            misuse("%s has no option '%s'", command->name, argv[at]);
        }
        set_option(&options, (Option)option, known[index].name, optarg);
        given |= option;
    }
    if (given & OPTION_RANKS && given & OPTION_MESH) {
        misuse("give --ranks or --mesh, not both");
    }
    if (given & OPTION_SIZE && given & (OPTION_MIN_SIZE | OPTION_MAX_SIZE)) {
        misuse("give --size or a range of sizes, not both");
    }
    if (optind < argc) {
        misuse("unexpected argument '%s'", argv[optind]);
    }
    command->run(&options);
}

static const Command *find_command(const Command *const *commands,
                                   const char *name)
{
    for (; *commands; commands++) {
        if (strcmp(name, (*commands)->name) == 0) {
            return *commands;
        }
    }
    misuse("unknown command '%s'", name);
}

int cli_main(const char *program, const char *about,
             const Command *const *commands, int argc, char **argv)
{
    program_name = program;
    if (argc < 2) {
        misuse("no command given");
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help(about, commands);
    } else if (strcmp(argv[1], "--version") == 0) {
        print_version();
    } else {
        run_command(find_command(commands, argv[1]), argc - 1, argv + 1);
    }
    flush_output();
    return EXIT_SUCCESS;
}
