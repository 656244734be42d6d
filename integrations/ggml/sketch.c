/* SPDX-License-Identifier: MIT */
/* Splits a ggml graph into its structure, numbers and addresses. */
#include "sketch.h"

#include "ops.h"
#include "overlap.h"

/* Any tensor that the graph mentions, views included. */
typedef struct Mention {
    const struct ggml_tensor *tensor;
    int32_t index; /* in the sketch */
    int32_t uses;
} Mention;

typedef struct Sketcher {
    Sketch *sketch;
    size_t capacity;
    Mention *mentions;
    size_t mask;
} Sketcher;

static Mention *mention(Sketcher *s, const struct ggml_tensor *tensor)
{
    size_t at = (uintptr_t)tensor * UINT64_C(0x9e3779b97f4a7c15) >> 32;

    for (;; at++) {
        Mention *slot = &s->mentions[at & s->mask];

        if (!slot->tensor) {
            *slot = (Mention){ tensor, NO_TENSOR };
        }
        if (slot->tensor == tensor) {
            return slot;
        }
    }
}

static const struct ggml_tensor *root_of(const struct ggml_tensor *tensor)
{
    return tensor->view_src ? tensor->view_src : tensor;
}

static bool is_whole(const struct ggml_tensor *tensor)
{
    const struct ggml_tensor *root = root_of(tensor);

    return tensor->data == root->data && ggml_are_same_shape(tensor, root) &&
           ggml_are_same_stride(tensor, root);
}

static void write_numbers(int64_t *numbers, const struct ggml_tensor *tensor,
                          bool dense)
{
    size_t unit =
        ggml_is_quantized(tensor->type) ? 1 : ggml_type_size(tensor->type);

    for (int i = 0; i < GGML_MAX_DIMS; i++) {
        numbers[NUMBER_SIZES + i] = tensor->ne[i];
        numbers[NUMBER_STRIDES + i] =
            tensor->ne[i] > 1 && !dense ? tensor->nb[i] / unit : 0;
    }
    numbers[NUMBER_OFFSET] =
        ((uintptr_t)tensor->data - (uintptr_t)root_of(tensor)->data) / unit;
    numbers[NUMBER_SPAN] =
        tensor->view_src || dense ? 0 : ggml_nbytes(tensor) / unit;
}

static int32_t append(Sketcher *s, const struct ggml_tensor *tensor,
                      int32_t root)
{
    Sketch *sketch = s->sketch;
    int32_t index = (int32_t)sketch->count++;
    Structure *own = &sketch->structure[index];

    GGML_ASSERT(sketch->count <= s->capacity);
    own->type = tensor->type;
    own->root = root == NO_TENSOR ? index : root;
    own->flags = (is_whole(tensor) ? TENSOR_WHOLE : 0) |
                 (ggml_is_empty(tensor) ? TENSOR_EMPTY : 0) |
                 (ggml_is_contiguous(tensor) ? TENSOR_DENSE : 0) |
                 (root == NO_TENSOR ? TENSOR_IN_MEMORY : 0);
    for (int i = 0; i < GGML_MAX_DIMS; i++) {
        own->extent[i] = MIN(tensor->ne[i], 2);
    }
    write_numbers(&sketch->numbers[index * NUMBERS_PER_TENSOR], tensor,
                  own->flags & TENSOR_DENSE);
    sketch->places[index].tensor = tensor;
    mention(s, tensor)->index = index;
    return index;
}

static int32_t find_root(Sketcher *s, const struct ggml_tensor *tensor)
{
    int32_t index = mention(s, root_of(tensor))->index;

    return index == NO_TENSOR ? append(s, root_of(tensor), NO_TENSOR) : index;
}

static int32_t find_source(Sketcher *s, const struct ggml_tensor *tensor)
{
    int32_t index = mention(s, tensor)->index;

    if (index != NO_TENSOR) {
        return index;
    }
    return tensor->view_src ? append(s, tensor, find_root(s, tensor))
                            : find_root(s, tensor);
}

static double work_to_move(const struct ggml_tensor *tensor, bool as_it_is)
{
    if (ggml_is_quantized(tensor->type) && !as_it_is) {
        return (double)ggml_nelements(tensor) * WORK_PER_CONVERSION;
    }
    return (double)ggml_nbytes(tensor) * WORK_PER_BYTE;
}

static double work_of(const struct ggml_tensor *node, bool repacked)
{
    double results = (double)ggml_nelements(node);

    switch (node->op) {
    case GGML_OP_MUL_MAT:
    case GGML_OP_MUL_MAT_ID:
        return 2 * results * (double)node->src[0]->ne[0] +
               work_to_move(node->src[0], repacked);
    case GGML_OP_FLASH_ATTN_EXT:
        return 4 * results * (double)node->src[1]->ne[1] +
               work_to_move(node->src[1], false) +
               work_to_move(node->src[2], false);
    case GGML_OP_GET_ROWS:
        return results * WORK_PER_CONVERSION;
    case GGML_OP_SET_ROWS:
        return (double)ggml_nelements(node->src[0]) * WORK_PER_CONVERSION;
    default:
        return work_to_move(node, false) + work_to_move(node->src[0], false);
    }
}

static bool use_repacked(Sketch *sketch, int32_t index)
{
    Place *place = &sketch->places[index];

    if (sketch->structure[index].op != GGML_OP_NONE) {
        return true;
    }
    if (!repack_find(place->tensor, &place->repacked)) {
        return false;
    }
    if (place->repacked) {
        sketch->structure[index].flags |=
            TENSOR_REPACKED |
            (place->repacked->transposed ? TENSOR_TRANSPOSED : 0);
    }
    return true;
}

