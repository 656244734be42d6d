/* SPDX-License-Identifier: MIT */
/*
 * Arithmetic on sizes. Each is kept as a polynomial in one canonical form, over
 * atoms that are symbols, quotients, minima and maxima, and each is stored
 * once. So two sizes are equal as polynomials exactly if their handles are.
 *
 * A failure sets the error message and returns ACCEL_DIM_INVALID, which
 * propagates through later operations.
 */
#ifndef LIBACCEL_COMPILER_IR_DIM_H
#define LIBACCEL_COMPILER_IR_DIM_H

#include "runtime/expr.h"
#include "util/array.h"
#include "util/intern.h"

#define DIM_MAX_TERMS 64
#define DIM_MAX_DEGREE 16
/* For a size that depends on data. */
#define DIM_MAX_STEPS 1024

/* The values that a size can take. At DIM_LIMIT, it is unbounded. */
struct dim_range {
    int64_t min, max;
};

/* The reasons why only the chip can compute a size. */
enum dim_variation {
    DIM_BY_ROUND = 1 << 0,
    DIM_BY_INDEX = 1 << 1,
    DIM_BY_DATA = 1 << 2,
};

struct dim_entry {
    struct expr expr;
    struct dim_range range;
    /* A mask of enum dim_variation. */
    unsigned varies;
    /* If it varies: the size of its tree, which bounds every recursion. */
    unsigned steps;
    /* The latest EXPR_DATA in that tree, or zero. */
    accel_dim latest_data;
    /* For an EXPR_DATA: the node that gives it its value, or NULL. */
    const struct accel_value *source;
};

struct dim_symbol {
    const char *name;
    struct dim_range range;
};

/* All zeros is an empty table. */
struct dim_table {
    ARRAY(struct dim_entry) entries;
    ARRAY(struct dim_symbol) symbols;
    struct intern_table index;
    /* The numbers of its EXPR_DATA entries are below this. */
    int64_t data_count;
};

/* The copy shares the symbols' names. */
enum accel_status dim_table_copy(struct dim_table *copy,
                                 const struct dim_table *table);
void dim_table_free(struct dim_table *table);

/* Checks that the @symbols are in range, and evaluates every entry. */
enum accel_status dim_table_evaluate(const struct dim_table *table,
                                     const int64_t *symbols, int64_t *values);

/* Whether @dim is a number or an entry of this table. */
bool dim_is_valid(const struct dim_table *table, accel_dim dim);
struct dim_range dim_range(const struct dim_table *table, accel_dim dim);

/* The entry of a symbolic size. Growing the table invalidates the pointer. */
static inline struct dim_entry *dim_entry(const struct dim_table *table,
                                          accel_dim dim)
{
    return &table->entries.items[dim_index(dim)];
}

static inline const struct expr *dim_expr(const struct dim_table *table,
                                          accel_dim dim)
{
    return &dim_entry(table, dim)->expr;
}

/* @name must outlive the table. */
accel_dim dim_symbol(struct dim_table *table, const char *name,
                     struct dim_range range);
accel_dim dim_add(struct dim_table *table, accel_dim a, accel_dim b);
accel_dim dim_sub(struct dim_table *table, accel_dim a, accel_dim b);
accel_dim dim_mul(struct dim_table *table, accel_dim a, accel_dim b);
accel_dim dim_div(struct dim_table *table, accel_dim a, accel_dim b);
accel_dim dim_div_up(struct dim_table *table, accel_dim a, int64_t b);
/*
 * Returns @a / @b as a polynomial. If there is none, it fails without a
 * message.
 */
accel_dim dim_div_exactly(struct dim_table *table, accel_dim a, accel_dim b);
accel_dim dim_min(struct dim_table *table, accel_dim a, accel_dim b);
accel_dim dim_max(struct dim_table *table, accel_dim a, accel_dim b);
accel_dim dim_product(struct dim_table *table, unsigned count,
                      const accel_dim *dims);

/* The constant term has a monomial of 1. */
struct dim_term {
    int64_t factor;
    accel_dim monomial;
};

/*
 * Removes and returns the first term of *@rest, which is 0 when none is left.
 */
struct dim_term dim_next_term(const struct dim_table *table, accel_dim *rest);

/*
 * The index of a loop's current iteration (round), from 0. Loops do not nest.
 */
accel_dim dim_round(struct dim_table *table);
/*
 * A packet with a field that depends on this index runs @count times, once for
 * each of its values. Indices of different @level are independent.
 */
accel_dim dim_repeat_index(struct dim_table *table, accel_dim count,
                           unsigned level);

/* A mask of enum dim_variation, which is zero if a launch knows the size. */
unsigned dim_varies(const struct dim_table *table, accel_dim dim);

static inline bool dim_is_per_round(const struct dim_table *table,
                                    accel_dim dim)
{
    return dim_varies(table, dim) & DIM_BY_ROUND;
}

static inline bool dim_is_by_data(const struct dim_table *table, accel_dim dim)
{
    return dim_varies(table, dim) & DIM_BY_DATA;
}

/* A size from 0 to @bound that the chip reads. @number tells it from others. */
accel_dim dim_data(struct dim_table *table, accel_dim bound, accel_dim number);
accel_dim dim_new_data(struct dim_table *table, accel_dim bound);

/* Sizes that do not depend on data, between which @dim always lies. */
accel_dim dim_lower_bound(struct dim_table *table, accel_dim dim);
accel_dim dim_upper_bound(struct dim_table *table, accel_dim dim);
/* False if that cannot be proved. */
bool dim_is_never_negative(struct dim_table *table, accel_dim dim);

/* Visits each EXPR_DATA that the value of @dim needs, perhaps repeatedly. */
typedef enum accel_status dim_visitor(void *opaque, accel_dim atom);
enum accel_status dim_visit_data(const struct dim_table *table, accel_dim dim,
                                 dim_visitor *visit, void *opaque);

/* For error messages; long text is truncated. */
struct dim_text {
    char text[96];
};

struct dim_text dim_text(const struct dim_table *table, accel_dim dim);
struct dim_text shape_text(const struct dim_table *table, unsigned rank,
                           const accel_dim *shape);

#endif
