/* SPDX-License-Identifier: MIT */
/* Runs a graph on arrays of any type. */
#include "exact.h"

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

real array_get(const struct array *array, size_t index)
{
    return real_load(array->dtype,
                     array->bytes + index * accel_dtype_size(array->dtype));
}

void array_set(struct array *array, size_t index, real value)
{
    real_store(array->dtype,
               array->bytes + index * accel_dtype_size(array->dtype), value);
}
