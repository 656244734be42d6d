/* SPDX-License-Identifier: MIT */
/*
 * Arithmetic on sizes.
 *
 * A monomial is an atom, or an EXPR_PRODUCT of its lowest atom and the rest. A
 * polynomial is a number, a monomial, or an EXPR_SUM of its lowest monomial and
 * the rest.
 */
#include "compiler/ir/dim.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"

/* Terms are sorted by monomial, and none has a zero factor. */
struct polynomial {
    int64_t constant;
    unsigned count;
    struct dim_term terms[DIM_MAX_TERMS];
};

static accel_dim too_large(void)
{
    error_set(ACCEL_ERROR_UNSUPPORTED,
              "a size passes 2^62, or has more than %d terms or a degree above "
              "%d",
              DIM_MAX_TERMS, DIM_MAX_DEGREE);
    return ACCEL_DIM_INVALID;
}

bool dim_is_valid(const struct dim_table *table, accel_dim dim)
{
    return dim_is_number(dim) || dim_index(dim) < table->entries.count;
}

struct dim_range dim_range(const struct dim_table *table, accel_dim dim)
{
    if (dim_is_number(dim)) {
        return (struct dim_range){ dim, dim };
    }
    if (!dim_is_valid(table, dim)) {
        return (struct dim_range){ -DIM_LIMIT, DIM_LIMIT };
    }
    return table->entries.items[dim_index(dim)].range;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t greatest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t clamp(int64_t value)
{
    return greatest(-DIM_LIMIT, least(value, DIM_LIMIT));
}

static int64_t clamped_product(int64_t a, int64_t b)
{
    int64_t product;

    if (__builtin_mul_overflow(a, b, &product)) {
        return (a < 0) != (b < 0) ? -DIM_LIMIT : DIM_LIMIT;
    }
    return clamp(product);
}

/* A bound that has reached @unbounded stays there. */
static int64_t clamped_sum(int64_t a, int64_t b, int64_t unbounded)
{
    int64_t sum;

    if (a == unbounded || b == unbounded) {
        return unbounded;
    }
    return __builtin_add_overflow(a, b, &sum) ? a : clamp(sum);
}

/* The range of a function that is monotonic in each argument. */
static struct dim_range corners(int64_t (*f)(int64_t, int64_t),
                                struct dim_range a, struct dim_range b)
{
    int64_t w = f(a.min, b.min), x = f(a.min, b.max);
    int64_t y = f(a.max, b.min), z = f(a.max, b.max);

