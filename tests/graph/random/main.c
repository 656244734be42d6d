/* SPDX-License-Identifier: MIT */
/*
 * Seeded random graphs, over all types and the ops that StableHLO has.
 *
 * A graph first runs with no optional pass and every value as an output. Each
 * op is compared with its reference on the device's own operands, so errors do
 * not compound. The graph then runs with few outputs, once with all passes and
 * once without some, and must give the same values but for their slack.
 *
 * In the environment, GRAPHS says how many to run, and SEED is the first seed.
 * With only SEED, that one graph is run and printed.
 */
#include "makers.h"
#include "runner.h"
#include "tally.h"

/* The number of graphs that reach every op and type. */
#define ENOUGH_GRAPHS 2000

/* So small that the graphs are tiled, some into single rows. */
static uint64_t any_sram_size(void)
{
    return one_in(3) ? 0 : 32 << random_below(7);
}

/* Each pass in its turn, and sometimes others with it. */
static uint64_t passes_to_skip(uint64_t seed)
{
    unsigned count = 1;

    while (accel_pass_name(count)) {
        count++;
    }
    /* The lowest bit of the seed decides whether sizes are symbolic. */
    return UINT64_C(1) << seed / 2 % count | (one_in(4) ? random_bits() : 0);
}

static void check_graph(struct runner *runner, uint64_t seed, bool print)
{
    sample_begin(seed);
    make_graph();
    if (print) {
        sample_print();
    }

    uint64_t skipped = passes_to_skip(seed);
    struct build with_all = runner_compile(runner, 0, any_sram_size());
    struct build with_some = runner_compile(runner, skipped, any_sram_size());

    runner_check_ops(runner);
    runner_compare(runner, with_all);
    runner_compare(runner, with_some);
    sample_end();
}

static void random_graphs_agree_with_the_reference(void **state)
{
    struct fixture *fixture = *state;
    struct seeds seeds = seeds_to_run(backend_is_sim() ? ENOUGH_GRAPHS : 100);
    struct runner runner;

    runner_open(&runner, fixture->device, fixture->stream);
    for (uint64_t i = 0; i < seeds.count; i++) {
        check_graph(&runner, seeds.first + i, seeds.count == 1);
    }
    runner_close(&runner);
    assert_int_equal(stream_counter(fixture->stream, "jobs"), 3 * seeds.count);
    if (seeds.count > ENOUGH_GRAPHS) {
        tally_print();
    }
    if (seeds.count >= 100) {
        tally_assert_tight();
    }
    if (seeds.count >= ENOUGH_GRAPHS) {
        tally_assert_complete();
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_agree_with_the_reference),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
