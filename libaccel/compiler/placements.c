/* SPDX-License-Identifier: MIT */
/* Reports where a launch would put each intermediate value. */
#include <stdlib.h>

#include "accel/inspect.h"
#include "qnpu/mmu.h"

#include "compiler/compile.h"
#include "compiler/ir/writer.h"

struct life {
    bool seen;
    size_t first, last;
};

struct report {
    struct program program;
    /* The values of the image's expressions, and of the graph's. */
    int64_t *values, *sizes;
    uint64_t *addresses;
    struct life *lives;
};

/* Every value that a loop touches is live for the whole loop. */
static void find_lives(struct report *report)
{
    const struct program *program = &report->program;
    struct task *tasks = program->tasks.items;

    for (size_t t = 0, first = 0, end = 0; t < program->tasks.count; t++) {
        if (t == end) {
            first = t;
            end = program_block_end(program, &tasks[t]) - tasks;
        }
        for (unsigned i = 0; i < tasks[t].fixup_count; i++) {
            const struct storage *storage = tasks[t].fixups[i].storage;

            if (storage && storage->kind == STORAGE_TEMPORARY) {
                struct life *life = &report->lives[storage - program->storages];

                *life = (struct life){ true, life->seen ? life->first : first,
                                       end - 1 };
            }
        }
    }
}

static enum accel_status place(struct report *report,
                               const struct accel_target *chip,
                               const int64_t *symbols, size_t symbol_count)
{
    struct program *program = &report->program;
    const struct dim_table *dims = &program->graph->dims;
    const struct recipe_image *image = &program->image;
    struct arena *arena = &program->arena;
    uint64_t sram_size, workspace_size;

    report->values = arena_zeroed(arena, image->exprs.count, sizeof(int64_t));
    report->sizes = arena_zeroed(arena, dims->entries.count, sizeof(int64_t));
    report->addresses =
        arena_zeroed(arena, image->slots.count, sizeof(uint64_t));
    report->lives =
        arena_zeroed(arena, program->graph->nodes.count, sizeof(struct life));
    if (!report->values || !report->sizes || !report->addresses ||
        !report->lives) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    if (symbol_count != image->symbols.count) {
        return error_set(ACCEL_ERROR_INVALID,
                         "plan: the graph takes %zu symbols, but got %zu",
                         image->symbols.count, symbol_count);
    }
    TRY(recipe_evaluate(image, symbols, report->values));
    TRY(dim_table_evaluate(dims, symbols, report->sizes));
    find_lives(report);
    TRY(accel_target_get_figure(chip, "sram-size", &sram_size));
    return recipe_place_slots(image, report->values, sram_size,
                              report->addresses, &workspace_size);
}

static enum accel_status
visit_value(const struct report *report, const struct accel_value *node,
            void (*visit)(void *, const struct accel_placement *), void *opaque)
{
    const struct storage *storage = program_storage(&report->program, node);
    uint64_t address = report->addresses[storage->index];
    bool in_sram = address >= QNPU_SRAM_BASE;
    struct writer writer;
    char *name;

    TRY(writer_open(&writer));
    write_node_name(writer.out, node);
    TRY(writer_close(&writer, ACCEL_OK, &name));
    visit(opaque, &(struct accel_placement){
                      .name = name,
                      .first = report->lives[node->id].first,
                      .last = report->lives[node->id].last,
                      .in_sram = in_sram,
                      .offset = in_sram ? address - QNPU_SRAM_BASE : address,
                      .bytes = storage->half
                                   ? 2 * dim_value(storage->half, report->sizes)
                                   : dim_value(node_bytes(node), report->sizes),
                  });
    free(name);
    return ACCEL_OK;
}

enum accel_status accel_graph_plan_for(
    const struct accel_graph *graph, const struct accel_target *target,
    const struct accel_compile_options *options, const int64_t *symbols,
    size_t symbol_count, void (*visit)(void *, const struct accel_placement *),
    void *opaque)
{
    struct report report = { 0 };

    REQUIRE(graph);
    REQUIRE(target);
    REQUIRE(visit);

    enum accel_status status =
        compile_program(graph, target, options, &report.program);
    struct accel_graph *compiled = report.program.graph;

    if (status == ACCEL_OK) {
        status = place(&report, target, symbols, symbols ? symbol_count : 0);
    }
    for (size_t id = 0; status == ACCEL_OK && id < compiled->nodes.count;
         id++) {
        if (report.lives[id].seen) {
            status =
                visit_value(&report, compiled->nodes.items[id], visit, opaque);
        }
    }
    program_free(&report.program);
    accel_graph_destroy(compiled);
    return status;
}

enum accel_status
accel_graph_plan(const struct accel_graph *graph, struct accel_device *device,
                 const struct accel_compile_options *options,
                 const int64_t *symbols, size_t symbol_count,
                 void (*visit)(void *, const struct accel_placement *),
                 void *opaque)
{
    REQUIRE(device);
    return accel_graph_plan_for(graph, accel_device_target(device), options,
                                symbols, symbol_count, visit, opaque);
}
