/* SPDX-License-Identifier: MIT */
/* The options of accel-llm's subcommands. */
#include "cli/options.h"

#include <float.h>

#include "estimate.h"

#define DTYPES "f32, bf16, f16, int8, fp8 or int4"
#define KV_DTYPES "f32, bf16, f16 or fp8"

static bool parse_ids(const CliOption *option, const char *text)
{
    Ids *ids = option->target;
    uint64_t id;

    ids->count = 0;
    do {
        if (!cli_scan(&text, 0, INT32_MAX, &id)) {
            return false;
        }
        ids_push(ids, (int32_t)id);
        text += *text == ',';
        text += strspn(text, " ");
    } while (*text);
    return true;
}

/* Returns 0 unless `text` names one of KV_DTYPES. */
static enum accel_dtype float_type(const char *text)
{
    static const enum accel_dtype known[] = { ACCEL_F32, ACCEL_BF16, ACCEL_F16,
                                              ACCEL_E4M3 };

    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (streq(text, accel_dtype_name(known[i]))) {
            return known[i];
        }
    }
    return streq(text, "fp8") ? ACCEL_E4M3 : 0;
}

static bool parse_kv_dtype(const CliOption *option, const char *text)
{
    return (*(enum accel_dtype *)option->target = float_type(text));
}

static bool parse_dtype(const CliOption *option, const char *text)
{
    Options *o = option->target;
    enum accel_dtype dtype = float_type(text);

    o->quantization = dtype == ACCEL_E4M3   ? QUANTIZE_FP8
                      : streq(text, "int8") ? QUANTIZE_INT8
                      : streq(text, "int4") ? QUANTIZE_INT4
                                            : QUANTIZE_NONE;
    o->dtype = o->quantization ? 0 : dtype;
    return o->quantization || o->dtype;
}

static bool is_stdin(const char *path)
{
    return path && streq(path, "-");
}

static void check_required(const Options *o, const char *command)
{
    bool generate = streq(command, "generate");
    int prompts =
        !!o->prompt + !!o->prompt_file + !!o->prompts + !!o->prompt_ids.count;

    if (streq(command, "estimate")) {
        if (!o->config) {
            misuse("estimate needs --config");
        }
    } else if (!o->model) {
        misuse("%s needs %s", command,
               streq(command, "fetch") ? "a model's name" : "--model");
    }
    if (streq(command, "perplexity") && !o->file) {
        misuse("perplexity needs --file");
    }
    if ((generate || streq(command, "tokenize")) && prompts != 1) {
        misuse("%s needs one of --prompt, %s--prompt-file and --prompt-ids",
               command, generate ? "--prompts, " : "");
    }
}

static void check_combination(const Options *o)
{
    if (o->sweep && !o->output) {
        misuse("--sweep needs an --output of 1 or more");
    }
    if (o->calibration && !o->quantization) {
        misuse("--calibration needs --dtype int8, fp8 or int4");
    }
    if (is_stdin(o->calibration) &&
        (is_stdin(o->file) || is_stdin(o->prompts) ||
         is_stdin(o->prompt_file))) {
        misuse("only one option can read standard input");
    }
    if (o->prompts_format && !o->prompts) {
        misuse("--prompts-format needs --prompts");
    }
    if (o->logits && o->prompts) {
        misuse("--logits takes one prompt, not --prompts");
    }
}

