/* SPDX-License-Identifier: MIT */
/* Command buffers written from the hardware headers alone, with no library. */
#ifndef TESTS_DRIVER_PACKETS_H
#define TESTS_DRIVER_PACKETS_H

#include <stddef.h>
#include <stdint.h>

#include "qnpu/packets.h"

/* Starts as zeros. Each packet's label is its number, counted from one. */
struct packets {
    uint32_t size;
    uint32_t count;
    uint8_t bytes[2048];
};

void emit(struct packets *p, unsigned opcode, const void *body, size_t size);
void emit_store(struct packets *p, uint64_t va, uint64_t value);
/* Stores parameter @index of the job. */
void emit_store_param(struct packets *p, uint64_t va, uint32_t index);
/* Stores the iteration number of the innermost loop. */
void emit_store_round(struct packets *p, uint64_t va);
void emit_wait(struct packets *p, uint64_t object, uint64_t value);
void emit_signal(struct packets *p, uint64_t object, uint64_t value);
void emit_copy(struct packets *p, uint64_t dst, uint64_t src, uint64_t size);
/* @size is in bytes, a multiple of 4. */
void emit_fill(struct packets *p, uint64_t dst, uint32_t word, uint64_t size);
/* C = A B, for dense f32 matrices of @n by @n. */
void emit_gemm(struct packets *p, uint64_t c, uint64_t a, uint64_t b,
               uint64_t n);
/* Runs one instance of the code at @image, with one dense i32 tensor. */
void emit_launch(struct packets *p, uint64_t image, uint32_t image_size,
                 uint64_t tensor, uint64_t lanes);

/* Repeats the packets up to end_loop(), which takes what this returns. */
uint32_t begin_loop(struct packets *p, uint64_t count);
void end_loop(struct packets *p, uint32_t loop);

/* Keeps its queue busy for years. */
void emit_spin(struct packets *p);

/*
 * Keeps its queue busy for about a minute while the 64-bit word at @va is
 * GATE_SHUT, and ends within milliseconds once it is zero.
 */
#define GATE_SHUT (1 << 17)
void emit_gate(struct packets *p, uint64_t va);

/*
 * Small integers, so that sums are exact in any order. gemm_errors() counts the
 * elements of C that differ from a plain loop's.
 */
void gemm_operands(float *a, float *b, unsigned n, uint32_t seed);
unsigned gemm_errors(const float *c, const float *a, const float *b,
                     unsigned n);

#endif
