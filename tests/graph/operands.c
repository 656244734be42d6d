/* SPDX-License-Identifier: MIT */
/* Dense operands for the tests of products. */
#include "operands.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void job_open(struct job *job, int64_t symbolic)
{
    *job = (struct job){ .symbolic = symbolic };
    assert_ok(accel_graph_create(&job->graph));
    if (symbolic) {
        job->symbol = accel_graph_symbol(job->graph, "n", 0, 2 * symbolic);
    }
}

void job_close(struct job *job)
{
    for (size_t i = 0; i < job->count; i++) {
        free(job->operands[i].elements);
        free(job->operands[i].bytes);
    }
    accel_graph_destroy(job->graph);
}

static struct operand *add(struct job *job, enum accel_dtype dtype,
                           unsigned rank, const int64_t *shape, char name[8])
{
    struct operand *operand = &job->operands[job->count];

    assert_true(job->count < COUNT(job->operands));
    snprintf(name, 8, "t%u", (unsigned)(job->count++ % COUNT(job->operands)));
    *operand = (struct operand){ .dtype = dtype, .rank = rank, .count = 1 };
    for (unsigned axis = 0; axis < rank; axis++) {
        operand->shape[axis] = shape[axis];
        operand->count *= shape[axis];
    }
    operand->elements = calloc(operand->count + 1, sizeof(double));
    operand->bytes = calloc(operand->count + 1, sizeof(double));
    assert_true(operand->elements && operand->bytes);
    return operand;
}

struct operand *job_input(struct job *job, enum accel_dtype dtype,
                          int64_t limit, double unit, unsigned rank,
                          const int64_t *shape)
{
    bool has_sign =
        qnpu_dtype_info(dtype)->kind & (QNPU_KIND_FLOAT | QNPU_KIND_SIGNED);
    accel_dim dims[ACCEL_MAX_RANK];
    char name[8];
    struct operand *x = add(job, dtype, rank, shape, name);

    for (unsigned axis = 0; axis < rank; axis++) {
        dims[axis] = job->symbolic && shape[axis] == job->symbolic
                         ? job->symbol
                         : shape[axis];
    }
    for (size_t i = 0; i < x->count; i++) {
        double size = (double)random_below(limit + 1) * unit;

        x->elements[i] = has_sign && random_below(2) ? -size : size;
    }
    x->is_input = true;
    x->value = accel_graph_input(job->graph, name, dtype, rank, dims);
    assert_non_null(x->value);
    return x;
}

struct operand *job_output(struct job *job, struct accel_value *value,
                           unsigned rank, const int64_t *shape)
{
    struct operand *y;
    char name[8];

    if (!value) {
        fail_msg("%s", accel_last_error());
    }
    y = add(job, accel_value_dtype(value), rank, shape, name);
    assert_int_equal(accel_value_rank(value), rank);
    for (unsigned axis = 0; !job->symbolic && axis < rank; axis++) {
        assert_int_equal(accel_value_dim(value, (int)axis), shape[axis]);
    }
    y->value = value;
    assert_ok(accel_graph_output(job->graph, name, value));
    return y;
}

static void encode(const struct operand *x)
{
    size_t size = accel_dtype_size(x->dtype);

    for (size_t i = 0; i < x->count; i++) {
        if (!qnpu_dtype_is_float(x->dtype)) {
            memcpy(x->bytes + i * size, &(int64_t){ (int64_t)x->elements[i] },
                   size);
        } else if (x->dtype == ACCEL_F64) {
            memcpy(x->bytes + i * size, &x->elements[i], size);
        } else {
            element_store(x->dtype, x->bytes + i * size, x->elements[i]);
        }
    }
}

static void decode(const struct operand *y)
{
    size_t size = accel_dtype_size(y->dtype);

    for (size_t i = 0; i < y->count; i++) {
        if (y->dtype == ACCEL_F64) {
            memcpy(&y->elements[i], y->bytes + i * size, size);
        } else if (qnpu_dtype_is_float(y->dtype)) {
            y->elements[i] = element_load(y->dtype, y->bytes + i * size);
        }
    }
}

enum accel_status job_run(struct job *job, struct fixture *fixture)
{
    struct accel_compile_options options = { .struct_size = sizeof(options),
                                             .skip_passes = job->skip_passes };
    struct accel_binding tensors[COUNT(job->operands)] = { 0 };
    struct accel_launch launch = { sizeof(launch), tensors, job->count,
                                   &job->symbolic, job->symbolic != 0 };
    struct accel_stream *stream = new_stream(fixture->device, 0);
    struct accel_recipe *recipe;
    enum accel_status status;

    assert_ok(
        accel_graph_compile(job->graph, fixture->device, &options, &recipe));
    for (size_t i = 0; i < job->count; i++) {
        struct operand *x = &job->operands[i];
        size_t bytes = x->count * accel_dtype_size(x->dtype);

        memset(x->bytes, 0x5a, bytes);
        if (x->is_input) {
            encode(x);
        }
        tensors[i].buffer =
            new_buffer_of(fixture->device, x->bytes, bytes ? bytes : 1);
    }
    assert_ok(accel_recipe_launch(recipe, stream, &launch));
    status = accel_stream_synchronize(stream, PATIENCE);
    for (size_t i = 0; i < job->count; i++) {
        struct operand *y = &job->operands[i];

        if (status == ACCEL_OK && !y->is_input) {
            assert_ok(accel_buffer_read(tensors[i].buffer, 0, y->bytes,
                                        y->count * accel_dtype_size(y->dtype)));
            decode(y);
        }
        accel_buffer_destroy(tensors[i].buffer);
    }
    accel_recipe_destroy(recipe);
    accel_stream_destroy(stream);
    return status;
}

void operand_locate(const struct operand *operand, size_t index, int64_t *at)
{
    for (unsigned axis = operand->rank; axis-- > 0;) {
        at[axis] = (int64_t)index % operand->shape[axis];
        index /= operand->shape[axis];
    }
}

double *operand_at(const struct operand *operand, const int64_t *at)
{
    int64_t index = 0;

    for (unsigned axis = 0; axis < operand->rank; axis++) {
        index = index * operand->shape[axis] + at[axis];
    }
    return &operand->elements[index];
}

/* An integer is compared with the low bits of @wanted. */
void assert_agrees(const struct operand *got, size_t index, double wanted,
                   double tolerance)
{
    size_t size = accel_dtype_size(got->dtype);
    double value = got->elements[index];

    if (!qnpu_dtype_is_float(got->dtype)) {
        assert_memory_equal(got->bytes + index * size,
                            &(int64_t){ (int64_t)wanted }, size);
    } else if (isnan(wanted)
                   ? !isnan(value)
                   : value != wanted && !(fabs(value - wanted) <= tolerance)) {
        fail_msg("element %zu of %zu, of %s, is %.17g, not %.17g", index,
                 got->count, accel_dtype_name(got->dtype), value, wanted);
    }
}
