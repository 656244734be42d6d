/* SPDX-License-Identifier: MIT */
/*
 * One job through the driver's ioctls, with no library: fill memory by DMA.
 *
 *     build/bin/accel-vm -- build/examples/ioctls
 */
#include <err.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "drm/qnpu_accel.h"
#include "qnpu/packets.h"

#define NODE "/dev/accel/accel0"
#define WORDS 1024
#define PATTERN 0xc0ffee

#define CALL(request, args)                                   \
    do {                                                      \
        if (ioctl(fd, (unsigned)DRM_IOCTL_##request, args)) { \
            err(1, #request);                                 \
        }                                                     \
    } while (0)

/* One buffer holds the command buffer and the result. */
struct memory {
    struct qnpu_packet header;
    struct qnpu_fill fill;
    uint32_t result[WORDS];
};

static int fd;

/* Creates a buffer in HBM, and maps it for the chip at @va and for the CPU. */
static struct memory *create_memory(uint64_t va)
{
    struct drm_qnpu_bo_create bo = { .size = sizeof(struct memory) };
    struct drm_qnpu_bo_mmap_offset mapping = { 0 };
    struct drm_qnpu_bind_op op = { .type = DRM_QNPU_BIND_MAP, .va = va };
    struct drm_qnpu_vm_bind bind = { .ops = { sizeof(op), 1, (uintptr_t)&op } };
    struct memory *memory;

    CALL(QNPU_BO_CREATE, &bo);
    op.handle = mapping.handle = bo.handle;
    op.size = bo.size;
    CALL(QNPU_VM_BIND, &bind);
    CALL(QNPU_BO_MMAP_OFFSET, &mapping);
    memory = mmap(NULL, bo.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                  mapping.offset);
    if (memory == MAP_FAILED) {
        err(1, "mmap");
    }
    return memory;
}

/* Runs the @size bytes of packets at @va on a DMA engine. */
static void run(uint64_t va, uint32_t size)
{
    struct drm_qnpu_stream_create stream = { 0 };
    struct drm_qnpu_stream_state state = { 0 };
    struct drm_syncobj_create done = { 0 };
    struct drm_qnpu_commands commands = { QNPU_ENGINE_DMA0, size, va };
    struct drm_qnpu_sync signal = { .flags = DRM_QNPU_SYNC_SIGNAL };
    struct drm_qnpu_submit submit = {
        .commands = { sizeof(commands), 1, (uintptr_t)&commands },
        .syncs = { sizeof(signal), 1, (uintptr_t)&signal },
    };
    struct drm_syncobj_wait wait = {
        .handles = (uintptr_t)&done.handle,
        .count_handles = 1,
        .timeout_nsec = INT64_MAX,
    };

    CALL(QNPU_STREAM_CREATE, &stream);
    CALL(SYNCOBJ_CREATE, &done);
    submit.stream = state.handle = stream.handle;
    signal.handle = done.handle;
    CALL(QNPU_SUBMIT, &submit);
    CALL(SYNCOBJ_WAIT, &wait);

    /* The fence of a job that failed signals too. */
    CALL(QNPU_STREAM_STATE, &state);
    if (state.completed != 1) {
        errx(1, "the job failed: status %u, error class %u", state.status,
             state.error.error_class);
    }
}

int main(void)
{
    struct drm_qnpu_device_info info;
    struct drm_qnpu_query query = { DRM_QNPU_QUERY_DEVICE, sizeof(info),
                                    (uintptr_t)&info };
    struct memory *memory;

    fd = open(NODE, O_RDWR);
    if (fd < 0) {
        err(1, "cannot open " NODE " (accel-vm has one)");
    }
    CALL(QNPU_QUERY, &query);

    memory = create_memory(info.va_start);
    memory->header = (struct qnpu_packet){
        .opcode = QNPU_OP_FILL,
        .body_words = sizeof(memory->fill) / 8,
    };
    memory->fill = (struct qnpu_fill){
        .element_size = 4,
        .size = { WORDS, 1, 1, 1, 1 },
        .dst = { info.va_start + offsetof(struct memory, result), { 4 } },
        .pattern = PATTERN,
    };
    run(info.va_start, offsetof(struct memory, result));

    for (int i = 0; i < WORDS; i++) {
        if (memory->result[i] != PATTERN) {
            errx(1, "word %d is %#x", i, memory->result[i]);
        }
    }
    printf("the device filled %d words with %#x\n", WORDS, PATTERN);
    /* Closing the file at exit frees everything. */
    return 0;
}
