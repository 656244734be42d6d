/* SPDX-License-Identifier: MIT */
/*
 * Scans, reductions and windows, against loops over the elements. The floats
 * are small integers, so that every order of a sum gives the same bits.
 */
#include "arrays.h"

#include <math.h>
#include <string.h>

#include "qnpu/types.h"

#define TRIALS 120

enum fold {
    SUM,
    PRODUCT,
    MIN,
    MAX,
    AND,
    OR,
    XOR,
    /* Composes the maps t -> a t + b, which depends on their order. */
    COMPOSE
};

static const char *const names[] = { "sum", "product", "min", "max",
                                     "and", "or",      "xor" };

/* An element: a float, or an integer and for COMPOSE a second one. */
struct term {
    double f;
    uint64_t a, b;
};

struct subject {
    struct trial t;
    enum fold fold;
    enum accel_dtype dtype;
    /* For COMPOSE there are two of each. */
    unsigned count;
    struct array *x[2], *init[2], *y[2];
    /* How the fold is given: by name or as a region. */
    struct accel_attr how;
};

REGION(combine)
{
    static const char *const ops[] = { "add", "mul", "min", "max",
                                       "and", "or",  "xor" };
    const struct subject *s = opaque;

    if (s->fold != COMPOSE) {
        y[0] = OP(g, ops[s->fold], x[1], x[0]);
        return ACCEL_OK;
    }
    y[0] = OP(g, "mul", x[0], x[2]);
    y[1] = OP(g, "add", OP(g, "mul", x[1], x[2]), x[3]);
    return ACCEL_OK;
}

static bool below(enum accel_dtype dtype, struct term x, struct term y)
{
    return qnpu_dtype_is_float(dtype) ? x.f < y.f
           : qnpu_dtype_info(dtype)->kind == QNPU_KIND_SIGNED
               ? (int64_t)x.a < (int64_t)y.a
               : x.a < y.a;
}

static struct term next(const struct subject *s, struct term x, struct term y)
{
    switch (s->fold) {
    case SUM:
        return (struct term){ x.f + y.f, x.a + y.a };
    case PRODUCT:
        return (struct term){ x.f * y.f, x.a * y.a };
    case MIN:
    case MAX:
        return below(s->dtype, x, y) == (s->fold == MIN) ? x : y;
    case AND:
        return (struct term){ 0, x.a & y.a };
    case OR:
        return (struct term){ 0, x.a | y.a };
    case XOR:
        return (struct term){ 0, x.a ^ y.a };
    default:
        return (struct term){ 0, x.a * y.a, x.b * y.a + y.b };
    }
}

static struct term get(struct array *const pair[2], size_t index)
{
    if (qnpu_dtype_is_float(pair[0]->dtype)) {
        return (struct term){ element_load(pair[0]->dtype,
                                           array_at(pair[0], index)) };
    }
    return (struct term){ 0, array_get(pair[0], index),
                          pair[1] ? array_get(pair[1], index) : 0 };
}

static void set(struct array *const pair[2], size_t index, struct term term)
{
    if (qnpu_dtype_is_float(pair[0]->dtype)) {
        element_store(pair[0]->dtype, array_at(pair[0], index), term.f);
        return;
    }
    array_set(pair[0], index, (int64_t)term.a);
    if (pair[1]) {
        array_set(pair[1], index, (int64_t)term.b);
    }
}

static void add_inputs(struct subject *s, struct array *pair[2], unsigned rank,
                       const int64_t *shape)
{
    for (unsigned i = 0; i < s->count; i++) {
        pair[i] = trial_input(&s->t, s->dtype, rank, shape);
    }
    for (size_t i = 0; i < pair[0]->count; i++) {
        struct term term = get(pair, i);

        term.f = s->fold == PRODUCT ? (double)random_below(2) * 2 - 1
                 : s->fold == SUM   ? (double)random_between(1, 3)
                                    : (double)random_between(-6, 6) + 0.5;
        term.a |= s->fold == PRODUCT || s->fold == COMPOSE;
        set(pair, i, term);
    }
}

/* One axis may be as long as @longest. The attribute @word names the fold. */
static void begin(struct subject *s, uint64_t seed, const char *word,
                  enum fold last_named, int64_t longest)
{
    int64_t shape[ACCEL_MAX_RANK];

