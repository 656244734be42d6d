/* SPDX-License-Identifier: MIT */
/*
 * Copies of quantised weights in the MME's form. The device makes one when a
 * product first needs it, and it lasts until the weights change.
 */
#ifndef GGML_QNPU_REPACK_H
#define GGML_QNPU_REPACK_H

#include "device.h"

typedef struct Repacked {
    /* The range of the original weights in their buffer. */
    uint64_t offset, size;
    const Format *format;
    int64_t rows;
    /*
     * Each part is transposed, which the MME reads faster if codes are bytes.
     */
    bool transposed;
    struct accel_binding parts[PART_VALUES];
} Repacked;

/*
 * @repacked is NULL for a tensor that is not a weight, or if HBM has no room.
 * If the device failed, logs that and returns false.
 */
bool repack_find(const struct ggml_tensor *tensor, const Repacked **repacked);

/* Drops the copies of these bytes, which are about to change. */
void repack_forget(Buffer *buffer, uint64_t offset, uint64_t size);

#endif
