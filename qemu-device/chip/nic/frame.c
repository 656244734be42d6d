/* SPDX-License-Identifier: MIT */
/* Frames, and InfiniBand's transport headers in them, which are big-endian. */
#include "../frame.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_PARTITION 0xffff
#define PAD_SHIFT 4
#define VERSION_MASK 0x0f
#define ACK_REQUEST 0x80
#define NOTICE_QUEUE_KEY 0x716e7075
/*
 * AETH syndromes: an ACK without a credit count, and a NAK for a sequence gap.
 */
#define SYNDROME_ACK 0x1f
#define SYNDROME_NAK 0x60

#define RETH_SIZE 16
#define IMMEDIATE_SIZE 4
#define AETH_SIZE 4
#define DETH_SIZE 8

struct qnpu_frame *qnpu_frame_new(uint32_t room)
{
    struct qnpu_frame *frame = malloc(sizeof(*frame) + room + QNPU_ICRC_SIZE);

    if (frame) {
        *frame = (struct qnpu_frame){ .room = room };
    }
    return frame;
}

void qnpu_frames_add(struct qnpu_frames *frames, struct qnpu_frame *frame)
{
    frame->next = NULL;
    *(frames->first ? &frames->last->next : &frames->first) = frame;
    frames->last = frame;
}

struct qnpu_frame *qnpu_frames_take(struct qnpu_frames *frames)
{
    struct qnpu_frame *frame = frames->first;

    if (frame) {
        frames->first = frame->next;
    }
    return frame;
}

static void put(uint8_t **at, unsigned size, uint64_t value)
{
    while (size--) {
        *(*at)++ = value >> 8 * size;
    }
}

static uint64_t get(const uint8_t **at, unsigned size)
{
    uint64_t value = 0;

    while (size--) {
        value = value << 8 | *(*at)++;
    }
    return value;
}

static bool is_write(unsigned opcode)
{
    return opcode == QNPU_ROCE_WRITE || opcode == QNPU_ROCE_WRITE_IMMEDIATE;
}

uint8_t *qnpu_frame_write(struct qnpu_frame *frame,
                          const struct qnpu_roce *roce)
{
    bool is_ack = roce->opcode == QNPU_ROCE_ACK;
    unsigned pad = -roce->size % 4;
    uint8_t *at = frame->bytes;

    put(&at, 1, roce->opcode);
    put(&at, 1, pad << PAD_SHIFT);
    put(&at, 2, DEFAULT_PARTITION);
    put(&at, 4, roce->qp);
    put(&at, 1, roce->probe && !is_ack ? ACK_REQUEST : 0);
    /* A NAK names the frame that is expected, and an ACK the one before. */
    put(&at, 3, roce->psn + (is_ack && roce->probe));
    if (is_write(roce->opcode)) {
        put(&at, 8, roce->offset);
        put(&at, 4, roce->key);
        put(&at, 4, roce->size);
    }
    if (roce->opcode == QNPU_ROCE_WRITE_IMMEDIATE) {
        put(&at, IMMEDIATE_SIZE, roce->immediate);
    } else if (is_ack) {
        put(&at, 1, roce->probe ? SYNDROME_NAK : SYNDROME_ACK);
        put(&at, 3, roce->psn);
    } else if (roce->opcode == QNPU_ROCE_DATAGRAM) {
        put(&at, 4, NOTICE_QUEUE_KEY);
        put(&at, 4, roce->source_qp);
    }
    memset(at + roce->size, 0, pad);
    frame->size = at - frame->bytes + roce->size + pad;
    return at;
}

/* Whether the extended headers and the payload are @size bytes together. */
static bool fits(unsigned opcode, uint32_t size)
{
    switch (opcode) {
    case QNPU_ROCE_SEND:
        return size == sizeof(struct qnpu_offer);
    case QNPU_ROCE_WRITE:
        return size >= RETH_SIZE;
    case QNPU_ROCE_WRITE_IMMEDIATE:
        return size >= RETH_SIZE + IMMEDIATE_SIZE;
    case QNPU_ROCE_ACK:
        return size == AETH_SIZE + sizeof(uint64_t);
    case QNPU_ROCE_DATAGRAM:
        return size == DETH_SIZE + sizeof(struct qnpu_notice);
    default:
        return false;
    }
}

bool qnpu_frame_read(const struct qnpu_frame *frame, struct qnpu_roce *roce)
{
    const uint8_t *at = frame->bytes;
    unsigned opcode, flags, pad;
    uint32_t length = 0;
    bool valid;

    if (frame->size < QNPU_BTH_SIZE || frame->size % 4) {
        return false;
    }
    opcode = get(&at, 1);
    flags = get(&at, 1);
    pad = flags >> PAD_SHIFT & 3;
    if (flags & VERSION_MASK || frame->size < QNPU_BTH_SIZE + pad ||
        !fits(opcode, frame->size - QNPU_BTH_SIZE - pad)) {
        return false;
    }
    *roce = (struct qnpu_roce){ .opcode = opcode };
    valid = get(&at, 2) == DEFAULT_PARTITION;
    roce->qp = get(&at, 4) & 0xffffff;
    roce->probe = get(&at, 1) & ACK_REQUEST;
    roce->psn = get(&at, 3);
    if (is_write(opcode)) {
        roce->offset = get(&at, 8);
        roce->key = get(&at, 4);
        length = get(&at, 4);
    }
    if (opcode == QNPU_ROCE_WRITE_IMMEDIATE) {
        roce->immediate = get(&at, IMMEDIATE_SIZE);
    } else if (opcode == QNPU_ROCE_ACK) {
        unsigned syndrome = get(&at, AETH_SIZE) >> 24;

        roce->probe = syndrome == SYNDROME_NAK;
        roce->psn -= roce->probe;
        valid &= roce->probe || syndrome == SYNDROME_ACK;
    } else if (opcode == QNPU_ROCE_DATAGRAM) {
        valid &= get(&at, 4) == NOTICE_QUEUE_KEY;
        roce->source_qp = get(&at, 4);
    }
    roce->payload = at;
    roce->size = frame->bytes + frame->size - pad - at;
    return valid && (!is_write(opcode) || length == roce->size);
}
