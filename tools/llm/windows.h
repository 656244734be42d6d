/* SPDX-License-Identifier: MIT */
/* Running a corpus through a network, in windows of the context length. */
#ifndef LLM_WINDOWS_H
#define LLM_WINDOWS_H

#include "corpus.h"
#include "model/session.h"

typedef struct Score {
    uint64_t tokens; /* tokens predicted: all but the first */
    double loss;     /* their sum of -log P, for TASK_SCORE */
} Score;

/* Sets `capacity` from the first window, which is the longest. */
bool windows_capacity(Corpus *corpus, const ModelConfig *config,
                      Capacity *capacity, Error *err);

/* `chunk` is the most tokens in a step. */
bool windows_run(Corpus *corpus, const Network *network, Session *session,
                 size_t chunk, Score *score, Error *err);

#endif
