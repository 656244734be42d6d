/* SPDX-License-Identifier: MIT */
/* A report in Prometheus' text format. What is not known has no sample. */
#include "prometheus.h"

#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "smi.h"

struct metric;

/* Writes the samples of one device, or of one process. */
typedef void SampleWriter(FILE *out, const struct metric *metric,
                          const json_t *record);

/* It is a counter if its name ends in _total, and otherwise a gauge. */
struct metric {
    const char *name;
    SampleWriter *write;
    const char *path;
    const char *help;
};

struct label {
    const char *name;
    const json_t *value;
};

static void write_label(FILE *out, const struct label *label)
{
    char *text = value_text(label->value);

    /* The format also escapes newlines, but value_text() has done that. */
    fprintf(out, "%s=\"", label->name);
    for (const char *at = text; *at; at++) {
        if (*at == '"' || *at == '\\') {
            fputc('\\', out);
        }
        fputc(*at, out);
    }
    fputc('"', out);
    free(text);
}

/* @labels end with one that has no name. */
static void write_sample(FILE *out, const struct metric *metric,
                         const json_t *value, const struct label *labels)
{
    if (json_is_null(value)) {
        return;
    }
    fprintf(out, "accel_%s", metric->name);
    for (const struct label *label = labels; label->name; label++) {
        fputc(label == labels ? '{' : ',', out);
        write_label(out, label);
    }
    fputs("} ", out);
    if (json_is_boolean(value)) {
        fputc(json_is_true(value) ? '1' : '0', out);
    } else {
        json_dumpf(value, out, JSON_STYLE | JSON_ENCODE_ANY);
    }
    fputc('\n', out);
}

#define LABELS(...) ((const struct label[]){ __VA_ARGS__, { 0 } })
#define DEVICE_LABEL(device)            \
    {                                   \
        "device", field(device, "name") \
    }
#define OWN_LABEL(record, name)   \
    {                             \
        name, field(record, name) \
    }

static void plain(FILE *out, const struct metric *metric, const json_t *device)
{
    write_sample(out, metric, field(device, metric->path),
                 LABELS(DEVICE_LABEL(device)));
}

static void identity(FILE *out, const struct metric *metric,
                     const json_t *device)
{
    write_sample(out, metric, json_true(),
                 LABELS(DEVICE_LABEL(device), OWN_LABEL(device, "pci_address"),
                        OWN_LABEL(device, "profile"),
                        OWN_LABEL(device, "firmware_version"),
                        OWN_LABEL(device, "chip_id"),
                        OWN_LABEL(device, "topology")));
}

static void by_state(FILE *out, const struct metric *metric,
                     const json_t *device)
{
    const char *name;

    for (int i = ACCEL_HEALTH_RUNNING; (name = accel_health_name(i)); i++) {
        json_t *state = allocated(json_string(name));

        write_sample(
            out, metric,
            json_boolean(json_equal(state, field(device, metric->path))),
            LABELS(DEVICE_LABEL(device), { "state", state }));
        json_decref(state);
    }
}

static void write_group(FILE *out, const struct metric *metric,
                        const json_t *device, const char *label)
{
    json_t *group = field(device, metric->path), *value;
    const char *name;

    json_object_foreach(group, name, value)
    {
        json_t *member = allocated(json_string(name));

        write_sample(out, metric, value,
                     LABELS(DEVICE_LABEL(device), { label, member }));
        json_decref(member);
    }
}

static void by_engine(FILE *out, const struct metric *metric,
                      const json_t *device)
{
    write_group(out, metric, device, "engine");
}

static void by_kind(FILE *out, const struct metric *metric,
                    const json_t *device)
{
    write_group(out, metric, device, "kind");
}

static void by_port(FILE *out, const struct metric *metric,
                    const json_t *device)
{
    const json_t *port;
    size_t i;

    json_array_foreach(field(device, "ports"), i, port)
    {
        write_sample(out, metric, field(port, metric->path),
                     LABELS(DEVICE_LABEL(device), OWN_LABEL(port, "port"),
                            OWN_LABEL(port, "peer")));
    }
}

