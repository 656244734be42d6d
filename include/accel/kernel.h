/* SPDX-License-Identifier: MIT */
/*
 * Your own TPC kernels, as accel-cc builds them, in graphs and command buffers.
 */
#ifndef ACCEL_KERNEL_H
#define ACCEL_KERNEL_H

#include "accel/cmdbuf.h"
#include "accel/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It belongs to no device. Graphs and command buffers keep what they need. */
struct accel_kernel;

enum accel_status accel_kernel_load(const char *path,
                                    struct accel_kernel **kernel);
/* From the contents of such a file, which are copied. */
enum accel_status accel_kernel_load_memory(const void *data, size_t size,
                                           struct accel_kernel **kernel);
void accel_kernel_destroy(struct accel_kernel *kernel);

#define ACCEL_KERNEL_MAX_INPUTS 14
#define ACCEL_KERNEL_MAX_ARGS 11

/*
 * The kernel's tensors are the inputs, and then the result. It sees their axes
 * innermost first, and whatever their strides are.
 */
struct accel_kernel_call {
    size_t struct_size;
    const struct accel_kernel *kernel;
    struct accel_value *const *inputs;
    size_t input_count;

    /*
     * Of the result. Elements that the kernel does not store are unspecified.
     */
    const accel_dim *shape;
    unsigned rank;
    enum accel_dtype dtype;

    /* The sizes of the index space, from i0 on; at most 5. */
    const accel_dim *grid;
    size_t grid_rank;
    /* For tpc_arg(), or the bits of a float for tpc_float_arg(). */
    const accel_dim *args;
    size_t arg_count;
};

/*
 * The kernel must store to the result alone, and that must depend on nothing
 * but the call: like any op, it may be merged with its twin, folded or left
 * out.
 */
struct accel_value *accel_graph_kernel(struct accel_graph *graph,
                                       const struct accel_kernel_call *call);

/*
 * For a hand-written LAUNCH packet: the bytes that its image_addr must point
 * to, with their size and the entry point set in @launch.
 */
const void *accel_kernel_image(const struct accel_kernel *kernel,
                               struct qnpu_launch *launch);
/* Has a failure of the TPC's latest packet name the source line of @kernel. */
enum accel_status accel_cmdbuf_set_kernel(struct accel_cmdbuf *cmdbuf,
                                          const struct accel_kernel *kernel);

/*
 * Takes what the kernels of the stream's recipes have printed, also in a job
 * that failed. Synchronize first. The text lasts until the next call. The log
 * holds 1 MiB, and a last line tells of text that did not fit.
 */
enum accel_status accel_stream_take_log(struct accel_stream *stream,
                                        const char **text);

#ifdef __cplusplus
}
#endif

#endif
