/* SPDX-License-Identifier: MIT */
/* Reports: readings as JSON. */
#include "report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../common/text.h"
#include "smi.h"

/* The chip counts busy time by time slice, so a shorter window is too noisy. */
#define LEAST_WINDOW_NS 5000000

static const struct {
    const char *name, *counter;
} engines[] = {
    { "mme", "mme_ns" },   { "tpc", "tpc_ns" }, { "dma0", "dma0_ns" },
    { "dma1", "dma1_ns" }, { "nic", "nic_ns" },
};

/* The incidents that are resets. Only a PCI reset loses HBM. */
static const struct {
    const char *name, *incident;
} resets[] = {
    { "engine", "engine_resets" },
    { "chip", "chip_resets" },
    { "pci", "hbm_losses" },
};

/* One device of one reading. */
struct source {
    const struct accel_reading *reading;
    unsigned index;
    struct accel_device_state state;
};

static struct source source_of(const struct accel_reading *reading,
                               unsigned index)
{
    struct source source = { reading, index, { sizeof(source.state) } };

    if (accel_reading_get_device(reading, index, &source.state)) {
        fail("%s", accel_last_error());
    }
    return source;
}

static bool is_present(const struct source *source)
{
    return source->reading && source->state.health != ACCEL_HEALTH_ABSENT;
}

/* Takes ownership of @value, and creates missing objects along @path. */
static void set(json_t *record, const char *path, json_t *value)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        if (!json_object_getn(record, path, dot - path)) {
            json_object_setn_new(record, path, dot - path, json_object());
        }
        record = allocated(json_object_getn(record, path, dot - path));
    }
    json_object_set_new(record, path, allocated(value));
}

static void set_member(json_t *record, const char *group, const char *name,
                       json_t *value)
{
    char path[128];

    snprintf(path, sizeof(path), "%s.%s", group, name);
    set(record, path, value);
}

json_t *field(const json_t *record, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        record = json_object_getn(record, path, dot - path);
    }
    return json_object_get(record, path);
}

static json_t *text(const char *value)
{
    char *repaired = allocated(text_repair(value));
    json_t *string = json_string(repaired);

    free(repaired);
    return string;
}

static json_t *text_if_any(const char *value)
{
    return value && *value ? text(value) : json_null();
}

static json_t *integer(bool known, uint64_t value)
{
    return known ? json_integer(value < INT64_MAX ? (int64_t)value : INT64_MAX)
                 : json_null();
}

static json_t *real(bool known, double value)
{
    return known ? json_real(value) : json_null();
}

static json_t *boolean(bool known, bool value)
{
    return known ? json_boolean(value) : json_null();
}

/* Zero if the device is not present. */
static uint64_t counter(const struct source *source, const char *name)
{
    uint64_t value = 0;

    if (is_present(source) &&
        accel_reading_get_counter(source->reading, source->index, name,
                                  &value)) {
        fail("%s", accel_last_error());
    }
    return value;
}

/* The counters restart from zero when a device is plugged in again. */
static bool is_same_instance(const struct source *then,
                             const struct source *now)
{
    return is_present(then) && then->state.responding &&
           !strcmp(then->state.name, now->state.name) &&
           !strcmp(then->state.pci_address, now->state.pci_address) &&
           then->state.time_ns + LEAST_WINDOW_NS <= now->state.time_ns &&
           then->state.busy_ns <= now->state.busy_ns;
}

static struct source find_earlier(const struct source *now,
                                  struct accel_reading *const *earlier,
                                  size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (unsigned j = 0; j < accel_reading_device_count(earlier[i]); j++) {
            struct source then = source_of(earlier[i], j);

            if (is_same_instance(&then, now)) {
                return then;
            }
        }
    }
    return (struct source){ 0 };
}

static json_t *busy_share(const struct source *then, const struct source *now,
                          uint64_t from_ns, uint64_t to_ns)
{
    if (!is_present(then) || !now->state.responding ||
        now->state.health != ACCEL_HEALTH_RUNNING) {
        return json_null();
    }

    double share = ((double)to_ns - (double)from_ns) /
                   (double)(now->state.time_ns - then->state.time_ns);

    /* A time slice that began before the window counts in full, so clamp. */
    return json_real(round(1e4 * fmin(fmax(share, 0), 1)) / 1e4);
}

static void add_identity(json_t *record, const struct source *source)
{
    const struct accel_device_state *state = &source->state;

    set(record, "index", integer(true, source->index));
    set(record, "name", text_if_any(state->name));
    set(record, "path", text_if_any(state->path));
    set(record, "pci_address", text_if_any(state->pci_address));
    set(record, "profile", text_if_any(state->profile));
    set(record, "firmware_version", text_if_any(state->firmware_version));
    set(record, "chip_id", integer(is_present(source), state->chip_id));
    set(record, "chips", integer(is_present(source), state->chips));
    set(record, "topology", text_if_any(state->topology));
    set(record, "health", text_if_any(accel_health_name(state->health)));
    set(record, "responding", boolean(true, state->responding));
}

static void add_work(json_t *record, const struct source *now,
                     const struct source *then)
{
    bool present = is_present(now);

    set(record, "utilization",
        busy_share(then, now, then->state.busy_ns, now->state.busy_ns));
    set(record, "busy_seconds", real(present, now->state.busy_ns / 1e9));
    set(record, "jobs", integer(present, counter(now, "jobs")));
    for (size_t i = 0; i < COUNT(engines); i++) {
        uint64_t ns = counter(now, engines[i].counter);

        set_member(
            record, "engine_utilization", engines[i].name,
            busy_share(then, now, counter(then, engines[i].counter), ns));
        set_member(record, "engine_busy_seconds", engines[i].name,
                   real(present, ns / 1e9));
    }
}

