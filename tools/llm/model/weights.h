/* SPDX-License-Identifier: MIT */
/* Matching a network's weights with a checkpoint, and loading them. */
#ifndef LLM_MODEL_WEIGHTS_H
#define LLM_MODEL_WEIGHTS_H

#include "model/checkpoint.h"
#include "model/device.h"
#include "model/network.h"

/* The type that the checkpoint's embedding has, or f32 if it has none. */
enum accel_dtype weights_stored_dtype(const Checkpoint *checkpoint,
                                      const ModelConfig *config);

/* Whether every weight is there, with its shape and a usable type. */
bool weights_check(const Checkpoint *checkpoint, const Network *network,
                   Error *err);

/*
 * Fills the weights among `bindings`, and waits until they are in place.
 * `peaks` has an f32 for each input of each quantised matrix.
 */
bool weights_load(const Checkpoint *checkpoint, const Network *network,
                  const struct accel_binding *bindings, Span peaks,
                  Device *device, Error *err);

/*
 * As in transformers, a stored LM head is used if it differs from the
 * embedding.
 */
bool weights_detect_tied_head(const Checkpoint *checkpoint, ModelConfig *config,
                              Error *err);

#endif
