/* SPDX-License-Identifier: MIT */
/* The backend's TPC kernels, which are built into it. */
#include "kernels.h"

#include "util.h"

/* The assembler finds the file in its include path. */
#define EMBED(name)                                                         \
    __asm__(".pushsection .rodata\n" #name "_start:\n"                      \
            ".incbin \"" #name ".tpc\"\n" #name "_end:\n.popsection");      \
    __attribute__((visibility("hidden"))) extern const char name##_start[], \
        name##_end[]

EMBED(unpack);
EMBED(pack);
EMBED(experts);

struct accel_kernel *kernels[KERNEL_COUNT];

enum accel_status kernels_load(void)
{
    static const char *const files[KERNEL_COUNT][2] = {
        [KERNEL_UNPACK] = { unpack_start, unpack_end },
        [KERNEL_PACK] = { pack_start, pack_end },
        [KERNEL_EXPERTS] = { experts_start, experts_end },
    };

    for (size_t i = 0; i < KERNEL_COUNT; i++) {
        TRY(accel_kernel_load_memory(files[i][0], files[i][1] - files[i][0],
                                     &kernels[i]));
    }
    return ACCEL_OK;
}
