/* SPDX-License-Identifier: MIT */
/* Turns a stream's state and the chip's record into a message. */
#include "runtime/failure.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "qnpu/packets.h"
#include "qnpu/stream.h"

#include "runtime/collective_tag.h"

#define ERROR_MEANING(name, value, meaning) [value] = (meaning),

const char *engine_name(uint32_t engine)
{
    static const char *const names[QNPU_ENGINE_COUNT] = {
        [QNPU_ENGINE_MME] = "MME",   [QNPU_ENGINE_TPC] = "TPC",
        [QNPU_ENGINE_DMA0] = "DMA0", [QNPU_ENGINE_DMA1] = "DMA1",
        [QNPU_ENGINE_NIC] = "NIC",
    };

    return engine < QNPU_ENGINE_COUNT ? names[engine] : NULL;
}

static const char *opcode_name(uint32_t opcode)
{
    static const char *const names[] = {
        [QNPU_OP_NOP] = "NOP",
        [QNPU_OP_WAIT] = "WAIT",
        [QNPU_OP_SIGNAL] = "SIGNAL",
        [QNPU_OP_LOOP] = "LOOP",
        [QNPU_OP_END_LOOP] = "END_LOOP",
        [QNPU_OP_ALU] = "ALU",
        [QNPU_OP_LOAD] = "LOAD",
        [QNPU_OP_STORE] = "STORE",
        [QNPU_OP_TRACE] = "TRACE",
        [QNPU_OP_JUMP] = "JUMP",
        [QNPU_OP_CHECK] = "CHECK",
        [QNPU_OP_COPY] = "COPY",
        [QNPU_OP_FILL] = "FILL",
        [QNPU_OP_GATHER] = "GATHER",
        [QNPU_OP_SCATTER] = "SCATTER",
        [QNPU_OP_GEMM] = "GEMM",
        [QNPU_OP_LAUNCH] = "LAUNCH",
        [QNPU_OP_QUANTIZED_GEMM] = "QUANTIZED_GEMM",
        [QNPU_OP_CONV] = "CONV",
        [QNPU_OP_EXCHANGE] = "EXCHANGE",
    };

    return opcode < sizeof(names) / sizeof(*names) ? names[opcode] : NULL;
}

__attribute__((format(printf, 2, 3))) static void say(struct failure *failure,
                                                      const char *format, ...)
{
    size_t used = strlen(failure->message);
    va_list args;

    va_start(args, format);
    vsnprintf(failure->message + used, sizeof(failure->message) - used, format,
              args);
    va_end(args);
}

static const char *const meanings[] = { QNPU_ERRORS(ERROR_MEANING) };

static bool names_a_connection(const struct accel_fault *fault)
{
    return fault->error_class == QNPU_ERROR_PACKET &&
           fault->opcode == QNPU_OP_EXCHANGE &&
           fault->detail % sizeof(struct qnpu_transfer) ==
               sizeof(struct qnpu_packet);
}

/*
 * False if the error is not about a peer. A peer's connection number equals its
 * rank.
 */
static bool say_peer(struct failure *failure)
{
    const struct accel_fault *fault = &failure->fault;

    if (names_a_connection(fault)) {
        say(failure,
            "the stream has no such peer (a collective needs the stream "
            "of its own rank's communicator, which no job has failed)");
    } else if (fault->error_class == QNPU_ERROR_LINK) {
        say(failure,
            "rank %" PRIu64 " gave no answer for %" PRIu64
            " ms (it is dead or late, or a link is down)",
            fault->pc, fault->detail);
    } else if (fault->error_class == QNPU_ERROR_PEER) {
        bool known = fault->detail && fault->detail < QNPU_ERROR_END;

        say(failure, "rank %" PRIu64 " has left (%s)", fault->pc,
            fault->detail == QNPU_ERROR_STOPPED
                ? "a rank's process or communicator has ended"
                : meanings[known ? fault->detail : QNPU_ERROR_PEER]);
    } else if (fault->error_class != QNPU_ERROR_MISMATCH) {
        return false;
    } else if (fault->address == fault->detail) {
        say(failure,
            "the ranks disagree on who sends how much of %s, at rank %" PRIu64
            " (their peers, or the ranges of their symbols, differ)",
            tag_text(fault->address).text, fault->pc);
    } else {
        say(failure, "the ranks disagree: %s meets %s, at rank %" PRIu64,
            tag_text(fault->address).text, tag_text(fault->detail).text,
            fault->pc);
    }
    return true;
}

