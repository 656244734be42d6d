/* SPDX-License-Identifier: MIT */
/* Turns a group of fused nodes into the steps of a tile program. */
#include "compiler/backend/tile_launch.h"
#include "compiler/ir/op.h"

struct expansion {
    const struct accel_value *root;
    /* The members and inputs that have been expanded. */
    struct {
        const struct accel_value *node;
        unsigned step;
    } done[TILE_PROGRAM_MAX_NODES + TILE_PROGRAM_MAX_LOADS];
    unsigned done_count;
    /* The length of the rows that members reduce, if any do. */
    accel_dim row_length;
    /* A mask of the tensors that have one element for each row. */
    unsigned per_row;
    struct tile_program tiles;
};

bool node_is_generated(const struct accel_value *node)
{
    return node->op->expand;
}

static unsigned expand(struct expansion *expansion,
                       const struct accel_value *node);

static unsigned expand_member(struct expansion *expansion,
                              const struct accel_value *node)
{
    struct tile_program *tiles = &expansion->tiles;
    unsigned inputs[3], step;

    for (unsigned i = 0; i < node->input_count; i++) {
        inputs[i] = expand(expansion, node->inputs[i]);
    }
    if (node->op->flags & OP_REDUCES) {
        tiles->mode = TILES_WHOLE_ROWS;
        expansion->row_length = node_inner_dim(node->inputs[0], 0);
    }
    step = node->op->expand(tiles, node, inputs);
    /* So fusing changes no result. Storing rounds the root. */
    return node == expansion->root || node->op->flags & OP_EXACT
               ? step
               : tile_round(tiles, step, node->dtype);
}

static unsigned expand(struct expansion *expansion,
                       const struct accel_value *node)
{
    struct tile_program *tiles = &expansion->tiles;
    unsigned step;

    if (node->op->flags & OP_IMMEDIATE) {
        return expand_member(expansion, node);
    }
    for (unsigned i = 0; i < expansion->done_count; i++) {
        if (expansion->done[i].node == node) {
            return expansion->done[i].step;
        }
    }
    if (node == expansion->root || node->fused_into == expansion->root) {
        step = expand_member(expansion, node);
    } else {
        expansion->per_row |= (node_inner_dim(node, 0) == 1)
                              << tiles->tensor_count;
        step = tile_load(tiles, layout_broadcast(node, &tiles->tensors[0]));
    }
    expansion->done[expansion->done_count].node = node;
    expansion->done[expansion->done_count++].step = step;
    return step;
}

static enum accel_status launch_whole_rows(struct program *program,
                                           struct expansion *expansion)
{
    struct tile_program *tiles = &expansion->tiles;

    tiles->result_is_reduced = node_inner_dim(expansion->root, 0) == 1;
    /* Such an element exists even if the rows are empty. */
    for (unsigned i = 0; i < tiles->tensor_count; i++) {
        tiles->tensors[i].size[0] =
            expansion->per_row >> i & 1 ? 1 : expansion->row_length;
    }
    return tile_launch(program, expansion->root, tiles);
}

static enum accel_status launch_reduction(struct program *program,
                                          struct expansion *expansion)
{
    const struct accel_value *root = expansion->root;
    struct tile_program *tiles = &expansion->tiles;
    unsigned axis = root->attr[REDUCE_AXIS], dim = layout_dim(root, axis);

    tiles->tensors[0].size[dim] = root->inputs[0]->shape[axis];

    unsigned terms = expand(expansion, root->inputs[0]);

    if (tiles->mode == TILES_WHOLE_ROWS) {
        tiles->result = tile_reduction(tiles, root, terms, false);
        return launch_whole_rows(program, expansion);
    }
    tiles->result =
        tile_reduction(tiles, root, terms, tile_stream_along(tiles, dim));
    return tile_launch(program, root, tiles);
}

enum accel_status lower_generated(struct program *program,
                                  const struct accel_value *root)
{
    struct expansion expansion;
    struct tile_program *tiles = &expansion.tiles;

    expansion.root = root;
    expansion.done_count = expansion.per_row = 0;
    tile_start(tiles, layout_of(root));
    if (root->op->flags & OP_REDUCES) {
        return launch_reduction(program, &expansion);
    }
    tiles->result = expand(&expansion, root);
    return tiles->mode == TILES_WHOLE_ROWS
               ? launch_whole_rows(program, &expansion)
               : tile_launch(program, root, tiles);
}

enum accel_status lower_conversion(struct program *program,
                                   const struct accel_value *node,
                                   struct layout dst, struct layout src)
{
    struct tile_program tiles;

    tile_start(&tiles, dst);
    tiles.result =
        tile_convert(&tiles, tile_load(&tiles, src), dst.base->dtype);
    return tile_launch(program, node, &tiles);
}
