/* SPDX-License-Identifier: MIT */
/*
 * Dense operands for the tests of products. Their elements are kept as doubles,
 * from which each test computes what it expects.
 */
#ifndef TESTS_GRAPH_OPERANDS_H
#define TESTS_GRAPH_OPERANDS_H

#include "accel/accel.h"
#include "qnpu/types.h"

#include "../support/device.h"

#define OPERANDS(...)                        \
    (struct accel_value *[]){ __VA_ARGS__ }, \
        sizeof((void *[]){ __VA_ARGS__ }) / sizeof(void *)
#define ATTRS(...) ((const struct accel_attr[]){ __VA_ARGS__, { 0 } })
#define SIZES(...)                                                    \
    sizeof((int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t), (int64_t[]) \
    {                                                                 \
        __VA_ARGS__                                                   \
    }

struct operand {
    struct accel_value *value;
    enum accel_dtype dtype;
    unsigned rank;
    int64_t shape[ACCEL_MAX_RANK];
    size_t count;
    bool is_input;
    double *elements;
    /* After a run: the elements as the device has them. */
    uint8_t *bytes;
};

struct job {
    struct accel_graph *graph;
    struct operand operands[16];
    size_t count;
    /* If nonzero, input dimensions of this size are declared as @symbol. */
    int64_t symbolic;
    accel_dim symbol;
    const char *skip_passes;
};

void job_open(struct job *job, int64_t symbolic);
void job_close(struct job *job);
/* Its elements are random whole numbers, of at most @limit, times @unit. */
struct operand *job_input(struct job *job, enum accel_dtype dtype,
                          int64_t limit, double unit, unsigned rank,
                          const int64_t *shape);
/* Adds an output. Checks its rank and, if the job has no symbol, its shape. */
struct operand *job_output(struct job *job, struct accel_value *value,
                           unsigned rank, const int64_t *shape);
/* Returns how the job ended. It may be run again with other elements. */
enum accel_status job_run(struct job *job, struct fixture *fixture);

/* Convert a flat index to coordinates, and coordinates to an element. */
void operand_locate(const struct operand *operand, size_t index, int64_t *at);
double *operand_at(const struct operand *operand, const int64_t *at);
/* A NaN agrees only with a NaN, and an infinity only with itself. */
void assert_agrees(const struct operand *got, size_t index, double wanted,
                   double tolerance);

#endif
