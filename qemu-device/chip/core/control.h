/* SPDX-License-Identifier: MIT */
/* The control packets, which any queue may have. */
#ifndef QNPU_CONTROL_H
#define QNPU_CONTROL_H

#include "stream.h"

/*
 * Runs the current packet of @queue, whose turn it is, or fails with a trap.
 * Every control packet finishes at once, except WAIT, which is then resumed.
 */
typedef bool qnpu_control_fn(struct qnpu_worker *worker,
                             struct qnpu_stream *stream,
                             struct qnpu_queue *queue);

qnpu_control_fn qnpu_nop_run, qnpu_wait_run, qnpu_signal_run, qnpu_loop_run,
    qnpu_end_loop_run, qnpu_alu_run, qnpu_load_run, qnpu_store_run,
    qnpu_trace_run, qnpu_jump_run, qnpu_check_run;
qnpu_resume_fn qnpu_wait_resume;

#endif
