/* SPDX-License-Identifier: MIT */
/* A packet's cost on real silicon. qnpu/timing.h has the rates. */
#ifndef QNPU_COST_H
#define QNPU_COST_H

#include "qnpu/timing.h"

#include "../engine/engine.h"

struct qnpu_cost {
    /* The packet first waits for this long, and uses no resource meanwhile. */
    double latency_ns;
    /* It then takes this long without contention: at least each of @ns. */
    double alone_ns;
    double ns[QNPU_RESOURCE_COUNT];
    double mme_ops, tpc_lanes;
    double bytes[QNPU_MEMORY_COUNT];
};

/* Called for a packet that has finished and was not empty. */
typedef void qnpu_cost_fn(struct qnpu_worker *worker,
                          struct qnpu_stream *stream,
                          const struct qnpu_work *work, struct qnpu_cost *cost);
qnpu_cost_fn qnpu_copy_cost, qnpu_indexed_cost, qnpu_gemm_cost, qnpu_conv_cost,
    qnpu_launch_cost, qnpu_exchange_cost;

#endif
