/* SPDX-License-Identifier: MIT */
/* A program bound to symbol values and addresses, ready to run repeatedly. */
#ifndef GGML_QNPU_CALL_H
#define GGML_QNPU_CALL_H

#include "translate.h"

/*
 * ggml reuses the memory of a dead tensor, but a recipe's engines run
 * concurrently. So a tensor that overwrites another is written to a bounce
 * buffer, and copied to its real address when the recipe has ended.
 */
typedef struct Bounce {
    size_t argument;
    struct accel_binding home;
    uint64_t size;
    bool is_read;
} Bounce;

typedef struct Call {
    /* The call is valid for the graph with this uid, in this generation. */
    uint64_t uid, generation;
    double work;
    int64_t *symbols; /* from SYMBOL_ONE on */
    size_t symbol_count;
    struct accel_binding *bindings;
    Bounce *bounces;
    size_t bounce_count;
    uint64_t bounce_bytes;
} Call;

/* Sets the addresses. The call takes ownership of @symbols. */
void call_prepare(Call *call, const Program *program, const Sketch *sketch,
                  int64_t *symbols, size_t symbol_count);
void call_free(Call *call);

/* Runs the call and waits for it. On failure, logs it and returns false. */
bool call_run(const Call *call, const Program *program, Queue *queue);

#endif
