/* SPDX-License-Identifier: MIT */
/* More buffers than a process may have mappings. Needs a boot of its own. */
#include <stdio.h>
#include <stdlib.h>

#include "jobs.h"

/*
 * Each buffer costs a guest several interrupts, so in a guest this lowers the
 * limit on mappings.
 */
static uint64_t choose_count(void)
{
    FILE *limit;

    if (backend_is_sim()) {
        return 100000;
    }
    limit = fopen("/proc/sys/vm/max_map_count", "w");
    assert_non_null(limit);
    fputs("17000", limit);
    assert_int_equal(fclose(limit), 0);
    return 18000;
}

static void a_job_reaches_each_of_very_many_buffers(void **state)
{
    struct fixture *f = *state;
    uint64_t count = choose_count();
    struct accel_buffer **buffers = calloc(count, sizeof(*buffers));
    struct accel_buffer *sum = new_buffer(f->device, 8);
    struct accel_job job = {
        .struct_size = sizeof(job),
        .cmdbuf = new_cmdbuf(f->device),
        .buffers = buffers,
        .buffer_count = count,
    };

    for (uint64_t i = 0; i < count; i++) {
        buffers[i] = new_buffer_of(f->device, &i, sizeof(i));
        emit(job.cmdbuf, DMA, LOAD, qnpu_load, QNPU_I64, 0,
             accel_buffer_address(buffers[i]));
        emit(job.cmdbuf, DMA, ALU, qnpu_alu, QNPU_ALU_ADD, 1, 0, 0);
        patch(job.cmdbuf, DMA, qnpu_alu, a, REGISTER, 0, 1);
        patch(job.cmdbuf, DMA, qnpu_alu, b, REGISTER, 1, 1);
    }
    emit(job.cmdbuf, DMA, STORE, qnpu_store, accel_buffer_address(sum), 0);
    patch(job.cmdbuf, DMA, qnpu_store, value, REGISTER, 1, 1);
    assert_ok(accel_stream_submit(f->stream, &job));
    for (size_t i = 0; i < count; i++) {
        accel_buffer_destroy(buffers[i]);
    }
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(sum, 0), count * (count - 1) / 2);
    accel_cmdbuf_destroy(job.cmdbuf);
    accel_buffer_destroy(sum);
    free(buffers);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_reaches_each_of_very_many_buffers),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
