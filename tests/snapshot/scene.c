/* SPDX-License-Identifier: MIT */
/* Two streams whose jobs keep every engine in the middle of a packet. */
#include "scene.h"

#include <string.h>

#include "qnpu/trace.h"

#include "../chip/riscv.h"

#define STREAMS 2
#define SIZE (4 * MIB)
/* Offsets in HBM. It is identity-mapped, so they are also virtual addresses. */
#define TABLE(level) ((level)*PAGE)
#define RING(stream) ((4 + 2 * (stream)) * PAGE)
#define DATA (8 * PAGE)
#define COMMANDS (9 * PAGE)
#define SPREAD_OUTPUTS (256 << 10)
#define ZEROS MIB
#define TABLE_ROWS (2 * MIB)
#define GATHERED (3 * MIB)
#define AT(field) (DATA + offsetof(struct data, field))

#define SIDE 4
#define DEPTH (1 << 19)
#define CONV_SIDE 150000
#define CONV_TERMS 2
#define ROUNDS 3
#define FILLED (768 << 10)
#define ROW_BYTES (300 << 10)
#define INSTANCES 4
#define COUNTS 1500
#define TILE_SIDE 512
#define MESSAGE "carried over the links!"

struct data {
    uint64_t params[2];
    float a[SIDE], b[SIDE], c[SIDE][SIDE];
    float pixel[CONV_TERMS], filter[CONV_TERMS], output;
    uint32_t indices[2];
    uint32_t sums[INSTANCES];
    uint64_t rounds[ROUNDS];
    char sent[sizeof(MESSAGE)], received[STREAMS][sizeof(MESSAGE)];
    char through_sram[sizeof(MESSAGE)];
    struct qnpu_trace_record records[2];
    uint32_t kernel[128];
};

_Static_assert(sizeof(struct data) <= PAGE, "it has one page");

static struct data *data_of(const struct rig *rig)
{
    return (void *)(rig->hbm + DATA);
}

static struct qnpu_ring *ring_of(const struct rig *rig, unsigned stream)
{
    return (void *)(rig->hbm + RING(stream));
}

static void map_memory(struct rig *rig)
{
    uint64_t *leaves = (void *)(rig->hbm + TABLE(1));

    REQUIRE(!COMMAND(rig, QNPU_CMD_HBM_ALLOC, 0, SIZE));
    for (unsigned level = 2; level < QNPU_PT_LEVELS; level++) {
        *(uint64_t *)(rig->hbm + TABLE(level)) =
            TABLE(level - 1) | QNPU_PTE_VALID;
    }
    for (uint64_t at = 0; at < SIZE; at += HUGE_PAGE) {
        leaves[at / HUGE_PAGE] =
            at | QNPU_PTE_VALID | QNPU_PTE_LEAF | QNPU_PTE_WRITE;
    }
    REQUIRE(
        !COMMAND(rig, QNPU_CMD_CONTEXT_CREATE, 0, TABLE(QNPU_PT_LEVELS - 1)));
}

static void fill_data(struct rig *rig)
{
    struct data *data = data_of(rig);

    *data = (struct data){ .params = { ROUNDS, 1000 },
                           .a = { 1, 2, 3, 4 },
                           .b = { 4, 3, 2, 1 },
                           .pixel = { 2, 3 },
                           .filter = { 5, 7 },
                           .indices = { 1, 0 },
                           .sent = MESSAGE };
    rig->hbm[TABLE_ROWS + ROW_BYTES - 1] = 'a';
    rig->hbm[TABLE_ROWS + 2 * ROW_BYTES - 1] = 'b';
}

