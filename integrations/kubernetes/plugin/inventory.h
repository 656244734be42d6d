/* SPDX-License-Identifier: MIT */
/* The node's devices, as the plugin needs to know them. */
#ifndef PLUGIN_INVENTORY_H
#define PLUGIN_INVENTORY_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_DEVICES 64

/* Bit i stands for an inventory's device i. */
typedef uint64_t DeviceSet;

typedef struct Device {
    /* Its PCI address, which is stable even if the driver renumbers it. */
    char id[32];
    char path[64];
    /* Empty while the device is being added or removed. */
    char profile[64];
    char topology[64];
    bool healthy;
    /* The devices that it has a working link to. */
    DeviceSet neighbours;
} Device;

typedef struct Inventory {
    unsigned count;
    Device devices[MAX_DEVICES];
} Inventory;

/* On failure, logs the cause and leaves @inventory unchanged. */
void inventory_read(Inventory *inventory);

#endif
