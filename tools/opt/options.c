/* SPDX-License-Identifier: MIT */
/* accel-opt's command line. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "opt.h"

static const char help[] =
    "Usage: accel-opt [OPTION]... FILE\n"
    "       accel-opt replay [--json] CAPTURE    (see replay --help)\n"
    "Run the graph compiler, and show what it does. FILE is a graph as text or "
    "a\n"
    "recipe; - is standard input.\n"
    "\n"
    "  -e, --emit WHAT     ir      the graph as text (the default for a "
    "graph)\n"
    "                      dot     the graph for Graphviz\n"
    "                      steps   the graph after each pass\n"
    "                      why     why ops were not fused\n"
    "                      plan    where each value lies, and when\n"
    "                      svg     the plan as a picture\n"
    "                      asm     packets and kernels (the default for a "
    "recipe)\n"
    "                      recipe  a recipe file; needs --output\n"
    "  -o, --output FILE   in place of standard output\n"
    "  -p, --passes LIST   run these in this order, or all, or none\n"
    "                      [none for ir and dot, else all]\n"
    "      --skip-passes LIST\n"
    "                      run all passes but these, or skip all\n"
    "  -s, --symbol NAME=N\n"
    "                      a symbol's value in the plan [the largest that "
    "fits]\n"
    "      --profile NAME  compile for a simulated chip\n"
    "      --set FIGURE=VALUE\n"
    "                      override a figure of that chip; may be repeated\n"
    "      --device N      compile for this device [0]\n"
    "      --mesh RxC[xD]  first partition the graph, as its shard marks say\n"
    "      --rank N        for this rank of the mesh [0]\n"
    "      --json          print why and plan as JSON\n"
    "      --list-passes, --help, --version\n"
    "\n"
    "Example:\n"
    "  ACCEL_DEBUG=graphs ./my-program    # leaves its graphs in accel-dump/\n"
    "  accel-opt --profile gaudi2 --emit why "
    "accel-dump/*-graph000-00-built.ir\n";

static Emit parse_emit(const char *text)
{
    static const char *const names[] = {
        [EMIT_IR] = "ir",   [EMIT_DOT] = "dot",       [EMIT_STEPS] = "steps",
        [EMIT_WHY] = "why", [EMIT_PLAN] = "plan",     [EMIT_SVG] = "svg",
        [EMIT_ASM] = "asm", [EMIT_RECIPE] = "recipe",
    };

    for (Emit emit = EMIT_IR; emit <= EMIT_RECIPE; emit++) {
        if (strcmp(text, names[emit]) == 0) {
            return emit;
        }
    }
    misuse("--emit '%s' is not one of: ir, dot, steps, why, plan, svg, asm, "
           "recipe",
           text);
}

static unsigned parse_number(const char *what, const char *text)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);

    if (*text < '0' || *text > '9' || *end || number > UINT16_MAX) {
        misuse("--%s '%s' is not a %s's number", what, text, what);
    }
    return number;
}

static void add_setting(Options *o, const char *text)
{
    char *earlier = o->settings;

    if (asprintf(&o->settings, "%s%s%s", earlier ? earlier : "",
                 earlier ? "," : "", text) < 0) {
        fail("out of memory");
    }
    free(earlier);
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
    static const struct option known[] = {
        { "emit", required_argument, NULL, 'e' },
        { "output", required_argument, NULL, 'o' },
        { "passes", required_argument, NULL, 'p' },
        { "skip-passes", required_argument, NULL, 'k' },
        { "symbol", required_argument, NULL, 's' },
        { "set", required_argument, NULL, 'S' },
        { "profile", required_argument, NULL, 'P' },
        { "device", required_argument, NULL, 'd' },
        { "mesh", required_argument, NULL, 'm' },
        { "rank", required_argument, NULL, 'r' },
        { "json", no_argument, NULL, 'j' },
        { "list-passes", no_argument, NULL, 'l' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
        { NULL, 0, NULL, 0 },
    };
    Options o = { .symbols = allocated(calloc(argc, sizeof(*o.symbols))) };
    const char *rank = NULL;

    for (int option;
         (option = getopt_long(argc, argv, ":e:o:p:s:h", known, NULL)) != -1;) {
        switch (option) {
        case 'e':
            o.emit = parse_emit(optarg);
            break;
        case 'o':
            o.output = strcmp(optarg, "-") == 0 ? NULL : optarg;
            break;
        case 'p':
            o.passes = optarg;
            break;
        case 'k':
            o.skip = optarg;
            break;
        case 's':
            o.symbols[o.symbol_count++] = optarg;
            break;
        case 'S':
            add_setting(&o, optarg);
            break;
        case 'P':
            if (!*optarg || strpbrk(optarg, ",=")) {
                misuse("--profile '%s' is not a profile's name; --set changes "
                       "a figure",
                       optarg);
            }
            o.profile = optarg;
            break;
        case 'd':
            o.device = parse_number("device", optarg);
            break;
        case 'm':
            if (!mesh_parse(&o.mesh, optarg)) {
                misuse("--mesh '%s' is not " MESH_FORM, optarg);
            }
            break;
        case 'r':
            rank = optarg;
            break;
        case 'j':
            o.json = true;
            break;
        case 'l':
            for (unsigned i = 0; accel_pass_name(i); i++) {
                puts(accel_pass_name(i));
            }
            answer_with("");
        case 'h':
            answer_with(help);
        case 'v':
            answer_with(VERSION_LINE);
        default:
            misuse_option(option, argv);
        }
    }
    if (argc - optind != 1) {
        misuse("give one file, not %d", argc - optind);
    }
    if (rank && !o.mesh.struct_size) {
        misuse("--rank goes with --mesh");
    }
    o.mesh.rank = rank ? parse_number("rank", rank) : 0;
    o.input = argv[optind];
    check_together(&o);
    return o;
}
