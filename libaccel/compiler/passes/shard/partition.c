/* SPDX-License-Identifier: MIT */
/*
 * Makes one rank's graph. Each op is added again, on this rank's parts of its
 * operands. Every choice depends on the splits alone and never on the rank, so
 * that all ranks issue the same collectives in the same order.
 *
 * The new nodes take the place of the old in a copy of the graph, and so share
 * their sizes.
 */
#include "compiler/passes/shard/split.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/ir/region.h"

/* This rank's part of a value under one sharding. A value may have several. */
struct version {
    struct part part;
    struct version *next;
};

struct partitioner {
    struct accel_graph *graph;
    struct dim_table *dims;
    struct accel_mesh mesh;
    struct arena arena;
    /* The nodes of the unpartitioned graph. */
    struct accel_value **nodes;
    size_t node_count;
    struct graph_tensor *tensors;
    size_t tensor_count;
    /* Indexed by those nodes. */
    struct sharding *shardings;
    struct version **versions;
    bool *needed;
    /*
     * The only user, if a partial sum has a narrower type after that user or
     * after the user's own.
     */
    const struct accel_value **narrower;
    /* The region of the old node that is being added. */
    const struct accel_value *region;
    /* Mesh axes along which an operand, and so the result, is a partial sum. */
    unsigned *owed;
};

/* How an op's work is split: along its result's axes, and the summed axis. */
struct choice {
    struct sharding result;
    struct accel_split summed;
};

static struct accel_value *remember(struct partitioner *p,
                                    const struct accel_value *node,
                                    struct part part)
{
    struct version version = { part, p->versions[node->id] };

    if (!part.value) {
        return NULL;
    }
    p->versions[node->id] = arena_copy(&p->arena, &version, sizeof(version));
    return p->versions[node->id] ? part.value
                                 : graph_fail(p->graph, ACCEL_ERROR_NO_MEMORY);
}

/* The best version to reshard to @wanted; NULL for a view that has none. */
static const struct part *closest(const struct partitioner *p,
                                  const struct accel_value *node,
                                  const struct sharding *wanted)
{
    const struct part *local = NULL, *first = NULL;

    for (const struct version *v = p->versions[node->id]; v; v = v->next) {
        if (sharding_equal(&v->part.sharding, wanted)) {
            return &v->part;
        }
        first = &v->part;
        local = reshard_is_local(&first->sharding, wanted) ? first : local;
    }
    return local ? local : first;
}

static struct accel_value *fetch(struct partitioner *p,
                                 const struct accel_value *node,
                                 const struct sharding *wanted);

/* A view is built at each use, since it shows its base's current contents. */
static struct part open_view(struct partitioner *p,
                             const struct accel_value *view)
{
    const struct accel_value *base = view->inputs[0];
    struct sharding followed = p->shardings[base->id];
    struct part part;

    view_follow(view, &followed, &part.sharding);
    part.value =
        view_of_part(&p->mesh, view, &followed, fetch(p, base, &followed));
    return part;
}

/* This rank's part of a value of the whole graph. */
static struct accel_value *fetch(struct partitioner *p,
                                 const struct accel_value *node,
                                 const struct sharding *wanted)
{
    const struct part *known = closest(p, node, wanted);
    struct part part = known ? *known : open_view(p, node);
    bool lasts = !node_is_mutable(node) && node->region == p->region;

    if (!known && lasts && !remember(p, node, part)) {
        return NULL;
    }
    if (sharding_equal(&part.sharding, wanted)) {
        return part.value;
    }
    part = (struct part){ reshard(&p->mesh, node, part, wanted), *wanted };
    return lasts ? remember(p, node, part) : part.value;
}

/* Whether some axis has this link, and all that do divide into whole units. */
static bool admits(const struct partitioner *p, const struct accel_value *node,
                   int link, struct accel_split split)
{
    bool linked = false;

    if (link == LINK_SUMMED && node_is(node, OP_LOOKS_UP) &&
        split.repeat != 1) {
        return false;
    }
    for (unsigned i = 0; i < node->input_count; i++) {
        for (unsigned axis = 0; axis < node->inputs[i]->rank; axis++) {
            if (node_link(node, i, axis) != link) {
                continue;
            }
            if (split_granule(p->dims, node->inputs[i]->shape[axis], split) ==
                ACCEL_DIM_INVALID) {
                return false;
            }
            linked = true;
        }
    }
    return linked;
}

