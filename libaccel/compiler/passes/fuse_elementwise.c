/* SPDX-License-Identifier: MIT */
/*
 * Gathers elementwise ops and reductions into groups that each become one
 * generated kernel. That covers activations, and norms and softmaxes that are
 * spelled out in primitives.
 *
 * A group has one result, its root, and works over one shape, its domain. Going
 * from users to inputs, a node joins when all its users are in the same group.
 * The root may reduce any axis. Other members may reduce the last one, if whole
 * rows fit in the TPC's local memory.
 */
#include "compiler/passes/pass.h"

#include <string.h>

#include "compiler/backend/tile_program.h"

struct group {
    accel_dim domain[ACCEL_MAX_RANK];
    unsigned members;
    /* Inputs from outside; one that is used twice counts twice. */
    unsigned loads;
    /*
     * How many members and loads need a whole tile, not just one lane per row.
     */
    unsigned tiles;
    /* How many of the loads are indices or sizes. */
    unsigned indices;
    /* Whether a member reduces, and whether one other than the root does. */
    bool reduces, holds_rows;
    /* Some lanes have 64 bits. */
    bool wide;
};

struct fuser {
    /* Indexed by root. */
    struct group *groups;
    /*
     * For each node: its users' common root so far, or itself if they differ.
     */
    struct accel_value **wanted_by;
    /* For each node: why it has not joined that root. */
    const char **refusals;
    /* Only verify the groups that the nodes' fused_into fields describe. */
    bool checking;
};

static bool is_row_reduction(const struct accel_value *node)
{
    return node->op->flags & OP_REDUCES &&
           node->attr[REDUCE_AXIS] == node->rank - 1;
}

/* The TPC can round a lane to any type but FP8. */
static bool can_stay_in_lanes(const struct accel_value *node)
{
    return node->op->flags & OP_EXACT || !dtype_is_float(node->dtype) ||
           accel_dtype_size(node->dtype) > 1;
}

static unsigned takes_tile(const struct accel_value *node)
{
    return node_inner_dim(node, 0) != 1;
}

/* Whether it covers the domain, or has one element for each of its rows. */
static bool fits_domain(const struct accel_value *node, unsigned rank,
                        const struct group *group)
{
    return node_has_shape(node, rank, group->domain) ||
           (node->rank == rank && rank > 0 && !takes_tile(node) &&
            memcmp(node->shape, group->domain,
                   (rank - 1) * sizeof(accel_dim)) == 0);
}

static bool widen_for_reduction(struct group *group,
                                const struct accel_value *node)
{
    accel_dim *row = &group->domain[node->rank - 1];
    accel_dim length = node_inner_dim(node->inputs[0], 0);

    if (*row != length && (*row != 1 || group->reduces)) {
        return false;
    }
    *row = length;
    group->reduces = true;
    return true;
}

static const char *join_reduction(struct group *group,
                                  const struct accel_value *root,
                                  const struct accel_value *node)
{
    if (node == root) {
        memcpy(group->domain, node->inputs[0]->shape, sizeof(group->domain));
        group->reduces = true;
        return NULL;
    }
    if (!is_row_reduction(node) ||
        (root->op->flags & OP_REDUCES && !is_row_reduction(root))) {
        return "it reduces another axis than the last";
    }
    group->holds_rows = true;
    return widen_for_reduction(group, node)
               ? NULL
               : "it reduces rows of another length than the kernel's";
}

/* Returns NULL, or why the node cannot join. */
static const char *try_join(struct group *group, const struct accel_value *root,
                            const struct accel_value *node)
{
    struct group grown = *group;
    /* Such a node is an index or a size, which costs little to repeat. */
    bool is_index = node->input_count == 0;

    if (!is_index && !fits_domain(node, root->rank, group)) {
        return "it is broadcast, and would be computed many times over";
    }
    if (node->op->flags & OP_REDUCES) {
        const char *refusal = join_reduction(&grown, root, node);

        if (refusal) {
            return refusal;
        }
    }
    grown.indices += is_index;
    grown.loads += is_index;
    grown.wide |= dtype_is_wide(node->dtype) || is_index;
    grown.members++;
    if (node != root) {
        grown.loads -= node->uses;
        grown.tiles -= node->uses * takes_tile(node);
    }
    grown.tiles += takes_tile(node);
    for (unsigned i = 0; i < node->input_count; i++) {
        grown.loads += !(node->inputs[i]->op->flags & OP_IMMEDIATE);
        grown.wide |= dtype_is_wide(node->inputs[i]->dtype);
        grown.tiles += takes_tile(node->inputs[i]);
    }
    if (grown.members > TILE_PROGRAM_MAX_NODES ||
        grown.loads > TILE_PROGRAM_MAX_LOADS ||
        grown.indices > TILE_PROGRAM_MAX_INDICES) {
        return "the kernel has as many ops or inputs as one can have";
    }
    if (grown.holds_rows &&
        !tile_program_holds_rows(
            grown.wide ? 2 * grown.tiles + TILE_TEMPORARIES_PER_NODE
                       : grown.tiles,
            dim_range(node_dims(node), grown.domain[root->rank - 1]).max)) {
        return "the kernel's whole rows would not fit in local memory";
    }
    *group = grown;
    return NULL;
}

