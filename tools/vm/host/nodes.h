/* SPDX-License-Identifier: MIT */
/* Several VMs whose devices are linked, each run by a process of its own. */
#ifndef VM_NODES_H
#define VM_NODES_H

#include "../common/link.h"
#include "options.h"

typedef enum Barrier {
    BARRIER_BOOTED,
    BARRIER_FINISHED,
    BARRIER_COUNT,
} Barrier;

/*
 * Returns in each node's process, with @options made that node's. The first
 * process exits with the status of the first node to fail.
 */
void nodes_start(Options *options);

/* A barrier: waits until each node that we started has arrived or exited. */
void nodes_barrier(Barrier barrier);

/* Passes a MSG_RUN on, with the node's rank in the command's environment. */
void nodes_send_run(Link *agent, const Message *run, const Options *options);

#endif
