/* SPDX-License-Identifier: MIT */
/* The saved state of the NIC: its connections, and the frames that it holds. */
#include <stdlib.h>

#include "codec.h"
#include "../core/internal.h"

/* Low enough that adding a timeout cannot overflow. */
#define MAX_TIME (UINT64_MAX / 2)
#define MAX_FRAME_SIZE (QNPU_FRAME_HEADERS + QNPU_MAX_MTU)
#define MAX_QP (qnpu_qp(QNPU_QP_CHIPS - 1, UINT16_MAX))

/* Returns @frame or, when loading, a new frame; NULL after a failure. */
static struct qnpu_frame *describe_frame(struct qnpu_codec *codec,
                                         struct qnpu_frame *frame)
{
    uint32_t size = frame ? frame->size : 0;

    QNPU_FIELD_UP_TO(codec, size, MAX_FRAME_SIZE);
    if (!frame) {
        frame = qnpu_codec_allocated(codec, qnpu_frame_new(size));
        if (!frame) {
            return NULL;
        }
        frame->size = size;
    }
    QNPU_FIELD(codec, frame->first_sender);
    QNPU_FIELD(codec, frame->senders);
    qnpu_codec_bytes(codec, frame->bytes, size);
    if (codec->loading && !qnpu_nic_hold(&codec->chip->nic, frame)) {
        qnpu_codec_refuse(codec, "there are more frames than a NIC holds");
        return NULL;
    }
    return frame;
}

static void describe_frames(struct qnpu_codec *codec, enum qnpu_record kind,
                            struct qnpu_frames *frames)
{
    struct qnpu_frame *next = frames->first, *frame;

    for (uint32_t i = 0; qnpu_codec_record(codec, kind, i, next) &&
                         (frame = describe_frame(codec, next));
         i++) {
        if (kind == QNPU_RECORD_DELAYED_FRAME) {
            QNPU_FIELD_UP_TO(codec, frame->due, MAX_TIME);
        }
        if (codec->loading) {
            qnpu_frames_add(frames, frame);
        } else {
            next = frame->next;
        }
    }
}

void qnpu_nic_describe(struct qnpu_codec *codec)
{
    struct qnpu_nic *nic = &codec->chip->nic;

    if (!qnpu_codec_require(codec, QNPU_RECORD_NIC)) {
        return;
    }
    QNPU_FIELD(codec, nic->ways_down);
    QNPU_FIELD_UP_TO(codec, nic->now, MAX_TIME);
    QNPU_FIELD(codec, nic->alarm);
    QNPU_FIELD(codec, nic->seed);
    QNPU_FIELD(codec, nic->draws);
    QNPU_FIELD(codec, nic->last_qp);
    qnpu_codec_array(codec, nic->turns, sizeof(nic->turns[0][0]),
                     2 * QNPU_MAX_PORTS, "nic->turns");
    for (unsigned i = 0; i < QNPU_MAX_PORTS; i++) {
        bool used = nic->ports[i][QNPU_PORT_TX_FRAMES] ||
                    nic->ports[i][QNPU_PORT_RX_FRAMES];

        if (qnpu_codec_record(codec, QNPU_RECORD_PORT, i, used)) {
            QNPU_ARRAY(codec, nic->ports[i]);
        }
    }
    describe_frames(codec, QNPU_RECORD_DELAYED_FRAME, &nic->delayed);
    if (qnpu_codec_record(codec, QNPU_RECORD_OVERTAKEN_FRAME, 0,
                          nic->overtaken)) {
        nic->overtaken = describe_frame(codec, nic->overtaken);
        if (nic->overtaken) {
            QNPU_FIELD_UP_TO(codec, nic->overtaken->due, MAX_TIME);
        }
    }
    describe_frames(codec, QNPU_RECORD_FRAME, &nic->inbox);
    nic->has_frames = nic->inbox.first;
}

static bool is_request(const struct qnpu_sent *sent)
{
    return sent->opcode == QNPU_ROCE_SEND
               ? sent->size == sizeof(struct qnpu_offer)
               : sent->opcode == QNPU_ROCE_WRITE ||
                     sent->opcode == QNPU_ROCE_WRITE_IMMEDIATE;
}

static void describe_sender(struct qnpu_codec *codec,
                            struct qnpu_connection *connection)
{
    struct qnpu_sender *sender = &connection->sender;
    uint64_t in_flight = qnpu_in_flight(connection);

    QNPU_FIELD(codec, sender->psn);
    QNPU_FIELD_UP_TO(codec, sender->acknowledged, MAX_TIME);
    /* Between two transfers, at most a keepalive is in flight. */
    QNPU_FIELD_UP_TO(codec, in_flight,
                     connection->has_offered ? QNPU_WINDOW : 1);
    sender->next = sender->acknowledged + in_flight;
    for (uint64_t i = sender->acknowledged; i < sender->next; i++) {
        struct qnpu_sent *sent = &sender->frames[i % QNPU_WINDOW];

        QNPU_FIELD_UP_TO(codec, sent->offset, QNPU_VA_END);
        QNPU_FIELD(codec, sent->stamp);
        QNPU_FIELD_UP_TO(codec, sent->size, QNPU_MAX_MTU);
        QNPU_FIELD(codec, sent->opcode);
        QNPU_FLAG(codec, sent->repeated);
        qnpu_codec_check(codec, is_request(sent),
                         "a frame in flight is not one that is ever sent");
    }
    QNPU_FIELD(codec, sender->arrived);
    QNPU_FIELD(codec, sender->stamp);
    QNPU_FIELD(codec, sender->arrived_stamp);
    QNPU_FIELD(codec, sender->probe_stamp);
    QNPU_FIELD(codec, sender->resend_at);
    QNPU_FIELD(codec, sender->timeouts);
    QNPU_FLAG(codec, sender->lossy);
}

