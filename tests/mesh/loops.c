/* SPDX-License-Identifier: MIT */
/* Collectives in the body of a loop. */
#include "team.h"

#include "../graph/launcher.h"

#define RANKS 2
#define SIDE 4

struct data {
    int32_t count;
    float x[SIDE], weights[SIDE / RANKS][SIDE], y[SIDE];
};

static float weight(unsigned row, unsigned column)
{
    return (float)((row * 3 + column * column) % 4) - 1;
}

REGION(any_left)
{
    y[0] = OP(g, "gt", x[0], i32(g, 0));
    return ACCEL_OK;
}

REGION(multiply)
{
    y[0] = OP(g, "sub", x[0], i32(g, 1));
    y[1] = accel_graph_matmul(g, x[1], opaque, ACCEL_F32);
    return ACCEL_OK;
}

/* x times a power of a matrix whose rows are sharded, so each step is summed.
 */
static struct accel_recipe *build(const struct member *member)
{
    struct accel_graph *g = new_graph(), *part;
    struct accel_value *count = accel_graph_input(g, "n", ACCEL_I32, 0, NULL);
    struct accel_value *x =
        accel_graph_input(g, "x", ACCEL_F32, SIZES(1, SIDE));
    struct accel_value *w =
        accel_graph_input(g, "w", ACCEL_F32, SIZES(SIDE, SIDE));
    struct accel_value *results[2];
    struct accel_recipe *recipe;

    assert_ok(accel_graph_shard(
        g, w, (struct accel_split[ACCEL_MAX_RANK]){ { ACCEL_MESH_ALL } }));
    assert_ok(accel_graph_apply(g, "while", VALUES(count, x),
                                WITH({ "cond", .region = { any_left } },
                                     { "body", .region = { multiply, w } }),
                                results, 2));
    /* A loop's values stay whole, whatever their marks. */
    assert_ok(accel_graph_shard(
        g, results[1],
        (struct accel_split[ACCEL_MAX_RANK]){ { 0 }, { ACCEL_MESH_ALL } }));
    assert_ok(accel_graph_output(g, "y", results[1]));
    assert_ok(accel_graph_partition(g, &member->mesh, &part));
    assert_ok(accel_graph_compile(part, member->device, NULL, &recipe));
    accel_graph_destroy(part);
    accel_graph_destroy(g);
    return recipe;
}

static struct accel_buffer *launch(const struct member *member, int32_t count)
{
    struct accel_recipe *recipe = build(member);
    struct data data = { count, { 1, 2, 3, 4 } };
    struct accel_buffer *buffer;

    for (unsigned i = 0; i < SIDE * SIDE / RANKS; i++) {
        data.weights[i / SIDE][i % SIDE] =
            weight(member->mesh.rank * SIDE / RANKS + i / SIDE, i % SIDE);
    }
    buffer = new_buffer_of(member->device, &data, sizeof(data));

    const struct accel_binding tensors[] = {
        { buffer, offsetof(struct data, count) },
        { buffer, offsetof(struct data, x) },
        { buffer, offsetof(struct data, weights) },
        { buffer, offsetof(struct data, y) },
    };
    const struct accel_launch job = { sizeof(job), tensors, COUNT(tensors) };

    assert_ok(accel_recipe_launch(recipe, member->stream, &job));
    accel_recipe_destroy(recipe);
    return buffer;
}

static void a_partitioned_loop_sums_in_every_iteration(void **state)
{
    float powers[6][SIDE] = { { 1, 2, 3, 4 } };
    struct team team;

    team_open(&team, MESH(RANKS), "check=on");
    for (int32_t count = 0; count < 5; count++) {
        struct accel_buffer *buffers[RANKS];
        struct data data;

        for (unsigned rank = 0; rank < RANKS; rank++) {
            buffers[rank] = launch(&team.members[rank], count);
        }
        team_wait(&team);
        for (unsigned rank = 0; rank < RANKS; rank++) {
            assert_ok(accel_buffer_read(buffers[rank], 0, &data, sizeof(data)));
            for (unsigned i = 0; i < SIDE; i++) {
                assert_true(data.y[i] == powers[count][i]);
            }
            accel_buffer_destroy(buffers[rank]);
        }
        for (unsigned i = 0; i < SIDE * SIDE; i++) {
            powers[count + 1][i % SIDE] +=
                powers[count][i / SIDE] * weight(i / SIDE, i % SIDE);
        }
    }
    assert_true(stream_counter(team.members->stream, "nic_sent_bytes") > 0);
    team_close(&team);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_partitioned_loop_sums_in_every_iteration),
    };

    return run_team_tests(tests, COUNT(tests), argv);
}
