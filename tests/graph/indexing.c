/* SPDX-License-Identifier: MIT */
/* Gathers and scatters, against loops that follow StableHLO's specification. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "qnpu/types.h"

#include "arrays.h"

#define TRIALS 300

enum bounds {
    FAIL,
    SKIP,
    CLAMP,
    WRAP,
    SKIP_ELEMENTS
};

enum mode {
    REPLACE,
    ADD,
    MUL,
    MIN,
    MAX,
    /* These are regions. */
    TWICE_MINUS,
    XOR
};

struct list {
    int64_t items[ACCEL_MAX_RANK + 1];
    size_t count;
};

/* Random attributes of a gather or a scatter, with its operands. */
struct slices {
    struct array *x, *indices;
    struct list window, collapsed, batching, index_batching, map, sizes, shape;
    size_t vector_dim;
    enum bounds bounds;
};

static void insert(struct list *list, size_t place, int64_t item)
{
    memmove(&list->items[place + 1], &list->items[place],
            (list->count++ - place) * sizeof(item));
    list->items[place] = item;
}

static void append(struct list *list, int64_t item)
{
    insert(list, list->count, item);
}

static int find(const struct list *list, int64_t item)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i] == item) {
            return (int)i;
        }
    }
    return -1;
}

static void add_index_axis(struct slices *s, struct list *shape, size_t place,
                           int64_t size)
{
    insert(shape, place, size);
    for (size_t i = 0; i < s->index_batching.count; i++) {
        s->index_batching.items[i] +=
            s->index_batching.items[i] >= (int64_t)place;
    }
}

static void fill_indices(const struct slices *s)
{
    static const int64_t far[] = { INT64_MIN, INT64_MAX, (INT64_C(1) << 32) + 1,
                                   -1 };
    bool has_sign =
        qnpu_dtype_info(s->indices->dtype)->kind == QNPU_KIND_SIGNED;
    int64_t at[ACCEL_MAX_RANK + 1] = { 0 };

    for (size_t n = 0; n < s->indices->count; n++) {
        coordinates_of(s->indices, n, at);

        int64_t axis = s->map.items[at[s->vector_dim]],
                size = s->x->shape[axis];
        int64_t index = random_between(0, size - s->sizes.items[axis]);

        if (s->bounds == WRAP && has_sign && index < size && random_below(2)) {
            index -= size;
        } else if (s->bounds != FAIL && s->bounds != WRAP && !random_below(3)) {
            index = random_below(3) ? random_between(-3, size + 2) : PICK(far);
        }
        array_set(s->indices, n, index);
    }
}

static struct slices random_slices(struct trial *t, enum accel_dtype dtype,
                                   enum bounds bounds)
{
    static const enum accel_dtype index_types[] = { ACCEL_I64, ACCEL_I64,
                                                    ACCEL_I32, ACCEL_I8,
                                                    ACCEL_U32, ACCEL_U64 };
    struct slices s = { .bounds = bounds };
    struct list shape = { 0 }, index_shape = { 0 }, windows = { 0 };
    bool ordered = random_below(2);
    size_t rank = 1 + random_below(random_below(4) ? 3 : 6);

