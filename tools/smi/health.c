/* SPDX-License-Identifier: MIT */
/* accel-smi health: the self-tests of each device, and their outcome. */
#include <stdlib.h>

#include "meter.h"
#include "selftest.h"
#include "smi.h"

/* The default timeout exceeds the driver's, so a hang is reported as a hang. */

static json_t *test_device(const json_t *device, const struct options *options)
{
    double seconds = options->timeout;
    const char *name = field_text(device, "name"), *engine;
    json_t *outcomes = allocated(json_array());
    bool all_passed = true;

    for (unsigned i = 0; (engine = selftest_name(i)); i++) {
        struct selftest_problem problem;
        bool ok = selftest_run(i, field_number(device, "index"), seconds * 1e9,
                               &problem);

        all_passed &= ok;
        json_array_append_new(outcomes, json_pack("{s:s, s:b, s:s?}", "engine",
                                                  engine, "ok", ok, "error",
                                                  ok ? NULL : problem.text));
        if (!options->json) {
            printf("%-8s %-5s %s%s\n", name, engine,
                   ok ? "ok" : "FAILED: ", ok ? "" : problem.text);
            fflush(stdout);
        }
    }
    return allocated(json_pack("{s:s, s:b, s:o}", "name", name, "ok",
                               all_passed, "tests", outcomes));
}

static int health(const struct options *options)
{
    json_t *report = report_now(options->devices);
    json_t *results = allocated(json_array()), *device;
    int status = EXIT_SUCCESS;
    size_t i;

    json_array_foreach(field(report, "devices"), i, device)
    {
        json_t *result = test_device(device, options);

        if (!json_is_true(field(result, "ok"))) {
            status = EXIT_FAILURE;
        }
        json_array_append_new(results, result);
    }
    if (options->json) {
        print_json(stdout, results);
    }
    json_decref(results);
    json_decref(report);
    return status;
}

const struct command health_command = {
    .cli.name = "health",
    .cli.summary = "run a short test on each engine",
    .cli.about =
        "Run a short job on each engine of each device, and check its result.\n"
        "Other work can go on meanwhile. The status is 1 if any test fails.",
    .cli.example = "accel-smi health --device 0 || accel-smi reset --device 0",
    .cli.options = CLI_LIST("device", "timeout=30", "json"),
    .run = health,
};
