/* SPDX-License-Identifier: MIT */
/* The reference for ops that sum over an axis, and for rope. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>

static struct element along(const struct tensor *x, struct point point,
                            unsigned inner, long at)
{
    point.at[inner] = at;
    return *element_at(x, point);
}

/*
 * An operand of a sum. An infinity or a NaN gets an infinite error bound, so
 * the sum is not checked.
 */
static struct element term(const struct tensor *x, struct point point,
                           unsigned inner, long at)
{
    struct element element = along(x, point, inner, at);

    return isfinite(element.value) ? element : (struct element){ 0, INFINITY };
}

static void add_product(struct element *sum, struct element a, struct element b,
                        double slack)
{
    double size = fabs(a.value * b.value);

    sum->value += a.value * b.value;
    if (isinf(a.error + b.error)) {
        sum->error = INFINITY;
    } else {
        sum->error += (fabs(a.value) + a.error) * (fabs(b.value) + b.error) -
                      size + slack * size;
    }
}

struct tensor *matmul(struct model *m, struct tensor *a, struct tensor *b,
                      enum accel_dtype dtype)
{
    struct shape rows = a->shape, columns = b->shape;
    long k = inner_size(&a->shape, 0).n;

    rows.sizes[rows.rank - 1] = columns.sizes[columns.rank - 2] = N(1);

    struct tensor *y =
        new_tensor(m, accel_graph_matmul(m->graph, a->value, b->value, dtype),
                   dtype, broadcast_shapes(rows, columns));

    for (size_t i = 0; i < y->count; i++) {
        struct point point = point_of(y, i);
        struct element sum = { 0 };

        for (long j = 0; j < k; j++) {
            add_product(&sum, term(a, point, 0, j), term(b, point, 1, j),
                        is_float(dtype) ? F32_SLACK : 0);
        }
        set_element(y, i, sum.value, sum.error);
    }
    return y;
}

static struct element sum_along(const struct tensor *x, struct point point,
                                unsigned inner, double scale)
{
    struct element sum = { 0 };

    for (long j = 0; j < inner_size(&x->shape, inner).n; j++) {
        add_product(&sum, term(x, point, inner, j),
                    (struct element){ scale, 0 }, F32_SLACK);
    }
    return sum;
}

/* The first NaN, or else the first largest of @sign times the elements. */
static struct element best_along(const struct tensor *x, struct point point,
                                 unsigned inner, double sign, bool as_index)
{
    long length = inner_size(&x->shape, inner).n, index = 0;
    double best = -INFINITY, worst_error = 0;
    bool close_rival = false;

    for (long j = 0; j < length; j++) {
        struct element element = along(x, point, inner, j);

        worst_error = fmax(worst_error, element.error);
        if (!isnan(best) && !(sign * element.value <= best)) {
            best = sign * element.value;
            index = j;
        }
    }
    if (!as_index) {
        return (struct element){ sign * best, worst_error };
    }
    for (long j = 0; j < length && worst_error > 0; j++) {
        close_rival |= j != index && !(best - along(x, point, inner, j).value >
                                       2 * worst_error);
    }
    return (struct element){ (double)index, close_rival ? INFINITY : 0 };
}

struct tensor *reduce(struct model *m, enum accel_reduction op,
                      struct tensor *x, unsigned axis)
{
    unsigned inner = x->shape.rank - 1 - axis;
    double length = (double)x->shape.sizes[axis].n;
    struct shape shape = x->shape;

    shape.sizes[axis] = N(1);

    struct tensor *y =
        new_tensor(m, accel_graph_reduce(m->graph, op, x->value, axis),
                   op == ACCEL_REDUCE_ARGMAX ? ACCEL_I32 : x->dtype, shape);

    for (size_t i = 0; i < y->count; i++) {
        struct point point = point_of(y, i);
        struct element result = { NAN, 0 };

        if (op == ACCEL_REDUCE_SUM) {
            result = sum_along(x, point, inner, 1);
        } else if (op != ACCEL_REDUCE_MEAN) {
            result =
                best_along(x, point, inner, op == ACCEL_REDUCE_MIN ? -1 : 1,
                           op == ACCEL_REDUCE_ARGMAX);
        } else if (length > 0) {
            result = sum_along(x, point, inner, 1 / length);
        }
        set_element(y, i, result.value, result.error);
    }
    return y;
}

