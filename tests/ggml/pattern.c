/* SPDX-License-Identifier: MIT */
/* How a pattern generalises over the sizes in successive graphs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "pattern.h"

#include "../support/numbers.h"

#define NUMBERS 8
#define EXAMPLES 1000

void ggml_abort(const char *file, int line, const char *format, ...)
{
    abort();
}

/* As a transformer's graph has them. */
static void draw(int64_t numbers[NUMBERS])
{
    int64_t tokens = 2 + random_below(30), keys = 256 * (1 + random_below(4));
    const int64_t all[NUMBERS] = {
        576,
        tokens,
        64 * tokens,
        keys,
        keys * tokens,
        0,
        4096 * random_below(3),
        1,
    };

    memcpy(numbers, all, sizeof(all));
}

static void it_soon_matches_all_that_it_has_seen_and_will_see(void **state)
{
    static int64_t seen[EXAMPLES][NUMBERS];

    for (int round = 0; round < 50; round++) {
        int64_t values[NUMBERS + 1];
        int widenings = 0;

        draw(seen[0]);

        Pattern pattern = pattern_exact(seen[0], NUMBERS);

        for (int i = 1; i < EXAMPLES; i++) {
            draw(seen[i]);
            if (!pattern_match(&pattern, seen[i], values)) {
                Pattern wider = pattern_widen(&pattern, seen[i]);

                pattern_free(&pattern);
                pattern = wider;
                widenings++;
            }
        }
        assert_in_range(widenings, 1, 10);
        assert_int_equal(pattern.symbols, 5);
        assert_int_equal(pattern.terms[0].symbol, SYMBOL_ONE);
        assert_int_equal(pattern.terms[1].symbol, pattern.terms[2].symbol);
        for (int i = 0; i < EXAMPLES; i++) {
            assert_true(pattern_match(&pattern, seen[i], values));
            for (int j = 0; j < NUMBERS; j++) {
                Term term = pattern.terms[j];

                assert_int_equal(term.factor * values[term.symbol], seen[i][j]);
            }
        }
        seen[0][2] += 64;
        assert_false(pattern_match(&pattern, seen[0], values));
        pattern_free(&pattern);
    }
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_soon_matches_all_that_it_has_seen_and_will_see),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
