/* SPDX-License-Identifier: MIT */
/*
 * Seeded random graphs, with every pass and without each. GRAPHS in the
 * environment says how many.
 */
#include "generator.h"

#include <stdlib.h>

static void random_graphs_agree_with_and_without_each_pass(void **state)
{
    const char *wanted = getenv("GRAPHS");
    uint64_t graphs = wanted             ? strtoul(wanted, NULL, 10)
                      : backend_is_sim() ? 60
                                         : 3;
    struct model_tally total = { 0 };

    for (uint64_t seed = 1; seed <= graphs; seed++) {
        unsigned pass = 0;
        struct model_case test = { build_random, seed,
                                   RUNS({ SYMBOL_MAX, 2 }, { 1, SYMBOL_MAX },
                                        { seed % 2, 1 - seed % 2 }) };

        /* This is so small that the graphs are tiled, some into single rows. */
        test.sram_size = seed % 4 ? 32 << seed % 5 : 0;
        do {
            struct model_tally tally = check_model(*state, &test);

            total.elements += tally.elements;
            total.tight += tally.tight;
        } while ((test.skip_passes = accel_pass_name(pass++)));
    }
    assert_true(total.tight > 0.7 * (double)total.elements);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_agree_with_and_without_each_pass),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
