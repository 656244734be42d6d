/* SPDX-License-Identifier: MIT */
/* A ggml backend: it finds or builds the recipe for each graph, and runs it. */
#include <inttypes.h>

#include "call.h"

#define MAX_PLANS 64

/* The recipe for the graphs of one structure whose numbers fit a pattern. */
typedef struct Plan {
    Structure *structure;
    size_t count;
    Pattern pattern;
    /* Set if a more general pattern could not be translated. */
    bool rigid;
    Program program;
    Call latest;
} Plan;

typedef struct Backend {
    struct ggml_backend ggml;
    Device *device;
    Queue queue;
    /* The most recently used is first. */
    Plan *plans[MAX_PLANS];
    size_t plan_count;
    uint64_t graphs, recipes;
} Backend;

static void plan_free(Plan *plan)
{
    free(plan->structure);
    pattern_free(&plan->pattern);
    program_free(&plan->program);
    call_free(&plan->latest);
    free(plan);
}

static Plan *bring_to_front(Backend *backend, size_t index)
{
    Plan *plan = backend->plans[index];

    memmove(&backend->plans[1], &backend->plans[0], index * sizeof(plan));
    return backend->plans[0] = plan;
}

/* The new plan takes ownership of @pattern, and replaces any plan at @index. */
static Plan *add_plan(Backend *backend, const Sketch *sketch, Pattern pattern,
                      size_t index)
{
    Plan plan = { .count = sketch->count, .pattern = pattern };

    if (translate(sketch, &pattern, backend->device->accel, &plan.program) !=
        ACCEL_OK) {
        pattern_free(&pattern);
        return NULL;
    }
    backend->recipes++;
    GGML_LOG_DEBUG("%s: recipe %" PRIu64 " has %zu tensors and %zu symbols\n",
                   backend->device->name, backend->recipes, sketch->count,
                   pattern.symbols - 1);
    plan.structure =
        duplicate(sketch->structure, sketch->count, sizeof(Structure));
    index = MIN(index, MAX_PLANS - 1);
    if (index < backend->plan_count) {
        plan_free(backend->plans[index]);
    } else {
        backend->plan_count++;
    }
    backend->plans[index] = duplicate(&plan, 1, sizeof(plan));
    return bring_to_front(backend, index);
}

/* Returns the values of the plan's symbols, or NULL if it does not fit. */
static int64_t *match(const Plan *plan, const Sketch *sketch)
{
    int64_t *values = allocate(plan->pattern.symbols, sizeof(*values));

    if (pattern_match(&plan->pattern, sketch->numbers, values)) {
        return values;
    }
    free(values);
    return NULL;
}

static Plan *find_plan(Backend *backend, const Sketch *sketch)
{
    size_t kin = MAX_PLANS;
    Plan *plan = NULL;

    for (size_t i = 0; i < backend->plan_count; i++) {
        const Plan *old = backend->plans[i];
        int64_t *values;

        if (old->count != sketch->count ||
            memcmp(old->structure, sketch->structure,
                   old->count * sizeof(Structure)) != 0) {
            continue;
        }
        if ((values = match(old, sketch))) {
            free(values);
            return bring_to_front(backend, i);
        }
        kin = old->rigid ? kin : MIN(kin, i);
    }
    if (kin < MAX_PLANS) {
        Plan *old = backend->plans[kin];

        plan = add_plan(backend, sketch,
                        pattern_widen(&old->pattern, sketch->numbers), kin);
        if (plan) {
            return plan;
        }
        GGML_LOG_DEBUG("%s: this graph needs fixed sizes: %s\n",
                       backend->device->name, accel_last_error());
        old->rigid = true;
    }
    return add_plan(
        backend, sketch,
        pattern_exact(sketch->numbers, sketch->count * NUMBERS_PER_TENSOR),
        backend->plan_count);
}

