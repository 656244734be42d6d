/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Other qnpu devices' access to a device's HBM. */
#ifndef HW_QNPU_PEERS_H
#define HW_QNPU_PEERS_H

#include "qemu/thread.h"
#include "../chip/chip.h"

/* Lives as long as the HBM, which can be longer than the chip. */
typedef struct QnpuPeers {
    /* Protects the fields below. */
    QemuMutex lock;
    QemuCond idle;
    /* NULL unless the device is realized. */
    struct qnpu_chip *chip;
    /* How many mappings of the HBM the running time slices of peers hold. */
    unsigned mappings;
} QnpuPeers;

void qnpu_peers_init(QnpuPeers *peers);
void qnpu_peers_destroy(QnpuPeers *peers);
void qnpu_peers_set_chip(QnpuPeers *peers, struct qnpu_chip *chip);

/*
 * Clips *@size to the allocated HBM at @offset. If there is any, returns true,
 * and a wipe leaves that memory alone until qnpu_peers_unmap().
 */
bool qnpu_peers_map(QnpuPeers *peers, uint64_t offset, uint64_t *size);
void qnpu_peers_unmap(QnpuPeers *peers);

/* Returns whether no peer has a mapping, after waiting about @timeout_ms. */
bool qnpu_peers_wait_idle(QnpuPeers *peers, int timeout_ms);

#endif
