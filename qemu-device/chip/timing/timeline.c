/* SPDX-License-Identifier: MIT */
/*
 * Simulates a job's packets in modelled time, and writes their profile records.
 */
#include "timeline.h"

#include <stdlib.h>
#include <string.h>

#include "steps.h"

#define STEP_NS 40
#define PS_PER_NS 1000

/* Assumed: each resource's share of the power above idle, when fully used. */
static const double power_shares[QNPU_RESOURCE_COUNT] = {
    [QNPU_RESOURCE_MME] = 0.55,
    [QNPU_RESOURCE_TPC] = 0.15,
    [QNPU_RESOURCE_HBM] = 0.25,
    [QNPU_RESOURCE_SRAM] = 0.05,
};

static bool write_record(struct qnpu_worker *worker, struct qnpu_timing *timing,
                         struct qnpu_trace_record *record)
{
    uint64_t slot = timing->records % timing->ring.count;

    record->number = ++timing->records;
    record->job = qnpu_job_number(qnpu_running_stream(worker));
    return qnpu_mmu_write(&worker->mmu,
                          timing->ring.addr + slot * sizeof(*record), record,
                          sizeof(*record));
}

static uint64_t stream_ps(const struct qnpu_config *config,
                          const struct qnpu_timing *timing, double ns)
{
    double launch = config->figures[QNPU_FIGURE_LAUNCH_NS];

    return timing->clock_ps + qnpu_round_sat((launch + ns) * PS_PER_NS);
}

static bool record_work(struct qnpu_worker *worker, struct qnpu_timing *timing,
                        unsigned engine)
{
    struct qnpu_timeline *timeline = timing->timeline;
    struct qnpu_lane *lane = &timeline->lanes[engine];
    const struct qnpu_step *step = qnpu_first_step(lane);
    const struct qnpu_cost *cost = &step->cost;
    double longest = cost->latency_ns;
    struct qnpu_trace_record record = {
        .label = step->header.label,
        .engine = engine,
        .opcode = step->header.opcode,
        .bound = QNPU_RESOURCE_NONE,
        .start_ps = stream_ps(worker->config, timing, lane->start_ns),
        .end_ps = stream_ps(worker->config, timing, timeline->now_ns),
        .host_start_ns = step->host_start_ns,
        .host_end_ns = step->host_end_ns,
        .mme_ops = qnpu_round_sat(cost->mme_ops),
        .tpc_lanes = qnpu_round_sat(cost->tpc_lanes),
    };

    for (unsigned i = 0; i < QNPU_RESOURCE_COUNT; i++) {
        record.busy_ps[i] = qnpu_round_sat(cost->ns[i] * PS_PER_NS);
        if (cost->ns[i] > longest) {
            longest = cost->ns[i];
            record.bound = i;
        }
    }
    for (unsigned i = 0; i < QNPU_MEMORY_COUNT; i++) {
        record.bytes[i] = qnpu_round_sat(cost->bytes[i]);
    }
    return write_record(worker, timing, &record);
}

static bool has_ended(const struct qnpu_queue *queue)
{
    return queue->offset == queue->size;
}

/*
 * Whether the queue is blocked on a semaphore in the real execution. That can
 * differ from the timing model: if a semaphore is decremented, a wait may be
 * satisfied in modelled time but not in the real execution.
 */
static bool is_held(const struct qnpu_timing *timing, unsigned engine)
{
    const struct qnpu_queue *queue = &timing->job->queues[engine];
    const struct qnpu_sync *sync = (const void *)queue->work.body;

    return qnpu_queue_is_waiting(queue) &&
           timing->job->sync[sync->object] < sync->value;
}

/*
 * Completes the WAIT and SIGNAL steps that can complete, which takes no time.
 */
static void pass_syncs(struct qnpu_timeline *timeline)
{
    for (bool signalled = true; signalled;) {
        signalled = false;
        for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
            struct qnpu_lane *lane = &timeline->lanes[engine];

            for (const struct qnpu_step *step; (step = qnpu_first_step(lane));
                 lane->first++) {
                uint64_t *object = &timeline->sync[step->sync.object];

                if (step->header.opcode == QNPU_OP_SIGNAL) {
                    *object += step->sync.value;
                    signalled = true;
                } else if (step->header.opcode != QNPU_OP_WAIT ||
                           *object < step->sync.value) {
                    break;
                }
            }
        }
    }
}

