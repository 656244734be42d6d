/* SPDX-License-Identifier: MIT */
/*
 * Partitioned graphs against the reference for the whole graph. GRAPHS in the
 * environment says how many random ones.
 */
#include "team.h"

#include <inttypes.h>
#include <stdio.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../graph/reference.h"

#define T (m->symbols[0])
#define ROWS ACCEL_MESH_AXIS(0)
#define COLUMNS ACCEL_MESH_AXIS(1)

#define MARK(m, x, ...)          \
    assert_ok(accel_graph_shard( \
        (m)->graph, (x)->value,  \
        (struct accel_split[ACCEL_MAX_RANK]){ __VA_ARGS__ }))

struct rank_run {
    struct accel_graph *graph;
    struct accel_recipe *recipe;
    struct accel_shard_info shards[MODEL_MAX_BINDINGS];
    struct accel_binding tensors[MODEL_MAX_BINDINGS];
    char *memory;
};

/* What the first rank did in the last run. */
struct outcome {
    uint64_t sent_bytes, held_elements;
    char collectives[256];
};

static void launch(struct rank_run *run, const struct member *member,
                   const struct model *model)
{
    const int64_t symbols[] = { model->symbols[0].n, model->symbols[1].n };
    const struct accel_launch job = { sizeof(job), run->tensors,
                                      model->binding_count, symbols,
                                      MODEL_SYMBOLS };
    struct accel_buffer *buffer;
    size_t size = 8;

    for (size_t i = 0; i < model->binding_count; i++) {
        run->shards[i].struct_size = sizeof(run->shards[i]);
        assert_ok(
            accel_graph_get_shard(run->graph, i, symbols, &run->shards[i]));
        run->tensors[i].offset = size;
        size += 8 * part_count(&run->shards[i]);
    }
    buffer = new_buffer(member->device, size);
    assert_ok(accel_buffer_map(buffer, (void **)&run->memory));
    for (size_t i = 0; i < model->binding_count; i++) {
        const char *initial = model->bindings[i].initial;
        size_t each = accel_dtype_size(model->bindings[i].expected->dtype);

        run->tensors[i].buffer = buffer;
        for (size_t k = 0; initial && k < part_count(&run->shards[i]); k++) {
            memcpy(run->memory + run->tensors[i].offset + k * each,
                   initial + whole_index(&run->shards[i], k) * each, each);
        }
    }
    assert_ok(accel_recipe_launch(run->recipe, member->stream, &job));
}

/* Each element must be on at least one rank, and right on all that have it. */
static void compare(const struct rank_run *runs, const struct team *team,
                    const struct model *model, size_t tensor, uint64_t seed)
{
    const struct tensor *expected = model->bindings[tensor].expected;
    size_t each = accel_dtype_size(expected->dtype);
    bool *seen = calloc(expected->count + 1, sizeof(*seen));

    for (const struct rank_run *run = runs; run < runs + team->count; run++) {
        const char *data = run->memory + run->tensors[tensor].offset;

        for (size_t k = 0; k < part_count(&run->shards[tensor]); k++) {
            size_t index = whole_index(&run->shards[tensor], k);
            double got = element_load(expected->dtype, data + k * each);

            assert_in_range(index, 0, expected->count - 1);
            seen[index] = true;
            if (!agrees(got, *expected->elements[index])) {
                fail_msg("seed %" PRIu64 ", rank %td, tensor %zu, element %zu: "
                         "%.9g, not %.9g",
                         seed, run - runs, tensor, index, got,
                         expected->elements[index]->value);
            }
        }
    }
    assert_null(memchr(seen, false, expected->count));
    free(seen);
}

static void list_collectives(const struct accel_graph *graph, char *list,
                             size_t room)
{
    static const char *const names[] = { "all_reduce", "reduce_scatter",
                                         "all_gather", "all_to_all" };
    char *text;

    assert_ok(accel_graph_to_text(graph, &text));
    for (const char *at = text; (at = strstr(at, "= ")); at++) {
        for (size_t i = 0; i < COUNT(names); i++) {
            size_t used = strlen(list);

            if (!strncmp(at + 2, names[i], strlen(names[i]))) {
                snprintf(list + used, room - used, "%s%s", used ? " " : "",
                         names[i]);
            }
        }
    }
    free(text);
}

