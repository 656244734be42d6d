/* SPDX-License-Identifier: MIT */
/* The passes, in their order. */
#include "compiler/passes/pipeline.h"

#include <string.h>

static const struct pass *const pipeline[] = {
    &pass_dead_code,        &pass_copies,
    &pass_share_variables,  &pass_common_subexpressions,
    &pass_algebraic,        &pass_fold_constants,
    &pass_fuse_epilogues,   &pass_fuse_attention,
    &pass_fuse_casts,       &pass_slice,
    &pass_fuse_elementwise, &pass_double_buffer,
    &pass_layout,
};

#define PASS_COUNT (sizeof(pipeline) / sizeof(*pipeline))

/* This pass and later ones produce forms that earlier passes cannot handle. */
#define FIRST_LATE_PASS (&pass_slice)

const char *accel_pass_name(unsigned index)
{
    return index < PASS_COUNT ? pipeline[index]->name : NULL;
}

static unsigned index_of(const struct pass *pass)
{
    unsigned index = 0;

    while (pipeline[index] != pass) {
        index++;
    }
    return index;
}

bool pipeline_is_past(const struct accel_graph *graph, const struct pass *pass)
{
    return graph->first_pass > index_of(pass);
}

unsigned accel_graph_first_pass(const struct accel_graph *graph)
{
    return graph ? graph->first_pass : 0;
}

enum accel_status pipeline_find(const char *name, size_t length,
                                unsigned *index)
{
    for (*index = 0; *index < PASS_COUNT; ++*index) {
        if (strlen(pipeline[*index]->name) == length &&
            memcmp(pipeline[*index]->name, name, length) == 0) {
            return ACCEL_OK;
        }
    }
    error_set(ACCEL_ERROR_INVALID, "there is no pass \"%.*s\"; the passes are",
              (int)(length < 64 ? length : 64), name);
    for (size_t i = 0; i < PASS_COUNT; i++) {
        error_set(ACCEL_ERROR_INVALID, "%s%s %s", accel_last_error(),
                  i ? "," : "", pipeline[i]->name);
    }
    return ACCEL_ERROR_INVALID;
}

enum accel_status pipeline_parse(const char *names, uint64_t *passes)
{
    for (*passes = 0; names && *names;) {
        size_t length = strcspn(names, ",");
        unsigned index;

        TRY(pipeline_find(names, length, &index));
        *passes |= UINT64_C(1) << index;
        names += length + (names[length] == ',');
    }
    return ACCEL_OK;
}

static enum accel_status run(struct accel_graph *graph,
                             const struct target *target, unsigned index)
{
    if (index >= index_of(FIRST_LATE_PASS)) {
        graph->first_pass = index + 1;
    }
    return pass_run(pipeline[index], graph, target);
}

enum accel_status pipeline_run(struct accel_graph *graph,
                               const struct target *target, uint64_t skipped,
                               pass_observer *after_pass, const void *opaque)
{
    graph_analyse(graph);
    TRY(pipeline_restore(graph));
    for (unsigned i = graph->first_pass; i < PASS_COUNT; i++) {
        if (!(skipped >> i & 1)) {
            TRY(run(graph, target, i));
            TRY(after_pass(opaque, graph, i));
        }
    }
    return ACCEL_OK;
}

enum accel_status pipeline_restore(struct accel_graph *graph)
{
    if (!pipeline_is_past(graph, &pass_layout)) {
        return ACCEL_OK;
    }
    return pass_run(&pass_layout, graph, &(struct target){ 0 });
}

enum accel_status accel_graph_run_pass_for(
    struct accel_graph *graph, const struct accel_target *target,
    const struct accel_compile_options *options, const char *name,
    void (*remark)(void *, const struct accel_remark *), void *opaque)
{
    struct accel_compile_options checked;
    struct target goal;
    unsigned index;

    REQUIRE(graph);
    REQUIRE(target);
    REQUIRE(name);
    TRY(pipeline_find(name, strlen(name), &index));
    if (index < graph->first_pass) {
        return error_set(ACCEL_ERROR_INVALID, "%s cannot run after %s", name,
                         pipeline[graph->first_pass - 1]->name);
    }
    TRY(options_read(&checked, options));
    target_init(&goal, target, &checked);
    goal.remark = remark;
    goal.opaque = opaque;
    graph_analyse(graph);
    return run(graph, &goal, index);
}

enum accel_status accel_graph_run_pass(
    struct accel_graph *graph, struct accel_device *device, const char *name,
    void (*remark)(void *, const struct accel_remark *), void *opaque)
{
    REQUIRE(device);
    return accel_graph_run_pass_for(graph, accel_device_target(device), NULL,
                                    name, remark, opaque);
}