    return (struct dim_range){ least(least(w, x), least(y, z)),
                               greatest(greatest(w, x), greatest(y, z)) };
}

static struct dim_range range_of(const struct dim_table *table,
                                 const struct expr *expr)
{
    struct dim_range a = dim_range(table, expr->a);
    struct dim_range b = dim_range(table, expr->b);

    switch (expr->kind) {
    case EXPR_SYMBOL:
        return table->symbols.items[expr->factor].range;
    case EXPR_ROUND:
        return (struct dim_range){ 0, DIM_LIMIT };
    case EXPR_INDEX:
        /* It must not become a constant, or its loop would be lost. */
        return (struct dim_range){ 0, greatest(a.max, 1) };
    case EXPR_DATA:
        return (struct dim_range){ 0, greatest(a.max, 0) };
    case EXPR_SUM:
        a = corners(clamped_product, a, dim_range(table, expr->factor));
        return (struct dim_range){ clamped_sum(a.min, b.min, -DIM_LIMIT),
                                   clamped_sum(a.max, b.max, DIM_LIMIT) };
    case EXPR_PRODUCT:
        return corners(clamped_product, a, b);
    case EXPR_DIV:
        return corners(floor_div, a, b);
    case EXPR_MIN:
        return corners(least, a, b);
    default:
        return corners(greatest, a, b);
    }
}

unsigned dim_varies(const struct dim_table *table, accel_dim dim)
{
    return !dim_is_number(dim) && dim_is_valid(table, dim)
               ? table->entries.items[dim_index(dim)].varies
               : 0;
}

static unsigned own_variation(const struct expr *expr)
{
    switch (expr->kind) {
    case EXPR_ROUND:
        return DIM_BY_ROUND;
    case EXPR_INDEX:
        return DIM_BY_INDEX;
    case EXPR_DATA:
        return DIM_BY_DATA;
    default:
        return 0;
    }
}

static void inherit(struct dim_entry *entry, const struct dim_table *table,
                    accel_dim operand)
{
    if (!dim_varies(table, operand)) {
        return;
    }

    const struct dim_entry *from = dim_entry(table, operand);

    entry->varies |= from->varies;
    entry->steps = least(entry->steps + from->steps, DIM_MAX_STEPS + 1);
    /* Handles are negative, and grow with their index. */
    if (from->latest_data &&
        (!entry->latest_data || from->latest_data > entry->latest_data)) {
        entry->latest_data = from->latest_data;
    }
}

static accel_dim store(struct dim_table *table, struct expr expr)
{
    if (expr.a == ACCEL_DIM_INVALID || expr.b == ACCEL_DIM_INVALID) {
        return ACCEL_DIM_INVALID;
    }

    struct dim_entry entry = {
        .expr = expr,
        .range = range_of(table, &expr),
        .varies = own_variation(&expr),
        .steps = 1,
    };
    size_t index = table->entries.count;

    inherit(&entry, table, expr.a);
    inherit(&entry, table, expr.b);
    if (expr.kind == EXPR_DATA) {
        entry.latest_data = dim_from_index(index);
    }
    if (entry.latest_data && entry.steps > DIM_MAX_STEPS) {
        error_set(ACCEL_ERROR_UNSUPPORTED,
                  "more than %d steps of a size depend on data", DIM_MAX_STEPS);
        return ACCEL_DIM_INVALID;
    }

    /* The entry goes in first, so that the index never names a missing one. */
    if (array_push(&table->entries, &entry) != ACCEL_OK) {
        return ACCEL_DIM_INVALID;
    }
    if (intern(&table->index, &expr, sizeof(expr), &index) != ACCEL_OK) {
        table->entries.count--;
        return ACCEL_DIM_INVALID;
    }
    if (index != table->entries.count - 1) {
        table->entries.count--;
    }
    return dim_from_index(index);
}

static bool add_product(int64_t *sum, int64_t a, int64_t b)
{
    int64_t product;

    return !__builtin_mul_overflow(a, b, &product) &&
           !__builtin_add_overflow(*sum, product, sum) && dim_is_number(*sum);
}

/* Adds @a * @b * @monomial, where a monomial of 1 is the constant term. */
static bool add_term(struct polynomial *p, int64_t a, int64_t b,
                     accel_dim monomial)
{
    unsigned i = 0;

    if (monomial == 1) {
        return add_product(&p->constant, a, b);
    }
    while (i < p->count && p->terms[i].monomial < monomial) {
        i++;
    }

    struct dim_term *term = &p->terms[i];

    if (i == p->count || term->monomial != monomial) {
        if (p->count == DIM_MAX_TERMS) {
            return false;
        }
        memmove(term + 1, term, (p->count++ - i) * sizeof(*term));
        *term = (struct dim_term){ 0, monomial };
    }
    if (!add_product(&term->factor, a, b)) {
        return false;
    }
    if (term->factor == 0) {
        memmove(term, term + 1, (--p->count - i) * sizeof(*term));
    }
    return true;
}

struct dim_term dim_next_term(const struct dim_table *table, accel_dim *rest)
{
    accel_dim dim = *rest;

    *rest = 0;
    if (dim_is_number(dim)) {
        return (struct dim_term){ dim, 1 };
    }

    const struct expr *expr = dim_expr(table, dim);