/*
 * If a semaphore is decremented, the real execution can get past a wait that is
 * never satisfied in modelled time. So when all queues are blocked in the
 * model, release a wait that the real execution has already passed.
 */
static bool release_a_wait(struct qnpu_timing *timing)
{
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        struct qnpu_lane *lane = &timing->timeline->lanes[engine];

        if (lane->end - lane->first >
            qnpu_queue_is_waiting(&timing->job->queues[engine])) {
            lane->first++;
            return true;
        }
    }
    return false;
}

/* When a resource is oversubscribed, all its users are slowed equally. */
static void find_slowdowns(const struct qnpu_cost *const streaming[],
                           double slowdowns[QNPU_ENGINE_COUNT])
{
    for (unsigned i = 0; i < QNPU_RESOURCE_COUNT; i++) {
        double asked = 0;

        for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
            if (streaming[engine] && streaming[engine]->ns[i] > 0) {
                asked += streaming[engine]->ns[i] / streaming[engine]->alone_ns;
            }
        }
        for (unsigned engine = 0; asked > 1 && engine < QNPU_ENGINE_COUNT;
             engine++) {
            if (streaming[engine] && streaming[engine]->ns[i] > 0 &&
                asked > slowdowns[engine]) {
                slowdowns[engine] = asked;
            }
        }
    }
}

/*
 * Advances time to the next event: a packet finishes either its startup latency
 * or its work. At least one packet must have begun.
 */
static bool pass_time(struct qnpu_worker *worker, struct qnpu_timing *timing)
{
    struct qnpu_timeline *timeline = timing->timeline;
    const struct qnpu_cost *streaming[QNPU_ENGINE_COUNT];
    double slowdowns[QNPU_ENGINE_COUNT], soonest = INFINITY;

    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        struct qnpu_lane *lane = &timeline->lanes[engine];

        streaming[engine] =
            lane->streaming ? &qnpu_first_step(lane)->cost : NULL;
        slowdowns[engine] = 1;
    }
    find_slowdowns(streaming, slowdowns);
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        const struct qnpu_lane *lane = &timeline->lanes[engine];

        if (lane->begun && lane->left_ns * slowdowns[engine] < soonest) {
            soonest = lane->left_ns * slowdowns[engine];
        }
    }
    timeline->now_ns += soonest;
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        struct qnpu_lane *lane = &timeline->lanes[engine];

        if (!lane->begun) {
            continue;
        }
        if (lane->left_ns * slowdowns[engine] > soonest) {
            lane->left_ns -= soonest / slowdowns[engine];
        } else if (!lane->streaming) {
            lane->streaming = true;
            lane->left_ns = qnpu_first_step(lane)->cost.alone_ns;
        } else {
            for (unsigned i = 0; i < QNPU_RESOURCE_COUNT; i++) {
                timeline->busy_ns[i] += streaming[engine]->ns[i];
            }
            if (timing->ring.count && !record_work(worker, timing, engine)) {
                return false;
            }
            lane->begun = lane->streaming = false;
            lane->first++;
        }
    }
    return true;
}

/* Simulates as far as the steps recorded so far allow. */
static bool play(struct qnpu_worker *worker, struct qnpu_timing *timing)
{
    struct qnpu_timeline *timeline = timing->timeline;

    for (;;) {
        bool working = false;

        worker->work += STEP_NS;
        pass_syncs(timeline);
        for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
            struct qnpu_lane *lane = &timeline->lanes[engine];
            const struct qnpu_step *step = qnpu_first_step(lane);

            if (!step && !has_ended(&timing->job->queues[engine]) &&
                !is_held(timing, engine)) {
                return true;
            }
            if (step && step->header.opcode != QNPU_OP_WAIT && !lane->begun) {
                lane->begun = true;
                lane->start_ns = timeline->now_ns;
                lane->left_ns = step->cost.latency_ns;
            }
            working |= lane->begun;
        }
        if (!working && !release_a_wait(timing)) {
            return true;
        }
        if (working && !pass_time(worker, timing)) {
            return false;
        }
    }
}

