/* SPDX-License-Identifier: MIT */
/* Launches, the TPC's memory, and its tile instructions. */
#include "layout.h"

#include <math.h>

#include "riscv.h"

#include "qnpu/tpc_scan.h"

#define LOCAL QNPU_TPC_LOCAL_BASE
#define LOCAL_END (LOCAL + QNPU_TPC_LOCAL_SIZE)
#define IMAGE QNPU_TPC_IMAGE_BASE
#define TILE (LOCAL + 0x1000)

static struct kernel kernel;

static struct qnpu_tensor vector(unsigned dtype, uint64_t va, uint64_t count)
{
    return (struct qnpu_tensor){
        dtype, 0, { count, 1, 1, 1, 1 }, { va, { qnpu_dtype_size(dtype) } }
    };
}

/* Ends the kernel, and puts it in new pages that are not contiguous. */
static struct qnpu_launch finish(struct rig *rig, uint64_t instances,
                                 unsigned tensors)
{
    struct buffer image =
        buffer_new(&rig->context, 4 * KERNEL_WORDS, IN_SCATTERED_HOST);
    struct qnpu_launch launch;

    put(&kernel, RV_RET);
    launch = kernel_launch(&kernel, &image, instances);
    launch.tensor_count = tensors;
    kernel.count = 0;
    return launch;
}

static struct qnpu_error run(struct rig *rig, const struct qnpu_launch *launch,
                             const struct qnpu_tensor *tensors)
{
    struct job *job = job_new();

    job_launch(job, launch, tensors);
    return rig_run(rig, job);
}

/* Moves the tile at @tile; the coordinates are at @at. */
static void put_transfer(unsigned class, unsigned tensor, unsigned dim,
                         uint32_t tile, uint32_t at)
{
    put_constant(&kernel, T0, tile);
    put_constant(&kernel, T1, tensor);
    put_constant(&kernel, T2, at);
    put(&kernel, rv_r(QNPU_TILE_OPCODE, class, dim, T0, T1, T2));
}

static void each_instance_runs_once_with_its_index(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, MIB, IN_HBM);
    struct qnpu_tensor tensor = {
        QNPU_I32, 0, { 11, 7, 5, 3, 2 }, { out.va, { 4, 44, 308, 1540, 4620 } }
    };
    const uint32_t *counts = (void *)out.data;
    struct qnpu_launch launch;

    /* out[index] += args[0], after a delay that outlasts some slices. */
    put_constant(&kernel, S0, LOCAL);
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        put(&kernel, rv_sd(A0 + dim, S0, 8 * dim));
    }
    put(&kernel, rv_i(RV_OP_IMM, 1, S1, A0, 6));
    put(&kernel, rv_addi(S1, S1, -1));
    put(&kernel, rv_branch(5, S1, ZERO, -4));
    put_length(&kernel, 1);
    put_transfer(QNPU_TILE_LOAD, 0, 0, TILE, LOCAL);
    put_constant(&kernel, S1, ARG_ADDR(0));
    put(&kernel,
        rv_r(QNPU_TILE_OPCODE_BINARY, 0, QNPU_BINARY_IADD, T0, T0, S1));
    put_transfer(QNPU_TILE_STORE, 0, 0, TILE, LOCAL);
    launch = finish(rig, 1, 1);
    memcpy(launch.grid, tensor.size, sizeof(launch.grid));
    launch.args[0] = 3;

    assert_int_equal(run(rig, &launch, &tensor).error_class, 0);
    rig->clock_step = 1000000000;
    assert_int_equal(run(rig, &launch, &tensor).error_class, 0);
    for (unsigned i = 0; i < 2400; i++) {
        assert_int_equal(counts[i], i < 2310 ? 6 : 0);
    }
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_TPC_LANES), 2 * 3 * 2310);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_HBM_WRITE_BYTES),
                     2 * 4 * 2310);
    /* 29 instructions, and a loop of two that runs 321 times on average. */
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_TPC_INSTRUCTIONS),
                     2 * 2310 * (29 + 2 * 321));

    launch.grid[3] = 0;
    launch.image_addr = 0;
    assert_int_equal(run(rig, &launch, &tensor).error_class, 0);
}

static void an_ordered_launch_runs_one_instance_at_a_time(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct qnpu_tensor tensor = vector(QNPU_I32, out.va, 1);
    struct qnpu_launch launch;
    uint32_t expected = 0;

    /* out = 3 * out + index */
    put_length(&kernel, 1);
    put_transfer(QNPU_TILE_LOAD, 0, 0, TILE, LOCAL);
    put(&kernel, rv_addi(S0, ZERO, 3));
    put(&kernel, rv_r(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS2,
                      QNPU_BINARY_IMUL, T0, T0, S0));
    put(&kernel, rv_r(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS2,
                      QNPU_BINARY_IADD, T0, T0, A0));
    put_transfer(QNPU_TILE_STORE, 0, 0, TILE, LOCAL);
    launch = finish(rig, 20000, 1);
    launch.flags = QNPU_LAUNCH_IN_ORDER;
    rig->clock_step = 1000000;
    assert_int_equal(run(rig, &launch, &tensor).error_class, 0);
    for (uint32_t i = 0; i < 20000; i++) {
        expected = 3 * expected + i;
    }
    assert_int_equal(buffer_word(&out, 0), expected);
}

