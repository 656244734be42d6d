/* SPDX-License-Identifier: MIT */
/*
 * Receives frames, applies injected faults to them, and passes them to their
 * streams.
 */
#include "nic.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "connection.h"
#include "../engine/fault_slot.h"

#define MAX_HELD_BYTES (128 * QNPU_MIB)
#define MAX_SPARES 32
#define FULL_ROOM (QNPU_FRAME_HEADERS + QNPU_MAX_MTU)
/*
 * The chip reads the clock this often while it waits. A longer gap means that
 * it was parked, stopped or not scheduled, so at most LONGEST_TICK of a gap
 * counts.
 */
#define LONGEST_SLEEP (20 * QNPU_MS)
#define LONGEST_TICK (2 * LONGEST_SLEEP)
/*
 * A frame held for reordering is delivered after this long if no other arrives.
 */
#define OVERTAKE_NS QNPU_MS

void qnpu_nic_init(struct qnpu_nic *nic, struct qnpu_chip *chip,
                   const struct qnpu_config *config,
                   const struct qnpu_host *host, void *opaque)
{
    const uint64_t *figures = config->figures;

    nic->chip = chip;
    nic->config = config;
    nic->host = host;
    nic->opaque = opaque;
    nic->id = figures[QNPU_FIGURE_CHIP_ID];
    nic->shape = qnpu_fabric_shape(figures);
    nic->may_spin = figures[QNPU_FIGURE_CHIPS] <= qnpu_cpu_count();
    nic->now = nic->real_now = qnpu_real_ns();
    if (getrandom(&nic->seed, sizeof(nic->seed), GRND_NONBLOCK) < 0) {
        nic->seed = nic->now;
    }
    nic->last_qp = qnpu_nic_random(nic);
    pthread_mutex_init(&nic->lock, NULL);
}

static void free_list(struct qnpu_frame *frame)
{
    for (struct qnpu_frame *next; frame; frame = next) {
        next = frame->next;
        free(frame);
    }
}

void qnpu_nic_destroy(struct qnpu_nic *nic)
{
    free_list(nic->inbox.first);
    free_list(nic->delayed.first);
    free_list(nic->spare);
    free(nic->overtaken);
    free(nic->connections);
    pthread_mutex_destroy(&nic->lock);
}

static void release_all(struct qnpu_nic *nic, struct qnpu_frames *frames)
{
    while (frames->first) {
        qnpu_nic_release(nic, qnpu_frames_take(frames));
    }
}

void qnpu_nic_forget(struct qnpu_nic *nic)
{
    for (unsigned id = 0; id < QNPU_MAX_STREAMS; id++) {
        const struct qnpu_peers *peers = qnpu_peers_find(nic, id);

        for (unsigned i = 0; peers && i < peers->room; i++) {
            if (peers->connections[i]) {
                peers->connections[i]->peer_qp = 0;
            }
        }
    }
    release_all(nic, &nic->inbox);
    release_all(nic, &nic->delayed);
    if (nic->overtaken) {
        qnpu_nic_release(nic, nic->overtaken);
        nic->overtaken = NULL;
    }
    memset((void *)nic->ports, 0, sizeof(nic->ports));
    nic->ways_down = 0;
    nic->alarm = 0;
    nic->real_now = qnpu_real_ns();
}

bool qnpu_nic_reaches(const struct qnpu_nic *nic, uint64_t peer)
{
    return peer == nic->id || peer < nic->config->figures[QNPU_FIGURE_CHIPS];
}

uint32_t qnpu_nic_random(struct qnpu_nic *nic)
{
    return qnpu_fault_random(nic->seed, nic->draws++) >> 32;
}

void qnpu_nic_count_drop(struct qnpu_nic *nic, enum qnpu_counter reason)
{
    qnpu_chip_count(nic->chip, reason);
}

static uint64_t footprint(const struct qnpu_frame *frame)
{
    return sizeof(*frame) + frame->room;
}

bool qnpu_nic_hold(struct qnpu_nic *nic, struct qnpu_frame *frame)
{
    if (atomic_fetch_add(&nic->held_bytes, footprint(frame)) < MAX_HELD_BYTES) {
        return true;
    }
    nic->held_bytes -= footprint(frame);
    qnpu_nic_count_drop(nic, QNPU_COUNTER_NIC_DROPPED_OVERFLOW);
    free(frame);
    return false;
}

