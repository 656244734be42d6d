/* SPDX-License-Identifier: MIT */
/* DRM_IOCTL_QNPU_VM_BIND. */
#include "client.h"

#define MAP(...) \
    ((struct drm_qnpu_bind_op){ .type = DRM_QNPU_BIND_MAP, __VA_ARGS__ })
#define UNMAP(...) \
    ((struct drm_qnpu_bind_op){ .type = DRM_QNPU_BIND_UNMAP, __VA_ARGS__ })

/* The first word of each page is @tag plus the page's number. */
static uint32_t tagged_bo(int fd, unsigned pages, uint32_t flags, uint64_t tag)
{
    uint32_t handle = new_bo(fd, pages * PAGE, flags);
    uint64_t *words = map_bo(fd, handle, pages * PAGE);

    for (unsigned i = 0; i < pages; i++) {
        words[i * PAGE / 8] = tag + i;
    }
    munmap(words, pages * PAGE);
    return handle;
}

TEST(part_of_a_buffer_can_be_bound_at_several_addresses)
{
    struct client *c = client_new();
    uint32_t handle = tagged_bo(c->fd, 4, HOST, 100);

    assert_ok(bind_op(c->fd, MAP(.handle = handle, .offset = 2 * PAGE,
                                 .va = FREE_VA, .size = PAGE)));
    assert_int_equal(chip_reads(c, FREE_VA), 102);
    assert_ok(run_store(c, FREE_VA, 7));
    assert_int_equal(chip_reads(c, bind_bo(c, handle, 4 * PAGE, 0) + 2 * PAGE),
                     7);
    assert_unmapped(c, FREE_VA + PAGE);
    assert_unmapped(c, FREE_VA - 8);
}

TEST(both_ends_of_the_address_space_can_be_bound_and_no_more)
{
    struct client *c = client_new();
    struct drm_qnpu_device_info info = device_info(c->fd);
    uint32_t handle = tagged_bo(c->fd, 2, HBM, 100);

    assert_ok(vm_map(c->fd, handle, info.va_start, PAGE, 0));
    assert_ok(vm_map(c->fd, handle, info.va_end - PAGE, PAGE, 0));
    assert_int_equal(chip_reads(c, info.va_start), 100);
    assert_int_equal(chip_reads(c, info.va_end - PAGE), 100);
    assert_errno(vm_map(c->fd, handle, info.va_start - PAGE, PAGE, 0), EINVAL);
    assert_errno(vm_map(c->fd, handle, info.va_end - PAGE, 2 * PAGE, 0),
                 EINVAL);
    assert_errno(vm_map(c->fd, handle, QNPU_SRAM_BASE, PAGE, 0), EINVAL);
    assert_errno(vm_unmap(c->fd, info.va_end, PAGE), EINVAL);
}

TEST(an_unmapped_address_faults_though_the_chip_just_used_it)
{
    struct client *c = client_new();
    struct buffer b = new_buffer(c, PAGE, HBM);

    assert_ok(run_store(c, b.va, 1));
    assert_ok(vm_unmap(c->fd, b.va, PAGE));
    assert_errno(run_store(c, b.va, 2), EIO);
    assert_int_equal(b.words[0], 1);
}

TEST(unmapping_never_waits_for_a_job_and_ends_its_accesses)
{
    struct client *c = client_new();
    struct buffer b = new_buffer(c, PAGE, HOST);
    struct packets p = { 0 };
    uint32_t loop = begin_loop(&p, 1ULL << 60), fence;
    uint64_t last;

    emit_store_round(&p, b.va);
    end_loop(&p, loop);
    fence = submit(c, c->stream, DMA, &p, 0);
    assert_eventually(b.words[0]);
    assert_ok(vm_unmap(c->fd, b.va, PAGE));
    last = b.words[0];
    assert_errno(finish(c, fence), EIO);
    assert_int_equal(b.words[0], last);
    assert_ended(c, DRM_QNPU_STREAM_FAULTED, QNPU_ERROR_UNMAPPED);
}

TEST(a_hole_in_a_huge_page_keeps_its_neighbours)
{
    struct client *c = client_new();
    struct buffer b = new_buffer(c, 4 * MIB, HBM);
    uint64_t hole = b.va + 3 * MIB;

    b.words[3 * MIB / 8 - 1] = 1;
    b.words[(3 * MIB + PAGE) / 8] = 2;
    assert_int_equal(chip_reads(c, hole), 0);
    assert_ok(vm_unmap(c->fd, hole, PAGE));
    assert_int_equal(chip_reads(c, hole - 8), 1);
    assert_int_equal(chip_reads(c, hole + PAGE), 2);
    assert_unmapped(c, hole);
}

