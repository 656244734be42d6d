/* SPDX-License-Identifier: MIT */
/* A device's in-memory cache of recipes. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support.h"

struct order {
    struct accel_device *device;
    int factor;
    struct accel_recipe *recipe;
};

static atomic_int builds;

static enum accel_status build(void *opaque, struct accel_recipe **recipe)
{
    const struct order *order = opaque;
    struct accel_graph *graph = affine_graph(order->factor);
    enum accel_status status =
        accel_graph_compile(graph, order->device, NULL, recipe);

    builds++;
    accel_graph_destroy(graph);
    return status;
}

static struct accel_recipe *get(struct accel_device *device, int factor)
{
    struct order order = { device, factor };

    assert_ok(accel_cache_get(device, &factor, sizeof(factor), build, &order,
                              &order.recipe));
    return order.recipe;
}

static bool is_cached(struct accel_device *device, int factor)
{
    struct accel_recipe *recipe;
    bool found;

    assert_ok(
        accel_cache_get(device, &factor, sizeof(factor), NULL, NULL, &recipe));
    found = recipe != NULL;
    accel_recipe_destroy(recipe);
    return found;
}

static struct accel_cache_stats stats_of(struct accel_device *device)
{
    struct accel_cache_stats stats = { .struct_size = sizeof(stats) };

    assert_ok(accel_cache_get_stats(device, &stats));
    return stats;
}

static void the_least_recently_used_is_dropped_and_stays_valid(void **state)
{
    struct fixture *f = *state;
    struct accel_recipe *second;

    accel_recipe_destroy(get(f->device, 2));
    assert_ok(
        accel_cache_set_limit(f->device, stats_of(f->device).bytes * 5 / 2));
    second = get(f->device, 3);
    accel_recipe_destroy(get(f->device, 2));
    accel_recipe_destroy(get(f->device, 4));

    struct accel_cache_stats stats = stats_of(f->device);

    assert_true(stats.hits == 1 && stats.misses == 3 && stats.evictions == 1);
    assert_true(stats.entries == 2 && stats.bytes <= stats.limit);
    assert_true(is_cached(f->device, 2) && is_cached(f->device, 4));
    assert_false(is_cached(f->device, 3));
    assert_computes_affine(f, second, 3);
    accel_recipe_destroy(second);
    assert_ok(accel_cache_set_limit(f->device, 0));
    accel_recipe_destroy(get(f->device, 5));
    assert_int_equal(stats_of(f->device).entries, 0);
}

static enum accel_status build_slowly(void *opaque,
                                      struct accel_recipe **recipe)
{
    usleep(20000);
    return build(opaque, recipe);
}

static void *ask(void *opaque)
{
    struct order *order = opaque;

    accel_cache_get(order->device, &order->factor, sizeof(order->factor),
                    build_slowly, order, &order->recipe);
    return NULL;
}

static void threads_that_ask_for_one_key_build_it_once(void **state)
{
    struct fixture *f = *state;
    struct order orders[8];
    pthread_t threads[8];

    builds = 0;
    for (int i = 0; i < 8; i++) {
        orders[i] = (struct order){ f->device, 2 + i % 2 };
        assert_int_equal(pthread_create(&threads[i], NULL, ask, &orders[i]), 0);
    }
    for (int i = 0; i < 8; i++) {
        pthread_join(threads[i], NULL);
        assert_computes_affine(f, orders[i].recipe, orders[i].factor);
        accel_recipe_destroy(orders[i].recipe);
    }
    assert_int_equal(builds, 2);
    assert_ok(accel_cache_set_limit(f->device, 0));
}

static enum accel_status ask_again(void *device, struct accel_recipe **recipe)
{
    return accel_cache_get(device, "k", 1, ask_again, device, recipe);
}

static void a_bad_build_is_refused_and_not_cached(void **state)
{
    struct fixture *f = *state;
    struct order order = { open_device(0), 2 };

    assert_fails(
        accel_cache_get(f->device, "k", 1, build, &order, &order.recipe),
        ACCEL_ERROR_INVALID, "loaded on this open device");
    assert_fails(ask_again(f->device, &order.recipe), ACCEL_ERROR_INVALID,
                 "the same key");
    assert_null(order.recipe);
    assert_int_equal(stats_of(f->device).entries, 0);
    accel_device_close(order.device);
}

/* The fixture fails a test that leaves HBM allocated. */
static void closing_a_device_frees_its_cache(void **state)
{
    struct fixture *f = *state;
    struct accel_device *device = open_device(f->variant.device);

    accel_recipe_destroy(get(device, 2));
    assert_true(is_cached(device, 2));
    assert_false(is_cached(f->device, 2));
    accel_device_close(device);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_recently_used_is_dropped_and_stays_valid),
        cmocka_unit_test(threads_that_ask_for_one_key_build_it_once),
        cmocka_unit_test(a_bad_build_is_refused_and_not_cached),
        cmocka_unit_test(closing_a_device_frees_its_cache),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