    if (expr->kind != EXPR_SUM) {
        return (struct dim_term){ 1, dim };
    }
    *rest = expr->b;
    return (struct dim_term){ expr->factor, expr->a };
}

static accel_dim pack(struct dim_table *table, const struct polynomial *p)
{
    accel_dim rest = p->constant;

    for (unsigned i = p->count; i-- > 0;) {
        const struct dim_term *term = &p->terms[i];

        if (term->factor == 1 && rest == 0) {
            rest = term->monomial;
        } else {
            rest = store(table, (struct expr){ EXPR_SUM, term->factor,
                                               term->monomial, rest });
        }
    }
    return rest;
}

static bool add_scaled(const struct dim_table *table, struct polynomial *p,
                       accel_dim dim, int64_t scale)
{
    while (dim != 0) {
        struct dim_term term = dim_next_term(table, &dim);

        if (!add_term(p, term.factor, scale, term.monomial)) {
            return false;
        }
    }
    return true;
}

static accel_dim combine(struct dim_table *table, accel_dim a, accel_dim b,
                         int64_t sign)
{
    struct polynomial sum;

    if (a == ACCEL_DIM_INVALID || b == ACCEL_DIM_INVALID) {
        return ACCEL_DIM_INVALID;
    }
    if (b == 0) {
        return a;
    }
    sum.constant = sum.count = 0;
    if (!add_scaled(table, &sum, a, 1) || !add_scaled(table, &sum, b, sign)) {
        return too_large();
    }
    return pack(table, &sum);
}

accel_dim dim_add(struct dim_table *table, accel_dim a, accel_dim b)
{
    return combine(table, a, b, 1);
}

accel_dim dim_sub(struct dim_table *table, accel_dim a, accel_dim b)
{
    return combine(table, a, b, -1);
}

/*
 * Inserts the atoms of @monomial in order. @atoms has room for two monomials.
 */
static void collect_atoms(const struct dim_table *table, accel_dim monomial,
                          accel_dim *atoms, unsigned *count)
{
    while (monomial != 1) {
        const struct expr *expr = dim_expr(table, monomial);
        bool product = expr->kind == EXPR_PRODUCT;
        accel_dim atom = product ? expr->a : monomial;
        unsigned i = (*count)++;

        for (; i > 0 && atoms[i - 1] > atom; i--) {
            atoms[i] = atoms[i - 1];
        }
        atoms[i] = atom;
        monomial = product ? expr->b : 1;
    }
}

static accel_dim multiply_monomials(struct dim_table *table, accel_dim a,
                                    accel_dim b)
{
    accel_dim atoms[2 * DIM_MAX_DEGREE];
    unsigned count = 0;

    if (a == 1 || b == 1) {
        return a == 1 ? b : a;
    }
    collect_atoms(table, a, atoms, &count);
    collect_atoms(table, b, atoms, &count);
    if (count > DIM_MAX_DEGREE) {
        return too_large();
    }

    accel_dim product = atoms[--count];

    while (count-- > 0) {
        product = store(
            table, (struct expr){ EXPR_PRODUCT, 0, atoms[count], product });
    }
    return product;
}

accel_dim dim_mul(struct dim_table *table, accel_dim a, accel_dim b)
{
    struct polynomial product;

    if (a == ACCEL_DIM_INVALID || b == ACCEL_DIM_INVALID) {
        return ACCEL_DIM_INVALID;
    }
    if (a == 1 || b == 1) {
        return a == 1 ? b : a;
    }
    product.constant = product.count = 0;
    while (a != 0) {
        struct dim_term x = dim_next_term(table, &a);

        for (accel_dim rest = b; rest != 0;) {
            struct dim_term y = dim_next_term(table, &rest);
            accel_dim monomial =
                multiply_monomials(table, x.monomial, y.monomial);

            if (monomial == ACCEL_DIM_INVALID) {
                return ACCEL_DIM_INVALID;
            }
            if (!add_term(&product, x.factor, y.factor, monomial)) {
                return too_large();
            }
        }
    }
    return pack(table, &product);
}

/* (b * x + c) / b is x + c / b, for a number c. */
static bool divide_terms(const struct dim_table *table, accel_dim a, int64_t b,
                         struct polynomial *quotient)
{
    quotient->constant = quotient->count = 0;
    while (a != 0) {
        struct dim_term term = dim_next_term(table, &a);

        if ((term.monomial != 1 && term.factor % b != 0) ||
            !add_term(quotient, floor_div(term.factor, b), 1, term.monomial)) {
            return false;
        }
    }
    return true;
}

accel_dim dim_div(struct dim_table *table, accel_dim a, accel_dim b)
{
    struct polynomial quotient;

    if (a == ACCEL_DIM_INVALID || b == ACCEL_DIM_INVALID) {
        return ACCEL_DIM_INVALID;
    }
    if (dim_range(table, b).min < 1) {
        error_set(ACCEL_ERROR_INVALID,
                  "cannot divide a size by %s, which may be below 1",
                  dim_text(table, b).text);
        return ACCEL_DIM_INVALID;
    }
    if (a == b) {
        return 1;
    }
    if (dim_is_number(b) && divide_terms(table, a, b, &quotient)) {
        return pack(table, &quotient);
    }
    return store(table, (struct expr){ EXPR_DIV, 0, a, b });
}

accel_dim dim_div_up(struct dim_table *table, accel_dim a, int64_t b)
{
    return dim_div(table, dim_add(table, a, b - 1), b);
}

static accel_dim divide_term(struct dim_table *table, struct dim_term a,
                             struct dim_term b)
{
    accel_dim atoms[DIM_MAX_DEGREE], cancelled[DIM_MAX_DEGREE];
    accel_dim quotient = a.factor / b.factor;
    unsigned count = 0, wanted = 0, found = 0;

