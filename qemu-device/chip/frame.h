/* SPDX-License-Identifier: MIT */
/*
 * What a link carries: the UDP payload of a RoCEv2 packet without its ICRC,
 * which is added only between nodes. docs/links.md describes the protocol.
 */
#ifndef QNPU_FRAME_H
#define QNPU_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#define QNPU_BTH_SIZE 12
/* The longest headers: those of an RDMA write with immediate data. */
#define QNPU_FRAME_HEADERS 32
#define QNPU_ICRC_SIZE 4
#define QNPU_MAX_MTU 65536

/* From malloc(). There is room for an ICRC after @size bytes. */
struct qnpu_frame {
    struct qnpu_frame *next;
    uint64_t due;
    uint32_t room, size;
    /*
     * Chip ids. A wire identifies the sender only as one of its node's chips.
     */
    uint32_t to, first_sender, senders;
    _Alignas(16) uint8_t bytes[];
};

struct qnpu_frames {
    struct qnpu_frame *first, *last;
};

/* NULL if there is no memory. */
struct qnpu_frame *qnpu_frame_new(uint32_t room);
void qnpu_frames_add(struct qnpu_frames *frames, struct qnpu_frame *frame);
struct qnpu_frame *qnpu_frames_take(struct qnpu_frames *frames);

/* A queue pair's number is the low byte of its chip-id, and then 16 bits. */
#define QNPU_QP_CHIP_SHIFT 16
#define QNPU_QP_CHIPS 256
#define QNPU_QP_NOTICES 2
#define QNPU_QP_FIRST 16
#define QNPU_PSN_MASK 0xffffff

static inline uint32_t qnpu_qp(unsigned chip, uint16_t number)
{
    return chip % QNPU_QP_CHIPS << QNPU_QP_CHIP_SHIFT | number;
}

/* InfiniBand's numbers. */
enum qnpu_roce_opcode {
    QNPU_ROCE_SEND = 0x04,            /* a struct qnpu_offer */
    QNPU_ROCE_WRITE = 0x0a,           /* data, or empty as a keepalive */
    QNPU_ROCE_WRITE_IMMEDIATE = 0x0b, /* the last data of a transfer */
    QNPU_ROCE_ACK = 0x11,             /* a mask of the later frames that came */
    QNPU_ROCE_DATAGRAM = 0x64,        /* a struct qnpu_notice */
};

/* The headers' fields. Each is valid only for the opcodes that have it. */
struct qnpu_roce {
    enum qnpu_roce_opcode opcode;
    /*
     * The frame was sent after a timeout or, in an ACK, answers such a frame.
     */
    bool probe;
    uint32_t qp, psn;
    uint32_t source_qp;
    uint32_t key, immediate;
    uint64_t offset;
    uint32_t size;
    const uint8_t *payload;
};

/* Writes everything but the payload, and returns where the payload goes. */
uint8_t *qnpu_frame_write(struct qnpu_frame *frame,
                          const struct qnpu_roce *roce);
/* False if it is malformed. */
bool qnpu_frame_read(const struct qnpu_frame *frame, struct qnpu_roce *roce);

/* Payloads are little-endian. Each end begins a transfer with an offer. */
struct qnpu_offer {
    /* Counts the connection's transfers. */
    uint32_t sequence;
    /* Lets the peer write @receive_size bytes, during this transfer only. */
    uint32_t key;
    uint64_t tag, send_size, receive_size;
};

enum qnpu_notice_kind {
    QNPU_NOTICE_CONNECT = 1,
    QNPU_NOTICE_CLOSE = 2,
};

struct qnpu_notice {
    uint32_t kind;
    uint32_t from_chip, from_qp;
    /* Zero until the sender has heard from the receiver. */
    uint32_t to_qp;
    /*
     * To connect, the sender's first PSN; to close, the last PSN it received.
     */
    uint32_t psn;
    /* For a close: an enum qnpu_error_class, and the tags of a mismatch. */
    uint32_t cause;
    uint64_t tags[2];
    uint64_t from_name, to_name;
};

#endif
