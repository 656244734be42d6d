/* SPDX-License-Identifier: MIT */
/* accel-smi: the table of its subcommands. */
#include "smi.h"

#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {
    &show_command,    &watch_command,  &query_command,
    &topo_command,    &health_command, &reset_command,
    &metrics_command, &cdi_command,    &coredump_command,
};

static void print_help(void)
{
    puts("Usage: accel-smi [COMMAND] [OPTION]...\n"
         "Watch and manage qnpu devices. Each command has a --help of its "
         "own.\n");
    for (size_t i = 0; i < COUNT(commands); i++) {
        printf("  %-10s %s\n", commands[i]->name, commands[i]->summary);
    }
    puts("\nExample:\n"
         "  accel-smi query --fields name,utilization,hbm.used_bytes");
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0) {
            return commands[i];
        }
    }
    misuse("there is no command '%s'", name);
}

static int dispatch(int argc, char **argv)
{
    bool named = argc > 1 && argv[1][0] != '-';
    const struct command *command =
        named ? find_command(argv[1]) : &show_command;
    struct options options = options_parse(command, argc - named, argv + named);

    if (options.given & OPTION_VERSION) {
        puts("accel-smi " QNPU_VERSION);
    } else if (!(options.given & OPTION_HELP)) {
        return command->run(&options);
    } else if (named) {
        fputs(command->help, stdout);
    } else {
        print_help();
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);

    flush_output();
    return status;
}