/* In place. Scores of minus infinity get no weight. */
static void normalise_scores(struct element *scores, long count)
{
    double max = -INFINITY, sum = 0, worst_error = 0;

    for (long j = 0; j < count; j++) {
        max = fmax(max, scores[j].value);
        if (scores[j].value != -INFINITY) {
            worst_error =
                fmax(worst_error,
                     scores[j].error + F32_SLACK * fabs(scores[j].value));
        }
    }
    for (long j = 0; j < count && max != -INFINITY; j++) {
        sum += exp(scores[j].value - max);
    }
    for (long j = 0; j < count; j++) {
        double weight = sum > 0 ? exp(scores[j].value - max) / sum : 0;

        scores[j].value = weight;
        scores[j].error = worst_error < 1
                              ? weight * (expm1(2 * worst_error) + F32_SLACK)
                              : INFINITY;
    }
}

static size_t index_along(const struct tensor *y, struct point point,
                          unsigned inner, long at)
{
    point.at[inner] = at;
    return element_at(y, point) - y->own;
}

struct tensor *softmax(struct model *m, struct tensor *x, unsigned axis)
{
    struct tensor *y = new_tensor(
        m, accel_graph_softmax(m->graph, x->value, axis), x->dtype, x->shape);
    unsigned inner = x->shape.rank - 1 - axis;
    long length = x->shape.sizes[axis].n;
    struct element *row = calloc(length + 1, sizeof(*row));

    for (size_t i = 0; i < y->count; i++) {
        struct point point = point_of(y, i);

        if (point.at[inner] != 0) {
            continue;
        }
        for (long j = 0; j < length; j++) {
            row[j] = term(x, point, inner, j);
        }
        normalise_scores(row, length);
        for (long j = 0; j < length; j++) {
            set_element(y, index_along(y, point, inner, j), row[j].value,
                        row[j].error);
        }
    }
    free(row);
    return y;
}

static void normalise_row(struct tensor *y, size_t first,
                          const struct tensor *x, const struct tensor *weight,
                          const struct tensor *bias, double epsilon)
{
    long length = inner_size(&x->shape, 0).n;
    struct point point = point_of(y, first);
    double mean = bias ? sum_along(x, point, 0, 1.0 / (double)length).value : 0;
    double variance = epsilon, worst_error = 0;

    for (long j = 0; j < length; j++) {
        struct element element = term(x, point, 0, j);

        variance += pow(element.value - mean, 2) / (double)length;
        worst_error =
            fmax(worst_error, element.error + F32_SLACK * fabs(element.value));
    }

    double wobble = 2 * worst_error / sqrt(variance);

    for (long j = 0; j < length; j++) {
        double unit = (term(x, point, 0, j).value - mean) / sqrt(variance);
        struct element scaled = { unit, wobble < 0.5
                                            ? 2 * wobble * (1 + fabs(unit))
                                            : INFINITY };
        struct element sum = { 0 };

        add_product(&sum, scaled, term(weight, point, 0, j), F32_SLACK);
        if (bias) {
            add_product(&sum, term(bias, point, 0, j), (struct element){ 1, 0 },
                        F32_SLACK);
        }
        set_element(y, first + j, sum.value, sum.error);
    }
}

struct tensor *norm(struct model *m, struct tensor *x, struct tensor *weight,
                    struct tensor *bias, float epsilon)
{
    struct accel_value *value =
        bias ? accel_graph_layer_norm(m->graph, x->value, weight->value,
                                      bias->value, epsilon)
             : accel_graph_rms_norm(m->graph, x->value, weight->value, epsilon);
    struct tensor *y = new_tensor(m, value, x->dtype, x->shape);

    for (size_t i = 0; i < y->count; i += inner_size(&x->shape, 0).n) {
        normalise_row(y, i, x, weight, bias, epsilon);
    }
    return y;
}