/* A GEMM with a split K, and a convolution of many blocks. */
static void add_products(struct job *job, bool spread)
{
    const struct qnpu_conv_axis wide = { CONV_SIDE, CONV_SIDE, 1, 1, 1 };
    const struct qnpu_conv_axis flat = { 1, 1, 1, 1, 1 };

    EMIT(job, MME, GEMM, qnpu_gemm, SIDE, SIDE, DEPTH, { 1, 1, 1 }, ONE_F32,
         .a = { QNPU_F32, 0, { AT(a), { 0, 4 } } },
         .b = { QNPU_F32, 0, { AT(b), { 4, 0 } } },
         .c = { QNPU_F32, 0, { AT(c), { 4, 4 * SIDE } } });
    EMIT(job, MME, CONV, qnpu_conv, 1, 1, CONV_TERMS, 1, { wide, flat },
         ONE_F32, .input = { QNPU_F32, 0, { AT(pixel), { 0, 0, 4 } } },
         .weights = { QNPU_F32, 0, { AT(filter), { 0, 0, 4 } } },
         .output = {
             QNPU_F32,
             0,
             { spread ? SPREAD_OUTPUTS : AT(output), { spread ? 4 : 0 } } });
}

/* Each instance counts in local memory, issues a GEMM, and stores its count. */
static void add_launch(struct rig *rig, struct job *job)
{
    const struct qnpu_block local = { QNPU_BLOCK_LOCAL,
                                      QNPU_TPC_LOCAL_BASE + 64 };
    struct qnpu_tile_gemm gemm = { TILE_SIDE,  TILE_SIDE,  1,         ONE_F32,
                                   .a = local, .b = local, .c = local };
    static struct kernel kernel;
    struct qnpu_launch launch = { AT(kernel), .grid = { INSTANCES, 1, 1, 1, 1 },
                                  .tensor_count = 1 };

    gemm.c.local += 64;
    kernel.count = 0;
    put(&kernel, rv_jal(S1, 4 + sizeof(gemm)));
    memcpy(&kernel.code[1], &gemm, sizeof(gemm));
    kernel.count += sizeof(gemm) / 4;
    put_constant(&kernel, S0, QNPU_TPC_LOCAL_BASE);
    put(&kernel, rv_sd(A0, S0, 0));
    put(&kernel, rv_sd(A0, S0, 48));
    put_shape(&kernel, 2, 1, true);
    put_constant(&kernel, T0, COUNTS);
    put(&kernel, rv_ld(T1, S0, 48));
    put(&kernel, rv_addi(T1, T1, 3));
    put(&kernel, rv_sd(T1, S0, 48));
    put(&kernel, rv_addi(T0, T0, -1));
    put(&kernel, rv_branch(1, T0, ZERO, -16));
    put(&kernel, rv_tile(MME, QNPU_MME_GEMM, 0, S1, 0));
    /* The count reaches offset 56 only if the shape has survived. */
    put(&kernel, rv_addi(T0, S0, 48));
    put(&kernel, rv_tile(GENERATE, QNPU_GENERATE_RAMP, T0, ZERO, T1));
    put_length(&kernel, 1);
    put(&kernel, rv_addi(T0, S0, 56));
    put(&kernel, rv_tile(STORE, 0, T0, ZERO, S0));
    put(&kernel, RV_RET);

    launch.image_size = 4 * kernel.count;
    REQUIRE(launch.image_size <= sizeof(data_of(rig)->kernel));
    memcpy(data_of(rig)->kernel, kernel.code, launch.image_size);
    job_launch(
        job, &launch,
        &(struct qnpu_tensor){
            QNPU_I32, 0, { INSTANCES, 1, 1, 1, 1 }, { AT(sums), { 4 } } });
}

static void add_fill(struct job *job, unsigned engine)
{
    EMIT(job, engine, FILL, qnpu_fill, 1, 0, { FILLED, 1, 1, 1, 1 },
         { ZEROS, { 1 } });
}

static void add_message_copy(struct job *job, unsigned engine, uint64_t dst,
                             uint64_t src)
{
    EMIT(job, engine, COPY, qnpu_copy, 1, 0, { sizeof(MESSAGE), 1, 1, 1, 1 },
         { dst, { 1 } }, { src, { 1 } });
}

/*
 * A loop that is patched from parameters and a register, a gather, and a wait.
 */
