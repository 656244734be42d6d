/* SPDX-License-Identifier: MIT */
/* Copies of quantised weights in the MME's form. */
#include "repack.h"

#include <search.h>

#include "blocks.h"

#define ALIGNMENT 256
#define MAX_ROWS (INT64_C(1) << 30)
#define MAX_BLOCKS (INT64_C(1) << 22) /* in a row */

/* Overlapping ranges compare equal. No two ranges in a tree overlap. */
static int compare(const void *left, const void *right)
{
    const Repacked *a = left, *b = right;

    return (a->offset >= b->offset + b->size) -
           (b->offset >= a->offset + a->size);
}

static Repacked *search(Buffer *buffer, const Repacked *range)
{
    Repacked **found = tfind(range, &buffer->repacked, compare);

    return found ? *found : NULL;
}

static void forget(Buffer *buffer, const Repacked *range)
{
    for (Repacked *old; range->size && (old = search(buffer, range));) {
        tdelete(old, &buffer->repacked, compare);
        accel_buffer_destroy(old->parts[PART_CODES].buffer);
        free(old);
        buffer->device->generation++;
    }
}

void repack_forget(Buffer *buffer, uint64_t offset, uint64_t size)
{
    pthread_mutex_lock(&buffer->device->lock);
    forget(buffer, &(Repacked){ offset, size });
    pthread_mutex_unlock(&buffer->device->lock);
}

typedef struct Repacker {
    struct accel_device *device;
    const Repacked *example;
} Repacker;

/* One recipe serves every size. */
static enum accel_status compile(void *opaque, struct accel_recipe **recipe)
{
    static const char *const names[] = { "codes", "scales", "offsets" };
    const Repacker *repacker = opaque;
    const Format *format = repacker->example->format;
    bool transposed = repacker->example->transposed;
    enum accel_status status = ACCEL_OK;
    struct accel_graph *graph;

    TRY(accel_graph_create(&graph));

    accel_dim rows = accel_graph_symbol(graph, "rows", 0, MAX_ROWS);
    accel_dim blocks = accel_graph_symbol(graph, "blocks", 0, MAX_BLOCKS);
    const accel_dim ne[] = { accel_dim_mul(graph, blocks, format->weights),
                             rows, 1, 1 };
    const accel_dim shape[] = { rows,
                                accel_dim_mul(graph, blocks, format->bytes) };
    struct accel_value *bytes =
        accel_graph_input(graph, "blocks", ACCEL_U8, COUNT(shape), shape);

    accel_graph_set_scope(graph, "repack");
    for (Part part = 0; !status && part < format_parts(format); part++) {
        struct accel_value *x =
            blocks_unpack(graph, format, part, bytes, ne, true);

        status = accel_graph_output(
            graph, names[part],
            transposed ? accel_graph_transpose(graph, x, 2, 3) : x);
    }
    if (status == ACCEL_OK) {
        status = accel_graph_compile(graph, repacker->device, NULL, recipe);
    }
    accel_graph_destroy(graph);
    return status;
}

static enum accel_status start(const Buffer *buffer, const Repacked *repacked,
                               struct accel_stream **stream)
{
    const Format *format = repacked->format;
    Device *device = buffer->device;
    const char key[] = { 'r', (char)format_number(format),
                         repacked->transposed };
    Repacker repacker = { device->accel, repacked };
    struct accel_recipe *recipe;
    enum accel_status status;
    int64_t blocks = repacked->size / format->bytes;
    const int64_t sizes[] = { repacked->rows, blocks / repacked->rows };
    const struct accel_binding tensors[] = {
        { buffer->accel, repacked->offset },
        repacked->parts[PART_CODES],
        repacked->parts[PART_SCALES],
        repacked->parts[PART_OFFSETS],
    };
    const struct accel_launch launch = { sizeof(launch), tensors,
                                         1 + format_parts(format), sizes,
                                         COUNT(sizes) };

    TRY(queue_choose(&device->chores,
                     (double)blocks * format->weights * WORK_PER_CONVERSION,
                     stream));
    TRY(accel_cache_get(device->accel, key, sizeof(key), compile, &repacker,
                        &recipe));
    status = accel_recipe_launch(recipe, *stream, &launch);
    accel_recipe_destroy(recipe);
    return status;
}

static bool make_room(Buffer *buffer, Repacked *repacked)
{
    const Format *format = repacked->format;
    struct accel_buffer *room;
    uint64_t size = 0;

    for (Part part = 0; part < format_parts(format); part++) {
        repacked->parts[part].offset = GGML_PAD(size, ALIGNMENT);
        size = repacked->parts[part].offset +
               repacked->size / format->bytes * part_length(format, part) *
                   accel_dtype_size(part_dtype(format, part));
    }
    if (accel_buffer_create(buffer->device->accel, ACCEL_MEMORY_HBM, size,
                            &room) != ACCEL_OK) {
        GGML_LOG_WARN("%s: some weights will be repacked at each use, which is "
                      "slow: %s\n",
                      buffer->device->name, accel_last_error());
        buffer->repacking_failed = true;
        return false;
    }
    for (Part part = 0; part < PART_VALUES; part++) {
        repacked->parts[part].buffer = room;
    }
    return true;
}

static bool find(Buffer *buffer, Repacked wanted, const Repacked **repacked)
{
    const Repacked *old = search(buffer, &wanted);
    struct accel_stream *stream;

    if (old && old->offset == wanted.offset && old->size == wanted.size &&
        old->format == wanted.format && old->rows == wanted.rows &&
        old->transposed == wanted.transposed) {
        *repacked = old;
        return true;
    }
    /* An overlapping one may be in use by the graph that is asking. */
    if (old || buffer->repacking_failed || !make_room(buffer, &wanted)) {
        return true;
    }

    enum accel_status status = start(buffer, &wanted, &stream);

    if (!queue_finish(&buffer->device->chores, stream, status,
                      "the repacking of weights")) {
        accel_buffer_destroy(wanted.parts[PART_CODES].buffer);
        return false;
    }
    *repacked = duplicate(&wanted, 1, sizeof(wanted));
    GGML_ASSERT(tsearch(*repacked, &buffer->repacked, compare));
    return true;
}

bool repack_find(const struct ggml_tensor *tensor, const Repacked **repacked)
{
    const Format *format = format_of(tensor->type);

    *repacked = NULL;
    if (!format || tensor->view_src || !ggml_is_contiguous(tensor) ||
        ggml_is_empty(tensor) ||
        tensor->buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS) {
        return true;
    }

    Buffer *buffer = buffer_of(tensor);
    Repacked wanted = { binding_of(tensor).offset, ggml_nbytes(tensor), format,
                        ggml_nrows(tensor),
                        ggml_is_matrix(tensor) && !format_has_nibbles(format) };

    pthread_mutex_lock(&buffer->device->lock);

    bool ok = find(buffer, wanted, repacked);

    pthread_mutex_unlock(&buffer->device->lock);
    return ok;
}
