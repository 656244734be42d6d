/* SPDX-License-Identifier: MIT */
/* Reads a graph from text. Each node goes through graph_add(), as any other. */
#include "compiler/text/parser.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "accel/inspect.h"

#include "compiler/ir/build.h"
#include "compiler/ir/region.h"

/* The state while one node's line is parsed. */
struct line {
    const char *where;
    struct accel_value draft;
    bool has_shape;
    /* Attributes are parsed after the type, because some depend on it. */
    const char *attrs[NODE_ATTRS];
    int64_t tensor;
    struct word root;
};

enum accel_status parser_failed_at(const struct parser *p, const char *where)
{
    return scan_error(&p->s, where, "%s", accel_last_error());
}

enum accel_status parser_define(struct parser *p, struct intern_table *names,
                                struct word name, size_t value)
{
    size_t first = value;

    TRY(intern(names, name.text, name.length, &first));
    if (first != value) {
        return scan_error(&p->s, name.text, "%.*s is defined twice",
                          WORD(name));
    }
    return ACCEL_OK;
}

enum accel_status parser_look_up(struct parser *p, struct intern_table *names,
                                 struct word name, size_t *value)
{
    *value = SIZE_MAX;
    TRY(intern(names, name.text, name.length, value));
    if (*value == SIZE_MAX) {
        return scan_error(&p->s, name.text, "%.*s is not defined", WORD(name));
    }
    return ACCEL_OK;
}

enum accel_status parser_require_pass(struct parser *p, const char *where,
                                      const struct pass *pass)
{
    if (pipeline_is_past(p->graph, pass)) {
        return ACCEL_OK;
    }
    return scan_error(&p->s, where, "this needs a line 'after %s' above it",
                      pass->name);
}

static enum accel_status parse_guard(struct parser *p)
{
    struct guard guard = { 0 };

    TRY(parse_sum(p, 0, &guard.low));
    TRY(scan_expect(&p->s, "<="));
    TRY(parse_sum(p, 0, &guard.high));
    if (dim_is_by_data(&p->graph->dims, guard.low) ||
        dim_is_by_data(&p->graph->dims, guard.high)) {
        return scan_error(
            &p->s, p->s.at,
            "a launch cannot check a size from data; use require");
    }
    TRY(scan_string(&p->s, false));
    guard.message = arena_string(&p->graph->arena, p->s.string.items);
    return guard.message ? array_push(&p->guards, &guard)
                         : ACCEL_ERROR_NO_MEMORY;
}

static enum accel_status parse_scope(struct parser *p)
{
    if (*scan_next(&p->s) != '"') {
        return accel_graph_set_scope(p->graph, NULL);
    }
    TRY(scan_string(&p->s, false));
    return accel_graph_set_scope(p->graph, p->s.string.items);
}

static enum accel_status parse_after(struct parser *p)
{
    struct word name = scan_word(&p->s, "-");
    unsigned index;

    if (pipeline_find(name.text, name.length, &index) != ACCEL_OK) {
        return parser_failed_at(p, name.text);
    }
    if (p->graph->first_pass > 0) {
        return scan_error(&p->s, name.text, "there is a line 'after' already");
    }
    p->graph->first_pass = index + 1;
    return ACCEL_OK;
}

static enum accel_status parse_node_name(struct parser *p, struct word *name)
{
    if (*scan_next(&p->s) != '%' || !is_name_char(p->s.at[1])) {
        return scan_expected(&p->s, "a value such as %3");
    }
    name->text = p->s.at++;
    name->length = 1 + scan_word(&p->s, ".").length;
    return ACCEL_OK;
}

static enum accel_status parse_inputs(struct parser *p, struct line *line)
{
    p->inputs.count = 0;
    for (bool more = *scan_next(&p->s) == '%'; more;
         more = scan_accept(&p->s, ",")) {
        struct word name = { "", 0 };
        size_t id;

        TRY(parse_node_name(p, &name));
        TRY(parser_look_up(p, &p->node_names, name, &id));
        TRY(array_push(&p->inputs, &p->graph->nodes.items[id]));
    }
    line->draft.inputs = p->inputs.items;
    line->draft.input_count = p->inputs.count;
    return ACCEL_OK;
}