static const char *join_users(struct fuser *fuser,
                              const struct accel_value *node,
                              const struct accel_value *root)
{
    if (!root || root == node) {
        return "not all of its uses are in one generated kernel";
    }
    if (fuser->checking && node->fused_into != root) {
        return "its uses are in another kernel";
    }
    if (!can_stay_in_lanes(node)) {
        return "its result must be stored, to be rounded to its type";
    }
    if (!node_can_sink(node, root)) {
        return "an input that it reads is written between them";
    }
    return try_join(&fuser->groups[root->id], root, node);
}

/* Returns the root of the node's group, or NULL if it is in none. */
static struct accel_value *place(struct fuser *fuser, struct accel_value *node)
{
    struct accel_value *root = fuser->wanted_by[node->id];
    struct group *own = &fuser->groups[node->id];

    if (!node->op->expand || node->op->flags & OP_IMMEDIATE) {
        fuser->refusals[node->id] = "it is not elementwise";
        return NULL;
    }
    fuser->refusals[node->id] = join_users(fuser, node, root);
    if (!fuser->refusals[node->id]) {
        return root;
    }
    memcpy(own->domain, node->shape, sizeof(own->domain));

    const char *refusal = try_join(own, node, node);

    if (refusal) {
        fuser->refusals[node->id] = refusal;
    }
    return refusal ? NULL : node;
}

static enum accel_status start(struct fuser *fuser, struct rewrite *rewrite)
{
    fuser->groups = rewrite_table(rewrite, sizeof(*fuser->groups));
    fuser->wanted_by = rewrite_table(rewrite, sizeof(*fuser->wanted_by));
    fuser->refusals = rewrite_table(rewrite, sizeof(*fuser->refusals));
    return fuser->groups && fuser->wanted_by && fuser->refusals
               ? ACCEL_OK
               : ACCEL_ERROR_NO_MEMORY;
}

/* Returns the root into which the node is fused, or NULL. */
static struct accel_value *visit(struct fuser *fuser, struct accel_value *node)
{
    struct accel_value *root = place(fuser, node);

    for (unsigned i = 0; i < node->input_count; i++) {
        struct accel_value *input = node->inputs[i];
        struct accel_value **wanted = &fuser->wanted_by[input->id];

        *wanted = root && (!*wanted || *wanted == root) ? root : input;
    }
    return root == node ? NULL : root;
}

static bool computes(const struct accel_value *node)
{
    return (node->op->lower || node->op->expand) &&
           !(node->op->flags & (OP_EFFECT | OP_IMMEDIATE));
}

static void explain(const struct rewrite *rewrite, const struct fuser *fuser,
                    const struct accel_value *input,
                    const struct accel_value *user)
{
    const struct accel_value *base = node_base(input);

    if (input->fused_into || !computes(base) || !computes(user)) {
        return;
    }
    if (!base->op->expand || !user->op->expand) {
        rewrite_remark(rewrite, base, user, "%s is not elementwise",
                       (base->op->expand ? user : base)->op->name);
    } else if (base != input) {
        rewrite_remark(rewrite, base, user, "it is read through a view");
    } else {
        rewrite_remark(rewrite, base, user, "%s", fuser->refusals[base->id]);
    }
}

static enum accel_status run(struct rewrite *rewrite)
{
    struct fuser fuser = { 0 };

    TRY(start(&fuser, rewrite));
    for_each_node_reverse(node, rewrite->graph) {
        node->fused_into = visit(&fuser, node);
        rewrite->progress |= node->fused_into != NULL;
    }
    for_each_node(node, rewrite->graph) {
        for (unsigned i = 0; i < node->input_count; i++) {
            if (i == 0 || node->inputs[i] != node->inputs[i - 1]) {
                explain(rewrite, &fuser, node->inputs[i], node);
            }
        }
    }
    return ACCEL_OK;
}

const struct pass pass_fuse_elementwise = { "fuse-elementwise", run };

enum accel_status graph_check_fusions(struct accel_graph *graph,
                                      const struct accel_value **culprit)
{
    struct rewrite rewrite = { .graph = graph };
    struct fuser fuser = { .checking = true };
    enum accel_status status = start(&fuser, &rewrite);

    for_each_node_reverse(node, graph) {
        if (status == ACCEL_OK && visit(&fuser, node) != node->fused_into) {
            *culprit = node;
            status = node_invalid(node, "it cannot be fused: %s",
                                  fuser.refusals[node->id]);
        }
    }
    arena_free(&rewrite.arena);
    return status;
}
