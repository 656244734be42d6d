/* SPDX-License-Identifier: MIT */
/*
 * The scheduler's thread: doorbells, time slices, pausing and sleep.
 *
 * Priorities share the chip by weight, and the streams of one priority share
 * its part equally. At both levels, the one with the least virtual time runs
 * next. One that has been idle resumes slightly ahead of all the others, so it
 * gets the next time slice but cannot accumulate credit for more.
 */
#include "faults.h"

#define SLICE_NS 2000000
/*
 * Workers sit idle at the end of a time slice, so use a longer one when no
 * other stream is waiting.
 */
#define LONE_SLICE_NS 16000000
/*
 * A time slice also ends by its estimated work, in case the clock is stopped.
 */
#define ESTIMATE_MARGIN 4
/* The minimum that a stream is charged for a time slice. */
#define LEAST_CHARGE_NS 1000
/* A doorbell that comes this soon after a job needs no wake-up. */
#define SPIN_NS 50000
/* CPU time is read at most this often, so that small jobs do not pay for it. */
#define CPU_READ_NS 500000

/*
 * Virtual nanoseconds per real nanosecond, which gives shares of 1, 4 and 16.
 */
static const unsigned price[QNPU_PRIORITY_COUNT] = { 16, 4, 1 };

void qnpu_scheduler_alert_locked(struct qnpu_chip *chip)
{
    chip->scheduler.attention = true;
    pthread_cond_signal(&chip->scheduler.wake);
}

void qnpu_scheduler_ring(struct qnpu_chip *chip)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;

    scheduler->rung = true;
    if (scheduler->sleeping) {
        /* Once we hold the lock, the scheduler is either waiting or awake. */
        pthread_mutex_lock(&chip->lock);
        pthread_mutex_unlock(&chip->lock);
        pthread_cond_signal(&scheduler->wake);
    }
}

void qnpu_chip_doorbell(struct qnpu_chip *chip, unsigned stream, uint32_t value)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;

    if (stream >= chip->config.figures[QNPU_FIGURE_STREAMS]) {
        qnpu_trace(chip, QNPU_TRACE_BAD_DOORBELL, stream, value, 0, 0);
        return;
    }
    if (qnpu_fault_active(chip, QNPU_FAULT_ALL_ONES)) {
        return;
    }
    scheduler->doorbells[stream] = value;
    scheduler->rung_streams[stream / 64] |= UINT64_C(1) << stream % 64;
    qnpu_scheduler_ring(chip);
}

static void catch_up(uint64_t *virtual_ns, uint64_t floor)
{
    if (*virtual_ns + SLICE_NS < floor) {
        *virtual_ns = floor - SLICE_NS;
    }
}

void qnpu_scheduler_admit(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    struct qnpu_share *share;

    if (stream->runnable || stream->error.error_class) {
        return;
    }
    share = &scheduler->shares[stream->priority];
    if (!share->runnable++) {
        catch_up(&share->virtual_ns, scheduler->floor);
    }
    catch_up(&stream->virtual_ns, share->floor);
    stream->runnable = true;
    scheduler->runnable[scheduler->runnable_count++] = stream;
}

static void collect_doorbells(struct qnpu_chip *chip)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;

    if (!scheduler->rung) {
        return;
    }
    scheduler->rung = false;
    for (unsigned i = 0; i < QNPU_COUNT(scheduler->rung_streams); i++) {
        uint64_t rung = scheduler->rung_streams[i]
                            ? atomic_exchange(&scheduler->rung_streams[i], 0)
                            : 0;

        for (; rung; rung &= rung - 1) {
            unsigned id = 64 * i + __builtin_ctzll(rung);

            if (chip->streams[id]) {
                qnpu_scheduler_admit(chip, chip->streams[id]);
            } else {
                qnpu_trace(chip, QNPU_TRACE_BAD_DOORBELL, id,
                           scheduler->doorbells[id], 0, 0);
            }
        }
    }
}

void qnpu_scheduler_remove(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    unsigned i = 0;

    if (!stream->runnable) {
        return;
    }
    while (scheduler->runnable[i] != stream) {
        i++;
    }
    scheduler->runnable[i] = scheduler->runnable[--scheduler->runnable_count];
    scheduler->shares[stream->priority].runnable--;
    stream->runnable = false;
}

static bool goes_first(const struct qnpu_scheduler *scheduler,
                       const struct qnpu_stream *a, const struct qnpu_stream *b)
{
    uint64_t share_a = scheduler->shares[a->priority].virtual_ns;
    uint64_t share_b = scheduler->shares[b->priority].virtual_ns;

    if (a->priority == b->priority) {
        return a->virtual_ns < b->virtual_ns;
    }
    return share_a == share_b ? a->priority > b->priority : share_a < share_b;
}

static struct qnpu_stream *pick(struct qnpu_scheduler *scheduler)
{
    struct qnpu_stream *best = scheduler->runnable[0];

    for (unsigned i = 1; i < scheduler->runnable_count; i++) {
        if (goes_first(scheduler, scheduler->runnable[i], best)) {
            best = scheduler->runnable[i];
        }
    }
    return best;
}