struct tensor *rope(struct model *m, struct tensor *x, struct tensor *positions,
                    struct tensor *frequencies, enum accel_rope_style style)
{
    struct tensor *y =
        new_tensor(m,
                   accel_graph_rope(m->graph, x->value, positions->value,
                                    frequencies->value, style),
                   x->dtype, x->shape);
    long pairs = frequencies->count;
    bool halves = style == ACCEL_ROPE_HALVES;

    for (size_t i = 0; i < y->count; i++) {
        struct point point = point_of(y, i);
        long at = point.at[0];

        if (at >= 2 * pairs) {
            y->own[i] = *x->elements[i];
            continue;
        }

        bool second = halves ? at >= pairs : at % 2;
        long partner = at + (second ? -1 : 1) * (halves ? pairs : 1);
        struct point token = { { point.at[2], point.at[3] } };
        double angle =
            element_at(positions, token)->value *
            frequencies->elements[halves ? at % pairs : at / 2]->value;
        double slack = F32_SLACK + 0x1p-23 * fabs(angle);
        struct element sum = { 0 };

        add_product(&sum, term(x, point, 0, at),
                    (struct element){ cos(angle), slack }, F32_SLACK);
        add_product(
            &sum, term(x, point, 0, partner),
            (struct element){ second ? sin(angle) : -sin(angle), slack },
            F32_SLACK);
        set_element(y, i, sum.value, sum.error);
    }
    return y;
}

enum {
    ELEMENT,
    HEAD,
    TOKEN,
    BATCH
};

static struct element score(const struct tensor *q, const struct tensor *k,
                            const struct tensor *mask, struct point query,
                            struct point key)
{
    long size = inner_size(&q->shape, ELEMENT).n;
    struct element sum = { 0 };

    for (long d = 0; d < size; d++) {
        add_product(&sum, term(q, query, ELEMENT, d), term(k, key, ELEMENT, d),
                    F32_SLACK);
    }
    sum.value /= sqrt((double)size);
    sum.error /= sqrt((double)size);
    if (mask) {
        struct point at = { { key.at[TOKEN], query.at[TOKEN], query.at[HEAD],
                              query.at[BATCH] } };

        sum.value += element_at(mask, at)->value;
        sum.error += element_at(mask, at)->error;
    }
    return sum;
}

struct tensor *attention(struct model *m, struct tensor *q, struct tensor *k,
                         struct tensor *v, struct tensor *mask, bool causal)
{
    const struct accel_attention_options options = {
        .struct_size = sizeof(options),
        .mask = mask ? mask->value : NULL,
        .causal = causal,
    };
    long keys = inner_size(&k->shape, TOKEN).n;
    long share = inner_size(&q->shape, HEAD).n / inner_size(&k->shape, HEAD).n;
    long width = inner_size(&v->shape, ELEMENT).n;
    struct element *weights = calloc(keys + 1, sizeof(*weights));
    struct shape shape = q->shape;

    shape.sizes[shape.rank - 1] = N(width);

    struct tensor *y = new_tensor(
        m,
        accel_graph_attention(m->graph, q->value, k->value, v->value, &options),
        q->dtype, shape);

    for (size_t i = 0; i < y->count; i += width) {
        struct point query = point_of(y, i), key = query;
        long later = inner_size(&q->shape, TOKEN).n - 1 - query.at[TOKEN];
        long seen = causal ? keys - later : keys;

        key.at[HEAD] /= share;
        for (key.at[TOKEN] = 0; key.at[TOKEN] < seen; key.at[TOKEN]++) {
            weights[key.at[TOKEN]] = score(q, k, mask, query, key);
        }
        normalise_scores(weights, seen);
        for (key.at[ELEMENT] = 0; key.at[ELEMENT] < width; key.at[ELEMENT]++) {
            struct element sum = { 0 };

            for (long s = 0; s < seen; s++) {
                add_product(&sum, weights[s], term(v, key, TOKEN, s),
                            F32_SLACK);
            }
            set_element(y, i + key.at[ELEMENT], sum.value, sum.error);
        }
    }
    free(weights);
    return y;
}
