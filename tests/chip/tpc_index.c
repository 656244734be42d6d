/* SPDX-License-Identifier: MIT */
/* The TPC's loads and stores by index, its sorts and its compaction. */
#include "layout.h"

#include <math.h>
#include <stdlib.h>

#include "qnpu/tpc_index.h"

#include "riscv.h"

#define LOCAL QNPU_TPC_LOCAL_BASE
#define MOST_LANES 4096
#define TILE_BYTES (MOST_LANES * sizeof(int64_t))
#define TABLE_BYTES MIB
/* The arguments hold a struct qnpu_tile_index, and then zero coordinates. */
#define ORIGIN ARG_ADDR(8)

enum {
    TABLE,
    TILES
};

/* One instruction, with three tiles that are loaded before and stored after. */
struct trial {
    unsigned op, bounds, rows, length, split;
    bool wide;
    struct qnpu_tile_index where;
    struct qnpu_tensor table;
    uint8_t tiles[3][TILE_BYTES];
};

static struct trial t;

static void put_tiles(struct kernel *kernel, unsigned class)
{
    put_shape(kernel, 3, MOST_LANES, true);
    put_constant(kernel, T0, LOCAL);
    put_constant(kernel, T1, TILES);
    put_constant(kernel, T2, ORIGIN);
    put(kernel, rv_r(QNPU_TILE_OPCODE, class, 0, T0, T1, T2));
}

static struct qnpu_error run(struct rig *rig)
{
    struct buffer image = buffer_new(&rig->context, PAGE, IN_HBM);
    struct buffer tiles = buffer_new(&rig->context, sizeof(t.tiles), IN_HBM);
    const struct qnpu_tensor tensors[] = {
        t.table,
        { QNPU_U64,
          0,
          { sizeof(t.tiles) / 8, 1, 1, 1, 1 },
          { tiles.va, { 8 } } },
    };
    bool indexed = t.op <= QNPU_INDEX_UPDATE;
    static struct kernel kernel;
    struct job *job = job_new();
    struct qnpu_launch launch;
    struct qnpu_error error;

    kernel.count = 0;
    put_tiles(&kernel, QNPU_TILE_LOAD);
    put_shape(&kernel, t.rows, t.length, t.wide);
    put_constant(&kernel, S0, indexed ? TABLE : LOCAL + TILE_BYTES);
    put_constant(&kernel, S1,
                 indexed                      ? ARG_ADDR(0)
                 : t.op == QNPU_INDEX_COMPACT ? LOCAL + 2 * TILE_BYTES
                                              : t.split);
    put_constant(&kernel, A0,
                 LOCAL + (indexed ? TILE_BYTES : 3 * TILE_BYTES - 8));
    put(&kernel,
        rv_r(QNPU_TILE_OPCODE_INDEX, t.op, A0 << 2 | t.bounds, T0, S0, S1));
    put_tiles(&kernel, QNPU_TILE_STORE);
    put(&kernel, RV_RET);
    launch = kernel_launch(&kernel, &image, 1);
    launch.tensor_count = COUNT(tensors);
    memcpy(launch.args, &t.where, sizeof(t.where));
    buffer_write(&tiles, 0, t.tiles, sizeof(t.tiles));
    job_launch(job, &launch, tensors);
    error = rig_run(rig, job);
    buffer_read(&tiles, 0, t.tiles, sizeof(t.tiles));
    return error;
}

static int64_t get(const uint8_t *tile, size_t index)
{
    return (int64_t)element_load(t.wide ? QNPU_I64 : QNPU_I32,
                                 tile + (index * 4 << t.wide));
}

static void set(uint8_t *tile, size_t index, int64_t value)
{
    memcpy(tile + (index * 4 << t.wide), &value, 4 << t.wide);
}

static void begin(unsigned op)
{
    t = (struct trial){
        .op = op, .rows = 1, .length = 1, .wide = random_below(2)
    };
    t.table = (struct qnpu_tensor){ QNPU_F32, 0, { 0, 1, 1, 1, 1 } };
}

