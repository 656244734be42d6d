/* SPDX-License-Identifier: MIT */
/* Tests of indexing ops, scans, top-k, paged attention and random numbers. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>

#define T (m->symbols[0])
#define S (m->symbols[1])

static double value_at(const struct tensor *x, size_t index)
{
    return x->elements[index]->value;
}

static struct tensor *top_k(struct model *m, struct tensor *x, struct size k)
{
    long length = x->shape.sizes[1].n;
    struct tensor *y =
        new_tensor(m, accel_graph_top_k(m->graph, x->value, k.dim), ACCEL_I32,
                   SHAPE(x->shape.sizes[0], k));

    for (long row = 0; row < x->shape.sizes[0].n; row++) {
        bool *taken = calloc(length + 1, sizeof(*taken));

        for (long place = 0; place < k.n; place++) {
            long best = -1;
            double top = 0;

            for (long j = 0; j < length; j++) {
                double value = value_at(x, row * length + j);

                if (!taken[j] &&
                    (best < 0 || (!isnan(top) && !(value <= top)))) {
                    best = j;
                    top = value;
                }
            }
            taken[best] = true;
            y->own[row * k.n + place].value = (double)best;
        }
        free(taken);
    }
    return y;
}

static struct tensor *scan(struct model *m, enum accel_scan kind,
                           struct tensor *x)
{
    struct tensor *y = new_tensor(m, accel_graph_scan(m->graph, kind, x->value),
                                  x->dtype, x->shape);
    double all = 0, size = 0;

    for (size_t i = 0; i < y->count; i++) {
        long before = point_of(y, i).at[0];
        double value = value_at(x, i);
        const double next[] = { all + value, all * value, fmin(all, value),
                                fmax(all, value) };

        all = before ? next[kind] : value;
        size = (before ? size : 0) + fabs(all);
        set_element(y, i, all, is_float(x->dtype) ? F32_SLACK * size : 0);
    }
    return y;
}

static struct tensor *put(struct model *m, struct tensor *x,
                          struct tensor *indices, struct tensor *rows,
                          enum accel_put_mode mode)
{
    bool add = mode == ACCEL_PUT_ADD;
    struct tensor *y = new_tensor(
        m,
        accel_graph_put(m->graph, x->value, indices->value, rows->value, mode),
        x->dtype, x->shape);

    for (size_t i = 0; i < y->count; i++) {
        y->own[i] = *x->elements[i];
    }
    for (size_t i = 0; i < rows->count; i++) {
        struct point point = point_of(rows, i);
        struct element *element;

        point.at[1] = (long)value_at(indices, i / x->shape.sizes[2].n);
        element = element_at(y, point);
        element->value = value_at(rows, i) + (add ? element->value : 0);
        element->error += add && is_float(x->dtype) ? 16 * F32_SLACK : 0;
    }
    return y;
}

static void build_scans_and_puts(struct model *m, uint64_t dtype)
{
    struct tensor *x = input(m, dtype, SHAPE(N(2), N(3), S), 4);
    struct tensor *rows = input(m, dtype, SHAPE(N(2), T, S), 4);
    struct tensor *indices = input(m, ACCEL_I64, SHAPE(N(2), T), -3);

    for (enum accel_scan kind = 0; kind <= ACCEL_SCAN_MAX; kind++) {
        output(m, scan(m, kind,
                       kind == ACCEL_SCAN_PRODUCT ? transpose(m, x, 1, 2) : x));
    }
    output(m, put(m, x, indices, rows, ACCEL_PUT_REPLACE));
    output(m, put(m, x, indices, rows, ACCEL_PUT_ADD));
}

static void scans_and_puts_go_in_order(void **state)
{
    static const enum accel_dtype types[] = { ACCEL_F32, ACCEL_I32 };

    for (size_t i = 0; i < COUNT(types); i++) {
        check_model(*state,
                    &(struct model_case){
                        build_scans_and_puts, types[i],
                        RUNS({ 7, 5 }, { 0, 1 }, { 2, 0 }, { 4, 8200 }) });
    }
}

static struct tensor *take(struct model *m, struct tensor *x,
                           struct tensor *indices)
{
    struct tensor *y =
        new_tensor(m, accel_graph_take(m->graph, x->value, indices->value),
                   x->dtype, indices->shape);

    for (size_t i = 0; i < y->count; i++) {
        struct point point = point_of(y, i);

        point.at[0] = (long)value_at(indices, i);
        y->own[i] = *element_at(x, point);
    }
    return y;
}

static void build_top_k(struct model *m, uint64_t seed)
{
    static const double odd[] = { -INFINITY, 2, NAN, -INFINITY, 2, -INFINITY };
    /* bf16 has few values, so there are many ties. */
    struct tensor *x = input(m, ACCEL_BF16, SHAPE(N(2), T), 1);

    output(m, top_k(m, x, S));
    output(m, take(m, x, top_k(m, x, S)));
    output(m, top_k(m, input_of(m, ACCEL_F32, SHAPE(N(1), N(6)), odd), N(6)));
}

