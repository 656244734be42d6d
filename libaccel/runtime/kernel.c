/* SPDX-License-Identifier: MIT */
/* Reads the files that accel-cc writes. */
#include "runtime/kernel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "qnpu/tpc.h"

#include "util/error.h"
#include "util/file.h"

bool kernel_has_magic(const void *data, size_t room)
{
    size_t size = sizeof(TPC_FILE_MAGIC) - 1;

    return room >= size && memcmp(data, TPC_FILE_MAGIC, size) == 0;
}

static struct tpc_file_line line_at(const struct accel_kernel *kernel,
                                    size_t index)
{
    struct tpc_file_line line;

    memcpy(&line,
           kernel->data + kernel->header.image_size + index * sizeof(line),
           sizeof(line));
    return line;
}

static const char *kernel_strings(const struct accel_kernel *kernel)
{
    return (const char *)kernel->data + kernel->size -
           kernel->header.strings_size;
}

static bool is_well_formed(const struct accel_kernel *kernel)
{
    const struct tpc_file_header *header = &kernel->header;

    if (header->image_size % 4 || header->image_size > QNPU_TPC_IMAGE_MAX ||
        header->entry % 4 || header->entry < sizeof(*header) ||
        header->entry >= header->image_size || header->strings_size == 0 ||
        kernel->data[kernel->size - 1] != '\0') {
        return false;
    }
    for (size_t i = 0; i < header->line_count; i++) {
        if (line_at(kernel, i).file >= header->strings_size) {
            return false;
        }
    }
    return true;
}

enum accel_status kernel_parse(const void *data, size_t room,
                               struct accel_kernel *kernel)
{
    struct tpc_file_header *header = &kernel->header;
    const size_t unchecked = offsetof(struct tpc_file_header, version);

    if (!kernel_has_magic(data, room)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "it is not a kernel; build one with accel-cc");
    }
    if (room < sizeof(*header)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the kernel is cut short, at %zu bytes", room);
    }
    memcpy(header, data, sizeof(*header));
    if (header->version != TPC_FILE_VERSION ||
        header->flags & ~TPC_FILE_PRINTS) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "the kernel has version %" PRIu32
                         " and flags %#" PRIx32
                         ", which this library of version %d does not know",
                         header->version, header->flags, TPC_FILE_VERSION);
    }

    uint64_t size = (uint64_t)header->image_size + header->strings_size +
                    (uint64_t)header->line_count * sizeof(struct tpc_file_line);

    if (size > room) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the kernel is cut short, at %zu of %" PRIu64 " bytes",
                         room, size);
    }
    kernel->data = data;
    kernel->size = size;
    if (!is_well_formed(kernel) ||
        XXH64(kernel->data + unchecked, size - unchecked, 0) !=
            header->checksum) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the kernel is damaged; build it again");
    }
    return ACCEL_OK;
}

struct source_line kernel_find_line(const struct accel_kernel *kernel,
                                    uint64_t pc)
{
    struct source_line found = { 0 };

    for (size_t i = 0; i < kernel->header.line_count; i++) {
        struct tpc_file_line line = line_at(kernel, i);

        if (line.pc <= pc) {
            found = (struct source_line){ kernel_strings(kernel) + line.file,
                                          line.line };
        }
    }
    return found;
}

enum accel_status accel_kernel_load_memory(const void *data, size_t size,
                                           struct accel_kernel **kernel)
{
    struct accel_kernel parsed;

    REQUIRE(kernel);
    *kernel = NULL;
    REQUIRE(data);
    TRY(kernel_parse(data, size, &parsed));
    *kernel = malloc(sizeof(parsed) + parsed.size);
    if (!*kernel) {
        return error_no_memory();
    }
    parsed.data = memcpy(*kernel + 1, data, parsed.size);
    **kernel = parsed;
    return ACCEL_OK;
}

static enum accel_status read_kernel(struct file_reader *file,
                                     struct accel_kernel **kernel)
{
    enum accel_status status;

    TRY(file_read(file, TPC_FILE_MAX_SIZE));
    status = accel_kernel_load_memory(
        file->data, MIN(file->size, TPC_FILE_MAX_SIZE), kernel);
    return status == ACCEL_OK
               ? status
               : error_set(status, "%s: %s", file->path, accel_last_error());
}

enum accel_status accel_kernel_load(const char *path,
                                    struct accel_kernel **kernel)
{
    struct file_reader file;
    enum accel_status status;

    REQUIRE(kernel);
    *kernel = NULL;
    REQUIRE(path);
    TRY(file_open(&file, path));
    status = read_kernel(&file, kernel);
    file_close(&file);
    return status;
}

void accel_kernel_destroy(struct accel_kernel *kernel)
{
    free(kernel);
}

const void *accel_kernel_image(const struct accel_kernel *kernel,
                               struct qnpu_launch *launch)
{
    if (!kernel || !launch) {
        error_set(ACCEL_ERROR_INVALID, "%s: an argument is NULL", __func__);
        return NULL;
    }
    launch->image_size = kernel->header.image_size;
    launch->entry = kernel->header.entry;
    return kernel->data;
}
