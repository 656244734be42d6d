/* SPDX-License-Identifier: MIT */
/*
 * The random graphs of graph/random, sharded at random. They must give what
 * they give on one device, but for their slack. GRAPHS and SEED are as there.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../graph/random/makers.h"
#include "../graph/random/runner.h"
#include "../graph/random/tally.h"
#include "team.h"

struct part {
    struct accel_graph *graph;
    struct accel_recipe *recipe;
    struct accel_shard_info shards[SAMPLE_TENSORS];
    struct accel_binding tensors[SAMPLE_TENSORS];
    struct accel_buffer *buffer;
    char *memory;
};

static void mark_at_random(const struct tensor *x)
{
    struct accel_split splits[ACCEL_MAX_RANK] = { 0 };

    for (unsigned axis = 0; x->shape.count && axis < 2; axis++) {
        if (random_below(4)) {
            splits[random_below(x->shape.count)].mesh_axes |=
                ACCEL_MESH_AXIS(axis);
        }
    }
    for (unsigned axis = 0; axis < x->shape.count; axis++) {
        accel_dim size = x->shape.dim[axis];
        size_t choice = random_below(4);

        if (size > 0 && size % 2 == 0) {
            splits[axis].repeat = choice == 0 ? 2 : 1;
            splits[axis].units = choice == 1 ? size / 2 : 0;
        }
    }
    sample_require(accel_graph_shard(sample.graph, x->value, splits));
}

/* The state is written through views, which a sharding could make invalid. */
static void mark_graph(void)
{
    for (size_t i = 0; i < sample.binding_count; i++) {
        pool_add(sample.bindings[i].after);
    }
    for (size_t i = 0; i < sample.pool_count; i++) {
        const struct tensor *x = sample.pool[i];
        bool is_new = true;

        for (size_t k = 0; k < i; k++) {
            is_new &= sample.pool[k]->value != x->value;
        }
        if (is_new && !x->is_state && !x->hidden &&
            one_in(2 + sample.seed % 3)) {
            mark_at_random(x);
        }
    }
}

static void *element_of(const struct part *part, size_t tensor, size_t index)
{
    return part->memory + part->tensors[tensor].offset +
           index * accel_dtype_size(sample.bindings[tensor].after->dtype);
}

static void launch(struct part *part, const struct member *member)
{
    int64_t symbols[SAMPLE_SYMBOLS];
    const struct accel_launch job = { sizeof(job), part->tensors,
                                      accel_recipe_tensor_count(part->recipe),
                                      symbols, sample.symbol_count };
    size_t size = 8;

    for (unsigned i = 0; i < sample.symbol_count; i++) {
        symbols[i] = sample.symbols[i].n;
    }
    for (size_t i = 0; i < job.tensor_count; i++) {
        part->shards[i].struct_size = sizeof(part->shards[i]);
        sample_require(
            accel_graph_get_shard(part->graph, i, symbols, &part->shards[i]));
        part->tensors[i].offset = size;
        size += 8 * part_count(&part->shards[i]);
    }
    part->buffer = new_buffer(member->device, size);
    assert_ok(accel_buffer_map(part->buffer, (void **)&part->memory));
    for (size_t i = 0; i < job.tensor_count; i++) {
        const struct tensor *x = sample.bindings[i].before;

        part->tensors[i].buffer = part->buffer;
        for (size_t k = 0; x && k < part_count(&part->shards[i]); k++) {
            real_store(x->dtype, element_of(part, i, k),
                       x->values[whole_index(&part->shards[i], k)]);
        }
    }
    sample_require(accel_recipe_launch(part->recipe, member->stream, &job));
}

/* Each element must be on at least one rank, and right on all that have it. */
static void compare(const struct part *parts, unsigned count, size_t tensor)
{
    size_t elements = sample.bindings[tensor].after->count;
    bool *seen = sample_alloc(elements, sizeof(*seen));

    for (const struct part *part = parts; part < parts + count; part++) {
        for (size_t k = 0; k < part_count(&part->shards[tensor]); k++) {
            size_t index = whole_index(&part->shards[tensor], k);

            assert_true(index < elements);
            seen[index] = true;
            compare_element(tensor, index, element_of(part, tensor, k));
        }
    }
    assert_null(memchr(seen, false, elements));
}

static void check_graph(struct team *team, struct runner *runner, uint64_t seed)
{
    sample_begin(seed);
    sample.sharded = true;
    make_graph();
    mark_graph();

    struct part *parts = sample_alloc(team->count, sizeof(*parts));
    const struct accel_compile_options options = {
        sizeof(options), .flags = sample.inexact ? 0 : ACCEL_COMPILE_EXACT
    };

    for (unsigned i = 0; i < team->count; i++) {
        const struct member *member = &team->members[i];

        sample_require(accel_graph_partition(sample.graph, &member->mesh,
                                             &parts[i].graph));
        sample_require(accel_graph_compile(parts[i].graph, member->device,
                                           &options, &parts[i].recipe));
    }
    runner_check_ops(runner);
    snprintf(sample.stage, sizeof(sample.stage), "on %u ranks", team->count);
    for (unsigned i = 0; i < team->count; i++) {
        launch(&parts[i], &team->members[i]);
    }
    team_wait(team);
    for (size_t i = 0; i < accel_recipe_tensor_count(parts->recipe); i++) {
        compare(parts, team->count, i);
    }
    for (unsigned i = 0; i < team->count; i++) {
        accel_buffer_destroy(parts[i].buffer);
        accel_recipe_destroy(parts[i].recipe);
        accel_graph_destroy(parts[i].graph);
    }
    sample_end();
}

static void random_graphs_with_random_marks_agree(void **state)
{
    const struct accel_mesh meshes[] = { MESH(2), MESH(1, 3), MESH(2, 2),
                                         MESH(2, 3) };
    struct seeds seeds = seeds_to_run(400);
    uint64_t talking = 0;

    for (size_t i = 0; i < COUNT(meshes); i++) {
        struct runner runner;
        struct team team;

        team_open(&team, meshes[i], "check=on,profile=tpu-v5e");
        runner_open(&runner, team.members->device, team.members->stream);
        for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count;
             seed++) {
            if (seed / 2 % COUNT(meshes) == i) {
                uint64_t sent = stream_counter(runner.stream, "nic_sent_bytes");

                check_graph(&team, &runner, seed);
                talking +=
                    stream_counter(runner.stream, "nic_sent_bytes") > sent;
            }
        }
        runner_close(&runner);
        team_close(&team);
    }
    if (seeds.count >= 100) {
        assert_true(talking > seeds.count / 4);
        tally_assert_tight();
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_with_random_marks_agree),
    };

    return run_team_tests(tests, COUNT(tests), argv);
}
