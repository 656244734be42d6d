/* SPDX-License-Identifier: MIT */
/* The DMA engines. They keep no state between packets. */
#ifndef QNPU_CHIP_DMA_H
#define QNPU_CHIP_DMA_H

#include "../engine/engine.h"

/* COPY and FILL */
qnpu_check_fn qnpu_copy_check;
qnpu_resume_fn qnpu_copy_resume;
qnpu_apply_split_fn qnpu_copy_apply_split;

/* GATHER and SCATTER */
qnpu_check_fn qnpu_indexed_check;
qnpu_resume_fn qnpu_indexed_resume;

#endif
