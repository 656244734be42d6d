/* SPDX-License-Identifier: MIT */
/* What each pass and the memory plan save, by the chip's counters. */
#include "reference.h"

#define T (m->symbols[0])
#define S (m->symbols[1])

typedef void builder(struct model *, uint64_t);

/* How far one checked run of 16 by 64 moves a counter. */
static uint64_t cost(struct fixture *fixture, builder *build,
                     const char *skip_passes, const char *counter)
{
    uint64_t before = stream_counter(fixture->stream, counter);

    check_model(fixture, &(struct model_case){ build, 1, skip_passes,
                                               RUNS({ 16, 64 }) });
    return stream_counter(fixture->stream, counter) - before;
}

#define MATRIX_BYTES (16 * 64 * sizeof(float))

/* With the pass, the graph is a single packet and has no intermediate value. */
static void assert_one_packet(void **state, builder *build, const char *pass)
{
    assert_int_equal(cost(*state, build, NULL, "packets"), 1);
    assert_int_equal(cost(*state, build, NULL, "sram_write_bytes"), 0);
    assert_true(cost(*state, build, pass, "packets") > 1);
}

static void build_dead(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 2);

    softmax(m, softmax(m, x, 0), 1);
    output(m, unary(m, ACCEL_TANH, x));
}

static void dead_code_is_not_run(void **state)
{
    assert_one_packet(state, build_dead, "dead-code");
}

static void build_copy(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 2);

    output(m, softmax(m, cast(m, transpose(m, x, 0, 1), ACCEL_F32), 0));
}

static void a_needless_copy_is_not_made(void **state)
{
    assert_one_packet(state, build_copy, "copies");
}

static void build_twice(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 2);
    struct tensor *first = matmul(m, x, transpose(m, x, 0, 1), ACCEL_F32);

    output(m, binary(m, ACCEL_MUL, first,
                     matmul(m, x, transpose(m, x, 0, 1), ACCEL_F32)));
}

static void a_common_subexpression_is_computed_once(void **state)
{
    assert_int_equal(
        2 * cost(*state, build_twice, NULL, "mme_ops"),
        cost(*state, build_twice, "common-subexpressions", "mme_ops"));
}

static void build_linear(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(N(2), T, S), 1);
    struct tensor *y =
        matmul(m, x, input(m, ACCEL_BF16, SHAPE(S, S), 1), ACCEL_F32);

    y = binary(m, ACCEL_MUL, y, scalar(m, ACCEL_F32, 0.125));
    y = binary(m, ACCEL_ADD, y, input(m, ACCEL_BF16, SHAPE(S), 1));
    output(m, cast(m, binary(m, ACCEL_ADD, x, y), ACCEL_BF16));
}

static void scale_bias_residual_and_cast_join_the_matmul(void **state)
{
    assert_one_packet(state, build_linear, "fuse-epilogues");
    assert_true(cost(*state, build_linear, "fuse-casts", "packets") > 1);
}

static void build_spelled_norm(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 2);
    struct tensor *sum =
        binary(m, ACCEL_ADD, x, input(m, ACCEL_F32, SHAPE(S), 1));
    struct tensor *centred =
        binary(m, ACCEL_SUB, sum, reduce(m, ACCEL_REDUCE_MEAN, sum, 1));
    struct tensor *variance =
        reduce(m, ACCEL_REDUCE_MEAN, binary(m, ACCEL_MUL, centred, centred), 1);
    struct tensor *scale =
        unary(m, ACCEL_RSQRT,
              binary(m, ACCEL_ADD, variance, scalar(m, ACCEL_F32, 1e-5)));

    output(m,
           cast(m, unary(m, ACCEL_GELU, binary(m, ACCEL_MUL, centred, scale)),
                ACCEL_BF16));
}

static void a_norm_in_primitives_becomes_one_kernel(void **state)
{
    assert_one_packet(state, build_spelled_norm, "fuse-elementwise");
}

static void build_constants(struct model *m, uint64_t seed)
{
    struct tensor *c = constant(m, ACCEL_F32, SHAPE(N(5), N(3)), 1);
    struct tensor *gram = matmul(m, transpose(m, c, 0, 1), c, ACCEL_F32);
    struct tensor *row = slice(m, softmax(m, gram, 1), 0, N(1), N(1), 1);

    output(m,
           binary(m, ACCEL_MUL, input(m, ACCEL_F32, SHAPE(T, N(3)), 1), row));
}

