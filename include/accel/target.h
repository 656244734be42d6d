/* SPDX-License-Identifier: MIT */
/*
 * A target describes a chip by its hardware parameters, which is all that the
 * compiler needs. Compiling for a target opens no device and creates no chip.
 */
#ifndef ACCEL_TARGET_H
#define ACCEL_TARGET_H

#include "accel/recipe.h"

#ifdef __cplusplus
extern "C" {
#endif

struct accel_target;

/*
 * Describes the chip of a @profile, such as "gaudi3". @settings overrides its
 * parameters, in the syntax of ACCEL_SIM: "sram-size=8M,tpc-count=4". Either
 * may be NULL for the defaults.
 */
enum accel_status accel_target_create(const char *profile, const char *settings,
                                      struct accel_target **target);
void accel_target_destroy(struct accel_target *target);

/* Valid until the device is closed. */
const struct accel_target *accel_device_target(struct accel_device *device);

/* As accel_device_get_figure(). */
enum accel_status accel_target_get_figure(const struct accel_target *target,
                                          const char *name, uint64_t *value);

/*
 * As accel_graph_compile(), with the same bytes as a result. The recipe can be
 * inspected and saved. To launch it, load the saved recipe on a device.
 */
enum accel_status accel_graph_compile_for(
    const struct accel_graph *graph, const struct accel_target *target,
    const struct accel_compile_options *options, struct accel_recipe **recipe);

#ifdef __cplusplus
}
#endif

#endif
