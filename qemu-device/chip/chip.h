/* SPDX-License-Identifier: MIT */
/*
 * The chip's interface to QEMU's PCI device, the sim backend, tests and
 * fuzzers. Functions may be called from any thread.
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
 * Sets "threads", "host-memory", "simd", "check" or a hardware parameter by its
 * property name. Numbers take the suffixes K, M, G and T.
 */
bool qnpu_config_set(struct qnpu_config *config, const char *name,
                     const char *value, struct qnpu_message *why);
/* Checks the settings together, as qnpu_chip_new() does. */
bool qnpu_config_check(const struct qnpu_config *config,
                       struct qnpu_message *why);

/* Trace events, with their arguments; see struct qnpu_host. */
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
 * Everything that the chip needs from its host. Callbacks run on the chip's own
 * threads, which then hold no lock that a register access needs.
 */
struct qnpu_host {
    /* Optional: called as each thread starts and ends. */
    void (*thread_start)(void *opaque);
    void (*thread_end)(void *opaque);
    /*
     * Returns a pointer to the host memory at bus address @addr, or NULL.
     * Reduces *@size to the bytes that are contiguous there. The pointer is
     * valid until @slice_end. Several workers may call this at once.
     */
    void *(*map)(void *opaque, uint64_t addr, uint64_t *size, bool write);
    /* Optional: called around each time slice, on the scheduler's thread. */
    void (*slice_start)(void *opaque);
    void (*slice_end)(void *opaque);
    /* Optional: forget cached bus translations. Called between time slices. */
    void (*flush)(void *opaque);
    /* Give a range of HBM's pages back to the host, so that it reads zeros. */
    void (*discard)(void *opaque, uint64_t offset, uint64_t size);
    /*
     * Optional: a wipe has freed all of HBM, and will discard it when this
     * returns. The host must drop interrupts that it has not delivered yet.
     * Called between time slices; qnpu_chip_reset() calls it on its caller's
     * thread.
     */
    void (*wipe)(void *opaque);
    void (*interrupt)(void *opaque, unsigned vector);
    /* A monotonic clock. */
    uint64_t (*clock_ns)(void *opaque);
    /*
     * Optional: whether @clock_ns is currently simulated. If so, a job's run
     * time is measured by that clock alone, not by the CPU time of the chip's
     * threads.
     */
    bool (*clock_is_simulated)(void *opaque);
    /* Optional. */
    void (*trace)(void *opaque, enum qnpu_trace event, const uint64_t args[4]);
    /*
     * Optional: carry out an injected fault that belongs to the bus. @fault is
     * a QNPU_FAULT_PCIE_* or QNPU_FAULT_ALL_ONES. When the latter is cleared,
     * this is called again with @active false. See inject.h.
     */
    void (*bus_fault)(void *opaque, unsigned fault, bool active);
    /*
     * The links; without these callbacks, all links are down. @link_send takes
     * ownership of the frame, and may lose it. @link_mtu returns the largest
     * payload of a frame to @peer. @link_carrier may be called from any thread.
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

/* These three never wait for a time slice to end. */
uint64_t qnpu_chip_read(struct qnpu_chip *chip, uint64_t offset, unsigned size);
void qnpu_chip_write(struct qnpu_chip *chip, uint64_t offset, uint64_t value,
                     unsigned size);
void qnpu_chip_doorbell(struct qnpu_chip *chip, unsigned stream,
                        uint32_t value);

/* Nor do these. The first takes ownership of an incoming frame: see frame.h. */
void qnpu_chip_receive(struct qnpu_chip *chip, struct qnpu_frame *frame);
/* Whether this chip's end of the route to @peer is up. */
bool qnpu_chip_carrier(struct qnpu_chip *chip, unsigned peer);
/* How many of the @size bytes of HBM at @offset come before a free page. */
uint64_t qnpu_chip_allocated(struct qnpu_chip *chip, uint64_t offset,
                             uint64_t size);

/*
 * Asks the threads to park between two time slices; requests nest. Waiting is a
 * separate call, so that the caller can meanwhile serve a @map that the time
 * slice is blocked in.
 */
void qnpu_chip_pause(struct qnpu_chip *chip);
bool qnpu_chip_wait_paused(struct qnpu_chip *chip, uint64_t timeout_ns);
void qnpu_chip_resume(struct qnpu_chip *chip);

/* A PCI reset, complete on return. The chip must be paused. */
void qnpu_chip_reset(struct qnpu_chip *chip);

#endif