void qnpu_timeline_begin_job(struct qnpu_chip *chip, struct qnpu_timing *timing)
{
    timing->ring = timing->next_ring;
    if (timing->ring.count) {
        timing->host_start_ns = qnpu_clock(chip);
    }
    if (timing->timeline && timing->timeline->used) {
        memset(timing->timeline->sync, 0,
               sizeof(*timing->timeline) -
                   offsetof(struct qnpu_timeline, sync));
    }
}

enum qnpu_progress qnpu_timeline_make_room(struct qnpu_worker *worker,
                                           struct qnpu_timing *timing,
                                           unsigned engine)
{
    const struct qnpu_lane *lane;

    if (!timing->timeline) {
        timing->timeline = calloc(1, sizeof(*timing->timeline));
    }
    if (!timing->timeline) {
        qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_INTERNAL, 0, 0);
        return QNPU_FAILED;
    }
    lane = &timing->timeline->lanes[engine];
    if (lane->end - lane->first == QNPU_LANE_STEPS && !play(worker, timing)) {
        return QNPU_FAILED;
    }
    return lane->end - lane->first == QNPU_LANE_STEPS ? QNPU_BLOCKED
                                                      : QNPU_DONE;
}

static struct qnpu_step *add_step(struct qnpu_timing *timing, unsigned engine)
{
    struct qnpu_lane *lane = &timing->timeline->lanes[engine];
    struct qnpu_step *step = &lane->steps[lane->end++ % QNPU_LANE_STEPS];

    timing->timeline->used = true;
    step->header = timing->job->queues[engine].work.header;
    step->sync.object = 0;
    return step;
}

void qnpu_timeline_add_sync(struct qnpu_timing *timing, unsigned engine)
{
    memcpy(&add_step(timing, engine)->sync,
           timing->job->queues[engine].work.body, sizeof(struct qnpu_sync));
}

void qnpu_timeline_add_work(struct qnpu_chip *chip, struct qnpu_timing *timing,
                            unsigned engine, const struct qnpu_cost *cost)
{
    struct qnpu_step *step = add_step(timing, engine);

    step->cost = *cost;
    if (timing->ring.count) {
        step->host_start_ns = timing->job->queues[engine].host_start_ns;
        step->host_end_ns = qnpu_clock(chip);
    }
}

/* A watt for a nanosecond is a nanojoule. */
static double energy_nj(const uint64_t *figures, double ns,
                        const struct qnpu_timeline *timeline)
{
    double idle = figures[QNPU_FIGURE_POWER_IDLE], full_ns = 0;

    for (unsigned i = 0; timeline && i < QNPU_RESOURCE_COUNT; i++) {
        full_ns += power_shares[i] * timeline->busy_ns[i];
    }
    return idle * ns + (figures[QNPU_FIGURE_POWER_LIMIT] - idle) * full_ns;
}

bool qnpu_timeline_end_job(struct qnpu_worker *worker,
                           struct qnpu_timing *timing)
{
    const struct qnpu_timeline *timeline = timing->timeline;

    if (timeline && timeline->used && !play(worker, timing)) {
        return false;
    }

    struct qnpu_trace_record record = {
        .engine = QNPU_ENGINE_NONE,
        .bound = QNPU_RESOURCE_NONE,
        .start_ps = timing->clock_ps,
        .end_ps =
            stream_ps(worker->config, timing, timeline ? timeline->now_ns : 0),
        .host_start_ns = timing->host_start_ns,
        .host_end_ns = timing->ring.count ? qnpu_clock(worker->chip) : 0,
    };
    uint64_t ps = record.end_ps - record.start_ps;

    if (timing->ring.count && !write_record(worker, timing, &record)) {
        return false;
    }
    timing->clock_ps = record.end_ps;
    worker->counters[QNPU_COUNTER_MODELLED_PS] += ps;
    worker->counters[QNPU_COUNTER_MODELLED_NJ] += qnpu_round_sat(
        energy_nj(worker->config->figures, (double)ps / PS_PER_NS, timeline));
    return true;
}
