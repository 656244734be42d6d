/* SPDX-License-Identifier: MIT */
/* Command buffers: packets gathered on the host, then uploaded once. */
#include "runtime/cmdbuf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/buffer.h"
#include "runtime/failure.h"
#include "util/array.h"

#define WORD sizeof(uint64_t)

struct bytes {
    char *data;
    size_t size, capacity;
};

struct packet_list {
    struct bytes bytes;
    /* The offsets of the latest packet and of each loop that is open. */
    size_t latest;
    size_t loops[QNPU_LOOP_DEPTH];
    unsigned loop_depth;
};

struct accel_cmdbuf {
    atomic_size_t refs;
    struct accel_device *device;
    struct packet_list engines[QNPU_ENGINE_COUNT];
    /* Concatenated strings. A label is its name's offset plus one. */
    struct bytes names;
    uint32_t label;
    ARRAY(struct launched_kernel) kernels;

    /* Threads may race to submit it first. Once sealed, nothing changes. */
    pthread_mutex_t seal_lock;
    atomic_bool sealed;
    struct accel_buffer *buffer;
    struct cmdbuf_image image;
};

/* Makes room for @more bytes. The total must fit a job's 32-bit size. */
static enum accel_status reserve(struct bytes *bytes, size_t more)
{
    size_t capacity = bytes->size + more;
    char *data;

    if (more > INT32_MAX - bytes->size) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "a command buffer holds at most %d bytes for each "
                         "engine",
                         INT32_MAX);
    }
    if (capacity <= bytes->capacity) {
        return ACCEL_OK;
    }
    capacity *= 2;
    data = realloc(bytes->data, capacity);
    if (!data) {
        return error_no_memory();
    }
    bytes->data = data;
    bytes->capacity = capacity;
    return ACCEL_OK;
}

static void append(struct bytes *bytes, const void *data, size_t size)
{
    if (size) {
        memcpy(bytes->data + bytes->size, data, size);
        bytes->size += size;
    }
}

static struct qnpu_packet *packet_at(struct packet_list *list, size_t offset)
{
    return (struct qnpu_packet *)(list->bytes.data + offset);
}

enum accel_status accel_cmdbuf_create(struct accel_device *device,
                                      struct accel_cmdbuf **cmdbuf)
{
    REQUIRE(cmdbuf);
    *cmdbuf = NULL;
    REQUIRE(device);
    TRY(device_enter(device));
    *cmdbuf = calloc(1, sizeof(**cmdbuf));
    if (!*cmdbuf) {
        return error_no_memory();
    }
    (*cmdbuf)->refs = 1;
    (*cmdbuf)->device = device_get(device);
    pthread_mutex_init(&(*cmdbuf)->seal_lock, NULL);
    return ACCEL_OK;
}

static void free_packets(struct accel_cmdbuf *cmdbuf)
{
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        free(cmdbuf->engines[engine].bytes.data);
        cmdbuf->engines[engine].bytes = (struct bytes){ 0 };
    }
}

struct accel_cmdbuf *cmdbuf_get(struct accel_cmdbuf *cmdbuf)
{
    ref_get(&cmdbuf->refs);
    return cmdbuf;
}

void cmdbuf_put(struct accel_cmdbuf *cmdbuf)
{
    if (cmdbuf && ref_put(&cmdbuf->refs)) {
        free_packets(cmdbuf);
        free(cmdbuf->names.data);
        for (size_t i = 0; i < cmdbuf->kernels.count; i++) {
            accel_kernel_destroy(cmdbuf->kernels.items[i].kernel);
        }
        free(cmdbuf->kernels.items);
        buffer_put(cmdbuf->buffer);
        device_put(cmdbuf->device);
        pthread_mutex_destroy(&cmdbuf->seal_lock);
        free(cmdbuf);
    }
}

void accel_cmdbuf_destroy(struct accel_cmdbuf *cmdbuf)
{
    if (cmdbuf && !device_is_inherited(cmdbuf->device)) {
        cmdbuf_put(cmdbuf);
    }
}

static enum accel_status check_open(const struct accel_cmdbuf *cmdbuf)
{
    if (!cmdbuf) {
        return error_set(ACCEL_ERROR_INVALID, "the command buffer is NULL");
    }
    if (cmdbuf->sealed) {
        return error_set(ACCEL_ERROR_INVALID,
                         "a command buffer cannot change once it has been "
                         "submitted");
    }
    return ACCEL_OK;
}

