/* SPDX-License-Identifier: MIT */
/* Describes a transfer's tag, for error messages. */
#include "runtime/collective_tag.h"

#include <inttypes.h>
#include <stdio.h>

const char *const combine_names[] = { "sum", "product", "min",
                                      "max", "mean",    NULL };

struct tag_text tag_text(uint64_t tag)
{
    static const char *const names[] = {
        [COLLECTIVE_ALL_REDUCE] = "an all-reduce",
        [COLLECTIVE_REDUCE_SCATTER] = "a reduce-scatter",
        [COLLECTIVE_ALL_GATHER] = "an all-gather",
        [COLLECTIVE_ALL_TO_ALL] = "an all-to-all",
        [COLLECTIVE_BROADCAST] = "a broadcast",
        [COLLECTIVE_SEND_RECEIVE] = "a send or receive",
    };
    unsigned kind = tag & 0xf, detail = tag >> 8 & 0xffff;
    const char *dtype = accel_dtype_name(tag >> 4 & 0xf);
    uint64_t count = tag / TAG_COUNT_UNIT;
    struct tag_text result;
    char more[32] = "";

    if (kind == COLLECTIVE_BROADCAST) {
        snprintf(more, sizeof(more), " from root %u", detail);
    } else if ((kind == COLLECTIVE_ALL_REDUCE ||
                kind == COLLECTIVE_REDUCE_SCATTER) &&
               detail <= ACCEL_COMBINE_MEAN) {
        snprintf(more, sizeof(more), " (%s)", combine_names[detail]);
    }
    if (kind == COLLECTIVE_HANDSHAKE) {
        snprintf(result.text, sizeof(result.text),
                 "a mesh of %" PRIu64 " ranks (shape and wiring %04x)", count,
                 detail);
    } else if (kind == COLLECTIVE_BARRIER) {
        snprintf(result.text, sizeof(result.text), "a barrier");
    } else if (kind && kind < COLLECTIVE_END && dtype) {
        snprintf(result.text, sizeof(result.text), "%s%s of %" PRIu64 " %s",
                 names[kind], more, count, dtype);
    } else {
        snprintf(result.text, sizeof(result.text), "the tag %#" PRIx64, tag);
    }
    return result;
}