/* Chooses a valid access, and returns the number of valid indices. */
static int64_t choose_access(void)
{
    __le64 *size = t.table.size;

    t.table.dtype = 1 + random_below(QNPU_DTYPE_END - 1);
    t.bounds = random_below(4);
    t.where.dim = random_below(QNPU_DIMS - 1);
    t.length = 1 + random_below(random_below(2) ? 1 : 40);
    t.rows = 1 + random_below(60);
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        t.where.at[dim] = random_below(2);
        size[dim] = t.where.at[dim] + (dim ? 1 : t.length) + random_below(2);
    }
    if (random_below(2)) {
        t.where.interleaved = random_below(2);
        t.where.group = t.where.interleaved ? 3 : (t.rows + 2) / 3;
        size[t.where.dim + 1] += 2;
    }
    size[t.where.dim] += random_below(5);
    return (int64_t)size[t.where.dim] - (t.where.dim ? 0 : t.length - 1);
}

/* Sets a row's index, and returns where that leads, or -1. */
static int64_t choose_index(unsigned row, int64_t positions)
{
    int64_t position = (int64_t)random_below(positions), index = position;

    if (t.bounds == QNPU_BOUNDS_WRAP && random_below(2)) {
        index -= (int64_t)t.table.size[t.where.dim];
    } else if (t.bounds != QNPU_BOUNDS_WRAP && t.bounds != QNPU_BOUNDS_FAIL &&
               random_below(2)) {
        const int64_t outside[] = { -1, positions, INT64_MIN,
                                    INT64_C(1) << 32 };

        index = PICK(outside);
        position = t.bounds == QNPU_BOUNDS_SKIP ? -1
                   : index < 0                  ? 0
                                                : positions - 1;
    }
    memcpy(t.tiles[1] + row * sizeof(index), &index, sizeof(index));
    return position;
}

static uint8_t *element_of(uint8_t *table, unsigned row, int64_t position,
                           unsigned column)
{
    const __le64 *stride = t.table.view.stride;
    uint64_t offset = t.table.view.addr + column * stride[0];

    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        offset += (dim == t.where.dim ? (uint64_t)position : t.where.at[dim]) *
                  stride[dim];
    }
    if (t.where.group) {
        offset +=
            (t.where.interleaved ? row % t.where.group : row / t.where.group) *
            stride[t.where.dim + 1];
    }
    return table + offset;
}

static void check_access(struct rig *rig, const struct buffer *memory,
                         unsigned op)
{
    static const unsigned ops[][2] = { { QNPU_BINARY_IADD, QNPU_BINARY_ADD },
                                       { QNPU_BINARY_IMAX, QNPU_BINARY_MAX },
                                       { QNPU_BINARY_IEQ, QNPU_BINARY_MIN } };
    static uint8_t table[TABLE_BYTES], got[TABLE_BYTES], expected[TILE_BYTES];

    begin(op);

    int64_t positions = choose_access();
    unsigned dtype = t.table.dtype, kind = random_below(COUNT(ops));
    bool floats = qnpu_dtype_is_float(dtype);
    unsigned lane = floats   ? (t.wide ? QNPU_F64 : QNPU_F32)
                    : t.wide ? QNPU_I64
                             : QNPU_I32;
    uint64_t bytes = random_layout(&t.table.view, t.table.size,
                                   qnpu_dtype_size(dtype), false);

    assert_true(bytes <= TABLE_BYTES);
    t.where.op = ops[kind][floats];
    for (uint64_t i = 0; i < element_count(t.table.size); i++) {
        element_store(dtype, table + element_at(&t.table.view, t.table.size, i),
                      (double)random_below(4));
    }
    buffer_write(memory, 0, table, bytes);
    for (unsigned row = 0; row < t.rows; row++) {
        int64_t position = choose_index(row, positions);

        for (unsigned column = 0; column < t.length; column++) {
            size_t at =
                ((size_t)row * t.length + column) * qnpu_dtype_size(lane);
            uint8_t *element =
                position < 0 ? NULL : element_of(table, row, position, column);
            double a = element ? element_load(dtype, element) : 0,
                   b = (double)random_below(2);
            const double updated[] = { a + b, fmax(a, b),
                                       floats ? fmin(a, b) : a == b };

            element_store(lane, t.tiles[0] + at, b);
            element_store(lane, expected + at, op == QNPU_INDEX_GATHER ? a : b);
            if (element && op != QNPU_INDEX_GATHER) {
                element_store(dtype, element,
                              op == QNPU_INDEX_UPDATE ? updated[kind] : b);
            }
        }
    }
    t.table.view.addr += memory->va;
    assert_int_equal(run(rig).error_class, QNPU_ERROR_NONE);
    buffer_read(memory, 0, got, bytes);
    assert_memory_equal(got, table, bytes);
    assert_memory_equal(t.tiles[0], expected,
                        (size_t)t.rows * t.length * qnpu_dtype_size(lane));
}

