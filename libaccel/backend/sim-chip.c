/* SPDX-License-Identifier: MIT */
/* The sim backend's chip: its host callbacks, its commands and its recovery. */
#include "backend/sim.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "chip/inject.h"
#include "qnpu/mmu.h"
#include "util/error.h"

#define HUGE_PAGE_SIZE (UINT64_C(1) << QNPU_PT_SHIFT(1))

/* The polling interval, in case an interrupt is lost. A reset raises none. */
#define COMMAND_POLL_NS (10 * NS_PER_MS)
#define CONTROL_POLL_NS NS_PER_MS

static void signal_init(struct sim_signal *signal)
{
    pthread_mutex_init(&signal->lock, NULL);
    os_cond_init(&signal->changed);
}

static void signal_destroy(struct sim_signal *signal)
{
    pthread_cond_destroy(&signal->changed);
    pthread_mutex_destroy(&signal->lock);
}

void sim_signal_raise(struct sim_signal *signal)
{
    pthread_mutex_lock(&signal->lock);
    signal->count++;
    pthread_mutex_unlock(&signal->lock);
    pthread_cond_broadcast(&signal->changed);
}

void sim_signal_wait(struct sim_signal *signal, uint64_t seen, int64_t deadline)
{
    bool in_time = true;

    pthread_mutex_lock(&signal->lock);
    while (signal->count == seen && in_time) {
        in_time = os_cond_wait(&signal->changed, &signal->lock, deadline);
    }
    pthread_mutex_unlock(&signal->lock);
}

void *sim_map_pages(uint64_t size)
{
    uint64_t slack = size < HUGE_PAGE_SIZE ? 0 : HUGE_PAGE_SIZE;
    char *pages;

    if (size > SIZE_MAX - slack) {
        return NULL;
    }
    pages = mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        return NULL;
    }
    if (slack) {
        size_t skip = -(uintptr_t)pages % HUGE_PAGE_SIZE;

        if (skip) {
            munmap(pages, skip);
        }
        pages += skip;
        munmap(pages + size, slack - skip);
    }
    /* Copy-on-write after a fork would split the huge pages. */
    madvise(pages, size, MADV_DONTFORK);
    madvise(pages, size, MADV_DONTDUMP);
    madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

static void *host_map(void *opaque, uint64_t addr, uint64_t *size, bool write)
{
    return (void *)(uintptr_t)addr;
}

static void host_discard(void *opaque, uint64_t offset, uint64_t size)
{
    struct sim *sim = opaque;

    qnpu_sparse_discard(&sim->hbm, offset, size);
}

static void host_interrupt(void *opaque, unsigned vector)
{
    struct sim *sim = opaque;

    sim_signal_raise(&sim->interrupts);
    if (vector == QNPU_VECTOR_EVENT ||
        (vector == QNPU_VECTOR_STREAM && sim->holding_jobs)) {
        sim_signal_raise(&sim->watchdog_signal);
    }
}

static uint64_t host_clock(void *opaque)
{
    return os_now();
}

static void host_bus_fault(void *opaque, unsigned fault, bool active)
{
    struct sim *sim = opaque;

    if (fault == QNPU_FAULT_ALL_ONES && active) {
        sim->gone = true;
        host_interrupt(sim, QNPU_VECTOR_EVENT);
    }
}

static void host_link_send(void *opaque, struct qnpu_frame *frame)
{
    qnpu_plug_send(((struct sim *)opaque)->plug, frame);
}

static uint32_t host_link_mtu(void *opaque, unsigned peer)
{
    return qnpu_plug_mtu(((struct sim *)opaque)->plug, peer);
}

static bool host_link_carrier(void *opaque, unsigned peer)
{
    return qnpu_plug_carrier(((struct sim *)opaque)->plug, peer);
}

static const struct qnpu_host lone_host = {
    .map = host_map,
    .discard = host_discard,
    .interrupt = host_interrupt,
    .clock_ns = host_clock,
    .bus_fault = host_bus_fault,
};

uint64_t sim_read(struct sim *sim, uint64_t reg)
{
    return qnpu_chip_read(sim->chip, reg, sizeof(uint64_t));
}

static void sim_write(struct sim *sim, uint64_t reg, uint64_t value)
{
    qnpu_chip_write(sim->chip, reg, value, sizeof(value));
}

