/* SPDX-License-Identifier: MIT */
/* Counts what the random graphs have checked, to show that it is enough. */
#ifndef TESTS_GRAPH_RANDOM_TALLY_H
#define TESTS_GRAPH_RANDOM_TALLY_H

#include "sample.h"

enum feature {
    FEATURE_RANK_8,
    FEATURE_EMPTY,
    FEATURE_LONG_AXIS,
    FEATURE_SYMBOLIC,
    FEATURE_NOT_FINITE,
    FEATURE_TILED,
    FEATURE_COUNT
};

void tally_step(const struct step *step);
void tally_feature(enum feature feature);
/* An element of a step's result was compared with the reference. */
void tally_element(const struct tensor *y, real exact, real tolerance);
/* The device's error in such an element, and that of the CPU's library. */
void tally_error(const struct tensor *y, real device, real library);
/* An element was compared with that of the run with no pass. */
void tally_rerun(const struct tensor *x, size_t index);

void tally_print(void);
/* Fails unless most comparisons were tight. */
void tally_assert_tight(void);
/*
 * Fails unless every op, type and feature was reached, and each op's mean error
 * is within twice the library's. This takes some thousands of graphs.
 */
void tally_assert_complete(void);

#endif
