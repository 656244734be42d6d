/* SPDX-License-Identifier: MIT */
/*
 * Compiles a graph to a recipe: tries the cache, then runs the passes and the
 * back end.
 */
#include "compiler/compile.h"

#include <stdatomic.h>
#include <string.h>

#include "compiler/cache/cache.h"
#include "compiler/debug.h"
#include "compiler/passes/dump.h"
#include "compiler/passes/pipeline.h"
#include "util/os.h"

static atomic_uint_fast64_t compile_count;

uint64_t accel_compile_count(void)
{
    return compile_count;
}

static enum accel_status generate(struct program *program)
{
    TRY(lower(program));
    TRY(plan_memory(program));
    TRY(synchronise(program));
    TRY(sequence(program));
    TRY(compute_round_values(program));
    return emit(program);
}

/* No pass runs on the init graph, so each op rounds its result to its type. */
static enum accel_status generate_init(struct program *program)
{
    struct program init = { .graph = program->graph->init };

    if (!init.graph) {
        return ACCEL_OK;
    }
    TRY(recipe_image_add_init(&program->image));

    enum accel_status status = generate(&init);

    *program->image.init = init.image;
    init.image = (struct recipe_image){ 0 };
    program_free(&init);
    return status;
}

static enum accel_status require_figure(const struct target *target,
                                        enum qnpu_figure which,
                                        struct recipe_image *image)
{
    const char *name = accel_figure_name(which);
    struct recipe_figure figure = { .name = image->strings.count,
                                    .value = target->figures[which] };

    TRY(array_append(&image->strings, name, strlen(name) + 1));
    return array_push(&image->figures, &figure);
}

static enum accel_status note_figures(const struct accel_graph *graph,
                                      const struct target *target,
                                      struct recipe_image *image)
{
    /* What the bits of an E4M3 mean depends on the device. */
    for_each_node(node, graph) {
        if (node->dtype == ACCEL_E4M3) {
            return require_figure(target, QNPU_FIGURE_E4M3_MAX, image);
        }
    }
    return graph->init ? note_figures(graph->init, target, image) : ACCEL_OK;
}

static enum accel_status add_dumps(struct accel_graph *graph,
                                   const char *wanted)
{
    const char *patterns = wanted ? wanted : os_variable("ACCEL_DUMP");
    size_t count = 0;

    if (!patterns || !*patterns) {
        return ACCEL_OK;
    }
    TRY(graph_add_dumps(graph, patterns, &count));
    /* The variable may be meant for another of the program's graphs. */
    if (wanted && count == 0) {
        return error_set(ACCEL_ERROR_INVALID,
                         "compile: no value to dump matches \"%.200s\"",
                         wanted);
    }
    return ACCEL_OK;
}

static enum accel_status compile(const struct accel_graph *graph,
                                 const struct accel_target *chip,
                                 const struct accel_compile_options *options,
                                 const struct debug *debug,
                                 struct program *program)
{
    struct target target;
    uint64_t skipped;

    TRY(pipeline_parse(options->skip_passes, &skipped));
    target_init(&target, chip, options);
    TRY(graph_copy(graph, &program->graph));
    TRY(add_dumps(program->graph, options->dump));
    TRY(pipeline_run(program->graph, &target, skipped, debug_after_pass,
                     debug));
    memcpy(program->figures, target.figures, sizeof(program->figures));
    TRY(generate_init(program));
    TRY(generate(program));
    return note_figures(graph, &target, &program->image);
}

enum accel_status compile_program(const struct accel_graph *graph,
                                  const struct accel_target *chip,
                                  const struct accel_compile_options *given,
                                  struct program *program)
{
    struct accel_compile_options options;

    TRY(options_read(&options, given));
    return compile(graph, chip, &options, &(struct debug){ 0 }, program);
}

static enum accel_status find_or_compile(
    const struct accel_graph *graph, const struct accel_target *chip,
    const struct accel_compile_options *options, struct program *program)
{
    struct cache_entry entry = { 0 };
    struct debug debug = { 0 };
    /* The options that affect a cacheable recipe. */
    uint64_t key[] = { 0, options->sram_size, options->flags };

    _Static_assert(sizeof(*options) ==
                       offsetof(struct accel_compile_options, flags) +
                           sizeof(uint64_t),
                   "a new option may belong in the key");
    TRY(pipeline_parse(options->skip_passes, &key[0]));
    TRY(debug_begin(&debug, graph));
    if (!(options->flags & ACCEL_COMPILE_NO_CACHE) && !debug.passes &&
        !debug.validate && !options->dump && !os_variable("ACCEL_DUMP")) {
        TRY(cache_locate(&entry, graph, chip, key, sizeof(key)));
    }
    if (cache_load(&entry, &program->image)) {
        return ACCEL_OK;
    }
    TRY(compile(graph, chip, options, &debug, program));
    compile_count++;
    cache_store(&entry, &program->image);
    return ACCEL_OK;
}

/* Loads the recipe on @device, unless that is NULL. */
static enum accel_status make_recipe(const struct accel_graph *graph,
                                     const struct accel_target *chip,
                                     struct accel_device *device,
                                     const struct accel_compile_options *given,
                                     struct accel_recipe **recipe)
{
    struct accel_compile_options options;
    struct program program = { 0 };

    TRY(options_read(&options, given));

    enum accel_status status = find_or_compile(graph, chip, &options, &program);

    if (status == ACCEL_OK) {
        status = recipe_create(device, &program.image, recipe);
    }
    if (status == ACCEL_OK && options.dump_dir) {
        status = recipe_set_dump_dir(*recipe, options.dump_dir);
    }
    if (status != ACCEL_OK) {
        accel_recipe_destroy(*recipe);
        *recipe = NULL;
    }
    program_free(&program);
    accel_graph_destroy(program.graph);
    return status;
}

enum accel_status accel_graph_compile(
    const struct accel_graph *graph, struct accel_device *device,
    const struct accel_compile_options *options, struct accel_recipe **recipe)
{
    REQUIRE(recipe);
    *recipe = NULL;
    REQUIRE(graph);
    REQUIRE(device);
    return make_recipe(graph, accel_device_target(device), device, options,
                       recipe);
}

enum accel_status accel_graph_compile_for(
    const struct accel_graph *graph, const struct accel_target *target,
    const struct accel_compile_options *options, struct accel_recipe **recipe)
{
    REQUIRE(recipe);
    *recipe = NULL;
    REQUIRE(graph);
    REQUIRE(target);
    return make_recipe(graph, target, NULL, options, recipe);
}
