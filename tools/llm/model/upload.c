/* SPDX-License-Identifier: MIT */
/*
 * Moving tensors from files to the device, which converts them.
 *
 * A guest's CPU is slow, especially on memory that it touches for the first
 * time. So it only reads the file into a few small staging buffers in turn. The
 * device copies from one while the CPU fills the next.
 */
#include "model/upload.h"

#include <fcntl.h>

#include "model/status.h"
#include "util/file.h"
#include "util/progress.h"

enum {
    SLOTS = 2,
    SLOT_SIZE = 4 << 20
};

typedef struct Slot {
    struct accel_buffer *buffer;
    void *data;
    struct accel_event *emptied; /* or NULL */
} Slot;

struct Uploader {
    Device *device;
    struct accel_stream *stream;
    bool in_guest;
    Slot slots[SLOTS];
    size_t next_slot;
    Progress progress;
    uint64_t done; /* bytes */
};

/* `argument` has the stored type, and then the weight's. */
static enum accel_status build_cast(struct accel_graph *graph,
                                    const void *argument)
{
    const enum accel_dtype *types = argument;
    accel_dim count = accel_graph_symbol(graph, "count", 1, SLOT_SIZE);
    struct accel_value *x =
        accel_graph_input(graph, "stored", types[0], 1, &count);

    return accel_graph_output(graph, "weight",
                              accel_graph_cast(graph, x, types[1]));
}

/* Queues the job that moves `count` elements from `slot` to `place`. */
static bool empty_slot(Uploader *uploader, const Slot *slot,
                       enum accel_dtype from, enum accel_dtype to,
                       struct accel_binding place, int64_t count, Error *err)
{
    const enum accel_dtype types[] = { from, to };
    g_autofree char *key = g_strdup_printf("cast %d %d", from, to);
    struct accel_binding tensors[] = { { slot->buffer, 0 }, place };
    struct accel_launch launch = {
        .struct_size = sizeof(launch),
        .tensors = tensors,
        .tensor_count = G_N_ELEMENTS(tensors),
        .symbols = &count,
        .symbol_count = 1,
    };

    if (from == to) {
        return succeeded(
            accel_stream_copy(uploader->stream, place.buffer, place.offset,
                              slot->buffer, 0,
                              (uint64_t)count * accel_dtype_size(to)),
            err);
    }
    return device_launch_cached(uploader->device, key, build_cast, types,
                                uploader->stream, &launch, err);
}

static Slot *take_slot(Uploader *uploader, Error *err)
{
    Slot *slot = &uploader->slots[uploader->next_slot++ % SLOTS];
    bool ready;

    if (slot->buffer) {
        ready = succeeded(accel_event_wait(slot->emptied, ACCEL_FOREVER), err);
        accel_event_destroy(slot->emptied);
        slot->emptied = NULL;
    } else {
        ready = succeeded(accel_buffer_create(uploader->device->handle,
                                              ACCEL_MEMORY_HOST, SLOT_SIZE,
                                              &slot->buffer),
                          err) &&
                succeeded(accel_buffer_map(slot->buffer, &slot->data), err);
    }
    return ready ? slot : NULL;
}

Uploader *uploader_create(Device *device, struct accel_stream *stream,
                          const char *label, uint64_t total)
{
    Uploader *uploader = xcalloc(1, sizeof(*uploader));

    uploader->device = device;
    uploader->stream = stream;
    uploader->in_guest = streq(accel_device_backend(device->handle), "drm");
    uploader->progress = progress_begin(label, total, NULL);
    return uploader;
}

/* The part of a shard that is still to be read, in elements. */
typedef struct Cursor {
    const Share *share;
    uint64_t elements, runs, index;
    ShareRun run;
} Cursor;

/*
 * `data` holds elements of the whole tensor, from the cursor up to `end`. Moves
 * those that belong to the shard to the front, and returns their number.
 */
