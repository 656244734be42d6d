/* SPDX-License-Identifier: MIT */
/* Compiles and launches a random graph on one device. */
#include "runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "accel/inspect.h"
#include "expect.h"
#include "tally.h"

/* Around each tensor in the buffer, to catch a write outside it. */
#define MARGIN 32
#define MARGIN_BYTE 0xa5

void runner_open(struct runner *runner, struct accel_device *device,
                 struct accel_stream *stream)
{
    uint64_t largest;

    *runner = (struct runner){ device, stream };
    assert_ok(accel_device_get_figure(device, "e4m3-max", &largest));
    e4m3_largest = largest;
}

void runner_close(struct runner *runner)
{
    accel_buffer_destroy(runner->buffer);
}

static void note_tiling(const struct accel_recipe *recipe)
{
    char *text;

    sample_require(accel_recipe_to_text(recipe, &text));
    if (strstr(text, "loop")) {
        tally_feature(FEATURE_TILED);
    }
    free(text);
}

struct build runner_compile(struct runner *runner, uint64_t skipped,
                            uint64_t sram_size)
{
    char names[512] = "";
    const struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .skip_passes = names + 1,
        .sram_size = sram_size,
        .flags = ACCEL_COMPILE_NO_CACHE |
                 (sample.inexact ? 0 : ACCEL_COMPILE_EXACT) |
                 (sram_size ? ACCEL_COMPILE_LEAST_TRAFFIC : 0),
    };
    struct build build;

    for (unsigned i = 0; accel_pass_name(i); i++) {
        size_t used = strlen(names);

        if (skipped >> i & 1) {
            snprintf(names + used, sizeof(names) - used, ",%s",
                     accel_pass_name(i));
        }
    }
    snprintf(build.name, sizeof(build.name),
             "skipping %.80s with an SRAM size of %" PRIu64,
             skipped == UINT64_MAX ? "all passes"
             : skipped             ? names + 1
                                   : "no pass",
             sram_size);
    memcpy(sample.stage, build.name, sizeof(sample.stage));
    sample_require(accel_graph_compile(sample.graph, runner->device, &options,
                                       &build.recipe));
    if (sram_size && sample.seed % 16 == 1) {
        note_tiling(build.recipe);
    }
    return build;
}

/* The room for a tensor, which is more if its size depends on data. */
static size_t room_for(const struct accel_recipe *recipe, size_t index,
                       const int64_t *symbols)
{
    const struct tensor *x = sample.bindings[index].after;
    struct accel_tensor_info info = { sizeof(info) };

    sample_require(accel_recipe_get_tensor(recipe, index, symbols, &info));
    for (unsigned axis = 0; axis < info.rank; axis++) {
        if (sample.has_data_sizes ? info.shape[axis] < x->shape.n[axis]
                                  : info.shape[axis] != x->shape.n[axis]) {
            sample_fail("axis %u of tensor %zu has %" PRId64
                        " elements, not %" PRId64,
                        axis, index, info.shape[axis], x->shape.n[axis]);
        }
    }
    return info.bytes;
}

static void reserve(struct runner *runner, size_t size)
{
    void *mapping;

    if (size > runner->size) {
        accel_buffer_destroy(runner->buffer);
        runner->size = 2 * size;
        runner->buffer = new_buffer(runner->device, runner->size);
        assert_ok(accel_buffer_map(runner->buffer, &mapping));
        runner->memory = mapping;
    }
    memset(runner->memory, MARGIN_BYTE, size);
}

void compare_element(size_t binding, size_t index, const void *element)
{
    const struct tensor *x = sample.bindings[binding].after;
    real got = real_load(x->dtype, element);
    real value = x->values[index], slack = x->slack[index];

    if (slack > 0 ? distance(got, value) > slack : !is_same(got, value)) {
        sample_fail("tensor %zu, from %s, has %.21Lg at %zu, not %.21Lg "
                    "within %.3Lg",
                    binding, x->step ? x->step->op : "the host", got, index,
                    value, slack);
    }
    if (x->step) {
        tally_rerun(x, index);
    }
}

static void load(struct tensor *x, const uint8_t *data)
{
    for (size_t i = 0; i < x->count; i++) {
        x->values[i] =
            real_load(x->dtype, data + i * accel_dtype_size(x->dtype));
    }
}

static void store(const struct tensor *x, uint8_t *data)
{
    for (size_t i = 0; i < x->count; i++) {
        real_store(x->dtype, data + i * accel_dtype_size(x->dtype),
                   x->values[i]);
    }
}

/* The @first launch reads the outputs, and later ones compare them. */
static void launch(struct runner *runner, struct build build, bool first)
{
    struct accel_binding tensors[SAMPLE_TENSORS];
    size_t rooms[SAMPLE_TENSORS], size = MARGIN;
    int64_t symbols[SAMPLE_SYMBOLS];
    const struct accel_launch job = { sizeof(job), tensors,
                                      accel_recipe_tensor_count(build.recipe),
                                      symbols, sample.symbol_count };

    memcpy(sample.stage, build.name, sizeof(sample.stage));
    for (unsigned i = 0; i < sample.symbol_count; i++) {
        symbols[i] = sample.symbols[i].n;
    }
    for (size_t i = 0; i < job.tensor_count; i++) {
        size_t unit = accel_dtype_size(sample.bindings[i].after->dtype);

        tensors[i].offset = (size + unit - 1) / unit * unit;
        rooms[i] = room_for(build.recipe, i, symbols);
        size = tensors[i].offset + rooms[i] + MARGIN;
    }
    reserve(runner, size);
    for (size_t i = 0; i < job.tensor_count; i++) {
        tensors[i].buffer = runner->buffer;
        if (sample.bindings[i].before) {
            store(sample.bindings[i].before,
                  runner->memory + tensors[i].offset);
        }
    }
    sample_require(accel_recipe_launch(build.recipe, runner->stream, &job));
    sample_require(accel_stream_synchronize(runner->stream, PATIENCE));
    for (size_t i = 0; i < job.tensor_count; i++) {
        const uint8_t *data = runner->memory + tensors[i].offset;
        const struct binding *binding = &sample.bindings[i];

        for (size_t k = 0; k < MARGIN; k++) {
            if (data[rooms[i] + k] != MARGIN_BYTE ||
                *(data - 1 - k) != MARGIN_BYTE) {
                sample_fail("the margin of tensor %zu was written", i);
            }
        }
        for (size_t k = 0; !first && k < binding->after->count; k++) {
            compare_element(i, k,
                            data + k * accel_dtype_size(binding->after->dtype));
        }
        if (first && !binding->before) {
            load(binding->after, data);
        }
    }
    accel_recipe_destroy(build.recipe);
}

void runner_check_ops(struct runner *runner)
{
    for (struct step *step = sample.top.first; step; step = step->next) {
        for (unsigned i = 0; i < step->y_count; i++) {
            add_output(step->y[i]);
        }
    }
    launch(runner, runner_compile(runner, UINT64_MAX, 0), true);
    check_block(&sample.top);
}

void runner_compare(struct runner *runner, struct build build)
{
    launch(runner, build, false);
}
