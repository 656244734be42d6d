/* SPDX-License-Identifier: MIT */
/* The sim backend: its devices and their queries. */
#include "backend/sim.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "qnpu/mmu.h"
#include "util/os.h"
#include "simd/simd.h"

/* Below this nothing is mapped, so that a small number is never an address. */
#define VA_START (UINT64_C(1) << 32)

/* A sim lives from its first open to its last close. */
static pthread_mutex_t sims_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim *sims[SIM_MAX_DEVICES];
static struct qnpu_fabric fabric = QNPU_FABRIC_INITIALIZER;
static bool watching_forks;

/* The parent's chips have no threads here, and its lock may have been held. */
static void enter_child(void)
{
    pthread_mutex_init(&sims_lock, NULL);
    memset(sims, 0, sizeof(sims));
    fabric = (struct qnpu_fabric)QNPU_FABRIC_INITIALIZER;
}

static void watch_forks(void)
{
    watching_forks = pthread_atfork(NULL, NULL, enter_child) == 0;
}

static enum accel_status read_config(struct sim_config *config)
{
    return sim_config_parse(config, os_variable("ACCEL_SIM"));
}

static enum accel_status sim_count(unsigned *count)
{
    struct sim_config config;

    TRY(read_config(&config));
    *count = config.devices;
    return ACCEL_OK;
}

static enum accel_status sim_get(unsigned index, struct sim **sim)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    enum accel_status status = ACCEL_OK;
    struct sim_config config;

    pthread_once(&once, watch_forks);
    if (!watching_forks) {
        return error_no_memory();
    }
    TRY(read_config(&config));
    if (index >= config.devices) {
        return error_set(ACCEL_ERROR_NO_DEVICE,
                         "there is no device %u: the sim backend has %u "
                         "(ACCEL_SIM=devices=N gives more)",
                         index, config.devices);
    }

    config.chip.figures[QNPU_FIGURE_CHIP_ID] += index;

    pthread_mutex_lock(&sims_lock);
    if (!sims[index]) {
        status = sim_new(&config, index, &fabric, &sims[index]);
    }
    if (status == ACCEL_OK) {
        *sim = sims[index];
        (*sim)->opens++;
    }
    pthread_mutex_unlock(&sims_lock);
    return status;
}

static void sim_put(struct sim *sim)
{
    pthread_mutex_lock(&sims_lock);
    if (--sim->opens == 0) {
        if (sims[sim->index] == sim) {
            sims[sim->index] = NULL;
        }
        sim_free(sim);
    }
    pthread_mutex_unlock(&sims_lock);
}

static enum accel_status sim_get_private(const char *settings, unsigned index,
                                         struct sim **sim)
{
    struct sim_config config;

    TRY(sim_config_parse(&config, settings));
    TRY(sim_new(&config, index % SIM_MAX_DEVICES, NULL, sim));
    (*sim)->opens = 1;
    return ACCEL_OK;
}

/* With no @settings, it opens the chip that the whole process shares. */
static enum accel_status open_file(const char *settings, unsigned index,
                                   struct backend_device **device)
{
    struct sim_file *file = calloc(1, sizeof(*file));
    uint64_t *root = sim_table_new();
    enum accel_status status;

    if (!file || !root) {
        status = error_no_memory();
    } else if (settings) {
        status = sim_get_private(settings, index, &file->sim);
    } else {
        status = sim_get(index, &file->sim);
    }
    if (status != ACCEL_OK) {
        free(file);
        free(root);
        return status;
    }
    file->root = root;
    *device = (struct backend_device *)file;
    return ACCEL_OK;
}

static enum accel_status sim_open(unsigned index,
                                  struct backend_device **device)
{
    return open_file(NULL, index, device);
}

enum accel_status sim_open_private(const char *settings, unsigned index,
                                   struct backend_device **device)
{
    return open_file(settings, index, device);
}

const char *sim_simd_level(const struct backend_device *device)
{
    const char *name = ((const struct sim_file *)device)->sim->config.chip.simd;

    return *name ? name : qnpu_simd_level_name(qnpu_simd_level(0));
}