static void say_class(struct failure *failure)
{
    const struct accel_fault *fault = &failure->fault;

    if (say_peer(failure)) {
        return;
    }
    if (fault->error_class == QNPU_ERROR_NONE) {
        say(failure, "the chip gave no valid record");
    } else if (fault->error_class < QNPU_ERROR_END) {
        say(failure, "%s", meanings[fault->error_class]);
    } else {
        say(failure, "error class %" PRIu32, fault->error_class);
    }

    switch (fault->error_class) {
    case QNPU_ERROR_PACKET:
        say(failure, " (the field at byte %" PRIu64 ")", fault->detail);
        break;
    case QNPU_ERROR_UNMAPPED:
        say(failure, " (%s 0x%" PRIx64 ")",
            fault->detail ? "writing" : "reading", fault->address);
        break;
    case QNPU_ERROR_INDEX:
        say(failure, " (%" PRId64, (int64_t)fault->detail);
        if (fault->address) {
            say(failure, ", at address 0x%" PRIx64, fault->address);
        }
        say(failure, ")");
        break;
    case QNPU_ERROR_DEADLOCK:
        say(failure, " (sync object %" PRIu64 ")", fault->detail);
        break;
    case QNPU_ERROR_TPC_INSTRUCTION:
        say(failure, " (0x%08" PRIx64 ")", fault->detail);
        break;
    case QNPU_ERROR_TPC_TRAP:
        say(failure, " (code %" PRId64 ")", (int64_t)fault->detail);
        break;
    case QNPU_ERROR_PAGE_TABLE:
        say(failure, " (address 0x%" PRIx64 "; a reset may have wiped its HBM)",
            fault->address);
        break;
    case QNPU_ERROR_TPC_BOUNDS:
        say(failure, " (number %" PRIu64 ")", fault->detail);
        break;
    case QNPU_ERROR_RACE:
    case QNPU_ERROR_UNWRITTEN:
    case QNPU_ERROR_TPC_RACE:
    case QNPU_ERROR_READ_ONLY:
    case QNPU_ERROR_DMA:
    case QNPU_ERROR_ECC:
    case QNPU_ERROR_TPC_ACCESS:
        say(failure, " (address 0x%" PRIx64 ")", fault->address);
        break;
    default:
        break;
    }
}

static void say_source(struct failure *failure, struct source_line source)
{
    if (source.line) {
        say(failure, " at %.100s:%" PRIu32, source.file, source.line);
    }
}

static void say_packet(struct failure *failure, struct packet_identity packet,
                       uint64_t address)
{
    const char *opcode = opcode_name(packet.opcode);

    if (packet.label) {
        say(failure, " in \"%.140s\"", packet.label);
    }
    say(failure, "; engine %s, ", engine_name(packet.engine));
    if (opcode) {
        say(failure, "%s packet", opcode);
    } else {
        say(failure, "packet with opcode 0x%02" PRIx32, packet.opcode);
    }
    say(failure, " at 0x%" PRIx64, address);
}

static void say_place(struct failure *failure, const struct failed_job *job)
{
    const struct accel_fault *fault = &failure->fault;

    if (fault->error_class == QNPU_ERROR_NONE || !engine_name(fault->engine)) {
        return;
    }
    say_source(failure, job->source);
    say_packet(
        failure,
        (struct packet_identity){ fault->engine, fault->opcode, job->label },
        fault->packet);
    if (fault->pc && fault->engine != QNPU_ENGINE_NIC) {
        say(failure, ", pc 0x%" PRIx64, fault->pc);
    }
    if (job->other_access.opcode) {
        say(failure, "; no wait orders it with the access");
        say_packet(failure, job->other_access, fault->detail);
    }
    if (job->other_access_source.line) {
        say(failure, "; it has not waited for the operation issued");
        say_source(failure, job->other_access_source);
    }
}