static enum accel_status check_engine(const struct accel_cmdbuf *cmdbuf,
                                      enum qnpu_engine engine)
{
    TRY(check_open(cmdbuf));
    if ((unsigned)engine >= QNPU_ENGINE_COUNT) {
        return error_set(ACCEL_ERROR_INVALID, "there is no engine %d",
                         (int)engine);
    }
    return ACCEL_OK;
}

const char *cmdbuf_label_name(const struct accel_cmdbuf *cmdbuf, uint32_t label)
{
    if (label == 0 || label > cmdbuf->names.size) {
        return NULL;
    }
    return cmdbuf->names.data + label - 1;
}

enum accel_status accel_cmdbuf_label(struct accel_cmdbuf *cmdbuf,
                                     const char *name)
{
    TRY(check_open(cmdbuf));
    if (!name) {
        cmdbuf->label = 0;
        return ACCEL_OK;
    }
    TRY(reserve(&cmdbuf->names, strlen(name) + 1));
    cmdbuf->label = cmdbuf->names.size + 1;
    append(&cmdbuf->names, name, strlen(name) + 1);
    return ACCEL_OK;
}

enum accel_status accel_cmdbuf_set_kernel(struct accel_cmdbuf *cmdbuf,
                                          const struct accel_kernel *kernel)
{
    TRY(check_open(cmdbuf));
    REQUIRE(kernel);
    if (cmdbuf->engines[QNPU_ENGINE_TPC].bytes.size == 0) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the TPC has no packet to give a kernel");
    }
    return cmdbuf_add_kernel(cmdbuf, cmdbuf->engines[QNPU_ENGINE_TPC].latest,
                             kernel->data, kernel->size);
}

enum accel_status cmdbuf_add_kernel(struct accel_cmdbuf *cmdbuf, size_t packet,
                                    const void *file, size_t size)
{
    struct launched_kernel launched = { .packet = packet };
    enum accel_status status;

    TRY(accel_kernel_load_memory(file, size, &launched.kernel));
    status = array_push(&cmdbuf->kernels, &launched);
    if (status != ACCEL_OK) {
        accel_kernel_destroy(launched.kernel);
    }
    return status;
}

struct source_line cmdbuf_find_line(const struct accel_cmdbuf *cmdbuf,
                                    uint64_t packet, uint64_t pc)
{
    for (uint32_t i = 0; i < cmdbuf->image.count; i++) {
        if (cmdbuf->image.commands[i].engine == QNPU_ENGINE_TPC) {
            packet -= cmdbuf->image.commands[i].va;
        }
    }
    for (size_t i = 0; i < cmdbuf->kernels.count; i++) {
        if (cmdbuf->kernels.items[i].packet == packet) {
            return kernel_find_line(cmdbuf->kernels.items[i].kernel, pc);
        }
    }
    return (struct source_line){ 0 };
}

struct packet_identity cmdbuf_identify(const struct accel_cmdbuf *cmdbuf,
                                       uint64_t address)
{
    for (uint32_t i = 0; i < cmdbuf->image.count; i++) {
        const struct drm_qnpu_commands *commands = &cmdbuf->image.commands[i];
        struct qnpu_packet header;

        if (address - commands->va < commands->size &&
            accel_buffer_read(cmdbuf->buffer,
                              address - cmdbuf->buffer->va.start, &header,
                              sizeof(header)) == ACCEL_OK) {
            return (struct packet_identity){ commands->engine, header.opcode,
                                             cmdbuf_label_name(cmdbuf,
                                                               header.label) };
        }
    }
    return (struct packet_identity){ .engine = QNPU_ENGINE_NONE };
}

