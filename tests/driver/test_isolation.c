/* SPDX-License-Identifier: MIT */
/* One process can neither read nor disturb another's work. */
#include "client.h"
#include "qnpu/tpc.h"

#define SECRET 0x5ec2e7

TEST(the_same_address_is_each_files_own_memory)
{
    struct client *a = client_new(), *b = client_new();
    struct buffer ours = new_buffer(a, PAGE, HBM);
    struct buffer theirs = new_buffer(b, PAGE, HBM);

    assert_int_equal(ours.va, theirs.va);
    assert_ok(run_store(a, ours.va, 1));
    assert_ok(run_store(b, theirs.va, 2));
    assert_int_equal(chip_reads(a, ours.va), 1);
    assert_int_equal(theirs.words[0], 2);
}

TEST(another_process_reaches_no_address_handle_or_offset_of_ours)
{
    struct client *c = client_new();
    struct buffer secret = new_buffer(c, PAGE, HBM);
    struct drm_qnpu_stream_create user = { .flags = DRM_QNPU_STREAM_USER_MODE };
    uint64_t offset;
    pid_t pid;

    assert_ok(run_store(c, secret.va, SECRET));
    assert_ok(bo_offset(c->fd, secret.handle, &offset));
    assert_ok(call(c->fd, DRM_IOCTL_QNPU_STREAM_CREATE, &user));
    IN_CHILD(pid) {
        uint64_t offsets[] = { offset, user.ring_offset, user.doorbell_offset };
        struct client *thief;
        int fd = open_device();

        assert_no_such_handle(vm_map(fd, secret.handle, FREE_VA, PAGE, 0));
        assert_no_such_handle(stream_destroy(fd, c->stream));
        for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
            assert_ptr_equal(
                mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, offsets[i]),
                MAP_FAILED);
        }
        thief = client_new();
        assert_unmapped(thief, secret.va);
    }
    join(pid);
    assert_int_equal(chip_reads(c, secret.va), SECRET);
}

TEST(a_context_that_is_used_again_remembers_no_address)
{
    struct client *c = client_new(), *keeper = client_new();
    uint32_t handle = new_bo(c->fd, PAGE, HBM), kept;
    int dmabuf;

    /* The page stays allocated, so only the chip's TLB is in question. */
    assert_ok(bo_export(c->fd, handle, DRM_RDWR, &dmabuf));
    assert_ok(bo_import(keeper->fd, dmabuf, &kept));
    assert_ok(vm_map(c->fd, handle, FREE_VA, PAGE, 0));
    assert_ok(run_store(c, FREE_VA, SECRET));
    client_free(c);
    assert_unmapped(client_new(), FREE_VA);
}

TEST(streams_do_not_share_sram)
{
    struct client *c = client_new();

    c->stream = new_stream_with(c, DRM_QNPU_PRIORITY_NORMAL, PAGE);
    assert_ok(run_store(c, QNPU_SRAM_BASE, SECRET));
    c->stream = new_stream_with(c, DRM_QNPU_PRIORITY_NORMAL, PAGE);
    assert_int_equal(chip_reads(c, QNPU_SRAM_BASE), 0);
}

#define LUI(rd, value) ((value) | (rd) << 7 | 0x37)
#define TILE(kind, rd, rs1, rs2) \
    ((rs2) << 20 | (rs1) << 15 | (kind) << 12 | (rd) << 7 | QNPU_TILE_OPCODE)
#define RET 0x00008067
#define LANES 4096

/*
 * Moves the client's data into the TPC's local memory, or out of it, or both.
 */
static void move_tile(struct client *c, bool load, bool store)
{
    enum {
        T0 = 5,
        T1,
        T2
    };
    const uint32_t code[] = {
        LUI(T0, QNPU_TPC_LOCAL_BASE),
        LUI(T1, LANES),
        /* The coordinates are the zeros of the image's second page. */
        LUI(T2, QNPU_TPC_IMAGE_BASE + PAGE),
        TILE(QNPU_TILE_LENGTH, 0, T1, 0),
        load ? TILE(QNPU_TILE_LOAD, T0, 0, T2) : LUI(0, 0),
        store ? TILE(QNPU_TILE_STORE, T0, 0, T2) : LUI(0, 0),
        RET,
    };
    struct buffer image = new_buffer(c, 2 * PAGE, HOST);
    struct packets p = { 0 };

    memcpy((void *)image.words, code, sizeof(code));
    emit_launch(&p, image.va, image.size, c->data.va, LANES);
    assert_ok(run(c, QNPU_ENGINE_TPC, &p));
}

TEST(the_next_process_finds_zeros_in_hbm_sram_and_tpc_memory)
{
    const uint64_t size = 256 * KIB;
    struct client *c;
    struct buffer hbm;
    pid_t pid;

    IN_CHILD(pid) {
        c = client_new();
        c->stream = new_stream_with(c, DRM_QNPU_PRIORITY_NORMAL, size);
        assert_ok(run_fill(c, new_buffer(c, size, HBM).va, SECRET, size));
        assert_ok(run_fill(c, QNPU_SRAM_BASE, SECRET, size));
        assert_ok(run_fill(c, c->data.va, SECRET, 4 * LANES));
        move_tile(c, true, true);
        assert_filled(c->data.words, SECRET, 4 * LANES);
    }
    join(pid);

    c = client_new();
    assert_eventually(memory_info(c->fd).hbm_used == 0);
    c->stream = new_stream_with(c, DRM_QNPU_PRIORITY_NORMAL, size);
    hbm = new_buffer(c, size, HBM);
    assert_filled(hbm.words, 0, size);
    assert_ok(run_copy(c, hbm.va, QNPU_SRAM_BASE, size));
    assert_filled(hbm.words, 0, size);
    assert_ok(run_fill(c, c->data.va, 1, 4 * LANES));
    move_tile(c, false, true);
    assert_filled(c->data.words, 0, 4 * LANES);
}
