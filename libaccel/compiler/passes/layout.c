/* SPDX-License-Identifier: MIT */
/*
 * Chooses the layout of each value. A value whose only use is to be moved is
 * computed directly at its destination: a concat, an output, a stored input or
 * a transposed copy. Other values take the axis order that their op prefers or
 * that their input has, so that a chain of elementwise ops after a transpose or
 * a convolution accesses memory sequentially.
 */
#include "compiler/passes/pass.h"

#include <string.h>

#include "compiler/ir/layout.h"

struct facts {
    /* A user depends on its being dense and row-major. */
    bool pinned;
    /* For an input: the id of the latest node so far that accesses it. */
    size_t last_touched;
    /* Likewise, among the nodes that could not overwrite it as they read it. */
    size_t last_needed;
    /* For a store and its operand: the least id of a node that may write there.
     */
    size_t first_writer;
    /* For the root of a kernel: it has a member that is not elementwise. */
    bool mixes_elements;
    bool reordered;
    unsigned order[ACCEL_MAX_RANK];
};

static bool is_movable(const struct accel_value *node)
{
    return (node->op->lower || node->op->expand) && !node->placement &&
           !node_is(node, OP_IMMEDIATE | OP_NEEDS_LAYOUT | OP_EFFECT);
}

static enum accel_status place(struct rewrite *rewrite,
                               struct accel_value *node,
                               const struct layout *layout)
{
    bool valid = layout->offset != ACCEL_DIM_INVALID;

    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        valid &= layout->stride[dim] != ACCEL_DIM_INVALID;
    }
    if (!valid) {
        return node_error(node, ACCEL_ERROR_UNSUPPORTED, "%s",
                          accel_last_error());
    }
    node->placement =
        arena_copy(&rewrite->graph->arena, layout, sizeof(*layout));
    rewrite->progress = true;
    return node->placement ? ACCEL_OK : ACCEL_ERROR_NO_MEMORY;
}

/*
 * If @view only permutes the axes of its base, gives the base's layout that
 * puts the view's elements at @dst.
 */
static bool undo_permutation(const struct accel_value *view,
                             const struct layout *dst, struct layout *result)
{
    struct layout from = layout_of(view), base = layout_of(view->inputs[0]);
    bool matched[ACCEL_MAX_RANK] = { false };

    *result = base;
    result->base = dst->base;
    result->offset = dst->offset;
    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        unsigned match = 0;

        while (match < ACCEL_MAX_RANK &&
               (matched[match] || from.size[match] != base.size[dim] ||
                from.stride[match] != base.stride[dim])) {
            match++;
        }
        if (match == ACCEL_MAX_RANK) {
            return false;
        }
        matched[match] = true;
        result->stride[dim] = dst->stride[match];
    }
    return from.offset == 0;
}

static bool is_whole(const struct accel_value *value)
{
    struct layout layout = layout_of(value);

    return layout_is_whole(&layout);
}

/* The same for a view that only reshapes its base, if @dst is all of a
 * variable or an output. */
static bool undo_reshape(const struct accel_value *view,
                         const struct layout *dst, struct layout *result)
{
    *result = layout_of(view->inputs[0]);
    result->base = dst->base;
    return node_is(dst->base, OP_VARIABLE | OP_NAMED) &&
           !node_is(dst->base, OP_INPUT) && layout_is_whole(dst) &&
           is_whole(view);
}

/* Only a node whose id is @barrier or more may write to @dst for @user. */
static enum accel_status compute_at(struct rewrite *rewrite,
                                    const struct accel_value *user,
                                    struct accel_value *value,
                                    const struct layout *dst, size_t barrier)
{
    struct accel_value *base = node_base(value);
    struct layout layout = layout_of(value);

    if (value->uses != 1 || base->uses != 1 || !is_movable(base) ||
        base->id < barrier || base->block != user->block ||
        base->dtype != dst->base->dtype ||
        memcmp(layout.size, dst->size, sizeof(layout.size)) != 0 ||
        /*
         * A join is written in every iteration, not just at its own position.
         */
        (node_is(base, OP_TILED) && dst->base->written)) {
        return ACCEL_OK;
    }
    if (value != base) {
        if (!undo_reshape(value, dst, &layout) &&
            !undo_permutation(value, dst, &layout)) {
            return ACCEL_OK;
        }
        TRY(place(rewrite, base, &layout));
    }
    return place(rewrite, value, dst);
}

/* Whether an update that is computed in a variable can start there too. */
static bool continues_update(const struct accel_value *node, unsigned input,
                             const struct layout *dst)
{
    return node_is(node, OP_UPDATES_FIRST_INPUT) && input == 0 &&
           node_is(dst->base, OP_VARIABLE) && dst->base->id < node->id &&
           layout_is_whole(dst) && is_whole(node->inputs[0]);
}

static enum accel_status pass_destinations_on(struct rewrite *rewrite,
                                              struct facts *facts,
                                              struct accel_value *node)
{
    struct layout dst;

