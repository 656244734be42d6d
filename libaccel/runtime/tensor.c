/* SPDX-License-Identifier: MIT */
/* Tensors: creating them, and checking their layouts. */
#include "runtime/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/stream.h"
#include "util/sized_struct.h"

/* No buffer has this many elements, and sums of a few such sizes still fit. */
#define MAX_ELEMENTS (INT64_C(1) << 56)

struct number_list number_list(unsigned rank, const int64_t *shape)
{
    struct number_list out = { "[" };
    size_t used = 1;

    for (unsigned i = 0; i < rank; i++) {
        used += snprintf(out.text + used, sizeof(out.text) - used, "%s%" PRId64,
                         i ? ", " : "", shape[i]);
    }
    out.text[used] = ']';
    return out;
}

static bool multiply(int64_t a, int64_t b, int64_t *product)
{
    return !__builtin_mul_overflow(a, b, product) && *product <= MAX_ELEMENTS;
}

static enum accel_status check_shape(enum accel_dtype dtype, unsigned rank,
                                     const int64_t *shape,
                                     const int64_t *strides)
{
    if (!accel_dtype_size(dtype)) {
        return error_set(ACCEL_ERROR_INVALID, "tensor: unknown type %d",
                         (int)dtype);
    }
    if (rank > ACCEL_MAX_RANK) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "tensor: the rank is %u, and the limit is %d", rank,
                         ACCEL_MAX_RANK);
    }
    if (rank) {
        REQUIRE(shape);
    }
    for (unsigned i = 0; i < rank; i++) {
        if (shape[i] < 0 || (strides && strides[i] < 0)) {
            return error_set(
                ACCEL_ERROR_INVALID, "tensor: the %s %s has a negative number",
                shape[i] < 0 ? "shape" : "list of strides",
                number_list(rank, shape[i] < 0 ? shape : strides).text);
        }
    }
    return ACCEL_OK;
}

/* Fills in all of @tensor but its buffer and its offset. */
static enum accel_status describe(struct accel_tensor *tensor,
                                  enum accel_dtype dtype, unsigned rank,
                                  const int64_t *shape, const int64_t *strides)
{
    int64_t elements = 1, span = 1;
    bool empty = false, fits = true;

    TRY(check_shape(dtype, rank, shape, strides));
    *tensor = (struct accel_tensor){
        .refs = 1,
        .layout = { .dtype = dtype, .rank = rank },
        .dense = true,
    };
    for (unsigned i = rank; fits && i-- > 0;) {
        int64_t stride = strides ? strides[i] : elements, reach = 0;

        tensor->layout.shape[i] = shape[i];
        tensor->layout.strides[i] = stride;
        tensor->dense &= shape[i] == 1 || stride == elements;
        empty |= shape[i] == 0;
        fits = shape[i] == 0 || (multiply(shape[i] - 1, stride, &reach) &&
                                 multiply(shape[i], elements, &elements));
        span += fits ? reach : 0;
    }
    if (!fits) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "tensor: the shape %s spans more than 2^56 elements",
                         number_list(rank, shape).text);
    }
    tensor->dense |= empty;
    tensor->span = empty ? 0 : span * accel_dtype_size(dtype);
    return ACCEL_OK;
}

/* The tensor takes over a reference to @buffer, which is dropped on failure. */
static enum accel_status finish(const struct accel_tensor *draft,
                                struct accel_buffer *buffer, uint64_t offset,
                                struct accel_tensor **tensor)
{
    *tensor = malloc(sizeof(**tensor));
    if (!*tensor) {
        buffer_put(buffer);
        return error_no_memory();
    }
    **tensor = *draft;
    (*tensor)->layout.buffer = buffer;
    (*tensor)->layout.offset = offset;
    return ACCEL_OK;
}

enum accel_status accel_tensor_create(struct accel_buffer *buffer,
                                      uint64_t offset, enum accel_dtype dtype,
                                      unsigned rank, const int64_t *shape,
                                      const int64_t *strides,
                                      struct accel_tensor **tensor)
{
    struct accel_tensor draft;

    REQUIRE(tensor);
    *tensor = NULL;
    REQUIRE(buffer);
    TRY(device_enter(buffer->device));
    TRY(describe(&draft, dtype, rank, shape, strides));
    if (offset & (accel_dtype_size(dtype) - 1)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "tensor: offset %" PRIu64 " is not aligned for %s",
                         offset, accel_dtype_name(dtype));
    }
    if (draft.span) {
        TRY(buffer_check_access(buffer, "make a tensor that spans", offset,
                                draft.span, false));
    }
    return finish(&draft, buffer_get(buffer), offset, tensor);
}

enum accel_status accel_tensor_allocate(struct accel_stream *stream,
                                        enum accel_dtype dtype, unsigned rank,
                                        const int64_t *shape,
                                        struct accel_tensor **tensor)
{
    struct accel_buffer *buffer;
    struct accel_tensor draft;

    REQUIRE(tensor);
    *tensor = NULL;
    REQUIRE(stream);
    TRY(describe(&draft, dtype, rank, shape, NULL));
    TRY(accel_pool_allocate(stream_device(stream), stream, ACCEL_MEMORY_HBM,
                            draft.span, &buffer));
    return finish(&draft, buffer, 0, tensor);
}

struct accel_tensor *accel_tensor_retain(struct accel_tensor *tensor)
{
    if (tensor) {
        ref_get(&tensor->refs);
    }
    return tensor;
}

void accel_tensor_destroy(struct accel_tensor *tensor)
{
    if (tensor && ref_put(&tensor->refs)) {
        accel_buffer_destroy(tensor->layout.buffer);
        free(tensor);
    }
}

enum accel_status accel_tensor_get_layout(const struct accel_tensor *tensor,
                                          struct accel_tensor_layout *layout)
{
    REQUIRE(tensor);
    REQUIRE(layout);
    return sized_struct_write(layout, &tensor->layout, sizeof(tensor->layout),
                              "accel_tensor_layout");
}

enum accel_status tensor_check_use(const struct accel_tensor *tensor,
                                   const struct accel_stream *stream,
                                   bool write)
{
    const struct accel_tensor_layout *layout = &tensor->layout;

    TRY(device_enter(stream_device(stream)));
    TRY(device_owns(stream_device(stream), layout->buffer->device, "tensor"));
    for (unsigned i = 0; write && !tensor->dense && i < layout->rank; i++) {
        if (layout->strides[i] == 0 && layout->shape[i] > 1) {
            return error_set(ACCEL_ERROR_INVALID,
                             "cannot write a tensor that repeats its elements: "
                             "axis %u has a size of %" PRId64
                             " and a stride of 0",
                             i, layout->shape[i]);
        }
    }
    return buffer_check_access(layout->buffer, "write", 0, 0, write);
}
