/* SPDX-License-Identifier: MIT */
/* Matrix products and convolutions. */
#include <string.h>

#include "makers.h"

static enum accel_dtype factor_type(const struct tensor *x)
{
    return is_float(x->dtype) && one_in(5) ? any_type(FLOATS) : x->dtype;
}

/* Floats are summed in f32, or in f64 if any type is f64. */
static void begin_sum(struct fold *fold, const struct step *step)
{
    bool wide =
        step->x[0]->dtype == ACCEL_F64 || step->x[1]->dtype == ACCEL_F64;

    fold_begin(fold, ACCEL_REDUCE_SUM, wide ? ACCEL_F64 : step->y[0]->dtype);
}

/* Adds a bias, a residual or a scale, as an epilogue can. */
static struct tensor *with_epilogue(struct tensor *y)
{
    for (unsigned i = one_in(2) ? between(1, 3) : 0; y && i > 0; i--) {
        y = one_in(4)
                ? elementwise("mul", y, fresh(y->dtype, (struct list){ 0 }))
                : elementwise("add", y, partner(y->dtype, y->shape));
    }
    return y;
}

static struct tensor *apply_product(struct step *step, struct list shape)
{
    enum accel_dtype dtype = step->x[0]->dtype;

    if (is_float(dtype) && (is_fp8(dtype) || one_in(2))) {
        dtype = one_in(2) ? ACCEL_F32 : any_type(FLOATS);
    } else if (has_kind(dtype, INTEGERS) && one_in(2)) {
        dtype = accel_dtype_size(dtype) < 4 ? ACCEL_I32 : ACCEL_I64;
    }
    set_number(step, "dtype", dtype);
    step_result(step, dtype, shape);
    step->y[0]->unrounded = is_float(dtype);
    return step_apply(step);
}

static void check_matmul(struct step *step)
{
    const struct tensor *a = step->x[0], *b = step->x[1];
    unsigned rank = step->y[0]->shape.count;
    int64_t terms = a->shape.n[a->shape.count - 1];
    struct fold fold;

    for_each_point(p, &step->y[0]->shape)
    {
        struct walk row = p, column = p;

        row.at[rank - 1] = column.at[rank - 2] = 0;

        size_t first_a = broadcast_offset(a, &row);
        size_t first_b = broadcast_offset(b, &column);

        begin_sum(&fold, step);
        for (int64_t k = 0; k < terms; k++) {
            fold_product(&fold, a, first_a + k, b,
                         first_b + k * p.shape->n[rank - 1]);
        }
        expect_fold(step->y[0], p.index, &fold);
    }
}

struct tensor *matmul(struct tensor *x, struct size columns)
{
    struct list shape = x->shape, own = { 0 };
    unsigned rank = shape.count;

    for (unsigned axis = random_below(rank - 1); axis < rank - 2; axis++) {
        list_add(&own, one_in(3) ? N(1) : list_at(&shape, axis));
    }
    list_add(&own, list_at(&shape, rank - 1));
    list_add(&own, columns);
    list_set(&shape, rank - 1, columns);
    return apply_product(
        STEP("matmul", check_matmul, x, operand(factor_type(x), own)), shape);
}

static struct size any_width(const struct tensor *x)
{
    return any_size(x->count > 1000 ? 3 : x->count > 100 ? 17 : 70);
}

static struct tensor *make_matmul(struct tensor *x)
{
    return with_epilogue(matmul(x, any_width(x)));
}

/* The attributes of dot_general, in this order for lhs and then for rhs. */
enum {
    BATCHING,
    CONTRACTING,
    DOT_ATTRS
};

/* The offset of an operand's term, whose free axes follow @next in @result. */
static size_t dot_offset(const struct step *step, unsigned side,
                         const struct walk *result, const struct walk *term,
                         unsigned *next)
{
    struct list *const *attrs = step->numbers + side * DOT_ATTRS;
    int64_t at[ACCEL_MAX_RANK];

    for (unsigned axis = 0; axis < step->x[side]->shape.count; axis++) {
        int batch = list_find(attrs[BATCHING], axis);
        int summed = list_find(attrs[CONTRACTING], axis);

        at[axis] = batch >= 0    ? result->at[batch]
                   : summed >= 0 ? term->at[summed]
                                 : result->at[(*next)++];
    }
    return offset_in(step->x[side], at);
}

