/* SPDX-License-Identifier: MIT */
/* Runs a graph on arrays of any type. */
#include "exact.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void arrays_open(struct arrays *arrays)
{
    arrays->count = 0;
    assert_ok(accel_graph_create(&arrays->graph));
}

void arrays_close(struct arrays *arrays)
{
    for (size_t i = 0; i < arrays->count; i++) {
        free(arrays->all[i].bytes);
    }
    accel_graph_destroy(arrays->graph);
}

static struct array *add(struct arrays *arrays, struct accel_value *value,
                         bool is_input)
{
    struct array *array = &arrays->all[arrays->count++];

    assert_in_range(arrays->count, 1, ARRAYS_MAX);
    if (!value) {
        fail_msg("%s", accel_last_error());
    }
    *array = (struct array){ value, accel_value_dtype(value), 1, is_input };
    for (unsigned axis = 0; axis < accel_value_rank(value); axis++) {
        array->count *= accel_value_dim(value, (int)axis);
    }
    array->bytes = calloc(array->count + 1, accel_dtype_size(array->dtype));
    assert_non_null(array->bytes);
    return array;
}

struct array *arrays_input(struct arrays *arrays, enum accel_dtype dtype,
                           unsigned rank, const accel_dim *shape)
{
    return add(arrays,
               accel_graph_input(arrays->graph, "in", dtype, rank, shape),
               true);
}

struct array *arrays_output(struct arrays *arrays, struct accel_value *value)
{
    assert_ok(accel_graph_output(arrays->graph, "out", value));
    return add(arrays, value, false);
}

static size_t size_of(const struct array *array)
{
    return array->count * accel_dtype_size(array->dtype);
}

void arrays_run(struct arrays *arrays, struct fixture *fixture,
                const char *skip_passes)
{
    const struct accel_compile_options options = { sizeof(options), skip_passes,
                                                   .flags =
                                                       ACCEL_COMPILE_NO_CACHE };
    struct accel_binding bindings[ARRAYS_MAX] = { 0 };
    struct accel_recipe *recipe;

    assert_ok(
        accel_graph_compile(arrays->graph, fixture->device, &options, &recipe));
    for (size_t i = 0; i < arrays->count; i++) {
        struct array *array = &arrays->all[i];

        if (!array->is_input) {
            memset(array->bytes, 0xa5, size_of(array));
        }
        bindings[i].buffer =
            new_buffer_of(fixture->device, array->bytes, size_of(array) + 1);
    }

    const struct accel_launch launch = { sizeof(launch), bindings,
                                         arrays->count };

    assert_ok(accel_recipe_launch(recipe, fixture->stream, &launch));
    assert_ok(accel_stream_synchronize(fixture->stream, PATIENCE));
    for (size_t i = 0; i < arrays->count; i++) {
        assert_ok(accel_buffer_read(bindings[i].buffer, 0, arrays->all[i].bytes,
                                    size_of(&arrays->all[i])));
        accel_buffer_destroy(bindings[i].buffer);
    }
    accel_recipe_destroy(recipe);
}

long double array_get(const struct array *array, size_t index)
{
    size_t size = accel_dtype_size(array->dtype), spare = 64 - 8 * size;
    union {
        uint64_t bits;
        double f64;
    } element = { 0 };

    memcpy(&element, array->bytes + index * size, size);
    switch (qnpu_dtype_info(array->dtype)->kind) {
    case QNPU_KIND_FLOAT:
        return size == 8 ? element.f64 : element_load(array->dtype, &element);
    case QNPU_KIND_SIGNED:
        return (int64_t)(element.bits << spare) >> spare;
    default:
        return element.bits;
    }
}

void array_set(struct array *array, size_t index, long double value)
{
    size_t size = accel_dtype_size(array->dtype);
    char *at = array->bytes + index * size;

    if (array->dtype == ACCEL_F64) {
        memcpy(at, &(double){ (double)value }, size);
    } else if (array->dtype == ACCEL_F32) {
        memcpy(at, &(float){ (float)value }, size);
    } else if (qnpu_dtype_is_float(array->dtype)) {
        /* element_store() saturates, as only FP8 does. */
        long double limit = array->dtype == ACCEL_F16 ? 65520 : 0x1.ffp127L;

        element_store(array->dtype, at,
                      size == 2 && fabsl(value) >= limit
                          ? copysign(INFINITY, (double)value)
                          : (double)value);
    } else if (array->dtype == ACCEL_BOOL) {
        *at = (char)(value != 0);
    } else {
        memcpy(at, &(uint64_t){ (uint64_t)(__int128)value }, size);
    }
}

long double as_type(enum accel_dtype dtype, long double value)
{
    char bytes[sizeof(uint64_t)];
    struct array one = { .dtype = dtype, .bytes = bytes };

    array_set(&one, 0, value);
    return array_get(&one, 0);
}