static enum accel_status parse_enum(struct parser *p,
                                    const struct op_attr *attr, int64_t *value)
{
    struct word word = scan_word(&p->s, "-");
    char choices[ERROR_MESSAGE_SIZE] = "";

    for (*value = 0; attr->names[*value]; ++*value) {
        size_t used = strlen(choices);

        if (word_is(word, attr->names[*value])) {
            return ACCEL_OK;
        }
        snprintf(choices + used, sizeof(choices) - used, "%s%s",
                 used ? ", " : "", attr->names[*value]);
    }
    return scan_error(&p->s, word.text, "%s is '%.*s', not one of: %s",
                      attr->name, WORD(word), choices);
}

/* Until the type is @known, this only finds where the value ends. */
static enum accel_status parse_attr(struct parser *p, struct accel_value *draft,
                                    unsigned index, bool known)
{
    const struct op_attr *attr = &draft->op->attrs[index];
    const char *where = scan_next(&p->s);
    int64_t *value = &draft->attr[index];
    enum accel_dtype dtype;
    uint64_t bits = 0;
    unsigned count = 0;

    switch (attr->kind) {
    case ATTR_SIZE:
        return parse_sum(p, 0, value);
    case ATTR_SIZES:
        TRY(parse_sizes(p, NODE_ATTRS - index, value, &count));
        if (known && count != draft->rank) {
            return scan_error(&p->s, where, "there are %u %s for %u axes",
                              count, attr->name, draft->rank);
        }
        return ACCEL_OK;
    case ATTR_ENUM:
        return parse_enum(p, attr, value);
    case ATTR_F32:
    case ATTR_LANE:
        dtype = attr->kind == ATTR_F32  ? ACCEL_F32
                : known && draft->dtype ? dtype_lane(draft->dtype)
                                        : ACCEL_F64;
        TRY(scan_element(&p->s, dtype, &bits));
        *value = dtype_is_wide(dtype) ? bits : (uint32_t)bits;
        return ACCEL_OK;
    default:
        return scan_integer(&p->s, INT64_MIN, INT64_MAX, value);
    }
}

static enum accel_status parse_setting(struct parser *p, struct line *line,
                                       struct word name)
{
    const struct op *op = line->draft.op;

    TRY(scan_expect(&p->s, "="));
    if (word_is(name, "fused_into") && !line->root.length) {
        return parse_node_name(p, &line->root);
    }
    if (word_is(name, "tensor") && op->flags & OP_NAMED && line->tensor < 0) {
        return scan_integer(&p->s, 0, INT32_MAX, &line->tensor);
    }
    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        if (op->attrs[i].name && word_is(name, op->attrs[i].name)) {
            if (line->attrs[i]) {
                return scan_error(&p->s, name.text, "%.*s is given twice",
                                  WORD(name));
            }
            line->attrs[i] = p->s.at;
            return parse_attr(p, &line->draft, i, false);
        }
    }
    return scan_error(&p->s, name.text, "%s takes no attribute '%.*s' here",
                      op->name, WORD(name));
}

static enum accel_status parse_type(struct parser *p, struct line *line)
{
    struct accel_value *draft = &line->draft;
    struct word name = scan_word(&p->s, "");
    char text[16];

    snprintf(text, sizeof(text), "%.*s", WORD(name));

    enum accel_status status = accel_dtype_find(text, &draft->dtype);

    if (status == ACCEL_ERROR_UNSUPPORTED) {
        return parser_failed_at(p, name.text);
    }
    if (status != ACCEL_OK) {
        p->s.at = name.text;
        return scan_expected(&p->s, "an element type such as f32");
    }
    line->has_shape = *scan_next(&p->s) == '[';
    return line->has_shape
               ? parse_sizes(p, ACCEL_MAX_RANK, draft->shape, &draft->rank)
               : ACCEL_OK;
}

