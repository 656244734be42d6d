/* SPDX-License-Identifier: MIT */
/* The MME, the engine for matrix products and convolutions. */
#ifndef QNPU_CHIP_MME_H
#define QNPU_CHIP_MME_H

#include "../engine/engine.h"

/* What the MME keeps for one stream. */
struct qnpu_mme_state {
    /* The partial sums of a GEMM whose K is split; allocated at first use. */
    void *carry;
};

/* GEMM and QUANTIZED_GEMM */
qnpu_check_fn qnpu_gemm_check;
qnpu_resume_fn qnpu_gemm_resume;
qnpu_apply_split_fn qnpu_gemm_apply_split;

/* CONV */
qnpu_check_fn qnpu_conv_check;
qnpu_resume_fn qnpu_conv_resume;
qnpu_apply_split_fn qnpu_conv_apply_split;

#endif
