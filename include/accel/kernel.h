/* SPDX-License-Identifier: MIT */
/*
 * Runs custom kernels, built with accel-cc, in graphs and command buffers.
 * Kernels run on the TPC, the chip's programmable vector cores.
 */
#ifndef ACCEL_KERNEL_H
#define ACCEL_KERNEL_H

#include "accel/cmdbuf.h"
#include "accel/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * A kernel is not tied to a device. Graphs and command buffers keep what they
 * need of it, so it can be destroyed once it has been added.
 */
struct accel_kernel;

enum accel_status accel_kernel_load(const char *path,
                                    struct accel_kernel **kernel);
/* Loads a kernel from a kernel file's contents, which are copied. */
enum accel_status accel_kernel_load_memory(const void *data, size_t size,
                                           struct accel_kernel **kernel);
void accel_kernel_destroy(struct accel_kernel *kernel);

#define ACCEL_KERNEL_MAX_INPUTS 14
#define ACCEL_KERNEL_MAX_ARGS 11

/*
 * The kernel's tensors are the inputs, and then the result. It sees their axes
 * innermost first. They may have any strides.
 */
struct accel_kernel_call {
    size_t struct_size;
    const struct accel_kernel *kernel;
    struct accel_value *const *inputs;
    size_t input_count;

    /*
     * The result's shape and type. Elements that the kernel does not store are
     * unspecified.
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
 * The kernel must write only its result, and the result must depend only on
 * @call. Like any op, the call may be merged with an identical one,
 * constant-folded, or removed if it is unused.
 */
struct accel_value *accel_graph_kernel(struct accel_graph *graph,
                                       const struct accel_kernel_call *call);

/*
 * For a hand-written LAUNCH packet. Returns the bytes that the packet's
 * image_addr must point to, and sets their size and the entry point in @launch.
 */
const void *accel_kernel_image(const struct accel_kernel *kernel,
                               struct qnpu_launch *launch);
/*
 * Associates @kernel with the latest TPC packet, so that an error in that
 * packet reports the kernel's source line.
 */
enum accel_status accel_cmdbuf_set_kernel(struct accel_cmdbuf *cmdbuf,
                                          const struct accel_kernel *kernel);

/*
 * Returns and clears the text that kernels in the stream's recipes have
 * printed, including in jobs that failed. Synchronize first. The text is valid
 * until the next call. The log holds 1 MiB; if it overflows, its last line says
 * so.
 */
enum accel_status accel_stream_take_log(struct accel_stream *stream,
                                        const char **text);

#ifdef __cplusplus
}
#endif

#endif
