/* SPDX-License-Identifier: MIT */
/* Strided tensors: copies against a model, and recipes that run on them. */
#include <stdlib.h>
#include <string.h>

#include "accel/tensor.h"
#include "jobs.h"

#define ARENA_BYTES (256 * KIB)
#define SHAPE(...) \
    COUNT(((int64_t[]){ __VA_ARGS__ })), ((const int64_t[]){ __VA_ARGS__ })
#define STRIDES(...) ((const int64_t[]){ __VA_ARGS__ })
#define assert_invalid(call, text) assert_fails(call, ACCEL_ERROR_INVALID, text)

struct view {
    unsigned rank;
    int64_t shape[ACCEL_MAX_RANK], strides[ACCEL_MAX_RANK];
    /* In elements. */
    int64_t offset, count;
};

static struct view random_shape(void)
{
    struct view view = { .rank = random_below(ACCEL_MAX_RANK + 1), .count = 1 };

    for (unsigned i = 0; i < view.rank; i++) {
        view.shape[i] = view.rank > 4     ? 2 - !random_below(8)
                        : random_below(9) ? 1 + random_below(6)
                                          : 0;
        view.count *= view.shape[i];
    }
    return view;
}

/* Permutes the axes and leaves gaps. No element repeats. */
static struct view random_strides(struct view view)
{
    unsigned order[ACCEL_MAX_RANK] = { 0 };
    int64_t step = 1 + random_below(2);

    for (unsigned i = 0; i < view.rank; i++) {
        unsigned other = random_below(i + 1);

        order[i] = order[other];
        order[other] = i;
    }
    for (unsigned i = 0; i < view.rank; i++) {
        view.strides[order[i]] = step;
        step = step * view.shape[order[i]] + random_below(2);
    }
    view.offset = random_below(2) ? random_below(4) : random_below(20000);
    return view;
}

static int64_t position(const struct view *view, int64_t index)
{
    int64_t at = view->offset;

    for (unsigned i = view->rank; i-- > 0; index /= view->shape[i]) {
        at += index % view->shape[i] * view->strides[i];
    }
    return at;
}

static void model_copy(char *dst, const struct view *to, const char *src,
                       const struct view *from, size_t size)
{
    for (int64_t i = 0; i < to->count; i++) {
        memcpy(dst + position(to, i) * size, src + position(from, i) * size,
               size);
    }
}

static struct accel_tensor *view_of(struct accel_buffer *buffer,
                                    uint64_t offset, enum accel_dtype dtype,
                                    unsigned rank, const int64_t *shape,
                                    const int64_t *strides)
{
    struct accel_tensor *tensor;

    assert_ok(accel_tensor_create(buffer, offset * accel_dtype_size(dtype),
                                  dtype, rank, shape, strides, &tensor));
    return tensor;
}

static void random_step(struct fixture *f, struct accel_buffer *buffer,
                        char *model)
{
    static const enum accel_dtype dtypes[] = { ACCEL_U8, ACCEL_BF16, ACCEL_F32,
                                               ACCEL_I64 };
    static char other[ARENA_BYTES], expected[ARENA_BYTES];
    enum accel_dtype dtype = PICK(dtypes);
    size_t size = accel_dtype_size(dtype);
    struct view own = random_strides(random_shape()),
                peer = random_strides(own);
    struct accel_tensor *tensor =
        view_of(buffer, own.offset, dtype, own.rank, own.shape, own.strides);
    unsigned action = random_below(4), axis = random_below(own.rank + 1);

    memcpy(other, model, ARENA_BYTES);
    if (action == 0) {
        struct view small = peer;
        struct accel_tensor *src;

        if (axis < own.rank) {
            small.shape[axis] = 1;
            peer.strides[axis] = 0;
        }
        src = view_of(buffer, small.offset, dtype, small.rank, small.shape,
                      small.strides);
        assert_ok(accel_tensor_copy(f->stream, tensor, src));
        accel_tensor_destroy(src);
    } else if (action == 1) {
        memset(peer.strides, 0, sizeof(peer.strides));
        assert_ok(
            accel_tensor_fill(f->stream, tensor, other + peer.offset * size));
    } else if (axis < own.rank && own.count) {
        peer.offset += (peer.shape[axis] - 1) * peer.strides[axis];
        peer.strides[axis] *= -1;
    }
    if (action == 2) {
        assert_ok(accel_tensor_write(f->stream, tensor,
                                     other + peer.offset * size, peer.strides));
    }
    if (action == 3) {
        memcpy(expected, model, ARENA_BYTES);
        model_copy(expected, &peer, model, &own, size);
        assert_ok(accel_tensor_read(f->stream, tensor,
                                    other + peer.offset * size, peer.strides));
        assert_int_equal(memcmp(other, expected, ARENA_BYTES), 0);
    } else {
        model_copy(model, &own, other, &peer, size);
    }
    accel_tensor_destroy(tensor);
}

