/* SPDX-License-Identifier: MIT */
/* GEMM kernels for f64, i32 and i64 with AVX-512. */
#include "target.h"

#ifdef __x86_64__
TARGET_BEGIN(AVX512_FEATURES)
#include "isa/avx512.h"
#include "template/gemm-uniform.h"
TARGET_END

const UniformKernels qnpu_simd_avx512_uniform = UNIFORM_KERNELS;
#endif
