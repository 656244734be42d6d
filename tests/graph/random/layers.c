/* SPDX-License-Identifier: MIT */
/*
 * Softmax, norms and attention. Their tolerances are twice the first-order
 * bound on the error of the usual formula, with pairwise sums.
 */
#include "makers.h"

/* The softmax of a row, with a bound on the relative error of each element. */
struct weights {
    size_t count;
    struct estimate *scores;
    real *values, *errors;
    /* The relative change that the scores' spread can make. */
    real spread;
};

static struct weights weights_new(size_t count)
{
    return (struct weights){ count,
                             sample_alloc(count, sizeof(struct estimate)),
                             sample_alloc(count, sizeof(real)),
                             sample_alloc(count, sizeof(real)) };
}

static void weigh(struct weights *w, enum accel_dtype dtype)
{
    real unit = precision_of(dtype)->unit, largest = -INFINITY;
    real total = 0, shared = 0, spread = 0;

    for (size_t i = 0; i < w->count; i++) {
        largest = combine(ACCEL_REDUCE_MAX, dtype, largest, w->scores[i].exact);
        spread = fmaxl(spread, w->scores[i].spread);
    }
    for (size_t i = 0; i < w->count; i++) {
        total += w->values[i] = expl(w->scores[i].exact - largest);
    }
    for (size_t i = 0; i < w->count; i++) {
        real gap = largest - w->scores[i].exact;

        w->values[i] /= total;
        w->errors[i] =
            w->scores[i].tolerance + 2 * unit * (2 + (isfinite(gap) ? gap : 0));
        shared += w->values[i] > 0 ? w->values[i] * w->errors[i] : 0;
        shared += w->scores[i].tolerance > 1 ? INFINITY : 0;
    }
    shared += 2 * unit * (2 + pairwise_depth(w->count));
    for (size_t i = 0; i < w->count; i++) {
        w->errors[i] = expm1l(fminl(w->errors[i], 1) + shared);
    }
    w->spread = expm1l(2 * spread);
}

/* @value times a relative bound, where an infinite bound stays infinite. */
static real scaled(real value, real relative)
{
    return isinf(relative) ? INFINITY
           : isnan(value)  ? 0
                           : fabsl(value) * relative;
}

static void check_softmax(struct step *step)
{
    const struct tensor *x = step->x[0];
    int64_t axis = number_attr(step, "axis");
    struct weights w = weights_new(x->shape.n[axis]);
    real least = precision_of(x->dtype)->least_normal;
    struct list rows = x->shape;

    rows.n[axis] = 1;
    for_each_point(p, &rows)
    {
        struct walk q = p;

        for (q.at[axis] = 0; q.at[axis] < x->shape.n[axis]; q.at[axis]++) {
            size_t at = offset_in(x, q.at);

            w.scores[q.at[axis]] =
                (struct estimate){ x->values[at], 0, x->slack[at] };
        }
        weigh(&w, x->dtype);
        for (size_t i = 0; i < w.count; i++) {
            q.at[axis] = (int64_t)i;
            expect(step->y[0], offset_in(x, q.at),
                   (struct estimate){ w.values[i],
                                      scaled(w.values[i], w.errors[i]) + least,
                                      scaled(w.values[i], w.spread), true });
        }
    }
}

static struct tensor *softmax(struct tensor *x, unsigned axis)
{
    struct step *step = STEP("softmax", check_softmax, x);

    set_number(step, "axis", axis);
    step_result(step, x->dtype, x->shape);
    step->y[0]->unrounded = x->unrounded;
    return step_record_one(
        step, accel_graph_softmax(sample.graph, x->value, (int)axis));
}

static struct tensor *make_softmax(struct tensor *x)
{
    return softmax(x, one_in(2) ? x->shape.count - 1
                                : random_below(x->shape.count));
}

/* Has zeros, and -inf for some keys or for all of them. */
static struct tensor *any_mask(enum accel_dtype dtype, struct list shape)
{
    struct tensor *mask = tensor_new(dtype, shape);

    for (size_t i = 0; i < mask->count; i++) {
        mask->values[i] = one_in(3) ? -INFINITY : 0;
    }
    return supply(mask);
}

/* The ops that the compiler replaces by its attention kernel. */
static struct tensor *make_unfused_attention(struct tensor *q)
{
    struct tensor *scores = matmul(q, any_size(17));

    if (one_in(2)) {
        scores = elementwise("mul", scores, scalar(scores->dtype, 0.125));
    }
    if (one_in(2)) {
        scores =
            elementwise("add", scores, any_mask(scores->dtype, scores->shape));
    }

    struct tensor *weights = softmax(scores, scores->shape.count - 1);

