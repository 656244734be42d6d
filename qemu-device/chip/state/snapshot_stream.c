/* SPDX-License-Identifier: MIT */
/*
 * The saved state of streams and their jobs. For a packet that has begun, only
 * the packet, its split into units and its progress are loaded: its engine
 * checks it again, like a packet from the guest. The checker's state is not
 * saved, so with check=on the running job finishes unchecked.
 */
#include <stdlib.h>

#include "codec.h"
#include "../dma/dma.h"
#include "../core/faults.h"
#include "../tpc/tpc.h"

#define HEADER_SIZE sizeof(struct qnpu_packet)
#define CARRY_SIZE (QNPU_GEMM_MAX_CARRY * sizeof(float))
#define MAX_ELEMENT_SIZE 8
#define HANG_FAULTS                                       \
    (QNPU_FAULT_BIT(HANG) | QNPU_FAULT_BIT(ENGINE_HANG) | \
     QNPU_FAULT_BIT(CHIP_HANG))

static void describe_tally(struct qnpu_codec *codec, struct qnpu_tally *tally)
{
    QNPU_ARRAY(codec, tally->sums);
    for (unsigned i = 0; i < QNPU_LAUNCH_MAX_TENSORS; i++) {
        QNPU_ARRAY(codec, tally->tensors[i]);
    }
}

static void describe_samples(struct qnpu_codec *codec, struct qnpu_work *work)
{
    struct qnpu_launch_plan *plan = &work->launch;

    if (qnpu_timing_only(&codec->chip->config)) {
        QNPU_FIELD_UP_TO(codec, plan->samples, work->units);
        QNPU_FIELD(codec, plan->stride);
        qnpu_codec_check(codec, plan->samples, "no instance is sampled");
    }
}

/*
 * Progress is counted in units, so the saved split replaces the one we chose.
 */
static void describe_split(struct qnpu_codec *codec, struct qnpu_work *work)
{
    bool taken = true;

    switch (work->header.opcode) {
    case QNPU_OP_COPY:
    case QNPU_OP_FILL:
        QNPU_FIELD(codec, work->copy.across);
        QNPU_ARRAY(codec, work->copy.tile);
        taken = qnpu_copy_apply_split(work);
        break;
    case QNPU_OP_GEMM:
    case QNPU_OP_QUANTIZED_GEMM:
        QNPU_ARRAY(codec, work->gemm.block);
        taken = qnpu_gemm_apply_split(work);
        break;
    case QNPU_OP_CONV:
        QNPU_FLAG(codec, work->conv.depthwise);
        QNPU_FLAG(codec, work->conv.gather_input);
        QNPU_FLAG(codec, work->conv.gather_weights);
        QNPU_ARRAY(codec, work->conv.block);
        taken = qnpu_conv_apply_split(work);
        break;
    case QNPU_OP_LAUNCH:
        describe_samples(codec, work);
        break;
    default:
        break;
    }
    qnpu_codec_check(codec, taken, "the engine cannot run the packet's split");
}

static void describe_indexed(struct qnpu_codec *codec, struct qnpu_work *work)
{
    const struct qnpu_indexed *packet = (const void *)work->body;
    struct qnpu_indexed_plan *plan = &work->indexed;
    /* The table becomes the third operand when the first row is copied. */
    uint64_t table = work->result_size ? work->operands[2].addr : 0;

    QNPU_FIELD_UP_TO(codec, plan->offset, packet->row_bytes - 1);
    if (plan->offset) {
        QNPU_FIELD(codec, plan->row);
        qnpu_codec_check(codec, plan->row < packet->table_rows,
                         "the row is not in the table");
    }
    QNPU_FIELD(codec, table);
    if (codec->loading && work->result_size) {
        qnpu_work_add_operand(work, table, work->operands[0].bytes,
                              !work->operands[0].write);
    }
}

static void describe_progress(struct qnpu_codec *codec,
                              struct qnpu_stream *stream,
                              struct qnpu_work *work)
{
    bool is_launch = work->header.opcode == QNPU_OP_LAUNCH;

    describe_split(codec, work);
    /* Cores may still be at work on a launch's last instances. */
    QNPU_FIELD_UP_TO(codec, work->next,
                     is_launch ? work->launch.samples : work->units - 1);
    QNPU_FIELD(codec, work->result);
    QNPU_FIELD_UP_TO(codec, work->result_size, MAX_ELEMENT_SIZE);
    switch (work->header.opcode) {
    case QNPU_OP_GATHER:
    case QNPU_OP_SCATTER:
        describe_indexed(codec, work);
        break;
    case QNPU_OP_LAUNCH:
        QNPU_FLAG(codec, work->launch.begun);
        QNPU_FLAG(codec, work->share);
        describe_tally(codec, &stream->tpc.tally);
        break;
    case QNPU_OP_EXCHANGE:
        qnpu_transfers_describe(codec, stream);
        break;
    default:
        break;
    }
}

