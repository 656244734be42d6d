/* SPDX-License-Identifier: MIT */
/* The saved state of a job's timeline. */
#include <stdlib.h>

#include "codec.h"
#include "../timing/steps.h"
#include "../core/stream.h"

static bool is_sync(const struct qnpu_step *step)
{
    return step->header.opcode == QNPU_OP_WAIT ||
           step->header.opcode == QNPU_OP_SIGNAL;
}

/* The count is stored first, so that resources can be added later. */
static void describe_reals(struct qnpu_codec *codec, double *values,
                           unsigned count)
{
    QNPU_FIELD_UP_TO(codec, count, count);
    for (unsigned i = 0; i < count; i++) {
        qnpu_codec_real(codec, &values[i]);
    }
}

static void describe_step(struct qnpu_codec *codec, struct qnpu_step *step)
{
    struct qnpu_cost *cost = &step->cost;

    qnpu_codec_bytes(codec, &step->header, sizeof(step->header));
    if (is_sync(step)) {
        QNPU_FIELD_UP_TO(codec, step->sync.object, QNPU_SYNC_OBJECTS - 1);
        QNPU_FIELD(codec, step->sync.value);
        return;
    }
    qnpu_codec_real(codec, &cost->latency_ns);
    qnpu_codec_real(codec, &cost->alone_ns);
    describe_reals(codec, cost->ns, QNPU_RESOURCE_COUNT);
    qnpu_codec_real(codec, &cost->mme_ops);
    qnpu_codec_real(codec, &cost->tpc_lanes);
    describe_reals(codec, cost->bytes, QNPU_MEMORY_COUNT);
    qnpu_codec_time(codec, &step->host_start_ns);
    qnpu_codec_time(codec, &step->host_end_ns);
}

static void describe_lane(struct qnpu_codec *codec, struct qnpu_lane *lane,
                          const struct qnpu_queue *queue)
{
    unsigned count = lane->end - lane->first;

    /* A packet that has begun needs a free step when it ends. */
    QNPU_FIELD_UP_TO(codec, count,
                     QNPU_LANE_STEPS -
                         (queue->loaded && !qnpu_queue_is_waiting(queue)));
    lane->end = lane->first + count;
    for (unsigned i = 0; i < count; i++) {
        describe_step(codec, &lane->steps[(lane->first + i) % QNPU_LANE_STEPS]);
    }
    QNPU_FIELD_UP_TO(codec, lane->begun,
                     count && !is_sync(qnpu_first_step(lane)));
    QNPU_FIELD_UP_TO(codec, lane->streaming, lane->begun);
    qnpu_codec_real(codec, &lane->start_ns);
    qnpu_codec_real(codec, &lane->left_ns);
}

void qnpu_timeline_describe(struct qnpu_codec *codec,
                            struct qnpu_stream *stream)
{
    struct qnpu_timeline *timeline = stream->timing.timeline;

    if (codec->loading) {
        timeline = stream->timing.timeline =
            qnpu_codec_allocated(codec, calloc(1, sizeof(*timeline)));
    }
    if (!timeline ||
        !qnpu_codec_record(codec, QNPU_RECORD_TIMELINE, 0, timeline->used)) {
        return;
    }
    timeline->used = true;
    QNPU_ARRAY(codec, timeline->sync);
    qnpu_codec_real(codec, &timeline->now_ns);
    describe_reals(codec, timeline->busy_ns, QNPU_RESOURCE_COUNT);
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        describe_lane(codec, &timeline->lanes[engine],
                      &stream->job.queues[engine]);
    }
}
