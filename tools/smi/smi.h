/* SPDX-License-Identifier: MIT */
/* accel-smi's subcommands, and their options. */
#ifndef SMI_H
#define SMI_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "../common/count.h"
#include "../common/fail.h"

enum option_bit {
    OPTION_JSON = 1 << 8,
    OPTION_CSV = 1 << 9,
    OPTION_DEVICE = 1 << 10,
    OPTION_INTERVAL = 1 << 11,
    OPTION_COUNT = 1 << 12,
    OPTION_FIELDS = 1 << 13,
    OPTION_PROCESSES = 1 << 14,
    OPTION_NO_HEADER = 1 << 15,
    OPTION_LIST = 1 << 16,
    OPTION_FORCE = 1 << 17,
    OPTION_TIMEOUT = 1 << 18,
    OPTION_LISTEN = 1 << 19,
    OPTION_OUTPUT = 1 << 20,
    OPTION_HELP = 1 << 21,
    OPTION_VERSION = 1 << 22,
    OPTION_API_LISTEN = 1 << 23,
    OPTION_SERVICE = 1 << 24,
    OPTION_CLIENT_CA = 1 << 25,
};

/* Texts are NULL, and numbers zero, unless they were given. */
struct options {
    unsigned given; /* of enum option_bit */
    const char *devices, *fields, *listen, *output, *operand;
    const char *api_listen, *service, *client_ca;
    double interval, timeout; /* in seconds */
    unsigned long count;
};

struct command {
    const char *name;
    const char *summary;
    const char *help;
    /* Those that it takes, besides --help and --version. */
    unsigned options;
    /* What its one operand is, or NULL if it has none. */
    const char *operand;
    /* Returns the exit status. */
    int (*run)(const struct options *options);
};

extern const struct command cdi_command, coredump_command, health_command,
    metrics_command, query_command, reset_command, show_command, topo_command,
    watch_command;

/* argv[0] is passed over. Exits on misuse. */
struct options options_parse(const struct command *command, int argc,
                             char **argv);

/* In ASCII, so that no terminal takes a name for a control. */
#define JSON_STYLE (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

static inline void print_json(FILE *out, const json_t *value)
{
    json_dumpf(value, out, JSON_STYLE | JSON_INDENT(2));
    fputc('\n', out);
}

#define HELP_DEVICE                                                     \
    "  -d, --device LIST  only these, by number, name or PCI address: " \
    "0,accel2\n"

#endif