    return matmul(weights, any_size(8));
}

static struct estimate score_of(const struct step *step, const int64_t *at,
                                int64_t key, int64_t group)
{
    const struct tensor *q = step->x[0], *k = step->x[1], *mask = step->x[3];
    int64_t depth = q->shape.n[2];
    real scale = 1 / sqrtl(depth), unit = precision_of(q->dtype)->unit;
    struct fold fold;

    fold_begin(&fold, ACCEL_REDUCE_SUM, q->dtype);
    for (int64_t d = 0; d < depth; d++) {
        fold_product(&fold, q, offset_in(q, (int64_t[]){ at[0], at[1], d }), k,
                     offset_in(k, (int64_t[]){ key, group, d }));
    }

    struct estimate e = fold_estimate(&fold);

    e.exact *= scale;
    e.tolerance += 4 * unit * fold.largest;
    /* What a hidden key holds must not matter. */
    if ((mask && isinf(mask->values[at[0] * k->shape.n[0] + key])) ||
        (number_attr(step, "causal") &&
         key > at[0] + k->shape.n[0] - q->shape.n[0])) {
        return (struct estimate){ -INFINITY };
    }
    /* The kernel and the formula differ on what an infinite score gives. */
    e.tolerance = isfinite(e.exact) ? e.tolerance : INFINITY;
    return e;
}

static void check_attention(struct step *step)
{
    const struct tensor *q = step->x[0], *v = step->x[2];
    struct tensor *y = step->y[0];
    struct weights w = weights_new(v->shape.n[0]);
    real least = precision_of(q->dtype)->least_normal;
    struct fold fold;

    for_each_point(p, &y->shape)
    {
        int64_t group = p.at[1] / (q->shape.n[1] / v->shape.n[1]);
        real error = 0, spread = 0, size = 0;

        if (p.at[2] == 0) {
            for (size_t i = 0; i < w.count; i++) {
                w.scores[i] = score_of(step, p.at, (int64_t)i, group);
            }
            weigh(&w, q->dtype);
        }
        fold_begin(&fold, ACCEL_REDUCE_SUM, q->dtype);
        for (size_t i = 0; i < w.count; i++) {
            real value =
                v->values[offset_in(v, (int64_t[]){ i, group, p.at[2] })];

            if (w.scores[i].exact == -INFINITY && w.scores[i].tolerance == 0) {
                continue;
            }
            fold_add(&fold, w.values[i] * value, 0);
            /* Whether a weight underflows decides what an infinity gives. */
            error += isinf(value) ? INFINITY
                                  : scaled(w.values[i] * value, w.errors[i]) +
                                        scaled(value, least);
            spread += scaled(w.values[i] * value, w.spread);
            size += scaled(value, 1);
        }

        struct estimate e = fold_estimate(&fold);

        /* The CPU's kernels too divide by the weights' sum only at the end. */
        e.tolerance +=
            size > precision_of(q->dtype)->largest ? INFINITY : error;
        e.spread = isnan(spread) ? INFINITY : spread;
        expect(y, p.index, e);
    }
}

static struct tensor *make_attention(struct tensor *x)
{
    static const char *const causalities[] = { "false", "true" };
    struct tensor *q = with_rank(x, 3);
    struct size heads = list_at(&q->shape, 1), depth = list_at(&q->shape, 2);
    struct size keys = any_size(q->count > 40 ? 8 : 70),
                width = N(between(1, 5));

    if (!is_plain(heads) || !is_plain(depth) || !heads.n || !depth.n) {
        return NULL;
    }

    struct size groups =
        N(heads.n % 2 == 0 && one_in(2) ? heads.n / 2 : heads.n);
    /* Little is known of a result if any of its scores is extreme. */
    q = one_in(2) ? q : elementwise("tanh", q, NULL);

    struct list shape = LIST_OF(keys, groups, depth);
    struct tensor *k = one_in(3) ? fresh(q->dtype, shape)
                                 : fresh_between(q->dtype, shape, -2, 2);
    struct tensor *v = fresh(q->dtype, LIST_OF(keys, groups, width));
    struct list seen = LIST_OF(list_at(&q->shape, 0), keys);
    struct step *step = STEP("attention", check_attention, q, k, v,
                             one_in(2) ? any_mask(q->dtype, seen) : NULL);

    set_word(step, "causal", causalities, one_in(2));
    return step_giving(step, q->dtype,
                       LIST_OF(list_at(&q->shape, 0), heads, width));
}

#define EPSILON 0.0078125F