static struct outcome check_sharded(struct team *team,
                                    const struct model_case *test)
{
    struct rank_run *runs = calloc(team->count, sizeof(*runs));
    struct outcome outcome = { 0 };

    for (size_t number = 0; number < test->run_count; number++) {
        struct model *model = build_model(test, number);

        outcome.sent_bytes =
            -stream_counter(team->members->stream, "nic_sent_bytes");
        for (unsigned i = 0; i < team->count && !number; i++) {
            if (accel_graph_partition(model->graph, &team->members[i].mesh,
                                      &runs[i].graph) ||
                accel_graph_compile(runs[i].graph, team->members[i].device,
                                    NULL, &runs[i].recipe)) {
                fail_msg("seed %" PRIu64 ": %s", test->seed,
                         accel_last_error());
            }
        }
        for (unsigned i = 0; i < team->count; i++) {
            launch(&runs[i], &team->members[i], model);
        }
        team_wait(team);
        outcome.sent_bytes +=
            stream_counter(team->members->stream, "nic_sent_bytes");
        outcome.held_elements = 0;
        for (size_t i = 0; i < model->binding_count; i++) {
            compare(runs, team, model, i, test->seed);
            outcome.held_elements += part_count(&runs->shards[i]);
        }
        for (unsigned i = 0; i < team->count; i++) {
            accel_buffer_destroy(runs[i].tensors[0].buffer);
        }
        free_model(model);
    }
    list_collectives(runs->graph, outcome.collectives,
                     sizeof(outcome.collectives));
    for (unsigned i = 0; i < team->count; i++) {
        accel_recipe_destroy(runs[i].recipe);
        accel_graph_destroy(runs[i].graph);
    }
    free(runs);
    return outcome;
}

/* Its last run has 12 rows. */
static struct outcome check_on(struct accel_mesh mesh,
                               void (*build)(struct model *, uint64_t),
                               uint64_t seed)
{
    struct outcome outcome;
    struct team team;

    team_open(&team, mesh, "check=on");
    outcome = check_sharded(
        &team,
        &(struct model_case){ build, seed, RUNS({ 0 }, { 1 }, { 7 }, { 12 }) });
    team_close(&team);
    return outcome;
}

enum {
    SPLIT_BATCH = 1,
    SPLIT_INNER = 2,
    WANT_GRADIENT = 4,
};

static void build_mlp(struct model *m, uint64_t how)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, N(8)), 1);
    struct tensor *up = input(m, ACCEL_F32, SHAPE(N(8), N(11)), 1);
    struct tensor *down = input(m, ACCEL_F32, SHAPE(N(11), N(8)), 1);
    struct tensor *h = unary(m, ACCEL_GELU, matmul(m, x, up, ACCEL_F32));
    struct tensor *y = matmul(m, h, down, ACCEL_F32);

    MARK(m, x, { how & SPLIT_BATCH ? ROWS : 0 });
    MARK(m, up, { 0 }, { how & SPLIT_INNER ? COLUMNS : 0 });
    output(m, y);
    if (how & WANT_GRADIENT) {
        output(m, matmul(m, transpose(m, h, 0, 1), y, ACCEL_F32));
    }
}

static void splitting_the_batch_needs_no_collective(void **state)
{
    struct outcome outcome = check_on(MESH(3), build_mlp, SPLIT_BATCH);

    assert_string_equal(outcome.collectives, "");
    assert_int_equal(outcome.held_elements, 2 * 4 * 8 + 2 * 11 * 8);
}

static void a_gradient_is_summed_over_the_batch(void **state)
{
    assert_string_equal(
        check_on(MESH(3), build_mlp, SPLIT_BATCH | WANT_GRADIENT).collectives,
        "all_reduce");
}

static void one_mark_splits_both_matrices_with_one_sum(void **state)
{
    struct outcome outcome = check_on(MESH(1, 4), build_mlp, SPLIT_INNER);

    assert_string_equal(outcome.collectives, "all_reduce");
    assert_int_equal(outcome.held_elements, 2 * 12 * 8 + 2 * 3 * 8);
}

static void both_kinds_of_split_share_a_mesh(void **state)
{
    struct outcome outcome = check_on(
        MESH(2, 3), build_mlp, SPLIT_BATCH | SPLIT_INNER | WANT_GRADIENT);

    assert_string_equal(outcome.collectives, "all_reduce all_reduce");
    assert_int_equal(outcome.held_elements, 2 * 6 * 8 + 3 * 4 * 8);
}

static struct tensor *counting(struct model *m, enum accel_dtype dtype,
                               struct shape shape, size_t step, size_t limit)
{
    double values[128];

    for (size_t i = 0; i < COUNT(values); i++) {
        values[i] = (double)(i * step % limit);
    }
    return input_of(m, dtype, shape, values);
}

