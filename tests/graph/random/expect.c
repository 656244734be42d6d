/* SPDX-License-Identifier: MIT */
/* Compares elements with their references, and bounds the errors of sums. */
#include "expect.h"

#include "tally.h"

real distance(real a, real b)
{
    if (a == b || (isnan(a) && isnan(b))) {
        return 0;
    }
    return isfinite(a) && isfinite(b) ? fabsl(a - b) : INFINITY;
}

static _Noreturn void mismatch(const struct tensor *y, size_t index,
                               struct estimate e)
{
    const struct step *step = y->step;

    for (unsigned i = 0; i < step->x_count; i++) {
        const struct tensor *x = step->x[i];

        print_error("operand %u:", i);
        for (size_t k = 0; k < x->count && x->count <= 64; k++) {
            print_error(" %.10Lg", x->values[k]);
        }
        print_error(x->count == y->count ? " (here %.21Lg)\n" : "\n",
                    x->values[x->count == y->count ? index : 0]);
    }
    sample_fail("%s of %s gives the %s %.21Lg at %zu, not %.21Lg within %.3Lg",
                step->op,
                step->x_count ? accel_dtype_name(step->x[0]->dtype) : "nothing",
                accel_dtype_name(y->dtype), y->values[index], index, e.exact,
                e.tolerance);
}

/* The distance from @value to the furthest result within @radius of @exact. */
static real reach(const struct tensor *y, real value, real exact, real radius)
{
    real most = fmaxl(distance(value, as_type(y->dtype, exact - radius)),
                      distance(value, as_type(y->dtype, exact + radius)));

    if (y->unrounded) {
        most = fmaxl(most, distance(value, exact) + radius);
    }
    return radius > 0 && value == 0 ? fmaxl(most, ANY_ZERO) : most;
}

void expect(struct tensor *y, size_t index, struct estimate e)
{
    real *value = &y->values[index];

    if (y->hidden) {
        *value = as_type(y->dtype, e.exact);
    } else if (is_within(y->dtype, *value, e.exact, e.tolerance)) {
        tally_element(y, e.exact, e.tolerance);
    } else {
        mismatch(y, index, e);
    }

    /* The operands' slack also moves the tolerance, which is relative. */
    real radius = e.spread > 0 ? 2 * (e.spread + e.tolerance)
                  : e.varies || y->hidden || y->unrounded ? e.tolerance
                                                          : 0;

    if (isinf(radius) || (radius > 0 && !is_float(y->dtype))) {
        y->slack[index] = INFINITY;
    } else if (radius > 0 || y->unrounded) {
        y->slack[index] = reach(y, *value, e.exact, radius);
    } else {
        y->slack[index] = 0;
    }
}

void expect_exactly(struct tensor *y, size_t index, real value)
{
    expect(y, index, (struct estimate){ value });
}

void expect_copy(struct tensor *y, size_t index, const struct tensor *x,
                 size_t from)
{
    expect_exactly(y, index, x->values[from]);
    y->slack[index] = x->slack[from];
}

void expect_nothing(struct tensor *y, size_t index)
{
    expect(y, index, (struct estimate){ 0, INFINITY, .varies = true });
}

static bool is_sum(const struct fold *fold)
{
    return fold->kind == ACCEL_REDUCE_SUM || fold->kind == ACCEL_REDUCE_MEAN;
}

void fold_begin(struct fold *fold, enum accel_reduction kind,
                enum accel_dtype dtype)
{
    *fold = (struct fold){ kind, dtype, .value = identity(kind, dtype) };
    fold->largest = fold->least = kind == ACCEL_REDUCE_PRODUCT;
}

static double library_add(const struct fold *fold, double a, double b)
{
    return fold->dtype == ACCEL_F64 ? a + b : (float)a + (float)b;
}

/* Neumaier's compensated sum, beside the library's pairwise one. */
static void add_term(struct fold *fold, real term)
{
    real sum = fold->value + term, scaled = fabsl(term) * 256;
    double part = (double)term;
    unsigned level = 0;

    if (isfinite(term)) {
        fold->lost += fabsl(fold->value) >= fabsl(term)
                          ? fold->value - sum + term
                          : term - sum + fold->value;
        fold->value = sum;
        fold->largest += fabsl(term);
        fold->has_fractions |= scaled + 0x1p63L - 0x1p63L != scaled;
    } else {
        fold->special += term;
    }
    for (; fold->count >> level & 1; level++) {
        part = library_add(fold, fold->parts[level], part);
    }
    fold->parts[level] = part;
}

void fold_add(struct fold *fold, real term, real slack)
{
    if (is_float(fold->dtype) && is_sum(fold)) {
        add_term(fold, term);
        fold->spread += slack;
    } else {
        fold->value = combine(fold->kind, fold->dtype, fold->value, term);
        fold->spread = slack > fold->spread ? slack : fold->spread;
    }
    if (fold->kind == ACCEL_REDUCE_PRODUCT && isfinite(term) && term != 0) {
        *(fabsl(term) > 1 ? &fold->largest : &fold->least) *= fabsl(term);
    }
    fold->count++;
}

void fold_element(struct fold *fold, const struct tensor *x, size_t index)
{
    fold_add(fold, x->values[index], x->slack[index]);
}

/* As in the CPU's bf16 instructions, such products treat subnormals as zero. */
static bool is_mme_narrow(enum accel_dtype dtype)
{
    return dtype == ACCEL_BF16 || is_fp8(dtype);
}

