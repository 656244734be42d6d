/* SPDX-License-Identifier: MIT */
/* The device node, and DRM_IOCTL_QNPU_QUERY. */
#include "client.h"
#include "qnpu/regs.h"

TEST(the_node_names_its_driver_and_has_timelines_and_prime)
{
    char name[16] = "";
    struct drm_version version = { .name = name, .name_len = sizeof(name) };
    struct drm_get_cap timeline = { .capability = DRM_CAP_SYNCOBJ_TIMELINE };
    struct drm_get_cap prime = { .capability = DRM_CAP_PRIME };
    int fd = open_device();

    assert_ok(call(fd, DRM_IOCTL_VERSION, &version));
    assert_string_equal(name, "qnpu");
    assert_ok(call(fd, DRM_IOCTL_GET_CAP, &timeline));
    assert_int_equal(timeline.value, 1);
    assert_ok(call(fd, DRM_IOCTL_GET_CAP, &prime));
    assert_int_equal(prime.value, DRM_PRIME_CAP_IMPORT | DRM_PRIME_CAP_EXPORT);
}

TEST(the_device_describes_itself)
{
    int fd = open_device();
    struct drm_qnpu_device_info info = device_info(fd);

    assert_true(reads(SYSFS "profile", info.profile));
    assert_int_equal(info.firmware_version,
                     QNPU_FW_MAJOR << 16 | QNPU_FW_MINOR);
    assert_true(reads(SYSFS "firmware_version", "1.0"));
    assert_int_equal(info.job_budget_ms,
                     read_number(PARAMETERS "job_budget_ms"));
    assert_in_range(info.va_start, PAGE, 4 * GIB);
    assert_in_range(info.va_end, 2 * FREE_VA, QNPU_SRAM_BASE);
    assert_in_range(hw_param(fd, QNPU_FIGURE_STREAMS), 1, QNPU_MAX_STREAMS);
    assert_int_equal(memory_info(fd).hbm_total,
                     hw_param(fd, QNPU_FIGURE_HBM_SIZE));
}

TEST(a_null_pointer_asks_for_the_size)
{
    struct drm_qnpu_query arg = { .type = DRM_QNPU_QUERY_MEMORY };

    assert_ok(call(open_device(), DRM_IOCTL_QNPU_QUERY, &arg));
    assert_int_equal(arg.size, sizeof(struct drm_qnpu_memory_info));
}

TEST(an_answer_is_cut_or_extended_with_zeros_to_fit)
{
    size_t size = sizeof(struct drm_qnpu_memory_info);
    uint64_t room[16];
    struct drm_qnpu_query arg = { DRM_QNPU_QUERY_MEMORY, 8, POINTER(room) };
    int fd = open_device();

    memset(room, 0xff, sizeof(room));
    assert_ok(call(fd, DRM_IOCTL_QNPU_QUERY, &arg));
    assert_int_equal(arg.size, size);
    assert_int_equal(room[0], memory_info(fd).hbm_total);
    assert_int_equal(room[1], UINT64_MAX);

    assert_ok(query(fd, DRM_QNPU_QUERY_MEMORY, room, sizeof(room) - 8));
    for (size_t i = size / 8; i < ARRAY_SIZE(room) - 1; i++) {
        assert_int_equal(room[i], 0);
    }
    assert_int_equal(room[ARRAY_SIZE(room) - 1], UINT64_MAX);
}

TEST(unknown_queries_and_ioctls_and_bad_pointers_are_refused)
{
    struct drm_qnpu_query arg = { 0 };
    int fd = open_device();

    assert_errno(query(fd, DRM_QNPU_QUERY_MEMORY + 1, NULL, 0), EINVAL);
    assert_errno(query(fd, UINT32_MAX, NULL, 0), EINVAL);
    assert_errno(query(fd, DRM_QNPU_QUERY_DEVICE, (void *)8, 8), EFAULT);
    assert_errno(call(fd, DRM_IOCTL_QNPU_QUERY, NULL), EFAULT);
    assert_either(
        call(fd, DRM_IOWR(DRM_COMMAND_END - 1, struct drm_qnpu_query), &arg),
        EINVAL, ENOTTY);
}

TEST(a_job_moves_the_counters_of_its_own_chip_only)
{
    struct client *c = client_new(), *other = client_on(other_device());
    uint64_t ours = chip_counter(c->fd, QNPU_COUNTER_DMA_BYTES);
    uint64_t theirs = chip_counter(other->fd, QNPU_COUNTER_DMA_BYTES);

    assert_ok(run_copy(c, c->data.va, c->data.va + PAGE, 1000));
    assert_int_equal(chip_counter(c->fd, QNPU_COUNTER_DMA_BYTES), ours + 1000);
    assert_int_equal(chip_counter(other->fd, QNPU_COUNTER_DMA_BYTES), theirs);
}
