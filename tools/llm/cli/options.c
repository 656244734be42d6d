/* SPDX-License-Identifier: MIT */
/* The command line. One table drives both the parser and the help. */
#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "../../common/mesh.h"
#include "estimate.h"

enum {
    DEFAULT_PREFILL_CHUNK = 256,
    DEFAULT_BATCH = 32,
    DEFAULT_LENGTH = 128,
    DEFAULT_SAMPLES = 32,
    FIRST_OPTION = 256, /* getopt's code for it, above any character */
    WITH_PROMPT = COMMAND_GENERATE | COMMAND_TOKENIZE,
    WITH_DEVICE = COMMAND_GENERATE | COMMAND_PERPLEXITY,
    WITH_MODEL = WITH_PROMPT | WITH_DEVICE,
    WITH_HUB = COMMAND_FETCH | WITH_MODEL,
    ANY_COMMAND = WITH_HUB | COMMAND_ESTIMATE,
};

typedef enum {
    OPT_MODEL,
    OPT_REVISION,
    OPT_IF_MISSING,
    OPT_IGNORE_SETTINGS,
    OPT_PROMPT,
    OPT_PROMPT_FILE,
    OPT_PROMPT_IDS,
    OPT_PROMPTS,
    OPT_PROMPTS_FORMAT,
    OPT_BATCH,
    OPT_FILE,
    OPT_TOKENS,
    OPT_DTYPE,
    OPT_CONFIG,
    OPT_PROFILE,
    OPT_SET,
    OPT_ESTIMATE_DTYPE,
    OPT_KV_DTYPE,
    OPT_ESTIMATE_BATCH,
    OPT_INPUT,
    OPT_OUTPUT,
    OPT_PRICE,
    OPT_SWEEP,
    OPT_PLOT,
    OPT_SAMPLES,
    OPT_CALIBRATION,
    OPT_DEVICE,
    OPT_MESH,
    OPT_REPLICAS,
    OPT_TEMPERATURE,
    OPT_TOP_K,
    OPT_TOP_P,
    OPT_SEED,
    OPT_IGNORE_EOS,
    OPT_PREFILL_CHUNK,
    OPT_SKIP_PASSES,
    OPT_NO_SRAM,
    OPT_LOGITS,
    OPT_ECHO,
    OPT_JSON,
    OPT_HELP,
    OPT_VERSION,
    OPTION_COUNT,
} OptionId;

