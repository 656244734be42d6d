/* SPDX-License-Identifier: MIT */
/* The sampler draws each token as often as its settings say. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "model/sampler.h"

enum {
    VOCAB = 5,
    BEST = 3,
    DRAWS = 100000
};

static const double chances[VOCAB] = { 0.1, 0.3, 0.05, 0.4, 0.15 };

/* `expected` need not add up to 1. */
static void check_frequencies(SamplerOptions options, const double *expected)
{
    Sampler *sampler = sampler_create(&options, VOCAB);
    double counts[VOCAB] = { 0 }, total = 0;
    float logits[VOCAB];

    for (int id = 0; id < VOCAB; id++) {
        /* The offset puts logits on both sides of zero. */
        logits[id] = (float)log(chances[id]) + 1.5F;
        total += expected[id];
    }
    for (int i = 0; i < DRAWS; i++) {
        counts[sampler_draw(sampler, logits, BEST)]++;
    }
    sampler_free(sampler);
    for (int id = 0; id < VOCAB; id++) {
        double mean = DRAWS * expected[id] / total;

        assert_true(fabs(counts[id] - mean) <= 4 * sqrt(mean));
    }
}

static void draws_follow_the_softmax(void **state)
{
    check_frequencies((SamplerOptions){ .temperature = 1, .top_p = 1 },
                      chances);
}

static void half_the_temperature_squares_the_odds(void **state)
{
    check_frequencies((SamplerOptions){ .temperature = 0.5, .top_p = 1 },
                      (const double[]){ 100, 900, 25, 1600, 225 });
}

static void top_k_keeps_the_k_likeliest(void **state)
{
    check_frequencies(
        (SamplerOptions){ .temperature = 1, .top_k = 4, .top_p = 1 },
        (const double[]){ 10, 30, 0, 40, 15 });
}

static void top_k_past_the_vocabulary_keeps_all(void **state)
{
    check_frequencies(
        (SamplerOptions){ .temperature = 1, .top_k = 9, .top_p = 1 }, chances);
}

static void top_p_keeps_the_token_that_crosses_it(void **state)
{
    check_frequencies((SamplerOptions){ .temperature = 1, .top_p = 0.8 },
                      (const double[]){ 0, 30, 0, 40, 15 });
}

static void top_p_is_a_share_of_what_top_k_kept(void **state)
{
    check_frequencies(
        (SamplerOptions){ .temperature = 1, .top_k = 3, .top_p = 0.8 },
        (const double[]){ 0, 30, 0, 40, 0 });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_softmax),
        cmocka_unit_test(half_the_temperature_squares_the_odds),
        cmocka_unit_test(top_k_keeps_the_k_likeliest),
        cmocka_unit_test(top_k_past_the_vocabulary_keeps_all),
        cmocka_unit_test(top_p_keeps_the_token_that_crosses_it),
        cmocka_unit_test(top_p_is_a_share_of_what_top_k_kept),
    };

    return cmocka_run_group_tests_name("sampler", tests, NULL, NULL);
}
