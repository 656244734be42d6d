/* SPDX-License-Identifier: MIT */
/*
 * Collectives: work that several chips do together, over their links. Each chip
 * is one rank, and all ranks must call the same collectives in the same order.
 * If they do not, or if one rank fails, the jobs of all ranks fail.
 *
 * For one mesh and size, a result has the same bits on every rank and in every
 * run. docs/collectives.md gives the algorithms.
 */
#ifndef ACCEL_COLLECTIVE_H
#define ACCEL_COLLECTIVE_H

#include "accel/recipe.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ACCEL_MESH_AXES 3
#define ACCEL_MESH_MAX_RANKS 16384

/* A mask of a mesh's axes has bit i for axis i. */
#define ACCEL_MESH_AXIS(i) (1u << (i))
#define ACCEL_MESH_ALL ((1u << ACCEL_MESH_AXES) - 1)

/* A grid of ranks, numbered in row-major order, and the caller's rank in it. */
struct accel_mesh {
    size_t struct_size;
    /* Zero means 1, so { 8 } is eight ranks in a row. */
    uint32_t shape[ACCEL_MESH_AXES];
    uint32_t rank;
    /* Rank r is on the device whose "chip-id" is first_chip + r. */
    uint32_t first_chip;
    uint32_t reserved;
};

/* Floats are combined in f32, and rounded between hops. Integers wrap. */
enum accel_combine {
    ACCEL_COMBINE_SUM,
    ACCEL_COMBINE_PRODUCT,
    ACCEL_COMBINE_MIN,
    ACCEL_COMBINE_MAX,
    ACCEL_COMBINE_MEAN, /* floats only */
};

/* One rank: a stream that is connected to those of all other ranks. */
struct accel_comm;

struct accel_comm_options {
    size_t struct_size;
    /*
     * Identifies the communicator. It must be the same on all ranks, and differ
     * from the key of any other communicator on their chips. Anyone who knows
     * it can impersonate a rank, so choose it at random.
     */
    uint64_t key;
    /*
     * A job fails once a transfer has made no progress for this long. Zero
     * means ACCEL_COMM_TIMEOUT_MS if that is set, and otherwise two minutes.
     */
    uint64_t timeout_ns;
    /* The "chip-id" of each rank, or NULL to use the mesh's first_chip. */
    const uint32_t *chips;
    /* A mask of enum accel_stream_flags. The stream is always in user mode. */
    uint64_t stream_flags;
};

/*
 * Does not wait for the other ranks, so one thread can create them all. The
 * stream's first job is a handshake with the other ranks. @options may be NULL.
 * A timing-only device needs no peers.
 *
 * After a job of the stream has failed, the communicator can only be destroyed.
 */
enum accel_status accel_comm_create(struct accel_device *device,
                                    const struct accel_mesh *mesh,
                                    const struct accel_comm_options *options,
                                    struct accel_comm **comm);
/* Cancels the jobs that have not ended, which also fails the peers' jobs. */
void accel_comm_destroy(struct accel_comm *comm);

/*
 * The communicator owns this stream. Synchronize it to wait for collectives,
 * and use it to launch recipes that contain collectives. In an EXCHANGE packet,
 * a peer's connection number is its rank.
 */
struct accel_stream *accel_comm_stream(struct accel_comm *comm);

/*
 * Each of these queues one job on that stream, and involves all ranks. @count
 * is in elements, and may be zero. @dst and @src must not overlap, except as
 * the function's own comment allows.
 */

/* @dst may be @src. */
enum accel_status accel_comm_all_reduce(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype,
                                        enum accel_combine op);
/*
 * @src has @count elements for each rank, and @dst may be this rank's part of
 * it.
 */
enum accel_status
accel_comm_reduce_scatter(struct accel_comm *comm, struct accel_binding dst,
                          struct accel_binding src, uint64_t count,
                          enum accel_dtype dtype, enum accel_combine op);
/*
 * @dst has @count elements for each rank, and @src may be this rank's part of
 * it.
 */