static void folded_constants_cost_a_launch_nothing(void **state)
{
    assert_one_packet(state, build_constants, "fold-constants");
}

static void build_spelled_attention(struct model *m, uint64_t seed)
{
    struct tensor *q = input(m, ACCEL_F32, SHAPE(N(2), N(3), T, N(4)), 1);
    struct tensor *kv = input(m, ACCEL_BF16, SHAPE(N(3), S, N(4)), 1);
    struct tensor *scores = matmul(m, q, transpose(m, kv, 1, 2), ACCEL_F32);

    scores = binary(m, ACCEL_MUL, scores, scalar(m, ACCEL_F32, 0.5));
    scores = binary(m, ACCEL_ADD, scores, input(m, ACCEL_F32, SHAPE(T, S), 3));
    output(m, matmul(m, softmax(m, scores, 3), kv, ACCEL_F32));
}

static void build_attention_with_residual(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(S, N(4)), 1);
    struct tensor *scores = matmul(m, x, transpose(m, x, 0, 1), ACCEL_F32);

    output(m, binary(m, ACCEL_ADD,
                     matmul(m, softmax(m, scores, 1), x, ACCEL_F32), x));
}

static void attention_in_matmuls_never_stores_its_scores(void **state)
{
    assert_int_equal(
        cost(*state, build_attention_with_residual, NULL, "sram_write_bytes"),
        sizeof(float[64][4]));
    assert_one_packet(state, build_spelled_attention, "fuse-attention");
}

static void build_transposed_result(struct model *m, uint64_t seed)
{
    output(m, transpose(m, softmax(m, input(m, ACCEL_F32, SHAPE(T, S), 1), 1),
                        0, 1));
}

static void build_cache_update(struct model *m, uint64_t seed)
{
    struct tensor *cache = input(m, ACCEL_BF16, SHAPE(N(99), S), 1);
    struct tensor *rows = softmax(m, input(m, ACCEL_F32, SHAPE(T, S), 1), 1);

    store(m, slice(m, cache, 0, S, T, 1), cast(m, rows, ACCEL_BF16));
}

static void build_concat(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 1);

    output(m, concat(m, softmax(m, x, 0), unary(m, ACCEL_EXP, x), 1));
}

static void values_are_computed_where_they_are_wanted(void **state)
{
    assert_one_packet(state, build_transposed_result, "layout");
    assert_one_packet(state, build_cache_update, "layout");
    assert_int_equal(cost(*state, build_concat, NULL, "dma_bytes"), 0);
    assert_true(cost(*state, build_concat, "layout", "dma_bytes") > 0);
}

#define WIDE 512

/* The hidden values are 2 KiB a row, and the input is read twice. */
static void build_block(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, N(4)), 1);
    struct tensor *up = input(m, ACCEL_BF16, SHAPE(N(4), N(WIDE)), 1);
    struct tensor *hidden = matmul(m, softmax(m, x, 1), up, ACCEL_F32);
    struct tensor *down = matmul(m, unary(m, ACCEL_GELU, hidden),
                                 transpose(m, up, 0, 1), ACCEL_F32);

    output(m, binary(m, ACCEL_ADD, down, x));
}

#define BLOCK_ROWS 301

static uint64_t cost_on(const char *chip, const char *skip_passes,
                        const char *counter)
{
    configure_sim(chip);

    struct fixture fixture = { .device = open_device(0) };

    fixture.stream = new_stream(fixture.device, 0);
    check_model(&fixture, &(struct model_case){ build_block, 1, skip_passes,
                                                RUNS({ BLOCK_ROWS, 0 }) });

    uint64_t value = stream_counter(fixture.stream, counter);

    accel_stream_destroy(fixture.stream);
    accel_device_close(fixture.device);
    return value;
}

/* The chip has little SRAM, and correspondingly slow HBM. */
static uint64_t cost_on_small_chip(const char *skip_passes, const char *counter)
{
    return cost_on("sram-size=64K,hbm-rate=1000000000,check=on", skip_passes,
                   counter);
}

static void
slices_are_made_only_where_they_are_modelled_to_be_faster(void **state)
{
    const char *fast_memory = "sram-size=64K";

    assert_true(cost_on_small_chip(NULL, "modelled_ps") <
                cost_on_small_chip("slice", "modelled_ps") / 2);
    assert_int_equal(cost_on(fast_memory, NULL, "packets"),
                     cost_on(fast_memory, "slice", "packets"));
}

