/* SPDX-License-Identifier: MIT */
/* One chip's part of a session: its recipe, its stream and its tensors. */
#include "model/part.h"

#include "model/status.h"
#include "util/progress.h"

enum {
    TENSOR_ALIGNMENT = 256
};

bool part_compile(Part *part, Device *device, const Network *network,
                  const struct accel_mesh *mesh, const char *skip_passes,
                  Error *err)
{
    *part = (Part){
        .device = device,
        .network = network,
        .bindings = xcalloc(network->tensor_count, sizeof(*part->bindings)),
    };
    if (network->options.mesh_axes) {
        part->network = part->partitioned =
            network_partition(network, mesh, err);
    }
    return part->network && device_compile(device, part->network->graph,
                                           skip_passes, &part->recipe, err);
}

void part_close(Part *part)
{
    if (part->comm) {
        accel_comm_destroy(part->comm);
    } else {
        accel_stream_destroy(part->stream);
    }
    accel_recipe_destroy(part->recipe);
    accel_buffer_destroy(part->memory);
    network_free(part->partitioned);
    free(part->bindings);
}

static uint64_t aligned(uint64_t bytes)
{
    return (bytes + TENSOR_ALIGNMENT - 1) / TENSOR_ALIGNMENT * TENSOR_ALIGNMENT;
}

static uint64_t copies_of(const Capacity *capacity, TensorRole role)
{
    switch (role) {
    case ROLE_CACHE:
        return capacity->pages;
    case ROLE_LOGITS:
    case ROLE_BEST:
    case ROLE_CHECKSUM:
        return MAX(capacity->sequences, capacity->rows);
    default:
        return role >= STEP_ROLES;
    }
}

/* Assigns each tensor its offset, and returns the total size. */
static uint64_t lay_out(Part *part, const Capacity *capacity)
{
    const Network *network = part->network;
    uint64_t table = capacity->sequences * pages_for(capacity->longest);
    uint64_t tokens = MAX(capacity->tokens, MAX_STEP_TOKENS);
    uint64_t size = aligned((STEP_ROLES * tokens + table) * sizeof(int32_t));

    for (size_t i = 0; i < network->tensor_count; i++) {
        const NetworkTensor *tensor = &network->tensors[i];

        part->bindings[i].offset = size;
        size += aligned(network_tensor_bytes(tensor) *
                        copies_of(capacity, tensor->role));
    }
    return size;
}

static uint64_t page_bytes(const Network *network)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < network->tensor_count; i++) {
        if (network->tensors[i].role == ROLE_CACHE) {
            bytes += network_tensor_bytes(&network->tensors[i]);
        }
    }
    return bytes;
}

static bool refuse(const Part *part, const Capacity *capacity, uint64_t needed,
                   size_t cached, const struct accel_memory_info *info,
                   Error *err)
{
    const Network *network = part->network;

    error_set(
        err,
        "the model does not fit in HBM by %s: it needs %s (%s of that "
        "to cache %zu tokens), and %s of the device's %s are available",
        size_text(needed - info->hbm_available).text, size_text(needed).text,
        size_text(capacity->pages * page_bytes(network)).text, cached,
        size_text(info->hbm_available).text, size_text(info->hbm_total).text);
    if (part->partitioned) {
        error_append(err, "that is one chip's share of the model");
    }
    if (info->hbm_available < info->hbm_total - info->hbm_used) {
        error_append(err, "the device's host-memory property sets that limit");
    }
    if (network->options.task == TASK_CALIBRATE) {
        error_append(err, "calibration runs the model in bf16");
    } else if (streq(network_type_name(&network->options), "f32")) {
        error_append(err, "--dtype bf16 needs half as much");
    }
    if (!part->partitioned) {
        error_append(err, "--mesh splits it over several chips");
    }
    return false;
}

bool part_fit(Part *part, Capacity *capacity, Error *err)
{
    struct accel_memory_info info = { .struct_size = sizeof(info) };
    Capacity least = *capacity;
    uint64_t needed, spare;

    least.pages = pages_for(capacity->longest);
    needed = lay_out(part, &least);
    if (!succeeded(accel_device_get_memory(part->device->handle, &info), err)) {
        return false;
    }
    if (needed > info.hbm_available) {
        return refuse(part, &least, needed, least.longest, &info, err);
    }
    /*
     * Give the cache half of the spare HBM; intermediate values need the rest.
     */
    spare =
        (info.hbm_available - needed) / 2 / MAX(page_bytes(part->network), 1);
    capacity->pages = MIN(MIN(capacity->pages, MAX_PAGES), least.pages + spare);
    return true;
}

bool part_measure(Part *part, const Capacity *capacity, uint64_t *needed,
                  bool *too_large, Error *err)
{
    struct accel_device *device = part->device->handle;
    struct accel_memory_info info = { .struct_size = sizeof(info) };
    const int64_t symbols[SYMBOL_COUNT] = {
        [SYMBOL_TOKENS] = (int64_t)capacity->tokens,
        [SYMBOL_SEQUENCES] = (int64_t)capacity->sequences,
        [SYMBOL_ROWS] = (int64_t)capacity->rows,
        [SYMBOL_PAGES] = (int64_t)MIN(capacity->pages, MAX_PAGES),
        [SYMBOL_WIDTH] = (int64_t)pages_for(capacity->longest),
    };
    uint64_t sram_size, workspace;

    if (!succeeded(accel_device_get_figure(device, "sram-size", &sram_size),
                   err) ||
        !succeeded(accel_device_get_memory(device, &info), err) ||
        !succeeded(accel_recipe_get_workspace(part->recipe, symbols, sram_size,
                                              &workspace),
                   err)) {
        return false;
    }
    *needed = lay_out(part, capacity) + workspace;
    *too_large = *needed > info.hbm_available;
    if (*too_large) {
        return refuse(part, capacity, *needed,
                      capacity->sequences * capacity->longest, &info, err);
    }
    return true;
}

bool part_allocate(Part *part, const Capacity *capacity, Error *err)
{
    if (!succeeded(accel_buffer_create(part->device->handle, ACCEL_MEMORY_HBM,
                                       lay_out(part, capacity), &part->memory),
                   err)) {
        return false;
    }
    for (size_t i = 0; i < part->network->tensor_count; i++) {
        part->bindings[i].buffer = part->memory;
    }
    return true;
}

bool part_join(Part *part, const struct accel_mesh *mesh, uint64_t key,
               uint32_t stream_flags, Error *err)
{
    const struct accel_comm_options options = {
        .struct_size = sizeof(options),
        .key = key,
        .stream_flags = stream_flags,
    };

    if (!part->partitioned) {
        return device_create_stream(part->device, stream_flags, &part->stream,
                                    err);
    }
    if (!succeeded(accel_comm_create(part->device->handle, mesh, &options,
                                     &part->comm),
                   err)) {
        return false;
    }
    part->stream = accel_comm_stream(part->comm);
    return true;
}
