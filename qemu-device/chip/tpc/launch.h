/* SPDX-License-Identifier: MIT */
/* The TPC, the engine that runs kernels, as the core sees it. */
#ifndef QNPU_CHIP_LAUNCH_H
#define QNPU_CHIP_LAUNCH_H

#include "../engine/engine.h"
#include "tally.h"

/* What the TPC keeps for one stream. */
struct qnpu_tpc_state {
    /* Both are allocated at first use. */
    struct qnpu_core **cores;            /* one for each worker */
    struct qnpu_launch_memory *launches; /* NULL without timing-only */
    struct qnpu_tally tally;             /* of the current launch */
};

qnpu_check_fn qnpu_launch_check;
qnpu_resume_fn qnpu_launch_resume;

void qnpu_cores_free(struct qnpu_core **cores, unsigned count);

#endif
