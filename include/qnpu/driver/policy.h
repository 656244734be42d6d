/* SPDX-License-Identifier: MIT */
/*
 * The decisions that the kernel driver and libaccel's sim backend share:
 * whether a ring's header is valid, when a job is overdue, and how to recover.
 * They use no locks, clocks or registers, so both backends give the same
 * errors.
 *
 * This is not part of the hardware's contract, and is not installed.
 */
#ifndef QNPU_DRIVER_POLICY_H
#define QNPU_DRIVER_POLICY_H

#ifndef __KERNEL__
#include <stdbool.h>
#endif

#include <linux/errno.h>
#include <linux/types.h>

#include <drm/qnpu_accel.h>
#include <qnpu/stream.h>

/* The CPU time that the chip may spend on a submitted job. */
#define QNPU_DEFAULT_BUDGET_MS	10000
#define QNPU_MAX_BUDGET_MS	3600000

/*
 * Every stream is guaranteed a minimum share of the chip. A job counts as
 * stalled if it makes no progress for its budget, plus QNPU_STALL_MS, plus
 * QNPU_STALL_STREAM_MS for each stream on the chip.
 */
#define QNPU_STALL_MS		5000
#define QNPU_STALL_STREAM_MS	100

/*
 * The clock jumps when a process or a virtual machine is stopped and continued,
 * though the chip has not run either. So a timeout is counted in steps of at
 * most this length, and a pause uses up only one.
 */
#define QNPU_WAIT_STEP_MS	100

/* How many chip resets a job that has not started may survive, so that it ends eventually. */
#define QNPU_MAX_REPLAYS	3

#define QNPU_NS_PER_MS		1000000ULL

/** struct qnpu_ring_known - What the driver knows of a ring without reading it. */
struct qnpu_ring_known {
	/** @first: The first job's number when the stream was last created on the chip. */
	__u64 first;
	/** @queued: Jobs that the driver has given to the chip. Zero in user mode. */
	__u64 queued;
	/** @completed: Jobs that have succeeded, from the last validated header. */
	__u64 completed;
	/** @slots: The size of the ring. */
	__u32 slots;
	/** @user_mode: A program queues the jobs itself. */
	bool user_mode;
};

/** struct qnpu_ring_reading - What a ring's header says. Read the fields in this order. */
struct qnpu_ring_reading {
	/** @state: See struct qnpu_ring. */
	__u32 state;
	/** @completed: See struct qnpu_ring. */
	__u64 completed;
	/** @started: See struct qnpu_ring. */
	__u64 started;
	/** @counted: The counter QNPU_COUNTER_JOBS. */
	__u64 counted;
};

/**
 * qnpu_reading_is_plausible() - Check a ring's header.
 * @known: What the driver knows.
 * @reading: What the header says.
 *
 * A new count of completed jobs must agree with the started count and the jobs
 * counter, both of which the chip writes first.
 *
 * Return: False if a working chip cannot have written @reading.
 */
static inline bool qnpu_reading_is_plausible(const struct qnpu_ring_known *known,
					     const struct qnpu_ring_reading *reading)
{
	__u64 begun = reading->started - known->first;

	if (reading->state > QNPU_STREAM_STOPPED || reading->completed < known->completed ||
	    reading->completed > reading->started ||
	    reading->completed - known->first > reading->counted)
		return false;
	if (known->user_mode)
		return begun <= reading->counted || begun - reading->counted <= known->slots;
	return reading->started <= known->queued;
}

/**
 * qnpu_error_is_plausible() - Check the error record of a stream that has stopped.
 * @error: A copy of the record.
 *
 * Return: False if a working chip cannot have written it.
 */
static inline bool qnpu_error_is_plausible(const struct drm_qnpu_error *error)
{
	return error->error_class != QNPU_ERROR_NONE && error->error_class < QNPU_ERROR_END &&
	       (error->engine < QNPU_ENGINE_COUNT || error->engine == QNPU_ENGINE_NONE);
}

/**
 * qnpu_status_of_error() - Choose the status of a stream that has an error record.
 * @error: The record, which is plausible.
 * @stop_status: The status for which the driver is stopping the stream, or zero.
 *
 * Return: An enum drm_qnpu_stream_status.
 */
static inline __u32 qnpu_status_of_error(const struct drm_qnpu_error *error, __u32 stop_status)
{
	if (error->error_class != QNPU_ERROR_STOPPED)
		return DRM_QNPU_STREAM_FAULTED;
	/* If the driver was not stopping it, it was caught in another stream's engine reset. */
	return stop_status ?: DRM_QNPU_STREAM_TIMED_OUT;
}

/**
 * qnpu_status_of_end() - Choose the status of a stream that ends with no record.
 * @cause: The status for the event that ends the stream.
 * @stop_status: The status for which the driver was stopping the stream, or zero.
 *
 * Return: @stop_status if it is set and the device is not lost, or else @cause.
 */
