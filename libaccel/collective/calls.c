/* SPDX-License-Identifier: MIT */
/*
 * The accel_comm_*() collectives. Each is a graph of one op, compiled at its
 * first use.
 */
#include "collective/comm.h"

#include <inttypes.h>
#include <string.h>

/* The limit for all ranks together, so that the count fits in a tag. */
#define MAX_ELEMENTS (INT64_C(1) << 37)

struct call {
    struct call_kind kind;
    struct accel_binding dst, src;
    uint64_t count;
};

static struct call_kind kind_of(enum collective collective,
                                enum accel_dtype dtype)
{
    return (struct call_kind){ collective, dtype, .to = -1, .from = -1 };
}

/*
 * The sizes of the operand and of the result, in multiples of the call's count.
 */
static unsigned src_parts(const struct accel_comm *comm, enum collective which)
{
    return which == COLLECTIVE_REDUCE_SCATTER || which == COLLECTIVE_ALL_TO_ALL
               ? comm->size
               : 1;
}

static unsigned dst_parts(const struct accel_comm *comm, enum collective which)
{
    return which == COLLECTIVE_ALL_GATHER || which == COLLECTIVE_ALL_TO_ALL
               ? comm->size
               : 1;
}

static bool has_src(const struct call_kind *kind)
{
    return kind->collective != COLLECTIVE_SEND_RECEIVE || kind->to >= 0;
}

static bool has_dst(const struct call_kind *kind)
{
    return kind->collective != COLLECTIVE_SEND_RECEIVE || kind->from >= 0;
}

/* The op chooses its algorithm for the largest count in this range. */
static int64_t most_count(const struct accel_comm *comm,
                          const struct call_kind *kind)
{
    unsigned src = src_parts(comm, kind->collective);
    unsigned parts = src > 1 ? src : dst_parts(comm, kind->collective);
    int64_t size = (int64_t)accel_dtype_size(kind->dtype);

    return (kind->small ? comm->small_bytes / size : MAX_ELEMENTS) / parts;
}

static struct accel_value *add_op(const struct accel_comm *comm,
                                  const struct call_kind *kind,
                                  struct accel_graph *graph,
                                  struct accel_value *x, accel_dim count)
{
    const struct accel_mesh *mesh = &comm->mesh;
    const unsigned all = ACCEL_MESH_ALL;

    switch (kind->collective) {
    case COLLECTIVE_ALL_REDUCE:
        return accel_graph_all_reduce(graph, x, kind->op, mesh, all);
    case COLLECTIVE_REDUCE_SCATTER:
        return accel_graph_reduce_scatter(graph, x, kind->op, mesh, all);
    case COLLECTIVE_ALL_GATHER:
        return accel_graph_all_gather(
            graph, x, accel_dim_mul(graph, count, comm->size), mesh, all);
    case COLLECTIVE_ALL_TO_ALL:
        return accel_graph_all_to_all(graph, x, mesh, all);
    case COLLECTIVE_BROADCAST:
        return accel_graph_broadcast_from(graph, x, kind->from, mesh, all);
    default:
        return x ? accel_graph_send_receive(graph, x, kind->to, kind->from,
                                            mesh)
                 : accel_graph_receive(graph, kind->dtype, 1, &count,
                                       kind->from, mesh);
    }
}

static enum accel_status build(const struct accel_comm *comm,
                               const struct call_kind *kind,
                               struct accel_graph *graph)
{
    accel_dim count =
        accel_graph_symbol(graph, "count", 0, most_count(comm, kind));
    accel_dim size =
        accel_dim_mul(graph, count, src_parts(comm, kind->collective));
    struct accel_value *x = NULL;

    if (kind->collective == COLLECTIVE_BARRIER) {
        return accel_graph_barrier(graph, &comm->mesh, ACCEL_MESH_ALL);
    }
    if (has_src(kind)) {
        x = accel_graph_input(graph, "src", kind->dtype, 1, &size);
    }
    if (!has_dst(kind)) {
        return accel_graph_send(graph, x, kind->to, &comm->mesh);
    }
    return accel_graph_output(graph, "dst",
                              add_op(comm, kind, graph, x, count));
}

static enum accel_status find_recipe(struct accel_comm *comm,
                                     const struct call_kind *kind,
                                     struct accel_recipe **recipe)
{
    const struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .flags = ACCEL_COMPILE_NO_CACHE,
        .dump = "",
    };
    struct compiled_call compiled = { .kind = *kind };
    struct accel_graph *graph;
    enum accel_status status;

    for (size_t i = 0; i < comm->calls.count; i++) {
        if (!memcmp(&comm->calls.items[i].kind, kind, sizeof(*kind))) {
            *recipe = comm->calls.items[i].recipe;
            return ACCEL_OK;
        }
    }
    TRY(accel_graph_create(&graph));
    status = build(comm, kind, graph);
    if (status == ACCEL_OK) {
        status = accel_graph_compile(graph, comm->device, &options,
                                     &compiled.recipe);
    }
    accel_graph_destroy(graph);
    if (status == ACCEL_OK) {
        status = array_push(&comm->calls, &compiled);
    }
    if (status != ACCEL_OK) {
        accel_recipe_destroy(compiled.recipe);
        return status;
    }
    *recipe = compiled.recipe;
    return ACCEL_OK;
}