/* Text from before an op gained an attribute leaves it out. */
static int64_t attr_preset(const struct accel_value *draft,
                           const struct op_attr *attr)
{
    if (attr->kind == ATTR_F32) {
        return float_bits((float)attr->preset);
    }
    if (attr->kind == ATTR_AXIS && attr->preset < 0 && draft->input_count) {
        return (int64_t)attr->preset + draft->inputs[0]->rank;
    }
    return (int64_t)attr->preset;
}

static enum accel_status finish_attrs(struct parser *p, struct line *line)
{
    const struct op *op = line->draft.op;
    const char *end = p->s.at;

    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        if (op->attrs[i].optional && !line->attrs[i]) {
            line->draft.attr[i] = attr_preset(&line->draft, &op->attrs[i]);
        } else if (op->attrs[i].name && !line->attrs[i]) {
            return scan_error(&p->s, line->where, "%s needs the attribute '%s'",
                              op->name, op->attrs[i].name);
        }
        if (line->attrs[i]) {
            p->s.at = line->attrs[i];
            TRY(parse_attr(p, &line->draft, i, true));
        }
    }
    p->s.at = end;
    return ACCEL_OK;
}

static enum accel_status parse_elements(struct parser *p,
                                        enum accel_dtype dtype)
{
    TRY(scan_expect(&p->s, "["));
    p->s.in_list = true;
    while (!scan_accept(&p->s, "]")) {
        uint64_t bits = 0;

        TRY(scan_element(&p->s, dtype, &bits));
        TRY(array_append(&p->data, (const char *)&bits,
                         accel_dtype_size(dtype)));
        if (!scan_accept(&p->s, ",") && *p->s.at != ']') {
            return scan_expected(&p->s, "',' or ']'");
        }
    }
    p->s.in_list = false;
    return ACCEL_OK;
}

static enum accel_status parse_data(struct parser *p, struct accel_value *draft)
{
    TRY(scan_expect(&p->s, "="));
    if (*scan_next(&p->s) == '"' || !draft->dtype) {
        TRY(scan_string(&p->s, true));
        return array_append(&p->data, p->s.string.items, p->s.string.count);
    }
    return parse_elements(p, draft->dtype);
}

static enum accel_status parse_operands(struct parser *p, struct line *line)
{
    struct accel_value *draft = &line->draft;

    p->data.count = 0;
    if (draft->op->flags & OP_NAMED) {
        TRY(scan_string(&p->s, false));
        TRY(array_append(&p->data, p->s.string.items, p->s.string.count + 1));
    }
    TRY(parse_inputs(p, line));
    for (struct word name; (name = scan_word(&p->s, "")).length;) {
        TRY(parse_setting(p, line, name));
    }
    if (!(draft->op->flags & OP_EFFECT) && scan_accept(&p->s, ":")) {
        TRY(parse_type(p, line));
    }
    if (draft->op->flags & OP_GIVEN_SHAPE && !line->has_shape) {
        return scan_expected(&p->s,
                             "a type with a shape, such as ': f32[2, 3]'");
    }
    TRY(finish_attrs(p, line));
    if (draft->op->flags & OP_DATA) {
        TRY(parse_data(p, draft));
    }
    draft->data = p->data.count ? p->data.items : NULL;
    draft->data_size = p->data.count;
    return ACCEL_OK;
}

static enum accel_status check_type(struct parser *p, const struct line *line,
                                    const struct accel_value *said,
                                    struct accel_value *node)
{
    if (node->op->flags & OP_ANY_FLOAT_RESULT && dtype_is_float(node->dtype) &&
        dtype_is_float(said->dtype)) {
        node->dtype = said->dtype;
    }
    if (said->dtype &&
        (said->dtype != node->dtype ||
         (line->has_shape && !node_has_shape(node, said->rank, said->shape)))) {
        return scan_error(
            &p->s, line->where, "%s gives %s%s, not %s%s", node_name(node).text,
            accel_dtype_name(node->dtype), node_shape_text(node).text,
            accel_dtype_name(said->dtype),
            line->has_shape
                ? shape_text(node_dims(node), said->rank, said->shape).text
                : "");
    }
    return ACCEL_OK;
}

static enum accel_status note_tensor(struct parser *p, const struct line *line)
{
    struct tensor_number tensor = { line->tensor, line->where };