static void an_instance_starts_at_the_entry_with_clean_registers(void **state)
{
    struct rig *rig = *state;
    struct qnpu_launch launch;
    struct qnpu_error error;

    /*
     * Instance 0 dirties a register. Instance 1 traps, with that register plus
     * sp as the code.
     */
    kernel.count = 2000;
    put(&kernel, rv_branch(1, A0, ZERO, 12));
    put(&kernel, rv_addi(S1, ZERO, 5));
    put(&kernel, RV_RET);
    put(&kernel, rv_r(RV_OP, 0, 0, A0, SP, S1));
    put(&kernel, RV_EBREAK);
    launch = finish(rig, 2, 0);
    launch.entry = 8000;
    error = run(rig, &launch, NULL);
    assert_error(error, TPC_TRAP, 0, LOCAL_END);
    assert_int_equal(error.pc, IMAGE + 8016);
    assert_int_equal(error.engine, TPC);
}

static void local_memory_is_private_to_a_stream(void **state)
{
    struct rig *rig = *state;
    struct qnpu_launch write, read;
    struct job *job = job_new();
    struct stream other;

    put(&kernel, rv_sd(SP, SP, -8));
    write = finish(rig, 1, 0);
    put(&kernel, rv_ld(A0, SP, -8));
    put(&kernel, RV_EBREAK);
    read = finish(rig, 1, 0);

    assert_int_equal(run(rig, &write, NULL).error_class, 0);
    stream_create(&rig->context, &other, QNPU_PRIORITY_NORMAL);
    job = job_new();
    job_launch(job, &read, NULL);
    stream_submit(&other, job);
    assert_error(stream_finish(&other), TPC_TRAP, 0, 0);
    assert_error(run(rig, &read, NULL), TPC_TRAP, 0, LOCAL_END);
    /* The rig recreated the stream after that error. */
    assert_error(run(rig, &read, NULL), TPC_TRAP, 0, 0);
}

static void accesses_outside_the_three_regions_fail(void **state)
{
    const uint32_t load = rv_ld(A0, S0, 0), store = rv_sd(A0, S0, 0);
    const uint32_t jump = rv_i(RV_JALR, 0, ZERO, S0, 0);
    const uint32_t write_tile = rv_tile(GENERATE, 0, S0, 0, 0);
    const uint32_t read_tile = rv_tile(UNARY, 0, S1, S0, 0);
    const uint32_t cases[][2] = {
        { load, 0 },
        { load, QNPU_TPC_LAUNCH_BASE - 1 },
        { load, QNPU_TPC_LAUNCH_BASE + sizeof(struct qnpu_launch) - 7 },
        { load, IMAGE + 36 - 7 },
        { load, LOCAL - 1 },
        { load, LOCAL_END - 7 },
        { store, QNPU_TPC_LAUNCH_BASE },
        { store, IMAGE },
        { store, LOCAL_END - 7 },
        { jump, LOCAL },
        { jump, IMAGE + 2 },
        { jump, IMAGE + 36 },
        { write_tile, IMAGE },
        { write_tile, LOCAL + 2 },
        { write_tile, LOCAL_END - 12 },
        { read_tile, LOCAL + 1 },
        { read_tile, IMAGE + 24 },
        { rv_tile(REDUCE, 0, S0, S1, 0), LOCAL_END },
        { rv_tile(LOAD, 0, S1, ZERO, S0), LOCAL_END - 32 },
        { rv_tile(MME, QNPU_MME_GEMM, 0, S0, 0), LOCAL_END - 8 },
        { rv_r(QNPU_TILE_OPCODE_BINARY, 0, 0, S1, S1, S0), 4 },
        { rv_r(QNPU_TILE_OPCODE_TERNARY, 3, S0 << 2, S1, 0, 0), 4 },
    };
    struct qnpu_tensor tensor = vector(QNPU_F32, QNPU_SRAM_BASE, 4);
    struct rig *rig = *state;

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct qnpu_launch launch;
        struct qnpu_error error;

        put_length(&kernel, 4);
        put_constant(&kernel, S0, cases[i][1]);
        put_constant(&kernel, S1, LOCAL);
        put(&kernel, cases[i][0]);
        launch = finish(rig, 1, cases[i][0] != load);
        error = run(rig, &launch, &tensor);
        assert_error(error, TPC_ACCESS, cases[i][1], 0);
        assert_int_equal(error.pc,
                         cases[i][0] == jump ? cases[i][1] : IMAGE + 28);
    }
}

