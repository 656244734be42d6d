/* SPDX-License-Identifier: MIT */
/* The device behind an IOMMU, and bound to vfio-pci. */
#include <libgen.h>
#include <limits.h>
#include <linux/vfio.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "client.h"
#include "qnpu/regs.h"

TEST_IN(TIER_IOMMU, bus_addresses_that_are_used_again_lead_to_the_new_pages)
{
    struct client *c = client_new();

    /* DMA-FQ is a kind of DMA: the addresses are translated. */
    assert_contains(read_text(SYSFS "iommu_group/type"), "DMA");
    for (uint32_t i = 1; i <= 40; i++) {
        struct buffer b = new_buffer(c, 16 * PAGE, HOST);

        assert_ok(run_fill(c, b.va, i, b.size));
        assert_filled(b.words, i, b.size);
        munmap((void *)b.words, b.size);
        assert_ok(vm_unmap(c->fd, b.va, b.size));
        assert_ok(bo_close(c->fd, b.handle));
        assert_ok(stream_destroy(c->fd, c->stream));
        c->stream = new_stream(c);
    }
}

TEST_IN(TIER_IOMMU, a_copy_bigger_than_the_translation_cache_is_right)
{
    struct client *c = client_new();
    struct buffer b = new_buffer(c, 132 * MIB, HOST);

    assert_ok(run_fill(c, b.va, 1, 128 * MIB));
    assert_ok(run_fill(c, b.va + 128 * MIB, 2, 4 * MIB));
    assert_ok(run_store(c, b.va, 3));
    assert_int_equal(b.words[0], 3);
    for (uint64_t at = MIB; at < b.size; at += MIB) {
        assert_filled(b.words + at / 8, at < 128 * MIB ? 1 : 2, 64);
    }
}

static int open_vfio_device(void)
{
    const char *address = pci_address(options.device);
    int container = open("/dev/vfio/vfio", O_RDWR), group, device;
    char path[PATH_MAX], link[PATH_MAX] = "";

    snprintf(path, sizeof(path), SYSFS "iommu_group", address);
    assert_true(readlink(path, link, sizeof(link) - 1) > 0);
    snprintf(path, sizeof(path), "/dev/vfio/%s", basename(link));
    group = open(path, O_RDWR);
    assert_int_equal(ioctl(group, VFIO_GROUP_SET_CONTAINER, &container), 0);
    assert_int_equal(ioctl(container, VFIO_SET_IOMMU, VFIO_TYPE1_IOMMU), 0);
    device = ioctl(group, VFIO_GROUP_GET_DEVICE_FD, address);
    assert_true(device >= 0);
    return device;
}

static volatile uint32_t *map_bar(int device, unsigned bar)
{
    struct vfio_region_info info = { .argsz = sizeof(info), .index = bar };
    void *map;

    assert_int_equal(ioctl(device, VFIO_DEVICE_GET_REGION_INFO, &info), 0);
    map = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, device, info.offset);
    assert_ptr_not_equal(map, MAP_FAILED);
    return map;
}

TEST_IN(TIER_IOMMU, the_device_goes_to_vfio_pci_and_back_and_keeps_no_secret)
{
    struct client *c = client_new();
    pid_t pid;

    new_buffer(c, PAGE, HBM).words[0] = 0x5ec2e7;
    RUN("modprobe", "-a", "vfio-pci", "vfio_iommu_type1");
    unbind_driver();
    write_text(SYSFS "driver_override", "vfio-pci");
    write_text("/sys/bus/pci/drivers_probe", pci_address(options.device));
    IN_CHILD(pid) {
        int device = open_vfio_device();
        volatile uint32_t *regs = map_bar(device, QNPU_BAR_REGS);
        volatile uint32_t *hbm = map_bar(device, QNPU_BAR_HBM);

        assert_int_equal(regs[QNPU_REG_MAGIC / 4], QNPU_MAGIC);
        assert_filled(hbm, 0, PAGE);
        hbm[0] = 0x5ec2e7;
        regs[QNPU_REG_CONTROL / 4] = QNPU_CONTROL_BOOT;
        assert_eventually(regs[QNPU_REG_FW_STATE / 4] == QNPU_FW_READY);
    }
    join(pid);
    unbind_driver();
    write_text(SYSFS "driver_override", "\n");
    bind_driver();
    c = client_new();
    assert_filled(new_buffer(c, PAGE, HBM).words, 0, PAGE);
    assert_gemm_is_right(c);
}
