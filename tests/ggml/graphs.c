/* SPDX-License-Identifier: MIT */
/*
 * Tests the backend through ggml's API, on paths that llama.cpp does not use.
 */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "ggml-alloc.h"
#include "ggml-backend-impl.h"

#include "accel/accel.h"

#define K 64
#define MOST_ROWS 40

ggml_backend_reg_t ggml_backend_init(void);

typedef struct Fixture {
    ggml_backend_dev_t device;
    ggml_backend_t backend;
    ggml_gallocr_t allocator;
    struct ggml_context *context, *weights_context;
    ggml_backend_buffer_t weights;
} Fixture;

static void mute(enum ggml_log_level level, const char *text, void *opaque)
{
}

static int set_up(void **state)
{
    const struct ggml_init_params params = { 16 << 20, NULL, true };
    static Fixture f;

    f = (Fixture){ ggml_backend_reg_dev_get(ggml_backend_init(), 1) };
    f.backend = ggml_backend_dev_init(f.device, NULL);
    f.allocator = ggml_gallocr_new(ggml_backend_dev_buffer_type(f.device));
    f.context = ggml_init(params);
    f.weights_context = ggml_init(params);
    *state = &f;
    return 0;
}

static int tear_down(void **state)
{
    Fixture *f = *state;

    ggml_backend_buffer_free(f->weights);
    ggml_free(f->weights_context);
    ggml_free(f->context);
    ggml_gallocr_free(f->allocator);
    ggml_backend_free(f->backend);
    return 0;
}

/*
 * Sets @weights to a matrix that rotates a row by @shift elements and scales it
 * by 127.
 */
static void set_shift(struct ggml_tensor *weights, int shift)
{
    static float values[K][K], bytes[K * K];

    for (int i = 0; i < K * K; i++) {
        values[i / K][i % K] = i / K == (i % K + shift) % K ? 127 : 0;
    }
    ggml_quantize_chunk(weights->type, values[0], bytes, 0, K, K, NULL);
    ggml_backend_tensor_set(weights, bytes, 0, ggml_nbytes(weights));
}

static struct ggml_tensor *new_weights(Fixture *f, enum ggml_type type)
{
    struct ggml_tensor *weights =
        ggml_new_tensor_2d(f->weights_context, type, K, K);

    f->weights = ggml_backend_alloc_ctx_tensors(f->weights_context, f->backend);
    ggml_backend_buffer_set_usage(f->weights,
                                  GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    set_shift(weights, 1);
    return weights;
}

static struct ggml_tensor *new_input(Fixture *f, int rows)
{
    struct ggml_tensor *x =
        ggml_new_tensor_2d(f->context, GGML_TYPE_F32, K, rows);

    ggml_set_input(x);
    return x;
}

/* Element i of @x is i. */
static const float *compute(Fixture *f, struct ggml_tensor *x,
                            struct ggml_tensor *y)
{
    static float values[MOST_ROWS * K];
    struct ggml_cgraph *graph = ggml_new_graph(f->context);

