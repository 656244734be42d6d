/* SPDX-License-Identifier: MIT */
/*
 * Writes a graph as text. Polynomials are printed inline. Their atoms, other
 * than symbols, get names, which keeps the text's size linear in the graph's.
 * Terms are sorted by those names, because the table's own order depends on how
 * the graph was built.
 */
#include "compiler/text/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "accel/inspect.h"

#include "compiler/ir/layout.h"
#include "compiler/ir/op.h"

#define ELEMENTS_PER_LINE 8

struct printer {
    const struct accel_graph *graph;
    const struct dim_table *dims;
    FILE *out;
    /* What each line of a node starts with. */
    const char *indent;
    struct arena arena;
    /* For each expression: 0 if unused; for an atom, its number plus one. */
    size_t *numbers;
    /* For each symbol: whether its own name can be used in the text. */
    bool *plain;
    bool *tensor_has_node;
    int64_t next_tensor;
};

struct term {
    int64_t factor;
    unsigned degree;
    size_t atoms[DIM_MAX_DEGREE];
};

static const struct expr *expr_of(const struct printer *p, accel_dim dim)
{
    return dim_expr(p->dims, dim);
}

static bool is_kind(const struct printer *p, accel_dim dim, enum expr_kind kind)
{
    return !dim_is_number(dim) && expr_of(p, dim)->kind == kind;
}

static void mark(struct printer *p, const accel_dim *dims, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (!dim_is_number(dims[i])) {
            p->numbers[dim_index(dims[i])] = 1;
        }
    }
}

static void mark_used_sizes(struct printer *p)
{
    const struct accel_graph *graph = p->graph;

    for_each_node(node, graph) {
        mark(p, node->shape, node->rank);
        if (node->placement) {
            mark(p, &node->placement->offset, 1);
            mark(p, node->placement->stride, node->rank);
        }
        for (unsigned i = 0; i < NODE_ATTRS; i++) {
            enum attr_kind kind = node->op->attrs[i].kind;

            mark(p, &node->attr[i],
                 kind == ATTR_SIZES ? node->rank : kind == ATTR_SIZE);
        }
    }
    for (size_t i = 0; i < graph->tensors.count; i++) {
        mark(p, graph->tensors.items[i].shape, graph->tensors.items[i].rank);
    }
    for (size_t i = 0; i < graph->guards.count; i++) {
        mark(p, &graph->guards.items[i].low, 1);
        mark(p, &graph->guards.items[i].high, 1);
    }
    for (size_t i = p->dims->entries.count; i-- > 0;) {
        if (p->numbers[i]) {
            mark(p, &p->dims->entries.items[i].expr.a, 1);
            mark(p, &p->dims->entries.items[i].expr.b, 1);
        }
    }
}

static void number_atoms(struct printer *p)
{
    size_t count = p->dims->symbols.count;

    mark_used_sizes(p);
    for (size_t i = 0; i < p->dims->entries.count; i++) {
        const struct expr *expr = &p->dims->entries.items[i].expr;

        if (expr->kind == EXPR_SYMBOL) {
            p->numbers[i] = expr->factor + 1;
        } else if (expr->kind == EXPR_SUM || expr->kind == EXPR_PRODUCT) {
            p->numbers[i] = 0;
        } else if (p->numbers[i]) {
            p->numbers[i] = ++count;
        }
    }
}

static bool is_identifier(const char *name)
{
    const char *end = name;

    while (is_name_char(*end)) {
        end++;
    }
    return !*end && !is_digit(*name) && end - name <= 64;
}

static enum accel_status start(struct printer *p, struct intern_table *names)
{
    const struct dim_table *dims = &p->graph->dims;

    p->dims = dims;
    p->numbers = arena_zeroed(&p->arena, dims->entries.count, sizeof(size_t));
    p->plain = arena_zeroed(&p->arena, dims->symbols.count, sizeof(bool));
    p->tensor_has_node =
        arena_zeroed(&p->arena, p->graph->tensors.count, sizeof(bool));
    if (!p->numbers || !p->plain || !p->tensor_has_node) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    number_atoms(p);
    for (size_t i = 0; i < dims->symbols.count; i++) {
        const char *name = dims->symbols.items[i].name;
        size_t first = i;

        TRY(intern(names, name, strlen(name), &first));
        p->plain[i] = first == i && is_identifier(name);
    }
    return ACCEL_OK;
}

static enum accel_status printer_start(struct printer *p)
{
    struct intern_table names = { 0 };
    enum accel_status status = start(p, &names);

    intern_free(&names);
    return status;
}

static void print_atom(const struct printer *p, size_t number)
{
    if (number < p->dims->symbols.count && p->plain[number]) {
        fputs(p->dims->symbols.items[number].name, p->out);
    } else {
        fprintf(p->out, "$%zu", number);
    }
}

