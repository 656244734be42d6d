/* SPDX-License-Identifier: MIT */
/* Collectives as ops. Their algorithms are in backend/collective. */
#include "compiler/backend/collective/plan.h"
#include "compiler/ir/build.h"

enum {
    MESH_SHAPE,
    MESH_RANK = MESH_SHAPE + ACCEL_MESH_AXES,
    MESH_FIRST_CHIP,
    MESH_AXES,
    COMBINE,
    ROOT,
    ROWS,
    TO,
    FROM,
};

#define NUMBER(name, least, most)                        \
    {                                                    \
        name, ATTR_NUMBER, .min = (least), .max = (most) \
    }
#define A_RANK(name) NUMBER(name, 0, ACCEL_MESH_MAX_RANKS - 1)
#define MESH_ATTRS                                                     \
    .attrs[MESH_SHAPE] = NUMBER("mesh0", 1, ACCEL_MESH_MAX_RANKS),     \
    .attrs[MESH_SHAPE + 1] = NUMBER("mesh1", 1, ACCEL_MESH_MAX_RANKS), \
    .attrs[MESH_SHAPE + 2] = NUMBER("mesh2", 1, ACCEL_MESH_MAX_RANKS), \
    .attrs[MESH_RANK] = A_RANK("rank"),                                \
    .attrs[MESH_FIRST_CHIP] = NUMBER("first_chip", 0, QNPU_MAX_CHIPS - 1)
#define GROUP_ATTRS \
    MESH_ATTRS, .attrs[MESH_AXES] = NUMBER("axes", 0, ACCEL_MESH_ALL)
#define FLAGS (OP_COLLECTIVE | OP_NEEDS_LAYOUT)

/* Each op is the first member of one of these. */
struct collective_op {
    struct op op;
    enum collective kind;
};

static enum collective kind_of(const struct accel_value *node)
{
    return ((const struct collective_op *)node->op)->kind;
}

static bool has_attr(const struct accel_value *node, unsigned attr)
{
    return node->op->attrs[attr].name;
}

static struct accel_mesh mesh_of(const struct accel_value *node)
{
    const int64_t *shape = &node->attr[MESH_SHAPE];

    return (struct accel_mesh){
        .struct_size = sizeof(struct accel_mesh),
        .shape = { shape[0], shape[1], shape[2] },
        .rank = node->attr[MESH_RANK],
        .first_chip = node->attr[MESH_FIRST_CHIP],
    };
}

static enum accel_status check_peer(const struct accel_value *node,
                                    const struct accel_mesh *mesh,
                                    unsigned attr)
{
    unsigned ranks = group_of(mesh, ACCEL_MESH_ALL).size;

    if (has_attr(node, attr) &&
        (node->attr[attr] >= ranks || node->attr[attr] == mesh->rank)) {
        return node_invalid(node, "%d is not a peer of rank %u in a mesh of %u",
                            (int)node->attr[attr], mesh->rank, ranks);
    }
    return ACCEL_OK;
}

static enum accel_status require_equal(const struct accel_value *node,
                                       accel_dim a, accel_dim b,
                                       const char *otherwise)
{
    TRY(node_require(node, a, b, otherwise));
    return node_require(node, b, a, otherwise);
}

/* For the ops that split rows among the members. */
static enum accel_status infer_rows(struct accel_value *node,
                                    const struct group *group)
{
    struct dim_table *dims = node_dims(node);
    accel_dim rows = node->shape[0];

    if (node->rank == 0) {
        return node_invalid(node, "a scalar has no rows");
    }
    if (kind_of(node) == COLLECTIVE_REDUCE_SCATTER) {
        node->shape[0] = chunk_count(dims, rows, group->self, group->size);
        return ACCEL_OK;
    }
    if (kind_of(node) == COLLECTIVE_ALL_TO_ALL) {
        return require_equal(
            node, rows,
            dim_mul(dims, dim_div(dims, rows, group->size), group->size),
            "the members cannot have equal parts of the rows");
    }
    node->shape[0] = node->attr[ROWS];
    return require_equal(
        node, rows, chunk_count(dims, node->shape[0], group->self, group->size),
        "the operand is not this member's share of the rows");
}

static enum accel_status take_operand(struct accel_value *node)
{
    struct layout layout = layout_of(node->inputs[0]);

    if (!layout_is_dense(&layout, ACCEL_MAX_RANK)) {
        return node_invalid(node,
                            "its operand is not contiguous; copy it first");
    }
    if (!(node->op->flags & OP_EFFECT)) {
        node->dtype = node->inputs[0]->dtype;
        node_shape_like(node, node->inputs[0]);
    }
    if (node->attr[COMBINE] == ACCEL_COMBINE_MEAN) {
        return node_check_float(node, node->inputs[0]);
    }
    return ACCEL_OK;
}

