/* SPDX-License-Identifier: MIT */
/*
 * Fault injection. One line of text arms a fault:
 *
 *     NAME[,job=N | ,rate=P[,seed=S]][,value=V]
 *
 * With no trigger the fault fires now, once. With job=N it fires once, as the
 * Nth job from now starts. With rate=P it fires as each job starts, with
 * probability P, until it is cleared; which jobs those are depends on S and on
 * nothing else. V is the fault's own argument. A fault that affects a job and
 * fires now applies to whichever job runs next. For a fault that affects
 * frames, P is the probability for each frame that arrives.
 *
 * Functions may be called from any thread, and never wait for a time slice.
 * They may call the host's @interrupt and @bus_fault on the caller's thread.
 */
#ifndef QNPU_INJECT_H
#define QNPU_INJECT_H

#include "chip.h"

/* X(NAME, name, description). Saved states count them: add only at the end. */
#define QNPU_FAULTS(X)                                                        \
    X(HANG, "hang",                                                           \
      "a job hangs until its stream is stopped (value: the engine)")          \
    X(ENGINE_HANG, "engine-hang",                                             \
      "a job hangs until its engine is reset (value: the engine)")            \
    X(CHIP_HANG, "chip-hang",                                                 \
      "a job hangs until the chip is reset (value: the engine)")              \
    X(LOST_IRQ, "lost-irq",                                                   \
      "the next interrupt is lost (value: the vector, by default the "        \
      "streams')")                                                            \
    X(SPURIOUS_IRQ, "spurious-irq",                                           \
      "an interrupt without a cause (value: the vector, by default all)")     \
    X(ECC_CORRECTED, "ecc-corrected",                                         \
      "a correctable HBM error (value: the HBM offset)")                      \
    X(ECC_UNCORRECTED, "ecc-uncorrected",                                     \
      "an HBM page goes bad and fails every job that touches it (value: the " \
      "HBM offset, by default an operand of the next job)")                   \
    X(BIT_FLIP, "bit-flip",                                                   \
      "one bit of a result is silently wrong (value: which bit of the first " \
      "element)")                                                             \
    X(MMU_FAULT, "mmu-fault", "a job fails with an unmapped address")         \
    X(DMA_ERROR, "dma-error", "a job fails with an error on the host's bus")  \
    X(OVERHEAT, "overheat",                                                   \
      "the chip is hot and throttles to half speed until cleared (value: "    \
      "degrees Celsius, by default 105)")                                     \
    X(SLOW, "slow",                                                           \
      "the chip is slow until cleared (value: the factor, by default 10)")    \
    X(DEAD_FIRMWARE, "dead-firmware",                                         \
      "commands go unanswered and the heartbeat stops until a reset")         \
    X(FAILED_BOOT, "failed-boot",                                             \
      "the next boot fails (value: how many, by default 1)")                  \
    X(FAILED_RESET, "failed-reset",                                           \
      "the next reset fails (value: how many, by default 1)")                 \
    X(CORRUPT_COMPLETION, "corrupt-completion",                               \
      "a job's end puts garbage in its ring's header")                        \
    X(ALL_ONES, "all-ones",                                                   \
      "the chip drops off the bus and reads all-ones until cleared")          \
    X(PCIE_CORRECTABLE, "pcie-correctable", "a correctable PCIe error")       \
    X(PCIE_NONFATAL, "pcie-nonfatal", "an uncorrectable PCIe error")          \
    X(PCIE_FATAL, "pcie-fatal", "a fatal PCIe error")                         \
    X(LINK_DOWN, "link-down",                                                 \
      "a link carries nothing until cleared (value: one of its ports, by "    \
      "default all links)")                                                   \
    X(LINK_LOSS, "link-loss", "a frame that arrives is lost")                 \
    X(LINK_REORDER, "link-reorder", "a frame arrives after the next one")     \
    X(LINK_DUPLICATE, "link-duplicate", "a frame arrives twice")              \
    X(LINK_DELAY, "link-delay",                                               \
      "a frame arrives late (value: microseconds, by default 1000)")

#define QNPU_FAULT_ENUM(id, name, description) QNPU_FAULT_##id,
enum qnpu_fault {
    QNPU_FAULTS(QNPU_FAULT_ENUM) QNPU_FAULT_END
};

struct qnpu_fault_status {
    const char *name;
    const char *description;
    /* It has yet to fire. */
    bool armed;
    /* It has fired, and its effect lasts. */
    bool active;
    /* How often it has fired since power-on. */
    uint64_t fired;
};

/* Replaces the fault's previous trigger. Resets do not change triggers. */
bool qnpu_chip_inject(struct qnpu_chip *chip, const char *text,
                      struct qnpu_message *why);
/* Disarms the fault and ends its effect. NULL or "all" is every fault. */
bool qnpu_chip_clear_fault(struct qnpu_chip *chip, const char *name,
                           struct qnpu_message *why);
/* @fault is below QNPU_FAULT_END. */
struct qnpu_fault_status qnpu_chip_fault_status(struct qnpu_chip *chip,
                                                enum qnpu_fault fault);

#endif
