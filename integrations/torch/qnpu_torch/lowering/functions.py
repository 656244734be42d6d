# SPDX-License-Identifier: MIT
"""Powers, logarithms, trigonometry and activations, from the few that the TPC has."""

import math
from collections.abc import Callable

from ..graph import Operand, Value
from .registry import Call, lowers, require

# Integer powers up to this are computed by multiplying.
LARGEST_PRODUCT = 64


def add_function(name: str, function: Callable[[Value], Value]) -> None:
    lowers(name)(lambda c, x: function(c.operand(x).float()))


def add_native(name: str, op: str) -> None:
    lowers(name)(lambda c, x: c.operand(x).unary(op))


def with_sign(size: Value, of: Value) -> Value:
    return (of < 0).where(-size, size)


def expm1(x: Value) -> Value:
    half = (x * 0.5).unary("tanh")
    return (abs(x) < 1).where(2 * half / (1 - half), x.unary("exp") - 1)


def log1p(x: Value) -> Value:
    """The logarithm of the rounded sum, scaled by what the rounding did."""
    total = 1 + x
    scaled = total.unary("log") * (x / (total - 1))
    return (total.eq(1) | x.eq(math.inf)).where(x, scaled)


def atan(x: Value) -> Value:
    large = abs(x) > 1
    t = large.where(1 / abs(x), abs(x))
    # Halving the angle twice leaves a series of six terms.
    for _ in range(2):
        t = t / (1 + (1 + t * t).unary("sqrt"))
    series = t.beside(0)
    for term in range(11, 0, -2):
        series = 1 / term - series * (t * t)
    angle = 4 * t * series
    return with_sign(large.where(math.pi / 2 - angle, angle), x)


def atan2(y: Value, x: Value) -> Value:
    # The first covers two zeros and two infinities.
    ratio = abs(y).eq(abs(x)).where(x.ne(0).float(), abs(y / x))
    behind = (x < 0) | (1 / x < 0)
    angle = behind.where(math.pi - atan(ratio), atan(ratio))
    return ((y < 0) | (1 / y < 0)).where(-angle, angle)


def other_side(x: Value) -> Value:
    return ((1 - x) * (1 + x)).unary("sqrt")


def cosh(x: Value) -> Value:
    root = (abs(x) * 0.5).unary("exp")
    return 0.5 * root * root + 0.5 / root / root


def asinh(x: Value) -> Value:
    size = abs(x)
    near = log1p(size + size * size / (1 + (1 + size * size).unary("sqrt")))
    return with_sign((size < 1e9).where(near, size.unary("log") + math.log(2)), x)


def acosh(x: Value) -> Value:
    near = log1p(x - 1 + (x - 1).unary("sqrt") * (x + 1).unary("sqrt"))
    return (x < 1e9).where(near, x.unary("log") + math.log(2))


for native in "sqrt", "rsqrt", "exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "silu":
    add_native(native, native)
add_native("reciprocal", "recip")
add_function("expm1", expm1)
add_function("exp2", lambda x: (x * math.log(2)).unary("exp"))
add_function("log1p", log1p)
add_function("log2", lambda x: x.unary("log") / math.log(2))
add_function("log10", lambda x: x.unary("log") / math.log(10))
add_function("tan", lambda x: x.unary("sin") / x.unary("cos"))
add_function("atan", atan)
add_function("asin", lambda x: atan2(x, other_side(x)))
add_function("acos", lambda x: atan2(other_side(x), x))
add_function("sinh", lambda x: x.unary("tanh") * cosh(x))
add_function("cosh", cosh)
add_function("asinh", asinh)
add_function("acosh", acosh)
add_function("atanh", lambda x: 0.5 * (log1p(x) - log1p(-x)))
lowers("atan2")(lambda c, y, x: atan2(y.float(), x.float()))
lowers("gelu")(lambda c, x, form: x.unary("gelu_tanh" if form == "tanh" else "gelu"))


def whole_power(x: Value, exponent: int) -> Value:
    if exponent == 1:
        return x
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


@lowers("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def power(c: Call, base: Operand, exponent: Operand) -> Value:
    x = c.operand(base)
    if isinstance(exponent, int | float):
        if exponent == 0:
            return c.graph.full(c.shape, 1, c.dtype)
        if abs(exponent) == 0.5:
            return x.unary("sqrt" if exponent > 0 else "rsqrt")
        if abs(exponent) <= LARGEST_PRODUCT and exponent == int(exponent):
            result = whole_power(x.float() if x.is_float else x, abs(int(exponent)))
            return result if exponent > 0 else 1 / result
    require(x.is_float, "an integer's power must be a small number")
    x, y = x.float(), c.operand(exponent).float()
    size = abs(x).eq(1).where(1, (y * abs(x).unary("log")).unary("exp"))
    is_whole, is_even = (n.unary("floor").eq(n) for n in (y, y * 0.5))
    of_negative = is_whole.where(is_even.where(size, -size), math.nan)
    return y.eq(0).where(1, (x < 0).where(of_negative, size))