static const struct {
    const char *name, *argument;
    unsigned commands;
    const char *help;
} table[OPTION_COUNT] = {
    [OPT_MODEL] = { "model", "NAME|DIR", WITH_MODEL,
                    "a model on the Hugging Face hub, or a folder" },
    [OPT_REVISION] = { "revision", "REV", WITH_HUB,
                       "a branch, tag or commit on the hub (main)" },
    [OPT_IF_MISSING] = { "if-missing", NULL, COMMAND_FETCH,
                         "do nothing if the model is in the cache" },
    [OPT_IGNORE_SETTINGS] = { "ignore-settings", "LIST", ANY_COMMAND,
                              "drop these keys from the model's JSON files" },
    [OPT_PROMPT] = { "prompt", "TEXT", WITH_PROMPT, "the prompt" },
    [OPT_PROMPT_FILE] = { "prompt-file", "FILE", WITH_PROMPT,
                          "the prompt, from a file; - is standard input" },
    [OPT_PROMPT_IDS] = { "prompt-ids", "ID,...", WITH_PROMPT,
                         "the prompt, as token ids" },
    [OPT_PROMPTS] = { "prompts", "FILE", COMMAND_GENERATE,
                      "a prompt on each line, as text or JSON Lines" },
    [OPT_PROMPTS_FORMAT] = { "prompts-format", "NAME", COMMAND_GENERATE,
                             "text or jsonl (by the file's name and content)" },
    [OPT_BATCH] = { "batch", "N", COMMAND_GENERATE,
                    "continue at most N prompts at once (32)" },
    [OPT_FILE] = { "file", "FILE", COMMAND_PERPLEXITY,
                   "the text; - is standard input" },
    [OPT_TOKENS] = { "tokens", "N", COMMAND_GENERATE,
                     "generate at most N tokens (32)" },
    [OPT_DTYPE] = { "dtype", "TYPE", WITH_DEVICE,
                    "f32, bf16, f16, int8, fp8 or int4 (the model's own)" },
    [OPT_CONFIG] = { "config", "FILE|DIR", COMMAND_ESTIMATE,
                     "the model's config.json, or its folder" },
    [OPT_PROFILE] = { "profile", "NAME", COMMAND_ESTIMATE,
                      "gaudi2, gaudi3, tpu-v4 or tpu-v5e (gaudi2)" },
    [OPT_SET] = { "set", "FIGURE=VALUE", COMMAND_ESTIMATE,
                  "override a figure of the chip; may be repeated" },
    [OPT_ESTIMATE_DTYPE] = { "dtype", "TYPE", COMMAND_ESTIMATE,
                             "f32, bf16, f16, int8, fp8 or int4 (bf16)" },
    [OPT_KV_DTYPE] = { "kv-dtype", "TYPE", WITH_DEVICE | COMMAND_ESTIMATE,
                       "f32, bf16, f16 or fp8, for the KV cache" },
    [OPT_ESTIMATE_BATCH] = { "batch", "N", COMMAND_ESTIMATE,
                             "sequences that start together (1)" },
    [OPT_INPUT] = { "input", "N", COMMAND_ESTIMATE,
                    "tokens of each prompt (128)" },
    [OPT_OUTPUT] = { "output", "N", COMMAND_ESTIMATE,
                     "new tokens for each; 0 for one forward pass (128)" },
    [OPT_PRICE] = { "price", "PER_CHIP_HOUR", COMMAND_ESTIMATE,
                    "also give the cost, in the same currency" },
    [OPT_SWEEP] = { "sweep", NULL, COMMAND_ESTIMATE,
                    "double the batch while it fits, and draw" },
    [OPT_PLOT] = { "plot", "FILE", COMMAND_ESTIMATE,
                   "where the sweep is drawn (sweep.svg)" },
    [OPT_SAMPLES] = { "samples", "N", COMMAND_ESTIMATE,
                      "time about N decode steps; 0 for all (32)" },
    [OPT_CALIBRATION] = { "calibration", "FILE", WITH_DEVICE,
                          "text that int8, fp8 and int4 adapt to (built in)" },
    [OPT_DEVICE] = { "device", "N", WITH_DEVICE, "the device to run on (0)" },
    [OPT_MESH] = { "mesh", "RxC[xD]", WITH_DEVICE | COMMAND_ESTIMATE,
                   "split the model over so many chips (1)" },
    [OPT_REPLICAS] = { "replicas", "N", COMMAND_ESTIMATE,
                       "copies of the model, on the mesh's first axes" },
    [OPT_TEMPERATURE] = { "temperature", "T", COMMAND_GENERATE,
                          "sample, with logits divided by T; 0 is greedy" },
    [OPT_TOP_K] = { "top-k", "K", COMMAND_GENERATE,
                    "sample from the K likeliest tokens; 0 for all" },
    [OPT_TOP_P] = { "top-p", "P", COMMAND_GENERATE,
                    "sample from the likeliest that add up to P" },
    [OPT_SEED] = { "seed", "N", COMMAND_GENERATE,
                   "sample, with this seed (a random one)" },
    [OPT_IGNORE_EOS] = { "ignore-eos", NULL, COMMAND_GENERATE,
                         "go on after an end-of-text token" },
    [OPT_PREFILL_CHUNK] = { "prefill-chunk", "N", WITH_DEVICE,
                            "tokens of text in one job (256)" },
    [OPT_SKIP_PASSES] = { "skip-passes", "LIST", WITH_DEVICE,
                          "compile without these passes, or without all" },
    [OPT_NO_SRAM] = { "no-sram", NULL, WITH_DEVICE,
                      "keep intermediate values in HBM" },
    [OPT_LOGITS] = { "logits", "FILE", COMMAND_GENERATE,
                     "write each new token's logits, as a row of f32" },
    [OPT_ECHO] = { "echo", NULL, COMMAND_GENERATE,
                   "print the prompt before its continuation" },
    [OPT_JSON] = { "json", NULL, ANY_COMMAND, "print the result as JSON" },
    [OPT_HELP] = { "help", NULL, ANY_COMMAND, "print this help" },
    [OPT_VERSION] = { "version", NULL, ANY_COMMAND, "print the version" },
};

