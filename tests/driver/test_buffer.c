/* SPDX-License-Identifier: MIT */
/* Creating and freeing buffers. */
#include "client.h"

static const uint32_t placements[] = { HBM, HOST };

TEST(a_size_is_rounded_up_to_whole_pages)
{
    int fd = open_device();

    for (size_t i = 0; i < ARRAY_SIZE(placements); i++) {
        struct drm_qnpu_bo_create arg = { PAGE + 1, placements[i], 0 };

        assert_ok(call(fd, DRM_IOCTL_QNPU_BO_CREATE, &arg));
        assert_int_equal(arg.size, 2 * PAGE);
        assert_int_not_equal(arg.handle, 0);
    }
}

TEST(a_new_buffer_holds_zeros_and_both_sides_see_the_same_bytes)
{
    struct client *c = client_new();

    for (size_t i = 0; i < ARRAY_SIZE(placements); i++) {
        struct buffer b = new_buffer(c, 64 * KIB, placements[i]);

        assert_filled(b.words, 0, b.size);
        b.words[b.size / 8 - 1] = 0x1122334455667788;
        assert_int_equal(chip_reads(c, b.va + b.size - 8), 0x1122334455667788);
        assert_ok(run_fill(c, b.va, 0xc0ffee, b.size));
        assert_filled(b.words, 0xc0ffee, b.size);
    }
}

TEST(only_hbm_buffers_count_as_used_hbm)
{
    int fd = open_device();
    struct drm_qnpu_memory_info before = memory_info(fd);
    uint32_t handle = new_bo(fd, 3 * MIB, HBM);

    new_bo(fd, MIB, HOST);
    assert_int_equal(memory_info(fd).hbm_used, before.hbm_used + 3 * MIB);
    assert_int_equal(memory_info(fd).hbm_available,
                     before.hbm_available - 3 * MIB);
    assert_ok(bo_close(fd, handle));
    assert_eventually(memory_info(fd).hbm_used == before.hbm_used);
    assert_int_equal(memory_info(fd).hbm_available, before.hbm_available);
}

TEST(no_size_and_unknown_flags_are_refused)
{
    int fd = open_device();
    uint32_t handle;

    assert_errno(bo_create(fd, 0, HBM, &handle), EINVAL);
    assert_errno(bo_create(fd, 0, HOST, &handle), EINVAL);
    for (int bit = 1; bit < 32; bit++) {
        assert_errno(bo_create(fd, PAGE, 1U << bit, &handle), EINVAL);
    }
}

TEST(sizes_near_the_top_do_not_wrap)
{
    const uint64_t sizes[] = { UINT64_MAX, -PAGE + 1, -PAGE, 1ULL << 63,
                               (1ULL << 44) + PAGE };
    int fd = open_device();
    uint32_t handle;

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        assert_either(bo_create(fd, sizes[i], HBM, &handle), ENOMEM, EINVAL);
        assert_either(bo_create(fd, sizes[i], HOST, &handle), ENOMEM, EINVAL);
    }
}

TEST(a_buffer_over_4_gib_is_whole)
{
    uint64_t size = 4 * GIB + 2 * PAGE;
    struct client *c = client_new();
    uint64_t va = bind_bo(c, new_bo(c->fd, size, HBM), size, 0);

    assert_int_equal(memory_info(c->fd).hbm_used, size);
    assert_ok(run_store(c, va + 4 * GIB + PAGE, 7));
    assert_int_equal(chip_reads(c, va + 4 * GIB + PAGE), 7);
    assert_int_equal(chip_reads(c, va + PAGE), 0);
    assert_unmapped(c, va + size);
}

TEST(available_memory_can_be_allocated_and_a_failure_leaves_no_handle)
{
    int fd = open_device();
    uint64_t available = memory_info(fd).hbm_available, offset;
    uint32_t all, handle;

    assert_errno(bo_create(fd, available + PAGE, HBM, &handle), ENOMEM);
    all = new_bo(fd, available, HBM);
    assert_errno(bo_create(fd, PAGE, HBM, &handle), ENOMEM);
    assert_no_such_handle(bo_offset(fd, all + 1, &offset));
    assert_no_such_handle(bo_close(fd, all + 1));
    assert_ok(bo_close(fd, all));
    assert_eventually(memory_info(fd).hbm_available == available);
    new_bo(fd, PAGE, HBM);
}

TEST(closing_the_file_frees_its_buffers)
{
    struct client *c = client_new();
    int fd = open_device();

    bind_bo(c, new_bo(c->fd, MIB, HBM), MIB, 0);
    new_bo(c->fd, MIB, HBM);
    assert_int_equal(memory_info(fd).hbm_used, 2 * MIB);
    client_free(c);
    assert_eventually(memory_info(fd).hbm_used == 0);
}
