/* SPDX-License-Identifier: MIT */
/* Ops on the order of a row: sorting, reversal, and a mask's positions. */
#include <string.h>

#include "compiler/backend/outer_dims.h"
#include "compiler/ops/indexed.h"

/* Up to this length, sorting many rows at once beats filtering each. */
#define SHORT_ROW 256

enum {
    TOP_K_COUNT,
    TOP_K_SMALLEST
};

static enum accel_status infer_top_k(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];
    accel_dim k = node->attr[TOP_K_COUNT];

    if (x->rank == 0) {
        return node_invalid(node, "a scalar has no rows");
    }
    node->dtype = ACCEL_I32;
    node_shape_like(node, x);
    node->shape[node->rank - 1] = k;
    TRY(node_require(node, node_inner_dim(x, 0), INT32_MAX,
                     "the rows are too long for an i32 index"));
    return node_require(node, k, node_inner_dim(x, 0),
                        "k is more than a row has");
}

/* @parts instances work on each block of @rows rows. */
static struct qnpu_launch *begin_sort(struct packet *packet,
                                      struct program *program,
                                      const struct accel_value *node,
                                      const struct kernel_image *kernel,
                                      accel_dim parts, accel_dim rows)
{
    struct dim_table *dims = node_dims(node);
    struct layout sides[] = { [SORT_INPUT] = layout_of(node->inputs[0]),
                              [SORT_OUTPUT] = layout_of(node) };
    const accel_dim *sizes = sides[SORT_INPUT].size;
    struct qnpu_launch *launch =
        packet_begin_launch(packet, program, node, kernel);

    lower_outer_dims(sides, 2, 1);
    packet_set(packet, &launch->grid[0],
               dim_mul(dims, parts, dim_min(dims, node_inner_dim(node, 0), 1)));
    packet_set(
        packet, &launch->grid[1],
        dim_div(dims, dim_add(dims, sizes[1], dim_sub(dims, rows, 1)), rows));
    packet_set_sizes(packet, &launch->grid[2], &sizes[2], QNPU_DIMS - 2);
    packet_set(packet, &launch->args[SORT_ARG_ROWS], rows);
    launch->args[SORT_ARG_DESCENDING] = !node->attr[TOP_K_SMALLEST];
    packet_add_tensors(packet, sides, 2, SORT_OUTPUT);
    return launch;
}

/* How many rows of this length share an instance. */
static accel_dim rows_in_tile(struct dim_table *dims, accel_dim length)
{
    return dim_max(dims, dim_div(dims, SORT_RUN / 2, dim_max(dims, length, 1)),
                   1);
}

static enum accel_status add_runs(struct program *program,
                                  const struct accel_value *node,
                                  struct layout *runs)
{
    struct dim_table *dims = node_dims(node);
    const struct accel_value *x = node->inputs[0], *scratch;
    accel_dim elements = node_elements(x);

    TRY(program_add_scratch(program, node,
                            dtype_is_wide(x->dtype) ? ACCEL_U64 : ACCEL_U32,
                            dim_mul(dims, elements, 4), &scratch));
    *runs = layout_of(scratch);
    runs->size[0] = runs->stride[1] = node_inner_dim(x, 0);
    runs->size[1] = node_elements_between(x, 0, x->rank - 1);
    runs->size[2] = runs->size[3] = 2;
    runs->stride[2] = elements;
    runs->stride[3] = dim_mul(dims, elements, 2);
    return ACCEL_OK;
}

/* There are launches for the longest row. Those that a row can skip are empty.
 */
static enum accel_status lower_sort(struct program *program,
                                    const struct accel_value *node,
                                    accel_dim length, int64_t longest)
{
    struct dim_table *dims = node_dims(node);
    accel_dim parts = dim_div_up(dims, length, SORT_RUN);
    accel_dim rows = rows_in_tile(dims, length);
    struct layout runs;

    if (node->rank > QNPU_DIMS) {
        return node_error(node, ACCEL_ERROR_UNSUPPORTED,
                          "it takes at most %d axes; reshape first", QNPU_DIMS);
    }
    if (longest > SORT_RUN) {
        TRY(add_runs(program, node, &runs));
    }
    for (int64_t number = 0, run = 0; run < longest;
         run = (int64_t)SORT_RUN << number++) {
        accel_dim needed =
            dim_min(dims, dim_max(dims, dim_sub(dims, length, run), 0), 1);
        struct packet packet;
        struct qnpu_launch *launch =
            begin_sort(&packet, program, node, &kernel_sort,
                       dim_mul(dims, parts, needed), rows);

        launch->args[SORT_ARG_LAUNCH] = number;
        if (longest > SORT_RUN) {
            packet_add_tensor(&packet, &runs, ACCESS_WRITE);
        }
        TRY(packet_end(&packet));
    }
    return ACCEL_OK;
}

