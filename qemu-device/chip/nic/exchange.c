/* SPDX-License-Identifier: MIT */
/*
 * The NIC's EXCHANGE. Each end of a transfer sends an offer with its sizes and
 * a key to its buffer. An end starts to write once it has the other's offer and
 * the two match.
 */
#include "connection.h"

/* The bytes that a packet keeps in flight: few enough for the host's cache. */
#define FLIGHT_BYTES (2 * QNPU_MIB)
#define LEAST_FLIGHT 2
/* A quiet peer is sent a keepalive this often. */
#define QUIET_NS (1000 * QNPU_MS)
/*
 * A peer that is silent this long is dead, whatever the connection's timeout.
 */
#define SILENCE_NS (10000 * QNPU_MS)

bool qnpu_exchange_check(struct qnpu_worker *worker, struct qnpu_work *work)
{
    const struct qnpu_transfer *transfers = (const void *)work->body;
    const struct qnpu_peers *peers =
        qnpu_stream_peers(qnpu_running_stream(worker));
    size_t size = 8 * work->header.body_words;

    if (size % sizeof(*transfers)) {
        return qnpu_work_refuse(worker, work, &work->header.body_words);
    }
    for (unsigned i = 0; i < size / sizeof(*transfers); i++) {
        const struct qnpu_transfer *transfer = &transfers[i];

        if (!qnpu_connection_of(peers, transfer->connection)) {
            return qnpu_work_refuse(worker, work, &transfer->connection);
        }
        if (!qnpu_work_check_span(worker, work, &transfer->send, false) ||
            !qnpu_work_check_span(worker, work, &transfer->receive, true)) {
            return false;
        }
        if (transfer->receive.size && !work->result_size) {
            work->result = transfer->receive.addr;
            work->result_size = 1;
        }
    }
    work->units = size / sizeof(*transfers);
    work->exchange = (struct qnpu_exchange_plan){ 0 };
    return true;
}

static enum qnpu_progress fail(struct qnpu_worker *worker,
                               const struct qnpu_connection *connection,
                               enum qnpu_error_class error_class,
                               uint64_t address, uint64_t detail)
{
    qnpu_mmu_trap(&worker->mmu, error_class, address, detail);
    worker->mmu.trap.pc = connection->number;
    return QNPU_FAILED;
}

static enum qnpu_progress fail_as_peer(struct qnpu_worker *worker,
                                       const struct qnpu_connection *connection)
{
    const struct qnpu_notice *closed = &connection->closed;

    if (closed->cause == QNPU_ERROR_MISMATCH) {
        return fail(worker, connection, QNPU_ERROR_MISMATCH, closed->tags[0],
                    closed->tags[1]);
    }
    return fail(worker, connection, QNPU_ERROR_PEER, 0, closed->cause);
}

static void begin(struct qnpu_nic *nic, struct qnpu_connection *connection,
                  const struct qnpu_transfer *transfer)
{
    connection->busy = true;
    connection->transfer = *transfer;
    connection->offer.key = qnpu_nic_random(nic);
    connection->offer.tag = transfer->tag;
    connection->offer.send_size = transfer->send.size;
    connection->offer.receive_size = transfer->receive.size;
    connection->sent_bytes = connection->received_bytes = 0;
    connection->heard_at = connection->progress_at = nic->now;
    qnpu_stream_peers(connection->stream)->transfers++;
}

static void end(struct qnpu_connection *connection)
{
    connection->busy = connection->has_offered = false;
    connection->receiver.offered[connection->offer.sequence++ % 2] = false;
    qnpu_stream_peers(connection->stream)->transfers--;
}

static bool write_data(struct qnpu_worker *worker,
                       struct qnpu_connection *connection, uint64_t bytes)
{
    uint64_t size = connection->transfer.send.size;
    uint64_t frames =
        qnpu_min(qnpu_max(bytes / connection->mtu, LEAST_FLIGHT), QNPU_WINDOW);

    while (connection->sent_bytes < size &&
           qnpu_in_flight(connection) < frames) {
        uint64_t offset = connection->sent_bytes;
        uint32_t piece = qnpu_min(size - offset, connection->mtu);

        connection->sent_bytes += piece;
        worker->counters[QNPU_COUNTER_NIC_SENT_BYTES] += piece;
        if (!qnpu_sender_send(worker, connection,
                              offset + piece == size ? QNPU_ROCE_WRITE_IMMEDIATE
                                                     : QNPU_ROCE_WRITE,
                              offset, piece)) {
            return false;
        }
    }
    return true;
}

/* The transfer is waiting for the peer: handle keepalives and timeouts. */
static enum qnpu_progress watch(struct qnpu_worker *worker,
                                struct qnpu_connection *connection)
{
    struct qnpu_nic *nic = connection->nic;
    uint64_t now = nic->now, quiet_at = connection->heard_at + QUIET_NS;
    uint64_t deadline = connection->progress_at + connection->timeout;