void failed_job_locate(struct failed_job *job,
                       const struct accel_cmdbuf *cmdbuf,
                       const struct drm_qnpu_error *error)
{
    job->source = cmdbuf_find_line(cmdbuf, error->packet, error->pc);
    if (error->error_class == QNPU_ERROR_RACE) {
        job->other_access = cmdbuf_identify(cmdbuf, error->detail);
    } else if (error->error_class == QNPU_ERROR_TPC_RACE) {
        job->other_access_source =
            cmdbuf_find_line(cmdbuf, error->packet, error->detail);
    }
}

/* A CHECK's label is its message. The numbers add nothing to a false bool. */
static void say_check(struct failure *failure, const char *label)
{
    int64_t value = failure->fault.detail, limit = failure->fault.address;

    say(failure, "%.400s", label ? label : meanings[QNPU_ERROR_CHECK]);
    if (!label || value != 0 || limit != 1) {
        say(failure, " (%" PRId64 " %c %" PRId64 ")", value,
            value < limit ? '<' : '>', limit);
    }
}

static void describe_fault(struct failure *failure,
                           const struct failed_job *job)
{
    if (job->checks_event &&
        failure->fault.error_class == QNPU_ERROR_DEADLOCK) {
        failure->fault = (struct accel_fault){ .kind = ACCEL_FAULT_EVENT };
        say(failure, "the stream waited for an event that failed, so its later "
                     "jobs did not run; accel_event_wait() names the cause");
        return;
    }
    failure->fault.kind = ACCEL_FAULT_ERROR;
    say(failure, "a job failed: ");
    if (failure->fault.error_class == QNPU_ERROR_CHECK) {
        say_check(failure, job->label);
        return;
    }
    say_class(failure);
    say_place(failure, job);
}

static void describe_hang(struct failure *failure, const struct failed_job *job)
{
    failure->fault.kind = ACCEL_FAULT_HANG;
    say(failure, "a job hung");
    if (job->budget_ms) {
        say(failure, " or used up its budget of %" PRIu32 " ms",
            job->budget_ms);
    }
    say_place(failure, job);
    if (job->budget_ms) {
        say(failure, "; long jobs need ACCEL_STREAM_USER_MODE");
    }
}

void failure_describe(struct failure *failure,
                      const struct drm_qnpu_stream_state *state,
                      const struct failed_job *job)
{
    failure->message[0] = '\0';
    failure->fault = (struct accel_fault){
        .error_class = state->error.error_class,
        .engine = state->error.engine,
        .opcode = state->error.opcode,
        .label = state->error.label,
        .packet = state->error.packet,
        .address = state->error.address,
        .pc = state->error.pc,
        .detail = state->error.detail,
    };

    switch (state->status) {
    case DRM_QNPU_STREAM_ACTIVE:
        say(failure, "a job was cancelled, because its stream was destroyed");
        break;
    case DRM_QNPU_STREAM_TIMED_OUT:
        describe_hang(failure, job);
        break;
    case DRM_QNPU_STREAM_RESET:
        failure->fault.kind = ACCEL_FAULT_RESET;
        say(failure, "a job was lost in a reset of the device");
        break;
    case DRM_QNPU_STREAM_LOST:
        failure->fault.kind = ACCEL_FAULT_LOST;
        say(failure, "the device is gone or wedged, and its jobs are lost; "
                     "close it, and open it again once it is back");
        break;
    default:
        describe_fault(failure, job);
        break;
    }
}

enum accel_status failure_report(const struct failure *failure)
{
    return error_set(failure->fault.kind == ACCEL_FAULT_LOST
                         ? ACCEL_ERROR_DEVICE_LOST
                         : ACCEL_ERROR_JOB_FAILED,
                     "%s", failure->message);
}
