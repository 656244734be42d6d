/* SPDX-License-Identifier: MIT */
/*
 * Takes frames in, lets injected faults strike them, and finds their streams.
 */
#include "faults.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define MAX_HELD_BYTES (128 * QNPU_MIB)
#define MAX_SPARES 32
#define FULL_ROOM (QNPU_FRAME_HEADERS + QNPU_MAX_MTU)
/*
 * The chip looks at the clock this often while it waits. After a longer gap it
 * has been parked, stopped or kept off the CPU, and only LONGEST_TICK counts.
 */
#define LONGEST_SLEEP (20 * QNPU_MS)
#define LONGEST_TICK (2 * LONGEST_SLEEP)
/* A frame that nothing overtakes goes on after this long. */
#define OVERTAKE_NS QNPU_MS

void qnpu_nic_init(struct qnpu_chip *chip)
{
    const uint64_t *figures = chip->config.figures;
    struct qnpu_nic *nic = &chip->nic;

    nic->id = figures[QNPU_FIGURE_CHIP_ID];
    nic->shape = qnpu_fabric_shape(figures);
    nic->may_spin = figures[QNPU_FIGURE_CHIPS] <= qnpu_cpu_count();
    nic->now = nic->real_now = qnpu_real_ns();
    if (getrandom(&nic->seed, sizeof(nic->seed), GRND_NONBLOCK) < 0) {
        nic->seed = nic->now;
    }
    nic->last_qp = qnpu_nic_random(chip);
    pthread_mutex_init(&nic->lock, NULL);
}

static void free_list(struct qnpu_frame *frame)
{
    for (struct qnpu_frame *next; frame; frame = next) {
        next = frame->next;
        free(frame);
    }
}

void qnpu_nic_destroy(struct qnpu_chip *chip)
{
    struct qnpu_nic *nic = &chip->nic;

    free_list(nic->inbox.first);
    free_list(nic->delayed.first);
    free_list(nic->spare);
    free(nic->overtaken);
    free(nic->connections);
    pthread_mutex_destroy(&nic->lock);
}

static void release_all(struct qnpu_chip *chip, struct qnpu_frames *frames)
{
    while (frames->first) {
        qnpu_nic_release(chip, qnpu_frames_take(frames));
    }
}

void qnpu_nic_forget(struct qnpu_chip *chip)
{
    struct qnpu_nic *nic = &chip->nic;

    for (unsigned id = 0; id < QNPU_MAX_STREAMS; id++) {
        const struct qnpu_stream *stream = chip->streams[id];

        for (unsigned i = 0; stream && i < stream->peers.room; i++) {
            if (stream->peers.connections[i]) {
                stream->peers.connections[i]->peer_qp = 0;
            }
        }
    }
    release_all(chip, &nic->inbox);
    release_all(chip, &nic->delayed);
    if (nic->overtaken) {
        qnpu_nic_release(chip, nic->overtaken);
        nic->overtaken = NULL;
    }
    memset((void *)nic->ports, 0, sizeof(nic->ports));
    nic->ways_down = 0;
    nic->alarm = 0;
    nic->real_now = qnpu_real_ns();
}

bool qnpu_nic_reaches(const struct qnpu_chip *chip, uint64_t peer)
{
    return peer == chip->nic.id ||
           peer < chip->config.figures[QNPU_FIGURE_CHIPS];
}

uint32_t qnpu_nic_random(struct qnpu_chip *chip)
{
    return qnpu_fault_random(chip->nic.seed, chip->nic.draws++) >> 32;
}

void qnpu_nic_count_drop(struct qnpu_chip *chip, enum qnpu_counter reason)
{
    chip->counters[reason]++;
}

static uint64_t footprint(const struct qnpu_frame *frame)
{
    return sizeof(*frame) + frame->room;
}

bool qnpu_nic_hold(struct qnpu_chip *chip, struct qnpu_frame *frame)
{
    if (atomic_fetch_add(&chip->nic.held_bytes, footprint(frame)) <
        MAX_HELD_BYTES) {
        return true;
    }
    chip->nic.held_bytes -= footprint(frame);
    qnpu_nic_count_drop(chip, QNPU_COUNTER_NIC_DROPPED_OVERFLOW);
    free(frame);
    return false;
}