    collect_atoms(table, a.monomial, atoms, &count);
    collect_atoms(table, b.monomial, cancelled, &wanted);
    for (unsigned i = 0; i < count; i++) {
        if (found < wanted && atoms[i] == cancelled[found]) {
            found++;
        } else {
            quotient = dim_mul(table, quotient, atoms[i]);
        }
    }
    return found == wanted && a.factor % b.factor == 0 ? quotient
                                                       : ACCEL_DIM_INVALID;
}

/* Finds the quotient only if the quotient or @b is a single term. */
accel_dim dim_div_exactly(struct dim_table *table, accel_dim a, accel_dim b)
{
    accel_dim sum = 0, others = b;
    struct dim_term divisor;

    if (a == ACCEL_DIM_INVALID || b == ACCEL_DIM_INVALID || b == 0) {
        return ACCEL_DIM_INVALID;
    }
    divisor = dim_next_term(table, &others);
    for (accel_dim rest = a; rest != 0;) {
        accel_dim quotient =
            divide_term(table, dim_next_term(table, &rest), divisor);

        if (others != 0 && dim_mul(table, quotient, b) == a) {
            return quotient;
        }
        sum = dim_add(table, sum, quotient);
    }
    return others == 0 || a == 0 ? sum : ACCEL_DIM_INVALID;
}

/* How many parts of a size includes() looks at. */
#define SEARCH_BUDGET 64

/* Whether @whole is @part, or a min or max of this kind that includes it. */
static bool includes(const struct dim_table *table, enum expr_kind kind,
                     accel_dim whole, accel_dim part)
{
    accel_dim parts[SEARCH_BUDGET] = { whole };

    for (unsigned i = 0, count = 1; i < count; i++) {
        if (parts[i] == part) {
            return true;
        }
        if (!dim_is_number(parts[i]) && count + 2 <= SEARCH_BUDGET &&
            dim_expr(table, parts[i])->kind == kind) {
            parts[count++] = dim_expr(table, parts[i])->a;
            parts[count++] = dim_expr(table, parts[i])->b;
        }
    }
    return false;
}

static accel_dim extreme(struct dim_table *table, enum expr_kind kind,
                         accel_dim a, accel_dim b)
{
    accel_dim difference = dim_sub(table, a, b);
    struct dim_range range = dim_range(table, difference);

    if (difference == ACCEL_DIM_INVALID) {
        return ACCEL_DIM_INVALID;
    }
    if (range.min >= 0 || range.max <= 0) {
        return (range.min >= 0) == (kind == EXPR_MAX) ? a : b;
    }
    if (includes(table, kind, a, b)) {
        return a;
    }
    if (includes(table, kind, b, a)) {
        return b;
    }
    return store(table, (struct expr){ kind, 0, least(a, b), greatest(a, b) });
}

accel_dim dim_min(struct dim_table *table, accel_dim a, accel_dim b)
{
    return extreme(table, EXPR_MIN, a, b);
}

accel_dim dim_max(struct dim_table *table, accel_dim a, accel_dim b)
{
    return extreme(table, EXPR_MAX, a, b);
}

accel_dim dim_product(struct dim_table *table, unsigned count,
                      const accel_dim *dims)
{
    accel_dim product = 1;

    for (unsigned i = 0; i < count; i++) {
        product = dim_mul(table, product, dims[i]);
    }
    return product;
}

accel_dim dim_round(struct dim_table *table)
{
    return store(table, (struct expr){ EXPR_ROUND, 0, 0, 0 });
}

accel_dim dim_repeat_index(struct dim_table *table, accel_dim count,
                           unsigned level)
{
    return store(table, (struct expr){ EXPR_INDEX, 0, count, level });
}

accel_dim dim_data(struct dim_table *table, accel_dim bound, accel_dim number)
{
    if (!dim_is_number(number) || number < 0) {
        error_set(ACCEL_ERROR_INVALID, "a size from data is numbered %s",
                  dim_text(table, number).text);
        return ACCEL_DIM_INVALID;
    }
    table->data_count = greatest(table->data_count, number + 1);
    return store(table, (struct expr){ EXPR_DATA, 0, bound, number });
}

accel_dim dim_new_data(struct dim_table *table, accel_dim bound)
{
    return dim_data(table, bound, table->data_count);
}

accel_dim dim_symbol(struct dim_table *table, const char *name,
                     struct dim_range range)
{
    struct dim_symbol symbol = { name, range };
    int64_t number = table->symbols.count;

