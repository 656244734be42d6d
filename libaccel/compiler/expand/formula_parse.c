/* SPDX-License-Identifier: MIT */
/* Parses a formula into terms. Only the library's own text comes here. */
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/expand/formula.h"

#define MAX_NAMES 48
#define NAME_CHARS "abcdefghijklmnopqrstuvwxyz_0123456789"

struct name {
    const char *text;
    size_t length;
    unsigned term;
};

/* After an error, parsing ends quickly and gives terms that are not used. */
struct parser {
    const char *at, *error;
    const struct op *extra;
    struct formula *formula;
    struct name names[MAX_NAMES];
    unsigned name_count;
};

static unsigned fail(struct parser *p)
{
    p->error = p->error ? p->error : p->at;
    p->at = "";
    return 0;
}

static bool accept(struct parser *p, const char *token)
{
    p->at += strspn(p->at, " ");
    if (strncmp(p->at, token, strlen(token)) != 0) {
        return false;
    }
    p->at += strlen(token);
    return true;
}

static void expect(struct parser *p, const char *token)
{
    if (!accept(p, token)) {
        fail(p);
    }
}

static struct name read_name(struct parser *p)
{
    p->at += strspn(p->at, " ");

    struct name name = { p->at, strspn(p->at, NAME_CHARS) };

    p->at += name.length;
    return name;
}

static bool name_is(struct name name, const char *text, size_t length)
{
    return name.length == length && !memcmp(name.text, text, length);
}

#define NAME_IS(name, text) name_is(name, text, strlen(text))

static void define(struct parser *p, struct name name, unsigned term)
{
    if (p->name_count == MAX_NAMES || !name.length) {
        fail(p);
        return;
    }
    name.term = term;
    p->names[p->name_count++] = name;
}

static unsigned add(struct parser *p, struct term term)
{
    if (p->formula->term_count == FORMULA_MAX_TERMS) {
        return fail(p);
    }
    p->formula->terms[p->formula->term_count] = term;
    return p->formula->term_count++;
}

static unsigned add_real(struct parser *p, double real)
{
    return add(p,
               (struct term){ TERM_NUMBER,
                              fabs(real) < 0x1p63 ? (int64_t)real : 0, real });
}

static unsigned add_op(struct parser *p, const char *name, unsigned count,
                       unsigned a, unsigned b, unsigned c)
{
    const struct op *op = op_find(name, strlen(name));

    return op ? add(p,
                    (struct term){ TERM_OP, .op = op, .operands = { a, b, c },
                                   .operand_count = count })
              : fail(p);
}

static unsigned parse_number(struct parser *p)
{
    char *real_end, *integer_end;
    double real = strtod(p->at, &real_end);
    uint64_t integer = strtoull(p->at, &integer_end, 0);

    p->at = real_end;
    return real_end == integer_end
               ? add(p, (struct term){ TERM_NUMBER, (int64_t)integer, real })
               : add_real(p, real);
}

static unsigned parse_expression(struct parser *p);

static unsigned parse_polynomial(struct parser *p)
{
    unsigned x = parse_expression(p);

    expect(p, ",");

    unsigned sum = parse_expression(p);

    while (accept(p, ",")) {
        unsigned product = add_op(p, "mul", 2, sum, x, 0);

        sum = add_op(p, "add", 2, product, parse_expression(p), 0);
    }
    expect(p, ")");
    return sum;
}

static unsigned parse_call(struct parser *p, struct name name)
{
    struct term term = { TERM_OP, .op = op_find(name.text, name.length) };

    if (NAME_IS(name, "poly")) {
        return parse_polynomial(p);
    }
    for (const struct op *op = p->extra; op && op->name; op++) {
        term.op = NAME_IS(name, op->name) ? op : term.op;
    }
    for (unsigned dtype = 1; accel_dtype_name(dtype); dtype++) {
        term.dtype =
            NAME_IS(name, accel_dtype_name(dtype)) ? dtype : term.dtype;
    }
    if (term.dtype || NAME_IS(name, "like")) {
        term.kind = TERM_CAST;
    } else if (!term.op) {
        return fail(p);
    }
    do {
        term.operands[term.operand_count++] = parse_expression(p);
    } while (term.operand_count < FORMULA_MAX_OPERANDS && accept(p, ","));
    expect(p, ")");
    return add(p, term);
}

static unsigned parse_name(struct parser *p)
{
    struct name name = read_name(p);

    if (accept(p, "(")) {
        return parse_call(p, name);
    }
    for (unsigned i = p->name_count; i-- > 0;) {
        if (name_is(name, p->names[i].text, p->names[i].length)) {
            return p->names[i].term;
        }
    }
    return NAME_IS(name, "inf")   ? add_real(p, INFINITY)
           : NAME_IS(name, "nan") ? add_real(p, NAN)
           : NAME_IS(name, "pi")  ? add_real(p, M_PI)
                                  : fail(p);
}

