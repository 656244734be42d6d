/* SPDX-License-Identifier: MIT */
/*
 * A chip with a small host and driver around it, for tests and fuzzers. It
 * talks to the chip only through registers, rings and page tables, and aborts
 * if the chip breaks a promise of chip.h.
 */
#ifndef TESTS_CHIP_RIG_H
#define TESTS_CHIP_RIG_H

#include <pthread.h>
#include <stdatomic.h>

#include "qnpu/mmu.h"
#include "qnpu/packets.h"
#include "qnpu/regs.h"
#include "qnpu/stream.h"
#include "qnpu/tpc.h"

#include "../../qemu-device/chip/frame.h"
#include "../../qemu-device/chip/inject.h"

#define PAGE QNPU_PAGE_SIZE
#define MIB (1ULL << 20)
#define HUGE_PAGE (2 * MIB)
#define RIG_HBM_SIZE (256 * MIB)
#define RIG_RAM_SIZE (256 * MIB)
#define RIG_BUS_BASE 0x100000000ULL
#define RIG_SRAM_SIZE MIB
#define RIG_SLOTS 8
#define RIG_TRACES (QNPU_TRACE_STREAM_ERROR + 1)
#define ONE_F32 0x3f800000

#define MME QNPU_ENGINE_MME
#define TPC QNPU_ENGINE_TPC
#define DMA0 QNPU_ENGINE_DMA0
#define DMA1 QNPU_ENGINE_DMA1
#define NIC QNPU_ENGINE_NIC

