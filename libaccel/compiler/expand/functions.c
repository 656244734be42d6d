/* SPDX-License-Identifier: MIT */
/*
 * Elementary functions that are not primitive. Each is written so that nothing
 * cancels, and so that it overflows only if its result does.
 */
#include <math.h>

#include "compiler/expand/formula.h"

/* Above this, the rounding errors of the products exceed that of pow. */
#define LARGEST_PRODUCT 4

static struct accel_value *power(struct call *call,
                                 struct accel_value *const *x)
{
    static const char *const products[LARGEST_PRODUCT + 1] = {
        "x: 1", "x: x", "x: x * x", "x: x * x * x", "x: s = x * x; s * s",
    };
    struct accel_graph *graph = call->graph;
    double exponent = call->args[0].real, size = fabs(exponent);

    if (size == 0.5) {
        return formula(graph, exponent > 0 ? "x: sqrt(x)" : "x: rsqrt(x)",
                       x[0]);
    }
    if (size > LARGEST_PRODUCT || size != floor(size) || exponent < -2) {
        return formula(graph, "x, n: pow(x, n)", x[0], x[1]);
    }

    struct accel_value *product = formula(graph, products[(int)size], x[0]);

    return exponent < 0 ? formula(graph, "x: 1 / x", product) : product;
}

static struct accel_value *round_decimals(struct call *call,
                                          struct accel_value *const *x)
{
    int64_t decimals = call->args[0].integer;
    struct accel_value *scale = accel_graph_scalar(
        call->graph, x[0]->dtype, pow(10, fabs((double)decimals)));

    return formula(call->graph,
                   decimals < 0 ? "x, scale: round(x / scale) * scale"
                                : "x, scale: round(x * scale) / scale",
                   x[0], scale);
}

#define UNARY(name, text, summary_)                                     \
    {                                                                   \
        name, FORMULA(1, KINDS_FLOAT, "x", text), .summary = (summary_) \
    }
#define BINARY(name, text, summary_)                                       \
    {                                                                      \
        name, FORMULA(2, KINDS_FLOAT, "a, b", text), .summary = (summary_) \
    }

#define LOG_2 "0.6931471805599453"
#define LOG2_E "1.4426950408889634"
/* Above this, exp(-2x) is too small to matter beside 1, even in f64. */
#define LARGE "22"

