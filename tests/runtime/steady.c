/* SPDX-License-Identifier: MIT */
/*
 * What a job costs once a stream is warm, counted by interposing libc's
 * functions.
 */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jobs.h"

#define JOBS 1000

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *data, size_t size);

static unsigned allocations, ioctls;

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *data, size_t size)
{
    allocations++;
    return __libc_realloc(data, size);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list args;
    void *argument;

    va_start(args, request);
    argument = va_arg(args, void *);
    va_end(args);
    ioctls++;
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

static void a_job_allocates_nothing_and_makes_no_spare_call(void **state)
{
    struct fixture *f = *state;
    bool user_mode = f->variant.stream_flags & ACCEL_STREAM_USER_MODE;
    struct accel_buffer *sum = new_buffer(f->device, 8);
    struct accel_cmdbuf *adder = new_adder(f->device, sum);
    struct accel_job job = { sizeof(job), adder, &(uint64_t){ 1 }, 1, &sum, 1 };

    assert_ok(accel_stream_submit(f->stream, &job));
    assert_true(allocations && ioctls);
    allocations = 0;
    for (int i = 0; i < JOBS; i++) {
        ioctls = 0;
        assert_ok(accel_stream_submit(f->stream, &job));
        assert_int_equal(ioctls, !user_mode);
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        /* A poller asks the driver now and then, for as long as it waits. */
        if (!(f->variant.stream_flags & ACCEL_STREAM_POLL)) {
            assert_in_range(ioctls, 0, !user_mode + 1);
        }
    }
    assert_int_equal(allocations, 0);
    assert_int_equal(read_word(sum, 0), JOBS + 1);
    accel_cmdbuf_destroy(adder);
    accel_buffer_destroy(sum);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_allocates_nothing_and_makes_no_spare_call),
    };

    return run_device_tests(tests, COUNT(tests), ON_EVERY_STREAM, argv);
}
