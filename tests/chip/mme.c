/* SPDX-License-Identifier: MIT */
/* GEMM packets against loops in double, at every SIMD level. */
#include "layout.h"

#include <math.h>

#include "../../qemu-device/simd/simd.h"

#define SRAM QNPU_SRAM_BASE
#define ROOM (4 * MIB)
#define MAX_ELEMENTS (ROOM / 4)

enum {
    A,
    B,
    C,
    BIAS,
    ADDEND,
    SCALES,
    OPERANDS
};

/* A GEMM whose addresses are offsets, with its operands' bytes and values. */
static struct {
    struct qnpu_gemm gemm;
    unsigned format;
    uint64_t block;
    struct qnpu_matrix scales;
    struct qnpu_matrix *matrix[OPERANDS];
    __le64 size[OPERANDS][QNPU_DIMS];
    uint64_t room[OPERANDS];
    uint8_t bytes[OPERANDS][ROOM];
    double values[OPERANDS][MAX_ELEMENTS];
    float alpha;
    bool in_place;
} problem;

static uint8_t first_result[ROOM], result[ROOM];

struct bench {
    struct rig *rig;
    struct buffer buffers[PLACEMENTS][OPERANDS];
};

static void bench_init(struct bench *bench, const char *level, unsigned threads)
{
    char settings[64];

    snprintf(settings, sizeof(settings), "simd=%s,threads=%u", level, threads);
    bench->rig = rig_new(settings);
    for (int placement = 0; placement < PLACEMENTS; placement++) {
        for (int i = 0; i < OPERANDS; i++) {
            bench->buffers[placement][i] =
                buffer_new(&bench->rig->context, ROOM, placement);
        }
    }
}

static void make_operand(int which, unsigned dtype)
{
    const struct qnpu_gemm *gemm = &problem.gemm;
    struct qnpu_view *view = &problem.matrix[which]->view;
    __le64 *size = problem.size[which];
    uint8_t *bytes = problem.bytes[which];

    problem.matrix[which]->dtype = dtype;
    size[0] = which == A ? gemm->k : gemm->n;
    size[1] = which == B ? gemm->k : gemm->m;
    if (which == B) {
        size[1] = qnpu_weight_bytes(problem.format, gemm->k);
    } else if (which == SCALES) {
        size[1] =
            problem.block ? (gemm->k + problem.block - 1) / problem.block : 1;
    }
    memcpy(&size[2], gemm->batch, sizeof(gemm->batch));
    do {
        problem.room[which] =
            random_layout(view, size, qnpu_dtype_size(dtype), which != C);
    } while (problem.room[which] > ROOM);
    if (which == BIAS) {
        view->stride[1] = 0;
    }
    memset(bytes, 0x5a, problem.room[which]);
    for (uint64_t i = 0; i < element_count(size); i++) {
        element_store(dtype, &bytes[element_at(view, size, i)],
                      dtype == QNPU_U8
                          ? (double)random_below(256)
                          : random_unit() *
                                (qnpu_dtype_is_float(dtype) ? 2 : 128));
    }
    for (uint64_t i = 0; i < element_count(size); i++) {
        problem.values[which][i] =
            element_load(dtype, &bytes[element_at(view, size, i)]);
    }
}

static void make_problem(unsigned a, unsigned b, const uint64_t shape[6])
{
    static const unsigned floats[] = { QNPU_F32, QNPU_F32, QNPU_BF16,
                                       QNPU_F16 };
    struct qnpu_gemm *gemm = &problem.gemm;
    struct qnpu_matrix *matrices[] = { &gemm->a,      &gemm->b,
                                       &gemm->c,      &gemm->bias,
                                       &gemm->addend, &problem.scales };
    bool exact =
        a == QNPU_I8 || a == QNPU_I32 || a == QNPU_I64 || a == QNPU_F64;

    *gemm = (struct qnpu_gemm){ .m = shape[0],
                                .n = shape[1],
                                .k = shape[2],
                                .batch = { shape[3], shape[4], shape[5] } };
    memcpy(problem.matrix, matrices, sizeof(matrices));
    problem.format = 0;
    problem.scales = (struct qnpu_matrix){ 0 };
    problem.alpha = exact || random_below(2) ? 1 : -0.375f;
    memcpy(&gemm->alpha, &problem.alpha, sizeof(gemm->alpha));
    make_operand(A, a);
    make_operand(B, b);
    for (int which = C; which <= ADDEND; which++) {
        if (which == C || random_below(2)) {
            make_operand(which, a == QNPU_I8 ? QNPU_I32
                                : exact      ? a
                                             : PICK(floats));
        }
    }
    problem.in_place = !gemm->addend.dtype && random_below(2);
}

