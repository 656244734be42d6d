/* SPDX-License-Identifier: MIT */
/* The library's kernels, as the build embeds them. Each starts at offset 0. */
#ifndef LIBACCEL_KERNELS_IMAGES_H
#define LIBACCEL_KERNELS_IMAGES_H

#include <stddef.h>

struct kernel_image {
    const unsigned char *data;
    size_t size;
};

extern const struct kernel_image kernel_attention;
extern const struct kernel_image kernel_combine;
extern const struct kernel_image kernel_compact;
extern const struct kernel_image kernel_embedding_bag;
extern const struct kernel_image kernel_indexed;
extern const struct kernel_image kernel_grouped_matmul;
extern const struct kernel_image kernel_norm;
extern const struct kernel_image kernel_pool;
extern const struct kernel_image kernel_random;
extern const struct kernel_image kernel_resample;
extern const struct kernel_image kernel_rope;
extern const struct kernel_image kernel_scan;
extern const struct kernel_image kernel_search;
extern const struct kernel_image kernel_softmax;
extern const struct kernel_image kernel_sort;
extern const struct kernel_image kernel_reverse;
extern const struct kernel_image kernel_top_k;

#endif
