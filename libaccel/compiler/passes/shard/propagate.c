/* SPDX-License-Identifier: MIT */
/*
 * Propagates the marked splits along the axes that ops link, forwards and
 * backwards, until nothing changes. An axis keeps the first split that reaches
 * it. Where two ops then disagree, the partitioner moves the data.
 */
#include "compiler/passes/shard/split.h"

#include <stdlib.h>

struct spreader {
    const struct accel_mesh *mesh;
    /* Indexed by node. */
    struct sharding *shardings;
    bool *marked;
    bool progress;
};

static struct sharding read_mark(const struct accel_mesh *mesh,
                                 const struct accel_value *mark)
{
    struct sharding sharding = { 0 };
    unsigned several = 0;

    for (unsigned axis = 0; axis < ACCEL_MESH_AXES; axis++) {
        several |= mesh->shape[axis] > 1 ? ACCEL_MESH_AXIS(axis) : 0;
    }
    for (unsigned axis = 0; axis < mark->rank; axis++) {
        const struct accel_split split = {
            mark->attr[SHARD_AXES + axis] & several,
            mark->attr[SHARD_REPEAT + axis],
            mark->attr[SHARD_UNITS + axis],
        };

        if (split.mesh_axes && split.units != 1 && mark->shape[axis] != 0) {
            sharding.axis[axis] = split;
        }
    }
    return sharding;
}

static enum accel_status take_mark(struct spreader *s,
                                   const struct accel_value *mark)
{
    const struct accel_value *value = mark->inputs[0];
    struct sharding sharding = read_mark(s->mesh, mark);

    if (s->marked[value->id] &&
        !sharding_equal(&s->shardings[value->id], &sharding)) {
        return node_invalid(mark, "%s is marked twice, and differently",
                            node_name(value).text);
    }
    s->marked[value->id] = true;
    s->shardings[value->id] = sharding;
    return ACCEL_OK;
}

static void offer(struct spreader *s, const struct accel_value *value,
                  unsigned axis, struct accel_split split)
{
    struct sharding *sharding = &s->shardings[value->id];

    if (split.mesh_axes && !s->marked[value->id] &&
        !sharding->axis[axis].mesh_axes &&
        !(sharding_mesh_axes(sharding) & split.mesh_axes) &&
        split_granule(node_dims(value), value->shape[axis], split) !=
            ACCEL_DIM_INVALID) {
        sharding->axis[axis] = split;
        s->progress = true;
    }
}

static void spread_view(struct spreader *s, const struct accel_value *view)
{
    struct sharding base = s->shardings[view->inputs[0]->id], followed;

    view_follow(view, &base, &followed);
    for (unsigned axis = 0; axis < view->rank; axis++) {
        struct accel_split split = s->shardings[view->id].axis[axis];
        int to;

        offer(s, view, axis, followed.axis[axis]);
        if (split.mesh_axes && !split_equal(split, followed.axis[axis]) &&
            (to = view_trace(view, axis, &split)) >= 0) {
            offer(s, view->inputs[0], to, split);
        }
    }
}

static void spread_op(struct spreader *s, const struct accel_value *node)
{
    const struct accel_value *subject = node_subject(node);
    struct accel_split summed = { 0 };

    /* From the operands to the result, and then back to all of them. */
    for (unsigned back = 0; back < 2; back++) {
        for (unsigned i = 0; i < node->input_count; i++) {
            const struct accel_value *input = node->inputs[i];

            for (unsigned axis = 0; axis < input->rank; axis++) {
                struct accel_split own = s->shardings[input->id].axis[axis];
                int link = node_link(node, i, axis);

                if (link == LINK_WHOLE) {
                    continue;
                }
                if (back) {
                    offer(s, input, axis,
                          link == LINK_SUMMED
                              ? summed
                              : s->shardings[subject->id].axis[link]);
                } else if (link != LINK_SUMMED) {
                    offer(s, subject, link, own);
                } else if (!summed.mesh_axes) {
                    summed = own;
                }
            }
        }
    }
}

static void spread(struct spreader *s, const struct accel_value *node)
{
    if (node_is(node, OP_VIEW)) {
        spread_view(s, node);
    } else {
        spread_op(s, node);
    }
}

/* Whether a rank can do its part of a write with its own part of the input. */
static bool can_write(const struct accel_value *node, struct sharding base)
{
    const struct accel_value *dst = node->inputs[0];
    struct sharding own = base;

    if (node_is(dst, OP_VIEW) && !view_follow(dst, &base, &own)) {
        return false;
    }
    for (unsigned axis = 0; axis < dst->rank; axis++) {
        if (own.axis[axis].mesh_axes && node_link(node, 0, axis) < 0) {
            return false;
        }
    }
    return true;
}

/* Drops the splits of a written input that one of its writes cannot keep. */
static enum accel_status allow_write(struct spreader *s,
                                     const struct accel_value *node)
{
    const struct accel_value *base = node_base(node->inputs[0]);
    struct sharding *sharding = &s->shardings[base->id], kept = { 0 };

    for (unsigned axis = 0; axis < base->rank; axis++) {
        kept.axis[axis] = sharding->axis[axis];
        if (can_write(node, kept)) {
            continue;
        }
        /* Only an input's split is binding, since the caller supplies its
         * parts. */
        if (s->marked[base->id] && node_is(base, OP_INPUT)) {
            return node_error(
                node, ACCEL_ERROR_UNSUPPORTED,
                "it cannot write %s while axis %u of that is split",
                node_name(base).text, axis);
        }
        kept.axis[axis] = (struct accel_split){ 0 };
    }
    *sharding = kept;
    return ACCEL_OK;
}

static enum accel_status run(struct spreader *s, struct accel_graph *graph)
{
    for_each_node(node, graph) {
        if (node_is(node, OP_SHARDS)) {
            TRY(take_mark(s, node));
        }
    }
    do {
        s->progress = false;
        for_each_node(node, graph) {
            spread(s, node);
        }
        for_each_node_reverse(node, graph) {
            spread(s, node);
        }
    } while (s->progress);
    for_each_node(node, graph) {
        if (node->op->flags & OP_WRITES_INPUT) {
            TRY(allow_write(s, node));
        }
    }
    return ACCEL_OK;
}

enum accel_status propagate_marks(struct accel_graph *graph,
                                  const struct accel_mesh *mesh,
                                  struct sharding *shardings)
{
    struct spreader spreader = {
        .mesh = mesh,
        .shardings = shardings,
        .marked = calloc(graph->nodes.count + 1, sizeof(bool)),
    };
    enum accel_status status =
        spreader.marked ? run(&spreader, graph) : error_no_memory();

    free(spreader.marked);
    return status;
}