    for (size_t axis = 0; axis < rank; axis++) {
        int64_t size = random_between(1, rank > 3 ? 3 : 7),
                kind = random_between(0, 4);

        append(&shape, size);
        append(&s.sizes, kind < 2   ? 1
                         : kind < 4 ? size
                                    : random_between(0, size));
        if (kind == 0) {
            size_t place = ordered ? index_shape.count
                                   : random_below(index_shape.count + 1);

            add_index_axis(&s, &index_shape, place, size);
            append(&s.batching, (int64_t)axis);
            append(&s.index_batching, (int64_t)place);
            continue;
        }
        append(kind == 1 ? &s.collapsed : &windows,
               kind == 1 ? (int64_t)axis : s.sizes.items[axis]);
        if (random_below(kind == 2 || kind == 3 ? 8 : 4) < 3) {
            insert(&s.map, random_below(s.map.count + 1), (int64_t)axis);
        }
    }
    for (size_t extra = random_below(rank > 5 ? 2 : 3); extra > 0; extra--) {
        add_index_axis(&s, &index_shape,
                       ordered ? index_shape.count
                               : random_below(index_shape.count + 1),
                       random_between(random_below(8) > 0, 5));
    }
    for (size_t i = 0, j = 0; i < index_shape.count || j < windows.count;) {
        if (j == windows.count ||
            (i < index_shape.count && (ordered || random_below(2)))) {
            append(&s.shape, index_shape.items[i++]);
        } else {
            append(&s.window, (int64_t)s.shape.count);
            append(&s.shape, windows.items[j++]);
        }
    }
    s.vector_dim = index_shape.count;
    if (s.map.count != 1 || random_below(2)) {
        s.vector_dim = random_below(index_shape.count + 1);
        add_index_axis(&s, &index_shape, s.vector_dim, (int64_t)s.map.count);
    }
    /* The length of an index vector must be a number. */
    t->symbolic &= ~(UINT64_C(1) << s.map.count);
    s.x = trial_input(t, dtype, rank, shape.items);
    s.indices =
        trial_input(t, PICK(index_types), index_shape.count, index_shape.items);
    fill_indices(&s);
    return s;
}

/* Returns false if the whole window is left out. */
static bool bound_start(const struct slices *s, int64_t axis, int64_t *start)
{
    int64_t size = s->x->shape[axis], last = size - s->sizes.items[axis];

    if (*start > 1000 || (*start < 0 && s->indices->dtype == ACCEL_U64)) {
        *start = 1000;
    }
    if (s->bounds == CLAMP) {
        *start = *start < 0 ? 0 : *start > last ? last : *start;
    }
    *start += s->bounds == WRAP && *start < 0 ? size : 0;
    return s->bounds == SKIP_ELEMENTS || (*start >= 0 && *start <= last);
}

/* The element of x that element @n of @selected stands for, or -1. */
static int64_t locate(const struct slices *s, const struct array *selected,
                      size_t n)
{
    struct list in_indices = { 0 };
    int64_t at[ACCEL_MAX_RANK], in_x[ACCEL_MAX_RANK] = { 0 };
    size_t window = 0;

    coordinates_of(selected, n, at);
    for (unsigned i = 0; i < selected->rank; i++) {
        if (find(&s->window, i) < 0) {
            append(&in_indices, at[i]);
        }
    }
    insert(&in_indices, s->vector_dim, 0);
    for (unsigned axis = 0; axis < s->x->rank; axis++) {
        int batch = find(&s->batching, axis), part = find(&s->map, axis);

        if (part >= 0) {
            in_indices.items[s->vector_dim] = part;
            in_x[axis] =
                array_get(s->indices, index_of(s->indices, in_indices.items));
            if (!bound_start(s, axis, &in_x[axis])) {
                return -1;
            }
        }
        if (batch >= 0) {
            in_x[axis] = in_indices.items[s->index_batching.items[batch]];
        } else if (find(&s->collapsed, axis) < 0) {
            in_x[axis] += at[s->window.items[window++]];
        }
    }
    return index_of(s->x, in_x);
}

#define OF(name, list) LIST(name, (list).items, (list).count)

