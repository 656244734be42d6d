/* SPDX-License-Identifier: MIT */
/* StableHLO's gather, scatter and dynamic slices. */
#include "compiler/expand/formula.h"
#include "compiler/expand/region_scatter.h"

/* A gather and a scatter have the same attributes, under different names. */
enum {
    ARG_WINDOW_DIMS,
    ARG_COLLAPSED_DIMS,
    ARG_OPERAND_BATCHING,
    ARG_INDEX_BATCHING,
    ARG_INDEX_MAP,
    ARG_VECTOR_DIM,
    ARG_BOUNDS,
    /* For a gather. */
    ARG_SLICE_SIZES,
    /* For a scatter. */
    ARG_MODE = ARG_SLICE_SIZES,
    ARG_COMBINER,
    ARG_UNIQUE,
    ARG_ASSOCIATIVE,
};

#define SKIP_ELEMENTS (QNPU_BOUNDS_WRAP + 1)

/* What the attributes say about the axes. */
struct axes {
    struct accel_value *x, *indices;
    unsigned vector_dim, rank;
    /* Masks: the selection's window axes, and the axes of x that have none. */
    unsigned window, dropped;
};

static enum accel_status check_batching(const struct call *call,
                                        const struct axes *a)
{
    const struct accel_attr *of_x = &call->args[ARG_OPERAND_BATCHING];
    const struct accel_attr *of_indices = &call->args[ARG_INDEX_BATCHING];
    unsigned used = 1U << a->vector_dim, started = 0;

    TRY(call_check_length(call, of_indices, of_x->count));
    TRY(call_check_axes(call, of_indices, a->indices->rank, &used));
    TRY(call_check_axes(call, of_x, a->x->rank, &started));
    for (size_t i = 0; i < of_x->count; i++) {
        if (a->x->shape[of_x->list[i]] !=
            a->indices->shape[of_indices->list[i]]) {
            return node_invalid(
                &call->draft, "the batching axes of %s and %s differ in size",
                node_shape_text(a->x).text, node_shape_text(a->indices).text);
        }
    }
    return call_check_axes(call, &call->args[ARG_INDEX_MAP], a->x->rank,
                           &started);
}

static enum accel_status read_axes(const struct call *call, struct axes *a)
{
    const struct accel_attr *args = call->args,
                            *window = &args[ARG_WINDOW_DIMS];
    bool has_vector = args[ARG_VECTOR_DIM].integer < a->indices->rank;

    a->vector_dim = args[ARG_VECTOR_DIM].integer;
    TRY(node_check_integer(&call->draft, a->indices));
    if (a->vector_dim > a->indices->rank ||
        (accel_dim)args[ARG_INDEX_MAP].count !=
            (has_vector ? a->indices->shape[a->vector_dim] : 1)) {
        return node_invalid(
            &call->draft, "axis %u of the indices, %s, is not a vector of %zu",
            a->vector_dim, node_shape_text(a->indices).text,
            args[ARG_INDEX_MAP].count);
    }
    TRY(check_batching(call, a));
    TRY(call_check_axes(call, &args[ARG_OPERAND_BATCHING], a->x->rank,
                        &a->dropped));
    TRY(call_check_axes(call, &args[ARG_COLLAPSED_DIMS], a->x->rank,
                        &a->dropped));
    TRY(call_check_length(call, window,
                          a->x->rank - __builtin_popcount(a->dropped)));
    a->rank = a->indices->rank - has_vector + window->count;
    for (size_t i = 1; i < window->count; i++) {
        if (window->list[i] < window->list[i - 1]) {
            return node_invalid(&call->draft, "%s is not sorted", window->name);
        }
    }
    return call_check_axes(call, window, a->rank, &a->window);
}

static int batched_with(const struct call *call, unsigned index_axis)
{
    for (size_t i = 0; i < call->args[ARG_INDEX_BATCHING].count; i++) {
        if (call->args[ARG_INDEX_BATCHING].list[i] == index_axis) {
            return (int)call->args[ARG_OPERAND_BATCHING].list[i];
        }
    }
    return FOLLOWS_NOTHING;
}

