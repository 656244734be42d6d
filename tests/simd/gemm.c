/* SPDX-License-Identifier: MIT */
/* GEMM against plain loops in double, and bit-for-bit reproducibility. */
#include "support.h"

typedef struct Operand {
    QnpuMatrix matrix;
    size_t rows, cols;
    Fenced memory;
} Operand;

typedef struct Case {
    QnpuSimd simd;
    Operand a, b, c, bias, addend;
    QnpuGemm gemm;
} Case;

typedef enum Layout {
    BY_ROWS,
    BY_COLUMNS,
    ANY_LAYOUT,
    ANY_OR_BROADCAST,
} Layout;

static const enum qnpu_dtype floats[] = { QNPU_F32, QNPU_BF16, QNPU_F16,
                                          QNPU_E4M3, QNPU_E5M2 };
static const enum qnpu_dtype inputs[] = { QNPU_F32,  QNPU_BF16, QNPU_F16,
                                          QNPU_E4M3, QNPU_E5M2, QNPU_I8 };
static const size_t extents[] = { 0,  1,  1,  2,  3,  4,  5,  7,  8,  9,
                                  13, 16, 17, 31, 32, 47, 53, 64, 67, 131 };
static Fenced scratch;

static char *at(const QnpuMatrix *matrix, size_t row, size_t col)
{
    return (char *)matrix->data + (ptrdiff_t)row * matrix->row_stride +
           (ptrdiff_t)col * matrix->col_stride;
}

static Operand operand_new(enum qnpu_dtype dtype, size_t rows, size_t cols,
                           Layout layout)
{
    bool any = layout >= ANY_LAYOUT;
    bool by_columns = any ? random_below(2) : layout == BY_COLUMNS;
    size_t size = qnpu_dtype_size(dtype);
    size_t inner = size + (any && !random_below(6) ? 1 + random_below(5) : 0);
    size_t outer = inner * (by_columns ? rows : cols) + any * random_below(4);
    size_t steps[2] = { by_columns ? inner : outer,
                        by_columns ? outer : inner };
    size_t counts[2] = { rows, cols }, span = size, first = 0;
    ptrdiff_t strides[2];

    for (size_t i = 0; i < 2; i++) {
        steps[i] *= layout != ANY_OR_BROADCAST || random_below(10);
        strides[i] = (ptrdiff_t)steps[i];
        if (rows && cols) {
            span += (counts[i] - 1) * steps[i];
            if (any && !random_below(12)) {
                first += (counts[i] - 1) * steps[i];
                strides[i] = -strides[i];
            }
        }
    }

    Fenced memory = fenced_new(rows && cols ? span : 0);

    return (Operand){ { memory.data + first, dtype, strides[0], strides[1] },
                      rows,
                      cols,
                      memory };
}

/* Any integer, or a float of either sign from 1/16 up to 1. */
static Operand operand_random(enum qnpu_dtype dtype, size_t rows, size_t cols,
                              Layout layout)
{
    Operand operand = operand_new(dtype, rows, cols, layout);
    unsigned size = qnpu_dtype_size(dtype), point = mantissa_bits(dtype);
    uint32_t sign = 1u << (8 * size - 1), one = sign / 2 - (1u << point);

    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < cols; j++) {
            uint32_t bits = random_bits();

            if (qnpu_dtype_is_float(dtype)) {
                bits = (bits & sign) | (one - 1 - bits % (4u << point));
            }
            memcpy(at(&operand.matrix, i, j), &bits, size);
        }
    }
    return operand;
}

static Operand operand_copy(const Operand *from, Layout layout)
{
    enum qnpu_dtype dtype = from->matrix.dtype;
    Operand to = operand_new(dtype, from->rows, from->cols, layout);

    for (size_t i = 0; i < to.rows; i++) {
        for (size_t j = 0; j < to.cols; j++) {
            memcpy(at(&to.matrix, i, j), at(&from->matrix, i, j),
                   qnpu_dtype_size(dtype));
        }
    }
    return to;
}