static void fill_term(const struct printer *p, struct term *term,
                      int64_t factor, accel_dim monomial)
{
    term->factor = factor;
    term->degree = 0;
    while (!dim_is_number(monomial)) {
        bool product = is_kind(p, monomial, EXPR_PRODUCT);
        accel_dim atom = product ? expr_of(p, monomial)->a : monomial;
        size_t number = p->numbers[dim_index(atom)] - 1;
        unsigned i = term->degree++;

        for (; i > 0 && term->atoms[i - 1] > number; i--) {
            term->atoms[i] = term->atoms[i - 1];
        }
        term->atoms[i] = number;
        monomial = product ? expr_of(p, monomial)->b : 1;
    }
}

static int compare_terms(const void *left, const void *right)
{
    const struct term *a = left, *b = right;

    if (a->degree != b->degree) {
        return a->degree > b->degree ? -1 : 1;
    }
    for (unsigned i = 0; i < a->degree; i++) {
        if (a->atoms[i] != b->atoms[i]) {
            return a->atoms[i] < b->atoms[i] ? -1 : 1;
        }
    }
    return (a->factor < b->factor) - (a->factor > b->factor);
}

struct polynomial {
    unsigned count;
    struct term terms[DIM_MAX_TERMS + 1];
};

static void unpack(const struct printer *p, accel_dim dim,
                   struct polynomial *sum)
{
    for (sum->count = 0; is_kind(p, dim, EXPR_SUM); dim = expr_of(p, dim)->b) {
        fill_term(p, &sum->terms[sum->count++], expr_of(p, dim)->factor,
                  expr_of(p, dim)->a);
    }
    if (dim != 0 || sum->count == 0) {
        fill_term(p, &sum->terms[sum->count++], dim_is_number(dim) ? dim : 1,
                  dim);
    }
    qsort(sum->terms, sum->count, sizeof(*sum->terms), compare_terms);
}

static void print_dim(const struct printer *p, accel_dim dim)
{
    struct polynomial sum;

    unpack(p, dim, &sum);
    for (unsigned t = 0; t < sum.count; t++) {
        const struct term *term = &sum.terms[t];
        bool shown = llabs(term->factor) != 1 || term->degree == 0;

        if (term->factor < 0) {
            fputs(t ? " - " : "-", p->out);
        } else if (t) {
            fputs(" + ", p->out);
        }
        if (shown) {
            fprintf(p->out, "%lld", llabs(term->factor));
        }
        for (unsigned i = 0; i < term->degree; i++) {
            fputs(i || shown ? "*" : "", p->out);
            print_atom(p, term->atoms[i]);
        }
    }
}

static bool comes_first(const struct printer *p, accel_dim left,
                        accel_dim right)
{
    struct polynomial a, b;

    unpack(p, left, &a);
    unpack(p, right, &b);
    for (unsigned i = 0; i < a.count && i < b.count; i++) {
        int order = compare_terms(&a.terms[i], &b.terms[i]);

        if (order != 0) {
            return order < 0;
        }
    }
    return a.count < b.count;
}

static void print_dims(const struct printer *p, const accel_dim *dims,
                       unsigned count)
{
    fputc('[', p->out);
    for (unsigned i = 0; i < count; i++) {
        fputs(i ? ", " : "", p->out);
        print_dim(p, dims[i]);
    }
    fputc(']', p->out);
}

static void print_symbols(const struct printer *p)
{
    for (size_t i = 0; i < p->dims->symbols.count; i++) {
        const struct dim_symbol *symbol = &p->dims->symbols.items[i];

        fputs("symbol ", p->out);
        print_atom(p, i);
        if (!p->plain[i]) {
            fputc(' ', p->out);
            write_string(p->out, symbol->name);
        }
        fprintf(p->out, " %" PRId64 "..%" PRId64 "\n", symbol->range.min,
                symbol->range.max);
    }
}

static void print_named_sizes(const struct printer *p)
{
    for (size_t i = 0; i < p->dims->entries.count; i++) {
        const struct expr *expr = &p->dims->entries.items[i].expr;

        if (p->numbers[i] <= p->dims->symbols.count) {
            continue;
        }

        bool swap = (expr->kind == EXPR_MIN || expr->kind == EXPR_MAX) &&
                    comes_first(p, expr->b, expr->a);

        fprintf(p->out, "size $%zu = %s(", p->numbers[i] - 1,
                expr_function_name(expr->kind));
        if (expr->kind != EXPR_ROUND) {
            print_dim(p, swap ? expr->b : expr->a);
            fputs(", ", p->out);
            print_dim(p, swap ? expr->a : expr->b);
        }
        fputs(")\n", p->out);
    }
}

