/* SPDX-License-Identifier: MIT */
/* The range allocator: a treap of the ranges in use, in order of address. */
#include "util/range.h"

#include <stddef.h>

#include "qnpu/mmu.h"

static uint64_t max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Pseudo-random priorities keep the tree balanced. */
static uint64_t priority(const struct range *range)
{
    uint64_t x = range->start * 0x9e3779b97f4a7c15;

    return (x ^ (x >> 32)) * 0xd6e8feb86659fd93;
}

/* The widest gap between @low and @high, which enclose all of @tree. */
static uint64_t widest_gap(const struct range *tree, uint64_t low,
                           uint64_t high)
{
    if (!tree) {
        return high - low;
    }
    return max(tree->gap, max(tree->low - low, high - tree->high));
}

static struct range *update(struct range *node)
{
    uint64_t end = node->start + node->size;

    node->low = node->left ? node->left->low : node->start;
    node->high = node->right ? node->right->high : end;
    node->gap = max(widest_gap(node->left, node->low, node->start),
                    widest_gap(node->right, end, node->high));
    return node;
}

static void split(struct range *tree, uint64_t address, struct range **below,
                  struct range **above)
{
    if (!tree) {
        *below = *above = NULL;
    } else if (tree->start < address) {
        split(tree->right, address, &tree->right, above);
        *below = update(tree);
    } else {
        split(tree->left, address, below, &tree->left);
        *above = update(tree);
    }
}

static struct range *join(struct range *below, struct range *above)
{
    if (!below || !above) {
        return below ? below : above;
    }
    if (priority(below) > priority(above)) {
        below->right = join(below->right, above);
        return update(below);
    }
    above->left = join(below, above->left);
    return update(above);
}

static struct range *insert(struct range *tree, struct range *node)
{
    if (!tree || priority(node) > priority(tree)) {
        split(tree, node->start, &node->left, &node->right);
        return update(node);
    }
    if (node->start < tree->start) {
        tree->left = insert(tree->left, node);
    } else {
        tree->right = insert(tree->right, node);
    }
    return update(tree);
}

static struct range *erase(struct range *tree, const struct range *node)
{
    if (tree == node) {
        return join(node->left, node->right);
    }
    if (node->start < tree->start) {
        tree->left = erase(tree->left, node);
    } else {
        tree->right = erase(tree->right, node);
    }
    return update(tree);
}

/* The start of the lowest gap of @size bytes. There must be one. */
static uint64_t lowest_gap(const struct range_space *space, uint64_t size)
{
    const struct range *node = space->root;
    uint64_t low = space->start;

    while (node) {
        if (widest_gap(node->left, low, node->start) >= size) {
            node = node->left;
        } else {
            low = node->start + node->size;
            node = node->right;
        }
    }
    return low;
}

uint64_t range_widest_gap(const struct range_space *space)
{
    return widest_gap(space->root, space->start, space->end);
}

bool range_alloc(struct range_space *space, struct range *range, uint64_t size)
{
    uint64_t widest = range_widest_gap(space);

    if (size > widest) {
        return false;
    }
    for (int level = QNPU_PT_MAX_LEAF_LEVEL; level >= 0; level--) {
        uint64_t align = UINT64_C(1) << QNPU_PT_SHIFT(level);
        uint64_t room = size + align - QNPU_PAGE_SIZE;

        if (size >= align && room <= widest) {
            range->start = (lowest_gap(space, room) + align - 1) & -align;
            range->size = size;
            range_insert(space, range);
            return true;
        }
    }
    return false;
}

void range_insert(struct range_space *space, struct range *range)
{
    space->root = insert(space->root, range);
}

void range_free(struct range_space *space, struct range *range)
{
    space->root = erase(space->root, range);
}

struct range *range_find(const struct range_space *space, uint64_t address)
{
    struct range *node = space->root;

    while (node && address - node->start >= node->size) {
        node = address < node->start ? node->left : node->right;
    }
    return node;
}

bool range_is_free(const struct range_space *space, uint64_t start,
                   uint64_t size)
{
    const struct range *node = space->root;

    while (node &&
           (start + size <= node->start || start >= node->start + node->size)) {
        node = start < node->start ? node->left : node->right;
    }
    return !node;
}
