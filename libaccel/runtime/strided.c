/* SPDX-License-Identifier: MIT */
/* Strided copies and fills. Axes past those of a DMA packet become loops. */
#include "runtime/strided.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/stream.h"

#define MAX_LOOPS (ACCEL_MAX_RANK - QNPU_DIMS)
/* A loop's two packets, and a patch for each side. */
#define LOOP_WORDS \
    (2 + WORDS_OF(struct qnpu_loop) + 2 * WORDS_OF(struct qnpu_patch))

_Static_assert(MAX_LOOPS <= QNPU_LOOP_DEPTH, "a loop for each outer axis");

struct packets {
    uint64_t words[1 + WORDS_OF(struct qnpu_copy) + MAX_LOOPS * LOOP_WORDS];
    uint32_t count;
};

static bool continues(const struct strided_axis *inner,
                      const struct strided_axis *outer)
{
    return inner->stride[DST] * inner->size == outer->stride[DST] &&
           inner->stride[SRC] * inner->size == outer->stride[SRC];
}

void strided_simplify(struct strided *copy, enum side side)
{
    struct strided_axis *axes = copy->axes;
    unsigned sorted = 0;

    for (unsigned i = 0; i < copy->rank; i++) {
        struct strided_axis axis = axes[i];
        unsigned at = sorted;

        if (axis.size == 1) {
            continue;
        }
        for (;
             at && llabs(axes[at - 1].stride[side]) > llabs(axis.stride[side]);
             at--) {
            axes[at] = axes[at - 1];
        }
        axes[at] = axis;
        sorted++;
    }
    copy->rank = 0;
    for (unsigned i = 0; i < sorted; i++) {
        if (copy->rank && continues(&axes[copy->rank - 1], &axes[i])) {
            axes[copy->rank - 1].size *= axes[i].size;
        } else {
            axes[copy->rank++] = axes[i];
        }
    }
}

uint64_t strided_make_dense(struct strided *copy, enum side side)
{
    int64_t bytes = copy->element_size;

    for (unsigned i = 0; i < copy->rank; i++) {
        copy->axes[i].stride[side] = bytes;
        bytes *= copy->axes[i].size;
    }
    return bytes;
}

uint64_t strided_span(const struct strided *copy, enum side side)
{
    uint64_t bytes = copy->element_size;

    for (unsigned i = 0; i < copy->rank; i++) {
        bytes += (copy->axes[i].size - 1) * copy->axes[i].stride[side];
    }
    return bytes;
}

/* Copies a run of @bytes for each index of the axes from @first to @end. */
static void copy_runs(const struct strided_axis *first,
                      const struct strided_axis *end, size_t bytes, char *dst,
                      const char *src)
{
    if (first == end) {
        memcpy(dst, src, bytes);
        return;
    }
    end--;
    for (int64_t i = 0; i < end->size; i++) {
        copy_runs(first, end, bytes, dst + i * end->stride[DST],
                  src + i * end->stride[SRC]);
    }
}

void strided_copy_on_cpu(struct strided copy, char *dst, const char *src)
{
    const struct strided_axis element = {
        1, { copy.element_size, copy.element_size }
    };
    bool has_runs;

    strided_simplify(&copy, DST);
    has_runs = copy.rank && continues(&element, copy.axes);
    copy_runs(copy.axes + has_runs, copy.axes + copy.rank,
              copy.element_size * (has_runs ? copy.axes[0].size : 1), dst, src);
}

static void add(struct packets *packets, const void *data, size_t size)
{
    memcpy(&packets->words[packets->count], data, size);
    packets->count += size / sizeof(uint64_t);
}

static void describe(const struct strided *copy, enum side side,
                     struct accel_binding place, __le64 *sizes,
                     struct qnpu_view *view)
{
    view->addr = accel_buffer_address(place.buffer) + place.offset;
    for (unsigned i = 0; i < QNPU_DIMS; i++) {
        sizes[i] = i < copy->rank ? copy->axes[i].size : 1;
        view->stride[i] = i < copy->rank ? copy->axes[i].stride[side] : 0;
    }
}