static void print_attrs(const struct printer *p, const struct accel_value *node)
{
    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        const struct op_attr *attr = &node->op->attrs[i];
        int64_t value = node->attr[i];

        if (!attr->name || (attr->optional && value == (int64_t)attr->preset)) {
            continue;
        }
        fprintf(p->out, " %s=", attr->name);
        if (attr->kind == ATTR_SIZE) {
            print_dim(p, value);
        } else if (attr->kind == ATTR_SIZES) {
            print_dims(p, &node->attr[i], node->rank);
        } else if (attr->kind == ATTR_ENUM) {
            fputs(attr->names[value], p->out);
        } else if (attr->kind == ATTR_F32) {
            write_element(p->out, ACCEL_F32, value);
        } else if (attr->kind == ATTR_LANE) {
            write_element(p->out, dtype_lane(node->dtype), value);
        } else {
            fprintf(p->out, "%" PRId64, value);
        }
    }
}

static void print_type(const struct printer *p, enum accel_dtype dtype,
                       unsigned rank, const accel_dim *shape)
{
    fputs(accel_dtype_name(dtype), p->out);
    print_dims(p, shape, rank);
}

static void print_data(const struct printer *p, const struct accel_value *node)
{
    fputs(" = ", p->out);
    if (node->op != &op_constant) {
        write_escaped(p->out, node->data, node->data_size, true);
        return;
    }

    size_t size = accel_dtype_size(node->dtype), count = node->data_size / size;

    fputc('[', p->out);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = 0;

        if (count > ELEMENTS_PER_LINE && i % ELEMENTS_PER_LINE == 0) {
            fprintf(p->out, "%s\n%s    ", i ? "," : "", p->indent);
        } else if (i > 0) {
            fputs(", ", p->out);
        }
        memcpy(&bits, (const char *)node->data + i * size, size);
        write_element(p->out, node->dtype, bits);
    }
    fputc(']', p->out);
}

static void print_tensor_number(struct printer *p, int64_t number)
{
    if (number != p->next_tensor) {
        fprintf(p->out, " tensor=%" PRId64, number);
    }
    p->next_tensor = number + 1;
    p->tensor_has_node[number] = true;
}

/*
 * Only a comment: the parser reruns the layout pass, so it need not trust this.
 */
static void print_placement(const struct printer *p,
                            const struct accel_value *node)
{
    accel_dim strides[ACCEL_MAX_RANK];

    for (unsigned axis = 0; axis < node->rank; axis++) {
        strides[axis] = node->placement->stride[layout_dim(node, axis)];
    }
    fprintf(p->out, "  # lies in %%%zu offset=", node->placement->base->id);
    print_dim(p, node->placement->offset);
    fputs(" strides=", p->out);
    print_dims(p, strides, node->rank);
}

static void print_node(struct printer *p, const struct accel_value *node,
                       enum print_mode mode)
{
    bool has_value = !(node->op->flags & OP_EFFECT);

    fputs(p->indent, p->out);
    for (const struct accel_value *r = node->region; r; r = r->region) {
        fputs("  ", p->out);
    }
    if (has_value || node->op == &op_output) {
        fprintf(p->out, "%%%zu = ", node->id);
    }
    fputs(node->op->name, p->out);
    if (node->op->flags & OP_NAMED) {
        fputc(' ', p->out);
        write_string(p->out, node->data);
    }
    for (unsigned i = 0; i < node->input_count; i++) {
        fprintf(p->out, "%s %%%zu", i ? "," : "", node->inputs[i]->id);
    }
    if (node->op->flags & OP_NAMED) {
        print_tensor_number(p, node->attr[TENSOR_NUMBER]);
    }
    print_attrs(p, node);
    if (node->fused_into) {
        fprintf(p->out, " fused_into=%%%zu", node->fused_into->id);
    }
    if (has_value) {
        fputs(" : ", p->out);
        print_type(p, node->dtype, node->rank, node->shape);
    }
    if (node->op->flags & OP_DATA && mode == PRINT_ALL) {
        print_data(p, node);
    }
    if (node->placement) {
        print_placement(p, node);
    }
    fputc('\n', p->out);
}

static void print_nodes(struct printer *p, enum print_mode mode)
{
    const char *scope = NULL;

    for_each_node(node, p->graph) {
        if (scope != node->scope &&
            (!scope || !node->scope || strcmp(scope, node->scope) != 0)) {
            fprintf(p->out, "\n%sscope%s", p->indent, node->scope ? " " : "");
            if (node->scope) {
                write_string(p->out, node->scope);
            }
            fputc('\n', p->out);
        } else if (node->id == 0) {
            fputc('\n', p->out);
        }
        scope = node->scope;
        print_node(p, node, mode);
    }
    for (size_t i = 0; i < p->graph->tensors.count; i++) {
        const struct graph_tensor *tensor = &p->graph->tensors.items[i];

        if (!p->tensor_has_node[i]) {
            fputs("unused ", p->out);
            write_string(p->out, tensor->name);
            print_tensor_number(p, i);
            fputs(" : ", p->out);
            print_type(p, tensor->dtype, tensor->rank, tensor->shape);
            fputc('\n', p->out);
        }
    }
}