    memset(s, 0, sizeof(*s));
    trial_begin(&s->t, seed);
    s->fold = random_below(3) ? random_below(COMPOSE) : COMPOSE;
    do {
        s->dtype = random_dtype();
    } while ((qnpu_dtype_is_float(s->dtype) &&
              (s->fold >= AND || accel_dtype_size(s->dtype) == 1)) ||
             (s->dtype == ACCEL_BOOL && (s->fold < MIN || s->fold == COMPOSE)));
    s->count = s->fold == COMPOSE ? 2 : 1;
    s->how = s->fold <= last_named && random_below(3)
                 ? (struct accel_attr){ word, .word = names[s->fold] }
                 : (struct accel_attr){ "combiner", .region = { combine, s } };

    unsigned rank = 1 + random_below(random_below(4) ? 4 : ACCEL_MAX_RANK);

    for (unsigned axis = 0; axis < rank; axis++) {
        shape[axis] = random_between(random_below(12) > 0, rank > 4 ? 2 : 7);
    }
    if (rank < 4 && random_below(2)) {
        shape[random_below(rank)] = random_between(1, longest);
    }
    add_inputs(s, s->x, rank, shape);
}

/* Adds the op, with initial values if there are any. */
static void apply(struct subject *s, const char *name,
                  const struct accel_attr *attrs, unsigned rank,
                  const int64_t *shape)
{
    struct accel_value *operands[4], *results[2];
    unsigned count = 0;

    for (unsigned i = 0; i < s->count * (s->init[0] ? 2 : 1); i++) {
        operands[count++] =
            (i < s->count ? s->x : s->init)[i % s->count]->value;
    }
    accel_graph_apply(s->t.graph, name, operands, count, attrs, results,
                      s->count);
    for (unsigned i = 0; i < s->count; i++) {
        s->y[i] = trial_expect(&s->t, results[i], s->dtype, rank, shape);
    }
}

static void a_scan_runs_either_way_along_any_axis(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct subject s;
        int64_t at[ACCEL_MAX_RANK];

        begin(&s, seed, "kind", MAX, seed % 4 ? 40 : 5000);

        const struct array *x = s.x[0];
        int64_t axis = (int64_t)random_below(x->rank), length = x->shape[axis];
        bool reverse = random_below(2);

        apply(&s, "scan", WITH({ "axis", axis }, { "reverse", reverse }, s.how),
              x->rank, x->shape);
        for (size_t n = 0; n < x->count; n++) {
            struct term so_far = { 0 };

            coordinates_of(x, n, at);
            for (int64_t i = 0, first = at[axis]; !first && i < length; i++) {
                at[axis] = reverse ? length - 1 - i : i;

                struct term term = get(s.x, index_of(x, at));

                so_far = i ? next(&s, so_far, term) : term;
                set(s.y, index_of(x, at), so_far);
            }
        }
        trial_end(*state, &s.t, NULL);
    }
}

static void a_running_sum_of_f32_does_not_drift(void **state)
{
    const int64_t shape[] = { 300000, 2 };

    for (int64_t rank = 1; rank <= 2; rank++) {
        struct trial t;

        trial_begin(&t, 0);

        struct array *x = trial_input(&t, ACCEL_F32, rank, shape);
        struct array *y =
            trial_expect(&t,
                         accel_graph_op(t.graph, "scan", VALUES(x->value),
                                        WITH({ "axis", 0 })),
                         ACCEL_F32, rank, shape);

        for (size_t i = 0; i < x->count; i++) {
            size_t terms = i / rank + 1;

            element_store(ACCEL_F32, array_at(x, i), 0.1F);
            element_store(ACCEL_F32, array_at(y, i), (double)terms * 0.1F);
        }
        trial_end(*state, &t, NULL);
    }
}

/* The axes of a reduction, and the shape that keeps them with a size of 1. */
struct choice {
    int64_t axes[ACCEL_MAX_RANK];
    size_t count;
    struct array kept, reduced;
};

static struct choice choose_axes(const struct array *x)
{
    struct choice c = { .kept = *x, .reduced = *x };

    c.reduced.count = 1;
    for (unsigned axis = 0; axis < x->rank; axis++) {
        if (random_below(2)) {
            c.axes[c.count++] =
                random_below(2) ? axis : (int64_t)axis - x->rank;
            c.kept.shape[axis] = 1;
            c.reduced.count *= x->shape[axis];
        } else {
            c.reduced.shape[axis] = 1;
        }
    }
    return c;
}

