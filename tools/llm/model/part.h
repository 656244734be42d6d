/* SPDX-License-Identifier: MIT */
/* One chip's part of a session: its recipe, its stream and its tensors. */
#ifndef LLM_MODEL_PART_H
#define LLM_MODEL_PART_H

#include "model/session.h"

typedef struct Part {
    Device *device;
    const Network *network;
    Network *partitioned; /* `network`, if this part owns it */
    struct accel_recipe *recipe;
    struct accel_comm *comm;     /* if the network is split */
    struct accel_stream *stream; /* runs only steps, once joined */
    struct accel_buffer *memory; /* a step's inputs, then the other tensors */
    struct accel_binding *bindings;
} Part;

/* Close `part` even if this fails. */
bool part_compile(Part *part, Device *device, const Network *network,
                  const struct accel_mesh *mesh, const char *skip_passes,
                  Error *err);
void part_close(Part *part);

/* Reduces the pages of `capacity` to the number that fit in HBM. */
bool part_fit(Part *part, Capacity *capacity, Error *err);
/* Checks that all pages and any step's intermediate values fit in HBM. */
bool part_measure(Part *part, const Capacity *capacity, uint64_t *needed,
                  bool *too_large, Error *err);
bool part_allocate(Part *part, const Capacity *capacity, Error *err);

/* Makes the stream. `key` is the same for all parts. */
bool part_join(Part *part, const struct accel_mesh *mesh, uint64_t key,
               uint32_t stream_flags, Error *err);

#endif
