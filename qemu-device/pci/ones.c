/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A large RAM region that reads as all-ones: one small file, mapped many times.
 *
 * MMIO does not work when a program uses vector instructions. KVM emulates each
 * MMIO access, and gives the guest #UD for an instruction that it does not
 * know. The same goes for a write to ROM, so under KVM the region is writable
 * and a write reads back, as it would from the cache of a real CPU.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/madvise.h"
#include "qemu/memfd.h"
#include "qemu/units.h"
#include "system/kvm.h"
#include "ones.h"

/* Each copy is a mapping, of which Linux allows a process 65530 by default. */
#define MAX_COPIES 2048
#define MIN_FILE_SIZE (2 * MiB)

static bool map_copies(uint8_t *base, uint64_t size, Error **errp)
{
    uint64_t file_size = MIN(size, MAX(size / MAX_COPIES, MIN_FILE_SIZE));
    int prot = PROT_READ | (kvm_enabled() ? PROT_WRITE : 0);
    bool mapped = true;
    void *file;
    int fd;

    file = qemu_memfd_alloc("qnpu-all-ones", file_size, 0, &fd, errp);
    if (!file) {
        return false;
    }
    memset(file, 0xff, file_size);
    for (uint64_t at = 0; at < size && mapped; at += file_size) {
        mapped =
            mmap(base + at, file_size, prot,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd, 0) == base + at;
    }
    if (!mapped) {
        error_setg_errno(errp, errno, "cannot map %" PRIu64 " bytes", size);
    }
    qemu_memfd_free(file, file_size, fd);
    return mapped;
}

bool qnpu_ones_init(QnpuOnes *ones, Object *owner, uint64_t size, Error **errp)
{
    uint8_t *base =
        mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (base == MAP_FAILED) {
        error_setg_errno(errp, errno, "cannot reserve %" PRIu64 " bytes", size);
        return false;
    }
    if (!map_copies(base, size, errp)) {
        munmap(base, size);
        return false;
    }
    qemu_madvise(base, size, QEMU_MADV_DONTDUMP);
    ones->base = base;
    ones->size = size;
    memory_region_init_ram_ptr(&ones->mr, owner, "qnpu-all-ones-ram", size,
                               base);
    memory_region_set_readonly(&ones->mr, !kvm_enabled());
    return true;
}

void qnpu_ones_refresh(QnpuOnes *ones)
{
    /* Drops the private copies of pages, so that the file shows again. */
    qemu_madvise(ones->base, ones->size, QEMU_MADV_DONTNEED);
}

void qnpu_ones_destroy(QnpuOnes *ones)
{
    if (ones->base) {
        munmap(ones->base, ones->size);
    }
}