/* Term @i of result @n. */
static struct term term_of(const struct subject *s, const struct choice *c,
                           size_t n, size_t i)
{
    int64_t at[ACCEL_MAX_RANK], within[ACCEL_MAX_RANK];

    coordinates_of(&c->kept, n, at);
    coordinates_of(&c->reduced, i, within);
    for (unsigned axis = 0; axis < c->kept.rank; axis++) {
        at[axis] += within[axis];
    }
    return get(s->x, index_of(s->x[0], at));
}

/* A named fold of 16-bit floats is rounded before its initial value joins. */
static struct term after_init(const struct subject *s, size_t n,
                              struct term total)
{
    set(s->y, n, total);
    return next(s, get(s->init, 0), get(s->y, n));
}

static void a_reduction_takes_its_elements_in_row_major_order(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct subject s;

        begin(&s, seed, "reduction", XOR, 300);
        add_inputs(&s, s.init, 0, NULL);

        struct choice c = choose_axes(s.x[0]);

        apply(&s, "reduce_axes",
              WITH(LIST("axes", c.axes, c.count), { "keep_dims", true }, s.how),
              c.kept.rank, c.kept.shape);
        for (size_t n = 0; n < s.y[0]->count; n++) {
            struct term total = { 0 };

            for (size_t i = 0; i < c.reduced.count; i++) {
                struct term term = term_of(&s, &c, n, i);

                total = i ? next(&s, total, term) : term;
            }
            set(s.y, n,
                c.reduced.count ? after_init(&s, n, total) : get(s.init, 0));
        }
        trial_end(*state, &s.t, NULL);
    }
}

static void argmin_and_argmax_find_the_first_extreme_of_any_type(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS / 2; seed++) {
        struct subject s;

        begin(&s, seed, "reduction", XOR, 300);

        struct choice c = choose_axes(s.x[0]);
        bool least = random_below(2);
        struct array *y = trial_expect(
            &s.t,
            accel_graph_op(
                s.t.graph, least ? "argmin" : "argmax", VALUES(s.x[0]->value),
                WITH(LIST("axes", c.axes, c.count), { "keep_dims", true })),
            ACCEL_I64, c.kept.rank, c.kept.shape);

        for (size_t n = 0; n < y->count; n++) {
            for (size_t i = 1; i < c.reduced.count; i++) {
                struct term best = term_of(&s, &c, n, array_get(y, n));
                struct term term = term_of(&s, &c, n, i);

                if (below(s.dtype, least ? term : best, least ? best : term)) {
                    array_set(y, n, (int64_t)i);
                }
            }
        }
        trial_end(*state, &s.t, NULL);
    }
}

struct windows {
    /* Only their shapes are used. */
    struct array taps, result;
    int64_t strides[ACCEL_MAX_RANK], padding[2 * ACCEL_MAX_RANK];
    int64_t base[ACCEL_MAX_RANK], dilations[ACCEL_MAX_RANK];
};

#define WINDOW_ATTRS(w)                                       \
    LIST("window_dimensions", (w).taps.shape, (w).taps.rank), \
        LIST("window_strides", (w).strides, (w).taps.rank),   \
        LIST("padding", (w).padding, (size_t)2 * (w).taps.rank)

static struct windows choose_windows(const struct array *x, bool dilate)
{
    struct windows w = { { .rank = x->rank, .count = 1 }, *x };

    for (size_t axis = 0; axis < x->rank; axis++) {
        int64_t n = x->shape[axis], *padding = &w.padding[2 * axis], room;
        bool slides = random_below(x->rank) < 2;

        w.taps.shape[axis] = slides ? random_between(1, n > 7 ? n : 5) : 1;
        w.strides[axis] = slides ? random_between(1, 3) : 1;
        w.base[axis] = slides && dilate && !random_below(4) ? 2 : 1;
        w.dilations[axis] = slides && dilate && !random_below(3) ? 2 : 1;
        padding[0] = slides ? random_between(n > 1 ? -1 : 0, 3) : 0;
        padding[1] = slides ? random_between(n > 1 ? -1 : 0, 3) : 0;
        if (slides && n && !random_below(3)) {
            w.taps.shape[axis] = n;
            w.strides[axis] = 1;
            padding[0] = padding[1] = 0;
            padding[random_below(2)] = n - 1;
        }
        room = (n ? (n - 1) * w.base[axis] + 1 : 0) + padding[0] + padding[1] -
               ((w.taps.shape[axis] - 1) * w.dilations[axis] + 1);
        w.result.shape[axis] = room < 0 ? 0 : room / w.strides[axis] + 1;
        w.taps.count *= w.taps.shape[axis];
    }
    return w;
}

