/* SPDX-License-Identifier: MIT */
/* From a sketch to a recipe: where values come from, and where they go. */
#include "translate.h"

#include <stdio.h>

#include "ops.h"

typedef struct Root {
    /* An input that spans its memory, or else its latest value. */
    Value *value;
    Value *parts[PART_VALUES];
} Root;

struct Translation {
    struct accel_graph *graph;
    const Sketch *sketch;
    Program *program;
    accel_dim *numbers;
    Tensor *tensors;
    Root *roots;
};

static const Structure *structure_of(const Tensor *tensor)
{
    const struct Translation *t = tensor->translation;

    return &t->sketch->structure[tensor - t->tensors];
}

static const char *name_of(const Tensor *tensor)
{
    const struct Translation *t = tensor->translation;
    const char *name = t->sketch->places[tensor - t->tensors].tensor->name;

    return *name ? name : "unnamed";
}

static const char *add_argument(const Tensor *root, Part part)
{
    const struct Translation *t = root->translation;

    t->program->arguments[t->program->count++] =
        (Argument){ root - t->tensors, part };
    return name_of(root);
}

/* The last size of a quantised tensor's value counts bytes. */
static Shape stored_shape(const Tensor *tensor)
{
    const Format *format = format_of(tensor->type);
    Shape shape = shape_of(tensor);

    if (format) {
        shape.dims[3] = accel_dim_mul(
            tensor->graph,
            accel_dim_div(tensor->graph, tensor->ne[0], format->weights),
            format->bytes);
    }
    return shape;
}

/* Returns its span, if it is a root. */
static accel_dim find_strides(const Tensor *tensor, accel_dim strides[4])
{
    if (structure_of(tensor)->flags & TENSOR_DENSE) {
        return dense_strides(tensor->graph, stored_shape(tensor), strides);
    }
    for (int axis = 0; axis < 4; axis++) {
        strides[axis] = tensor->ne[NUMBER_STRIDES + 3 - axis];
    }
    strides[3] = format_of(tensor->type) ? 1 : strides[3];
    return tensor->ne[NUMBER_SPAN];
}

Value *load_raw(const Tensor *tensor)
{
    const struct Translation *t = tensor->translation;
    const Structure *own = structure_of(tensor);
    const Tensor *whole = &t->tensors[own->root];
    enum accel_dtype dtype = dtype_of(tensor->type);
    Shape shape = stored_shape(tensor);
    Root *root = &t->roots[own->root];
    accel_dim strides[4];

    if (own->flags & TENSOR_EMPTY) {
        return accel_graph_constant(t->graph, dtype, 4, shape.dims, "");
    }
    if (!(structure_of(whole)->flags & TENSOR_IN_MEMORY)) {
        if (own->flags & TENSOR_WHOLE) {
            return root->value;
        }
    } else if (!root->value) {
        root->value =
            accel_graph_input(t->graph, add_argument(whole, PART_VALUES), dtype,
                              DIMS(find_strides(whole, strides)));
    }
    find_strides(tensor, strides);
    return accel_graph_view(t->graph, root->value, tensor->ne[NUMBER_OFFSET], 4,
                            shape.dims, strides);
}

static Value *part_input(const Tensor *tensor, Part part, Shape shape)
{
    enum accel_dtype dtype = part_dtype(format_of(tensor->type), part);
    const char *name = add_argument(tensor, part);
    const accel_dim *dims = shape.dims;
    Graph *g = tensor->graph;

    if (!(structure_of(tensor)->flags & TENSOR_TRANSPOSED)) {
        return accel_graph_input(g, name, dtype, 4, dims);
    }
    return accel_graph_transpose(
        g, accel_graph_input(g, name, dtype, DIMS(1, 1, dims[3], dims[2])), 2,
        3);
}

Value *load_part(const Tensor *tensor, Part part)
{
    const struct Translation *t = tensor->translation;
    const Format *format = format_of(tensor->type);
    const Structure *own = structure_of(tensor);
    Value **input = &t->roots[own->root].parts[part];
    Shape shape = shape_of(tensor);

    if (part == PART_VALUES || !(own->flags & TENSOR_REPACKED) ||
        own->flags & TENSOR_WRITTEN) {
        return blocks_unpack(t->graph, format, part, load_raw(tensor),
                             tensor->ne, own->flags & TENSOR_DENSE);
    }
    if (!*input) {
        shape.dims[3] = accel_dim_mul(
            t->graph, accel_dim_div(t->graph, tensor->ne[0], format->weights),
            part_length(format, part));
        *input = part_input(tensor, part, shape);
    }
    return *input;
}

bool directly_follows(const Tensor *node, const Tensor *source, enum ggml_op op)
{
    const Structure *own = structure_of(source);
    const Tensor *next = source + 1;

    while (next < node && next->op == GGML_OP_NONE) {
        next++;
    }
    return source->op == op && next == node &&
           source == &source->translation->tensors[own->root] &&
           !(own->flags & TENSOR_IN_MEMORY);
}

static enum accel_status compute(struct Translation *t, const Tensor *node)
{
    const Structure *own = structure_of(node);
    const Op *op = op_find(own->op);

    TRY(accel_graph_set_scope(t->graph, name_of(node)));
    if (op->stores) {
        return op->stores(node);
    }