#define REQUIRE(condition) \
    ((condition) ? (void)0 : rig_abort(__FILE__, __LINE__, #condition))
_Noreturn void rig_abort(const char *file, int line, const char *condition);

/* Waits for the chip, for far longer than even a loaded machine needs. */
#define AWAIT(condition)                                \
    for (uint64_t since_ = real_ns(); !(condition);) {  \
        REQUIRE(keep_waiting(since_) && #condition[0]); \
    }
uint64_t real_ns(void);
bool keep_waiting(uint64_t since);
void sleep_ms(unsigned ms);

enum placement {
    IN_HBM,
    IN_HUGE_PAGES,
    IN_SCATTERED_HBM, /* no two neighbouring pages are contiguous */
    IN_HOST,
    IN_SCATTERED_HOST,
    PLACEMENTS
};

struct buffer {
    uint64_t va, size;
    /* The lowest page, which is the last one if they are scattered. */
    uint64_t physical;
    uint8_t *data;
    bool scattered;
};

struct context {
    struct rig *rig;
    unsigned id;
    uint64_t root, next_va;
};

#define JOB_BYTES 8192
#define JOB_PARAMS 16

struct job {
    _Alignas(8) uint8_t commands[QNPU_ENGINE_COUNT][JOB_BYTES];
    uint64_t params[JOB_PARAMS];
    uint32_t size[QNPU_ENGINE_COUNT];
    /* Where the last packet starts. */
    uint32_t last[QNPU_ENGINE_COUNT];
    uint32_t param_count;
};

struct stream {
    struct context *context;
    unsigned id, priority;
    uint64_t submitted;
    struct buffer ring_memory, job_memory;
    struct qnpu_ring *ring;
};

struct rig {
    struct qnpu_chip *chip;
    uint8_t *hbm, *ram;
    uint64_t hbm_used, ram_used;
    unsigned thread_count, contexts, streams;
    struct context context;
    struct stream stream;

    /* If not zero, each read of the clock advances it by this much. */
    _Atomic uint64_t clock_step;
    _Atomic bool clock_frozen;
    /*
     * bus_paged: host memory is mapped page by page, as through an IOMMU.
     * bus_broken: it cannot be mapped at all.
     */
    _Atomic bool bus_paged, bus_broken;
    /* Pauses the chip at the end of the next slice, and is then cleared. */
    _Atomic bool stepping;

    /* What the host callbacks have recorded. */
    _Atomic uint64_t clock, clock_reads, slices, flushes, maps;
    _Atomic uint64_t interrupts[QNPU_VECTOR_COUNT], traces[RIG_TRACES];
    _Atomic uint64_t slice_of_last_job_end;
    _Atomic uint64_t discarded_offset, discarded_size;
    _Atomic int bus_faults[QNPU_FAULT_END];
    _Atomic int threads;
    _Atomic bool in_slice;
    /* What it has sent over its links. */
    struct qnpu_frames frames;
    pthread_mutex_t frames_lock;
};

/* @settings is like "profile=tpu-v4,threads=4". The firmware is halted. */
struct rig *rig_power_on(const char *settings);
/* Boots, and makes the rig's own context and stream. */
void rig_start(struct rig *rig);
struct rig *rig_new(const char *settings);
void rig_free(struct rig *rig);

uint64_t rig_read(struct rig *rig, uint64_t offset);
uint64_t rig_counter(struct rig *rig, enum qnpu_counter counter);
/* Returns the firmware's state once it has taken effect. */
unsigned rig_control(struct rig *rig, unsigned value);
void rig_pause(struct rig *rig);
void rig_pci_reset(struct rig *rig);
/*
 * Returns the oldest frame that the chip has sent, for the caller to free, or
 * NULL.
 */
struct qnpu_frame *rig_take_frame(struct rig *rig);
void rig_inject(struct rig *rig, const char *text);

/* Runs a command with its arguments, and returns its status. */
#define COMMAND(rig, ...) \
    rig_command(rig, (const uint64_t[1 + QNPU_CMD_ARGS]){ __VA_ARGS__ })
unsigned rig_command(struct rig *rig, const uint64_t *words);

void context_create(struct rig *rig, struct context *context);
/* The entry of @level for @va; missing tables are created in host memory. */
uint64_t *context_entry(struct context *context, uint64_t va, unsigned level);
void context_flush(struct context *context);

/* Zeroed and writable, with unmapped addresses on both sides. */
struct buffer buffer_new(struct context *context, uint64_t size,
                         enum placement placement);
void buffer_write(const struct buffer *buffer, uint64_t offset,
                  const void *data, uint64_t size);
void buffer_read(const struct buffer *buffer, uint64_t offset, void *data,
                 uint64_t size);
uint64_t buffer_word(const struct buffer *buffer, uint64_t index);

/* Empties the one job that is built at a time. */
struct job *job_new(void);
/* A packet's label is its offset plus one. */
void job_packet(struct job *job, unsigned engine, unsigned opcode,
                const void *body, size_t size);
#define EMIT(job, engine, op, type, ...)                                 \
    job_packet(job, engine, QNPU_OP_##op, &(struct type){ __VA_ARGS__ }, \
               sizeof(struct type))
/* Patches the last packet's field at byte @offset of the body. */
void job_patch(struct job *job, unsigned engine, size_t offset, unsigned source,
               unsigned index, uint64_t scale);
/* Returns the value to pass to job_end_loop(). */
uint32_t job_loop(struct job *job, unsigned engine, uint64_t count,
                  unsigned reg);
void job_end_loop(struct job *job, unsigned engine, uint32_t loop);
void job_launch(struct job *job, const struct qnpu_launch *launch,
                const struct qnpu_tensor *tensors);
/* A job that never ends. */
struct job *job_endless(void);

void stream_create(struct context *context, struct stream *stream,
                   unsigned priority);
/* Destroys the stream, and creates it again in the same memory. */
void stream_renew(struct stream *stream);
/* Fills the next slot, which the caller may change before stream_ring(). */
struct qnpu_job *stream_prepare(struct stream *stream, const struct job *job);
void stream_ring(struct stream *stream);
void stream_submit(struct stream *stream, const struct job *job);
uint64_t ring_load(const __le64 *field);
bool stream_stopped(const struct stream *stream);
bool stream_done(const struct stream *stream);
/* Waits for every job. If the stream stops on an error, it is created again. */
struct qnpu_error stream_finish(struct stream *stream);
/* Runs @job on the rig's own stream. */
struct qnpu_error rig_run(struct rig *rig, const struct job *job);

#endif