static double *operand_values(const QnpuSimd *simd, const Operand *operand)
{
    double *values = calloc(operand->rows * operand->cols + 1, sizeof(double));

    assert_non_null(values);
    for (size_t i = 0; i < operand->rows; i++) {
        for (size_t j = 0; j < operand->cols; j++) {
            values[i * operand->cols + j] =
                decode(simd, operand->matrix.dtype, at(&operand->matrix, i, j));
        }
    }
    return values;
}

static void case_link(Case *t)
{
    t->gemm = (QnpuGemm){ .m = t->a.rows,
                          .n = t->b.cols,
                          .k = t->a.cols,
                          .a = t->a.matrix,
                          .b = t->b.matrix,
                          .c = t->c.matrix,
                          .alpha = 1,
                          .bias = t->bias.matrix,
                          .addend = t->addend.matrix };
}

static enum qnpu_dtype sum_type(enum qnpu_dtype input)
{
    return input == QNPU_I8 ? QNPU_I32 : QNPU_F32;
}

static Case case_plain(void **state, enum qnpu_dtype dtype, size_t m, size_t n,
                       size_t k, Layout a, Layout b)
{
    Case t = { .simd = *(QnpuSimd *)*state };

    t.a = operand_random(dtype, m, k, a);
    t.b = operand_random(dtype, k, n, b);
    t.c = operand_new(sum_type(dtype), m, n, BY_ROWS);
    case_link(&t);
    return t;
}

static Case case_random(void **state, size_t m, size_t n, size_t k)
{
    Case t = { .simd = { ((QnpuSimd *)*state)->level, random_below(2) } };
    enum qnpu_dtype a = PICK(inputs);
    enum qnpu_dtype b = a == QNPU_I8 || random_below(2) ? a : PICK(floats);
    enum qnpu_dtype c = random_below(3) ? sum_type(a) : PICK(floats);

    t.a = operand_random(a, m, k, ANY_OR_BROADCAST);
    t.b = operand_random(b, k, n, ANY_OR_BROADCAST);
    t.c = operand_new(c, m, n, random_below(2) ? BY_ROWS : ANY_LAYOUT);
    if (!random_below(3)) {
        t.bias =
            operand_random(c == QNPU_I32 ? c : PICK(floats), m, n, ANY_LAYOUT);
        t.bias.matrix.row_stride = 0;
    }
    if (!random_below(3)) {
        t.addend = operand_random(c == QNPU_I32 ? c : PICK(floats), m, n,
                                  ANY_OR_BROADCAST);
    }
    case_link(&t);
    if (c != QNPU_I32 && (!random_below(3) || (a == QNPU_I8))) {
        t.gemm.alpha = a == QNPU_I8 ? 0x1.3p-14f : -0.3f;
    }
    return t;
}

static void case_free(Case *t)
{
    fenced_free(&t->a.memory);
    fenced_free(&t->b.memory);
    fenced_free(&t->c.memory);
    fenced_free(&t->bias.memory);
    fenced_free(&t->addend.memory);
}

static void run(const Case *t, const QnpuGemm *gemm)
{
    assert_true(qnpu_simd_gemm_types_valid(gemm));
    qnpu_simd_gemm(&t->simd, gemm, scratch.data);
}

static double optional(const Case *t, const Operand *operand, size_t i,
                       size_t j)
{
    const QnpuMatrix *matrix = &operand->matrix;

    return matrix->data ? decode(&t->simd, matrix->dtype, at(matrix, i, j)) : 0;
}

/* @sizes is the sum of the terms' magnitudes, which bounds f32's rounding. */
static bool agrees(const Case *t, double got, double want, double sizes)
{
    enum qnpu_dtype dtype = t->c.matrix.dtype;
    uint32_t least_code = 1;

    if (dtype == QNPU_I32) {
        return (uint32_t)(int64_t)got == (uint32_t)(int64_t)want;
    }
    return fabs(got - want) <=
           sizes * 0x1p-20 + ldexp(fabs(want), -1 - (int)mantissa_bits(dtype)) +
               decode(&t->simd, dtype, &least_code);
}

