/* SPDX-License-Identifier: MIT */
/* accel-bench copy: the rate of the DMA engine. */
#include <inttypes.h>
#include <stdlib.h>

#include "bench.h"

#define SAMPLES 1024

typedef struct Copy {
    const Session *session;
    struct accel_buffer *dst, *src;
} Copy;

static void run_copies(void *context, uint64_t repeats)
{
    const Copy *copy = context;
    struct accel_stream *stream = copy->session->stream;

    for (uint64_t i = 0; i < repeats; i++) {
        check(accel_stream_copy(stream, copy->dst, 0, copy->src, 0,
                                accel_buffer_size(copy->src)));
    }
    check(accel_stream_synchronize(stream, ACCEL_FOREVER));
}

/* Checks an evenly spaced sample of the bytes. */
static void check_copy(struct accel_buffer *dst)
{
    int8_t *period = period_new(ACCEL_I8, SIDE_A);
    uint64_t last = accel_buffer_size(dst) - 1;
    void *data;

    check(accel_buffer_map(dst, &data));
    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint64_t at = last * i / (SAMPLES - 1);
        const int8_t *got = (const int8_t *)data + at;

        if (*got != period[at % PERIOD]) {
            fail("wrong result: byte %" PRIu64 " is %d, not %d", at, *got,
                 period[at % PERIOD]);
        }
    }
    free(period);
}

static struct accel_buffer *buffer_in(const Session *session, bool host,
                                      uint64_t size)
{
    return session_buffer(session, host ? ACCEL_MEMORY_HOST : ACCEL_MEMORY_HBM,
                          size);
}

static void run(const Options *options)
{
    Session session = session_open(options, STREAM_USER);
    Direction way = options->direction;
    Copy copy = { &session,
                  buffer_in(&session, way == DIRECTION_D2H, options->size),
                  buffer_in(&session, way == DIRECTION_H2D, options->size) };
    Timing timing;
    json_t *facts;

    check(accel_stream_fill(session.stream, copy.dst, 0, options->size, 0x7f));
    session_fill(&session, copy.src, ACCEL_I8, SIDE_A);
    timing = measure(run_copies, &copy, options->rounds, ROUND_SECONDS);
    check_copy(copy.dst);
    accel_buffer_destroy(copy.dst);
    accel_buffer_destroy(copy.src);

    facts = json_pack("{ss sI si}", "direction", direction_names[way], "bytes",
                      (json_int_t)options->size, "checked", SAMPLES);
    session_close(&session, facts);
    report(options, "copy", facts, timing, UNIT_GB_S, (double)options->size);
}

const Command copy_command = {
    BENCH_COMMAND("copy", "the rate of a copy by the DMA engine"),
    .cli.example = "accel-bench copy --direction h2d --size 64M",
    .cli.options =
        CLI_LIST("size=256M", "direction=d2d", "device=0", "rounds=7", "json"),
    .run = run,
};
