/* SPDX-License-Identifier: MIT */
/* accel-smi show and watch: the table of devices and their processes. */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../common/text.h"
#include "meter.h"
#include "smi.h"

#define MIB (1024.0 * 1024.0)
#define DEVICE_ROW "%2s %-7s %-7s %-12s %-9s %4s %13s %4s %8s %5s %6s\n"
#define PROCESS_ROW "%-7s %8s %9s %9s %9s  "
#define CLEAR_SCREEN "\033[H\033[2J"

struct cell {
    char text[48];
};

/* A field's number, times @scale, or a dash if it is not known. */
static struct cell number(const json_t *record, const char *path, double scale,
                          const char *unit)
{
    struct cell cell = { "-" };

    if (json_is_number(field(record, path))) {
        snprintf(cell.text, sizeof(cell.text), "%.0f%s",
                 field_number(record, path) * scale, unit);
    }
    return cell;
}

static struct cell out_of(const json_t *record, const char *part,
                          const char *whole, double scale, const char *unit)
{
    struct cell cell = { "-" };

    if (json_is_number(field(record, whole))) {
        snprintf(cell.text, sizeof(cell.text), "%.20s/%.20s",
                 number(record, part, scale, "").text,
                 number(record, whole, scale, unit).text);
    }
    return cell;
}

static struct cell total(json_t *counts)
{
    struct cell cell = { "-" };
    const json_t *count;
    const char *name;
    double sum = 0;

    json_object_foreach(counts, name, count)
    {
        if (json_is_null(count)) {
            return cell;
        }
        sum += json_number_value(count);
    }
    snprintf(cell.text, sizeof(cell.text), "%.0f", sum);
    return cell;
}

static const char *word(const json_t *record, const char *path)
{
    const char *text = field_text(record, path);

    return text ? text : "-";
}

static void print_device(const json_t *device)
{
    bool throttled = json_is_true(field(device, "throttled"));

    printf(
        DEVICE_ROW, number(device, "index", 1, "").text, word(device, "name"),
        word(device, "profile"), word(device, "pci_address"),
        throttled ? "throttled" : word(device, "health"),
        number(device, "utilization", 100, "%").text,
        out_of(device, "hbm.used_bytes", "hbm.total_bytes", 1 / MIB, "").text,
        number(device, "temperature.celsius", 1, "C").text,
        out_of(device, "power.watts", "power.limit_watts", 1, "W").text,
        out_of(device, "links.up", "links.wired", 1, "").text,
        total(field(device, "errors")).text);
}

static void print_process(const json_t *process)
{
    struct cell busy;

    snprintf(busy.text, sizeof(busy.text), "%.1fs",
             field_number(process, "busy_seconds"));
    printf(PROCESS_ROW, word(process, "device"),
           number(process, "pid", 1, "").text,
           number(process, "hbm_bytes", 1 / MIB, "").text,
           number(process, "host_bytes", 1 / MIB, "").text, busy.text);
    text_print(stdout, field_text(process, "name"), SIZE_MAX);
    putchar('\n');
}

static void print_table(const json_t *report)
{
    const json_t *processes = field(report, "processes"), *record;
    size_t i;

    printf(DEVICE_ROW, "#", "Device", "Profile", "PCI address", "Health",
           "Util", "HBM MiB", "Temp", "Power", "Links", "Errors");
    json_array_foreach(field(report, "devices"), i, record)
    {
        print_device(record);
    }
    if (!json_array_size(processes)) {
        puts(geteuid() ? "\nNo processes of yours." : "\nNo processes.");
        return;
    }
    printf("\n" PROCESS_ROW "Process\n", "Device", "PID", "HBM MiB", "Host MiB",
           "Busy");
    json_array_foreach(processes, i, record)
    {
        print_process(record);
    }
}

static int show(const struct options *options)
{
    json_t *report = measure(options->devices);

    if (options->json) {
        print_json(stdout, report);
    } else {
        print_table(report);
    }
    json_decref(report);
    return EXIT_SUCCESS;
}

static void print_frame(json_t *report, bool json, bool first)
{
    char stamp[sizeof("2000-01-01T00:00:00+0000")];
    time_t now = time(NULL);

    if (json) {
        strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime(&now));
        json_object_set_new(report, "time", json_string(stamp));
        json_dumpf(report, stdout, JSON_STYLE | JSON_COMPACT);
        putchar('\n');
    } else {
        strftime(stamp, sizeof(stamp), "%FT%T%z", localtime(&now));
        fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : first ? "" : "\n", stdout);
        puts(stamp);
        print_table(report);
    }
    flush_output();
}

static int watch(const struct options *options)
{
    struct meter *meter = meter_new(1);

    for (unsigned long frame = 1;; frame++) {
        json_t *report = meter_report(meter);

        if (!report || !meter_tick(meter)) {
            fail("%s", accel_last_error());
        }
        /* A device that goes away later may come back. */
        report_select(report, options->devices, frame == 1);
        print_frame(report, options->json, frame == 1);
        json_decref(report);
        if (frame == options->count) {
            break;
        }
        sleep_seconds(options->interval);
    }
    meter_free(meter);
    return EXIT_SUCCESS;
}

const struct command show_command = {
    .cli.name = "show",
    .cli.summary = "the devices and their processes (the default)",
    .cli.about =
        "Print a table of the devices, and of the processes that use them.\n"
        "With --json, print every field as one object.",
    .cli.example = "accel-smi --device accel1",
    .cli.options = CLI_LIST("device", "json"),
    .run = show,
};

const struct command watch_command = {
    .cli.name = "watch",
    .cli.summary = "repeat show at an interval",
    .cli.about = "Print the table of devices and processes until interrupted.\n"
                 "With --json, print one object on one line each time.",
    .cli.example = "accel-smi watch --interval 0.5",
    .cli.options = CLI_LIST("device", "interval=1", "count", "json"),
    .run = watch,
};
