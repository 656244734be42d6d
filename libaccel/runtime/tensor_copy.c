/* SPDX-License-Identifier: MIT */
/* Copies between tensors, and to and from the caller's memory. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/stream.h"
#include "runtime/strided.h"
#include "runtime/tensor.h"

/* The caller's memory goes through host buffers of at most this many bytes. */
#define STAGING_BYTES (UINT64_C(4) << 20)

/* A copy with the tensor on @side, and strides of zero on the other. */
static struct strided strided_of(const struct accel_tensor *tensor,
                                 enum side side)
{
    const struct accel_tensor_layout *layout = &tensor->layout;
    struct strided copy = { accel_dtype_size(layout->dtype), layout->rank };

    for (unsigned i = 0; i < layout->rank; i++) {
        copy.axes[i].size = layout->shape[i];
        copy.axes[i].stride[side] =
            layout->shape[i] > 1 ? layout->strides[i] * copy.element_size : 0;
    }
    return copy;
}

static enum accel_status check_copy(const struct accel_tensor_layout *dst,
                                    const struct accel_tensor_layout *src)
{
    bool fits = src->rank <= dst->rank;

    if (dst->dtype != src->dtype) {
        return error_set(ACCEL_ERROR_INVALID,
                         "cannot copy a tensor of %s to one of %s; a cast "
                         "needs a recipe",
                         accel_dtype_name(src->dtype),
                         accel_dtype_name(dst->dtype));
    }
    for (unsigned i = 0; fits && i < src->rank; i++) {
        fits = src->shape[i] == 1 ||
               src->shape[i] == dst->shape[dst->rank - src->rank + i];
    }
    if (!fits) {
        return error_set(ACCEL_ERROR_INVALID,
                         "cannot copy a tensor of shape %s to one of shape %s",
                         number_list(src->rank, src->shape).text,
                         number_list(dst->rank, dst->shape).text);
    }
    return ACCEL_OK;
}

static struct strided strided_between(const struct accel_tensor *dst,
                                      const struct accel_tensor *src)
{
    struct strided copy = strided_of(dst, DST), from = strided_of(src, SRC);

    for (unsigned i = 0; i < from.rank; i++) {
        copy.axes[copy.rank - from.rank + i].stride[SRC] =
            from.axes[i].stride[SRC];
    }
    return copy;
}

static bool has_equal_strides(const struct strided *copy)
{
    for (unsigned i = 0; i < copy->rank; i++) {
        if (copy->axes[i].stride[DST] != copy->axes[i].stride[SRC]) {
            return false;
        }
    }
    return true;
}

enum accel_status tensor_clone(struct accel_stream *stream,
                               struct accel_tensor *src,
                               struct accel_tensor **clone)
{
    TRY(accel_tensor_allocate(stream, src->layout.dtype, src->layout.rank,
                              src->layout.shape, clone));
    return accel_tensor_copy(stream, *clone, src);
}

enum accel_status accel_tensor_copy(struct accel_stream *stream,
                                    struct accel_tensor *dst,
                                    struct accel_tensor *src)
{
    REQUIRE(stream);
    REQUIRE(dst);
    REQUIRE(src);
    TRY(tensor_check_use(dst, stream, true));
    TRY(tensor_check_use(src, stream, false));
    TRY(check_copy(&dst->layout, &src->layout));
    if (!dst->span) {
        return ACCEL_OK;
    }

    uint64_t to = tensor_address(dst), from = tensor_address(src);
    struct strided copy = strided_between(dst, src);
    struct accel_tensor *clone;
    enum accel_status status;

    if (to >= from + src->span || from >= to + dst->span) {
        return strided_copy(stream, __func__, copy, tensor_binding(dst),
                            tensor_binding(src), false);
    }
    if (to == from && has_equal_strides(&copy)) {
        return ACCEL_OK;
    }
    status = tensor_clone(stream, src, &clone);
    if (status == ACCEL_OK) {
        status = accel_tensor_copy(stream, dst, clone);
    }
    accel_tensor_destroy(clone);
    return status;
}

enum accel_status accel_tensor_fill(struct accel_stream *stream,
                                    struct accel_tensor *dst,
                                    const void *element)
{
    uint64_t pattern = 0;

    REQUIRE(stream);
    REQUIRE(dst);
    REQUIRE(element);
    TRY(tensor_check_use(dst, stream, true));
    memcpy(&pattern, element, accel_dtype_size(dst->layout.dtype));
    return dst->span ? strided_fill(stream, __func__, strided_of(dst, DST),
                                    tensor_binding(dst), pattern)
                     : ACCEL_OK;
}

/* A copy between a tensor and the caller's memory, or a piece of one. */
struct transfer {
    struct accel_stream *stream;
    struct strided copy;
    /* The side that @data is on. */
    enum side host;
    char *data;
    struct accel_binding tensor;
};