/* No acknowledgement is owed between two time slices. */
static void describe_receiver(struct qnpu_codec *codec,
                              struct qnpu_receiver *receiver)
{
    QNPU_FIELD(codec, receiver->psn);
    QNPU_FIELD(codec, receiver->arrived);
    qnpu_codec_bytes(codec, receiver->offers, sizeof(receiver->offers));
    QNPU_FLAG(codec, receiver->offered[0]);
    QNPU_FLAG(codec, receiver->offered[1]);
}

static void describe_connection(struct qnpu_codec *codec,
                                struct qnpu_connection *connection)
{
    QNPU_FIELD(codec, connection->chip);
    qnpu_codec_check(codec,
                     qnpu_nic_reaches(&codec->chip->nic, connection->chip),
                     "the peer is not in the fabric");
    QNPU_FIELD(codec, connection->name);
    QNPU_FIELD(codec, connection->peer_name);
    QNPU_FIELD_UP_TO(codec, connection->peer_qp, MAX_QP);
    QNPU_FIELD_UP_TO(codec, connection->mtu, QNPU_MAX_MTU);
    qnpu_codec_check(codec, connection->mtu, "frames have no room");
    QNPU_FIELD_UP_TO(codec, connection->timeout, QNPU_MAX_TIMEOUT_MS * QNPU_MS);
    qnpu_codec_bytes(codec, &connection->closed, sizeof(connection->closed));
    QNPU_FLAG(codec, connection->has_offered);
    qnpu_codec_bytes(codec, &connection->offer, sizeof(connection->offer));
    QNPU_FIELD(codec, connection->sent_bytes);
    QNPU_FIELD(codec, connection->received_bytes);
    QNPU_FIELD_UP_TO(codec, connection->heard_at, MAX_TIME);
    QNPU_FIELD_UP_TO(codec, connection->progress_at, MAX_TIME);
    describe_sender(codec, connection);
    describe_receiver(codec, &connection->receiver);
    qnpu_codec_check(codec,
                     connection->peer_qp || !(connection->receiver.offered[0] ||
                                              connection->receiver.offered[1]),
                     "an offer has come from a peer that has not been heard");
}

void qnpu_connections_describe(struct qnpu_codec *codec,
                               struct qnpu_stream *stream)
{
    struct qnpu_chip *chip = codec->chip;

    for (unsigned number = 0; number < QNPU_MAX_CONNECTIONS &&
                              qnpu_codec_more(codec, QNPU_RECORD_CONNECTION,
                                              number < stream->peers.room);
         number++) {
        struct qnpu_connection *connection =
            qnpu_connection_of(&stream->peers, number);
        uint16_t qp = connection ? connection->qp : 0;

        if (!qnpu_codec_record(codec, QNPU_RECORD_CONNECTION, number,
                               connection)) {
            continue;
        }
        QNPU_FIELD(codec, qp);
        if (!connection &&
            qnpu_codec_check(codec, qnpu_qp_is_free(&chip->nic, qp),
                             "the queue pair is taken")) {
            connection = qnpu_codec_allocated(
                codec, qnpu_connection_new(&chip->nic, stream, number, qp));
        }
        if (connection) {
            describe_connection(codec, connection);
        }
    }
}

void qnpu_transfers_describe(struct qnpu_codec *codec,
                             struct qnpu_stream *stream)
{
    struct qnpu_work *work = &stream->job.queues[QNPU_ENGINE_NIC].work;
    const struct qnpu_transfer *transfers = (const void *)work->body;
    struct qnpu_exchange_plan *plan = &work->exchange;

    QNPU_FIELD_UP_TO(codec, plan->begun, ~(UINT64_MAX << work->units));
    QNPU_FIELD(codec, plan->ended);
    qnpu_codec_check(codec, !(plan->ended & ~plan->begun),
                     "a transfer has ended that has not begun");
    for (unsigned i = 0; codec->loading && i < work->units; i++) {
        struct qnpu_connection *connection =
            qnpu_connection_of(&stream->peers, transfers[i].connection);

        if ((plan->begun & ~plan->ended) >> i & 1 &&
            qnpu_codec_check(codec, !connection->busy,
                             "a connection has two transfers")) {
            connection->busy = true;
            connection->transfer = transfers[i];
            stream->peers.transfers++;
        }
    }
}

/*
 * Repeats the checks that the NIC made before it gave the frame to the stream.
 */
static bool is_for(struct qnpu_chip *chip, const struct qnpu_frame *frame,
                   const struct qnpu_stream *stream)
{
    const struct qnpu_connection *connection;
    struct qnpu_roce roce;

    if (!qnpu_frame_read(frame, &roce) || roce.opcode == QNPU_ROCE_DATAGRAM) {
        return false;
    }
    connection = qnpu_connection_find(&chip->nic, roce.qp);
    return connection && connection->peer_qp && connection->stream == stream;
}

void qnpu_peers_describe(struct qnpu_codec *codec, struct qnpu_stream *stream)
{
    struct qnpu_peers *peers = &stream->peers;

    for (unsigned i = 0; i < peers->room; i++) {
        const struct qnpu_connection *connection = peers->connections[i];

        qnpu_codec_check(
            codec, !connection || connection->busy || !connection->has_offered,
            "a connection has an offer but no transfer");
    }
    describe_frames(codec, QNPU_RECORD_STREAM_FRAME, &peers->frames);
    for (const struct qnpu_frame *frame = peers->frames.first;
         frame && !codec->failed; frame = frame->next) {
        qnpu_codec_check(codec, is_for(codec->chip, frame, stream),
                         "a frame is for no connection of its stream");
    }
}