static void rows_move_by_index_in_every_type_and_layout(void **state)
{
    struct rig *rig = *state;

    for (unsigned placement = 0; placement < PLACEMENTS; placement++) {
        struct buffer memory =
            buffer_new(&rig->context, TABLE_BYTES, placement);

        for (unsigned i = 0; i < 90; i++) {
            check_access(rig, &memory, i % (QNPU_INDEX_UPDATE + 1));
        }
    }
}

static void float_updates_keep_nan_and_order_the_zeros(void **state)
{
    static const float old[] = { NAN, 1, 0, -0.0F },
                       new[] = { 1, NAN, -0.0F, 0 };
    static const float results[][4] = { { NAN, NAN, -0.0F, -0.0F },
                                        { NAN, NAN, 0, 0 } };
    struct rig *rig = *state;
    struct buffer memory = buffer_new(&rig->context, PAGE, IN_HBM);

    for (unsigned max = 0; max < 2; max++) {
        begin(QNPU_INDEX_UPDATE);
        t.wide = false;
        t.length = t.table.size[0] = COUNT(old);
        t.table.view = (struct qnpu_view){ memory.va, { sizeof(float) } };
        t.where.op = max ? QNPU_BINARY_MAX : QNPU_BINARY_MIN;
        memcpy(memory.data, old, sizeof(old));
        memcpy(t.tiles[0], new, sizeof(new));
        assert_int_equal(run(rig).error_class, QNPU_ERROR_NONE);
        assert_memory_equal(memory.data, results[max], sizeof(old));
    }
}

static void mistakes_fail_before_anything_is_stored(void **state)
{
    struct rig *rig = *state;
    struct buffer memory = buffer_new(&rig->context, PAGE, IN_HBM);
    const int64_t indices[] = { 0, -11 }, far = PAGE / sizeof(float);

    begin(QNPU_INDEX_SCATTER);
    t.rows = 2;
    t.table.size[0] = 10;
    t.table.view = (struct qnpu_view){ memory.va, { sizeof(float) } };
    memset(t.tiles[0], 0x40, TILE_BYTES);
    memcpy(t.tiles[1], indices, sizeof(indices));
    assert_error(run(rig), INDEX, 0, -11);
    t.bounds = QNPU_BOUNDS_WRAP;
    assert_error(run(rig), INDEX, 0, -11);
    t.bounds = QNPU_BOUNDS_CLAMP;
    t.length = 11;
    assert_error(run(rig), INDEX, 0, 0);
    t.where.dim = 1;
    assert_error(run(rig), TPC_ACCESS, ARG_ADDR(0), 0);
    t.length = t.where.group = 1;
    assert_error(run(rig), TPC_ACCESS, ARG_ADDR(0), 0);
    t.where.dim = QNPU_DIMS - 1;
    assert_int_equal(run(rig).error_class, QNPU_ERROR_TPC_INSTRUCTION);
    assert_int_equal(buffer_word(&memory, 0), 0);

    /* Only the rows that are used need to be mapped. */
    t.where = (struct qnpu_tile_index){ 0 };
    t.table.size[0] = 2 * PAGE;
    assert_int_equal(run(rig).error_class, QNPU_ERROR_NONE);
    memcpy(t.tiles[1], &far, sizeof(far));
    assert_error(run(rig), UNMAPPED, memory.va + PAGE, 1);

    begin(QNPU_INDEX_MERGE);
    t.split = 2;
    assert_int_equal(run(rig).error_class, QNPU_ERROR_TPC_INSTRUCTION);
    t.op = QNPU_INDEX_END;
    assert_int_equal(run(rig).error_class, QNPU_ERROR_TPC_INSTRUCTION);
}