static enum accel_status infer(struct accel_value *node)
{
    struct accel_mesh given = mesh_of(node), mesh;
    enum accel_status status = mesh_read(&mesh, &given);
    enum collective kind = kind_of(node);
    struct group group;

    if (status != ACCEL_OK) {
        return node_error(node, status, "%s", accel_last_error());
    }
    group = group_of(&mesh, node->attr[MESH_AXES]);
    TRY(check_peer(node, &mesh, TO));
    TRY(check_peer(node, &mesh, FROM));
    if (node->attr[ROOT] >= group.size) {
        return node_invalid(node, "there is no root %d among %u members",
                            (int)node->attr[ROOT], group.size);
    }
    if (node->input_count) {
        TRY(take_operand(node));
    }
    return kind == COLLECTIVE_REDUCE_SCATTER || kind == COLLECTIVE_ALL_GATHER ||
                   kind == COLLECTIVE_ALL_TO_ALL
               ? infer_rows(node, &group)
               : ACCEL_OK;
}

static enum accel_status lower_collective(struct program *program,
                                          const struct accel_value *node)
{
    struct accel_mesh mesh = mesh_of(node);
    struct plan plan = {
        .dims = node_dims(node),
        .group = group_of(&mesh, node->attr[MESH_AXES]),
        .kind = kind_of(node),
        .dtype = ACCEL_U8,
        .op = node->attr[COMBINE],
        .root = node->attr[ROOT],
        .row_elements = 1,
        .to = has_attr(node, TO) ? (int)node->attr[TO] : -1,
        .from = has_attr(node, FROM) ? (int)node->attr[FROM] : -1,
    };
    const struct accel_value *whole =
        plan.kind == COLLECTIVE_ALL_GATHER || !node->input_count
            ? node
            : node->inputs[0];

    if (plan.kind == COLLECTIVE_REDUCE_SCATTER ||
        plan.kind == COLLECTIVE_ALL_GATHER) {
        plan.rows = whole->shape[0];
        plan.row_elements =
            dim_product(plan.dims, whole->rank - 1, whole->shape + 1);
    } else if (plan.kind != COLLECTIVE_BARRIER) {
        plan.rows = node_elements(whole);
    }
    if (plan.kind != COLLECTIVE_BARRIER) {
        plan.dtype = whole->dtype;
    }
    plan.levels = group_levels(&plan.group, program->figures);
    return plan_lower(&plan, program, node);
}

#define COLLECTIVE(kind, name_, flags_, inputs, ...) \
    {                                                \
        { .name = (name_),                           \
          .flags = FLAGS | (flags_),                 \
          TAKES(inputs),                             \
          .infer = infer,                            \
          .lower = lower_collective,                 \
          __VA_ARGS__ },                             \
            COLLECTIVE_##kind                        \
    }
#define COMBINE_ATTR .attrs[COMBINE] = { "combine", ATTR_ENUM, combine_names }

enum {
    ALL_REDUCE,
    REDUCE_SCATTER,
    ALL_GATHER,
    ALL_TO_ALL,
    BROADCAST_FROM,
    BARRIER,
    SEND,
    RECEIVE,
    SEND_RECEIVE,
};

static const struct collective_op ops[] = {
    [ALL_REDUCE] =
        COLLECTIVE(ALL_REDUCE, "all_reduce", 0, 1, GROUP_ATTRS, COMBINE_ATTR),
    [REDUCE_SCATTER] = COLLECTIVE(REDUCE_SCATTER, "reduce_scatter", 0, 1,
                                  GROUP_ATTRS, COMBINE_ATTR),
    [ALL_GATHER] = COLLECTIVE(ALL_GATHER, "all_gather", 0, 1, GROUP_ATTRS,
                              .attrs[ROWS] = { "rows", ATTR_SIZE }),
    [ALL_TO_ALL] = COLLECTIVE(ALL_TO_ALL, "all_to_all", 0, 1, GROUP_ATTRS),
    [BROADCAST_FROM] = COLLECTIVE(BROADCAST, "broadcast_from", 0, 1,
                                  GROUP_ATTRS, .attrs[ROOT] = A_RANK("root")),
    [BARRIER] = COLLECTIVE(BARRIER, "barrier", OP_EFFECT, 0, GROUP_ATTRS),
    [SEND] = COLLECTIVE(SEND_RECEIVE, "send", OP_EFFECT, 1, MESH_ATTRS,
                        .attrs[TO] = A_RANK("to")),
    [RECEIVE] = COLLECTIVE(SEND_RECEIVE, "receive", OP_GIVEN_SHAPE, 0,
                           MESH_ATTRS, .attrs[FROM] = A_RANK("from")),
    [SEND_RECEIVE] =
        COLLECTIVE(SEND_RECEIVE, "send_receive", 0, 1, MESH_ATTRS,
                   .attrs[TO] = A_RANK("to"), .attrs[FROM] = A_RANK("from")),
};

