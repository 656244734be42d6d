/* SPDX-License-Identifier: MIT */
/* The rig's host and its firmware interface. */
#include "rig.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PATIENCE_NS 120000000000ULL
#define GUARD HUGE_PAGE

void rig_abort(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not so: %s\n", file, line, condition);
    abort();
}

uint64_t real_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

bool keep_waiting(uint64_t since)
{
    uint64_t waited = real_ns() - since;

    if (waited > 20000) {
        nanosleep(&(struct timespec){ .tv_nsec = 20000 }, NULL);
    }
    return waited < PATIENCE_NS;
}

void sleep_ms(unsigned ms)
{
    nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000L }, NULL);
}

static void on_thread_start(void *opaque)
{
    ((struct rig *)opaque)->threads++;
}

static void on_thread_end(void *opaque)
{
    ((struct rig *)opaque)->threads--;
}

static void *on_map(void *opaque, uint64_t addr, uint64_t *size, bool write)
{
    struct rig *rig = opaque;
    uint64_t offset = addr - RIG_BUS_BASE;
    uint64_t room = rig->bus_paged ? PAGE - addr % PAGE : RIG_RAM_SIZE - offset;

    REQUIRE(rig->in_slice && *size);
    rig->maps++;
    if (offset >= RIG_RAM_SIZE || rig->bus_broken) {
        return NULL;
    }
    if (*size > room) {
        *size = room;
    }
    return rig->ram + offset;
}

static void on_slice_start(void *opaque)
{
    struct rig *rig = opaque;

    REQUIRE(!atomic_exchange(&rig->in_slice, true));
    rig->slices++;
}

static void on_slice_end(void *opaque)
{
    struct rig *rig = opaque;

    REQUIRE(atomic_exchange(&rig->in_slice, false));
    if (rig->stepping) {
        qnpu_chip_pause(rig->chip);
        rig->stepping = false;
    }
}

static void on_flush(void *opaque)
{
    struct rig *rig = opaque;

    REQUIRE(!rig->in_slice);
    rig->flushes++;
}

static void on_discard(void *opaque, uint64_t offset, uint64_t size)
{
    struct rig *rig = opaque;

    REQUIRE(offset < RIG_HBM_SIZE && size <= RIG_HBM_SIZE - offset);
    REQUIRE(!madvise(rig->hbm + offset, size, MADV_DONTNEED));
    rig->discarded_offset = offset;
    rig->discarded_size = size;
}

static void on_interrupt(void *opaque, unsigned vector)
{
    REQUIRE(vector < QNPU_VECTOR_COUNT);
    ((struct rig *)opaque)->interrupts[vector]++;
}

static bool clock_is_simulated(void *opaque)
{
    struct rig *rig = opaque;

    return rig->clock_step || rig->clock_frozen;
}

static uint64_t on_clock(void *opaque)
{
    struct rig *rig = opaque;
    uint64_t step = rig->clock_step, now;

    rig->clock_reads++;
    if (step || rig->clock_frozen) {
        return atomic_fetch_add(&rig->clock, step) + step;
    }
    now = real_ns();
    rig->clock = now;
    return now;
}

static void on_trace(void *opaque, enum qnpu_trace event,
                     const uint64_t args[4])
{
    struct rig *rig = opaque;

    REQUIRE(event < RIG_TRACES);
    rig->traces[event]++;
    if (event == QNPU_TRACE_JOB_END) {
        rig->slice_of_last_job_end = rig->slices;
    }
}

static void on_bus_fault(void *opaque, unsigned fault, bool active)
{
    ((struct rig *)opaque)->bus_faults[fault] += active ? 1 : -1;
}

static void on_link_send(void *opaque, struct qnpu_frame *frame)
{
    struct rig *rig = opaque;

    pthread_mutex_lock(&rig->frames_lock);
    qnpu_frames_add(&rig->frames, frame);
    pthread_mutex_unlock(&rig->frames_lock);
}

struct qnpu_frame *rig_take_frame(struct rig *rig)
{
    struct qnpu_frame *frame;

    pthread_mutex_lock(&rig->frames_lock);
    frame = qnpu_frames_take(&rig->frames);
    pthread_mutex_unlock(&rig->frames_lock);
    return frame;
}

