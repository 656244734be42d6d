/* SPDX-License-Identifier: MIT */
/* accel-llm: its subcommands, and the options that each takes. */
#include <unistd.h>

#include "../../common/fail.h"
#include "cli/commands.h"
#include "model/keys.h"

#define GPT2 "openai-community/gpt2"
#define HUB "revision=main", "ignore-settings"
#define PROMPT "prompt", "prompt-file", "prompt-ids"
#define DEVICE                                              \
    "dtype", "kv-dtype", "calibration", "device=0", "mesh", \
        "prefill-chunk=256", "skip-passes", "no-sram"
#define COMMAND(word, what)                                          \
    .cli.name = #word, .cli.summary = (what), .cli.about = what ".", \
    .run = command_##word

typedef struct Command {
    CliCommand cli;
    bool (*run)(const Options *options, Error *err);
} Command;

static const Command estimate = {
    COMMAND(estimate,
            "Model a workload's speed on real silicon, with no weights"),
    .cli.usage = "--config FILE [OPTION]...",
    .cli.example = "accel-llm estimate --config config.json --profile gaudi3 "
                   "--dtype fp8 --batch 64",
    .cli.options = CLI_LIST("config", "ignore-settings", "profile", "set",
                            "dtype", "kv-dtype", "batch", "input=128",
                            "output=128", "price", "sweep", "plot=sweep.svg",
                            "samples=32", "mesh", "replicas", "json"),
};

static const Command fetch = {
    COMMAND(fetch, "Download and verify a model, and print its folder"),
    .cli.usage = "MODEL [OPTION]...",
    .cli.example = "accel-llm fetch " GPT2,
    .cli.options = CLI_LIST(HUB, "if-missing", "json"),
    .cli.operands = true,
};

static const Command generate = {
    COMMAND(generate, "Continue prompts on the device"),
    .cli.usage = "--model NAME|DIR --prompt TEXT [OPTION]...",
    .cli.example = "accel-llm generate --model " GPT2 " --prompt 'Hello,'",
    .cli.options =
        CLI_LIST("model", HUB, PROMPT, "prompts", "prompts-format", "batch=32",
                 "tokens", DEVICE, "temperature", "top-k", "top-p", "seed",
                 "ignore-eos", "logits", "echo", "json"),
};

static const Command perplexity = {
    COMMAND(perplexity, "Measure how well a model predicts a text"),
    .cli.usage = "--model NAME|DIR --file FILE [OPTION]...",
    .cli.example =
        "accel-llm perplexity --model " GPT2 " --file README.md --dtype int8",
    .cli.options = CLI_LIST("model", HUB, "file", DEVICE, "json"),
};

static const Command tokenize = {
    COMMAND(tokenize, "Print a prompt's token ids"),
    .cli.usage = "--model NAME|DIR --prompt TEXT [OPTION]...",
    .cli.example = "accel-llm tokenize --model " GPT2 " --prompt 'Hello,'",
    .cli.options = CLI_LIST("model", HUB, PROMPT, "json"),
};

static const CliCommand program = {
    .usage = "COMMAND [OPTION]...",
    .about = "Run GPT-2, GPT-J, Llama and Qwen2 models on a qnpu device.",
    .example =
        "accel-llm fetch " GPT2 "\n"
        "  accel-vm -- accel-llm generate --model " GPT2 " --prompt 'Hello,'",
    .subcommands =
        (const CliCommand *const[]){ &estimate.cli, &fetch.cli, &generate.cli,
                                     &perplexity.cli, &tokenize.cli, NULL },
};

/* GLib would abort when memory runs out. */
static void on_fatal(const char *domain, GLogLevelFlags level,
                     const char *message, void *data)
{
    report("%s", message);
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    const CliCommand *command = cli_subcommand(&program, argc, argv);
    Options options = options_parse(command, argc - 1, argv + 1);
    Error err;
    bool ok;

    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_fatal,
                      NULL);
    keys_ignore(options.ignore_settings);
    ok = ((const Command *)command)->run(&options, &err);
    if (!ok) {
        report("%s", err.text);
    }
    options_free(&options);
    flush_output();
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