static inline __u32 qnpu_status_of_end(__u32 cause, __u32 stop_status)
{
	return cause == DRM_QNPU_STREAM_LOST || !stop_status ? cause : stop_status;
}

/**
 * qnpu_survives_reset() - Decide whether a healthy stream goes on after a chip reset.
 * @known: What the driver knows.
 * @started: That field of the ring's header.
 * @replays: Resets that the oldest job has been through. This adds one; the
 *	caller sets it to zero whenever a job completes.
 *
 * A job that had begun cannot be run again, since it may have changed its own
 * inputs. Nor can a user-mode stream go on: its doorbell's value is lost.
 *
 * Return: True if the stream goes on from its oldest job.
 */
static inline bool qnpu_survives_reset(const struct qnpu_ring_known *known, __u64 started,
				       unsigned int *replays)
{
	if (known->user_mode || started != known->completed)
		return false;
	return known->queued <= known->completed || ++*replays <= QNPU_MAX_REPLAYS;
}

/** struct qnpu_watch - What the watchdog saw of a stream at its last tick. */
struct qnpu_watch {
	/** @seen: It had a job on its ring. If not, the rest means nothing. */
	bool seen;
	/** @running: That job had begun. */
	bool running;
	/** @job: Its number. */
	__u64 job;
	/** @run_ns: The longest run time that the chip has reported for it. */
	__u64 run_ns;
	/** @stalled_ns: How long the watchdog has seen none of these change. */
	__u64 stalled_ns;
};

/** struct qnpu_tick - One run of the watchdog. */
struct qnpu_tick {
	/** @elapsed_ns: The time since the previous tick. */
	__u64 elapsed_ns;
	/** @budget_ms: The budget of a job. */
	__u32 budget_ms;
	/** @streams: How many streams the chip has. */
	__u32 streams;
};

/**
 * qnpu_job_is_overdue() - Follow a stream's oldest job from tick to tick.
 * @watch: The stream's watchdog state, initially zero.
 * @tick: This tick.
 * @known: What the driver knows of the ring.
 * @running: The ring's header says that the job has begun.
 * @run_ns: The run time in the ring's header.
 *
 * Return: True if the job has used its budget, or the chip has stopped running it.
 */
static inline bool qnpu_job_is_overdue(struct qnpu_watch *watch, const struct qnpu_tick *tick,
				       const struct qnpu_ring_known *known, bool running,
				       __u64 run_ns)
{
	__u64 stall_ms = tick->budget_ms + QNPU_STALL_MS + QNPU_STALL_STREAM_MS * tick->streams;
	__u64 step_ns = QNPU_WAIT_STEP_MS * QNPU_NS_PER_MS;

	if (known->queued <= known->completed) {
		watch->seen = false;
		return false;
	}

	/* When a job is first seen, the run time may still be the previous job's. */
	if (!watch->seen || watch->job != known->completed || (running && !watch->running)) {
		*watch = (struct qnpu_watch) {
			.seen = true,
			.running = running,
			.job = known->completed,
		};
		return false;
	}

	if (running && run_ns > watch->run_ns) {
		watch->run_ns = run_ns;
		watch->stalled_ns = 0;
	} else {
		watch->stalled_ns += tick->elapsed_ns < step_ns ? tick->elapsed_ns : step_ns;
	}
	return watch->run_ns > tick->budget_ms * QNPU_NS_PER_MS ||
	       watch->stalled_ns > stall_ms * QNPU_NS_PER_MS;
}

/* The steps for stopping a stream, in order of escalation. */
enum qnpu_halt_step {
	/* Send STREAM_STOP or STREAM_DESTROY. */
	QNPU_HALT_COMMAND,
	/* Send ENGINE_RESET for the engines that the answer named. */
	QNPU_HALT_RESET_ENGINES,
	QNPU_HALT_COMMAND_AGAIN,
	QNPU_HALT_RESET_CHIP,
	QNPU_HALT_DONE,
};

/**
 * qnpu_next_halt_step() - Choose how to go on stopping a stream.
 * @step: The step that was just taken.
 * @err: Its result: 0, -EBUSY for QNPU_STATUS_STUCK, or another error.
 *
 * Return: The next step.
 */
static inline enum qnpu_halt_step qnpu_next_halt_step(enum qnpu_halt_step step, int err)
{
	if (step == QNPU_HALT_RESET_CHIP)
		return QNPU_HALT_DONE;
	if (!err)
		return step == QNPU_HALT_RESET_ENGINES ? QNPU_HALT_COMMAND_AGAIN : QNPU_HALT_DONE;
	if (step == QNPU_HALT_COMMAND && err == -EBUSY)
		return QNPU_HALT_RESET_ENGINES;
	return QNPU_HALT_RESET_CHIP;
}

#endif
