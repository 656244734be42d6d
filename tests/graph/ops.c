/* SPDX-License-Identifier: MIT */
/* Each op against its reference, with one recipe for several sizes. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>

#define T (m->symbols[0])
#define S (m->symbols[1])

static const enum accel_dtype floats[] = { ACCEL_F32, ACCEL_BF16, ACCEL_F16,
                                           ACCEL_E4M3, ACCEL_E5M2 };

/* Nearly all elements must have been held to a tight bound. */
#define CHECK(state, builder, ...)                                         \
    do {                                                                   \
        struct model_tally tally = check_model(                            \
            *(state), &(struct model_case){ builder, RUNS(__VA_ARGS__) }); \
                                                                           \
        assert_true(tally.tight > 0.9 * (double)tally.elements);           \
    } while (0)

static void build_unary(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 6);
    struct tensor *integers = input(m, ACCEL_I32, SHAPE(T, S), 1000);

    for (enum accel_unary op = ACCEL_NEG; op <= ACCEL_GELU_TANH; op++) {
        output(m, unary(m, op, x));
        if (op <= ACCEL_RELU) {
            output(m, unary(m, op, integers));
        }
    }
}

static void unary_ops_agree_with_libm(void **state)
{
    CHECK(state, build_unary, { 3, 7 }, { 1, 2053 }, { 0, 4 });
}

static void build_binary(struct model *m, uint64_t seed)
{
    struct tensor *a = input(m, ACCEL_F32, SHAPE(N(2), T, S), 4);
    struct tensor *b = input(m, ACCEL_BF16, SHAPE(T, N(1)), 4);
    struct tensor *i = input(m, ACCEL_I8, SHAPE(T, S), 127);
    struct tensor *j = input(m, ACCEL_U8, SHAPE(S), -255);

    for (enum accel_binary op = ACCEL_ADD; op <= ACCEL_XOR; op++) {
        if (op < ACCEL_AND) {
            output(m, binary(m, op, a, b));
            output(m, binary(m, op, scalar(m, ACCEL_F32, 1.5), a));
        }
        if (op != ACCEL_DIV) {
            output(m, binary(m, op, i, j));
            output(m, binary(m, op, i, i));
        }
    }
    output(m, choose(m, binary(m, ACCEL_LT, i, j), a, b));
}

static void binary_ops_broadcast_and_promote(void **state)
{
    CHECK(state, build_binary, { 5, 19 }, { 1, 1 }, { 4, 0 });
}

static void build_casts(struct model *m, uint64_t seed)
{
    for (enum accel_dtype from = ACCEL_F32; from <= ACCEL_I64; from++) {
        struct tensor *x =
            input(m, from, SHAPE(T), from == ACCEL_U8 ? -99 : 99);

        for (enum accel_dtype to = ACCEL_F32; to <= ACCEL_I64; to++) {
            output(m, cast(m, cast(m, x, to), ACCEL_F32));
        }
    }
}

static void casts_round_even_between_fused_ops(void **state)
{
    CHECK(state, build_casts, { 37, 0 });
}

static void build_views(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_I64, SHAPE(T, N(6), S), 1e15);
    struct tensor *turned = transpose(m, x, 0, 2);
    struct tensor *odd = slice(m, x, 1, N(1), N(3), 2);

    output(m, x);
    output(m, turned);
    output(m, odd);
    output(m, reshape(m, x, SHAPE(T, N(2), N(3), S)));
    output(m, reshape(m, turned, SHAPE(size_mul(m, S, N(6)), T)));
    output(m, reshape(m, odd, SHAPE(size_mul(m, T, N(3)), N(1), S)));
    output(m, broadcast(m, slice(m, x, 1, N(5), N(1), 1),
                        SHAPE(N(2), T, N(4), S)));
    output(m, concat(m, x, odd, 1));
    output(m, concat(m, turned, turned, 2));
    output(m, range(m, size_add(m, S, N(-3)), size_mul(m, T, N(3000))));
}

static void views_give_what_a_contiguous_copy_would(void **state)
{
    CHECK(state, build_views, { 3, 5 }, { 1, 1 }, { 0, 2 }, { 2, 0 });
}

static void build_indexing(struct model *m, uint64_t seed)
{
    struct tensor *table = input(m, ACCEL_BF16, SHAPE(N(11), N(3), S), 4);
    struct tensor *wide = input(m, ACCEL_I64, SHAPE(N(2), T), -11);
    struct tensor *narrow = input(m, ACCEL_I32, SHAPE(T), -3);

    output(m, gather(m, table, wide));
    output(m, gather(m, table, transpose(m, wide, 0, 1)));
    output(m, gather(m, transpose(m, table, 0, 1), narrow));
    scatter(m, table, wide, input(m, ACCEL_F32, SHAPE(N(2), T, N(3), S), 4));
    output(m, gather(m, table, narrow));
}