void qnpu_nic_receive(struct qnpu_nic *nic, struct qnpu_frame *frame)
{
    if (qnpu_nic_hold(nic, frame)) {
        pthread_mutex_lock(&nic->lock);
        qnpu_frames_add(&nic->inbox, frame);
        nic->has_frames = true;
        pthread_mutex_unlock(&nic->lock);
        qnpu_scheduler_ring(nic->chip);
    }
}

static void recycle(struct qnpu_nic *nic, struct qnpu_frame *frame)
{
    if (frame->room == FULL_ROOM && nic->spare_count < MAX_SPARES) {
        frame->next = nic->spare;
        nic->spare = frame;
        nic->spare_count++;
    } else {
        free(frame);
    }
}

void qnpu_nic_release(struct qnpu_nic *nic, struct qnpu_frame *frame)
{
    nic->held_bytes -= footprint(frame);
    recycle(nic, frame);
}

struct qnpu_frame *qnpu_nic_frame(struct qnpu_nic *nic, uint32_t payload)
{
    struct qnpu_frame *frame = nic->spare;

    if (payload < QNPU_MAX_MTU || !frame) {
        return qnpu_frame_new(QNPU_FRAME_HEADERS + (payload + 3) / 4 * 4);
    }
    nic->spare = frame->next;
    nic->spare_count--;
    return frame;
}

void qnpu_nic_send(struct qnpu_nic *nic, unsigned peer,
                   struct qnpu_frame *frame)
{
    frame->to = peer;
    frame->first_sender = nic->id;
    frame->senders = 1;
    if (peer == nic->id) {
        qnpu_nic_receive(nic, frame);
    } else if (nic->host->link_send &&
               qnpu_port_pass(nic, peer, frame->size, false)) {
        nic->host->link_send(nic->opaque, frame);
    } else {
        recycle(nic, frame);
    }
}

void qnpu_nic_post(struct qnpu_nic *nic, unsigned peer,
                   const struct qnpu_roce *roce)
{
    struct qnpu_frame *frame = qnpu_nic_frame(nic, roce->size);

    if (frame) {
        memcpy(qnpu_frame_write(frame, roce), roce->payload, roce->size);
        qnpu_nic_send(nic, peer, frame);
    }
}

void qnpu_nic_set_alarm(struct qnpu_nic *nic, uint64_t time)
{
    if (!nic->alarm || time < nic->alarm) {
        nic->alarm = time;
    }
}

uint64_t qnpu_nic_real_alarm(struct qnpu_nic *nic)
{
    uint64_t left = nic->alarm - qnpu_min(nic->alarm, nic->now);

    return nic->alarm ? nic->real_now + qnpu_min(left, LONGEST_SLEEP) : 0;
}

static bool may_be_from(const struct qnpu_frame *frame, unsigned peer)
{
    return peer - frame->first_sender < frame->senders;
}

static void take_notice(struct qnpu_nic *nic, const struct qnpu_frame *frame,
                        const struct qnpu_roce *roce)
{
    struct qnpu_notice notice;

    memcpy(&notice, roce->payload, sizeof(notice));
    if (roce->qp != qnpu_qp(nic->id, QNPU_QP_NOTICES) ||
        !may_be_from(frame, notice.from_chip)) {
        qnpu_nic_count_drop(nic, QNPU_COUNTER_NIC_DROPPED_CONNECTION);
    } else if (qnpu_port_pass(nic, notice.from_chip, frame->size, true) &&
               !qnpu_connection_handle_notice(nic, &notice)) {
        qnpu_nic_count_drop(nic, QNPU_COUNTER_NIC_DROPPED_NOTICES);
    }
}

/* Returns whether the stream of connection @qp has taken the frame. */
static bool hand_over(struct qnpu_nic *nic, struct qnpu_frame *frame,
                      uint32_t qp)
{
    struct qnpu_connection *connection = qnpu_connection_find(nic, qp);

    if (!connection || !connection->peer_qp ||
        !may_be_from(frame, connection->chip)) {
        qnpu_nic_count_drop(nic, QNPU_COUNTER_NIC_DROPPED_CONNECTION);
        return false;
    }
    if (!qnpu_port_pass(nic, connection->chip, frame->size, true)) {
        return false;
    }
    qnpu_frames_add(&qnpu_stream_peers(connection->stream)->frames, frame);
    qnpu_scheduler_admit(nic->chip, connection->stream);
    return true;
}

