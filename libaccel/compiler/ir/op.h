/* SPDX-License-Identifier: MIT */
/*
 * Operations. A primitive one, under ops/, is a node with a shape rule and a
 * lowering. A composite one, under expand/, only adds other ops. Each has one
 * struct op, which ops/table.def lists.
 */
#ifndef LIBACCEL_COMPILER_IR_OP_H
#define LIBACCEL_COMPILER_IR_OP_H

#include "compiler/ir/ir.h"

struct call;
struct program;
struct tile_program;

enum op_flags {
    /* It has a side effect, so it is kept even if nothing uses its value. */
    OP_EFFECT = 1 << 0,
    /* It writes its first input, which is a graph input or a view of one. */
    OP_WRITES_INPUT = 1 << 1,
    /* Its data is the name of an input or output. */
    OP_NAMED = 1 << 2,
    /*
     * Its inputs and its result must keep the layouts that the graph gives
     * them. Any other op accepts every layout that layout_of() may return.
     */
    OP_NEEDS_LAYOUT = 1 << 3,
    /* It computes in f32, and can store its result as any type of float. */
    OP_ANY_FLOAT_RESULT = 1 << 4,
    /* Its result always fits its type, so that storing it changes nothing. */
    OP_EXACT = 1 << 5,
    /* Its shape is given to infer(); any other op starts from a rank of 0. */
    OP_GIVEN_SHAPE = 1 << 6,
    /* Its data is raw bytes, whose size infer() checks. */
    OP_DATA = 1 << 7,
    /* For the layout pass: its result prefers the axis order of an input. */
    OP_KEEPS_ORDER = 1 << 8,
    /* For the layout pass: its result prefers axis 1 innermost. */
    OP_CHANNELS_INNERMOST = 1 << 9,
    /* Other ranks rely on it, so it is never removed, merged or folded. */
    OP_COLLECTIVE = 1 << 10,
    /* Its lowering may call program_add_scratch(), as a collective's may. */
    OP_SCRATCH = 1 << 11,
    /* Its expand() reduces the axis REDUCE_AXIS. */
    OP_REDUCES = 1 << 12,
    /* A generated kernel holds its value, SCALAR_LANE, in its code. */
    OP_IMMEDIATE = 1 << 13,
    /* It has no memory: VIEW_OFFSET and VIEW_STRIDES point into its input. */
    OP_VIEW = 1 << 14,
    /* A composite op whose result shows later stores to its operand. */
    OP_GIVES_VIEW = 1 << 15,
    /* Its value is a tensor that the caller binds, and that may be written. */
    OP_INPUT = 1 << 16,
    /* Its value is stored in the recipe, so nothing computes it. */
    OP_STORED = 1 << 17,
    /* Its result is its input, in memory of its own. */
    OP_COPIES = 1 << 18,
    /* Its result is its input, converted to another type. */
    OP_CONVERTS = 1 << 19,
    /* It is linear in each input, so it can be applied to partial sums. */
    OP_LINEAR = 1 << 20,
    /* It belongs to a tiled loop, which it opens or writes a tile in. */
    OP_TILED = 1 << 21,
    /* It says how its input is to be sharded, in the SHARD_ attributes. */
    OP_SHARDS = 1 << 22,
    /* It is memory that a region may assign to. */
    OP_VARIABLE = 1 << 23,
    /* It is a marker that ends the open region, begins one, or does both. */
    OP_CLOSES_REGION = 1 << 24,
    OP_OPENS_REGION = 1 << 25,
    /* The nodes after it may not run, or may have sizes that it decides. */
    OP_FENCE = 1 << 26,
    /*
     * It copies its first input to its result with lower_copy(), and then
     * changes parts of the result, so the two may share their memory.
     */
    OP_UPDATES_FIRST_INPUT = 1 << 27,
    /* Its result is the sum of its two inputs, or their product. */
    OP_ADDS = 1 << 28,
    OP_MULTIPLIES = 1 << 29,
    /* It reads the rows of its first input that its second one names. */
    OP_LOOKS_UP = 1 << 30,
};

enum attr_kind {
    ATTR_NUMBER = 1, /* from min to max */
    ATTR_SIZE,       /* an accel_dim */
    ATTR_SIZES,      /* one size for each axis, from this attribute on */
    ATTR_F32,        /* its bits */
    ATTR_LANE,       /* the bits of a TPC lane for the node's type */
    ATTR_AXIS,       /* of the first input, not negative */
    ATTR_ENUM,       /* an index into names, which ends with NULL */
    /* Only for an op's params. */
    ATTR_LIST, /* any number of numbers or sizes */
    ATTR_REAL,
    ATTR_TYPE,
    ATTR_TEXT,
    ATTR_REGION,
    ATTR_REGIONS,
};

struct op_attr {
    const char *name;
    enum attr_kind kind;
    const char *const *names;
    int64_t min, max;
    /* Whether a caller may leave it out, and its value then. */
    bool optional;
    double preset;
};

