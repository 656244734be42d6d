/* SPDX-License-Identifier: MIT */
/* ggml's quantised types in a graph. */
#include "blocks.h"

#include "kernels.h"

const Format *format_of(enum ggml_type type)
{
    static const Format *const by_type[GGML_TYPE_COUNT] = {
        [GGML_TYPE_Q4_0] = &formats[FORMAT_Q4_0],
        [GGML_TYPE_Q4_1] = &formats[FORMAT_Q4_1],
        [GGML_TYPE_Q5_0] = &formats[FORMAT_Q5_0],
        [GGML_TYPE_Q5_1] = &formats[FORMAT_Q5_1],
        [GGML_TYPE_Q8_0] = &formats[FORMAT_Q8_0],
        [GGML_TYPE_Q4_K] = &formats[FORMAT_Q4_K],
        [GGML_TYPE_Q5_K] = &formats[FORMAT_Q5_K],
        [GGML_TYPE_Q6_K] = &formats[FORMAT_Q6_K],
    };

    return by_type[type];
}

unsigned format_number(const Format *format)
{
    return format - formats;
}

bool format_can_pack(const Format *format)
{
    return format && format->groups == GROUPS_NONE;
}

unsigned format_parts(const Format *format)
{
    return format->minimum_at ? PART_OFFSETS + 1 : PART_SCALES + 1;
}

enum accel_dtype part_dtype(const Format *format, Part part)
{
    if (part == PART_CODES) {
        return format_has_nibbles(format) ? ACCEL_U8 : ACCEL_I8;
    }
    return part == PART_SCALES && format->groups == GROUPS_NONE ? ACCEL_F16
                                                                : ACCEL_F32;
}

int64_t part_length(const Format *format, Part part)
{
    if (part == PART_SCALES || part == PART_OFFSETS) {
        return format->weights / format->group;
    }
    return format->weights >>
           (part == PART_CODES && format_has_nibbles(format));
}

/* How a kernel converts each block of @x, which has @from elements. */
typedef struct Conversion {
    Kernel kernel;
    const Format *format;
    Part part;
    int64_t from, to;
    enum accel_dtype dtype;
    bool dense;
} Conversion;

static struct accel_value *convert(struct accel_graph *graph,
                                   const Conversion *conversion,
                                   struct accel_value *x, const accel_dim ne[4])
{
    accel_dim blocks = accel_dim_div(graph, ne[0], conversion->format->weights);
    const accel_dim result[] = { ne[3], ne[2], ne[1],
                                 accel_dim_mul(graph, blocks, conversion->to) };
    accel_dim shape[] = { ne[3], ne[2], ne[1], blocks, conversion->from };

    /* The more blocks a tile has, the better. */
    for (int axis = 0; conversion->dense && axis < 3; axis++) {
        shape[3] = accel_dim_mul(graph, shape[3], shape[axis]);
        shape[axis] = 1;
    }

    bool along_rows = shape[2] != 1;
    accel_dim lanes = shape[along_rows ? 2 : 3];
    const accel_dim grid[] = {
        accel_dim_div(graph, accel_dim_add(graph, lanes, BLOCK_LANES - 1),
                      BLOCK_LANES),
        along_rows ? blocks : 1,
        shape[1],
        shape[0],
    };
    const accel_dim args[BLOCKS_ARG_COUNT] = {
        [BLOCKS_ARG_FORMAT] = format_number(conversion->format),
        [BLOCKS_ARG_ALONG_ROWS] = along_rows,
        [BLOCKS_ARG_PART] = conversion->part,
    };
    const struct accel_kernel_call call = {
        .struct_size = sizeof(call),
        .kernel = kernels[conversion->kernel],
        .inputs = &x,
        .input_count = 1,
        .shape = shape,
        .rank = COUNT(shape),
        .dtype = conversion->dtype,
        .grid = grid,
        .grid_rank = COUNT(grid),
        .args = args,
        .arg_count = COUNT(args),
    };

    x = accel_graph_reshape(graph, x, COUNT(shape), shape);
    shape[4] = conversion->to;
    return accel_graph_reshape(graph, accel_graph_kernel(graph, &call), 4,
                               result);
}

struct accel_value *blocks_unpack(struct accel_graph *graph,
                                  const Format *format, Part part,
                                  struct accel_value *bytes,
                                  const accel_dim ne[4], bool dense)
{
    const Conversion unpack = {
        .kernel = KERNEL_UNPACK,
        .format = format,
        .part = part,
        .from = format->bytes,
        .to = part_length(format, part),
        .dtype = part_dtype(format, part),
        .dense = dense,
    };

    return convert(graph, &unpack, bytes, ne);
}

struct accel_value *blocks_pack(struct accel_graph *graph, const Format *format,
                                struct accel_value *floats,
                                const accel_dim ne[4])
{
    const Conversion pack = {
        .kernel = KERNEL_PACK,
        .format = format,
        .from = format->weights,
        .to = format->bytes,
        .dtype = ACCEL_U8,
        .dense = true,
    };

    return convert(graph, &pack, floats, ne);
}
