/* SPDX-License-Identifier: MIT */
/* Devices: choosing a backend, opening, and querying the chip. */
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/capture.h"
#include "runtime/pool.h"
#include "runtime/queue.h"
#include "runtime/recipe_cache.h"
#include "util/os.h"
#include "util/sized_struct.h"

#define FIGURE_NAME(name, value, property, meaning) [value] = (property),
#define COUNTER_NAME(name, value, text) [value] = (text),

const char *accel_figure_name(unsigned index)
{
    static const char *const names[] = { QNPU_FIGURES(FIGURE_NAME) };

    return index < QNPU_FIGURE_END ? names[index] : NULL;
}

const char *accel_counter_name(unsigned index)
{
    static const char *const names[] = { QNPU_COUNTERS(COUNTER_NAME) };

    return index < QNPU_COUNTER_END ? names[index] : NULL;
}

enum accel_status device_find_name(const char *(*name_of)(unsigned),
                                   const char *kind, const char *name,
                                   unsigned *index)
{
    for (*index = 0; name_of(*index); ++*index) {
        if (!strcmp(name_of(*index), name)) {
            return ACCEL_OK;
        }
    }
    return error_set(ACCEL_ERROR_INVALID,
                     "there is no %s \"%.64s\"; accel_%s_name() lists them",
                     kind, name, kind);
}

enum accel_status device_find_counter(const char *name, unsigned *index)
{
    return device_find_name(accel_counter_name, "counter", name, index);
}

enum accel_status device_choose_backend(const struct backend **ops)
{
    const char *name = os_variable("ACCEL_BACKEND");

    *ops =
        name && !strcmp(name, sim_backend.name) ? &sim_backend : &drm_backend;
    if (name && strcmp(name, (*ops)->name) != 0) {
        return error_set(ACCEL_ERROR_INVALID,
                         "ACCEL_BACKEND is \"%.64s\"; it must be drm or sim",
                         name);
    }
    return ACCEL_OK;
}

enum accel_status accel_device_count(unsigned *count)
{
    const struct backend *ops;

    REQUIRE(count);
    *count = 0;
    TRY(device_choose_backend(&ops));
    return ops->count(count);
}

static enum accel_status query(struct accel_device *device,
                               enum drm_qnpu_query_type type, void *answer,
                               uint32_t size)
{
    int err = device->ops->query(device->backend, type, answer, size);

    return err ? error_from_errno(err, "cannot query the device") : ACCEL_OK;
}

static enum accel_status describe(struct accel_device *device)
{
    struct drm_qnpu_device_info *info = &device->info;

    TRY(query(device, DRM_QNPU_QUERY_DEVICE, info, sizeof(*info)));
    TRY(query(device, DRM_QNPU_QUERY_FIGURES, device->target.figures,
              sizeof(device->target.figures)));
    device->addresses.start = info->va_start;
    device->addresses.end = info->va_end;
    return ACCEL_OK;
}

enum accel_status device_new(const struct backend *ops,
                             struct backend_device *backend,
                             struct accel_device **device)
{
    struct accel_device *new = calloc(1, sizeof(*new));
    enum accel_status status;

    if (!new) {
        ops->close(backend);
        return error_no_memory();
    }
    new->refs = new->users = 1;
    new->fork_depth = os_fork_depth;
    new->ops = ops;
    new->backend = backend;
    pthread_mutex_init(&new->addresses_lock, NULL);
    pthread_mutex_init(&new->queues_lock, NULL);
    LIST_INIT(&new->queues);

    new->pool = pool_new();
    new->recipes = recipe_cache_new();
    status = new->pool &&new->recipes ? describe(new) : error_no_memory();
    if (status != ACCEL_OK) {
        device_put(new);
        return status;
    }
    *device = new;
    return ACCEL_OK;
}

enum accel_status accel_device_open(unsigned index,
                                    struct accel_device **device)
{
    struct backend_device *backend;
    const struct backend *ops;
    enum accel_status status;

