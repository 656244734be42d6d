/* SPDX-License-Identifier: MIT */
/* The firmware: boot and reset, the command mailbox, events and interrupts. */
#include "faults.h"

#include <string.h>

void qnpu_interrupt(struct qnpu_chip *chip, unsigned vector)
{
    if (!qnpu_fault_active(chip, QNPU_FAULT_ALL_ONES) &&
        !qnpu_inject_lost_irq(chip, vector)) {
        chip->host.interrupt(chip->opaque, vector);
    }
}

void qnpu_event_post_locked(struct qnpu_chip *chip, enum qnpu_event event,
                            uint64_t value)
{
    struct qnpu_firmware *firmware = &chip->firmware;

    if (firmware->event_count < QNPU_EVENT_QUEUE) {
        unsigned slot = firmware->first_event + firmware->event_count++;

        firmware->events[slot % QNPU_EVENT_QUEUE] =
            (struct qnpu_queued_event){ event, value };
    }
}

enum qnpu_event qnpu_event_take_locked(struct qnpu_chip *chip)
{
    struct qnpu_firmware *firmware = &chip->firmware;
    struct qnpu_queued_event oldest = { QNPU_EVENT_NONE, 0 };

    if (firmware->event_count) {
        oldest = firmware->events[firmware->first_event];
        firmware->first_event = (firmware->first_event + 1) % QNPU_EVENT_QUEUE;
        firmware->event_count--;
    }
    firmware->event_value = oldest.value;
    return oldest.event;
}

void qnpu_event_raise(struct qnpu_chip *chip, enum qnpu_event event,
                      uint64_t value)
{
    pthread_mutex_lock(&chip->lock);
    qnpu_event_post_locked(chip, event, value);
    pthread_mutex_unlock(&chip->lock);
    qnpu_interrupt(chip, QNPU_VECTOR_EVENT);
}

bool qnpu_firmware_control_locked(struct qnpu_chip *chip, uint64_t value)
{
    struct qnpu_firmware *firmware = &chip->firmware;

    if (value == QNPU_CONTROL_BOOT
            ? firmware->state != QNPU_FW_HALTED
            : value != QNPU_CONTROL_RESET && value != QNPU_CONTROL_WIPE) {
        return false;
    }
    /* A higher value includes the effect of a lower one, or supersedes it. */
    firmware->control = qnpu_max(firmware->control, value);
    firmware->state = QNPU_FW_BUSY;
    qnpu_scheduler_alert_locked(chip);
    return true;
}

bool qnpu_firmware_command_locked(struct qnpu_chip *chip, uint64_t value)
{
    struct qnpu_firmware *firmware = &chip->firmware;

    if (firmware->status == QNPU_STATUS_BUSY) {
        return false;
    }
    firmware->command = value;
    memcpy(firmware->command_args, firmware->args, sizeof(firmware->args));
    firmware->status = QNPU_STATUS_BUSY;
    qnpu_scheduler_alert_locked(chip);
    return true;
}

static void flush_bus(struct qnpu_chip *chip)
{
    if (chip->host.flush) {
        chip->host.flush(chip->opaque);
    }
}

/*
 * Returns the firmware's new state. Even a reset that fails stops all streams,
 * since the driver is about to free their memory.
 */
static unsigned reset(struct qnpu_chip *chip, bool wipe)
{
    struct qnpu_firmware *firmware = &chip->firmware;
    bool failed;

    qnpu_destroy_contexts(chip);
    flush_bus(chip);
    if (wipe) {
        qnpu_hbm_wipe(chip);
    }

    pthread_mutex_lock(&chip->lock);
    *firmware = (struct qnpu_firmware){
        .state = firmware->state,
        .control = firmware->control,
        .heartbeat = firmware->heartbeat,
        .status = firmware->status == QNPU_STATUS_BUSY ? QNPU_STATUS_NOT_READY
                                                       : QNPU_STATUS_OK,
    };
    if (wipe) {
        qnpu_hbm_clear_bad(&chip->hbm);
    }
    failed = qnpu_fault_take_locked(chip, QNPU_FAULT_FAILED_RESET);
    chip->faults.active &= ~QNPU_FAULT_BIT(DEAD_FIRMWARE);
    pthread_mutex_unlock(&chip->lock);
    return failed ? QNPU_FW_FAILED : QNPU_FW_HALTED;
}

