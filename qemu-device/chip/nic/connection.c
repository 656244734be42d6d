/* SPDX-License-Identifier: MIT */
/* Opens and closes connections, using notices, which are never acknowledged. */
#include "connection.h"

#include <stdlib.h>
#include <string.h>

#define QP_SLOTS (1 << QNPU_QP_CHIP_SHIFT)
/*
 * A close is sent several times at once, because nothing remains to resend it
 * later, and it may carry the last acknowledgement.
 */
#define CLOSE_COPIES 6

struct qnpu_peers *qnpu_peers_find(struct qnpu_nic *nic, unsigned stream_id)
{
    struct qnpu_stream *stream = qnpu_stream_find(nic->chip, stream_id);

    return stream ? qnpu_stream_peers(stream) : NULL;
}

struct qnpu_connection *qnpu_connection_of(const struct qnpu_peers *peers,
                                           uint64_t number)
{
    return number < peers->room ? peers->connections[number] : NULL;
}

struct qnpu_connection *qnpu_connection_find(struct qnpu_nic *nic, uint32_t qp)
{
    struct qnpu_connection *connection =
        nic->connections ? nic->connections[qp % QP_SLOTS] : NULL;

    return connection && connection->qp == qp ? connection : NULL;
}

static struct qnpu_connection *find_name(struct qnpu_nic *nic, uint64_t name)
{
    for (unsigned id = 0; id < QNPU_MAX_STREAMS; id++) {
        const struct qnpu_peers *peers = qnpu_peers_find(nic, id);

        for (unsigned i = 0; peers && i < peers->room; i++) {
            struct qnpu_connection *connection = peers->connections[i];

            if (connection && connection->name == name) {
                return connection;
            }
        }
    }
    return NULL;
}

static void notify(struct qnpu_nic *nic,
                   const struct qnpu_connection *connection,
                   struct qnpu_notice notice)
{
    notice.from_chip = nic->id;
    notice.from_qp = connection->qp;
    notice.to_qp = connection->peer_qp;
    notice.from_name = connection->name;
    notice.to_name = connection->peer_name;
    qnpu_nic_post(nic, connection->chip,
                  &(struct qnpu_roce){
                      .opcode = QNPU_ROCE_DATAGRAM,
                      .qp = qnpu_qp(connection->chip, QNPU_QP_NOTICES),
                      .source_qp = qnpu_qp(nic->id, QNPU_QP_NOTICES),
                      .size = sizeof(notice),
                      .payload = (const void *)&notice,
                  });
}

void qnpu_connection_send_connect(struct qnpu_nic *nic,
                                  const struct qnpu_connection *connection)
{
    notify(nic, connection,
           (struct qnpu_notice){ .kind = QNPU_NOTICE_CONNECT,
                                 .psn = connection->sender.psn });
}

static bool make_room(struct qnpu_nic *nic, struct qnpu_peers *peers,
                      unsigned number)
{
    struct qnpu_connection **connections;
    unsigned room = 2 * number + 1;

    if (!nic->connections) {
        nic->connections = calloc(QP_SLOTS, sizeof(*nic->connections));
    }
    if (!nic->connections || nic->connection_count == QNPU_MAX_CONNECTIONS) {
        return false;
    }
    if (number < peers->room) {
        return true;
    }
    connections = reallocarray(peers->connections, room, sizeof(*connections));
    if (!connections) {
        return false;
    }
    memset(connections + peers->room, 0,
           (room - peers->room) * sizeof(*connections));
    peers->connections = connections;
    peers->room = room;
    return true;
}

struct qnpu_connection *qnpu_connection_new(struct qnpu_nic *nic,
                                            struct qnpu_stream *stream,
                                            unsigned number, uint16_t qp)
{
    struct qnpu_peers *peers = qnpu_stream_peers(stream);
    struct qnpu_connection *connection;

    if (!make_room(nic, peers, number)) {
        return NULL;
    }
    connection = calloc(1, sizeof(*connection));
    if (!connection) {
        return NULL;
    }
    connection->nic = nic;
    connection->stream = stream;
    connection->number = number;
    connection->qp = qnpu_qp(nic->id, qp);
    peers->connections[number] = connection;
    nic->connections[qp] = connection;
    nic->connection_count++;
    return connection;
}

bool qnpu_qp_is_free(const struct qnpu_nic *nic, uint16_t qp)
{
    return qp >= QNPU_QP_FIRST && !(nic->connections && nic->connections[qp]);
}

/*
 * Numbers are reused as late as possible, so that a stale frame matches
 * nothing.
 */
static uint16_t next_qp(struct qnpu_nic *nic)
{
    do {
        nic->last_qp++;
    } while (!qnpu_qp_is_free(nic, nic->last_qp));
    return nic->last_qp;
}

