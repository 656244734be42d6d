/* SPDX-License-Identifier: MIT */
/*
 * Fuzzes what a driver controls: registers, commands, doorbells and page
 * tables, while faults are injected. Whatever happens, a reset must restore the
 * chip.
 */
#include "fuzz.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_STEPS 64
#define DATA_PAGES 4

static struct rig *rig;
static struct buffer data;

/* Returns once the chip has had time for whatever it was last asked. */
static void settle(void)
{
    uint64_t since = real_ns();

    while ((qnpu_chip_read(rig->chip, QNPU_REG_CMD_STATUS, 4) ==
                QNPU_STATUS_BUSY ||
            qnpu_chip_read(rig->chip, QNPU_REG_FW_STATE, 4) == QNPU_FW_BUSY) &&
           real_ns() - since < 1000000) {
        keep_waiting(since);
    }
}

static uint64_t take_physical(void)
{
    uint64_t base = take_byte() % 2 ? RIG_BUS_BASE | QNPU_PHYS_HOST : 0;

    return base + take_number(16) * PAGE;
}

static void send_command(void)
{
    unsigned command = take_number(QNPU_CMD_RESUME + 2);
    bool takes_pages =
        command == QNPU_CMD_HBM_ALLOC || command == QNPU_CMD_HBM_FREE;
    uint64_t args[QNPU_CMD_ARGS] = { take_number(4) };

    args[1] =
        command == QNPU_CMD_CONTEXT_CREATE ? take_physical() : take_number(4);
    if (takes_pages) {
        args[0] *= PAGE;
        args[1] *= PAGE;
    } else if (command == QNPU_CMD_STREAM_CREATE) {
        args[2] = take_physical();
        args[3] = take_number(5);
        args[4] = take_number(QNPU_PRIORITY_COUNT);
        args[5] = take_number(4) * PAGE;
        args[6] = take_number(2);
    }
    for (unsigned i = 0; i < QNPU_CMD_ARGS; i++) {
        qnpu_chip_write(rig->chip, QNPU_REG_CMD_ARG(i), args[i], 8);
    }
    qnpu_chip_write(rig->chip, QNPU_REG_CMD, command | (take_byte() & 1) << 8,
                    8);
}

static void access_register(bool write)
{
    uint64_t offset = take_bytes(2) % (write ? 0x100 : 0x1000);
    unsigned size = 1 << take_byte() % 4;

    if (write) {
        qnpu_chip_write(rig->chip, offset, take_number(16), size);
    } else {
        qnpu_chip_read(rig->chip, offset, size);
    }
}

static void submit(void)
{
    struct job *job = take_byte() % 4 ? job_new() : job_endless();

    EMIT(job, DMA1, COPY, qnpu_copy, 1, 0, { data.size - 8, 1, 1, 1, 1 },
         { data.va, { 1 } }, { data.va + 8, { 1 } });
    stream_submit(&rig->stream, job);
}

/* Changes a page table, the ring or a job, while the chip may be reading it. */
static void scribble(void)
{
    uint64_t *entry = context_entry(&rig->context, data.va + PAGE, 0);
    uint64_t *ring = (void *)rig->stream.ring_memory.data;
    unsigned choice = take_byte();

    if (choice % 2) {
        entry[choice / 2 % 3] = take_physical() | take_byte() % 8;
    } else {
        uint64_t *word = &ring[choice / 2 % 2 * PAGE / 8 + choice / 4];

        *word ^= take_number(64);
    }
}

static void inject(void)
{
    static const char *const options[] = {
        "", ",job=1", ",job=2", ",rate=0.5", ",value=2", ",value=100"
    };
    const char *name =
        qnpu_chip_fault_status(rig->chip, take_byte() % QNPU_FAULT_END).name;
    unsigned choice = take_byte();
    struct qnpu_message why;
    char text[64];
    int length = snprintf(text, sizeof(text), "%s%s", name, CHOOSE(options));

    /* Any text at all may follow. */
    for (unsigned i = 0; choice >= 232 && i < choice % 24; i++) {
        text[length++] = take_byte();
    }
    text[length] = '\0';
    if (choice % 8 == 1) {
        qnpu_chip_clear_fault(rig->chip, name, &why);
    } else {
        qnpu_chip_inject(rig->chip, text, &why);
    }
}

static void restart(void)
{
    qnpu_chip_clear_fault(rig->chip, NULL, NULL);
    rig_pause(rig);
    /* A job's start may have raced with the first clearing. */
    qnpu_chip_clear_fault(rig->chip, NULL, NULL);
    qnpu_chip_reset(rig->chip);
    qnpu_chip_resume(rig->chip);
    REQUIRE(rig_read(rig, QNPU_REG_MEMORY_USED) == 0);
    REQUIRE(!madvise(rig->ram, RIG_RAM_SIZE, MADV_DONTNEED));
    rig->hbm_used = rig->ram_used = 0;
    rig_start(rig);
    data = buffer_new(&rig->context, DATA_PAGES * PAGE, IN_HBM);
    REQUIRE(rig_run(rig, job_new()).error_class == QNPU_ERROR_NONE);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!rig) {
        rig = rig_power_on("host-memory=2M");
        rig->clock_step = 100000;
        restart();
    }
    input_start(bytes, size);
    for (unsigned step = 0; step < MAX_STEPS && input_left(); step++) {
        unsigned choice = take_byte(), kind = choice % 10;

        if (kind < 3) {
            send_command();
        } else if (kind < 5) {
            access_register(kind == 4);
        } else if (kind == 5) {
            unsigned stream = take_number(4);

            qnpu_chip_doorbell(rig->chip, stream, take_number(12));
        } else if (kind == 6) {
            submit();
        } else if (kind == 7) {
            scribble();
        } else if (kind == 8) {
            inject();
        } else {
            qnpu_chip_write(rig->chip, QNPU_REG_CONTROL, take_number(4), 4);
        }
        if (choice < 200) {
            settle();
        }
    }
    restart();
    return 0;
}
