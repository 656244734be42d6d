/* SPDX-License-Identifier: MIT */
/* accel-opt's command line. */
#include <stdlib.h>
#include <string.h>

#include "opt.h"

static const CliCommand program = {
    .usage = "[OPTION]... FILE\n"
             "       accel-opt replay [--json] CAPTURE    (see replay --help)",
    .about = "Run the graph compiler, and show what it does. FILE is a graph "
             "as text or a\n"
             "recipe (a compiled graph); - is standard input.",
    .example = "ACCEL_DEBUG=graphs ./my-program    # leaves its graphs in "
               "accel-dump/\n"
               "  accel-opt --profile gaudi2 --emit why "
               "accel-dump/*-graph000-00-built.ir",
    .operands = true,
};

static const char emit_help[] =
    "ir      the graph as text (a graph's default)\n"
    "dot     the graph for Graphviz\n"
    "steps   the graph after each pass\n"
    "why     why ops were not fused\n"
    "plan    each value's address and lifetime\n"
    "svg     the plan as a picture\n"
    "asm     packets and kernels (a recipe's default)\n"
    "recipe  a recipe file; needs --output";

static bool add_symbol(const CliOption *option, const char *text)
{
    Options *o = option->target;

    o->symbols[o->symbol_count++] = text;
    return true;
}

static bool list_passes(const CliOption *option, const char *text)
{
    for (unsigned i = 0; accel_pass_name(i); i++) {
        puts(accel_pass_name(i));
    }
    print_and_exit("");
}

static bool list_ops(const CliOption *option, const char *text)
{
    print_ops();
    print_and_exit("");
}

static void check_together(const Options *o)
{
    if (o->passes && o->skip) {
        misuse("give --passes or --skip-passes, not both");
    }
    if (o->emit == EMIT_RECIPE && !o->output) {
        misuse("--emit recipe needs --output FILE");
    }
    if (o->json && o->emit != EMIT_WHY && o->emit != EMIT_PLAN) {
        misuse("--json goes with --emit why or plan");
    }
    if (o->symbol_count && o->emit != EMIT_PLAN && o->emit != EMIT_SVG) {
        misuse("--symbol goes with --emit plan or svg");
    }
    if (o->settings && !o->profile) {
        misuse("--set goes with --profile");
    }
}

Options parse_options(int argc, char **argv)
{
    Options o = { .symbols = allocated(calloc(argc, sizeof(*o.symbols))) };
    bool has_rank = false;
    unsigned rank = 0;
    const CliOption table[] = {
        { "emit", "WHAT", emit_help, 'e',
          CLI_CHOICE(&o.emit, EMIT_IR,
                     CLI_LIST("ir", "dot", "steps", "why", "plan", "svg", "asm",
                              "recipe")) },
        { "output", "FILE", "write here instead of to standard output", 'o',
          CLI_TEXT(&o.output) },
        { "passes", "LIST",
          "run these in this order, or all, or none (none for ir and dot, else "
          "all)",
          'p', CLI_TEXT(&o.passes) },
        { "skip-passes", "LIST", "run all passes but these, or skip all",
          CLI_TEXT(&o.skip) },
        { "exact", NULL, "apply no rewrite rule that changes rounding",
          .given = &o.exact },
        { "symbol", "NAME=N",
          "a symbol's value in the plan (the largest that fits)", 's',
          CLI_PARSE(add_symbol, &o, NULL) },
        { "profile", "NAME", "compile for this chip, with no device",
          CLI_PARSE(cli_profile, &o.profile,
                    "a profile's name (--set changes a parameter)") },
        { "set", "PARAM=VALUE",
          "override a parameter of that chip; may be repeated",
          CLI_JOIN(&o.settings) },
        { "device", "N", "compile for this device (0)",
          CLI_NUMBER(&o.device, 0, UINT16_MAX) },
        { "mesh", "RxC[xD]",
          "first partition the graph, following its sharding annotations",
          CLI_MESH(&o.mesh) },
        { "rank", "N", "compile for this rank of the mesh (0)",
          .given = &has_rank, CLI_NUMBER(&rank, 0, UINT16_MAX) },
        { "json", NULL, "print why and plan as JSON", .given = &o.json },
        { "list-ops", NULL, "print the ops and their attributes",
          .parse = list_ops },
        { "list-passes", NULL, "print the passes' names",
          .parse = list_passes },
        { 0 },
    };
    char **files = cli_parse(&program, table, argc, argv);

    if (argv + argc - files != 1) {
        misuse("give one file, not %td", argv + argc - files);
    }
    if (has_rank && !o.mesh.struct_size) {
        misuse("--rank goes with --mesh");
    }
    if (o.output && strcmp(o.output, "-") == 0) {
        o.output = NULL;
    }
    o.mesh.rank = rank;
    o.input = *files;
    check_together(&o);
    return o;
}
