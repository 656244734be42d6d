/* SPDX-License-Identifier: MIT */
/* Layouts: where the elements of a value are in memory. */
#include "compiler/ir/layout.h"

#include "compiler/ir/op.h"

struct layout layout_of(const struct accel_value *node)
{
    if (node->placement) {
        return *node->placement;
    }

    struct layout layout = { .base = node_base(node) };
    bool view = node != layout.base;
    accel_dim dense = 1;

    layout.offset = view ? node->attr[VIEW_OFFSET] : 0;
    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        layout.size[dim] = node_inner_dim(node, dim);
        if (layout.size[dim] == 1) {
            continue;
        }
        if (view) {
            layout.stride[dim] =
                node->attr[VIEW_STRIDES + node->rank - 1 - dim];
        } else {
            layout.stride[dim] = dense;
            dense = dim_mul(node_dims(node), dense, layout.size[dim]);
        }
    }
    return layout;
}

struct layout layout_broadcast(const struct accel_value *node,
                               const struct layout *like)
{
    struct layout layout = layout_of(node);

    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        layout.size[dim] = like->size[dim];
    }
    return layout;
}

void layout_swap(struct layout *layout, unsigned dim0, unsigned dim1)
{
    accel_dim size = layout->size[dim0], stride = layout->stride[dim0];

    layout->size[dim0] = layout->size[dim1];
    layout->stride[dim0] = layout->stride[dim1];
    layout->size[dim1] = size;
    layout->stride[dim1] = stride;
}

void layout_slice(struct layout *layout, unsigned dim, accel_dim start,
                  accel_dim count)
{
    struct dim_table *dims = node_dims(layout->base);

    layout->offset = dim_add(dims, layout->offset,
                             dim_mul(dims, start, layout->stride[dim]));
    layout->size[dim] = count;
    if (count == 1) {
        layout->stride[dim] = 0;
    }
}

bool layout_is_dense(const struct layout *layout, unsigned dims)
{
    accel_dim run = 1;

    for (unsigned dim = 0; dim < dims; dim++) {
        if (layout->size[dim] != 1 && layout->stride[dim] != run) {
            return false;
        }
        run = dim_mul(node_dims(layout->base), run, layout->size[dim]);
    }
    return true;
}

bool layout_is_whole(const struct layout *layout)
{
    return layout->offset == 0 && layout_is_dense(layout, ACCEL_MAX_RANK) &&
           dim_product(node_dims(layout->base), ACCEL_MAX_RANK, layout->size) ==
               node_elements(layout->base);
}

void layout_order(const struct layout *layout, unsigned order[ACCEL_MAX_RANK])
{
    const struct dim_table *dims = node_dims(layout->base);

    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        order[dim] = dim;
    }
    for (unsigned i = 0; i < ACCEL_MAX_RANK; i++) {
        for (unsigned j = i + 1; j < ACCEL_MAX_RANK; j++) {
            unsigned inner = order[i], outer = order[j];

            if (layout->stride[outer] != 0 &&
                dim_range(dims, layout->stride[outer]).max <
                    dim_range(dims, layout->stride[inner]).max) {
                order[i] = outer;
                order[j] = inner;
            }
        }
    }
}

void layouts_sort(struct layout *layouts, unsigned count)
{
    unsigned order[ACCEL_MAX_RANK];

    layout_order(layouts, order);
    for (struct layout *l = layouts; l < layouts + count; l++) {
        struct layout old = *l;

        for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
            l->size[dim] = old.size[order[dim]];
            l->stride[dim] = old.stride[order[dim]];
        }
    }
}

static bool continues(const struct layout *layouts, unsigned count,
                      unsigned inner, unsigned outer)
{
    for (const struct layout *l = layouts; l < layouts + count; l++) {
        if (l->stride[outer] !=
            dim_mul(node_dims(l->base), l->stride[inner], l->size[inner])) {
            return false;
        }
    }
    return true;
}

void layouts_collapse(struct layout *layouts, unsigned count, unsigned first)
{
    /* The dimensions from first up to end are done. */
    unsigned end = first;

    for (unsigned dim = first; dim < ACCEL_MAX_RANK; dim++) {
        if (layouts[0].size[dim] == 1) {
            continue;
        }

        bool merge = end > first && continues(layouts, count, end - 1, dim);

        for (struct layout *l = layouts; l < layouts + count; l++) {
            if (merge) {
                l->size[end - 1] =
                    dim_mul(node_dims(l->base), l->size[end - 1], l->size[dim]);
                l->size[dim] = 1;
                l->stride[dim] = 0;
            } else {
                layout_swap(l, end, dim);
            }
        }
        end += !merge;
    }
}
