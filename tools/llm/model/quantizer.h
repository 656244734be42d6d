/* SPDX-License-Identifier: MIT */
/* Loading matrices that the device quantises as they arrive. */
#ifndef LLM_MODEL_QUANTIZER_H
#define LLM_MODEL_QUANTIZER_H

#include "model/quantize.h"
#include "model/upload.h"

typedef struct QuantizerJob {
    UploadSource source;
    const QuantizedMatrix *matrix;
    const struct accel_binding *parts; /* PART_COUNT destinations */
    Share shares[PART_COUNT];          /* this chip's shard of each part */
    Span peaks;                        /* an f32 for each input */
} QuantizerJob;

/* Waits for all jobs. Only one float matrix is in HBM at a time. */
bool quantizer_run(const QuantizerJob *jobs, size_t count, Device *device,
                   struct accel_stream *stream, Error *err);

#endif
