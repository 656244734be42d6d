/* SPDX-License-Identifier: MIT */
/* Converts a backend's telemetry of its devices to the public accel_reading. */
#include "accel/monitor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "monitor/processes.h"
#include "qnpu/fabric.h"
#include "runtime/device.h"
#include "util/sized_struct.h"

struct device_texts {
    char firmware_version[sizeof("65535.65535")];
    char topology[48];
};

struct accel_reading {
    struct backend_survey survey;
    /* One for each sample. */
    ARRAY(struct device_texts) texts;
    ProcessList processes;
};

const char *accel_incident_name(unsigned index)
{
    static const char *const names[DRM_QNPU_INCIDENT_END] = {
        [DRM_QNPU_INCIDENT_FAULTS] = "faults",
        [DRM_QNPU_INCIDENT_TIMEOUTS] = "timeouts",
        [DRM_QNPU_INCIDENT_BAD_COMPLETIONS] = "bad_completions",
        [DRM_QNPU_INCIDENT_LOST_INTERRUPTS] = "lost_interrupts",
        [DRM_QNPU_INCIDENT_FIRMWARE_FAILURES] = "firmware_failures",
        [DRM_QNPU_INCIDENT_ENGINE_RESETS] = "engine_resets",
        [DRM_QNPU_INCIDENT_CHIP_RESETS] = "chip_resets",
        [DRM_QNPU_INCIDENT_HBM_LOSSES] = "hbm_losses",
        [DRM_QNPU_INCIDENT_ECC_CORRECTED] = "ecc_corrected",
        [DRM_QNPU_INCIDENT_ECC_UNCORRECTED] = "ecc_uncorrected",
        [DRM_QNPU_INCIDENT_RETIRED_PAGES] = "retired_pages",
        [DRM_QNPU_INCIDENT_THROTTLES] = "throttles",
        [DRM_QNPU_INCIDENT_PCIE_ERRORS] = "pcie_errors",
        [DRM_QNPU_INCIDENT_LINK_DOWNS] = "link_downs",
    };

    return index < DRM_QNPU_INCIDENT_END ? names[index] : NULL;
}

const char *accel_health_name(enum accel_health health)
{
    static const char *const names[] = {
        [ACCEL_HEALTH_RUNNING] = "running",
        [ACCEL_HEALTH_RESETTING] = "resetting",
        [ACCEL_HEALTH_WEDGED] = "wedged",
        [ACCEL_HEALTH_ABSENT] = "absent",
    };

    return (unsigned)health <= ACCEL_HEALTH_ABSENT ? names[health] : NULL;
}

static enum accel_health health_of(const struct drm_qnpu_telemetry *telemetry)
{
    switch (telemetry->health) {
    case 0:
        return ACCEL_HEALTH_ABSENT;
    case DRM_QNPU_HEALTH_RUNNING:
        return ACCEL_HEALTH_RUNNING;
    case DRM_QNPU_HEALTH_RESETTING:
        return ACCEL_HEALTH_RESETTING;
    default:
        return ACCEL_HEALTH_WEDGED;
    }
}

/*
 * False if the parameters describe no valid fabric; the driver does not check.
 */
static bool find_shape(const struct drm_qnpu_telemetry *telemetry,
                       struct qnpu_fabric_shape *shape)
{
    uint64_t figures[QNPU_FIGURE_END];

    for (unsigned i = 0; i < QNPU_FIGURE_END; i++) {
        figures[i] = telemetry->figures[i];
    }
    if (figures[QNPU_FIGURE_CHIPS] - 1 >= QNPU_MAX_CHIPS ||
        figures[QNPU_FIGURE_LINK_GROUP] - 1 >= QNPU_MAX_PORTS ||
        figures[QNPU_FIGURE_LINK_DIMS] > QNPU_FABRIC_AXES ||
        figures[QNPU_FIGURE_FABRIC_X] > QNPU_MAX_CHIPS ||
        figures[QNPU_FIGURE_FABRIC_Y] > QNPU_MAX_CHIPS) {
        return false;
    }
    *shape = qnpu_fabric_shape(figures);
    return true;
}

static void describe_topology(const struct drm_qnpu_telemetry *telemetry,
                              char *text, size_t room)
{
    struct qnpu_fabric_shape shape;

    if (!find_shape(telemetry, &shape)) {
        return;
    }
    if (!shape.dims) {
        snprintf(text, room, "all-to-all-%u",
                 (unsigned)telemetry->figures[QNPU_FIGURE_CHIPS]);
    }
    for (unsigned axis = 0, length = 0; axis < shape.dims; axis++) {
        length += snprintf(text + length, room - length, "%s%u",
                           axis ? "x" : "torus-", shape.size[axis]);
    }
}