static void unknown_tile_instructions_are_illegal(void **state)
{
    const uint32_t illegal[] = {
        rv_tile(LENGTH, 0, 0, SP, 0),
        rv_tile(LENGTH, 4, 0, 0, 0),
        rv_tile(LENGTH, QNPU_SHAPE_ROWS, 0, T2, T2),
        rv_tile(LENGTH, QNPU_SHAPE_ROWS, 0, ZERO, S0),
        rv_tile(REDUCE, QNPU_REDUCE_END + QNPU_TILE_COLUMNS, S0, S0, 0),
        rv_tile(LOAD, QNPU_DIMS, S0, 0, S0),
        rv_tile(STORE, 0, S0, ZERO, S0), /* there is no tensor */
        rv_tile(UNARY, QNPU_UNARY_END, S0, S0, 0),
        rv_tile(REDUCE, QNPU_REDUCE_END, S0, S0, 0),
        rv_tile(GENERATE, QNPU_GENERATE_END, S0, 0, 0),
        rv_tile(MME, QNPU_MME_END, 0, S0, 0),
        rv_tile(MME, QNPU_MME_GEMM, 0, S0, 0), /* C is not local */
        rv_tile(SCAN, QNPU_SCAN_END, S0, S0, S0),
        rv_tile(SCAN, QNPU_SCAN_END + QNPU_SCAN_REVERSE, S0, S0, S0),
        rv_r(QNPU_TILE_OPCODE_BINARY, 0, QNPU_BINARY_END, S0, S0, S0),
        rv_r(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS3, 0, S0, S0, S0),
        rv_r(QNPU_TILE_OPCODE_TERNARY, 7, QNPU_TERNARY_END, S0, S0, S0),
    };
    struct rig *rig = *state;

    for (size_t i = 0; i < COUNT(illegal); i++) {
        struct qnpu_launch launch;

        put_length(&kernel, QNPU_TILE_MAX_LENGTH);
        put_constant(&kernel, S0, LOCAL);
        put(&kernel, illegal[i]);
        launch = finish(rig, 1, 0);
        assert_error(run(rig, &launch, NULL), TPC_INSTRUCTION, 0, illegal[i]);
    }
}

static void tile_operations_take_tiles_and_scalars(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct qnpu_tensor tensor = vector(QNPU_F32, out.va, 102);
    const float *lanes = (void *)out.data;
    struct qnpu_launch launch;
    float sum = 0;

    put_length(&kernel, 100);
    put_constant(&kernel, S0, TILE);
    put_constant(&kernel, S1, TILE + 0x1000);
    put_constant(&kernel, A1, -20);
    put_constant(&kernel, A2, 3);
    put_constant(&kernel, A3, 0x40000000); /* 2 */
    put_constant(&kernel, A4, ONE_F32);
    put(&kernel, rv_tile(GENERATE, QNPU_GENERATE_RAMP, S0, A1, A2));
    put(&kernel, rv_tile(UNARY, QNPU_UNARY_TO_FLOAT, S0, S0, 0));
    put(&kernel, rv_r(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS1,
                      QNPU_BINARY_SUB, S1, A4, S0));
    put(&kernel, rv_r(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS2,
                      QNPU_BINARY_DIV, S1, S1, A3));
    put(&kernel, rv_r(QNPU_TILE_OPCODE_TERNARY, QNPU_TILE_SCALAR_RS3,
                      A3 << 2 | QNPU_TERNARY_FMA, S0, S0, S1));
    put(&kernel, rv_addi(S1, S0, 400));
    put(&kernel, rv_tile(REDUCE, QNPU_REDUCE_SUM, S1, S0, 0));
    /* With no lanes only a reduction writes, and no address is looked at. */
    put_length(&kernel, 0);
    put(&kernel, rv_addi(S1, S0, 404));
    put(&kernel, rv_tile(REDUCE, QNPU_REDUCE_MAX, S1, ZERO, 0));
    put(&kernel, rv_tile(UNARY, QNPU_UNARY_NEG, ZERO, ZERO, 0));
    put_length(&kernel, 102);
    put_transfer(QNPU_TILE_STORE, 0, 0, TILE, LOCAL);
    launch = finish(rig, 1, 1);
    assert_int_equal(run(rig, &launch, &tensor).error_class, 0);
    for (int i = 0; i < 100; i++) {
        float x = 3 * i - 20, expected = x * ((1 - x) / 2) + 2;

        assert_true(lanes[i] == expected);
        sum += expected;
    }
    assert_true(lanes[100] == sum);
    assert_true(lanes[101] == -INFINITY);
}

/* A tile's place in a tensor. In each pair, 0 is for columns and 1 for rows. */
struct tile_place {
    unsigned along[2], size[2];
    __le64 at[QNPU_DIMS];
};