/* Its B's values are the weights times their scales. */
static void make_quantized(unsigned format, const uint64_t shape[6])
{
    static const unsigned floats[] = { QNPU_F32, QNPU_BF16, QNPU_F16,
                                       QNPU_E4M3 };
    static const uint64_t blocks[] = { 0, 16, 32, 48, 128 };
    uint64_t n = shape[1], k = shape[2];

    make_problem(PICK(floats), QNPU_E5M2, shape);
    problem.format = format;
    problem.block = PICK(blocks);
    make_operand(B, QNPU_U8);
    make_operand(SCALES, PICK(floats));
    for (uint64_t i = 0; i < n * k * shape[3] * shape[4] * shape[5]; i++) {
        uint64_t column = i % n, row = i / n % k, batch = i / n / k;
        uint64_t byte = format == QNPU_WEIGHTS_INT4 ? row / 2 : row;
        uint64_t block = problem.block ? row / problem.block : 0;
        int code = problem.bytes[B][element_at(
            &problem.gemm.b.view, problem.size[B],
            (batch * problem.size[B][1] + byte) * n + column)];
        int weight = format == QNPU_WEIGHTS_INT4
                         ? (code >> row % 2 * 4 & 15) - 8
                         : (int8_t)code;

        problem.values[B][i] =
            weight *
            problem
                .values[SCALES]
                       [(batch * problem.size[SCALES][1] + block) * n + column];
    }
}

/* If @placement is PLACEMENTS, each operand is placed at random. */
static void solve(struct bench *bench, int placement, uint8_t *out)
{
    struct qnpu_gemm gemm = problem.gemm;
    struct qnpu_matrix scales = problem.scales;
    struct qnpu_matrix *matrices[] = { &gemm.a,    &gemm.b,      &gemm.c,
                                       &gemm.bias, &gemm.addend, &scales };
    const struct buffer *buffers[OPERANDS];
    uint64_t ops = rig_counter(bench->rig, QNPU_COUNTER_MME_OPS);
    struct job *job = job_new();

    for (int i = 0; i < OPERANDS; i++) {
        buffers[i] = &bench->buffers[placement < PLACEMENTS
                                         ? placement
                                         : (int)random_below(PLACEMENTS)][i];
        if (matrices[i]->dtype) {
            buffer_write(buffers[i], 0, problem.bytes[i], problem.room[i]);
            matrices[i]->view.addr += buffers[i]->va;
        }
    }
    if (problem.in_place) {
        gemm.addend = gemm.c;
    }
    if (problem.format) {
        EMIT(job, MME, QUANTIZED_GEMM, qnpu_quantized_gemm, gemm,
             problem.format, 0, problem.block, scales);
    } else {
        job_packet(job, MME, QNPU_OP_GEMM, &gemm, sizeof(gemm));
    }
    assert_runs(bench->rig, job);
    buffer_read(buffers[C], 0, out, problem.room[C]);
    assert_int_equal(rig_counter(bench->rig, QNPU_COUNTER_MME_OPS) - ops,
                     2 * element_count(problem.size[C]) * gemm.k);
}

