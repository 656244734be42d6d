/* SPDX-License-Identifier: MIT */
/* accel-smi cdi: describes the devices in Container Device Interface format. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "meter.h"
#include "smi.h"

/* The first version in which a device's name may start with a digit. */
#define CDI_VERSION "0.5.0"
#define CDI_KIND "qnpu.io/accel"

/* Takes over @nodes. */
static void add_entry(json_t *entries, const char *name, json_t *nodes)
{
    json_array_append_new(
        entries, allocated(json_pack("{s:s, s:{s:o}}", "name", name,
                                     "containerEdits", "deviceNodes", nodes)));
}

/*
 * Gives only a node's path: the runtime looks up its device numbers at start.
 */
static json_t *specify(const json_t *devices)
{
    json_t *entries = json_array(), *all = json_array();
    const json_t *device;
    size_t i;

    json_array_foreach(devices, i, device)
    {
        const char *path = field_text(device, "path");
        char *index = value_text(field(device, "index"));
        json_t *node;

        if (!path) {
            fail("%s has no node that a container could be given; unset "
                 "ACCEL_BACKEND",
                 field_text(device, "name"));
        }
        node = json_pack("{s:s, s:s}", "path", path, "permissions", "rw");
        add_entry(entries, index, json_pack("[O]", node));
        add_entry(entries, field_text(device, "name"), json_pack("[O]", node));
        json_array_append_new(all, node);
        free(index);
    }
    add_entry(entries, "all", all);
    return allocated(json_pack("{s:s, s:s, s:o}", "cdiVersion", CDI_VERSION,
                               "kind", CDI_KIND, "devices", entries));
}

static bool write_to(FILE *file, const json_t *specification)
{
    bool written;

    if (!file) {
        return false;
    }
    print_json(file, specification);
    written = !ferror(file);
    return fclose(file) == 0 && written;
}

/*
 * Runtimes watch the folder, so replace the file atomically. They ignore the
 * temporary file, whose name does not end in .json.
 */
static void save(const char *path, const json_t *specification)
{
    struct stat old;
    char *temporary;

    /* A rename would replace a link, a pipe or a device with a file. */
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode)) {
        if (!write_to(fopen(path, "we"), specification)) {
            fail("cannot write %s: %s", path, strerror(errno));
        }
        return;
    }
    if (asprintf(&temporary, "%s.%d", path, getpid()) < 0) {
        fail("out of memory");
    }
    if (!write_to(fopen(temporary, "wxe"), specification) ||
        rename(temporary, path)) {
        int cause = errno;

        if (cause != EEXIST) {
            unlink(temporary);
        }
        fail("cannot write %s: %s", path, strerror(cause));
    }
    free(temporary);
}

static int cdi(const struct options *options)
{
    json_t *report = report_now(options->devices);
    json_t *specification = specify(field(report, "devices"));

    if (options->output) {
        save(options->output, specification);
    } else {
        print_json(stdout, specification);
    }
    json_decref(specification);
    json_decref(report);
    return EXIT_SUCCESS;
}

const struct command cdi_command = {
    .cli.name = "cdi",
    .cli.summary = "a CDI specification, for containers",
    .cli.about =
        "Print a Container Device Interface specification, in JSON. It offers\n"
        "each device by number and by name, and all of them as 'all'.",
    .cli.example =
        "mkdir -p /run/cdi && accel-smi cdi --output /run/cdi/qnpu.json\n"
        "  podman run --device " CDI_KIND "=accel1 IMAGE",
    .cli.options = CLI_LIST("device", "output", "json"),
    .run = cdi,
};
