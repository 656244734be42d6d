/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The three BARs: registers, doorbells and HBM. */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/host-utils.h"
#include "qnpu/regs.h"
#include "device.h"
#include "trace.h"

static uint64_t regs_read(void *opaque, hwaddr offset, unsigned size)
{
    QnpuState *s = opaque;
    uint64_t value = qnpu_chip_read(s->chip, offset, size);

    /* A guest that sees the end of a wipe must find no MSI-X bit pending. */
    qnpu_follow_wipe(s);
    trace_qnpu_reg_read(s->id, offset, size, value);
    return value;
}

static void regs_write(void *opaque, hwaddr offset, uint64_t value,
                       unsigned size)
{
    QnpuState *s = opaque;

    trace_qnpu_reg_write(s->id, offset, size, value);
    qnpu_chip_write(s->chip, offset, value, size);
}

static uint64_t doorbells_read(void *opaque, hwaddr offset, unsigned size)
{
    QnpuState *s = opaque;

    trace_qnpu_bad_doorbell_access(s->id, offset, size, false);
    return 0;
}

static void doorbells_write(void *opaque, hwaddr offset, uint64_t value,
                            unsigned size)
{
    QnpuState *s = opaque;
    unsigned stream = offset / QNPU_DOORBELL_STRIDE;

    if (offset % QNPU_DOORBELL_STRIDE || size != sizeof(uint32_t)) {
        trace_qnpu_bad_doorbell_access(s->id, offset, size, true);
        return;
    }
    trace_qnpu_doorbell(s->id, stream, value);
    qnpu_chip_doorbell(s->chip, stream, value);
}

static uint64_t all_ones_read(void *opaque, hwaddr offset, unsigned size)
{
    return UINT64_MAX;
}

static void all_ones_write(void *opaque, hwaddr offset, uint64_t value,
                           unsigned size)
{
}

/*
 * A vCPU that looked the region up and then waited for the BQL can arrive after
 * the device was unplugged.
 */
static bool chip_accepts(void *opaque, hwaddr offset, unsigned size, bool write,
                         MemTxAttrs attrs)
{
    QnpuState *s = opaque;

    return s->chip;
}

/* Accesses arrive as the guest made them, so that bad ones can be traced. */
#define ANY_ACCESS .min_access_size = 1, .max_access_size = 8, .unaligned = true

static const MemoryRegionOps regs_ops = {
    .read = regs_read,
    .write = regs_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { ANY_ACCESS, .accepts = chip_accepts },
    .impl = { ANY_ACCESS },
};

static const MemoryRegionOps doorbells_ops = {
    .read = doorbells_read,
    .write = doorbells_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { ANY_ACCESS, .accepts = chip_accepts },
    .impl = { ANY_ACCESS },
};

static const MemoryRegionOps all_ones_ops = {
    .read = all_ones_read,
    .write = all_ones_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { ANY_ACCESS },
    .impl = { ANY_ACCESS },
};

/* Registers a BAR that is just big enough for its content. */
static void register_bar(QnpuState *s, QnpuBar *bar, int number, uint8_t type)
{
    uint64_t size = pow2ceil(memory_region_size(&bar->content));
    g_autofree char *name = g_strdup_printf("qnpu-bar%d", number);

    memory_region_init(&bar->window, OBJECT(s), name, size);
    /* At a lower priority than the MSI-X table, which shares the BAR. */
    memory_region_add_subregion_overlap(&bar->window, 0, &bar->content, -1);
    memory_region_init_io(&bar->all_ones, OBJECT(s), &all_ones_ops, s,
                          "qnpu-all-ones", size);
    memory_region_set_enabled(&bar->all_ones, false);
    memory_region_add_subregion_overlap(&bar->window, 0, &bar->all_ones, 1);
    pci_register_bar(PCI_DEVICE(s), number, PCI_BASE_ADDRESS_MEM_TYPE_64 | type,
                     &bar->window);
}

bool qnpu_bars_init(QnpuState *s, Error **errp)
{
    uint64_t hbm_size = s->config.figures[QNPU_FIGURE_HBM_SIZE];
    uint64_t streams = s->config.figures[QNPU_FIGURE_STREAMS];

    /* Not RAM_NORESERVE, which QEMU refuses with vm.overcommit_memory=2. */
    if (!qnpu_sparse_map(&s->hbm_memory, hbm_size)) {
        error_setg_errno(errp, errno, "cannot map %" PRIu64 " bytes for HBM",
                         hbm_size);
        return false;
    }
    memory_region_init_ram_ptr(&s->hbm.content, OBJECT(s), "qnpu-hbm", hbm_size,
                               s->hbm_memory.base);
    memory_region_init_io(&s->regs.content, OBJECT(s), &regs_ops, s,
                          "qnpu-regs", QNPU_REGS_SIZE);
    memory_region_init_io(&s->doorbells.content, OBJECT(s), &doorbells_ops, s,
                          "qnpu-doorbells", streams * QNPU_DOORBELL_STRIDE);

    register_bar(s, &s->regs, QNPU_BAR_REGS, 0);
    register_bar(s, &s->doorbells, QNPU_BAR_DOORBELLS, 0);
    register_bar(s, &s->hbm, QNPU_BAR_HBM, PCI_BASE_ADDRESS_MEM_PREFETCH);
    return true;
}

/* Subregions reference the device, which would otherwise never be freed. */
void qnpu_bars_exit(QnpuState *s)
{
    QnpuBar *bars[] = { &s->regs, &s->doorbells, &s->hbm };

    for (size_t i = 0; i < ARRAY_SIZE(bars); i++) {
        memory_region_del_subregion(&bars[i]->window, &bars[i]->content);
        memory_region_del_subregion(&bars[i]->window, &bars[i]->all_ones);
    }
    if (s->hbm_ones.base) {
        memory_region_del_subregion(&s->hbm.window, &s->hbm_ones.mr);
    }
}

/* Made on first use, since few devices ever drop off the bus. */
static void add_hbm_ones(QnpuState *s)
{
    Error *err = NULL;

    if (!qnpu_ones_init(&s->hbm_ones, OBJECT(s),
                        memory_region_size(&s->hbm.window), &err)) {
        warn_reportf_err(err,
                         "%s: all-ones covers HBM with MMIO, where KVM cannot "
                         "run vector instructions: ",
                         s->id);
        return;
    }
    memory_region_add_subregion_overlap(&s->hbm.window, 0, &s->hbm_ones.mr, 2);
}

/* Unmapping the BARs would be wrong: unassigned memory reads as zero. */
void qnpu_bars_update(QnpuState *s)
{
    bool gone = s->parked & QNPU_PARK_GONE;

    memory_region_transaction_begin();
    if (gone && !s->hbm_ones.base) {
        add_hbm_ones(s);
    }
    if (s->hbm_ones.base) {
        memory_region_set_enabled(&s->hbm_ones.mr, gone);
    }
    memory_region_set_enabled(&s->regs.all_ones, gone);
    memory_region_set_enabled(&s->doorbells.all_ones, gone);
    memory_region_set_enabled(&s->hbm.all_ones, gone);
    memory_region_transaction_commit();

    if (!gone && s->hbm_ones.base) {
        qnpu_ones_refresh(&s->hbm_ones);
    }
}
