/* SPDX-License-Identifier: MIT */
/* Buffers shared as dma-bufs, and what else only the kernel's driver has. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs.h"

#define NOBODY 65534

static struct accel_buffer *import(struct accel_device *device, int fd,
                                   uint32_t flags)
{
    struct accel_buffer *buffer;

    assert_ok(accel_buffer_import(device, fd, flags, &buffer));
    return buffer;
}

static void fill(struct accel_stream *stream, struct accel_buffer *buffer,
                 uint8_t byte)
{
    assert_ok(accel_stream_fill(stream, buffer, 4096, 8, byte));
    assert_ok(accel_stream_synchronize(stream, PATIENCE));
}

static void two_devices_share_a_buffer_that_outlives_its_maker(void **state)
{
    struct fixture *f = *state;

    for (int kind = ACCEL_MEMORY_HBM; kind <= ACCEL_MEMORY_HOST; kind++) {
        struct accel_device *maker = open_device(!f->variant.device);
        struct accel_buffer *original, *shared;
        int fd;

        assert_ok(accel_buffer_create(maker, kind, 5000, &original));
        assert_ok(accel_buffer_write(original, 0, &(uint64_t){ 12 }, 8));
        assert_ok(accel_buffer_export(original, &fd));
        assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
        shared = import(f->device, fd, 0);
        close(fd);
        assert_int_equal(accel_buffer_size(shared), 8192);
        fill(f->stream, shared, 3);
        assert_int_equal(read_word(original, 4096), 0x0303030303030303);

        accel_buffer_destroy(original);
        accel_device_close(maker);
        assert_ok(accel_stream_copy(f->stream, shared, 8, shared, 0, 8));
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        assert_int_equal(read_word(shared, 8), 12);
        accel_buffer_destroy(shared);
    }
}

static void imports_of_ones_own_buffer_are_freed_separately(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *original = new_buffer(f->device, 8192);
    struct accel_buffer *first, *second, *unrelated, *third;
    int fd;

    assert_ok(accel_buffer_export(original, &fd));
    first = import(f->device, fd, 0);
    second = import(f->device, fd, 0);
    close(fd);
    accel_buffer_destroy(first);

    /* If the handle had been closed, this buffer would reuse it. */
    unrelated = new_buffer(f->device, 8192);
    fill(f->stream, second, 1);
    assert_int_equal(read_word(original, 4096), 0x0101010101010101);
    accel_buffer_destroy(original);
    assert_ok(accel_buffer_export(second, &fd));
    third = import(f->device, fd, 0);
    close(fd);
    accel_buffer_destroy(second);
    assert_int_equal(read_word(third, 4096), 0x0101010101010101);
    accel_buffer_destroy(third);
    assert_int_equal(read_word(unrelated, 4096), 0);
    accel_buffer_destroy(unrelated);
}

static void a_read_only_import_cannot_be_written_or_passed_on(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *original = new_buffer_of(f->device, "1234567", 8);
    struct accel_buffer *shared;
    int fd, again;

    assert_ok(accel_buffer_export(original, &fd));
    shared = import(f->device, fd, ACCEL_BUFFER_READ_ONLY);
    close(fd);
    assert_ok(submit_store(f, f->stream, accel_buffer_address(shared), 0));
    assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, "read-only");
    assert_fails(accel_buffer_export(shared, &again), ACCEL_ERROR_INVALID,
                 "read-only");
    assert_int_equal(read_word(shared, 0), 0x37363534333231);
    accel_buffer_destroy(shared);
    accel_buffer_destroy(original);
}

static void a_udmabuf_can_be_imported(void **state)
{
    struct udmabuf_create create = {
        .memfd = memfd_create("test", MFD_ALLOW_SEALING),
        .size = 8192,
    };
    int driver = open("/dev/udmabuf", O_RDWR), fd;
    struct fixture *f = *state;
    struct accel_buffer *buffer;
    uint8_t byte;

    assert_true(driver >= 0);
    assert_int_equal(ftruncate(create.memfd, create.size), 0);
    assert_int_equal(fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
    fd = ioctl(driver, UDMABUF_CREATE, &create);
    buffer = import(f->device, fd, 0);
    fill(f->stream, buffer, 9);
    assert_int_equal(pread(create.memfd, &byte, 1, 4096), 1);
    assert_int_equal(byte, 9);
    assert_int_equal(read_word(buffer, 4096), 0x0909090909090909);
    accel_buffer_destroy(buffer);
    close(fd);
    close(driver);
    close(create.memfd);
}

static void what_cannot_be_shared_is_refused(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *buffer = new_buffer(f->device, 0);
    void *page = aligned_alloc(4096, 4096);
    int fd = memfd_create("test", 0), out;

    assert_fails(accel_buffer_export(buffer, &out), ACCEL_ERROR_INVALID,
                 "an empty buffer");
    accel_buffer_destroy(buffer);
    assert_ok(accel_buffer_wrap(f->device, page, 4096, 0, &buffer));
    assert_fails(accel_buffer_export(buffer, &out), ACCEL_ERROR_INVALID,
                 "a wrapped buffer");
    accel_buffer_destroy(buffer);
    assert_fails(accel_buffer_import(f->device, fd, 0, &buffer),
                 ACCEL_ERROR_INVALID, "not a dma-buf");
    assert_fails(accel_buffer_import(f->device, -1, 0, &buffer),
                 ACCEL_ERROR_INVALID, "descriptor -1");
    close(fd);
    free(page);
}

static bool says(enum accel_status status, const char *text)
{
    return status != ACCEL_OK && strstr(accel_last_error(), text);
}

/* Gives an exit status: the number of the first check that failed. */
static int try_as_nobody(unsigned index)
{
    struct accel_stream_options high = { sizeof(high), 0, ACCEL_PRIORITY_HIGH };
    struct rlimit little = { 4096, 4096 };
    void *pages = aligned_alloc(4096, 8192);
    struct accel_device *device;
    struct accel_stream *stream;
    struct accel_buffer *buffer;

    if (accel_device_open(index, &device) ||
        setrlimit(RLIMIT_MEMLOCK, &little) || setgid(NOBODY) ||
        setuid(NOBODY)) {
        return 1;
    }
    if (!says(accel_stream_create(device, &high, &stream), "CAP_SYS_NICE")) {
        return 2;
    }
    if (!says(accel_buffer_wrap(device, pages, 8192, 0, &buffer),
              "ulimit -l")) {
        return 3;
    }
    return says(accel_device_open(index, &device),
                "no permission to open /dev/accel/")
               ? 0
               : 4;
}

static void a_missing_privilege_is_named(void **state)
{
    struct fixture *f = *state;
    pid_t child = fork();
    int status;

    if (child == 0) {
        _exit(try_as_nobody(f->variant.device));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_devices_share_a_buffer_that_outlives_its_maker),
        cmocka_unit_test(imports_of_ones_own_buffer_are_freed_separately),
        cmocka_unit_test(a_read_only_import_cannot_be_written_or_passed_on),
        cmocka_unit_test(a_udmabuf_can_be_imported),
        cmocka_unit_test(what_cannot_be_shared_is_refused),
        cmocka_unit_test(a_missing_privilege_is_named),
    };

    return run_device_tests(tests, COUNT(tests), ON_BOTH_DEVICES, argv);
}
