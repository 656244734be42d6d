/* SPDX-License-Identifier: MIT */
/* Combines a chip's description with the options of a compile. */
#include <inttypes.h>
#include <string.h>

#include "compiler/passes/pass.h"
#include "util/sized_struct.h"

#define COMPILE_FLAGS \
    (ACCEL_COMPILE_NO_CACHE | ACCEL_COMPILE_LEAST_TRAFFIC | ACCEL_COMPILE_EXACT)

enum accel_status options_read(struct accel_compile_options *options,
                               const struct accel_compile_options *given)
{
    TRY(sized_struct_read(options, sizeof(*options), given,
                          "accel_compile_options"));
    if (options->flags & ~(uint64_t)COMPILE_FLAGS) {
        return error_set(ACCEL_ERROR_INVALID,
                         "compile: unknown flags in %#" PRIx64, options->flags);
    }
    return ACCEL_OK;
}

void target_init(struct target *target, const struct accel_target *chip,
                 const struct accel_compile_options *options)
{
    *target = (struct target){
        .sram_size = options->sram_size ? options->sram_size
                                        : chip->figures[QNPU_FIGURE_SRAM_SIZE],
        .exact = options->flags & ACCEL_COMPILE_EXACT,
    };
    memcpy(target->figures, chip->figures, sizeof(target->figures));
    /* Make HBM so slow that its traffic outweighs every other cost. */
    if (options->flags & ACCEL_COMPILE_LEAST_TRAFFIC) {
        target->figures[QNPU_FIGURE_HBM_RATE] = 1;
    }
}
