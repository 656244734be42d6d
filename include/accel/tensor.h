/* SPDX-License-Identifier: MIT */
/*
 * A tensor is a reference-counted view of a buffer, with a type, a shape,
 * strides and an offset. It keeps its buffer alive, and never changes. To make
 * another view of the same memory, create a tensor on the same buffer.
 *
 * A tensor that is written must not repeat an element. A stride of zero on an
 * axis longer than 1 is refused there.
 */
#ifndef ACCEL_TENSOR_H
#define ACCEL_TENSOR_H

#include "accel/pool.h"
#include "accel/recipe.h"

#ifdef __cplusplus
extern "C" {
#endif

struct accel_tensor;

/*
 * @strides are in elements and not negative; NULL means dense and row-major.
 * @offset is in bytes, and must be a multiple of the element size.
 */
enum accel_status accel_tensor_create(struct accel_buffer *buffer,
                                      uint64_t offset, enum accel_dtype dtype,
                                      unsigned rank, const int64_t *shape,
                                      const int64_t *strides,
                                      struct accel_tensor **tensor);
/* A dense tensor with undefined contents, in HBM from the pool. */
enum accel_status accel_tensor_allocate(struct accel_stream *stream,
                                        enum accel_dtype dtype, unsigned rank,
                                        const int64_t *shape,
                                        struct accel_tensor **tensor);
/* Adds a reference, and returns @tensor. */
struct accel_tensor *accel_tensor_retain(struct accel_tensor *tensor);
/* Drops a reference. Jobs in flight keep the memory that they need. */
void accel_tensor_destroy(struct accel_tensor *tensor);

struct accel_tensor_layout {
    size_t struct_size;
    /* Valid as long as the tensor. Do not destroy it. */
    struct accel_buffer *buffer;
    uint64_t offset;
    enum accel_dtype dtype;
    unsigned rank;
    int64_t shape[ACCEL_MAX_RANK];
    int64_t strides[ACCEL_MAX_RANK];
};

enum accel_status accel_tensor_get_layout(const struct accel_tensor *tensor,
                                          struct accel_tensor_layout *layout);

/*
 * Queues a copy between tensors of one type. @src is broadcast to the shape of
 * @dst. If the two overlap, @dst gets what @src held before the copy.
 */
enum accel_status accel_tensor_copy(struct accel_stream *stream,
                                    struct accel_tensor *dst,
                                    struct accel_tensor *src);
/* Queues a job that sets every element to the one at @element. */
enum accel_status accel_tensor_fill(struct accel_stream *stream,
                                    struct accel_tensor *dst,
                                    const void *element);

/*
 * Copy from and to an array of the tensor's type and shape in the caller's
 * memory, in the stream's order. The array's @strides are in elements and may
 * be negative; NULL means dense and row-major.
 *
 * A write returns as soon as @data may be reused. A read returns once @data is
 * filled in, and reports a failed job as accel_stream_synchronize() does. To
 * read without waiting, copy to a tensor in an ACCEL_MEMORY_HOST buffer.
 */
enum accel_status accel_tensor_write(struct accel_stream *stream,
                                     struct accel_tensor *dst, const void *data,
                                     const int64_t *strides);
enum accel_status accel_tensor_read(struct accel_stream *stream,
                                    struct accel_tensor *src, void *data,
                                    const int64_t *strides);

/* In place of a symbol's value: take it from the shapes of the tensors. */
#define ACCEL_INFER INT64_MIN

/*
 * Launches a recipe on one tensor for each of its inputs and outputs, in the
 * graph's order. Types and shapes must match the recipe's. An output may be
 * NULL: it is then allocated and stored in @tensors, for the caller to destroy.
 *
 * @symbols has a value or ACCEL_INFER for each symbol. NULL infers them all.
 *
 * A tensor that is not dense is copied to and from a temporary one. So is an
 * input that overlaps a written tensor, so the recipe reads the earlier values.
 * Two written tensors must not overlap.
 */
enum accel_status accel_recipe_run(struct accel_recipe *recipe,
                                   struct accel_stream *stream,
                                   struct accel_tensor **tensors, size_t count,
                                   const int64_t *symbols);

#ifdef __cplusplus
}
#endif

#endif
