/* SPDX-License-Identifier: MIT */
/* The command line. */
#ifndef LLM_CLI_OPTIONS_H
#define LLM_CLI_OPTIONS_H

#include "accel/collective.h"
#include "model/quantize.h"
#include "sampler.h"
#include "util/memory.h"

/* Flags, since an option may belong to several. */
typedef enum {
    COMMAND_FETCH = 1 << 0,
    COMMAND_GENERATE = 1 << 1,
    COMMAND_TOKENIZE = 1 << 2,
    COMMAND_PERPLEXITY = 1 << 3,
    COMMAND_ESTIMATE = 1 << 4,
} CommandId;

typedef enum {
    PROMPTS_DETECT,
    PROMPTS_TEXT,
    PROMPTS_JSON,
} PromptsFormat;

typedef struct Options {
    bool help, version, json;

    const char *model, *revision;
    bool if_missing;
    const char *ignore_settings; /* with commas between */

    /* Exactly one of these is given. */
    const char *prompt, *prompt_file, *prompts;
    Ids prompt_ids;

    PromptsFormat prompts_format;

    const char *file; /* to score */

    uint64_t tokens; /* 0 if not given */
    uint64_t prefill_chunk, batch;
    uint64_t device;
    struct accel_mesh mesh;
    enum accel_dtype dtype;       /* 0 for the checkpoint's */
    enum accel_dtype cache_dtype; /* 0 if not given */
    Quantization quantization;
    const char *calibration; /* NULL for the built-in text */
    const char *skip_passes;
    bool no_sram;
    bool echo, ignore_eos;
    const char *logits;

    /* Which members of `sampler` are given. */
    bool has_temperature, has_top_k, has_top_p, has_seed;
    SamplerOptions sampler;

    /* For an estimate, where `batch` is 0 if not given. */
    const char *config, *profile;
    bool sweep;
    const char *plot;
    char *settings; /* all of --set, with commas */
    uint64_t input, output, samples;
    uint64_t replicas; /* 0 if not given */
    bool has_price;
    double price;
} Options;

/* `argv[0]` is the command's name. Failure means misuse. */
bool options_parse(Options *options, CommandId command, int argc, char **argv,
                   Error *err);
void options_free(Options *options);

/* Lists the command's options on stdout. */
void options_print_help(CommandId command);

#endif
