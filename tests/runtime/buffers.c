/* SPDX-License-Identifier: MIT */
/* Devices and buffers: contents, addresses, limits and lifetimes. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "jobs.h"

static void a_device_describes_itself(void **state)
{
    struct fixture *f = *state;
    struct accel_memory_info info = memory_info(f->device);
    unsigned count;
    uint64_t value;

    assert_ok(accel_device_count(&count));
    assert_int_equal(count, 2);
    assert_string_equal(accel_device_backend(f->device),
                        backend_is_sim() ? "sim" : "drm");
    assert_string_equal(accel_device_profile(f->device), "gaudi2");
    assert_ok(accel_device_get_figure(f->device, "sram-size", &value));
    assert_int_equal(value, 48 * MIB);
    assert_int_equal(info.hbm_total, 96 * GIB);
    assert_in_range(info.hbm_available, 1, info.hbm_total - info.hbm_used);
    for (unsigned i = 0; accel_figure_name(i); i++) {
        assert_ok(
            accel_device_get_figure(f->device, accel_figure_name(i), &value));
    }
    for (unsigned i = 0; accel_counter_name(i); i++) {
        device_counter(f->device, accel_counter_name(i));
    }
}

static void data_crosses_between_all_kinds_of_memory(void **state)
{
    static const size_t sizes[] = { 1, 4095, 4096, 4097, 2 * MIB + 13 };
    struct fixture *f = *state;

    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct accel_buffer *host, *hbm = new_buffer(f->device, sizes[i] + 7);
        uint8_t *sent = malloc(sizes[i]);
        void *seen;

        random_bytes(sent, sizes[i]);
        assert_ok(accel_buffer_create(f->device, ACCEL_MEMORY_HOST,
                                      2 * sizes[i], &host));
        assert_int_equal(accel_buffer_size(host), 2 * sizes[i]);
        assert_ok(accel_buffer_write(host, 0, sent, sizes[i]));
        assert_ok(accel_stream_copy(f->stream, hbm, 7, host, 0, sizes[i]));
        assert_ok(
            accel_stream_copy(f->stream, host, sizes[i], hbm, 7, sizes[i]));
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));

        assert_ok(accel_buffer_map(hbm, &seen));
        assert_int_equal(memcmp((char *)seen + 7, sent, sizes[i]), 0);
        assert_ok(accel_buffer_map(host, &seen));
        assert_int_equal(memcmp((char *)seen + sizes[i], sent, sizes[i]), 0);
        accel_buffer_destroy(host);
        accel_buffer_destroy(hbm);
        free(sent);
    }
}

static void a_new_buffer_holds_zeros_where_an_old_one_was(void **state)
{
    static const uint8_t zeros[64 * KIB];
    struct fixture *f = *state;

    for (int round = 0; round < 6; round++) {
        struct accel_buffer *buffer;
        void *data;

        assert_ok(accel_buffer_create(
            f->device, round % 2 ? ACCEL_MEMORY_HOST : ACCEL_MEMORY_HBM,
            sizeof(zeros), &buffer));
        assert_ok(accel_buffer_map(buffer, &data));
        assert_int_equal(memcmp(data, zeros, sizeof(zeros)), 0);
        assert_ok(accel_stream_fill(f->stream, buffer, 0, sizeof(zeros), 0xee));
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        assert_int_equal(read_word(buffer, 8), 0xeeeeeeeeeeeeeeee);
        accel_buffer_destroy(buffer);
    }
}

static void an_empty_buffer_can_be_used_like_any_other(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *empty = new_buffer(f->device, 0);
    void *data;

    assert_int_not_equal(accel_buffer_address(empty), 0);
    assert_ok(accel_buffer_map(empty, &data));
    assert_non_null(data);
    assert_ok(accel_buffer_write(empty, 0, NULL, 0));
    assert_ok(accel_buffer_read(empty, 0, NULL, 0));
    assert_ok(accel_stream_fill(f->stream, empty, 0, 0, 1));
    assert_ok(accel_stream_copy(f->stream, empty, 0, empty, 0, 0));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    accel_buffer_destroy(empty);
}

static void an_overrun_faults_instead_of_reaching_a_neighbour(void **state)
{
    static const uint64_t sizes[] = { 4 * KIB, 4 * KIB, 2 * MIB, 2 * MIB };
    struct fixture *f = *state;
    struct accel_buffer *buffers[COUNT(sizes)];

    for (size_t i = 0; i < COUNT(sizes); i++) {
        buffers[i] = new_buffer(f->device, sizes[i]);
        assert_int_equal(accel_buffer_address(buffers[i]) % sizes[i], 0);
    }
    for (size_t i = 0; i < COUNT(sizes); i++) {
        uint64_t end = accel_buffer_address(buffers[i]) + sizes[i];

        assert_ok(submit_store(f, f->stream, end, 1));
        assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                     ACCEL_ERROR_JOB_FAILED, "unmapped address");
        assert_int_equal(stream_fault(f->stream).address, end);
    }
    for (size_t i = 0; i < COUNT(sizes); i++) {
        accel_buffer_destroy(buffers[i]);
    }
}

static void another_open_of_the_device_cannot_reach_a_buffer(void **state)
{
    struct fixture *f = *state, other = *f;
    struct accel_buffer *spacer = new_buffer(f->device, 64 * MIB);
    struct accel_buffer *secret = new_buffer(f->device, 2 * MIB);
    uint64_t used = memory_info(f->device).hbm_used;

    other.device = open_device(f->variant.device);
    assert_int_equal(memory_info(other.device).hbm_used, used);
    other.stream = new_stream(other.device, 0);
    assert_ok(
        submit_store(&other, other.stream, accel_buffer_address(secret), 1));
    assert_fails(accel_stream_synchronize(other.stream, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, "unmapped address");
    assert_int_equal(read_word(secret, 0), 0);
    assert_stream_works(f->device, f->stream);

    accel_stream_destroy(other.stream);
    accel_device_close(other.device);
    accel_buffer_destroy(secret);
    accel_buffer_destroy(spacer);
}

static void offsets_over_4_gib_work(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *huge = new_buffer(f->device, 4 * GIB + MIB);
    uint64_t words[2] = { 0x1122334455667788, 0x99aabbccddeeff00 };

    assert_ok(accel_buffer_write(huge, 4 * GIB - 8, words, sizeof(words)));
    assert_ok(accel_stream_copy(f->stream, huge, 4 * GIB + 4096, huge,
                                4 * GIB - 8, sizeof(words)));
    assert_ok(accel_stream_fill(f->stream, huge, 4 * GIB + 8192, 8, 0x42));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(huge, 4 * GIB + 4096), words[0]);
    assert_int_equal(read_word(huge, 4 * GIB + 4104), words[1]);
    assert_int_equal(read_word(huge, 4 * GIB + 8192), 0x4242424242424242);
    assert_int_equal(read_word(huge, 0), 0);
    assert_int_equal(read_word(huge, 4096), 0);
    assert_int_equal(read_word(huge, 8192), 0);
    accel_buffer_destroy(huge);
}

static void exactly_the_available_hbm_can_be_allocated(void **state)
{
    struct fixture *f = *state;
    uint64_t available = memory_info(f->device).hbm_available;
    struct accel_buffer *all, *more;
    struct accel_stream *stream;

    assert_fails(
        accel_buffer_create(f->device, ACCEL_MEMORY_HBM, available + 1, &all),
        ACCEL_ERROR_NO_MEMORY, "are available");
    assert_null(all);
    all = new_buffer(f->device, available);
    assert_int_equal(memory_info(f->device).hbm_available, 0);
    assert_fails(accel_buffer_create(f->device, ACCEL_MEMORY_HBM, 1, &more),
                 ACCEL_ERROR_NO_MEMORY, "1 bytes of HBM: 0 of");
    assert_fails(accel_stream_create(f->device, NULL, &stream),
                 ACCEL_ERROR_NO_MEMORY, NULL);

    assert_ok(accel_stream_fill(f->stream, all, available - 8, 8, 1));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(all, available - 8), 0x0101010101010101);
    accel_buffer_destroy(all);
    assert_int_equal(memory_info(f->device).hbm_available, available);
}

static void absurd_sizes_are_refused(void **state)
{
    static const uint64_t sizes[] = { UINT64_C(1) << 46, UINT64_C(1) << 63,
                                      UINT64_MAX - 4095, UINT64_MAX };
    struct fixture *f = *state;
    struct accel_buffer *buffer;

    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_fails(
            accel_buffer_create(f->device, ACCEL_MEMORY_HBM, sizes[i], &buffer),
            ACCEL_ERROR_NO_MEMORY, NULL);
        assert_fails(accel_buffer_create(f->device, ACCEL_MEMORY_HOST, sizes[i],
                                         &buffer),
                     ACCEL_ERROR_NO_MEMORY, NULL);
    }
}

static void a_finished_job_frees_its_memory_without_a_wait(void **state)
{
    struct fixture *f = *state;
    uint64_t size = memory_info(f->device).hbm_available / 3 * 2;
    uint64_t jobs = device_counter(f->device, "jobs");
    struct accel_buffer *buffer = new_buffer(f->device, size);
    enum accel_status status;

    assert_ok(accel_stream_fill(f->stream, buffer, 0, 8, 1));
    accel_buffer_destroy(buffer);
    for (int tries = 0; tries < 60000; tries++) {
        status =
            accel_buffer_create(f->device, ACCEL_MEMORY_HBM, size, &buffer);
        if (status != ACCEL_ERROR_NO_MEMORY) {
            break;
        }
        usleep(1000);
    }
    assert_ok(status);
    assert_int_equal(device_counter(f->device, "jobs"), jobs + 1);
    accel_buffer_destroy(buffer);
}

static void objects_can_be_freed_in_any_order(void **state)
{
    struct fixture *f = *state;

    for (int round = 0; round < 24; round++) {
        struct accel_device *device = open_device(f->variant.device);
        struct accel_stream *stream = new_stream(device, ACCEL_STREAM_NO_SRAM);
        struct accel_buffer *buffer = new_buffer(device, 8);
        struct accel_cmdbuf *cmdbuf = new_adder(device, buffer);
        struct accel_event *event;

        assert_ok(submit_params(stream, cmdbuf, &(uint64_t){ 1 }, 1));
        event = record(stream);
        while (device || stream || buffer || cmdbuf || event) {
            switch (random_below(5)) {
            case 0:
                accel_device_close(device);
                device = NULL;
                break;
            case 1:
                accel_stream_destroy(stream);
                stream = NULL;
                break;
            case 2:
                accel_buffer_destroy(buffer);
                buffer = NULL;
                break;
            case 3:
                accel_cmdbuf_destroy(cmdbuf);
                cmdbuf = NULL;
                break;
            default:
                accel_event_destroy(event);
                event = NULL;
                break;
            }
        }
    }
    assert_stream_works(f->device, f->stream);
}

static void *map_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_ptr_not_equal(pages, MAP_FAILED);
    return pages;
}

static void jobs_read_and_write_the_callers_own_memory(void **state)
{
    const size_t half = 3 * 4096 + 100;
    struct fixture *f = *state;
    uint8_t *own = map_pages(2 * half);
    struct accel_buffer *buffer;
    void *data;

    random_bytes(own, half);
    assert_ok(accel_buffer_wrap(f->device, own, 2 * half, 0, &buffer));
    assert_ok(accel_stream_copy(f->stream, buffer, half, buffer, 0, half));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_ok(accel_buffer_map(buffer, &data));
    assert_ptr_equal(data, own);
    accel_buffer_destroy(buffer);
    assert_int_equal(memcmp(own, own + half, half), 0);
    munmap(own, 2 * half);
}

static void read_only_memory_cannot_be_written(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *buffer, *copy = new_buffer(f->device, 8);
    uint64_t *own = map_pages(4096);

    *own = 77;
    assert_int_equal(mprotect(own, 4096, PROT_READ), 0);
    assert_fails(accel_buffer_wrap(f->device, own, 8, 0, &buffer),
                 ACCEL_ERROR_INVALID, "writable");
    assert_ok(
        accel_buffer_wrap(f->device, own, 8, ACCEL_BUFFER_READ_ONLY, &buffer));
    assert_fails(accel_buffer_write(buffer, 0, "x", 1), ACCEL_ERROR_INVALID,
                 "read-only");
    assert_fails(accel_stream_fill(f->stream, buffer, 0, 1, 0),
                 ACCEL_ERROR_INVALID, "read-only");
    assert_ok(submit_store(f, f->stream, accel_buffer_address(buffer), 1));
    assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, "write to a read-only mapping");

    assert_ok(accel_stream_copy(f->stream, copy, 0, buffer, 0, 8));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(copy, 0), 77);
    accel_buffer_destroy(buffer);
    accel_buffer_destroy(copy);
    munmap(own, 4096);
}

static void memory_that_is_not_there_cannot_be_wrapped(void **state)
{
    struct fixture *f = *state;
    char *own = map_pages(3 * 4096);
    struct accel_buffer *buffer;

    assert_fails(accel_buffer_wrap(f->device, own + 8, 8, 0, &buffer),
                 ACCEL_ERROR_INVALID, "multiple of 4096");
    assert_fails(accel_buffer_wrap(f->device, own, 8, 6, &buffer),
                 ACCEL_ERROR_INVALID, "flags 0x6");
    assert_int_equal(mprotect(own + 4096, 4096, PROT_NONE), 0);
    assert_fails(accel_buffer_wrap(f->device, own, 3 * 4096, 0, &buffer),
                 ACCEL_ERROR_INVALID, "not all of them");
    munmap(own, 3 * 4096);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_describes_itself),
        cmocka_unit_test(data_crosses_between_all_kinds_of_memory),
        cmocka_unit_test(a_new_buffer_holds_zeros_where_an_old_one_was),
        cmocka_unit_test(an_empty_buffer_can_be_used_like_any_other),
        cmocka_unit_test(an_overrun_faults_instead_of_reaching_a_neighbour),
        cmocka_unit_test(another_open_of_the_device_cannot_reach_a_buffer),
        cmocka_unit_test(offsets_over_4_gib_work),
        cmocka_unit_test(exactly_the_available_hbm_can_be_allocated),
        cmocka_unit_test(absurd_sizes_are_refused),
        cmocka_unit_test(a_finished_job_frees_its_memory_without_a_wait),
        cmocka_unit_test(objects_can_be_freed_in_any_order),
        cmocka_unit_test(jobs_read_and_write_the_callers_own_memory),
        cmocka_unit_test(read_only_memory_cannot_be_written),
        cmocka_unit_test(memory_that_is_not_there_cannot_be_wrapped),
    };

    return run_device_tests(tests, COUNT(tests), ON_BOTH_DEVICES, argv);
}
