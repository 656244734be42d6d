/* SPDX-License-Identifier: MIT */
/* Written by `make fit`. The values are in the order of the profiles. */
#ifndef QNPU_FITTED_H
#define QNPU_FITTED_H

/* clang-format off */
#define FITTED_PACKET_NS { 2659, 2659, 869, 869 }
#define FITTED_HBM_EFFICIENCY { 822, 791, 710, 710 }
#define FITTED_MME_EFFICIENCY { 983, 783, 915, 915 }
#define FITTED_TPC_ISSUE_RATE { 2675, 2675, 851, 851 }
#define FITTED_LINK_EFFICIENCY { 1000, 1000, 873, 873 }

#endif