static void gathers_follow_the_specification(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct trial t;

        trial_begin(&t, seed);

        enum accel_dtype dtype = random_dtype();
        struct slices s = random_slices(&t, dtype, random_below(WRAP + 1));
        bool filled =
            qnpu_dtype_info(dtype)->kind != QNPU_KIND_FLOAT && random_below(2);
        struct array *fill = trial_input(&t, dtype, 0, NULL), *y;
        struct accel_value *operands[] = { s.x->value, s.indices->value,
                                           fill->value };
        struct list sizes = s.sizes;

        for (size_t i = 0; i < sizes.count; i++) {
            sizes.items[i] = trial_dim(&t, sizes.items[i]);
        }
        y = trial_expect(
            &t,
            accel_graph_op(
                t.graph, "gather_slices", operands, 2 + filled,
                WITH(OF("offset_dims", s.window),
                     OF("collapsed_slice_dims", s.collapsed),
                     OF("operand_batching_dims", s.batching),
                     OF("start_indices_batching_dims", s.index_batching),
                     OF("start_index_map", s.map), OF("slice_sizes", sizes),
                     { "index_vector_dim", (int64_t)s.vector_dim },
                     { "bounds", s.bounds })),
            dtype, s.shape.count, s.shape.items);
        for (size_t n = 0; n < y->count; n++) {
            int64_t from = locate(&s, y, n);

            if (from >= 0 || filled) {
                array_copy(y, n, from < 0 ? fill : s.x, from < 0 ? 0 : from);
            }
        }
        trial_end(*state, &t, NULL);
    }
}

REGION(twice_minus)
{
    y[0] = OP(g, "sub", OP(g, "add", x[0], x[0]), x[1]);
    return ACCEL_OK;
}

REGION(exclusive_or)
{
    y[0] = OP(g, "xor", x[0], x[1]);
    return ACCEL_OK;
}

static void combine(enum mode mode, struct array *y, size_t to,
                    const struct array *updates, size_t from)
{
    uint64_t a = array_get(y, to), b = array_get(updates, from);
    bool less = y->dtype == ACCEL_U64 ? a < b : (int64_t)a < (int64_t)b;
    const uint64_t results[] = {
        b, a + b, a * b, less ? a : b, less ? b : a, 2 * a - b, a ^ b
    };

    array_set(y, to, (int64_t)results[mode]);
}

/* Whether the updates of each element come from rows that are applied in order.
 */
static bool order_is_defined(const struct slices *s)
{
    for (size_t i = 0; i < s->map.count; i++) {
        int64_t axis = s->map.items[i];

        if (s->sizes.items[axis] > 1) {
            return false;
        }
    }
    return true;
}

static void check_scatter(struct fixture *fixture, uint64_t seed,
                          enum mode first, enum mode last)
{
    enum accel_dtype dtype;
    struct trial t;

    trial_begin(&t, seed);

    enum mode mode = random_between(first, last);

    do {
        dtype = random_dtype();
    } while ((mode != REPLACE && qnpu_dtype_is_float(dtype)) ||
             (mode > MAX && dtype == ACCEL_BOOL));

    struct slices s = random_slices(&t, dtype, random_below(SKIP_ELEMENTS + 1));
    struct array *updates =
                     trial_input(&t, dtype, s.shape.count, s.shape.items),
                 *y;
    struct accel_attr how = { "mode", mode };

    if (mode > MAX) {
        how = (struct accel_attr){
            "combiner", .region = { mode == XOR ? exclusive_or : twice_minus }
        };
    }
    y = trial_expect(
        &t,
        accel_graph_op(
            t.graph, "scatter_slices",
            VALUES(s.x->value, s.indices->value, updates->value),
            WITH(OF("update_window_dims", s.window),
                 OF("inserted_window_dims", s.collapsed),
                 OF("input_batching_dims", s.batching),
                 OF("scatter_indices_batching_dims", s.index_batching),
                 OF("scatter_dims_to_operand_dims", s.map),
                 { "index_vector_dim", (int64_t)s.vector_dim },
                 { "bounds", s.bounds }, { "associative", mode == XOR }, how)),
        dtype, s.x->rank, s.x->shape);
    memcpy(y->data, s.x->data, y->count * accel_dtype_size(dtype));
    for (size_t n = 0; n < updates->count; n++) {
        int64_t to = locate(&s, updates, n);

        /* Where windows overlap, any of them may win. */
        if (to >= 0 && mode == REPLACE && !order_is_defined(&s)) {
            array_set(updates, n, ~array_get(s.x, to));
        }
        if (to >= 0) {
            combine(mode, y, to, updates, n);
        }
    }
    trial_end(fixture, &t, NULL);
}

