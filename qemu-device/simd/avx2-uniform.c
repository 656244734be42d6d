/* SPDX-License-Identifier: MIT */
/* GEMM kernels for f64, i32 and i64 with AVX2. */
#include "target.h"

#ifdef __x86_64__
TARGET_BEGIN(AVX2_FEATURES)
#include "isa/avx2.h"
#include "template/gemm-uniform.h"
TARGET_END

const UniformKernels qnpu_simd_avx2_uniform = UNIFORM_KERNELS;
#endif
