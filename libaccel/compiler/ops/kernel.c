/* SPDX-License-Identifier: MIT */
/* A user's own kernel as an op. The node's data is the kernel's file. */
#include "runtime/kernel.h"

#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "runtime/log.h"
#include "util/sized_struct.h"

enum {
    KERNEL_GRID,
    KERNEL_ARGS = KERNEL_GRID + QNPU_DIMS
};

_Static_assert(KERNEL_ARGS + ACCEL_KERNEL_MAX_ARGS <= NODE_ATTRS, "no room");
_Static_assert(ACCEL_KERNEL_MAX_INPUTS + 2 <= QNPU_LAUNCH_MAX_TENSORS,
               "the result and the log need a tensor each");

static enum accel_status parse(const struct accel_value *node,
                               struct accel_kernel *kernel)
{
    enum accel_status status =
        kernel_parse(node->data, node->data_size, kernel);

    return status == ACCEL_OK
               ? status
               : node_error(node, status, "%s", accel_last_error());
}

static enum accel_status infer_kernel(struct accel_value *node)
{
    struct accel_kernel kernel;

    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        TRY(node_require(node, 0, node->attr[KERNEL_GRID + dim],
                         "a size of the index space is negative"));
    }
    return parse(node, &kernel);
}

static void add_log(struct packet *packet, struct qnpu_launch *launch)
{
    struct qnpu_tensor *log = packet_next_tensor(packet);

    *log = (struct qnpu_tensor){
        .dtype = QNPU_U8,
        .size = { LOG_SIZE, 1, 1, 1, 1 },
        .view.stride = { 1 },
    };
    packet_set_log_address(packet, &log->view.addr);
    launch->args[TPC_LOG_ARG] = 1;
    launch->flags = QNPU_LAUNCH_IN_ORDER;
}

static enum accel_status lower_kernel(struct program *program,
                                      const struct accel_value *node)
{
    struct accel_kernel kernel;
    struct packet packet;

    TRY(parse(node, &kernel));

    /*
     * The whole file goes into the recipe, so that it keeps the source lines.
     */
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node,
                            &(struct kernel_image){ kernel.data, kernel.size });

    accel_kernel_image(&kernel, launch);
    packet_set_sizes(&packet, launch->grid, &node->attr[KERNEL_GRID],
                     QNPU_DIMS);
    packet_set_sizes(&packet, launch->args, &node->attr[KERNEL_ARGS],
                     ACCEL_KERNEL_MAX_ARGS);
    for (unsigned i = 0; i <= node->input_count; i++) {
        bool result = i == node->input_count;
        struct layout layout = layout_of(result ? node : node->inputs[i]);

        packet_add_tensor(&packet, &layout,
                          result ? ACCESS_WRITE : ACCESS_READ);
    }
    if (kernel.header.flags & TPC_FILE_PRINTS) {
        add_log(&packet, launch);
    }
    return packet_end(&packet);
}

#define GRID(dim) [KERNEL_GRID + (dim)] = { "grid" #dim, ATTR_SIZE }
#define ARG(index) [KERNEL_ARGS + (index)] = { "arg" #index, ATTR_SIZE }

const struct op op_kernel = {
    .name = "kernel",
    .flags = OP_GIVEN_SHAPE | OP_DATA,
    TAKES_BETWEEN(0, ACCEL_KERNEL_MAX_INPUTS),
    .attrs = { GRID(0), GRID(1), GRID(2), GRID(3), GRID(4), ARG(0), ARG(1),
               ARG(2), ARG(3), ARG(4), ARG(5), ARG(6), ARG(7), ARG(8), ARG(9),
               ARG(10) },
    .infer = infer_kernel,
    .lower = lower_kernel,
};

static enum accel_status check_call(const struct accel_value *draft,
                                    const struct accel_kernel_call *call)
{
    if (!call->kernel || (call->input_count && !call->inputs) ||
        (call->grid_rank && !call->grid) || (call->arg_count && !call->args)) {
        return node_invalid(
            draft, "the kernel, or an array that is not empty, is NULL");
    }
    if (call->input_count > ACCEL_KERNEL_MAX_INPUTS ||
        call->grid_rank > QNPU_DIMS ||
        call->arg_count > ACCEL_KERNEL_MAX_ARGS) {
        return node_error(
            draft, ACCEL_ERROR_UNSUPPORTED,
            "it has %zu inputs, %zu dimensions and %zu arguments; the "
            "limits are %d, %d and %d",
            call->input_count, call->grid_rank, call->arg_count,
            ACCEL_KERNEL_MAX_INPUTS, QNPU_DIMS, ACCEL_KERNEL_MAX_ARGS);
    }
    return ACCEL_OK;
}

struct accel_value *
accel_graph_kernel(struct accel_graph *graph,
                   const struct accel_kernel_call *user_call)
{
    struct accel_value draft = { .op = &op_kernel };
    struct accel_kernel_call call;

    if (!draft_open(graph, &draft)) {
        return NULL;
    }

    enum accel_status status =
        sized_struct_read(&call, sizeof(call), user_call, "accel_kernel_call");

    if (status != ACCEL_OK ||
        (status = check_call(&draft, &call)) != ACCEL_OK) {
        return graph_fail(graph, status);
    }
    draft.inputs = (struct accel_value **)call.inputs;
    draft.input_count = call.input_count;
    draft.dtype = call.dtype;
    draft.data = call.kernel->data;
    draft.data_size = call.kernel->size;
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        draft.attr[KERNEL_GRID + dim] =
            dim < call.grid_rank ? call.grid[dim] : 1;
    }
    for (unsigned i = 0; i < call.arg_count; i++) {
        draft.attr[KERNEL_ARGS + i] = call.args[i];
    }
    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        if (!draft_check_dim(&draft, draft.attr[i])) {
            return NULL;
        }
    }
    if (!draft_set_shape(&draft, call.rank, call.shape)) {
        return NULL;
    }
    return graph_add(graph, &draft);
}