    if (tensor.number < 0) {
        tensor.number = p->tensors.count
                            ? p->tensors.items[p->tensors.count - 1].number + 1
                            : 0;
    }
    return array_push(&p->tensors, &tensor);
}

/* @label is empty for a node that has none. */
static enum accel_status parse_node(struct parser *p, struct word label,
                                    struct word name)
{
    bool unused = !label.length && word_is(name, "unused");
    struct line line = {
        .where = name.text,
        .draft.op = unused ? &op_input : op_find(name.text, name.length),
        .tensor = -1,
    };

    if (!line.draft.op) {
        p->s.at = name.text;
        return name.length ? scan_error(&p->s, name.text,
                                        "there is no op '%.*s'", WORD(name))
                           : scan_expected(&p->s, "an op");
    }
    if (!line.draft.op->infer) {
        return scan_error(&p->s, name.text,
                          "%s is a composite op; graph text holds the "
                          "primitive ones that it expands to",
                          line.draft.op->name);
    }
    if (line.draft.op == &op_loop) {
        TRY(parser_require_pass(p, name.text, &pass_slice));
    }
    TRY(parse_operands(p, &line));

    const struct accel_value said = line.draft;
    struct accel_value *node = graph_add(p->graph, &line.draft);

    if (!node) {
        return parser_failed_at(p, line.where);
    }
    TRY(check_type(p, &line, &said, node));
    if (node->op->flags & OP_NAMED) {
        TRY(note_tensor(p, &line));
    }
    if (unused) {
        p->graph->nodes.count--;
        return ACCEL_OK;
    }
    if (line.root.length) {
        TRY(array_push(&p->fusions, (&(struct fusion){ node, line.root })));
    }
    if (!label.length) {
        return ACCEL_OK;
    }

    char *copy = arena_zeroed(&p->graph->arena, label.length, 1);

    if (!copy) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    node->label = memcpy(copy, label.text + 1, label.length - 1);
    return parser_define(p, &p->node_names, label, node->id);
}

static enum accel_status renumber_tensors(struct parser *p)
{
    struct accel_graph *graph = p->graph;
    size_t count = p->tensors.count;
    struct graph_tensor *sorted =
        arena_zeroed(&p->node_names.arena, count, sizeof(*sorted));

    if (!sorted) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < count; i++) {
        const struct tensor_number *tensor = &p->tensors.items[i];

        if ((size_t)tensor->number >= count || sorted[tensor->number].name) {
            return scan_error(&p->s, tensor->where,
                              "tensor number %" PRId64
                              " is taken, or not below %zu",
                              tensor->number, count);
        }
        sorted[tensor->number] = graph->tensors.items[i];
    }
    for_each_node(node, graph) {
        if (node->op->flags & OP_NAMED) {
            node->attr[TENSOR_NUMBER] =
                p->tensors.items[node->attr[TENSOR_NUMBER]].number;
        }
    }
    graph->tensors.count = 0;
    return array_append(&graph->tensors, sorted, count);
}

/* Frees all but the scanner and the graph. */
static void parser_free(struct parser *p)
{
    intern_free(&p->node_names);
    intern_free(&p->size_names);
    free(p->sizes.items);
    free(p->guards.items);
    free(p->fusions.items);
    free(p->tensors.items);
    free(p->inputs.items);
    free(p->data.items);
}

static void skip_empty_lines(struct scanner *s)
{
    while (*scan_next(s) == '\n') {
        s->at++;
    }
}

static enum accel_status next_line(struct scanner *s)
{
    if (*scan_next(s) && *s->at != '\n') {
        return scan_expected(s, "the end of the line");
    }
    skip_empty_lines(s);
    return ACCEL_OK;
}

/* Reads "%label =", if it is there, and then a keyword or the name of an op. */
static enum accel_status parse_line_start(struct parser *p, struct word *label,
                                          struct word *name)
{
    *label = (struct word){ "", 0 };
    if (*scan_next(&p->s) == '%') {
        TRY(parse_node_name(p, label));
        TRY(scan_expect(&p->s, "="));
    }
    *name = scan_word(&p->s, "");
    return ACCEL_OK;
}

