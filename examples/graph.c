/* SPDX-License-Identifier: MIT */
/*
 * A graph: y = relu(x W + bias), compiled once for any number of rows.
 *
 *     ACCEL_BACKEND=sim build/examples/graph
 */
#include <err.h>
#include <stdio.h>

#include "accel/accel.h"

enum {
    MAX_ROWS = 64,
    IN = 16,
    OUT = 8,
};

static struct tensors {
    float x[MAX_ROWS][IN], w[IN][OUT], bias[OUT], y[MAX_ROWS][OUT];
} t;

static void check(enum accel_status status)
{
    if (status != ACCEL_OK) {
        errx(1, "%s", accel_last_error());
    }
}

static struct accel_recipe *compile(struct accel_device *device)
{
    struct accel_value *x, *w, *bias, *y;
    struct accel_recipe *recipe;
    struct accel_graph *g;
    accel_dim rows;

    check(accel_graph_create(&g));
    rows = accel_graph_symbol(g, "rows", 0, MAX_ROWS);
    x = accel_graph_input(g, "x", ACCEL_F32, 2, (accel_dim[]){ rows, IN });
    w = accel_graph_input(g, "w", ACCEL_F32, 2, (accel_dim[]){ IN, OUT });
    bias = accel_graph_input(g, "bias", ACCEL_F32, 1, (accel_dim[]){ OUT });

    y = accel_graph_matmul(g, x, w, ACCEL_F32);
    y = accel_graph_binary(g, ACCEL_ADD, y, bias);
    y = accel_graph_unary(g, ACCEL_RELU, y);
    /* This reports an error in any of the calls above. */
    check(accel_graph_output(g, "y", y));

    check(accel_graph_compile(g, device, NULL, &recipe));
    accel_graph_destroy(g);
    return recipe;
}

/* Small integers, so that the sums are exact. */
static void make_inputs(void)
{
    for (int k = 0; k < IN; k++) {
        for (int i = 0; i < MAX_ROWS; i++) {
            t.x[i][k] = (i * 7 + k * 3) % 11 - 5;
        }
        for (int j = 0; j < OUT; j++) {
            t.w[k][j] = (k * 5 + j) % 7 - 3;
            t.bias[j] = j;
        }
    }
}

static void verify(int rows)
{
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < OUT; j++) {
            float sum = t.bias[j];

            for (int k = 0; k < IN; k++) {
                sum += t.x[i][k] * t.w[k][j];
            }
            if (t.y[i][j] != (sum > 0 ? sum : 0)) {
                errx(1, "y[%d][%d] is %g, not relu(%g)", i, j, t.y[i][j], sum);
            }
        }
    }
    printf("rows = %d is right\n", rows);
}

int main(void)
{
    static const int64_t row_counts[] = { 1, 7, MAX_ROWS };
    struct accel_device *device;
    struct accel_stream *stream;
    struct accel_buffer *buffer;
    struct accel_recipe *recipe;

    make_inputs();
    check(accel_device_open(0, &device));
    check(accel_stream_create(device, NULL, &stream));
    check(accel_buffer_create(device, ACCEL_MEMORY_HBM, sizeof(t), &buffer));
    check(accel_buffer_write(buffer, 0, &t, sizeof(t)));
    recipe = compile(device);

    for (int i = 0; i < 3; i++) {
        struct accel_binding tensors[] = {
            { buffer, offsetof(struct tensors, x) },
            { buffer, offsetof(struct tensors, w) },
            { buffer, offsetof(struct tensors, bias) },
            { buffer, offsetof(struct tensors, y) },
        };
        struct accel_launch launch = {
            .struct_size = sizeof(launch),
            .tensors = tensors,
            .tensor_count = 4,
            .symbols = &row_counts[i],
            .symbol_count = 1,
        };

        check(accel_recipe_launch(recipe, stream, &launch));
        check(accel_stream_synchronize(stream, ACCEL_FOREVER));
        check(accel_buffer_read(buffer, tensors[3].offset, t.y, sizeof(t.y)));
        verify(row_counts[i]);
    }

    accel_recipe_destroy(recipe);
    accel_buffer_destroy(buffer);
    accel_stream_destroy(stream);
    accel_device_close(device);
    return 0;
}
