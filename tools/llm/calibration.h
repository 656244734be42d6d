/* SPDX-License-Identifier: MIT */
/* Measuring how large the inputs of a model's matrices get. */
#ifndef LLM_CALIBRATION_H
#define LLM_CALIBRATION_H

#include "windows.h"

/* The file, or the built-in text if `path` is NULL; as corpus_open(). */
bool calibration_open(Corpus *corpus, const char *path,
                      const Tokenizer *tokenizer, int64_t vocab, Error *err);

/* Appends what SessionOptions calls the peaks. It leaves nothing in HBM. */
bool calibration_run(Corpus *corpus, const ModelConfig *config,
                     const Checkpoint *checkpoint, const Chips *chips,
                     GString *peaks, Error *err);

#endif
