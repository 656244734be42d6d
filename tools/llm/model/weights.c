/* SPDX-License-Identifier: MIT */
/* Matching a network's weights with a checkpoint, and loading them. */
#include "model/weights.h"

#include "model/files.h"
#include "model/quantizer.h"
#include "util/file.h"

enum {
    COMPARE_STEP = 1 << 20
};

/* A checkpoint may leave out the prefix, and may keep either of a tied pair. */
static const StoredTensor *find(const Checkpoint *checkpoint,
                                const Layout *layout, const char *name,
                                bool tied, const Shard **shard)
{
    const StoredTensor *found = checkpoint_find(checkpoint, name, shard);

    if (!found && span_starts_with(span_of(name), span_of(layout->prefix))) {
        found =
            checkpoint_find(checkpoint, name + strlen(layout->prefix), shard);
    }
    if (!found && tied) {
        found = checkpoint_find(checkpoint, HEAD_MODULE ".weight", shard);
    }
    return found;
}

static const StoredTensor *find_embedding(const Checkpoint *checkpoint,
                                          const ModelConfig *config,
                                          const Shard **shard)
{
    const Layout *layout = config->layout;
    g_autofree char *name =
        g_strdup_printf("%s%s.weight", layout->prefix, layout->embedding);

    return find(checkpoint, layout, name, config->tied, shard);
}

static bool read_step(const UploadSource *source, uint64_t at, char *data,
                      size_t size, Error *err)
{
    return file_read_at(source->shard->fd, source->shard->path,
                        source->tensor->offset + at, data, size, err);
}

bool weights_detect_tied_head(const Checkpoint *checkpoint, ModelConfig *config,
                              Error *err)
{
    g_autofree char *data = xcalloc(2, COMPARE_STEP);
    UploadSource embedding, head;

    embedding.tensor = find_embedding(checkpoint, config, &embedding.shard);
    head.tensor =
        checkpoint_find(checkpoint, HEAD_MODULE ".weight", &head.shard);
    if (!config->tied || !head.tensor || head.tensor == embedding.tensor) {
        return true;
    }
    config->tied = head.tensor->dtype == embedding.tensor->dtype &&
                   head.tensor->size == embedding.tensor->size;
    for (uint64_t at = 0; config->tied && at < head.tensor->size;
         at += COMPARE_STEP) {
        size_t size = MIN(head.tensor->size - at, COMPARE_STEP);

        if (!read_step(&embedding, at, data, size, err) ||
            !read_step(&head, at, data + size, size, err)) {
            return false;
        }
        config->tied = memcmp(data, data + size, size) == 0;
    }
    return true;
}

enum accel_dtype weights_stored_dtype(const Checkpoint *checkpoint,
                                      const ModelConfig *config)
{
    const Shard *shard;
    const StoredTensor *stored = find_embedding(checkpoint, config, &shard);

    return stored && stored->dtype ? stored->dtype : ACCEL_F32;
}

static char *shape_text(unsigned rank, const int64_t *shape)
{
    json_auto_t *list = json_array();

    for (unsigned i = 0; i < rank; i++) {
        json_array_append_new(list, json_integer(shape[i]));
    }
    return json_dumps(list, 0);
}

static bool match(const Checkpoint *checkpoint, const Network *network,
                  const NetworkTensor *wanted, UploadSource *source, Error *err)
{
    const StoredTensor *stored =
        find(checkpoint, network->config.layout, wanted->name, wanted->tied,
             &source->shard);

    if (!stored) {
        return fail(err,
                    "the weights have no tensor \"%s\", which " CONFIG_FILE
                    " calls for",
                    wanted->name);
    }
    if (!stored->dtype) {
        return fail(err,
                    "%s: tensor \"%s\" has the type %s; only F32, BF16 and "
                    "F16 are supported",
                    source->shard->path, stored->name, stored->type_name);
    }
    if (stored->rank != wanted->rank ||
        memcmp(stored->shape, wanted->shape, wanted->rank * sizeof(int64_t)) !=
            0) {
        g_autofree char *has = shape_text(stored->rank, stored->shape);
        g_autofree char *needs = shape_text(wanted->rank, wanted->shape);

        return fail(err,
                    "%s: tensor \"%s\" has the shape %s, but " CONFIG_FILE
                    " calls for %s",
                    source->shard->path, stored->name, has, needs);
    }
    source->tensor = stored;
    return true;
}

bool weights_check(const Checkpoint *checkpoint, const Network *network,
                   Error *err)
{
    for (size_t i = 0; i < network->tensor_count; i++) {
        const NetworkTensor *tensor = &network->tensors[i];
        UploadSource source;

        if (tensor->role == ROLE_WEIGHT &&
            !match(checkpoint, network, tensor, &source, err)) {
            return false;
        }
    }
    return true;
}

/* The tensor of the checkpoint from which `codes` are made. */
static NetworkTensor source_of(const NetworkTensor *codes)
{
    const QuantizedMatrix *matrix = &codes->matrix;
    NetworkTensor source = *codes;

    source.shape[matrix->inputs_first] = matrix->outputs;
    source.shape[!matrix->inputs_first] = matrix->inputs;
    return source;
}

static NetworkTensor whole_of(const NetworkTensor *tensor)
{
    NetworkTensor whole = *tensor;

    memcpy(whole.shape, tensor->share.size,
           tensor->share.rank * sizeof(*whole.shape));
    return whole;
}

bool weights_load(const Checkpoint *checkpoint, const Network *network,
                  const struct accel_binding *bindings, Span peaks,
                  Device *device, Error *err)
{
    g_autofree Upload *uploads =
        xcalloc(network->tensor_count, sizeof(*uploads));
    g_autofree QuantizerJob *jobs =
        xcalloc(network->tensor_count, sizeof(*jobs));
    size_t upload_count = 0, job_count = 0, used = 0;
    /* A separate stream, whose scratch memory is freed when it is destroyed. */
    struct accel_stream *stream = NULL;
    bool ok = true;

    for (size_t i = 0; ok && i < network->tensor_count; i++) {
        const NetworkTensor *tensor = &network->tensors[i];

        if (tensor->role == ROLE_WEIGHT) {
            Upload *upload = &uploads[upload_count++];
            NetworkTensor source = whole_of(tensor);

            upload->destination = bindings[i];
            upload->dtype = tensor->dtype;
            upload->share = tensor->share;
            ok = match(checkpoint, network, &source, &upload->source, err);
        } else if (tensor->role == ROLE_CODES) {
            NetworkTensor source = source_of(tensor);
            QuantizerJob *job = &jobs[job_count++];
            size_t size = (size_t)tensor->matrix.inputs * sizeof(float);

            job->matrix = &tensor->matrix;
            for (int part = 0; part < PART_COUNT; part++) {
                job->shares[part] = tensor[part].share;
            }
            job->parts = &bindings[i];
            job->peaks = span_slice(peaks, used, used + size);
            used += size;
            ok = match(checkpoint, network, &source, &job->source, err);
        }
    }
    ok = ok && device_create_stream(device, 0, &stream, err) &&
         upload_tensors(uploads, upload_count, device, stream, err) &&
         (!job_count || quantizer_run(jobs, job_count, device, stream, err));
    accel_stream_destroy(stream);
    return ok;
}
