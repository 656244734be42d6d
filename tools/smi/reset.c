/* SPDX-License-Identifier: MIT */
/* accel-smi reset. */
#include <stdlib.h>
#include <string.h>

#include "meter.h"
#include "smi.h"

/* A wedged device may be reset while it is in use: its work is already lost. */
static void refuse_if_in_use(const json_t *report, const json_t *device)
{
    const json_t *process;
    size_t i;

    if (!strcmp(field_text(device, "health"),
                accel_health_name(ACCEL_HEALTH_WEDGED))) {
        return;
    }
    json_array_foreach(field(report, "processes"), i, process)
    {
        if (json_equal(field(process, "device"), field(device, "name"))) {
            fail("%s is in use by process %.0f (%s); stop it, or add --force",
                 field_text(device, "name"), field_number(process, "pid"),
                 value_text(field(process, "name")));
        }
    }
}

static int reset(const struct options *options)
{
    bool json = options->json;
    json_t *report, *results, *device;
    int status = EXIT_SUCCESS;
    size_t i;

    if (!options->devices) {
        misuse("reset needs --device");
    }
    report = report_now(options->devices);
    results = allocated(json_array());
    if (!options->force) {
        json_array_foreach(field(report, "devices"), i, device)
        {
            refuse_if_in_use(report, device);
        }
    }
    json_array_foreach(field(report, "devices"), i, device)
    {
        const char *name = field_text(device, "name");
        const char *address = field_text(device, "pci_address");
        bool ok = accel_device_reset(address ? address : "") == ACCEL_OK;

        json_array_append_new(
            results, json_pack("{s:s, s:b, s:s?}", "name", name, "ok", ok,
                               "error", ok ? NULL : accel_last_error()));
        if (!ok) {
            warning("%s", accel_last_error());
            status = EXIT_FAILURE;
        } else if (!json) {
            printf("%s was reset, and is running\n", name);
        }
    }
    if (json) {
        print_json(stdout, results);
    }
    json_decref(results);
    json_decref(report);
    return status;
}

const struct command reset_command = {
    .cli.name = "reset",
    .cli.usage = "--device LIST [--force] [--json]",
    .cli.summary = "reset devices, and recover wedged ones",
    .cli.about = "Reset devices through PCI. That ends their jobs, wipes their "
                 "HBM, and\n"
                 "recovers a wedged device. It needs root.",
    .cli.example = "accel-smi reset --device accel1",
    .cli.options = CLI_LIST("device", "force", "json"),
    .run = reset,
};
