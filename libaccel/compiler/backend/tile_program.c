/* SPDX-License-Identifier: MIT */
/* Turns a group of nodes into steps, and those into a launch. */
#include "compiler/backend/tile_program.h"

#include <stdlib.h>

#include "compiler/backend/assemble.h"
#include "compiler/backend/packet.h"
#include "compiler/ir/op.h"

static unsigned add_step(struct tile_program *tiles, struct tile_step step)
{
    tiles->steps[tiles->step_count] = step;
    return tiles->step_count++;
}

unsigned tile_integer(struct tile_program *tiles, uint32_t bits)
{
    return add_step(tiles,
                    (struct tile_step){ .kind = STEP_IMMEDIATE, .code = bits });
}

unsigned tile_float(struct tile_program *tiles, float value)
{
    return tile_integer(tiles, float_bits(value));
}

unsigned tile_row_length(struct tile_program *tiles)
{
    return add_step(tiles, (struct tile_step){ .kind = STEP_LENGTH });
}

unsigned tile_unary(struct tile_program *tiles, enum qnpu_tile_unary op,
                    unsigned a)
{
    return add_step(tiles, (struct tile_step){ STEP_UNARY, op, 1, { a } });
}

unsigned tile_binary(struct tile_program *tiles, enum qnpu_tile_binary op,
                     unsigned a, unsigned b)
{
    return add_step(tiles, (struct tile_step){ STEP_BINARY, op, 2, { a, b } });
}

unsigned tile_ternary(struct tile_program *tiles, enum qnpu_tile_ternary op,
                      unsigned a, unsigned b, unsigned c)
{
    return add_step(tiles,
                    (struct tile_step){ STEP_TERNARY, op, 3, { a, b, c } });
}

unsigned tile_reduce(struct tile_program *tiles, enum qnpu_tile_reduce op,
                     unsigned a)
{
    tiles->reduces = true;
    return add_step(tiles, (struct tile_step){ STEP_REDUCE, op, 1, { a } });
}

unsigned tile_convert(struct tile_program *tiles, unsigned a,
                      enum accel_dtype from, enum accel_dtype to)
{
    if (dtype_is_float(from) == dtype_is_float(to)) {
        return a;
    }
    return tile_unary(
        tiles, dtype_is_float(to) ? QNPU_UNARY_TO_FLOAT : QNPU_UNARY_TO_INT, a);
}

static unsigned tile_load(struct tile_program *tiles, struct layout layout)
{
    tiles->tensors[tiles->tensor_count] = layout;
    return add_step(tiles, (struct tile_step){ .kind = STEP_LOAD,
                                               .code = tiles->tensor_count++ });
}

bool tile_program_holds_rows(unsigned tiles, int64_t length)
{
    return length <= tile_lanes_for(tiles + TILE_TEMPORARIES_PER_NODE);
}

static void start(struct tile_program *tiles, struct layout result)
{
    tiles->step_count = 0;
    tiles->tensors[0] = result;
    tiles->tensor_count = 1;
    tiles->reduces = tiles->result_per_row = false;
}

static enum accel_status launch(struct program *program,
                                const struct accel_value *node,
                                struct tile_program *tiles)
{
    struct dim_table *dims = &program->graph->dims;
    const accel_dim *domain = tiles->tensors[0].size;
    struct tile_code code;
    struct packet packet;

    if (!tiles->reduces) {
        layouts_sort(tiles->tensors, tiles->tensor_count);
    }
    layouts_collapse(tiles->tensors, tiles->tensor_count, tiles->reduces);
    TRY(tile_assemble(tiles, dim_range(dims, domain[0]).max, &code));

    struct kernel_image kernel = { (const unsigned char *)code.words.items,
                                   code.words.count * sizeof(uint32_t) };
    struct qnpu_launch *body =
        packet_begin_launch(&packet, program, node, &kernel);

    free(code.words.items);
    if (!tiles->reduces) {
        packet_set(&packet, &body->grid[0],
                   dim_div_up(dims, domain[0], code.lanes));
    }
    packet_set_sizes(&packet, &body->grid[1], &domain[1], QNPU_DIMS - 1);
    packet_set(&packet, &body->args[TILE_ARG_ROW_LENGTH], domain[0]);
    if (tiles->result_per_row) {
        tiles->tensors[0].size[0] = 1;
    }
    packet_add_tensors(&packet, tiles->tensors, tiles->tensor_count, 0);
    return packet_end(&packet);
}

enum accel_status lower_conversion(struct program *program,
                                   const struct accel_value *node,
                                   struct layout dst, struct layout src)
{
    struct tile_program tiles;

    start(&tiles, dst);
    tiles.result = tile_convert(&tiles, tile_load(&tiles, src), src.base->dtype,
                                dst.base->dtype);
    return launch(program, node, &tiles);
}

bool node_is_generated(const struct accel_value *node)
{
    if (!node->op->expand) {
        return false;
    }
    if (node->fused_into || !node->op->lower) {
        return true;
    }
    /* An op with its own kernel uses that, unless others are fused into it. */
    for (unsigned i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->fused_into == node) {
            return true;
        }
    }
    return false;
}

struct expansion {
    struct tile_program tiles;
    const struct accel_value *root;
    /* The members and inputs that have been expanded. */
    struct {
        const struct accel_value *node;
        unsigned step;
    } done[TILE_PROGRAM_MAX_NODES + TILE_PROGRAM_MAX_LOADS];
    unsigned done_count;
    accel_dim row_length;
    /*
     * For each tensor: whether it has one element per row, even if the row is
     * empty.
     */
    bool per_row[QNPU_LAUNCH_MAX_TENSORS];
};

static unsigned expand(struct expansion *expansion,
                       const struct accel_value *node)
{
    struct tile_program *tiles = &expansion->tiles;
    unsigned inputs[3], step;

    if (node->op == &op_scalar) {
        return node->op->expand(tiles, node, NULL);
    }
    for (unsigned i = 0; i < expansion->done_count; i++) {
        if (expansion->done[i].node == node) {
            return expansion->done[i].step;
        }
    }
    if (node == expansion->root || node->fused_into == expansion->root) {
        for (unsigned i = 0; i < node->input_count; i++) {
            inputs[i] = expand(expansion, node->inputs[i]);
        }
        if (node->op == &op_reduce) {
            expansion->row_length = node_inner_dim(node->inputs[0], 0);
        }
        step = node->op->expand(tiles, node, inputs);
    } else {
        expansion->per_row[tiles->tensor_count] = node_inner_dim(node, 0) == 1;
        step = tile_load(tiles, layout_broadcast(node, &tiles->tensors[0]));
    }
    expansion->done[expansion->done_count].node = node;
    expansion->done[expansion->done_count++].step = step;
    return step;
}

enum accel_status lower_generated(struct program *program,
                                  const struct accel_value *root)
{
    struct expansion expansion;
    struct tile_program *tiles = &expansion.tiles;

    expansion.root = root;
    expansion.done_count = 0;
    start(tiles, layout_of(root));
    tiles->result = expand(&expansion, root);
    if (tiles->reduces) {
        tiles->result_per_row = node_inner_dim(root, 0) == 1;
        for (unsigned i = 0; i < tiles->tensor_count; i++) {
            tiles->tensors[i].size[0] =
                i > 0 && expansion.per_row[i] ? 1 : expansion.row_length;
        }
    }
    return launch(program, root, tiles);
}