static void build_lookups(struct model *m, uint64_t variant)
{
    const enum accel_dtype dtype = variant & 2 ? ACCEL_BF16 : ACCEL_F32;
    const bool mean = variant & 1;
    static const double bounds[] = { 0, 3, 3, 4, 9 };
    struct tensor *table = input(m, dtype, SHAPE(N(101), N(6)), 1);
    struct tensor *ids = counting(m, ACCEL_I32, SHAPE(N(9)), 37, 101);
    struct tensor *offsets = input_of(m, ACCEL_I32, SHAPE(N(4)), bounds);
    struct tensor *bags = new_tensor(
        m,
        accel_graph_embedding_bag(
            m->graph, mean ? ACCEL_BAG_MEAN : ACCEL_BAG_SUM, table->value,
            ids->value, offsets->value, scalar(m, ACCEL_F32, 1)->value),
        dtype, SHAPE(N(4), N(6)));

    for (size_t i = 0; i < bags->count; i++) {
        size_t first = (size_t)bounds[i / 6], end = (size_t)bounds[i / 6 + 1];
        double sum = 0;

        for (size_t k = first; k < end; k++) {
            sum += table->own[k * 37 % 101 * 6 + i % 6].value;
        }
        set_element(bags, i,
                    mean && end > first ? sum / (double)(end - first) : sum,
                    1e-5);
    }
    MARK(m, table, { ROWS });
    output(m, bags);
    output(m, gather(m, table, counting(m, ACCEL_I32, SHAPE(T), 50, 101)));
}

static void a_split_table_stays_where_it_is(void **state)
{
    for (uint64_t variant = 0; variant < 4; variant++) {
        struct outcome outcome = check_on(MESH(4), build_lookups, variant);

        assert_string_equal(outcome.collectives, "all_reduce all_reduce");
        assert_int_equal(outcome.held_elements,
                         26 * 6 + 9 + 4 + 4 * 6 + 12 + 12 * 6);
    }
}

/* With three rows, the last of four ranks has none. */
static void build_poisoned_lookups(struct model *m, uint64_t rows)
{
    double values[8] = { INFINITY, 1, NAN, 3, -INFINITY, 5, NAN, 7 };
    struct tensor *table =
        input_of(m, ACCEL_F32, SHAPE(N((long)rows), N(1)), values);
    struct tensor *ids =
        input_of(m, ACCEL_I64, SHAPE(N(3)), (double[]){ 1, 0, 1 });
    struct tensor *offsets = counting(m, ACCEL_I32, SHAPE(N(3)), 1, 3);
    struct tensor *bags =
        new_tensor(m,
                   accel_graph_embedding_bag(
                       m->graph, ACCEL_BAG_SUM, table->value, ids->value,
                       offsets->value, scalar(m, ACCEL_F32, 1)->value),
                   ACCEL_F32, SHAPE(N(3), N(1)));

    for (size_t i = 0; i < bags->count; i++) {
        bags->own[i].value = i == 1 ? INFINITY : 1;
    }
    MARK(m, table, { ROWS });
    output(m, bags);
    output(m, gather(m, table, ids));
}

static void rows_that_are_not_looked_up_have_no_effect(void **state)
{
    for (uint64_t rows = 3; rows <= 8; rows += 5) {
        assert_string_equal(
            check_on(MESH(4), build_poisoned_lookups, rows).collectives,
            "all_reduce all_reduce");
    }
}

static void build_scaled_sum(struct model *m, uint64_t dtype)
{
    struct tensor *x = counting(m, ACCEL_F32, SHAPE(T, N(6)), 1, 3);
    struct tensor *w = counting(m, ACCEL_F32, SHAPE(N(6), N(4)), 3, 5);
    struct tensor *y = matmul(m, x, w, ACCEL_F32);

    MARK(m, w, { ROWS });
    y = binary(m, ACCEL_MUL, counting(m, ACCEL_F32, SHAPE(N(4)), 1, 3), y);
    output(m, cast(m, y, dtype));
}

static void a_sum_that_ends_in_bf16_travels_in_bf16(void **state)
{
    assert_int_equal(check_on(MESH(2), build_scaled_sum, ACCEL_F16).sent_bytes,
                     12 * 4 * 4);
    assert_int_equal(check_on(MESH(2), build_scaled_sum, ACCEL_BF16).sent_bytes,
                     12 * 4 * 2);
}

static void build_cancelling(struct model *m, uint64_t dtype)
{
    const double large = dtype == ACCEL_F16 ? 40000 : 256;
    const double terms[] = { large, dtype == ACCEL_F16 ? large : 1, -large,
                             dtype == ACCEL_F16 ? 32 - large : 0 };
    struct tensor *x = input_of(m, dtype, SHAPE(N(1), N(4)), terms);
    struct tensor *ones =
        input_of(m, dtype, SHAPE(N(4), N(1)), (double[]){ 1, 1, 1, 1 });

    MARK(m, x, { 0 }, { ROWS });
    output(m, matmul(m, x, ones, dtype));
    output(m, reduce(m, ACCEL_REDUCE_SUM, x, 1));
    output(m, reduce(m, ACCEL_REDUCE_MEAN, x, 1));
}