static void describe_packet(struct qnpu_codec *codec,
                            struct qnpu_stream *stream, unsigned engine)
{
    struct qnpu_queue *queue = &stream->job.queues[engine];
    struct qnpu_work *work = &queue->work;

    QNPU_FIELD_UP_TO(codec, queue->next_offset, qnpu_queue_limit(queue));
    qnpu_codec_check(
        codec, queue->next_offset > queue->offset && !(queue->next_offset % 8),
        "the next packet does not follow this one");
    if (!qnpu_codec_check(codec,
                          work->header.body_words <= QNPU_PACKET_MAX_BODY_WORDS,
                          "the packet is too long")) {
        return;
    }
    qnpu_codec_bytes(codec, work->body, 8 * work->header.body_words);
    qnpu_codec_time(codec, &queue->host_start_ns);
    if (codec->loading && !codec->failed) {
        qnpu_codec_check(codec, qnpu_queue_reload(codec->chip, stream, engine),
                         "the packet is not one that the engine can be in");
    }
    if (!codec->failed && work->header.opcode != QNPU_OP_WAIT) {
        describe_progress(codec, stream, work);
    }
}

/* Each loop is nested in the previous one, and contains the current packet. */
static void describe_loops(struct qnpu_codec *codec, struct qnpu_queue *queue)
{
    uint64_t limit = queue->size;

    QNPU_FIELD_UP_TO(codec, queue->depth, QNPU_LOOP_DEPTH);
    for (unsigned i = 0; i < queue->depth; i++) {
        struct qnpu_loop_state *loop = &queue->loops[i];

        QNPU_FIELD_UP_TO(codec, loop->start, queue->offset);
        QNPU_FIELD_UP_TO(codec, loop->end, limit);
        QNPU_FIELD(codec, loop->round);
        QNPU_FIELD(codec, loop->count);
        QNPU_FIELD_UP_TO(codec, loop->reg, QNPU_QUEUE_REGISTERS - 1);
        qnpu_codec_check(codec,
                         loop->end > queue->offset &&
                             !((loop->start | loop->end) % 8) &&
                             (!i || loop->start > loop[-1].start),
                         "a loop does not hold the current packet");
        limit = loop->end - HEADER_SIZE;
    }
}

static void describe_queue(struct qnpu_codec *codec, struct qnpu_stream *stream,
                           unsigned engine)
{
    struct qnpu_queue *queue = &stream->job.queues[engine];

    if (!qnpu_codec_record(codec, QNPU_RECORD_QUEUE, engine, queue->size)) {
        return;
    }
    QNPU_FIELD(codec, queue->addr);
    QNPU_FIELD_UP_TO(codec, queue->size, UINT32_MAX);
    QNPU_FIELD_UP_TO(codec, queue->offset, queue->size);
    qnpu_codec_check(codec, !((queue->addr | queue->size | queue->offset) % 8),
                     "the packets are not aligned");
    describe_loops(codec, queue);
    QNPU_ARRAY(codec, queue->registers);
    qnpu_codec_bytes(codec, &queue->work.header, HEADER_SIZE);
    QNPU_FLAG(codec, queue->loaded);
    if (queue->loaded) {
        describe_packet(codec, stream, engine);
    }
}

/* An older state reads as zeros here, which must mean one narrow row. */
static void describe_shape(struct qnpu_codec *codec, struct qnpu_core *core)
{
    uint32_t rows_xor_1 = core->tile_rows ^ 1;

    QNPU_FIELD(codec, rows_xor_1);
    if (codec->loading) {
        core->tile_rows = rows_xor_1 ^ 1;
    }
    QNPU_FLAG(codec, core->tile_wide);
    qnpu_codec_check(codec,
                     qnpu_tile_shape_fits(core->tile_rows, core->tile_length),
                     "the kernel's tiles are too large");
}