TEST(a_running_job_never_sees_a_gap_while_its_neighbour_is_rebound)
{
    struct client *c = client_new();
    struct buffer b = new_buffer(c, 4 * MIB, HBM);
    struct packets p = { 0 };
    uint32_t loop = begin_loop(&p, 1ULL << 60), fence;

    emit_store_round(&p, b.va);
    end_loop(&p, loop);
    fence = submit(c, c->stream, DMA, &p, 0);
    assert_eventually(b.words[0]);
    for (int i = 0; i < 10; i++) {
        assert_ok(vm_unmap(c->fd, b.va + PAGE, PAGE));
        assert_ok(vm_map(c->fd, c->data.handle, b.va + 2 * PAGE, PAGE, 0));
    }
    assert_true(is_pending(c, fence));
}

TEST(a_mapping_keeps_its_buffer_alive)
{
    struct client *c = client_new();
    uint32_t handle = tagged_bo(c->fd, 2, HBM, 100);
    uint64_t va = bind_bo(c, handle, 2 * PAGE, 0);

    assert_ok(bo_close(c->fd, handle));
    assert_ok(vm_unmap(c->fd, va, PAGE));
    assert_int_equal(chip_reads(c, va + PAGE), 101);
    assert_int_equal(memory_info(c->fd).hbm_used, 2 * PAGE);
    assert_ok(vm_unmap(c->fd, va - MIB, 2 * MIB));
    assert_eventually(memory_info(c->fd).hbm_used == 0);
}

TEST(a_read_only_mapping_can_be_read_and_not_written)
{
    struct client *c = client_new();

    for (uint32_t flags = HBM; flags <= HOST; flags++) {
        uint64_t va = bind_bo(c, tagged_bo(c->fd, 3, flags, 100), 3 * PAGE,
                              DRM_QNPU_BIND_READ_ONLY);

        /* The rest of a mapping that was split is still read-only. */
        assert_ok(vm_unmap(c->fd, va + PAGE, PAGE));
        va += 2 * PAGE;
        assert_errno(run_store(c, va, 1), EIO);
        assert_int_equal(
            assert_ended(c, DRM_QNPU_STREAM_FAULTED, QNPU_ERROR_READ_ONLY)
                .address,
            va);
        assert_int_equal(chip_reads(c, va), 102);
    }
}

TEST(random_maps_and_unmaps_agree_with_a_model)
{
    enum {
        PAGES = 24
    };
    /* The range straddles a border between tables of every level. */
    uint64_t base = FREE_VA - PAGES / 2 * PAGE, model[PAGES] = { 0 }, seed = 3;
    struct client *c = client_new();
    uint32_t handles[] = { tagged_bo(c->fd, PAGES, HBM, 100),
                           tagged_bo(c->fd, PAGES, HOST, 200) };

    for (int round = 0; round < 60; round++) {
        unsigned first = random_below(&seed, PAGES);
        unsigned count = 1 + random_below(&seed, PAGES - first);
        unsigned from = random_below(&seed, PAGES - count + 1);
        unsigned which = random_below(&seed, 3);
        struct drm_qnpu_bind_op op =
            UNMAP(.va = base + first * PAGE, .size = count * PAGE);

        if (which) {
            op.type = DRM_QNPU_BIND_MAP;
            op.handle = handles[which - 1];
            op.offset = from * PAGE;
        }
        assert_ok(bind_op(c->fd, op));
        for (unsigned i = 0; i < count; i++) {
            model[first + i] = which ? 100 * which + from + i : 0;
        }
        for (unsigned i = round % 12; i < PAGES; i += 12) {
            if (model[i]) {
                assert_int_equal(chip_reads(c, base + i * PAGE), model[i]);
            } else {
                assert_unmapped(c, base + i * PAGE);
            }
        }
    }
}

TEST(operations_are_done_in_order_up_to_the_first_bad_one)
{
    struct client *c = client_new();
    uint32_t handle = tagged_bo(c->fd, 2, HBM, 100);
    struct drm_qnpu_bind_op ops[] = {
        MAP(.handle = handle, .va = FREE_VA, .size = 2 * PAGE),
        UNMAP(.va = FREE_VA, .size = PAGE),
        MAP(.handle = handle, .va = FREE_VA + 1, .size = PAGE),
        UNMAP(.va = FREE_VA + PAGE, .size = PAGE),
    };
    struct drm_qnpu_vm_bind arg = { .ops = ARRAY_OF(ops, 4) };

    assert_errno(call(c->fd, DRM_IOCTL_QNPU_VM_BIND, &arg), EINVAL);
    assert_int_equal(arg.done, 2);
    assert_int_equal(chip_reads(c, FREE_VA + PAGE), 101);
    assert_unmapped(c, FREE_VA);
}

