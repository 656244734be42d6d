/* SPDX-License-Identifier: MIT */
/*
 * The chip as its surroundings see it: QEMU's PCI glue, the sim backend, tests
 * and fuzzers. Functions may be called from any thread.
 */
#ifndef QNPU_CHIP_H
#define QNPU_CHIP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "qnpu/figures.h"

struct qnpu_chip;
struct qnpu_frame;

/* Why a call was refused, as a sentence for the user. */
struct qnpu_message {
    char text[1024];
};

struct qnpu_config {
    char profile[QNPU_PROFILE_NAME_SIZE];
    uint64_t figures[QNPU_FIGURE_END];
    unsigned threads;
    /* The cap on allocated HBM and SRAM, in bytes. */
    uint64_t host_memory;
    /* The name of a SIMD level, or empty for the host's best. */
    char simd[16];
    /* Races and stray accesses fail a job: see checker.h. */
    bool check;
};

/* Fills in every default. A NULL @profile is the default one. */
bool qnpu_config_init(struct qnpu_config *config, const char *profile,
                      struct qnpu_message *why);
/*
 * Sets "threads", "host-memory", "simd", "check" or a figure by its property
 * name. Numbers take the suffixes K, M, G and T.
 */
bool qnpu_config_set(struct qnpu_config *config, const char *name,
                     const char *value, struct qnpu_message *why);

/* Things worth a trace event; see struct qnpu_host. */
enum qnpu_trace {
    QNPU_TRACE_BAD_REGISTER, /* offset, size, is a write */
    QNPU_TRACE_BAD_DOORBELL, /* stream, value */
    QNPU_TRACE_CONTROL,      /* value, resulting firmware state */
    QNPU_TRACE_COMMAND,      /* command, first argument, status */
    QNPU_TRACE_JOB_START,    /* stream, job */
    QNPU_TRACE_JOB_END,      /* stream, job, run time in ns */
    QNPU_TRACE_PACKET,       /* stream, engine, opcode, address */
    QNPU_TRACE_STREAM_ERROR, /* stream, class, packet, address */
};

/*
 * All that the chip needs from outside. Callbacks come from the chip's own
 * threads, with no lock held that a register access takes.
 */
struct qnpu_host {
    /* Optional: bracket the life of each thread. */
    void (*thread_start)(void *opaque);
    void (*thread_end)(void *opaque);
    /*
     * Returns where the host memory at bus address @addr lies and cuts *@size
     * to what is contiguous there, or returns NULL. The pointer holds until
     * @slice_end. Several workers may call this at once.
     */
    void *(*map)(void *opaque, uint64_t addr, uint64_t *size, bool write);
    /* Optional: bracket each slice, on the scheduler's thread. */
    void (*slice_start)(void *opaque);
    void (*slice_end)(void *opaque);
    /* Optional: forget cached bus translations. Called between slices. */
    void (*flush)(void *opaque);
    /* Give a range of HBM's pages back to the host, so that it reads zeros. */
    void (*discard)(void *opaque, uint64_t offset, uint64_t size);
    /*
     * Optional: a wipe has freed all of HBM, and discards it when this returns.
     * Interrupts that have not been delivered yet are to be dropped. Called
     * between slices; by qnpu_chip_reset() on its caller's thread.
     */
    void (*wipe)(void *opaque);
    void (*interrupt)(void *opaque, unsigned vector);
    /* A monotonic clock. */
    uint64_t (*clock_ns)(void *opaque);
    /*
     * Optional: whether @clock_ns is simulated just now. A job is then charged
     * by that clock alone, and not by the CPU time of the chip's threads.
     */
    bool (*clock_is_simulated)(void *opaque);
    /* Optional. */
    void (*trace)(void *opaque, enum qnpu_trace event, const uint64_t args[4]);
    /*
     * Optional: an injected fault that only a bus can act out. @fault is
     * QNPU_FAULT_ALL_ONES, which is called again with @active false when it is
     * cleared, or a QNPU_FAULT_PCIE_*. See inject.h.
     */
    void (*bus_fault)(void *opaque, unsigned fault, bool active);
    /*
     * The links; with none of these, all are down. @link_send takes the frame
     * over, and may lose it. @link_mtu gives the most payload that a frame to
     * @peer can have. @link_carrier may come from any thread.
     */
    void (*link_send)(void *opaque, struct qnpu_frame *frame);
    uint32_t (*link_mtu)(void *opaque, unsigned peer);
    bool (*link_carrier)(void *opaque, unsigned peer);
};

/* @hbm is the caller's zeroed mapping of the configured size. */
struct qnpu_chip *qnpu_chip_new(const struct qnpu_config *config, void *hbm,
                                const struct qnpu_host *host, void *opaque,
                                struct qnpu_message *why);
void qnpu_chip_free(struct qnpu_chip *chip);

/* These three never wait for a slice to end. */
uint64_t qnpu_chip_read(struct qnpu_chip *chip, uint64_t offset, unsigned size);
void qnpu_chip_write(struct qnpu_chip *chip, uint64_t offset, uint64_t value,
                     unsigned size);
void qnpu_chip_doorbell(struct qnpu_chip *chip, unsigned stream,
                        uint32_t value);

/* Nor do these. The first takes over a frame that has arrived: see frame.h. */
void qnpu_chip_receive(struct qnpu_chip *chip, struct qnpu_frame *frame);
/* Whether this chip's end of the way to @peer works. */
bool qnpu_chip_carrier(struct qnpu_chip *chip, unsigned peer);
/* How many of the @size bytes of HBM at @offset come before a free page. */
uint64_t qnpu_chip_allocated(struct qnpu_chip *chip, uint64_t offset,
                             uint64_t size);

/*
 * Asks the threads to park between two slices; requests nest. Waiting is a step
 * of its own, so that the caller can serve a @map that the slice is blocked in.
 */
void qnpu_chip_pause(struct qnpu_chip *chip);
bool qnpu_chip_wait_paused(struct qnpu_chip *chip, uint64_t timeout_ns);
void qnpu_chip_resume(struct qnpu_chip *chip);

/* A PCI reset, complete on return. The chip must be paused. */
void qnpu_chip_reset(struct qnpu_chip *chip);

#endif