/* The offset of lane @lane's element, or -1 if it lies outside the tensor. */
static int64_t lane_offset(const struct qnpu_tensor *tensor,
                           const struct tile_place *place, unsigned lane)
{
    int64_t offset = tensor->view.addr;

    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        __int128 index = (int64_t)place->at[dim];

        if (dim == place->along[0]) {
            index += dim == place->along[1] ? lane : lane % place->size[0];
        } else if (dim == place->along[1]) {
            index += lane / place->size[0];
        }
        if (index < 0 || index >= tensor->size[dim]) {
            return -1;
        }
        offset += index * tensor->view.stride[dim];
    }
    return offset;
}

/* Chooses the tensor's sizes too. */
static struct tile_place random_place(struct qnpu_tensor *tensor)
{
    static const int64_t starts[] = {
        0, 0, 0, 0, 0, 0, 1, 1, -1, -1, -20, 30, INT64_MIN, INT64_MAX
    };
    bool one_row = !random_below(3);
    struct tile_place place = { 0 };

    place.at[random_below(QNPU_DIMS)] =
        random_below(4) ? 0 : (int)random_below(4) - 1;
    for (unsigned axis = 2; axis--;) {
        place.along[axis] = random_below(QNPU_DIMS);
        place.size[axis] = 1 + random_below(!one_row ? 44 : axis ? 1 : 2000);
        place.at[place.along[axis]] = PICK(starts);
        tensor->size[place.along[axis]] = !one_row ? 36 : axis ? 1 : 1500;
    }
    return place;
}

/* The type that has the same bits as the lanes that @dtype loads as. */
static unsigned lane_type_of(unsigned dtype, bool wide)
{
    if (qnpu_dtype_is_float(dtype)) {
        return wide ? QNPU_F64 : QNPU_F32;
    }
    return wide ? QNPU_I64 : QNPU_I32;
}

/* The value of the pad 0xc0000000 in a lane. */
static double pad_value(unsigned dtype, bool wide)
{
    if (qnpu_dtype_is_float(dtype)) {
        return -2;
    }
    return wide && qnpu_dtype_info(dtype)->kind != QNPU_KIND_SIGNED ? 0x3p30
                                                                    : -0x1p30;
}

static double random_value(unsigned dtype)
{
    double value = dtype == QNPU_BOOL ? (double)random_below(2)
                                      : (float)(100 * random_unit());

    return qnpu_dtype_info(dtype)->kind & (QNPU_KIND_FLOAT | QNPU_KIND_SIGNED)
               ? value
               : fabs(value);
}

static void loads_pad_and_stores_clip_in_every_type(void **state)
{
    static uint8_t before[MIB], after[MIB];
    struct rig *rig = *state;
    struct buffer places[] = { buffer_new(&rig->context, MIB, IN_HBM),
                               buffer_new(&rig->context, MIB,
                                          IN_SCATTERED_HBM) };
    struct buffer seen = buffer_new(&rig->context, 4 * PAGE, IN_HBM);
    struct buffer given = buffer_new(&rig->context, 4 * PAGE, IN_HBM);

    for (unsigned round = 0; round < 600; round++) {
        bool wide = round % 2;
        unsigned dtype = 1 + round / 2 % (QNPU_DTYPE_END - 1);
        unsigned lane_type = lane_type_of(dtype, wide), size = 4 << wide;
        struct qnpu_tensor tensor = { dtype, 0xc0000000, { 2, 2, 2, 1, 2 } };
        struct tile_place place = random_place(&tensor);
        unsigned lanes = place.size[0] * place.size[1];
        unsigned dims = place.along[0] + QNPU_TILE_ROWS_ALONG(place.along[1]);
        uint64_t room = random_layout(&tensor.view, tensor.size,
                                      qnpu_dtype_size(dtype), false);
        struct qnpu_tensor tensors[] = { tensor,
                                         vector(lane_type, seen.va, lanes),
                                         vector(lane_type, given.va, lanes) };
        const struct buffer *data = &PICK(places);
        struct qnpu_launch launch;

        assert_true(room <= MIB);
        put_shape(&kernel, place.size[1], place.size[0], wide);
        put_transfer(QNPU_TILE_LOAD, 0, dims, TILE, ARG_ADDR(0));
        put_transfer(QNPU_TILE_STORE, 1, 0, TILE, LOCAL);
        put_transfer(QNPU_TILE_LOAD, 2, 0, TILE, LOCAL);
        put_transfer(QNPU_TILE_STORE, 0, dims, TILE, ARG_ADDR(0));
        launch = finish(rig, 1, 3);
        memcpy(launch.args, place.at, sizeof(place.at));

        memset(before, 0x11, room);
        for (unsigned lane = 0; lane < lanes; lane++) {
            int64_t at = lane_offset(&tensor, &place, lane);

            element_store(lane_type, given.data + size * lane,
                          random_value(dtype));
            if (at >= 0) {
                element_store(dtype, &before[at], random_value(dtype));
            }
        }
        buffer_write(data, 0, before, room);
        tensors[0].view.addr += data->va;
        assert_int_equal(run(rig, &launch, tensors).error_class, 0);

        for (unsigned lane = 0; lane < lanes; lane++) {
            int64_t at = lane_offset(&tensor, &place, lane);
            double got = element_load(lane_type, seen.data + size * lane);

            if (at < 0) {
                assert_true(got == pad_value(dtype, wide));
                continue;
            }
            assert_true(got == element_load(dtype, &before[at]));
            element_store(dtype, &before[at],
                          element_load(lane_type, given.data + size * lane));
        }
        buffer_read(data, 0, after, room);
        assert_int_equal(memcmp(after, before, room), 0);
    }
}

