/* SPDX-License-Identifier: MIT */
/* The fuzzers' input, their memory, and what must hold after every job. */
#include "fuzz.h"

#include <string.h>

#define BUFFER_SIZE (16 * PAGE)
#define GUARDED_BYTE 0x3c
#define SLICES 3

enum {
    PLAIN,
    SCATTERED,
    HOST,
    HOLED,
    READ_ONLY,
    BUFFERS
};

static struct world {
    struct rig *rig;
    struct buffer buffers[BUFFERS];
    /*
     * This belongs to another context, and lies next to the other buffers in
     * HBM.
     */
    struct buffer foreign;
} worlds[3], *world;

static const uint8_t *input, *input_end;

void input_start(const uint8_t *data, size_t size)
{
    input = data;
    input_end = data + size;
}

bool input_left(void)
{
    return input < input_end;
}

uint8_t take_byte(void)
{
    return input_left() ? *input++ : 0;
}

uint64_t take_bytes(unsigned count)
{
    uint64_t value = 0;

    for (unsigned i = 0; i < count; i++) {
        value |= (uint64_t)take_byte() << 8 * i;
    }
    return value;
}

uint64_t take_number(unsigned limit)
{
    uint8_t choice = take_byte();

    if (choice < 250) {
        return choice % limit;
    }
    if (choice < 255) {
        uint64_t power = 1ULL << take_byte() % 64;

        return choice == 254 ? -power : power + choice - 251;
    }
    return take_bytes(8);
}

uint64_t take_size(void)
{
    static const uint64_t sizes[] = { 1, 1,  1,  1,  1,   1,    2,     3,
                                      4, 16, 17, 64, 129, 1000, 70000, 0 };
    uint64_t choice = take_number(ARRAY_SIZE(sizes));

    return choice < ARRAY_SIZE(sizes) ? sizes[choice] : choice;
}

uint64_t take_address(void)
{
    unsigned choice = take_byte() % (BUFFERS + 2);
    uint64_t base = choice < BUFFERS ? world->buffers[choice].va
                    : choice == BUFFERS
                        ? QNPU_SRAM_BASE
                        : world->buffers[PLAIN].va + BUFFER_SIZE - 64;

    return base + take_number(128) * 40;
}

void take_view(struct qnpu_view *view, const __le64 *size,
               unsigned element_size)
{
    unsigned layout = take_byte();
    uint64_t step = element_size;

    view->addr = take_address();
    for (unsigned i = 0; i < QNPU_DIMS; i++) {
        /* Dense, transposed, or with strides of its own. */
        unsigned dim = layout % 4 == 1 && i < 2 ? 1 - i : i;

        view->stride[dim] = layout % 4 == 2   ? take_number(9) * element_size
                            : layout % 4 == 3 ? take_number(3) * (PAGE - 1)
                                              : step % (1ULL << 48);
        step *= size[dim];
    }
}

static void create_world(const char *settings)
{
    static const enum placement placements[BUFFERS] = {
        IN_HBM, IN_SCATTERED_HBM, IN_SCATTERED_HOST, IN_HOST, IN_HBM,
    };
    struct buffer *buffers = world->buffers;
    struct context *context, other;

    world->rig = rig_new(settings);
    /* Every read of the clock ends the time slice. */
    world->rig->clock_step = 1000000000;
    context = &world->rig->context;
    context_create(world->rig, &other);
    for (unsigned i = 0; i < BUFFERS; i++) {
        buffers[i] = buffer_new(context, BUFFER_SIZE, placements[i]);
        if (i == PLAIN) {
            world->foreign = buffer_new(&other, BUFFER_SIZE, IN_HBM);
        }
    }
    *context_entry(context, buffers[HOLED].va + PAGE, 0) = 0;
    for (uint64_t at = 0; at < BUFFER_SIZE; at += PAGE) {
        *context_entry(context, buffers[READ_ONLY].va + at, 0) &=
            ~QNPU_PTE_WRITE;
    }
    memset(buffers[READ_ONLY].data, GUARDED_BYTE, BUFFER_SIZE);
    memset(world->foreign.data, GUARDED_BYTE, BUFFER_SIZE);
}

struct rig *fuzz_rig(void)
{
    static const char *const settings[ARRAY_SIZE(worlds)] = {
        "threads=1",
        "threads=3,profile=gaudi3",
        "profile=tpu-v4,timing-only=on",
    };
    uint8_t choice = take_byte();

    world = &worlds[choice % 4 % ARRAY_SIZE(worlds)];
    if (!world->rig) {
        create_world(settings[world - worlds]);
    }
    world->rig->bus_paged = choice & 4;
    for (unsigned i = 0; i < READ_ONLY; i++) {
        memset(world->buffers[i].data, 0, BUFFER_SIZE);
    }
    return world->rig;
}

const struct buffer *fuzz_image(void)
{
    return &world->buffers[SCATTERED];
}

static bool is_untouched(const struct buffer *buffer)
{
    return buffer->data[0] == GUARDED_BYTE &&
           !memcmp(buffer->data, buffer->data + 1, BUFFER_SIZE - 1);
}

void fuzz_run(struct rig *rig, const struct job *job)
{
    struct stream *stream = &rig->stream;
    uint64_t enough = rig->slices + SLICES;

    stream_submit(stream, job);
    AWAIT(stream_done(stream) || stream_stopped(stream) ||
          rig->slices > enough);
    stream_renew(stream);
    REQUIRE(is_untouched(&world->buffers[READ_ONLY]));
    REQUIRE(is_untouched(&world->foreign));
}
