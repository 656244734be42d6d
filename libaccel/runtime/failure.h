/* SPDX-License-Identifier: MIT */
/* Why a stream's job failed, as a record and as a message. */
#ifndef LIBACCEL_RUNTIME_FAILURE_H
#define LIBACCEL_RUNTIME_FAILURE_H

#include "accel/runtime.h"
#include "drm/qnpu_accel.h"
#include "runtime/cmdbuf.h"
#include "util/error.h"

struct failure {
    struct accel_fault fault;
    char message[ERROR_MESSAGE_SIZE];
};

/* What the library knows of the job that failed. */
struct failed_job {
    /* The name that goes with the record's label, or NULL. */
    const char *label;
    struct source_line source;
    /* In a race: the other packet, or the line that issued the GEMM. */
    struct packet_identity other_access;
    struct source_line other_access_source;
    /* The job was the check behind accel_stream_wait_event(). */
    bool checks_event;
    /* Zero on a user-mode stream. */
    uint32_t budget_ms;
};

/* Fills in the details of the error record that the command buffer knows. */
void failed_job_locate(struct failed_job *job,
                       const struct accel_cmdbuf *cmdbuf,
                       const struct drm_qnpu_error *error);

/* If @state is still active, the stream was destroyed. */
void failure_describe(struct failure *failure,
                      const struct drm_qnpu_stream_state *state,
                      const struct failed_job *job);

/* Makes it this thread's last error. */
enum accel_status failure_report(const struct failure *failure);

const char *engine_name(uint32_t engine);

#endif