    if (connection->peer_qp) {
        deadline = qnpu_min(deadline, connection->heard_at + SILENCE_NS);
    }
    if (now >= deadline) {
        return fail(worker, connection, QNPU_ERROR_LINK, 0,
                    (now - connection->progress_at) / QNPU_MS);
    }
    qnpu_nic_set_alarm(nic, deadline);
    if (connection->peer_qp && !qnpu_in_flight(connection)) {
        if (now < quiet_at) {
            qnpu_nic_set_alarm(nic, quiet_at);
        } else if (!qnpu_sender_send(worker, connection, QNPU_ROCE_WRITE, 0,
                                     0)) {
            return QNPU_FAILED;
        }
    }
    return qnpu_sender_tick(worker, connection) ? QNPU_WAITING : QNPU_FAILED;
}

static bool agree(const struct qnpu_offer *a, const struct qnpu_offer *b)
{
    return a->tag == b->tag && a->send_size == b->receive_size &&
           a->receive_size == b->send_size;
}

/*
 * A peer that has finished the transfer and closed never acknowledges a
 * keepalive, so that need not be waited for.
 */
static bool is_delivered(const struct qnpu_connection *connection)
{
    const struct qnpu_sender *sender = &connection->sender;

    return !qnpu_in_flight(connection) ||
           (connection->closed.kind && qnpu_in_flight(connection) == 1 &&
            !sender->frames[sender->acknowledged % QNPU_WINDOW].size);
}

/* Advances a transfer as far as possible, with up to @bytes in flight. */
static enum qnpu_progress advance(struct qnpu_worker *worker,
                                  struct qnpu_connection *connection,
                                  uint64_t bytes)
{
    const struct qnpu_offer *ours = &connection->offer;
    const struct qnpu_offer *theirs =
        &connection->receiver.offers[ours->sequence % 2];
    bool met = connection->receiver.offered[ours->sequence % 2];
    bool closed = connection->closed.kind;

    if (met && !agree(ours, theirs)) {
        return fail(worker, connection, QNPU_ERROR_MISMATCH, ours->tag,
                    theirs->tag);
    }
    if (closed && !qnpu_sender_acknowledge(worker, connection,
                                           connection->closed.psn, 0, false)) {
        return QNPU_FAILED;
    }
    if (!closed && connection->peer_qp && !connection->has_offered) {
        connection->has_offered = true;
        qnpu_sender_send(worker, connection, QNPU_ROCE_SEND, 0, sizeof(*ours));
    }
    if (!closed && met && !write_data(worker, connection, bytes)) {
        return QNPU_FAILED;
    }
    if (met && connection->has_offered &&
        connection->sent_bytes == ours->send_size &&
        connection->received_bytes == ours->receive_size &&
        is_delivered(connection)) {
        end(connection);
        return QNPU_DONE;
    }
    return closed ? fail_as_peer(worker, connection)
                  : watch(worker, connection);
}

static enum qnpu_progress advance_all(struct qnpu_worker *worker,
                                      const struct qnpu_peers *peers,
                                      struct qnpu_work *work)
{
    const struct qnpu_transfer *transfers = (const void *)work->body;
    struct qnpu_exchange_plan *plan = &work->exchange;

    for (unsigned i = 0; i < work->units; i++) {
        struct qnpu_connection *connection =
            qnpu_connection_of(peers, transfers[i].connection);
        enum qnpu_progress progress;
        uint32_t bit = UINT32_C(1) << i;

        if (!(plan->begun & bit) && !connection->busy) {
            plan->begun |= bit;
            begin(connection->nic, connection, &transfers[i]);
        }
        if (!(plan->begun & ~plan->ended & bit)) {
            continue;
        }
        progress = advance(worker, connection, FLIGHT_BYTES / work->units);
        if (progress == QNPU_FAILED) {
            return progress;
        }
        plan->ended |= progress == QNPU_DONE ? bit : 0;
    }
    return peers->transfers ? QNPU_WAITING : QNPU_DONE;
}

enum qnpu_progress qnpu_exchange_resume(struct qnpu_worker *worker,
                                        struct qnpu_stream *stream,
                                        struct qnpu_work *work)
{
    struct qnpu_nic *nic = qnpu_chip_nic(worker->chip);
    struct qnpu_peers *peers = qnpu_stream_peers(stream);

    for (;;) {
        enum qnpu_progress progress;

        qnpu_nic_serve(nic);
        progress = qnpu_peers_poll(worker, peers)
                       ? advance_all(worker, peers, work)
                       : QNPU_FAILED;
        if (progress != QNPU_WAITING || !nic->has_frames) {
            return progress;
        }
        if (qnpu_slice_over(worker)) {
            return QNPU_PREEMPTED;
        }
    }
}
