/* SPDX-License-Identifier: MIT */
/* GEMM kernels for f64, i32 and i64 on any host. */
#include "target.h"

#include "isa/portable.h"
#include "template/gemm-uniform.h"

const UniformKernels qnpu_simd_portable_uniform = UNIFORM_KERNELS;