/* Wraps a packet in a loop for each outer axis. It has a view for each side. */
static void add_loops(struct packets *packets, const struct strided *copy,
                      struct qnpu_packet header, const void *body,
                      unsigned sides)
{
    static const size_t views[] = { offsetof(struct qnpu_copy, dst),
                                    offsetof(struct qnpu_copy, src) };
    const struct qnpu_packet loop_header =
        PACKET_HEADER(LOOP, struct qnpu_loop, 0);
    const struct qnpu_packet end = { .opcode = QNPU_OP_END_LOOP };
    const struct strided_axis *outer = copy->axes + QNPU_DIMS;
    unsigned loops = copy->rank > QNPU_DIMS ? copy->rank - QNPU_DIMS : 0;
    size_t body_size = header.body_words * sizeof(uint64_t);

    _Static_assert(offsetof(struct qnpu_fill, dst) ==
                       offsetof(struct qnpu_copy, dst),
                   "one patch serves both packets");
    header.patch_count = loops * sides;
    for (unsigned i = loops; i-- > 0;) {
        const struct qnpu_loop loop = {
            .count = outer[i].size,
            .reg = i,
            .length = i * (sizeof(loop_header) + sizeof(loop)) +
                      sizeof(header) + body_size +
                      header.patch_count * sizeof(struct qnpu_patch) +
                      (i + 1) * sizeof(end),
        };

        add(packets, &loop_header, sizeof(loop_header));
        add(packets, &loop, sizeof(loop));
    }
    add(packets, &header, sizeof(header));
    add(packets, body, body_size);
    for (unsigned i = 0; i < header.patch_count; i++) {
        const struct qnpu_patch patch = {
            .word = views[i % sides] / sizeof(uint64_t),
            .source = QNPU_SOURCE_REGISTER,
            .index = i / sides,
            .scale = outer[i / sides].stride[i % sides],
        };

        add(packets, &patch, sizeof(patch));
    }
    for (unsigned i = 0; i < loops; i++) {
        add(packets, &end, sizeof(end));
    }
}

static enum accel_status submit(struct accel_stream *stream,
                                struct queue_job *job,
                                const struct strided *copy,
                                struct qnpu_packet header, const void *body)
{
    struct packets packets = { .count = 0 };

    add_loops(&packets, copy, header, body, job->buffer_count);
    job->words = packets.words;
    job->word_count = packets.count;
    job->written_size = strided_span(copy, DST);
    return stream_submit(stream, job);
}

enum accel_status strided_copy(struct accel_stream *stream, const char *name,
                               struct strided copy, struct accel_binding dst,
                               struct accel_binding src, bool staged)
{
    struct qnpu_copy body = { .element_size = copy.element_size };
    struct queue_job job = {
        .name = name,
        .buffers = (struct accel_buffer *[]){ dst.buffer, src.buffer },
        .buffer_count = 2,
        .written_offset = dst.offset,
        .staged_bytes = staged ? accel_buffer_size(src.buffer) : 0,
    };

    strided_simplify(&copy, DST);
    describe(&copy, DST, dst, body.size, &body.dst);
    describe(&copy, SRC, src, body.size, &body.src);
    return submit(stream, &job, &copy, PACKET_HEADER(COPY, body, 0), &body);
}

enum accel_status strided_fill(struct accel_stream *stream, const char *name,
                               struct strided fill, struct accel_binding dst,
                               uint64_t pattern)
{
    struct qnpu_fill body = { .element_size = fill.element_size,
                              .pattern = pattern };
    struct queue_job job = {
        .name = name,
        .buffers = &dst.buffer,
        .buffer_count = 1,
        .written_offset = dst.offset,
    };

    strided_simplify(&fill, DST);
    describe(&fill, DST, dst, body.size, &body.dst);
    return submit(stream, &job, &fill, PACKET_HEADER(FILL, body, 0), &body);
}
