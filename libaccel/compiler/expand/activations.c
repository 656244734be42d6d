/* SPDX-License-Identifier: MIT */
/*
 * Activation functions, beyond those that are primitive, and their gradients.
 * An op NAME_grad takes g, the gradient of NAME's result, and gives that of its
 * operand. At a kink they choose the side that PyTorch does.
 */
#include "compiler/expand/formula.h"

#define ACTIVATION(name, text, ...)                                      \
    {                                                                    \
        name, FORMULA(1, KINDS_FLOAT, "x", text), .summary = __VA_ARGS__ \
    }
#define GRADIENT(name, text, ...)                               \
    {                                                           \
        name "_grad", FORMULA(2, KINDS_FLOAT, "g, x", text),    \
            .summary = "The gradient of " name ".", __VA_ARGS__ \
    }
#define GRADIENT_FROM_RESULT(name, suffix, text, ...)                   \
    {                                                                   \
        name suffix, FORMULA(2, KINDS_FLOAT, "g, y", text),             \
            .summary = "The gradient of " name ", given its result y.", \
            __VA_ARGS__                                                 \
    }

#define REAL(name, preset)              \
    {                                   \
        name, ATTR_REAL, PRESET(preset) \
    }
#define ELU_PARAMS \
    PARAMS(REAL("alpha", 1), REAL("scale", 1), REAL("input_scale", 1))
#define LEAKY_PARAMS PARAMS(REAL("slope", 0.01))
#define SHRINK_PARAMS PARAMS(REAL("limit", 0.5))
#define SOFTPLUS_PARAMS PARAMS(REAL("beta", 1), REAL("threshold", 20))

/* clang-format off */
const struct op activation_ops[] = {
    ACTIVATION("elu",
               ", alpha, scale, input_scale:"
               "scale * (x <= 0 ? alpha * expm1(x * input_scale) : x)",
               "scale * x if x is positive, else "
               "scale * alpha * (exp(input_scale * x) - 1).", ELU_PARAMS),
    GRADIENT("elu",
             ", alpha, scale, input_scale: g * scale *"
             "(x <= 0 ? alpha * input_scale * exp(x * input_scale) : 1)",
             ELU_PARAMS),
    GRADIENT_FROM_RESULT("elu", "_grad_from_result",
                         ", alpha, scale, input_scale: g *"
                         "(y <= 0 ? input_scale * (y + alpha * scale) : scale)",
                         ELU_PARAMS),

    ACTIVATION("leaky_relu", ", slope: 0 < x ? x : x * slope",
               "x if it is positive, else slope * x.", LEAKY_PARAMS),
    GRADIENT("leaky_relu", ", slope: 0 < x ? g : g * slope", LEAKY_PARAMS),
    GRADIENT("relu", ", threshold: x <= threshold ? 0 : g",
             PARAMS(REAL("threshold", 0))),
    GRADIENT("clamp", ", low, high: x <= low | high <= x ? 0 : g",
             PARAMS({ "low", ATTR_REAL }, { "high", ATTR_REAL })),

    ACTIVATION("hard_sigmoid", ": min(max(x + 3, 0), 6) / 6",
               "x / 6 + 1 / 2, clamped between 0 and 1."),
    GRADIENT("hard_sigmoid", ": abs(x) < 3 ? g * (1 / 6) : 0"),
    ACTIVATION("hard_swish", ": x * hard_sigmoid(x)", "x * hard_sigmoid(x)."),
    GRADIENT("hard_swish", ": x <= -3 ? 0 : x < 3 ? g * (x / 3 + 0.5) : g"),

    ACTIVATION("hard_shrink", ", limit: abs(x) <= limit ? 0 : x",
               "x, or 0 if it is within limit of that.", SHRINK_PARAMS),
    ACTIVATION("soft_shrink", ", limit: x - min(max(x, -limit), limit)",
               "x moved toward 0 by at most limit.", SHRINK_PARAMS),
    { "shrink_grad",
      FORMULA(2, KINDS_FLOAT, "g, x", ", limit: abs(x) <= limit ? 0 : g"),
      .summary = "The gradient of hard_shrink and of soft_shrink.",
      SHRINK_PARAMS },

    ACTIVATION("softplus",
               ", beta, threshold: z = x * beta;"
               "threshold < z ? x : log1p(exp(z)) / beta",
               "log(1 + exp(beta * x)) / beta, or x if beta * x is above "
               "threshold.", SOFTPLUS_PARAMS),
    GRADIENT("softplus",
             ", beta, threshold: z = x * beta;"
             "threshold < z ? g : g * sigmoid(z)", SOFTPLUS_PARAMS),
    ACTIVATION("log_sigmoid", ": min(x, 0) - log1p(exp(-abs(x)))",
               "log(sigmoid(x))."),
    GRADIENT("log_sigmoid", ": g * sigmoid(-x)"),
    ACTIVATION("mish", ": x * tanh(log1p(exp(x)))", "x * tanh(softplus(x))."),
    GRADIENT("mish",
             ": t = tanh(log1p(exp(x)));"
             "g * (t + x * sigmoid(x) * (1 - t * t))"),
    ACTIVATION("swish", ", beta: x * sigmoid(x * beta)",
               "x * sigmoid(beta * x).", PARAMS(REAL("beta", 1))),

    GRADIENT("silu", ": s = sigmoid(x); g * s * (1 + x * (1 - s))"),
    GRADIENT("gelu",
             ": density = exp(x * x * -0.5) * 0.3989422804014327;"
             "g * (0.5 + 0.5 * erf(x * 0.7071067811865476) + x * density)"),
    GRADIENT("gelu_tanh",
             ": c = 0.7978845608028654; k = c * 0.044715; s = x * x;"
             "t = tanh(x * (c + k * s));"
             "g * 0.5 * (1 + t + x * (1 - t * t) * (c + 3 * k * s))"),
    GRADIENT_FROM_RESULT("sigmoid", "_grad", ": g * (1 - y) * y"),
    GRADIENT_FROM_RESULT("tanh", "_grad", ": g * (1 - y * y)"),
    { 0 },
};
/* clang-format on */
