/* SPDX-License-Identifier: MIT */
/*
 * Lets a source file choose its own instruction set, with no build flags.
 *
 * A file of kernels includes this first, and puts all else between
 * TARGET_BEGIN and TARGET_END.
 */
#ifndef QNPU_SIMD_TARGET_H
#define QNPU_SIMD_TARGET_H

/* Results must not depend on whether the build lets a * b + c be fused. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include <math.h>
#include <string.h>
#ifdef __x86_64__
#pragma GCC diagnostic push
#ifndef __clang__
/* GCC 12 warns of the undefined vectors that its own intrinsics pass. */
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include "kernels.h"

#define PRAGMA(text) _Pragma(#text)

#ifdef __clang__
#define TARGET_BEGIN(features)                                     \
    PRAGMA(clang attribute push(__attribute__((target(features))), \
                                apply_to = function))
#define TARGET_END PRAGMA(clang attribute pop)
#else
#define TARGET_BEGIN(features) \
    PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define TARGET_END PRAGMA(GCC pop_options)
#endif

#define AVX2_FEATURES "avx2,fma,f16c"
#define AVX512_FEATURES "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"
#define AVX512_VNNI_FEATURES \
    "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"
#define AVX512_BF16_FEATURES \
    "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512bf16"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

/*
 * Inlining and unrolling specialise a kernel for its constant arguments. With
 * sanitizers they would take minutes to compile, and check nothing more.
 */
/* clang-format off */
#ifdef SANITIZED
#define INLINE \
    static inline
#define UNROLL
#else
#define INLINE \
    static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL PRAGMA(clang loop unroll(full))
#else
#define UNROLL PRAGMA(GCC unroll 16)
#endif
#endif
/*
 * Hides where an address came from. GCC would otherwise keep a variable for
 * each address of an unrolled loop, far more than there are registers.
 */
#define OPAQUE(address) __asm__("" : "+r"(address))
/* The same, and loads through the address cannot be hoisted above it. */
#define OPAQUE_ANEW(address) __asm__ volatile("" : "+r"(address))

#define NOINLINE \
    static __attribute__((noinline))
/* clang-format on */

#endif