static void scatters_follow_the_specification(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        check_scatter(*state, seed, REPLACE, seed % 3 ? MAX : REPLACE);
    }
}

static void any_combiner_sees_every_duplicate_in_order(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS / 3; seed++) {
        check_scatter(*state, seed, TWICE_MINUS, XOR);
    }
}

static void dynamic_slices_are_clamped_to_fit(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS / 3; seed++) {
        int64_t shape[ACCEL_MAX_RANK], sizes[ACCEL_MAX_RANK],
            starts[ACCEL_MAX_RANK];
        accel_dim dims[ACCEL_MAX_RANK];
        struct accel_value *operands[2 + ACCEL_MAX_RANK];
        unsigned rank = seed % (ACCEL_MAX_RANK + 1);
        struct trial t;

        trial_begin(&t, seed);
        for (unsigned i = 0; i < rank; i++) {
            struct array *start = trial_input(&t, ACCEL_I64, 0, NULL);

            shape[i] = random_between(1, rank == 1 ? 9000 : rank > 4 ? 3 : 9);
            sizes[i] = random_between(random_below(16) > 0, shape[i]);
            dims[i] = trial_dim(&t, sizes[i]);
            if (random_below(4)) {
                array_set(start, 0, random_between(0, shape[i]));
            }
            starts[i] = (int64_t)fmin(fmax((double)array_get(start, 0), 0),
                                      (double)(shape[i] - sizes[i]));
            operands[2 + i] = start->value;
        }

        struct array *x = trial_input(&t, random_dtype(), rank, shape), *part,
                     *y;
        struct array *update = trial_input(&t, x->dtype, rank, sizes);

        operands[0] = operands[1] = x->value;
        part = trial_expect(
            &t,
            accel_graph_op(t.graph, "dynamic_slice", &operands[1], 1 + rank,
                           WITH(LIST("slice_sizes", dims, rank))),
            x->dtype, rank, sizes);
        operands[1] = update->value;
        y = trial_expect(&t,
                         accel_graph_op(t.graph, "dynamic_update_slice",
                                        operands, 2 + rank, NULL),
                         x->dtype, rank, shape);
        memcpy(y->data, x->data, x->count * accel_dtype_size(x->dtype));
        for (size_t n = 0; n < part->count; n++) {
            int64_t at[ACCEL_MAX_RANK];

            coordinates_of(part, n, at);
            for (unsigned i = 0; i < rank; i++) {
                at[i] += starts[i];
            }
            array_copy(part, n, x, index_of(x, at));
            array_copy(y, index_of(x, at), update, n);
        }
        trial_end(*state, &t, NULL);
    }
}

