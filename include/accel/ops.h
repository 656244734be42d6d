/* SPDX-License-Identifier: MIT */
/*
 * Adds any op to a graph by its name, and lists the ops. docs/ops.md describes
 * each one. Failures are reported as in accel/graph.h.
 */
#ifndef ACCEL_OPS_H
#define ACCEL_OPS_H

#include "accel/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * A computation that an op takes as an attribute, such as a combiner or the
 * body of a loop. @build adds ops to @graph, and sets each of the @results. It
 * may use any earlier value of the graph. It is called only while the op is
 * being added, any number of times. A combiner must use only elementwise ops,
 * since its arguments may have any shape.
 */
struct accel_region {
    enum accel_status (*build)(void *opaque, struct accel_graph *graph,
                               struct accel_value *const *arguments,
                               size_t argument_count,
                               struct accel_value **results,
                               size_t result_count);
    void *opaque;
};

/* Which fields of a struct accel_attr hold an attribute's value. */
enum accel_attr_kind {
    ACCEL_ATTR_INTEGER = 1, /* @integer: a number, an axis or an accel_dim */
    ACCEL_ATTR_BOOL = 2,    /* @integer */
    ACCEL_ATTR_TYPE = 3,    /* @integer: an enum accel_dtype */
    ACCEL_ATTR_REAL = 4,    /* @real */
    ACCEL_ATTR_ELEMENT = 5, /* @real for a type of float, else @integer */
    ACCEL_ATTR_LIST = 6,    /* @count numbers, axes or accel_dims at @list */
    ACCEL_ATTR_WORD = 7,    /* @word: one of the op's choices, or any text */
    ACCEL_ATTR_REGION = 8,  /* @region */
    ACCEL_ATTR_REGIONS = 9, /* @count regions at @regions */
};

/* A list of these ends with one whose name is NULL. */
struct accel_attr {
    const char *name;
    int64_t integer;
    double real;
    union {
        const int64_t *list;
        const struct accel_region *regions;
    };
    size_t count;
    const char *word;
    struct accel_region region;
};

/*
 * Adds the op @name, and stores its first @result_count results. @attrs may be
 * NULL.
 */
enum accel_status accel_graph_apply(struct accel_graph *graph, const char *name,
                                    struct accel_value *const *operands,
                                    size_t operand_count,
                                    const struct accel_attr *attrs,
                                    struct accel_value **results,
                                    size_t result_count);
/*
 * Likewise, but returns the first result. For an op that has none, what it
 * returns only says whether it failed.
 */
struct accel_value *accel_graph_op(struct accel_graph *graph, const char *name,
                                   struct accel_value *const *operands,
                                   size_t operand_count,
                                   const struct accel_attr *attrs);

/* In place of a number of results: the caller says how many there are. */
#define ACCEL_OP_ANY_RESULTS (-1)

/* The strings are static. */
struct accel_op_info {
    size_t struct_size;
    const char *name;
    /* The names of its operands, such as "x, padding", and what it computes. */
    const char *operands;
    const char *summary;
    uint32_t min_operands, max_operands;
    int32_t results;
    uint32_t attr_count;
    /* It is expanded into other ops, so it does not appear in graph text. */
    bool composite;
    uint8_t reserved[7];
};

struct accel_attr_info {
    size_t struct_size;
    const char *name;
    /* The choices of a word, ending with NULL; or NULL. */
    const char *const *choices;
    /* If it is optional: its default, as a number or an index into @choices. */
    double preset;
    enum accel_attr_kind kind;
    bool optional;
    uint8_t reserved[3];
};

/* Ops are numbered from 0, in the order of their names. */
size_t accel_op_count(void);
enum accel_status accel_op_get(size_t op, struct accel_op_info *info);
enum accel_status accel_op_get_attr(size_t op, size_t attr,
                                    struct accel_attr_info *info);

#ifdef __cplusplus
}
#endif

#endif