    ggml_set_output(y);
    ggml_build_forward_expand(graph, y);
    assert_true(ggml_gallocr_alloc_graph(f->allocator, graph));
    for (int i = 0; i < MOST_ROWS * K; i++) {
        values[i] = (float)i;
    }
    ggml_backend_tensor_set(x, values, 0, ggml_nbytes(x));
    assert_int_equal(ggml_backend_graph_compute(f->backend, graph),
                     GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(y, values, 0, ggml_nbytes(y));
    return values;
}

static int shifted(int i, int shift)
{
    return 127 * (i - i % K + (i + K - shift) % K);
}

static void check_product(Fixture *f, struct ggml_tensor *weights, int rows,
                          int shift)
{
    struct ggml_tensor *x = new_input(f, rows);
    const float *y = compute(f, x, ggml_mul_mat(f->context, weights, x));

    for (int i = 0; i < rows * K; i++) {
        assert_true(y[i] == (float)shifted(i, shift));
    }
}

static size_t free_memory(const Fixture *f)
{
    size_t available, total;

    ggml_backend_dev_memory(f->device, &available, &total);
    return available;
}

static void a_result_may_take_the_memory_of_an_input(void **state)
{
    Fixture *f = *state;
    struct ggml_tensor *x = new_input(f, MOST_ROWS);
    struct ggml_tensor *turned =
        ggml_cont(f->context, ggml_transpose(f->context, x));
    struct ggml_tensor *y =
        ggml_cont(f->context,
                  ggml_reshape_1d(f->context, ggml_scale(f->context, turned, 2),
                                  MOST_ROWS * K));
    const float *found = compute(f, x, y);

    assert_ptr_equal(x->data, y->data);
    for (int i = 0; i < MOST_ROWS * K; i++) {
        int expected = 2 * (i % MOST_ROWS * K + i / MOST_ROWS);

        assert_true(found[i] == (float)expected);
    }
}

static void a_write_to_part_of_a_computed_tensor_is_seen(void **state)
{
    Fixture *f = *state;
    struct ggml_tensor *x = new_input(f, 2), *y = ggml_neg(f->context, x);
    struct ggml_tensor *row = ggml_view_1d(f->context, y, K, y->nb[1]);

    row = ggml_scale_inplace(f->context, row, 3);

    const float *found = compute(
        f, x,
        ggml_concat(f->context, row, ggml_reshape_1d(f->context, y, 2 * K), 0));

    assert_true(found[1] == -3 * (K + 1));
    assert_true(found[K + 1] == -1);
    assert_true(found[2 * K + 1] == -3 * (K + 1));
}

static void a_tensor_with_memory_of_its_own_can_be_read(void **state)
{
    Fixture *f = *state;
    struct ggml_tensor *x = new_input(f, 2), *middle = ggml_neg(f->context, x);
    struct ggml_tensor *y =
        ggml_sqr(f->context, ggml_scale(f->context, middle, 2));
    float found[2 * K];

    f->weights = ggml_backend_alloc_ctx_tensors(f->context, f->backend);
    assert_true(compute(f, x, y)[3] == 36);
    ggml_backend_tensor_get(middle, found, 0, sizeof(found));
    assert_true(found[3] == -3);
}

static void one_recipe_comes_to_serve_every_number_of_rows(void **state)
{
    Fixture *f = *state;
    struct ggml_tensor *weights = new_weights(f, GGML_TYPE_F16);
    uint64_t before = accel_compile_count();

    for (int rows = 1; rows <= MOST_ROWS; rows++) {
        check_product(f, weights, rows, 1);
        check_product(f, weights, 1, 1);
    }
    assert_int_equal(accel_compile_count() - before, 3);
}

static void
repacked_weights_follow_a_change_and_go_with_their_buffer(void **state)
{
    Fixture *f = *state;
    struct ggml_tensor *weights = new_weights(f, GGML_TYPE_Q8_0);

    check_product(f, weights, 3, 1);

    size_t with_copy = free_memory(f);

    set_shift(weights, 5);
    assert_true(free_memory(f) > with_copy);
    check_product(f, weights, 3, 5);
    assert_int_equal(free_memory(f), with_copy);
}

static void a_full_device_fails_a_graph_and_no_more(void **state)
{
    Fixture *f = *state;
    struct ggml_tensor *weights = new_weights(f, GGML_TYPE_Q8_0);
    size_t before;

    /* This makes the stream and the input's buffer, and frees one page. */
    check_product(f, weights, 3, 1);
    set_shift(weights, 2);
    before = free_memory(f);

    ggml_backend_buffer_t all = ggml_backend_alloc_buffer(f->backend, before);
    struct ggml_tensor *x = new_input(f, 3);
    struct ggml_cgraph *graph = ggml_new_graph(f->context);

    assert_non_null(all);
    assert_null(ggml_backend_alloc_buffer(f->backend, 1));
    ggml_build_forward_expand(graph, ggml_mul_mat(f->context, weights, x));
    assert_true(ggml_gallocr_alloc_graph(f->allocator, graph));
    /* There is no room for a new recipe. */
    assert_int_equal(ggml_backend_graph_compute(f->backend, graph),
                     GGML_STATUS_FAILED);
    ggml_backend_buffer_free(all);
    check_product(f, weights, 3, 2);
}

/* Of 8 cells, the last two have overflowed f16, and the mask hides them. */
static void a_hidden_cell_that_overflowed_spoils_no_attention(void **state)
{
    static const ggml_fp16_t hidden[8] = { [6] = 0xfc00, [7] = 0xfc00 };
    Fixture *f = *state;
    struct ggml_context *c = f->context;
    struct ggml_tensor *mask =
        ggml_new_tensor_1d(f->weights_context, GGML_TYPE_F16, 8);

    f->weights = ggml_backend_alloc_ctx_tensors(f->weights_context, f->backend);
    ggml_backend_tensor_set(mask, hidden, 0, sizeof(hidden));
    /* With flash attention and without, and each with a soft cap. */
    for (int form = 0; form < 4; form++) {
        struct ggml_tensor *x = new_input(f, 8), *y;
        struct ggml_tensor *cells =
            ggml_cast(c, ggml_scale(c, x, 160), GGML_TYPE_F16);
        struct ggml_tensor *q = ggml_scale(c, ggml_view_1d(c, x, K, 0), 0);

        if (form < 2) {
            y = ggml_flash_attn_ext(c, q, cells, cells, mask, 1, 0,
                                    (float)form);
        } else {
            y = ggml_mul_mat(c, cells, q);
            y = ggml_soft_max_ext(c, form == 3 ? ggml_tanh(c, y) : y, mask, 1,
                                  0);
            y = ggml_mul_mat(c, ggml_cont(c, ggml_transpose(c, cells)), y);
        }

        const float *found = compute(f, x, y);

        for (int i = 0; i < K; i++) {
            assert_true(fabsf(found[i] - (float)(160 + i) * 160) < 32);
        }
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    static const struct CMUnitTest tests[] = {
        TEST(a_result_may_take_the_memory_of_an_input),
        TEST(a_write_to_part_of_a_computed_tensor_is_seen),
        TEST(a_tensor_with_memory_of_its_own_can_be_read),
        TEST(one_recipe_comes_to_serve_every_number_of_rows),
        TEST(repacked_weights_follow_a_change_and_go_with_their_buffer),
        TEST(a_hidden_cell_that_overflowed_spoils_no_attention),
        TEST(a_full_device_fails_a_graph_and_no_more),
    };

    setenv("ACCEL_BACKEND", "sim", true);
    setenv("ACCEL_SIM", "devices=2,hbm-size=256M,check=on", true);
    setenv("ACCEL_CACHE_SIZE", "0", true);
    ggml_log_set(mute, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