void fold_product(struct fold *fold, const struct tensor *a, size_t i,
                  const struct tensor *b, size_t k)
{
    real x = a->values[i], y = b->values[k], slack = 0;

    if (a->slack[i] > 0 || b->slack[k] > 0) {
        slack = a->slack[i] * (fabsl(y) + b->slack[k]) + b->slack[k] * fabsl(x);
        slack = isnan(slack) ? INFINITY : slack;
    }
    if (is_mme_narrow(a->dtype) && is_mme_narrow(b->dtype)) {
        bool subnormal =
            (x != 0 && fabsl(x) < FLT_MIN) || (y != 0 && fabsl(y) < FLT_MIN);

        fold->flushed +=
            FLT_MIN + (subnormal && !isnan(x * y) ? fabsl(x * y) : 0);
    }
    fold_add(fold, combine(ACCEL_REDUCE_PRODUCT, fold->dtype, x, y), slack);
}

unsigned pairwise_depth(size_t count)
{
    unsigned depth = count < 16 ? count : 16;

    for (; count > 16; count = (count + 1) / 2) {
        depth++;
    }
    return depth;
}

static struct estimate sum_estimate(const struct fold *fold)
{
    const struct precision *p = precision_of(fold->dtype);
    struct estimate e = { fold->value + fold->lost + fold->special, ANY_ZERO,
                          fold->spread, true };

    if ((fold->largest + fold->spread > p->largest / 2 ||
         isinf(fold->flushed)) &&
        !isnan(e.exact)) {
        e.tolerance = INFINITY;
    } else if (fold->has_fractions || fold->spread > 0 ||
               fold->largest * 256 * p->unit > 1) {
        e.tolerance =
            2 * pairwise_depth(fold->count) * p->unit * fold->largest +
            2 * fold->count * p->unit * p->least_normal + fold->flushed;
    }
    if (fold->kind == ACCEL_REDUCE_MEAN) {
        e.exact /= fold->count;
        e.tolerance = e.tolerance / fmaxl(fold->count, 1) +
                      4 * p->unit * p->least_normal +
                      (isfinite(e.exact) ? 4 * p->unit * fabsl(e.exact) : 0);
    }
    return e;
}

static struct estimate product_estimate(const struct fold *fold)
{
    const struct precision *p = precision_of(fold->dtype);
    struct estimate e = { fold->value, 0, fold->spread > 0 ? INFINITY : 0,
                          true };

    if (fold->largest > p->largest / 2 || fold->least < 2 * p->least_normal) {
        e.tolerance = INFINITY;
    } else if (isfinite(e.exact)) {
        e.tolerance = 2 * fold->count * p->unit * fabsl(e.exact);
    }
    return e;
}

struct estimate fold_estimate(const struct fold *fold)
{
    if (is_float(fold->dtype) && is_sum(fold)) {
        return sum_estimate(fold);
    }
    if (is_float(fold->dtype) && fold->kind == ACCEL_REDUCE_PRODUCT) {
        return product_estimate(fold);
    }
    return (struct estimate){ fold->value, 0, fold->spread };
}

void expect_fold(struct tensor *y, size_t index, const struct fold *fold)
{
    struct estimate e = fold_estimate(fold);
    double library = 0;

    /* Each rank's share of a sum may be rounded, and travel, in its type. */
    if (sample.sharded && is_float(y->dtype) && is_sum(fold)) {
        e.spread +=
            4 *
            (y->dtype == ACCEL_F64 ? DBL_EPSILON : element_epsilon(y->dtype)) *
            fold->largest;
    }
    expect(y, index, e);
    if (fold->kind != ACCEL_REDUCE_SUM || y->hidden ||
        y->dtype != fold->dtype || accel_dtype_size(y->dtype) < 4 ||
        !(e.tolerance > ANY_ZERO) || isinf(e.tolerance) || !isfinite(e.exact) ||
        fold->largest < 0x1p-100L) {
        return;
    }
    for (unsigned level = 0; fold->count >> level; level++) {
        if (fold->count >> level & 1) {
            library = library_add(fold, fold->parts[level], library);
        }
    }

    real unit = precision_of(y->dtype)->unit * fold->largest;

    if (fold->flushed < unit / 16) {
        tally_error(y, fabsl(y->values[index] - e.exact) / unit,
                    fabsl(library - e.exact) / unit);
    }
}

static bool selection_is_certain(const struct step *step)
{
    for (unsigned i = 0; i < step->x_count; i++) {
        for (size_t k = 0; step->selectors >> i & 1 && k < step->x[i]->count;
             k++) {
            if (step->x[i]->slack[k] > 0) {
                return false;
            }
        }
    }
    return true;
}

static void fill_slack(const struct step *step, real slack)
{
    for (unsigned i = 0; i < step->y_count; i++) {
        for (size_t k = 0; k < step->y[i]->count; k++) {
            step->y[i]->slack[k] = slack;
        }
    }
}

void check_block(const struct block *block)
{
    for (struct step *step = block->first; step; step = step->next) {
        fill_slack(step, -1);
        tally_step(step);
        step->reference(step);
        for (unsigned i = 0; i < step->y_count; i++) {
            for (size_t k = 0; k < step->y[i]->count; k++) {
                if (!(step->y[i]->slack[k] >= 0)) {
                    sample_fail("%s has no reference for element %zu", step->op,
                                k);
                }
            }
        }
        if (!selection_is_certain(step)) {
            fill_slack(step, INFINITY);
        }
    }
}
