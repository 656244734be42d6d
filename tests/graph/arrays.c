/* SPDX-License-Identifier: MIT */
/* Arrays of any type, and trials on them. */
#include "arrays.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "qnpu/types.h"

void trial_begin(struct trial *trial, uint64_t seed)
{
    random_seed(seed);
    *trial = (struct trial){ new_graph(), .seed = seed };
    if (seed % 2) {
        random_bytes(&trial->symbolic, sizeof(trial->symbolic));
    }
}

accel_dim trial_dim(struct trial *trial, int64_t size)
{
    size_t i = 0;
    char name[32];

    /* A size of 1 must stay a number, to broadcast. */
    if (size == 1 || !(trial->symbolic >> size % 64 & 1)) {
        return size;
    }
    while (i < trial->symbol_count && trial->symbols[i] != size) {
        i++;
    }
    if (i == trial->symbol_count) {
        assert_true(trial->symbol_count++ < TRIAL_MAX_SYMBOLS);
        snprintf(name, sizeof(name), "n%zu", i);
        trial->symbols[i] = size;
        trial->dims[i] =
            accel_graph_symbol(trial->graph, name, 0, 4 * size + 3);
    }
    return trial->dims[i];
}

static struct array *add_array(struct trial *trial, enum accel_dtype dtype,
                               unsigned rank, const int64_t *shape,
                               char name[32])
{
    struct array *array = &trial->arrays[trial->array_count];

    assert_true(trial->array_count < TRIAL_MAX_ARRAYS);
    snprintf(name, 32, "t%zu", trial->array_count++);
    *array = (struct array){ .dtype = dtype, .rank = rank, .count = 1 };
    for (unsigned axis = 0; axis < rank; axis++) {
        array->count *= array->shape[axis] = shape[axis];
    }
    array->data = calloc(array->count + 1, accel_dtype_size(dtype));
    assert_non_null(array->data);
    return array;
}

struct array *trial_input(struct trial *trial, enum accel_dtype dtype,
                          unsigned rank, const int64_t *shape)
{
    struct accel_graph *g = trial->graph;
    accel_dim dims[ACCEL_MAX_RANK];
    char name[32];
    struct array *array = add_array(trial, dtype, rank, shape, name);

    random_bytes(array->data, array->count * accel_dtype_size(dtype));
    for (size_t i = 0; dtype == ACCEL_BOOL && i < array->count; i++) {
        array->data[i] &= 1;
    }
    for (unsigned axis = 0; axis < rank; axis++) {
        dims[axis] = trial_dim(trial, shape[axis]);
    }
    array->value = accel_graph_input(g, name, dtype, rank, dims);
    if (rank && random_below(2)) {
        int axis = (int)random_below(rank), other = (int)random_below(rank);
        struct accel_value *x =
            accel_graph_transpose(g, array->value, axis, other);

        x = accel_graph_concat(g, VALUES(x, x), other);
        x = accel_graph_slice(g, x, other, dims[axis], dims[axis], 1);
        array->value = accel_graph_transpose(g, x, axis, other);
    }
    assert_non_null(array->value);
    return array;
}

struct array *trial_expect(struct trial *trial, struct accel_value *value,
                           enum accel_dtype dtype, unsigned rank,
                           const int64_t *shape)
{
    char name[32];
    struct array *array = add_array(trial, dtype, rank, shape, name);

    if (accel_graph_output(trial->graph, name, value) != ACCEL_OK) {
        fail_msg("seed %d: %s", (int)trial->seed, accel_last_error());
    }
    assert_int_equal(accel_value_dtype(value), dtype);
    assert_int_equal(accel_value_rank(value), rank);
    return array;
}

static void compare(const struct trial *trial, struct accel_recipe *recipe,
                    size_t number, const uint8_t *got)
{
    const struct array *array = &trial->arrays[number];
    struct accel_tensor_info info = { sizeof(info) };
    size_t size = accel_dtype_size(array->dtype);

    assert_ok(accel_recipe_get_tensor(recipe, number, trial->symbols, &info));
    assert_memory_equal(info.shape, array->shape,
                        array->rank * sizeof(int64_t));
    for (size_t i = 0; i < array->count; i++) {
        uint64_t actual = 0, expected = 0;

        memcpy(&actual, got + i * size, size);
        memcpy(&expected, array_at(array, i), size);
        if (actual != expected) {
            fail_msg("seed %d: element %zu of t%zu (%s) is %#llx, not %#llx",
                     (int)trial->seed, i, number,
                     accel_dtype_name(array->dtype), (unsigned long long)actual,
                     (unsigned long long)expected);
        }
    }
}

void trial_end(struct fixture *fixture, struct trial *trial,
               const char *failure)
{
    struct accel_recipe *recipe = compile_once(fixture, trial->graph, NULL);
    void *copies[TRIAL_MAX_ARRAYS];

    for (size_t i = 0; i < trial->array_count; i++) {
        const struct array *array = &trial->arrays[i];
        size_t bytes = array->count * accel_dtype_size(array->dtype);

        copies[i] = malloc(bytes + 1);
        assert_non_null(copies[i]);
        if (array->value) {
            memcpy(copies[i], array->data, bytes);
        } else {
            memset(copies[i], 0x5a, bytes);
        }
    }
    if (failure) {
        assert_fails(launch_on(fixture, recipe, copies, trial->symbols),
                     ACCEL_ERROR_JOB_FAILED, failure);
    } else if (launch_on(fixture, recipe, copies, trial->symbols) != ACCEL_OK) {
        fail_msg("seed %d: %s", (int)trial->seed, accel_last_error());
    }
    for (size_t i = 0; i < trial->array_count; i++) {
        if (!failure) {
            compare(trial, recipe, i, copies[i]);
        }
        free(copies[i]);
        free(trial->arrays[i].data);
    }
    accel_recipe_destroy(recipe);
}

enum accel_dtype random_dtype(void)
{
    return 1 + random_below(QNPU_DTYPE_END - 1);
}

int64_t random_between(int64_t low, int64_t high)
{
    return low + (int64_t)random_below(high - low + 1);
}

void array_copy(struct array *to, size_t to_index, const struct array *from,
                size_t from_index)
{
    memcpy(array_at(to, to_index), array_at(from, from_index),
           accel_dtype_size(to->dtype));
}

int64_t array_get(const struct array *array, size_t index)
{
    size_t size = accel_dtype_size(array->dtype), spare = 64 - 8 * size;
    uint64_t bits = 0;

    memcpy(&bits, array_at(array, index), size);
    return qnpu_dtype_info(array->dtype)->kind == QNPU_KIND_SIGNED
               ? (int64_t)(bits << spare) >> spare
               : (int64_t)bits;
}

void array_set(struct array *array, size_t index, int64_t value)
{
    value = array->dtype == ACCEL_BOOL ? value != 0 : value;
    memcpy(array_at(array, index), &value, accel_dtype_size(array->dtype));
}

void coordinates_of(const struct array *array, size_t index, int64_t *at)
{
    for (unsigned axis = array->rank; axis-- > 0;) {
        at[axis] = (int64_t)index % array->shape[axis];
        index /= array->shape[axis];
    }
}

int64_t index_of(const struct array *array, const int64_t *at)
{
    int64_t index = 0;

    for (unsigned axis = 0; axis < array->rank; axis++) {
        if (at[axis] < 0 || at[axis] >= array->shape[axis]) {
            return -1;
        }
        index = index * array->shape[axis] + at[axis];
    }
    return index;
}