static void by_process(FILE *out, const struct metric *metric,
                       const json_t *process)
{
    write_sample(out, metric, field(process, metric->path),
                 LABELS(OWN_LABEL(process, "device"), OWN_LABEL(process, "pid"),
                        { "process", field(process, "name") }));
}

static const struct metric metrics[] = {
    { "device_info", identity, NULL, "What the device is. Always 1." },
    { "health", by_state, "health", "1 for the state that the device is in." },
    { "responding", plain, "responding",
      "1 if the chip answered this scrape." },
    { "utilization_ratio", plain, "utilization",
      "Fraction of recent time spent on jobs." },
    { "engine_utilization_ratio", by_engine, "engine_utilization",
      "The engine's part of accel_utilization_ratio." },
    { "busy_seconds_total", plain, "busy_seconds", "Time spent on jobs." },
    { "engine_busy_seconds_total", by_engine, "engine_busy_seconds",
      "The engine's part of accel_busy_seconds_total." },
    { "jobs_total", plain, "jobs", "Jobs that were completed." },
    { "hbm_size_bytes", plain, "hbm.total_bytes", "Size of HBM." },
    { "hbm_used_bytes", plain, "hbm.used_bytes", "HBM that buffers hold." },
    { "hbm_available_bytes", plain, "hbm.available_bytes",
      "HBM that could be allocated now." },
    { "hbm_read_bytes_total", plain, "hbm.read_bytes",
      "Bytes that jobs read from HBM." },
    { "hbm_written_bytes_total", plain, "hbm.written_bytes",
      "Bytes that jobs wrote to HBM." },
    { "power_watts", plain, "power.watts", "Power that is being drawn." },
    { "power_limit_watts", plain, "power.limit_watts", "Power at full load." },
    { "energy_joules_total", plain, "power.joules", "Energy since power-on." },
    { "temperature_celsius", plain, "temperature.celsius",
      "Temperature of the chip." },
    { "throttle_temperature_celsius", plain, "temperature.throttle_celsius",
      "Temperature at which the chip throttles." },
    { "throttled", plain, "throttled",
      "1 while the chip is thermally throttled." },
    { "errors_total", by_kind, "errors", "Errors since the driver was bound." },
    { "resets_total", by_kind, "resets", "Resets since the driver was bound." },
    { "link_up", by_port, "up", "1 if the port's link is up." },
    { "link_sent_bytes_total", by_port, "sent_bytes",
      "Bytes that the port sent, with headers." },
    { "link_received_bytes_total", by_port, "received_bytes",
      "Bytes that the port received, with headers." },
    { "link_retransmits_total", plain, "links.retransmits",
      "Frames that were sent again." },
    { "process_hbm_bytes", by_process, "hbm_bytes",
      "HBM that the process holds." },
    { "process_host_memory_bytes", by_process, "host_bytes",
      "Host memory in the buffers of the process." },
    { "process_busy_seconds_total", by_process, "busy_seconds",
      "Time spent on the jobs of the process." },
};

void prometheus_write(FILE *out, const json_t *report)
{
    fprintf(out,
            "# HELP accel_devices Number of devices, in any state.\n"
            "# TYPE accel_devices gauge\n"
            "accel_devices %zu\n",
            json_array_size(field(report, "devices")));
    for (size_t i = 0; i < COUNT(metrics); i++) {
        const struct metric *metric = &metrics[i];
        const json_t *records = field(
            report, metric->write == by_process ? "processes" : "devices");

        fprintf(out, "# HELP accel_%s %s\n# TYPE accel_%s %s\n", metric->name,
                metric->help, metric->name,
                strstr(metric->name, "_total") ? "counter" : "gauge");
        for (size_t j = 0; j < json_array_size(records); j++) {
            metric->write(out, metric, json_array_get(records, j));
        }
    }
}