static void dispatch(struct qnpu_nic *nic, struct qnpu_frame *frame)
{
    struct qnpu_roce roce;

    if (!qnpu_frame_read(frame, &roce)) {
        qnpu_nic_count_drop(nic, QNPU_COUNTER_NIC_DROPPED_MALFORMED);
    } else if (roce.opcode == QNPU_ROCE_DATAGRAM) {
        take_notice(nic, frame, &roce);
    } else if (hand_over(nic, frame, roce.qp)) {
        return;
    }
    qnpu_nic_release(nic, frame);
}

static void duplicate(struct qnpu_nic *nic, const struct qnpu_frame *frame)
{
    struct qnpu_frame *twin = qnpu_frame_new(frame->room);

    if (twin) {
        memcpy(twin, frame, sizeof(*frame) + frame->size);
        if (qnpu_nic_hold(nic, twin)) {
            dispatch(nic, twin);
        }
    }
}

static void arrive(struct qnpu_nic *nic, struct qnpu_frame *frame)
{
    struct qnpu_frame *earlier = nic->overtaken;
    struct qnpu_fault_slot slot;

    qnpu_faults_count_frame(nic->chip);
    if (qnpu_fault_take(nic->chip, QNPU_FAULT_LINK_LOSS, &slot)) {
        qnpu_nic_release(nic, frame);
        return;
    }
    if (qnpu_fault_take(nic->chip, QNPU_FAULT_LINK_DUPLICATE, &slot)) {
        duplicate(nic, frame);
    }
    nic->overtaken = NULL;
    if (qnpu_fault_take(nic->chip, QNPU_FAULT_LINK_DELAY, &slot)) {
        frame->due = nic->now + 1000 * slot.value;
        qnpu_frames_add(&nic->delayed, frame);
    } else if (!earlier &&
               qnpu_fault_take(nic->chip, QNPU_FAULT_LINK_REORDER, &slot)) {
        frame->due = nic->now + OVERTAKE_NS;
        nic->overtaken = frame;
    } else {
        dispatch(nic, frame);
    }
    if (earlier) {
        dispatch(nic, earlier);
    }
}

static void release_late_frames(struct qnpu_nic *nic)
{
    struct qnpu_frame *overtaken = nic->overtaken;

    while (nic->delayed.first && nic->delayed.first->due <= nic->now) {
        dispatch(nic, qnpu_frames_take(&nic->delayed));
    }
    if (nic->delayed.first) {
        qnpu_nic_set_alarm(nic, nic->delayed.first->due);
    }
    if (overtaken && overtaken->due <= nic->now) {
        nic->overtaken = NULL;
        dispatch(nic, overtaken);
    } else if (overtaken) {
        qnpu_nic_set_alarm(nic, overtaken->due);
    }
}

void qnpu_nic_serve(struct qnpu_nic *nic)
{
    struct qnpu_frames incoming = { 0 };
    uint64_t real = qnpu_real_ns();

    nic->now += qnpu_min(real - nic->real_now, LONGEST_TICK);
    nic->real_now = real;
    if (nic->alarm && nic->alarm <= nic->now) {
        nic->alarm = 0;
        for (unsigned id = 0; id < QNPU_MAX_STREAMS; id++) {
            struct qnpu_stream *stream = qnpu_stream_find(nic->chip, id);

            if (stream && qnpu_stream_peers(stream)->transfers) {
                qnpu_scheduler_admit(nic->chip, stream);
            }
        }
    }
    if (nic->has_frames) {
        pthread_mutex_lock(&nic->lock);
        incoming = nic->inbox;
        nic->inbox.first = NULL;
        nic->has_frames = false;
        pthread_mutex_unlock(&nic->lock);
    }
    while (incoming.first) {
        arrive(nic, qnpu_frames_take(&incoming));
    }
    release_late_frames(nic);
}