static enum accel_status parse_init_node(struct parser *p, struct word label,
                                         struct word name)
{
    const struct op *op = op_find(name.text, name.length);

    if (name.length && op != &op_output &&
        (!op || op->flags & (OP_EFFECT | OP_NAMED | OP_COLLECTIVE))) {
        return scan_error(&p->s, name.text,
                          "an init block holds only ops on constants and their "
                          "outputs, not '%.*s'",
                          WORD(name));
    }
    TRY(parse_node(p, label, name));
    if (p->graph->dims.data_count > 0) {
        return scan_error(&p->s, name.text,
                          "an init block has no sizes from data");
    }
    if (p->fusions.count > 0) {
        return scan_error(&p->s, name.text,
                          "ops in an init block are not fused");
    }
    return ACCEL_OK;
}

static enum accel_status parse_init_block(struct parser *p)
{
    for (;;) {
        struct word label, name;

        TRY(next_line(&p->s));
        if (!*p->s.at) {
            return scan_expected(&p->s, "the 'end' of the init block");
        }
        TRY(parse_line_start(p, &label, &name));
        if (!label.length && word_is(name, "end")) {
            break;
        }
        TRY(!label.length && word_is(name, "scope")
                ? parse_scope(p)
                : parse_init_node(p, label, name));
    }
    if (p->tensors.count == 0) {
        return scan_error(&p->s, p->s.at, "the init block has no output");
    }
    p->graph->scope = NULL;
    graph_analyse(p->graph);
    return renumber_tensors(p);
}

/* The block is a graph of its own, and sees no name from outside. */
static enum accel_status parse_init(struct parser *p)
{
    if (p->graph->init) {
        return scan_error(&p->s, p->s.at, "there is an init block already");
    }
    TRY(accel_graph_create(&p->graph->init));

    struct parser inner = { .s = p->s, .graph = p->graph->init };
    enum accel_status status = parse_init_block(&inner);

    p->s = inner.s;
    parser_free(&inner);
    return status;
}

static enum accel_status parse_statement(struct parser *p)
{
    static const struct {
        const char *keyword;
        enum accel_status (*parse)(struct parser *);
    } statements[] = {
        { "symbol", parse_symbol }, { "size", parse_named_size },
        { "scope", parse_scope },   { "guard", parse_guard },
        { "after", parse_after },   { "init", parse_init },
    };
    struct word label, name;

    TRY(parse_line_start(p, &label, &name));
    for (size_t i = 0; i < sizeof(statements) / sizeof(*statements); i++) {
        if (!label.length && word_is(name, statements[i].keyword)) {
            return statements[i].parse(p);
        }
    }
    return parse_node(p, label, name);
}

static enum accel_status resolve_fusions(struct parser *p)
{
    const struct accel_value *culprit = NULL;
    const char *where = p->s.at;

    if (p->fusions.count == 0) {
        return ACCEL_OK;
    }
    TRY(parser_require_pass(p, p->fusions.items[0].root.text,
                            &pass_fuse_elementwise));
    for (size_t i = 0; i < p->fusions.count; i++) {
        size_t id;

        TRY(parser_look_up(p, &p->node_names, p->fusions.items[i].root, &id));
        p->fusions.items[i].node->fused_into = p->graph->nodes.items[id];
    }
    if (graph_check_fusions(p->graph, &culprit) == ACCEL_OK) {
        return ACCEL_OK;
    }
    for (size_t i = 0; i < p->fusions.count; i++) {
        if (p->fusions.items[i].node == culprit) {
            where = p->fusions.items[i].root.text;
        }
    }
    return parser_failed_at(p, where);
}

/*
 * Guards from the text come first, as their messages name the user's own ops.
 */
static enum accel_status merge_guards(struct parser *p, bool only_listed)
{
    struct accel_graph *graph = p->graph;

    if (!only_listed) {
        TRY(array_append(&p->guards, graph->guards.items, graph->guards.count));
    }
    graph->guards.count = 0;
    return array_append(&graph->guards, p->guards.items, p->guards.count);
}

static enum accel_status parse_header(struct scanner *s, size_t size)
{
    int64_t version = 0;

