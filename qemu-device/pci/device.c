/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The qnpu AI accelerator as a PCIe endpoint: config space and life cycle. */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "hw/pci/pcie.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "qemu/module.h"
#include "qemu/timer.h"
#include "qnpu/regs.h"
#include "compat.h"
#include "device.h"
#include "trace.h"

/* Extended config space after AER is free for ARI and SR-IOV. */
#define CAP_PM 0x40
#define CAP_MSIX 0x50
#define CAP_EXPRESS 0x80
#define CAP_AER 0x100

#define PM_VERSION_1_2 3

/* How long a thread that waits for the IOMMU can delay a pause. */
#define SERVE_INTERVAL_NS (100 * SCALE_US)

static void pause_chip(QnpuState *s)
{
    qnpu_chip_pause(s->chip);
    do {
        qnpu_dma_serve();
    } while (!qnpu_chip_wait_paused(s->chip, SERVE_INTERVAL_NS));
}

void qnpu_park(QnpuState *s, QnpuParkReason reason, bool park)
{
    if (park == !!(s->parked & reason)) {
        return;
    }
    s->parked ^= reason;
    trace_qnpu_park(s->id, s->parked);
    if (park) {
        pause_chip(s);
    } else {
        qnpu_chip_resume(s->chip);
        qemu_bh_schedule(s->bh);
    }
}

void qnpu_follow_power_state(QnpuState *s)
{
    uint16_t control =
        pci_get_word(PCI_DEVICE(s)->config + CAP_PM + PCI_PM_CTRL);

    qnpu_park(s, QNPU_PARK_D3, control & PCI_PM_CTRL_STATE_MASK);
}

void qnpu_reset_chip(QnpuState *s)
{
    trace_qnpu_reset(s->id);
    pause_chip(s);
    qnpu_chip_reset(s->chip);
    qnpu_dma_flush(s->dma);
    qnpu_chip_resume(s->chip);
}

static void clear_pending_bits(QnpuState *s)
{
    for (unsigned i = 0; i < QNPU_VECTOR_COUNT; i++) {
        msix_clr_pending(PCI_DEVICE(s), i);
    }
}

void qnpu_follow_wipe(QnpuState *s)
{
    if (qatomic_read(&s->pending_vectors) & QNPU_PENDING_WIPE) {
        qatomic_and(&s->pending_vectors, ~QNPU_PENDING_WIPE);
        clear_pending_bits(s);
    }
}

static void qnpu_bh(void *opaque)
{
    QnpuState *s = opaque;
    PCIDevice *pdev = PCI_DEVICE(s);
    unsigned vectors;

    qnpu_faults_act(s);
    /* A parked device defers its interrupts until it resumes. */
    vectors = s->parked ? 0 : qatomic_xchg(&s->pending_vectors, 0);
    if (vectors & QNPU_PENDING_WIPE) {
        clear_pending_bits(s);
    }

    /* An MSI-X write can target any address, even the slot's power control. */
    for (unsigned i = 0; i < QNPU_VECTOR_COUNT && s->chip; i++) {
        if ((vectors & BIT(i)) && msix_enabled(pdev)) {
            trace_qnpu_interrupt(s->id, i);
            msix_notify(pdev, i);
        }
    }
}

static void qnpu_vm_state_changed(void *opaque, bool running, RunState state)
{
    qnpu_park(opaque, QNPU_PARK_VM_STOPPED, !running);
}

static bool is_bus_master(PCIDevice *pdev)
{
    return pci_get_word(pdev->config + PCI_COMMAND) & PCI_COMMAND_MASTER;
}

static uint32_t qnpu_config_read(PCIDevice *pdev, uint32_t addr, int size)
{
    if (QNPU(pdev)->parked & QNPU_PARK_GONE) {
        return MAKE_64BIT_MASK(0, size * BITS_PER_BYTE);
    }
    return pci_default_read_config(pdev, addr, size);
}

static void qnpu_config_write(PCIDevice *pdev, uint32_t addr, uint32_t value,
                              int size)
{
    QnpuState *s = QNPU(pdev);
    bool was_bus_master = is_bus_master(pdev);

    if (s->parked & QNPU_PARK_GONE) {
        return;
    }
    pci_default_write_config(pdev, addr, value, size);
    pcie_aer_write_config(pdev, addr, value, size);
    pcie_cap_flr_write_config(pdev, addr, value, size);

    qnpu_follow_power_state(s);
    if (was_bus_master && !is_bus_master(pdev)) {
        /* The guest may now reuse memory that the chip has mapped. */
        pause_chip(s);
        qnpu_dma_flush(s->dma);
        qnpu_chip_resume(s->chip);
    }
}

static void qnpu_reset_hold(Object *obj, ResetType type)
{
    QnpuState *s = QNPU(obj);

    qnpu_reset_chip(s);
    qnpu_park(s, QNPU_PARK_D3, false);
    pcie_cap_deverr_reset(PCI_DEVICE(s));
}

