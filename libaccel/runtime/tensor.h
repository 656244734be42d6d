/* SPDX-License-Identifier: MIT */
/* The internals of a tensor. */
#ifndef LIBACCEL_RUNTIME_TENSOR_H
#define LIBACCEL_RUNTIME_TENSOR_H

#include "accel/tensor.h"
#include "runtime/buffer.h"

struct accel_tensor {
    atomic_size_t refs;
    struct accel_tensor_layout layout;
    /* The bytes from the first element to the end of the last; 0 if empty. */
    uint64_t span;
    bool dense;
};

static inline struct accel_binding
tensor_binding(const struct accel_tensor *tensor)
{
    /* The offset of an empty tensor may be past the end of its buffer. */
    return (struct accel_binding){ tensor->layout.buffer,
                                   tensor->span ? tensor->layout.offset : 0 };
}

static inline uint64_t tensor_address(const struct accel_tensor *tensor)
{
    return tensor->layout.buffer->va.start + tensor->layout.offset;
}

struct number_list {
    char text[ACCEL_MAX_RANK * 22 + 3];
};

struct number_list number_list(unsigned rank, const int64_t *shape);

/* Checks that a job of @stream may read the tensor, or @write it. */
enum accel_status tensor_check_use(const struct accel_tensor *tensor,
                                   const struct accel_stream *stream,
                                   bool write);
/* Queues a copy to a new dense tensor. Destroy that after a failure too. */
enum accel_status tensor_clone(struct accel_stream *stream,
                               struct accel_tensor *src,
                               struct accel_tensor **clone);

#endif
