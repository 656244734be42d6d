/* SPDX-License-Identifier: MIT */
/* Emulates chip 1, frame by frame, as the peer of a rig that is chip 0. */
#include "peer.h"

#include <stdlib.h>
#include <string.h>

#define TIMEOUT_MS 100000

struct qnpu_frame *peer_frame(struct qnpu_roce roce)
{
    struct qnpu_frame *frame =
        qnpu_frame_new(QNPU_FRAME_HEADERS + roce.size + 3);

    REQUIRE(frame);
    memcpy(qnpu_frame_write(frame, &roce), roce.payload, roce.size);
    frame->first_sender = frame->senders = 1;
    return frame;
}

void peer_send(struct peer *peer, struct qnpu_roce roce)
{
    qnpu_chip_receive(peer->rig->chip, peer_frame(roce));
}

struct qnpu_roce peer_await(struct peer *peer, enum qnpu_roce_opcode opcode)
{
    struct qnpu_roce roce;

    do {
        free(peer->frame);
        AWAIT((peer->frame = rig_take_frame(peer->rig)));
        REQUIRE(qnpu_frame_read(peer->frame, &roce));
    } while (roce.opcode != opcode);
    return roce;
}

void peer_begin(struct peer *peer, struct rig *rig,
                struct qnpu_transfer transfer)
{
    static uint64_t name;
    struct job *job = job_new();
    struct qnpu_notice notice;

    *peer = (struct peer){ rig };
    name += 2;
    REQUIRE(COMMAND(rig, QNPU_CMD_CONNECT, rig->stream.id, 0, 1, name, name + 1,
                    TIMEOUT_MS) == QNPU_STATUS_OK);
    do {
        memcpy(&notice, peer_await(peer, QNPU_ROCE_DATAGRAM).payload,
               sizeof(notice));
    } while (notice.from_name != name);
    peer->qp = notice.from_qp;
    peer->psn = notice.psn;
    peer->greeting = (struct qnpu_notice){ QNPU_NOTICE_CONNECT,
                                           1,
                                           PEER_QP,
                                           peer->qp,
                                           PEER_FIRST_PSN,
                                           .from_name = name + 1,
                                           .to_name = name };
    peer_send(peer,
              (struct qnpu_roce){ QNPU_ROCE_DATAGRAM, .qp = QNPU_QP_NOTICES,
                                  .size = sizeof(notice),
                                  .payload = (void *)&peer->greeting });
    transfer.tag = PEER_TAG;
    job_packet(job, NIC, QNPU_OP_EXCHANGE, &transfer, sizeof(transfer));
    stream_submit(&rig->stream, job);
    memcpy(&peer->offer, peer_await(peer, QNPU_ROCE_SEND).payload,
           sizeof(peer->offer));
}

void peer_free(struct peer *peer)
{
    free(peer->frame);
}
