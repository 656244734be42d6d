/* SPDX-License-Identifier: MIT */
/* Fuzzes the reader of kernel files, with and without a valid checksum. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/kernel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_kernel(const void *data, size_t size)
{
    struct accel_kernel *kernel;

    if (accel_kernel_load_memory(data, size, &kernel) != ACCEL_OK) {
        return;
    }
    for (uint64_t pc = 0; pc < UINT32_MAX; pc = 4 * pc + 0x10040) {
        struct source_line found = kernel_find_line(kernel, pc);

        if (found.line && strlen(found.file) >= size) {
            abort();
        }
    }
    accel_kernel_destroy(kernel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t unchecked = offsetof(struct tpc_file_header, version);

    read_kernel(data, size);
    if (size >= unchecked) {
        char *copy = memcpy(malloc(size), data, size);
        uint64_t checksum = XXH64(data + unchecked, size - unchecked, 0);

        memcpy(copy + offsetof(struct tpc_file_header, checksum), &checksum,
               sizeof(checksum));
        read_kernel(copy, size);
        free(copy);
    }
    return 0;
}
