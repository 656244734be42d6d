/* SPDX-License-Identifier: MIT */
/*
 * The graph: a list of nodes, each after its inputs, run in that order.
 *
 * A node's value is dense and row-major, unless the node is a view, which gives
 * an offset and strides into a node that is not one. Only inputs of the graph
 * and variables can be written, by the nodes whose op has OP_WRITES_INPUT.
 */
#ifndef LIBACCEL_COMPILER_IR_IR_H
#define LIBACCEL_COMPILER_IR_IR_H

#include "accel/graph.h"
#include "qnpu/types.h"

#include "compiler/ir/dim.h"
#include "util/error.h"

#define NODE_ATTRS 24

struct layout;
struct op;

struct accel_value {
    struct accel_graph *graph;
    /* Its index in the graph's list. */
    size_t id;
    const struct op *op;
    /* The user's name for it, or NULL. */
    const char *scope;
    /* Its name after the % in the text that it was parsed from, or NULL. */
    const char *label;

    struct accel_value **inputs;
    unsigned input_count;
    /* Numbers, sizes or the bits of an f32, as the op defines. */
    int64_t attr[NODE_ATTRS];
    /* A constant's elements, or the name of an input or output. */
    const void *data;
    size_t data_size;

    /* Zero for a node that has only a side effect. */
    enum accel_dtype dtype;
    unsigned rank;
    accel_dim shape[ACCEL_MAX_RANK];

    /* Set by graph_analyse(). */
    unsigned uses;
    /* Whether it is a graph input or a variable that some node writes. */
    bool written;
    /* How many writes to inputs come before it. */
    size_t epoch;

    /* The marker that opens the region around it, or NULL: see region.h. */
    const struct accel_value *region;
    /* How many nodes with OP_FENCE there are, up to and including it. */
    size_t block;

    /* The node whose kernel computes this one, which then has no memory. */
    struct accel_value *fused_into;
    /* Set by the layout pass if the value is not stored dense and row-major. */
    const struct layout *placement;
};

/* A condition on sizes that can be decided only at launch. */
struct guard {
    const char *message;
    accel_dim low, high;
};

/* In a rank's graph: this rank's shard of one axis of a tensor. */
struct tensor_part {
    uint32_t mesh_axes, repeat;
    accel_dim whole, start;
};

/* An input or an output. It outlives its node, so tensor numbers are stable. */
struct graph_tensor {
    const char *name;
    enum accel_dtype dtype;
    accel_dim bytes;
    unsigned rank;
    accel_dim shape[ACCEL_MAX_RANK];
    bool dumped;
    struct tensor_part parts[ACCEL_MAX_RANK];
};

struct accel_graph {
    struct arena arena;
    struct dim_table dims;
    ARRAY(struct accel_value *) nodes;
    ARRAY(struct graph_tensor) tensors;
    ARRAY(struct guard) guards;
    /* Set while an op adds the ops that it is made of, outside its regions. */
    bool expanding;
    /* Set while text is parsed that already has every require node. */
    bool lists_requirements;
    /*
     * Computes the folded constants, one output for each, when the recipe is
     * loaded. It has no inputs or symbols and borrows nothing. It may be NULL.
     */
    struct accel_graph *init;
    /* The passes before this one can no longer run. */
    unsigned first_pass;
    const char *scope;
    /*
     * The latest failure, which calls repeat when they are passed its result.
     */
    enum accel_status failure;
    char message[ERROR_MESSAGE_SIZE];
};

#define for_each_node(node, graph)                                   \
    for (struct accel_value **at_ = (graph)->nodes.items, *(node);   \
         at_ && at_ < (graph)->nodes.items + (graph)->nodes.count && \
         ((node) = *at_);                                            \
         at_++)

#define for_each_node_reverse(node, graph)                                   \
    for (struct accel_value * (node) = graph_node_before(graph, NULL); node; \
         (node) = graph_node_before(graph, node))

