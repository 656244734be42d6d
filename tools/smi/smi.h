/* SPDX-License-Identifier: MIT */
/* accel-smi's subcommands, and their options. */
#ifndef SMI_H
#define SMI_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "../common/cli.h"
#include "../common/count.h"
#include "../common/fail.h"

/* Without an option or a default, strings are NULL and numbers zero. */
struct options {
    bool json, csv, no_header, processes, list, force;
    const char *devices, *fields, *listen, *output, *operand;
    const char *api_listen, *service, *client_ca;
    double interval, timeout; /* in seconds */
    unsigned long count;
};

struct command {
    CliCommand cli;
    /* Returns the exit status. */
    int (*run)(const struct options *options);
};

extern const struct command cdi_command, coredump_command, health_command,
    metrics_command, query_command, reset_command, show_command, topo_command,
    watch_command;

/* ASCII only, so that a process's name cannot control the terminal. */
#define JSON_STYLE (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

static inline void print_json(FILE *out, const json_t *value)
{
    json_dumpf(value, out, JSON_STYLE | JSON_INDENT(2));
    fputc('\n', out);
}

#endif
