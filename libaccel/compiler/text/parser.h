/* SPDX-License-Identifier: MIT */
/* State and helpers that parse.c and parse_size.c share. */
#ifndef LIBACCEL_COMPILER_TEXT_PARSER_H
#define LIBACCEL_COMPILER_TEXT_PARSER_H

#include "compiler/passes/pipeline.h"
#include "compiler/text/scan.h"

/* A fused_into, which names a later node. */
struct fusion {
    struct accel_value *node;
    struct word root;
};

struct tensor_number {
    int64_t number;
    const char *where;
};

struct parser {
    struct scanner s;
    struct accel_graph *graph;
    /* Map node names to ids, and size names to indices in @sizes. */
    struct intern_table node_names, size_names;
    ARRAY(accel_dim) sizes;
    ARRAY(struct guard) guards;
    ARRAY(struct fusion) fusions;
    /* In the order of the text. */
    ARRAY(struct tensor_number) tensors;
    /* The operands and data of the current node. */
    ARRAY(struct accel_value *) inputs;
    ARRAY(char) data;
};

/* Adds the position @where to the library's current error message. */
enum accel_status parser_failed_at(const struct parser *p, const char *where);
enum accel_status parser_define(struct parser *p, struct intern_table *names,
                                struct word name, size_t value);
enum accel_status parser_look_up(struct parser *p, struct intern_table *names,
                                 struct word name, size_t *value);
/*
 * For syntax that only @pass produces: checks that the graph is past that pass.
 */
enum accel_status parser_require_pass(struct parser *p, const char *where,
                                      const struct pass *pass);

/* @depth counts the brackets that are open. */
enum accel_status parse_sum(struct parser *p, unsigned depth, accel_dim *dim);
enum accel_status parse_sizes(struct parser *p, unsigned room, accel_dim *dims,
                              unsigned *count);
/* These read the rest of a statement, after its keyword. */
enum accel_status parse_symbol(struct parser *p);
enum accel_status parse_named_size(struct parser *p);

#endif