static enum accel_status fill(struct accel_reading *reading, uint32_t flags)
{
    struct backend_survey *survey = &reading->survey;
    const struct backend *ops;
    bool has_nodes = false;

    TRY(device_choose_backend(&ops));
    TRY(ops->survey(survey));
    for (size_t i = 0; i < survey->samples.count; i++) {
        const struct backend_sample *sample = &survey->samples.items[i];
        uint32_t version = sample->telemetry.firmware_version;
        struct device_texts texts = { 0 };

        if (sample->telemetry.health) {
            snprintf(texts.firmware_version, sizeof(texts.firmware_version),
                     "%u.%u", version >> 16, version & UINT16_MAX);
        }
        describe_topology(&sample->telemetry, texts.topology,
                          sizeof(texts.topology));
        TRY(array_push(&reading->texts, &texts));
        has_nodes |= sample->node.number != 0;
    }
    return flags & ACCEL_READING_PROCESSES && has_nodes
               ? processes_find(survey, &reading->processes)
               : ACCEL_OK;
}

enum accel_status accel_reading_take(uint32_t flags,
                                     struct accel_reading **reading)
{
    struct accel_reading *new;
    enum accel_status status;

    REQUIRE(reading);
    *reading = NULL;
    if (flags & ~ACCEL_READING_PROCESSES) {
        return error_set(ACCEL_ERROR_INVALID,
                         "%#" PRIx32 " is not a set of accel_reading_flags",
                         flags);
    }
    new = calloc(1, sizeof(*new));
    if (!new) {
        return error_no_memory();
    }
    status = fill(new, flags);
    if (status != ACCEL_OK) {
        accel_reading_destroy(new);
        return status;
    }
    *reading = new;
    return ACCEL_OK;
}

void accel_reading_destroy(struct accel_reading *reading)
{
    if (reading) {
        free(reading->survey.samples.items);
        free(reading->texts.items);
        free(reading->processes.items);
        free(reading);
    }
}

unsigned accel_reading_device_count(const struct accel_reading *reading)
{
    return reading ? reading->survey.samples.count : 0;
}

static enum accel_status check_index(const char *what, unsigned index,
                                     size_t count)
{
    if (index >= count) {
        return error_set(ACCEL_ERROR_INVALID,
                         "there is no %s %u: the reading has %zu", what, index,
                         count);
    }
    return ACCEL_OK;
}

/* The driver limits this too, but only the library knows the array's size. */
static unsigned port_count(const struct drm_qnpu_telemetry *telemetry)
{
    uint64_t count = telemetry->figures[QNPU_FIGURE_LINK_COUNT];

    return count < DRM_QNPU_TELEMETRY_PORTS ? count : DRM_QNPU_TELEMETRY_PORTS;
}

enum accel_status accel_reading_get_device(const struct accel_reading *reading,
                                           unsigned device,
                                           struct accel_device_state *state)
{
    REQUIRE(reading);
    REQUIRE(state);
    TRY(check_index("device", device, reading->survey.samples.count));

    const struct backend_sample *sample =
        &reading->survey.samples.items[device];
    const struct drm_qnpu_telemetry *telemetry = &sample->telemetry;
    const struct drm_qnpu_telemetry_chip *chip = &telemetry->chip;
    struct accel_device_state answer = {
        .name = sample->node.name,
        .path = sample->node.path,
        .pci_address = sample->node.pci_address,
        .profile = telemetry->profile,
        .firmware_version = reading->texts.items[device].firmware_version,
        .topology = reading->texts.items[device].topology,
        .health = health_of(telemetry),
        .chip_id = telemetry->figures[QNPU_FIGURE_CHIP_ID],
        .chips = telemetry->figures[QNPU_FIGURE_CHIPS],
        .port_count = port_count(telemetry),
        .hbm_total = telemetry->figures[QNPU_FIGURE_HBM_SIZE],
        .hbm_used = telemetry->hbm_used,
        .hbm_available = telemetry->hbm_available,
        .time_ns = chip->time_ns,
        .celsius = chip->temperature / 1e3,
        .throttle_celsius = chip->throttle_at / 1e3,
        .watts = chip->power / 1e6,
        .limit_watts = telemetry->figures[QNPU_FIGURE_POWER_LIMIT],
        .joules = chip->energy / 1e6,
        .throttled = chip->throttled,
        .responding = telemetry->responding,
    };

    /* The chip attributes each moment of a job to exactly one engine. */
    for (unsigned i = 0; i < QNPU_ENGINE_COUNT; i++) {
        answer.busy_ns += chip->counters[QNPU_COUNTER_MME_NS + i];
    }
    return sized_struct_write(state, &answer, sizeof(answer),
                              "accel_device_state");
}

