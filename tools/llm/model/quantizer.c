/* SPDX-License-Identifier: MIT */
/* Loading matrices that the device quantises as they arrive. */
#include "model/quantizer.h"

#include "model/status.h"
#include "util/progress.h"

static bool compile(const QuantizerJob *job, Device *device,
                    struct accel_recipe **recipe, Error *err)
{
    static const char *const names[] = { "codes", "scales", "smoothing" };
    const StoredTensor *tensor = job->source.tensor;
    PartType row = quantized_part(job->matrix, PART_SMOOTHING);
    struct accel_value *stored, *peaks, *parts[PART_COUNT];
    struct accel_graph *graph;
    bool ok = true;

    if (!succeeded(accel_graph_create(&graph), err)) {
        return false;
    }
    stored =
        accel_graph_input(graph, "stored", tensor->dtype, 2, tensor->shape);
    peaks = accel_graph_input(graph, "peaks", row.dtype, 2, row.shape);
    quantize_matrix(graph, job->matrix, stored, peaks, parts);
    for (int i = 0; ok && i < PART_COUNT; i++) {
        parts[i] = share_take(graph, &job->shares[i], parts[i]);
        ok = succeeded(accel_graph_output(graph, names[i], parts[i]), err);
    }
    ok = ok && device_compile(device, graph, NULL, recipe, err);
    accel_graph_destroy(graph);
    return ok;
}

static bool share_a_recipe(const QuantizerJob *a, const QuantizerJob *b)
{
    return a->source.tensor->dtype == b->source.tensor->dtype &&
           a->matrix->kind == b->matrix->kind &&
           a->matrix->outputs == b->matrix->outputs &&
           a->matrix->inputs == b->matrix->inputs &&
           a->matrix->inputs_first == b->matrix->inputs_first &&
           share_same(a->shares, b->shares, PART_COUNT);
}

/* `scratch` holds the peaks, followed by the matrix. */
static bool run_job(const QuantizerJob *job, struct accel_recipe *recipe,
                    struct accel_buffer *scratch, Uploader *uploader,
                    struct accel_stream *stream, Error *err)
{
    struct accel_binding tensors[] = {
        { scratch, job->peaks.size }, { scratch, 0 },
        job->parts[PART_CODES],       job->parts[PART_SCALES],
        job->parts[PART_SMOOTHING],
    };
    Upload upload = { job->source, tensors[0], job->source.tensor->dtype };
    struct accel_launch launch = {
        .struct_size = sizeof(launch),
        .tensors = tensors,
        .tensor_count = G_N_ELEMENTS(tensors),
    };

    return succeeded(
               accel_buffer_write(scratch, 0, job->peaks.data, job->peaks.size),
               err) &&
           uploader_queue(uploader, &upload, err) &&
           succeeded(accel_recipe_launch(recipe, stream, &launch), err) &&
           succeeded(accel_stream_synchronize(stream, ACCEL_FOREVER), err);
}

bool quantizer_run(const QuantizerJob *jobs, size_t count, Device *device,
                   struct accel_stream *stream, Error *err)
{
    /* Jobs of the same kind share a recipe, which is kept with the first. */
    g_autofree struct accel_recipe **recipes =
        xcalloc(count, sizeof(struct accel_recipe *));
    struct accel_buffer *scratch = NULL;
    uint64_t largest = 0, total = 0;
    Uploader *uploader;
    bool ok;

    for (size_t i = 0; i < count; i++) {
        uint64_t size = jobs[i].source.tensor->size;

        largest = MAX(largest, size + jobs[i].peaks.size);
        total += size;
    }
    uploader = uploader_create(device, stream, "quantising weights", total);
    ok = succeeded(accel_buffer_create(device->handle, ACCEL_MEMORY_HBM,
                                       largest, &scratch),
                   err);
    for (size_t i = 0; ok && i < count; i++) {
        size_t first = 0;

        while (!share_a_recipe(&jobs[first], &jobs[i])) {
            first++;
        }
        ok = (first < i || compile(&jobs[i], device, &recipes[i], err)) &&
             run_job(&jobs[i], recipes[first], scratch, uploader, stream, err);
    }
    uploader_free(uploader);
    accel_buffer_destroy(scratch);
    for (size_t i = 0; i < count; i++) {
        accel_recipe_destroy(recipes[i]);
    }
    return ok;
}
