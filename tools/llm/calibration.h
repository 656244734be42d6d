/* SPDX-License-Identifier: MIT */
/* Calibration: measures the range of each matrix's inputs. */
#ifndef LLM_CALIBRATION_H
#define LLM_CALIBRATION_H

#include "windows.h"

/* Like corpus_open(), but a NULL `path` opens the built-in text. */
bool calibration_open(Corpus *corpus, const char *path,
                      const Tokenizer *tokenizer, int64_t vocab, Error *err);

/*
 * Appends the largest magnitude of each matrix input to `peaks`, for
 * SessionOptions. It frees all the HBM that it used.
 */
bool calibration_run(Corpus *corpus, const ModelConfig *config,
                     const Checkpoint *checkpoint, const Chips *chips,
                     GString *peaks, Error *err);

#endif
