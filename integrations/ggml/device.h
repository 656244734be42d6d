/* SPDX-License-Identifier: MIT */
/* A qnpu device as ggml sees it, and its buffers. */
#ifndef GGML_QNPU_DEVICE_H
#define GGML_QNPU_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/abi.h"
#include "queue.h"

#include "ggml-backend-impl.h"

typedef struct Device {
    struct ggml_backend_device ggml;
    struct ggml_backend_buffer_type buffer_type;
    struct accel_device *accel;
    char name[16], description[80];

    /* Incremented when a buffer, or a repacked weight, is freed. */
    atomic_uint_fast64_t generation;
    /*
     * A write failed where ggml takes no status, so no result can be trusted.
     */
    atomic_bool damaged;

    /* Protects the fields below, and the buffers' repacked weights. */
    pthread_mutex_t lock;
    Queue chores;
} Device;

typedef struct Buffer {
    Device *device;
    struct accel_buffer *accel;
    /* A search tree, which repack.c keeps. */
    void *repacked;
    bool repacking_failed;
} Buffer;

extern const struct ggml_backend_buffer_type_i buffer_type_interface;

/* The tensor must be allocated. */
static inline Buffer *buffer_of(const struct ggml_tensor *tensor)
{
    return (tensor->view_src ? tensor->view_src : tensor)->buffer->context;
}

/* ggml is given the device's addresses as pointers. */
static inline struct accel_binding binding_of(const struct ggml_tensor *tensor)
{
    struct accel_buffer *buffer = buffer_of(tensor)->accel;

    return (struct accel_binding){ buffer, (uintptr_t)tensor->data -
                                               accel_buffer_address(buffer) };
}

ggml_backend_t backend_create(ggml_backend_dev_t device, const char *params);

#endif
