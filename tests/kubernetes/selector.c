/* SPDX-License-Identifier: MIT */
/* Kubernetes' label selectors. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../../tools/smi/selector.h"

static void expect(enum selection expected, const char *const *selectors)
{
    json_t *labels = json_pack("{s:s, s:s}", "node", "a-1", "device", "accel0");

    for (; *selectors; selectors++) {
        if (selector_apply(*selectors, labels) != expected ||
            (selector_apply(*selectors, NULL) == SELECTION_INVALID) !=
                (expected == SELECTION_INVALID)) {
            fail_msg("'%s'", *selectors);
        }
    }
    json_decref(labels);
}

#define EXPECT(expected, ...) \
    expect(expected, (const char *[]){ __VA_ARGS__, NULL })

static void labels_that_meet_every_requirement_are_selected(void **state)
{
    EXPECT(SELECTION_IN, "", " ", "node", "!zone", "node=a-1", "node == a-1",
           "node!=a", "zone!=a", "zone notin (a)", "node in(b, a-1 )",
           " node = a-1 , device notin (accel1,accel00) ");
}

static void one_requirement_that_fails_leaves_them_out(void **state)
{
    EXPECT(SELECTION_OUT, "zone", "!node", "node=a", "node=a-10",
           "node=", "zone=", "node!=a-1", "node in ()", "node notin (a-1)",
           "node=a-1,device=accel1", "device=accel1,node=a-1");
}

static void a_malformed_selector_is_invalid_for_any_labels(void **state)
{
    EXPECT(SELECTION_INVALID, ",", "node,", "=a", "!", "!node=a", "node a",
           "node in a", "node in (a", "node=a b", "node>1", "zone,(");
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_that_meet_every_requirement_are_selected),
        cmocka_unit_test(one_requirement_that_fails_leaves_them_out),
        cmocka_unit_test(a_malformed_selector_is_invalid_for_any_labels),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
