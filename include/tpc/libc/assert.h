/* SPDX-License-Identifier: MIT */
/*
 * A failed assertion fails the job, whose message names the file and the line.
 */
#include "tpc/tpc.h"

#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) ((condition) ? (void)0 : tpc_trap(__LINE__))
#endif

#define static_assert _Static_assert