static void consider(const struct partitioner *p,
                     const struct accel_value *node, struct choice *choice,
                     int link, struct accel_split split)
{
    struct accel_split *slot =
        link == LINK_SUMMED ? &choice->summed : &choice->result.axis[link];
    unsigned taken = sharding_mesh_axes(&choice->result) |
                     choice->summed.mesh_axes | p->owed[node->id];

    if (split.mesh_axes && !slot->mesh_axes && !(split.mesh_axes & taken) &&
        admits(p, node, link, split)) {
        *slot = split;
    }
}

/* The split that all operands have along the summed axis, if they have one. */
static struct accel_split agreed_sum(const struct partitioner *p,
                                     const struct accel_value *node)
{
    const struct accel_split *first = NULL;

    for (unsigned i = 0; i < node->input_count; i++) {
        for (unsigned axis = 0; axis < node->inputs[i]->rank; axis++) {
            const struct accel_split *split =
                &p->shardings[node->inputs[i]->id].axis[axis];

            if (node_link(node, i, axis) != LINK_SUMMED) {
                continue;
            }
            if (first && !split_equal(*first, *split)) {
                return (struct accel_split){ 0 };
            }
            first = split;
        }
    }
    return first ? *first : (struct accel_split){ 0 };
}

/* Prefers resharding the result to resharding the operands. */
static struct choice choose(const struct partitioner *p,
                            const struct accel_value *node)
{
    struct choice choice = { 0 };

    if (node->op->flags & OP_WRITES_INPUT) {
        const struct accel_value *dst = node->inputs[0];
        struct sharding base = p->shardings[node_base(dst)->id];

        choice.result = base;
        if (node_is(dst, OP_VIEW)) {
            view_follow(dst, &base, &choice.result);
        }
        return choice;
    }
    consider(p, node, &choice, LINK_SUMMED, agreed_sum(p, node));
    for (unsigned axis = 0; axis < node->rank; axis++) {
        consider(p, node, &choice, (int)axis,
                 p->shardings[node->id].axis[axis]);
    }
    for (unsigned i = 0; i < node->input_count; i++) {
        for (unsigned axis = 0; axis < node->inputs[i]->rank; axis++) {
            int link = node_link(node, i, axis);

            if (link != LINK_WHOLE) {
                consider(p, node, &choice, link,
                         p->shardings[node->inputs[i]->id].axis[axis]);
            }
        }
    }
    return choice;
}

/*
 * Returns false on failure. Sets *@no_terms if this rank has no terms of the
 * sum.
 */
static bool fetch_operands(struct partitioner *p,
                           const struct accel_value *node,
                           const struct choice *choice,
                           struct accel_value *draft, bool *no_terms)
{
    draft->inputs =
        arena_zeroed(&p->arena, node->input_count, sizeof(*draft->inputs));
    if (!draft->inputs) {
        return graph_fail(p->graph, ACCEL_ERROR_NO_MEMORY);
    }
    for (unsigned i = 0; i < node->input_count; i++) {
        struct sharding wanted = { 0 };

        for (unsigned axis = 0; axis < node->inputs[i]->rank; axis++) {
            int link = node_link(node, i, axis);

            if (link != LINK_WHOLE) {
                wanted.axis[axis] = link == LINK_SUMMED
                                        ? choice->summed
                                        : choice->result.axis[link];
            }
        }
        draft->inputs[i] = fetch(p, node->inputs[i], &wanted);
        if (!draft->inputs[i]) {
            return false;
        }
    }
    *no_terms = choice->summed.mesh_axes &&
                split_count(p->dims, &p->mesh, choice->summed) == 0;
    return true;
}

