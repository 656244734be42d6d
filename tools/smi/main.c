/* SPDX-License-Identifier: MIT */
/* accel-smi: its subcommands and options. */
#include "smi.h"

#include <limits.h>
#include <string.h>

#define SECONDS(to) CLI_REAL(to, 0.01, 86400, "seconds from 0.01 to 86400")

static const CliCommand program = {
    .usage = "[COMMAND] [OPTION]...",
    .about = "Watch and manage qnpu devices.",
    .example = "accel-smi query --fields name,utilization,hbm.used_bytes",
    .options = CLI_LIST("device", "json"),
    .subcommands =
        (const CliCommand *const[]){ &show_command.cli, &watch_command.cli,
                                     &query_command.cli, &topo_command.cli,
                                     &health_command.cli, &reset_command.cli,
                                     &metrics_command.cli, &cdi_command.cli,
                                     &coredump_command.cli, NULL },
};

static bool parse_list(const CliOption *option, const char *text)
{
    if (*(const char **)option->target) {
        misuse("--%s is given twice; put commas between its values",
               option->name);
    }
    if (!*text || *text == ',' || text[strlen(text) - 1] == ',' ||
        strstr(text, ",,")) {
        misuse("--%s has an empty value in '%s'", option->name, text);
    }
    return cli_text(option, text);
}

static struct options parse(const CliCommand *command, int argc, char **argv)
{
    struct options o = { 0 };
    const CliOption table[] = {
        { "device", "LIST",
          "only these devices, by number, name or PCI address: 0,accel2", 'd',
          CLI_PARSE(parse_list, &o.devices, NULL) },
        { "fields", "LIST",
          "only these fields; a group such as hbm selects all of its fields",
          CLI_PARSE(parse_list, &o.fields, NULL) },
        { "processes", NULL, "print a row for each process on each device",
          .given = &o.processes },
        { "list", NULL, "print the names of the fields", .given = &o.list },
        { "csv", NULL, "print CSV, which is the default", .given = &o.csv },
        { "no-header", NULL, "omit the first line of the CSV",
          .given = &o.no_header },
        { "json", NULL, "print JSON", .given = &o.json },
        { "interval", "SECONDS", "the time between tables",
          SECONDS(&o.interval) },
        { "count", "N", "stop after N tables",
          CLI_NUMBER(&o.count, 1, LONG_MAX) },
        { "timeout", "SECONDS", "how long to wait for each job",
          SECONDS(&o.timeout) },
        { "force", NULL, "reset even a healthy device that is in use",
          .given = &o.force },
        { "output", "FILE", "replace this file instead of printing",
          CLI_TEXT(&o.output) },
        { "listen", "[HOST:]PORT",
          "serve them at /metrics until SIGTERM or SIGINT. HOST is an IP "
          "address (127.0.0.1). Port 0 picks a free port",
          CLI_TEXT(&o.listen) },
        { "api-listen", "[HOST:]PORT", "where to serve that API, over TLS",
          CLI_TEXT(&o.api_listen) },
        { "service", "NAMESPACE/NAME", "the Service of all the exporters",
          CLI_TEXT(&o.service) },
        { "client-ca", "FILE", "the CA of the API server's client certificate",
          CLI_TEXT(&o.client_ca) },
        { 0 },
    };
    char **files = cli_parse(command, table, argc, argv);

    if (command->operands && argv + argc - files != 1) {
        misuse("%s takes one file, not %td", command->name,
               argv + argc - files);
    }
    o.operand = *files;
    return o;
}

int main(int argc, char **argv)
{
    bool named = argc > 1 && argv[1][0] != '-';
    const CliCommand *cli =
        named ? cli_subcommand(&program, argc, argv) : &program;
    struct options options = parse(cli, argc - named, argv + named);
    int status =
        (named ? (const struct command *)cli : &show_command)->run(&options);

    flush_output();
    return status;
}
