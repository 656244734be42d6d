/* SPDX-License-Identifier: MIT */
/* Writes the intermediate values of a launch as NumPy's .npy, version 1.0. */
#include "runtime/recipe_dump.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "qnpu/mmu.h"

#include "util/error.h"
#include "util/file.h"

#define NPY_PREFIX 10
/* A multiple of 64, with room for the longest shape. */
#define NPY_HEADER 192

static int64_t size_of(const struct recipe_image *image, const uint64_t *params,
                       accel_dim dim)
{
    return dim_value(dim,
                     (const int64_t *)&params[recipe_expr_param(image, 0)]);
}

enum accel_status dump_prepare(const struct recipe_image *image,
                               struct accel_device *device, uint64_t *params,
                               struct accel_buffer **buffer)
{
    size_t first = recipe_bound_tensors(image);
    uint64_t total = 0;

    for (size_t i = first; i < image->tensors.count; i++) {
        uint64_t bytes = size_of(image, params, image->tensors.items[i].bytes);

        if (bytes >= QNPU_SRAM_BASE || total >= QNPU_SRAM_BASE) {
            return error_set(ACCEL_ERROR_NO_MEMORY,
                             "launch: the values to dump do not fit the "
                             "address space");
        }
        params[recipe_tensor_param(i)] = total;
        total += recipe_align(bytes);
    }
    TRY(accel_buffer_create(device, ACCEL_MEMORY_HBM,
                            total ? total : RECIPE_ALIGNMENT, buffer));
    for (size_t i = first; i < image->tensors.count; i++) {
        params[recipe_tensor_param(i)] += accel_buffer_address(*buffer);
    }
    return ACCEL_OK;
}

/* The compiler has widened the floats that NumPy lacks. */
static void format_header(char *header, const struct recipe_image *image,
                          const struct recipe_tensor *tensor,
                          const uint64_t *params)
{
    const char *kind = tensor->dtype == ACCEL_U8   ? "u"
                       : tensor->dtype >= ACCEL_I8 ? "i"
                                                   : "f";
    static const char prefix[NPY_PREFIX] = {
        '\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)(NPY_HEADER - NPY_PREFIX),
        0
    };
    int used = NPY_PREFIX;

    memcpy(header, prefix, sizeof(prefix));
    used += snprintf(header + used, NPY_HEADER - used,
                     "{'descr': '<%s%zu', 'fortran_order': False, 'shape': (",
                     kind, accel_dtype_size(tensor->dtype));
    for (unsigned axis = 0; axis < tensor->rank; axis++) {
        used += snprintf(header + used, NPY_HEADER - used, "%" PRId64 ",",
                         size_of(image, params, tensor->shape[axis]));
    }
    used += snprintf(header + used, NPY_HEADER - used, ")}");
    memset(header + used, ' ', NPY_HEADER - used);
    header[NPY_HEADER - 1] = '\n';
}

static enum accel_status file_name(char *path, const char *folder,
                                   const char *name)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyz0123456789"
                                "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-";

    TRY(path_format(path, "%s/%.160s.npy", folder, name));
    for (char *at = path + strlen(folder) + 1; *(at += strspn(at, plain));) {
        *at = '_';
    }
    return ACCEL_OK;
}

/* The bytes are copied first, since direct I/O cannot reach mapped HBM. */
static enum accel_status write_file(const char *path, const char *header,
                                    struct accel_buffer *buffer,
                                    uint64_t offset, size_t size)
{
    void *data = malloc(size ? size : 1);
    const struct file_part parts[] = { { header, NPY_HEADER }, { data, size } };
    enum accel_status status;

    if (!data) {
        return error_set(ACCEL_ERROR_NO_MEMORY,
                         "cannot allocate %zu bytes to write %s", size, path);
    }
    status = accel_buffer_read(buffer, offset, data, size);
    if (status == ACCEL_OK) {
        status = file_replace(path, 0666, parts, 2);
    }
    free(data);
    return status;
}

static enum accel_status write_files(const struct recipe_image *image,
                                     const uint64_t *params,
                                     struct accel_buffer *buffer,
                                     const char *folder)
{
    TRY(folder_create(folder));
    for (size_t i = recipe_bound_tensors(image); i < image->tensors.count;
         i++) {
        const struct recipe_tensor *tensor = &image->tensors.items[i];
        uint64_t offset =
            params[recipe_tensor_param(i)] - accel_buffer_address(buffer);
        char header[NPY_HEADER], path[PATH_MAX];

        format_header(header, image, tensor, params);
        TRY(file_name(path, folder, image->strings.items + tensor->name));
        TRY(write_file(path, header, buffer, offset,
                       size_of(image, params, tensor->bytes)));
    }
    return ACCEL_OK;
}

enum accel_status dump_write(const struct recipe_image *image,
                             struct accel_stream *stream,
                             const uint64_t *params,
                             struct accel_buffer *buffer, const char *folder)
{
    static atomic_uint launches;
    struct accel_event *event;
    char path[PATH_MAX];

    TRY(accel_stream_record(stream, &event));

    enum accel_status status = accel_event_wait(event, ACCEL_FOREVER);

    accel_event_destroy(event);
    /* A failed job is reported where it would be without the dump. */
    if (status != ACCEL_OK) {
        return ACCEL_OK;
    }
    TRY(path_format(path, "%s/%d-%06u", folder ? folder : dump_folder(),
                    (int)getpid(), launches++));
    return write_files(image, params, buffer, path);
}