/* The windows' sizes are those of @updates, or else the gather's slice sizes.
 */
static enum accel_status select_slices(const struct call *call,
                                       const struct axes *a,
                                       const struct accel_value *updates,
                                       struct selection *selection)
{
    const struct accel_attr *map = &call->args[ARG_INDEX_MAP];
    accel_dim shape[ACCEL_MAX_RANK];
    unsigned axis = 0, index_axis = 0;

    *selection = (struct selection){ .bounds = call->args[ARG_BOUNDS].integer };
    for (unsigned i = 0; i < a->rank; i++) {
        if (a->window >> i & 1) {
            axis += __builtin_ctz(~(a->dropped >> axis));
            selection_add_axis(selection,
                               updates ? updates->shape[i]
                                       : call->args[ARG_SLICE_SIZES].list[axis],
                               (int)axis);
            axis++;
        } else {
            index_axis += index_axis == a->vector_dim;
            selection_add_axis(selection, a->indices->shape[index_axis],
                               batched_with(call, index_axis));
            index_axis++;
        }
    }
    TRY(selection_check(call, selection, a->x));
    for (unsigned i = 0; i < a->rank; i++) {
        shape[i] = a->window >> i & 1 ? 1 : selection->shape[i];
    }
    for (size_t i = 0; i < map->count; i++) {
        struct accel_value *starts = a->indices;

        if (map->count > 1) {
            starts = accel_graph_slice(call->graph, starts, (int)a->vector_dim,
                                       (accel_dim)i, 1, 1);
        }
        starts = accel_graph_reshape(call->graph, starts, a->rank, shape);
        TRY(graph_status(call->graph, starts));
        selection->starts[map->list[i]] = starts;
    }
    return ACCEL_OK;
}

static enum accel_status check_slice_sizes(const struct call *call,
                                           const struct axes *a)
{
    const struct accel_attr *sizes = &call->args[ARG_SLICE_SIZES];

    TRY(call_check_length(call, sizes, a->x->rank));
    for (unsigned axis = 0; axis < a->x->rank; axis++) {
        if (a->dropped >> axis & 1) {
            TRY(node_require(&call->draft, sizes->list[axis], 1,
                             "a collapsed or batching axis has a long slice"));
        }
    }
    return ACCEL_OK;
}

static struct accel_value *build_gather(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct axes a = { call->operands[0], call->operands[1] };
    struct accel_value *slices, *everywhere;
    struct selection selection;

    BUILD_TRY(graph, read_axes(call, &a));
    BUILD_TRY(graph, check_slice_sizes(call, &a));
    BUILD_TRY(graph, select_slices(call, &a, NULL, &selection));
    slices = selection_load(&selection, a.x);
    if (call->operand_count < 3) {
        return slices;
    }
    everywhere = graph_filled(graph, ACCEL_BOOL, true, a.x->rank, a.x->shape);
    everywhere = everywhere ? selection_load(&selection, everywhere) : NULL;
    return accel_graph_select(
        graph, everywhere, slices,
        graph_convert(graph, call->operands[2], a.x->dtype));
}

/* Gives each element of a window its own index, and so its own bounds. */
static enum accel_status split_windows(struct selection *selection)
{
    selection->bounds = QNPU_BOUNDS_SKIP;
    for (unsigned i = 0; i < selection->rank; i++) {
        int axis = selection->follows[i];
        struct accel_value *starts = axis < 0 ? NULL : selection->starts[axis];

        if (!starts || selection->shape[i] == 1) {
            continue;
        }

        struct accel_graph *graph = starts->graph;

        starts = graph_as_index(graph, starts);
        starts = accel_graph_binary(graph, ACCEL_ADD, starts,
                                    selection_steps(selection, graph, i));
        TRY(graph_status(graph, starts));
        selection->starts[axis] = starts;
        selection->follows[i] = FOLLOWS_NOTHING;
    }
    return ACCEL_OK;
}