static struct accel_value *zeros(struct accel_graph *graph,
                                 enum accel_dtype dtype, unsigned rank,
                                 const accel_dim *shape)
{
    const int64_t zero = 0;
    struct accel_value *one =
        accel_graph_constant(graph, dtype, 0, NULL, &zero);

    return graph_add_copy(graph,
                          accel_graph_broadcast(graph, one, rank, shape));
}

static enum accel_combine combine_of(const struct accel_value *node)
{
    int64_t kind = node_is(node, OP_REDUCES) ? node->attr[REDUCE_KIND] : -1;

    if (kind == ACCEL_REDUCE_MIN) {
        return ACCEL_COMBINE_MIN;
    }
    return kind == ACCEL_REDUCE_MAX ? ACCEL_COMBINE_MAX : ACCEL_COMBINE_SUM;
}

/* This rank's terms of a mean, each divided by the total number of terms. */
static struct accel_value *share_of_mean(const struct accel_value *node,
                                         struct accel_value *draft)
{
    struct accel_graph *graph = node->graph;
    accel_dim terms = node->inputs[0]->shape[node->attr[REDUCE_AXIS]];
    struct accel_value *count =
        accel_graph_cast(graph, accel_graph_range(graph, terms, 1), ACCEL_F32);

    draft->inputs[0] = accel_graph_cast(graph, draft->inputs[0], ACCEL_F32);
    draft->attr[REDUCE_KIND] = ACCEL_REDUCE_SUM;
    return accel_graph_cast(
        graph,
        accel_graph_binary(graph, ACCEL_DIV, graph_add(graph, draft), count),
        node->dtype);
}

static struct accel_value *compute(struct partitioner *p,
                                   const struct accel_value *node,
                                   const struct choice *choice,
                                   struct accel_value *draft)
{
    struct accel_value *value;

    if (choice->summed.mesh_axes && node_is(node, OP_REDUCES) &&
        node->attr[REDUCE_KIND] == ACCEL_REDUCE_MEAN) {
        return share_of_mean(node, draft);
    }
    value = choice->summed.mesh_axes && node_is(node, OP_LOOKS_UP)
                ? lookup_in_part(&p->mesh, node, choice->summed, draft)
                : graph_add(p->graph, draft);
    /* The fuse-casts pass may have changed the result's type. */
    if (value && node->op->flags & OP_ANY_FLOAT_RESULT) {
        value->dtype = node->dtype;
    }
    return value;
}

static struct accel_value draft_of(const struct accel_value *node)
{
    struct accel_value draft = {
        .op = node->op,
        .input_count = node->input_count,
        .data = node->data,
        .data_size = node->data_size,
        .dtype = node->dtype,
    };

    memcpy(draft.attr, node->attr, sizeof(draft.attr));
    node_shape_like(&draft, node);
    return draft;
}

/*
 * Adds up the ranks' partial sums, or defers that to the user that narrows
 * them.
 */
static struct part settle(struct partitioner *p, const struct accel_value *node,
                          struct part part, unsigned axes)
{
    const struct accel_value *user = p->narrower[node->id];

    if (user && !p->owed[user->id] && combine_of(node) == ACCEL_COMBINE_SUM) {
        p->owed[user->id] = axes;
        return part;
    }
    return combine_parts(&p->mesh, node, part, axes, combine_of(node),
                         &p->shardings[node->id]);
}

/* Whether partial sums must be kept in f32, and only the total rounded. */
static bool sums_wider(const struct partitioner *p,
                       const struct accel_value *node,
                       const struct choice *choice)
{
    return choice->summed.mesh_axes && !p->narrower[node->id] &&
           combine_of(node) == ACCEL_COMBINE_SUM && !node_is(node, OP_EXACT) &&
           dtype_is_float(node->dtype) &&
           accel_dtype_size(node->dtype) < sizeof(float);
}

