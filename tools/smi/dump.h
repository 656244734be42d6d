/* SPDX-License-Identifier: MIT */
/* Decoding the driver's devcoredump. */
#ifndef SMI_DUMP_H
#define SMI_DUMP_H

#include <stddef.h>
#include <stdio.h>

#include <jansson.h>

/* Many times the size of a dump with every stream. */
#define DUMP_MAX_SIZE (16 << 20)

struct dump_problem {
    char text[160];
};

/* Returns the dump as JSON, or NULL with the reason in @problem. */
json_t *dump_decode(const void *data, size_t size,
                    struct dump_problem *problem);

/* Prints the result of dump_decode() as readable text. */
void dump_print(FILE *out, json_t *dump);

#endif