    Value *value = reshaped(node->graph, op->compute(node), stored_shape(node));

    if (t->sketch->structure[own->root].flags & TENSOR_IN_MEMORY) {
        return accel_graph_store(t->graph, load_raw(node), value);
    }
    /* This also detaches it from any input of which it is still a view. */
    t->roots[own->root].value =
        accel_graph_cast(t->graph, value, dtype_of(node->type));
    return t->roots[own->root].value ? ACCEL_OK : ACCEL_ERROR_INVALID;
}

static void declare_numbers(struct Translation *t, const Pattern *pattern)
{
    accel_dim *symbols = allocate(pattern->symbols, sizeof(*symbols));

    /* A size that varies is at least 2, so its symbol is never zero. */
    for (size_t i = 0; i < pattern->count; i++) {
        symbols[pattern->terms[i].symbol] |=
            i % NUMBERS_PER_TENSOR < NUMBER_STRIDES;
    }
    symbols[SYMBOL_ONE] = 1;
    for (size_t i = SYMBOL_ONE + 1; i < pattern->symbols; i++) {
        char name[24];

        snprintf(name, sizeof(name), "s%zu", i);
        symbols[i] = accel_graph_symbol(t->graph, name, symbols[i], SYMBOL_MAX);
    }
    for (size_t i = 0; i < pattern->count; i++) {
        Term term = pattern->terms[i];

        t->numbers[i] =
            term.symbol == SYMBOL_ONE
                ? term.factor
                : accel_dim_mul(t->graph, symbols[term.symbol], term.factor);
    }
    free(symbols);
}

static void declare_tensor(struct Translation *t, size_t index)
{
    const Structure *own = &t->sketch->structure[index];
    Tensor *tensor = &t->tensors[index];

    *tensor = (Tensor){
        .translation = t,
        .graph = t->graph,
        .type = own->type,
        .op = own->op,
        .ne = &t->numbers[index * NUMBERS_PER_TENSOR],
        .params = own->params,
    };
    for (unsigned i = 0; own->op != GGML_OP_NONE && i < MAX_SOURCES; i++) {
        tensor->src[i] =
            own->src[i] == NO_TENSOR ? NULL : &t->tensors[own->src[i]];
    }
}

static enum accel_status build(struct Translation *t, const Pattern *pattern)
{
    declare_numbers(t, pattern);
    for (size_t i = 0; i < t->sketch->count; i++) {
        declare_tensor(t, i);
        if (t->tensors[i].op != GGML_OP_NONE) {
            TRY(compute(t, &t->tensors[i]));
        }
    }
    for (size_t i = 0; i < t->sketch->count; i++) {
        uint32_t flags = t->sketch->structure[i].flags;

        if (flags & TENSOR_RESULT && !(flags & TENSOR_IN_MEMORY)) {
            TRY(accel_graph_set_scope(t->graph, name_of(&t->tensors[i])));
            TRY(accel_graph_output(t->graph,
                                   add_argument(&t->tensors[i], PART_VALUES),
                                   t->roots[i].value));
        }
    }
    return ACCEL_OK;
}

typedef struct Source {
    const struct accel_graph *graph;
    struct accel_device *device;
} Source;

static enum accel_status compile(void *opaque, struct accel_recipe **recipe)
{
    const Source *source = opaque;

    return accel_graph_compile(source->graph, source->device, NULL, recipe);
}

/* The backends of a device share the recipe for a structure and a pattern. */
static enum accel_status find_recipe(const Sketch *sketch,
                                     const Pattern *pattern, Source source,
                                     struct accel_recipe **recipe)
{
    size_t structure_size = sketch->count * sizeof(Structure);
    size_t terms_size = pattern->count * sizeof(Term);
    char *key = allocate(structure_size + terms_size, 1);
    enum accel_status status;

    memcpy(key, sketch->structure, structure_size);
    memcpy(key + structure_size, pattern->terms, terms_size);
    status = accel_cache_get(source.device, key, structure_size + terms_size,
                             compile, &source, recipe);
    free(key);
    return status;
}

enum accel_status translate(const Sketch *sketch, const Pattern *pattern,
                            struct accel_device *device, Program *program)
{
    struct Translation t = { .sketch = sketch, .program = program };
    enum accel_status status;

    *program = (Program){ 0 };
    TRY(accel_graph_create(&t.graph));
    program->arguments =
        allocate(sketch->count * (PART_VALUES + 1), sizeof(Argument));
    t.numbers = allocate(pattern->count, sizeof(*t.numbers));
    t.tensors = allocate(sketch->count, sizeof(*t.tensors));
    t.roots = allocate(sketch->count, sizeof(*t.roots));

    status = build(&t, pattern);
    if (status == ACCEL_OK) {
        status = find_recipe(sketch, pattern, (Source){ t.graph, device },
                             &program->recipe);
    }
    if (status != ACCEL_OK) {
        program_free(program);
    }
    accel_graph_destroy(t.graph);
    free(t.numbers);
    free(t.tensors);
    free(t.roots);
    return status;
}

void program_free(Program *program)
{
    accel_recipe_destroy(program->recipe);
    free(program->arguments);
    *program = (Program){ 0 };
}