static enum accel_status add_op(struct partitioner *p,
                                const struct accel_value *node)
{
    const struct accel_value *subject = node_subject(node);
    struct accel_value draft = draft_of(node), share = *node;
    struct choice choice = choose(p, node);
    struct part part = { .sharding = choice.result };
    accel_dim shape[ACCEL_MAX_RANK];
    bool idle = false;

    if (!fetch_operands(p, node, &choice, &draft, &idle)) {
        return p->graph->failure;
    }
    /* Some ops reject a size of zero, such as attention with no heads. */
    idle &= combine_of(node) == ACCEL_COMBINE_SUM;
    sharding_shape(&p->mesh, subject, &choice.result, shape);
    for (unsigned axis = 0; axis < subject->rank; axis++) {
        idle |= choice.result.axis[axis].mesh_axes && shape[axis] == 0;
    }
    if (node->op->flags & OP_EFFECT) {
        return idle ? ACCEL_OK
                    : graph_status(p->graph, graph_add(p->graph, &draft));
    }
    if (sums_wider(p, node, &choice)) {
        share.dtype = draft.dtype = ACCEL_F32;
        if (node_is(node, OP_REDUCES)) {
            draft.inputs[0] =
                accel_graph_cast(p->graph, draft.inputs[0], ACCEL_F32);
        }
    }
    part.value = idle ? zeros(p->graph, share.dtype, node->rank, shape)
                      : compute(p, &share, &choice, &draft);
    if (choice.summed.mesh_axes || p->owed[node->id]) {
        part = settle(p, &share, part,
                      choice.summed.mesh_axes | p->owed[node->id]);
    }
    if (share.dtype != node->dtype) {
        part.value = accel_graph_cast(p->graph, part.value, node->dtype);
    }
    return graph_status(p->graph, remember(p, node, part));
}

/* Inputs that a pass has removed still take up their numbers. */
static enum accel_status keep_tensors(struct partitioner *p, size_t count)
{
    while (p->graph->tensors.count < count) {
        struct graph_tensor tensor = p->tensors[p->graph->tensors.count];

        tensor.name = arena_string(&p->graph->arena, tensor.name);
        TRY(tensor.name ? array_push(&p->graph->tensors, &tensor)
                        : ACCEL_ERROR_NO_MEMORY);
    }
    return ACCEL_OK;
}

static void describe_part(struct partitioner *p, const struct accel_value *node,
                          const struct sharding *sharding)
{
    struct graph_tensor *tensor =
        &p->graph->tensors.items[node->attr[TENSOR_NUMBER]];

    for (unsigned axis = 0; axis < node->rank; axis++) {
        struct accel_split split = sharding->axis[axis];

        if (split.mesh_axes) {
            tensor->parts[axis] = (struct tensor_part){
                .mesh_axes = split.mesh_axes,
                .repeat = split.repeat,
                .whole = node->shape[axis],
                .start =
                    dim_mul(p->dims, split_start(p->dims, &p->mesh, split),
                            split_granule(p->dims, node->shape[axis], split)),
            };
        }
    }
}

static enum accel_status add_tensor(struct partitioner *p,
                                    const struct accel_value *node)
{
    const struct accel_value *value =
        node->input_count ? node->inputs[0] : node;
    struct part part = { .sharding = p->shardings[value->id] };
    struct accel_value draft = draft_of(node);
    struct accel_value *operand = NULL;

    TRY(keep_tensors(p, node->attr[TENSOR_NUMBER]));
    sharding_shape(&p->mesh, node, &part.sharding, draft.shape);
    if (node->input_count) {
        operand = fetch(p, value, &part.sharding);
        draft.inputs = &operand;
    }
    part.value = graph_add(p->graph, &draft);
    TRY(graph_status(p->graph, remember(p, node, part)));
    describe_part(p, node, &part.sharding);
    return ACCEL_OK;
}

/*
 * No pass removes a collective, so dead nodes must be dropped before any is
 * added.
 */
static enum accel_status find_needed(struct partitioner *p)
{
    for_each_node_reverse(node, p->graph) {
        if (node->op->flags & OP_COLLECTIVE) {
            return node_invalid(node, "a graph with collectives is one rank's "
                                      "already, and cannot be partitioned");
        }
        p->needed[node->id] |= node->op->flags & (OP_EFFECT | OP_NAMED);
        for (unsigned i = 0; p->needed[node->id] && i < node->input_count;
             i++) {
            p->needed[node->inputs[i]->id] = true;
        }
    }
    return ACCEL_OK;
}

