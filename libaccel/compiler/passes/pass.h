/* SPDX-License-Identifier: MIT */
/* Passes over the graph. Each is optional, and takes linear time. */
#ifndef LIBACCEL_COMPILER_PASSES_PASS_H
#define LIBACCEL_COMPILER_PASSES_PASS_H

#include "accel/inspect.h"
#include "qnpu/figures.h"

#include "compiler/ir/op.h"

/* What the graph is compiled for. */
struct target {
    uint64_t figures[QNPU_FIGURE_END];
    uint64_t sram_size;
    /* Hears why ops are left apart, if it is not NULL. */
    void (*remark)(void *opaque, const struct accel_remark *);
    void *opaque;
};

enum accel_status target_init(struct target *target,
                              struct accel_device *device);

/* One run of a pass. */
struct rewrite {
    struct accel_graph *graph;
    const struct pass *pass;
    const struct target *target;
    /* For the pass's own tables. */
    struct arena arena;
    bool progress;
    /* By node: what takes its place, and whether it goes. */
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

/* Zeroed entries by node, and one more that all added nodes share; or NULL. */
void *rewrite_table(struct rewrite *rewrite, size_t entry_size);

/*
 * A pass that adds or moves nodes names each node in its new order. An added
 * one has one input or none, and the type, shape and scope of @like, if there
 * is one.
 */
enum accel_status rewrite_keep(struct rewrite *rewrite,
                               struct accel_value *node);
struct accel_value *rewrite_add(struct rewrite *rewrite, const struct op *op,
                                struct accel_value *input,
                                const struct accel_value *like);

void rewrite_remove(struct rewrite *rewrite, struct accel_value *node);
/* Removes @node, and has its users use @other, which comes before it. */
void rewrite_replace(struct rewrite *rewrite, struct accel_value *node,
                     struct accel_value *other);
/* Applies the replacements so far to the inputs of @node. */
void rewrite_inputs(struct rewrite *rewrite, struct accel_value *node);

/* Says why @producer is not fused with @consumer. Returns false. */
__attribute__((format(printf, 4, 5))) bool
rewrite_remark(const struct rewrite *rewrite,
               const struct accel_value *producer,
               const struct accel_value *consumer, const char *format, ...);
/* Whether @producer can become part of its only user; if not, remarks on it. */
bool rewrite_can_absorb(const struct rewrite *rewrite,
                        const struct accel_value *producer,
                        const struct accel_value *consumer);

/* That fuse-elementwise could have made the graph's groups. */
enum accel_status graph_check_fusions(struct accel_graph *graph,
                                      const struct accel_value **culprit);

extern const struct pass pass_dead_code;
extern const struct pass pass_copies;
extern const struct pass pass_common_subexpressions;
extern const struct pass pass_fuse_epilogues;
extern const struct pass pass_fuse_casts;
extern const struct pass pass_fuse_elementwise;
extern const struct pass pass_fold_constants;
extern const struct pass pass_fuse_attention;
extern const struct pass pass_slice;
extern const struct pass pass_double_buffer;
extern const struct pass pass_layout;

#endif