TEST(invalid_operations_are_refused_and_change_nothing)
{
    struct client *c = client_new();
    uint32_t h = tagged_bo(c->fd, 2, HBM, 100);
    uint64_t va = bind_bo(c, h, 2 * PAGE, 0);
    const struct drm_qnpu_bind_op ops[] = {
        { .type = DRM_QNPU_BIND_UNMAP + 1, .va = va, .size = PAGE },
        MAP(.handle = h, .va = va, .size = PAGE, .flags = 2),
        MAP(.handle = h, .va = va, .size = PAGE, .flags = 1U << 31),
        MAP(.handle = h, .va = va, .size = PAGE, .pad = 1),
        MAP(.handle = h, .va = va, .size = 0),
        MAP(.handle = h, .va = va, .size = PAGE - 1),
        MAP(.handle = h, .va = va + 8, .size = PAGE),
        MAP(.handle = h, .va = va, .size = PAGE, .offset = 8),
        MAP(.handle = h, .va = va, .size = 3 * PAGE),
        MAP(.handle = h, .va = va, .size = PAGE, .offset = 2 * PAGE),
        MAP(.handle = h, .va = va, .size = 2 * PAGE, .offset = -PAGE),
        MAP(.handle = h, .va = va, .size = PAGE, .offset = 4 * GIB),
        MAP(.handle = h, .va = va, .size = 4 * GIB + PAGE),
        MAP(.handle = h, .va = va, .size = -PAGE, .offset = PAGE),
        MAP(.handle = h, .va = -PAGE, .size = 2 * PAGE),
        MAP(.handle = h, .va = va + (1ULL << QNPU_VA_BITS), .size = PAGE),
        UNMAP(.va = va, .size = PAGE, .handle = h),
        UNMAP(.va = va, .size = PAGE, .flags = DRM_QNPU_BIND_READ_ONLY),
        UNMAP(.va = va, .size = PAGE, .offset = PAGE),
        UNMAP(.va = va, .size = PAGE, .pad = 1),
        UNMAP(.va = va, .size = 0),
        UNMAP(.va = va + 8, .size = PAGE),
        UNMAP(.va = va, .size = -PAGE),
    };

    for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
        if (bind_op(c->fd, ops[i]) != EINVAL) {
            failf("operation %zu did not give EINVAL", i);
        }
    }
    assert_no_such_handle(vm_map(c->fd, NO_SUCH_HANDLE, va, PAGE, 0));
    assert_no_such_handle(vm_map(c->fd, 0, va, PAGE, 0));
    assert_errno(CALL(c->fd, VM_BIND, vm_bind, .flags = 1), EINVAL);
    assert_int_equal(chip_reads(c, va), 100);
}

TEST(array_elements_may_grow_by_zeros_only)
{
    struct client *c = client_new();
    struct {
        struct drm_qnpu_bind_op op;
        uint64_t later;
    } ops[2] = {
        { MAP(.handle = c->data.handle, .va = FREE_VA, .size = PAGE), 0 },
        { MAP(.handle = c->data.handle, .va = 2 * FREE_VA, .size = PAGE), 0 },
    };
    struct drm_qnpu_array array = ARRAY_OF(ops, 2);

    assert_ok(CALL(c->fd, VM_BIND, vm_bind, .ops = array));
    assert_ok(run_store(c, 2 * FREE_VA, 1));
    ops[1].later = 1ULL << 63;
    assert_errno(CALL(c->fd, VM_BIND, vm_bind, .ops = array), E2BIG);

    array.stride = sizeof(ops[0].op) - 8;
    assert_errno(CALL(c->fd, VM_BIND, vm_bind, .ops = array), EINVAL);
    array = ARRAY_OF(ops, DRM_QNPU_ARRAY_MAX + 1);
    assert_either(CALL(c->fd, VM_BIND, vm_bind, .ops = array), EINVAL, E2BIG);
    array = (struct drm_qnpu_array){ sizeof(ops[0]), 1, 8 };
    assert_errno(CALL(c->fd, VM_BIND, vm_bind, .ops = array), EFAULT);
}

SLOW_TEST(the_longest_array_binds_in_one_call)
{
    static struct drm_qnpu_bind_op ops[DRM_QNPU_ARRAY_MAX];
    struct client *c = client_new();
    struct drm_qnpu_vm_bind arg = { .ops = ARRAY_OF(ops, ARRAY_SIZE(ops)) };
    uint32_t handle = tagged_bo(c->fd, 2, HBM, 100);

    for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
        ops[i] = MAP(.handle = handle, .offset = i % 2 * PAGE,
                     .va = FREE_VA + 2 * i * PAGE, .size = PAGE);
    }
    assert_ok(call(c->fd, DRM_IOCTL_QNPU_VM_BIND, &arg));
    assert_int_equal(arg.done, ARRAY_SIZE(ops));
    assert_int_equal(chip_reads(c, ops[arg.done - 1].va), 101);
}