static void sim_close(struct backend_device *device)
{
    struct sim_file *file = (struct sim_file *)device;
    struct sim *sim = file->sim;

    if (file->has_context) {
        pthread_mutex_lock(&sim->lock);
        SIM_COMMAND(sim, CONTEXT_DESTROY, file->context);
        sim->contexts[file->context] = NULL;
        pthread_mutex_unlock(&sim->lock);
    }
    free(file->root);
    free(file);
    sim_put(sim);
}

union answer {
    struct drm_qnpu_device_info device;
    struct drm_qnpu_memory_info memory;
    uint64_t figures[QNPU_FIGURE_END];
    uint64_t counters[QNPU_COUNTER_END];
};

static void describe_device(struct sim *sim, struct drm_qnpu_device_info *info)
{
    for (size_t i = 0; i < sizeof(info->profile); i += sizeof(uint64_t)) {
        uint64_t letters = sim_read(sim, QNPU_REG_PROFILE + i);

        memcpy(info->profile + i, &letters, sizeof(letters));
    }
    info->va_start = VA_START;
    info->va_end = QNPU_SRAM_BASE;
    info->firmware_version = sim_read(sim, QNPU_REG_FW_VERSION);
    info->job_budget_ms = sim->config.job_budget_ms;
}

static void describe_memory(struct sim *sim, struct drm_qnpu_memory_info *info)
{
    uint64_t unused, allowed;

    pthread_mutex_lock(&sim->lock);
    unused = sim->hbm_space.end - sim->hbm_used - sim->hbm_retired;
    allowed = sim_read(sim, QNPU_REG_MEMORY_LIMIT) -
              sim_read(sim, QNPU_REG_MEMORY_USED);
    info->hbm_total = sim->hbm_space.end;
    info->hbm_used = sim->hbm_used;
    info->hbm_retired = sim->hbm_retired;
    info->hbm_available =
        (unused < allowed ? unused : allowed) & QNPU_PHYS_ADDR_MASK;
    pthread_mutex_unlock(&sim->lock);
}

static int sim_query(struct backend_device *device,
                     enum drm_qnpu_query_type type, void *result, uint32_t size)
{
    struct sim *sim = ((struct sim_file *)device)->sim;
    union answer answer;

    if (sim->gone) {
        return -ENODEV;
    }
    memset(&answer, 0, sizeof(answer));
    switch (type) {
    case DRM_QNPU_QUERY_DEVICE:
        describe_device(sim, &answer.device);
        break;
    case DRM_QNPU_QUERY_FIGURES:
        for (unsigned i = 0; i < QNPU_FIGURE_END; i++) {
            answer.figures[i] = sim_read(sim, QNPU_REG_FIGURE(i));
        }
        break;
    case DRM_QNPU_QUERY_COUNTERS:
        for (unsigned i = 0; i < QNPU_COUNTER_END; i++) {
            answer.counters[i] = sim_read(sim, QNPU_REG_COUNTER(i));
        }
        break;
    case DRM_QNPU_QUERY_MEMORY:
        describe_memory(sim, &answer.memory);
        break;
    }
    memcpy(result, &answer, size);
    return 0;
}

static int sim_port_state(struct backend_device *device,
                          struct drm_qnpu_port_state *state)
{
    struct sim *sim = ((struct sim_file *)device)->sim;
    uint64_t fields[QNPU_PORT_FIELDS];

    for (unsigned i = 0; i < QNPU_PORT_FIELDS; i++) {
        fields[i] = sim_read(sim, QNPU_REG_PORT(state->port, i));
    }
    state->state = fields[QNPU_PORT_STATE];
    state->peer = fields[QNPU_PORT_PEER];
    state->tx_bytes = fields[QNPU_PORT_TX_BYTES];
    state->rx_bytes = fields[QNPU_PORT_RX_BYTES];
    state->tx_frames = fields[QNPU_PORT_TX_FRAMES];
    state->rx_frames = fields[QNPU_PORT_RX_FRAMES];
    return sim->gone ? -ENODEV : 0;
}

