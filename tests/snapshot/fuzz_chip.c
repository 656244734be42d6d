/* SPDX-License-Identifier: MIT */
/*
 * Fuzzes the chip's loader. An input picks one of the scene's states and says
 * how to change its records, so that most changes get past the framing. What is
 * accepted must be fit to save again, and to run.
 */
#include <stdlib.h>
#include <string.h>

#include "../../qemu-device/chip/state/codec.h"
#include "../chip/fuzz.h"
#include "scene.h"

#define SETTINGS SCENE_SETTINGS ",threads=2,streams=4,contexts=2"
#define MAX_STATES 64
#define MAX_RECORDS 256
#define SLICES 8
#define IDLE_NS 500000

static struct rig *rig;
static struct state states[MAX_STATES];
static unsigned state_count;

static void collect_states(void)
{
    rig = paused_rig(SETTINGS);
    scene_begin(rig, false);
    rig_inject(rig, "link-delay,value=20000");
    rig_inject(rig, "link-reorder,rate=1");
    while (state_count < MAX_STATES && !scene_is_over(rig)) {
        states[state_count++] = state_save(rig);
        scene_step(rig);
    }
}

/*
 * Choose the record's kind first, or the many fault records would nearly always
 * be chosen.
 */
static size_t take_record(struct state state, struct record *record)
{
    unsigned kind = take_byte() % QNPU_RECORD_KINDS, count = 0;
    size_t starts[MAX_RECORDS] = { 0 }, start = 0, end;

    for (end = 0; state_next(state, &end, record); start = end) {
        if (record->kind == kind && count < MAX_RECORDS) {
            starts[count++] = start;
        }
    }
    end = start = starts[take_byte() % (count ? count : 1)];
    state_next(state, &end, record);
    return start;
}

static size_t encode(uint8_t bytes[10], uint64_t number)
{
    size_t size = 0;

    for (; number >= 0x80; number >>= 7) {
        bytes[size++] = number | 0x80;
    }
    bytes[size++] = number;
    return size;
}

static void change(struct state *state)
{
    struct record record;
    size_t start = take_record(*state, &record), size = 0;
    uint8_t *fields = state->bytes + start + sizeof(record), number[10];
    size_t at = take_bytes(2) % (record.size + 1);

    switch (take_byte() % 8) {
    case 0:
        state->bytes[start + take_byte() % offsetof(struct record, size)] =
            take_byte();
        break;
    case 1:
        state_splice(state, start, at, record.size - at, "", 0);
        break;
    case 2:
    case 3:
        number[0] = take_byte();
        state_splice(state, start, at, at < record.size, number, 1);
        break;
    default:
        while (at + size < record.size && fields[at + size++] & 0x80) {
        }
        state_splice(state, start, at, size, number,
                     encode(number, take_number(80)));
    }
}

/* A changed state may well have nothing to run. */
static void run_a_little(void)
{
    uint64_t first = rig->slices, seen = first, since = real_ns();

    qnpu_chip_resume(rig->chip);
    while (seen - first < SLICES && real_ns() - since < IDLE_NS) {
        keep_waiting(since);
        if (rig->slices != seen) {
            seen = rig->slices;
            since = real_ns();
        }
    }
    rig_pause(rig);
    for (struct qnpu_frame *frame; (frame = rig_take_frame(rig));) {
        free(frame);
    }
}

static void try_state(struct state state)
{
    struct qnpu_message why = { "" };

    if (!state_load_front(rig, &state, &why)) {
        REQUIRE(why.text[0] && !rig_read(rig, QNPU_REG_MEMORY_USED));
        return;
    }
    state = state_save(rig);
    REQUIRE(state_load(rig, state, NULL));
    free(state.bytes);
    run_a_little();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct state state;
    uint8_t choice;

    if (!rig) {
        collect_states();
    }
    input_start(data, size);
    choice = take_byte();
    if (choice == UINT8_MAX) {
        try_state((struct state){ (uint8_t *)data + 1, size - 1 });
        return 0;
    }
    state = states[choice % state_count];
    state.bytes = malloc(state.size);
    REQUIRE(state.bytes);
    memcpy(state.bytes, states[choice % state_count].bytes, state.size);
    do {
        change(&state);
    } while (input_left());
    try_state(state);
    free(state.bytes);
    return 0;
}