    REQUIRE(device);
    *device = NULL;
    if (!os_watch_forks()) {
        return error_no_memory();
    }
    TRY(device_choose_backend(&ops));
    TRY(ops->open(index, &backend));
    TRY(device_new(ops, backend, device));
    (*device)->index = index;
    status = capture_open(*device, index);
    if (status != ACCEL_OK) {
        device_put(*device);
        *device = NULL;
    }
    return status;
}

struct accel_device *device_get(struct accel_device *device)
{
    ref_get(&device->refs);
    return device;
}

void device_put(struct accel_device *device)
{
    if (ref_put(&device->refs)) {
        if (device->capture) {
            capture_close(device);
        }
        device->ops->close(device->backend);
        pool_free(device->pool);
        recipe_cache_free(device->recipes);
        pthread_mutex_destroy(&device->addresses_lock);
        pthread_mutex_destroy(&device->queues_lock);
        free(device);
    }
}

void device_drop_caches(struct accel_device *device)
{
    recipe_cache_clear(device->recipes);
    pool_retire(device->pool);
}

void device_put_user(struct accel_device *device)
{
    if (ref_put(&device->users)) {
        device_drop_caches(device);
    }
}

void accel_device_close(struct accel_device *device)
{
    if (device && !device_is_inherited(device)) {
        device_put_user(device);
        device_put(device);
    }
}

const char *accel_device_backend(const struct accel_device *device)
{
    return device ? device->ops->name : NULL;
}

const char *accel_device_profile(const struct accel_device *device)
{
    return device ? device->info.profile : NULL;
}

enum accel_status accel_device_get_figure(struct accel_device *device,
                                          const char *name, uint64_t *value)
{
    REQUIRE(device);
    REQUIRE(name);
    REQUIRE(value);
    return accel_target_get_figure(&device->target, name, value);
}

enum accel_status accel_device_get_counter(struct accel_device *device,
                                           const char *name, uint64_t *value)
{
    uint64_t counters[QNPU_COUNTER_END];
    unsigned index;

    REQUIRE(device);
    REQUIRE(name);
    REQUIRE(value);
    TRY(device_enter(device));
    TRY(device_find_counter(name, &index));
    TRY(query(device, DRM_QNPU_QUERY_COUNTERS, counters, sizeof(counters)));
    *value = counters[index];
    return ACCEL_OK;
}

enum accel_status accel_device_get_memory(struct accel_device *device,
                                          struct accel_memory_info *info)
{
    struct drm_qnpu_memory_info memory;
    struct accel_memory_info answer = { 0 };

    REQUIRE(device);
    REQUIRE(info);
    TRY(device_enter(device));
    queue_reap_all(device);
    TRY(query(device, DRM_QNPU_QUERY_MEMORY, &memory, sizeof(memory)));
    answer.hbm_total = memory.hbm_total;
    answer.hbm_used = memory.hbm_used;
    answer.hbm_available = memory.hbm_available;
    return sized_struct_write(info, &answer, sizeof(answer),
                              "accel_memory_info");
}

enum accel_status accel_device_get_port(struct accel_device *device,
                                        unsigned port,
                                        struct accel_port_info *info)
{
    struct drm_qnpu_port_state state = { .port = port };
    int err;

    REQUIRE(device);
    REQUIRE(info);
    TRY(device_enter(device));
    if (port >= device->target.figures[QNPU_FIGURE_LINK_COUNT]) {
        return error_set(
            ACCEL_ERROR_INVALID, "there is no port %u: the device has %u", port,
            (unsigned)device->target.figures[QNPU_FIGURE_LINK_COUNT]);
    }
    err = device->ops->port_state(device->backend, &state);
    if (err) {
        return error_from_errno(err, "cannot query port %u", port);
    }

    const struct accel_port_info answer = {
        .state = state.state,
        .peer = (int32_t)state.peer,
        .tx_bytes = state.tx_bytes,
        .rx_bytes = state.rx_bytes,
        .tx_frames = state.tx_frames,
        .rx_frames = state.rx_frames,
    };

    return sized_struct_write(info, &answer, sizeof(answer), "accel_port_info");
}
