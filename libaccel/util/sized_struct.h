/* SPDX-License-Identifier: MIT */
/* Copies the public structs that begin with struct_size. */
#ifndef LIBACCEL_UTIL_SIZED_STRUCT_H
#define LIBACCEL_UTIL_SIZED_STRUCT_H

#include "accel/base.h"

/*
 * Copies a caller's struct that begins with struct_size into @dst, extended
 * with zeros; NULL gives all zeros. Refuses fields that this version lacks.
 */
enum accel_status sized_struct_read(void *dst, size_t dst_size, const void *src,
                                    const char *type_name);

/* The reverse: fills in as much of the caller's struct as its size allows. */
enum accel_status sized_struct_write(void *dst, const void *src,
                                     size_t src_size, const char *type_name);

#endif
