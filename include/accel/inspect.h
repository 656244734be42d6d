/* SPDX-License-Identifier: MIT */
/*
 * Compiler introspection, for tools such as accel-opt.
 *
 * The caller must free() text that is returned through a char **. All text from
 * these functions is valid UTF-8 with no control character but the newline,
 * whatever bytes the names in the graph hold. The struct passed to a callback
 * is valid until the callback returns. Later versions may add fields at its
 * end.
 */
#ifndef ACCEL_INSPECT_H
#define ACCEL_INSPECT_H

#include "accel/target.h"

#ifdef __cplusplus
extern "C" {
#endif

enum accel_status accel_graph_to_text(const struct accel_graph *graph,
                                      char **text);
/* A parse error's message starts with "@source:LINE:COLUMN: ". */
enum accel_status accel_graph_from_text(const char *text, size_t size,
                                        const char *source,
                                        struct accel_graph **graph);

/*
 * Disassembles a recipe's tables, packets and kernels. The text cannot be
 * parsed back into a recipe.
 */
enum accel_status accel_recipe_to_text(const struct accel_recipe *recipe,
                                       char **text);

struct accel_node_info {
    /* The N of %N in the text form. */
    size_t number;
    const char *op;
    /* As in the text form; each is empty if there is none. */
    const char *name, *attributes, *type;
    const size_t *inputs;
    size_t input_count;
    /* The node whose kernel computes this one: @number, unless it is fused. */
    size_t kernel;
};

enum accel_status
accel_graph_visit(const struct accel_graph *graph,
                  void (*visit)(void *opaque, const struct accel_node_info *),
                  void *opaque);

/* Why a pass did not fuse two ops. */
struct accel_remark {
    const char *pass;
    const char *producer, *consumer;
    const char *reason;
};

/*
 * Runs one of accel_pass_name()'s passes on the graph, in place. This
 * invalidates all pointers to the graph's values. After a failure the graph can
 * only be destroyed. @remark may be NULL.
 */
enum accel_status accel_graph_run_pass(
    struct accel_graph *graph, struct accel_device *device, const char *name,
    void (*remark)(void *opaque, const struct accel_remark *), void *opaque);
/* The same for a target, with the SRAM size and flags of @options if given. */
enum accel_status accel_graph_run_pass_for(
    struct accel_graph *graph, const struct accel_target *target,
    const struct accel_compile_options *options, const char *name,
    void (*remark)(void *opaque, const struct accel_remark *), void *opaque);
/*
 * The index of the first pass that may still run. Once certain passes have run,
 * the ones before them no longer can.
 */
unsigned accel_graph_first_pass(const struct accel_graph *graph);

/* Where an intermediate value is stored, and its lifetime. */
struct accel_placement {
    const char *name;
    /* The first and last packet that touch it, counted in the graph's order. */
    size_t first, last;
    bool in_sram;
    /* From the start of the stream's SRAM, or of its workspace in HBM. */
    uint64_t offset;
    uint64_t bytes;
};

/* Compiles the graph, and places its values as a launch on @device would. */
enum accel_status
accel_graph_plan(const struct accel_graph *graph, struct accel_device *device,
                 const struct accel_compile_options *options,
                 const int64_t *symbols, size_t symbol_count,
                 void (*visit)(void *opaque, const struct accel_placement *),
                 void *opaque);
enum accel_status accel_graph_plan_for(
    const struct accel_graph *graph, const struct accel_target *target,
    const struct accel_compile_options *options, const int64_t *symbols,
    size_t symbol_count,
    void (*visit)(void *opaque, const struct accel_placement *), void *opaque);

#ifdef __cplusplus
}
#endif

#endif
