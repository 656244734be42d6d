/* SPDX-License-Identifier: MIT */
/* The range allocator, against a map of pages and at scale. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "../../libaccel/util/range.h"
#include "../support/numbers.h"

#define PAGE UINT64_C(4096)
#define HUGE_PAGE (512 * PAGE)
#define PAGES 2000
#define START (3 * PAGE)

/* The first run of @pages that no range owns, or PAGES. */
static size_t first_gap(struct range *const *owners, size_t pages)
{
    size_t run = 0;

    for (size_t page = 0; page < PAGES; page++) {
        run = owners[page] ? 0 : run + 1;
        if (run == pages) {
            return page + 1 - pages;
        }
    }
    return PAGES;
}

static void set_owner(struct range **owners, const struct range *range,
                      struct range *owner)
{
    for (uint64_t at = 0; at < range->size; at += PAGE) {
        owners[(range->start + at - START) / PAGE] = owner;
    }
}

static void the_lowest_gap_that_fits_is_taken(void **state)
{
    struct range_space space = { START, START + PAGES * PAGE, NULL };
    static struct range ranges[200], *owners[PAGES];
    unsigned refusals = 0;

    for (int step = 0; step < 10000; step++) {
        struct range *range = &PICK(ranges);
        size_t pages = 1 + random_below(50), probe = random_below(PAGES);
        size_t expected = first_gap(owners, pages);

        if (range->size) {
            range_free(&space, range);
            set_owner(owners, range, NULL);
            range->size = 0;
        } else if (range_alloc(&space, range, pages * PAGE)) {
            assert_int_equal(range->start, START + expected * PAGE);
            set_owner(owners, range, range);
        } else {
            assert_int_equal(expected, PAGES);
            refusals++;
        }
        assert_ptr_equal(range_find(&space, START + probe * PAGE + 5),
                         owners[probe]);
    }
    assert_int_not_equal(refusals, 0);
}

static void large_ranges_are_aligned_if_there_is_room(void **state)
{
    struct range_space space = { START, START + 3 * HUGE_PAGE, NULL };
    struct range first, second;

    assert_true(range_alloc(&space, &first, HUGE_PAGE));
    assert_int_equal(first.start, HUGE_PAGE);
    range_free(&space, &first);
    assert_true(range_alloc(&space, &first, 3 * HUGE_PAGE));
    assert_int_equal(first.start, START);
    assert_false(range_alloc(&space, &second, PAGE));
}

static unsigned depth(const struct range *node)
{
    unsigned left = node ? depth(node->left) : 0;
    unsigned right = node ? depth(node->right) : 0;

    return node ? 1 + (left > right ? left : right) : 0;
}

static void the_tree_stays_shallow_with_100000_ranges(void **state)
{
    static const uint64_t sizes[] = { PAGE, 2 * PAGE, HUGE_PAGE };
    static struct range ranges[100000];

    for (size_t kind = 0; kind < COUNT(sizes); kind++) {
        struct range_space space = { START, UINT64_C(1) << 47, NULL };

        for (size_t i = 0; i < COUNT(ranges); i++) {
            assert_true(range_alloc(&space, &ranges[i], sizes[kind]));
        }
        assert_in_range(depth(space.root), 17, 60);
        for (size_t i = 0; i < COUNT(ranges); i += 2) {
            range_free(&space, &ranges[i]);
        }
        assert_in_range(depth(space.root), 16, 60);
    }
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_gap_that_fits_is_taken),
        cmocka_unit_test(large_ranges_are_aligned_if_there_is_room),
        cmocka_unit_test(the_tree_stays_shallow_with_100000_ranges),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