/* Returns where the digits end, or NULL. */
static const char *scan_number(const char *text, uint64_t most, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !errno && *value <= most ? end
                                                                     : NULL;
}

/* From here on, a message says what the value must be. */
static bool parse_number(const char *text, uint64_t least, uint64_t most,
                         uint64_t *value, Error *err)
{
    const char *end = scan_number(text, most, value);

    return (end && !*end && *value >= least) ||
           fail(err, "a whole number from %" PRIu64 " to %" PRIu64, least,
                most);
}

static bool parse_real(const char *text, double *value)
{
    char *end;

    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value);
}

static bool parse_ids(const char *text, Ids *ids, Error *err)
{
    ids->count = 0;
    do {
        uint64_t id;

        text = scan_number(text, INT32_MAX, &id);
        if (!text) {
            return fail(err, "token ids with commas between them");
        }
        ids_push(ids, (int32_t)id);
        text += *text == ',';
        text += strspn(text, " ");
    } while (*text);
    return true;
}

static bool parse_float_type(const char *text, enum accel_dtype *dtype)
{
    static const enum accel_dtype known[] = { ACCEL_F32, ACCEL_BF16,
                                              ACCEL_F16 };

    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (streq(text, accel_dtype_name(known[i]))) {
            *dtype = known[i];
            return true;
        }
    }
    return false;
}

static bool is_fp8(const char *text)
{
    return streq(text, "fp8") || streq(text, accel_dtype_name(ACCEL_E4M3));
}

static bool parse_dtype(const char *text, Options *options, Error *err)
{
    if (parse_float_type(text, &options->dtype)) {
        return true;
    }
    for (Quantization kind = QUANTIZE_INT8; kind <= QUANTIZE_INT4; kind++) {
        if (kind == QUANTIZE_FP8 ? is_fp8(text)
                                 : streq(text, quantization_name(kind))) {
            options->quantization = kind;
            return true;
        }
    }
    return fail(err, "f32, bf16, f16, int8, fp8 or int4");
}