static void charge(struct qnpu_scheduler *scheduler, struct qnpu_stream *stream,
                   uint64_t ns)
{
    struct qnpu_share *share = &scheduler->shares[stream->priority];

    scheduler->floor = qnpu_max(scheduler->floor, share->virtual_ns);
    share->floor = qnpu_max(share->floor, stream->virtual_ns);
    share->virtual_ns += ns * price[stream->priority];
    stream->virtual_ns += ns;
}

void qnpu_slice_begin(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_slice *slice = &chip->slice;
    struct qnpu_worker *worker = chip->pool.workers;

    slice->number++;
    slice->stream = stream;
    if (stream) {
        const struct qnpu_context *context = &chip->contexts[stream->context];

        slice->space = (struct qnpu_space){ context->root, context->tag,
                                            stream->sram, stream->sram_size };
        slice->start = slice->settled = qnpu_clock(chip);
        slice->run_ns = 0;
        slice->start_work = worker->checked = qnpu_worker_work(worker);
        slice->alone =
            chip->scheduler.runnable_count == 1 && !chip->faults.active;
        atomic_store_explicit(&slice->over, false, memory_order_relaxed);
    }
    if (chip->host.slice_start) {
        chip->host.slice_start(chip->opaque);
    }
}

void qnpu_slice_finish(struct qnpu_chip *chip)
{
    if (chip->host.slice_end) {
        chip->host.slice_end(chip->opaque);
    }
}

/*
 * Returns an upper bound of the CPU time that the chip has had since the last
 * call. The bound is at most CPU_READ_NS too high.
 */
static uint64_t meter_cpu(struct qnpu_chip *chip, uint64_t now)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    uint64_t before = scheduler->cpu_ns;

    if (chip->host.clock_is_simulated &&
        chip->host.clock_is_simulated(chip->opaque)) {
        return UINT64_MAX;
    }
    if (now - scheduler->cpu_read_at < CPU_READ_NS) {
        return CPU_READ_NS;
    }
    scheduler->cpu_read_at = now;
    scheduler->cpu_ns = qnpu_pool_cpu_ns(&chip->pool);
    return scheduler->cpu_ns - before;
}

/* Leaves out time in which the process was stopped or not scheduled. */
uint64_t qnpu_slice_settle(struct qnpu_chip *chip)
{
    struct qnpu_slice *slice = &chip->slice;
    uint64_t now = qnpu_max(qnpu_clock(chip), slice->settled);
    /* An injected hang sleeps through its time slices, and uses no CPU. */
    uint64_t limit = slice->stream->hang.held ? SLICE_NS : meter_cpu(chip, now);
    uint64_t ran = qnpu_min(now - slice->settled, limit);

    slice->settled = now;
    slice->run_ns += ran;
    return ran;
}

bool qnpu_slice_check(struct qnpu_worker *worker)
{
    struct qnpu_chip *chip = worker->chip;
    struct qnpu_slice *slice = &chip->slice;
    uint64_t limit =
        slice->alone && !chip->scheduler.rung ? LONE_SLICE_NS : SLICE_NS;

    worker->checked = qnpu_worker_work(worker);
    if (chip->scheduler.attention || qnpu_clock(chip) - slice->start >= limit ||
        (worker == chip->pool.workers &&
         worker->checked - slice->start_work >= ESTIMATE_MARGIN * limit)) {
        slice->over = true;
    }
    return slice->over;
}

/* Waits until @deadline, by the real clock, unless it is alerted. */
static void nap(struct qnpu_chip *chip, uint64_t deadline)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;

    pthread_mutex_lock(&chip->lock);
    while (!scheduler->attention &&
           qnpu_cond_wait_until(&scheduler->wake, &chip->lock, deadline)) {
        /* The wake-up was for another reason. */
    }
    pthread_mutex_unlock(&chip->lock);
}

static void run_slice(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    struct qnpu_slice *slice = &chip->slice;
    uint64_t slowdown;
    bool more = true;

    scheduler->working = true;
    qnpu_slice_begin(chip, stream);
    /* Do not charge this stream for what the thread did before. */
    meter_cpu(chip, slice->start);
    if (qnpu_hang_holds(chip, stream)) {
        /*
         * Use up the time slice as an endless job would, but without CPU time.
         */
        nap(chip, qnpu_real_ns() + SLICE_NS);
        slice->engine_work[stream->hang.engine] = SLICE_NS;
        qnpu_stream_settle(chip, stream);
        qnpu_stream_publish(chip, stream, false);
    } else {
        more = qnpu_stream_run(chip, stream);
    }
    qnpu_slice_finish(chip);
    qnpu_sensors_add_busy(chip, slice->start, slice->settled);
    scheduler->working = false;

    charge(scheduler, stream, qnpu_max(slice->run_ns, LEAST_CHARGE_NS));
    if (!more) {
        qnpu_scheduler_remove(chip, stream);
    }
    slowdown = qnpu_faults_slowdown(chip);
    if (slowdown > 1 && !stream->hang.held) {
        scheduler->rest_until =
            qnpu_real_ns() +
            (slowdown - 1) * qnpu_min(slice->run_ns, LONE_SLICE_NS);
    }
}

