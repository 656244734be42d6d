/* SPDX-License-Identifier: MIT */
/*
 * Any input parses to a reply or an error, and to the same one however it is
 * split into pieces.
 */
#include <stdlib.h>
#include <string.h>

#include "../../tools/bench/serve/reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Reply whole = { 0 }, cut = { 0 };

    reply_feed(&whole, (const char *)data, size, 1);
    for (size_t i = 0; i < size; i++) {
        reply_feed(&cut, (const char *)data + i, 1, 1);
    }
    if (reply_end(&whole, 2) == (whole.error[0] != '\0') ||
        reply_end(&cut, 2) == (cut.error[0] != '\0') ||
        whole.tokens != cut.tokens || strcmp(whole.error, cut.error) != 0) {
        abort();
    }
    return 0;
}