    for (unsigned i = 0; node->op->destination && i < node->input_count; i++) {
        if (!node->op->destination(node, i, &dst)) {
            continue;
        }
        /*
         * Only the store knows how early a graph input can safely be written.
         */
        if (node_is(node, OP_WRITES_INPUT) || continues_update(node, i, &dst)) {
            size_t first = facts[node->id].first_writer;

            TRY(compute_at(rewrite, node, node->inputs[i], &dst, first));
            if (node_base(node->inputs[i])->placement) {
                facts[node_base(node->inputs[i])->id].first_writer = first;
            }
        } else if (dst.base == node || !dst.base->written) {
            TRY(compute_at(rewrite, node, node->inputs[i], &dst, 0));
        }
    }
    return ACCEL_OK;
}

static size_t kernel_id(const struct accel_value *node)
{
    return node->fused_into ? node->fused_into->id : node->id;
}

/* Whether the result of @node's kernel may take the memory of this input. */
static bool can_overwrite(const struct facts *facts,
                          const struct accel_value *node, unsigned input)
{
    if (!node_base(node->inputs[input])->written ||
        !is_whole(node->inputs[input])) {
        return false;
    }
    return node->op->flags & OP_UPDATES_FIRST_INPUT
               ? input == 0
               : !facts[kernel_id(node)].mixes_elements;
}

/* The last reader of a variable may compute its next value in place. */
static size_t first_writer(const struct facts *facts,
                           const struct accel_value *store)
{
    const struct facts *target = &facts[node_base(store->inputs[0])->id];
    bool in_place = node_is(store->inputs[0], OP_VARIABLE) &&
                    is_whole(store->inputs[1]) &&
                    target->last_needed < target->last_touched;

    return target->last_touched + !in_place;
}

static void gather_facts(const struct accel_graph *graph, struct facts *facts)
{
    for_each_node(node, graph) {
        facts[kernel_id(node)].mixes_elements |=
            !node->op->expand || node->op->flags & OP_REDUCES;
    }
    for_each_node(node, graph) {
        size_t id = kernel_id(node);

        /* A variable is first written where it is declared. */
        if (node_is(node, OP_VARIABLE)) {
            facts[id].last_touched = facts[id].last_needed = id;
        }
        if (node->op->flags & OP_WRITES_INPUT) {
            facts[node->id].first_writer = first_writer(facts, node);
        }
        for (unsigned i = 0; i < node->input_count; i++) {
            struct facts *base = &facts[node_base(node->inputs[i])->id];

            base->pinned |= node->op->flags & (OP_NEEDS_LAYOUT | OP_NAMED);
            if (!node_is(node, OP_VIEW) && id > base->last_touched) {
                base->last_touched = id;
            }
            if (!node_is(node, OP_VIEW) && id > base->last_needed &&
                !can_overwrite(facts, node, i)) {
                base->last_needed = id;
            }
        }
    }
}

static bool keeps_order(const struct accel_value *node)
{
    return node->op->flags & OP_KEEPS_ORDER ||
           (node->op->expand && !node_is(node, OP_REDUCES));
}

static void choose_order(struct facts *facts, const struct accel_value *node)
{
    struct facts *own = &facts[node->id];
    struct layout layout = layout_of(node);

    if (node->op->flags & OP_CHANNELS_INNERMOST) {
        layout.stride[layout_dim(node, 1)] = -1;
    } else if (!node_is(node, OP_VIEW)) {
        for (unsigned i = 0; keeps_order(node) && i < node->input_count; i++) {
            const struct accel_value *input = node->inputs[i];

            if (facts[input->id].reordered && input->rank == node->rank) {
                own->reordered = true;
                memcpy(own->order, facts[input->id].order, sizeof(own->order));
                break;
            }
        }
        return;
    }
    layout_order(&layout, own->order);
    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        own->reordered |= own->order[dim] != dim;
    }
}

static enum accel_status reorder(struct rewrite *rewrite, struct facts *facts,
                                 struct accel_value *node)
{
    struct facts *own = &facts[node->id];

    choose_order(facts, node);
    if (!own->reordered || node_is(node, OP_VIEW) || node->fused_into) {
        return ACCEL_OK;
    }
    if (own->pinned || !is_movable(node)) {
        own->reordered = false;
        return ACCEL_OK;
    }

    struct layout layout = layout_of(node);
    accel_dim run = 1;

    for (unsigned i = 0; i < ACCEL_MAX_RANK; i++) {
        unsigned dim = own->order[i];

        layout.stride[dim] = layout.size[dim] == 1 ? 0 : run;
        run = dim_mul(node_dims(node), run, layout.size[dim]);
    }
    return place(rewrite, node, &layout);
}

static enum accel_status run(struct rewrite *rewrite)
{
    struct facts *facts = rewrite_table(rewrite, sizeof(*facts));

    if (!facts) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    gather_facts(rewrite->graph, facts);
    for_each_node_reverse(node, rewrite->graph) {
        TRY(pass_destinations_on(rewrite, facts, node));
    }
    for_each_node(node, rewrite->graph) {
        TRY(reorder(rewrite, facts, node));
    }
    return ACCEL_OK;
}

const struct pass pass_layout = { "layout", run };