    if (!strncmp(s->at, "\xff\xfe", 2) || !strncmp(s->at, "\xfe\xff", 2)) {
        return scan_error(s, s->at, "the text is UTF-16; save it as UTF-8");
    }
    if (strlen(s->at) != size) {
        return scan_error(s, s->at + strlen(s->at),
                          "text cannot hold a zero byte");
    }
    if (strncmp(s->at, "\xef\xbb\xbf", 3) == 0) {
        s->start = s->at += 3;
    }
    skip_empty_lines(s);
    TRY(scan_expect(s, TEXT_HEADER));

    const char *where = scan_next(s);

    TRY(scan_integer(s, 0, INT64_MAX, &version));
    if (version != TEXT_VERSION) {
        return scan_error(s, where,
                          "this library reads version %d, not %" PRId64,
                          TEXT_VERSION, version);
    }
    return ACCEL_OK;
}

static enum accel_status parse_all(struct parser *p, size_t size,
                                   bool only_listed_guards)
{
    TRY(accel_graph_create(&p->graph));
    p->graph->lists_requirements = only_listed_guards;
    TRY(parse_header(&p->s, size));
    for (;;) {
        TRY(next_line(&p->s));
        if (!*p->s.at) {
            break;
        }
        TRY(parse_statement(p));
    }
    if (graph_check_closed(p->graph) != ACCEL_OK) {
        return parser_failed_at(p, p->s.at);
    }
    p->graph->scope = NULL;
    graph_analyse(p->graph);
    TRY(renumber_tensors(p));
    TRY(resolve_fusions(p));
    TRY(pipeline_restore(p->graph));
    return merge_guards(p, only_listed_guards);
}

/* A zero follows the @size bytes of @text. */
static enum accel_status parse(const char *text, size_t size,
                               const char *source, bool only_listed_guards,
                               struct accel_graph **graph)
{
    struct parser p = { .s = { .source = source, .start = text, .at = text } };
    locale_t locale = newlocale(LC_ALL_MASK, "C", NULL);

    if (!locale) {
        return error_no_memory();
    }

    locale_t old_locale = uselocale(locale);
    enum accel_status status = parse_all(&p, size, only_listed_guards);

    uselocale(old_locale);
    freelocale(locale);
    parser_free(&p);
    free(p.s.string.items);
    if (status == ACCEL_OK) {
        *graph = p.graph;
    } else {
        accel_graph_destroy(p.graph);
    }
    return status;
}

enum accel_status accel_graph_from_text(const char *text, size_t size,
                                        const char *source,
                                        struct accel_graph **graph)
{
    REQUIRE(graph);
    *graph = NULL;
    REQUIRE(text);

    char *copy = size < SIZE_MAX ? malloc(size + 1) : NULL;

    if (!copy) {
        return error_no_memory();
    }
    memcpy(copy, text, size);
    copy[size] = '\0';

    enum accel_status status =
        parse(copy, size, source ? source : "text", false, graph);

    free(copy);
    return status;
}

static enum accel_status compare(const char *first, const char *second)
{
    size_t at = 0, line = 0;

    for (; first[at] == second[at]; at++) {
        if (!first[at]) {
            return ACCEL_OK;
        }
        line = first[at] == '\n' ? at + 1 : line;
    }
    return error_set(ACCEL_ERROR_INVALID, "'%.*s' is read back as '%.*s'",
                     (int)strcspn(first + line, "\n"), first + line,
                     (int)strcspn(second + line, "\n"), second + line);
}

enum accel_status graph_validate(const struct accel_graph *graph)
{
    struct accel_graph *reparsed = NULL;
    char *first, *second = NULL;

    TRY(graph_print(graph, PRINT_ALL, &first));

    /* A pass may know that a guard holds where a shape rule does not. */
    enum accel_status status =
        parse(first, strlen(first), "its text", true, &reparsed);

    if (status == ACCEL_OK) {
        status = graph_print(reparsed, PRINT_ALL, &second);
    }
    if (status == ACCEL_OK) {
        status = compare(first, second);
    }
    accel_graph_destroy(reparsed);
    free(first);
    free(second);
    return status;
}
