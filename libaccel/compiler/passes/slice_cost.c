/* SPDX-License-Identifier: MIT */
/* Estimates the time of a run of ops, with the chip's own timing model. */
#include "compiler/passes/slice_cost.h"

#include "qnpu/timing.h"

double most_of(const struct accel_value *node, accel_dim dim)
{
    return (double)dim_range(node_dims(node), dim).max;
}

double row_elements(const struct accel_value *node)
{
    double elements = 1;

    for (unsigned axis = 1; axis < node->rank; axis++) {
        elements *= most_of(node, node->shape[axis]);
    }
    return elements;
}

static double product_ns(const uint64_t *figures,
                         const struct accel_value *node, double rows)
{
    const struct accel_value *a = node->inputs[0], *b = node->inputs[1];
    bool convolves = node->op->flags & OP_CHANNELS_INNERMOST;
    double n = most_of(node, node->shape[convolves ? 1 : node->rank - 1]);
    double k = convolves ? row_elements(b) : most_of(a, a->shape[a->rank - 1]);

    return qnpu_mme_ns(figures, a->dtype, b->dtype,
                       rows * row_elements(node) / fmax(n, 1), n, k);
}

/* Computation overlaps with data movement. */
static double stage_ns(const uint64_t *figures, const struct stage *stage,
                       double rows, double row_bytes)
{
    double work = stage->node->op->factors
                      ? product_ns(figures, stage->node, rows)
                      : qnpu_tpc_ns(figures, rows * stage->lanes);

    return (double)figures[QNPU_FIGURE_PACKET_NS] +
           fmax(work, qnpu_memory_ns(figures, QNPU_RESOURCE_HBM,
                                     rows * row_bytes + stage->reread_bytes));
}

/*
 * Untiled, each packet waits for the previous one. Tiled, the engines overlap.
 */
struct slice_times slice_times(const struct target *target,
                               const struct stage *stages, unsigned count,
                               double rows_each, double rows)
{
    const uint64_t *figures = target->figures;
    double mme_ns = 0, tpc_ns = 0, bytes = 0, whole_ns = 0;

    for (const struct stage *stage = stages; stage < stages + count; stage++) {
        *(stage->node->op->factors ? &mme_ns : &tpc_ns) +=
            stage_ns(figures, stage, rows_each, stage->outer_bytes);
        bytes += rows_each * stage->outer_bytes + stage->reread_bytes;
        whole_ns += stage_ns(figures, stage, rows,
                             stage->outer_bytes + stage->inner_bytes);
    }

    double round_ns = fmax(fmax(mme_ns, tpc_ns),
                           qnpu_memory_ns(figures, QNPU_RESOURCE_HBM, bytes));

    return (struct slice_times){ rows / rows_each * round_ns, whole_ns };
}
