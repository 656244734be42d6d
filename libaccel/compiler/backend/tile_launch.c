/* SPDX-License-Identifier: MIT */
/*
 * Cuts the domain of a tile program into tiles, and launches it. A tile's rows
 * run along dimension 0, and it has several, along dimension 1, if they are
 * short.
 */
#include "compiler/backend/tile_launch.h"

#include <stdlib.h>

#include "compiler/backend/assemble.h"
#include "compiler/backend/outer_dims.h"
#include "compiler/backend/packet.h"

/* Long enough to hide the scalar work, short enough for the host's L1 cache. */
#define PREFERRED_LANES 2048
/* A reduction stores nothing, so its tiles can be larger. */
#define STREAMED_LANES 4096
/* From this length on, one row is enough for a tile. */
#define LONG_ROW 512
/* A tile of any program can hold this many lanes. */
#define LEAST_LANES 256
/* The least rows in a tile whose columns are reduced, if there are as many. */
#define LEAST_COLUMN 16
/* The row length at which both sides of a transposition use whole cache lines.
 */
#define TRANSPOSED_LANES 64

bool tile_program_holds_rows(unsigned tiles, int64_t length)
{
    return length <= tile_lanes_for(tiles + TILE_TEMPORARIES_PER_NODE);
}

static struct dim_range range_of(const struct tile_program *tiles,
                                 accel_dim dim)
{
    return dim_range(node_dims(tiles->tensors[0].base), dim);
}

static void swap_dims(struct tile_program *tiles, unsigned a, unsigned b)
{
    for (unsigned i = 0; i < tiles->tensor_count; i++) {
        layout_swap(&tiles->tensors[i], a, b);
    }
}

/* The input with the most elements, whose order in memory matters most. */
static const struct layout *largest_input(const struct tile_program *tiles)
{
    const struct layout *largest = &tiles->tensors[0];
    unsigned most = 0;

    for (unsigned i = 1; i < tiles->tensor_count; i++) {
        unsigned dims = 0;

        for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
            dims += tiles->tensors[i].stride[dim] != 0;
        }
        if (dims > most && !(tiles->indices >> i & 1)) {
            largest = &tiles->tensors[i];
            most = dims;
        }
    }
    return largest;
}

/* Whether dimension @a takes smaller steps through memory than @b. */
static bool is_inside(const struct tile_program *tiles,
                      const struct layout *layout, unsigned a, unsigned b)
{
    return layout->stride[a] != 0 &&
           (layout->stride[b] == 0 ||
            range_of(tiles, layout->stride[a]).max <
                range_of(tiles, layout->stride[b]).max);
}

bool tile_stream_along(struct tile_program *tiles, unsigned dim)
{
    const struct layout *input = largest_input(tiles);
    struct dim_range length = range_of(tiles, tiles->tensors[0].size[dim]);

    swap_dims(tiles, 0, dim);
    for (unsigned next = 2; next < ACCEL_MAX_RANK; next++) {
        for (unsigned at = next; at > 1 && is_inside(tiles, input, at, at - 1);
             at--) {
            swap_dims(tiles, at, at - 1);
        }
    }
    layouts_collapse(tiles->tensors, tiles->tensor_count, 1);
    tiles->mode = TILES_STREAMED;
    tiles->result_is_reduced = true;
    tiles->reduced = is_inside(tiles, input, 1, 0);
    swap_dims(tiles, 0, tiles->reduced);
    return length.min < 1 ||
           length.max > (tiles->reduced ? LEAST_COLUMN : LEAST_LANES);
}

/*
 * If an input's adjacent elements are not along dimension 0, makes that
 * dimension 1 and returns true.
 */
static bool turn_to_transposed_input(struct tile_program *tiles)
{
    const struct layout *input = largest_input(tiles);

    for (unsigned i = 1; input->stride[0] == 1 && i < tiles->tensor_count;
         i++) {
        const struct layout *other = &tiles->tensors[i];

        if (other->stride[0] != 0 && !(tiles->indices >> i & 1)) {
            input = other;
        }
    }
    for (unsigned dim = 1; dim < ACCEL_MAX_RANK; dim++) {
        if (input->stride[0] != 0 && input->stride[0] != 1 &&
            input->stride[dim] == 1) {
            swap_dims(tiles, 1, dim);
            return true;
        }
    }
    return false;
}