static void rows_of_any_size_cross_tiles(void **state)
{
    /* Batches, rows, columns and entries. */
    static const int64_t cases[][4] = {
        { 3000, 5, 1, 3 }, { 2, 50, 1, 9000 },  { 700, 4, 3, 5 },
        { 2, 3, 4500, 4 }, { 1, 900, 300, 70 }, { 1, 9000, 2, 80 }
    };

    for (uint64_t seed = 0; seed < 4 * COUNT(cases); seed++) {
        static const enum accel_dtype types[] = { ACCEL_I16, ACCEL_I32,
                                                  ACCEL_U64 };
        const int64_t *n = cases[seed / 4], rows_shape[] = { n[0], n[3], n[2] };
        struct trial t;

        trial_begin(&t, seed);

        struct array *x = trial_input(&t, PICK(types), 3, n);
        struct array *indices = trial_input(&t, ACCEL_I32, 2, rows_shape);
        struct array *rows = trial_input(&t, x->dtype, 3, rows_shape);
        struct array *taken =
            trial_expect(&t, OP(t.graph, "take_rows", x->value, indices->value),
                         x->dtype, 3, rows_shape);
        enum mode mode = seed % (MAX + 1);
        struct array *y = trial_expect(
            &t,
            accel_graph_op(t.graph, "put",
                           VALUES(x->value, indices->value, rows->value),
                           WITH({ "mode", mode })),
            x->dtype, 3, n);

        memcpy(y->data, x->data, x->count * accel_dtype_size(x->dtype));
        for (size_t i = 0; i < indices->count; i++) {
            array_set(indices, i, random_between(0, n[1] - 1));
        }
        for (size_t i = 0; i < rows->count; i++) {
            int64_t at[3];

            coordinates_of(rows, i, at);
            at[1] = array_get(indices, i / n[2]);
            array_copy(taken, i, x, index_of(x, at));
            combine(mode, y, index_of(x, at), rows, i);
        }
        trial_end(*state, &t, NULL);
    }
}

static void all_64_bits_of_an_index_are_checked(void **state)
{
    for (size_t op = 0; op < 5; op++) {
        int64_t shape[ACCEL_MAX_RANK];
        struct trial t;

        trial_begin(&t, 0);

        struct accel_graph *g = t.graph;
        struct array *index = trial_input(&t, ACCEL_I64, SIZES(1, 1));
        struct accel_value *x =
            trial_input(&t, ACCEL_F32, SIZES(1, 3, 3))->value;
        struct accel_value *matrix = accel_graph_reshape(g, x, SIZES(3, 3)),
                           *i = index->value;
        struct accel_value *results[] = {
            accel_graph_take(g, accel_graph_slice(g, matrix, 0, 0, 1, 1), i),
            OP(g, "take_rows", x, i),
            accel_graph_put(g, x, i, accel_graph_slice(g, x, 1, 0, 1, 1),
                            ACCEL_PUT_ADD),
            accel_graph_embedding_bag(g, ACCEL_BAG_SUM, matrix,
                                      accel_graph_reshape(g, i, SIZES(1)),
                                      accel_graph_range(g, 0, 1),
                                      accel_graph_scalar(g, ACCEL_F32, 1)),
            accel_graph_op(g, "index", VALUES(x, i, i),
                           WITH(LIST("axes", ((int64_t[]){ 1, 2 }), 2))),
        };

        array_set(index, 0, (INT64_C(1) << 32) + 1);
        for (unsigned axis = 0; axis < accel_value_rank(results[op]); axis++) {
            shape[axis] = accel_value_dim(results[op], (int)axis);
        }
        trial_expect(&t, results[op], ACCEL_F32, accel_value_rank(results[op]),
                     shape);
        trial_end(*state, &t,
                  op == 4 ? "index out of range"
                          : "index out of range (4294967297)");
    }
}

static void sums_of_millions_of_duplicates_do_not_drift(void **state)
{
    static const enum accel_dtype types[] = { ACCEL_F32, ACCEL_BF16 };
    const int64_t count = 1 << 20;

    /* A table with many more rows than there are entries is treated
     * differently. */
    for (unsigned variant = 0; variant < 4; variant++) {
        enum accel_dtype dtype = types[variant % 2];
        int64_t rows = variant < 2 ? 3 : 5 * count;
        struct trial t;

        trial_begin(&t, 0);

        struct accel_graph *g = t.graph;
        struct array *x = trial_input(&t, dtype, 0, NULL), *sum, *bag;
        struct accel_value *table =
            accel_graph_broadcast(g, x->value, SIZES(1, rows, 1));
        struct accel_value *indices =
            accel_graph_broadcast(g, i32(g, 2), SIZES(1, count - 1));
        struct accel_value *y = accel_graph_put(
            g, table, indices,
            accel_graph_broadcast(g, x->value, SIZES(1, count - 1, 1)),
            ACCEL_PUT_ADD);

        sum = trial_expect(&t, accel_graph_slice(g, y, 1, 1, 2, 1), dtype,
                           SIZES(1, 2, 1));
        y = accel_graph_embedding_bag(
            g, ACCEL_BAG_SUM, accel_graph_reshape(g, table, SIZES(rows, 1)),
            accel_graph_broadcast(g, i32(g, 2), SIZES(count)),
            accel_graph_range(g, 0, 1), accel_graph_scalar(g, ACCEL_F32, 1));
        bag = trial_expect(&t, y, dtype, SIZES(1, 1));
        element_store(dtype, x->data, 1 + 0x1p-10);
        array_copy(sum, 0, x, 0);
        element_store(dtype, array_at(sum, 1),
                      element_load(dtype, x->data) * (double)count);
        array_copy(bag, 0, sum, 1);
        trial_end(*state, &t, NULL);
    }
}

