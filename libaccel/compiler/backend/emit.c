/* SPDX-License-Identifier: MIT */
/*
 * Writes the recipe's image: the packets with their patches, and the tables
 * that a launch needs.
 */
#include "compiler/backend/program.h"

#include <stdlib.h>
#include <string.h>

#include "qnpu/stream.h"

#include "compiler/ir/op.h"

struct open_loops {
    /* Word offsets: of a LOOP's body, and of the packets that it repeats. */
    struct {
        size_t body, rounds;
    } items[QNPU_LOOP_DEPTH];
    unsigned count;
};

/* A JUMP, with the word offsets of its body and of its end. */
struct jump {
    const struct task *task;
    size_t body, end;
};

struct emitter {
    struct program *program;
    struct recipe_image *image;
    const struct dim_table *dims;
    /* Maps a graph expression to its copy in the image, or to 0 if none. */
    accel_dim *image_dims;
    struct intern_table strings;
    struct intern_table guards;
    struct open_loops loops[QNPU_ENGINE_COUNT];
    /* For each label: its word offset in each queue. */
    size_t (*labels)[QNPU_ENGINE_COUNT];
    ARRAY(struct jump) jumps;
};

static enum accel_status add_string(struct emitter *emitter, const char *string,
                                    uint64_t *result)
{
    size_t size = strlen(string) + 1, offset = emitter->image->strings.count;

    TRY(intern(&emitter->strings, string, size, &offset));
    *result = offset;
    if (offset < emitter->image->strings.count) {
        return ACCEL_OK;
    }
    return array_append(&emitter->image->strings, string, size);
}

/*
 * A size as scale * variable + constant. Only the variable needs a job
 * parameter: the patch holds the scale, and the packet holds the constant.
 */
struct affine {
    int64_t scale;
    accel_dim variable;
    int64_t constant;
};

static struct affine split(const struct emitter *emitter, accel_dim dim)
{
    if (dim_is_number(dim)) {
        return (struct affine){ .constant = dim };
    }

    const struct expr *expr = dim_expr(emitter->dims, dim);

    if (expr->kind == EXPR_SUM && dim_is_number(expr->b)) {
        return (struct affine){ expr->factor, expr->a, expr->b };
    }
    return (struct affine){ 1, dim, 0 };
}

static void need(struct emitter *emitter, accel_dim dim)
{
    if (!dim_is_number(dim)) {
        emitter->image_dims[dim_index(dim)] = ACCEL_DIM_INVALID;
    }
}

static accel_dim image_dim(const struct emitter *emitter, accel_dim dim)
{
    return dim_value(dim, emitter->image_dims);
}

static void find_needed_exprs(struct emitter *emitter)
{
    const struct program *program = emitter->program;
    const struct accel_graph *graph = program->graph;

    for (size_t i = 0; i < graph->tensors.count; i++) {
        need(emitter, graph->tensors.items[i].bytes);
        for (unsigned axis = 0; axis < ACCEL_MAX_RANK; axis++) {
            need(emitter, graph->tensors.items[i].shape[axis]);
        }
    }
    for (size_t i = 0; i < graph->guards.count; i++) {
        need(emitter, graph->guards.items[i].low);
        need(emitter, graph->guards.items[i].high);
    }
    for (size_t i = 0; i < emitter->image->slots.count; i++) {
        need(emitter, emitter->image->slots.items[i]);
    }
    for (size_t t = 0; t < program->packets.count; t++) {
        const struct task *task = &program->packets.items[t];

        for (unsigned i = 0; i < task->fixup_count; i++) {
            need(emitter, split(emitter, task->fixups[i].dim).variable);
        }
    }
    for (size_t i = emitter->dims->entries.count; i-- > 0;) {
        if (emitter->image_dims[i]) {
            need(emitter, emitter->dims->entries.items[i].expr.a);
            need(emitter, emitter->dims->entries.items[i].expr.b);
        }
    }
}

static enum accel_status emit_exprs(struct emitter *emitter)
{
    struct recipe_image *image = emitter->image;