enum accel_status accel_comm_all_gather(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype);
/*
 * @dst and @src have @count elements for each rank. Part j of rank i becomes
 * part i of rank j.
 */
enum accel_status accel_comm_all_to_all(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype);
/* Only @root reads @src, which may be @dst. */
enum accel_status accel_comm_broadcast(struct accel_comm *comm,
                                       struct accel_binding dst,
                                       struct accel_binding src, uint64_t count,
                                       enum accel_dtype dtype, unsigned root);
enum accel_status accel_comm_barrier(struct accel_comm *comm);

/*
 * Point-to-point transfers. A send completes only when the matching receive
 * does, so ranks that all both send and receive must use
 * accel_comm_send_receive() to avoid deadlock. Its @to and @from may be the
 * same rank, if that rank makes the matching call.
 */
enum accel_status accel_comm_send(struct accel_comm *comm,
                                  struct accel_binding src, uint64_t count,
                                  enum accel_dtype dtype, unsigned to);
enum accel_status accel_comm_receive(struct accel_comm *comm,
                                     struct accel_binding dst, uint64_t count,
                                     enum accel_dtype dtype, unsigned from);
enum accel_status
accel_comm_send_receive(struct accel_comm *comm, struct accel_binding dst,
                        struct accel_binding src, uint64_t count,
                        enum accel_dtype dtype, unsigned to, unsigned from);

/*
 * The same collectives as graph ops. A graph that has one is specific to the
 * mesh's rank. They run in the order in which they are added, even if their
 * results are unused, and concurrently with the ops that do not depend on them.
 * A symbolic size must have the same range on all ranks.
 *
 * Each works in the group of ranks that differ from this one only along @axes.
 * The group's members are numbered in rank order. When R rows are split among N
 * members, member i gets the rows from ceil(i R / N) up to the next member's
 * first row.
 */
struct accel_value *accel_graph_all_reduce(struct accel_graph *graph,
                                           struct accel_value *x,
                                           enum accel_combine op,
                                           const struct accel_mesh *mesh,
                                           unsigned axes);
/* This member's rows, along the first axis, of the all-reduce of @x. */
struct accel_value *accel_graph_reduce_scatter(struct accel_graph *graph,
                                               struct accel_value *x,
                                               enum accel_combine op,
                                               const struct accel_mesh *mesh,
                                               unsigned axes);
/* Gathers a value that has @rows rows in all. @x is this member's rows. */
struct accel_value *accel_graph_all_gather(struct accel_graph *graph,
                                           struct accel_value *x,
                                           accel_dim rows,
                                           const struct accel_mesh *mesh,
                                           unsigned axes);
/* The size of the first axis must be a multiple of the number of members. */
struct accel_value *accel_graph_all_to_all(struct accel_graph *graph,
                                           struct accel_value *x,
                                           const struct accel_mesh *mesh,
                                           unsigned axes);
/* Gives every member the @x of member number @root. */
struct accel_value *accel_graph_broadcast_from(struct accel_graph *graph,
                                               struct accel_value *x,
                                               unsigned root,
                                               const struct accel_mesh *mesh,
                                               unsigned axes);
/* The job does not end until every member's job has reached the barrier. */
enum accel_status accel_graph_barrier(struct accel_graph *graph,
                                      const struct accel_mesh *mesh,
                                      unsigned axes);

/* Here @to and @from are ranks of the whole mesh. */
enum accel_status accel_graph_send(struct accel_graph *graph,
                                   struct accel_value *x, unsigned to,
                                   const struct accel_mesh *mesh);
struct accel_value *accel_graph_receive(struct accel_graph *graph,
                                        enum accel_dtype dtype, unsigned rank,
                                        const accel_dim *shape, unsigned from,
                                        const struct accel_mesh *mesh);
struct accel_value *accel_graph_send_receive(struct accel_graph *graph,
                                             struct accel_value *x, unsigned to,
                                             unsigned from,
                                             const struct accel_mesh *mesh);

#ifdef __cplusplus
}
#endif

#endif
