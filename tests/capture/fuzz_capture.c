/* SPDX-License-Identifier: MIT */
/* Fuzzes the replay of captures, with the size and the checksums corrected. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "accel/replay.h"
#include "capture/format.h"

#define TIMEOUT_NS 20000000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fix_checksums(uint8_t *data, size_t size)
{
    struct capture_header header;
    struct record_header record;
    size_t at = sizeof(header), frame = sizeof(record) + sizeof(uint64_t);
    uint64_t checksum = 0;

    for (; size - at >= frame; at += frame + record.size) {
        memcpy(&record, data + at, sizeof(record));
        if (record.size > size - at - frame) {
            break;
        }
        checksum = XXH3_64bits_withSeed(data + at, sizeof(record) + record.size,
                                        checksum);
        memcpy(data + at + sizeof(record) + record.size, &checksum,
               sizeof(checksum));
    }
    memcpy(&header, data, sizeof(header));
    header.size = header.size % 2 ? size : at;
    header.checksum =
        XXH3_64bits(&header, offsetof(struct capture_header, checksum));
    memcpy(data, &header, sizeof(header));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct accel_replay_summary summary = { .struct_size = sizeof(summary) };
    struct accel_replay_options options = { .struct_size = sizeof(options),
                                            .timeout_ns = TIMEOUT_NS };
    uint8_t *copy = malloc(size ? size : 1);

    if (!copy || setenv("ACCEL_SIM",
                        "hbm-size=64M,host-memory=128M,job-budget-ms=20", 0)) {
        abort();
    }
    memcpy(copy, data, size);
    if (size >= sizeof(struct capture_header)) {
        fix_checksums(copy, size);
    }
    accel_replay(copy, size, &options, &summary);
    free(copy);
    return 0;
}