/* Subtracts from each lane of a 5 x 3 ramp its row's sum and its column's
 * maximum. */
static void wide_rows_reduce_spread_and_narrow(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct qnpu_tensor tensor = vector(QNPU_F32, out.va, 15);
    struct qnpu_launch launch;

    put_shape(&kernel, 5, 3, true);
    put_constant(&kernel, S0, TILE);
    put_constant(&kernel, S1, TILE + 0x100);
    put_constant(&kernel, A5, TILE + 0x200);
    put_constant(&kernel, A1, 1 << 20);
    put(&kernel, rv_r(RV_OP, 0, 1, A1, A1, A1)); /* mul: 2^40 */
    put(&kernel, rv_tile(GENERATE, QNPU_GENERATE_RAMP, S0, ZERO, A1));
    put(&kernel, rv_tile(REDUCE, QNPU_REDUCE_ISUM, S1, S0, 0));
    put(&kernel,
        rv_tile(REDUCE, QNPU_REDUCE_IMAX + QNPU_TILE_COLUMNS, A5, S0, 0));
    put(&kernel, rv_tile(UNARY, QNPU_UNARY_SPREAD_ROWS, S1, S1, 0));
    put(&kernel, rv_tile(UNARY, QNPU_UNARY_SPREAD_COLUMNS, A5, A5, 0));
    put(&kernel,
        rv_r(QNPU_TILE_OPCODE_BINARY, 0, QNPU_BINARY_ISUB, S0, S0, S1));
    put(&kernel,
        rv_r(QNPU_TILE_OPCODE_BINARY, 0, QNPU_BINARY_ISUB, S0, S0, A5));
    put(&kernel, rv_r(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS2,
                      QNPU_BINARY_IDIV, S0, S0, A1));
    put_length(&kernel, 15);
    put(&kernel, rv_tile(UNARY, QNPU_UNARY_NARROW_INT_TO_FLOAT, S0, S0, 0));
    put_transfer(QNPU_TILE_STORE, 0, 0, TILE, LOCAL);
    launch = finish(rig, 1, 1);
    assert_int_equal(run(rig, &launch, &tensor).error_class, 0);
    for (int i = 0; i < 15; i++) {
        int wanted = i - (i / 3 * 9 + 3) - (12 + i % 3);

        assert_true(element_load(QNPU_F32, out.data + 4 * i) == wanted);
    }
}

/* Each tile ends exactly at the end of local memory, or one lane past it. */
static void each_operand_is_checked_at_its_own_size(void **state)
{
    const struct {
        uint32_t insn, bytes;
    } cases[] = {
        { rv_tile(UNARY, QNPU_UNARY_NEG, S0, S1, 0), 24 * 8 },
        { rv_tile(UNARY, QNPU_UNARY_WIDEN_INT, S0, S1, 0), 24 * 8 },
        { rv_tile(UNARY, QNPU_UNARY_WIDEN_INT, S1, S0, 0), 24 * 4 },
        { rv_tile(UNARY, QNPU_UNARY_NARROW_INT, S0, S1, 0), 24 * 4 },
        { rv_tile(UNARY, QNPU_UNARY_NARROW_INT, S1, S0, 0), 24 * 8 },
        { rv_tile(UNARY, QNPU_UNARY_SPREAD_ROWS, S0, S1, 0), 24 * 8 },
        { rv_tile(UNARY, QNPU_UNARY_SPREAD_ROWS, S1, S0, 0), 6 * 8 },
        { rv_tile(UNARY, QNPU_UNARY_SPREAD_COLUMNS, S1, S0, 0), 4 * 8 },
        { rv_tile(REDUCE, QNPU_REDUCE_SUM, S1, S0, 0), 24 * 8 },
        { rv_tile(REDUCE, QNPU_REDUCE_SUM, S0, S1, 0), 6 * 8 },
        { rv_tile(REDUCE, QNPU_TILE_COLUMNS, S0, S1, 0), 4 * 8 },
    };
    struct rig *rig = *state;

    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        uint32_t addr = LOCAL_END - cases[i / 2].bytes + i % 2 * 8;
        struct qnpu_launch launch;

        put_shape(&kernel, 6, 4, true);
        put_constant(&kernel, S0, addr);
        put_constant(&kernel, S1, LOCAL);
        put(&kernel, cases[i / 2].insn);
        launch = finish(rig, 1, 0);
        assert_int_equal(run(rig, &launch, NULL).error_class,
                         i % 2 ? QNPU_ERROR_TPC_ACCESS : 0);
    }
}

