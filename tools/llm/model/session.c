/* SPDX-License-Identifier: MIT */
/* A network on its chips, with its weights and its pages of KV cache. */
#include "model/session.h"

#include <errno.h>
#include <unistd.h>

#include "model/part.h"
#include "model/status.h"
#include "model/weights.h"
#include "qnpu/stream.h"

struct Session {
    const Network *network;
    const Chips *chips;
    Capacity capacity;
    Part *parts;              /* each has a full copy of the outputs */
    size_t index[ROLE_COUNT]; /* for the roles that have one tensor */
    Ids inputs[STEP_ROLES], packed;
};

static struct accel_mesh mesh_of(const Session *session, size_t rank)
{
    struct accel_mesh mesh = session->chips->mesh;

    mesh.rank = (uint32_t)rank;
    return mesh;
}

static Session *session_new(const Chips *chips, const Network *network,
                            const SessionOptions *options, Error *err)
{
    Session *session = xcalloc(1, sizeof(*session));

    session->network = network;
    session->chips = chips;
    session->capacity = options->capacity;
    session->parts = xcalloc(chips->count, sizeof(*session->parts));
    for (size_t i = 0; i < network->tensor_count; i++) {
        session->index[network->tensors[i].role] = i;
    }
    for (size_t i = 0; i < chips->count; i++) {
        struct accel_mesh mesh = mesh_of(session, i);

        if (!part_compile(&session->parts[i], &chips->devices[i], network,
                          &mesh, options->skip_passes, err)) {
            session_close(session);
            return NULL;
        }
    }
    return session;
}

static bool only_followed(struct accel_stream *stream)
{
    struct accel_fault fault = { .struct_size = sizeof(fault) };

    return accel_stream_get_fault(stream, &fault) == ACCEL_OK &&
           fault.error_class == QNPU_ERROR_PEER;
}

/* One chip's failure fails them all, so report the chip that caused it. */
static bool wait_for_all(Session *session, Error *err)
{
    bool ok = true;

    for (size_t i = 0; i < session->chips->count; i++) {
        struct accel_stream *stream = session->parts[i].stream;

        if (succeeded(accel_stream_synchronize(stream, ACCEL_FOREVER), err)) {
            continue;
        }
        ok = false;
        if (session->chips->count > 1) {
            error_prepend(err, "rank %zu", i);
        }
        if (!only_followed(stream)) {
            break;
        }
    }
    return ok;
}

static bool join_all(Session *session, uint32_t stream_flags, Error *err)
{
    uint64_t key;

    if (getentropy(&key, sizeof(key)) < 0) {
        return fail(err, "cannot get a random number: %s", strerror(errno));
    }
    for (size_t i = 0; i < session->chips->count; i++) {
        struct accel_mesh mesh = mesh_of(session, i);

        if (!part_join(&session->parts[i], &mesh, key, stream_flags, err)) {
            return false;
        }
    }
    return wait_for_all(session, err);
}

Session *session_open(const Chips *chips, const Network *network,
                      const Checkpoint *checkpoint,
                      const SessionOptions *options, Error *err)
{
    Session *session = session_new(chips, network, options, err);
    bool ok = session;

    for (size_t i = 0; ok && i < chips->count; i++) {
        ok = part_fit(&session->parts[i], &session->capacity, err);
    }
    for (size_t i = 0; ok && i < chips->count; i++) {
        Part *part = &session->parts[i];

        ok = part_allocate(part, &session->capacity, err) &&
             weights_load(checkpoint, part->network, part->bindings,
                          options->peaks, part->device, err);
    }
    if (!ok ||
        !join_all(session, options->no_sram ? ACCEL_STREAM_NO_SRAM : 0, err)) {
        session_close(session);
        return NULL;
    }
    return session;
}

Session *session_open_empty(const Chips *chips, const Network *network,
                            const SessionOptions *options, uint64_t *hbm_bytes,
                            bool *too_large, Error *err)
{
    Session *session = session_new(chips, network, options, err);

    if (!session || !join_all(session, 0, err) ||
        !part_measure(session->parts, &session->capacity, hbm_bytes, too_large,
                      err) ||
        !part_allocate(session->parts, &session->capacity, err)) {
        session_close(session);
        return NULL;
    }
    return session;
}

void session_close(Session *session)
{
    if (!session) {
        return;
    }
    for (size_t i = 0; i < session->chips->count; i++) {
        part_close(&session->parts[i]);
    }
    for (int role = 0; role < STEP_ROLES; role++) {
        ids_free(&session->inputs[role]);
    }
    ids_free(&session->packed);
    free(session->parts);
    free(session);
}

size_t session_pages(const Session *session)
{
    return session->capacity.pages;
}