/* The element that tap @i of window @n sees, or -1. */
static int64_t seen_by(const struct windows *w, const struct array *x, size_t n,
                       size_t i)
{
    int64_t at[ACCEL_MAX_RANK], tap[ACCEL_MAX_RANK];

    coordinates_of(&w->result, n, at);
    coordinates_of(&w->taps, i, tap);
    for (size_t axis = 0; axis < x->rank; axis++) {
        int64_t place = at[axis] * w->strides[axis] +
                        tap[axis] * w->dilations[axis] - w->padding[2 * axis];

        at[axis] = place % w->base[axis] ? -1 : place / w->base[axis];
    }
    return index_of(x, at);
}

static void reduce_window_takes_strides_padding_and_dilations(void **state)
{
    for (uint64_t seed = 0; seed < (uint64_t)2 * TRIALS; seed++) {
        struct subject s;

        begin(&s, seed, "reduction", XOR, 150);
        add_inputs(&s, s.init, 0, NULL);

        const struct array *x = s.x[0];
        struct windows w = choose_windows(x, true);

        apply(&s, "reduce_window",
              WITH(WINDOW_ATTRS(w), LIST("base_dilations", w.base, x->rank),
                   LIST("window_dilations", w.dilations, x->rank), s.how),
              x->rank, w.result.shape);
        for (size_t n = 0; n < s.y[0]->count; n++) {
            struct term total = { 0 };
            bool any = false;

            for (size_t i = 0; i < w.taps.count; i++) {
                int64_t from = seen_by(&w, x, n, i);
                struct term term = from < 0 ? get(s.init, 0) : get(s.x, from);

                if (from >= 0 || s.fold == COMPOSE) {
                    total = any ? next(&s, total, term) : term;
                    any = true;
                }
            }
            set(s.y, n, any ? after_init(&s, n, total) : get(s.init, 0));
        }
        trial_end(*state, &s.t, NULL);
    }
}

REGION(at_least)
{
    y[0] = OP(g, "ge", x[0], x[1]);
    return ACCEL_OK;
}

REGION(add)
{
    y[0] = OP(g, "add", x[0], x[1]);
    return ACCEL_OK;
}

static void select_and_scatter_adds_to_the_choice_of_each_window(void **state)
{
    for (uint64_t seed = 0; seed < TRIALS / 3; seed++) {
        struct subject s;

        begin(&s, seed & ~UINT64_C(1), "reduction", XOR, 30);
        random_seed(seed);

        const struct array *x = s.x[0];
        struct windows w = choose_windows(x, false);
        struct array *source =
            trial_input(&s.t, ACCEL_I32, x->rank, w.result.shape);
        struct array *init = trial_input(&s.t, ACCEL_I32, 0, NULL);
        struct array *y = trial_expect(
            &s.t,
            accel_graph_op(s.t.graph, "select_and_scatter",
                           VALUES(x->value, source->value, init->value),
                           WITH(WINDOW_ATTRS(w),
                                { "select", .region = { at_least } },
                                { "scatter", .region = { add } })),
            ACCEL_I32, x->rank, x->shape);

        for (size_t i = 0; i < y->count; i++) {
            array_copy(y, i, init, 0);
        }
        for (size_t n = 0; n < source->count; n++) {
            int64_t best = -1;

            for (size_t i = 0; i < w.taps.count; i++) {
                int64_t from = seen_by(&w, x, n, i);

                if (from >= 0 && (best < 0 || below(s.dtype, get(s.x, best),
                                                    get(s.x, from)))) {
                    best = from;
                }
            }
            if (best >= 0) {
                array_set(y, best, array_get(y, best) + array_get(source, n));
            }
        }
        trial_end(*state, &s.t, NULL);
    }
}