/* clang-format off */
const struct op function_ops[] = {
    { "power", EXPANSION(1, KINDS_FLOAT, "x", power),
      PARAMS({ "exponent", ATTR_REAL }),
      .summary = "x to a fixed power. Small integers multiply, and halves take "
                 "a square root." },
    { "round_decimals", EXPANSION(1, KINDS_FLOAT, "x", round_decimals),
      PARAMS({ "decimals", ATTR_NUMBER, .min = INT32_MIN, .max = INT32_MAX }),
      .summary = "x rounded to a number of decimal places, as in NumPy." },

    UNARY("exp2", ": pow(2, x)", "2 to the power x."),
    UNARY("log2",
          ": m = mantissa(x); e = like(exponent(x), x); low = m < 0.75;"
          "(low ? e - 1 : e) + log(low ? m + m : m) * " LOG2_E,
          "The logarithm to base 2, which is exact for a power of 2."),
    UNARY("log10",
          ": y = log(x) * 0.4342944819032518; n = round(y);"
          "abs(y - n) < 1e-5 & pow(10, n) == x ? n : y",
          "The logarithm to base 10, which is exact for a power of 10."),

    UNARY("asin", ": atan2(x, sqrt((1 - x) * (1 + x)))", "The inverse sine."),
    UNARY("acos", ": atan2(sqrt((1 - x) * (1 + x)), x)", "The inverse cosine."),
    UNARY("atan", ": atan2(x, 1)", "The inverse tangent."),
    UNARY("sin_ratio", ": x == 0 ? 1 : abs(x) == inf ? 0 : sin(x) / x",
          "sin(x) / x, the spherical Bessel function of order 0."),
    UNARY("sinc",
          ": n = round(x); s = sin(pi * (x - n)) / (pi * x);"
          "abs(x) < 1e-9 ? 1 : n % 2 == 0 ? s : -s",
          "sin(pi x) / (pi x), and 1 at 0."),

    UNARY("sinh",
          ": a = abs(x); t = expm1(a); root = exp(a * 0.5);"
          "copy_sign(a < " LARGE " ? 0.5 * (t + t / (t + 1))"
          "                        : 0.5 * root * root, x)",
          "The hyperbolic sine."),
    UNARY("cosh",
          ": a = abs(x); e = exp(a < " LARGE " ? a : a * 0.5);"
          "a < " LARGE " ? 0.5 * (e + 1 / e) : 0.5 * e * e",
          "The hyperbolic cosine."),
    UNARY("asinh",
          ": a = abs(x); s = a * a;"
          "copy_sign(a < 1e9 ? log1p(a + s / (1 + sqrt(1 + s)))"
          "                  : log(a) + " LOG_2 ", x)",
          "The inverse hyperbolic sine."),
    UNARY("acosh",
          ": t = x - 1;"
          "x < 1e9 ? log1p(t + sqrt(t) * sqrt(x + 1)) : log(x) + " LOG_2,
          "The inverse hyperbolic cosine."),
    UNARY("atanh",
          ": a = abs(x);"
          "a > 1 ? nan : copy_sign(0.5 * log1p((a + a) / (1 - a)), x)",
          "The inverse hyperbolic tangent."),

    BINARY("hypot",
           ": p = abs(a); q = abs(b); m = max(p, q); r = min(p, q) / m;"
           "p == inf | q == inf ? inf :"
           "m == 0 | 1e-15 < m & m < 1e15 ? sqrt(p * p + q * q)"
           "                              : m * sqrt(1 + r * r)",
           "sqrt(a * a + b * b)."),
    BINARY("log_add_exp",
           ": a == b ? a + " LOG_2 " : max(a, b) + log1p(exp(-abs(a - b)))",
           "log(exp(a) + exp(b))."),
    BINARY("log_add_exp2",
           ": a == b ? a + 1 : max(a, b) + log1p(exp2(-abs(a - b))) * " LOG2_E,
           "log2(exp2(a) + exp2(b))."),
    BINARY("xlogy", ": a == 0 & b == b ? 0 : a * log(b)",
           "a * log(b), which is 0 if a is, unless b is NaN."),
    BINARY("xlog1py", ": a == 0 & b == b ? 0 : a * log1p(b)",
           "a * log1p(b), which is 0 if a is, unless b is NaN."),
    UNARY("entropy", ": x < 0 ? -inf : x == 0 ? 0 : -x * log(x)",
          "-x * log(x), which is 0 at 0 and minus infinity below it."),
    UNARY("logit",
          ": x < 0.25 | 1 < x ? log(x / (1 - x)) : log1p((2 * x - 1) / (1 - x))",
          "log(x / (1 - x)), the inverse of sigmoid."),

    { "max_number",
      FORMULA(2, KINDS_ALL, "a, b", ": b != b | b <= a ? a : b"),
      .summary = "The larger, or the one that is not NaN." },
    { "min_number",
      FORMULA(2, KINDS_ALL, "a, b", ": b != b | a <= b ? a : b"),
      .summary = "The smaller, or the one that is not NaN." },
    { "signum",
      FORMULA(1, KINDS_ALL, "x", ": like(0 < x ? 1 : x < 0 ? -1 : 0, x)"),
      .summary = "1 or -1 by the sign of x, or 0 if it is a zero or NaN." },
    UNARY("step", ": like(0 < x, x)", "1 if x is positive, and otherwise 0."),
    { "heaviside",
      FORMULA(2, KINDS_ALL, "x, middle",
              ": x == 0 ? middle : like(0 < x, x)"),
      .summary = "1 if x is positive, middle if it is 0, and otherwise 0." },
    { 0 },
};
/* clang-format on */
