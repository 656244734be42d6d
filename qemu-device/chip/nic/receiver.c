/* SPDX-License-Identifier: MIT */
/*
 * The receiving half of a connection. Each write carries its own offset, so
 * frames are accepted in any order.
 */
#include "connection.h"

#include <string.h>

#define FRAME_NS 300
/*
 * Acknowledge this often during a burst, so that the sender's window stays
 * open.
 */
#define FRAMES_PER_ACK 16

static bool drop(struct qnpu_nic *nic, enum qnpu_counter reason)
{
    qnpu_nic_count_drop(nic, reason);
    return false;
}

/* A frame that does not fit the transfer is dropped, as if it had been lost. */
static bool fits(struct qnpu_nic *nic, const struct qnpu_connection *connection,
                 const struct qnpu_roce *roce)
{
    uint64_t room = connection->transfer.receive.size;
    struct qnpu_offer offer;

    if (roce->opcode == QNPU_ROCE_SEND) {
        memcpy(&offer, roce->payload, sizeof(offer));
        return (offer.sequence - connection->offer.sequence < 2 &&
                !connection->receiver.offered[offer.sequence % 2]) ||
               drop(nic, QNPU_COUNTER_NIC_DROPPED_RANGE);
    }
    if (!roce->size) {
        return true;
    }
    if (!connection->has_offered || roce->key != connection->offer.key) {
        return drop(nic, QNPU_COUNTER_NIC_DROPPED_KEY);
    }
    return (roce->offset <= room && roce->size <= room - roce->offset &&
            roce->size <= room - connection->received_bytes) ||
           drop(nic, QNPU_COUNTER_NIC_DROPPED_RANGE);
}

static bool place(struct qnpu_worker *worker,
                  struct qnpu_connection *connection,
                  const struct qnpu_roce *roce)
{
    struct qnpu_offer offer;

    if (roce->size) {
        connection->progress_at = connection->nic->now;
    }
    if (roce->opcode == QNPU_ROCE_SEND) {
        memcpy(&offer, roce->payload, sizeof(offer));
        connection->receiver.offers[offer.sequence % 2] = offer;
        connection->receiver.offered[offer.sequence % 2] = true;
        return true;
    }
    connection->received_bytes += roce->size;
    worker->work += roce->size / 16;
    worker->counters[QNPU_COUNTER_NIC_RECEIVED_BYTES] += roce->size;
    return qnpu_mmu_write(&worker->mmu,
                          connection->transfer.receive.addr + roce->offset,
                          roce->payload, roce->size);
}

/* Adds the connection to @pending_acks if the frame is to be acknowledged. */
static bool take_request(struct qnpu_worker *worker,
                         struct qnpu_connection *connection,
                         const struct qnpu_roce *roce,
                         struct qnpu_connection **pending_acks)
{
    struct qnpu_receiver *receiver = &connection->receiver;
    uint32_t ahead = (roce->psn - receiver->psn) & QNPU_PSN_MASK;

    if (ahead > QNPU_PSN_MASK / 2 ||
        (ahead < QNPU_WINDOW && receiver->arrived >> ahead & 1)) {
        worker->counters[QNPU_COUNTER_NIC_DUPLICATES]++;
    } else if (ahead >= QNPU_WINDOW) {
        qnpu_nic_count_drop(connection->nic, QNPU_COUNTER_NIC_DROPPED_RANGE);
        return true;
    } else if (!fits(connection->nic, connection, roce)) {
        return true;
    } else if (!place(worker, connection, roce)) {
        return false;
    } else {
        receiver->arrived |= UINT64_C(1) << ahead;
        for (; receiver->arrived & 1; receiver->arrived >>= 1) {
            receiver->psn++;
        }
    }
    connection->heard_at = connection->nic->now;
    receiver->probed |= roce->probe;
    if (!receiver->ack_pending) {
        receiver->ack_pending = true;
        receiver->next_pending_ack = *pending_acks;
        *pending_acks = connection;
    }
    return true;
}

static bool take(struct qnpu_worker *worker, struct qnpu_nic *nic,
                 const struct qnpu_frame *frame,
                 struct qnpu_connection **pending_acks)
{
    struct qnpu_connection *connection;
    struct qnpu_roce roce;
    uint64_t arrived;

    /*
     * The NIC parsed this frame and found its connection when it arrived, so
     * neither call can fail.
     */
    qnpu_frame_read(frame, &roce);
    connection = qnpu_connection_find(nic, roce.qp);
    worker->work += FRAME_NS;
    if (roce.opcode != QNPU_ROCE_ACK) {
        return take_request(worker, connection, &roce, pending_acks);
    }
    memcpy(&arrived, roce.payload, sizeof(arrived));
    connection->heard_at = connection->nic->now;
    return qnpu_sender_acknowledge(worker, connection, roce.psn, arrived,
                                   roce.probe);
}

static void acknowledge(struct qnpu_nic *nic,
                        struct qnpu_connection *connection)
{
    struct qnpu_receiver *receiver = &connection->receiver;

    qnpu_nic_post(nic, connection->chip,
                  &(struct qnpu_roce){
                      .opcode = QNPU_ROCE_ACK,
                      .probe = receiver->probed,
                      .qp = connection->peer_qp,
                      .psn = receiver->psn - 1,
                      .size = sizeof(receiver->arrived),
                      .payload = (const void *)&receiver->arrived,
                  });
    receiver->ack_pending = receiver->probed = false;
}

bool qnpu_peers_poll(struct qnpu_worker *worker, struct qnpu_peers *peers)
{
    struct qnpu_nic *nic = qnpu_chip_nic(worker->chip);
    struct qnpu_frames *frames = &peers->frames;
    bool ok = true;

    while (ok && frames->first) {
        struct qnpu_connection *pending_acks = NULL;

        for (unsigned i = 0; ok && frames->first && i < FRAMES_PER_ACK; i++) {
            struct qnpu_frame *frame = qnpu_frames_take(frames);

            ok = take(worker, nic, frame, &pending_acks);
            qnpu_nic_release(nic, frame);
        }
        for (; pending_acks;
             pending_acks = pending_acks->receiver.next_pending_ack) {
            acknowledge(nic, pending_acks);
        }
    }
    return ok;
}