int sim_health_locked(const struct sim *sim)
{
    return sim->gone ? -ENODEV : sim->wedged ? -EIO : 0;
}

static bool is_alive(struct sim *sim)
{
    uint64_t beat = sim_read(sim, QNPU_REG_HEARTBEAT);

    return !sim->gone && sim_read(sim, QNPU_REG_HEARTBEAT) != beat;
}

/*
 * No time limit: on a busy host, only the heartbeat shows whether the chip is
 * slow or dead.
 */
static uint64_t run_command(struct sim *sim, enum qnpu_command command,
                            const uint64_t args[QNPU_CMD_ARGS])
{
    for (unsigned i = 0; i < QNPU_CMD_ARGS; i++) {
        sim_write(sim, QNPU_REG_CMD_ARG(i), args[i]);
    }
    sim_write(sim, QNPU_REG_CMD, command | QNPU_CMD_IRQ);
    for (;;) {
        uint64_t seen = sim->interrupts.count;
        uint64_t status = sim_read(sim, QNPU_REG_CMD_STATUS);

        if (status != QNPU_STATUS_BUSY || !is_alive(sim)) {
            return status;
        }
        sim_signal_wait(&sim->interrupts, seen, os_now() + COMMAND_POLL_NS);
    }
}

int sim_try_command_locked(struct sim *sim, enum qnpu_command command,
                           const uint64_t args[QNPU_CMD_ARGS])
{
    switch (sim->gone ? QNPU_STATUS_BUSY : run_command(sim, command, args)) {
    case QNPU_STATUS_OK:
        return 0;
    case QNPU_STATUS_NO_MEMORY:
        return -ENOMEM;
    case QNPU_STATUS_STUCK:
        return -EBUSY;
    case QNPU_STATUS_EXISTS:
        return -EEXIST;
    case QNPU_STATUS_BUSY:
        return -ETIMEDOUT;
    default:
        return -EINVAL;
    }
}

int sim_command_locked(struct sim *sim, enum qnpu_command command,
                       const uint64_t args[QNPU_CMD_ARGS])
{
    while (!sim->wedged) {
        int err = sim_try_command_locked(sim, command, args);

        if (err != -ETIMEDOUT) {
            return err;
        }
        sim_reset_locked(sim);
    }
    return sim_health_locked(sim);
}

static bool control(struct sim *sim, uint64_t action, uint64_t expected)
{
    sim_write(sim, QNPU_REG_CONTROL, action);
    for (;;) {
        uint64_t seen = sim->interrupts.count;
        uint64_t state = sim_read(sim, QNPU_REG_FW_STATE);

        if (state != QNPU_FW_BUSY || sim->gone) {
            return state == expected && !sim->gone;
        }
        sim_signal_wait(&sim->interrupts, seen, os_now() + CONTROL_POLL_NS);
    }
}

static bool restart(struct sim *sim)
{
    if (sim->gone || !control(sim, QNPU_CONTROL_RESET, QNPU_FW_HALTED) ||
        !control(sim, QNPU_CONTROL_BOOT, QNPU_FW_READY)) {
        return false;
    }
    for (unsigned id = 0; id < QNPU_MAX_CONTEXTS; id++) {
        uint64_t args[QNPU_CMD_ARGS] = { id };

        if (sim->contexts[id]) {
            args[1] = (uintptr_t)sim->contexts[id]->root | QNPU_PHYS_HOST;
            if (run_command(sim, QNPU_CMD_CONTEXT_CREATE, args) !=
                QNPU_STATUS_OK) {
                return false;
            }
        }
    }
    return true;
}

void sim_reset_locked(struct sim *sim)
{
    if (!restart(sim)) {
        /*
         * Like the kernel turning off bus mastering: memory can now be freed.
         */
        qnpu_chip_pause(sim->chip);
        do {
            sim->wedged = qnpu_chip_wait_paused(sim->chip, NS_PER_S);
        } while (!sim->wedged);
    }
    sim_restore_streams_locked(sim);
    sim_signal_raise(&sim->interrupts);
}

