/* SPDX-License-Identifier: MIT */
/* Sums of f16 that pass its largest value, 65504, on the way to a result. */
#include "accel/accel.h"

#include "../support/device.h"

#define LENGTH 4096
#define F16_SIGN 0x8000
#define F16_ONE 0x3c00
#define F16_1024 0x6400
/* 2 to the power -12, which is 1 / LENGTH. */
#define F16_SHARE 0x0c00

typedef struct accel_value *builder(struct accel_graph *g,
                                    struct accel_value *x);

/* The first element of the result, for a row of 1024 in which the elements from
 * @negative on are -1024. */
static uint16_t first_result(struct fixture *fixture, builder *build,
                             size_t negative)
{
    struct accel_binding tensors[2] = { 0 };
    struct accel_launch launch = { sizeof(launch), tensors, 2 };
    struct accel_recipe *recipe;
    struct accel_graph *g;
    struct accel_value *y;
    uint16_t row[LENGTH], result;

    for (size_t i = 0; i < LENGTH; i++) {
        row[i] = F16_1024 | (i < negative ? 0 : F16_SIGN);
    }
    assert_ok(accel_graph_create(&g));
    y = build(
        g, accel_graph_input(g, "x", ACCEL_F16, 2, (accel_dim[]){ 1, LENGTH }));
    assert_ok(accel_graph_output(g, "y", accel_graph_cast(g, y, ACCEL_F16)));
    assert_ok(accel_graph_compile(g, fixture->device, NULL, &recipe));
    tensors[0].buffer = new_buffer_of(fixture->device, row, sizeof(row));
    tensors[1].buffer = new_buffer(fixture->device, sizeof(row));
    assert_ok(accel_recipe_launch(recipe, fixture->stream, &launch));
    assert_ok(accel_stream_synchronize(fixture->stream, PATIENCE));
    assert_ok(accel_buffer_read(tensors[1].buffer, 0, &result, sizeof(result)));
    accel_buffer_destroy(tensors[0].buffer);
    accel_buffer_destroy(tensors[1].buffer);
    accel_recipe_destroy(recipe);
    accel_graph_destroy(g);
    return result;
}

static struct accel_value *ones(struct accel_graph *g, unsigned rank)
{
    uint16_t data[LENGTH];

    for (size_t i = 0; i < LENGTH; i++) {
        data[i] = F16_ONE;
    }
    return accel_graph_constant(g, ACCEL_F16, rank, (accel_dim[]){ LENGTH, 1 },
                                data);
}

static struct accel_value *product(struct accel_graph *g, struct accel_value *x)
{
    return accel_graph_matmul(g, x, ones(g, 2), ACCEL_F16);
}

static struct accel_value *sum(struct accel_graph *g, struct accel_value *x)
{
    return accel_graph_reduce(g, ACCEL_REDUCE_SUM, x, 1);
}

static struct accel_value *mean(struct accel_graph *g, struct accel_value *x)
{
    return accel_graph_reduce(g, ACCEL_REDUCE_MEAN, x, 1);
}

static struct accel_value *rms_norm(struct accel_graph *g,
                                    struct accel_value *x)
{
    return accel_graph_rms_norm(g, x, ones(g, 1), 0);
}

static struct accel_value *layer_norm(struct accel_graph *g,
                                      struct accel_value *x)
{
    return accel_graph_layer_norm(g, x, ones(g, 1), ones(g, 1), 0);
}

static struct accel_value *softmax(struct accel_graph *g, struct accel_value *x)
{
    return accel_graph_softmax(g, x, 1);
}

/* Doubles an f16, by adding one to its exponent. */
#define DOUBLED(bits) ((bits) + 0x400)

static void a_matmul_of_f16_sums_in_f32(void **state)
{
    assert_int_equal(first_result(*state, product, LENGTH / 2 + 1),
                     DOUBLED(F16_1024));
}

static void reductions_of_f16_sum_in_f32(void **state)
{
    assert_int_equal(first_result(*state, sum, LENGTH / 2 + 1),
                     DOUBLED(F16_1024));
    assert_int_equal(first_result(*state, mean, LENGTH), F16_1024);
}

static void norms_and_softmax_of_f16_sum_in_f32(void **state)
{
    assert_int_equal(first_result(*state, rms_norm, LENGTH), F16_ONE);
    assert_int_equal(first_result(*state, layer_norm, LENGTH / 2),
                     DOUBLED(F16_ONE));
    assert_int_equal(first_result(*state, softmax, LENGTH), F16_SHARE);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_matmul_of_f16_sums_in_f32),
        cmocka_unit_test(reductions_of_f16_sum_in_f32),
        cmocka_unit_test(norms_and_softmax_of_f16_sum_in_f32),
    };

    return run_device_tests(tests, sizeof(tests) / sizeof(*tests), ON_DEVICE_1,
                            argv);
}