#define PRESET(value) .optional = true, .preset = (value)
#define PARAMS(...) .params = ((const struct op_attr[]){ __VA_ARGS__, { 0 } })

#define ATTR_NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define ATTR_BOOL ATTR_ENUM, ATTR_NAMES("false", "true")

/* What an op's link() returns, other than an axis of its result. */
enum {
    /* The op needs all of the axis. */
    LINK_WHOLE = -1,
    /* The op reduces this axis, so partial results must be combined. */
    LINK_SUMMED = -2,
};

/* Masks of enum qnpu_dtype_kind. */
enum {
    KINDS_FLOAT = QNPU_KIND_FLOAT,
    KINDS_INTEGER = QNPU_KIND_SIGNED | QNPU_KIND_UNSIGNED,
    KINDS_NUMBER = KINDS_FLOAT | KINDS_INTEGER,
    KINDS_BITS = KINDS_INTEGER | QNPU_KIND_BOOL,
    KINDS_ALL = KINDS_FLOAT | KINDS_BITS,
};

/* In the initialiser of an op: how many inputs it has. */
#define TAKES(count) .min_inputs = (count), .max_inputs = (count)
#define TAKES_BETWEEN(min, max) .min_inputs = (min), .max_inputs = (max)

struct op {
    const char *name;
    unsigned flags;
    unsigned min_inputs, max_inputs;
    /*
     * For docs/ops.md: the names of its operands, and what it computes. Only an
     * op with a summary is offered by accel_graph_apply().
     */
    const char *operands, *summary;
    /* The attributes that a caller gives, if they are not the node's. */
    const struct op_attr *params;
    /* How many results it has, or ACCEL_OP_ANY_RESULTS. Zero means one. */
    int results;
    /*
     * Adds the op for accel_graph_apply(). Returns its first result, or any
     * node if it has none. NULL here means call_add_node().
     */
    struct accel_value *(*build)(struct call *call);
    /* For an elementwise op: a mask of the enum qnpu_dtype_kind that it takes.
     */
    unsigned kinds;
    /*
     * For the algebraic pass: whether its two inputs may be swapped, whether it
     * compares them, and whether its value is the size in its first attribute.
     */
    bool commutes, compares, is_size;
    /* For build_formula(): the op in terms of others. */
    const char *formula;
    /* Or a function that adds those ops, given the formula's variables. */
    struct accel_value *(*expansion)(struct call *call,
                                     struct accel_value *const *variables);
    /*
     * For a product on the MME, which has MATMUL_ALPHA and an epilogue: the
     * number of inputs before its addends, and a bit for each dimension of its
     * layout that a bias does not vary along.
     */
    unsigned factors, row_dims;
    /* Indexed like the node's attr; unused entries are zero. */
    struct op_attr attrs[NODE_ATTRS];
    /*
     * Sets the type and the shape. The node may come from a text file, so this
     * checks all that lowering relies on, except what is declared above.
     */
    enum accel_status (*infer)(struct accel_value *node);
    /* Adds the packets that compute the node. NULL if none are needed. */
    enum accel_status (*lower)(struct program *program,
                               const struct accel_value *node);
    /*
     * For an op that can be part of a generated kernel: adds the steps that
     * compute it from the steps @inputs, and returns the last.
     */
    unsigned (*expand)(struct tile_program *tiles,
                       const struct accel_value *node, const unsigned *inputs);
    /* For a row of ops/elementwise.c: the same, from operands of one type. */
    unsigned (*compute)(struct tile_program *tiles, enum accel_dtype dtype,
                        const unsigned *operands);
    /*
     * For an op that can be tiled along its outermost axis: whether a tile of
     * the result needs only the same rows of this input, which has an axis of
     * that size. Elementwise ops do not need this hook.
     */
    bool (*follows_rows)(const struct accel_value *node, unsigned input);
    /*
     * For sharding: returns the result axis that corresponds to this axis of an
     * input, so that a shard of the one needs only the same shard of the other.
     * For a write, the result is the destination. Elementwise ops do not need
     * this hook, and any other op without it is not sharded.
     */
    int (*link)(const struct accel_value *node, unsigned input, unsigned axis);
    /*
     * For an op that only moves its inputs: sets @dst to where this input goes,
     * or returns false if it goes nowhere. It is called for each input in
     * order, and on entry @dst still holds the answer for the previous one.
     */
    bool (*destination)(const struct accel_value *node, unsigned input,
                        struct layout *dst);
};

/* Whether the node's op has any of these enum op_flags. */
static inline bool node_is(const struct accel_value *node, unsigned flags)
{
    return node->op->flags & flags;
}

/*
 * follows_rows() for an op that broadcasts, and for one that also works along
 * its last axis.
 */
bool follows_rows_if_same_rank(const struct accel_value *node, unsigned input);
bool follows_rows_but_last_axis(const struct accel_value *node, unsigned input);
/* The value whose axes an op's link() refers to. */
const struct accel_value *node_subject(const struct accel_value *node);
int link_broadcast(const struct accel_value *node, unsigned input,
                   unsigned axis);