static void describe_instance(struct qnpu_codec *codec, struct qnpu_core *core)
{
    QNPU_FIELD(codec, core->instance);
    QNPU_FIELD(codec, core->pc);
    QNPU_ARRAY(codec, core->x);
    QNPU_ARRAY(codec, core->f);
    qnpu_codec_check(codec, !core->x[0], "register zero is not zero");
    QNPU_FIELD_UP_TO(codec, core->fflags, QNPU_FFLAGS_MASK);
    QNPU_FIELD_UP_TO(codec, core->frm, QNPU_FRM_MASK);
    QNPU_FIELD_UP_TO(codec, core->tile_length, QNPU_TILE_MAX_LENGTH);
    QNPU_FIELD(codec, core->pending_fs);
    QNPU_FIELD(codec, core->lanes_at_issue);
    QNPU_FIELD_UP_TO(codec, core->gemm_blocks_done, QNPU_TILE_GEMM_MAX_WORK);
    if (core->gemm_blocks_done) {
        QNPU_FIELD(codec, core->gemm_addr);
        QNPU_ARRAY(codec, core->gemm_block);
        qnpu_codec_bytes(codec, &core->issued, sizeof(core->issued));
        qnpu_codec_check(codec, qnpu_tpc_gemm_can_resume(core),
                         "the kernel's GEMM is not valid");
    }
    describe_shape(codec, core);
}

static struct qnpu_core *find_core(struct qnpu_codec *codec,
                                   struct qnpu_stream *stream, unsigned index)
{
    if (!stream->tpc.cores) {
        stream->tpc.cores =
            calloc(codec->chip->pool.count, sizeof(*stream->tpc.cores));
    }
    if (stream->tpc.cores && !stream->tpc.cores[index]) {
        stream->tpc.cores[index] =
            qnpu_pages_new(sizeof(struct qnpu_core), false);
    }
    return qnpu_codec_allocated(
        codec, stream->tpc.cores ? stream->tpc.cores[index] : NULL);
}

static void describe_cores(struct qnpu_codec *codec, struct qnpu_stream *stream,
                           bool in_job)
{
    const struct qnpu_queue *queue = &stream->job.queues[QNPU_ENGINE_TPC];
    bool launching = in_job && queue->loaded &&
                     queue->work.header.opcode == QNPU_OP_LAUNCH &&
                     queue->work.launch.begun;

    for (unsigned i = 0; i < codec->chip->pool.count; i++) {
        struct qnpu_core *core = NULL;

        if (qnpu_codec_record(codec, QNPU_RECORD_CORE, i,
                              stream->tpc.cores && stream->tpc.cores[i])) {
            core = find_core(codec, stream, i);
        }
        if (!core) {
            continue;
        }
        if (launching && (!i || queue->work.share)) {
            describe_tally(codec, &core->tally);
            QNPU_FLAG(codec, core->busy);
            if (core->busy) {
                describe_instance(codec, core);
            }
        }
        qnpu_codec_memory(codec, QNPU_RECORD_LOCAL, core->local,
                          sizeof(core->local));
    }
}

static void describe_carry(struct qnpu_codec *codec, struct qnpu_stream *stream)
{
    if (!qnpu_codec_record(codec, QNPU_RECORD_CARRY, 0, stream->mme.carry)) {
        return;
    }
    if (codec->loading) {
        stream->mme.carry = qnpu_codec_allocated(codec, calloc(1, CARRY_SIZE));
    }
    qnpu_codec_chunk(codec, stream->mme.carry, qnpu_chunk_pages(CARRY_SIZE, 0));
}

static void describe_job(struct qnpu_codec *codec, struct qnpu_stream *stream)
{
    size_t size;

    if (!qnpu_codec_require(codec, QNPU_RECORD_JOB)) {
        return;
    }
    QNPU_FIELD_UP_TO(codec, stream->job.turn, QNPU_ENGINE_COUNT - 1);
    QNPU_ARRAY(codec, stream->job.sync);
    QNPU_FIELD_UP_TO(codec, stream->param_count, QNPU_JOB_MAX_PARAMS);
    size = stream->param_count * sizeof(*stream->params);
    if (codec->loading && size) {
        stream->params = qnpu_codec_allocated(codec, malloc(size));
        stream->param_room = stream->param_count;
    }
    qnpu_codec_bytes(codec, stream->params, size);
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        describe_queue(codec, stream, engine);
    }
    qnpu_timeline_describe(codec, stream);
    describe_carry(codec, stream);
}

static void describe_trace_ring(struct qnpu_codec *codec,
                                struct qnpu_trace_ring *ring)
{
    QNPU_FIELD_UP_TO(codec, ring->addr, QNPU_VA_END - 1);
    QNPU_FIELD_UP_TO(codec, ring->count,
                     (QNPU_VA_END - ring->addr) /
                         sizeof(struct qnpu_trace_record));
}

