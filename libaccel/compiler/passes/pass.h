/* SPDX-License-Identifier: MIT */
/* Passes over the graph. Each is optional, and takes linear time. */
#ifndef LIBACCEL_COMPILER_PASSES_PASS_H
#define LIBACCEL_COMPILER_PASSES_PASS_H

#include "accel/inspect.h"

#include "compiler/ir/op.h"
#include "runtime/target.h"

/* What the graph is compiled for. */
struct target {
    uint64_t figures[QNPU_FIGURE_END];
    uint64_t sram_size;
    /* Rewrite rules that change how a result is rounded are off. */
    bool exact;
    /* If not NULL, called with the reason whenever two ops are not fused. */
    void (*remark)(void *opaque, const struct accel_remark *);
    void *opaque;
};

/* Copies and checks the caller's options, which may be NULL. */
enum accel_status options_read(struct accel_compile_options *options,
                               const struct accel_compile_options *given);
void target_init(struct target *target, const struct accel_target *chip,
                 const struct accel_compile_options *options);

/* One run of a pass. */
struct rewrite {
    struct accel_graph *graph;
    const struct pass *pass;
    const struct target *target;
    /* For the pass's own tables. */
    struct arena arena;
    bool progress;
    /* For each node: its replacement, and whether it is to be removed. */
    struct accel_value **replacements;
    bool *removed;
    /* The nodes in their new order, if the pass gives one. */
    ARRAY(struct accel_value *) order;
};

struct pass {
    const char *name;
    /* The graph is analysed before, and again after if there was progress. */
    enum accel_status (*run)(struct rewrite *rewrite);
};

enum accel_status pass_run(const struct pass *pass, struct accel_graph *graph,
                           const struct target *target);

/*
 * Returns a zeroed entry for each node, plus one that all added nodes share; or
 * NULL.
 */
void *rewrite_table(struct rewrite *rewrite, size_t entry_size);

/*
 * A pass that adds or moves nodes must list every node in the new order, with
 * these two. An added node has at most one input. It takes the type, shape and
 * scope of @like, unless that is NULL.
 */
enum accel_status rewrite_keep(struct rewrite *rewrite,
                               struct accel_value *node);
struct accel_value *rewrite_add(struct rewrite *rewrite, const struct op *op,
                                struct accel_value *input,
                                const struct accel_value *like);

void rewrite_remove(struct rewrite *rewrite, struct accel_value *node);
/* Removes @node, and redirects its users to @other, which must precede it. */
void rewrite_replace(struct rewrite *rewrite, struct accel_value *node,
                     struct accel_value *other);
/* Applies the replacements so far to the inputs of @node. */
void rewrite_inputs(struct rewrite *rewrite, struct accel_value *node);

/* Says why @producer is not fused with @consumer. Returns false. */
__attribute__((format(printf, 4, 5))) bool
rewrite_remark(const struct rewrite *rewrite,
               const struct accel_value *producer,
               const struct accel_value *consumer, const char *format, ...);
/* Whether @producer can be fused into its only user; if not, reports why. */
bool rewrite_can_absorb(const struct rewrite *rewrite,
                        const struct accel_value *producer,
                        const struct accel_value *consumer);

/* Checks that fuse-elementwise could have made the graph's fusion groups. */
enum accel_status graph_check_fusions(struct accel_graph *graph,
                                      const struct accel_value **culprit);

extern const struct pass pass_dead_code;
extern const struct pass pass_copies;
extern const struct pass pass_share_variables;
extern const struct pass pass_common_subexpressions;
extern const struct pass pass_algebraic;
extern const struct pass pass_fuse_epilogues;
extern const struct pass pass_fuse_casts;
extern const struct pass pass_fuse_elementwise;
extern const struct pass pass_fold_constants;
extern const struct pass pass_fuse_attention;
extern const struct pass pass_slice;
extern const struct pass pass_double_buffer;
extern const struct pass pass_layout;

#endif
