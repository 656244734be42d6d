/* SPDX-License-Identifier: MIT */
/*
 * Power, energy and temperature. Each follows the fraction of time that the
 * chip is busy, with its own lag. No timer is needed to update them.
 */
#include "faults.h"

#include <math.h>

#define POWER_LAG_NS 1e8
#define HEAT_LAG_NS 5e9
#define IDLE_CELSIUS 35
#define BUSY_CELSIUS 80

static double approach(double load, double target, double lags)
{
    return target + (load - target) * exp(-lags);
}

static void advance(struct qnpu_sensors *sensors, uint64_t until, double load)
{
    if (until > sensors->updated) {
        double elapsed = until - sensors->updated;

        sensors->power_load =
            approach(sensors->power_load, load, elapsed / POWER_LAG_NS);
        sensors->heat_load =
            approach(sensors->heat_load, load, elapsed / HEAT_LAG_NS);
        sensors->updated = until;
    }
}

void qnpu_sensors_add_busy(struct qnpu_chip *chip, uint64_t start, uint64_t end)
{
    pthread_mutex_lock(&chip->lock);
    advance(&chip->sensors, start, 0);
    advance(&chip->sensors, end, 1);
    chip->sensors.busy_ns += end - start;
    pthread_mutex_unlock(&chip->lock);
}

uint64_t qnpu_sensors_read_locked(struct qnpu_chip *chip, uint64_t reg,
                                  uint64_t now)
{
    uint64_t idle = chip->config.figures[QNPU_FIGURE_POWER_IDLE];
    uint64_t range = chip->config.figures[QNPU_FIGURE_POWER_LIMIT] - idle;
    bool hot = qnpu_fault_active(chip, QNPU_FAULT_OVERHEAT);
    /* Use a copy: the running time slice is busy but not yet accounted for. */
    struct qnpu_sensors sensors = chip->sensors;

    advance(&sensors, now, chip->scheduler.working);
    switch (reg) {
    case QNPU_REG_TEMPERATURE:
        return hot ? 1000 * chip->faults.slots[QNPU_FAULT_OVERHEAT].value
                   : 1000 * (IDLE_CELSIUS +
                             (BUSY_CELSIUS - IDLE_CELSIUS) * sensors.heat_load);
    case QNPU_REG_THROTTLE_AT:
        return 1000 * QNPU_THROTTLE_CELSIUS;
    case QNPU_REG_THROTTLED:
        return hot;
    case QNPU_REG_POWER:
        return 1e6 * (idle + range * sensors.power_load);
    default:
        /* A watt for a microsecond is a microjoule. */
        return idle * ((sensors.updated - sensors.powered_on) / 1000) +
               range * (sensors.busy_ns / 1000);
    }
}