static void check_dot(struct step *step)
{
    const struct list *summed = step->numbers[CONTRACTING];
    struct list terms = { 0 };
    struct fold fold;

    for (unsigned i = 0; i < summed->count; i++) {
        list_add_number(&terms, step->x[0]->shape.n[summed->n[i]]);
    }
    for_each_point(p, &step->y[0]->shape)
    {
        begin_sum(&fold, step);
        for_each_point(q, &terms)
        {
            unsigned next = step->numbers[BATCHING]->count;
            size_t left = dot_offset(step, 0, &p, &q, &next);

            fold_product(&fold, step->x[0], left, step->x[1],
                         dot_offset(step, 1, &p, &q, &next));
        }
        expect_fold(step->y[0], p.index, &fold);
    }
}

static struct tensor *make_dot(struct tensor *x)
{
    static const char *const names[2][DOT_ATTRS] = {
        { "lhs_batching_dimensions", "lhs_contracting_dimensions" },
        { "rhs_batching_dimensions", "rhs_contracting_dimensions" },
    };
    unsigned rank = x->shape.count,
             shared = between(rank > 0 && !one_in(8), rank);
    unsigned batches = between(0, shared - (shared > 0 && !one_in(8)));
    unsigned own = between(0, rank > 6 ? ACCEL_MAX_RANK - rank : 2);
    struct list axes[2] = { any_axes(shared, rank) };
    struct list shapes[2] = { x->shape }, shape = { 0 };
    struct list widths = any_shape(own, x->count > 1000 ? 3 : 12);
    struct step *step = STEP("dot_general", check_dot, x, x);

    axes[1] = any_axes(shared, shared + own);
    for (unsigned axis = 0, used = 0; axis < shared + own; axis++) {
        int place = list_find(&axes[1], axis);

        list_add(&shapes[1], place < 0 ? list_at(&widths, used++)
                                       : list_at(&x->shape, axes[0].n[place]));
    }
    for (unsigned i = 0; i < batches; i++) {
        list_add(&shape, list_at(&x->shape, axes[0].n[i]));
    }
    for (unsigned side = 0; side < 2; side++) {
        struct list parts[DOT_ATTRS] = { 0 };

        for (unsigned i = 0; i < shared; i++) {
            list_add_number(&parts[i >= batches], axes[side].n[i]);
        }
        for (unsigned i = 0; i < DOT_ATTRS; i++) {
            set_list(step, names[side][i], parts[i]);
        }
        for (unsigned axis = 0; axis < shapes[side].count; axis++) {
            if (list_find(&axes[side], axis) < 0) {
                list_add(&shape, list_at(&shapes[side], axis));
            }
        }
    }
    step->x[1] = operand(factor_type(x), shapes[1]);
    return with_epilogue(apply_product(step, shape));
}

/* Where the three tensors keep their outer axis, features and spatial axes. */
enum {
    INPUT,
    KERNEL,
    OUTPUT,
    ROLES
};

static void check_convolution(struct step *step)
{
    const struct list *axes = step->detail;
    const struct list *reversed = list_attr(step, "window_reversal");
    const struct tensor *x = step->x[0], *weights = step->x[1];
    const struct list *shape = &step->y[0]->shape;
    int64_t feature_groups = number_attr(step, "feature_group_count");
    int64_t groups = feature_groups * number_attr(step, "batch_group_count");
    struct list terms = { 0 };
    struct fold fold;

    for (unsigned i = 1; i < shape->count; i++) {
        list_add_number(&terms, weights->shape.n[axes[KERNEL].n[i]]);
    }
    for_each_point(p, shape)
    {
        int64_t feature = p.at[axes[OUTPUT].n[1]];
        int64_t group = feature / (shape->n[axes[OUTPUT].n[1]] / groups);
        int64_t at[ACCEL_MAX_RANK], weight[ACCEL_MAX_RANK];

        at[axes[INPUT].n[0]] =
            p.at[axes[OUTPUT].n[0]] +
            (feature_groups > 1 ? 0 : group * shape->n[axes[OUTPUT].n[0]]);
        weight[axes[KERNEL].n[0]] = feature;
        begin_sum(&fold, step);
        for_each_point(q, &terms)
        {
            at[axes[INPUT].n[1]] =
                q.at[0] + (feature_groups > 1 ? group * terms.n[0] : 0);
            weight[axes[KERNEL].n[1]] = q.at[0];
            for (unsigned i = 0; i < reversed->count; i++) {
                int64_t tap = q.at[1 + i];

                at[axes[INPUT].n[2 + i]] = window_source(
                    &step->windows[i], p.at[axes[OUTPUT].n[2 + i]], tap);
                weight[axes[KERNEL].n[2 + i]] =
                    reversed->n[i] ? terms.n[1 + i] - 1 - tap : tap;
            }

            int64_t from = offset_in(x, at), k = offset_in(weights, weight);

            if (from >= 0) {
                fold_product(&fold, x, from, weights, k);
            } else if (!isfinite(weights->values[k] + weights->slack[k])) {
                /* CPU libraries differ on whether padding is multiplied. */
                fold.largest = INFINITY;
            }
        }
        expect_fold(step->y[0], p.index, &fold);
    }
}