    if (array_push(&table->symbols, &symbol) != ACCEL_OK) {
        return ACCEL_DIM_INVALID;
    }

    accel_dim dim = store(table, (struct expr){ EXPR_SYMBOL, number, 0, 0 });

    if (dim == ACCEL_DIM_INVALID) {
        table->symbols.count--;
    }
    return dim;
}

enum accel_status dim_table_copy(struct dim_table *copy,
                                 const struct dim_table *table)
{
    TRY(array_append(&copy->symbols, table->symbols.items,
                     table->symbols.count));
    copy->data_count = table->data_count;
    for (size_t i = 0; i < table->entries.count; i++) {
        if (store(copy, table->entries.items[i].expr) == ACCEL_DIM_INVALID) {
            return ACCEL_ERROR_NO_MEMORY;
        }
    }
    return ACCEL_OK;
}

enum accel_status dim_table_evaluate(const struct dim_table *table,
                                     const int64_t *symbols, int64_t *values)
{
    for (size_t i = 0; i < table->symbols.count; i++) {
        const struct dim_symbol *symbol = &table->symbols.items[i];

        TRY(symbol_check(symbol->name, symbols[i], symbol->range.min,
                         symbol->range.max));
    }
    for (size_t i = 0; i < table->entries.count; i++) {
        TRY(expr_evaluate(&table->entries.items[i].expr, symbols, values,
                          &values[i]));
    }
    return ACCEL_OK;
}

void dim_table_free(struct dim_table *table)
{
    free(table->entries.items);
    free(table->symbols.items);
    intern_free(&table->index);
}
