/* SPDX-License-Identifier: MIT */
/*
 * Communicators: a stream, its connections, and the handshake with the peers.
 */
#include "collective/comm.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/stream.h"
#include "util/os.h"
#include "util/sized_struct.h"

#define DEFAULT_TIMEOUT_MS 120000

struct joining {
    struct accel_comm *comm;
    struct accel_comm_options options;
    uint32_t timeout_ms;
};

static uint32_t chip_of(const struct joining *joining, unsigned rank)
{
    const uint32_t *chips = joining->options.chips;

    return chips ? chips[rank] : joining->comm->mesh.first_chip + rank;
}

static enum accel_status choose_timeout(struct joining *joining)
{
    const char *text = os_variable("ACCEL_COMM_TIMEOUT_MS");
    uint64_t ns = joining->options.timeout_ns, ms = DEFAULT_TIMEOUT_MS;

    if (ns) {
        ms = (ns - 1) / NS_PER_MS + 1;
    } else if (text) {
        ms = strtoull(text, NULL, 10);
        if (!ms || text[strspn(text, "0123456789")]) {
            return error_set(ACCEL_ERROR_INVALID,
                             "ACCEL_COMM_TIMEOUT_MS is \"%.64s\"; it must be a "
                             "whole number above 0",
                             text);
        }
    }
    joining->timeout_ms = ms < UINT32_MAX ? ms : UINT32_MAX;
    return ACCEL_OK;
}

static enum accel_status check_chips(const struct joining *joining)
{
    const struct accel_comm *comm = joining->comm;
    uint64_t own = comm->device->target.figures[QNPU_FIGURE_CHIP_ID];
    uint64_t chips = comm->device->target.figures[QNPU_FIGURE_CHIPS];

    if (chip_of(joining, comm->mesh.rank) != own) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the mesh puts rank %" PRIu32 " on chip %" PRIu32
                         ", but the device's chip-id is %" PRIu64,
                         comm->mesh.rank, chip_of(joining, comm->mesh.rank),
                         own);
    }
    for (unsigned rank = 0; rank < comm->size; rank++) {
        uint32_t chip = chip_of(joining, rank);

        if (chip != own && (chip >= chips || own >= chips)) {
            return error_set(ACCEL_ERROR_NO_DEVICE,
                             "rank %u is on chip %" PRIu32 ", but chip %" PRIu64
                             " is wired to %" PRIu64 " others (accel-vm "
                             "--devices N or ACCEL_SIM=devices=N gives more)",
                             rank, chip, own, own < chips ? chips - 1 : 0);
        }
    }
    return ACCEL_OK;
}

static uint64_t end_name(uint64_t key, uint32_t rank, uint32_t peer)
{
    const uint32_t pair[] = { rank, peer };

    return XXH3_64bits_withSeed(pair, sizeof(pair), key);
}

static enum accel_status connect_all(struct queue *queue, void *argument)
{
    const struct joining *joining = argument;
    const struct accel_comm *comm = joining->comm;
    uint64_t key = joining->options.key;
    int err = 0;

    for (unsigned peer = 0; peer < comm->size && !err; peer++) {
        const struct drm_qnpu_stream_connect args = {
            .number = peer,
            .chip = chip_of(joining, peer),
            .name = end_name(key, comm->mesh.rank, peer),
            .peer_name = end_name(key, peer, comm->mesh.rank),
            .timeout_ms = joining->timeout_ms,
        };

        if (peer != comm->mesh.rank) {
            err = comm->device->ops->stream_connect(queue_stream(queue), &args);
        }
    }
    if (err == -EEXIST) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the chip has a rank %" PRIu32
                         " with the key %#" PRIx64
                         " already; destroy that communicator, or choose "
                         "another key",
                         comm->mesh.rank, key);
    }
    if (err == -EBUSY) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "all %d connections of the device are in use",
                         QNPU_MAX_CONNECTIONS);
    }
    return err ? error_from_errno(err, "cannot connect the stream") : ACCEL_OK;
}

/* Ranks that differ in any of this would choose different algorithms. */
static uint64_t handshake_tag(const struct accel_comm *comm)
{
    const uint64_t *figures = comm->device->target.figures;
    struct qnpu_fabric_shape shape = qnpu_fabric_shape(figures);
    struct accel_mesh mesh = comm->mesh;
    uint64_t digest =
        XXH3_64bits_withSeed(&shape, sizeof(shape), comm->small_bytes);

    mesh.struct_size = mesh.rank = 0;
    digest = XXH3_64bits_withSeed(&mesh, sizeof(mesh), digest);
    return comm->size * TAG_COUNT_UNIT +
           tag_kind(COLLECTIVE_HANDSHAKE, 0, digest);
}

