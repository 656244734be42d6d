/* SPDX-License-Identifier: MIT */
/*
 * Random numbers by rejection sampling, in f64. A loop makes an attempt for
 * every element, until each has had one accepted.
 */
#include "compiler/expand/formula.h"
#include "compiler/ir/shapes.h"

#define UNIFORMS 3
/* Below a mean of 10, the chance of a count above this is under 2^-53. */
#define INVERSION_TERMS 48

/* Gives a sample, or -1 if it is rejected. @x holds the parameters. */
typedef struct accel_value *attempt_fn(struct accel_graph *graph,
                                       struct accel_value *const *u,
                                       struct accel_value *const *x);

/* Marsaglia and Tsang, "A simple method for generating gamma variables". */
static struct accel_value *attempt_gamma(struct accel_graph *graph,
                                         struct accel_value *const *u,
                                         struct accel_value *const *x)
{
    return formula(graph,
                   "a, u, v, w: d = (a < 1 ? a + 1 : a) - 1 / 3; z = ndtri(u);"
                   "t = z / sqrt(9 * d); s = t * (3 + t * (3 + t));"
                   "bound = 0.5 * z * z + d * (3 * log1p(t) - s);"
                   "a < 0 ? nan : t <= -1 | bound < log(v) ? -1 :"
                   "d * (1 + s) * (a < 1 ? pow(w, 1 / a) : 1)",
                   x[0], u[0], u[1], u[2]);
}

/*
 * Inverts a distribution in which 0 has the chance @first, and each count j has
 * @a / j - @b times that of the one before.
 */
static struct accel_value *invert(struct accel_graph *graph,
                                  struct accel_value *u,
                                  struct accel_value *first,
                                  struct accel_value *a, struct accel_value *b)
{
    struct accel_value *count = accel_graph_scalar(graph, ACCEL_F64, 0);
    struct accel_value *chance = first;

    for (int i = 1; i <= INVERSION_TERMS; i++) {
        struct accel_value *j = accel_graph_scalar(graph, ACCEL_F64, i);

        u = formula(graph, "u, p: u - p", u, chance);
        count = formula(graph, "n, u, j: u < 0 ? n : j", count, u, j);
        chance = formula(graph, "p, a, b, j: p * max(a / j - b, 0)", chance, a,
                         b, j);
    }
    return count;
}

/*
 * The next two use Hormann's transformed rejection, from "The transformed
 * rejection method for generating Poisson random variables" and "The generation
 * of binomial random variates". It needs a mean of 10 or more.
 */
#define CANDIDATE                                  \
    "u = u - 0.5; s = 0.5 - abs(u);"               \
    "k = floor((2 * a / s + b) * u + centre);"     \
    "height = log(v * alpha / (a / (s * s) + b));" \
    "is_sure = 0.07 <= s & v <= squeeze;"

static struct accel_value *attempt_poisson(struct accel_graph *graph,
                                           struct accel_value *const *u,
                                           struct accel_value *const *x)
{
    struct accel_value *small =
        invert(graph, u[0], formula(graph, "m: exp(-m)", x[0]), x[0],
               accel_graph_scalar(graph, ACCEL_F64, 0));

    return formula(graph,
                   "m, u, v, small: b = 0.931 + 2.53 * sqrt(m);"
                   "a = 0.02483 * b - 0.059; centre = m + 0.43;"
                   "alpha = 1.1239 + 1.1328 / (b - 3.4);"
                   "squeeze = 0.9277 - 3.6224 / (b - 2);" CANDIDATE
                   "bound = k * log(m) - m - lgamma(k + 1);"
                   "m < 0 ? nan : m < 10 ? small : m == inf ? m :"
                   "k < 0 | !is_sure & bound < height ? -1 : k",
                   x[0], u[0], u[1], small);
}

static struct accel_value *attempt_binomial(struct accel_graph *graph,
                                            struct accel_value *const *u,
                                            struct accel_value *const *x)
{
    struct accel_value *n = formula(graph, "n: floor(n)", x[0]);
    struct accel_value *p = formula(graph, "p: min(p, 1 - p)", x[1]);
    struct accel_value *odds = formula(graph, "p: p / (1 - p)", p);
    struct accel_value *small =
        invert(graph, u[0], formula(graph, "n, p: exp(n * log1p(-p))", n, p),
               formula(graph, "n, odds: (n + 1) * odds", n, odds), odds);
    struct accel_value *count =
        formula(graph,
                "n, p, odds, u, v, small: spread = sqrt(n * p * (1 - p));"
                "b = 1.15 + 2.53 * spread; a = 0.0248 * b + 0.01 * p - 0.0873;"
                "centre = n * p + 0.5; alpha = (2.83 + 5.1 / b) * spread;"
                "squeeze = 0.92 - 4.2 / b; m = floor((n + 1) * p);" CANDIDATE
                "bound = lgamma(m + 1) + lgamma(n - m + 1) - lgamma(k + 1) -"
                "lgamma(n - k + 1) + (k - m) * log(odds);"
                "n < 0 | p < 0 | n == inf ? nan : n * p < 10 ? min(small, n) :"
                "k < 0 | n < k | !is_sure & bound < height ? -1 : k",
                n, p, odds, u[0], u[1], small);

