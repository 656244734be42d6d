/* SPDX-License-Identifier: MIT */
/* Usage: timing-subject JOBS PACKETS NAME... Each name labels PACKETS fills. */
#include <stdio.h>
#include <stdlib.h>

#include "accel/accel.h"

#define BYTES 65536

static void check(enum accel_status status)
{
    if (status != ACCEL_OK) {
        fprintf(stderr, "%s\n", accel_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    const enum qnpu_engine dma = QNPU_ENGINE_DMA0;
    struct qnpu_fill fill = { .element_size = 1,
                              .size = { BYTES, 1, 1, 1, 1 } };
    struct accel_job job = { .struct_size = sizeof(job) };
    struct accel_device *device;
    struct accel_stream *stream;
    struct accel_buffer *buffer;

    if (argc < 3) {
        return EXIT_FAILURE;
    }
    check(accel_device_open(0, &device));
    check(accel_stream_create(device, NULL, &stream));
    check(accel_buffer_create(device, ACCEL_MEMORY_HBM, BYTES, &buffer));
    check(accel_cmdbuf_create(device, &job.cmdbuf));
    fill.dst = (struct qnpu_view){ accel_buffer_address(buffer), { 1 } };
    for (int i = 3; i < argc; i++) {
        check(accel_cmdbuf_label(job.cmdbuf, argv[i]));
        check(accel_cmdbuf_begin_loop(job.cmdbuf, dma, 0,
                                      strtoul(argv[2], NULL, 10)));
        check(accel_cmdbuf_emit(job.cmdbuf, dma, QNPU_OP_FILL, &fill,
                                sizeof(fill)));
        check(accel_cmdbuf_end_loop(job.cmdbuf, dma));
    }
    for (unsigned long left = strtoul(argv[1], NULL, 10); left; left--) {
        check(accel_stream_submit(stream, &job));
        check(accel_stream_synchronize(stream, ACCEL_FOREVER));
    }
    /* Exit like a killed program, without closing or flushing anything. */
    _Exit(EXIT_SUCCESS);
}
