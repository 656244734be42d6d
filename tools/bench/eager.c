/* SPDX-License-Identifier: MIT */
/* accel-bench eager: the runtime's share of a framework's eager op. */
#include "bench.h"

#define ELEMENTS 16

typedef struct Eager {
    Session session;
    /* Each op adds @one to @sum, and its result replaces @sum. */
    struct accel_tensor *sum, *one;
    uint32_t ops;
} Eager;

static enum accel_status compile_add(void *device, struct accel_recipe **recipe)
{
    struct accel_graph *graph;

    check(accel_graph_create(&graph));

    accel_dim count = accel_graph_symbol(graph, "count", 0, INT32_MAX);
    struct accel_value *a = accel_graph_input(graph, "a", ACCEL_I32, 1, &count);
    struct accel_value *b = accel_graph_input(graph, "b", ACCEL_I32, 1, &count);

    check(accel_graph_output(graph, "sum",
                             accel_graph_binary(graph, ACCEL_ADD, a, b)));
    check(accel_graph_compile(graph, device, NULL, recipe));
    accel_graph_destroy(graph);
    return ACCEL_OK;
}

static struct accel_recipe *find_add(const Eager *eager)
{
    static const char key[] = "add i32 i32";
    struct accel_recipe *recipe;

    check(accel_cache_get(eager->session.device, key, sizeof(key), compile_add,
                          eager->session.device, &recipe));
    return recipe;
}

static struct accel_tensor *new_vector(const Eager *eager)
{
    struct accel_tensor *tensor;

    check(accel_tensor_allocate(eager->session.stream, ACCEL_I32, 1,
                                &(int64_t){ ELEMENTS }, &tensor));
    return tensor;
}

static void run_ops(void *context, uint64_t repeats)
{
    Eager *eager = context;

    for (uint64_t i = 0; i < repeats; i++) {
        struct accel_tensor *tensors[] = { eager->sum, eager->one, NULL };
        struct accel_recipe *recipe = find_add(eager);

        check(accel_recipe_run(recipe, eager->session.stream, tensors,
                               COUNT(tensors), NULL));
        accel_recipe_destroy(recipe);
        accel_tensor_destroy(eager->sum);
        eager->sum = tensors[2];
        eager->ops++;
    }
    check(accel_stream_synchronize(eager->session.stream, ACCEL_FOREVER));
}

static void run_lookups(void *eager, uint64_t repeats)
{
    for (uint64_t i = 0; i < repeats; i++) {
        accel_recipe_destroy(find_add(eager));
    }
}

static void run_allocations(void *eager, uint64_t repeats)
{
    for (uint64_t i = 0; i < repeats; i++) {
        accel_tensor_destroy(new_vector(eager));
    }
}

static void run_driver_allocations(void *context, uint64_t repeats)
{
    const Eager *eager = context;

    for (uint64_t i = 0; i < repeats; i++) {
        accel_buffer_destroy(session_buffer(&eager->session, ACCEL_MEMORY_HBM,
                                            ELEMENTS * sizeof(int32_t)));
    }
}

static void check_sum(const Eager *eager)
{
    uint32_t sums[ELEMENTS];

    check(accel_tensor_read(eager->session.stream, eager->sum, sums, NULL));
    for (unsigned i = 0; i < ELEMENTS; i++) {
        if (sums[i] != eager->ops) {
            fail("%u additions of 1 gave %u", eager->ops, sums[i]);
        }
    }
}

static void run(const Options *options)
{
    static const struct {
        const char *name;
        Work *work;
    } parts[] = {
        { "lookup_ns", run_lookups },
        { "allocate_ns", run_allocations },
        { "driver_allocate_ns", run_driver_allocations },
    };
    Eager eager = { session_open(options, options->stream) };
    json_t *facts = json_pack("{ss}", "stream", stream_names[options->stream]);
    Timing timing;

    eager.sum = new_vector(&eager);
    eager.one = new_vector(&eager);
    check(accel_tensor_fill(eager.session.stream, eager.sum, &(int32_t){ 0 }));
    check(accel_tensor_fill(eager.session.stream, eager.one, &(int32_t){ 1 }));
    run_ops(&eager, 1);
    timing = measure(run_ops, &eager, options->rounds, ROUND_SECONDS);
    check_sum(&eager);
    for (size_t i = 0; i < COUNT(parts); i++) {
        Timing part =
            measure(parts[i].work, &eager, options->rounds, ROUND_SECONDS);

        json_object_set_new(facts, parts[i].name,
                            json_integer(part.median * 1e9));
    }
    accel_tensor_destroy(eager.sum);
    accel_tensor_destroy(eager.one);
    session_close(&eager.session, facts);
    report(options, "eager", facts, timing, UNIT_US, 1);
}

const Command eager_command = {
    BENCH_COMMAND("eager", "a small op: find its recipe, allocate and launch"),
    .cli.example = "accel-bench eager --stream kernel",
    .cli.options = CLI_LIST("stream=user", "device=0", "rounds=21", "json"),
    .run = run,
};
