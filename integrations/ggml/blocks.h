/* SPDX-License-Identifier: MIT */
/*
 * ggml's quantised types in a graph. Such a tensor is a value of bytes,
 * [ne3, ne2, ne1, bytes of a row], and each @ne here counts its weights.
 */
#ifndef GGML_QNPU_BLOCKS_H
#define GGML_QNPU_BLOCKS_H

#include "kernels/abi.h"
#include "util.h"

/* NULL for a type that is not quantised, or not supported. */
const Format *format_of(enum ggml_type type);
/* Its index in formats[]. */
unsigned format_number(const Format *format);
bool format_can_pack(const Format *format);
/* How many of PART_CODES, PART_SCALES and PART_OFFSETS it has. */
unsigned format_parts(const Format *format);

enum accel_dtype part_dtype(const Format *format, Part part);
/* The part's number of elements in each block. */
int64_t part_length(const Format *format, Part part);

/*
 * The result is [ne3, ne2, ne1, the part's elements in a row]. It is faster if
 * the bytes are known to be @dense.
 */
struct accel_value *blocks_unpack(struct accel_graph *graph,
                                  const Format *format, Part part,
                                  struct accel_value *bytes,
                                  const accel_dim ne[4], bool dense);
struct accel_value *blocks_pack(struct accel_graph *graph, const Format *format,
                                struct accel_value *floats,
                                const accel_dim ne[4]);

#endif