static void top_k_sorts_with_ties_to_the_lower_index(void **state)
{
    check_model(*state,
                &(struct model_case){ build_top_k,
                                      RUNS({ 9000, 12 }, { 7, 7 }, { 3, 0 }) });
}

static void build_wide_take(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_I64, SHAPE(N(5), T), 1e15);

    output(m, take(m, transpose(m, x, 0, 1),
                   input(m, ACCEL_I64, SHAPE(T, S), -5)));
}

static void take_keeps_all_64_bits(void **state)
{
    check_model(*state, &(struct model_case){ build_wide_take,
                                              RUNS({ 3, 7 }, { 1, 0 }) });
}

static void build_bags(struct model *m, uint64_t seed)
{
    static const double starts[] = { 0, 3, 3, 4 };
    const long bags = COUNT(starts), count = 9;
    struct tensor *table = input(m, ACCEL_F16, SHAPE(N(7), S), 2);
    struct tensor *indices = input(m, ACCEL_I64, SHAPE(N(count)), -7);
    struct tensor *offsets = input_of(m, ACCEL_I32, SHAPE(N(bags)), starts);

    for (enum accel_bag_mode mode = 0; mode <= ACCEL_BAG_MAX; mode++) {
        struct tensor *weights = mode == ACCEL_BAG_SUM
                                     ? input(m, ACCEL_F32, SHAPE(N(count)), 2)
                                     : scalar(m, ACCEL_F32, 1);
        struct tensor *y =
            new_tensor(m,
                       accel_graph_embedding_bag(m->graph, mode, table->value,
                                                 indices->value, offsets->value,
                                                 weights->value),
                       ACCEL_F16, SHAPE(N(bags), S));

        for (size_t i = 0; i < y->count; i++) {
            long bag = i / S.n, first = (long)starts[bag];
            long end = bag + 1 < bags ? (long)starts[bag + 1] : count;
            double sum = 0, max = first < end ? -INFINITY : 0;

            for (long j = first; j < end; j++) {
                double term =
                    value_at(weights, j % weights->count) *
                    value_at(table, (long)value_at(indices, j) * S.n + i % S.n);

                sum += mode == ACCEL_BAG_MEAN ? term / (double)(end - first)
                                              : term;
                max = fmax(max, term);
            }
            set_element(y, i, mode == ACCEL_BAG_MAX ? max : sum,
                        10 * F32_SLACK);
        }
        output(m, y);
    }
}

static void embedding_bags_may_be_weighted_or_empty(void **state)
{
    check_model(*state,
                &(struct model_case){ build_bags, RUNS({ 0, 5 }, { 0, 0 }) });
}

/* Sequence 1 has no query. T is the size of a page. */
static void build_pages(struct model *m, uint64_t seed)
{
    static const double pages[] = { 4, 0, 2, 1, 1, 1, 3, 5, 0 };
    static const double starts[] = { 0, 1, 1, 4 };
    const double lengths[] = { 3.0 * T.n - 1, 1, T.n + 2.0 };
    const struct accel_attention_options causal = { sizeof(causal),
                                                    .causal = true };
    struct tensor *q = input(m, ACCEL_F32, SHAPE(N(4), N(4), N(2)), 2);
    struct tensor *k = input(m, ACCEL_BF16, SHAPE(N(6), T, N(2), N(2)), 2);
    struct tensor *v = input(m, ACCEL_F32, SHAPE(N(6), T, N(2), N(3)), 2);
    struct tensor *table = input_of(m, ACCEL_I32, SHAPE(N(3), N(3)), pages);
    struct tensor *borders = input_of(m, ACCEL_I32, SHAPE(N(4)), starts);
    struct tensor *counts = input_of(m, ACCEL_I64, SHAPE(N(3)), lengths);
    struct tensor *y =
        new_tensor(m,
                   accel_graph_paged_attention(
                       m->graph, q->value, k->value, v->value, table->value,
                       borders->value, counts->value, &causal),
                   ACCEL_F32, SHAPE(N(4), N(4), N(3)));
    struct size all = size_mul(m, T, N(3));
    size_t filled = 0;

    /* The reference gathers each sequence's keys; that is dead code in the
     * graph. */
    for (long i = 0; i < 3; i++) {
        struct tensor *own =
            reshape(m, slice(m, table, 0, N(i), N(1), 1), SHAPE(N(3)));
        struct size length = { all.dim, (long)lengths[i] };
        struct tensor *keys =
            reshape(m, gather(m, k, own), SHAPE(all, N(2), N(2)));
        struct tensor *values =
            reshape(m, gather(m, v, own), SHAPE(all, N(2), N(3)));
        struct tensor *part =
            attention(m,
                      slice(m, q, 0, N((long)starts[i]),
                            N((long)(starts[i + 1] - starts[i])), 1),
                      slice(m, keys, 0, N(0), length, 1),
                      slice(m, values, 0, N(0), length, 1), NULL, true);

        for (size_t j = 0; j < part->count; j++) {
            y->own[filled++] = part->own[j];
        }
    }
    assert_int_equal(filled, y->count);
    output(m, y);
}

