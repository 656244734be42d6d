/* SPDX-License-Identifier: MIT */
/* The build() of the primitives whose kernels do not take f64. */
#ifndef LIBACCEL_COMPILER_EXPAND_ROWS_H
#define LIBACCEL_COMPILER_EXPAND_ROWS_H

#include "compiler/ir/call.h"

struct accel_value *build_softmax(struct call *call);
/* For layer_norm and rms_norm. */
struct accel_value *build_row_norm(struct call *call);

#endif
