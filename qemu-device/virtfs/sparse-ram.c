/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Leaves the pages that a guest has never touched out of its migration:
 *
 *     -object memory-backend-memfd,id=ram,share=on,size=4G
 *     -device qnpu-sparse-ram,memdev=ram
 *
 * virtiofs needs shared memory, which has no zero page. QEMU would allocate all
 * of the guest's RAM just to find that it is zero, once to save and once to
 * load. The destination's memory must be new, so that what is left out is zero.
 */

#include "qemu/osdep.h"
#include "hw/pci/pci.h"
#include "migration/misc.h"
#include "qapi/error.h"
#include "qemu/module.h"
#include "system/hostmem.h"
#include "../pci/compat.h"

#define TYPE_QNPU_SPARSE_RAM "qnpu-sparse-ram"
OBJECT_DECLARE_SIMPLE_TYPE(QnpuSparseRam, QNPU_SPARSE_RAM)

struct QnpuSparseRam {
    DeviceState parent_obj;

    HostMemoryBackend *memdev;
    NotifierWithReturn precopy;
};

/* A hole that is written after this is marked dirty again by the next sync. */
static int skip_holes(NotifierWithReturn *notifier, void *opaque, Error **errp)
{
    QnpuSparseRam *s = container_of(notifier, QnpuSparseRam, precopy);
    MemoryRegion *ram = host_memory_backend_get_memory(s->memdev);
    char *base = memory_region_get_ram_ptr(ram);
    off_t size = memory_region_size(ram), hole, data = 0;
    const PrecopyNotifyData *event = opaque;
    int fd = memory_region_get_fd(ram);

    if (event->reason != PRECOPY_NOTIFY_AFTER_BITMAP_SYNC) {
        return 0;
    }
    while ((hole = lseek(fd, data, SEEK_HOLE)) >= 0 && hole < size) {
        data = lseek(fd, hole, SEEK_DATA);
        if (data < 0 && errno != ENXIO) {
            break;
        }
        data = data < 0 ? size : data;
        qemu_guest_free_page_hint(base + hole, data - hole);
    }
    return 0;
}

static void sparse_ram_realize(DeviceState *dev, Error **errp)
{
    QnpuSparseRam *s = QNPU_SPARSE_RAM(dev);

    if (!s->memdev || !s->memdev->share ||
        !object_dynamic_cast(OBJECT(s->memdev), TYPE_MEMORY_BACKEND_MEMFD)) {
        error_setg(errp, "'memdev' must be a shared memory-backend-memfd");
        return;
    }
    s->precopy.notify = skip_holes;
    precopy_add_notifier(&s->precopy);
}

static void sparse_ram_unrealize(DeviceState *dev)
{
    precopy_remove_notifier(&QNPU_SPARSE_RAM(dev)->precopy);
}

static void sparse_ram_class_init(ObjectClass *klass, QnpuClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->realize = sparse_ram_realize;
    dc->unrealize = sparse_ram_unrealize;
    dc->hotpluggable = false;
    dc->desc = "leaves untouched shared memory out of a migration";
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    object_class_property_add_link(
        klass, "memdev", TYPE_MEMORY_BACKEND, offsetof(QnpuSparseRam, memdev),
        object_property_allow_set_link, OBJ_PROP_LINK_STRONG);
}

static const TypeInfo sparse_ram_types[] = {
    {
        .name = TYPE_QNPU_SPARSE_RAM,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(QnpuSparseRam),
        .class_init = sparse_ram_class_init,
    },
};

DEFINE_TYPES(sparse_ram_types)
