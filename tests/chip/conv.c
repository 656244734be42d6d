/* SPDX-License-Identifier: MIT */
/* CONV packets against loops in double, at every SIMD level. */
#include "layout.h"

#include <math.h>

#include "../../qemu-device/simd/simd.h"

#define ROOM (2 * MIB)

enum {
    INPUT,
    WEIGHTS,
    OUTPUT,
    BIAS,
    ADDEND,
    OPERANDS
};

/* Its addresses are offsets into these bytes. */
static struct qnpu_conv problem;
static __le64 sizes[OPERANDS][QNPU_DIMS];
static uint64_t rooms[OPERANDS];
static uint8_t bytes[OPERANDS][ROOM], first_result[ROOM], result[ROOM];

struct bench {
    struct rig *rig;
    struct buffer buffers[OPERANDS];
};

static struct qnpu_matrix *operand(struct qnpu_conv *conv, int which)
{
    struct qnpu_matrix *all[] = { &conv->input, &conv->weights, &conv->output,
                                  &conv->bias, &conv->addend };

    return all[which];
}

static struct bench bench_new(const QnpuSimdLevel *level, unsigned threads,
                              int placement)
{
    struct bench bench;
    char settings[64];

    snprintf(settings, sizeof(settings), "simd=%s,threads=%u",
             qnpu_simd_level_name(level), threads);
    bench.rig = rig_new(settings);
    for (int i = 0; i < OPERANDS; i++) {
        bench.buffers[i] = buffer_new(&bench.rig->context, ROOM, placement);
    }
    return bench;
}

static void make_operand(int which, unsigned dtype, bool channels_last)
{
    struct qnpu_view *view = &operand(&problem, which)->view;
    uint64_t element = qnpu_dtype_size(dtype),
             filters = problem.groups * problem.out_channels;
    __le64 *size = sizes[which];

    operand(&problem, which)->dtype = dtype;
    for (int dim = 0; dim < 2; dim++) {
        const struct qnpu_conv_axis *axis = &problem.axis[dim];

        size[dim] = which == INPUT     ? axis->input
                    : which == WEIGHTS ? axis->window
                                       : axis->output;
    }
    size[2] = which > WEIGHTS
                  ? filters
                  : problem.in_channels * (which == INPUT ? problem.groups : 1);
    size[3] = which == WEIGHTS ? filters : problem.images;
    size[4] = 1;
    if (channels_last) {
        uint64_t pixel = size[2] * element;

        *view = (struct qnpu_view){
            0, { pixel, size[0] * pixel, element, size[0] * size[1] * pixel }
        };
        rooms[which] = element_count(size) * element;
    } else {
        rooms[which] = random_layout(view, size, element, which != OUTPUT);
    }
    assert_true(rooms[which] <= ROOM);
    if (which == BIAS) {
        view->stride[0] = view->stride[1] = 0;
    }
    memset(bytes[which], 0x5a, rooms[which]);
    /* Small integers, whose sums are exact in any order. */
    for (uint64_t i = 0; i < element_count(size); i++) {
        element_store(dtype, &bytes[which][element_at(view, size, i)],
                      (double)random_below(15) - 7);
    }
}

static void make_operands(bool channels_last)
{
    static const unsigned types[][2] = {
        { QNPU_F32, QNPU_F32 },   { QNPU_BF16, QNPU_BF16 },
        { QNPU_I8, QNPU_I8 },     { QNPU_F16, QNPU_F32 },
        { QNPU_BF16, QNPU_E4M3 }, { QNPU_F64, QNPU_F64 },
        { QNPU_I64, QNPU_I64 },
    };
    static const unsigned floats[] = { QNPU_F32, QNPU_F32, QNPU_BF16 };
    const unsigned *pair = PICK(types);

    problem.alpha = ONE_F32;
    problem.flags = random_below(2) ? QNPU_CONV_SKIP_PADDING : 0;
    for (int which = 0; which < OPERANDS; which++) {
        if (which <= OUTPUT || random_below(2)) {
            make_operand(which,
                         which < OUTPUT                  ? pair[which]
                         : pair[0] == QNPU_I8            ? QNPU_I32
                         : qnpu_dtype_size(pair[0]) == 8 ? pair[0]
                                                         : PICK(floats),
                         channels_last || random_below(2));
        }
    }
}

static void random_sizes(void)
{
    static const uint64_t channels[] = { 1, 1, 1, 3, 18 };
    bool pointwise = !random_below(4);

    problem = (struct qnpu_conv){ 1 + random_below(2), 1 + random_below(3),
                                  PICK(channels), PICK(channels) };
    for (int dim = 0; dim < 2; dim++) {
        uint64_t side = random_below(9);

        problem.axis[dim] =
            pointwise ? (struct qnpu_conv_axis){ side, side, 1, 1, 1, 0 }
                      : (struct qnpu_conv_axis){ side,
                                                 1 + random_below(7),
                                                 random_below(12)
                                                     ? 1 + random_below(3)
                                                     : 0,
                                                 random_below(3),
                                                 1 + random_below(2),
                                                 random_below(4) };
    }
}

static double value_at(int which, uint64_t x, uint64_t y, uint64_t channel,
                       uint64_t last)
{
    const struct qnpu_matrix *matrix = operand(&problem, which);
    const __le64 *stride = matrix->view.stride;

    if (!matrix->dtype || x >= sizes[which][0] || y >= sizes[which][1]) {
        return 0;
    }
    return element_load(
        matrix->dtype,
        &bytes[which][matrix->view.addr + x * stride[0] + y * stride[1] +
                      channel * stride[2] + last * stride[3]]);
}