static enum accel_status check_present(const struct accel_reading *reading,
                                       unsigned device)
{
    const struct backend_sample *samples = reading->survey.samples.items;

    TRY(check_index("device", device, reading->survey.samples.count));
    if (!samples[device].telemetry.health) {
        return error_set(ACCEL_ERROR_DEVICE_LOST,
                         "%s was being added or removed",
                         samples[device].node.name);
    }
    return ACCEL_OK;
}

static const struct drm_qnpu_telemetry *
telemetry_of(const struct accel_reading *reading, unsigned device)
{
    return &reading->survey.samples.items[device].telemetry;
}

enum accel_status accel_reading_get_figure(const struct accel_reading *reading,
                                           unsigned device, const char *name,
                                           uint64_t *value)
{
    unsigned index;

    REQUIRE(reading);
    REQUIRE(name);
    REQUIRE(value);
    TRY(check_present(reading, device));
    TRY(device_find_name(accel_figure_name, "figure", name, &index));
    *value = telemetry_of(reading, device)->figures[index];
    return ACCEL_OK;
}

enum accel_status accel_reading_get_counter(const struct accel_reading *reading,
                                            unsigned device, const char *name,
                                            uint64_t *value)
{
    unsigned index;

    REQUIRE(reading);
    REQUIRE(name);
    REQUIRE(value);
    TRY(check_present(reading, device));
    TRY(device_find_counter(name, &index));
    *value = telemetry_of(reading, device)->chip.counters[index];
    return ACCEL_OK;
}

enum accel_status
accel_reading_get_incidents(const struct accel_reading *reading,
                            unsigned device, const char *name, uint64_t *count)
{
    unsigned index;

    REQUIRE(reading);
    REQUIRE(name);
    REQUIRE(count);
    TRY(check_present(reading, device));
    TRY(device_find_name(accel_incident_name, "incident", name, &index));
    if (!reading->survey.samples.items[device].has_stats) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "only the kernel's driver counts incidents");
    }
    *count = telemetry_of(reading, device)->incidents[index];
    return ACCEL_OK;
}

enum accel_status accel_reading_get_port(const struct accel_reading *reading,
                                         unsigned device, unsigned port,
                                         struct accel_port_info *info)
{
    REQUIRE(reading);
    REQUIRE(info);
    TRY(check_present(reading, device));
    TRY(check_index("port", port, port_count(telemetry_of(reading, device))));

    const struct drm_qnpu_telemetry_port *state =
        &telemetry_of(reading, device)->chip.ports[port];
    const struct accel_port_info answer = {
        .state = state->state,
        .peer = (int32_t)state->peer,
        .tx_bytes = state->tx_bytes,
        .rx_bytes = state->rx_bytes,
        .tx_frames = state->tx_frames,
        .rx_frames = state->rx_frames,
    };

    return sized_struct_write(info, &answer, sizeof(answer), "accel_port_info");
}

enum accel_status accel_reading_get_hops(const struct accel_reading *reading,
                                         unsigned device, uint32_t chip_id,
                                         unsigned *hops)
{
    REQUIRE(reading);
    REQUIRE(hops);
    TRY(check_present(reading, device));

    const struct drm_qnpu_telemetry *telemetry = telemetry_of(reading, device);
    uint64_t chips = telemetry->figures[QNPU_FIGURE_CHIPS];
    uint64_t own = telemetry->figures[QNPU_FIGURE_CHIP_ID];
    struct qnpu_fabric_shape shape;

    if (own >= chips || chip_id >= chips || !find_shape(telemetry, &shape)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "chips %" PRIu64 " and %" PRIu32 " are not both in a "
                         "fabric of %" PRIu64,
                         own, chip_id, chips);
    }
    *hops = qnpu_route(&shape, own, chip_id).hops;
    return ACCEL_OK;
}

unsigned accel_reading_process_count(const struct accel_reading *reading)
{
    return reading ? reading->processes.count : 0;
}

enum accel_status accel_reading_get_process(const struct accel_reading *reading,
                                            unsigned index,
                                            struct accel_process_state *state)
{
    REQUIRE(reading);
    REQUIRE(state);
    TRY(check_index("process", index, reading->processes.count));

    struct accel_process_state answer = reading->processes.items[index].state;

    answer.name = reading->processes.items[index].name;
    return sized_struct_write(state, &answer, sizeof(answer),
                              "accel_process_state");
}

enum accel_status accel_device_reset(const char *pci_address)
{
    const struct backend *ops;

    REQUIRE(pci_address);
    TRY(device_choose_backend(&ops));
    if (!ops->reset) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "the %s backend has no PCI reset: its chip starts "
                         "afresh once every open of it is closed",
                         ops->name);
    }
    return ops->reset(pci_address);
}
