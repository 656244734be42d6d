/* SPDX-License-Identifier: MIT */
/* Reports to the target's callback why a pass did not fuse two ops. */
#include "compiler/passes/pass.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/writer.h"

bool rewrite_remark(const struct rewrite *rewrite,
                    const struct accel_value *producer,
                    const struct accel_value *consumer, const char *format, ...)
{
    const struct target *target = rewrite->target;
    char reason[ERROR_MESSAGE_SIZE], *text;
    struct writer writer;
    va_list args;

    if (!target->remark || writer_open(&writer) != ACCEL_OK) {
        return false;
    }
    va_start(args, format);
    vsnprintf(reason, sizeof(reason), format, args);
    va_end(args);
    write_node_name(writer.out, producer);
    fputc('\0', writer.out);
    write_node_name(writer.out, consumer);
    fputc('\0', writer.out);
    write_escaped(writer.out, reason, strlen(reason), false);
    if (writer_close(&writer, ACCEL_OK, &text) == ACCEL_OK) {
        const char *second = text + strlen(text) + 1;

        target->remark(target->opaque, &(struct accel_remark){
                                           rewrite->pass->name, text, second,
                                           second + strlen(second) + 1 });
        free(text);
    }
    return false;
}

bool rewrite_can_absorb(const struct rewrite *rewrite,
                        const struct accel_value *producer,
                        const struct accel_value *consumer)
{
    if (producer->uses != 1) {
        return rewrite_remark(rewrite, producer, consumer,
                              "its result has %u uses", producer->uses);
    }
    return node_can_sink(producer, consumer) ||
           rewrite_remark(rewrite, producer, consumer,
                          "an input that it reads is written between them");
}
