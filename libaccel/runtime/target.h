/* SPDX-License-Identifier: MIT */
/* The description of a chip, which is all that the compiler knows of it. */
#ifndef LIBACCEL_RUNTIME_TARGET_H
#define LIBACCEL_RUNTIME_TARGET_H

#include "accel/target.h"
#include "qnpu/figures.h"

struct accel_target {
    uint64_t figures[QNPU_FIGURE_END];
};

#endif
