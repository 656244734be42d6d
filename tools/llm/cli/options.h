/* SPDX-License-Identifier: MIT */
/* The command line. */
#ifndef LLM_CLI_OPTIONS_H
#define LLM_CLI_OPTIONS_H

#include "../../common/mesh.h"
#include "model/quantize.h"
#include "model/sampler.h"
#include "util/memory.h"

typedef enum {
    PROMPTS_DETECT,
    PROMPTS_TEXT,
    PROMPTS_JSON,
} PromptsFormat;

typedef struct Options {
    bool json;

    const char *model, *revision;
    bool if_missing;
    const char *ignore_settings; /* comma-separated */

    /* Exactly one of these is given. */
    const char *prompt, *prompt_file, *prompts;
    Ids prompt_ids;

    PromptsFormat prompts_format;

    const char *file; /* the text that perplexity scores */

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
    char *settings; /* every --set, comma-separated; or NULL */
    uint64_t input, output, samples;
    uint64_t replicas; /* 0 if not given */
    bool has_price;
    double price;
} Options;

/* `argv[0]` is the subcommand's name. Exits on misuse. */
Options options_parse(const CliCommand *command, int argc, char **argv);
void options_free(Options *options);

#endif
