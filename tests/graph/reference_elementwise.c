/* SPDX-License-Identifier: MIT */
/*
 * The reference for elementwise ops. An error bound is propagated by evaluating
 * the op at both ends of each input's error interval.
 */
#include "reference.h"

#include <math.h>

static double stored(enum accel_dtype dtype, double value)
{
    uint64_t element;

    element_store(dtype, &element, value);
    return element_load(dtype, &element);
}

static struct element rounded(enum accel_dtype dtype, double value,
                              double error)
{
    /*
     * tiny is the absolute error allowed near zero, for subnormals. Above
     * limit, a result may overflow, so its error is unbounded.
     */
    static const double tiny[] = {
        [ACCEL_F32] = 1e-37,   [ACCEL_BF16] = 1e-37,   [ACCEL_F16] = 0x1p-24,
        [ACCEL_E4M3] = 0x1p-9, [ACCEL_E5M2] = 0x1p-16,
    };
    double limit = dtype == ACCEL_E4M3 ? 240 : dtype <= ACCEL_BF16 ? 1e18 : 5e4;

    if (!is_float(dtype)) {
        bool exact = error == 0 && fabs(value) < 0x1p53;

        value =
            exact ? stored(dtype == ACCEL_I64 ? ACCEL_I32 : dtype, value) : 0;
        return (struct element){ value, exact ? 0 : INFINITY };
    }
    if (error == 0 && (!isfinite(value) || (fabs(value) <= limit &&
                                            stored(dtype, value) == value))) {
        return (struct element){ value, 0 };
    }
    if (!(fabs(value) + error <= limit)) {
        return (struct element){ 0, INFINITY };
    }
    return (struct element){
        value,
        error + (fabs(value) + error) * element_epsilon(dtype) + tiny[dtype]
    };
}

void set_element(struct tensor *x, size_t index, double value, double error)
{
    x->own[index] = rounded(x->dtype, value, error);
}

struct tensor *scalar(struct model *m, enum accel_dtype dtype, double number)
{
    struct tensor *y =
        new_tensor(m, accel_graph_scalar(m->graph, dtype, number), dtype,
                   (struct shape){ 0 });

    set_element(y, 0, number, 0);
    return y;
}

struct tensor *range(struct model *m, struct size start, struct size count)
{
    struct tensor *y =
        new_tensor(m, accel_graph_range(m->graph, start.dim, count.dim),
                   ACCEL_I32, SHAPE(count));

    for (size_t i = 0; i < y->count; i++) {
        y->own[i].value = (double)start.n + (double)i;
    }
    return y;
}

struct element converted(struct element x, enum accel_dtype from,
                         enum accel_dtype to)
{
    if (from == to) {
        return x;
    }
    if (is_float(from) && !is_float(to)) {
        bool sure = trunc(x.value - x.error) == trunc(x.value + x.error) &&
                    fabs(x.value) < 0x1p31;

        return rounded(to, trunc(x.value), sure ? 0 : INFINITY);
    }
    /*
     * A cast's rounding is deterministic, so an exact input gives an exact
     * result.
     */
    if (x.error == 0 && is_float(to) && fabs(x.value) <= 240) {
        return (struct element){ stored(to, x.value), 0 };
    }
    return rounded(to, x.value, x.error);
}

struct tensor *cast(struct model *m, struct tensor *x, enum accel_dtype dtype)
{
    struct tensor *y = new_tensor(
        m, accel_graph_cast(m->graph, x->value, dtype), dtype, x->shape);

    for (size_t i = 0; i < y->count; i++) {
        y->own[i] = converted(*x->elements[i], x->dtype, dtype);
    }
    return y;
}

static double apply_unary(enum accel_unary op, double x)
{
    switch (op) {
    case ACCEL_NEG:
        return -x;
    case ACCEL_ABS:
        return fabs(x);
    case ACCEL_RELU:
        return x < 0 ? 0 : x;
    case ACCEL_RECIP:
        return 1 / x;
    case ACCEL_SQRT:
        return sqrt(x);
    case ACCEL_RSQRT:
        return 1 / sqrt(x);
    case ACCEL_EXP:
        return exp(x);
    case ACCEL_LOG:
        return log(x);
    case ACCEL_SIN:
        return sin(x);
    case ACCEL_COS:
        return cos(x);
    case ACCEL_TANH:
        return tanh(x);
    case ACCEL_ERF:
        return erf(x);
    case ACCEL_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACCEL_FLOOR:
        return floor(x);
    case ACCEL_CEIL:
        return ceil(x);
    case ACCEL_ROUND:
        return rint(x);
    case ACCEL_SILU:
        return x / (1 + exp(-x));
    case ACCEL_GELU:
        return x / 2 * (1 + erf(x / sqrt(2)));
    default:
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    }
}

/* How far @other is from @value; infinite if that cannot be said. */
static double distance(double value, double other)
{
    return isfinite(value - other) ? fabs(value - other) : INFINITY;
}