static void paged_attention_follows_each_sequences_pages(void **state)
{
    check_model(*state,
                &(struct model_case){ build_pages,
                                      RUNS({ 200, 0 }, { 1, 0 }, { 3, 0 }) });
}

#define DRAWS 5000

static void draw(struct fixture *fixture, enum accel_distribution distribution,
                 int32_t key_word, float *numbers)
{
    const int32_t key[] = { key_word, 0 };
    struct accel_graph *g;
    struct accel_recipe *recipe;

    assert_ok(accel_graph_create(&g));
    assert_ok(accel_graph_output(
        g, "numbers",
        accel_graph_random(
            g, distribution,
            accel_graph_input(g, "key", ACCEL_I32, 1, &(accel_dim){ 2 }), 2,
            (accel_dim[]){ 5, DRAWS / 5 })));
    assert_ok(accel_graph_compile(g, fixture->device, NULL, &recipe));

    struct accel_binding tensors[] = {
        { new_buffer_of(fixture->device, key, sizeof(key)), 0 },
        { new_buffer(fixture->device, DRAWS * sizeof(float)), 0 },
    };
    const struct accel_launch launch = { sizeof(launch), tensors, 2, NULL, 0 };

    assert_ok(accel_recipe_launch(recipe, fixture->stream, &launch));
    assert_ok(accel_stream_synchronize(fixture->stream, PATIENCE));
    assert_ok(accel_buffer_read(tensors[1].buffer, 0, numbers,
                                DRAWS * sizeof(float)));
    accel_buffer_destroy(tensors[0].buffer);
    accel_buffer_destroy(tensors[1].buffer);
    accel_recipe_destroy(recipe);
    accel_graph_destroy(g);
}

static double mean_product(const float *a, const float *b, size_t count)
{
    double sum = 0;

    for (size_t i = 0; i < count; i++) {
        sum += (double)a[i] * (b ? b[i] : 1);
    }
    return sum / (double)count;
}

static void random_numbers_are_threefrys_and_have_their_moments(void **state)
{
    static float a[DRAWS], b[DRAWS];

    /* Random123's known answer for a key and a counter of zero. */
    draw(*state, ACCEL_RANDOM_UNIFORM, 0, a);
    assert_true(a[0] == (0x6b200159 >> 8) * 0x1p-24F);
    assert_true(fabs(mean_product(a, NULL, DRAWS) - 1.0 / 2) < 0.02);
    assert_true(fabs(mean_product(a, a, DRAWS) - 1.0 / 3) < 0.02);

    draw(*state, ACCEL_RANDOM_NORMAL, 1, a);
    draw(*state, ACCEL_RANDOM_NORMAL, 2, b);
    assert_true(fabs(mean_product(a, NULL, DRAWS)) < 0.06);
    assert_true(fabs(mean_product(a, a, DRAWS) - 1) < 0.08);
    assert_true(fabs(mean_product(a, b, DRAWS)) < 0.06);
    assert_true(fabs(mean_product(a, a + 1024, DRAWS - 1024)) < 0.06);
    draw(*state, ACCEL_RANDOM_NORMAL, 1, b);
    assert_memory_equal(a, b, sizeof(a));
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_and_puts_go_in_order),
        cmocka_unit_test(top_k_sorts_with_ties_to_the_lower_index),
        cmocka_unit_test(take_keeps_all_64_bits),
        cmocka_unit_test(embedding_bags_may_be_weighted_or_empty),
        cmocka_unit_test(paged_attention_follows_each_sequences_pages),
        cmocka_unit_test(random_numbers_are_threefrys_and_have_their_moments),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
