/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The state that the parts of the qnpu PCI device share. */
#ifndef HW_QNPU_DEVICE_H
#define HW_QNPU_DEVICE_H

#include "hw/pci/pci_device.h"
#include "qom/object.h"
#include "system/runstate.h"
#include "../chip/chip.h"
#include "../chip/inject.h"
#include "../chip/sparse.h"
#include "../fabric/fabric.h"
#include "dma.h"
#include "ones.h"
#include "peers.h"

#define TYPE_QNPU "qnpu"
OBJECT_DECLARE_SIMPLE_TYPE(QnpuState, QNPU)

/* The hardware parameters, then the settings that are not part of a profile. */
enum {
    QNPU_SETTING_THREADS = QNPU_FIGURE_END,
    QNPU_SETTING_HOST_MEMORY,
    QNPU_SETTING_SIMD,
    QNPU_SETTING_CHECK,
    QNPU_SETTING_PROFILE,
    QNPU_SETTING_NODES,
    QNPU_SETTING_LINK_MTU,
    QNPU_SETTING_COUNT
};

/* Why the chip's threads are parked. */
typedef enum QnpuParkReason {
    QNPU_PARK_VM_STOPPED = 1 << 0,
    QNPU_PARK_D3 = 1 << 1,
    QNPU_PARK_GONE = 1 << 2,
} QnpuParkReason;

/* A flag in pending_vectors: clear the MSI-X pending bits first. */
#define QNPU_PENDING_WIPE BIT(31)

typedef struct QnpuBar {
    MemoryRegion window;
    MemoryRegion content;
    /* Covers the window while the device is gone from the bus. */
    MemoryRegion all_ones;
} QnpuBar;

/* Migrated copies of the pending state, so @bh never sees a partial load. */
typedef struct QnpuSaved {
    uint32_t pending_vectors;
    uint32_t pending_errors;
    bool wants_gone;
    bool gone;
} QnpuSaved;

/* The BQL protects all mutable fields, unless noted. */
struct QnpuState {
    PCIDevice parent_obj;

    /* The properties as the user wrote them, or NULL. */
    char *settings[QNPU_SETTING_COUNT];
    char *first_fault;
    struct qnpu_config config;
    struct qnpu_nodes nodes;
    /* The device's name in trace events. */
    char *id;

    QnpuBar regs;
    QnpuBar doorbells;
    QnpuBar hbm;
    /* These three outlive unplug, until no other thread has them mapped. */
    struct qnpu_sparse hbm_memory;
    QnpuOnes hbm_ones;
    QnpuPeers peers;

    /* NULL unless the device is realized. */
    struct qnpu_chip *chip;
    struct qnpu_plug *plug;
    QnpuDma *dma;
    /* A mask of QnpuParkReason. */
    unsigned parked;

    /* Atomic: masks of vectors and faults that chip threads post for @bh. */
    unsigned pending_vectors;
    unsigned pending_errors;
    bool wants_gone;
    QEMUBH *bh;

    VMChangeStateEntry *vm_state;
    Error *migration_blocker;
    QnpuSaved saved;
    /* The low half of Link Capabilities, preserved across a load. */
    uint16_t link_capabilities;
};

/* bars.c */
bool qnpu_bars_init(QnpuState *s, Error **errp);
void qnpu_bars_exit(QnpuState *s);
/* Covers the BARs with all-ones while QNPU_PARK_GONE is set. */
void qnpu_bars_update(QnpuState *s);

/* device.c */
void qnpu_park(QnpuState *s, QnpuParkReason reason, bool park);
void qnpu_follow_power_state(QnpuState *s);
void qnpu_reset_chip(QnpuState *s);
/* Clears the MSI-X pending bits if the chip has been wiped since last time. */
void qnpu_follow_wipe(QnpuState *s);

/* faults.c. Any thread may post a fault; applying it needs the BQL. */
void qnpu_faults_add_properties(ObjectClass *klass);
bool qnpu_faults_inject(QnpuState *s, const char *text, Error **errp);
void qnpu_faults_post(QnpuState *s, enum qnpu_fault fault, bool active);
void qnpu_faults_act(QnpuState *s);

/* host.c */
bool qnpu_host_start_chip(QnpuState *s, Error **errp);
void qnpu_host_stop_chip(QnpuState *s);

/* migration.c */
extern const VMStateDescription qnpu_vmstate;
bool qnpu_migration_init(QnpuState *s, Error **errp);
void qnpu_migration_exit(QnpuState *s);

/* properties.c */
void qnpu_properties_add(ObjectClass *klass);
bool qnpu_properties_apply(QnpuState *s, Error **errp);

#endif