static void describe_feed(Ids inputs[STEP_ROLES], const Feed *feed,
                          size_t width, Task task)
{
    const Ids *pages = feed->pages;

    for (size_t i = 0; i < feed->count; i++) {
        int32_t position = (int32_t)(feed->past + i);
        int32_t page = pages->data[position / PAGE_TOKENS];

        if (feed->count - i <= feed->rows) {
            ids_push(&inputs[ROLE_ROWS], (int32_t)inputs[ROLE_TOKENS].count);
            ids_push(&inputs[ROLE_TARGETS],
                     task == TASK_SCORE ? feed->ids[i + 1] : 0);
        }
        ids_push(&inputs[ROLE_TOKENS], feed->ids[i]);
        ids_push(&inputs[ROLE_POSITIONS], position);
        ids_push(&inputs[ROLE_SLOTS],
                 page * PAGE_TOKENS + position % PAGE_TOKENS);
    }
    ids_push(&inputs[ROLE_STARTS], (int32_t)inputs[ROLE_TOKENS].count);
    ids_push(&inputs[ROLE_LENGTHS], (int32_t)(feed->past + feed->count));
    for (size_t i = 0; i < width; i++) {
        ids_push(&inputs[ROLE_PAGE_TABLE],
                 i < pages->count ? pages->data[i] : 0);
    }
}

/* The inputs are packed for a single write, since each costs a system call. */
static void pack_inputs(Session *session)
{
    Ids *packed = &session->packed;

    packed->count = 0;
    for (int role = 0; role < STEP_ROLES; role++) {
        for (size_t i = 0; i < session->chips->count; i++) {
            session->parts[i].bindings[session->index[role]].offset =
                packed->count * sizeof(int32_t);
        }
        ids_append(packed, &session->inputs[role]);
        session->inputs[role].count = 0;
    }
}

static bool launch(const Part *part, const Ids *packed,
                   const int64_t symbols[SYMBOL_COUNT], Error *err)
{
    const struct accel_launch step = {
        .struct_size = sizeof(step),
        .tensors = part->bindings,
        .tensor_count = part->network->tensor_count,
        .symbols = symbols,
        .symbol_count = SYMBOL_COUNT,
    };

    return succeeded(accel_buffer_write(part->memory, 0, packed->data,
                                        packed->count * sizeof(int32_t)),
                     err) &&
           succeeded(accel_recipe_launch(part->recipe, part->stream, &step),
                     err);
}

bool session_step(Session *session, const Feed *feeds, size_t count, Error *err)
{
    int64_t symbols[SYMBOL_COUNT];
    Ids *inputs = session->inputs;
    size_t width = 0;

    for (size_t i = 0; i < count; i++) {
        width = MAX(width, pages_for(feeds[i].past + feeds[i].count));
    }
    ids_push(&inputs[ROLE_STARTS], 0);
    for (size_t i = 0; i < count; i++) {
        describe_feed(inputs, &feeds[i], width, session->network->options.task);
    }
    symbols[SYMBOL_TOKENS] = (int64_t)inputs[ROLE_TOKENS].count;
    symbols[SYMBOL_SEQUENCES] = (int64_t)count;
    symbols[SYMBOL_ROWS] = (int64_t)inputs[ROLE_ROWS].count;
    symbols[SYMBOL_PAGES] = (int64_t)session->capacity.pages;
    symbols[SYMBOL_WIDTH] = (int64_t)width;
    pack_inputs(session);
    for (size_t i = 0; i < session->chips->count; i++) {
        if (!launch(&session->parts[i], &session->packed, symbols, err)) {
            return false;
        }
    }
    return wait_for_all(session, err);
}

bool session_read(Session *session, TensorRole role, size_t first, size_t count,
                  void *data, Error *err)
{
    size_t index = session->index[role];
    uint64_t row = network_tensor_bytes(&session->network->tensors[index]);
    uint64_t offset = session->parts->bindings[index].offset + first * row;

    return succeeded(
        accel_buffer_read(session->parts->memory, offset, data, count * row),
        err);
}

bool session_read_peaks(Session *session, GString *peaks, Error *err)
{
    const Network *network = session->network;

    for (size_t i = 0; i < network->tensor_count; i++) {
        uint64_t size = network_tensor_bytes(&network->tensors[i]);

        if (network->tensors[i].role == ROLE_PEAKS &&
            !succeeded(accel_buffer_read(session->parts->memory,
                                         session->parts->bindings[i].offset,
                                         string_extend(peaks, size), size),
                       err)) {
            return false;
        }
    }
    return true;
}

json_t *session_counters(Session *session, Error *err)
{
    json_auto_t *counters = json_object();

    for (unsigned i = 0; accel_counter_name(i); i++) {
        const char *name = accel_counter_name(i);
        bool is_time = streq(name, "modelled_ps");
        uint64_t total = 0, value;

        for (size_t k = 0; k < session->chips->count; k++) {
            if (!succeeded(accel_stream_get_counter(session->parts[k].stream,
                                                    name, &value),
                           err)) {
                return NULL;
            }
            total = is_time ? MAX(total, value) : total + value;
        }
        json_object_set_new(counters, name, json_integer((json_int_t)total));
    }
    return json_incref(counters);
}
