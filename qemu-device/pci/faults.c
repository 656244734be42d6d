/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Fault injection: the properties that arm the chip's faults, and the faults
 * that must be emulated at the PCI level.
 *
 *     qom-set PATH inject NAME[,job=N|,rate=P[,seed=S]][,value=V]
 *     qom-set PATH clear-fault NAME|all
 *     qom-get PATH faults
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "hw/pci/pcie_aer.h"
#include "hw/pci/pcie_regs.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/main-loop.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "device.h"
#include "trace.h"

void qnpu_faults_post(QnpuState *s, enum qnpu_fault fault, bool active)
{
    if (fault == QNPU_FAULT_ALL_ONES) {
        qatomic_set(&s->wants_gone, active);
    } else if (active) {
        qatomic_or(&s->pending_errors, BIT(fault));
    }
    qemu_bh_schedule(s->bh);
}

static void set_gone(QnpuState *s, bool gone)
{
    if (gone == !!(s->parked & QNPU_PARK_GONE)) {
        return;
    }
    trace_qnpu_gone(s->id, gone);
    if (!gone) {
        /* The guest has reused the memory and vectors that we still hold. */
        qnpu_reset_chip(s);
        msix_reset(PCI_DEVICE(s));
    }
    qnpu_park(s, QNPU_PARK_GONE, gone);
    qnpu_bars_update(s);
}

static void report_error(QnpuState *s, uint32_t status, uint16_t flags)
{
    PCIEAERErr error = {
        .status = status,
        .source_id = pci_requester_id(PCI_DEVICE(s)),
        .flags = flags,
    };

    trace_qnpu_pcie_error(s->id, status, flags);
    pcie_aer_inject_error(PCI_DEVICE(s), &error);
}

void qnpu_faults_act(QnpuState *s)
{
    unsigned errors = qatomic_xchg(&s->pending_errors, 0);

    set_gone(s, qatomic_read(&s->wants_gone));
    if (s->parked & QNPU_PARK_GONE) {
        return;
    }
    /* These are the default severities, which the guest may change. */
    if (errors & BIT(QNPU_FAULT_PCIE_CORRECTABLE)) {
        report_error(s, PCI_ERR_COR_BAD_TLP, PCIE_AER_ERR_IS_CORRECTABLE);
    }
    if (errors & BIT(QNPU_FAULT_PCIE_NONFATAL)) {
        report_error(s, PCI_ERR_UNC_COMP_TIME, 0);
    }
    if (errors & BIT(QNPU_FAULT_PCIE_FATAL)) {
        report_error(s, PCI_ERR_UNC_DLP, 0);
    }
}

static bool has_chip(QnpuState *s, Error **errp)
{
    if (!s->chip) {
        error_setg(errp, "the device is not plugged in");
    }
    return s->chip;
}

bool qnpu_faults_inject(QnpuState *s, const char *text, Error **errp)
{
    struct qnpu_message why;

    trace_qnpu_inject(s->id, text);
    if (!qnpu_chip_inject(s->chip, text, &why)) {
        error_setg(errp, "%s", why.text);
        return false;
    }
    return true;
}

static void set_inject(Object *obj, const char *text, Error **errp)
{
    QnpuState *s = QNPU(obj);

    if (!s->chip) {
        g_free(s->first_fault);
        s->first_fault = g_strdup(text);
    } else if (qnpu_faults_inject(s, text, errp)) {
        qnpu_faults_act(s);
    }
}

static void set_clear_fault(Object *obj, const char *name, Error **errp)
{
    QnpuState *s = QNPU(obj);
    struct qnpu_message why;

    if (!has_chip(s, errp)) {
        return;
    }
    if (!qnpu_chip_clear_fault(s->chip, name, &why)) {
        error_setg(errp, "%s", why.text);
        return;
    }
    qnpu_faults_act(s);
}

static void get_faults(Object *obj, Visitor *v, const char *name, void *opaque,
                       Error **errp)
{
    QnpuState *s = QNPU(obj);
    g_autoptr(QList) list = qlist_new();
    QObject *value = QOBJECT(list);

    if (!has_chip(s, errp)) {
        return;
    }
    for (int i = 0; i < QNPU_FAULT_END; i++) {
        struct qnpu_fault_status status = qnpu_chip_fault_status(s->chip, i);
        QDict *entry = qdict_new();

        qdict_put_str(entry, "name", status.name);
        qdict_put_str(entry, "description", status.description);
        qdict_put_bool(entry, "armed", status.armed);
        qdict_put_bool(entry, "active", status.active);
        qdict_put_int(entry, "fired", status.fired);
        qlist_append(list, entry);
    }
    visit_type_any(v, name, &value, errp);
}

void qnpu_faults_add_properties(ObjectClass *klass)
{
    object_class_property_add_str(klass, "inject", NULL, set_inject);
    object_class_property_set_description(
        klass, "inject",
        "arm a fault: NAME[,job=N|,rate=P[,seed=S]][,value=V]");
    object_class_property_add_str(klass, "clear-fault", NULL, set_clear_fault);
    object_class_property_set_description(klass, "clear-fault",
                                          "end a fault by its name, or 'all'");
    object_class_property_add(klass, "faults", "any", get_faults, NULL, NULL,
                              NULL);
    object_class_property_set_description(klass, "faults",
                                          "each fault and its state");
}