static enum accel_status write_handshake(const struct accel_comm *comm,
                                         struct accel_cmdbuf *cmdbuf)
{
    struct qnpu_transfer transfers[QNPU_EXCHANGE_MAX_TRANSFERS];
    uint64_t tag = handshake_tag(comm);
    unsigned self = comm->mesh.rank, count = 0;

    TRY(accel_cmdbuf_label(cmdbuf, "accel_comm_create"));
    /* In the order of pair_batch(). */
    for (unsigned sum = 0; sum < comm->size; sum++) {
        unsigned peer = (sum + comm->size - self) % comm->size;

        if (peer != self) {
            transfers[count++] =
                (struct qnpu_transfer){ .connection = peer, .tag = tag };
        }
        if (count && (sum + 1 == comm->size ||
                      (sum + 1) % QNPU_EXCHANGE_MAX_TRANSFERS == 0)) {
            TRY(accel_cmdbuf_emit(cmdbuf, QNPU_ENGINE_NIC, QNPU_OP_EXCHANGE,
                                  transfers, count * sizeof(*transfers)));
            count = 0;
        }
    }
    return ACCEL_OK;
}

static enum accel_status submit_handshake(const struct accel_comm *comm)
{
    struct accel_job job = { .struct_size = sizeof(job) };
    enum accel_status status;

    TRY(accel_cmdbuf_create(comm->device, &job.cmdbuf));
    status = write_handshake(comm, job.cmdbuf);
    if (status == ACCEL_OK) {
        status = accel_stream_submit(comm->stream, &job);
    }
    accel_cmdbuf_destroy(job.cmdbuf);
    return status;
}

static enum accel_status join(struct accel_comm *comm,
                              const struct accel_mesh *mesh,
                              const struct accel_comm_options *options)
{
    struct joining joining = { .comm = comm };
    struct accel_stream_options stream = { .struct_size = sizeof(stream) };
    struct group all;

    TRY(mesh_read(&comm->mesh, mesh));
    TRY(sized_struct_read(&joining.options, sizeof(joining.options), options,
                          "accel_comm_options"));
    all = group_of(&comm->mesh, ACCEL_MESH_ALL);
    comm->size = all.size;
    comm->small_bytes =
        group_levels(&all, comm->device->target.figures).small_bytes;
    TRY(choose_timeout(&joining));
    TRY(check_chips(&joining));
    if (joining.options.stream_flags > UINT32_MAX) {
        return error_set(ACCEL_ERROR_INVALID, "unknown stream flags %#" PRIx64,
                         joining.options.stream_flags);
    }
    if (comm->device->capture && comm->size > 1) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "ACCEL_CAPTURE cannot record collectives: a replay "
                         "would have no peers");
    }
    stream.flags = joining.options.stream_flags | ACCEL_STREAM_USER_MODE;
    TRY(accel_stream_create(comm->device, &stream, &comm->stream));
    TRY(stream_with_queue(comm->stream, connect_all, &joining));
    return comm->size > 1 ? submit_handshake(comm) : ACCEL_OK;
}

enum accel_status accel_comm_create(struct accel_device *device,
                                    const struct accel_mesh *mesh,
                                    const struct accel_comm_options *options,
                                    struct accel_comm **comm)
{
    enum accel_status status;
    struct accel_comm *new;

    REQUIRE(comm);
    *comm = NULL;
    REQUIRE(device);
    TRY(device_enter(device));
    new = calloc(1, sizeof(*new));
    if (!new) {
        return error_no_memory();
    }
    new->device = device_get(device);
    pthread_mutex_init(&new->lock, NULL);
    status = join(new, mesh, options);
    if (status != ACCEL_OK) {
        accel_comm_destroy(new);
        return status;
    }
    *comm = new;
    return ACCEL_OK;
}

void accel_comm_destroy(struct accel_comm *comm)
{
    if (!comm || device_is_inherited(comm->device)) {
        return;
    }
    accel_stream_destroy(comm->stream);
    for (size_t i = 0; i < comm->calls.count; i++) {
        accel_recipe_destroy(comm->calls.items[i].recipe);
    }
    free(comm->calls.items);
    pthread_mutex_destroy(&comm->lock);
    device_put(comm->device);
    free(comm);
}

struct accel_stream *accel_comm_stream(struct accel_comm *comm)
{
    return comm ? comm->stream : NULL;
}