static bool parse_value(Options *o, OptionId id, const char *text, Error *err)
{
    SamplerOptions *sampler = &o->sampler;

    switch (id) {
    case OPT_PROMPT_IDS:
        return parse_ids(text, &o->prompt_ids, err);
    case OPT_PROMPTS_FORMAT:
        o->prompts_format = streq(text, "text") ? PROMPTS_TEXT : PROMPTS_JSON;
        return streq(text, "text") || streq(text, "jsonl") ||
               fail(err, "text or jsonl");
    case OPT_TOKENS:
        return parse_number(text, 1, MAX_CONTEXT, &o->tokens, err);
    case OPT_DTYPE:
    case OPT_ESTIMATE_DTYPE:
        return parse_dtype(text, o, err);
    case OPT_KV_DTYPE:
        o->cache_dtype = ACCEL_E4M3;
        return is_fp8(text) || parse_float_type(text, &o->cache_dtype) ||
               fail(err, "f32, bf16, f16 or fp8");
    case OPT_PROFILE:
        return (*text && !strpbrk(text, ",=")) || fail(err, "a profile's name");
    case OPT_ESTIMATE_BATCH:
        return parse_number(text, 1, MAX_ESTIMATE_BATCH, &o->batch, err);
    case OPT_INPUT:
        return parse_number(text, 1, MAX_CONTEXT, &o->input, err);
    case OPT_OUTPUT:
        return parse_number(text, 0, MAX_CONTEXT, &o->output, err);
    case OPT_SAMPLES:
        return parse_number(text, 0, MAX_CONTEXT, &o->samples, err);
    case OPT_PRICE:
        return (parse_real(text, &o->price) && o->price >= 0 &&
                o->price <= 1e15) ||
               fail(err, "a number from 0 to 1e15");
    case OPT_DEVICE:
        return parse_number(text, 0, INT32_MAX, &o->device, err);
    case OPT_MESH:
        return mesh_parse(&o->mesh, text) || fail(err, MESH_FORM);
    case OPT_REPLICAS:
        return parse_number(text, 1, ACCEL_MESH_MAX_RANKS, &o->replicas, err);
    case OPT_PREFILL_CHUNK:
        return parse_number(text, 1, MAX_CHUNK, &o->prefill_chunk, err);
    case OPT_BATCH:
        return parse_number(text, 1, MAX_BATCH, &o->batch, err);
    case OPT_TEMPERATURE:
        return (parse_real(text, &sampler->temperature) &&
                sampler->temperature >= 0) ||
               fail(err, "a number that is not negative");
    case OPT_TOP_K:
        return parse_number(text, 0, INT32_MAX, &sampler->top_k, err);
    case OPT_TOP_P:
        return (parse_real(text, &sampler->top_p) && sampler->top_p > 0 &&
                sampler->top_p <= 1) ||
               fail(err, "a number above 0 and at most 1");
    case OPT_SEED:
        return parse_number(text, 0, INT64_MAX, &sampler->seed, err);
    default:
        return true;
    }
}