static enum accel_status check_overlap(const struct accel_comm *comm,
                                       const struct call *call)
{
    enum collective which = call->kind.collective;
    uint64_t part = call->count * accel_dtype_size(call->kind.dtype);
    uint64_t dst = call->dst.offset, dst_size = part * dst_parts(comm, which);
    uint64_t src = call->src.offset, src_size = part * src_parts(comm, which);
    uint64_t own = part * comm->mesh.rank;

    if (call->dst.buffer != call->src.buffer ||
        (dst >= src ? dst - src >= src_size : src - dst >= dst_size)) {
        return ACCEL_OK;
    }
    if (which != COLLECTIVE_ALL_TO_ALL && which != COLLECTIVE_SEND_RECEIVE &&
        dst + (dst_size > part ? own : 0) ==
            src + (src_size > part ? own : 0)) {
        return ACCEL_OK;
    }
    return error_set(ACCEL_ERROR_INVALID,
                     "a collective's dst, at offset %" PRIu64
                     ", overlaps its src, at %" PRIu64,
                     dst, src);
}

static enum accel_status queue(struct accel_comm *comm, struct call call)
{
    struct call_kind *kind = &call.kind;
    struct accel_binding tensors[2];
    int64_t count = (int64_t)call.count;
    struct accel_launch launch = { sizeof(launch), tensors, 0, &count, 1 };
    struct accel_recipe *recipe = NULL;
    enum accel_status status;

    if (!comm) {
        return error_set(ACCEL_ERROR_INVALID, "the communicator is NULL");
    }
    TRY(device_enter(comm->device));
    if (!accel_dtype_size(kind->dtype)) {
        return error_set(ACCEL_ERROR_INVALID, "%d is not an element type",
                         kind->dtype);
    }
    if (call.count > (uint64_t)most_count(comm, kind)) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "a count of %" PRIu64 " is more than the %" PRId64
                         " of one collective",
                         call.count, most_count(comm, kind));
    }
    kind->small = true;
    kind->small = count <= most_count(comm, kind);
    if (kind->collective != COLLECTIVE_BARRIER) {
        tensors[0] = call.src;
        tensors[has_src(kind)] = call.dst;
        launch.tensor_count = has_src(kind) + has_dst(kind);
    }
    if (launch.tensor_count == 2 && call.dst.buffer) {
        TRY(check_overlap(comm, &call));
    }

    pthread_mutex_lock(&comm->lock);
    status = find_recipe(comm, kind, &recipe);
    pthread_mutex_unlock(&comm->lock);
    TRY(status);
    return accel_recipe_launch(recipe, comm->stream, &launch);
}

static enum accel_status queue_combining(struct accel_comm *comm,
                                         struct call call,
                                         enum accel_combine op)
{
    call.kind.op = op;
    return queue(comm, call);
}

enum accel_status accel_comm_all_reduce(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype,
                                        enum accel_combine op)
{
    return queue_combining(
        comm,
        (struct call){ kind_of(COLLECTIVE_ALL_REDUCE, dtype), dst, src, count },
        op);
}

enum accel_status
accel_comm_reduce_scatter(struct accel_comm *comm, struct accel_binding dst,
                          struct accel_binding src, uint64_t count,
                          enum accel_dtype dtype, enum accel_combine op)
{
    return queue_combining(
        comm,
        (struct call){ kind_of(COLLECTIVE_REDUCE_SCATTER, dtype), dst, src,
                       count },
        op);
}

enum accel_status accel_comm_all_gather(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype)
{
    return queue(comm, (struct call){ kind_of(COLLECTIVE_ALL_GATHER, dtype),
                                      dst, src, count });
}

enum accel_status accel_comm_all_to_all(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype)
{
    return queue(comm, (struct call){ kind_of(COLLECTIVE_ALL_TO_ALL, dtype),
                                      dst, src, count });
}

/* Saturates, so that a rank that is too large stays out of range. */
static int as_rank(unsigned rank)
{
    return rank < INT32_MAX ? (int)rank : INT32_MAX;
}

enum accel_status accel_comm_broadcast(struct accel_comm *comm,
                                       struct accel_binding dst,
                                       struct accel_binding src, uint64_t count,
                                       enum accel_dtype dtype, unsigned root)
{
    struct call call = { kind_of(COLLECTIVE_BROADCAST, dtype), dst,
                         comm && comm->mesh.rank == root ? src : dst, count };

    call.kind.from = as_rank(root);
    return queue(comm, call);
}

enum accel_status accel_comm_barrier(struct accel_comm *comm)
{
    return queue(
        comm, (struct call){ .kind = kind_of(COLLECTIVE_BARRIER, ACCEL_U8) });
}

static enum accel_status queue_between(struct accel_comm *comm,
                                       struct call call, enum accel_dtype dtype,
                                       int to, int from)
{
    call.kind = kind_of(COLLECTIVE_SEND_RECEIVE, dtype);
    call.kind.to = to;
    call.kind.from = from;
    return queue(comm, call);
}

enum accel_status accel_comm_send(struct accel_comm *comm,
                                  struct accel_binding src, uint64_t count,
                                  enum accel_dtype dtype, unsigned to)
{
    return queue_between(comm, (struct call){ .src = src, .count = count },
                         dtype, as_rank(to), -1);
}

enum accel_status accel_comm_receive(struct accel_comm *comm,
                                     struct accel_binding dst, uint64_t count,
                                     enum accel_dtype dtype, unsigned from)
{
    return queue_between(comm, (struct call){ .dst = dst, .count = count },
                         dtype, -1, as_rank(from));
}

enum accel_status
accel_comm_send_receive(struct accel_comm *comm, struct accel_binding dst,
                        struct accel_binding src, uint64_t count,
                        enum accel_dtype dtype, unsigned to, unsigned from)
{
    return queue_between(
        comm, (struct call){ .dst = dst, .src = src, .count = count }, dtype,
        as_rank(to), as_rank(from));
}
