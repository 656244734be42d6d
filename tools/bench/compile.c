/* SPDX-License-Identifier: MIT */
/* accel-bench compile: how the compiler's time grows with the graph. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "bench.h"

#define WIDTH 256
#define HEADS 4

typedef struct Builder {
    struct accel_graph *graph;
    accel_dim tokens;
    struct accel_value *x, *weight, *bias;
    /* The pieces that are to be concatenated. */
    struct accel_value **parts;
    unsigned steps;
} Builder;

static struct accel_value *add(Builder *b, struct accel_value *x,
                               struct accel_value *y)
{
    return accel_graph_binary(b->graph, ACCEL_ADD, x, y);
}

static struct accel_value *linear(Builder *b, struct accel_value *x)
{
    return add(b, accel_graph_matmul(b->graph, x, b->weight, ACCEL_F32),
               b->bias);
}

static struct accel_value *norm(Builder *b, struct accel_value *x)
{
    return accel_graph_layer_norm(b->graph, x, b->bias, b->bias, 1e-5F);
}

static void extend_chain(Builder *b, unsigned step)
{
    b->x = accel_graph_unary(b->graph, ACCEL_TANH, add(b, b->x, b->bias));
}

/* Adds parallel branches from one value, which are joined at the end. */
static void extend_wide(Builder *b, unsigned step)
{
    struct accel_value *shift = accel_graph_scalar(b->graph, ACCEL_F32, step);

    b->parts[step] =
        accel_graph_unary(b->graph, ACCEL_EXP, add(b, b->x, shift));
    if (step + 1 == b->steps) {
        b->x = accel_graph_concat(b->graph, b->parts, b->steps, 1);
    }
}

static void extend_transformer(Builder *b, unsigned step)
{
    const accel_dim heads[] = { b->tokens, HEADS, WIDTH / HEADS };
    const accel_dim rows[] = { b->tokens, WIDTH };
    struct accel_value *qkv[3], *y = norm(b, b->x);

    /* Chain them, so that none is a common subexpression. */
    for (unsigned i = 0; i < COUNT(qkv); i++) {
        y = linear(b, y);
        qkv[i] = accel_graph_reshape(b->graph, y, 3, heads);
    }
    y = accel_graph_attention(b->graph, qkv[0], qkv[1], qkv[2], NULL);
    b->x = add(b, b->x, linear(b, accel_graph_reshape(b->graph, y, 2, rows)));
    y = accel_graph_unary(b->graph, ACCEL_GELU, linear(b, norm(b, b->x)));
    b->x = add(b, b->x, linear(b, y));
}

static const struct Form {
    const char *name;
    unsigned nodes_per_step;
    void (*extend)(Builder *, unsigned);
} forms[] = {
    { "chain", 2, extend_chain },
    { "wide", 3, extend_wide },
    { "transformer", 22, extend_transformer },
};

static struct accel_graph *build(const struct Form *form, unsigned nodes)
{
    Builder b = { .steps = nodes / form->nodes_per_step };

    check(accel_graph_create(&b.graph));
    b.parts = allocate(b.steps * sizeof(*b.parts));
    b.tokens = accel_graph_symbol(b.graph, "tokens", 1, 1 << 17);
    b.x = accel_graph_input(b.graph, "x", ACCEL_F32, 2,
                            (accel_dim[]){ b.tokens, WIDTH });
    b.weight = accel_graph_input(b.graph, "weight", ACCEL_F32, 2,
                                 (accel_dim[]){ WIDTH, WIDTH });
    b.bias = accel_graph_input(b.graph, "bias", ACCEL_F32, 1,
                               (accel_dim[]){ WIDTH });
    for (unsigned step = 0; step < b.steps; step++) {
        char scope[32];

        snprintf(scope, sizeof(scope), "step%u", step);
        check(accel_graph_set_scope(b.graph, scope));
        form->extend(&b, step);
    }
    check(accel_graph_output(b.graph, "y", b.x));
    free(b.parts);
    return b.graph;
}

static void count_node(void *count, const struct accel_node_info *node)
{
    ++*(size_t *)count;
}

static double thread_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static double time_compile(const struct accel_graph *graph,
                           struct accel_device *device, unsigned rounds)
{
    const struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .flags = ACCEL_COMPILE_NO_CACHE,
    };
    double *times = allocate(rounds * sizeof(*times));

    for (unsigned i = 0; i < rounds; i++) {
        struct accel_recipe *recipe;
        double start = thread_seconds();

        check(accel_graph_compile(graph, device, &options, &recipe));
        times[i] = thread_seconds() - start;
        accel_recipe_destroy(recipe);
    }
    qsort(times, rounds, sizeof(*times), ascending);

    double median = times[rounds / 2];

    free(times);
    return median;
}

static void run(const Options *options)
{
    static const unsigned sizes[] = { 1000, 10000, 100000 };
    Session session = session_open(options, STREAM_KERNEL);
    json_t *rows = json_array();
    json_t *facts = json_pack("{ss si so}", "benchmark", "compile", "rounds",
                              (int)options->rounds, "graphs", rows);

    if (!options->json) {
        printf("%-12s %8s %10s %8s\n", "graph", "nodes", "CPU ms", "us/node");
    }
    for (size_t i = 0; i < COUNT(forms) * COUNT(sizes); i++) {
        const struct Form *form = &forms[i / COUNT(sizes)];
        struct accel_graph *graph = build(form, sizes[i % COUNT(sizes)]);
        double seconds = time_compile(graph, session.device, options->rounds);
        size_t nodes = 0;

        check(accel_graph_visit(graph, count_node, &nodes));
        accel_graph_destroy(graph);
        if (!facts ||
            json_array_append_new(
                rows, json_pack("{ss sI sf}", "graph", form->name, "nodes",
                                (json_int_t)nodes, "seconds", seconds))) {
            fail("out of memory");
        }
        if (!options->json) {
            printf("%-12s %8zu %10.1f %8.2f\n", form->name, nodes,
                   seconds * 1e3, seconds * 1e6 / (double)nodes);
        }
    }
    session_close(&session, facts);
    if (options->json) {
        json_dumpf(facts, stdout, JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    json_decref(facts);
}

const Command compile_command = {
    BENCH_COMMAND("compile",
                  "the CPU time to compile graphs of 1,000 to 100,000 nodes"),
    .cli.example = "accel-bench compile --rounds 5",
    .cli.options = CLI_LIST("device=0", "rounds=3", "json"),
    .run = run,
};
