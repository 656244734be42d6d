/* SPDX-License-Identifier: MIT */
/* One chip's part of a session: its recipe, its stream and its tensors. */
#ifndef LLM_MODEL_PART_H
#define LLM_MODEL_PART_H

#include "model/session.h"

typedef struct Part {
    Device *device;
    const Network *network;
    Network *partitioned; /* the same, if it is this part's own */
    struct accel_recipe *recipe;
    struct accel_comm *comm;     /* if the network is split */
    struct accel_stream *stream; /* after joining, it runs nothing but steps */
    struct accel_buffer *memory; /* a step's inputs, then the other tensors */
    struct accel_binding *bindings;
} Part;

/* Close `part` even if this fails. */
bool part_compile(Part *part, Device *device, const Network *network,
                  const struct accel_mesh *mesh, const char *skip_passes,
                  Error *err);
void part_close(Part *part);

/* Lowers the pages of `capacity` to as many as there is room for. */
bool part_fit(Part *part, Capacity *capacity, Error *err);
/*
 * Whether there is room for them all, and for any step's intermediate values.
 */
bool part_measure(Part *part, const Capacity *capacity, uint64_t *needed,
                  bool *too_large, Error *err);
bool part_allocate(Part *part, const Capacity *capacity, Error *err);

/* Makes the stream. `key` is the same for all parts. */
bool part_join(Part *part, const struct accel_mesh *mesh, uint64_t key,
               uint32_t stream_flags, Error *err);

#endif
