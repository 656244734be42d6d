/* SPDX-License-Identifier: MIT */
/*
 * Any file of records is read as far as it goes, and all outputs are written.
 */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "../../tools/prof/prof.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct accel_profile_header header = { ACCEL_PROFILE_MAGIC,
                                                 ACCEL_PROFILE_VERSION };
    /*
     * An odd-sized input supplies the header's hardware parameters. For an even
     * size they are zero.
     */
    size_t given =
        size % 2 ? offsetof(struct accel_profile_header, pid) : sizeof(header);
    char *file = allocated(malloc(given + size));
    FILE *in, *out = allocated(fopen("/dev/null", "w"));
    Recording recording = { 0 };

    memcpy(file, &header, given);
    memcpy(file + given, data, size);
    in = allocated(fmemopen(file, given + size, "r"));
    recording_add(&recording, in);
    if (recording.count) {
        json_auto_t *summary = summarise(&recording, size % 4 < 2);
        json_auto_t *comparison = compare(summary, summary);

        if (json_dumpf(comparison, out, 0)) {
            abort();
        }
        write_perfetto(out, &recording, summary);
        write_roofline(out, &recording, summary);
        write_timeline(out, &recording, summary);
    }
    recording_free(&recording);
    fclose(in);
    fclose(out);
    free(file);
    return 0;
}