static void random_copies_fills_and_transfers_match_a_model(void **state)
{
    static char model[ARENA_BYTES], got[ARENA_BYTES];
    struct fixture *f = *state;

    for (int round = 0; round < 30; round++) {
        struct accel_buffer *buffer;

        random_bytes(model, ARENA_BYTES);
        buffer = new_buffer_of(f->device, model, ARENA_BYTES);
        for (int step = 0; step < 20; step++) {
            random_step(f, buffer, model);
        }
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        assert_ok(accel_buffer_read(buffer, 0, got, ARENA_BYTES));
        assert_int_equal(memcmp(got, model, ARENA_BYTES), 0);
        accel_buffer_destroy(buffer);
    }
}

static void a_transfer_larger_than_its_staging_is_transposed(void **state)
{
    enum {
        ROWS = 2,
        COLUMNS = 1300001
    };
    struct fixture *f = *state;
    int32_t *data = calloc(ROWS * COLUMNS, sizeof(*data));
    struct accel_tensor *tensor;
    int wrong = 0;

    for (int i = 0; i < ROWS * COLUMNS; i++) {
        data[i] = i;
    }
    assert_ok(accel_tensor_allocate(f->stream, ACCEL_I32, SHAPE(COLUMNS, ROWS),
                                    &tensor));
    assert_ok(accel_tensor_write(f->stream, tensor, data, STRIDES(1, COLUMNS)));
    assert_ok(accel_tensor_read(f->stream, tensor, data, NULL));
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        wrong += data[i] != i % ROWS * COLUMNS + i / ROWS;
    }
    assert_int_equal(wrong, 0);
    accel_tensor_destroy(tensor);
    free(data);
}

static void a_write_does_not_wait_and_a_read_reports_a_failure(void **state)
{
    struct fixture *f = *state;
    struct hold hold = hold_stream(f->device, f->stream);
    struct accel_tensor *tensor;
    int64_t value = 7;

    assert_ok(accel_tensor_allocate(f->stream, ACCEL_I64, 0, NULL, &tensor));
    assert_ok(accel_tensor_write(f->stream, tensor, &value, NULL));
    value = 0;
    assert_ok(submit_store(f, f->stream, BAD_ADDRESS, 0));
    hold_release(&hold);
    assert_fails(accel_tensor_read(f->stream, tensor, &value, NULL),
                 ACCEL_ERROR_JOB_FAILED, "unmapped address");
    assert_ok(accel_tensor_read(f->stream, tensor, &value, NULL));
    assert_int_equal(value, 7);
    accel_tensor_destroy(tensor);
    hold_free(&hold);
}