static void softmax_and_the_norms_keep_the_precision_of_f64(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *x = accel_graph_input(g, "x", ACCEL_F64, SIZES(3));
    double in[] = { 1, 1 + 1e-9, 1 + 2e-9 }, out[3][3];
    double sum = exp(in[0]) + exp(in[1]) + exp(in[2]);
    double rms = sqrt((in[0] * in[0] + in[1] * in[1] + in[2] * in[2]) / 3);

    assert_ok(accel_graph_output(g, "a", accel_graph_softmax(g, x, 0)));
    assert_ok(accel_graph_output(g, "b", accel_graph_rms_norm(g, x, x, 0)));
    assert_ok(
        accel_graph_output(g, "c", accel_graph_layer_norm(g, x, x, x, 0)));

    struct accel_recipe *recipe = compile_once(*state, g, NULL);

    assert_ok(
        launch_on(*state, recipe, ARRAYS(in, out[0], out[1], out[2]), NULL));
    for (int i = 0; i < 3; i++) {
        assert_true(fabs(out[0][i] - exp(in[i]) / sum) < 1e-15);
        assert_true(fabs(out[1][i] - in[i] / rms * in[i]) < 1e-15);
        assert_true(fabs(out[2][i] - ((i - 1) * sqrt(1.5) + 1) * in[i]) < 1e-5);
    }
    accel_recipe_destroy(recipe);
}

static void a_narrow_sum_is_rounded_after_its_initial_value(void **state)
{
    static const int64_t two[] = { 2 };
    /* In bf16: 256 and 1, whose sum it cannot hold, and -256. */
    uint16_t terms[] = { 0x4380, 0x3f80 }, start = 0xc380, sums[2];
    struct accel_graph *g = new_graph();
    struct accel_value *x = accel_graph_input(g, "x", ACCEL_BF16, SIZES(2));
    struct accel_value *init =
        accel_graph_input(g, "init", ACCEL_BF16, 0, NULL);

    assert_ok(accel_graph_output(g, "all", OP(g, "reduce_axes", x, init)));
    assert_ok(accel_graph_output(
        g, "window",
        accel_graph_op(g, "reduce_window", VALUES(x, init),
                       WITH(LIST("window_dimensions", two, 1)))));

    struct accel_recipe *recipe = compile_once(*state, g, NULL);

    assert_ok(launch_on(*state, recipe,
                        ARRAYS(terms, &start, &sums[0], &sums[1]), NULL));
    assert_int_equal(sums[0], 0x3f80);
    assert_int_equal(sums[1], 0x3f80);
    accel_recipe_destroy(recipe);
}

static void refuses(struct accel_graph *g, const char *name,
                    struct accel_value *const *operands, size_t count,
                    const struct accel_attr *attrs, const char *text)
{
    assert_null(accel_graph_op(g, name, operands, count, attrs));
    assert_message(text);
}

static void a_fold_that_makes_no_sense_is_refused_with_its_cause(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *x = accel_graph_input(g, "x", ACCEL_F32, SIZES(4, 4));
    const int64_t twice[] = { 0, -2 }, nine[] = { 9 };

    refuses(g, "reduce_axes", VALUES(x), WITH(LIST("axes", twice, 2)), "twice");
    refuses(g, "reduce_axes", VALUES(x), WITH({ "reduction", .word = "xor" }),
            "xor takes integers");
    refuses(g, "reduce_axes", VALUES(x),
            WITH({ "combiner", .region = { add } }), "needs initial values");
    refuses(g, "reduce_axes", VALUES(x, i32(g, 0)), NULL,
            "not a scalar of f32");
    refuses(g, "scan", VALUES(x, x), NULL, "need a combiner");
    refuses(g, "scan", VALUES(x), WITH({ "combiner", .region = { at_least } }),
            "the combiner gives bool for f32");
    refuses(g, "reduce_window", VALUES(x),
            WITH(LIST("window_dimensions", nine, 1)), "2 axes need as many");
    refuses(g, "max_pool", VALUES(x), WITH(LIST("window", nine, 1)),
            "larger than the padded input");
    refuses(g, "group_norm", VALUES(x), WITH({ "groups", 3 }),
            "4 channels do not make 3 groups");
    refuses(g, "resize", VALUES(x),
            WITH(LIST("sizes", twice, 1), { "mode", .word = "linear" }),
            "not positive");
    accel_graph_destroy(g);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_runs_either_way_along_any_axis),
        cmocka_unit_test(a_running_sum_of_f32_does_not_drift),
        cmocka_unit_test(a_reduction_takes_its_elements_in_row_major_order),
        cmocka_unit_test(argmin_and_argmax_find_the_first_extreme_of_any_type),
        cmocka_unit_test(reduce_window_takes_strides_padding_and_dilations),
        cmocka_unit_test(select_and_scatter_adds_to_the_choice_of_each_window),
        cmocka_unit_test(softmax_and_the_norms_keep_the_precision_of_f64),
        cmocka_unit_test(a_narrow_sum_is_rounded_after_its_initial_value),
        cmocka_unit_test(a_fold_that_makes_no_sense_is_refused_with_its_cause),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