static void describe_hang(struct qnpu_codec *codec, struct qnpu_hang *hang)
{
    QNPU_FLAG(codec, hang->held);
    if (hang->held) {
        QNPU_FIELD_UP_TO(codec, hang->fault, QNPU_FAULT_END - 1);
        QNPU_FIELD_UP_TO(codec, hang->engine, QNPU_ENGINE_COUNT - 1);
        QNPU_FIELD(codec, hang->clears);
        qnpu_codec_check(codec, HANG_FAULTS >> hang->fault & 1,
                         "the job is held by a fault that is no hang");
    }
}

/* A doorbell that the scheduler has not seen yet is treated as seen. */
static void describe_turn(struct qnpu_codec *codec, struct qnpu_stream *stream)
{
    struct qnpu_scheduler *scheduler = &codec->chip->scheduler;
    unsigned id = stream->id;
    bool runnable =
        stream->runnable || scheduler->rung_streams[id / 64] >> id % 64 & 1;

    QNPU_FIELD(codec, scheduler->doorbells[id]);
    QNPU_FLAG(codec, runnable);
    QNPU_FIELD(codec, stream->virtual_ns);
    if (codec->loading && runnable) {
        qnpu_scheduler_admit(codec->chip, stream);
    }
}

static void describe_stream(struct qnpu_codec *codec,
                            struct qnpu_stream *stream)
{
    struct qnpu_timing *timing = &stream->timing;
    bool in_job;

    QNPU_FIELD_UP_TO(codec, stream->priority, QNPU_PRIORITY_COUNT - 1);
    QNPU_FIELD(codec, stream->ring);
    QNPU_FIELD(codec, stream->slots);
    qnpu_codec_check(codec, qnpu_ring_is_valid(stream->ring, stream->slots),
                     "the ring is not valid");
    QNPU_FIELD(codec, stream->completed);
    QNPU_FIELD(codec, stream->started);
    qnpu_codec_check(codec, stream->started - stream->completed <= 1,
                     "more than one job has started");
    QNPU_FIELD(codec, stream->job_run_ns);
    QNPU_ARRAY(codec, stream->counters);
    qnpu_codec_bytes(codec, &stream->error, sizeof(stream->error));
    QNPU_FLAG(codec, stream->error_reported);
    QNPU_FLAG(codec, stream->garbled);
    describe_hang(codec, &stream->hang);
    describe_turn(codec, stream);
    QNPU_FIELD(codec, timing->clock_ps);
    qnpu_codec_time(codec, &timing->host_start_ns);
    describe_trace_ring(codec, &timing->ring);
    describe_trace_ring(codec, &timing->next_ring);
    QNPU_FIELD(codec, timing->records);

    /* A stream that has stopped never uses the rest of its state. */
    if (stream->error.error_class) {
        return;
    }
    in_job = stream->started != stream->completed;
    qnpu_codec_memory(codec, QNPU_RECORD_SRAM, stream->sram, stream->sram_size);
    qnpu_connections_describe(codec, stream);
    if (in_job) {
        describe_job(codec, stream);
    }
    describe_cores(codec, stream, in_job);
    qnpu_peers_describe(codec, stream);
}

/* Returns the stream, which is created when loading; or NULL. */
static struct qnpu_stream *describe_origin(struct qnpu_codec *codec,
                                           unsigned id)
{
    struct qnpu_chip *chip = codec->chip;
    struct qnpu_stream *stream = chip->streams[id];
    uint64_t context = stream ? stream->context : 0;
    uint64_t sram_size = stream ? stream->sram_size : 0;

    QNPU_FIELD_UP_TO(codec, context, QNPU_MAX_CONTEXTS - 1);
    QNPU_FIELD_UP_TO(codec, sram_size,
                     chip->config.figures[QNPU_FIGURE_SRAM_SIZE]);
    qnpu_codec_check(codec, chip->contexts[context].tag,
                     "the context does not exist");
    qnpu_codec_check(codec, !(sram_size % QNPU_PAGE_SIZE),
                     "SRAM is not whole pages");
    if (codec->loading && !codec->failed &&
        qnpu_codec_charge(codec, sram_size)) {
        stream = qnpu_codec_allocated(
            codec, qnpu_stream_new(chip, id, context, sram_size));
    }
    return stream;
}

void qnpu_streams_describe(struct qnpu_codec *codec)
{
    struct qnpu_chip *chip = codec->chip;

    for (unsigned id = 0; id < chip->config.figures[QNPU_FIGURE_STREAMS];
         id++) {
        struct qnpu_stream *stream = NULL;

        if (qnpu_codec_record(codec, QNPU_RECORD_STREAM, id,
                              chip->streams[id])) {
            stream = describe_origin(codec, id);
        }
        if (stream) {
            describe_stream(codec, stream);
        }
    }
}
