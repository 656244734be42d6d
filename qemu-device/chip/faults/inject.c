/* SPDX-License-Identifier: MIT */
/* When injected faults fire, and what they do to the chip as a whole. */
#include "../core/faults.h"
#include "inject_text.h"

#include <string.h>

#define DEFAULT_CELSIUS 105
#define DEFAULT_SLOWDOWN 10
#define DEFAULT_DELAY_US 1000
#define THROTTLED_SLOWDOWN 2
#define ALL_VECTORS ((1U << QNPU_VECTOR_COUNT) - 1)
#define PCIE_FAULTS                                                     \
    (QNPU_FAULT_BIT(PCIE_CORRECTABLE) | QNPU_FAULT_BIT(PCIE_NONFATAL) | \
     QNPU_FAULT_BIT(PCIE_FATAL))

/* Callbacks that must wait until the lock is dropped. */
struct effects {
    unsigned vectors;
    uint32_t bus_faults;
    bool back_on_bus;
};

static void deliver(struct qnpu_chip *chip, const struct effects *effects)
{
    if (chip->host.bus_fault) {
        for (unsigned fault = 0; fault < QNPU_FAULT_END; fault++) {
            if (effects->bus_faults >> fault & 1) {
                chip->host.bus_fault(chip->opaque, fault, true);
            }
        }
        if (effects->back_on_bus) {
            chip->host.bus_fault(chip->opaque, QNPU_FAULT_ALL_ONES, false);
        }
    }
    for (unsigned vector = 0; vector < QNPU_VECTOR_COUNT; vector++) {
        if (effects->vectors >> vector & 1) {
            qnpu_interrupt(chip, vector);
        }
    }
}

