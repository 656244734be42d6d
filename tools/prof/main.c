/* SPDX-License-Identifier: MIT */
/* accel-prof: profiles a command, or compares two profiles. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../common/cli.h"
#include "command.h"

#define DEFAULT_TOP 20
#define JSON_FORMAT JSON_REAL_PRECISION(15)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct Options {
    const char *output;
    size_t top;
    bool fold, json, compare;
    char **operands;
} Options;

static Options parse(int argc, char **argv)
{
    const CliCommand program = {
        .usage = "[OPTION]... -- COMMAND [ARGUMENT]...\n"
                 "       accel-prof --compare BEFORE AFTER",
        .about = "Profile any program that uses libaccel, in modelled and in "
                 "host time.",
        .notes = "The exit status is the command's.",
        .example = "accel-prof --fold -- accel-vm -- accel-llm generate \\\n"
                   "      --model openai-community/gpt2 --prompt Hello",
        /* Options may follow the operands of a comparison. */
        .runs_command = argc < 2 || strcmp(argv[1], "--compare") != 0,
        .operands = true,
    };
    Options o = { .top = DEFAULT_TOP };
    const CliOption table[] = {
        { "output", "DIR",
          "where to write trace.pftrace, " SUMMARY_FILE
          ", roofline.svg and timeline.svg (a new accel-prof-N)",
          'o', CLI_TEXT(&o.output) },
        { "fold", NULL,
          "add up ops whose names differ only in a number, such as those of a "
          "model's layers",
          .given = &o.fold },
        { "top", "N", "print the N longest ops; 0 for all (20)",
          CLI_NUMBER(&o.top, 0, SIZE_MAX) },
        { "json", NULL, "print JSON instead of the table", .given = &o.json },
        { "compare", NULL, "show how the ops of two output folders differ",
          .given = &o.compare },
        { 0 },
    };

    o.operands = cli_parse(&program, table, argc, argv);
    if (o.compare ? argv + argc - o.operands != 2 : !*o.operands) {
        misuse(o.compare ? "--compare takes two profiles" : "no command given");
    }
    return o;
}

static void write_summary(FILE *out, const Recording *recording,
                          const json_t *summary)
{
    json_dumpf(summary, out, JSON_FORMAT);
    fputc('\n', out);
}

static bool has_totals(json_t *op)
{
    double total;

    return !json_unpack(op, "{sF sF sF}", "modelled_us", &total, "host_us",
                        &total, "hbm_traffic_bytes", &total);
}

static bool is_summary(json_t *summary)
{
    json_t *ops = json_object_get(summary, "ops");
    bool whole = number_at(summary, "version") == SUMMARY_VERSION &&
                 has_totals(summary) && json_is_array(ops);

    for (size_t i = 0; i < json_array_size(ops); i++) {
        whole &=
            has_totals(json_array_get(ops, i)) &&
            json_is_string(json_object_get(json_array_get(ops, i), "name"));
    }
    return whole;
}

static json_t *read_summary(const char *name)
{
    struct stat status;
    char *path = !stat(name, &status) && S_ISDIR(status.st_mode)
                     ? path_in(name, SUMMARY_FILE)
                     : allocated(strdup(name));
    FILE *in = fopen(path, "rb");
    json_error_t error;
    json_t *summary;

    if (!in) {
        fail("cannot read %s: %s", path, strerror(errno));
    }
    for (const char *mark = BYTE_ORDER_MARK; *mark; mark++) {
        int byte = getc(in);

        if (byte != (unsigned char)*mark) {
            ungetc(byte, in);
            break;
        }
    }
    summary = json_loadf(in, 0, &error);
    if (!summary) {
        fail("%s is not JSON: see line %d, column %d", path, error.line,
             error.column);
    }
    if (!is_summary(summary)) {
        fail("%s is not the " SUMMARY_FILE " of a profile, in version %d", path,
             SUMMARY_VERSION);
    }
    fclose(in);
    free(path);
    return summary;
}

static int run_comparison(const Options *options, char **names)
{
    json_auto_t *before = read_summary(names[0]),
                *after = read_summary(names[1]);
    json_auto_t *comparison = compare(before, after);

    if (options->json) {
        write_summary(stdout, NULL, comparison);
    } else {
        print_comparison(comparison, options->top);
    }
    return EXIT_SUCCESS;
}

/* Returns whether the folder is new. */
static bool make_folder(const char *folder)
{
    bool made = mkdir(folder, 0777) == 0;

    if (!made && errno != EEXIST) {
        fail("cannot create %s: %s", folder, strerror(errno));
    }
    return made;
}

static void save(const char *folder, const Recording *recording,
                 const json_t *summary)
{
    static const struct {
        const char *name;
        Writer *write;
    } files[] = {
        { SUMMARY_FILE, write_summary },
        { "trace.pftrace", write_perfetto },
        { "roofline.svg", write_roofline },
        { "timeline.svg", write_timeline },
    };

    for (size_t i = 0; i < COUNT(files); i++) {
        char *path = path_in(folder, files[i].name);
        FILE *out = fopen(path, "wb");

        if (out) {
            files[i].write(out, recording, summary);
        }
        if (!out || ferror(out) || fclose(out)) {
            fail("cannot write %s: %s", path, strerror(errno));
        }
        free(path);
    }
}

static void report(const Options *options, const char *folder,
                   const Recording *recording)
{
    json_auto_t *summary = summarise(recording, options->fold);

    if (options->json) {
        write_summary(stdout, recording, summary);
    } else {
        print_summary(summary, options->top);
    }
    fflush(stdout);
    if (recording->lost_jobs) {
        warning("records of %zu jobs are missing: the chip was reset, or wrote "
                "too many between two of the program's waits",
                recording->lost_jobs);
    }
    save(folder, recording, summary);
    warning("the trace and the pictures are in %s", folder);
}

static int run_profile(const Options *options, char **command)
{
    Recording recording = { 0 };
    char fresh[32];
    const char *folder = options->output ? options->output : fresh;
    bool made = options->output && make_folder(folder);
    int status;

    for (unsigned number = 1; !options->output && !made; number++) {
        snprintf(fresh, sizeof(fresh), "accel-prof-%u", number);
        made = make_folder(fresh);
    }
    status = command_record(command, folder, &recording);
    if (recording.count) {
        report(options, folder, &recording);
    } else {
        warning("%s finished no job on a device, so there is no profile",
                command[0]);
        status = status ? status : EXIT_FAILURE;
        if (made) {
            rmdir(folder);
        }
    }
    recording_free(&recording);
    return status;
}

int main(int argc, char **argv)
{
    Options options = parse(argc, argv);
    int status = options.compare ? run_comparison(&options, options.operands)
                                 : run_profile(&options, options.operands);

    flush_output();
    return status;
}