enum accel_status accel_cmdbuf_emit(struct accel_cmdbuf *cmdbuf,
                                    enum qnpu_engine engine,
                                    enum qnpu_opcode opcode, const void *body,
                                    size_t size)
{
    struct qnpu_packet header = { .opcode = opcode, .body_words = size / WORD };
    struct packet_list *list;

    TRY(check_engine(cmdbuf, engine));
    if (size) {
        REQUIRE(body);
    }
    if (header.opcode != opcode) {
        return error_set(ACCEL_ERROR_INVALID, "opcode %#x is not one byte",
                         (unsigned)opcode);
    }
    if (size % WORD || size / WORD > QNPU_PACKET_MAX_BODY_WORDS) {
        return error_set(ACCEL_ERROR_INVALID,
                         "a packet's body is a multiple of %zu bytes up to "
                         "%zu, not %zu",
                         WORD, QNPU_PACKET_MAX_BODY_WORDS * WORD, size);
    }

    list = &cmdbuf->engines[engine];
    TRY(reserve(&list->bytes, sizeof(header) + size));
    header.label = cmdbuf->label;
    list->latest = list->bytes.size;
    append(&list->bytes, &header, sizeof(header));
    append(&list->bytes, body, size);
    return ACCEL_OK;
}

static enum accel_status check_source(enum qnpu_patch_source source,
                                      uint32_t index)
{
    bool param = source == QNPU_SOURCE_PARAM;
    uint32_t count = param ? QNPU_JOB_MAX_PARAMS : QNPU_QUEUE_REGISTERS;

    if (!param && source != QNPU_SOURCE_REGISTER) {
        return error_set(ACCEL_ERROR_INVALID, "there is no patch source %d",
                         (int)source);
    }
    if (index >= count) {
        return error_set(ACCEL_ERROR_INVALID,
                         "there is no %s %" PRIu32 ": the last is %" PRIu32,
                         param ? "parameter" : "register", index, count - 1);
    }
    return ACCEL_OK;
}

enum accel_status accel_cmdbuf_patch(struct accel_cmdbuf *cmdbuf,
                                     enum qnpu_engine engine, size_t offset,
                                     enum qnpu_patch_source source,
                                     uint32_t index, int64_t scale)
{
    struct qnpu_patch patch = { offset / WORD, source, index, scale };
    const struct qnpu_packet *packet;
    struct packet_list *list;

    TRY(check_engine(cmdbuf, engine));
    TRY(check_source(source, index));
    list = &cmdbuf->engines[engine];
    if (list->bytes.size == 0) {
        return error_set(ACCEL_ERROR_INVALID,
                         "engine %s has no packet to patch",
                         engine_name(engine));
    }
    packet = packet_at(list, list->latest);
    if (offset % WORD || offset / WORD >= packet->body_words) {
        return error_set(ACCEL_ERROR_INVALID,
                         "offset %zu is not that of a 64-bit field in a body "
                         "of %zu bytes",
                         offset, packet->body_words * WORD);
    }
    if (packet->patch_count == UINT8_MAX) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "a packet takes at most %d patches", UINT8_MAX);
    }

    TRY(reserve(&list->bytes, sizeof(patch)));
    append(&list->bytes, &patch, sizeof(patch));
    packet_at(list, list->latest)->patch_count++;
    return ACCEL_OK;
}

static enum accel_status emit_sync(struct accel_cmdbuf *cmdbuf,
                                   enum qnpu_engine engine,
                                   enum qnpu_opcode opcode, unsigned object,
                                   uint64_t value)
{
    struct qnpu_sync body = { object, value };

    if (object >= QNPU_SYNC_OBJECTS) {
        return error_set(ACCEL_ERROR_INVALID,
                         "there is no sync object %u: the last is %d", object,
                         QNPU_SYNC_OBJECTS - 1);
    }
    return accel_cmdbuf_emit(cmdbuf, engine, opcode, &body, sizeof(body));
}

enum accel_status accel_cmdbuf_wait(struct accel_cmdbuf *cmdbuf,
                                    enum qnpu_engine engine, unsigned object,
                                    uint64_t value)
{
    return emit_sync(cmdbuf, engine, QNPU_OP_WAIT, object, value);
}

enum accel_status accel_cmdbuf_signal(struct accel_cmdbuf *cmdbuf,
                                      enum qnpu_engine engine, unsigned object,
                                      uint64_t value)
{
    return emit_sync(cmdbuf, engine, QNPU_OP_SIGNAL, object, value);
}

enum accel_status accel_cmdbuf_begin_loop(struct accel_cmdbuf *cmdbuf,
                                          enum qnpu_engine engine, unsigned reg,
                                          uint64_t count)
{
    struct qnpu_loop body = { .count = count, .reg = reg };
    struct packet_list *list;

    TRY(check_engine(cmdbuf, engine));
    TRY(check_source(QNPU_SOURCE_REGISTER, reg));
    list = &cmdbuf->engines[engine];
    if (list->loop_depth == QNPU_LOOP_DEPTH) {
        return error_set(ACCEL_ERROR_UNSUPPORTED, "loops nest at most %d deep",
                         QNPU_LOOP_DEPTH);
    }
    TRY(accel_cmdbuf_emit(cmdbuf, engine, QNPU_OP_LOOP, &body, sizeof(body)));
    list->loops[list->loop_depth++] = list->latest;
    return ACCEL_OK;
}