static void impossible_tensors_and_copies_are_refused(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *buffer = new_buffer(f->device, 24);
    struct accel_tensor *t,
        *dense = view_of(buffer, 0, ACCEL_F32, SHAPE(2, 3), NULL);
    struct accel_tensor *repeated =
        view_of(buffer, 0, ACCEL_F32, SHAPE(3, 3), STRIDES(0, 1));
    struct accel_tensor *bytes =
        view_of(buffer, 0, ACCEL_U8, SHAPE(2, 3), NULL);
    float data[6];

    assert_invalid(
        accel_tensor_create(buffer, 4, ACCEL_F32, SHAPE(6), NULL, &t),
        "24 bytes at offset 4");
    assert_invalid(
        accel_tensor_create(buffer, 2, ACCEL_F32, SHAPE(1), NULL, &t),
        "not aligned");
    assert_invalid(
        accel_tensor_create(buffer, 8, ACCEL_F32, SHAPE(2), STRIDES(-1), &t),
        "negative");
    assert_invalid(accel_tensor_create(buffer, 0, 99, SHAPE(1), NULL, &t),
                   "unknown type");
    assert_fails(accel_tensor_create(buffer, 0, ACCEL_F32, SHAPE(5),
                                     STRIDES(INT64_C(1) << 62), &t),
                 ACCEL_ERROR_UNSUPPORTED, "2^56");
    assert_invalid(accel_tensor_copy(f->stream, repeated, dense),
                   "stride of 0");
    assert_invalid(accel_tensor_copy(f->stream, dense, repeated),
                   "shape [3, 3] to one of shape [2, 3]");
    assert_invalid(accel_tensor_copy(f->stream, dense, bytes),
                   "u8 to one of f32");
    assert_invalid(accel_tensor_read(f->stream, dense, data, STRIDES(0, 1)),
                   "stride of 0");
    accel_tensor_destroy(dense);
    accel_tensor_destroy(repeated);
    accel_tensor_destroy(bytes);
    accel_buffer_destroy(buffer);
}

static struct accel_recipe *compile(struct fixture *f, struct accel_graph *g)
{
    struct accel_recipe *recipe;

    assert_ok(accel_graph_compile(g, f->device, NULL, &recipe));
    accel_graph_destroy(g);
    return recipe;
}

/* The tensors are x [M, N], sum [M, N] and y [N, M]: sum += x, and y = x'. */
static struct accel_recipe *new_accumulator(struct fixture *f)
{
    struct accel_graph *g;

    assert_ok(accel_graph_create(&g));

    accel_dim m = accel_graph_symbol(g, "M", 0, 100);
    accel_dim n = accel_graph_symbol(g, "N", 0, 100);
    struct accel_value *x = accel_graph_input(g, "x", ACCEL_I32, SHAPE(m, n));
    struct accel_value *sum =
        accel_graph_input(g, "sum", ACCEL_I32, SHAPE(m, n));

    assert_ok(
        accel_graph_store(g, sum, accel_graph_binary(g, ACCEL_ADD, sum, x)));
    assert_ok(accel_graph_output(g, "y", accel_graph_transpose(g, x, 0, 1)));
    return compile(f, g);
}

static void a_recipe_runs_on_any_strides_and_overlaps(void **state)
{
    enum {
        WORDS = 21000
    };
    static int32_t before[WORDS], expected[WORDS], got[WORDS];
    struct fixture *f = *state;
    struct accel_recipe *recipe = new_accumulator(f);

    for (int i = 0; i < WORDS; i++) {
        before[i] = random_below(1000);
    }
    for (int round = 0; round < 200; round++) {
        struct accel_buffer *buffer =
            new_buffer_of(f->device, before, sizeof(before));
        int64_t m = random_below(7), n = random_below(7);
        struct view x =
            random_strides((struct view){ 2, { m, n }, .count = m * n });
        struct view sum = random_strides(x);
        struct accel_tensor *tensors[] = {
            view_of(buffer, x.offset, ACCEL_I32, 2, x.shape, x.strides),
            view_of(buffer, sum.offset, ACCEL_I32, 2, sum.shape, sum.strides),
            NULL,
        };

        assert_ok(accel_recipe_run(recipe, f->stream, tensors, 3, NULL));
        assert_ok(accel_tensor_read(f->stream, tensors[2], got, NULL));
        memcpy(expected, before, sizeof(before));
        for (int64_t i = 0; i < x.count; i++) {
            assert_int_equal(got[i % n * m + i / n], before[position(&x, i)]);
            expected[position(&sum, i)] += before[position(&x, i)];
        }
        assert_ok(accel_buffer_read(buffer, 0, got, sizeof(got)));
        assert_int_equal(memcmp(got, expected, sizeof(got)), 0);
        for (int i = 0; i < 3; i++) {
            accel_tensor_destroy(tensors[i]);
        }
        accel_buffer_destroy(buffer);
    }
    accel_recipe_destroy(recipe);
}

