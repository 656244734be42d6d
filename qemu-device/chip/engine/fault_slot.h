/* SPDX-License-Identifier: MIT */
/* An injected fault's state, and the calls by which an engine acts on one. */
#ifndef QNPU_CHIP_FAULT_SLOT_H
#define QNPU_CHIP_FAULT_SLOT_H

#include "../inject.h"

struct qnpu_injection {
    enum qnpu_fault fault;
    /* How many jobs remain until it fires, or zero. */
    uint64_t job;
    double rate;
    uint64_t seed;
    bool has_value;
    uint64_t value;
};

struct qnpu_fault_slot {
    struct qnpu_injection trigger;
    uint64_t seen; /* jobs or frames */
    /* These describe the last firing. */
    bool has_value;
    uint64_t value;
    uint64_t random;
    uint64_t fired;
    uint64_t clears;
    unsigned hung_streams;
};

uint64_t qnpu_fault_random(uint64_t seed, uint64_t index);
void qnpu_faults_count_frame(struct qnpu_chip *chip);
/* If @fault is pending, counts it as fired and copies its slot. */
bool qnpu_fault_take(struct qnpu_chip *chip, enum qnpu_fault fault,
                     struct qnpu_fault_slot *slot);

#endif