/* Checks each element, and that nothing between them has changed. */
static void check_against_double(const uint8_t *out)
{
    const struct qnpu_gemm *gemm = &problem.gemm;
    uint64_t m = gemm->m, n = gemm->n, k = gemm->k;
    unsigned dtype = gemm->c.dtype;

    memcpy(result, out, problem.room[C]);
    for (uint64_t at = 0; at < element_count(problem.size[C]); at++) {
        const double *a = &problem.values[A][at / n * k];
        const double *b = &problem.values[B][at / n / m * k * n + at % n];
        uint64_t offset = element_at(&gemm->c.view, problem.size[C], at);
        double sum = 0, scale = 8, got = element_load(dtype, &out[offset]);
        double allowed = 0;

        for (uint64_t i = 0; i < k; i++) {
            sum += a[i] * b[i * n];
            scale += fabs(a[i] * b[i * n]);
        }
        sum *= problem.alpha;
        sum += gemm->bias.dtype ? problem.values[BIAS][at] : 0;
        sum += gemm->addend.dtype ? problem.values[ADDEND][at] : 0;
        sum += problem.in_place ? problem.values[C][at] : 0;
        if (qnpu_dtype_is_float(dtype)) {
            allowed = (4 + sqrt(k)) * (dtype == QNPU_F64 ? 0x1p-51 : 0x1p-23) *
                          scale +
                      element_epsilon(dtype) * fabs(sum);
        }
        /*
         * With a broadcast operand the terms repeat, so their rounding errors
         * add up instead of cancelling.
         */
        if (!gemm->a.view.stride[0] || !gemm->b.view.stride[1]) {
            allowed *= 1 + sqrt(k);
        }
        if (!(fabs(got - sum) <= allowed) &&
            !(dtype == QNPU_F16 && isinf(got) && fabs(sum) + allowed > 65504)) {
            fail_msg("%llux%llux%llu of types %u, %u, %u: element %llu is %g, "
                     "not %g",
                     gemm->m, gemm->n, gemm->k, gemm->a.dtype, gemm->b.dtype,
                     dtype, (unsigned long long)at, got, sum);
        }
        memcpy(&result[offset], &problem.bytes[C][offset],
               qnpu_dtype_size(dtype));
    }
    assert_int_equal(memcmp(result, problem.bytes[C], problem.room[C]), 0);
}

/* The same bits from one thread in place, and from four in scattered pages. */
static void check_problem(struct bench *one, struct bench *four)
{
    static const int placements[] = { IN_HUGE_PAGES, IN_SCATTERED_HBM,
                                      PLACEMENTS };

    solve(one, IN_HBM, first_result);
    check_against_double(first_result);
    for (size_t i = 0; i < COUNT(placements); i++) {
        four->rig->bus_paged = random_below(2);
        solve(four, placements[i], result);
        assert_int_equal(memcmp(result, first_result, problem.room[C]), 0);
    }
}

static void random_shape(uint64_t shape[6])
{
    static const uint64_t sides[] = { 1, 1, 2, 3, 7, 16, 31, 64, 97, 263 };

    do {
        for (int i = 0; i < 6; i++) {
            shape[i] = !random_below(40) ? 0
                       : i < 3           ? PICK(sides)
                       : random_below(4) ? 1
                                         : 2 + random_below(2);
        }
    } while ((shape[0] + 4) * (shape[1] + 4) * (shape[2] + 4) * shape[3] *
                 shape[4] * shape[5] >
             400000);
}

static void every_type_agrees_with_double_at_every_level(void **state)
{
    static const unsigned types[][2] = {
        { QNPU_F32, QNPU_F32 },   { QNPU_BF16, QNPU_BF16 },
        { QNPU_F16, QNPU_F16 },   { QNPU_E4M3, QNPU_E4M3 },
        { QNPU_E5M2, QNPU_E5M2 }, { QNPU_I8, QNPU_I8 },
        { QNPU_F32, QNPU_BF16 },  { QNPU_F16, QNPU_E4M3 },
        { QNPU_F64, QNPU_F64 },   { QNPU_I32, QNPU_I32 },
        { QNPU_I64, QNPU_I64 },
    };
    struct bench one, four;
    uint64_t shape[6];

    random_seed(2);
    for (size_t level = 0; qnpu_simd_level(level); level++) {
        bench_init(&one, qnpu_simd_level_name(qnpu_simd_level(level)), 1);
        bench_init(&four, qnpu_simd_level_name(qnpu_simd_level(level)), 4);
        for (size_t round = 0; round < 10 * COUNT(types); round++) {
            const unsigned *pair = types[round % COUNT(types)];

            random_shape(shape);
            make_problem(pair[0], pair[1], shape);
            check_problem(&one, &four);
        }
        rig_free(one.rig);
        rig_free(four.rig);
    }
}

