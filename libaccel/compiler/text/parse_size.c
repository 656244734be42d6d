/* SPDX-License-Identifier: MIT */
/* Reads symbols and size expressions. */
#include "compiler/text/parser.h"

#define MAX_NESTING 64
#define MAX_ROUND_STEPS 256

/*
 * Limits the number of operations in @dim that depend on the loop iteration,
 * because the back end recurses over them.
 */
static bool is_short(const struct dim_table *dims, accel_dim dim, int *steps)
{
    if (!dim_is_per_round(dims, dim)) {
        return true;
    }

    const struct expr *expr = dim_expr(dims, dim);

    return ++*steps <= MAX_ROUND_STEPS && is_short(dims, expr->a, steps) &&
           is_short(dims, expr->b, steps);
}

static enum accel_status parse_call(struct parser *p, struct word name,
                                    unsigned depth, accel_dim *dim)
{
    static const struct {
        enum expr_kind kind;
        accel_dim (*make)(struct dim_table *, accel_dim, accel_dim);
    } functions[] = {
        { EXPR_DIV, dim_div },
        { EXPR_MIN, dim_min },
        { EXPR_MAX, dim_max },
        { EXPR_DATA, dim_data },
    };
    accel_dim a = 0, b = 0;
    int steps = 0;

    if (word_is(name, expr_function_name(EXPR_ROUND))) {
        TRY(parser_require_pass(p, name.text, &pass_slice));
        *dim = dim_round(&p->graph->dims);
        return scan_expect(&p->s, ")");
    }
    for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++) {
        if (word_is(name, expr_function_name(functions[i].kind))) {
            TRY(parse_sum(p, depth, &a));
            TRY(scan_expect(&p->s, ","));
            TRY(parse_sum(p, depth, &b));
            *dim = functions[i].make(&p->graph->dims, a, b);
            if (!is_short(&p->graph->dims, *dim, &steps)) {
                return scan_error(
                    &p->s, name.text,
                    "more than %d steps of this size depend on the round",
                    MAX_ROUND_STEPS);
            }
            return *dim == ACCEL_DIM_INVALID ? parser_failed_at(p, name.text)
                                             : scan_expect(&p->s, ")");
        }
    }
    return scan_error(&p->s, name.text, "there is no function '%.*s'",
                      WORD(name));
}

static enum accel_status parse_factor(struct parser *p, unsigned depth,
                                      accel_dim *dim)
{
    size_t index;

    if (is_digit(*scan_next(&p->s))) {
        return scan_integer(&p->s, 0, DIM_LIMIT - 1, dim);
    }

    struct word name = scan_word(&p->s, "$");

    if (scan_accept(&p->s, "(")) {
        if (name.length > 0) {
            return parse_call(p, name, depth + 1, dim);
        }
        TRY(parse_sum(p, depth + 1, dim));
        return scan_expect(&p->s, ")");
    }
    if (name.length == 0) {
        return scan_expected(&p->s, "a size");
    }
    TRY(parser_look_up(p, &p->size_names, name, &index));
    *dim = p->sizes.items[index];
    return ACCEL_OK;
}

enum accel_status parse_sum(struct parser *p, unsigned depth, accel_dim *dim)
{
    struct dim_table *dims = &p->graph->dims;
    const char *where = scan_next(&p->s);
    bool minus = scan_accept(&p->s, "-");

    if (depth > MAX_NESTING) {
        return scan_error(&p->s, where, "brackets nest more than %d deep",
                          MAX_NESTING);
    }
    *dim = 0;
    do {
        accel_dim term = minus ? -1 : 1, factor = 0;

        do {
            TRY(parse_factor(p, depth, &factor));
            term = dim_mul(dims, term, factor);
        } while (scan_accept(&p->s, "*"));
        *dim = dim_add(dims, term, *dim);
        if (*dim == ACCEL_DIM_INVALID) {
            return parser_failed_at(p, where);
        }
        minus = scan_accept(&p->s, "-");
    } while (minus || scan_accept(&p->s, "+"));
    return ACCEL_OK;
}

enum accel_status parse_sizes(struct parser *p, unsigned room, accel_dim *dims,
                              unsigned *count)
{
    TRY(scan_expect(&p->s, "["));
    for (*count = 0; !scan_accept(&p->s, "]"); ++*count) {
        if (*count > 0 && !scan_accept(&p->s, ",")) {
            return scan_expected(&p->s, "',' or ']'");
        }
        if (*count == room) {
            return scan_error(&p->s, scan_next(&p->s),
                              "there are at most %u axes", room);
        }
        TRY(parse_sum(p, 0, &dims[*count]));
    }
    return ACCEL_OK;
}

static enum accel_status parse_size_name(struct parser *p, struct word *name)
{
    if (!is_digit(*scan_next(&p->s))) {
        *name = scan_word(&p->s, "$");
    }
    return name->length ? ACCEL_OK : scan_expected(&p->s, "a name");
}

static enum accel_status define_size(struct parser *p, struct word name,
                                     accel_dim dim)
{
    TRY(parser_define(p, &p->size_names, name, p->sizes.count));
    return array_push(&p->sizes, &dim);
}

enum accel_status parse_symbol(struct parser *p)
{
    struct word name = { "", 0 };
    int64_t min = 0, max = 0;

    TRY(parse_size_name(p, &name));
    if (*scan_next(&p->s) == '"') {
        TRY(scan_string(&p->s, false));
    } else {
        p->s.string.count = 0;
        TRY(array_append(&p->s.string, name.text, name.length));
        TRY(array_append(&p->s.string, NULL, 1));
    }
    TRY(scan_integer(&p->s, 0, DIM_LIMIT - 1, &min));
    TRY(scan_expect(&p->s, ".."));
    TRY(scan_integer(&p->s, min, DIM_LIMIT - 1, &max));

    accel_dim dim = accel_graph_symbol(p->graph, p->s.string.items, min, max);

    return dim == ACCEL_DIM_INVALID ? parser_failed_at(p, name.text)
                                    : define_size(p, name, dim);
}

enum accel_status parse_named_size(struct parser *p)
{
    struct word name = { "", 0 };
    accel_dim dim = 0;

    TRY(parse_size_name(p, &name));
    TRY(scan_expect(&p->s, "="));
    TRY(parse_sum(p, 0, &dim));
    return define_size(p, name, dim);
}