static enum accel_status check_scattered(const struct call *call,
                                         unsigned count,
                                         const struct selection *selection)
{
    const struct accel_value *first = call->operands[0];

    for (unsigned i = 0; i < count; i++) {
        const struct accel_value *x = call->operands[i];
        const struct accel_value *updates = call->operands[count + 1 + i];

        if (!node_has_shape(x, first->rank, first->shape) ||
            !node_has_shape(updates, selection->rank, selection->shape) ||
            updates->dtype != x->dtype) {
            return node_invalid(
                &call->draft,
                "input %u is %s%s and its updates are %s%s, not %s and %s "
                "of one type",
                i, accel_dtype_name(x->dtype), node_shape_text(x).text,
                accel_dtype_name(updates->dtype), node_shape_text(updates).text,
                node_shape_text(first).text,
                shape_text(node_dims(x), selection->rank, selection->shape)
                    .text);
        }
    }
    return ACCEL_OK;
}

static enum accel_status select_updated(const struct call *call, unsigned count,
                                        struct selection *selection)
{
    struct axes a = { call->operands[0], call->operands[count] };
    const struct accel_value *updates = call->operands[count + 1];

    if (call->operand_count % 2 == 0 || call->result_count > count) {
        return node_invalid(
            &call->draft,
            "%u operands and %zu results are not inputs, indices "
            "and as many updates, and a result for each input",
            call->operand_count, call->result_count);
    }
    if (call->args[ARG_MODE].name && call->args[ARG_COMBINER].name) {
        return node_invalid(&call->draft, "it has both a mode and a combiner");
    }
    TRY(read_axes(call, &a));
    if (updates->rank != a.rank) {
        return node_invalid(&call->draft, "the updates are %s, not of rank %u",
                            node_shape_text(updates).text, a.rank);
    }
    TRY(select_slices(call, &a, updates, selection));
    TRY(check_scattered(call, count, selection));
    return call->args[ARG_BOUNDS].integer == SKIP_ELEMENTS
               ? split_windows(selection)
               : ACCEL_OK;
}

static struct accel_value *build_scatter(struct call *call)
{
    unsigned count = call->operand_count / 2;
    struct accel_value *results[SCATTER_MAX_INPUTS];
    struct accel_value *const *updates = &call->operands[count + 1];
    const struct accel_attr *args = call->args;
    struct selection selection;

    BUILD_TRY(call->graph, select_updated(call, count, &selection));
    if (args[ARG_COMBINER].name) {
        const struct region_scatter scatter = {
            call,
            args[ARG_COMBINER].region,
            count,
            call->operands,
            updates,
            args[ARG_UNIQUE].integer,
            args[ARG_ASSOCIATIVE].integer,
        };

        BUILD_TRY(call->graph,
                  scatter_with_region(&scatter, &selection, results));
        return call_results(call, results);
    }
    for (unsigned i = 0; i < count; i++) {
        results[i] = selection_store(&selection, call->operands[i], updates[i],
                                     args[ARG_MODE].integer);
    }
    return call_results(call, results);
}

/* The operands from @first on are the starts. */
static enum accel_status select_window(const struct call *call, unsigned first,
                                       const accel_dim *sizes,
                                       struct selection *selection)
{
    static const accel_dim ones[ACCEL_MAX_RANK] = { 1, 1, 1, 1, 1, 1, 1, 1 };
    const struct accel_value *x = call->operands[0];

    *selection = (struct selection){ .bounds = QNPU_BOUNDS_CLAMP };
    if (call->operand_count - first != x->rank) {
        return node_invalid(&call->draft, "there are %u starts for %u axes",
                            call->operand_count - first, x->rank);
    }
    for (unsigned axis = 0; axis < x->rank; axis++) {
        struct accel_value *start = call->operands[first + axis];

        TRY(node_check_integer(&call->draft, start));
        if (start->rank != 0) {
            return node_invalid(&call->draft, "start %u is %s, not a scalar",
                                axis, node_shape_text(start).text);
        }
        selection_add_axis(selection, sizes[axis], (int)axis);
        /* A whole axis can only start at 0. */
        if (sizes[axis] != x->shape[axis]) {
            selection->starts[axis] =
                accel_graph_reshape(call->graph, start, x->rank, ones);
            TRY(graph_status(call->graph, selection->starts[axis]));
        }
    }
    return selection_check(call, selection, x);
}

