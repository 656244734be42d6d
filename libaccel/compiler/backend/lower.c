/* SPDX-License-Identifier: MIT */
/* Gives each node its storage, and has each op turn its node into tasks. */
#include "compiler/backend/program.h"

#include <stdlib.h>

#include "compiler/backend/control.h"
#include "compiler/backend/tile_program.h"
#include "compiler/ir/region.h"

enum accel_status program_add_constant(struct program *program,
                                       const void *data, size_t size,
                                       size_t *offset)
{
    struct recipe_image *image = &program->image;

    *offset = recipe_align(image->constants.count);
    TRY(array_append(&image->constants, NULL,
                     *offset - image->constants.count));
    return array_append(&image->constants, data, size);
}

enum accel_status program_add_scratch(struct program *program,
                                      const struct accel_value *node,
                                      enum accel_dtype dtype,
                                      accel_dim elements,
                                      const struct accel_value **scratch)
{
    static const struct op op_scratch = { .name = "scratch" };
    struct accel_graph *graph = program->graph;
    const struct accel_value draft = {
        .graph = graph,
        .id = graph->nodes.count,
        .op = &op_scratch,
        .scope = node->scope,
        .dtype = dtype,
        .rank = 1,
        .shape = { elements },
    };
    struct accel_value *added =
        arena_copy(&graph->arena, &draft, sizeof(draft));

    *scratch = added;
    return added ? array_push(&graph->nodes, &added) : ACCEL_ERROR_NO_MEMORY;
}

struct task *program_block_end(const struct program *program,
                               struct task *first)
{
    struct task *end = first + 1;

    while (first->loop && end < program->tasks.items + program->tasks.count &&
           end->loop == first->loop) {
        end++;
    }
    return end;
}

void program_free(struct program *program)
{
    free(program->tasks.items);
    free(program->packets.items);
    free(program->statements.items);
    intern_free(&program->kernels);
    recipe_image_free(&program->image);
    arena_free(&program->arena);
}

/* A value that is a whole output is computed directly into that buffer. */
static void claim_for_output(struct program *program,
                             const struct accel_value *output)
{
    struct layout value = layout_of(output->inputs[0]);
    struct storage *storage = program_storage(program, value.base);

    if (storage->kind == STORAGE_TEMPORARY && layout_is_whole(&value)) {
        *storage = *program_storage(program, output);
    }
}

static enum accel_status assign_storage(struct program *program,
                                        const struct accel_value *node)
{
    struct storage *storage = program_storage(program, node);

    if (node->op == &op_input || node->op == &op_output) {
        storage->kind = STORAGE_TENSOR;
        storage->index = node->attr[TENSOR_NUMBER];
    }
    if (node->op == &op_output) {
        claim_for_output(program, node);
    }
    if (node->op == &op_constant) {
        storage->kind = STORAGE_CONSTANT;
        return program_add_constant(program, node->data, node->data_size,
                                    &storage->index);
    }
    if (node->op == &op_folded) {
        storage->kind = STORAGE_CONSTANT;
    }
    return ACCEL_OK;
}

/* Folded constants follow the stored ones, so all kernels must be added first.
 */
static enum accel_status place_folded(struct program *program)
{
    const struct recipe_image *image = &program->image;

    if (!image->init) {
        return ACCEL_OK;
    }

    uint64_t *offsets = arena_zeroed(
        &program->arena, image->init->tensors.count, sizeof(*offsets));

    if (!offsets) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    recipe_place_folded(image, offsets);
    for_each_node(node, program->graph) {
        if (node->op == &op_folded) {
            program_storage(program, node)->index =
                offsets[node->attr[FOLDED_OUTPUT]];
        }
    }
    return ACCEL_OK;
}

/* Generated kernels hold a scalar as an immediate; other users need memory. */
static void find_stored_scalars(const struct accel_graph *graph, bool *stored)
{
    for_each_node(node, graph) {
        for (unsigned i = 0; i < node->input_count; i++) {
            stored[node->inputs[i]->id] |= !node_is_generated(node);
        }
    }
}

enum accel_status lower(struct program *program)
{
    struct accel_graph *graph = program->graph;
    size_t count = graph->nodes.count, room = count;
    bool *stored = arena_zeroed(&program->arena, count, sizeof(*stored));

    for_each_node(node, graph) {
        room += node->op->flags & (OP_COLLECTIVE | OP_SCRATCH)
                    ? SCRATCH_PER_NODE
                    : 0;
    }
    program->storages =
        arena_zeroed(&program->arena, room, sizeof(*program->storages));
    if (!stored || !program->storages) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    TRY(graph_check_closed(graph));
    find_stored_scalars(graph, stored);
    for_each_node(node, graph) {
        TRY(assign_storage(program, node));
    }
    /* The loop appends scratch nodes as it goes. */
    for (size_t id = 0; id < count; id++) {
        const struct accel_value *node = graph->nodes.items[id];

        if (node->fused_into || (node->op == &op_scalar && !stored[node->id])) {
            continue;
        }
        if (node_is_generated(node)) {
            TRY(lower_generated(program, node));
        } else if (node->op->lower) {
            TRY(node->op->lower(program, node));
        }
    }
    control_drop_idle_engines(program);
    return place_folded(program);
}
