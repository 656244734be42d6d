/* SPDX-License-Identifier: MIT */
/* The instruction-set levels, and which of them this host can run. */
#include <string.h>

#include "kernels.h"

enum {
    HAS_AVX2 = 1 << 0,
    HAS_AVX512 = 1 << 1,
    HAS_VNNI = 1 << 2,
    HAS_BF16 = 1 << 3,
};

static const QnpuSimdLevel levels[] = {
#ifdef __x86_64__
    { "avx512-bf16", HAS_AVX2 | HAS_AVX512 | HAS_VNNI | HAS_BF16,
      &qnpu_simd_avx512_f32, &qnpu_simd_avx512_bf16, &qnpu_simd_avx512_vnni,
      &qnpu_simd_avx512_uniform, &qnpu_simd_avx512_tile },
    { "avx512-vnni", HAS_AVX2 | HAS_AVX512 | HAS_VNNI, &qnpu_simd_avx512_f32,
      &qnpu_simd_avx512_f32, &qnpu_simd_avx512_vnni, &qnpu_simd_avx512_uniform,
      &qnpu_simd_avx512_tile },
    { "avx512", HAS_AVX2 | HAS_AVX512, &qnpu_simd_avx512_f32,
      &qnpu_simd_avx512_f32, &qnpu_simd_avx512_i16, &qnpu_simd_avx512_uniform,
      &qnpu_simd_avx512_tile },
    { "avx2", HAS_AVX2, &qnpu_simd_avx2_f32, &qnpu_simd_avx2_f32,
      &qnpu_simd_avx2_i16, &qnpu_simd_avx2_uniform, &qnpu_simd_avx2_tile },
#endif
    { "portable", 0, &qnpu_simd_portable_f32, &qnpu_simd_portable_f32,
      &qnpu_simd_portable_i16, &qnpu_simd_portable_uniform,
      &qnpu_simd_portable_tile },
};

#ifdef __x86_64__
#include <cpuid.h>

/* __builtin_cpu_supports() does not support F16C in clang 14. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;

    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static unsigned host_features(void)
{
    unsigned features = 0;

    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        has_f16c()) {
        features |= HAS_AVX2;
    }
    if (__builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
        features |= HAS_AVX512;
    }
    if (__builtin_cpu_supports("avx512vnni")) {
        features |= HAS_VNNI;
    }
    if (__builtin_cpu_supports("avx512bf16")) {
        features |= HAS_BF16;
    }
    return features;
}
#else
static unsigned host_features(void)
{
    return 0;
}
#endif

const QnpuSimdLevel *qnpu_simd_level(size_t index)
{
    unsigned features = host_features();

    for (size_t i = 0; i < sizeof(levels) / sizeof(levels[0]); i++) {
        if (!(levels[i].features & ~features) && index-- == 0) {
            return &levels[i];
        }
    }
    return NULL;
}

const QnpuSimdLevel *qnpu_simd_level_find(const char *name)
{
    for (size_t i = 0;; i++) {
        const QnpuSimdLevel *level = qnpu_simd_level(i);

        if (!level || strcmp(level->name, name) == 0) {
            return level;
        }
    }
}

const char *qnpu_simd_level_name(const QnpuSimdLevel *level)
{
    return level->name;
}
