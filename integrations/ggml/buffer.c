/* SPDX-License-Identifier: MIT */
/* ggml's buffers, in HBM. */
#include "device.h"
#include "repack.h"

#define ALIGNMENT 256

static void free_buffer(ggml_backend_buffer_t ggml)
{
    Buffer *buffer = ggml->context;

    repack_forget(buffer, 0, ggml->size);
    buffer->device->generation++;
    accel_buffer_destroy(buffer->accel);
    free(buffer);
}

static void *get_base(ggml_backend_buffer_t ggml)
{
    const Buffer *buffer = ggml->context;

    return (void *)(uintptr_t)accel_buffer_address(buffer->accel);
}

/* Writes @size bytes at @to: copied from @from if given, or else all @byte. */
static void overwrite(Buffer *buffer, uint64_t to, size_t size,
                      const struct accel_binding *from, uint8_t byte)
{
    Device *device = buffer->device;
    struct accel_stream *stream;
    enum accel_status status;

    repack_forget(buffer, to, size);
    pthread_mutex_lock(&device->lock);
    status =
        queue_choose(&device->chores, (double)size * WORK_PER_BYTE, &stream);
    if (status == ACCEL_OK) {
        status = from
                     ? accel_stream_copy(stream, buffer->accel, to,
                                         from->buffer, from->offset, size)
                     : accel_stream_fill(stream, buffer->accel, to, size, byte);
    }
    if (!queue_finish(&device->chores, stream, status, "a write to a tensor")) {
        device->damaged = true;
    }
    pthread_mutex_unlock(&device->lock);
}

static void memset_tensor(ggml_backend_buffer_t ggml,
                          struct ggml_tensor *tensor, uint8_t byte,
                          size_t offset, size_t size)
{
    overwrite(ggml->context, binding_of(tensor).offset + offset, size, NULL,
              byte);
}

static void clear(ggml_backend_buffer_t ggml, uint8_t byte)
{
    overwrite(ggml->context, 0, ggml->size, NULL, byte);
}

static bool cpy_tensor(ggml_backend_buffer_t ggml,
                       const struct ggml_tensor *src, struct ggml_tensor *dst)
{
    if ((src->view_src ? src->view_src : src)->buffer->buft != ggml->buft) {
        return false;
    }

    struct accel_binding from = binding_of(src);

    overwrite(ggml->context, binding_of(dst).offset, ggml_nbytes(src), &from,
              0);
    return true;
}

static void set_tensor(ggml_backend_buffer_t ggml, struct ggml_tensor *tensor,
                       const void *data, size_t offset, size_t size)
{
    Buffer *buffer = ggml->context;

    offset += binding_of(tensor).offset;
    repack_forget(buffer, offset, size);
    if (accel_buffer_write(buffer->accel, offset, data, size) != ACCEL_OK) {
        GGML_LOG_ERROR("%s: cannot write tensor '%s': %s\n",
                       buffer->device->name, tensor->name, accel_last_error());
        buffer->device->damaged = true;
    }
}

static void get_tensor(ggml_backend_buffer_t ggml,
                       const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t size)
{
    struct accel_memory_info info = { .struct_size = sizeof(info) };
    const Buffer *buffer = ggml->context;

    /*
     * A lost device reads as a blank page, so check that it is still there.
     * ggml takes no status here, and its caller would use whatever it got.
     */
    if (accel_buffer_read(buffer->accel, binding_of(tensor).offset + offset,
                          data, size) != ACCEL_OK ||
        accel_device_get_memory(buffer->device->accel, &info) != ACCEL_OK) {
        GGML_ABORT("%s: cannot read tensor '%s': %s", buffer->device->name,
                   tensor->name, accel_last_error());
    }
}

static const struct ggml_backend_buffer_i buffer_interface = {
    .free_buffer = free_buffer,
    .get_base = get_base,
    .memset_tensor = memset_tensor,
    .set_tensor = set_tensor,
    .get_tensor = get_tensor,
    .cpy_tensor = cpy_tensor,
    .clear = clear,
};

static const char *get_name(ggml_backend_buffer_type_t type)
{
    const Device *device = type->context;

    return device->name;
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type,
                                          size_t size)
{
    Buffer buffer = { .device = type->context };

    if (accel_buffer_create(buffer.device->accel, ACCEL_MEMORY_HBM, size,
                            &buffer.accel) != ACCEL_OK) {
        GGML_LOG_ERROR("%s: %s\n", get_name(type), accel_last_error());
        return NULL;
    }
    return ggml_backend_buffer_init(
        type, buffer_interface, duplicate(&buffer, 1, sizeof(buffer)), size);
}

static size_t get_alignment(ggml_backend_buffer_type_t type)
{
    return ALIGNMENT;
}

const struct ggml_backend_buffer_type_i buffer_type_interface = {
    .get_name = get_name,
    .alloc_buffer = alloc_buffer,
    .get_alignment = get_alignment,
};
