/* SPDX-License-Identifier: MIT */
/* The text form of graphs. */
#ifndef LIBACCEL_COMPILER_TEXT_TEXT_H
#define LIBACCEL_COMPILER_TEXT_TEXT_H

#include "compiler/ir/writer.h"

#define TEXT_HEADER "accel-ir"
#define TEXT_VERSION 1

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
/* Checks that the graph's text parses, and then prints the same again. */
enum accel_status graph_validate(const struct accel_graph *graph);

#endif