static inline struct accel_value *
graph_node_before(const struct accel_graph *graph,
                  const struct accel_value *node)
{
    size_t id = node ? node->id : graph->nodes.count;

    return id ? graph->nodes.items[id - 1] : NULL;
}

/* The copy borrows strings and constants from @graph, and has no placements. */
enum accel_status graph_copy(const struct accel_graph *graph,
                             struct accel_graph **copy);
/* Copies what @graph has borrowed, so that it can outlive the original. */
enum accel_status graph_own_data(struct accel_graph *graph);

/* Numbers the nodes, and recomputes their uses, epochs, regions and so on. */
void graph_analyse(struct accel_graph *graph);

/* The node that holds a value's memory. */
struct accel_value *node_base(const struct accel_value *node);
/* Whether the value can change between two nodes. Needs graph_analyse(). */
bool node_is_mutable(const struct accel_value *node);
bool node_reads_mutable(const struct accel_value *node);
/*
 * Whether @node gives the same result, and runs as often, if it is run as late
 * as @later.
 */
bool node_can_sink(const struct accel_value *node,
                   const struct accel_value *later);

static inline struct dim_table *node_dims(const struct accel_value *node)
{
    return &node->graph->dims;
}

/* A size counted from the innermost, which is 0. Past the rank it is 1. */
static inline accel_dim node_inner_dim(const struct accel_value *node,
                                       unsigned index)
{
    return index < node->rank ? node->shape[node->rank - 1 - index] : 1;
}

accel_dim node_elements(const struct accel_value *node);
accel_dim node_bytes(const struct accel_value *node);
bool node_has_shape(const struct accel_value *node, unsigned rank,
                    const accel_dim *shape);
struct dim_text node_shape_text(const struct accel_value *node);

/* The op's name, and the scope in quotes if there is one. */
struct node_name {
    char text[160];
};

struct node_name node_name(const struct accel_value *node);

/* Sets an error message that starts with the node's name. */
__attribute__((format(printf, 3, 4))) enum accel_status
node_error(const struct accel_value *node, enum accel_status status,
           const char *format, ...);
#define node_invalid(node, ...) \
    node_error(node, ACCEL_ERROR_INVALID, __VA_ARGS__)

static inline bool dtype_is_float(enum accel_dtype dtype)
{
    return qnpu_dtype_is_float(dtype);
}

static inline enum qnpu_dtype_kind dtype_kind(enum accel_dtype dtype)
{
    return qnpu_dtype_info(dtype)->kind;
}

/* The first type of this kind and size, or zero. */
static inline enum accel_dtype dtype_with(enum qnpu_dtype_kind kind,
                                          size_t size)
{
    for (unsigned dtype = 1; dtype < QNPU_DTYPE_END; dtype++) {
        if (dtype_kind(dtype) == kind && qnpu_dtype_size(dtype) == size) {
            return dtype;
        }
    }
    return 0;
}

/* The type of the TPC lane that holds an element: one of 32 or 64 bits. */
static inline enum accel_dtype dtype_lane(enum accel_dtype dtype)
{
    if (qnpu_dtype_size(dtype) >= sizeof(uint32_t)) {
        return dtype;
    }
    return dtype_is_float(dtype) ? ACCEL_F32 : ACCEL_I32;
}

/* Whether it needs the TPC's 64-bit lanes. */
static inline bool dtype_is_wide(enum accel_dtype dtype)
{
    return qnpu_dtype_size(dtype) == sizeof(uint64_t);
}

static inline uint32_t float_bits(float value)
{
    return (union {
               float value;
               uint32_t bits;
           }){ value }
        .bits;
}

union double_bits {
    double value;
    uint64_t bits;
};

static inline uint64_t double_bits(double value)
{
    return (union double_bits){ .value = value }.bits;
}

static inline double double_from_bits(uint64_t bits)
{
    return (union double_bits){ .bits = bits }.value;
}

static inline float float_from_bits(uint32_t bits)
{
    return (union {
               uint32_t bits;
               float value;
           }){ bits }
        .value;
}

#endif
