/* SPDX-License-Identifier: MIT */
/* Attention, its gradient and RoPE: hidden keys, wide types and wide indices.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "operands.h"

enum {
    Q,
    K,
    V,
    GRADIENT,
    MASK
};

#define HEADS 4
#define GROUPS 2

struct problem {
    enum accel_dtype dtype, mask;
    int64_t tokens, keys, size;
    /* 0 for none, 1 from the lower right, 2 from the upper left. */
    unsigned causal;
    struct operand *in[MASK + 1], *y, *slopes[V + 1];
};

static double bias(const struct problem *p, int64_t token, int64_t key)
{
    double mask = p->mask ? p->in[MASK]->elements[token * p->keys + key] : 0;

    if (p->causal && key > token + (p->causal == 1 ? p->keys - p->tokens : 0)) {
        return -INFINITY;
    }
    return p->mask == ACCEL_BOOL ? log(mask) : mask;
}

static double dot(const double *a, const double *b, int64_t size)
{
    double sum = 0;

    for (int64_t i = 0; i < size; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

/* Adds what one query gives to the gradients, and to the result at @wanted[3].
 */
static void attend(const struct problem *p, int64_t row, double *wanted[4])
{
    int64_t d = p->size, token = row / HEADS,
            group = row % HEADS / (HEADS / GROUPS);
    const double *q = p->in[Q]->elements + row * d,
                 *slope = p->in[GRADIENT]->elements + row * d;
    const double *k = p->in[K]->elements, *v = p->in[V]->elements;
    double scale = 1 / sqrt((double)d), most = -INFINITY, sum = 0,
           *y = wanted[3] + row * d;

    for (int step = 0; step < 4; step++) {
        for (int64_t key = 0; key < p->keys; key++) {
            int64_t at = (key * GROUPS + group) * d;

            if (bias(p, token, key) == -INFINITY) {
                continue;
            }

            double score = scale * dot(q, k + at, d) + bias(p, token, key);
            double weight = exp(score - most) / (step > 1 ? sum : 1);
            double change =
                step < 3 ? 0
                         : weight * scale *
                               (dot(slope, v + at, d) - dot(slope, y, d));

            most = step == 0 ? fmax(most, score) : most;
            sum += step == 1 ? weight : 0;
            for (int64_t i = 0; step == 2 && i < d; i++) {
                y[i] += weight * v[at + i];
            }
            for (int64_t i = 0; step == 3 && i < d; i++) {
                wanted[Q][row * d + i] += change * k[at + i];
                wanted[K][at + i] += change * q[i];
                wanted[V][at + i] += weight * slope[i];
            }
        }
    }
}

static void build(struct job *job, struct problem *p, int64_t symbolic)
{
    const struct accel_attr *attrs =
        ATTRS({ "causal", p->causal != 0 }, { "upper_left", p->causal == 2 });
    struct accel_value *values[MASK + 1], *results[V + 1];
    size_t masked = p->mask != 0;

    job_open(job, symbolic);
    for (unsigned i = Q; i <= GRADIENT; i++) {
        bool by_key = i == K || i == V;

        p->in[i] = job_input(job, p->dtype, 16, 0.125,
                             SIZES(by_key ? p->keys : p->tokens,
                                   by_key ? GROUPS : HEADS, p->size));
        values[(i + 1) % MASK] = p->in[i]->value;
    }
    if (masked) {
        p->in[MASK] = job_input(job, p->mask, 1, 1, SIZES(p->tokens, p->keys));
        values[MASK] = p->in[MASK]->value;
        for (size_t i = 0; i < p->in[MASK]->count; i++) {
            /* The first query sees no key at all. */
            if ((int64_t)i < p->keys || !random_below(2)) {
                p->in[MASK]->elements[i] =
                    p->mask == ACCEL_BOOL ? 0 : -INFINITY;
            }
        }
    }
    p->y = job_output(
        job,
        accel_graph_op(job->graph, "attention", values + 1, 3 + masked, attrs),
        3, p->in[Q]->shape);
    assert_ok(accel_graph_apply(job->graph, "attention_gradient", values,
                                4 + masked, attrs, results, 3));
    for (unsigned i = Q; i <= V; i++) {
        p->slopes[i] = job_output(job, results[i], 3, p->in[i]->shape);
    }
}

/* Where a gradient is not finite, it may be NaN or infinite. */
static void check(const struct problem *p, double tolerance)
{
    double *wanted[4];

    for (unsigned i = 0; i < 4; i++) {
        wanted[i] = calloc(p->in[i]->count + 1, sizeof(double));
        assert_non_null(wanted[i]);
    }
    for (int64_t row = 0; row < p->tokens * HEADS; row++) {
        attend(p, row, wanted);
    }
    for (unsigned i = 0; i < 4; i++) {
        const struct operand *got = i <= V ? p->slopes[i] : p->y;
        double largest = 1;

        for (size_t j = 0; j < got->count; j++) {
            largest = isfinite(wanted[i][j]) ? fmax(largest, fabs(wanted[i][j]))
                                             : largest;
        }
        for (size_t j = 0; j < got->count; j++) {
            if (i > V || isfinite(wanted[i][j]) || isfinite(got->elements[j])) {
                assert_agrees(got, j, wanted[i][j], tolerance * largest);
            }
        }
        free(wanted[i]);
    }
}

static void what_a_query_does_not_see_changes_none_of_its_bits(void **state)
{
    static const enum accel_dtype types[] = { ACCEL_F32, ACCEL_F16, ACCEL_BF16,
                                              ACCEL_F64 };
    static const enum accel_dtype masks[] = { 0, ACCEL_F32, ACCEL_BOOL };
    static const double tolerances[] = { 1e-5, 2e-3, 2e-2, 1e-13 };
    static const double odd[] = { NAN, INFINITY, -INFINITY };

    for (unsigned round = 0; round < 72; round++) {
        struct problem p = { types[round % 4],
                             masks[round / 4 % 3],
                             round % 7 ? 5 : 40,
                             round % 5 ? 37 : 530,
                             round % 11 == 10 ? 1030 : 12,
                             round / 12 % 3 };
        size_t row_bytes = HEADS * p.size * accel_dtype_size(p.dtype);
        int64_t key;
        uint8_t *before;
        struct job job;

        if (p.size > 12) {
            p.tokens = 3;
            p.keys = 6;
        }
        key = p.causal == 2 ? 2 : p.keys - 2;
        build(&job, &p, round % 2 ? p.keys : 0);
        assert_ok(job_run(&job, *state));
        check(&p, tolerances[round % 4]);
        before = malloc(p.tokens * row_bytes);
        assert_non_null(before);
        memcpy(before, p.y->bytes, p.tokens * row_bytes);
        p.in[round < 36 ? K : V]->elements[key * GROUPS * p.size + 1] =
            PICK(odd);
        assert_ok(job_run(&job, *state));
        if (round >= 36) {
            check(&p, tolerances[round % 4]);
        }
        for (int64_t token = 0; token < p.tokens; token++) {
            if (bias(&p, token, key) == -INFINITY) {
                assert_memory_equal(before + token * row_bytes,
                                    p.y->bytes + token * row_bytes, row_bytes);
                assert_true(isfinite(
                    p.slopes[Q]->elements[token * HEADS * p.size + 1]));
            }
        }
        free(before);
        job_close(&job);
    }
}

/* The scores are near 1000, where bf16 has steps of 4 or 8. */
static void a_large_shared_channel_does_not_spoil_the_gradient(void **state)
{
    struct problem p = { ACCEL_BF16, 0, 12, 12, 16 };
    struct job job;

    build(&job, &p, 0);
    for (unsigned i = Q; i <= K; i++) {
        for (size_t j = 3; j < p.in[i]->count; j += p.size) {
            p.in[i]->elements[j] = 64;
        }
    }
    assert_ok(job_run(&job, *state));
    check(&p, 0.15);
    job_close(&job);
}

static void fusing_attention_changes_no_nan_or_infinity(void **state)
{
    enum {
        T = 6,
        S = 600,
        D = 8
    };
    double unfused[T * D];
    struct operand *q, *k, *v, *mask, *y;
    struct accel_value *x;
    struct job job;

    job_open(&job, 0);
    q = job_input(&job, ACCEL_F32, 8, 0.125, SIZES(T, D));
    k = job_input(&job, ACCEL_F32, 8, 0.125, SIZES(D, S));
    v = job_input(&job, ACCEL_F32, 8, 0.125, SIZES(S, D));
    mask = job_input(&job, ACCEL_F32, 0, 0, SIZES(T, S));
    x = accel_graph_matmul(job.graph, q->value, k->value, ACCEL_F32);
    x = accel_graph_softmax(
        job.graph, accel_graph_binary(job.graph, ACCEL_ADD, x, mask->value), 1);
    y = job_output(&job, accel_graph_matmul(job.graph, x, v->value, ACCEL_F32),
                   SIZES(T, D));
    for (size_t i = 0; i < mask->count; i++) {
        mask->elements[i] = i < S || i % S >= 560 ? -INFINITY : 0;
    }
    /* In this row, the first key's weight underflows only in the second block.
     */
    mask->elements[S] = -60;
    mask->elements[S + 550] = 60;
    for (unsigned round = 0; round < 4; round++) {
        struct fixture *fixture = *state;
        uint64_t packets[2];

        v->elements[2] = round == 1 ? INFINITY : 1;
        v->elements[(size_t)590 * D] = round == 2 ? INFINITY : 1;
        k->elements[590] = round == 3 ? NAN : 1;
        for (unsigned fused = 0; fused < 2; fused++) {
            memcpy(unfused, y->elements, sizeof(unfused));
            job.skip_passes = fused ? NULL : "fuse-attention";
            packets[fused] = device_counter(fixture->device, "packets");
            assert_ok(job_run(&job, fixture));
            packets[fused] =
                device_counter(fixture->device, "packets") - packets[fused];
        }
        assert_true(packets[1] < packets[0]);
        assert_true(isnan(unfused[0]));
        for (size_t i = 0; i < y->count; i++) {
            assert_agrees(y, i, unfused[i], 1e-5);
        }
    }
    job_close(&job);
}

static void
paged_attention_checks_all_bits_and_reads_no_other_cell(void **state)
{
    struct operand *q, *k, *v, *indices[3], *y;
    struct job job;

    job_open(&job, 0);
    q = job_input(&job, ACCEL_F32, 8, 1, SIZES(1, 1, 4));
    k = job_input(&job, ACCEL_F32, 8, 1, SIZES(2, 4, 1, 4));
    v = job_input(&job, ACCEL_F32, 8, 1, SIZES(2, 4, 1, 4));
    indices[0] = job_input(&job, ACCEL_I64, 0, 0, SIZES(1, 1));
    indices[1] = job_input(&job, ACCEL_I64, 0, 0, SIZES(2));
    indices[2] = job_input(&job, ACCEL_U64, 0, 0, SIZES(1));
    y = job_output(&job,
                   accel_graph_paged_attention(job.graph, q->value, k->value,
                                               v->value, indices[0]->value,
                                               indices[1]->value,
                                               indices[2]->value, NULL),
                   3, q->shape);
    for (unsigned i = 0; i < 3; i++) {
        indices[i]->elements[indices[i]->count - 1] = 1;
    }
    for (size_t i = 0; i < k->count; i++) {
        if (i / 4 != 4) {
            k->elements[i] = v->elements[i] = NAN;
        }
    }
    assert_ok(job_run(&job, *state));
    for (size_t i = 0; i < y->count; i++) {
        assert_agrees(y, i, v->elements[16 + i], 0);
    }
    for (unsigned i = 0; i < 3; i++) {
        indices[i]->elements[indices[i]->count - 1] = 0x1p32 + 1;
        assert_int_not_equal(job_run(&job, *state), ACCEL_OK);
        indices[i]->elements[indices[i]->count - 1] = 1;
    }
    job_close(&job);
}

/* A position and a frequency have so few bits set that their product is exact.
 */
static void rope_turns_by_the_exact_angle_of_any_position(void **state)
{
    static const double positions[] = {
        3, -7, 100001, 0x1p24 + 1, 0x1p32 + 5, -0x1p35 - 3, 0x1p62 + 0x1p30
    };
    enum {
        T = COUNT(positions),
        PAIRS = 3,
        D = 8
    };

    for (unsigned round = 0; round < 4; round++) {
        bool wide = round / 2, halves = round % 2;
        struct operand *x, *at, *frequencies, *y;
        struct job job;

        job_open(&job, T);
        x = job_input(&job, wide ? ACCEL_F64 : ACCEL_F32, 8, 0.125,
                      SIZES(T, 1, D));
        at = job_input(&job, ACCEL_I64, 0, 0, SIZES(T));
        frequencies =
            job_input(&job, ACCEL_F32, 1000, 1 / 1024.0, SIZES(PAIRS));
        memcpy(at->elements, positions, sizeof(positions));
        y = job_output(&job,
                       accel_graph_rope(
                           job.graph, x->value, at->value, frequencies->value,
                           halves ? ACCEL_ROPE_HALVES : ACCEL_ROPE_INTERLEAVED),
                       3, x->shape);
        assert_ok(job_run(&job, *state));
        for (size_t i = 0; i < y->count; i++) {
            size_t e = i % D, apart = halves ? PAIRS : 1;
            bool second = halves ? e >= PAIRS : e % 2;
            double wanted = x->elements[i];

            if (e / 2 < PAIRS) {
                double angle =
                    positions[i / D] *
                    frequencies->elements[halves ? e % PAIRS : e / 2];

                wanted = wanted * cos(angle) +
                         sin(angle) * (second ? x->elements[i - apart]
                                              : -x->elements[i + apart]);
            }
            assert_agrees(y, i, wanted, wide ? 1e-14 : 1e-6);
        }
        job_close(&job);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_query_does_not_see_changes_none_of_its_bits),
        cmocka_unit_test(a_large_shared_channel_does_not_spoil_the_gradient),
        cmocka_unit_test(fusing_attention_changes_no_nan_or_infinity),
        cmocka_unit_test(
            paged_attention_checks_all_bits_and_reads_no_other_cell),
        cmocka_unit_test(rope_turns_by_the_exact_angle_of_any_position),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