static void set_layout(struct step *step, const struct list *axes)
{
    static const char *const names[ROLES][3] = {
        { "input_batch_dimension", "input_feature_dimension",
          "input_spatial_dimensions" },
        { "kernel_output_feature_dimension", "kernel_input_feature_dimension",
          "kernel_spatial_dimensions" },
        { "output_batch_dimension", "output_feature_dimension",
          "output_spatial_dimensions" },
    };

    for (unsigned role = 0; role < ROLES; role++) {
        struct list spatial = { 0 };

        for (unsigned i = 2; i < axes[role].count; i++) {
            list_add_number(&spatial, axes[role].n[i]);
        }
        set_number(step, names[role][0], axes[role].n[0]);
        set_number(step, names[role][1], axes[role].n[1]);
        set_list(step, names[role][2], spatial);
    }
    step->detail = axes;
}

static int64_t any_divisor(struct size size)
{
    int64_t divisor = one_in(3) && size.n <= 8 ? size.n : between(2, 3);

    return is_plain(size) && size.n && size.n % divisor == 0 && one_in(2)
               ? divisor
               : 1;
}

static struct tensor *make_convolution(struct tensor *any)
{
    struct tensor *x = with_rank(any, between(3, 5));
    struct step *step = STEP("convolution", check_convolution, x, x);
    unsigned rank = x->shape.count;
    struct list *axes = sample_alloc(ROLES, sizeof(*axes)), reversed = { 0 };
    struct list kernel = { rank }, shape = { rank };
    struct window windows[3];

    for (unsigned role = 0; role < ROLES; role++) {
        axes[role] = one_in(3) ? sorted_axes(rank, rank) : any_axes(rank, rank);
    }

    struct size features = list_at(&x->shape, axes[INPUT].n[1]);
    int64_t groups = any_divisor(features);
    int64_t batch_groups =
        groups > 1 ? 1 : any_divisor(list_at(&x->shape, axes[INPUT].n[0]));
    int64_t outputs = groups * batch_groups * between(1, x->count > 50 ? 2 : 9);

    list_set(&kernel, axes[KERNEL].n[0], N(outputs));
    list_set(&kernel, axes[KERNEL].n[1],
             groups > 1 ? N(features.n / groups) : features);
    shape.n[axes[OUTPUT].n[0]] = x->shape.n[axes[INPUT].n[0]] / batch_groups;
    shape.n[axes[OUTPUT].n[1]] = outputs;
    for (unsigned i = 2; i < rank; i++) {
        int64_t size = x->shape.n[axes[INPUT].n[i]];

        do {
            windows[i - 2] = any_window(size);
        } while (!window_count(&windows[i - 2], size) && !one_in(20));
        list_add_number(&reversed, one_in(4));
        list_set(&kernel, axes[KERNEL].n[i], N(windows[i - 2].taps));
        shape.n[axes[OUTPUT].n[i]] = window_count(&windows[i - 2], size);
    }
    if (list_product(&shape) * list_product(&kernel) / outputs > 50000) {
        return NULL;
    }
    step->x[1] = operand(factor_type(x), kernel);
    set_layout(step, axes);
    set_windows(step, windows, rank - 2, "lhs_dilation", "rhs_dilation");
    set_list(step, "window_reversal", reversed);
    set_number(step, "feature_group_count", groups);
    set_number(step, "batch_group_count", batch_groups);
    return with_epilogue(apply_product(step, shape));
}

/* The group that holds @place, which is the groups' count past the last. */
static size_t group_of(const struct tensor *ends, int64_t place)
{
    size_t group = 0;

    while (group < ends->count && place >= ends->values[group]) {
        group++;
    }
    return group;
}