/* An access just outside it crashes. */
static uint8_t *map_guarded(uint64_t size)
{
    uint8_t *memory = mmap(NULL, size + 2 * GUARD, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    REQUIRE(memory != MAP_FAILED);
    REQUIRE(!mprotect(memory + GUARD, size, PROT_READ | PROT_WRITE));
    return memory + GUARD;
}

static void configure(struct qnpu_config *config, const char *settings)
{
    char *copy = strdup(settings), *rest = copy;

    REQUIRE(qnpu_config_init(config, NULL, NULL));
    while (rest && *rest) {
        char *value = strsep(&rest, ",");
        const char *name = strsep(&value, "=");

        REQUIRE(strcmp(name, "profile") != 0
                    ? qnpu_config_set(config, name, value, NULL)
                    : qnpu_config_init(config, value, NULL));
    }
    config->figures[QNPU_FIGURE_HBM_SIZE] = RIG_HBM_SIZE;
    free(copy);
}

struct rig *rig_power_on(const char *settings)
{
    static const struct qnpu_host host = {
        .thread_start = on_thread_start,
        .thread_end = on_thread_end,
        .map = on_map,
        .slice_start = on_slice_start,
        .slice_end = on_slice_end,
        .flush = on_flush,
        .discard = on_discard,
        .interrupt = on_interrupt,
        .clock_ns = on_clock,
        .clock_is_simulated = clock_is_simulated,
        .trace = on_trace,
        .bus_fault = on_bus_fault,
        .link_send = on_link_send,
    };
    struct rig *rig = calloc(1, sizeof(*rig));
    struct qnpu_config config;

    REQUIRE(rig);
    pthread_mutex_init(&rig->frames_lock, NULL);
    configure(&config, settings);
    rig->thread_count = config.threads;
    rig->hbm = map_guarded(RIG_HBM_SIZE);
    rig->ram = map_guarded(RIG_RAM_SIZE);
    rig->chip = qnpu_chip_new(&config, rig->hbm, &host, rig, NULL);
    REQUIRE(rig->chip);
    return rig;
}

void rig_start(struct rig *rig)
{
    uint64_t interrupts = rig->interrupts[QNPU_VECTOR_EVENT];

    REQUIRE(rig_control(rig, QNPU_CONTROL_BOOT) == QNPU_FW_READY);
    AWAIT(rig->interrupts[QNPU_VECTOR_EVENT] > interrupts);
    rig->contexts = rig->streams = 0;
    context_create(rig, &rig->context);
    stream_create(&rig->context, &rig->stream, QNPU_PRIORITY_NORMAL);
}

struct rig *rig_new(const char *settings)
{
    struct rig *rig = rig_power_on(settings);

    rig_start(rig);
    return rig;
}

void rig_free(struct rig *rig)
{
    qnpu_chip_free(rig->chip);
    while (rig->frames.first) {
        free(rig_take_frame(rig));
    }
    REQUIRE(!rig->threads && !rig->in_slice);
    munmap(rig->hbm - GUARD, RIG_HBM_SIZE + 2 * GUARD);
    munmap(rig->ram - GUARD, RIG_RAM_SIZE + 2 * GUARD);
    free(rig);
}

uint64_t rig_read(struct rig *rig, uint64_t offset)
{
    return qnpu_chip_read(rig->chip, offset, 8);
}

uint64_t rig_counter(struct rig *rig, enum qnpu_counter counter)
{
    return rig_read(rig, QNPU_REG_COUNTER(counter));
}

unsigned rig_control(struct rig *rig, unsigned value)
{
    qnpu_chip_write(rig->chip, QNPU_REG_CONTROL, value, 8);
    AWAIT(rig_read(rig, QNPU_REG_FW_STATE) != QNPU_FW_BUSY);
    return rig_read(rig, QNPU_REG_FW_STATE);
}

void rig_pause(struct rig *rig)
{
    qnpu_chip_pause(rig->chip);
    REQUIRE(qnpu_chip_wait_paused(rig->chip, PATIENCE_NS));
}

void rig_pci_reset(struct rig *rig)
{
    rig_pause(rig);
    qnpu_chip_reset(rig->chip);
    qnpu_chip_resume(rig->chip);
}

void rig_inject(struct rig *rig, const char *text)
{
    REQUIRE(qnpu_chip_inject(rig->chip, text, NULL));
}

unsigned rig_command(struct rig *rig, const uint64_t *words)
{
    for (unsigned i = 0; i < QNPU_CMD_ARGS; i++) {
        qnpu_chip_write(rig->chip, QNPU_REG_CMD_ARG(i), words[1 + i], 8);
    }
    qnpu_chip_write(rig->chip, QNPU_REG_CMD, words[0], 8);
    AWAIT(rig_read(rig, QNPU_REG_CMD_STATUS) != QNPU_STATUS_BUSY);
    return rig_read(rig, QNPU_REG_CMD_STATUS);
}
