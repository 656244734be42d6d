/* SPDX-License-Identifier: MIT */
/* The register file. An access waits for nothing but the chip's lock. */
#include "faults.h"

#include <string.h>

static bool is_access(uint64_t offset, unsigned size)
{
    return (size == 4 || size == 8) && offset % size == 0;
}

/* Whether @reg is one of the @count registers from @first on, and its index. */
static bool in_array(uint64_t reg, uint64_t first, unsigned count,
                     unsigned *index)
{
    *index = (reg - first) / 8;
    return reg >= first && reg - first < 8 * count;
}

static bool is_sensor(uint64_t reg)
{
    return reg >= QNPU_REG_TEMPERATURE && reg <= QNPU_REG_ENERGY;
}

static bool read_array_locked(struct qnpu_chip *chip, uint64_t reg,
                              uint64_t *value)
{
    unsigned i;

    if (in_array(reg, QNPU_REG_PROFILE, QNPU_PROFILE_NAME_SIZE / 8, &i)) {
        memcpy(value, &chip->config.profile[8 * i], 8);
    } else if (in_array(reg, QNPU_REG_CMD_ARG(0), QNPU_CMD_ARGS, &i)) {
        *value = chip->firmware.args[i];
    } else if (in_array(reg, QNPU_REG_FIGURE(0), QNPU_FIGURE_SLOTS, &i)) {
        *value = i < QNPU_FIGURE_END ? chip->config.figures[i] : 0;
    } else if (in_array(reg, QNPU_REG_COUNTER(0), QNPU_COUNTER_SLOTS, &i)) {
        *value = i < QNPU_COUNTER_END ? chip->counters[i] : 0;
    } else {
        return false;
    }
    return true;
}

static bool read_locked(struct qnpu_chip *chip, uint64_t reg, bool high_half,
                        uint64_t *value)
{
    struct qnpu_firmware *firmware = &chip->firmware;

    switch (reg) {
    case QNPU_REG_MAGIC:
        *value = QNPU_MAGIC;
        return true;
    case QNPU_REG_CONTROL:
        *value = 0;
        return true;
    case QNPU_REG_FW_STATE:
        *value = firmware->state;
        return true;
    case QNPU_REG_FW_VERSION:
        *value = QNPU_FW_MAJOR << 16 | QNPU_FW_MINOR;
        return true;
    case QNPU_REG_HEARTBEAT:
        firmware->heartbeat +=
            firmware->state == QNPU_FW_READY &&
            !qnpu_fault_active(chip, QNPU_FAULT_DEAD_FIRMWARE);
        *value = firmware->heartbeat;
        return true;
    case QNPU_REG_CMD:
        *value = firmware->command;
        return true;
    case QNPU_REG_CMD_STATUS:
        *value = firmware->status;
        return true;
    case QNPU_REG_CMD_RESULT:
        *value = firmware->result;
        return true;
    case QNPU_REG_EVENT:
        *value = high_half ? 0 : qnpu_event_take_locked(chip);
        return true;
    case QNPU_REG_EVENT_VALUE:
        *value = firmware->event_value;
        return true;
    case QNPU_REG_MEMORY_LIMIT:
        *value = chip->config.host_memory;
        return true;
    case QNPU_REG_MEMORY_USED:
        *value = chip->memory_used;
        return true;
    default:
        return read_array_locked(chip, reg, value);
    }
}

uint64_t qnpu_chip_read(struct qnpu_chip *chip, uint64_t offset, unsigned size)
{
    uint64_t reg = offset & ~UINT64_C(7), value = 0, now;
    bool high_half = offset != reg, known = true, is_port;
    unsigned slot;

    if (qnpu_fault_active(chip, QNPU_FAULT_ALL_ONES)) {
        return size < 8 ? (UINT64_C(1) << 8 * size) - 1 : UINT64_MAX;
    }
    if (!is_access(offset, size)) {
        qnpu_trace(chip, QNPU_TRACE_BAD_REGISTER, offset, size, false, 0);
        return 0;
    }
    /* These two call the host, so do them before taking the lock. */
    now = is_sensor(reg) ? qnpu_clock(chip) : 0;
    is_port = in_array(reg, QNPU_REG_PORT(0, 0),
                       QNPU_MAX_PORTS * QNPU_PORT_SLOTS, &slot);
    if (is_port) {
        value = qnpu_port_read(&chip->nic, slot / QNPU_PORT_SLOTS,
                               slot % QNPU_PORT_SLOTS);
    }

    pthread_mutex_lock(&chip->lock);
    if (high_half && chip->latched && chip->latched_offset == reg) {
        value = (uint64_t)chip->latched_high << 32;
    } else if (is_sensor(reg)) {
        value = qnpu_sensors_read_locked(chip, reg, now);
    } else if (!is_port) {
        known = read_locked(chip, reg, high_half, &value);
    }
    chip->latched = size == 4 && !high_half;
    chip->latched_offset = reg;
    chip->latched_high = value >> 32;
    pthread_mutex_unlock(&chip->lock);

    if (!known) {
        qnpu_trace(chip, QNPU_TRACE_BAD_REGISTER, offset, size, false, 0);
    }
    return size == 8 ? value : (uint32_t)(high_half ? value >> 32 : value);
}

static bool write_locked(struct qnpu_chip *chip, uint64_t offset,
                         uint64_t value, unsigned size)
{
    unsigned i;

    switch (offset) {
    case QNPU_REG_CONTROL:
        return qnpu_firmware_control_locked(chip, value);
    case QNPU_REG_CMD:
        return qnpu_firmware_command_locked(chip, value);
    case QNPU_REG_CONTROL + 4:
    case QNPU_REG_CMD + 4:
        /*
         * The write to the low half did the work; the high half must be zero.
         */
        return !value;
    default:
        if (!in_array(offset, QNPU_REG_CMD_ARG(0), QNPU_CMD_ARGS, &i)) {
            return false;
        }
        memcpy((uint8_t *)&chip->firmware.args[i] + offset % 8, &value, size);
        return true;
    }
}

void qnpu_chip_write(struct qnpu_chip *chip, uint64_t offset, uint64_t value,
                     unsigned size)
{
    bool accepted = false;

    if (qnpu_fault_active(chip, QNPU_FAULT_ALL_ONES)) {
        return;
    }
    if (is_access(offset, size)) {
        pthread_mutex_lock(&chip->lock);
        accepted = write_locked(chip, offset,
                                size == 4 ? (uint32_t)value : value, size);
        pthread_mutex_unlock(&chip->lock);
    }
    if (!accepted) {
        qnpu_trace(chip, QNPU_TRACE_BAD_REGISTER, offset, size, true, 0);
    }
}
