/* SPDX-License-Identifier: MIT */
/*
 * Accesses an operand in place, or through a dense copy if its pages are
 * scattered.
 */
#include "plane.h"

/* Elements further apart than this are translated one by one. */
#define SPARSE_STRIDE (16 * QNPU_PAGE_SIZE)

static bool move_bytes(struct qnpu_mmu *mmu, uint64_t va, uint8_t *dense,
                       uint64_t size, bool write)
{
    return write ? qnpu_mmu_write(mmu, va, dense, size)
                 : qnpu_mmu_read(mmu, va, dense, size);
}

/* Moves @count elements between memory and @dense, one run at a time. */
static bool move_line(struct qnpu_mmu *mmu, uint64_t va, uint64_t stride,
                      uint64_t count, unsigned size, uint8_t *dense, bool write)
{
    if (stride == size || count == 1) {
        return move_bytes(mmu, va, dense, count * size, write);
    }
    while (count) {
        uint64_t run =
            stride > SPARSE_STRIDE ? size : (count - 1) * stride + size;
        uint8_t *data = qnpu_mmu_map(mmu, va, &run, write);
        uint64_t whole = 1;

        if (!data) {
            return false;
        }
        if (run >= size) {
            whole = (run - size) / stride + 1;
            qnpu_simd_copy(mmu->simd,
                           &(QnpuCopy){
                               .rows = 1,
                               .cols = whole,
                               .element_size = size,
                               .dst = write ? data : dense,
                               .dst_col_stride = write ? stride : size,
                               .src = write ? dense : data,
                               .src_col_stride = write ? size : stride,
                           });
        } else if (!move_bytes(mmu, va, dense, size, write)) {
            return false;
        }
        va += whole * stride;
        dense += whole * size;
        count -= whole;
    }
    return true;
}

/* A dimension with a stride of zero has only one element to move. */
static uint64_t distinct(const struct qnpu_plane *plane, unsigned dim)
{
    return plane->stride[dim] ? plane->size[dim] : 1;
}

/* The dimension with the smallest stride, which the copy keeps innermost. */
static unsigned minor_dim(const struct qnpu_plane *plane)
{
    return distinct(plane, 0) == 1 ||
           (distinct(plane, 1) > 1 && plane->stride[1] < plane->stride[0]);
}

static bool move_plane(struct qnpu_mmu *mmu, const struct qnpu_plane *plane,
                       uint8_t *dense, bool write)
{
    unsigned minor = minor_dim(plane);
    uint64_t count = distinct(plane, minor), lines = distinct(plane, !minor);
    uint64_t line_size = count * plane->element_size;

    if (plane->stride[!minor] == count * plane->stride[minor]) {
        count *= lines;
        line_size *= lines;
        lines = 1;
    }
    mmu->work += lines * (20 + line_size / 16);
    for (uint64_t i = 0; i < lines; i++) {
        if (!move_line(mmu, plane->addr + i * plane->stride[!minor],
                       plane->stride[minor], count, plane->element_size,
                       dense + i * line_size, write)) {
            return false;
        }
    }
    return true;
}

bool qnpu_plane_open(struct qnpu_mmu *mmu, const struct qnpu_plane *plane,
                     bool write, uint8_t *bounce, struct qnpu_window *window)
{
    uint8_t *data =
        qnpu_mmu_span(mmu, plane->addr, qnpu_plane_extent(plane), write);
    unsigned minor;

    if (data) {
        *window = (struct qnpu_window){
            .data = data,
            .stride = { plane->stride[0], plane->stride[1] },
        };
        return true;
    }
    minor = minor_dim(plane);
    *window = (struct qnpu_window){ .data = bounce, .bounced = true };
    if (plane->stride[minor]) {
        window->stride[minor] = plane->element_size;
    }
    if (plane->stride[!minor]) {
        window->stride[!minor] = distinct(plane, minor) * plane->element_size;
    }
    return write || move_plane(mmu, plane, bounce, false);
}

bool qnpu_plane_close(struct qnpu_mmu *mmu, const struct qnpu_plane *plane,
                      const struct qnpu_window *window)
{
    return !window->bounced || move_plane(mmu, plane, window->data, true);
}