static void gather_and_scatter_move_whole_rows(void **state)
{
    CHECK(state, build_indexing, { 9, 5 }, { 0, 3 }, { 2, 0 });
}

static void build_stores(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, T), 2);
    struct tensor *before = unary(m, ACCEL_SIN, x);
    struct tensor *product = matmul(m, x, x, ACCEL_F32);
    struct tensor *kept = cast(m, x, ACCEL_F32);

    store(m, x, transpose(m, x, 0, 1));
    output(m, binary(m, ACCEL_SUB, before, unary(m, ACCEL_SIN, x)));
    output(m, binary(m, ACCEL_ADD, product, x));
    store(m, slice(m, x, 1, S, N(1), 1), scalar(m, ACCEL_I32, 7));
    output(m, binary(m, ACCEL_SUB, kept, x));
}

static void a_store_is_seen_by_later_ops_alone(void **state)
{
    CHECK(state, build_stores, { 6, 2 }, { 1, 0 });
}

static void build_matmuls(struct model *m, uint64_t seed)
{
    for (size_t i = 0; i < COUNT(floats); i++) {
        struct tensor *a = input(m, floats[i], SHAPE(N(2), T, S), 1);
        struct tensor *b = input(m, floats[i], SHAPE(N(5), S), 1);
        struct tensor *c = input(m, ACCEL_F16, SHAPE(N(3), N(1), S, N(2)), 1);

        output(m, matmul(m, a, transpose(m, b, 0, 1), floats[i % 3]));
        output(m, matmul(m, a, c, ACCEL_F32));
    }

    struct tensor *i = input(m, ACCEL_I8, SHAPE(T, S), 128);
    struct tensor *square = matmul(m, i, transpose(m, i, 0, 1), ACCEL_I32);

    output(m, binary(m, ACCEL_ADD, square, input(m, ACCEL_I32, SHAPE(T), 1e6)));
}

static void matmul_takes_every_type_and_broadcasts_batches(void **state)
{
    CHECK(state, build_matmuls, { 7, 33 }, { 1, 1 }, { 3, 0 }, { 0, 3 });
}

static void build_reductions(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 3);

    for (unsigned axis = 0; axis < 2; axis++) {
        for (enum accel_reduction op = 0; op <= ACCEL_REDUCE_ARGMAX; op++) {
            output(m, reduce(m, op, x, axis));
            output(m, reduce(m, op, cast(m, cast(m, x, ACCEL_F16), ACCEL_F32),
                             axis));
        }
        output(m, softmax(m, x, axis));
    }
    output(m, binary(m, ACCEL_ADD,
                     reduce(m, ACCEL_REDUCE_SUM, unary(m, ACCEL_NEG, x), 1),
                     input(m, ACCEL_F32, SHAPE(T, N(1)), 3)));
}

static void reductions_and_softmax_take_any_axis(void **state)
{
    CHECK(state, build_reductions, { 5, 70 }, { 1, 1 }, { 2, 0 });
}

static void build_long_rows(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 3);
    struct tensor *weight = input(m, ACCEL_BF16, SHAPE(S), 2);

    for (enum accel_reduction op = 0; op <= ACCEL_REDUCE_ARGMAX; op++) {
        output(m, reduce(m, op, x, 1));
    }
    output(m, softmax(m, x, 1));
    output(m, norm(m, x, weight, NULL, 1e-6F));
    output(m, cast(m, norm(m, x, weight, weight, 1e-5F), ACCEL_BF16));
}

static void rows_may_be_longer_than_local_memory_holds(void **state)
{
    CHECK(state, build_long_rows, { 1, 17000 }, { 1, 8192 }, { 3, 65 },
          { 2, 0 });
}

static void build_blocks(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(N(2), T, S), 3);
    struct tensor *weight = input(m, ACCEL_F32, SHAPE(S), 2);

    output(m, softmax(m, x, 1));
    output(m, softmax(m, x, 2));
    output(m, softmax(m, transpose(m, x, 1, 2), 2));
    output(m, norm(m, x, weight, NULL, 1e-6F));
    output(m, norm(m, x, weight, weight, 1e-3F));
}

static void softmax_and_norms_take_blocks_of_short_rows_or_columns(void **state)
{
    CHECK(state, build_blocks, { 1100, 3 }, { 700, 35 }, { 3, 1030 },
          { 70, 64 }, { 1, 1 }, { 0, 5 });
}