void qnpu_chip_receive(struct qnpu_chip *chip, struct qnpu_frame *frame)
{
    struct qnpu_nic *nic = &chip->nic;

    if (qnpu_nic_hold(chip, frame)) {
        pthread_mutex_lock(&nic->lock);
        qnpu_frames_add(&nic->inbox, frame);
        nic->has_mail = true;
        pthread_mutex_unlock(&nic->lock);
        qnpu_scheduler_ring(chip);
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

void qnpu_nic_release(struct qnpu_chip *chip, struct qnpu_frame *frame)
{
    chip->nic.held_bytes -= footprint(frame);
    recycle(&chip->nic, frame);
}

struct qnpu_frame *qnpu_nic_frame(struct qnpu_chip *chip, uint32_t payload)
{
    struct qnpu_nic *nic = &chip->nic;
    struct qnpu_frame *frame = nic->spare;

    if (payload < QNPU_MAX_MTU || !frame) {
        return qnpu_frame_new(QNPU_FRAME_HEADERS + (payload + 3) / 4 * 4);
    }
    nic->spare = frame->next;
    nic->spare_count--;
    return frame;
}

void qnpu_nic_send(struct qnpu_chip *chip, unsigned peer,
                   struct qnpu_frame *frame)
{
    frame->to = peer;
    frame->first_sender = chip->nic.id;
    frame->senders = 1;
    if (peer == chip->nic.id) {
        qnpu_chip_receive(chip, frame);
    } else if (chip->host.link_send &&
               qnpu_port_pass(chip, peer, frame->size, false)) {
        chip->host.link_send(chip->opaque, frame);
    } else {
        recycle(&chip->nic, frame);
    }
}

void qnpu_nic_post(struct qnpu_chip *chip, unsigned peer,
                   const struct qnpu_roce *roce)
{
    struct qnpu_frame *frame = qnpu_nic_frame(chip, roce->size);

    if (frame) {
        memcpy(qnpu_frame_write(frame, roce), roce->payload, roce->size);
        qnpu_nic_send(chip, peer, frame);
    }
}

void qnpu_nic_set_alarm(struct qnpu_chip *chip, uint64_t time)
{
    if (!chip->nic.alarm || time < chip->nic.alarm) {
        chip->nic.alarm = time;
    }
}

uint64_t qnpu_nic_real_alarm(struct qnpu_chip *chip)
{
    const struct qnpu_nic *nic = &chip->nic;
    uint64_t left = nic->alarm - qnpu_min(nic->alarm, nic->now);

    return nic->alarm ? nic->real_now + qnpu_min(left, LONGEST_SLEEP) : 0;
}

static bool may_be_from(const struct qnpu_frame *frame, unsigned peer)
{
    return peer - frame->first_sender < frame->senders;
}

static void take_notice(struct qnpu_chip *chip, const struct qnpu_frame *frame,
                        const struct qnpu_roce *roce)
{
    struct qnpu_notice notice;

    memcpy(&notice, roce->payload, sizeof(notice));
    if (roce->qp != qnpu_qp(chip->nic.id, QNPU_QP_NOTICES) ||
        !may_be_from(frame, notice.from_chip)) {
        qnpu_nic_count_drop(chip, QNPU_COUNTER_NIC_DROPPED_CONNECTION);
    } else if (qnpu_port_pass(chip, notice.from_chip, frame->size, true) &&
               !qnpu_connection_hear(chip, &notice)) {
        qnpu_nic_count_drop(chip, QNPU_COUNTER_NIC_DROPPED_NOTICES);
    }
}

/* Returns whether the stream of connection @qp has taken the frame. */
static bool hand_over(struct qnpu_chip *chip, struct qnpu_frame *frame,
                      uint32_t qp)
{
    struct qnpu_connection *connection = qnpu_connection_find(chip, qp);

    if (!connection || !connection->peer_qp ||
        !may_be_from(frame, connection->chip)) {
        qnpu_nic_count_drop(chip, QNPU_COUNTER_NIC_DROPPED_CONNECTION);
        return false;
    }
    if (!qnpu_port_pass(chip, connection->chip, frame->size, true)) {
        return false;
    }
    qnpu_frames_add(&connection->stream->peers.frames, frame);
    qnpu_scheduler_admit(chip, connection->stream);
    return true;
}

static void dispatch(struct qnpu_chip *chip, struct qnpu_frame *frame)
{
    struct qnpu_roce roce;

    if (!qnpu_frame_read(frame, &roce)) {
        qnpu_nic_count_drop(chip, QNPU_COUNTER_NIC_DROPPED_MALFORMED);
    } else if (roce.opcode == QNPU_ROCE_DATAGRAM) {
        take_notice(chip, frame, &roce);
    } else if (hand_over(chip, frame, roce.qp)) {
        return;
    }
    qnpu_nic_release(chip, frame);
}

static void duplicate(struct qnpu_chip *chip, const struct qnpu_frame *frame)
{
    struct qnpu_frame *twin = qnpu_frame_new(frame->room);

    if (twin) {
        memcpy(twin, frame, sizeof(*frame) + frame->size);
        if (qnpu_nic_hold(chip, twin)) {
            dispatch(chip, twin);
        }
    }
}

static void arrive(struct qnpu_chip *chip, struct qnpu_frame *frame)
{
    struct qnpu_nic *nic = &chip->nic;
    struct qnpu_frame *earlier = nic->overtaken;
    struct qnpu_fault_slot slot;

    qnpu_faults_count_frame(chip);
    if (qnpu_fault_take(chip, QNPU_FAULT_LINK_LOSS, &slot)) {
        qnpu_nic_release(chip, frame);
        return;
    }
    if (qnpu_fault_take(chip, QNPU_FAULT_LINK_DUPLICATE, &slot)) {
        duplicate(chip, frame);
    }
    nic->overtaken = NULL;
    if (qnpu_fault_take(chip, QNPU_FAULT_LINK_DELAY, &slot)) {
        frame->due = nic->now + 1000 * slot.value;
        qnpu_frames_add(&nic->delayed, frame);
    } else if (!earlier &&
               qnpu_fault_take(chip, QNPU_FAULT_LINK_REORDER, &slot)) {
        frame->due = nic->now + OVERTAKE_NS;
        nic->overtaken = frame;
    } else {
        dispatch(chip, frame);
    }
    if (earlier) {
        dispatch(chip, earlier);
    }
}

static void release_late_frames(struct qnpu_chip *chip)
{
    struct qnpu_nic *nic = &chip->nic;
    struct qnpu_frame *overtaken = nic->overtaken;

    while (nic->delayed.first && nic->delayed.first->due <= nic->now) {
        dispatch(chip, qnpu_frames_take(&nic->delayed));
    }
    if (nic->delayed.first) {
        qnpu_nic_set_alarm(chip, nic->delayed.first->due);
    }
    if (overtaken && overtaken->due <= nic->now) {
        nic->overtaken = NULL;
        dispatch(chip, overtaken);
    } else if (overtaken) {
        qnpu_nic_set_alarm(chip, overtaken->due);
    }
}

void qnpu_nic_serve(struct qnpu_chip *chip)
{
    struct qnpu_nic *nic = &chip->nic;
    struct qnpu_frames mail = { 0 };
    uint64_t real = qnpu_real_ns();

    nic->now += qnpu_min(real - nic->real_now, LONGEST_TICK);
    nic->real_now = real;
    if (nic->alarm && nic->alarm <= nic->now) {
        nic->alarm = 0;
        for (unsigned id = 0; id < QNPU_MAX_STREAMS; id++) {
            if (chip->streams[id] && chip->streams[id]->peers.transfers) {
                qnpu_scheduler_admit(chip, chip->streams[id]);
            }
        }
    }
    if (nic->has_mail) {
        pthread_mutex_lock(&nic->lock);
        mail = nic->inbox;
        nic->inbox.first = NULL;
        nic->has_mail = false;
        pthread_mutex_unlock(&nic->lock);
    }
    while (mail.first) {
        arrive(chip, qnpu_frames_take(&mail));
    }
    release_late_frames(chip);
}
