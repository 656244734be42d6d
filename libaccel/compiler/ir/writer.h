/* SPDX-License-Identifier: MIT */
/* Builds text in memory, with strings and floats that read back exactly. */
#ifndef LIBACCEL_COMPILER_IR_WRITER_H
#define LIBACCEL_COMPILER_IR_WRITER_H

#include <locale.h>
#include <stdio.h>

#include "compiler/ir/ir.h"

/* A memory stream that formats numbers in the C locale. */
struct writer {
    FILE *out;
    char *text;
    size_t size;
    locale_t locale, old_locale;
};

enum accel_status writer_open(struct writer *writer);
/* On success, hands the string to the caller. Otherwise returns the error. */
enum accel_status writer_close(struct writer *writer, enum accel_status status,
                               char **text);

/* Both escape whatever is not printable UTF-8. */
void write_escaped(FILE *out, const char *bytes, size_t size, bool quoted);
void write_string(FILE *out, const char *string);
/* An element, in the shortest form that gives the same bits back. */
void write_element(FILE *out, enum accel_dtype dtype, uint64_t bits);
/* For people: its label if it has one, its op, and the name or the scope. */
void write_node_name(FILE *out, const struct accel_value *node);

#endif
