/* SPDX-License-Identifier: MIT */
/*
 * Calls the indexing ops with random operands and attributes. A call must be
 * refused by name, or give a recipe that stays inside its tensors.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher.h"

#define MOST_OPERANDS 5
#define MOST_ATTRS 12
#define MOST_RANK 4
#define TENSOR_BYTES MIB
/* Most calls are refused, which is quick. */
#define CALLS 4000
#define LAUNCHES 6

static const char names[] =
    " compact compress dynamic_slice dynamic_update_slice embedding_bag "
    "embedding_bags embedding_bags_gradient embedding_bags_weights_gradient "
    "embedding_gradient embedding_renorm extend extend_gradient "
    "gather_elements gather_slices grid_sample grid_sample_gradient index "
    "index_put masked_scatter median nonzero pad put put_runs "
    "random_permutation reverse reverse_rows scatter_elements scatter_slices "
    "searchsorted "
    "sort take take_rows tile top_k unique update_slice ";

static int64_t small_number(void)
{
    return random_below(8) ? (int64_t)random_below(3)
                           : (int64_t)random_below(12) - 3;
}

static struct accel_value *random_operand(struct accel_graph *g, size_t number,
                                          int64_t usual)
{
    static const enum accel_dtype types[] = { ACCEL_F32, ACCEL_I32, ACCEL_BF16,
                                              ACCEL_U64, ACCEL_BOOL };
    unsigned rank = random_below(MOST_RANK + 1);
    accel_dim shape[MOST_RANK];
    char name[32];

    for (unsigned axis = 0; axis < rank; axis++) {
        shape[axis] = random_below(5) ? usual : (int64_t)random_below(4);
    }
    snprintf(name, sizeof(name), "x%zu", number);
    return accel_graph_input(
        g, name, types[random_below(random_below(4) ? 2 : COUNT(types))], rank,
        shape);
}

static enum accel_status call(struct accel_graph *g, size_t op,
                              const struct accel_op_info *info)
{
    struct accel_value *operands[MOST_OPERANDS], *results[4];
    struct accel_attr attrs[MOST_ATTRS] = { 0 };
    int64_t lists[MOST_ATTRS][MOST_RANK], usual = 1 + (int64_t)random_below(2);
    size_t count = info->min_operands, given = 0,
           wanted = info->results < 0 ? 1 : info->results;

    count += count < info->max_operands && random_below(2);
    for (size_t i = 0; i < count; i++) {
        operands[i] = random_operand(g, i, usual);
    }
    for (size_t i = 0, length = random_below(MOST_RANK + 1);
         i < info->attr_count; i++) {
        struct accel_attr_info attr = { sizeof(attr) };

        assert_ok(accel_op_get_attr(op, i, &attr));
        for (size_t j = 0; j < MOST_RANK; j++) {
            lists[i][j] = small_number();
        }
        if (attr.kind != ACCEL_ATTR_REGION &&
            (!attr.optional || !random_below(3))) {
            attrs[given++] =
                (struct accel_attr){ attr.name, .integer = small_number(),
                                     .real = 2, .list = lists[i],
                                     .count = length };
        }
    }
    if (accel_graph_apply(g, info->name, operands, count, attrs, results,
                          wanted) != ACCEL_OK) {
        assert_memory_equal(accel_last_error(), info->name, strlen(info->name));
        return ACCEL_ERROR_INVALID;
    }
    for (size_t i = 0; i < wanted; i++) {
        assert_ok(
            accel_graph_output(g, (char[]){ (char)('a' + i), 0 }, results[i]));
    }
    return ACCEL_OK;
}

static void launch_with_random_indices(struct fixture *fixture,
                                       struct accel_graph *g, const char *name)
{
    struct accel_recipe *recipe = compile_once(fixture, g, NULL);
    void *arrays[MOST_OPERANDS + 4];

    for (size_t i = 0; i < COUNT(arrays); i++) {
        arrays[i] = calloc(1, TENSOR_BYTES);
        assert_non_null(arrays[i]);
        random_bytes(arrays[i], random_below(4) ? 0 : 64);
    }
    if (launch_on(fixture, recipe, arrays, NULL) != ACCEL_OK &&
        !strstr(accel_last_error(), "index out of range") &&
        !strstr(accel_last_error(), "trapped")) {
        fail_msg("%s: %s", name, accel_last_error());
    }
    for (size_t i = 0; i < COUNT(arrays); i++) {
        free(arrays[i]);
    }
    accel_recipe_destroy(recipe);
}

static void any_call_is_refused_or_runs_within_bounds(void **state)
{
    size_t ops = 0, ran = 0;

    for (size_t op = 0; op < accel_op_count(); op++) {
        struct accel_op_info info = { sizeof(info) };
        size_t launches = 0;
        char word[64];

        assert_ok(accel_op_get(op, &info));
        snprintf(word, sizeof(word), " %s ", info.name);
        if (!strstr(names, word)) {
            continue;
        }
        random_seed(++ops);
        for (size_t i = 0; i < CALLS && launches < LAUNCHES; i++) {
            struct accel_graph *g = new_graph();

            if (call(g, op, &info) != ACCEL_OK) {
                accel_graph_destroy(g);
                continue;
            }
            launch_with_random_indices(*state, g, info.name);
            launches++;
        }
        ran += launches > 0;
    }
    assert_in_range(ran, 30, ops);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_call_is_refused_or_runs_within_bounds),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
