/* SPDX-License-Identifier: MIT */
/*
 * The whole chip's state, and the calls between the parts of the core.
 * Engines must not include this; they use engine/engine.h.
 */
#ifndef QNPU_CHIP_INTERNAL_H
#define QNPU_CHIP_INTERNAL_H

#include "qnpu/regs.h"

#include "../engine/engine.h"
#include "../engine/fault_slot.h"
#include "hbm.h"
#include "../nic/nic.h"
#include "stream.h"

struct qnpu_context {
    /* Zero if there is no such context. See struct qnpu_space. */
    uint64_t tag;
    uint64_t root;
    unsigned streams;
};

/* The current time slice. The scheduler's thread writes it; workers read it. */
struct qnpu_slice {
    uint64_t number;
    struct qnpu_stream *stream;
    struct qnpu_space space;
    /* The checker of the stream whose queues are running, if it has one. */
    struct qnpu_checker *checker;
    /*
     * When it started, and up to when it is accounted for, by the host's clock.
     */
    uint64_t start, settled;
    /* How much of the time between those two the chip actually ran. */
    uint64_t run_ns;
    /* Worker 0's work at the start. */
    uint64_t start_work;
    /* The estimated work of each engine since @settled. */
    uint64_t engine_work[QNPU_ENGINE_COUNT];
    /* No other stream was waiting at the start. */
    bool alone;
    /* Any worker may set this. */
    _Atomic bool over;
};

struct qnpu_scheduler {
    pthread_t thread;
    bool started;
    uint64_t spin_ns;

    /* Set under the chip's lock when there is work other than a doorbell. */
    _Atomic bool attention;
    _Atomic bool rung;
    _Atomic bool sleeping;
    _Atomic bool working; /* on a stream, at this moment */
    _Atomic uint64_t rung_streams[QNPU_MAX_STREAMS / 64];
    _Atomic uint32_t doorbells[QNPU_MAX_STREAMS];

    /* Under the chip's lock. */
    pthread_cond_t wake;
    pthread_cond_t has_parked;
    unsigned pauses;
    bool parked;
    bool quit;

    /* Private to the scheduler's thread. */
    bool suspended;
    uint64_t rest_until;
    /* The last reading of qnpu_pool_cpu_ns(), and the host's clock then. */
    uint64_t cpu_ns, cpu_read_at;
    struct qnpu_stream *runnable[QNPU_MAX_STREAMS];
    unsigned runnable_count;
    struct qnpu_share {
        unsigned runnable;
        uint64_t virtual_ns;
        /* The virtual time of the stream that this priority ran last. */
        uint64_t floor;
    } shares[QNPU_PRIORITY_COUNT];
    /* The virtual time of the priority that last ran. */
    uint64_t floor;
};

/* Under the chip's lock. */
struct qnpu_firmware {
    unsigned state;
    unsigned control; /* requested but not started, or zero */
    uint64_t heartbeat;
    uint64_t args[QNPU_CMD_ARGS];
    /* What the registers held when the command was written. */
    uint64_t command;
    uint64_t command_args[QNPU_CMD_ARGS];
    unsigned status;
    uint64_t result;
    struct qnpu_queued_event {
        enum qnpu_event event;
        uint64_t value;
    } events[QNPU_EVENT_QUEUE];
    unsigned first_event, event_count;
    uint64_t event_value;
};

/*
 * Under the chip's lock. The loads range from 0 to 1, and are as of @updated.
 */
struct qnpu_sensors {
    uint64_t powered_on, updated;
    uint64_t busy_ns;
    double power_load, heat_load;
};

/*
 * Written under the chip's lock. The masks have one bit per fault, and are read
 * without the lock.
 */
struct qnpu_faults {
    /* Counting jobs or frames until the trigger. */
    _Atomic uint32_t armed;
    /*
     * Triggered, and waiting for a job, packet, frame or interrupt to affect.
     */
    _Atomic uint32_t pending;
    /* In a lasting state, such as overheating. */
    _Atomic uint32_t active;
    struct qnpu_fault_slot slots[QNPU_FAULT_END];
};