    find_needed_exprs(emitter);
    for (size_t i = 0; i < emitter->dims->entries.count; i++) {
        struct expr expr = emitter->dims->entries.items[i].expr;

        if (emitter->image_dims[i]) {
            expr.a = image_dim(emitter, expr.a);
            expr.b = image_dim(emitter, expr.b);
            emitter->image_dims[i] = dim_from_index(image->exprs.count);
            TRY(array_push(&image->exprs, &expr));
        }
    }
    for (size_t i = 0; i < image->slots.count; i++) {
        image->slots.items[i] = image_dim(emitter, image->slots.items[i]);
    }
    return ACCEL_OK;
}

static enum accel_status emit_symbols(struct emitter *emitter)
{
    for (size_t i = 0; i < emitter->dims->symbols.count; i++) {
        const struct dim_symbol *from = &emitter->dims->symbols.items[i];
        struct recipe_symbol symbol = { 0, from->range.min, from->range.max };

        TRY(add_string(emitter, from->name, &symbol.name));
        TRY(array_push(&emitter->image->symbols, &symbol));
    }
    return ACCEL_OK;
}

static enum accel_status emit_tensors(struct emitter *emitter)
{
    const struct accel_graph *graph = emitter->program->graph;
    struct recipe_image *image = emitter->image;

    for (size_t i = 0; i < graph->tensors.count; i++) {
        const struct graph_tensor *from = &graph->tensors.items[i];
        struct recipe_tensor tensor = {
            .dtype = from->dtype,
            .bytes = image_dim(emitter, from->bytes),
            .rank = from->rank,
            .dumped = from->dumped,
        };

        for (unsigned axis = 0; axis < from->rank; axis++) {
            tensor.shape[axis] = image_dim(emitter, from->shape[axis]);
        }
        TRY(add_string(emitter, from->name, &tensor.name));
        TRY(array_push(&image->tensors, &tensor));
    }
    for_each_node(node, graph) {
        if ((node->written && node_is(node, OP_INPUT)) ||
            node->op == &op_output) {
            image->tensors.items[node->attr[TENSOR_NUMBER]].written = true;
        }
    }
    return ACCEL_OK;
}

/* Every layer of a model has the same guards, so only the first is emitted. */
static enum accel_status emit_guards(struct emitter *emitter)
{
    const struct accel_graph *graph = emitter->program->graph;

    for (size_t i = 0; i < graph->guards.count; i++) {
        const struct guard *from = &graph->guards.items[i];
        struct recipe_guard guard = { 0, image_dim(emitter, from->low),
                                      image_dim(emitter, from->high) };
        size_t first = i;

        TRY(intern(&emitter->guards, &guard, sizeof(guard), &first));
        if (first == i) {
            TRY(add_string(emitter, from->message, &guard.message));
            TRY(array_push(&emitter->image->guards, &guard));
        }
    }
    return ACCEL_OK;
}

static enum accel_status append_packet(struct emitter *emitter,
                                       enum qnpu_engine engine,
                                       struct qnpu_packet header,
                                       const void *body, const void *patches)
{
    const size_t patch_words = sizeof(struct qnpu_patch) / sizeof(uint64_t);
    __auto_type packets = &emitter->image->packets[engine];

    TRY(array_append(packets, (const void *)&header, 1));
    TRY(array_append(packets, body, header.body_words));
    return array_append(packets, patches, header.patch_count * patch_words);
}

static size_t address_param(const struct emitter *emitter,
                            const struct storage *storage)
{
    switch (storage->kind) {
    case STORAGE_TENSOR:
        return recipe_tensor_param(storage->index);
    case STORAGE_TEMPORARY:
        return recipe_slot_param(emitter->image, storage->index);
    case STORAGE_LOG:
        return RECIPE_PARAM_LOG;
    default:
        return RECIPE_PARAM_CONSTANTS;
    }
}

static struct qnpu_patch param_patch(unsigned word, size_t param, int64_t scale)
{
    return (struct qnpu_patch){ word, QNPU_SOURCE_PARAM, param, scale };
}

