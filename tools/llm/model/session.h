/* SPDX-License-Identifier: MIT */
/* A network on its chips, with its weights and its pages of KV cache. */
#ifndef LLM_MODEL_SESSION_H
#define LLM_MODEL_SESSION_H

#include "model/checkpoint.h"
#include "model/chips.h"
#include "model/network.h"

typedef struct Session Session;

/* What a session must have room for. */
typedef struct Capacity {
    size_t sequences; /* in one step */
    size_t longest;   /* tokens of one sequence */
    size_t pages;     /* wanted; the minimum is one longest sequence */
    /* Limits for one step, if above MAX_STEP_TOKENS and `sequences`. */
    size_t tokens, rows;
} Capacity;

typedef struct SessionOptions {
    Capacity capacity;
    const char *skip_passes;
    bool no_sram;
    Span peaks; /* for a quantised network, from session_read_peaks() */
} SessionOptions;

/* One sequence's part in a step. */
typedef struct Feed {
    const int32_t *ids; /* TASK_SCORE reads one more, the last target */
    size_t count;
    size_t past;      /* tokens already in its KV cache */
    const Ids *pages; /* enough for `past` + `count` */
    size_t rows;      /* how many of its last tokens reach the LM head */
} Feed;

/* `chips` and `network` must outlive the session; `checkpoint` need not. */
Session *session_open(const Chips *chips, const Network *network,
                      const Checkpoint *checkpoint,
                      const SessionOptions *options, Error *err);
/*
 * For a timing-only device: loads no weights, and does not limit the pages.
 * `hbm_bytes` is what one chip needs for the largest step.
 */
Session *session_open_empty(const Chips *chips, const Network *network,
                            const SessionOptions *options, uint64_t *hbm_bytes,
                            bool *too_large, Error *err);
void session_close(Session *session);

/* The number of KV cache pages, which are numbered from 0. */
size_t session_pages(const Session *session);

/* Runs one step, and waits for it. */
bool session_step(Session *session, const Feed *feeds, size_t count,
                  Error *err);

/* Reads `count` rows of an output of the latest step. */
bool session_read(Session *session, TensorRole role, size_t first, size_t count,
                  void *data, Error *err);

/* Appends the tensors of ROLE_PEAKS, in their order. */
bool session_read_peaks(Session *session, GString *peaks, Error *err);

/* The chips' counters, or NULL. All are sums except the modelled time. */
json_t *session_counters(Session *session, Error *err);

#endif