static void check_grouped(struct step *step)
{
    const struct tensor *a = step->x[0], *b = step->x[1], *ends = step->x[2];
    bool of_rows = b->shape.count == 3, of_columns = a->shape.count == 3;
    bool of_terms = !of_rows && !of_columns;
    struct fold fold;

    for_each_point(p, &step->y[0]->shape)
    {
        int64_t row = p.at[of_terms], column = p.at[of_terms + 1];

        begin_sum(&fold, step);
        for (int64_t k = 0; k < a->shape.n[a->shape.count - 1]; k++) {
            int64_t group = group_of(ends, of_rows    ? row
                                           : of_terms ? k
                                                      : column);
            const int64_t left[] = { group, row, k };
            const int64_t right[] = { group, k, column };

            if (of_terms ? group == p.at[0] : group < (int64_t)ends->count) {
                fold_product(&fold, a, offset_in(a, left + !of_columns), b,
                             offset_in(b, right + !of_rows));
            }
        }
        expect_fold(step->y[0], p.index, &fold);
    }
}

static struct tensor *make_grouped(struct tensor *any)
{
    bool of_columns = one_in(3), of_rows = !of_columns && one_in(2);
    struct tensor *a = with_rank(any, of_columns ? 3 : 2);
    struct size groups = of_columns ? list_at(&a->shape, 0) : any_size(4);
    struct size rows = list_at(&a->shape, of_columns), columns = any_width(a);
    struct size terms = list_at(&a->shape, of_columns + 1);
    struct tensor *b =
        operand(factor_type(a), of_rows ? LIST_OF(groups, terms, columns)
                                        : LIST_OF(terms, columns));
    struct tensor *ends = rising_integers(groups, of_rows      ? rows.n
                                                  : of_columns ? columns.n
                                                               : terms.n);

    return apply_product(STEP("grouped_matmul", check_grouped, a, b, ends),
                         of_rows || of_columns
                             ? LIST_OF(rows, columns)
                             : LIST_OF(groups, rows, columns));
}

static void check_quantized(struct step *step)
{
    const struct tensor *a = step->x[0], *weights = step->x[1],
                        *scales = step->x[2];
    bool nibbles = number_attr(step, "format") == ACCEL_WEIGHTS_INT4;
    int64_t terms = a->shape.n[1], blocks = scales->shape.n[1];
    struct fold fold;

    for_each_point(p, &step->y[0]->shape)
    {
        fold_begin(&fold, ACCEL_REDUCE_SUM, ACCEL_F32);
        for (int64_t k = 0; k < terms; k++) {
            int code = (int)weights->values[(p.at[1] * terms + k) >> nibbles];
            int weight = nibbles ? (code >> k % 2 * 4 & 15) - 8 : code;

            fold_add(&fold,
                     a->values[p.at[0] * terms + k] * weight *
                         scales->values[p.at[1] * blocks + k * blocks / terms],
                     0);
        }
        expect_fold(step->y[0], p.index, &fold);
    }
}

static struct tensor *make_quantized(struct tensor *x)
{
    static const char *const formats[] = { "int8", "int4" };
    bool nibbles = one_in(2);
    int64_t blocks = between(1, 3), terms = 16 * blocks * between(1, 2);
    struct size rows = any_size(8), columns = N(between(1, 20));

    if (x->dtype == ACCEL_F64) {
        return NULL;
    }

    struct step *step = STEP("quantized_matmul", check_quantized, x, x, x);

    step->x[0] = fresh_between(x->dtype, LIST_OF(rows, N(terms)), -2, 2);
    step->x[1] = fresh(nibbles ? ACCEL_U8 : ACCEL_I8,
                       LIST_OF(columns, N(terms >> nibbles)));
    step->x[2] = fresh_between(x->dtype, LIST_OF(columns, N(blocks)), 0, 1);
    set_word(step, "format", formats, nibbles);
    set_number(step, "dtype", x->dtype);
    step_result(step, x->dtype, LIST_OF(rows, columns));
    step->y[0]->unrounded = true;
    return with_epilogue(step_apply(step));
}

const struct maker product_makers[] = {
    { make_matmul, 8, FLOATS, 2, 100000 },
    { make_matmul, 4, STORAGE, 2, 100000 },
    { make_dot, 7, STORAGE, 0, 100000 },
    { make_convolution, 8, STORAGE, 0, 5000 },
    { make_quantized, 1, FLOATS },
    { make_grouped, 3, STORAGE, 0, 5000 },
    { 0 },
};