/* Sets the tile's length and rows, so that it has at most @lanes. */
static void choose_tile(struct tile_program *tiles, int64_t lanes,
                        bool has_rows, bool transposes)
{
    struct dim_table *dims = node_dims(tiles->tensors[0].base);
    accel_dim *tile = &tiles->args[TILE_ARG_TILE];
    accel_dim length = dim_max(dims, tiles->tensors[0].size[0], 1);
    accel_dim rows = dim_max(dims, tiles->tensors[0].size[1], 1);

    if (!has_rows) {
        tile[0] = tiles->mode == TILES_WHOLE_ROWS ? length : lanes;
        tile[1] = 1;
    } else if (tiles->mode == TILES_STREAMED && tiles->reduced == 1) {
        tile[1] =
            dim_min(dims, rows,
                    dim_max(dims, dim_div(dims, lanes, length), LEAST_COLUMN));
        tile[0] = dim_div(dims, lanes, tile[1]);
    } else {
        tile[0] =
            tiles->mode == TILES_WHOLE_ROWS
                ? length
                : dim_min(dims, length, transposes ? TRANSPOSED_LANES : lanes);
        tile[1] = dim_max(dims, dim_div(dims, lanes, tile[0]), 1);
    }
}

static enum accel_status assemble(struct tile_program *tiles, bool transposes,
                                  struct tile_code *code)
{
    const accel_dim *domain = tiles->tensors[0].size;
    struct dim_range length = range_of(tiles, domain[0]);
    bool has_rows = tiles->reduced == 1 ||
                    (domain[1] != 1 && (transposes || length.min < LONG_ROW));
    int64_t wanted =
        tiles->mode == TILES_STREAMED ? STREAMED_LANES : PREFERRED_LANES;
    int64_t needed = tiles->mode == TILES_WHOLE_ROWS ? length.max : LEAST_LANES;

    if (tiles->mode == TILES_WHOLE_ROWS && has_rows &&
        tile_capacity(tiles, true) < needed) {
        has_rows = false;
    }

    int64_t capacity = tile_capacity(tiles, has_rows);

    if (capacity < needed) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "compile: the rows of a fused reduction do not fit in "
                         "local memory; skip the pass fuse-elementwise");
    }
    wanted = wanted < capacity ? wanted : capacity;
    choose_tile(tiles, wanted, has_rows, transposes);
    return tile_assemble(tiles, has_rows, wanted > needed ? wanted : needed,
                         code);
}

static void set_grid(struct packet *packet, struct qnpu_launch *launch,
                     struct tile_program *tiles)
{
    struct dim_table *dims = &packet->program->graph->dims;
    const accel_dim *domain = tiles->tensors[0].size;

    for (unsigned dim = 0; dim < 2; dim++) {
        accel_dim tile = tiles->args[TILE_ARG_TILE + dim];
        accel_dim end = dim_add(dims, domain[dim], dim_sub(dims, tile, 1));

        tiles->args[TILE_ARG_DOMAIN + dim] = domain[dim];
        if (tiles->mode == TILES_ELEMENTWISE || dim != tiles->reduced) {
            packet_set(packet, &launch->grid[dim], dim_div(dims, end, tile));
        }
    }
    packet_set_sizes(packet, &launch->grid[2], &domain[2], QNPU_DIMS - 2);
}

static enum accel_status add_launch(struct program *program,
                                    const struct accel_value *node,
                                    struct tile_program *tiles, bool transposes)
{
    struct tile_code code = { 0 };
    struct packet packet;

    lower_outer_dims(tiles->tensors, tiles->tensor_count, 2);
    TRY(assemble(tiles, transposes, &code));

    struct kernel_image kernel = { (const unsigned char *)code.items,
                                   code.count * sizeof(*code.items) };
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel);

    free(code.items);
    set_grid(&packet, launch, tiles);
    for (unsigned s = 0; s < tiles->step_count; s++) {
        const struct tile_step *step = &tiles->steps[s];

        if (step->kind == STEP_INDEX) {
            tiles->args[step->bits] = tiles->tensors[step->code].offset;
        }
    }
    packet_set_sizes(&packet, launch->args, tiles->args, tiles->arg_count);
    if (tiles->result_is_reduced) {
        tiles->tensors[0].size[tiles->reduced] = 1;
    }
    for (unsigned i = 0; i < tiles->tensor_count; i++) {
        if (!(tiles->indices >> i & 1)) {
            packet_add_tensor(&packet, &tiles->tensors[i],
                              i == 0 ? ACCESS_WRITE : ACCESS_READ);
        }
    }
    return packet_end(&packet);
}

enum accel_status tile_launch(struct program *program,
                              const struct accel_value *node,
                              struct tile_program *tiles)
{
    bool transposes = false;

    if (tiles->mode == TILES_ELEMENTWISE) {
        layouts_sort(tiles->tensors, tiles->tensor_count);
        layouts_collapse(tiles->tensors, tiles->tensor_count, 0);
        transposes = turn_to_transposed_input(tiles);
    } else if (tiles->mode == TILES_WHOLE_ROWS) {
        layouts_collapse(tiles->tensors, tiles->tensor_count, 1);
    }
    return add_launch(program, node, tiles, transposes);
}