static void build_specials(struct model *m, uint64_t seed)
{
    static const double values[] = {
        1, 5, 5, 2, 3, NAN, 9, NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY,
    };
    struct tensor *x = input_of(m, ACCEL_F32, SHAPE(N(3), N(4)), values);

    output(m, reduce(m, ACCEL_REDUCE_ARGMAX, x, 1));
    output(m, reduce(m, ACCEL_REDUCE_MAX, x, 1));
    output(m, reduce(m, ACCEL_REDUCE_MIN, x, 1));
    output(m, unary(m, ACCEL_RELU, x));
}

static void ties_go_to_the_first_and_nan_spreads(void **state)
{
    CHECK(state, build_specials, { 0, 0 });
}

static void build_offset_norm(struct model *m, uint64_t seed)
{
    static const double values[] = { 4096, 4097, 4098, 4099 };
    static const double ones[] = { 1, 1, 1, 1 };
    struct tensor *one = input_of(m, ACCEL_F32, SHAPE(N(4)), ones);

    output(m,
           norm(m, input_of(m, ACCEL_F32, SHAPE(N(4)), values), one, one, 0));
}

static void layer_norm_survives_a_large_mean(void **state)
{
    CHECK(state, build_offset_norm, { 0, 0 });
}

static void build_rope(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(N(2), T, N(3), N(10)), 2);
    struct tensor *each = input(m, ACCEL_I64, SHAPE(N(2), T), -500);
    struct tensor *wide = input(m, ACCEL_BF16, SHAPE(T, N(3), N(1100)), 2);

    for (enum accel_rope_style style = 0; style < 2; style++) {
        output(m, rope(m, x, range(m, S, T),
                       input(m, ACCEL_F32, SHAPE(N(5)), -1), style));
        output(m, cast(m,
                       rope(m, x, each, constant(m, ACCEL_F32, SHAPE(N(3)), -1),
                            style),
                       ACCEL_F16));
        output(m, rope(m, wide, range(m, S, T),
                       input(m, ACCEL_F32, SHAPE(N(550)), -1), style));
    }
}

static void rope_turns_whole_or_partial_heads_in_both_styles(void **state)
{
    CHECK(state, build_rope, { 3, 0 }, { 1, 3000 }, { 0, 1 });
}

static void build_attention(struct model *m, uint64_t seed)
{
    struct tensor *q = input(m, ACCEL_F32, SHAPE(T, N(4), N(3)), 3);
    struct tensor *k = input(m, ACCEL_BF16, SHAPE(S, N(2), N(3)), 3);
    struct tensor *v = input(m, ACCEL_F16, SHAPE(N(2), S, N(2)), 2);

    output(m, attention(m, q, k, transpose(m, v, 0, 1), NULL, true));
}

static void causal_attention_spans_blocks_of_queries_and_keys(void **state)
{
    CHECK(state, build_attention, { 35, 35 }, { 3, 1025 }, { 1, 1 }, { 5, 2 },
          { 2, 0 }, { 0, 4 });
}

static void build_masked_attention(struct model *m, uint64_t seed)
{
    struct tensor *q = input(m, ACCEL_F32, SHAPE(N(2), T, N(2), N(5)), 2);
    struct tensor *kv = input(m, ACCEL_F32, SHAPE(N(2), S, N(1), N(5)), 2);
    struct tensor *open = input(m, ACCEL_U8, SHAPE(N(2), N(1), T, S), -2);
    struct tensor *mask = choose(m, open, input(m, ACCEL_F32, SHAPE(S), 1),
                                 scalar(m, ACCEL_F32, -INFINITY));

    output(m, attention(m, q, kv, kv, mask, false));
    output(m, attention(m, q, kv, kv, NULL, false));
}

static void masked_attention_gives_zeros_where_no_key_is_open(void **state)
{
    CHECK(state, build_masked_attention, { 9, 2 }, { 1, 600 });
}

/* Token t sees the keys before 3 + 37 t, and with a @seed, only from 520 on. */
static void build_padded_attention(struct model *m, uint64_t seed)
{
    struct tensor *q = input(m, ACCEL_F32, SHAPE(T, N(2), N(4)), 2);
    struct tensor *kv = input(m, ACCEL_F32, SHAPE(S, N(1), N(4)), 2);
    double *mask = calloc(T.n * S.n, sizeof(*mask));
    long first = seed ? 520 : 0;

    for (long i = 0; i < T.n * S.n; i++) {
        long key = i % S.n - first, token = seed ? T.n - 1 - i / S.n : i / S.n;

        mask[i] = key >= 0 && key < 3 + 37 * token ? 0 : -INFINITY;
    }
    output(m, attention(m, q, kv, kv, input_of(m, ACCEL_F16, SHAPE(T, S), mask),
                        false));
    free(mask);
}