Options options_parse(const CliCommand *command, int argc, char **argv)
{
    bool estimate = streq(command->name, "estimate");
    Options o = {
        .ignore_settings = "",
        .mesh = { .struct_size = sizeof(o.mesh), .shape = { 1 } },
    };
    const CliOption table[] = {
        { "model", "NAME|DIR", "a model on the Hugging Face hub, or a folder",
          CLI_TEXT(&o.model) },
        { "revision", "REV", "a branch, tag or commit on the hub",
          CLI_TEXT(&o.revision) },
        { "if-missing", NULL, "do nothing if the model is in the cache",
          .given = &o.if_missing },
        { "ignore-settings", "LIST",
          "drop these keys from the model's JSON files",
          CLI_TEXT(&o.ignore_settings) },
        { "prompt", "TEXT", "the prompt", CLI_TEXT(&o.prompt) },
        { "prompt-file", "FILE", "the prompt, from a file; - is standard input",
          CLI_TEXT(&o.prompt_file) },
        { "prompt-ids", "ID,...", "the prompt, as token ids",
          CLI_PARSE(parse_ids, &o.prompt_ids,
                    "token ids with commas between them") },
        { "prompts", "FILE", "a prompt on each line, as text or JSON Lines",
          CLI_TEXT(&o.prompts) },
        { "prompts-format", "NAME",
          "text or jsonl (by the file's name and content)",
          CLI_CHOICE(&o.prompts_format, PROMPTS_TEXT,
                     CLI_LIST("text", "jsonl")) },
        { "batch", "N",
          estimate ? "sequences that start together (1)"
                   : "continue at most N prompts at once",
          CLI_NUMBER(&o.batch, 1, estimate ? MAX_ESTIMATE_BATCH : MAX_BATCH) },
        { "file", "FILE", "the text; - is standard input", CLI_TEXT(&o.file) },
        { "tokens", "N", "generate at most N tokens (32)",
          CLI_NUMBER(&o.tokens, 1, MAX_CONTEXT) },
        { "dtype", "TYPE",
          estimate ? DTYPES " (bf16)" : DTYPES " (the model's)",
          CLI_PARSE(parse_dtype, &o, DTYPES) },
        { "kv-dtype", "TYPE", KV_DTYPES ", for the KV cache",
          CLI_PARSE(parse_kv_dtype, &o.cache_dtype, KV_DTYPES) },
        { "config", "FILE|DIR", "the model's config.json, or its folder",
          CLI_TEXT(&o.config) },
        { "profile", "NAME", "gaudi2, gaudi3, tpu-v4 or tpu-v5e (gaudi2)",
          CLI_PROFILE(&o.profile) },
        { "set", "PARAM=VALUE", "override a chip parameter; may be repeated",
          CLI_JOIN(&o.settings) },
        { "input", "N", "tokens in each prompt",
          CLI_NUMBER(&o.input, 1, MAX_CONTEXT) },
        { "output", "N", "new tokens for each; 0 for one forward pass",
          CLI_NUMBER(&o.output, 0, MAX_CONTEXT) },
        { "price", "PER_CHIP_HOUR",
          "also report the cost, in the same currency", .given = &o.has_price,
          CLI_REAL(&o.price, 0, 1e15, "a number from 0 to 1e15") },
        { "sweep", NULL, "double the batch while it fits, and plot that",
          .given = &o.sweep },
        { "plot", "FILE", "where the sweep is plotted", .given = &o.sweep,
          CLI_TEXT(&o.plot) },
        { "samples", "N", "time about N decode steps; 0 for all",
          CLI_NUMBER(&o.samples, 0, MAX_CONTEXT) },
        { "calibration", "FILE",
          "text to calibrate int8, fp8 and int4 (built in)",
          CLI_TEXT(&o.calibration) },
        { "device", "N", "the device to run on",
          CLI_NUMBER(&o.device, 0, INT32_MAX) },
        { "mesh", "RxC[xD]", "shard the model over this many chips (1)",
          CLI_MESH(&o.mesh) },
        { "replicas", "N", "copies of the model, on the mesh's first axes",
          CLI_NUMBER(&o.replicas, 1, ACCEL_MESH_MAX_RANKS) },
        { "temperature", "T", "sample, with logits divided by T; 0 is greedy",
          .given = &o.has_temperature,
          CLI_REAL(&o.sampler.temperature, 0, DBL_MAX,
                   "a number that is not negative") },
        { "top-k", "K", "sample from the K likeliest tokens; 0 for all",
          .given = &o.has_top_k, CLI_NUMBER(&o.sampler.top_k, 0, INT32_MAX) },
        { "top-p", "P", "sample from the likeliest that add up to P",
          .given = &o.has_top_p,
          CLI_REAL(&o.sampler.top_p, DBL_TRUE_MIN, 1,
                   "a number above 0 and at most 1") },
        { "seed", "N", "sample, with this seed (a random one)",
          .given = &o.has_seed, CLI_NUMBER(&o.sampler.seed, 0, INT64_MAX) },
        { "ignore-eos", NULL, "continue after an end-of-text token",
          .given = &o.ignore_eos },
        { "prefill-chunk", "N", "tokens of text in one job",
          CLI_NUMBER(&o.prefill_chunk, 1, MAX_CHUNK) },
        { "skip-passes", "LIST", "compile without these passes, or without all",
          CLI_TEXT(&o.skip_passes) },
        { "no-sram", NULL, "keep intermediate values in HBM",
          .given = &o.no_sram },
        { "logits", "FILE", "write each new token's logits, as a row of f32",
          CLI_TEXT(&o.logits) },
        { "echo", NULL, "print the prompt before its continuation",
          .given = &o.echo },
        { "json", NULL, "print the result as JSON", .given = &o.json },
        { 0 },
    };
    char **operands = cli_parse(command, table, argc, argv);

    if (*operands) {
        o.model = *operands++;
    }
    if (*operands) {
        misuse("unexpected argument '%s'", *operands);
    }
    check_required(&o, command->name);
    check_combination(&o);
    return o;
}

void options_free(Options *options)
{
    ids_free(&options->prompt_ids);
    free(options->settings);
}