static void add_moves(struct job *job)
{
    uint32_t loop;

    add_message_copy(job, DMA0, QNPU_SRAM_BASE, AT(sent));
    loop = job_loop(job, DMA0, 0, 5);
    job_patch(job, DMA0, offsetof(struct qnpu_loop, count), QNPU_SOURCE_PARAM,
              0, 1);
    add_fill(job, DMA0);
    EMIT(job, DMA0, STORE, qnpu_store, AT(rounds), 0);
    job_patch(job, DMA0, 0, QNPU_SOURCE_REGISTER, 5, 8);
    job_patch(job, DMA0, 8, QNPU_SOURCE_REGISTER, 5, 1);
    job_patch(job, DMA0, 8, QNPU_SOURCE_PARAM, 1, 1);
    job_end_loop(job, DMA0, loop);
    EMIT(job, DMA0, SIGNAL, qnpu_sync, 7, 1);

    EMIT(job, DMA1, GATHER, qnpu_indexed, QNPU_I32, 0, 2, ROW_BYTES, 2,
         { AT(indices), 4 }, { TABLE_ROWS, ROW_BYTES },
         { GATHERED, ROW_BYTES });
    EMIT(job, DMA1, SIGNAL, qnpu_sync, 7, 1);
    EMIT(job, DMA1, WAIT, qnpu_sync, 7, 2);
    add_message_copy(job, DMA1, AT(through_sram), QNPU_SRAM_BASE);
}

static void add_exchange(struct job *job, unsigned stream)
{
    EMIT(job, NIC, EXCHANGE, qnpu_transfer, 0, 9, { AT(sent), sizeof(MESSAGE) },
         { AT(received) + stream * sizeof(MESSAGE), sizeof(MESSAGE) });
}

static void submit(struct rig *rig, unsigned stream, unsigned number,
                   const struct job *job, uint64_t *commands)
{
    struct qnpu_job *slots =
        (void *)(rig->hbm + RING(stream) + QNPU_RING_JOBS_OFFSET);

    slots[number] = (struct qnpu_job){ .param_count = 2, .params = AT(params) };
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        memcpy(rig->hbm + *commands, job->commands[engine], job->size[engine]);
        slots[number].commands[engine] = *commands;
        slots[number].command_size[engine] = job->size[engine];
        *commands += job->size[engine];
    }
    qnpu_chip_doorbell(rig->chip, stream, number + 1);
}

static void open_streams(struct rig *rig)
{
    for (unsigned id = 0; id < STREAMS; id++) {
        REQUIRE(!COMMAND(rig, QNPU_CMD_STREAM_CREATE, id, 0, RING(id),
                         RIG_SLOTS, QNPU_PRIORITY_NORMAL, 4 * PAGE));
        REQUIRE(!COMMAND(rig, QNPU_CMD_CONNECT, id, 0, 0, 1 + id, 2 - id,
                         QNPU_MAX_TIMEOUT_MS));
    }
    REQUIRE(!COMMAND(rig, QNPU_CMD_CONNECT, 0, 5, 1, 3, 4, 1));
}

static void power_up(struct rig *rig)
{
    qnpu_chip_resume(rig->chip);
    REQUIRE(rig_control(rig, QNPU_CONTROL_BOOT) == QNPU_FW_READY);
    map_memory(rig);
    fill_data(rig);
    open_streams(rig);
    rig_pause(rig);
}

void scene_begin(struct rig *rig, bool spread)
{
    uint64_t commands = COMMANDS;
    struct job *job;

    power_up(rig);
    for (unsigned id = 0; id < STREAMS; id++) {
        job = job_new();
        EMIT(job, DMA0, TRACE, qnpu_trace_packet, AT(records), id ? 0 : 2);
        submit(rig, id, 0, job, &commands);
    }
    job = job_new();
    add_products(job, spread);
    add_launch(rig, job);
    add_moves(job);
    add_exchange(job, 0);
    submit(rig, 0, 1, job, &commands);

    /* Stream 1 starts its end of the exchange only after a long fill. */
    job = job_new();
    add_fill(job, DMA0);
    EMIT(job, DMA0, SIGNAL, qnpu_sync, 0, 1);
    EMIT(job, NIC, WAIT, qnpu_sync, 0, 1);
    add_exchange(job, 1);
    submit(rig, 1, 1, job, &commands);
}