static void a_narrow_sum_is_rounded_once(void **state)
{
    assert_int_equal(check_on(MESH(2), build_cancelling, ACCEL_F16).sent_bytes,
                     3 * 4);
    assert_int_equal(check_on(MESH(2), build_cancelling, ACCEL_BF16).sent_bytes,
                     3 * 4);
}

static void build_wide_bag(struct model *m, uint64_t seed)
{
    const double rows[] = { 1, 0x1p-40 };
    struct tensor *table = input_of(m, ACCEL_F64, SHAPE(N(2), N(1)), rows);
    struct accel_value *bag = accel_graph_embedding_bag(
        m->graph, ACCEL_BAG_SUM, table->value,
        accel_graph_range(m->graph, 0, 2), accel_graph_range(m->graph, 0, 1),
        accel_graph_scalar(m->graph, ACCEL_F64, 1));
    struct tensor *sum = new_tensor(m, bag, ACCEL_F64, SHAPE(N(1), N(1)));

    MARK(m, table, { ROWS });
    sum->own->value = rows[0] + rows[1];
    output(m, sum);
}

static void a_sum_of_f64_keeps_its_precision(void **state)
{
    assert_string_equal(check_on(MESH(2), build_wide_bag, 0).collectives,
                        "all_reduce");
}

static void build_shortened(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(m->symbols[0]), 2);
    struct tensor *rest =
        slice(m, x, 0, N(2), size_add(m, m->symbols[0], N(-2)), 1);

    MARK(m, rest, { ROWS });
    output(m, rest);
}

static void a_size_that_is_checked_at_launch_can_be_split(void **state)
{
    struct team team;

    team_open(&team, MESH(2), "check=on");
    check_sharded(&team, &(struct model_case){ build_shortened,
                                               RUNS({ 7, 0 }, { 2, 0 }) });
    team_close(&team);
}

static void build_store(struct model *m, uint64_t seed)
{
    struct tensor *state = input(m, ACCEL_F32, SHAPE(T, N(5)), 1);
    struct tensor *column = slice(m, state, 1, N(3), N(1), 1);

    MARK(m, state, { ROWS });
    store(m, column, reduce(m, ACCEL_REDUCE_MAX, state, 1));
    output(m, reduce(m, ACCEL_REDUCE_SUM, state, 0));
}

static void a_split_input_is_written_in_place(void **state)
{
    assert_string_equal(check_on(MESH(3), build_store, 0).collectives,
                        "all_reduce");
}

static void bad_marks_are_refused(void **state)
{
    static const struct {
        struct accel_split splits[2];
        const char *message;
    } cases[] = {
        { { { ROWS }, { ROWS } }, "another has taken" },
        { { { 8 } }, "an axis that no mesh has" },
        { { { ROWS, 1, 4 } }, "axis 0 has 6, which is not 1 times 4 units" },
        { { { 0 }, { ROWS, 3 } }, "axis 1 has 4, which is not 3 times" },
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct accel_graph *graph;

        assert_ok(accel_graph_create(&graph));
        assert_fails(
            accel_graph_shard(graph,
                              accel_graph_input(graph, "x", ACCEL_F32, 2,
                                                (accel_dim[]){ 6, 4 }),
                              cases[i].splits),
            ACCEL_ERROR_INVALID, cases[i].message);
        accel_graph_destroy(graph);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(splitting_the_batch_needs_no_collective),
        cmocka_unit_test(a_gradient_is_summed_over_the_batch),
        cmocka_unit_test(one_mark_splits_both_matrices_with_one_sum),
        cmocka_unit_test(both_kinds_of_split_share_a_mesh),
        cmocka_unit_test(a_split_table_stays_where_it_is),
        cmocka_unit_test(rows_that_are_not_looked_up_have_no_effect),
        cmocka_unit_test(a_sum_that_ends_in_bf16_travels_in_bf16),
        cmocka_unit_test(a_narrow_sum_is_rounded_once),
        cmocka_unit_test(a_size_that_is_checked_at_launch_can_be_split),
        cmocka_unit_test(a_sum_of_f64_keeps_its_precision),
        cmocka_unit_test(a_split_input_is_written_in_place),
        cmocka_unit_test(bad_marks_are_refused),
    };

    return run_team_tests(tests, COUNT(tests), argv);
}