enum accel_status accel_cmdbuf_end_loop(struct accel_cmdbuf *cmdbuf,
                                        enum qnpu_engine engine)
{
    struct packet_list *list;
    struct qnpu_packet *packet;
    struct qnpu_loop *loop;
    char *first;

    TRY(check_engine(cmdbuf, engine));
    list = &cmdbuf->engines[engine];
    if (list->loop_depth == 0) {
        return error_set(ACCEL_ERROR_INVALID, "engine %s has no loop to end",
                         engine_name(engine));
    }
    TRY(accel_cmdbuf_emit(cmdbuf, engine, QNPU_OP_END_LOOP, NULL, 0));

    packet = packet_at(list, list->loops[--list->loop_depth]);
    loop = (struct qnpu_loop *)(packet + 1);
    first =
        (char *)(loop + 1) + packet->patch_count * sizeof(struct qnpu_patch);
    loop->length = list->bytes.data + list->bytes.size - first;
    return ACCEL_OK;
}

static enum accel_status upload(struct accel_cmdbuf *cmdbuf)
{
    struct cmdbuf_image image = { 0 };
    struct bytes all = { 0 };
    enum accel_status status;
    uint64_t total = 0;

    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        if (cmdbuf->engines[engine].loop_depth) {
            return error_set(ACCEL_ERROR_INVALID,
                             "engine %s has a loop that was never ended",
                             engine_name(engine));
        }
        total += cmdbuf->engines[engine].bytes.size;
    }
    all.data = total < SIZE_MAX ? malloc(total + 1) : NULL;
    if (!all.data) {
        return error_no_memory();
    }
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        const struct bytes *bytes = &cmdbuf->engines[engine].bytes;

        if (bytes->size) {
            image.commands[image.count++] =
                (struct drm_qnpu_commands){ engine, bytes->size, all.size };
            append(&all, bytes->data, bytes->size);
        }
    }
    status = buffer_create_constant(cmdbuf->device, all.data, all.size,
                                    &cmdbuf->buffer);
    free(all.data);
    TRY(status);

    for (uint32_t i = 0; i < image.count; i++) {
        image.commands[i].va += cmdbuf->buffer->va.start;
    }
    free_packets(cmdbuf);
    cmdbuf->image = image;
    cmdbuf->sealed = true;
    return ACCEL_OK;
}

enum accel_status cmdbuf_seal(struct accel_cmdbuf *cmdbuf,
                              const struct accel_device *device,
                              const struct cmdbuf_image **image)
{
    enum accel_status status = ACCEL_OK;

    TRY(device_owns(device, cmdbuf->device, "command buffer"));
    if (!cmdbuf->sealed) {
        pthread_mutex_lock(&cmdbuf->seal_lock);
        if (!cmdbuf->sealed) {
            status = upload(cmdbuf);
        }
        pthread_mutex_unlock(&cmdbuf->seal_lock);
    }
    *image = &cmdbuf->image;
    return status;
}

struct cmdbuf_parts cmdbuf_parts(const struct accel_cmdbuf *cmdbuf)
{
    return (struct cmdbuf_parts){ cmdbuf->buffer, cmdbuf->names.data,
                                  cmdbuf->names.size, cmdbuf->kernels.items,
                                  cmdbuf->kernels.count };
}

enum accel_status cmdbuf_restore(struct accel_buffer *buffer,
                                 const struct cmdbuf_image *image,
                                 const char *names, size_t names_size,
                                 struct accel_cmdbuf **cmdbuf)
{
    TRY(accel_cmdbuf_create(buffer->device, cmdbuf));
    TRY(reserve(&(*cmdbuf)->names, names_size));
    append(&(*cmdbuf)->names, names, names_size);
    (*cmdbuf)->buffer = buffer_get(buffer);
    (*cmdbuf)->image = *image;
    (*cmdbuf)->sealed = true;
    return ACCEL_OK;
}