static enum accel_status lower_top_k(struct program *program,
                                     const struct accel_value *node)
{
    accel_dim length = node_inner_dim(node->inputs[0], 0);
    int64_t longest = dim_range(node_dims(node), length).max;
    int64_t most = dim_range(node_dims(node), node->attr[TOP_K_COUNT]).max;
    struct packet packet;

    longest = longest < INT32_MAX ? longest : INT32_MAX;
    if (most > TOP_K_MAX || longest <= SHORT_ROW || longest < 4 * most) {
        return lower_sort(program, node, length, longest ? longest : 1);
    }
    begin_sort(&packet, program, node, &kernel_top_k, 1, 1);
    return packet_end(&packet);
}

/* The scratch memory numbers the rows, so a launch must hold all their axes. */
static struct accel_value *build_top_k(struct call *call)
{
    struct accel_value *x = call->operands[0], *rows, *result;
    accel_dim shape[ACCEL_MAX_RANK];

    if (x->rank <= QNPU_DIMS) {
        return call_add_node(call);
    }
    rows = graph_as_matrix(call->graph, x, x->rank - 1);
    call->draft.inputs = &rows;
    result = call_add_node(call);
    call->draft.inputs = NULL;
    memcpy(shape, x->shape, sizeof(shape));
    shape[x->rank - 1] = call->args[TOP_K_COUNT].integer;
    return accel_graph_reshape(call->graph, result, x->rank, shape);
}

const struct op op_top_k = {
    .name = "top_k",
    /* The copy that sort makes of a transposed operand must stay. */
    .flags = OP_SCRATCH | OP_NEEDS_LAYOUT,
    TAKES(1),
    .operands = "x",
    .summary = "The i32 indices of the k largest or smallest elements along "
               "the last axis, in order. NaN is above infinity, the two zeros "
               "are equal, and ties go to the lower index.",
    .attrs[TOP_K_COUNT] = { "k", ATTR_SIZE },
    .attrs[TOP_K_SMALLEST] = { "smallest", ATTR_BOOL, PRESET(false) },
    .build = build_top_k,
    .infer = infer_top_k,
    .lower = lower_top_k,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

struct accel_value *accel_graph_top_k(struct accel_graph *graph,
                                      struct accel_value *x, accel_dim k)
{
    return accel_graph_op(graph, "top_k", OPERANDS(x), ATTRS({ "k", k }));
}

static enum accel_status infer_reverse(struct accel_value *node)
{
    node->dtype = node->inputs[0]->dtype;
    node_shape_like(node, node->inputs[0]);
    return ACCEL_OK;
}

static enum accel_status lower_reverse(struct program *program,
                                       const struct accel_value *node)
{
    struct dim_table *dims = node_dims(node);
    accel_dim length = node_inner_dim(node, 0);
    struct packet packet;
    struct qnpu_launch *launch = begin_sort(
        &packet, program, node, &kernel_reverse,
        dim_div_up(dims, length, SORT_RUN), rows_in_tile(dims, length));

    /* Unsigned integers pass through lanes unchanged. */
    launch->tensors[SORT_INPUT].dtype = launch->tensors[SORT_OUTPUT].dtype =
        dtype_with(QNPU_KIND_UNSIGNED, accel_dtype_size(node->dtype));
    return packet_end(&packet);
}

const struct op op_reverse_rows = {
    .name = "reverse_rows",
    TAKES(1),
    .operands = "x",
    .summary = "x, reversed along its last axis.",
    .infer = infer_reverse,
    .lower = lower_reverse,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

static enum accel_status infer_compact(struct accel_value *node)
{
    const struct accel_value *mask = node->inputs[0];

    if (mask->rank != 1 || mask->dtype != ACCEL_BOOL) {
        return node_invalid(node, "it takes a vector of bool, not %s%s",
                            accel_dtype_name(mask->dtype),
                            node_shape_text(mask).text);
    }
    node->dtype = ACCEL_I64;
    node->rank = 1;
    node->shape[0] = dim_add(node_dims(node), mask->shape[0], 1);
    return ACCEL_OK;
}

static enum accel_status lower_compact(struct program *program,
                                       const struct accel_value *node)
{
    const struct layout sides[] = { [COMPACT_MASK] = layout_of(node->inputs[0]),
                                    [COMPACT_OUTPUT] = layout_of(node) };
    struct packet packet;

    packet_begin_launch(&packet, program, node, &kernel_compact);
    packet_add_tensors(&packet, sides, 2, COMPACT_OUTPUT);
    return packet_end(&packet);
}

const struct op op_compact = {
    .name = "compact",
    TAKES(1),
    .operands = "mask",
    .summary = "For a vector of N bools, N + 1 numbers of i64: the positions "
               "of the true elements, then zeros, and last how many are true.",
    .infer = infer_compact,
    .lower = lower_compact,
};