static double unary_error(enum accel_unary op, struct element x, double value)
{
    bool exact = op <= ACCEL_RELU || (op >= ACCEL_FLOOR && op <= ACCEL_ROUND);
    bool wavy = op == ACCEL_SIN || op == ACCEL_COS || op >= ACCEL_SILU;
    double own = exact || !isfinite(value) ? 0 : F32_SLACK * fabs(value);

    /* The sign of a zero is not tracked, and these depend on it. */
    if ((op == ACCEL_RECIP || op == ACCEL_RSQRT) && fabs(x.value) <= x.error) {
        return INFINITY;
    }
    if (wavy) {
        return 1.2 * x.error + own + F32_SLACK * fmin(1 + fabs(x.value), 20);
    }
    if (x.error == 0) {
        return op == ACCEL_EXP && x.value > 80 ? INFINITY : own;
    }
    return own + fmax(distance(value, apply_unary(op, x.value - x.error)),
                      distance(value, apply_unary(op, x.value + x.error)));
}

struct tensor *unary(struct model *m, enum accel_unary op, struct tensor *x)
{
    struct tensor *y = new_tensor(m, accel_graph_unary(m->graph, op, x->value),
                                  x->dtype, x->shape);

    for (size_t i = 0; i < y->count; i++) {
        struct element from = *x->elements[i];
        double value = apply_unary(op, from.value);

        set_element(y, i, value,
                    isinf(from.error) ? INFINITY
                                      : unary_error(op, from, value));
    }
    return y;
}

static double apply_binary(enum accel_binary op, double a, double b)
{
    switch (op) {
    case ACCEL_ADD:
        return a + b;
    case ACCEL_SUB:
        return a - b;
    case ACCEL_MUL:
        return a * b;
    case ACCEL_DIV:
        return a / b;
    case ACCEL_MIN:
        return isnan(a) || isnan(b) ? NAN : fmin(a, b);
    case ACCEL_MAX:
        return -apply_binary(ACCEL_MIN, -a, -b);
    case ACCEL_EQ:
        return a == b;
    case ACCEL_NE:
        return a != b;
    case ACCEL_LT:
        return a < b;
    case ACCEL_LE:
        return a <= b;
    case ACCEL_AND:
        return (int32_t)a & (int32_t)b;
    case ACCEL_OR:
        return (int32_t)a | (int32_t)b;
    default:
        return (int32_t)a ^ (int32_t)b;
    }
}

static bool compares(enum accel_binary op)
{
    return op >= ACCEL_EQ && op <= ACCEL_LE;
}

static double binary_error(enum accel_binary op, struct element a,
                           struct element b, double value)
{
    double error = 0;

    if (op == ACCEL_DIV && fabs(b.value) <= b.error) {
        return INFINITY;
    }
    if (a.error + b.error == 0) {
        return 0;
    }
    if (isinf(a.error + b.error) ||
        (compares(op) && fabs(a.value - b.value) <= a.error + b.error)) {
        return INFINITY;
    }
    for (int corner = 0; corner < 4; corner++) {
        double x = a.value + (corner & 1 ? a.error : -a.error);
        double y = b.value + (corner & 2 ? b.error : -b.error);

        error = fmax(error, distance(value, apply_binary(op, x, y)));
    }
    return error;
}

static enum accel_dtype promoted(enum accel_dtype a, enum accel_dtype b)
{
    if (a == b || is_float(a)) {
        return a == b ? a : ACCEL_F32;
    }
    if (a <= ACCEL_U8 && b <= ACCEL_U8) {
        return ACCEL_I16;
    }
    return a > b ? a : b;
}

struct tensor *binary(struct model *m, enum accel_binary op, struct tensor *a,
                      struct tensor *b)
{
    struct tensor *y =
        new_tensor(m, accel_graph_binary(m->graph, op, a->value, b->value),
                   compares(op) ? ACCEL_U8 : promoted(a->dtype, b->dtype),
                   broadcast_shapes(a->shape, b->shape));

    for (size_t i = 0; i < y->count; i++) {
        struct element left = *element_at(a, point_of(y, i));
        struct element right = *element_at(b, point_of(y, i));
        double value = apply_binary(op, left.value, right.value);

        set_element(y, i, value, binary_error(op, left, right, value));
    }
    return y;
}

struct tensor *choose(struct model *m, struct tensor *condition,
                      struct tensor *a, struct tensor *b)
{
    struct tensor *y = new_tensor(
        m, accel_graph_select(m->graph, condition->value, a->value, b->value),
        promoted(a->dtype, b->dtype),
        broadcast_shapes(condition->shape,
                         broadcast_shapes(a->shape, b->shape)));

    for (size_t i = 0; i < y->count; i++) {
        struct point point = point_of(y, i);
        struct element test = *element_at(condition, point);
        struct element chosen = *element_at(test.value != 0 ? a : b, point);

        set_element(y, i, chosen.value, chosen.error + test.error);
    }
    return y;
}