static void bags_of_any_type_leave_out_their_padding(void **state)
{
    static const int64_t starts[] = { 0, 0, 1, 5, 5, 6, 20, 21, 22, 30 };
    static const enum accel_dtype types[] = { ACCEL_F64, ACCEL_F32, ACCEL_I64,
                                              ACCEL_U8 };
    const int64_t bags = COUNT(starts), count = 1500, padding = 2;

    for (uint64_t seed = 0; seed < 16; seed++) {
        enum accel_dtype dtype = types[seed / 4];
        int64_t width = seed % 2 ? 3 : 1030;
        bool max = seed & 2;
        struct trial t;

        trial_begin(&t, seed);

        struct array *table = trial_input(&t, dtype, SIZES(5, width));
        struct array *indices = trial_input(&t, ACCEL_U8, SIZES(count));
        struct array *offsets = trial_input(&t, ACCEL_I64, SIZES(bags));
        struct array *weights = trial_input(&t, dtype, SIZES(count));
        struct array *y = trial_expect(
            &t,
            accel_graph_op(t.graph, "embedding_bag",
                           VALUES(table->value, indices->value, offsets->value,
                                  weights->value),
                           WITH({ "mode", .word = max ? "max" : "sum" },
                                { "padding", padding })),
            dtype, SIZES(bags, width));

        memcpy(offsets->data, starts, sizeof(starts));
        memset(table->data, 0xff, table->count * accel_dtype_size(dtype));
        for (size_t i = 0; i < table->count; i++) {
            if ((int64_t)i / width != padding) {
                element_store(dtype, array_at(table, i),
                              (double)random_below(9));
            }
        }
        for (int64_t i = 0; i < count; i++) {
            array_set(indices, i, i ? random_between(0, 4) : padding);
            element_store(dtype, array_at(weights, i), (double)random_below(9));
        }
        for (int64_t n = 0; n < bags * width; n++) {
            int64_t bag = n / width;
            double all = 0;

            for (int64_t i = starts[bag];
                 i < (bag + 1 < bags ? starts[bag + 1] : count); i++) {
                int64_t row = array_get(indices, i);
                double term =
                    element_load(dtype, array_at(weights, i)) *
                    element_load(dtype,
                                 array_at(table, row * width + n % width));

                all = row == padding ? all : max ? fmax(all, term) : all + term;
            }
            element_store(dtype, array_at(y, n), all);
        }
        trial_end(*state, &t, NULL);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(gathers_follow_the_specification),
        cmocka_unit_test(scatters_follow_the_specification),
        cmocka_unit_test(any_combiner_sees_every_duplicate_in_order),
        cmocka_unit_test(dynamic_slices_are_clamped_to_fit),
        cmocka_unit_test(rows_of_any_size_cross_tiles),
        cmocka_unit_test(all_64_bits_of_an_index_are_checked),
        cmocka_unit_test(sums_of_millions_of_duplicates_do_not_drift),
        cmocka_unit_test(bags_of_any_type_leave_out_their_padding),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