static unsigned parse_unary(struct parser *p)
{
    if (accept(p, "!")) {
        return add_op(p, "not", 1, parse_unary(p), 0, 0);
    }
    if (accept(p, "-")) {
        unsigned x = parse_unary(p);
        struct term negated = p->formula->terms[x];

        negated.integer = (int64_t)(0 - (uint64_t)negated.integer);
        negated.real = -negated.real;
        return negated.kind == TERM_NUMBER ? add(p, negated)
                                           : add_op(p, "neg", 1, x, 0, 0);
    }
    if (accept(p, "(")) {
        unsigned inner = parse_expression(p);

        expect(p, ")");
        return inner;
    }
    return *p->at >= '0' && *p->at <= '9' ? parse_number(p) : parse_name(p);
}

/* A longer token comes before any that it starts with. */
static const struct infix {
    const char *token, *op;
    unsigned precedence;
} infixes[] = {
    { "<<", "shl", 6 }, { ">>", "shr", 6 }, { "<=", "le", 5 },
    { ">=", "ge", 5 },  { "<", "lt", 5 },   { ">", "gt", 5 },
    { "==", "eq", 4 },  { "!=", "ne", 4 },  { "&", "and", 3 },
    { "^", "xor", 2 },  { "|", "or", 1 },   { "+", "add", 7 },
    { "-", "sub", 7 },  { "*", "mul", 8 },  { "/", "div", 8 },
    { "%", "rem", 8 },
};

static const struct infix *accept_infix(struct parser *p, unsigned above)
{
    const char *start = p->at;

    for (size_t i = 0; i < sizeof(infixes) / sizeof(*infixes); i++) {
        if (accept(p, infixes[i].token)) {
            p->at = infixes[i].precedence > above ? p->at : start;
            return infixes[i].precedence > above ? &infixes[i] : NULL;
        }
    }
    return NULL;
}

static unsigned combine(struct parser *p, const struct infix *infix, unsigned a,
                        unsigned b)
{
    const struct term *x = &p->formula->terms[a], *y = &p->formula->terms[b];

    if (x->kind == TERM_NUMBER && y->kind == TERM_NUMBER) {
        switch (*infix->token) {
        case '+':
            return add_real(p, x->real + y->real);
        case '-':
            return add_real(p, x->real - y->real);
        case '*':
            return add_real(p, x->real * y->real);
        case '/':
            return add_real(p, x->real / y->real);
        default:
            break;
        }
    }
    return add_op(p, infix->op, 2, a, b, 0);
}

static unsigned parse_infix(struct parser *p, unsigned above)
{
    unsigned left = parse_unary(p);

    for (const struct infix *infix; (infix = accept_infix(p, above));) {
        left = combine(p, infix, left, parse_infix(p, infix->precedence));
    }
    return left;
}

static unsigned parse_expression(struct parser *p)
{
    unsigned condition = parse_infix(p, 0);

    if (!accept(p, "?")) {
        return condition;
    }

    unsigned if_true = parse_expression(p);

    expect(p, ":");
    return add_op(p, "select", 3, condition, if_true, parse_expression(p));
}

static bool parse_definition(struct parser *p)
{
    const char *start = p->at;
    struct name name = read_name(p);

    if (accept(p, "==") || !accept(p, "=")) {
        p->at = start;
        return false;
    }
    define(p, name, parse_expression(p));
    expect(p, ";");
    return true;
}

enum accel_status formula_parse(const char *text, struct formula *formula)
{
    return formula_parse_with(text, NULL, formula);
}

enum accel_status formula_parse_with(const char *text, const struct op *extra,
                                     struct formula *formula)
{
    struct parser p = { .at = text, .extra = extra, .formula = formula };
    locale_t locale = newlocale(LC_ALL_MASK, "C", NULL);

    if (!locale) {
        return error_no_memory();
    }

    locale_t old_locale = uselocale(locale);

    formula->term_count = 0;
    do {
        struct term variable = { TERM_VARIABLE, formula->term_count };

        define(&p, read_name(&p), add(&p, variable));
    } while (accept(&p, ","));
    formula->variable_count = formula->term_count;
    expect(&p, ":");
    while (parse_definition(&p)) {
    }
    formula->result = parse_expression(&p);
    uselocale(old_locale);
    freelocale(locale);
    if (p.error || *p.at) {
        return error_set(ACCEL_ERROR_INVALID,
                         "a formula is wrong or too long at '%.64s'",
                         p.error ? p.error : p.at);
    }
    return ACCEL_OK;
}
