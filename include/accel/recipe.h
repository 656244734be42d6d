/* SPDX-License-Identifier: MIT */
/*
 * Recipes: compiled graphs. One serves every value of its graph's symbols, and
 * one launch is one job.
 */
#ifndef ACCEL_RECIPE_H
#define ACCEL_RECIPE_H

#include "accel/graph.h"
#include "accel/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

struct accel_recipe;

enum accel_compile_flags {
    /* Neither look in the disk cache nor add to it. */
    ACCEL_COMPILE_NO_CACHE = 1 << 0,
    /* Choose slices by HBM traffic alone, and not by modelled time. */
    ACCEL_COMPILE_LEAST_TRAFFIC = 1 << 1,
};

struct accel_compile_options {
    size_t struct_size;
    /* Optional passes to leave out, by name, with commas between; or NULL. */
    const char *skip_passes;
    /* Slice to fit this many bytes of SRAM; zero for all that a stream has. */
    uint64_t sram_size;
    /*
     * Each launch then waits, and writes the values that match these patterns
     * as .npy files. NULL leaves it to ACCEL_DUMP and ACCEL_DUMP_DIR.
     */
    const char *dump;
    const char *dump_dir;
    /* Of enum accel_compile_flags. */
    uint64_t flags;
};

/*
 * The graph is not changed, and may be destroyed. @options may be NULL. The
 * recipe comes from the disk cache if that has it: see docs/recipes.md.
 */
enum accel_status accel_graph_compile(
    const struct accel_graph *graph, struct accel_device *device,
    const struct accel_compile_options *options, struct accel_recipe **recipe);
/* Launches that have not ended keep what they need of it. */
void accel_recipe_destroy(struct accel_recipe *recipe);

/* The optional passes in their order, from index 0 until NULL. */
const char *accel_pass_name(unsigned index);

/* How many graphs this process has compiled, and not found in the cache. */
uint64_t accel_compile_count(void);

/* The first eight bytes of a recipe file. */
#define ACCEL_RECIPE_MAGIC "QNPURCP"

/* A regular file is replaced at once, or not at all. */
enum accel_status accel_recipe_save(const struct accel_recipe *recipe,
                                    const char *path);
/*
 * A recipe is code: it can reach all buffers of the open device. With no
 * @device it can be looked at and saved, but not launched. If the recipe has
 * folded constants, loading runs a job that computes them, and waits for it.
 */
enum accel_status accel_recipe_load(struct accel_device *device,
                                    const char *path,
                                    struct accel_recipe **recipe);
enum accel_status accel_recipe_load_memory(struct accel_device *device,
                                           const void *data, size_t size,
                                           struct accel_recipe **recipe);

/* Names last as long as their recipe. */
struct accel_symbol_info {
    size_t struct_size;
    const char *name;
    int64_t min, max;
};

struct accel_tensor_info {
    size_t struct_size;
    const char *name;
    enum accel_dtype dtype;
    unsigned rank;
    int64_t shape[ACCEL_MAX_RANK];
    int64_t bytes;
    /* It is an output, or an input that a launch changes. */
    bool written;
    uint8_t reserved[7];
};

size_t accel_recipe_symbol_count(const struct accel_recipe *recipe);
size_t accel_recipe_tensor_count(const struct accel_recipe *recipe);
enum accel_status accel_recipe_get_symbol(const struct accel_recipe *recipe,
                                          size_t index,
                                          struct accel_symbol_info *info);
/* @symbols is as for a launch. If it is NULL, a size that needs it is -1. */
enum accel_status accel_recipe_get_tensor(const struct accel_recipe *recipe,
                                          size_t index, const int64_t *symbols,
                                          struct accel_tensor_info *info);

/*
 * The HBM that a launch with these @symbols takes for its intermediate values,
 * on a stream with @sram_size bytes of SRAM.
 */
enum accel_status accel_recipe_get_workspace(const struct accel_recipe *recipe,
                                             const int64_t *symbols,
                                             uint64_t sram_size,
                                             uint64_t *bytes);

/* Where an input or output lies. @offset is a multiple of its element size. */
struct accel_binding {
    struct accel_buffer *buffer;
    uint64_t offset;
};

struct accel_launch {
    size_t struct_size;
    /*
     * One for each input and output, in the graph's order. A tensor that is
     * written must not overlap another.
     */
    const struct accel_binding *tensors;
    size_t tensor_count;
    /* One for each symbol, in the graph's order. */
    const int64_t *symbols;
    size_t symbol_count;
};

/*
 * Checks the sizes and queues the job. Intermediate values go to the stream's
 * SRAM as far as they fit at these sizes, and the rest to HBM that the stream
 * keeps for the purpose.
 */
enum accel_status accel_recipe_launch(struct accel_recipe *recipe,
                                      struct accel_stream *stream,
                                      const struct accel_launch *launch);

#ifdef __cplusplus
}
#endif

#endif
