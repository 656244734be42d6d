/* SPDX-License-Identifier: MIT */
/* Targets: descriptions of a chip, from a profile or from an open device. */
#include "runtime/target.h"

#include <stdlib.h>
#include <string.h>

#include "backend/sim-config.h"
#include "runtime/device.h"

enum accel_status accel_target_create(const char *profile, const char *settings,
                                      struct accel_target **target)
{
    struct qnpu_config chip;

    REQUIRE(target);
    *target = NULL;
    TRY(sim_config_describe(&chip, profile, settings));
    *target = malloc(sizeof(**target));
    if (!*target) {
        return error_no_memory();
    }
    memcpy((*target)->figures, chip.figures, sizeof((*target)->figures));
    return ACCEL_OK;
}

void accel_target_destroy(struct accel_target *target)
{
    free(target);
}

const struct accel_target *accel_device_target(struct accel_device *device)
{
    return device ? &device->target : NULL;
}

enum accel_status accel_target_get_figure(const struct accel_target *target,
                                          const char *name, uint64_t *value)
{
    unsigned index;

    REQUIRE(target);
    REQUIRE(name);
    REQUIRE(value);
    TRY(device_find_name(accel_figure_name, "figure", name, &index));
    *value = target->figures[index];
    return ACCEL_OK;
}
