/* SPDX-License-Identifier: MIT */
/* accel-opt replay: runs a capture again, and reports how the runs compare. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../common/text.h"
#include "opt.h"

#define EXIT_DIFFERS 3

static const CliCommand command = {
    .name = "replay",
    .usage = "[--json] FILE",
    .about =
        "Run the jobs of a capture on the sim backend, and compare the two "
        "runs.\n"
        "ACCEL_SIM changes the captured chip. Exits with 3 if the runs differ.",
    .example = "ACCEL_CAPTURE=bug.capture ./my-program\n"
               "  ACCEL_SIM=check=on accel-opt replay bug.capture",
    .operands = true,
};

static const void *map_file(const char *path, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    void *data = NULL;

    if (fd < 0 || fstat(fd, &status)) {
        fail("cannot read %s: %s", path, strerror(errno));
    }
    if (!S_ISREG(status.st_mode)) {
        fail("%s is not a regular file", path);
    }
    *size = status.st_size;
    if (*size) {
        data = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
    }
    if (data == MAP_FAILED) {
        fail("cannot read %s: %s", path, strerror(errno));
    }
    close(fd);
    return data;
}

/* A capture's text need not be UTF-8. */
static json_t *message_text(const char *message)
{
    char *repaired = message ? allocated(text_repair(message)) : NULL;
    json_t *text = repaired ? json_string(repaired) : json_null();

    free(repaired);
    return text;
}

static void keep_outcome(void *list, const struct accel_replay_outcome *outcome)
{
    if (json_array_append_new(
            list, json_pack("{sI so so sb}", "job", (json_int_t)outcome->job,
                            "captured", message_text(outcome->captured),
                            "replayed", message_text(outcome->replayed),
                            "differs", outcome->differs))) {
        fail("out of memory");
    }
}

static void show_progress(void *opaque, uint64_t done, uint64_t size)
{
    static uint64_t shown = UINT64_MAX;

    if (done * 100 / size != shown) {
        shown = done * 100 / size;
        fprintf(stderr, "replaying: %" PRIu64 "%%\r", shown);
    }
}

static bool simd_may_differ(const struct accel_replay_summary *summary)
{
    return strcmp(summary->captured_simd, summary->replayed_simd) != 0;
}

static void print_message(const char *message)
{
    text_print(stdout, *message ? message : "succeeded", SIZE_MAX);
    putchar('\n');
}

static void print_outcome(const json_t *outcome)
{
    const char *was = json_string_value(json_object_get(outcome, "captured"));
    const char *is = json_string_value(json_object_get(outcome, "replayed"));

    printf("job %" JSON_INTEGER_FORMAT ": ",
           json_integer_value(json_object_get(outcome, "job")));
    print_message(is);
    if (!was) {
        puts("  the program ended during this job");
    } else if (strcmp(was, is) == 0) {
        puts("  as in the capture");
    } else {
        fputs("  in the capture: ", stdout);
        print_message(was);
    }
}

static void print_text(const struct accel_replay_summary *s,
                       const json_t *outcomes)
{
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        print_outcome(json_array_get(outcomes, i));
    }
    printf("jobs: %" PRIu64 " from %s (%s), of which %" PRIu64 " failed\n",
           s->jobs, s->backend, s->profile, s->failures);
    if (s->outcomes_differing) {
        printf("outcomes: %" PRIu64 " differ from the capture\n",
               s->outcomes_differing);
    } else {
        puts("outcomes: match the capture");
    }
    if (!s->results_differing) {
        printf("results: %s (%" PRIu64 " compared)\n",
               s->results_compared ? "match the capture" : "none",
               s->results_compared);
        return;
    }
    printf("results: %" PRIu64 " of %" PRIu64
           " differ from the capture; the first is %" PRIu64
           " bytes at 0x%" PRIx64 ", with %" PRIu64 " jobs run\n",
           s->results_differing, s->results_compared, s->first_size,
           s->first_address, s->first_after_jobs);
    if (s->other_rounding) {
        puts("The capture is from release 0.1, whose less accurate sums and "
             "functions\nmay have given other last bits. Capture it again to "
             "compare results.");
    }
    if (simd_may_differ(s)) {
        printf("A different SIMD level may change bits. The capture's is %s, "
               "and this run's %s;\nACCEL_SIM=simd=LEVEL sets it.\n",
               s->captured_simd[0] ? s->captured_simd : "unknown",
               s->replayed_simd);
    }
}

static void print_json(const struct accel_replay_summary *s, json_t *outcomes)
{
    json_t *first =
        s->results_differing
            ? json_pack("{so sI sI}", "address",
                        json_sprintf("0x%" PRIx64, s->first_address), "bytes",
                        (json_int_t)s->first_size, "jobs_run",
                        (json_int_t)s->first_after_jobs)
            : NULL;
    json_t *report = allocated(json_pack(
        "{ss ss sI sI sb sb sI sI so? ss? ss sb sO}", "backend", s->backend,
        "profile", s->profile, "jobs", (json_int_t)s->jobs, "failures",
        (json_int_t)s->failures, "outcomes_match", !s->outcomes_differing,
        "results_match", !s->results_differing, "results_compared",
        (json_int_t)s->results_compared, "results_differing",
        (json_int_t)s->results_differing, "first_difference", first,
        "captured_simd", s->captured_simd[0] ? s->captured_simd : NULL,
        "replayed_simd", s->replayed_simd, "simd_may_change_bits",
        simd_may_differ(s), "outcomes", outcomes));

    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(report);
}

/* Gives the file's name. */
static const char *parse_arguments(int argc, char **argv, bool *json)
{
    const CliOption table[] = {
        { "json", NULL, "print one JSON object", .given = json },
        { 0 },
    };
    char **files = cli_parse(&command, table, argc, argv);

    if (argv + argc - files != 1) {
        misuse("give one capture, not %td", argv + argc - files);
    }
    return *files;
}

int replay_main(int argc, char **argv)
{
    bool json = false;
    const char *path = parse_arguments(argc, argv, &json);
    json_t *outcomes = allocated(json_array());
    struct accel_replay_summary summary = { .struct_size = sizeof(summary) };
    struct accel_replay_options options = {
        .struct_size = sizeof(options),
        .outcome = keep_outcome,
        .progress = isatty(STDERR_FILENO) ? show_progress : NULL,
        .opaque = outcomes,
    };
    size_t size;
    const void *data = map_file(path, &size);
    enum accel_status status = accel_replay(data, size, &options, &summary);

    if (options.progress) {
        fputs("\033[K", stderr);
    }
    if (status != ACCEL_OK) {
        for (size_t i = 0; !json && i < json_array_size(outcomes); i++) {
            print_outcome(json_array_get(outcomes, i));
        }
        fail("%s: %s", path, accel_last_error());
    }
    if (json) {
        print_json(&summary, outcomes);
    } else {
        print_text(&summary, outcomes);
    }
    json_decref(outcomes);
    flush_output();
    return summary.outcomes_differing || summary.results_differing
               ? EXIT_DIFFERS
               : EXIT_SUCCESS;
}