const struct op *op_collective(unsigned index)
{
    return index < sizeof(ops) / sizeof(*ops) ? &ops[index].op : NULL;
}

/* The draft has its own attributes, and its operand if it takes one. */
static struct accel_value *add(struct accel_graph *graph, unsigned which,
                               struct accel_value draft,
                               const struct accel_mesh *given, unsigned axes)
{
    struct accel_mesh mesh;
    enum accel_status status;

    draft.op = &ops[which].op;
    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    status = mesh_read(&mesh, given);
    if (status != ACCEL_OK) {
        return graph_fail(graph,
                          node_error(&draft, status, "%s", accel_last_error()));
    }
    for (unsigned axis = 0; axis < ACCEL_MESH_AXES; axis++) {
        draft.attr[MESH_SHAPE + axis] = mesh.shape[axis];
    }
    draft.attr[MESH_RANK] = mesh.rank;
    draft.attr[MESH_FIRST_CHIP] = mesh.first_chip;
    draft.attr[MESH_AXES] = axes;
    if (draft.input_count) {
        draft.inputs[0] = graph_make_dense(graph, draft.inputs[0]);
    }
    return graph_add(graph, &draft);
}

#define DRAFT(...) ((struct accel_value){ __VA_ARGS__ })

struct accel_value *accel_graph_all_reduce(struct accel_graph *graph,
                                           struct accel_value *x,
                                           enum accel_combine op,
                                           const struct accel_mesh *mesh,
                                           unsigned axes)
{
    return add(graph, ALL_REDUCE, DRAFT(INPUTS(x), .attr[COMBINE] = op), mesh,
               axes);
}

struct accel_value *accel_graph_reduce_scatter(struct accel_graph *graph,
                                               struct accel_value *x,
                                               enum accel_combine op,
                                               const struct accel_mesh *mesh,
                                               unsigned axes)
{
    return add(graph, REDUCE_SCATTER, DRAFT(INPUTS(x), .attr[COMBINE] = op),
               mesh, axes);
}

struct accel_value *accel_graph_all_gather(struct accel_graph *graph,
                                           struct accel_value *x,
                                           accel_dim rows,
                                           const struct accel_mesh *mesh,
                                           unsigned axes)
{
    struct accel_value draft = { .op = &ops[ALL_GATHER].op,
                                 INPUTS(x),
                                 .attr[ROWS] = rows };

    return draft_open(graph, &draft) && draft_check_dim(&draft, rows)
               ? add(graph, ALL_GATHER, draft, mesh, axes)
               : NULL;
}

struct accel_value *accel_graph_all_to_all(struct accel_graph *graph,
                                           struct accel_value *x,
                                           const struct accel_mesh *mesh,
                                           unsigned axes)
{
    return add(graph, ALL_TO_ALL, DRAFT(INPUTS(x)), mesh, axes);
}

struct accel_value *accel_graph_broadcast_from(struct accel_graph *graph,
                                               struct accel_value *x,
                                               unsigned root,
                                               const struct accel_mesh *mesh,
                                               unsigned axes)
{
    return add(graph, BROADCAST_FROM, DRAFT(INPUTS(x), .attr[ROOT] = root),
               mesh, axes);
}

enum accel_status accel_graph_barrier(struct accel_graph *graph,
                                      const struct accel_mesh *mesh,
                                      unsigned axes)
{
    return graph_status(graph, add(graph, BARRIER, DRAFT(0), mesh, axes));
}

enum accel_status accel_graph_send(struct accel_graph *graph,
                                   struct accel_value *x, unsigned to,
                                   const struct accel_mesh *mesh)
{
    return graph_status(
        graph, add(graph, SEND, DRAFT(INPUTS(x), .attr[TO] = to), mesh, 0));
}

struct accel_value *accel_graph_receive(struct accel_graph *graph,
                                        enum accel_dtype dtype, unsigned rank,
                                        const accel_dim *shape, unsigned from,
                                        const struct accel_mesh *mesh)
{
    struct accel_value draft = { .op = &ops[RECEIVE].op,
                                 .dtype = dtype,
                                 .attr[FROM] = from };

    return draft_open(graph, &draft) && draft_set_shape(&draft, rank, shape)
               ? add(graph, RECEIVE, draft, mesh, 0)
               : NULL;
}

struct accel_value *accel_graph_send_receive(struct accel_graph *graph,
                                             struct accel_value *x, unsigned to,
                                             unsigned from,
                                             const struct accel_mesh *mesh)
{
    struct accel_mesh own;

    /* A rank that sends to itself, as in a ring of one. */
    if (mesh && mesh_read(&own, mesh) == ACCEL_OK && to == own.rank &&
        from == own.rank) {
        return graph_add_copy(graph, x);
    }
    return add(graph, SEND_RECEIVE,
               DRAFT(INPUTS(x), .attr[TO] = to, .attr[FROM] = from), mesh, 0);
}