    return formula(graph, "k, n, p: 0 <= k & 0.5 < p ? n - k : k", count, n,
                   x[1]);
}

struct sampler {
    attempt_fn *attempt;
    struct accel_value *parameters[2];
};

/* The loop's values are the key and the samples. */
static enum accel_status any_rejected(void *opaque, struct accel_graph *graph,
                                      struct accel_value *const *values,
                                      size_t count,
                                      struct accel_value **results,
                                      size_t result_count)
{
    struct accel_value *rejected = formula(graph, "x: f32(x < 0)", values[1]);

    results[0] =
        formula(graph, "most: 0 < most", graph_largest(graph, rejected));
    return ACCEL_OK;
}

/* Key @index of those that @key gives rise to. */
static struct accel_value *split_key(struct accel_graph *graph,
                                     struct accel_value *key, unsigned index)
{
    struct accel_value *words = accel_graph_op(
        graph, "random_bits", OPERANDS(key),
        ATTRS({ "shape", .list = &(accel_dim){ 2 * UNIFORMS + 2 }, .count = 1 },
              { "dtype", ACCEL_U32 }));

    return graph_convert(
        graph, accel_graph_slice(graph, words, 0, 2 * index, 2, 1), ACCEL_I32);
}

static enum accel_status try_again(void *opaque, struct accel_graph *graph,
                                   struct accel_value *const *values,
                                   size_t count, struct accel_value **results,
                                   size_t result_count)
{
    const struct sampler *sampler = opaque;
    struct accel_value *u[UNIFORMS], *samples = values[1];

    for (unsigned i = 0; i < UNIFORMS; i++) {
        u[i] = accel_graph_op(
            graph, "random_uniform", OPERANDS(split_key(graph, values[0], i)),
            ATTRS({ "shape", .list = samples->shape, .count = samples->rank },
                  { "dtype", ACCEL_F64 }));
    }
    results[0] = split_key(graph, values[0], UNIFORMS);
    results[1] = formula(graph, "old, new: old < 0 ? new : old", samples,
                         sampler->attempt(graph, u, sampler->parameters));
    return ACCEL_OK;
}

static struct accel_value *sample(struct call *call, attempt_fn *attempt)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *draft = &call->draft, *results[2];
    struct sampler sampler = { attempt };

    BUILD_TRY(graph, node_promote(draft, 1));
    BUILD_TRY(graph, node_check_float(draft, draft));
    for (unsigned i = 1; i < call->operand_count; i++) {
        BUILD_TRY(graph, node_broadcast_with(draft, call->operands[i], 0));
        sampler.parameters[i - 1] =
            graph_convert(graph, call->operands[i], ACCEL_F64);
    }

    struct accel_value *none =
        accel_graph_broadcast(graph, accel_graph_scalar(graph, ACCEL_F64, -1),
                              draft->rank, draft->shape);

    BUILD_TRY(graph, accel_graph_apply(
                         graph, "while", OPERANDS(call->operands[0], none),
                         ATTRS({ "cond", .region = { any_rejected } },
                               { "body", .region = { try_again, &sampler } }),
                         results, 2));
    return graph_convert(graph, results[1], draft->dtype);
}

static struct accel_value *build_gamma(struct call *call)
{
    return sample(call, attempt_gamma);
}

static struct accel_value *build_poisson(struct call *call)
{
    return sample(call, attempt_poisson);
}

static struct accel_value *build_binomial(struct call *call)
{
    return sample(call, attempt_binomial);
}

const struct op rejection_ops[] = {
    { "random_gamma", TAKES(2), .operands = "key, a", .build = build_gamma,
      .summary = "For each a, a sample of the gamma distribution with that "
                 "shape and a scale of 1." },
    { "random_poisson", TAKES(2), .operands = "key, mean",
      .build = build_poisson,
      .summary = "For each mean, a count of Poisson's distribution, as a "
                 "float." },
    { "random_binomial", TAKES(3), .operands = "key, n, p",
      .build = build_binomial,
      .summary = "As floats, how many of n trials succeed, if each does with "
                 "the chance p." },
    { 0 },
};