static void sample_chip(struct sim *sim, struct drm_qnpu_telemetry_chip *chip)
{
    for (unsigned i = 0; i < DRM_QNPU_TELEMETRY_PORTS; i++) {
        chip->ports[i] = (struct drm_qnpu_telemetry_port){
            .state = sim_read(sim, QNPU_REG_PORT(i, QNPU_PORT_STATE)),
            .peer = sim_read(sim, QNPU_REG_PORT(i, QNPU_PORT_PEER)),
            .tx_bytes = sim_read(sim, QNPU_REG_PORT(i, QNPU_PORT_TX_BYTES)),
            .rx_bytes = sim_read(sim, QNPU_REG_PORT(i, QNPU_PORT_RX_BYTES)),
            .tx_frames = sim_read(sim, QNPU_REG_PORT(i, QNPU_PORT_TX_FRAMES)),
            .rx_frames = sim_read(sim, QNPU_REG_PORT(i, QNPU_PORT_RX_FRAMES)),
        };
    }
    chip->temperature = sim_read(sim, QNPU_REG_TEMPERATURE);
    chip->throttle_at = sim_read(sim, QNPU_REG_THROTTLE_AT);
    chip->throttled = sim_read(sim, QNPU_REG_THROTTLED);
    chip->power = sim_read(sim, QNPU_REG_POWER);
    chip->energy = sim_read(sim, QNPU_REG_ENERGY);
    for (unsigned i = 0; i < QNPU_COUNTER_END; i++) {
        chip->counters[i] = sim_read(sim, QNPU_REG_COUNTER(i));
    }
    chip->time_ns = os_now();
}

static void sample_sim(struct sim *sim, struct drm_qnpu_telemetry *telemetry)
{
    struct drm_qnpu_device_info device;
    struct drm_qnpu_memory_info memory;

    pthread_mutex_lock(&sim->lock);
    sim_check_locked(sim);
    telemetry->health =
        sim->wedged ? DRM_QNPU_HEALTH_WEDGED : DRM_QNPU_HEALTH_RUNNING;
    pthread_mutex_unlock(&sim->lock);

    describe_device(sim, &device);
    describe_memory(sim, &memory);
    memcpy(telemetry->profile, device.profile, sizeof(telemetry->profile));
    telemetry->firmware_version = device.firmware_version;
    telemetry->hbm_used = memory.hbm_used;
    telemetry->hbm_available = memory.hbm_available;
    for (unsigned i = 0; i < QNPU_FIGURE_END; i++) {
        telemetry->figures[i] = sim_read(sim, QNPU_REG_FIGURE(i));
    }
    sample_chip(sim, &telemetry->chip);
    telemetry->responding = true;
    if (sim->gone) {
        memset(telemetry, 0, sizeof(*telemetry));
    }
}

/* Start all chips before querying any, or their links would be down. */
static enum accel_status sim_survey(struct backend_survey *survey)
{
    enum accel_status status = ACCEL_OK;
    struct sim *held[SIM_MAX_DEVICES];
    unsigned count, on = 0;

    TRY(sim_count(&count));
    while (on < count && (status = sim_get(on, &held[on])) == ACCEL_OK) {
        on++;
    }
    for (unsigned i = 0; i < on && status == ACCEL_OK; i++) {
        struct backend_sample sample = { 0 };

        snprintf(sample.node.name, sizeof(sample.node.name), "sim%u", i);
        sample_sim(held[i], &sample.telemetry);
        status = array_push(&survey->samples, &sample);
    }
    while (on > 0) {
        sim_put(held[--on]);
    }
    return status;
}

const struct backend sim_backend = {
    .name = "sim",
    .count = sim_count,
    .survey = sim_survey,
    .open = sim_open,
    .close = sim_close,
    .query = sim_query,
    .port_state = sim_port_state,
    .memory_create = sim_memory_create,
    .memory_wrap = sim_memory_wrap,
    .memory_free = sim_memory_free,
    .memory_map = sim_memory_map,
    .memory_unmap = sim_memory_unmap,
    .memory_check = sim_memory_check,
    .bind = sim_bind,
    .unbind = sim_unbind,
    .stream_create = sim_stream_create,
    .stream_stop = sim_stream_stop,
    .stream_free = sim_stream_free,
    .stream_state = sim_stream_state,
    .stream_wait = sim_stream_wait,
    .stream_connect = sim_stream_connect,
    .submit = sim_submit,
    .doorbell = sim_doorbell,
};