/* Fills `given` with each option's last argument; that of a flag is "". */
static bool collect(CommandId command, int argc, char **argv,
                    const char *given[OPTION_COUNT], Buffer *settings,
                    Error *err)
{
    struct option known[OPTION_COUNT + 1] = { 0 }, *next = known;
    int code;

    for (int id = 0; id < OPTION_COUNT; id++) {
        if (table[id].commands & command) {
            *next++ = (struct option){
                .name = table[id].name,
                .has_arg = table[id].argument ? required_argument : no_argument,
                .val = FIRST_OPTION + id,
            };
        }
    }
    while ((code = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
        if (code == ':') {
            return fail(err, "%s needs a value", argv[optind - 1]);
        }
        if (code == '?' && optopt && optopt < FIRST_OPTION) {
            return fail(err, "%s has no option -%c", argv[0], optopt);
        }
        if (code == '?') {
            return fail(err, "%s has no option %s", argv[0], argv[optind - 1]);
        }
        if (code == FIRST_OPTION + OPT_SET && optarg) {
            buffer_append(settings, span_of(settings->size ? "," : ""));
            buffer_append(settings, span_of(optarg));
        }
        given[code == 'h' ? OPT_HELP : code - FIRST_OPTION] =
            optarg ? optarg : "";
    }
    if (command == COMMAND_FETCH && optind < argc) {
        given[OPT_MODEL] = argv[optind++];
    }
    return optind == argc ||
           fail(err, "unexpected argument \"%s\"", argv[optind]);
}

static bool is_stdin(const char *path)
{
    return path && streq(path, "-");
}

static bool check_combination(const Options *o, Error *err)
{
    if (o->calibration && !o->quantization) {
        return fail(err, "--calibration needs --dtype int8, fp8 or int4");
    }
    if (is_stdin(o->calibration) &&
        (is_stdin(o->file) || is_stdin(o->prompts) ||
         is_stdin(o->prompt_file))) {
        return fail(err, "only one option can read standard input");
    }
    if (o->prompts_format && !o->prompts) {
        return fail(err, "--prompts-format needs --prompts");
    }
    return !o->logits || !o->prompts ||
           fail(err, "--logits takes one prompt, not --prompts");
}

static bool check_estimate(const Options *o, Error *err)
{
    if (!o->config) {
        return fail(err, "estimate needs --config");
    }
    return !o->sweep || o->output ||
           fail(err, "--sweep needs an --output of 1 or more");
}

bool options_parse(Options *options, CommandId command, int argc, char **argv,
                   Error *err)
{
    const char *given[OPTION_COUNT] = { 0 };
    autobuf Buffer settings = { 0 };
    bool ok = collect(command, argc, argv, given, &settings, err);
    int prompts = !!given[OPT_PROMPT] + !!given[OPT_PROMPT_FILE] +
                  !!given[OPT_PROMPT_IDS] + !!given[OPT_PROMPTS];

    *options = (Options){
        .help = given[OPT_HELP],
        .version = given[OPT_VERSION],
        .json = given[OPT_JSON],
        .model = given[OPT_MODEL],
        .revision = given[OPT_REVISION] ? given[OPT_REVISION] : "main",
        .if_missing = given[OPT_IF_MISSING],
        .ignore_settings =
            given[OPT_IGNORE_SETTINGS] ? given[OPT_IGNORE_SETTINGS] : "",
        .prompt = given[OPT_PROMPT],
        .prompt_file = given[OPT_PROMPT_FILE],
        .prompts = given[OPT_PROMPTS],
        .file = given[OPT_FILE],
        .calibration = given[OPT_CALIBRATION],
        .skip_passes = given[OPT_SKIP_PASSES],
        .mesh = { .struct_size = sizeof(options->mesh), .shape = { 1 } },
        .no_sram = given[OPT_NO_SRAM],
        .batch = command == COMMAND_ESTIMATE ? 0 : DEFAULT_BATCH,
        .prefill_chunk = DEFAULT_PREFILL_CHUNK,
        .echo = given[OPT_ECHO],
        .ignore_eos = given[OPT_IGNORE_EOS],
        .logits = given[OPT_LOGITS],
        .has_temperature = given[OPT_TEMPERATURE],
        .has_top_k = given[OPT_TOP_K],
        .has_top_p = given[OPT_TOP_P],
        .has_seed = given[OPT_SEED],
        .config = given[OPT_CONFIG],
        .profile = given[OPT_PROFILE],
        .sweep = given[OPT_SWEEP] || given[OPT_PLOT],
        .plot = given[OPT_PLOT] ? given[OPT_PLOT] : "sweep.svg",
        .settings = xstrdup(buffer_string(&settings)),
        .input = DEFAULT_LENGTH,
        .output = DEFAULT_LENGTH,
        .samples = DEFAULT_SAMPLES,
        .has_price = given[OPT_PRICE],
    };
    if (!ok || options->help || options->version) {
        return ok;
    }
    for (int id = 0; id < OPTION_COUNT; id++) {
        Error expected;

        if (given[id] && !parse_value(options, id, given[id], &expected)) {
            return fail(err, "--%s is \"%.60s\", but must be %s",
                        table[id].name, given[id], expected.text);
        }
    }
    if (command == COMMAND_ESTIMATE) {
        return check_estimate(options, err);
    }
    if (!options->model) {
        return fail(err, "%s needs %s", argv[0],
                    command == COMMAND_FETCH ? "a model's name" : "--model");
    }
    if (command == COMMAND_PERPLEXITY && !options->file) {
        return fail(err, "%s needs --file", argv[0]);
    }
    if (command & WITH_PROMPT && prompts != 1) {
        return fail(
            err, "%s needs one of --prompt, %s--prompt-file and --prompt-ids",
            argv[0], command == COMMAND_GENERATE ? "--prompts, " : "");
    }
    return check_combination(options, err);
}

void options_free(Options *options)
{
    ids_free(&options->prompt_ids);
    free(options->settings);
}

void options_print_help(CommandId command)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (table[id].commands & command) {
            autofree char *usage =
                xprintf("--%s %s", table[id].name,
                        table[id].argument ? table[id].argument : "");

            printf("  %-23s%s\n", usage, table[id].help);
        }
    }
}
