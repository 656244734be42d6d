/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A large RAM region that reads as all-ones, and costs little memory. */
#ifndef HW_QNPU_ONES_H
#define HW_QNPU_ONES_H

#include "hw/pci/pci_device.h"

typedef struct QnpuOnes {
    MemoryRegion mr;
    /* NULL until the region has been made. */
    uint8_t *base;
    uint64_t size;
} QnpuOnes;

/* @size is a power of two. */
bool qnpu_ones_init(QnpuOnes *ones, Object *owner, uint64_t size, Error **errp);
/* Undoes the guest's writes. The region must not be in the memory map. */
void qnpu_ones_refresh(QnpuOnes *ones);
/* For the owner's finalizer. */
void qnpu_ones_destroy(QnpuOnes *ones);

#endif
