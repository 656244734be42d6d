/* SPDX-License-Identifier: MIT */
/*
 * Command buffers: jobs written packet by packet. qnpu/packets.h defines the
 * packets. The chip validates them; the library does not.
 */
#ifndef ACCEL_CMDBUF_H
#define ACCEL_CMDBUF_H

#include "accel/runtime.h"
#include "qnpu/packets.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The packets of one job, for all engines. It can be submitted many times. */
struct accel_cmdbuf;

enum accel_status accel_cmdbuf_create(struct accel_device *device,
                                      struct accel_cmdbuf **cmdbuf);
/* Submitted jobs keep it alive until they end. */
void accel_cmdbuf_destroy(struct accel_cmdbuf *cmdbuf);

/*
 * Labels the packets that follow. The label appears in the error message if the
 * job fails. Packets can be added until the first submission.
 */
enum accel_status accel_cmdbuf_label(struct accel_cmdbuf *cmdbuf,
                                     const char *name);

enum accel_status accel_cmdbuf_emit(struct accel_cmdbuf *cmdbuf,
                                    enum qnpu_engine engine,
                                    enum qnpu_opcode opcode, const void *body,
                                    size_t size);
/*
 * Adds @scale times a parameter or a register to the 64-bit field at byte
 * @offset of the body of the engine's latest packet.
 */
enum accel_status accel_cmdbuf_patch(struct accel_cmdbuf *cmdbuf,
                                     enum qnpu_engine engine, size_t offset,
                                     enum qnpu_patch_source source,
                                     uint32_t index, int64_t scale);

enum accel_status accel_cmdbuf_wait(struct accel_cmdbuf *cmdbuf,
                                    enum qnpu_engine engine, unsigned object,
                                    uint64_t value);
enum accel_status accel_cmdbuf_signal(struct accel_cmdbuf *cmdbuf,
                                      enum qnpu_engine engine, unsigned object,
                                      uint64_t value);
/* A LOOP packet, which may be patched, and the END_LOOP that matches it. */
enum accel_status accel_cmdbuf_begin_loop(struct accel_cmdbuf *cmdbuf,
                                          enum qnpu_engine engine, unsigned reg,
                                          uint64_t count);
enum accel_status accel_cmdbuf_end_loop(struct accel_cmdbuf *cmdbuf,
                                        enum qnpu_engine engine);

struct accel_job {
    size_t struct_size;
    /* NULL for an empty job. */
    struct accel_cmdbuf *cmdbuf;
    /* Copied by the call. */
    const uint64_t *params;
    size_t param_count;
    /*
     * Buffers to keep alive until the job ends. The job can also access all
     * other buffers of the open device.
     */
    struct accel_buffer *const *buffers;
    size_t buffer_count;
};

enum accel_status accel_stream_submit(struct accel_stream *stream,
                                      const struct accel_job *job);

#ifdef __cplusplus
}
#endif

#endif