static enum accel_status print_init(FILE *out, const struct accel_graph *init,
                                    enum print_mode mode)
{
    struct printer p = { .graph = init, .out = out, .indent = "  " };
    enum accel_status status = printer_start(&p);

    if (status == ACCEL_OK) {
        fputs("\ninit", out);
        print_nodes(&p, mode);
        fputs("end\n", out);
    }
    arena_free(&p.arena);
    return status;
}

/* A launch checks only the first of several equal guards. */
static enum accel_status print_guards(const struct printer *p,
                                      struct intern_table *seen)
{
    for (size_t i = 0; i < p->graph->guards.count; i++) {
        const struct guard *guard = &p->graph->guards.items[i];
        const accel_dim key[] = { guard->low, guard->high };
        size_t first = i;

        TRY(intern(seen, key, sizeof(key), &first));
        if (first == i) {
            fputs(i ? "guard " : "\nguard ", p->out);
            print_dim(p, guard->low);
            fputs(" <= ", p->out);
            print_dim(p, guard->high);
            fputc(' ', p->out);
            write_string(p->out, guard->message);
            fputc('\n', p->out);
        }
    }
    return ACCEL_OK;
}

static enum accel_status print_all(struct printer *p, enum print_mode mode,
                                   struct intern_table *guards)
{
    const struct accel_graph *graph = p->graph;

    TRY(printer_start(p));
    fprintf(p->out, TEXT_HEADER " %d\n", TEXT_VERSION);
    if (graph->first_pass > 0) {
        fprintf(p->out, "after %s\n", accel_pass_name(graph->first_pass - 1));
    }
    print_symbols(p);
    print_named_sizes(p);
    if (graph->init) {
        TRY(print_init(p->out, graph->init, mode));
    }
    print_nodes(p, mode);
    return print_guards(p, guards);
}

enum accel_status graph_print(const struct accel_graph *graph,
                              enum print_mode mode, char **text)
{
    struct intern_table guards = { 0 };
    struct writer writer;

    TRY(writer_open(&writer));

    struct printer p = { .graph = graph, .out = writer.out, .indent = "" };
    enum accel_status status = print_all(&p, mode, &guards);

    intern_free(&guards);
    arena_free(&p.arena);
    return writer_close(&writer, status, text);
}

enum accel_status accel_graph_to_text(const struct accel_graph *graph,
                                      char **text)
{
    REQUIRE(text);
    *text = NULL;
    REQUIRE(graph);
    return graph_print(graph, PRINT_ALL, text);
}

/* The node's name, attributes and type, each ended by a zero. */
static enum accel_status describe(struct printer *p,
                                  const struct accel_value *node, char **text)
{
    const char *name = node->op->flags & OP_NAMED ? node->data : node->scope;
    struct writer writer;

    TRY(writer_open(&writer));
    p->out = writer.out;
    if (name) {
        write_string(p->out, name);
    }
    fputc('\0', p->out);
    print_attrs(p, node);
    fputc('\0', p->out);
    if (node->dtype) {
        print_type(p, node->dtype, node->rank, node->shape);
    }
    return writer_close(&writer, ACCEL_OK, text);
}

static enum accel_status
visit_nodes(struct printer *p,
            void (*visit)(void *, const struct accel_node_info *), void *opaque)
{
    TRY(printer_start(p));
    for_each_node(node, p->graph) {
        size_t *inputs =
            arena_zeroed(&p->arena, node->input_count, sizeof(*inputs));
        char *name;

        if (!inputs) {
            return ACCEL_ERROR_NO_MEMORY;
        }
        for (unsigned i = 0; i < node->input_count; i++) {
            inputs[i] = node->inputs[i]->id;
        }
        TRY(describe(p, node, &name));

        const char *attributes = name + strlen(name) + 1;

        visit(opaque,
              &(struct accel_node_info){
                  .number = node->id,
                  .op = node->op->name,
                  .name = name,
                  .attributes = attributes + (*attributes == ' '),
                  .type = attributes + strlen(attributes) + 1,
                  .inputs = inputs,
                  .input_count = node->input_count,
                  .kernel = node->fused_into ? node->fused_into->id : node->id,
              });
        free(name);
    }
    return ACCEL_OK;
}

enum accel_status
accel_graph_visit(const struct accel_graph *graph,
                  void (*visit)(void *, const struct accel_node_info *),
                  void *opaque)
{
    REQUIRE(graph);
    REQUIRE(visit);

    struct printer p = { .graph = graph };
    enum accel_status status = visit_nodes(&p, visit, opaque);

    arena_free(&p.arena);
    return status;
}
