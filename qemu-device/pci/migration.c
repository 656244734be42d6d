/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The device in QEMU's migration stream.
 *
 * HBM is not migrated as RAM, which would walk all of it. The chip writes what
 * is allocated along with its own state, once the VM has stopped.
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "hw/pci/pcie_aer.h"
#include "migration/blocker.h"
#include "migration/qemu-file-types.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "../chip/snapshot.h"
#include "device.h"
#include "trace.h"

static bool write_stream(void *f, void *data, size_t size)
{
    qemu_put_buffer(f, data, size);
    return !qemu_file_get_error(f);
}

static bool read_stream(void *f, void *data, size_t size)
{
    return qemu_get_buffer(f, data, size) == size;
}

static int put_chip(QEMUFile *f, void *opaque, size_t size,
                    const VMStateField *field, JSONWriter *vmdesc)
{
    QnpuState *s = opaque;
    struct qnpu_message why;

    trace_qnpu_save(s->id);
    if (qnpu_chip_save(s->chip, write_stream, f, &why)) {
        return 0;
    }
    /* QEMU reports errors of the migration stream itself. */
    if (!qemu_file_get_error(f)) {
        error_report("%s: %s", s->id, why.text);
    }
    return -EINVAL;
}

static int get_chip(QEMUFile *f, void *opaque, size_t size,
                    const VMStateField *field)
{
    QnpuState *s = opaque;
    struct qnpu_message why;

    trace_qnpu_load(s->id);
    qnpu_dma_flush(s->dma);
    if (!qnpu_chip_load(s->chip, read_stream, f, &why)) {
        error_report("%s: %s", s->id, why.text);
        return -EINVAL;
    }
    return 0;
}

static const VMStateInfo chip_info = {
    .name = "qnpu chip",
    .get = get_chip,
    .put = put_chip,
};

static int qnpu_pre_save(void *opaque)
{
    QnpuState *s = opaque;

    s->saved = (QnpuSaved){
        .pending_vectors = s->pending_vectors,
        .pending_errors = s->pending_errors,
        .wants_gone = s->wants_gone,
        .gone = s->parked & QNPU_PARK_GONE,
    };
    return 0;
}

static unsigned link_capabilities_offset(QnpuState *s)
{
    return PCI_DEVICE(s)->exp.exp_cap + PCI_EXP_LNKCAP;
}

/*
 * In a QEMU without aer-migration.patch, an uncorrectable error clears the
 * lower half of Link Capabilities. So ignore the value in the migration stream.
 */
static int qnpu_pre_load(void *opaque)
{
    QnpuState *s = opaque;
    unsigned offset = link_capabilities_offset(s);

    s->link_capabilities = pci_get_word(PCI_DEVICE(s)->config + offset);
    pci_set_word(PCI_DEVICE(s)->cmask + offset, 0);
    return 0;
}

/* The bottom half acts on what is pending when the VM resumes. */
static int qnpu_post_load(void *opaque, int version_id)
{
    QnpuState *s = opaque;

    pci_set_word(PCI_DEVICE(s)->config + link_capabilities_offset(s),
                 s->link_capabilities);
    s->pending_vectors = s->saved.pending_vectors;
    s->pending_errors = s->saved.pending_errors;
    s->wants_gone = s->saved.wants_gone;
    qnpu_park(s, QNPU_PARK_GONE, s->saved.gone);
    qnpu_bars_update(s);
    qnpu_follow_power_state(s);
    return 0;
}

const VMStateDescription qnpu_vmstate = {
    .name = TYPE_QNPU,
    .version_id = 1,
    .minimum_version_id = 1,
    .pre_save = qnpu_pre_save,
    .pre_load = qnpu_pre_load,
    .post_load = qnpu_post_load,
    .fields =
        (const VMStateField[]){
            /* First, as it explains a mismatch better than config space. */
            { .name = "chip", .info = &chip_info, .flags = VMS_SINGLE },
            VMSTATE_PCI_DEVICE(parent_obj, QnpuState),
            VMSTATE_MSIX(parent_obj, QnpuState),
            VMSTATE_STRUCT(parent_obj.exp.aer_log, QnpuState, 0,
                           vmstate_pcie_aer_log, PCIEAERLog),
            VMSTATE_UINT32(saved.pending_vectors, QnpuState),
            VMSTATE_UINT32(saved.pending_errors, QnpuState),
            VMSTATE_BOOL(saved.wants_gone, QnpuState),
            VMSTATE_BOOL(saved.gone, QnpuState),
            VMSTATE_END_OF_LIST(),
        },
};

bool qnpu_migration_init(QnpuState *s, Error **errp)
{
    if (s->nodes.count <= 1) {
        return true;
    }
    error_setg(&s->migration_blocker,
               "%s has links to other nodes, which would not wait for it",
               s->id);
    return migrate_add_blocker(&s->migration_blocker, errp) == 0;
}

void qnpu_migration_exit(QnpuState *s)
{
    migrate_del_blocker(&s->migration_blocker);
}