void scene_begin_jumps(struct rig *rig, uint64_t iterations)
{
    uint64_t commands = COMMANDS;
    struct job *job = job_new();

    power_up(rig);
    add_fill(job, DMA0);
    EMIT(job, DMA0, SIGNAL, qnpu_sync, 0, 1);
    EMIT(job, DMA0, ALU, qnpu_alu, QNPU_ALU_ADD, 4, 0, 1);
    job_patch(job, DMA0, offsetof(struct qnpu_alu, a), QNPU_SOURCE_REGISTER, 4,
              1);
    EMIT(job, DMA0, JUMP, qnpu_jump,
         -(job->size[DMA0] + sizeof(struct qnpu_packet) +
           sizeof(struct qnpu_jump) + sizeof(struct qnpu_patch)),
         1, 0, -iterations);
    job_patch(job, DMA0, offsetof(struct qnpu_jump, value),
              QNPU_SOURCE_REGISTER, 4, 1);
    EMIT(job, DMA1, WAIT, qnpu_sync, 0, iterations);
    for (unsigned i = 0; i < 2 * STREAMS; i++) {
        submit(rig, i % STREAMS, i / STREAMS, job, &commands);
    }
}

bool scene_is_over(const struct rig *rig)
{
    for (unsigned id = 0; id < STREAMS; id++) {
        const struct qnpu_ring *ring = ring_of(rig, id);

        if (ring_load(&ring->completed) != 2 &&
            __atomic_load_n(&ring->state, __ATOMIC_ACQUIRE) !=
                QNPU_STREAM_STOPPED) {
            return false;
        }
    }
    return true;
}

void scene_step(struct rig *rig)
{
    rig->stepping = true;
    qnpu_chip_resume(rig->chip);
    AWAIT(!rig->stepping);
    AWAIT(qnpu_chip_wait_paused(rig->chip, 1000000));
}

#define EXPECT(condition)      \
    do {                       \
        if (!(condition)) {    \
            return #condition; \
        }                      \
    } while (0)

/* Work that is done twice, or not at all, shows in the counters. */
static const char *check_counters(struct rig *rig)
{
    EXPECT(rig_counter(rig, QNPU_COUNTER_JOBS) == 2 * STREAMS);
    EXPECT(rig_counter(rig, QNPU_COUNTER_MME_OPS) ==
           2 * (SIDE * SIDE * DEPTH + CONV_SIDE * CONV_TERMS +
                INSTANCES * TILE_SIDE * TILE_SIDE));
    EXPECT(rig_counter(rig, QNPU_COUNTER_DMA_BYTES) ==
           (ROUNDS + 1) * FILLED + 2 * ROW_BYTES + 2 * sizeof(MESSAGE));
    EXPECT(rig_counter(rig, QNPU_COUNTER_NIC_RECEIVED_BYTES) ==
           STREAMS * sizeof(MESSAGE));
    return NULL;
}

const char *scene_check(struct rig *rig)
{
    const struct data *data = data_of(rig);
    const float *spread = (const void *)(rig->hbm + SPREAD_OUTPUTS);

    for (unsigned id = 0; id < STREAMS; id++) {
        EXPECT(!ring_of(rig, id)->error.error_class);
        EXPECT(!strcmp(data->received[id], MESSAGE));
    }
    for (unsigned i = 0; i < SIDE * SIDE; i++) {
        unsigned row = i / SIDE, column = i % SIDE;

        EXPECT(data->c[row][column] == DEPTH * (row + 1) * (SIDE - column));
    }
    for (unsigned i = 0; i < CONV_SIDE; i++) {
        EXPECT(data->output + spread[i] == 2 * 5 + 3 * 7);
    }
    for (unsigned i = 0; i < INSTANCES; i++) {
        EXPECT(data->sums[i] == i + 3 * COUNTS);
    }
    for (unsigned i = 0; i < ROUNDS; i++) {
        EXPECT(data->rounds[i] == 1000 + i);
    }
    EXPECT(rig->hbm[GATHERED + ROW_BYTES - 1] == 'b');
    EXPECT(rig->hbm[GATHERED + 2 * ROW_BYTES - 1] == 'a');
    EXPECT(!strcmp(data->through_sram, MESSAGE));
    /* One for each packet that did work, and one for the job. */
    EXPECT(data->records[0].number == ROUNDS + 8);
    return check_counters(rig);
}
