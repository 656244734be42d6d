/* SPDX-License-Identifier: MIT */
/* Loads the model that the options name, and opens a session for it. */
#ifndef LLM_CLI_MODEL_H
#define LLM_CLI_MODEL_H

#include "cli/options.h"
#include "model/decoding.h"
#include "model/session.h"
#include "tokenizer/tokenizer.h"

typedef struct Model {
    ModelConfig config;
    Tokenizer *tokenizer;
    Checkpoint *checkpoint;
    Chips chips;
    Network *network;
    Session *session;
    double began_at, load_s;
} Model;

/*
 * Fetches the files if need be. `decoding` is NULL unless tokens will be
 * generated. Free `model` whether this succeeds or not.
 */
bool model_read(Model *model, const Options *options, Decoding *decoding,
                Error *err);

/* Checks the model's files in full before it opens the device. */
bool model_start(Model *model, const Options *options, Task task,
                 Capacity capacity, Error *err);

/* Adds the fields that every run reports. */
bool model_report(Model *model, json_t *object, Error *err);

void model_free(Model *model);

#endif