_Static_assert(QNPU_FAULT_END <= 32, "each fault has a bit of the masks");

struct qnpu_chip {
    /* Constant. */
    struct qnpu_config config;
    struct qnpu_host host;
    void *opaque;
    QnpuSimd simd;

    /* Held briefly, and never across a callback. */
    pthread_mutex_t lock;
    struct qnpu_firmware firmware;
    struct qnpu_sensors sensors;
    struct qnpu_faults faults;
    /*
     * The register whose low half was read last, and its high half at that
     * time.
     */
    bool latched;
    uint64_t latched_offset;
    uint32_t latched_high;

    /* Written by the scheduler's thread, or while it is parked. */
    _Atomic uint64_t counters[QNPU_COUNTER_END];
    _Atomic uint64_t memory_used;
    struct qnpu_hbm hbm;
    uint64_t last_tag;
    struct qnpu_context contexts[QNPU_MAX_CONTEXTS];
    struct qnpu_stream *streams[QNPU_MAX_STREAMS];

    struct qnpu_nic nic;
    struct qnpu_slice slice;
    struct qnpu_scheduler scheduler;
    struct qnpu_pool pool;
};

static inline void qnpu_trace(struct qnpu_chip *chip, enum qnpu_trace event,
                              uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    if (chip->host.trace) {
        chip->host.trace(chip->opaque, event, (uint64_t[]){ a, b, c, d });
    }
}

/*
 * A function whose name ends in _locked needs the chip's lock; others take it.
 */

/* chip.c. Each of the chip's threads calls these as it starts and ends. */
void qnpu_thread_enter(struct qnpu_chip *chip, const char *name);
void qnpu_thread_leave(struct qnpu_chip *chip);

/* config.c */
const char *qnpu_figure_property(enum qnpu_figure figure);

/* scheduler.c. Start returns an errno value; call stop even if start fails. */
int qnpu_scheduler_start(struct qnpu_chip *chip);
void qnpu_scheduler_stop(struct qnpu_chip *chip);
/* Ends the time slice soon, and makes the scheduler check for requests. */
void qnpu_scheduler_alert_locked(struct qnpu_chip *chip);
void qnpu_scheduler_remove(struct qnpu_chip *chip, struct qnpu_stream *stream);
/*
 * Memory may be accessed only between these calls. @stream is NULL for a
 * firmware command.
 */
void qnpu_slice_begin(struct qnpu_chip *chip, struct qnpu_stream *stream);
void qnpu_slice_finish(struct qnpu_chip *chip);
/*
 * Advances the time slice's @settled to now, and returns how long the chip ran
 * in that interval.
 */
uint64_t qnpu_slice_settle(struct qnpu_chip *chip);

/* firmware.c. A write that the firmware refuses returns false. */
bool qnpu_firmware_control_locked(struct qnpu_chip *chip, uint64_t value);
bool qnpu_firmware_command_locked(struct qnpu_chip *chip, uint64_t value);
/* Carries out the requests that those two accepted. */
void qnpu_firmware_serve(struct qnpu_chip *chip);
/* The caller raises QNPU_VECTOR_EVENT once it has dropped the lock. */
void qnpu_event_post_locked(struct qnpu_chip *chip, enum qnpu_event event,
                            uint64_t value);
enum qnpu_event qnpu_event_take_locked(struct qnpu_chip *chip);
void qnpu_event_raise(struct qnpu_chip *chip, enum qnpu_event event,
                      uint64_t value);
void qnpu_interrupt(struct qnpu_chip *chip, unsigned vector);

/* commands.c. Returns an enum qnpu_status. */
unsigned qnpu_command_run(struct qnpu_chip *chip, unsigned command,
                          const uint64_t *args, uint64_t *result);
/* Destroys every stream and context. */
void qnpu_destroy_contexts(struct qnpu_chip *chip);

/* sensors.c */
#define QNPU_THROTTLE_CELSIUS 95
void qnpu_sensors_add_busy(struct qnpu_chip *chip, uint64_t start,
                           uint64_t end);
uint64_t qnpu_sensors_read_locked(struct qnpu_chip *chip, uint64_t reg,
                                  uint64_t now);

#endif