static struct accel_value *build_dynamic_slice(struct call *call)
{
    struct accel_value *x = call->operands[0];
    struct selection selection;

    BUILD_TRY(call->graph, call_check_length(call, &call->args[0], x->rank));
    BUILD_TRY(call->graph,
              select_window(call, 1, call->args[0].list, &selection));
    return selection_load(&selection, x);
}

static struct accel_value *build_dynamic_update(struct call *call)
{
    struct accel_value *x = call->operands[0], *update = call->operands[1];
    struct selection selection;

    if (update->rank != x->rank || update->dtype != x->dtype) {
        return call_invalid(
            call, "%s%s cannot be a slice of %s%s",
            accel_dtype_name(update->dtype), node_shape_text(update).text,
            accel_dtype_name(x->dtype), node_shape_text(x).text);
    }
    BUILD_TRY(call->graph, select_window(call, 2, update->shape, &selection));
    return selection_store(&selection, x, update, PUT_REPLACE);
}

#define AXES(name)                        \
    {                                     \
        name, ATTR_LIST, .optional = true \
    }
#define VECTOR_DIM                                                       \
    {                                                                    \
        "index_vector_dim", ATTR_NUMBER, .min = 0, .max = ACCEL_MAX_RANK \
    }

const struct op slices_ops[] = {
    { "gather_slices", TAKES_BETWEEN(2, 3),
      .operands = "x, start_indices, fill",
      .summary = "StableHLO's gather, which clamps each start so that its "
                 "slice fits. With skip, a slice that does not fit holds fill, "
                 "or zero; fail and wrap are as for take.",
      PARAMS(AXES("offset_dims"), AXES("collapsed_slice_dims"),
             AXES("operand_batching_dims"), AXES("start_indices_batching_dims"),
             AXES("start_index_map"), VECTOR_DIM, BOUNDS_ATTR(CLAMP),
             { "slice_sizes", ATTR_LIST }),
      .build = build_gather },
    { "scatter_slices", TAKES_BETWEEN(3, 2 * SCATTER_MAX_INPUTS + 1),
      .results = ACCEL_OP_ANY_RESULTS,
      .operands = "inputs..., scatter_indices, updates...",
      .summary =
          "StableHLO's scatter, which skips each element that is out of range. "
          "The other bounds apply to whole windows. Give a mode, as for put, "
          "or "
          "a combiner of the old elements and the updates, which is applied in "
          "order. That takes a pass for each duplicate of an index, unless the "
          "indices are unique or the combiner is associative.",
      PARAMS(AXES("update_window_dims"), AXES("inserted_window_dims"),
             AXES("input_batching_dims"), AXES("scatter_indices_batching_dims"),
             AXES("scatter_dims_to_operand_dims"), VECTOR_DIM,
             { "bounds", ATTR_ENUM, ATTR_NAMES(BOUNDS_NAMES, "skip_elements"),
               PRESET(SKIP_ELEMENTS) },
             { "mode", ATTR_ENUM, ATTR_NAMES(PUT_MODE_NAMES),
               PRESET(PUT_REPLACE) },
             { "combiner", ATTR_REGION, .optional = true },
             { "unique_indices", ATTR_BOOL, PRESET(false) },
             { "associative", ATTR_BOOL, PRESET(false) }),
      .build = build_scatter },
    { "dynamic_slice", TAKES_BETWEEN(1, 1 + ACCEL_MAX_RANK),
      .operands = "x, starts...",
      .summary = "The slice of x from a scalar start along each axis. The "
                 "starts are clamped so that it fits.",
      PARAMS({ "slice_sizes", ATTR_LIST }), .build = build_dynamic_slice },
    { "dynamic_update_slice", TAKES_BETWEEN(2, 2 + ACCEL_MAX_RANK),
      .operands = "x, update, starts...",
      .summary = "A copy of x, in which update replaces what dynamic_slice "
                 "would give.",
      .build = build_dynamic_update },
    { 0 },
};
