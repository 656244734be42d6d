/* SPDX-License-Identifier: MIT */
/* Mapping buffers into a process. */
#include "client.h"

TEST(a_bad_handle_or_padding_gets_no_offset)
{
    int fd = open_device();
    uint32_t handle = new_bo(fd, PAGE, HBM);
    uint64_t offset;

    assert_no_such_handle(bo_offset(fd, 0, &offset));
    assert_no_such_handle(bo_offset(fd, NO_SUCH_HANDLE, &offset));
    assert_errno(CALL(fd, BO_MMAP_OFFSET, bo_mmap_offset, handle, 1, 0),
                 EINVAL);
}

TEST(a_mapping_may_be_shorter_than_its_buffer_but_not_longer)
{
    int fd = open_device();

    for (uint32_t flags = HBM; flags <= HOST; flags++) {
        uint32_t handle = new_bo(fd, 4 * PAGE, flags);
        char *room =
            mmap(NULL, 4 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        uint64_t offset;
        char *whole;
        void *map;

        assert_errno(bo_mmap(fd, handle, 5 * PAGE, READ_WRITE, &map), EINVAL);
        assert_ok(bo_offset(fd, handle, &offset));
        assert_ptr_equal(
            mmap(room, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, fd, offset),
            room);
        room[PAGE - 1] = 9;
        whole = map_bo(fd, handle, 4 * PAGE);
        assert_int_equal(whole[PAGE - 1], 9);

        /*
         * Check in this process: a child would not inherit a stray page-table
         * entry.
         */
        memset(whole, 0xff, 4 * PAGE);
        assert_filled(room + PAGE, 0, 3 * PAGE);
    }
}

TEST(the_rest_of_a_mapping_outlives_a_hole_in_it)
{
    struct client *c = client_new();

    for (uint32_t flags = HBM; flags <= HOST; flags++) {
        struct buffer b = new_buffer(c, 4 * PAGE, flags);

        for (uint64_t i = 0; i < 4; i++) {
            assert_ok(run_store(c, b.va + i * PAGE, 100 + i));
        }
        assert_int_equal(munmap((char *)b.words + PAGE, PAGE), 0);
        assert_int_equal(b.words[3 * PAGE / 8], 103);
        assert_int_equal(b.words[2 * PAGE / 8], 102);
        assert_int_equal(b.words[0], 100);
        assert_true(write_is_fatal(&b.words[PAGE / 8]));
    }
}

TEST(a_mapping_cannot_be_grown)
{
    int fd = open_device();

    for (uint32_t flags = HBM; flags <= HOST; flags++) {
        void *map = map_bo(fd, new_bo(fd, PAGE, flags), PAGE);

        assert_ptr_equal(mremap(map, PAGE, 2 * PAGE, MREMAP_MAYMOVE),
                         MAP_FAILED);
    }
}

TEST(a_private_mapping_is_refused)
{
    int fd = open_device();

    for (uint32_t flags = HBM; flags <= HOST; flags++) {
        uint64_t offset;

        assert_ok(bo_offset(fd, new_bo(fd, PAGE, flags), &offset));
        assert_ptr_equal(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, offset),
                         MAP_FAILED);
    }
}

TEST(a_forked_child_shares_the_pages)
{
    int fd = open_device();

    for (uint32_t flags = HBM; flags <= HOST; flags++) {
        volatile uint64_t *words =
            map_bo(fd, new_bo(fd, 2 * PAGE, flags), 2 * PAGE);
        pid_t pid;

        words[0] = 41;
        IN_CHILD(pid) {
            words[PAGE / 8] = words[0] + 1;
        }
        join(pid);
        assert_int_equal(words[PAGE / 8], 42);
    }
}

TEST(a_mapping_keeps_its_buffer_after_the_handle_and_the_file_close)
{
    int fd = open_device(), watcher = open_device();
    uint32_t handle = new_bo(fd, PAGE, HBM);
    volatile uint64_t *words = map_bo(fd, handle, PAGE);

    words[0] = 5;
    assert_ok(bo_close(fd, handle));
    close(fd);
    memset(map_bo(watcher, new_bo(watcher, PAGE, HBM), PAGE), 0xff, PAGE);
    assert_int_equal(words[0], 5);
    assert_int_equal(memory_info(watcher).hbm_used, 2 * PAGE);
    munmap((void *)words, PAGE);
    assert_eventually(memory_info(watcher).hbm_used == PAGE);
}