static int compare_keys(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void sorts_and_merges_are_stable(void **state)
{
    static int64_t keys[MOST_LANES];

    for (unsigned trial = 0; trial < 150; trial++) {
        begin(trial % 2 ? QNPU_INDEX_MERGE : QNPU_INDEX_SORT);
        t.length = 1 + random_below(trial % 3 ? 40 : MOST_LANES);
        t.rows = 1 + random_below(MOST_LANES / t.length) % 4;
        t.split = random_below(t.length + 1);

        /* Keys vary in any range of their bits. */
        unsigned spare = random_below(32),
                 shift = random_below(spare + 1 + 32 * t.wide);

        for (size_t row = 0; row < t.rows; row++) {
            int64_t *own = &keys[row * t.length];

            for (size_t i = 0; i < t.length; i++) {
                own[i] = (int64_t)((uint64_t)((int32_t)random_bits() >> spare)
                                   << shift);
            }
            if (t.op == QNPU_INDEX_MERGE) {
                qsort(own, t.split, sizeof(*own), compare_keys);
                qsort(own + t.split, t.length - t.split, sizeof(*own),
                      compare_keys);
            }
        }
        for (size_t i = 0; i < (size_t)t.rows * t.length; i++) {
            set(t.tiles[0], i, keys[i]);
            set(t.tiles[1], i, (int64_t)i);
        }
        assert_int_equal(run(*state).error_class, QNPU_ERROR_NONE);
        for (size_t i = 0; i < (size_t)t.rows * t.length; i++) {
            int64_t from = get(t.tiles[1], i),
                    before = get(t.tiles[1], i - (i > 0));

            assert_int_equal(from / t.length, i / t.length);
            assert_int_equal(get(t.tiles[0], i), keys[from]);
            assert_true(i % t.length == 0 || keys[before] < keys[from] ||
                        (keys[before] == keys[from] && before < from));
        }
    }
}

static void compaction_keeps_the_marked_lanes_in_order(void **state)
{
    for (unsigned trial = 0; trial < 60; trial++) {
        size_t rarity = 1 + random_below(40), kept = 0;

        begin(QNPU_INDEX_COMPACT);
        t.rows = 1 + random_below(3);
        t.length = random_below(200);
        for (size_t i = 0; i < (size_t)t.rows * t.length; i++) {
            set(t.tiles[1], i, -(int64_t)i);
            set(t.tiles[2], i,
                (int64_t)((uint64_t)!random_below(rarity)
                          << random_below(32 << t.wide)));
        }
        assert_int_equal(run(*state).error_class, QNPU_ERROR_NONE);
        for (size_t i = 0; i < (size_t)t.rows * t.length; i++) {
            if (get(t.tiles[2], i)) {
                assert_int_equal(get(t.tiles[0], kept++), -(int64_t)i);
            }
        }
        assert_int_equal(get(t.tiles[2] + TILE_BYTES - 8, 0), kept);
    }
}

static uint64_t modelled_time(const char *settings, unsigned op, unsigned rows,
                              unsigned length)
{
    struct rig *rig = rig_new(settings);
    struct buffer memory = buffer_new(&rig->context, TABLE_BYTES, IN_HBM);
    uint64_t ps;

    begin(op);
    t.wide = false;
    t.rows = rows;
    t.length = length;
    t.table.size[0] = TABLE_BYTES / sizeof(float);
    t.table.view = (struct qnpu_view){ memory.va, { sizeof(float) } };
    assert_int_equal(run(rig).error_class, QNPU_ERROR_NONE);
    ps = rig_counter(rig, QNPU_COUNTER_MODELLED_PS);
    rig_free(rig);
    return ps;
}

static void
short_rows_and_long_sorts_take_longer_with_or_without_data(void **state)
{
    for (unsigned op = 0; op <= QNPU_INDEX_SORT; op++) {
        uint64_t whole = modelled_time("", op, 1, MOST_LANES);
        uint64_t pieces = modelled_time("", op, MOST_LANES / 2, 2);

        assert_true(op == QNPU_INDEX_SORT ? whole > pieces : pieces > whole);
        assert_int_equal(modelled_time("timing-only=on", op, MOST_LANES / 2, 2),
                         pieces);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(rows_move_by_index_in_every_type_and_layout),
        RIG_TEST_WITH(rows_move_by_index_in_every_type_and_layout, "check=on"),
        RIG_TEST(float_updates_keep_nan_and_order_the_zeros),
        RIG_TEST(mistakes_fail_before_anything_is_stored),
        RIG_TEST(sorts_and_merges_are_stable),
        RIG_TEST(compaction_keeps_the_marked_lanes_in_order),
        cmocka_unit_test(
            short_rows_and_long_sorts_take_longer_with_or_without_data),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
