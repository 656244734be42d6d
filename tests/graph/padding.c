/* SPDX-License-Identifier: MIT */
/* Padding, reversal and repetition, against loops over the result's elements.
 */
#include "arrays.h"

#define TRIALS 80

static struct array *random_input(struct trial *t, enum accel_dtype dtype,
                                  int64_t least)
{
    unsigned rank = random_below(4) ? random_below(4) : random_below(9);
    int64_t shape[ACCEL_MAX_RANK];

    for (unsigned axis = 0; axis < rank; axis++) {
        shape[axis] =
            random_between(random_below(4) ? 1 : least, rank > 4 ? 2 : 6);
    }
    return trial_input(t, dtype, rank, shape);
}

static void
pad_adds_and_removes_elements_at_edges_and_between_them(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        int64_t low[8], high[8], gap[8], shape[8], at[8];
        struct trial t;

        trial_begin(&t, seed);

        struct array *x = random_input(&t, random_dtype(), 0), *y;
        struct array *filler = trial_input(&t, x->dtype, 0, NULL);

        for (unsigned i = 0; i < x->rank; i++) {
            int64_t most = x->rank > 4 ? 1 : 3;

            do {
                low[i] = random_between(-3, most);
                high[i] = random_between(-3, most);
                gap[i] = random_below(3) ? 0 : random_between(1, most);
                shape[i] = low[i] + high[i] + x->shape[i] +
                           (x->shape[i] ? x->shape[i] - 1 : 0) * gap[i];
            } while (shape[i] < (random_below(8) > 0));
        }
        y = trial_expect(
            &t,
            accel_graph_op(t.graph, "pad", VALUES(x->value, filler->value),
                           WITH(LIST("edge_padding_low", low, x->rank),
                                LIST("edge_padding_high", high, x->rank),
                                LIST("interior_padding", gap, x->rank))),
            x->dtype, x->rank, shape);
        for (size_t n = 0; n < y->count; n++) {
            int64_t from;

            coordinates_of(y, n, at);
            for (unsigned i = 0; i < x->rank; i++) {
                at[i] -= low[i];
                at[i] = at[i] % (gap[i] + 1) ? -1 : at[i] / (gap[i] + 1);
            }
            from = index_of(x, at);
            array_copy(y, n, from < 0 ? filler : x, from < 0 ? 0 : from);
        }
        trial_end(*state, &t, NULL);
    }
}

static void reverse_and_tile_work_along_any_axes(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        int64_t axes[8], repeats[8], shape[8], at[8];
        unsigned count = 0;
        struct trial t;

        trial_begin(&t, seed);

        struct array *x = random_input(&t, random_dtype(), 0), *y;
        struct accel_value *value;

        for (unsigned i = x->rank; i-- > 0;) {
            axes[count] = i;
            count += random_below(2);
            repeats[i] = random_between(1, 2);
            shape[i] = x->shape[i] * repeats[i];
        }
        value = accel_graph_op(t.graph, "reverse", VALUES(x->value),
                               WITH(LIST("dimensions", axes, count)));
        value = accel_graph_op(t.graph, "tile", VALUES(value),
                               WITH(LIST("repeats", repeats, x->rank)));
        y = trial_expect(&t, value, x->dtype, x->rank, shape);
        for (size_t n = 0; n < y->count; n++) {
            coordinates_of(y, n, at);
            for (unsigned i = 0; i < x->rank; i++) {
                at[i] %= x->shape[i];
            }
            for (unsigned i = 0; i < count; i++) {
                at[axes[i]] = x->shape[axes[i]] - 1 - at[axes[i]];
            }
            array_copy(y, n, x, index_of(x, at));
        }
        trial_end(*state, &t, NULL);
    }
}

static void an_op_with_nothing_to_do_hides_a_later_store(void **state)
{
    static const int64_t zero[] = { 0 }, one[] = { 1 };
    struct accel_graph *g = new_graph();
    struct accel_value *x = accel_graph_input(g, "x", ACCEL_I32, SIZES(2));
    struct accel_value *results[] = {
        accel_graph_op(g, "pad", VALUES(x, i32(g, 0)),
                       WITH(LIST("edge_padding_low", zero, 1),
                            LIST("edge_padding_high", zero, 1))),
        accel_graph_op(g, "reverse", VALUES(x),
                       WITH(LIST("dimensions", zero, 0))),
        accel_graph_op(g, "tile", VALUES(x), WITH(LIST("repeats", one, 1))),
        accel_graph_op(g, "transpose", VALUES(x),
                       WITH(LIST("permutation", zero, 1))),
    };
    int32_t before[] = { 1, 2 }, after[8];

    assert_ok(accel_graph_store(g, x, i32(g, 7)));
    assert_ok(accel_graph_output(
        g, "y", accel_graph_concat(g, results, COUNT(results), 0)));

    struct accel_recipe *recipe = compile_once(*state, g, NULL);

    assert_ok(launch_on(*state, recipe, ARRAYS(before, after), NULL));
    /* Only the last is a view. */
    assert_memory_equal(after, ((int32_t[]){ 1, 2, 1, 2, 1, 2, 7, 7 }),
                        sizeof(after));
    accel_recipe_destroy(recipe);
}

static void a_row_of_several_tiles_is_reversed(void **state)
{
    for (uint64_t seed = 0; seed < 8; seed++) {
        struct trial t;

        trial_begin(&t, seed);

        int64_t length =
            random_between(seed < 4 ? 5 : 8000, seed < 4 ? 40 : 20000);
        struct array *x = trial_input(&t, random_dtype(), SIZES(3, length));
        struct array *y = trial_expect(
            &t, OP(t.graph, "reverse_rows", x->value), x->dtype, 2, x->shape);

        for (size_t n = 0; n < x->count; n++) {
            array_copy(y, n, x, n - n % length + length - 1 - n % length);
        }
        trial_end(*state, &t, NULL);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            pad_adds_and_removes_elements_at_edges_and_between_them),
        cmocka_unit_test(reverse_and_tile_work_along_any_axes),
        cmocka_unit_test(a_row_of_several_tiles_is_reversed),
        cmocka_unit_test(an_op_with_nothing_to_do_hides_a_later_store),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