static void cuts_of_every_dimension_change_no_bits(void **state)
{
    /*
     * Many blocks, K split to fit a bounce buffer, a decode step, and K above
     * QNPU_GEMM_WHOLE_K.
     */
    static const uint64_t shapes[][6] = {
        { 300, 290, 70, 1, 1, 1 },
        { 3, 257, 1100, 1, 1, 1 },
        { 1, 1500, 256, 1, 1, 1 },
        { 2, 2, QNPU_GEMM_WHOLE_K + 4099, 2, 1, 1 },
    };
    static const unsigned types[] = { QNPU_F32, QNPU_BF16, QNPU_I8, QNPU_F64 };
    struct bench one, four;

    random_seed(3);
    bench_init(&one, "", 1);
    bench_init(&four, "", 4);
    /* Every read of the clock ends the time slice. */
    four.rig->clock_step = 1000000000;
    for (size_t i = 0; i < COUNT(shapes) * COUNT(types); i++) {
        unsigned dtype = types[i % COUNT(types)];

        make_problem(dtype, dtype, shapes[i / COUNT(types)]);
        check_problem(&one, &four);
    }
    rig_free(one.rig);
    rig_free(four.rig);
}

static void quantized_weights_agree_with_double_at_every_level(void **state)
{
    /*
     * Many blocks of scales, K split to fit a bounce buffer, and K above
     * QNPU_GEMM_WHOLE_K.
     */
    static const uint64_t shapes[][6] = {
        { 7, 70, 1101, 1, 1, 1 },
        { 13, 66, 2200, 1, 1, 1 },
        { 1, 17, 9000, 1, 1, 1 },
        { 2, 2, QNPU_GEMM_WHOLE_K + 4099, 1, 1, 1 },
    };
    struct bench one, four;
    uint64_t shape[6];

    random_seed(4);
    for (size_t level = 0; qnpu_simd_level(level); level++) {
        bench_init(&one, qnpu_simd_level_name(qnpu_simd_level(level)), 1);
        bench_init(&four, qnpu_simd_level_name(qnpu_simd_level(level)), 4);
        for (size_t round = 0; round < 48; round++) {
            random_shape(shape);
            make_quantized(QNPU_WEIGHTS_INT8 + round % 2,
                           round / 2 < COUNT(shapes) ? shapes[round / 2]
                                                     : shape);
            check_problem(&one, &four);
        }
        rig_free(one.rig);
        rig_free(four.rig);
    }
}

static struct qnpu_gemm one_by_one(uint64_t va, unsigned dtype)
{
    return (struct qnpu_gemm){
        .m = 1,
        .n = 1,
        .k = 1,
        .batch = { 1, 1, 1 },
        .alpha = ONE_F32,
        .a = { dtype, 0, { va } },
        .b = { dtype, 0, { va + 4 } },
        .c = { dtype == QNPU_I8 ? QNPU_I32 : QNPU_F32, 0, { va + 8 } },
    };
}

static struct job *gemm_job(const struct qnpu_gemm *gemm)
{
    struct job *job = job_new();

    job_packet(job, MME, QNPU_OP_GEMM, gemm, sizeof(*gemm));
    return job;
}

static void the_profile_sets_the_range_of_e4m3(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, PAGE, IN_HBM);
    struct qnpu_gemm gemm = one_by_one(data.va, QNPU_E4M3);
    double got;

    data.data[0] = 0x78;
    data.data[4] = 0x38;
    assert_runs(rig, gemm_job(&gemm));
    got = element_load(QNPU_F32, data.data + 8);
    assert_true(rig_read(rig, QNPU_REG_FIGURE(QNPU_FIGURE_E4M3_MAX)) == 240
                    ? isinf(got)
                    : got == 256);
}

static void only_pages_that_hold_elements_can_fault(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, 4 * PAGE, IN_HBM);
    struct qnpu_gemm gemm = one_by_one(data.va, QNPU_I8);

    *context_entry(&rig->context, data.va + PAGE, 0) = 0;
    *context_entry(&rig->context, data.va + 3 * PAGE, 0) &= ~QNPU_PTE_WRITE;
    data.data[0] = 2;
    data.data[4] = 3;
    data.data[2 * PAGE] = 5;
    gemm.m = 2;
    gemm.a.view.stride[1] = gemm.c.view.stride[1] = 2 * PAGE;
    assert_runs(rig, gemm_job(&gemm));
    assert_int_equal(data.data[8], 6);
    assert_int_equal(data.data[2 * PAGE + 8], 15);

    gemm.c.view.stride[1] = 3 * PAGE;
    assert_error(rig_run(rig, gemm_job(&gemm)), READ_ONLY,
                 data.va + 3 * PAGE + 8, 1);
    gemm.a.view.stride[1] = PAGE;
    assert_error(rig_run(rig, gemm_job(&gemm)), UNMAPPED, data.va + PAGE, 0);

    /* With no K, A and B are not looked at. */
    gemm.m = 1;
    gemm.k = 0;
    gemm.a.view.addr = gemm.b.view.addr = -1;
    assert_runs(rig, gemm_job(&gemm));
    assert_int_equal(data.data[8], 0);
}

