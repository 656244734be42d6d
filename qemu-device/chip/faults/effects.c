/* SPDX-License-Identifier: MIT */
/* The effects of injected faults on a job, a packet or an interrupt. */
#include "../core/faults.h"

/* The first queue that has not ended, or the MME's if all have. */
static unsigned first_busy_engine(const struct qnpu_stream *stream)
{
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        if (stream->job.queues[engine].offset <
            stream->job.queues[engine].size) {
            return engine;
        }
    }
    return QNPU_ENGINE_MME;
}

static bool inject_hang(struct qnpu_chip *chip, struct qnpu_stream *stream,
                        enum qnpu_fault fault)
{
    struct qnpu_fault_slot *slot = &chip->faults.slots[fault];

    pthread_mutex_lock(&chip->lock);
    if (qnpu_fault_take_locked(chip, fault)) {
        slot->hung_streams++;
        stream->hang = (struct qnpu_hang){
            .held = true,
            .fault = fault,
            .engine = slot->has_value ? slot->value : first_busy_engine(stream),
            .clears = slot->clears,
        };
    }
    pthread_mutex_unlock(&chip->lock);
    return stream->hang.held;
}

bool qnpu_hang_holds(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_hang *hang = &stream->hang;

    if (hang->held) {
        pthread_mutex_lock(&chip->lock);
        hang->held = hang->clears == chip->faults.slots[hang->fault].clears;
        pthread_mutex_unlock(&chip->lock);
    }
    return hang->held;
}

void qnpu_hang_end(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_hang *hang = &stream->hang;

    if (hang->held) {
        struct qnpu_fault_slot *slot = &chip->faults.slots[hang->fault];

        pthread_mutex_lock(&chip->lock);
        slot->hung_streams -= hang->clears == slot->clears;
        pthread_mutex_unlock(&chip->lock);
        hang->held = false;
    }
}

/* Only one fault is injected; other pending ones wait for the next job. */
bool qnpu_inject_job_fault(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_mmu *mmu = &chip->pool.workers->mmu;
    const struct qnpu_queue *queue;
    struct qnpu_fault_slot slot;

    if (!chip->faults.pending || inject_hang(chip, stream, QNPU_FAULT_HANG) ||
        inject_hang(chip, stream, QNPU_FAULT_ENGINE_HANG) ||
        inject_hang(chip, stream, QNPU_FAULT_CHIP_HANG)) {
        return true;
    }
    queue = &stream->job.queues[first_busy_engine(stream)];
    if (qnpu_fault_take(chip, QNPU_FAULT_MMU_FAULT, &slot)) {
        return qnpu_mmu_trap(mmu, QNPU_ERROR_UNMAPPED,
                             queue->addr + queue->offset, 0);
    }
    if (qnpu_fault_take(chip, QNPU_FAULT_DMA_ERROR, &slot)) {
        return qnpu_mmu_trap(mmu, QNPU_ERROR_DMA, queue->addr + queue->offset,
                             0);
    }
    return true;
}

bool qnpu_inject_bad_page(struct qnpu_worker *worker,
                          const struct qnpu_work *work)
{
    struct qnpu_chip *chip = worker->chip;

    if (!qnpu_fault_pending(chip, QNPU_FAULT_ECC_UNCORRECTED)) {
        return true;
    }
    for (unsigned i = 0; i < work->operand_count; i++) {
        uint64_t addr = work->operands[i].addr, page;
        const uint8_t *data = qnpu_mmu_span(&worker->mmu, addr, 1, false);
        bool taken;

        if (!data || worker->mmu.memory != QNPU_MEMORY_HBM) {
            continue;
        }
        page = (data - chip->hbm.base) & QNPU_PHYS_ADDR_MASK;
        pthread_mutex_lock(&chip->lock);
        taken = qnpu_fault_take_locked(chip, QNPU_FAULT_ECC_UNCORRECTED);
        if (taken) {
            qnpu_hbm_mark_bad(&chip->hbm, page);
        }
        pthread_mutex_unlock(&chip->lock);
        return !taken ||
               qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_ECC, addr, page);
    }
    return true;
}

void qnpu_inject_bit_flip(struct qnpu_worker *worker,
                          const struct qnpu_work *work)
{
    unsigned bits = 8 * work->result_size, bit;
    struct qnpu_fault_slot slot;
    uint8_t *byte;

    if (!bits || !qnpu_fault_take(worker->chip, QNPU_FAULT_BIT_FLIP, &slot)) {
        return;
    }
    /*
     * By default, flip the top bit of a float's exponent, which no tolerance
     * hides.
     */
    bit = slot.has_value ? slot.value % bits : bits - 2;
    byte = qnpu_mmu_span(&worker->mmu, work->result + bit / 8, 1, true);
    if (byte) {
        *byte ^= 1U << bit % 8;
    }
}

bool qnpu_inject_bad_completion(struct qnpu_chip *chip, struct qnpu_ring *ring)
{
    __le64 *const fields[] = { &ring->job_run_ns, &ring->started,
                               &ring->completed };
    struct qnpu_fault_slot slot;

    if (!qnpu_fault_take(chip, QNPU_FAULT_CORRUPT_COMPLETION, &slot)) {
        return false;
    }
    /* Never write a plausible value, since no driver could detect that. */
    if (slot.random & 0x100) {
        __atomic_store_n(&ring->state, slot.random, __ATOMIC_RELEASE);
    }
    for (unsigned i = 0; i < QNPU_COUNT(fields); i++) {
        __atomic_store_n(fields[i],
                         qnpu_fault_random(slot.random, i) | UINT64_C(1) << 62,
                         __ATOMIC_RELEASE);
    }
    return true;
}

bool qnpu_inject_lost_irq(struct qnpu_chip *chip, unsigned vector)
{
    bool lost;

    if (!qnpu_fault_pending(chip, QNPU_FAULT_LOST_IRQ)) {
        return false;
    }
    pthread_mutex_lock(&chip->lock);
    lost = chip->faults.slots[QNPU_FAULT_LOST_IRQ].value == vector &&
           qnpu_fault_take_locked(chip, QNPU_FAULT_LOST_IRQ);
    pthread_mutex_unlock(&chip->lock);
    return lost;
}
