/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Other qnpu devices' access to a device's HBM.
 *
 * A peer's job must never read zeros from a wipe as if they were data. So peers
 * can access only allocated pages, as the chip's own engines do, and a wipe
 * first frees every page, then waits for the remaining mappings to go, and only
 * then zeroes the memory.
 */

#include "qemu/osdep.h"
#include "qemu/lockable.h"
#include "peers.h"

void qnpu_peers_init(QnpuPeers *peers)
{
    qemu_mutex_init(&peers->lock);
    qemu_cond_init(&peers->idle);
}

void qnpu_peers_destroy(QnpuPeers *peers)
{
    qemu_cond_destroy(&peers->idle);
    qemu_mutex_destroy(&peers->lock);
}

void qnpu_peers_set_chip(QnpuPeers *peers, struct qnpu_chip *chip)
{
    QEMU_LOCK_GUARD(&peers->lock);
    peers->chip = chip;
}

bool qnpu_peers_map(QnpuPeers *peers, uint64_t offset, uint64_t *size)
{
    QEMU_LOCK_GUARD(&peers->lock);
    *size = peers->chip ? qnpu_chip_allocated(peers->chip, offset, *size) : 0;
    if (!*size) {
        return false;
    }
    peers->mappings++;
    return true;
}

void qnpu_peers_unmap(QnpuPeers *peers)
{
    QEMU_LOCK_GUARD(&peers->lock);
    if (!--peers->mappings) {
        qemu_cond_broadcast(&peers->idle);
    }
}

bool qnpu_peers_wait_idle(QnpuPeers *peers, int timeout_ms)
{
    QEMU_LOCK_GUARD(&peers->lock);
    if (peers->mappings) {
        qemu_cond_timedwait(&peers->idle, &peers->lock, timeout_ms);
    }
    return !peers->mappings;
}