static void slices_keep_in_sram_what_would_not_fit_whole(void **state)
{
    const uint64_t result = BLOCK_ROWS * 4 * sizeof(float);

    assert_int_equal(cost_on_small_chip(NULL, "hbm_write_bytes"), result);
    assert_true(cost_on_small_chip("slice", "hbm_write_bytes") > 200 * result);
}

static void a_slice_that_is_read_twice_is_fetched_once(void **state)
{
    const uint64_t x = BLOCK_ROWS * 4 * sizeof(float);

    assert_int_equal(cost_on_small_chip("double-buffer", "hbm_read_bytes") -
                         cost_on_small_chip(NULL, "hbm_read_bytes"),
                     x);
}

static void one_sliced_recipe_serves_any_number_of_rounds(void **state)
{
    check_model(*state, &(struct model_case){ build_block, .sram_size = 65536,
                                              RUNS({ 0, 0 }, { 1, 0 }, { 5, 0 },
                                                   { 6, 0 }, { 41, 0 }) });
}

/* double-buffer makes a dense copy of the broadcast, as it is read twice. */
static void build_broadcast_bias(struct model *m, uint64_t seed)
{
    const struct shape shape = SHAPE(T, N(8), N(16));
    struct tensor *x = input(m, ACCEL_F32, shape, 1);
    struct tensor *w = input(m, ACCEL_F32, SHAPE(N(16), N(16)), 1);
    struct tensor *bias =
        broadcast(m, input(m, ACCEL_F32, SHAPE(T, N(1), N(16)), 1), shape);
    struct tensor *y = binary(m, ACCEL_ADD, matmul(m, x, w, ACCEL_F32), bias);

    y = softmax(m, binary(m, ACCEL_ADD, y, x), 2);
    output(m, binary(m, ACCEL_MUL, y, bias));
}

static void a_broadcast_bias_and_a_residual_are_both_added(void **state)
{
    check_model(*state,
                &(struct model_case){ build_broadcast_bias, .sram_size = 16384,
                                      RUNS({ 40, 0 }, { 1, 0 }) });
}

/* With @seed, the outermost axis is a batch that shares its positions. */
static void build_sliced_heads(struct model *m, uint64_t seed)
{
    struct shape shape = seed ? SHAPE(T, S, N(2), N(6)) : SHAPE(T, N(2), N(6));
    struct tensor *x = input(m, ACCEL_F32, shape, 1);

    x = rope(m, x, range(m, N(3), seed ? S : T),
             input(m, ACCEL_F32, SHAPE(N(2)), -1), ACCEL_ROPE_HALVES);
    if (seed) {
        x = attention(m, x, x, x, input(m, ACCEL_F32, SHAPE(T, N(1), S, S), 1),
                      true);
    }
    output(m, softmax(m, x, shape.rank - 1));
}

static void slices_keep_each_rows_position_and_mask(void **state)
{
    for (uint64_t seed = 0; seed < 2; seed++) {
        check_model(*state, &(struct model_case){
                                build_sliced_heads, seed, .sram_size = 1024,
                                RUNS({ 23, 3 }, { 5, 5 }, { 2, 0 }) });
    }
}

/* As many operands as a kernel takes, with every size and stride varying. */
static void build_wide_slices(struct model *m, uint64_t seed)
{
    static const enum accel_dtype dtypes[] = { ACCEL_F32, ACCEL_BF16,
                                               ACCEL_E5M2 };
    struct size sizes[] = { S, size_add(m, S, N(1)), size_add(m, T, N(1)),
                            size_add(m, S, N(2)) };
    struct tensor *sum = scalar(m, ACCEL_F32, 0);

    for (unsigned i = 15; i > 0; i--) {
        struct shape shape = SHAPE(T, N(1), N(1), N(1), N(1));

        for (unsigned axis = 0; axis < 4; axis++) {
            shape.sizes[1 + axis] = i >> axis & 1 ? sizes[axis] : N(1);
        }
        sum = binary(m, ACCEL_ADD, sum,
                     softmax(m, input(m, dtypes[i % 3], shape, 1), 4));
    }
    output(m, softmax(m, sum, 4));
}