static bool init_capabilities(QnpuState *s, Error **errp)
{
    PCIDevice *pdev = PCI_DEVICE(s);
    MemoryRegion *bar = &s->regs.window;

    if (pci_pm_init(pdev, CAP_PM, errp) < 0) {
        return false;
    }
    pci_set_word(pdev->config + CAP_PM + PCI_PM_PMC, PM_VERSION_1_2);
    pci_set_word(pdev->config + CAP_PM + PCI_PM_CTRL,
                 PCI_PM_CTRL_NO_SOFT_RESET);
    pci_set_word(pdev->wmask + CAP_PM + PCI_PM_CTRL, PCI_PM_CTRL_STATE_MASK);

    if (pcie_endpoint_cap_init(pdev, CAP_EXPRESS) < 0) {
        error_setg(errp, "cannot add the PCI Express capability");
        return false;
    }
    pcie_cap_flr_init(pdev);
    pcie_cap_deverr_init(pdev);
    if (pcie_aer_init(pdev, PCI_ERR_VER, CAP_AER, PCI_ERR_SIZEOF, errp) < 0) {
        return false;
    }

    if (msix_init(pdev, QNPU_VECTOR_COUNT, bar, QNPU_BAR_REGS, QNPU_MSIX_TABLE,
                  bar, QNPU_BAR_REGS, QNPU_MSIX_PBA, CAP_MSIX, errp) < 0) {
        pcie_aer_exit(pdev);
        return false;
    }
    for (unsigned i = 0; i < QNPU_VECTOR_COUNT; i++) {
        msix_vector_use(pdev, i);
    }
    return true;
}

static void exit_capabilities(QnpuState *s)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    msix_uninit(pdev, &s->regs.window, &s->regs.window);
    pcie_aer_exit(pdev);
    pcie_cap_exit(pdev);
}

static void qnpu_realize(PCIDevice *pdev, Error **errp)
{
    QnpuState *s = QNPU(pdev);

    if (!pci_bus_is_express(pci_get_bus(pdev))) {
        error_setg(errp, "qnpu needs a PCI Express bus");
        return;
    }
    g_free(s->id);
    s->id = g_strdup(DEVICE(s)->id ?: TYPE_QNPU);
    if (!qnpu_properties_apply(s, errp) || !qnpu_bars_init(s, errp)) {
        return;
    }
    if (!init_capabilities(s, errp)) {
        goto undo_bars;
    }

    if (!qnpu_migration_init(s, errp)) {
        goto undo_capabilities;
    }

    s->dma = qnpu_dma_new(pdev, s->id);
    s->bh = qemu_bh_new_guarded(qnpu_bh, s, &DEVICE(s)->mem_reentrancy_guard);
    if (!qnpu_host_start_chip(s, errp)) {
        goto undo_host;
    }
    if (s->first_fault && !qnpu_faults_inject(s, s->first_fault, errp)) {
        goto undo_chip;
    }
    s->vm_state = qemu_add_vm_change_state_handler(qnpu_vm_state_changed, s);
    qnpu_park(s, QNPU_PARK_VM_STOPPED, !runstate_is_running());
    return;

undo_chip:
    qnpu_host_stop_chip(s);
undo_host:
    qemu_bh_delete(s->bh);
    qnpu_dma_free(s->dma);
    qnpu_migration_exit(s);
undo_capabilities:
    exit_capabilities(s);
undo_bars:
    qnpu_bars_exit(s);
}

/* HBM is freed with the object, when no peer can still have it mapped. */
static void qnpu_exit(PCIDevice *pdev)
{
    QnpuState *s = QNPU(pdev);

    qemu_del_vm_change_state_handler(s->vm_state);
    pause_chip(s);
    qnpu_host_stop_chip(s);
    qemu_bh_delete(s->bh);
    qnpu_dma_free(s->dma);
    qnpu_migration_exit(s);
    exit_capabilities(s);
    qnpu_bars_exit(s);
}

static void qnpu_init(Object *obj)
{
    qnpu_peers_init(&QNPU(obj)->peers);
}

static void qnpu_finalize(Object *obj)
{
    QnpuState *s = QNPU(obj);

    qnpu_peers_destroy(&s->peers);
    qnpu_ones_destroy(&s->hbm_ones);
    qnpu_sparse_unmap(&s->hbm_memory);
    for (int i = 0; i < QNPU_SETTING_COUNT; i++) {
        g_free(s->settings[i]);
    }
    g_free(s->first_fault);
    g_free(s->id);
}

static void qnpu_class_init(ObjectClass *klass, QnpuClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    PCIDeviceClass *pc = PCI_DEVICE_CLASS(klass);
    ResettableClass *rc = RESETTABLE_CLASS(klass);

    pc->realize = qnpu_realize;
    pc->exit = qnpu_exit;
    pc->config_read = qnpu_config_read;
    pc->config_write = qnpu_config_write;
    pc->vendor_id = QNPU_PCI_VENDOR;
    pc->device_id = QNPU_PCI_DEVICE;
    pc->class_id = QNPU_PCI_CLASS;
    pc->revision = 1;
    rc->phases.hold = qnpu_reset_hold;
    dc->vmsd = &qnpu_vmstate;
    dc->desc = "qnpu AI accelerator";
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    qnpu_properties_add(klass);
    qnpu_faults_add_properties(klass);
}

static const TypeInfo qnpu_types[] = {
    {
        .name = TYPE_QNPU,
        .parent = TYPE_PCI_DEVICE,
        .instance_size = sizeof(QnpuState),
        .instance_init = qnpu_init,
        .instance_finalize = qnpu_finalize,
        .class_init = qnpu_class_init,
        .interfaces = (InterfaceInfo[]){ { INTERFACE_PCIE_DEVICE }, {} },
    },
};

DEFINE_TYPES(qnpu_types)
