/* SPDX-License-Identifier: MIT */
/* Loading matrices that the device quantises as they arrive. */
#include "model/quantizer.h"

#include <inttypes.h>

#include "model/status.h"
#include "util/progress.h"

static enum accel_status build(struct accel_graph *graph, const void *argument)
{
    static const char *const names[] = { "codes", "scales", "smoothing" };
    const QuantizerJob *job = argument;
    const StoredTensor *tensor = job->source.tensor;
    PartType row = quantized_part(job->matrix, PART_SMOOTHING);
    struct accel_value *stored, *peaks, *parts[PART_COUNT];
    enum accel_status status = ACCEL_OK;

    stored =
        accel_graph_input(graph, "stored", tensor->dtype, 2, tensor->shape);
    peaks = accel_graph_input(graph, "peaks", row.dtype, 2, row.shape);
    quantize_matrix(graph, job->matrix, stored, peaks, parts);
    for (int i = 0; status == ACCEL_OK && i < PART_COUNT; i++) {
        parts[i] = share_take(graph, &job->shares[i], parts[i]);
        status = accel_graph_output(graph, names[i], parts[i]);
    }
    return status;
}

/* Names everything that the job's recipe depends on. */
static GString *key_of(const QuantizerJob *job)
{
    GString *key = g_string_new(NULL);

    g_string_printf(key, "quantize %d %d %" PRId64 " %" PRId64 " %d",
                    job->source.tensor->dtype, job->matrix->kind,
                    job->matrix->outputs, job->matrix->inputs,
                    job->matrix->inputs_first);
    for (const Share *s = job->shares; s < job->shares + PART_COUNT; s++) {
        for (int axis = 0; axis < 2; axis++) {
            g_string_append_printf(key, " %" PRId64 ":%" PRId64 ":%" PRId64,
                                   s->repeat[axis], s->start[axis],
                                   s->count[axis]);
        }
    }
    return key;
}

/* `scratch` holds the peaks, followed by the matrix. */
static bool run_job(const QuantizerJob *job, Device *device,
                    struct accel_buffer *scratch, Uploader *uploader,
                    struct accel_stream *stream, Error *err)
{
    struct accel_binding tensors[] = {
        { scratch, job->peaks.size }, { scratch, 0 },
        job->parts[PART_CODES],       job->parts[PART_SCALES],
        job->parts[PART_SMOOTHING],
    };
    g_autoptr(GString) key = key_of(job);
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
           device_launch_cached(device, key->str, build, job, stream, &launch,
                                err) &&
           succeeded(accel_stream_synchronize(stream, ACCEL_FOREVER), err);
}

bool quantizer_run(const QuantizerJob *jobs, size_t count, Device *device,
                   struct accel_stream *stream, Error *err)
{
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
        ok = run_job(&jobs[i], device, scratch, uploader, stream, err);
    }
    uploader_free(uploader);
    accel_buffer_destroy(scratch);
    return ok;
}