static uint32_t mtu_to(struct qnpu_nic *nic, unsigned peer)
{
    return nic->host->link_mtu && peer != nic->id
               ? nic->host->link_mtu(nic->opaque, peer)
               : QNPU_MAX_MTU;
}

unsigned qnpu_connect(struct qnpu_nic *nic, const uint64_t *args)
{
    uint64_t id = args[0], number = args[1], peer = args[2], name = args[3];
    uint64_t peer_name = args[4], timeout_ms = args[5];
    struct qnpu_stream *stream = qnpu_stream_find(nic->chip, id);
    struct qnpu_connection *connection;

    if (!stream || number >= QNPU_MAX_CONNECTIONS || !timeout_ms ||
        timeout_ms > QNPU_MAX_TIMEOUT_MS || !qnpu_nic_reaches(nic, peer)) {
        return QNPU_STATUS_INVALID;
    }
    /* The driver may not know yet that the stream has stopped. */
    if (qnpu_stream_error(stream)->error_class) {
        return QNPU_STATUS_OK;
    }
    if (qnpu_connection_of(qnpu_stream_peers(stream), number) ||
        find_name(nic, name)) {
        return QNPU_STATUS_EXISTS;
    }
    connection = qnpu_connection_new(nic, stream, number, next_qp(nic));
    if (!connection) {
        return QNPU_STATUS_NO_MEMORY;
    }
    connection->chip = peer;
    connection->name = name;
    connection->peer_name = peer_name;
    connection->mtu = mtu_to(nic, peer);
    connection->timeout = timeout_ms * QNPU_MS;
    connection->sender.psn = qnpu_nic_random(nic) & QNPU_PSN_MASK;
    if (!qnpu_timing_only(nic->config)) {
        qnpu_connection_send_connect(nic, connection);
    }
    return QNPU_STATUS_OK;
}

static bool notice_matches(const struct qnpu_connection *connection,
                           const struct qnpu_notice *notice)
{
    return connection && connection->chip == notice->from_chip &&
           connection->name == notice->to_name &&
           connection->peer_name == notice->from_name &&
           notice->from_qp == qnpu_qp(notice->from_chip, notice->from_qp) &&
           notice->from_qp % QP_SLOTS >= QNPU_QP_FIRST &&
           (!connection->peer_qp || connection->peer_qp == notice->from_qp);
}

bool qnpu_connection_handle_notice(struct qnpu_nic *nic,
                                   const struct qnpu_notice *notice)
{
    struct qnpu_connection *connection =
        notice->to_qp ? qnpu_connection_find(nic, notice->to_qp)
                      : find_name(nic, notice->to_name);

    if (!notice_matches(connection, notice)) {
        return false;
    }
    if (notice->kind == QNPU_NOTICE_CLOSE && notice->to_qp) {
        connection->closed = *notice;
    } else if (notice->kind != QNPU_NOTICE_CONNECT) {
        return false;
    } else if (!connection->peer_qp) {
        connection->peer_qp = notice->from_qp;
        connection->receiver.psn = notice->psn;
        connection->sender.timeouts = 0;
        connection->heard_at = nic->now;
    }
    if (!notice->to_qp) {
        qnpu_connection_send_connect(nic, connection);
    }
    if (connection->busy) {
        qnpu_scheduler_admit(nic->chip, connection->stream);
    }
    return true;
}

/* An error that came from a peer is passed on unchanged. */
static struct qnpu_notice close_notice(const struct qnpu_error *error)
{
    struct qnpu_notice notice = {
        .kind = QNPU_NOTICE_CLOSE,
        .cause = error->error_class ? error->error_class : QNPU_ERROR_STOPPED,
    };

    if (error->error_class == QNPU_ERROR_PEER) {
        notice.cause = error->detail;
    } else if (error->error_class == QNPU_ERROR_MISMATCH) {
        notice.tags[0] = error->detail;
        notice.tags[1] = error->address;
    }
    return notice;
}

void qnpu_peers_close(struct qnpu_nic *nic, struct qnpu_stream *stream)
{
    struct qnpu_notice notice = close_notice(qnpu_stream_error(stream));
    struct qnpu_peers *peers = qnpu_stream_peers(stream);

    for (unsigned i = 0; i < peers->room; i++) {
        struct qnpu_connection *connection = peers->connections[i];

        if (!connection) {
            continue;
        }
        notice.psn = (connection->receiver.psn - 1) & QNPU_PSN_MASK;
        for (unsigned copy = 0; copy < CLOSE_COPIES && connection->peer_qp &&
                                !connection->closed.kind;
             copy++) {
            notify(nic, connection, notice);
        }
        nic->connections[connection->qp % QP_SLOTS] = NULL;
        nic->connection_count--;
        free(connection);
    }
    while (peers->frames.first) {
        qnpu_nic_release(nic, qnpu_frames_take(&peers->frames));
    }
    free(peers->connections);
    *peers = (struct qnpu_peers){ 0 };
}
