/* SPDX-License-Identifier: MIT */
/* The devices that a model runs on. */
#ifndef LLM_MODEL_CHIPS_H
#define LLM_MODEL_CHIPS_H

#include "accel/collective.h"
#include "model/device.h"

typedef struct Chips {
    struct accel_mesh mesh; /* as seen from the first rank */
    /* The first ranks' devices. An estimate uses one to represent all. */
    Device *devices;
    size_t count;
} Chips;

/* Opens `count` devices from `first` on. Close them even if this fails. */
bool chips_open(Chips *chips, const struct accel_mesh *mesh, size_t first,
                size_t count, Error *err);
void chips_close(Chips *chips);

/* Reads a parameter of the first chip. */
bool chips_parameter(const Chips *chips, const char *name, uint64_t *value,
                     Error *err);

#endif
