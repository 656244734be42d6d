/* SPDX-License-Identifier: MIT */
/*
 * The checker, which the property check=on enables. It fails a job whose result
 * would depend on timing or on stale memory. Kernels then run on one core, so
 * only one thread at a time calls it. A function that returns false has set the
 * worker's trap.
 */
#ifndef QNPU_CHECKER_H
#define QNPU_CHECKER_H

#include "qnpu/tpc.h"

#include "footprint.h"
#include "../engine/job.h"
#include "order.h"

enum qnpu_use {
    QNPU_USE_WRITE = 1 << 0,
    /*
     * Only some of the bytes are used, so reads of unwritten ones go
     * undetected.
     */
    QNPU_USE_SPARSE = 1 << 1,
    /* A LOAD or a STORE packet. Two of these do not race. */
    QNPU_USE_ATOMIC = 1 << 2,
};

struct qnpu_packet_name {
    unsigned engine;
    uint64_t addr;
    struct qnpu_packet header;
};

struct qnpu_access {
    struct qnpu_footprint bytes;
    unsigned use;
    /*
     * The packet's address, and how many packets its queue had finished before.
     */
    uint64_t packet, number;
};

/* How many of each queue's latest accesses a new one is compared with. */
#define QNPU_HISTORY 4096
#define QNPU_GEMMS_IN_FLIGHT 8

/*
 * The bounding box of the coordinates at which a kernel has used a tensor. It
 * is all zeros if the kernel has not used it.
 */
struct qnpu_box {
    uint64_t first[QNPU_DIMS], end[QNPU_DIMS];
};

struct qnpu_checker {
    /* The stream's current job, and the size of its SRAM. */
    struct qnpu_job_state *job;
    uint64_t sram_size;

    struct qnpu_order order;
    struct qnpu_history {
        struct qnpu_access accesses[QNPU_HISTORY];
        uint64_t count;
    } history[QNPU_ENGINE_COUNT];

    /* The operands of the packet that is being checked. */
    struct qnpu_access declared[QNPU_MAX_OPERANDS];
    unsigned declared_count;

    /* A bit for each byte of SRAM; none from @written_end on is set. */
    uint64_t *written;
    uint64_t written_end;
    /*
     * The job's first read of unwritten SRAM. It is reported only when the job
     * ends, because the cause may turn out to be a race, which has a more
     * useful report.
     */
    struct qnpu_trap unwritten;
    struct qnpu_packet_name unwritten_by;

    /* What the running launch has read and written, for each tensor. */
    struct qnpu_box boxes[QNPU_LAUNCH_MAX_TENSORS][2];
    /*
     * Local memory used by GEMMs that the running instance has not waited for.
     */
    struct qnpu_access in_flight[3 * QNPU_GEMMS_IN_FLIGHT];
    unsigned in_flight_count;
};

/* checker.c. Creates a stream's checker, or returns NULL if memory runs out. */
struct qnpu_checker *qnpu_checker_new(struct qnpu_job_state *job,
                                      uint64_t sram_size);
void qnpu_checker_begin_job(struct qnpu_checker *checker);
bool qnpu_checker_end_job(struct qnpu_worker *worker,
                          struct qnpu_checker *checker);
void qnpu_checker_free(struct qnpu_checker *checker);

/* An engine declares a packet's operands as it checks them. */
void qnpu_checker_declare(struct qnpu_checker *checker,
                          struct qnpu_footprint bytes, unsigned use);
/* Call this after declaring all operands and before accessing any. */
bool qnpu_checker_begin_packet(struct qnpu_worker *worker,
                               struct qnpu_checker *checker, bool runs);
bool qnpu_checker_end_packet(struct qnpu_worker *worker,
                             struct qnpu_checker *checker);
/*
 * Checks an access of the current packet for races with the other queues, and
 * adds it to the history.
 */
bool qnpu_checker_access(struct qnpu_worker *worker,
                         struct qnpu_checker *checker,
                         struct qnpu_access access);

/*
 * checker_sram.c. Records a write, or checks that a read is of written bytes.
 */
void qnpu_checker_touch(struct qnpu_worker *worker,
                        struct qnpu_checker *checker,
                        const struct qnpu_footprint *bytes, unsigned use,
                        uint64_t pc);

/* checker_tpc.c. A kernel's accesses are known only as it makes them. */
struct qnpu_kernel_site {
    struct qnpu_worker *worker;
    struct qnpu_checker *checker;
    const struct qnpu_launch *launch;
    uint64_t pc; /* of the instruction that makes the access */
};

/* Records an access to @size elements from @at, all inside the tensor. */
void qnpu_checker_tensor(const struct qnpu_kernel_site *site,
                         const struct qnpu_tensor *tensor,
                         const __le64 at[QNPU_DIMS],
                         const __le64 size[QNPU_DIMS], bool write);
void qnpu_checker_issue(const struct qnpu_kernel_site *site,
                        const struct qnpu_tile_quantized_gemm *issued,
                        unsigned sum_size);
/* Checks that a tile in local memory does not race with a GEMM in flight. */
bool qnpu_checker_tile(struct qnpu_worker *worker,
                       const struct qnpu_checker *checker, uint64_t addr,
                       uint64_t size, bool write);
bool qnpu_checker_end_launch(struct qnpu_worker *worker,
                             struct qnpu_checker *checker,
                             const struct qnpu_launch *launch);

#endif
