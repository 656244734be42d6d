/* SPDX-License-Identifier: MIT */
/*
 * The sim backend: the chip inside this process, and a small driver for it that
 * behaves as the kernel's does. A bus address is simply a pointer.
 *
 * A function whose name ends in _locked needs its sim's @lock.
 */
#ifndef LIBACCEL_SIM_H
#define LIBACCEL_SIM_H

#include <pthread.h>

#include "backend/backend.h"
#include "backend/sim-config.h"
#include "chip/sparse.h"
#include "qnpu/regs.h"
#include "util/os.h"
#include "util/range.h"

#define SIM_MAX_BAD_PAGES 1024

/* Counts events, so that a thread can sleep until the next one. */
struct sim_signal {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic uint64_t count;
};

/* One chip. Every open of it in the process shares this. */
struct sim {
    struct sim_config config;
    struct qnpu_chip *chip;
    /* NULL if it is private. */
    struct qnpu_plug *plug;
    struct qnpu_sparse hbm;
    /* Under the lock of the list of sims. */
    unsigned index, opens;

    struct sim_signal interrupts;
    /* A job waits for another stream, so interrupts wake the watchdog. */
    atomic_bool holding_jobs;
    /* The chip has dropped off its bus. */
    atomic_bool gone;

    pthread_t watchdog;
    struct sim_signal watchdog_signal;
    atomic_bool watchdog_idle, watchdog_quit;

    /* Protects the fields below, the registers, and all objects of this sim. */
    pthread_mutex_t lock;
    /* The chip could not be recovered, and is stopped permanently. */
    bool wedged;
    struct sim_file *contexts[QNPU_MAX_CONTEXTS];
    struct sim_stream *streams[QNPU_MAX_STREAMS];
    struct range_space hbm_space;
    uint64_t hbm_used, hbm_retired;
    /*
     * A bad page's size is zero until it is retired, which happens once no
     * buffer holds it.
     */
    struct range bad_pages[SIM_MAX_BAD_PAGES];
    unsigned bad_page_count;
};

/*
 * One open device: an address space, which gets a context with its first
 * stream.
 */
struct sim_file {
    struct sim *sim;
    uint64_t *root;
    bool has_context;
    unsigned context;
};

/*
 * sim.c: opens a private chip, which no other open shares. @settings has the
 * syntax of ACCEL_SIM.
 */
enum accel_status sim_open_private(const char *settings, unsigned index,
                                   struct backend_device **device);
const char *sim_simd_level(const struct backend_device *device);

/* sim-chip.c: the chip's life, its interrupts and its commands. */
enum accel_status sim_new(const struct sim_config *config, unsigned index,
                          struct qnpu_fabric *fabric, struct sim **sim);
void sim_free(struct sim *sim);

void sim_signal_raise(struct sim_signal *signal);
/* Sleeps while the count is still @seen. */
void sim_signal_wait(struct sim_signal *signal, uint64_t seen,
                     int64_t deadline);

uint64_t sim_read(struct sim *sim, uint64_t reg);
/* The result for new work: zero, -ENODEV or -EIO. */
int sim_health_locked(const struct sim *sim);
/* Gives -EBUSY for QNPU_STATUS_STUCK, and -ETIMEDOUT for a dead chip. */
int sim_try_command_locked(struct sim *sim, enum qnpu_command command,
                           const uint64_t args[QNPU_CMD_ARGS]);
/* The same, but it resets a dead chip and tries again. */
int sim_command_locked(struct sim *sim, enum qnpu_command command,
                       const uint64_t args[QNPU_CMD_ARGS]);
#define SIM_COMMAND(sim, command, ...)          \
    sim_command_locked(sim, QNPU_CMD_##command, \
                       (const uint64_t[QNPU_CMD_ARGS]){ __VA_ARGS__ })
/* The last step of recovery. If it fails too, the sim is wedged. */
void sim_reset_locked(struct sim *sim);
/* Reads the chip's events, and recovers it if it has died. */
void sim_check_locked(struct sim *sim);

/*
 * Zeroed pages that cost nothing until touched, and that a child of fork() does
 * not inherit.
 */
void *sim_map_pages(uint64_t size);

/* sim-mmu.c: page tables. */
uint64_t *sim_table_new(void);
int sim_map_locked(struct sim_file *file, uint64_t va, uint64_t phys,
                   uint64_t size, bool read_only);
void sim_unmap_locked(struct sim_file *file, uint64_t va, uint64_t size);

/* sim-memory.c: buffers. */
void sim_retire_page_locked(struct sim *sim, uint64_t offset);
int sim_memory_create(struct backend_device *device, uint64_t size,
                      uint32_t flags, struct backend_memory **memory);
int sim_memory_wrap(struct backend_device *device, void *data, uint64_t size,
                    uint32_t flags, struct backend_memory **memory);
void sim_memory_free(struct backend_memory *memory);
int sim_memory_map(struct backend_memory *memory, void **data);
void sim_memory_unmap(struct backend_memory *memory, void *data);
int sim_memory_check(struct backend_memory *memory);
int sim_bind(struct backend_memory *memory, uint64_t va, bool read_only);
void sim_unbind(struct backend_memory *memory, uint64_t va);

/* sim-stream.c: streams, and the watchdog over them. */
void *sim_watchdog(void *sim);
/* Call after the chip has lost its streams. Restarts those that lost no job. */
void sim_restore_streams_locked(struct sim *sim);
int sim_stream_create(struct backend_device *device,
                      const struct drm_qnpu_stream_create *args,
                      struct backend_stream **stream);
void sim_stream_stop(struct backend_stream *stream);
void sim_stream_free(struct backend_stream *stream);
int sim_stream_state(struct backend_stream *stream,
                     struct drm_qnpu_stream_state *state, uint64_t *counters);
int sim_stream_wait(struct backend_stream *stream, uint64_t completed,
                    int64_t deadline);
int sim_stream_connect(struct backend_stream *stream,
                       const struct drm_qnpu_stream_connect *args);
int sim_submit(struct backend_stream *stream, const struct backend_job *job);
void sim_doorbell(struct backend_stream *stream, uint64_t submitted);

#endif
