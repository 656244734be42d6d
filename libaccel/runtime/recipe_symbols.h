/* SPDX-License-Identifier: MIT */
/* Infers the values of a recipe's symbols from the shapes of its tensors. */
#ifndef LIBACCEL_RUNTIME_RECIPE_SYMBOLS_H
#define LIBACCEL_RUNTIME_RECIPE_SYMBOLS_H

#include "accel/tensor.h"
#include "runtime/recipe_image.h"

/*
 * Replaces each ACCEL_INFER in @symbols. Each of @tensors is NULL or has the
 * right rank. The caller must still check their shapes. @scratch has room for a
 * value of each expression.
 */
enum accel_status recipe_infer_symbols(const struct recipe_image *image,
                                       struct accel_tensor *const *tensors,
                                       int64_t *symbols, int64_t *scratch);

#endif