static void results_that_form_no_vectors_come_in_small_blocks(void **state)
{
    struct rig *rig = *state;
    struct qnpu_gemm gemm = one_by_one(SRAM, QNPU_F32);
    uint64_t slices = rig->slices;

    /* Every block ends its slice. */
    rig->clock_step = 1000000000;
    gemm.m = 4;
    gemm.n = 1 << 17;
    assert_runs(rig, gemm_job(&gemm));
    assert_true(rig->slices - slices >= gemm.m * gemm.n / 65536);
}

static void bad_fields_are_named(void **state)
{
#define REFUSES(dtype, field, value) \
    gemm = one_by_one(SRAM, dtype);  \
    gemm.bias = gemm.c;              \
    gemm.field = value;              \
    assert_refused(rig, gemm_job(&gemm), FIELD(qnpu_gemm, field))
    struct rig *rig = *state;
    struct qnpu_gemm gemm;

    REFUSES(QNPU_F32, a.dtype, 0);
    REFUSES(QNPU_F32, a.dtype, QNPU_U8);
    REFUSES(QNPU_F32, b.dtype, QNPU_I8);
    REFUSES(QNPU_F32, c.dtype, QNPU_E4M3);
    REFUSES(QNPU_F32, bias.dtype, 0);
    REFUSES(QNPU_F32, addend.dtype, QNPU_I32);
    REFUSES(QNPU_I8, b.dtype, QNPU_F32);
    REFUSES(QNPU_I8, c.dtype, QNPU_F32);
    REFUSES(QNPU_I8, alpha, 0);
    REFUSES(QNPU_F32, flags, 2);
    REFUSES(QNPU_F32, c.reserved, 1);
    REFUSES(QNPU_F32, bias.view.stride[1], 4);
    REFUSES(QNPU_F32, b.view.stride[0], -4);
    REFUSES(QNPU_F32, c.view.addr, (1ULL << 48) - 3);
}

static void bad_quantization_is_named(void **state)
{
    static const struct {
        unsigned format, a, b, scales;
        uint64_t block, field;
    } cases[] = {
#define AT(field) FIELD(qnpu_quantized_gemm, field)
        { 0, QNPU_F32, QNPU_U8, QNPU_F16, 0, AT(format) },
        { QNPU_WEIGHTS_END, QNPU_F32, QNPU_U8, QNPU_F16, 0, AT(format) },
        { QNPU_WEIGHTS_INT8, QNPU_I8, QNPU_U8, QNPU_F16, 0, AT(gemm.a.dtype) },
        { QNPU_WEIGHTS_INT8, QNPU_F32, QNPU_F32, QNPU_F16, 0,
          AT(gemm.b.dtype) },
        { QNPU_WEIGHTS_INT4, QNPU_F32, QNPU_U8, 0, 0, AT(scales.dtype) },
        { QNPU_WEIGHTS_INT4, QNPU_F32, QNPU_U8, QNPU_F16, 40, AT(block) },
        { QNPU_WEIGHTS_INT4, QNPU_F32, QNPU_U8, QNPU_F16, -32, AT(block) },
#undef AT
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct qnpu_gemm gemm = one_by_one(SRAM, cases[i].a);
        struct job *job = job_new();

        gemm.b.dtype = cases[i].b;
        EMIT(job, MME, QUANTIZED_GEMM, qnpu_quantized_gemm, gemm,
             cases[i].format, 0, cases[i].block, { cases[i].scales });
        assert_refused(*state, job, cases[i].field);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_agrees_with_double_at_every_level),
        cmocka_unit_test(cuts_of_every_dimension_change_no_bits),
        RIG_TEST_WITH(the_profile_sets_the_range_of_e4m3, "profile=gaudi2"),
        RIG_TEST_WITH(the_profile_sets_the_range_of_e4m3, "profile=gaudi3"),
        RIG_TEST(only_pages_that_hold_elements_can_fault),
        RIG_TEST(results_that_form_no_vectors_come_in_small_blocks),
        RIG_TEST(bad_fields_are_named),
        cmocka_unit_test(quantized_weights_agree_with_double_at_every_level),
        RIG_TEST(bad_quantization_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
