/* SPDX-License-Identifier: MIT */
/*
 * Collectives: work that several chips do together, over their links. Each
 * takes part as a rank, and all ranks must ask for the same collectives in the
 * same order. If they do not, or if one fails, the others' jobs fail too.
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

/* Ranks in a grid, counted in row-major order, as one of them sees it. */
struct accel_mesh {
    size_t struct_size;
    /* Zero stands for 1, so { 8 } is eight ranks in a row. */
    uint32_t shape[ACCEL_MESH_AXES];
    uint32_t rank;
    /* Rank r is on the device whose figure "chip-id" is this plus r. */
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
     * The same on all ranks, and not that of another communicator on their
     * chips. Whoever knows it can take a rank's place, so choose it at random.
     */
    uint64_t key;
    /*
     * A job fails once a transfer has stood still for this long. Zero stands
     * for ACCEL_COMM_TIMEOUT_MS if that is set, and otherwise for two minutes.
     */
    uint64_t timeout_ns;
    /* The "chip-id" of each rank, in place of the mesh's; or NULL. */
    const uint32_t *chips;
    /* Of enum accel_stream_flags. The stream is always in user mode. */
    uint64_t stream_flags;
};

/*
 * Does not wait for the other ranks, so one thread can make them all. The
 * stream's first job is to meet them. @options may be NULL. A timing-only
 * device needs no peers.
 *
 * After a job of the stream has failed, the communicator can only be destroyed.
 */
enum accel_status accel_comm_create(struct accel_device *device,
                                    const struct accel_mesh *mesh,
                                    const struct accel_comm_options *options,
                                    struct accel_comm **comm);
/* Cancels the jobs that have not ended, which fails the peers' as well. */
void accel_comm_destroy(struct accel_comm *comm);

/*
 * It belongs to the communicator. Wait for it, and launch on it the recipes
 * that hold collectives. In an EXCHANGE packet, a peer's connection is its
 * rank.
 */
struct accel_stream *accel_comm_stream(struct accel_comm *comm);

/*
 * Each of these queues a job on that stream, among all the ranks. @count is in
 * elements, and may be zero. @dst and @src must not overlap, except exactly as
 * is said.
 */

/* @dst may be @src. */
enum accel_status accel_comm_all_reduce(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype,
                                        enum accel_combine op);
/* @src has @count for each rank, and @dst may be this rank's part of it. */
enum accel_status
accel_comm_reduce_scatter(struct accel_comm *comm, struct accel_binding dst,
                          struct accel_binding src, uint64_t count,
                          enum accel_dtype dtype, enum accel_combine op);
/* @dst has @count for each rank, and @src may be this rank's part of it. */
enum accel_status accel_comm_all_gather(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype);
/* Both have @count for each rank. Part j of rank i becomes part i of rank j. */
enum accel_status accel_comm_all_to_all(struct accel_comm *comm,
                                        struct accel_binding dst,
                                        struct accel_binding src,
                                        uint64_t count, enum accel_dtype dtype);
/* Only @root looks at @src, which may be @dst. */
enum accel_status accel_comm_broadcast(struct accel_comm *comm,
                                       struct accel_binding dst,
                                       struct accel_binding src, uint64_t count,
                                       enum accel_dtype dtype, unsigned root);
enum accel_status accel_comm_barrier(struct accel_comm *comm);

/*
 * Between two ranks. A send ends when its receive does, so ranks that all send
 * and receive must use the third. Its @to and @from may be one rank, if that
 * one does likewise.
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
 * The same as ops of a graph, which is then for the mesh's rank alone. They run
 * in the order in which they are added, used or not, beside the ops that do not
 * depend on them. A symbolic size must have the same range on all ranks.
 *
 * Each works in the group of ranks that differ from this one only along @axes.
 * Its members are counted in the order of their ranks. Of R rows among N
 * members, member i has those from ceil(i R / N) up to the next one's.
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
/* All @rows of a value of which @x is this member's. */
struct accel_value *accel_graph_all_gather(struct accel_graph *graph,
                                           struct accel_value *x,
                                           accel_dim rows,
                                           const struct accel_mesh *mesh,
                                           unsigned axes);
/* The number of members divides the first axis. */
struct accel_value *accel_graph_all_to_all(struct accel_graph *graph,
                                           struct accel_value *x,
                                           const struct accel_mesh *mesh,
                                           unsigned axes);
/* The @x of member number @root. */
struct accel_value *accel_graph_broadcast_from(struct accel_graph *graph,
                                               struct accel_value *x,
                                               unsigned root,
                                               const struct accel_mesh *mesh,
                                               unsigned axes);
/* The job does not end before every member's has come this far. */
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