static void check_element(const Case *t, const double *a, const double *b,
                          size_t i, size_t j)
{
    const QnpuGemm *g = &t->gemm;
    double bias = optional(t, &t->bias, i, j);
    double addend = optional(t, &t->addend, i, j);
    double got = optional(t, &t->c, i, j), sum = 0, sizes = 0;

    for (size_t k = 0; k < g->k; k++) {
        double term = a[i * g->k + k] * b[k * g->n + j] * g->alpha;

        sum += term;
        sizes += fabs(term);
    }
    if (!agrees(t, got, sum + bias + addend,
                sizes + fabs(bias) + fabs(addend))) {
        fail_msg("%zux%zux%zu, types %d %d %d: [%zu, %zu] is %.9g, not %.9g",
                 g->m, g->n, g->k, g->a.dtype, g->b.dtype, g->c.dtype, i, j,
                 got, sum + bias + addend);
    }
}

/* Checks every @step-th element, and that the gaps between all are intact. */
static void check_and_wipe(const Case *t, size_t step)
{
    const QnpuGemm *g = &t->gemm;
    double *a = operand_values(&t->simd, &t->a);
    double *b = operand_values(&t->simd, &t->b);

    for (size_t e = 0; e < g->m * g->n; e++) {
        if (e % step == 0) {
            check_element(t, a, b, e / g->n, e % g->n);
        }
        memset(at(&g->c, e / g->n, e % g->n), FILLER,
               qnpu_dtype_size(g->c.dtype));
    }
    for (size_t i = 0; i < t->c.memory.size; i++) {
        if (t->c.memory.data[i] != FILLER) {
            fail_msg("byte %zu, between C's elements, was written", i);
        }
    }
    free(a);
    free(b);
}

static void random_shapes_types_and_strides_agree_with_double(void **state)
{
    for (size_t round = 0; round < 700; round++) {
        size_t m = PICK(extents), n = PICK(extents), k = PICK(extents);
        Case t = case_random(state, m, n, k);

        run(&t, &t.gemm);
        check_and_wipe(&t, 1);
        case_free(&t);
    }
}

static void shapes_past_each_block_size_agree_with_double(void **state)
{
    static const size_t shapes[][3] = {
        { 13, 1100, 19 }, { 53, 9, 8191 },  { 11, 260, 1030 },
        { 7, 4801, 17 },  { 1, 16, 32801 }, { 1301, 3, 30 },
        { 1, 35, 4096 },  { 3, 33, 8192 },  { 9, 34, 4096 },
    };

    for (size_t s = 0; s < COUNT(shapes); s++) {
        for (size_t round = 0; round < 12; round++) {
            static const enum qnpu_dtype types[] = { QNPU_F32, QNPU_BF16,
                                                     QNPU_I8 };
            Case t =
                case_plain(state, types[round % 3], shapes[s][0], shapes[s][1],
                           shapes[s][2], round / 3 % 2, round / 6);

            run(&t, &t.gemm);
            check_and_wipe(&t, 3);
            case_free(&t);
        }
    }
}

static void assert_same_bits(const Operand *x, const Operand *y)
{
    for (size_t i = 0; i < x->rows; i++) {
        for (size_t j = 0; j < x->cols; j++) {
            if (memcmp(at(&x->matrix, i, j), at(&y->matrix, i, j),
                       qnpu_dtype_size(x->matrix.dtype)) != 0) {
                fail_msg("[%zu, %zu] of %zux%zu differs", i, j, x->rows,
                         x->cols);
            }
        }
    }
}