static void check_norm(struct step *step)
{
    const struct tensor *x = step->x[0], *weight = step->x[1],
                        *bias = step->x[2];
    const struct precision *p = precision_of(x->dtype);
    size_t length = weight->count;
    real relative = 2 * p->unit * (4 + pairwise_depth(length));

    for (size_t first = 0; first < x->count; first += length) {
        real mean = 0, size = 0, squares = 0, slack = 0;

        for (size_t i = first; i < first + length; i++) {
            mean += bias ? x->values[i] / length : 0;
            size =
                fmaxl(size, isfinite(x->values[i]) ? fabsl(x->values[i]) : 0);
            slack = fmaxl(slack, x->slack[i]);
        }
        for (size_t i = first; i < first + length; i++) {
            squares += (x->values[i] - mean) * (x->values[i] - mean);
        }

        real scale = 1 / sqrtl(squares / length + EPSILON);
        /* The error of the mean, as a share of the deviation. */
        real shift = bias ? scaled(size * scale, relative) : 0;
        bool open = 4 * size * size * length > p->largest || shift > 0.1L;

        for (size_t i = 0; i < length; i++) {
            real normal = (x->values[first + i] - mean) * scale;
            real offset = bias ? bias->values[i] : 0, w = weight->values[i];
            real gain = scaled(w, 1) * (1 + scaled(normal, 1));
            struct estimate e = { normal * w, .varies = true };

            e.tolerance = scaled(e.exact, relative) + scaled(offset, relative) +
                          scaled(gain, shift) + (1 + gain) * p->least_normal;
            e.exact += offset;
            if (open || gain > p->largest / 4) {
                e.tolerance = INFINITY;
            }
            if (slack > 0) {
                e.spread =
                    slack * scale < 0.1L ? 4 * gain * slack * scale : INFINITY;
            }
            expect(step->y[0], first + i, e);
        }
    }
}

static struct tensor *make_norm(struct tensor *x)
{
    struct list row = LIST_OF(list_at(&x->shape, x->shape.count - 1));
    struct tensor *weight = fresh_between(x->dtype, row, -2, 2);
    struct tensor *bias =
        one_in(2) ? fresh_between(x->dtype, row, -2, 2) : NULL;
    struct step *step =
        STEP(bias ? "layer_norm" : "rms_norm", check_norm, x, weight, bias);

    set_number(step, "epsilon", 0)->real = EPSILON;
    return step_giving(step, x->dtype, x->shape);
}

static void check_rope(struct step *step)
{
    const struct tensor *x = step->x[0], *frequencies = step->x[2];
    int64_t pairs = (int64_t)frequencies->count;
    bool halves = number_attr(step, "style") == ACCEL_ROPE_HALVES;
    const struct precision *precision = precision_of(x->dtype);

    for_each_point(p, &x->shape)
    {
        int64_t d = p.at[2], gap = halves ? pairs : 1;

        if (d >= 2 * pairs) {
            expect_copy(step->y[0], p.index, x, p.index);
            continue;
        }

        int64_t sign = (halves ? d >= pairs : d % 2) ? 1 : -1;
        size_t other = p.index - sign * gap;
        real angle = step->x[1]->values[p.at[0]] *
                     frequencies->values[halves ? d % pairs : d / 2];
        real size = fabsl(x->values[p.index]) + fabsl(x->values[other]);

        expect(step->y[0], p.index,
               (struct estimate){
                   x->values[p.index] * cosl(angle) +
                       sign * x->values[other] * sinl(angle),
                   size > precision->largest
                       ? INFINITY
                       : scaled(size, 2 * precision->unit * (4 + angle)) +
                             precision->least_normal,
                   x->slack[p.index] + x->slack[other] });
    }
}

static struct tensor *make_rope(struct tensor *any)
{
    static const char *const styles[] = { "halves", "interleaved" };
    struct tensor *x = with_rank(any, 3);
    int64_t pairs = between(0, x->shape.n[2] / 2);

    if (pairs == 0 || !is_plain(list_at(&x->shape, 2))) {
        return NULL;
    }

    struct tensor *positions = fresh_between(
        any_type(INTEGERS), LIST_OF(list_at(&x->shape, 0)), 0, 50);
    struct step *step = STEP("rope", check_rope, x, positions,
                             fresh_between(ACCEL_F32, LIST_OF(N(pairs)), 0, 1));

    set_word(step, "style", styles, one_in(2));
    return step_giving(step, x->dtype, x->shape);
}

const struct maker layer_makers[] = {
    { make_softmax, 5, FLOATS, 1 },
    { make_unfused_attention, 5, FLOATS, 2, 300 },
    { make_attention, 3, FLOATS, 0, 300 },
    { make_norm, 4, FLOATS, 1 },
    { make_rope, 2, FLOATS },
    { 0 },
};
