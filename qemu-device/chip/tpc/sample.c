/* SPDX-License-Identifier: MIT */
/*
 * Estimates a launch's time from a sample of its instances, or from an
 * identical earlier launch.
 */
#include "sample.h"

#include <stdlib.h>

#include "tpc.h"

#define LEAST_SAMPLES 256
#define MOST_SAMPLES 1024
#define GOLDEN_SECTION 0.6180339887498949
#define REMEMBERED 64

struct qnpu_launch_memory {
    uint64_t job;
    unsigned count;
    struct {
        uint64_t key;
        struct qnpu_tally tally;
    } launches[REMEMBERED];
};

static uint64_t gcd(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

/*
 * A golden-ratio stride spreads samples evenly over the index space. A stride
 * that is coprime with its size also visits each position of dimension 0 in
 * turn. Instances differ most along that dimension: in a short last tile, or
 * along a causal mask.
 */
uint64_t qnpu_sample_plan(const struct qnpu_launch *launch, uint64_t instances,
                          uint64_t *stride)
{
    uint64_t width = launch->grid[0];
    uint64_t samples = width > MOST_SAMPLES
                           ? MOST_SAMPLES
                           : qnpu_div_round_up(LEAST_SAMPLES, width) * width;

    if (instances <= samples) {
        *stride = 1;
        return instances;
    }
    *stride = (uint64_t)(GOLDEN_SECTION * (double)instances);
    while (gcd(instances, *stride) != 1) {
        ++*stride;
    }
    return samples;
}

static uint64_t mix(uint64_t key, const __le64 *words, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        key = (key ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
        key ^= key >> 29;
    }
    return key;
}

/*
 * Only index tensors are loaded, so the addresses of the others do not matter.
 */
static uint64_t key_of(const struct qnpu_work *work)
{
    const struct qnpu_launch *launch = (const void *)work->body;
    const __le64 image[] = { launch->image_addr, launch->image_size,
                             launch->entry, launch->tensor_count };
    uint64_t key = mix(0, image, QNPU_COUNT(image));

    key =
        mix(mix(key, launch->grid, QNPU_DIMS), launch->args, QNPU_LAUNCH_ARGS);
    for (unsigned i = 0; i < launch->tensor_count; i++) {
        const struct qnpu_tensor *tensor = &launch->tensors[i];
        const __le64 kind[] = {
            tensor->dtype,
            tensor->pad,
            qnpu_holds_indices(tensor) ? tensor->view.addr : 0,
        };

        key = mix(mix(key, kind, QNPU_COUNT(kind)), tensor->size, QNPU_DIMS);
        key = mix(key, tensor->view.stride, QNPU_DIMS);
    }
    return key;
}

/*
 * Adds the tally to the counters, less the instructions and lanes in @ran,
 * which the interpreter has already counted.
 */
static void count(struct qnpu_worker *worker, const struct qnpu_work *work,
                  const struct qnpu_tally *tally, const uint64_t *ran)
{
    const struct qnpu_launch *launch = (const void *)work->body;
    uint64_t *counters = worker->counters;

    counters[QNPU_COUNTER_TPC_INSTRUCTIONS] +=
        tally->sums[QNPU_TALLY_INSTRUCTIONS] - ran[QNPU_TALLY_INSTRUCTIONS];
    counters[QNPU_COUNTER_TPC_LANES] +=
        tally->sums[QNPU_TALLY_LANES] - ran[QNPU_TALLY_LANES];
    counters[QNPU_COUNTER_MME_OPS] += tally->sums[QNPU_TALLY_MME_OPS];
    for (unsigned i = 0; i < launch->tensor_count; i++) {
        unsigned read =
            QNPU_COUNTER_HBM_READ_BYTES +
            2 * qnpu_memory_at(&worker->mmu, launch->tensors[i].view.addr);

        counters[read] += tally->tensors[i][QNPU_TALLY_READ];
        counters[read + 1] += tally->tensors[i][QNPU_TALLY_WRITTEN];
    }
}

bool qnpu_sample_recall(struct qnpu_worker *worker, struct qnpu_stream *stream,
                        const struct qnpu_work *work)
{
    struct qnpu_tpc_state *state = qnpu_stream_tpc(stream);
    const struct qnpu_launch_memory *memory = state->launches;
    uint64_t key = key_of(work);

    if (!memory || memory->job != qnpu_job_number(stream)) {
        return false;
    }
    for (unsigned i = 0; i < qnpu_min(memory->count, REMEMBERED); i++) {
        if (memory->launches[i].key == key) {
            const uint64_t none[QNPU_TALLY_SUMS] = { 0 };

            state->tally = memory->launches[i].tally;
            count(worker, work, &state->tally, none);
            return true;
        }
    }
    return false;
}

static void scale(uint64_t *values, unsigned count, double factor)
{
    for (unsigned i = 0; i < count && factor != 1; i++) {
        values[i] = qnpu_round_sat((double)values[i] * factor);
    }
}

void qnpu_sample_finish(struct qnpu_worker *worker, struct qnpu_stream *stream,
                        const struct qnpu_work *work)
{
    struct qnpu_tpc_state *state = qnpu_stream_tpc(stream);
    double factor = (double)work->units / (double)work->launch.samples;
    struct qnpu_tally *tally = &state->tally;
    const struct qnpu_tally ran = *tally;
    struct qnpu_launch_memory *memory = state->launches;

    scale(tally->sums, QNPU_TALLY_SUMS, factor);
    for (unsigned i = 0; i < QNPU_LAUNCH_MAX_TENSORS; i++) {
        scale(tally->tensors[i], QNPU_TALLY_TRAFFIC, factor);
    }
    count(worker, work, tally, ran.sums);

    if (!memory) {
        memory = state->launches = calloc(1, sizeof(*memory));
    }
    if (!memory) {
        return;
    }
    if (memory->job != qnpu_job_number(stream)) {
        memory->job = qnpu_job_number(stream);
        memory->count = 0;
    }
    memory->launches[memory->count % REMEMBERED].key = key_of(work);
    memory->launches[memory->count++ % REMEMBERED].tally = *tally;
}
