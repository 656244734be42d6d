/* SPDX-License-Identifier: MIT */
/* A stream, the job that it is running, and that job's queues. */
#ifndef QNPU_CHIP_STREAM_H
#define QNPU_CHIP_STREAM_H

#include "../nic/connection.h"
#include "../inject.h"
#include "../engine/job.h"
#include "../tpc/launch.h"
#include "../mme/mme.h"
#include "../timing/timeline.h"

/* An injected hang. */
struct qnpu_hang {
    bool held;
    enum qnpu_fault fault;
    unsigned engine;
    /* How often the fault had been cleared when the hang began. */
    uint64_t clears;
};

/* Used only by the scheduler's thread and the workers that are helping it. */
struct qnpu_stream {
    unsigned id;
    unsigned context;
    unsigned priority;
    uint64_t ring;
    uint64_t slots;
    uint8_t *sram;
    uint64_t sram_size;

    /* The authoritative values; the ring's header has a copy. */
    uint64_t started, completed;
    uint64_t job_run_ns;
    struct qnpu_error error;
    uint64_t counters[QNPU_COUNTER_END];
    bool error_reported;
    bool garbled;
    struct qnpu_hang hang;

    /* Owned by the scheduler. */
    bool runnable;
    uint64_t virtual_ns;

    /* Allocated at first use, and never shared with another stream. */
    uint64_t *params;
    uint32_t param_room;
    struct qnpu_checker *checker; /* NULL without check=on */
    struct qnpu_timing timing;

    /* What each engine keeps for this stream. */
    struct qnpu_mme_state mme;
    struct qnpu_tpc_state tpc;
    struct qnpu_peers peers;

    /* The job. */
    uint32_t param_count;
    struct qnpu_job_state job;
};

/* stream.c */
bool qnpu_ring_is_valid(uint64_t ring, uint64_t slots);
/*
 * The caller has charged the SRAM to the memory cap, and the stream takes over
 * that charge. NULL if there is no memory.
 */
struct qnpu_stream *qnpu_stream_new(struct qnpu_chip *chip, unsigned id,
                                    unsigned context, uint64_t sram_size);
void qnpu_stream_free(struct qnpu_chip *chip, struct qnpu_stream *stream);

/* The rest of stream.c is called within a time slice. */

/* Returns an enum qnpu_status. The arguments are those of the command. */
unsigned qnpu_stream_create(struct qnpu_chip *chip, const uint64_t *args);
/* Returns whether the stream has more to do. */
bool qnpu_stream_run(struct qnpu_chip *chip, struct qnpu_stream *stream);
/*
 * Stops the stream permanently if it is running, and updates its ring's header.
 */
void qnpu_stream_stop(struct qnpu_chip *chip, struct qnpu_stream *stream);
/* Updates the ring's header, and interrupts if @changed. */
void qnpu_stream_publish(struct qnpu_chip *chip, struct qnpu_stream *stream,
                         bool changed);
/* Charges the time since the last call to the job and its engines. */
void qnpu_stream_settle(struct qnpu_chip *chip, struct qnpu_stream *stream);

/* queue.c. On failure, the job's @turn is the engine at fault. */
enum qnpu_progress qnpu_queues_run(struct qnpu_chip *chip,
                                   struct qnpu_stream *stream);
/*
 * The offset by which a packet must end, unless it is the current loop's
 * END_LOOP.
 */
uint64_t qnpu_queue_limit(const struct qnpu_queue *queue);
/*
 * Checks and plans the packet that has just been loaded into a queue's work,
 * while the chip is paused. Returns false unless the packet is valid and of a
 * kind that can be preempted.
 */
bool qnpu_queue_reload(struct qnpu_chip *chip, struct qnpu_stream *stream,
                       unsigned engine);

#endif