static double expected(uint64_t x, uint64_t y, uint64_t filter, uint64_t image)
{
    const struct qnpu_conv_axis *across = &problem.axis[0],
                                *down = &problem.axis[1];
    uint64_t first = filter / problem.out_channels * problem.in_channels;
    double sum = value_at(BIAS, x, y, filter, image) +
                 value_at(ADDEND, x, y, filter, image);

    for (uint64_t tap = 0; tap < across->window * down->window; tap++) {
        uint64_t i = tap % across->window, j = tap / across->window;

        for (uint64_t c = 0; c < problem.in_channels; c++) {
            sum += value_at(WEIGHTS, i, j, c, filter) *
                   value_at(INPUT,
                            x * across->stride + i * across->dilation -
                                across->pad,
                            y * down->stride + j * down->dilation - down->pad,
                            first + c, image);
        }
    }
    return sum;
}

static struct job *conv_job(const struct qnpu_conv *conv)
{
    struct job *job = job_new();

    job_packet(job, MME, QNPU_OP_CONV, conv, sizeof(*conv));
    return job;
}

static void solve(const struct bench *bench, uint8_t *out)
{
    struct qnpu_conv conv = problem;
    uint64_t ops = rig_counter(bench->rig, QNPU_COUNTER_MME_OPS);

    for (int i = 0; i < OPERANDS; i++) {
        if (operand(&conv, i)->dtype) {
            buffer_write(&bench->buffers[i], 0, bytes[i], rooms[i]);
            operand(&conv, i)->view.addr += bench->buffers[i].va;
        }
    }
    assert_runs(bench->rig, conv_job(&conv));
    buffer_read(&bench->buffers[OUTPUT], 0, out, rooms[OUTPUT]);
    assert_int_equal(rig_counter(bench->rig, QNPU_COUNTER_MME_OPS) - ops,
                     2 * element_count(sizes[OUTPUT]) * conv.in_channels *
                         conv.axis[0].window * conv.axis[1].window);
}

static void check_problem(const struct bench *one, const struct bench *four)
{
    const __le64 *size = sizes[OUTPUT];

    solve(one, first_result);
    memcpy(result, bytes[OUTPUT], rooms[OUTPUT]);
    for (uint64_t i = 0; i < element_count(size); i++) {
        uint64_t plane = i / size[0] / size[1];

        element_store(problem.output.dtype,
                      &result[element_at(&problem.output.view, size, i)],
                      expected(i % size[0], i / size[0] % size[1],
                               plane % size[2], plane / size[2]));
    }
    assert_memory_equal(first_result, result, rooms[OUTPUT]);

    /* With inexact sums, threads and scattered pages still change no bits. */
    for (uint64_t i = 0; i < element_count(sizes[INPUT]); i++) {
        element_store(
            problem.input.dtype,
            &bytes[INPUT][element_at(&problem.input.view, sizes[INPUT], i)],
            7 * random_unit());
    }
    solve(one, first_result);
    solve(four, result);
    assert_memory_equal(first_result, result, rooms[OUTPUT]);
}

static void every_geometry_agrees_with_double_at_every_level(void **state)
{
    /* A split K, many blocks of pixels and of filters, and depthwise blocks. */
    static const struct qnpu_conv large[] = {
        { 1, 1, 301, 9, { { 4, 4, 3, 1, 1, 1 }, { 3, 3, 3, 1, 1, 1 } } },
        { 2, 1, 2, 10, { { 30, 15, 3, 2, 1, 1 }, { 20, 20, 2, 1, 1, 0 } } },
        { 1, 2, 3, 250, { { 4, 4, 2, 1, 1, 1 }, { 3, 3, 2, 1, 1, 1 } } },
        { 1, 130, 1, 1, { { 9, 9, 3, 1, 1, 1 }, { 8, 8, 3, 1, 1, 1 } } },
    };

    random_seed(5);
    for (size_t level = 0; qnpu_simd_level(level); level++) {
        struct bench one = bench_new(qnpu_simd_level(level), 1, IN_HBM);
        struct bench four =
            bench_new(qnpu_simd_level(level), 4, IN_SCATTERED_HBM);

        /* Every read of the clock ends the time slice. */
        four.rig->clock_step = 1000000000;
        for (size_t round = 0; round < 68; round++) {
            random_sizes();
            if (round / 2 < COUNT(large)) {
                problem = large[round / 2];
            }
            make_operands(round % 2);
            check_problem(&one, &four);
        }
        rig_free(one.rig);
        rig_free(four.rig);
    }
}

static void bad_fields_are_named(void **state)
{
#define REFUSES(field, value) \
    conv = good;              \
    conv.field = value;       \
    assert_refused(*state, conv_job(&conv), FIELD(qnpu_conv, field))
    const struct qnpu_matrix one = { QNPU_F32, 0, { QNPU_SRAM_BASE } };
    const struct qnpu_conv_axis axis = { 1, 1, 1, 1, 1, 0 };
    const struct qnpu_conv good = { 1,       1, 1,   1,   { axis, axis },
                                    ONE_F32, 0, one, one, one,
                                    one };
    struct qnpu_conv conv;

    REFUSES(images, 1ULL << 31);
    REFUSES(axis[1].pad, -1);
    REFUSES(in_channels, QNPU_CONV_MAX_TERMS + 1);
    REFUSES(flags, 2);
    REFUSES(input.reserved, 1);
    REFUSES(weights.dtype, QNPU_I8);
    REFUSES(output.dtype, QNPU_I32);
    REFUSES(bias.view.stride[1], 4);
    REFUSES(input.view.stride[2], -4);
    REFUSES(output.view.addr, (1ULL << 48) - 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_geometry_agrees_with_double_at_every_level),
        RIG_TEST(bad_fields_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
