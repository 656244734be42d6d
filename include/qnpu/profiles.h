/* SPDX-License-Identifier: MIT */
/*
 * The chips that the device can imitate. The first is the default. A machine
 * needs their HBM sizes before any device exists, to make room for the BARs.
 */
#ifndef QNPU_PROFILES_H
#define QNPU_PROFILES_H

/* X(name, GiB of HBM) */
#define QNPU_PROFILES(X) \
	X("gaudi2", 96) \
	X("gaudi3", 128) \
	X("tpu-v4", 32) \
	X("tpu-v5e", 16)

#endif