static void a_run_refuses_tensors_that_do_not_match(void **state)
{
    struct fixture *f = *state;
    struct accel_recipe *recipe = new_accumulator(f);
    struct accel_buffer *buffer = new_buffer(f->device, 1000);
    struct accel_tensor *wide =
        view_of(buffer, 0, ACCEL_I32, SHAPE(2, 3), NULL);
    struct accel_tensor *tall =
        view_of(buffer, 5, ACCEL_I32, SHAPE(3, 2), NULL);
    struct accel_tensor *flat = view_of(buffer, 0, ACCEL_F32, SHAPE(6), NULL);
    struct {
        struct accel_tensor *tensors[3];
        const char *message;
    } cases[] = {
        { { wide, tall },
          "\"sum\" has the shape [3, 2], but the recipe needs [2, 3]" },
        { { flat, wide }, "f32 of rank 1, but the recipe takes i32 of rank 2" },
        { { NULL, wide }, "input \"x\" is NULL" },
        { { wide, wide, tall }, "\"sum\" and \"y\" overlap" },
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_invalid(
            accel_recipe_run(recipe, f->stream, cases[i].tensors, 3, NULL),
            cases[i].message);
    }
    assert_null(cases[0].tensors[2]);
    assert_int_equal(stream_counter(f->stream, "jobs"), 0);
    accel_tensor_destroy(wide);
    accel_tensor_destroy(tall);
    accel_tensor_destroy(flat);
    accel_buffer_destroy(buffer);
    accel_recipe_destroy(recipe);
}

static void symbols_are_solved_from_sums_and_products(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *buffer = new_buffer(f->device, 10000);
    struct accel_tensor_layout layout = { .struct_size = sizeof(layout) };
    struct accel_graph *g;

    assert_ok(accel_graph_create(&g));

    accel_dim a = accel_graph_symbol(g, "A", 1, 100);
    accel_dim b = accel_graph_symbol(g, "B", 1, 100);
    accel_dim c = accel_graph_symbol(g, "C", 1, 100);
    accel_dim odd = accel_dim_add(g, accel_dim_mul(g, 2, b), 1);

    accel_graph_input(g, "x", ACCEL_U8, SHAPE(accel_dim_mul(g, a, b), odd));
    assert_ok(accel_graph_output(
        g, "y",
        accel_graph_broadcast(g, accel_graph_scalar(g, ACCEL_F32, 1),
                              SHAPE(a, b, c))));

    struct accel_recipe *recipe = compile(f, g);
    const int64_t symbols[] = { ACCEL_INFER, ACCEL_INFER, 5 };
    struct accel_tensor *good[2] = { view_of(buffer, 0, ACCEL_U8, SHAPE(12, 7),
                                             NULL) };
    struct accel_tensor *bad[2] = { view_of(buffer, 0, ACCEL_U8, SHAPE(12, 8),
                                            NULL) };

    assert_invalid(accel_recipe_run(recipe, f->stream, good, 2, NULL),
                   "do not determine symbol \"C\"");
    assert_invalid(accel_recipe_run(recipe, f->stream, bad, 2, symbols),
                   "[12, 8]");
    assert_ok(accel_recipe_run(recipe, f->stream, good, 2, symbols));
    assert_ok(accel_tensor_get_layout(good[1], &layout));
    assert_memory_equal(layout.shape, STRIDES(4, 3, 5), 3 * sizeof(int64_t));
    accel_tensor_destroy(good[0]);
    accel_tensor_destroy(good[1]);
    accel_tensor_destroy(bad[0]);
    accel_buffer_destroy(buffer);
    accel_recipe_destroy(recipe);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_copies_fills_and_transfers_match_a_model),
        cmocka_unit_test(a_transfer_larger_than_its_staging_is_transposed),
        cmocka_unit_test(a_write_does_not_wait_and_a_read_reports_a_failure),
        cmocka_unit_test(impossible_tensors_and_copies_are_refused),
        cmocka_unit_test(a_recipe_runs_on_any_strides_and_overlaps),
        cmocka_unit_test(a_run_refuses_tensors_that_do_not_match),
        cmocka_unit_test(symbols_are_solved_from_sums_and_products),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