void qnpu_chip_reset(struct qnpu_chip *chip)
{
    unsigned state = reset(chip, true);

    pthread_mutex_lock(&chip->lock);
    chip->firmware.state = state;
    chip->firmware.control = 0;
    chip->firmware.status = QNPU_STATUS_OK;
    pthread_mutex_unlock(&chip->lock);
}

static unsigned boot(struct qnpu_chip *chip)
{
    bool failed;

    pthread_mutex_lock(&chip->lock);
    failed = qnpu_fault_take_locked(chip, QNPU_FAULT_FAILED_BOOT);
    /* The reset dropped the throttling event, so post it again. */
    if (!failed && !chip->firmware.event_count &&
        qnpu_fault_active(chip, QNPU_FAULT_OVERHEAT)) {
        qnpu_event_post_locked(chip, QNPU_EVENT_THROTTLE, 1);
    }
    pthread_mutex_unlock(&chip->lock);
    return failed ? QNPU_FW_FAILED : QNPU_FW_READY;
}

static void serve_control(struct qnpu_chip *chip, unsigned control)
{
    unsigned state = control == QNPU_CONTROL_BOOT
                         ? boot(chip)
                         : reset(chip, control == QNPU_CONTROL_WIPE);

    qnpu_trace(chip, QNPU_TRACE_CONTROL, control, state, 0, 0);
    pthread_mutex_lock(&chip->lock);
    if (!chip->firmware.control) {
        chip->firmware.state = state;
    }
    pthread_mutex_unlock(&chip->lock);
    if (control == QNPU_CONTROL_BOOT) {
        qnpu_interrupt(chip, QNPU_VECTOR_EVENT);
    }
}

static void serve_command(struct qnpu_chip *chip, bool ready)
{
    struct qnpu_firmware *firmware = &chip->firmware;
    /* No write changes these while the status is BUSY. */
    const uint64_t *args = firmware->command_args;
    uint64_t command = firmware->command & ~(uint64_t)QNPU_CMD_IRQ;
    bool interrupt = firmware->command & QNPU_CMD_IRQ;
    unsigned status = QNPU_STATUS_NOT_READY;
    uint64_t result = 0;

    if (ready) {
        qnpu_slice_begin(chip, NULL);
        status = qnpu_command_run(chip, qnpu_min(command, UINT32_MAX), args,
                                  &result);
        qnpu_slice_finish(chip);
        /* After these the driver may reuse bus addresses. */
        if (command == QNPU_CMD_TLB_FLUSH ||
            command == QNPU_CMD_CONTEXT_DESTROY ||
            command == QNPU_CMD_STREAM_DESTROY ||
            (command == QNPU_CMD_STREAM_CREATE && status != QNPU_STATUS_OK)) {
            flush_bus(chip);
        }
    }
    qnpu_trace(chip, QNPU_TRACE_COMMAND, command, args[0], status, 0);

    pthread_mutex_lock(&chip->lock);
    firmware->status = status;
    firmware->result = result;
    pthread_mutex_unlock(&chip->lock);
    if (interrupt) {
        qnpu_interrupt(chip, QNPU_VECTOR_COMMAND);
    }
}

void qnpu_firmware_serve(struct qnpu_chip *chip)
{
    struct qnpu_firmware *firmware = &chip->firmware;
    unsigned control;
    bool asked, ready;

    if (qnpu_fault_active(chip, QNPU_FAULT_ALL_ONES)) {
        return;
    }
    pthread_mutex_lock(&chip->lock);
    control = firmware->control;
    firmware->control = 0;
    pthread_mutex_unlock(&chip->lock);
    if (control) {
        serve_control(chip, control);
    }

    pthread_mutex_lock(&chip->lock);
    asked = firmware->status == QNPU_STATUS_BUSY &&
            !qnpu_fault_active(chip, QNPU_FAULT_DEAD_FIRMWARE);
    ready = firmware->state == QNPU_FW_READY;
    pthread_mutex_unlock(&chip->lock);
    if (asked) {
        serve_command(chip, ready);
    }
}
