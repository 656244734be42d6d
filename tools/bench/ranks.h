/* SPDX-License-Identifier: MIT */
/* The ranks of a collective that are on this machine's devices. */
#ifndef BENCH_RANKS_H
#define BENCH_RANKS_H

#include "bench.h"

typedef struct Rank {
    unsigned number;
    struct accel_device *device;
    struct accel_comm *comm;
    struct accel_buffer *source, *destination;
} Rank;

typedef struct Ranks {
    unsigned size; /* ranks in all, including other nodes' */
    enum accel_dtype dtype;
    char **periods; /* the data pattern of each rank */
    Rank *own;
    unsigned count;
} Ranks;

/* Each buffer has @bytes. Returns when all ranks have joined. */
Ranks ranks_open(const Options *options, uint64_t bytes);
void ranks_close(Ranks *ranks);
void ranks_wait(const Ranks *ranks);

/* Fills the first @bytes of each source, and poisons each destination. */
void ranks_fill(const Ranks *ranks, uint64_t bytes);
double ranks_value(const Ranks *ranks, unsigned rank, uint64_t index);

/* The first rank's modelled time, less the launch cost of @jobs jobs. */
double ranks_modelled_seconds(const Ranks *ranks, unsigned jobs);

#endif