/*
 * A sum that is only scaled and then cast to bf16 can cross the links in bf16,
 * which has the range of f32.
 */
static void find_narrowing(struct partitioner *p)
{
    for_each_node_reverse(node, p->graph) {
        bool is_cast = node_is(node, OP_CONVERTS);
        bool scales = node->dtype == ACCEL_F32 && p->narrower[node->id] &&
                      node_is(node, OP_CONVERTS | OP_LINEAR);

        for (unsigned i = 0; i < node->input_count; i++) {
            const struct accel_value *input = node->inputs[i];

            if (input->uses == 1 &&
                (input->dtype == ACCEL_F32 || input->dtype == ACCEL_I32 ||
                 input->dtype == ACCEL_BF16) &&
                (scales || (is_cast && node->dtype == ACCEL_BF16))) {
                p->narrower[input->id] = node;
            }
        }
    }
}

static enum accel_status set_aside(struct partitioner *p)
{
    struct accel_graph *graph = p->graph;
    size_t count = graph->nodes.count;

    p->dims = &graph->dims;
    p->node_count = count;
    p->tensor_count = graph->tensors.count;
    p->nodes =
        arena_copy(&p->arena, graph->nodes.items, count * sizeof(*p->nodes));
    p->tensors = arena_copy(&p->arena, graph->tensors.items,
                            p->tensor_count * sizeof(*p->tensors));
    p->shardings = arena_zeroed(&p->arena, count, sizeof(*p->shardings));
    p->versions = arena_zeroed(&p->arena, count, sizeof(*p->versions));
    p->needed = arena_zeroed(&p->arena, count, sizeof(*p->needed));
    p->narrower = arena_zeroed(&p->arena, count, sizeof(*p->narrower));
    p->owed = arena_zeroed(&p->arena, count, sizeof(*p->owed));
    if (!p->nodes || !p->tensors || !p->shardings || !p->versions ||
        !p->needed || !p->narrower || !p->owed) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    graph_analyse(graph);
    TRY(find_needed(p));
    find_narrowing(p);
    TRY(propagate_marks(graph, &p->mesh, p->shardings));
    graph->nodes.count = graph->tensors.count = 0;
    for (size_t i = 0; i < p->dims->entries.count; i++) {
        p->dims->entries.items[i].source = NULL;
    }
    /* The caller may destroy the graph that this one was copied from. */
    return graph_own_data(graph);
}

static enum accel_status partition(struct partitioner *p)
{
    const char *scope = NULL;

    TRY(set_aside(p));
    for (size_t id = 0; id < p->node_count; id++) {
        const struct accel_value *node = p->nodes[id];

        p->region = id ? region_after(p->nodes[id - 1]) : NULL;
        if (node->scope != scope) {
            scope = node->scope;
            TRY(accel_graph_set_scope(p->graph, scope));
        }
        if (node->op->flags & OP_NAMED) {
            TRY(add_tensor(p, node));
        } else if (p->needed[id] && !node_is(node, OP_VIEW)) {
            TRY(add_op(p, node));
        }
    }
    p->graph->scope = NULL;
    return keep_tensors(p, p->tensor_count);
}

enum accel_status accel_graph_partition(const struct accel_graph *graph,
                                        const struct accel_mesh *mesh,
                                        struct accel_graph **part)
{
    struct partitioner partitioner = { 0 };
    enum accel_status status;

    REQUIRE(part);
    *part = NULL;
    REQUIRE(graph);
    TRY(mesh_read(&partitioner.mesh, mesh));
    if (graph->first_pass > 0) {
        return error_set(ACCEL_ERROR_INVALID,
                         "partition: the graph has been through the slice "
                         "pass or a later one; use it as it was built");
    }
    TRY(graph_copy(graph, &partitioner.graph));
    status = partition(&partitioner);
    arena_free(&partitioner.arena);
    if (status != ACCEL_OK) {
        accel_graph_destroy(partitioner.graph);
        return status;
    }
    *part = partitioner.graph;
    return ACCEL_OK;
}
