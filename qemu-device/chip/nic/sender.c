/* SPDX-License-Identifier: MIT */
/*
 * The sending half of a connection. It retransmits only lost frames: those that
 * much later frames have overtaken, and those that a probe shows to be missing.
 */
#include "connection.h"

#include <stdlib.h>
#include <string.h>

#define OVERTAKEN_BY 4
/*
 * Until the link has lost a frame, use the long timeout, so that a peer that is
 * merely busy is not probed.
 */
#define LONGEST_TIMEOUT (250 * QNPU_MS)
#define LOSSY_TIMEOUT (4 * QNPU_MS)
#define MAX_DOUBLINGS 8
#define FRAME_NS 300

static void restart_timer(struct qnpu_nic *nic,
                          struct qnpu_connection *connection)
{
    struct qnpu_sender *sender = &connection->sender;
    uint64_t wait = LONGEST_TIMEOUT;

    if (sender->lossy || !connection->peer_qp) {
        wait = qnpu_min(wait, LOSSY_TIMEOUT
                                  << qnpu_min(sender->timeouts, MAX_DOUBLINGS));
    }
    sender->resend_at = nic->now + wait;
}

static bool transmit(struct qnpu_worker *worker,
                     struct qnpu_connection *connection, uint64_t number,
                     bool probe)
{
    struct qnpu_sender *sender = &connection->sender;
    struct qnpu_sent *sent = &sender->frames[number % QNPU_WINDOW];
    uint32_t sequence = connection->offer.sequence;
    const struct qnpu_roce roce = {
        .opcode = sent->opcode,
        .probe = probe,
        .qp = connection->peer_qp,
        .psn = sender->psn + number,
        .key = sent->size ? connection->receiver.offers[sequence % 2].key : 0,
        .immediate = sequence,
        .offset = sent->offset,
        .size = sent->size,
    };
    struct qnpu_frame *frame = qnpu_nic_frame(connection->nic, sent->size);
    uint8_t *payload;
    bool read = true;

    sent->stamp = ++sender->stamp;
    worker->work += FRAME_NS + sent->size / 16;
    if (!frame) {
        return true;
    }
    payload = qnpu_frame_write(frame, &roce);
    if (sent->opcode == QNPU_ROCE_SEND) {
        memcpy(payload, &connection->offer, sizeof(connection->offer));
    } else {
        read = qnpu_mmu_read(&worker->mmu,
                             connection->transfer.send.addr + sent->offset,
                             payload, sent->size);
    }
    if (read) {
        qnpu_nic_send(connection->nic, connection->chip, frame);
    } else {
        free(frame);
    }
    return read;
}

bool qnpu_sender_send(struct qnpu_worker *worker,
                      struct qnpu_connection *connection, unsigned opcode,
                      uint64_t offset, uint32_t size)
{
    struct qnpu_sender *sender = &connection->sender;

    if (!qnpu_in_flight(connection)) {
        restart_timer(connection->nic, connection);
    }
    sender->frames[sender->next % QNPU_WINDOW] =
        (struct qnpu_sent){ .offset = offset, .size = size, .opcode = opcode };
    return transmit(worker, connection, sender->next++, false);
}

static bool repeat(struct qnpu_worker *worker,
                   struct qnpu_connection *connection, uint64_t number,
                   bool probe)
{
    connection->sender.frames[number % QNPU_WINDOW].repeated = true;
    connection->sender.lossy = true;
    worker->counters[QNPU_COUNTER_NIC_RETRANSMITS]++;
    return transmit(worker, connection, number, probe);
}

static void note_arrival(struct qnpu_nic *nic,
                         struct qnpu_connection *connection, unsigned index)
{
    struct qnpu_sender *sender = &connection->sender;
    const struct qnpu_sent *sent =
        &sender->frames[(sender->acknowledged + index) % QNPU_WINDOW];

    sender->arrived |= UINT64_C(1) << index;
    sender->timeouts = 0;
    restart_timer(nic, connection);
    /* For a retransmitted frame, we cannot know which copy arrived. */
    if (!sent->repeated) {
        sender->arrived_stamp = qnpu_max(sender->arrived_stamp, sent->stamp);
    }
    if (sent->size) {
        connection->progress_at = nic->now;
    }
}

bool qnpu_sender_acknowledge(struct qnpu_worker *worker,
                             struct qnpu_connection *connection, uint32_t psn,
                             uint64_t arrived, bool probed)
{
    struct qnpu_sender *sender = &connection->sender;
    uint64_t count =
        (psn + 1 - sender->psn - sender->acknowledged) & QNPU_PSN_MASK;

    /* Ignore an acknowledgement that a later one has overtaken. */
    if (count > qnpu_in_flight(connection)) {
        return true;
    }
    for (unsigned i = 0; i < qnpu_in_flight(connection); i++) {
        if ((i < count || arrived >> (i - count) & 1) &&
            !(sender->arrived >> i & 1)) {
            note_arrival(connection->nic, connection, i);
        }
    }
    sender->acknowledged += count;
    sender->arrived = count < QNPU_WINDOW ? sender->arrived >> count : 0;

    for (unsigned i = 0; i < qnpu_in_flight(connection); i++) {
        uint64_t number = sender->acknowledged + i;
        uint64_t stamp = sender->frames[number % QNPU_WINDOW].stamp;
        bool lost = stamp + OVERTAKEN_BY <= sender->arrived_stamp ||
                    (probed && stamp < sender->probe_stamp);

        if (lost && !(sender->arrived >> i & 1) &&
            !repeat(worker, connection, number, false)) {
            return false;
        }
    }
    return true;
}

bool qnpu_sender_tick(struct qnpu_worker *worker,
                      struct qnpu_connection *connection)
{
    struct qnpu_sender *sender = &connection->sender;
    struct qnpu_nic *nic = connection->nic;

    if (connection->peer_qp && !qnpu_in_flight(connection)) {
        return true;
    }
    if (nic->now >= sender->resend_at) {
        if (!connection->peer_qp) {
            qnpu_connection_send_connect(nic, connection);
        } else if (!repeat(worker, connection, sender->acknowledged, true)) {
            return false;
        }
        sender->probe_stamp = sender->stamp;
        sender->timeouts++;
        restart_timer(nic, connection);
    }
    qnpu_nic_set_alarm(nic, sender->resend_at);
    return true;
}