static enum accel_status emit_packet(struct emitter *emitter,
                                     const struct task *task, uint32_t label)
{
    uint64_t body[QNPU_PACKET_MAX_BODY_WORDS];
    struct qnpu_patch patches[UINT8_MAX + 3];
    unsigned count = 0;

    memcpy(body, task->body, task->body_words * sizeof(*body));
    for (unsigned i = 0; i < task->fixup_count && count <= UINT8_MAX; i++) {
        const struct fixup *fixup = &task->fixups[i];
        const struct storage *storage = fixup->storage;
        struct affine value = split(emitter, fixup->dim);

        if (fixup->scale) {
            patches[count++] =
                (struct qnpu_patch){ fixup->word, QNPU_SOURCE_REGISTER,
                                     fixup->reg, fixup->scale };
        }
        body[fixup->word] += value.constant;
        if (value.scale) {
            size_t expr = dim_index(image_dim(emitter, value.variable));

            patches[count++] = param_patch(
                fixup->word, recipe_expr_param(emitter->image, expr),
                value.scale);
        }
        if (storage) {
            patches[count++] =
                param_patch(fixup->word, address_param(emitter, storage), 1);
            if (storage->kind == STORAGE_CONSTANT) {
                body[fixup->word] += storage->index;
            }
        }
    }
    if (count > UINT8_MAX) {
        return node_error(task->node, ACCEL_ERROR_UNSUPPORTED,
                          "its packet needs more than %d patches", UINT8_MAX);
    }

    struct qnpu_packet header = { task->opcode, count, task->body_words,
                                  label };

    return append_packet(emitter, task->engine, header, body, patches);
}

static enum accel_status emit_task(struct emitter *emitter,
                                   const struct task *task)
{
    __auto_type packets = &emitter->image->packets[task->engine];
    struct open_loops *loops = &emitter->loops[task->engine];
    size_t body = packets->count + 1;
    uint64_t label;

    if (task->role == TASK_LABEL) {
        emitter->labels[task->label][task->engine] = packets->count;
        return ACCEL_OK;
    }
    TRY(add_string(emitter,
                   task->message ? task->message : node_name(task->node).text,
                   &label));
    TRY(emit_packet(emitter, task, label));
    if (task->opcode == QNPU_OP_JUMP) {
        return array_push(&emitter->jumps,
                          (&(struct jump){ task, body, packets->count }));
    }
    if (task->opcode == QNPU_OP_LOOP) {
        loops->items[loops->count].body = body;
        loops->items[loops->count++].rounds = packets->count;
    } else if (task->opcode == QNPU_OP_END_LOOP) {
        __auto_type loop = &loops->items[--loops->count];
        __le32 length = (packets->count - loop->rounds) * sizeof(uint64_t);

        memcpy((char *)&packets->items[loop->body] +
                   offsetof(struct qnpu_loop, length),
               &length, sizeof(length));
    }
    return ACCEL_OK;
}

static void resolve_jumps(const struct emitter *emitter)
{
    for (size_t i = 0; i < emitter->jumps.count; i++) {
        const struct jump *jump = &emitter->jumps.items[i];
        enum qnpu_engine engine = jump->task->engine;
        uint64_t *body = &emitter->image->packets[engine].items[jump->body];

        body[offsetof(struct qnpu_jump, distance) / sizeof(*body)] =
            (emitter->labels[jump->task->label][engine] - jump->end) *
            sizeof(*body);
    }
}

static enum accel_status emit_all(struct emitter *emitter)
{
    struct program *program = emitter->program;

    TRY(emit_exprs(emitter));
    TRY(emit_symbols(emitter));
    TRY(emit_tensors(emitter));
    TRY(emit_guards(emitter));
    if (recipe_param_count(emitter->image) > QNPU_JOB_MAX_PARAMS) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "compile: the graph has %zu tensors, values alive at "
                         "once and varying sizes, more than the %d of one job; "
                         "split it",
                         recipe_param_count(emitter->image),
                         QNPU_JOB_MAX_PARAMS);
    }
    for (size_t i = 0; i < program->packets.count; i++) {
        TRY(emit_task(emitter, &program->packets.items[i]));
    }
    resolve_jumps(emitter);
    return ACCEL_OK;
}

enum accel_status emit(struct program *program)
{
    const struct dim_table *dims = &program->graph->dims;
    struct emitter emitter = {
        .program = program,
        .image = &program->image,
        .dims = dims,
        .image_dims = arena_zeroed(&program->arena, dims->entries.count,
                                   sizeof(accel_dim)),
        .labels = arena_zeroed(&program->arena, program->label_count + 1,
                               sizeof(*emitter.labels)),
    };
    enum accel_status status = emitter.image_dims && emitter.labels
                                   ? emit_all(&emitter)
                                   : ACCEL_ERROR_NO_MEMORY;

    free(emitter.jumps.items);
    intern_free(&emitter.strings);
    intern_free(&emitter.guards);
    return status;
}
