/* SPDX-License-Identifier: MIT */
/* The internals of a command buffer, for streams. */
#ifndef LIBACCEL_RUNTIME_CMDBUF_H
#define LIBACCEL_RUNTIME_CMDBUF_H

#include "accel/cmdbuf.h"
#include "runtime/device.h"
#include "runtime/kernel.h"

/* The device address of a command buffer's packets, for each engine it uses. */
struct cmdbuf_image {
    struct drm_qnpu_commands commands[QNPU_ENGINE_COUNT];
    uint32_t count;
};

/* Uploads the packets at the first call. @device must be the buffer's own. */
enum accel_status cmdbuf_seal(struct accel_cmdbuf *cmdbuf,
                              const struct accel_device *device,
                              const struct cmdbuf_image **image);

struct accel_cmdbuf *cmdbuf_get(struct accel_cmdbuf *cmdbuf);
void cmdbuf_put(struct accel_cmdbuf *cmdbuf);

struct launched_kernel {
    /* The offset of its packet among the TPC's. */
    size_t packet;
    struct accel_kernel *kernel;
};

/* What a capture keeps of a sealed buffer. */
struct cmdbuf_parts {
    struct accel_buffer *buffer;
    const char *names;
    size_t names_size;
    const struct launched_kernel *kernels;
    size_t kernel_count;
};

struct cmdbuf_parts cmdbuf_parts(const struct accel_cmdbuf *cmdbuf);
/* A sealed buffer whose packets are in @buffer. Free it after a failure too. */
enum accel_status cmdbuf_restore(struct accel_buffer *buffer,
                                 const struct cmdbuf_image *image,
                                 const char *names, size_t names_size,
                                 struct accel_cmdbuf **cmdbuf);
enum accel_status cmdbuf_add_kernel(struct accel_cmdbuf *cmdbuf, size_t packet,
                                    const void *file, size_t size);

/* The name that goes with a packet's label, or NULL. */
const char *cmdbuf_label_name(const struct accel_cmdbuf *cmdbuf,
                              uint32_t label);

/* The source line of the kernel whose TPC packet, at @packet, failed. */
struct source_line cmdbuf_find_line(const struct accel_cmdbuf *cmdbuf,
                                    uint64_t packet, uint64_t pc);

/* Identifies a packet of a sealed buffer on the device. */
struct packet_identity {
    uint32_t engine, opcode;
    const char *label;
};

/* All zeros, with no engine, if there is none at @address. */
struct packet_identity cmdbuf_identify(const struct accel_cmdbuf *cmdbuf,
                                       uint64_t address);

#endif
