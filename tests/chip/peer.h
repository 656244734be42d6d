/* SPDX-License-Identifier: MIT */
/* Emulates chip 1, frame by frame, as the peer of a rig that is chip 0. */
#ifndef TESTS_CHIP_PEER_H
#define TESTS_CHIP_PEER_H

#include "rig.h"

#define PEER_QP qnpu_qp(1, 0x1234)
/* Near the maximum, so that sequence numbers wrap around. */
#define PEER_FIRST_PSN (QNPU_PSN_MASK - 1)
#define PEER_TAG 77

struct peer {
    struct rig *rig;
    /* The rig's queue pair and sequence number, and the offer it sent. */
    uint32_t qp, psn;
    struct qnpu_offer offer;
    struct qnpu_notice greeting; /* ours */
    /* The frame that peer_await() last returned. */
    struct qnpu_frame *frame;
};

/*
 * Connects the rig's stream, starts @transfer on it, and waits for its offer.
 */
void peer_begin(struct peer *peer, struct rig *rig,
                struct qnpu_transfer transfer);
void peer_free(struct peer *peer);

struct qnpu_frame *peer_frame(struct qnpu_roce roce);
void peer_send(struct peer *peer, struct qnpu_roce roce);
/* Skips frames with other opcodes. */
struct qnpu_roce peer_await(struct peer *peer, enum qnpu_roce_opcode opcode);

#endif
