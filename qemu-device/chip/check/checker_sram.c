/* SPDX-License-Identifier: MIT */
/* Tracks which bytes of SRAM a job has written, and finds reads of the rest. */
#include "checker.h"

/* To bound the time, an operand with more runs is treated as one range. */
#define MAX_RUNS (1 << 20)
#define RUN_NS 10

/* The bits of word @word that stand for bytes from @start up to @end. */
static uint64_t mask_of(uint64_t word, uint64_t start, uint64_t end)
{
    uint64_t low = start > 64 * word ? UINT64_MAX << start % 64 : UINT64_MAX;
    uint64_t high =
        end < 64 * (word + 1) ? ~(UINT64_MAX << end % 64) : UINT64_MAX;

    return low & high;
}

static void note_unwritten(struct qnpu_checker *checker, uint64_t offset,
                           uint64_t pc)
{
    unsigned engine = checker->job->turn;
    const struct qnpu_queue *queue = &checker->job->queues[engine];

    checker->unwritten = (struct qnpu_trap){ QNPU_ERROR_UNWRITTEN,
                                             QNPU_SRAM_BASE + offset, pc, 0 };
    checker->unwritten_by =
        (struct qnpu_packet_name){ engine, queue->addr + queue->offset,
                                   queue->work.header };
}

static void touch_run(struct qnpu_checker *checker, uint64_t start,
                      uint64_t end, bool write, uint64_t pc)
{
    for (uint64_t word = start / 64; 64 * word < end; word++) {
        uint64_t missing = mask_of(word, start, end) & ~checker->written[word];

        if (write) {
            checker->written[word] |= missing;
        } else if (missing && !checker->unwritten.error_class) {
            note_unwritten(checker, 64 * word + __builtin_ctzll(missing), pc);
        }
    }
}

void qnpu_checker_touch(struct qnpu_worker *worker,
                        struct qnpu_checker *checker,
                        const struct qnpu_footprint *bytes, unsigned use,
                        uint64_t pc)
{
    uint64_t start = bytes->addr - QNPU_SRAM_BASE,
             extent = bytes->extent[bytes->rank];
    uint64_t runs = qnpu_footprint_runs(bytes);
    bool write = use & QNPU_USE_WRITE;
    bool rough = runs > MAX_RUNS || qnpu_mul_sat(runs, bytes->run) > extent;

    /* Ignore an access that is partly outside SRAM, since it will fault. */
    if (bytes->addr < QNPU_SRAM_BASE || start + extent > checker->sram_size ||
        (!write && (rough || use & QNPU_USE_SPARSE))) {
        return;
    }
    if (write) {
        checker->written_end = qnpu_max(checker->written_end, start + extent);
    }
    if (rough) {
        worker->work += extent / 64;
        touch_run(checker, start, start + extent, write, pc);
        return;
    }
    worker->work += runs * (RUN_NS + bytes->run / 64);
    for (uint64_t i = 0; i < runs; i++) {
        start = qnpu_footprint_run_addr(bytes, i) - QNPU_SRAM_BASE;
        touch_run(checker, start, start + bytes->run, write, pc);
    }
}
