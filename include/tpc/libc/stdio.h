/* SPDX-License-Identifier: MIT */
/* A kernel's text goes to its stream's log: see accel_stream_take_log(). */
#ifndef TPC_LIBC_STDIO_H
#define TPC_LIBC_STDIO_H

/*
 * Supports d, i, u, o, x, X, c, s, p, f, e, g and %, with flags, width,
 * precision and length. Floats are accurate to 15 significant digits.
 */
__attribute__((format(printf, 1, 2))) int printf(const char *format, ...);

#endif
