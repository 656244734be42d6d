/* SPDX-License-Identifier: MIT */
/* Moving tensors from files to the device, which converts them. */
#ifndef LLM_MODEL_UPLOAD_H
#define LLM_MODEL_UPLOAD_H

#include "model/checkpoint.h"
#include "model/device.h"
#include "model/share.h"

typedef struct UploadSource {
    const Shard *shard;
    const StoredTensor *tensor;
} UploadSource;

typedef struct Upload {
    UploadSource source;
    struct accel_binding destination;
    enum accel_dtype dtype; /* at the destination */
    Share share;
} Upload;

typedef struct Uploader Uploader;

/* Its progress line has `label`, and ends at `total` bytes. */
Uploader *uploader_create(Device *device, struct accel_stream *stream,
                          const char *label, uint64_t total);
/* The tensor is ready for any job that is later submitted to the stream. */
bool uploader_queue(Uploader *uploader, const Upload *upload, Error *err);
void uploader_free(Uploader *uploader);

/* Reorders `uploads`, and waits until all have finished. */
bool upload_tensors(Upload *uploads, size_t count, Device *device,
                    struct accel_stream *stream, Error *err);

#endif