int link_leading_axes(const struct accel_value *node, unsigned input,
                      unsigned axis);
/* Whether the rows of a look-up's table can be sharded over several ranks. */
bool table_can_be_sharded(const struct accel_value *table);

/* NULL if ops/table.def lists no such op. */
const struct op *op_find(const char *name, size_t length);
/* The attributes that a caller gives, from 0 until NULL. */
const struct op_attr *op_param(const struct op *op, unsigned index);
int op_result_count(const struct op *op);
/* These check a node, or a part of it, against what its op declares. */
enum accel_status node_check_declared(const struct accel_value *node);
enum accel_status node_check_inputs(const struct accel_value *node);
enum accel_status node_check_attr(const struct accel_value *node,
                                  const struct op_attr *attr, int64_t value);

/* The ops that passes and other ops look for, with their attributes. */
enum {
    TENSOR_NUMBER
};
extern const struct op op_input, op_output;

extern const struct op op_constant;

/* An output of the graph's initialisation graph. */
enum {
    FOLDED_OUTPUT
};
extern const struct op op_folded;

enum {
    SCALAR_LANE
};
extern const struct op op_scalar;
/* False unless @node is a scalar whose value a double holds exactly. */
bool node_number(const struct accel_value *node, double *value);
/* Rounds to a float. False if a 16-bit type would overflow, or lose more bits.
 */
bool dtype_round(enum accel_dtype dtype, double *value);

/* In elements. */
enum {
    VIEW_OFFSET,
    VIEW_STRIDES
};
extern const struct op op_view;

extern const struct op op_copy, op_cast, op_gather, op_embedding_bag;

/* For each axis, the fields of a struct accel_split. */
enum {
    SHARD_AXES,
    SHARD_REPEAT = SHARD_AXES + ACCEL_MAX_RANK,
    SHARD_UNITS = SHARD_REPEAT + ACCEL_MAX_RANK
};
extern const struct op op_shard;

/* Up to two further inputs are added to the product; see matmul_can_add(). */
enum {
    MATMUL_ALPHA,
    MATMUL_SKIP_ZEROS
};
extern const struct op op_matmul;

/* Each of the pairs is for the height and then for the width. */
enum {
    CONV_STRIDE = MATMUL_ALPHA + 1,
    CONV_PAD_BEFORE = CONV_STRIDE + 2,
    /* conv2d is given the padding at the end, and conv2d_nhwc its own size. */
    CONV_PAD_AFTER = CONV_PAD_BEFORE + 2,
    CONV_OUTPUTS = CONV_PAD_AFTER,
    CONV_DILATION = CONV_PAD_AFTER + 2,
    CONV_GROUPS = CONV_DILATION + 2,
    CONV_SKIP_PADDING,
};
extern const struct op op_conv2d_nhwc;

enum {
    REDUCE_KIND,
    REDUCE_AXIS
};
extern const struct op op_reduce;

enum {
    SOFTMAX_AXIS
};
extern const struct op op_softmax;

/* softmax(scale * A B + mask) C, from the inputs A, B, C and perhaps mask. */
enum {
    ATTENTION_SCALE,
    ATTENTION_CAUSAL
};
extern const struct op op_matmul_attention;
/* Whether it can replace these two matmuls and the softmax between them. */
bool matmul_attention_takes(const struct accel_value *scores,
                            const struct accel_value *result);

enum {
    LOOP_ROUNDS
};
enum {
    JOIN_START
};
extern const struct op op_loop, op_end_loop, op_join;

enum {
    CASE_EQUALS
};
extern const struct op op_variable, op_assign, op_begin_case, op_next_case,
    op_otherwise, op_end_case, op_begin_while, op_do, op_end_while;

enum {
    REQUIRE_LOW,
    REQUIRE_HIGH
};
enum {
    DEFINED_SIZE
};
extern const struct op op_check, op_require, op_define_size;

/* Gives a view, whose rank is set, the sizes, offset and strides of @layout. */
void view_from_layout(struct accel_value *view, const struct layout *layout);

/* NULL past the last one. */
const struct op *op_collective(unsigned index);

/* Whether the MME can add @addend after the inputs that @matmul already has. */
bool matmul_can_add(const struct accel_value *matmul,
                    const struct accel_value *addend);
/* What link() returns for the axis that a product sums over. */
int matmul_link_terms(const struct accel_value *node);
/* Whether sums in f32 can be stored as @dtype; and without overflowing. */
bool matmul_can_store(enum accel_dtype dtype);
bool matmul_keeps_range(enum accel_dtype dtype);
bool matmul_is_bias(const struct accel_value *matmul,
                    const struct accel_value *addend);
/* Checks the types of a product of its first two inputs; and its addends. */
enum accel_status matmul_check_types(const struct accel_value *node);
enum accel_status matmul_check_addends(const struct accel_value *node);

#endif
