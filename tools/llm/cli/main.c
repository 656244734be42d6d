/* SPDX-License-Identifier: MIT */
/*
 * accel-llm: choose the subcommand, and turn its outcome into an exit status.
 */
#include <errno.h>
#include <stdio.h>

#include "cli/commands.h"
#include "model/keys.h"

enum {
    EXIT_MISUSE = 2
};

typedef struct Command {
    const char *name;
    CommandId id;
    bool (*run)(const Options *options, Error *err);
    const char *arguments, *summary, *example;
} Command;

static const Command commands[] = {
    {
        .name = "estimate",
        .id = COMMAND_ESTIMATE,
        .run = command_estimate,
        .arguments = "--config FILE",
        .summary = "Model a workload's speed on real silicon, with no weights",
        .example =
            "--config config.json --profile gaudi3 --dtype fp8 --batch 64",
    },
    {
        .name = "fetch",
        .id = COMMAND_FETCH,
        .run = command_fetch,
        .arguments = "MODEL",
        .summary = "Download and verify a model, and print its folder",
        .example = "openai-community/gpt2",
    },
    {
        .name = "generate",
        .id = COMMAND_GENERATE,
        .run = command_generate,
        .arguments = "--model NAME|DIR --prompt TEXT",
        .summary = "Continue prompts on the device",
        .example = "--model openai-community/gpt2 --prompt 'Hello,'",
    },
    {
        .name = "perplexity",
        .id = COMMAND_PERPLEXITY,
        .run = command_perplexity,
        .arguments = "--model NAME|DIR --file FILE",
        .summary = "Measure how well a model predicts a text",
        .example =
            "--model openai-community/gpt2 --file README.md --dtype int8",
    },
    {
        .name = "tokenize",
        .id = COMMAND_TOKENIZE,
        .run = command_tokenize,
        .arguments = "--model NAME|DIR --prompt TEXT",
        .summary = "Print a prompt's token ids",
        .example = "--model openai-community/gpt2 --prompt 'Hello,'",
    },
};

static void print_overview(void)
{
    puts("Usage: accel-llm COMMAND [OPTION]...\n"
         "Run GPT-2, GPT-J, Llama and Qwen2 models on a qnpu device.\n\n"
         "Commands:");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        printf("  %-12s%s\n", commands[i].name, commands[i].summary);
    }
    puts("\n`accel-llm COMMAND --help` lists a command's options.\n\n"
         "Example:\n"
         "  accel-llm fetch openai-community/gpt2\n"
         "  accel-vm -- accel-llm generate --model openai-community/gpt2 "
         "--prompt 'Hello,'");
}

static void print_help(const Command *command)
{
    printf("Usage: accel-llm %s %s [OPTION]...\n%s.\n\n"
           "Options, with defaults in parentheses:\n",
           command->name, command->arguments, command->summary);
    options_print_help(command->id);
    printf("\nExample:\n  accel-llm %s %s\n", command->name, command->example);
}

static void print_version(void)
{
    puts("accel-llm " QNPU_VERSION);
}

static int run_command(const Command *command, int argc, char **argv)
{
    int status = EXIT_SUCCESS;
    Options options;
    Error err;

    if (!options_parse(&options, command->id, argc, argv, &err)) {
        report("%s; see `accel-llm %s --help`", err.text, command->name);
        status = EXIT_MISUSE;
    } else if (options.help) {
        print_help(command);
    } else if (options.version) {
        print_version();
    } else {
        keys_ignore(options.ignore_settings);
        if (!command->run(&options, &err)) {
            report("%s", err.text);
            status = EXIT_FAILURE;
        }
    }
    options_free(&options);
    return status;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        report("no command given; see `accel-llm --help`");
        return EXIT_MISUSE;
    }
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (streq(argv[1], commands[i].name)) {
            return run_command(&commands[i], argc - 1, argv + 1);
        }
    }
    if (streq(argv[1], "--help") || streq(argv[1], "-h")) {
        print_overview();
    } else if (streq(argv[1], "--version")) {
        print_version();
    } else {
        report("unknown command \"%s\"; see `accel-llm --help`", argv[1]);
        return EXIT_MISUSE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        report("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
