/* SPDX-License-Identifier: MIT */
/* The text form of graphs, and what its writers share. */
#ifndef LIBACCEL_COMPILER_TEXT_TEXT_H
#define LIBACCEL_COMPILER_TEXT_TEXT_H

#include <locale.h>
#include <stdio.h>

#include "compiler/ir/ir.h"

#define TEXT_HEADER "accel-ir"
#define TEXT_VERSION 1

/* A string that is written as a file, with the C locale's numbers. */
struct writer {
    FILE *out;
    char *text;
    size_t size;
    locale_t locale, old_locale;
};

enum accel_status writer_open(struct writer *writer);
/* Hands over the string if all went well, and else returns @status. */
enum accel_status writer_close(struct writer *writer, enum accel_status status,
                               char **text);

/* Both escape whatever is not printable UTF-8. */
void write_escaped(FILE *out, const char *bytes, size_t size, bool quoted);
void write_string(FILE *out, const char *string);
/* With the fewest digits that give the same bits back. */
void write_f32(FILE *out, uint32_t bits);
/* For people: its label if it has one, its op, and the name or the scope. */
void write_node_name(FILE *out, const struct accel_value *node);

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_name_char(char c)
{
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           c == '_';
}

enum print_mode {
    PRINT_ALL,
    PRINT_WITHOUT_DATA,
};

enum accel_status graph_print(const struct accel_graph *graph,
                              enum print_mode mode, char **text);
/* That the graph's text is accepted, and gives the same text again. */
enum accel_status graph_validate(const struct accel_graph *graph);

#endif
