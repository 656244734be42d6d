/* SPDX-License-Identifier: MIT */
/*
 * A recipe is a compiled graph. One recipe serves every value of its graph's
 * symbols, and each launch of it is one job.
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
    /* Choose the tiling by HBM traffic alone, not by modelled time. */
    ACCEL_COMPILE_LEAST_TRAFFIC = 1 << 1,
    /* Apply no rewrite rule that changes how a result is rounded. */
    ACCEL_COMPILE_EXACT = 1 << 2,
};

struct accel_compile_options {
    size_t struct_size;
    /* A comma-separated list of optional passes to skip, or NULL. */
    const char *skip_passes;
    /*
     * Tile to fit this many bytes of SRAM. Zero means all of a stream's SRAM.
     */
    uint64_t sram_size;
    /*
     * Patterns of values to dump, and the folder for them. Each launch then
     * waits for its job, and writes the matching values as .npy files. If these
     * are NULL, ACCEL_DUMP and ACCEL_DUMP_DIR apply.
     */
    const char *dump;
    const char *dump_dir;
    /* A mask of enum accel_compile_flags. */
    uint64_t flags;
};

/*
 * The graph is not changed, and may be destroyed. @options may be NULL. The
 * recipe comes from the disk cache if it is there: see docs/recipes.md.
 */
enum accel_status accel_graph_compile(
    const struct accel_graph *graph, struct accel_device *device,
    const struct accel_compile_options *options, struct accel_recipe **recipe);
/* Adds a reference, and returns @recipe. */
struct accel_recipe *accel_recipe_retain(struct accel_recipe *recipe);
/* Drops a reference. Launches in flight keep what they need. */
void accel_recipe_destroy(struct accel_recipe *recipe);

/* The optional passes in their order, from index 0 until NULL. */
const char *accel_pass_name(unsigned index);

/* How many graphs this process has compiled. Cache hits do not count. */
uint64_t accel_compile_count(void);

/* The first eight bytes of a recipe file. */
#define ACCEL_RECIPE_MAGIC "QNPURCP"

/* A regular file is replaced atomically. */
enum accel_status accel_recipe_save(const struct accel_recipe *recipe,
                                    const char *path);
/* Gives the bytes of that file. The caller must free() them. */
enum accel_status accel_recipe_save_memory(const struct accel_recipe *recipe,
                                           void **data, size_t *size);
/*
 * A recipe is code: it can access all buffers of the open device. If @device is
 * NULL, it can be inspected and saved, but not launched. If the recipe has
 * folded constants, loading runs a job that computes them, and waits for it.
 */
enum accel_status accel_recipe_load(struct accel_device *device,
                                    const char *path,
                                    struct accel_recipe **recipe);
enum accel_status accel_recipe_load_memory(struct accel_device *device,
                                           const void *data, size_t size,
                                           struct accel_recipe **recipe);

/* Names are valid as long as their recipe. */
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
    /* The start of @shape. */
    int64_t first_sizes[5];
    int64_t bytes;
    /* It is an output, or an input that a launch changes. */
    bool written;
    uint8_t reserved[7];
    int64_t shape[ACCEL_MAX_RANK];
};

size_t accel_recipe_symbol_count(const struct accel_recipe *recipe);
size_t accel_recipe_tensor_count(const struct accel_recipe *recipe);
enum accel_status accel_recipe_get_symbol(const struct accel_recipe *recipe,
                                          size_t index,
                                          struct accel_symbol_info *info);
/*
 * @symbols is as for a launch. If it is NULL, a size that depends on a symbol
 * is -1.
 */
enum accel_status accel_recipe_get_tensor(const struct accel_recipe *recipe,
                                          size_t index, const int64_t *symbols,
                                          struct accel_tensor_info *info);

/*
 * The HBM that a launch with these @symbols needs for its intermediate values,
 * on a stream with @sram_size bytes of SRAM.
 */
enum accel_status accel_recipe_get_workspace(const struct accel_recipe *recipe,
                                             const int64_t *symbols,
                                             uint64_t sram_size,
                                             uint64_t *bytes);

/*
 * Where an input or output is stored. @offset must be a multiple of its element
 * size.
 */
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
 * SRAM as far as they fit at these sizes, and the rest to the stream's
 * workspace in HBM.
 */
enum accel_status accel_recipe_launch(struct accel_recipe *recipe,
                                      struct accel_stream *stream,
                                      const struct accel_launch *launch);

#ifdef __cplusplus
}
#endif

#endif
