/* SPDX-License-Identifier: MIT */
/* The devices that a model runs on. */
#include "model/chips.h"

#include "../../common/mesh.h"
#include "model/status.h"
#include "util/memory.h"

static bool check_count(const struct accel_mesh *mesh, size_t wanted,
                        Error *err)
{
    unsigned present;

    if (!succeeded(accel_device_count(&present), err)) {
        return false;
    }
    /* With no devices, go on: the failure to open one gives the cause. */
    return !present || present >= wanted ||
           fail(err,
                "a mesh of %s needs %zu devices, but there are %u; see "
                "accel-vm --devices",
                mesh_text(mesh).text, wanted, present);
}

static uint64_t chip_id(const Device *device)
{
    uint64_t id = 0;

    accel_device_get_figure(device->handle, "chip-id", &id);
    return id;
}

static int by_chip_id(const void *a, const void *b)
{
    return (int)chip_id(a) - (int)chip_id(b);
}

bool chips_open(Chips *chips, const struct accel_mesh *mesh, size_t first,
                size_t count, Error *err)
{
    *chips = (Chips){ *mesh, xcalloc(count, sizeof(Device)), count };
    if (count > 1 && !check_count(mesh, first + count, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!succeeded(accel_device_open((unsigned)(first + i),
                                         &chips->devices[i].handle),
                       err)) {
            return false;
        }
    }
    /* After a hot-plug, the devices can be in any order. */
    qsort(chips->devices, count, sizeof(Device), by_chip_id);
    chips->mesh.first_chip = (uint32_t)chip_id(chips->devices);
    return true;
}

void chips_close(Chips *chips)
{
    for (size_t i = 0; i < chips->count; i++) {
        accel_device_close(chips->devices[i].handle);
    }
    free(chips->devices);
}

bool chips_parameter(const Chips *chips, const char *name, uint64_t *value,
                     Error *err)
{
    return succeeded(
        accel_device_get_figure(chips->devices[0].handle, name, value), err);
}