static void the_widest_kernel_can_be_sliced(void **state)
{
    check_model(*state,
                &(struct model_case){ build_wide_slices, .sram_size = 2048,
                                      RUNS({ 5, 2 }, { 2, 1 }) });
}

static void build_empty_constants(struct model *m, uint64_t seed)
{
    struct tensor *none = constant(m, ACCEL_F32, SHAPE(N(3), N(0)), 1);

    output(m, concat(m, unary(m, ACCEL_EXP, none),
                     input(m, ACCEL_F32, SHAPE(N(3), T), 1), 1));
    if (seed) {
        output(m, matmul(m, none, transpose(m, none, 0, 1), ACCEL_F32));
    }
}

static void empty_constants_are_folded(void **state)
{
    for (uint64_t seed = 0; seed < 2; seed++) {
        check_model(*state, &(struct model_case){ build_empty_constants, seed,
                                                  RUNS({ 2, 0 }) });
    }
}

static void build_long_chain(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 1);

    for (int i = 0; i < 120; i++) {
        x = i < 60 ? unary(m, ACCEL_TANH, x)
                   : binary(m, ACCEL_ADD, x, input(m, ACCEL_F32, SHAPE(S), 1));
    }
    output(m, x);
}

static void a_chain_too_long_for_one_kernel_takes_a_few(void **state)
{
    assert_in_range(cost(*state, build_long_chain, NULL, "packets"), 2, 8);
}

static void build_layers(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, S), 2);

    for (int i = 0; i < 10; i++) {
        x = softmax(m, x, i % 2);
    }
    output(m, x);
}

static void intermediate_values_stay_in_sram(void **state)
{
    assert_int_equal(cost(*state, build_layers, NULL, "hbm_write_bytes"),
                     MATRIX_BYTES);
    assert_int_equal(cost(*state, build_layers, NULL, "sram_write_bytes"),
                     9 * MATRIX_BYTES);
}

static void without_sram_they_share_two_places_in_hbm(void **state)
{
    struct fixture fixture = *(struct fixture *)*state;

    fixture.stream = new_stream(fixture.device, ACCEL_STREAM_NO_SRAM);
    assert_int_equal(cost(&fixture, build_layers, NULL, "hbm_write_bytes"),
                     10 * MATRIX_BYTES);

    uint64_t used = memory_info(fixture.device).hbm_used;

    check_model(&fixture, &(struct model_case){ build_layers,
                                                RUNS({ 2, 2 }, { 64, 256 }) });
    /* Nine values of 64 KiB; the workspace may round up. */
    assert_in_range(memory_info(fixture.device).hbm_used - used, 64 * KIB,
                    256 * KIB);
    accel_stream_destroy(fixture.stream);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(dead_code_is_not_run),
        cmocka_unit_test(a_needless_copy_is_not_made),
        cmocka_unit_test(a_common_subexpression_is_computed_once),
        cmocka_unit_test(scale_bias_residual_and_cast_join_the_matmul),
        cmocka_unit_test(a_norm_in_primitives_becomes_one_kernel),
        cmocka_unit_test(folded_constants_cost_a_launch_nothing),
        cmocka_unit_test(attention_in_matmuls_never_stores_its_scores),
        cmocka_unit_test(values_are_computed_where_they_are_wanted),
        cmocka_unit_test(one_sliced_recipe_serves_any_number_of_rounds),
        cmocka_unit_test(a_broadcast_bias_and_a_residual_are_both_added),
        cmocka_unit_test(slices_keep_each_rows_position_and_mask),
        cmocka_unit_test(the_widest_kernel_can_be_sliced),
        cmocka_unit_test(empty_constants_are_folded),
        cmocka_unit_test(a_chain_too_long_for_one_kernel_takes_a_few),
        cmocka_unit_test(intermediate_values_stay_in_sram),
        cmocka_unit_test(without_sram_they_share_two_places_in_hbm),
    };

    /* These need a chip with other hardware parameters. */
    static const struct CMUnitTest sim_tests[] = {
        cmocka_unit_test(
            slices_are_made_only_where_they_are_modelled_to_be_faster),
        cmocka_unit_test(slices_keep_in_sram_what_would_not_fit_whole),
        cmocka_unit_test(a_slice_that_is_read_twice_is_fetched_once),
    };

    fixture_settings = "check=on";

    int failed = run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);

    if (backend_is_sim()) {
        failed |= cmocka_run_group_tests(sim_tests, NULL, NULL);
    }
    return failed;
}