static uint64_t keep_share(Cursor *cursor, char *data, uint64_t end,
                           size_t size)
{
    uint64_t first = cursor->run.start, kept = 0;

    while (cursor->index < cursor->runs && cursor->run.start < end) {
        uint64_t from = cursor->run.start - first;
        uint64_t count = MIN(cursor->run.end, end) - cursor->run.start;

        if (from != kept) {
            memmove(data + kept * size, data + from * size, count * size);
        }
        kept += count;
        cursor->run.start += count;
        if (cursor->run.start == cursor->run.end &&
            ++cursor->index < cursor->runs) {
            cursor->run =
                share_run(cursor->share, cursor->index, cursor->elements);
        }
    }
    return kept;
}

bool uploader_queue(Uploader *uploader, const Upload *upload, Error *err)
{
    const StoredTensor *tensor = upload->source.tensor;
    const Shard *shard = upload->source.shard;
    struct accel_binding place = upload->destination;
    size_t each = accel_dtype_size(tensor->dtype);
    Cursor cursor = { &upload->share, tensor->size / each,
                      share_run_count(&upload->share) };
    uint64_t last = 0;

    if (cursor.runs) {
        cursor.run = share_run(cursor.share, 0, cursor.elements);
        last = share_run(cursor.share, cursor.runs - 1, cursor.elements).end;
    }
    while (cursor.index < cursor.runs) {
        uint64_t at = cursor.run.start * each, count;
        size_t size = MIN(last * each - at, SLOT_SIZE);
        Slot *slot = take_slot(uploader, err);

        if (!slot || !file_read_at(shard->fd, shard->path, tensor->offset + at,
                                   slot->data, size, err)) {
            return false;
        }
        count = keep_share(&cursor, slot->data, (at + size) / each, each);
        if (!empty_slot(uploader, slot, tensor->dtype, upload->dtype, place,
                        (int64_t)count, err) ||
            !succeeded(accel_stream_record(uploader->stream, &slot->emptied),
                       err)) {
            return false;
        }
        if (uploader->in_guest) {
            /* The host caches the file; let the next read reuse these pages. */
            posix_fadvise(shard->fd, 0, (off_t)(tensor->offset + at + size),
                          POSIX_FADV_DONTNEED);
        }
        place.offset += count * accel_dtype_size(upload->dtype);
        progress_update(&uploader->progress, uploader->done + at + size);
    }
    uploader->done += tensor->size;
    return true;
}

void uploader_free(Uploader *uploader)
{
    progress_end(&uploader->progress);
    for (size_t i = 0; i < SLOTS; i++) {
        accel_event_destroy(uploader->slots[i].emptied);
        accel_buffer_destroy(uploader->slots[i].buffer);
    }
    free(uploader);
}

/* Reading in the files' order lets the kernel read ahead. */
static int compare_sources(const void *a, const void *b)
{
    const UploadSource *x = &((const Upload *)a)->source;
    const UploadSource *y = &((const Upload *)b)->source;

    if (x->shard != y->shard) {
        return x->shard < y->shard ? -1 : 1;
    }
    return (x->tensor->offset > y->tensor->offset) -
           (x->tensor->offset < y->tensor->offset);
}

bool upload_tensors(Upload *uploads, size_t count, Device *device,
                    struct accel_stream *stream, Error *err)
{
    Uploader *uploader;
    uint64_t total = 0;
    bool ok = true;

    qsort(uploads, count, sizeof(*uploads), compare_sources);
    for (size_t i = 0; i < count; i++) {
        total += uploads[i].source.tensor->size;
    }
    uploader = uploader_create(device, stream, "loading weights", total);
    for (size_t i = 0; ok && i < count; i++) {
        ok = uploader_queue(uploader, &uploads[i], err);
    }
    ok = ok && succeeded(accel_stream_synchronize(stream, ACCEL_FOREVER), err);
    uploader_free(uploader);
    return ok;
}