static void the_checker_sees_a_row_outside_the_tensor(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, PAGE, IN_HBM);
    struct qnpu_tensor tensor = {
        QNPU_F32, 0, { 4, 1, 3, 1, 1 }, { data.va, { 4, 0, 16 } }
    };

    for (unsigned round = 0; round < 3; round++) {
        struct qnpu_launch launch;

        put_shape(&kernel, round ? 4 : 3, 4, false);
        put_transfer(QNPU_TILE_STORE, 0,
                     QNPU_TILE_ROWS_ALONG(2) +
                         (round == 1 ? QNPU_TILE_CLIPPED : 0),
                     TILE, LOCAL);
        launch = finish(rig, 1, 1);
        assert_int_equal(run(rig, &launch, &tensor).error_class,
                         round == 2 ? QNPU_ERROR_TPC_BOUNDS : 0);
    }
}

static void a_tensors_fault_names_the_instruction(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, PAGE, IN_HBM);
    struct qnpu_tensor tensor = vector(QNPU_F32, data.va, 2000);
    struct qnpu_launch launch;
    struct qnpu_error error;

    *context_entry(&rig->context, data.va, 0) &= ~QNPU_PTE_WRITE;
    for (unsigned length = 1024; length <= 1025; length++) {
        put_length(&kernel, length);
        put_transfer(QNPU_TILE_LOAD, 0, 0, TILE, LOCAL);
        put_transfer(QNPU_TILE_STORE, 0, 0, TILE, LOCAL);
        launch = finish(rig, 1, 1);
        error = run(rig, &launch, &tensor);
        if (length == 1024) {
            assert_error(error, READ_ONLY, data.va, 1);
        } else {
            assert_error(error, UNMAPPED, data.va + PAGE, 0);
        }
        assert_int_equal(error.pc, IMAGE + (length == 1024 ? 64 : 36));
    }
    launch.image_addr = data.va + PAGE - 8;
    assert_error(run(rig, &launch, &tensor), UNMAPPED, data.va + PAGE, 0);
}

enum {
    M = 5,
    N = 37,
    K = 70,
    ROWS = 50
};

/* Loads A, issues @gemm twice from the image, and stores C. */
static struct qnpu_error issue(struct rig *rig, unsigned kind,
                               const struct qnpu_tile_quantized_gemm *gemm,
                               const struct qnpu_tensor *tensors)
{
    size_t size = kind == QNPU_MME_GEMM ? sizeof(gemm->gemm) : sizeof(*gemm);
    struct qnpu_launch launch;

    put(&kernel, rv_jal(S0, 4 + size));
    memcpy(&kernel.code[1], gemm, size);
    kernel.count += size / 4;
    put_length(&kernel, M * K);
    put_transfer(QNPU_TILE_LOAD, 0, 0, TILE, LOCAL);
    put(&kernel, rv_tile(MME, kind, 0, S0, 0));
    put(&kernel, rv_tile(MME, kind, 0, S0, 0));
    put(&kernel, rv_tile(MME, QNPU_MME_WAIT, 0, 0, 0));
    put_transfer(QNPU_TILE_STORE, 2, 0, TILE + 0x1000, LOCAL);
    launch = finish(rig, 1, 3);
    stream_renew(&rig->stream);
    return run(rig, &launch, tensors);
}

static struct qnpu_error run_gemm(struct rig *rig,
                                  const struct qnpu_tile_gemm *gemm,
                                  const struct qnpu_tensor *tensors)
{
    return issue(rig, QNPU_MME_GEMM,
                 &(struct qnpu_tile_quantized_gemm){ *gemm }, tensors);
}