static bool is_resting(struct qnpu_chip *chip)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;

    if (scheduler->rest_until && (qnpu_real_ns() >= scheduler->rest_until ||
                                  qnpu_faults_slowdown(chip) == 1)) {
        scheduler->rest_until = 0;
    }
    return scheduler->rest_until;
}

/*
 * Sleeps until there is work, or until the real clock reaches a nonzero @alarm.
 */
static void sleep_until_called(struct qnpu_chip *chip, uint64_t alarm)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    /*
     * Spinning could take the CPU from the peer chip that this one waits for.
     */
    bool spins = !alarm || chip->nic.may_spin;
    uint64_t deadline = qnpu_real_ns() + (spins ? scheduler->spin_ns : 0);

    do {
        if (scheduler->attention || scheduler->rung) {
            return;
        }
    } while (qnpu_spin_until(deadline));

    pthread_mutex_lock(&chip->lock);
    scheduler->sleeping = true;
    while (!scheduler->attention && !scheduler->rung) {
        if (!alarm) {
            pthread_cond_wait(&scheduler->wake, &chip->lock);
        } else if (!qnpu_cond_wait_until(&scheduler->wake, &chip->lock,
                                         alarm)) {
            break;
        }
    }
    scheduler->sleeping = false;
    pthread_mutex_unlock(&chip->lock);
}

/*
 * Parks the thread while a pause is requested. False if the thread must exit.
 */
static bool attend(struct qnpu_chip *chip)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    bool quit;

    pthread_mutex_lock(&chip->lock);
    while (scheduler->pauses && !scheduler->quit) {
        scheduler->parked = true;
        pthread_cond_broadcast(&scheduler->has_parked);
        pthread_cond_wait(&scheduler->wake, &chip->lock);
    }
    scheduler->parked = false;
    scheduler->attention = false;
    quit = scheduler->quit;
    pthread_mutex_unlock(&chip->lock);
    if (!quit) {
        qnpu_firmware_serve(chip);
    }
    return !quit;
}

static void *schedule(void *arg)
{
    struct qnpu_chip *chip = arg;
    struct qnpu_scheduler *scheduler = &chip->scheduler;

    qnpu_thread_enter(chip, "qnpu-scheduler");
    while (!scheduler->attention || attend(chip)) {
        collect_doorbells(chip);
        if (scheduler->suspended ||
            qnpu_fault_active(chip, QNPU_FAULT_ALL_ONES)) {
            sleep_until_called(chip, 0);
            continue;
        }
        if (chip->nic.has_frames || chip->nic.alarm) {
            qnpu_nic_serve(&chip->nic);
        }
        if (!scheduler->runnable_count) {
            sleep_until_called(chip, qnpu_nic_real_alarm(&chip->nic));
        } else if (is_resting(chip)) {
            nap(chip, scheduler->rest_until);
        } else {
            run_slice(chip, pick(scheduler));
        }
    }
    qnpu_thread_leave(chip);
    return NULL;
}

int qnpu_scheduler_start(struct qnpu_chip *chip)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    int error;

    scheduler->spin_ns = qnpu_cpu_count() > 1 ? SPIN_NS : 0;
    qnpu_cond_init(&scheduler->wake);
    qnpu_cond_init(&scheduler->has_parked);
    error = qnpu_thread_create(&scheduler->thread, schedule, chip);
    scheduler->started = !error;
    return error;
}

void qnpu_scheduler_stop(struct qnpu_chip *chip)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;

    if (!scheduler->started) {
        return;
    }
    pthread_mutex_lock(&chip->lock);
    scheduler->quit = true;
    qnpu_scheduler_alert_locked(chip);
    pthread_mutex_unlock(&chip->lock);
    pthread_join(scheduler->thread, NULL);
    pthread_cond_destroy(&scheduler->has_parked);
    pthread_cond_destroy(&scheduler->wake);
}

void qnpu_chip_pause(struct qnpu_chip *chip)
{
    pthread_mutex_lock(&chip->lock);
    chip->scheduler.pauses++;
    qnpu_scheduler_alert_locked(chip);
    pthread_mutex_unlock(&chip->lock);
}

bool qnpu_chip_wait_paused(struct qnpu_chip *chip, uint64_t timeout_ns)
{
    struct qnpu_scheduler *scheduler = &chip->scheduler;
    uint64_t deadline = qnpu_real_ns() + qnpu_min(timeout_ns, INT64_MAX / 2);
    bool parked;

    pthread_mutex_lock(&chip->lock);
    while (!scheduler->parked && qnpu_cond_wait_until(&scheduler->has_parked,
                                                      &chip->lock, deadline)) {
        /* It has not parked yet. */
    }
    parked = scheduler->parked;
    pthread_mutex_unlock(&chip->lock);
    return parked;
}

void qnpu_chip_resume(struct qnpu_chip *chip)
{
    pthread_mutex_lock(&chip->lock);
    if (chip->scheduler.pauses) {
        chip->scheduler.pauses--;
    }
    qnpu_scheduler_alert_locked(chip);
    pthread_mutex_unlock(&chip->lock);
}
