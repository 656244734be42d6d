/* SPDX-License-Identifier: MIT */
/* A short job for each engine, whose result is checked against the CPU's. */
#ifndef SMI_SELFTEST_H
#define SMI_SELFTEST_H

#include "accel/runtime.h"

struct selftest_problem {
    char text[512];
};

/* The tests, from index 0 until NULL. Each has its engine's name. */
const char *selftest_name(unsigned test);

/* Opens the device anew, so that one test's failure cannot affect the next. */
bool selftest_run(unsigned test, unsigned device, uint64_t timeout_ns,
                  struct selftest_problem *problem);

#endif