static void attention_spends_nothing_on_masked_padding(void **state)
{
    struct fixture *fixture = *state;

    CHECK(state, build_padded_attention, { 1, 1100 });
    /* Two products, of 2 heads by 16 keys by 4 elements. */
    assert_int_equal(stream_counter(fixture->stream, "mme_ops"),
                     2 * 2 * (2 * 16 * 4));
    CHECK(state, build_padded_attention, { 2, 41 }, { 4, 256 }, { 17, 700 });
    check_model(fixture, &(struct model_case){ build_padded_attention, 1,
                                               RUNS({ 6, 1100 }, { 2, 9 }) });
}

/* Attends for the first @tokens of two, of which the first sees 112 keys. */
static void attend_beside(struct fixture *fixture, accel_dim tokens,
                          float result[16])
{
    enum {
        KEYS = 256,
        HEADS = 16
    };
    float x[KEYS], mask[2][KEYS];
    struct accel_buffer *out =
        new_buffer(fixture->device, 2 * HEADS * sizeof(float));
    struct accel_attention_options options = { sizeof(options) };
    const struct accel_launch launch = { sizeof(launch),
                                         &(struct accel_binding){ out }, 1 };
    struct accel_recipe *recipe;
    struct accel_value *q, *kv;
    struct accel_graph *g;

    for (int i = 0; i < KEYS; i++) {
        x[i] = 2 * sinf((float)i);
        mask[0][i] = i < 112 ? 0 : -INFINITY;
        mask[1][i] = 0;
    }
    assert_ok(accel_graph_create(&g));
    q = accel_graph_constant(g, ACCEL_F32, 3, (accel_dim[]){ tokens, HEADS, 1 },
                             x);
    kv = accel_graph_constant(g, ACCEL_F32, 3, (accel_dim[]){ KEYS, 1, 1 }, x);
    options.mask = accel_graph_constant(g, ACCEL_F32, 2,
                                        (accel_dim[]){ tokens, KEYS }, mask);
    assert_ok(accel_graph_output(
        g, "y", accel_graph_attention(g, q, kv, kv, &options)));
    assert_ok(accel_graph_compile(g, fixture->device, NULL, &recipe));
    assert_ok(accel_recipe_launch(recipe, fixture->stream, &launch));
    assert_ok(accel_stream_synchronize(fixture->stream, PATIENCE));
    assert_ok(accel_buffer_read(out, 0, result, HEADS * sizeof(float)));
    accel_recipe_destroy(recipe);
    accel_graph_destroy(g);
    accel_buffer_destroy(out);
}

static void a_masked_row_has_the_same_bits_beside_a_longer_one(void **state)
{
    float alone[16], beside[16];

    attend_beside(*state, 1, alone);
    attend_beside(*state, 2, beside);
    assert_memory_equal(alone, beside, sizeof(alone));
}

static void build_wide_attention(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, N(1), N(1024)), 0.5);

    output(m, attention(m, x, x, x, NULL, true));
}

static void attention_takes_the_largest_head_size(void **state)
{
    CHECK(state, build_wide_attention, { 13, 0 });
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(unary_ops_agree_with_libm),
        cmocka_unit_test(binary_ops_broadcast_and_promote),
        cmocka_unit_test(casts_round_even_between_fused_ops),
        cmocka_unit_test(views_give_what_a_contiguous_copy_would),
        cmocka_unit_test(gather_and_scatter_move_whole_rows),
        cmocka_unit_test(a_store_is_seen_by_later_ops_alone),
        cmocka_unit_test(matmul_takes_every_type_and_broadcasts_batches),
        cmocka_unit_test(reductions_and_softmax_take_any_axis),
        cmocka_unit_test(
            softmax_and_norms_take_blocks_of_short_rows_or_columns),
        cmocka_unit_test(rows_may_be_longer_than_local_memory_holds),
        cmocka_unit_test(ties_go_to_the_first_and_nan_spreads),
        cmocka_unit_test(layer_norm_survives_a_large_mean),
        cmocka_unit_test(rope_turns_whole_or_partial_heads_in_both_styles),
        cmocka_unit_test(causal_attention_spans_blocks_of_queries_and_keys),
        cmocka_unit_test(masked_attention_gives_zeros_where_no_key_is_open),
        cmocka_unit_test(attention_spends_nothing_on_masked_padding),
        cmocka_unit_test(a_masked_row_has_the_same_bits_beside_a_longer_one),
        cmocka_unit_test(attention_takes_the_largest_head_size),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