/*
 * Copies between the caller's memory and @staging, which is dense and has the
 * same order of axes. The DMA engine does any transposition.
 */
static enum accel_status stage(const struct transfer *t,
                               struct accel_buffer *staging)
{
    struct strided copy = t->copy;
    uint64_t size = strided_make_dense(&copy, !t->host);
    char *dense = has_equal_strides(&copy) ? t->data : malloc(size);
    enum accel_status status;

    if (!dense) {
        return error_no_memory();
    }
    if (t->host == SRC && dense != t->data) {
        strided_copy_on_cpu(copy, dense, t->data);
    }
    status = t->host == SRC ? accel_buffer_write(staging, 0, dense, size)
                            : accel_buffer_read(staging, 0, dense, size);
    if (dense != t->data) {
        if (t->host == DST && status == ACCEL_OK) {
            strided_copy_on_cpu(copy, t->data, dense);
        }
        free(dense);
    }
    return status;
}

static enum accel_status transfer_through(const struct transfer *t,
                                          const struct strided *copy,
                                          struct accel_buffer *staging)
{
    const struct accel_binding staged = { staging, 0 };
    enum accel_status status;

    if (t->host == SRC) {
        TRY(stage(t, staging));
        return strided_copy(t->stream, "accel_tensor_write", *copy, t->tensor,
                            staged, true);
    }
    status = strided_copy(t->stream, "accel_tensor_read", *copy, staged,
                          t->tensor, false);
    /* A stream that refuses jobs must still report why, in order to recover. */
    if (status == ACCEL_OK || status == ACCEL_ERROR_JOB_FAILED) {
        TRY(accel_stream_synchronize(t->stream, ACCEL_FOREVER));
    }
    TRY(status);
    return stage(t, staging);
}

static enum accel_status transfer(struct transfer t)
{
    struct accel_buffer *staging;
    enum accel_status status;
    struct strided copy;
    uint64_t size;

    strided_simplify(&t.copy, t.host);
    copy = t.copy;
    size = strided_make_dense(&copy, t.host);
    if (size > STAGING_BYTES) {
        struct strided_axis *outer = &t.copy.axes[t.copy.rank - 1];
        int64_t rows = outer->size, step = STAGING_BYTES / (size / rows);

        for (step += !step; rows > 0; rows -= step) {
            outer->size = rows < step ? rows : step;
            TRY(transfer(t));
            t.data += step * outer->stride[t.host];
            t.tensor.offset += step * outer->stride[!t.host];
        }
        return ACCEL_OK;
    }
    TRY(accel_pool_allocate(stream_device(t.stream), NULL, ACCEL_MEMORY_HOST,
                            size, &staging));
    status = transfer_through(&t, &copy, staging);
    accel_buffer_destroy(staging);
    return status;
}

static enum accel_status start_transfer(struct accel_stream *stream,
                                        struct accel_tensor *tensor,
                                        enum side host, void *data,
                                        const int64_t *strides)
{
    TRY(tensor_check_use(tensor, stream, host == SRC));
    if (!tensor->span) {
        return host == DST ? accel_stream_synchronize(stream, ACCEL_FOREVER)
                           : ACCEL_OK;
    }
    REQUIRE(data);

    struct transfer t = { stream, strided_of(tensor, !host), host, data,
                          tensor_binding(tensor) };
    int64_t elements = 1;

    for (unsigned i = t.copy.rank; i-- > 0;) {
        struct strided_axis *axis = &t.copy.axes[i];
        int64_t stride = strides ? strides[i] : elements, reach;

        if (axis->size == 1) {
            continue;
        }
        if ((host == DST && stride == 0) ||
            __builtin_mul_overflow(stride, axis->size * t.copy.element_size,
                                   &reach) ||
            reach == INT64_MIN) {
            return error_set(ACCEL_ERROR_INVALID,
                             "the host's array cannot have a stride of %" PRId64
                             " on axis %u, whose size is %" PRId64,
                             stride, i, axis->size);
        }
        axis->stride[host] = stride * t.copy.element_size;
        elements *= axis->size;
    }
    return transfer(t);
}

enum accel_status accel_tensor_write(struct accel_stream *stream,
                                     struct accel_tensor *dst, const void *data,
                                     const int64_t *strides)
{
    REQUIRE(stream);
    REQUIRE(dst);
    return start_transfer(stream, dst, SRC, (void *)data, strides);
}

enum accel_status accel_tensor_read(struct accel_stream *stream,
                                    struct accel_tensor *src, void *data,
                                    const int64_t *strides)
{
    REQUIRE(stream);
    REQUIRE(src);
    return start_transfer(stream, src, DST, data, strides);
}