static void add_memory(json_t *record, const struct source *source)
{
    const struct accel_device_state *state = &source->state;
    bool present = is_present(source);

    set(record, "hbm.total_bytes", integer(present, state->hbm_total));
    set(record, "hbm.used_bytes", integer(present, state->hbm_used));
    set(record, "hbm.available_bytes", integer(present, state->hbm_available));
    set(record, "hbm.read_bytes",
        integer(present, counter(source, "hbm_read_bytes")));
    set(record, "hbm.written_bytes",
        integer(present, counter(source, "hbm_write_bytes")));
}

/* A stale counter is still valid, but a stale gauge is not. */
static void add_sensors(json_t *record, const struct source *source)
{
    const struct accel_device_state *state = &source->state;
    bool present = is_present(source);

    set(record, "power.watts", real(state->responding, state->watts));
    set(record, "power.limit_watts", real(present, state->limit_watts));
    set(record, "power.joules", real(present, state->joules));
    set(record, "temperature.celsius", real(state->responding, state->celsius));
    set(record, "temperature.throttle_celsius",
        real(present, state->throttle_celsius));
    set(record, "throttled", boolean(state->responding, state->throttled));
}

static void add_incidents(json_t *record, const struct source *source)
{
    const char *name;

    for (unsigned i = 0; (name = accel_incident_name(i)); i++) {
        const char *group = "errors", *key = name;
        uint64_t count = 0;
        bool known = accel_reading_get_incidents(source->reading, source->index,
                                                 name, &count) == ACCEL_OK;

        for (size_t j = 0; j < COUNT(resets); j++) {
            if (!strcmp(name, resets[j].incident)) {
                group = "resets";
                key = resets[j].name;
            }
        }
        set_member(record, group, key, integer(known, count));
    }
}

static void add_links(json_t *record, const struct source *source)
{
    json_t *ports = allocated(json_array());
    bool responding = source->state.responding;
    unsigned up = 0;

    for (unsigned i = 0; i < source->state.port_count; i++) {
        struct accel_port_info info = { sizeof(info) };
        json_t *port;

        if (accel_reading_get_port(source->reading, source->index, i, &info)) {
            fail("%s", accel_last_error());
        }
        if (info.state == ACCEL_PORT_UNWIRED) {
            continue;
        }
        up += info.state == ACCEL_PORT_UP;
        port = allocated(json_object());
        set(port, "port", integer(true, i));
        set(port, "up", boolean(responding, info.state == ACCEL_PORT_UP));
        set(port, "peer", integer(info.peer >= 0, info.peer));
        set(port, "sent_bytes", integer(true, info.tx_bytes));
        set(port, "received_bytes", integer(true, info.rx_bytes));
        json_array_append_new(ports, port);
    }
    set(record, "links.wired",
        integer(is_present(source), json_array_size(ports)));
    set(record, "links.up", integer(responding, up));
    set(record, "links.retransmits",
        integer(is_present(source), counter(source, "nic_retransmits")));
    set(record, "ports", ports);
}

static json_t *describe_device(const struct source *now,
                               const struct source *then)
{
    json_t *record = allocated(json_object());

    add_identity(record, now);
    add_work(record, now, then);
    add_memory(record, now);
    add_sensors(record, now);
    add_incidents(record, now);
    add_links(record, now);
    return record;
}

static json_t *describe_process(const struct accel_process_state *process,
                                const char *device)
{
    json_t *record = allocated(json_object());

    set(record, "device", text_if_any(device));
    set(record, "pid", integer(true, process->pid));
    set(record, "name", text(process->name));
    set(record, "hbm_bytes", integer(true, process->hbm_bytes));
    set(record, "host_bytes", integer(true, process->host_bytes));
    set(record, "busy_seconds", real(true, process->busy_ns / 1e9));
    return record;
}

json_t *report_blank_device(void)
{
    const struct source none = { 0 };

    return describe_device(&none, &none);
}

json_t *report_blank_process(void)
{
    return describe_process(&(struct accel_process_state){ .name = "" }, NULL);
}

json_t *report_new(const struct accel_reading *reading,
                   struct accel_reading *const *earlier, size_t earlier_count)
{
    json_t *devices = json_array(), *processes = json_array();

    for (unsigned i = 0; i < accel_reading_device_count(reading); i++) {
        struct source now = source_of(reading, i);
        struct source then = find_earlier(&now, earlier, earlier_count);

        json_array_append_new(devices, describe_device(&now, &then));
    }
    for (unsigned i = 0; i < accel_reading_process_count(reading); i++) {
        struct accel_process_state process = { sizeof(process) };

        if (accel_reading_get_process(reading, i, &process)) {
            fail("%s", accel_last_error());
        }

        struct source device = source_of(reading, process.device);

        json_array_append_new(processes,
                              describe_process(&process, device.state.name));
    }
    return allocated(
        json_pack("{s:o, s:o}", "devices", devices, "processes", processes));
}

char *value_text(const json_t *value)
{
    char *shown = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&shown, &size));

    if (json_is_string(value)) {
        text_print(out, json_string_value(value), SIZE_MAX);
    } else if (!json_is_null(value)) {
        json_dumpf(value, out, JSON_STYLE | JSON_ENCODE_ANY);
    }
    fclose(out);
    return allocated(shown);
}
