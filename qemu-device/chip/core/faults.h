/* SPDX-License-Identifier: MIT */
/* The hooks that the core calls for injected faults. faults/ defines them. */
#ifndef QNPU_FAULTS_H
#define QNPU_FAULTS_H

#include "internal.h"

#define QNPU_FAULT_BIT(name) (1U << QNPU_FAULT_##name)
#define QNPU_FRAME_FAULTS                                       \
    (QNPU_FAULT_BIT(LINK_LOSS) | QNPU_FAULT_BIT(LINK_REORDER) | \
     QNPU_FAULT_BIT(LINK_DUPLICATE) | QNPU_FAULT_BIT(LINK_DELAY))

static inline bool qnpu_fault_active(struct qnpu_chip *chip,
                                     enum qnpu_fault fault)
{
    return chip->faults.active >> fault & 1;
}

static inline bool qnpu_fault_pending(struct qnpu_chip *chip,
                                      enum qnpu_fault fault)
{
    return chip->faults.pending >> fault & 1;
}

/* inject.c: when faults fire. */
void qnpu_faults_count_job(struct qnpu_chip *chip);
bool qnpu_fault_take_locked(struct qnpu_chip *chip, enum qnpu_fault fault);
/* The factor by which injected faults slow work down. */
uint64_t qnpu_faults_slowdown(struct qnpu_chip *chip);

/* effects.c: what faults do to a job. Those that fail it set a trap. */
bool qnpu_inject_job_fault(struct qnpu_chip *chip, struct qnpu_stream *stream);
bool qnpu_inject_bad_page(struct qnpu_worker *worker,
                          const struct qnpu_work *work);
void qnpu_inject_bit_flip(struct qnpu_worker *worker,
                          const struct qnpu_work *work);
/* Returns whether it wrote garbage in place of the job's completion. */
bool qnpu_inject_bad_completion(struct qnpu_chip *chip, struct qnpu_ring *ring);
bool qnpu_inject_lost_irq(struct qnpu_chip *chip, unsigned vector);
/* Whether the stream still hangs. Releases it if the fault has been cleared. */
bool qnpu_hang_holds(struct qnpu_chip *chip, struct qnpu_stream *stream);
void qnpu_hang_end(struct qnpu_chip *chip, struct qnpu_stream *stream);

#endif