/* Element @index of the SplitMix64 sequence that starts from @seed. */
uint64_t qnpu_fault_random(uint64_t seed, uint64_t index)
{
    uint64_t bits = seed + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static void post(struct qnpu_chip *chip, enum qnpu_event event, uint64_t value,
                 struct effects *effects)
{
    qnpu_event_post_locked(chip, event, value);
    effects->vectors |= 1U << QNPU_VECTOR_EVENT;
}

static uint64_t default_value(const struct qnpu_chip *chip,
                              enum qnpu_fault fault, uint64_t random)
{
    switch (fault) {
    case QNPU_FAULT_LOST_IRQ:
        return QNPU_VECTOR_STREAM;
    case QNPU_FAULT_ECC_CORRECTED:
        return random % chip->hbm.size & QNPU_PHYS_ADDR_MASK;
    case QNPU_FAULT_OVERHEAT:
        return DEFAULT_CELSIUS;
    case QNPU_FAULT_SLOW:
        return DEFAULT_SLOWDOWN;
    case QNPU_FAULT_LINK_DELAY:
        return DEFAULT_DELAY_US;
    default:
        return 1;
    }
}

/*
 * False if the fault must wait for a job, packet, frame or interrupt to affect.
 */
static bool act_locked(struct qnpu_chip *chip, enum qnpu_fault fault,
                       struct effects *effects)
{
    const struct qnpu_fault_slot *slot = &chip->faults.slots[fault];

    switch (fault) {
    case QNPU_FAULT_SPURIOUS_IRQ:
        effects->vectors |= slot->has_value ? 1U << slot->value : ALL_VECTORS;
        return true;
    case QNPU_FAULT_ECC_CORRECTED:
        post(chip, QNPU_EVENT_ECC_CORRECTED, slot->value, effects);
        return true;
    case QNPU_FAULT_ECC_UNCORRECTED:
        if (slot->has_value) {
            qnpu_hbm_mark_bad(&chip->hbm, slot->value);
            post(chip, QNPU_EVENT_ECC_UNCORRECTED, slot->value, effects);
        }
        return slot->has_value;
    case QNPU_FAULT_OVERHEAT:
        if (!qnpu_fault_active(chip, fault)) {
            post(chip, QNPU_EVENT_THROTTLE, 1, effects);
        }
        break;
    case QNPU_FAULT_LINK_DOWN:
        post(chip, QNPU_EVENT_LINK_DOWN, 1, effects);
        chip->nic.ways_down |=
            slot->has_value
                ? UINT64_C(1) << qnpu_port_way(&chip->nic, slot->value)
                : UINT64_MAX;
        break;
    case QNPU_FAULT_SLOW:
    case QNPU_FAULT_DEAD_FIRMWARE:
        break;
    case QNPU_FAULT_ALL_ONES:
        effects->bus_faults |= (1U << fault) & ~chip->faults.active;
        break;
    case QNPU_FAULT_PCIE_CORRECTABLE:
    case QNPU_FAULT_PCIE_NONFATAL:
    case QNPU_FAULT_PCIE_FATAL:
        effects->bus_faults |= 1U << fault;
        return true;
    default:
        return false;
    }
    chip->faults.active |= 1U << fault;
    return true;
}

static void fire_locked(struct qnpu_chip *chip, enum qnpu_fault fault,
                        uint64_t random, struct effects *effects)
{
    struct qnpu_fault_slot *slot = &chip->faults.slots[fault];

    slot->random = random;
    slot->has_value = slot->trigger.has_value;
    slot->value = slot->has_value ? slot->trigger.value
                                  : default_value(chip, fault, random);
    if (act_locked(chip, fault, effects)) {
        slot->fired++;
    } else {
        chip->faults.pending |= 1U << fault;
    }
}

/* Different faults with the same seed must not fire together. */
static uint64_t draw(const struct qnpu_fault_slot *slot, uint64_t index)
{
    return qnpu_fault_random(
        qnpu_fault_random(slot->trigger.seed, slot->trigger.fault), index);
}

/* Counts a job or, for the faults whose rate is per frame, a frame. */
static void count(struct qnpu_chip *chip, bool frame)
{
    struct qnpu_faults *faults = &chip->faults;
    struct effects effects = { 0 };

    pthread_mutex_lock(&chip->lock);
    for (uint32_t armed = faults->armed; armed; armed &= armed - 1) {
        unsigned fault = __builtin_ctz(armed);
        struct qnpu_fault_slot *slot = &faults->slots[fault];
        bool by_frame = QNPU_FRAME_FAULTS >> fault & 1 && !slot->trigger.job;
        uint64_t job;

        if (by_frame != frame) {
            continue;
        }
        job = ++slot->seen;
        if (job == slot->trigger.job) {
            faults->armed &= ~(1U << fault);
        } else if ((draw(slot, 2 * job) >> 11) / 0x1p53 >= slot->trigger.rate) {
            continue;
        }
        fire_locked(chip, fault, draw(slot, 2 * job + 1), &effects);
    }
    pthread_mutex_unlock(&chip->lock);
    deliver(chip, &effects);
}

void qnpu_faults_count_job(struct qnpu_chip *chip)
{
    if (chip->faults.armed) {
        count(chip, false);
    }
}

void qnpu_faults_count_frame(struct qnpu_chip *chip)
{
    if (chip->faults.armed & QNPU_FRAME_FAULTS) {
        count(chip, true);
    }
}

bool qnpu_fault_take_locked(struct qnpu_chip *chip, enum qnpu_fault fault)
{
    struct qnpu_fault_slot *slot = &chip->faults.slots[fault];
    bool repeats =
        fault == QNPU_FAULT_FAILED_BOOT || fault == QNPU_FAULT_FAILED_RESET;

    if (!qnpu_fault_pending(chip, fault)) {
        return false;
    }
    if (!repeats || !--slot->value) {
        chip->faults.pending &= ~(1U << fault);
    }
    slot->fired++;
    return true;
}

bool qnpu_fault_take(struct qnpu_chip *chip, enum qnpu_fault fault,
                     struct qnpu_fault_slot *slot)
{
    bool taken;

    if (!qnpu_fault_pending(chip, fault)) {
        return false;
    }
    pthread_mutex_lock(&chip->lock);
    taken = qnpu_fault_take_locked(chip, fault);
    *slot = chip->faults.slots[fault];
    pthread_mutex_unlock(&chip->lock);
    return taken;
}

uint64_t qnpu_faults_slowdown(struct qnpu_chip *chip)
{
    uint64_t factor =
        qnpu_fault_active(chip, QNPU_FAULT_OVERHEAT) ? THROTTLED_SLOWDOWN : 1;

    if (qnpu_fault_active(chip, QNPU_FAULT_SLOW)) {
        pthread_mutex_lock(&chip->lock);
        factor *= chip->faults.slots[QNPU_FAULT_SLOW].value;
        pthread_mutex_unlock(&chip->lock);
    }
    return factor;
}

bool qnpu_chip_inject(struct qnpu_chip *chip, const char *text,
                      struct qnpu_message *why)
{
    struct qnpu_faults *faults = &chip->faults;
    struct effects effects = { 0 };
    struct qnpu_injection injection;
    struct qnpu_fault_slot *slot;
    uint32_t bit;

    if (!qnpu_injection_parse(&injection, text, chip->config.figures, why)) {
        return false;
    }
    bit = 1U << injection.fault;
    if (bit & PCIE_FAULTS && !chip->host.bus_fault) {
        return qnpu_explain(why, "%s needs a chip that is on a PCIe bus",
                            qnpu_fault_describe(injection.fault).name);
    }

    pthread_mutex_lock(&chip->lock);
    slot = &faults->slots[injection.fault];
    slot->trigger = injection;
    slot->seen = 0;
    faults->armed &= ~bit;
    faults->pending &= ~bit;
    if (injection.job || injection.rate > 0) {
        faults->armed |= bit;
    } else {
        fire_locked(chip, injection.fault, draw(slot, slot->fired), &effects);
        qnpu_scheduler_alert_locked(chip);
    }
    pthread_mutex_unlock(&chip->lock);
    deliver(chip, &effects);
    return true;
}

static void clear_locked(struct qnpu_chip *chip, enum qnpu_fault fault,
                         struct effects *effects)
{
    struct qnpu_faults *faults = &chip->faults;
    bool was_active = qnpu_fault_active(chip, fault);

    faults->armed &= ~(1U << fault);
    faults->pending &= ~(1U << fault);
    faults->active &= ~(1U << fault);
    faults->slots[fault].clears++;
    faults->slots[fault].hung_streams = 0;
    if (fault == QNPU_FAULT_ECC_UNCORRECTED) {
        qnpu_hbm_clear_bad(&chip->hbm);
    } else if (fault == QNPU_FAULT_OVERHEAT && was_active) {
        post(chip, QNPU_EVENT_THROTTLE, 0, effects);
    } else if (fault == QNPU_FAULT_LINK_DOWN && was_active) {
        chip->nic.ways_down = 0;
        post(chip, QNPU_EVENT_LINK_DOWN, 0, effects);
    } else if (fault == QNPU_FAULT_ALL_ONES && was_active) {
        effects->back_on_bus = true;
    }
}

bool qnpu_chip_clear_fault(struct qnpu_chip *chip, const char *name,
                           struct qnpu_message *why)
{
    bool all = !name || !strcmp(name, "all");
    enum qnpu_fault named = QNPU_FAULT_END;
    struct effects effects = { 0 };

    if (!all && !qnpu_fault_find(name, &named, why)) {
        return false;
    }
    pthread_mutex_lock(&chip->lock);
    for (unsigned fault = 0; fault < QNPU_FAULT_END; fault++) {
        if (all || fault == named) {
            clear_locked(chip, fault, &effects);
        }
    }
    qnpu_scheduler_alert_locked(chip);
    pthread_mutex_unlock(&chip->lock);
    deliver(chip, &effects);
    return true;
}

struct qnpu_fault_status qnpu_chip_fault_status(struct qnpu_chip *chip,
                                                enum qnpu_fault fault)
{
    struct qnpu_fault_status status = qnpu_fault_describe(fault);
    const struct qnpu_faults *faults = &chip->faults;

    pthread_mutex_lock(&chip->lock);
    status.armed = (faults->armed | faults->pending) >> fault & 1;
    status.active =
        qnpu_fault_active(chip, fault) || faults->slots[fault].hung_streams ||
        (fault == QNPU_FAULT_ECC_UNCORRECTED && chip->hbm.bad_pages);
    status.fired = faults->slots[fault].fired;
    pthread_mutex_unlock(&chip->lock);
    return status;
}
