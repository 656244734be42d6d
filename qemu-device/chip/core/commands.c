/* SPDX-License-Identifier: MIT */
/* The firmware's commands. They run between two time slices. */
#include "faults.h"

#include <string.h>

static unsigned create_context(struct qnpu_chip *chip, uint64_t id,
                               uint64_t root)
{
    if (id >= chip->config.figures[QNPU_FIGURE_CONTEXTS] ||
        chip->contexts[id].tag || !qnpu_is_page(root)) {
        return QNPU_STATUS_INVALID;
    }
    chip->contexts[id] =
        (struct qnpu_context){ .tag = ++chip->last_tag, .root = root };
    return QNPU_STATUS_OK;
}

static unsigned change_context(struct qnpu_chip *chip, uint64_t id,
                               bool destroy)
{
    if (id >= QNPU_MAX_CONTEXTS || !chip->contexts[id].tag ||
        (destroy && chip->contexts[id].streams)) {
        return QNPU_STATUS_INVALID;
    }
    chip->contexts[id].tag = destroy ? 0 : ++chip->last_tag;
    return QNPU_STATUS_OK;
}

static unsigned stop_stream(struct qnpu_chip *chip, uint64_t id, bool destroy,
                            uint64_t *stuck)
{
    struct qnpu_stream *stream =
        id < QNPU_MAX_STREAMS ? chip->streams[id] : NULL;

    if (!stream) {
        return QNPU_STATUS_INVALID;
    }
    if (qnpu_hang_holds(chip, stream) &&
        stream->hang.fault != QNPU_FAULT_HANG) {
        *stuck = 1U << stream->hang.engine;
        qnpu_stream_publish(chip, stream, false);
        return QNPU_STATUS_STUCK;
    }
    qnpu_stream_stop(chip, stream);
    if (destroy) {
        qnpu_stream_free(chip, stream);
    }
    return QNPU_STATUS_OK;
}

static unsigned reset_engines(struct qnpu_chip *chip, uint64_t engines,
                              uint64_t *stuck)
{
    if (engines >> QNPU_ENGINE_COUNT) {
        return QNPU_STATUS_INVALID;
    }
    for (unsigned id = 0; id < QNPU_MAX_STREAMS; id++) {
        struct qnpu_stream *stream = chip->streams[id];

        if (!stream || !qnpu_hang_holds(chip, stream) ||
            !(engines >> stream->hang.engine & 1)) {
            continue;
        }
        if (stream->hang.fault == QNPU_FAULT_CHIP_HANG) {
            *stuck |= 1U << stream->hang.engine;
        } else {
            qnpu_stream_stop(chip, stream);
        }
    }
    return *stuck ? QNPU_STATUS_STUCK : QNPU_STATUS_OK;
}

unsigned qnpu_command_run(struct qnpu_chip *chip, unsigned command,
                          const uint64_t *args, uint64_t *result)
{
    switch (command) {
    case QNPU_CMD_NOP:
        return QNPU_STATUS_OK;
    case QNPU_CMD_HBM_ALLOC:
        return qnpu_hbm_alloc(chip, args[0], args[1]);
    case QNPU_CMD_HBM_FREE:
        return qnpu_hbm_free(chip, args[0], args[1]);
    case QNPU_CMD_CONTEXT_CREATE:
        return create_context(chip, args[0], args[1]);
    case QNPU_CMD_CONTEXT_DESTROY:
    case QNPU_CMD_TLB_FLUSH:
        return change_context(chip, args[0],
                              command == QNPU_CMD_CONTEXT_DESTROY);
    case QNPU_CMD_STREAM_CREATE:
        return qnpu_stream_create(chip, args);
    case QNPU_CMD_STREAM_STOP:
    case QNPU_CMD_STREAM_DESTROY:
        return stop_stream(chip, args[0], command == QNPU_CMD_STREAM_DESTROY,
                           result);
    case QNPU_CMD_ENGINE_RESET:
        return reset_engines(chip, args[0], result);
    case QNPU_CMD_SUSPEND:
    case QNPU_CMD_RESUME:
        chip->scheduler.suspended = command == QNPU_CMD_SUSPEND;
        return QNPU_STATUS_OK;
    case QNPU_CMD_CONNECT:
        return qnpu_connect(&chip->nic, args);
    default:
        return QNPU_STATUS_INVALID;
    }
}

void qnpu_destroy_contexts(struct qnpu_chip *chip)
{
    for (unsigned id = 0; id < QNPU_MAX_STREAMS; id++) {
        if (chip->streams[id]) {
            qnpu_stream_free(chip, chip->streams[id]);
        }
    }
    memset(chip->contexts, 0, sizeof(chip->contexts));
    chip->scheduler.suspended = false;
}