void sim_check_locked(struct sim *sim)
{
    if (sim->wedged) {
        return;
    }
    for (unsigned i = 0; i < QNPU_EVENT_QUEUE; i++) {
        uint64_t event = sim_read(sim, QNPU_REG_EVENT);

        if (event == QNPU_EVENT_NONE) {
            break;
        }
        if (event == QNPU_EVENT_ECC_UNCORRECTED) {
            sim_retire_page_locked(sim, sim_read(sim, QNPU_REG_EVENT_VALUE));
        }
    }
    if (!is_alive(sim)) {
        sim_reset_locked(sim);
    }
}

static enum accel_status arm_faults(struct sim *sim)
{
    for (unsigned i = 0; i < sim->config.fault_count; i++) {
        const struct sim_fault *fault = &sim->config.faults[i];
        struct qnpu_message why;

        if ((fault->device == SIM_EVERY_DEVICE ||
             fault->device == (int)sim->index) &&
            !qnpu_chip_inject(sim->chip, fault->text, &why)) {
            return error_set(ACCEL_ERROR_INVALID, "ACCEL_SIM: inject=%s: %s",
                             fault->text, why.text);
        }
    }
    return ACCEL_OK;
}

static enum accel_status start_chip(struct sim *sim, struct qnpu_fabric *fabric)
{
    const struct sim_config *config = &sim->config;
    struct qnpu_host host = lone_host;
    struct qnpu_message why;

    if (fabric) {
        host.link_send = host_link_send;
        host.link_mtu = host_link_mtu;
        host.link_carrier = host_link_carrier;
        sim->plug = qnpu_plug_new(fabric, &config->chip, &config->nodes, &why);
    }
    if (sim->plug || !fabric) {
        sim->chip =
            qnpu_chip_new(&config->chip, sim->hbm.base, &host, sim, &why);
    }
    if (!sim->chip) {
        return error_set(ACCEL_ERROR_INVALID, "ACCEL_SIM: %s", why.text);
    }
    TRY(arm_faults(sim));
    if (sim->plug) {
        qnpu_plug_set_chip(sim->plug, sim->chip);
    }
    return ACCEL_OK;
}

static enum accel_status power_on(struct sim *sim, struct qnpu_fabric *fabric)
{
    uint64_t hbm_size = sim->config.chip.figures[QNPU_FIGURE_HBM_SIZE];
    int err;

    sim->hbm_space.end = hbm_size;
    if (!qnpu_sparse_map(&sim->hbm, hbm_size)) {
        return error_set(ACCEL_ERROR_NO_MEMORY,
                         "cannot reserve %" PRIu64 " bytes of address space "
                         "for HBM: lift ulimit -v, or set a smaller "
                         "ACCEL_SIM=hbm-size=SIZE",
                         hbm_size);
    }
    TRY(start_chip(sim, fabric));
    if (!control(sim, QNPU_CONTROL_BOOT, QNPU_FW_READY)) {
        return error_set(ACCEL_ERROR_DEVICE_LOST,
                         "the firmware of device %u failed to boot",
                         sim->index);
    }
    err = pthread_create(&sim->watchdog, NULL, sim_watchdog, sim);
    return err ? error_from_errno(-err, "cannot start a thread") : ACCEL_OK;
}

static void power_off(struct sim *sim)
{
    if (sim->plug) {
        qnpu_plug_set_chip(sim->plug, NULL);
    }
    qnpu_chip_free(sim->chip);
    qnpu_plug_free(sim->plug);
    qnpu_sparse_unmap(&sim->hbm);
    signal_destroy(&sim->interrupts);
    signal_destroy(&sim->watchdog_signal);
    pthread_mutex_destroy(&sim->lock);
    free(sim);
}

enum accel_status sim_new(const struct sim_config *config, unsigned index,
                          struct qnpu_fabric *fabric, struct sim **result)
{
    struct sim *sim = calloc(1, sizeof(*sim));
    sigset_t before;
    enum accel_status status;

    if (!sim) {
        return error_no_memory();
    }
    sim->config = *config;
    sim->index = index;
    signal_init(&sim->interrupts);
    signal_init(&sim->watchdog_signal);
    pthread_mutex_init(&sim->lock, NULL);

    os_block_signals(&before);
    status = power_on(sim, fabric);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (status != ACCEL_OK) {
        power_off(sim);
        return status;
    }
    *result = sim;
    return ACCEL_OK;
}

void sim_free(struct sim *sim)
{
    sim->watchdog_quit = true;
    sim_signal_raise(&sim->watchdog_signal);
    pthread_join(sim->watchdog, NULL);
    power_off(sim);
}