static void a_kernel_multiplies_by_quantized_weights(void **state)
{
    struct rig *rig = *state;
    struct buffer a = buffer_new(&rig->context, PAGE, IN_HBM);
    struct buffer b = buffer_new(&rig->context, PAGE, IN_HBM);
    struct buffer c = buffer_new(&rig->context, PAGE, IN_HBM);
    const struct qnpu_tensor tensors[] = {
        vector(QNPU_F32, a.va, M * K),
        { QNPU_U8, 0, { K / 2, N, 1, 1, 1 }, { b.va, { 1, K / 2 } } },
        vector(QNPU_F32, c.va, M * N),
    };
    /* A's first elements also serve as the scales. */
    const struct qnpu_tile_quantized_gemm good = {
        { M, N, K, ONE_F32, .a = { QNPU_BLOCK_LOCAL, TILE, 4 * K, 4 },
          .b = { 1, 0, 0, 1 },
          .c = { QNPU_BLOCK_LOCAL, TILE + 0x1000, 4 * N, 4 } },
        QNPU_WEIGHTS_INT4,
        32,
        { QNPU_BLOCK_LOCAL, TILE, 4 * N, 4 },
    };
    float *left = (void *)a.data, *out = (void *)c.data;
    struct qnpu_tile_quantized_gemm gemm;

    random_bytes(b.data, PAGE);
    for (int i = 0; i < M * K; i++) {
        left[i] = (int)random_below(9) - 4;
    }
    assert_int_equal(
        issue(rig, QNPU_MME_QUANTIZED_GEMM, &good, tensors).error_class, 0);
    for (int at = 0; at < M * N; at++) {
        float sum = 0;

        for (int i = 0; i < K; i++) {
            int code = b.data[(at % N * K + i) / 2] >> i % 2 * 4 & 15;

            sum +=
                left[at / N * K + i] * (code - 8) * left[i / 32 * N + at % N];
        }
        assert_true(out[at] == sum);
    }

#define QUANTIZED_FAILS(class, field, value)                             \
    gemm = good;                                                         \
    gemm.field = value;                                                  \
    assert_int_equal(                                                    \
        issue(rig, QNPU_MME_QUANTIZED_GEMM, &gemm, tensors).error_class, \
        QNPU_ERROR_##class)
    QUANTIZED_FAILS(TPC_INSTRUCTION, format, 0);
    QUANTIZED_FAILS(TPC_INSTRUCTION, block, 0);
    QUANTIZED_FAILS(TPC_INSTRUCTION, block, 24);
    QUANTIZED_FAILS(TPC_ACCESS, format, QNPU_WEIGHTS_INT8);
    QUANTIZED_FAILS(TPC_ACCESS, gemm.b.tensor, 0);
    QUANTIZED_FAILS(TPC_ACCESS, gemm.b.tensor, QNPU_BLOCK_LOCAL);
    QUANTIZED_FAILS(TPC_ACCESS, scales.local, LOCAL_END - 4 * N);
}

static void a_kernel_multiplies_local_blocks_by_tensors(void **state)
{
    struct rig *rig = *state;
    struct buffer a = buffer_new(&rig->context, PAGE, IN_HBM);
    struct buffer b = buffer_new(&rig->context, 2 * K * ROWS, IN_SCATTERED_HBM);
    struct buffer c = buffer_new(&rig->context, PAGE, IN_HBM);
    const struct qnpu_tensor tensors[] = {
        vector(QNPU_F32, a.va, M * K),
        { QNPU_BF16, 0, { K, 1, ROWS, 1, 1 }, { b.va, { 2, 0, 2 * K } } },
        vector(QNPU_F32, c.va, M * N),
    };
    const struct qnpu_tile_gemm good = {
        .m = M,
        .n = N,
        .k = K,
        .alpha = 0x3f000000,
        .a = { QNPU_BLOCK_LOCAL, TILE, 4 * K, 4, { 0 } },
        .b = { 1, 0, 0, 2, { 0, 0, ROWS - N } },
        .c = { QNPU_BLOCK_LOCAL, TILE + 0x1000, 4 * N, 4, { 0 } },
    };
    float *left = (void *)a.data, *out = (void *)c.data;
    struct qnpu_tile_gemm gemm = good;
    uint16_t right[ROWS][K];

    for (int i = 0; i < ROWS * K; i++) {
        left[i % (M * K)] = (int)random_below(9) - 4;
        element_store(QNPU_BF16, &right[i / K][i % K],
                      (int)random_below(9) - 4);
    }
    buffer_write(&b, 0, right, sizeof(right));
    for (gemm.flags = 0; gemm.flags <= QNPU_TILE_GEMM_ACCUMULATE;
         gemm.flags++) {
        assert_int_equal(run_gemm(rig, &gemm, tensors).error_class, 0);
        for (int at = 0; at < M * N; at++) {
            double sum = 0;

            for (int i = 0; i < K; i++) {
                sum += left[at / N * K + i] *
                       element_load(QNPU_BF16, &right[ROWS - N + at % N][i]);
            }
            assert_true(out[at] == (gemm.flags ? sum : sum / 2));
        }
    }
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_MME_OPS), 8 * M * N * K);

#define FAILS(class, field, value)                              \
    gemm = good;                                                \
    gemm.field = value;                                         \
    assert_int_equal(run_gemm(rig, &gemm, tensors).error_class, \
                     QNPU_ERROR_##class)
    FAILS(NONE, k, 0);
    assert_true(out[0] == 0);
    FAILS(NONE, m, 0);
    FAILS(TPC_INSTRUCTION, k, QNPU_TILE_GEMM_MAX_SIDE + 1);
    FAILS(TPC_INSTRUCTION, flags, 4);
    FAILS(TPC_INSTRUCTION, reserved, 1);
    FAILS(TPC_ACCESS, b.at[2], ROWS - N + 1);
    FAILS(TPC_ACCESS, b.at[0], -1);
    FAILS(TPC_ACCESS, b.at[4], 1);
    FAILS(TPC_ACCESS, b.row, 2);
    FAILS(TPC_ACCESS, b.column, QNPU_DIMS);
    FAILS(TPC_ACCESS, b.tensor, 3);
    FAILS(TPC_ACCESS, a.row, -4);
    FAILS(TPC_ACCESS, c.local, LOCAL_END - 4 * M * N + 4);
}