/* All rows of A are one row, so a tall C need not have a tall reference. */
static void more_rows_than_the_scratch_holds_are_all_computed(void **state)
{
    Case t = case_plain(state, QNPU_F32, 1, 192, 1040, BY_ROWS, BY_ROWS);
    Operand tall = operand_new(QNPU_F32, 4200, 192, BY_ROWS);
    Operand repeated = tall;

    run(&t, &t.gemm);
    t.gemm.m = tall.rows;
    t.gemm.a.row_stride = 0;
    t.gemm.c = tall.matrix;
    run(&t, &t.gemm);
    repeated.matrix = t.c.matrix;
    repeated.matrix.row_stride = 0;
    assert_same_bits(&tall, &repeated);
    fenced_free(&tall.memory);
    case_free(&t);
}

static void move_to(QnpuMatrix *matrix, size_t row, size_t col)
{
    if (matrix->data) {
        matrix->data = at(matrix, row, col);
    }
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void run_block(const Case *t, QnpuGemm g, size_t i, size_t j,
                      QnpuGemmCut cut)
{
    enum qnpu_dtype sums = sum_type(g.a.dtype);
    Operand carry = operand_new(sums, cut.m, cut.n, ANY_LAYOUT);

    g.m = least(cut.m, g.m - i);
    g.n = least(cut.n, g.n - j);
    move_to(&g.a, i, 0);
    move_to(&g.b, 0, j);
    move_to(&g.c, i, j);
    move_to(&g.bias, i, j);
    move_to(&g.addend, i, j);
    for (; g.k > cut.k; g.k -= cut.k) {
        QnpuGemm part = { .m = g.m,
                          .n = g.n,
                          .k = cut.k,
                          .a = g.a,
                          .b = g.b,
                          .c = carry.matrix,
                          .alpha = 1,
                          .carry = g.carry };

        run(t, &part);
        g.carry = carry.matrix;
        move_to(&g.a, 0, cut.k);
        move_to(&g.b, cut.k, 0);
    }
    run(t, &g);
    fenced_free(&carry.memory);
}

static void scatter_odd_bytes(Operand *operand)
{
    static const uint8_t bytes[] = { 0x00, 0x7f, 0x80, 0xff };

    for (size_t i = 0; i < 3; i++) {
        memset(at(&operand->matrix, random_below(operand->rows),
                  random_below(operand->cols)),
               PICK(bytes), qnpu_dtype_size(operand->matrix.dtype));
    }
}

static void bits_do_not_depend_on_cut_layout_or_alignment(void **state)
{
    static const size_t heights[] = { 1, 2, 4, 7, 9, 25, 100 };
    static const size_t widths[] = { 3, 16, 23, 64, 100 };
    static const size_t depths[] = { 17, 64, 129, 256, 777, 1100 };

    for (size_t round = 0; round < 80; round++) {
        size_t m = 1 + random_below(30), n = 1 + random_below(100);
        Case t = case_random(state, m, n, PICK(depths));
        QnpuGemmCut cut = { PICK(heights), PICK(widths), t.gemm.k };
        QnpuGemm g = t.gemm;

        scatter_odd_bytes(&t.a);
        scatter_odd_bytes(&t.b);

        Operand a = operand_copy(&t.a, ANY_LAYOUT);
        Operand b = operand_copy(&t.b, ANY_LAYOUT);
        Operand c = operand_new(g.c.dtype, m, n, ANY_LAYOUT);

        run(&t, &t.gemm);
        g.a = a.matrix;
        g.b = b.matrix;
        g.c = c.matrix;
        if (round % 2) {
            cut.k =
                qnpu_gemm_k_unit(g.a.dtype, g.b.dtype) * (1 + random_below(3));
        }
        for (size_t i = 0; i < m; i += cut.m) {
            for (size_t j = 0; j < n; j += cut.n) {
                run_block(&t, g, i, j, cut);
            }
        }
        assert_same_bits(&t.c, &c);
        fenced_free(&a.memory);
        fenced_free(&b.memory);
        fenced_free(&c.memory);
        case_free(&t);
    }
}

/* Summed in order, this constant would be wrong by 6 parts in 10,000. */
static void a_long_sum_does_not_drift(void **state)
{
    const size_t k = QNPU_GEMM_WHOLE_K;

    for (size_t m = 1; m <= 9; m += 8) {
        Case t = case_plain(state, QNPU_F32, m, 9, 1, BY_ROWS, BY_ROWS);
        float *a = t.gemm.a.data, *b = t.gemm.b.data, *c = t.gemm.c.data;

        for (size_t i = 0; i < 9; i++) {
            a[i % m] = 0.1f;
            b[i] = 1;
        }
        t.gemm.k = k;
        t.gemm.a.col_stride = 0;
        t.gemm.b.row_stride = 0;
        run(&t, &t.gemm);
        for (size_t i = 0; i < m * 9; i++) {
            assert_true(fabs(c[i] / ((double)0.1f * (double)k) - 1) < 1e-5);
        }
        case_free(&t);
    }
}

static void skipped_zeros_hide_nan_and_change_no_other_bits(void **state)
{
    for (size_t round = 0; round < 60; round++) {
        enum qnpu_dtype dtype = PICK(floats);
        size_t size = qnpu_dtype_size(dtype), k = 1 + random_below(700);
        size_t m = 2 + random_below(20), n = 1 + random_below(70);
        size_t hidden = random_below(k), seer = random_below(m);
        Case t = case_plain(state, dtype, m, n, k, ANY_LAYOUT, ANY_LAYOUT);
        Operand want;

        for (size_t i = 0; i < m; i++) {
            if (i != seer) {
                memset(at(&t.a.matrix, i, hidden), 0, size);
            }
        }
        run(&t, &t.gemm);
        want = operand_copy(&t.c, BY_ROWS);
        for (size_t j = 0; j < n; j += 3) {
            memset(at(&t.b.matrix, hidden, j), 0xff, size);
            memcpy(at(&want.matrix, seer, j), &(uint32_t){ 0x7fc00000 }, 4);
        }
        t.gemm.skip_zeros = true;
        run(&t, &t.gemm);
        assert_same_bits(&t.c, &want);
        fenced_free(&want.memory);
        case_free(&t);
    }
}

/* An f64 is an integer of 20 bits here, so that its sums are exact too. */
static Operand uniform_random(enum qnpu_dtype dtype, size_t rows, size_t cols)
{
    Operand operand = operand_new(dtype, rows, cols, ANY_OR_BROADCAST);

    for (size_t i = 0; i < rows * cols; i++) {
        uint64_t bits = (uint64_t)random_bits() << 32 | random_bits();
        double real = (int32_t)bits >> 12;

        memcpy(at(&operand.matrix, i / cols, i % cols),
               dtype == QNPU_F64 ? (void *)&real : &bits,
               qnpu_dtype_size(dtype));
    }
    return operand;
}

static uint64_t uniform_at(const Operand *operand, size_t row, size_t col)
{
    enum qnpu_dtype dtype = operand->matrix.dtype;
    uint64_t bits = 0;
    double real;

    memcpy(&bits, at(&operand->matrix, row, col), qnpu_dtype_size(dtype));
    memcpy(&real, &bits, sizeof(real));
    return dtype == QNPU_F64 ? (uint64_t)(int64_t)real : bits;
}

static void f64_and_wide_integers_are_exact(void **state)
{
    static const enum qnpu_dtype types[] = { QNPU_F64, QNPU_I32, QNPU_I64 };

    for (size_t round = 0; round < 150; round++) {
        enum qnpu_dtype dtype = types[round % 3];
        size_t m = round < 3 ? 500 : PICK(extents);
        size_t n = round / 3 == 1 ? 300 : PICK(extents);
        size_t k = round / 3 == 2 ? 300 : PICK(extents);
        Case t = { .simd = *(QnpuSimd *)*state,
                   .a = uniform_random(dtype, m, k),
                   .b = uniform_random(dtype, k, n),
                   .c = operand_new(dtype, m, n, ANY_LAYOUT),
                   .addend = uniform_random(dtype, m, n) };

        case_link(&t);
        t.gemm.prior = t.gemm.addend;
        run(&t, &t.gemm);
        for (size_t i = 0; i < m * n; i++) {
            uint64_t sum = 2 * uniform_at(&t.addend, i / n, i % n);

            for (size_t j = 0; j < k; j++) {
                sum += uniform_at(&t.a, i / n, j) * uniform_at(&t.b, j, i % n);
            }
            assert_int_equal(uniform_at(&t.c, i / n, i % n),
                             dtype == QNPU_I32 ? (uint32_t)sum : sum);
        }
        case_free(&t);
    }
}

static void c_may_be_its_own_addend(void **state)
{
    for (size_t round = 0; round < 24; round++) {
        enum qnpu_dtype dtype = PICK(inputs);
        Case t = case_plain(state, dtype, PICK(extents), 48,
                            round % 2 ? 9 : 1100, BY_ROWS, BY_COLUMNS);

        t.addend = operand_random(sum_type(dtype), t.gemm.m, 48, BY_ROWS);
        memcpy(t.c.memory.data, t.addend.memory.data, t.c.memory.size);
        t.gemm.addend = t.gemm.c;
        run(&t, &t.gemm);
        check_and_wipe(&t, 1);
        case_free(&t);
    }
}

static void every_fp8_code_multiplies_as_its_value(void **state)
{
    for (size_t round = 0; round < 3; round++) {
        enum qnpu_dtype dtype = round ? QNPU_E4M3 : QNPU_E5M2;
        Case t = case_plain(state, dtype, 1, 256, 1, BY_ROWS, BY_ROWS);
        float *c = t.gemm.c.data;

        t.simd.e4m3_240 = round == 2;
        for (size_t code = 0; code < 256; code++) {
            t.b.memory.data[code] = (uint8_t)code;
        }
        run(&t, &t.gemm);
        for (size_t code = 0; code < 256; code++) {
            double want =
                optional(&t, &t.a, 0, 0) * optional(&t, &t.b, 0, code);

            assert_true(isnan(want) ? isnan(c[code]) : c[code] == want);
        }
        case_free(&t);
    }
}

static void int8_sums_wrap_and_never_saturate(void **state)
{
    const size_t k = 140000;

    for (size_t m = 1; m <= 9; m += 8) {
        Case t = case_plain(state, QNPU_I8, m, 9, 1, BY_ROWS, BY_ROWS);
        const uint32_t *c = t.gemm.c.data;

        memset(t.a.memory.data, -128, t.a.memory.size);
        memset(t.b.memory.data, -128, t.b.memory.size);
        t.gemm.k = k;
        t.gemm.a.col_stride = 0;
        t.gemm.b.row_stride = 0;
        run(&t, &t.gemm);
        for (size_t i = 0; i < m * 9; i++) {
            assert_int_equal(c[i], k * 128 * 128);
        }
        case_free(&t);
    }
}

static void types_that_do_not_go_together_are_refused(void **state)
{
    static const enum qnpu_dtype bad[][4] = {
        { QNPU_I8, QNPU_F32, QNPU_F32, QNPU_F32 },
        { QNPU_U8, QNPU_U8, QNPU_I32, QNPU_I32 },
        { QNPU_F32, QNPU_F32, QNPU_I32, QNPU_I32 },
        { QNPU_F32, QNPU_F32, QNPU_F32, QNPU_I32 },
        { QNPU_I8, QNPU_I8, QNPU_I32, QNPU_F32 },
        { QNPU_I8, QNPU_I8, QNPU_I8, QNPU_I32 },
        { QNPU_F64, QNPU_F32, QNPU_F64, QNPU_F64 },
        { QNPU_F32, QNPU_F64, QNPU_F32, QNPU_F32 },
        { QNPU_F32, QNPU_F32, QNPU_F64, QNPU_F32 },
        { QNPU_F64, QNPU_F64, QNPU_F32, QNPU_F32 },
        { QNPU_I32, QNPU_I32, QNPU_F32, QNPU_F32 },
        { QNPU_I64, QNPU_I64, QNPU_I64, QNPU_I32 },
        { QNPU_F32, QNPU_DTYPE_END, QNPU_F32, QNPU_F32 },
    };

    for (size_t i = 0; i < COUNT(bad); i++) {
        QnpuGemm g = { .a.dtype = bad[i][0],
                       .b.dtype = bad[i][1],
                       .c.dtype = bad[i][2],
                       .bias = { &g, bad[i][3], 0, 0 } };

        assert_false(qnpu_simd_gemm_types_valid(&g));
    }
}

static QnpuGemm dense(enum qnpu_dtype dtype, size_t m, size_t n, size_t k)
{
    return (QnpuGemm){ .m = m,
                       .n = n,
                       .k = k,
                       .a.dtype = dtype,
                       .b.dtype = dtype,
                       .c = { NULL, sum_type(dtype), (ptrdiff_t)n * 4, 4 } };
}

static void cuts_are_bounded_for_any_shape(void **state)
{
    static const size_t sizes[] = { 0,    1,     9,        100,
                                    2048, 65537, 1u << 24, UINT32_MAX };

    for (size_t round = 0; round < 5000; round++) {
        QnpuGemm g = dense(PICK(inputs), PICK(sizes), PICK(sizes), PICK(sizes));
        QnpuGemmCut cut = qnpu_simd_gemm_cut(*state, &g, 1 + random_below(64));

        assert_in_range(cut.m, 1, g.m ? g.m : 1);
        assert_in_range(cut.n, 1, g.n ? g.n : 1);
        assert_in_range(cut.k, least(g.k, QNPU_GEMM_WHOLE_K), g.k ? g.k : 1);
        assert_true((double)cut.m * (double)cut.n * (double)cut.k <= 0x1p32);
        if (cut.k < g.k) {
            assert_int_equal(cut.k % qnpu_gemm_k_unit(g.a.dtype, g.b.dtype), 0);
            assert_in_range(cut.m * cut.n, 1, QNPU_GEMM_MAX_CARRY);
        }
    }
}

static size_t block_count(void **state, size_t m, size_t n, size_t k,
                          size_t workers)
{
    QnpuGemm g = dense(QNPU_BF16, m, n, k);
    QnpuGemmCut cut = qnpu_simd_gemm_cut(*state, &g, workers);

    return ((m + cut.m - 1) / cut.m) * ((n + cut.n - 1) / cut.n);
}

static void only_work_worth_a_hand_off_is_shared(void **state)
{
    assert_int_equal(block_count(state, 1, 200, 64, 4), 1);
    assert_int_equal(block_count(state, 1, 4096, 1024, 1), 1);
    assert_true(block_count(state, 1, 4096, 4096, 4) >= 4);
    assert_true(block_count(state, 4096, 64, 512, 4) >= 4);
    assert_true(block_count(state, 512, 512, 512, 4) >= 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_shapes_types_and_strides_agree_with_double),
        cmocka_unit_test(shapes_past_each_block_size_agree_with_double),
        cmocka_unit_test(more_rows_than_the_scratch_holds_are_all_computed),
        cmocka_unit_test(bits_do_not_depend_on_cut_layout_or_alignment),
        cmocka_unit_test(a_long_sum_does_not_drift),
        cmocka_unit_test(skipped_zeros_hide_nan_and_change_no_other_bits),
        cmocka_unit_test(f64_and_wide_integers_are_exact),
        cmocka_unit_test(c_may_be_its_own_addend),
        cmocka_unit_test(every_fp8_code_multiplies_as_its_value),
        cmocka_unit_test(int8_sums_wrap_and_never_saturate),
        cmocka_unit_test(types_that_do_not_go_together_are_refused),
        cmocka_unit_test(cuts_are_bounded_for_any_shape),
        cmocka_unit_test(only_work_worth_a_hand_off_is_shared),
    };

    scratch = fenced_new(QNPU_GEMM_SCRATCH_SIZE);
    return run_at_each_level(tests, COUNT(tests));
}
