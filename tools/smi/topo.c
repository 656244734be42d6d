/* SPDX-License-Identifier: MIT */
/* accel-smi topo: how each device reaches each other one. */
#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "smi.h"

#define LEAD "%-8s %5s"
#define COLUMN " %8s"

static const char legend[] =
    "\n"
    "  U/W      a direct link, with U of its W ports up\n"
    "  N hops   through other chips or a switch\n"
    "  -        no path, or not known\n";

/*
 * The hop count is null if there is no path, and the count of working ports is
 * null if it is unknown.
 */
static json_t *describe_path(const struct accel_reading *reading,
                             const json_t *from, const json_t *to)
{
    const json_t *chip = field(to, "chip_id"), *port;
    bool responding = json_is_true(field(from, "responding"));
    unsigned hops = 0, wired = 0, up = 0;
    size_t i;

    /* Two unconnected devices both have chip id 0. */
    bool joined =
        json_is_integer(chip) &&
        accel_reading_get_hops(reading, field_number(from, "index"),
                               json_integer_value(chip), &hops) == ACCEL_OK &&
        hops > 0;

    json_array_foreach(field(from, "ports"), i, port)
    {
        if (joined && json_equal(field(port, "peer"), chip)) {
            wired++;
            up += json_is_true(field(port, "up"));
        }
    }
    return json_pack("{s:O, s:o, s:i, s:o}", "to", field(to, "name"), "hops",
                     joined ? json_integer(hops) : json_null(), "ports", wired,
                     "ports_up", responding ? json_integer(up) : json_null());
}

static json_t *describe(const struct accel_reading *reading,
                        const json_t *devices)
{
    json_t *rows = allocated(json_array());
    const json_t *from, *to;
    size_t i, j;

    json_array_foreach(devices, i, from)
    {
        json_t *paths = json_array();

        json_array_foreach(devices, j, to)
        {
            if (i != j) {
                json_array_append_new(paths, describe_path(reading, from, to));
            }
        }
        json_array_append_new(
            rows, allocated(json_pack("{s:O, s:O, s:O, s:o, s:O}", "name",
                                      field(from, "name"), "chip_id",
                                      field(from, "chip_id"), "topology",
                                      field(from, "topology"), "paths", paths,
                                      "ports", field(from, "ports"))));
    }
    return rows;
}

static void print_path(const json_t *path)
{
    char text[32] = "-";

    if (field_number(path, "ports") > 0) {
        char *up = value_text(field(path, "ports_up"));

        snprintf(text, sizeof(text), "%s/%.0f", *up ? up : "-",
                 field_number(path, "ports"));
        free(up);
    } else if (field_number(path, "hops") > 1) {
        snprintf(text, sizeof(text), "%.0f hops", field_number(path, "hops"));
    }
    printf(COLUMN, text);
}

static void print_matrix(const json_t *rows)
{
    const json_t *row;
    size_t i;

    printf(LEAD, "Device", "Chip");
    json_array_foreach(rows, i, row)
    {
        printf(COLUMN, field_text(row, "name"));
    }
    puts("  Fabric");
    json_array_foreach(rows, i, row)
    {
        const char *topology = field_text(row, "topology");
        char *chip = value_text(field(row, "chip_id"));

        printf(LEAD, field_text(row, "name"), *chip ? chip : "-");
        for (size_t j = 0; j < json_array_size(rows); j++) {
            if (j == i) {
                printf(COLUMN, "self");
            } else {
                print_path(json_array_get(field(row, "paths"), j - (j > i)));
            }
        }
        printf("  %s\n", topology ? topology : "-");
        free(chip);
    }
    fputs(legend, stdout);
}

static int topo(const struct options *options)
{
    struct accel_reading *reading;
    json_t *report, *rows;

    if (accel_reading_take(0, &reading)) {
        fail("%s", accel_last_error());
    }
    report = report_new(reading, NULL, 0);
    report_select(report, options->devices, true);
    rows = describe(reading, field(report, "devices"));
    if (options->json) {
        print_json(stdout, rows);
    } else {
        print_matrix(rows);
    }
    json_decref(rows);
    json_decref(report);
    accel_reading_destroy(reading);
    return EXIT_SUCCESS;
}

const struct command topo_command = {
    .cli.name = "topo",
    .cli.summary = "the links between the devices",
    .cli.about = "Print how each device reaches each other one.\n"
                 "With --json, also list every connected port.",
    .cli.example = "accel-vm --devices 4 --profile tpu-v5e -- accel-smi topo",
    .cli.options = CLI_LIST("device", "json"),
    .run = topo,
};