static void a_kernels_long_gemm_is_cut_into_slices(void **state)
{
    enum {
        WIDE = 301,
        DEEP = 1000,
        STEP = 128
    };
    struct rig *rig = *state;
    struct buffer ones =
        buffer_new(&rig->context, STEP * (WIDE + DEEP), IN_SCATTERED_HBM);
    struct buffer c = buffer_new(&rig->context, PAGE, IN_HBM);
    /* B[i][j] is word i + j, and only its first WIDE words are not zero. */
    struct qnpu_tensor tensors[] = {
        vector(QNPU_F32, ones.va, 1),
        { QNPU_F32, 0, { WIDE, DEEP, 1, 1, 1 }, { ones.va, { STEP, STEP } } },
        vector(QNPU_F32, c.va, WIDE),
    };
    const struct qnpu_tile_gemm gemm = {
        .m = 1,
        .n = WIDE,
        .k = DEEP,
        .alpha = ONE_F32,
        .flags = QNPU_TILE_GEMM_ACCUMULATE,
        .a = { QNPU_BLOCK_LOCAL, TILE, 0, 0, { 0 } },
        .b = { 1, 0, 1, 0, { 0 } },
        .c = { QNPU_BLOCK_LOCAL, TILE + 0x1000, 0, 4, { 0 } },
    };
    uint64_t slices = rig->slices;
    struct qnpu_error error;

    for (int i = 0; i < WIDE; i++) {
        buffer_write(&ones, STEP * i, &(float){ 1 }, sizeof(float));
    }
    rig->clock_step = 1000000000;
    assert_int_equal(run_gemm(rig, &gemm, tensors).error_class, 0);
    assert_true(rig->slices - slices > 10);
    for (int j = 0; j < WIDE; j++) {
        assert_true(((float *)c.data)[j] == 2 * (WIDE - j));
    }

    /* Only a late block reaches the last page. */
    *context_entry(&rig->context, ones.va + ones.size - PAGE, 0) = 0;
    context_flush(&rig->context);
    error = run_gemm(rig, &gemm, tensors);
    assert_int_equal(error.error_class, QNPU_ERROR_UNMAPPED);
    assert_int_equal(error.pc, IMAGE + sizeof(gemm) + 44);
}

static void bad_fields_are_named(void **state)
{
#define REFUSES(field, value, blamed)                   \
    launch = good;                                      \
    launch.field = value;                               \
    assert_error(run(rig, &launch, tensors), PACKET, 0, \
                 FIELD(qnpu_launch, blamed))
    static struct qnpu_tensor tensors[QNPU_LAUNCH_MAX_TENSORS + 1];
    struct rig *rig = *state;
    struct qnpu_launch good = finish(rig, 1, 0), launch;
    struct job *job;

    REFUSES(image_addr, good.image_addr + 2, image_addr);
    REFUSES(image_size, QNPU_TPC_IMAGE_MAX + 4, image_size);
    REFUSES(image_size, 3, entry);
    REFUSES(entry, 2, entry);
    REFUSES(entry, 4, entry);
    REFUSES(flags, 2, flags);
    REFUSES(tensor_count, QNPU_LAUNCH_MAX_TENSORS + 1, tensor_count);
    REFUSES(tensor_count, 1, tensors[0].dtype);
    tensors[0] = vector(QNPU_F32, 0, 1ULL << 62);
    REFUSES(tensor_count, 1, tensors[0].view.addr);
    job = job_new();
    job_packet(job, TPC, QNPU_OP_LAUNCH, &launch, sizeof(launch));
    assert_refused(rig, job, HEADER_FIELD(body_words));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST_WITH(each_instance_runs_once_with_its_index, "threads=1"),
        RIG_TEST_WITH(each_instance_runs_once_with_its_index, "threads=4"),
        RIG_TEST_WITH(an_ordered_launch_runs_one_instance_at_a_time,
                      "threads=4"),
        RIG_TEST(an_instance_starts_at_the_entry_with_clean_registers),
        RIG_TEST(local_memory_is_private_to_a_stream),
        RIG_TEST(accesses_outside_the_three_regions_fail),
        RIG_TEST(unknown_tile_instructions_are_illegal),
        RIG_TEST(tile_operations_take_tiles_and_scalars),
        RIG_TEST(loads_pad_and_stores_clip_in_every_type),
        RIG_TEST(wide_rows_reduce_spread_and_narrow),
        RIG_TEST_WITH(the_checker_sees_a_row_outside_the_tensor, "check=on"),
        RIG_TEST(each_operand_is_checked_at_its_own_size),
        RIG_TEST(a_tensors_fault_names_the_instruction),
        RIG_TEST(a_kernel_multiplies_by_quantized_weights),
        RIG_TEST(a_kernel_multiplies_local_blocks_by_tensors),
        RIG_TEST(a_kernels_long_gemm_is_cut_into_slices),
        RIG_TEST(bad_fields_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
