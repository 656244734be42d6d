/* SPDX-License-Identifier: MIT */
/* The settings in ACCEL_SIM. docs/library.md lists them. */
#ifndef LIBACCEL_SIM_CONFIG_H
#define LIBACCEL_SIM_CONFIG_H

#include "accel/base.h"
#include "fabric/fabric.h"

#define SIM_MAX_DEVICES 64
#define SIM_MAX_FAULTS 32
#define SIM_EVERY_DEVICE (-1)

struct sim_fault {
    /* For qnpu_chip_inject(), which checks it. */
    char text[128];
    int device;
};

struct sim_config {
    /* Its chip-id is that of device 0. */
    struct qnpu_config chip;
    struct qnpu_nodes nodes;
    unsigned devices;
    unsigned job_budget_ms;
    struct sim_fault faults[SIM_MAX_FAULTS];
    unsigned fault_count;
};

/* NULL gives the defaults. */
enum accel_status sim_config_parse(struct sim_config *config, const char *text);
/* The first chip that @profile and the settings in @text would give. */
enum accel_status sim_config_describe(struct qnpu_config *chip,
                                      const char *profile, const char *text);

#endif