static bool run_sketch(Backend *backend, const Sketch *sketch, uint64_t uid)
{
    Plan *plan = find_plan(backend, sketch);
    int64_t *symbols = plan ? match(plan, sketch) : NULL;

    if (!symbols) {
        GGML_LOG_ERROR("%s: cannot compile a graph: %s\n",
                       backend->device->name,
                       plan ? "a size is past 2^40" : accel_last_error());
        return false;
    }
    call_prepare(&plan->latest, &plan->program, sketch, symbols,
                 plan->pattern.symbols);
    plan->latest.uid = uid;
    plan->latest.generation = backend->device->generation;
    return call_run(&plan->latest, &plan->program, &backend->queue);
}

static bool run(Backend *backend, const struct ggml_cgraph *graph)
{
    Sketch sketch;

    for (size_t i = 0; graph->uid && i < backend->plan_count; i++) {
        const Call *call = &backend->plans[i]->latest;

        if (call->uid == graph->uid &&
            call->generation == backend->device->generation) {
            return call_run(call, &bring_to_front(backend, i)->program,
                            &backend->queue);
        }
    }

    bool ok = sketch_make(&sketch, graph) &&
              (!sketch.count || run_sketch(backend, &sketch, graph->uid));

    sketch_free(&sketch);
    return ok;
}

/* Waits for the result, because ggml's later wait cannot report a failure. */
static enum ggml_status graph_compute(ggml_backend_t ggml,
                                      struct ggml_cgraph *graph)
{
    Backend *backend = ggml->context;

    if (backend->device->damaged) {
        GGML_LOG_ERROR("%s: no graph runs after a failed write to a tensor\n",
                       backend->device->name);
        return GGML_STATUS_FAILED;
    }
    backend->graphs++;
    return run(backend, graph) ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

/* Keeps inputs live to the end, so that no result needs a bounce buffer. */
static void graph_optimize(ggml_backend_t ggml, struct ggml_cgraph *graph,
                           struct ggml_backend_graph_optimize_params *params)
{
    for (int i = 0; params && i < graph->n_nodes; i++) {
        for (int j = 0; j < GGML_MAX_SRC; j++) {
            struct ggml_tensor *src = graph->nodes[i]->src[j];

            src = src && src->view_src ? src->view_src : src;
            if (src && src->op == GGML_OP_NONE && !src->data &&
                !ggml_op_is_empty(graph->nodes[i]->op)) {
                params->add_alloc_dep(params->user_data, src,
                                      graph->nodes[graph->n_nodes - 1]);
            }
        }
    }
}

static const char *get_name(ggml_backend_t ggml)
{
    const Backend *backend = ggml->context;

    return backend->device->name;
}

static void backend_free(ggml_backend_t ggml)
{
    Backend *backend = ggml->context;

    if (backend->graphs) {
        GGML_LOG_INFO("%s: %" PRIu64 " graphs, %" PRIu64 " recipes; the device "
                      "counted %" PRIu64 " jobs and %" PRIu64 " mme_ops\n",
                      get_name(ggml), backend->graphs, backend->recipes,
                      queue_counter(&backend->queue, "jobs"),
                      queue_counter(&backend->queue, "mme_ops"));
    }
    for (size_t i = 0; i < backend->plan_count; i++) {
        plan_free(backend->plans[i]);
    }
    queue_close(&backend->queue);
    free(backend);
}

ggml_backend_t backend_create(ggml_backend_dev_t ggml, const char *params)
{
    static ggml_guid guid = "qnpu accelerator";
    Backend *backend = allocate(1, sizeof(*backend));

    backend->device = ggml->context;
    backend->queue = (Queue){ backend->device->accel, backend->device->name };
    backend->ggml = (struct ggml_backend){
        .guid = &guid,
        .iface = { .get_name = get_name,
                   .free = backend_free,
                   .graph_compute = graph_compute,
                   .graph_optimize = graph_optimize },
        .device = ggml,
        .context = backend,
    };
    return &backend->ggml;
}