static bool add_node(Sketcher *s, const struct ggml_tensor *node)
{
    const Op *op = op_find(node->op);
    int32_t src[MAX_SOURCES];

    if (!op_is_supported(node)) {
        GGML_LOG_ERROR("qnpu: %s '%s' is not supported\n", ggml_op_desc(node),
                       node->name);
        return false;
    }
    for (unsigned i = 0; i < MAX_SOURCES; i++) {
        src[i] = i < op->sources && node->src[i] ? find_source(s, node->src[i])
                                                 : NO_TENSOR;
    }

    int32_t index =
        append(s, node, node->view_src ? find_root(s, node) : NO_TENSOR);
    Structure *own = &s->sketch->structure[index];
    Structure *root = &s->sketch->structure[own->root];

    own->op = node->op;
    memcpy(own->src, src, sizeof(src));
    for (size_t i = 0; i < COUNT(own->params); i++) {
        own->params[i] = op->implied_params >> i & 1 ? 0 : node->op_params[i];
    }
    root->flags |= TENSOR_WRITTEN;
    if (own == root) {
        root->flags &= ~TENSOR_IN_MEMORY;
    } else if (op->stores || !(own->flags & TENSOR_WHOLE)) {
        root->flags |= TENSOR_IN_MEMORY;
    }
    if (op->takes_weights && op->takes_weights(node) &&
        !use_repacked(s->sketch, src[0])) {
        return false;
    }
    s->sketch->work += work_of(node, s->sketch->places[src[0]].repacked);
    return true;
}

static void make_result(Sketcher *s, const struct ggml_tensor *tensor)
{
    int32_t index = mention(s, root_of(tensor))->index;

    if (index != NO_TENSOR && s->sketch->structure[index].op != GGML_OP_NONE) {
        s->sketch->structure[index].flags |= TENSOR_RESULT;
    }
}

/*
 * With no scheduler, a caller may read any tensor that has memory of its own.
 */
static void keep_unshared(Sketch *sketch)
{
    bool *roots = allocate(sketch->count, sizeof(*roots)), *shared;

    for (size_t i = 0; i < sketch->count; i++) {
        roots[i] = (size_t)sketch->structure[i].root == i;
    }
    shared = find_overlaps(sketch, roots);
    for (size_t i = 0; i < sketch->count; i++) {
        if (roots[i] && !shared[i] && sketch->structure[i].op != GGML_OP_NONE) {
            sketch->structure[i].flags |= TENSOR_RESULT;
        }
    }
    free(shared);
    free(roots);
}

/* Other tensors never reach ggml's memory, so the compiler may fuse them. */
static void find_results(Sketcher *s, const struct ggml_cgraph *graph)
{
    const struct ggml_tensor *last = graph->nodes[graph->n_nodes - 1];

    for (int i = 0; i < graph->n_nodes; i++) {
        const struct ggml_tensor *node = graph->nodes[i];
        int32_t uses = mention(s, node)->uses;

        /* A cast names itself as a source. */
        if (node->flags & GGML_TENSOR_FLAG_OUTPUT || !graph->use_counts ||
            uses == (node->src[1] == node) ||
            uses != ggml_node_get_use_count(graph, i)) {
            make_result(s, node);
        }
    }
    /* Only a scheduler's whole graphs have a uid. */
    if (graph->uid) {
        return;
    }
    keep_unshared(s->sketch);
    /* A scheduler that stops for a callback shows it this node's sources. */
    for (int i = 0; i < GGML_MAX_SRC && last->src[i]; i++) {
        make_result(s, last->src[i]);
    }
}

static size_t count_mentions(const struct ggml_cgraph *graph)
{
    size_t count = 0;

    for (int i = 0; i < graph->n_nodes; i++) {
        const struct ggml_tensor *node = graph->nodes[i];

        count += 1 + (node->view_src != NULL);
        for (int j = 0; j < GGML_MAX_SRC; j++) {
            count += node->src[j] ? 1 + (node->src[j]->view_src != NULL) : 0;
        }
    }
    return count;
}

bool sketch_make(Sketch *sketch, const struct ggml_cgraph *graph)
{
    Sketcher s = { sketch, count_mentions(graph), .mask = 1 };
    bool ok = true;

    while (s.mask <= s.capacity) {
        s.mask = 2 * s.mask + 1;
    }
    s.mentions = allocate(s.mask + 1, sizeof(*s.mentions));
    *sketch = (Sketch){
        .structure = allocate(s.capacity, sizeof(Structure)),
        .numbers = allocate(s.capacity, NUMBERS_PER_TENSOR * sizeof(int64_t)),
        .places = allocate(s.capacity, sizeof(Place)),
    };
    for (int i = 0; ok && i < graph->n_nodes; i++) {
        const struct ggml_tensor *node = graph->nodes[i];

        for (int j = 0; j < GGML_MAX_SRC; j++) {
            if (node->src[j]) {
                mention(&s, node->src[j])->uses++;
            }
        }
        if (!ggml_op_is_empty(node->op) && !ggml_is_empty(node) &&
            node->flags & GGML_TENSOR_FLAG_COMPUTE) {
            ok = add_node(&s, node);
        }
    }
    if (ok && sketch->count) {
        find_results(&s, graph);
    }
    free(s.mentions);
    return ok;
}

void sketch_free(Sketch *sketch)
{
    free(sketch->structure);
    free(sketch->numbers);
    free(sketch->places);
}
