# SPDX-License-Identifier: MIT
"""Arithmetic, comparisons, logic and casts."""

import math
from typing import Any

import torch

from ..graph import F32, I32, Operand, Value
from .registry import Call, lowers, require

DIVISION_STEPS = 8


def finish(c: Call, x: Value) -> Value:
    return x.ne(0) if c.dtype == torch.bool else x


@lowers("add.Tensor add.Scalar")
def add(c: Call, a: Operand, b: Operand, alpha: Operand) -> Value:
    return finish(c, c.operand(a) + c.operand(b) * alpha)


@lowers("sub.Tensor sub.Scalar")
def subtract(c: Call, a: Operand, b: Operand, alpha: Operand) -> Value:
    return c.operand(a) - c.operand(b) * alpha


def add_binary(op: str, names: str) -> None:
    lowers(names)(lambda c, a, b: c.operand(a).binary(op, c.operand(b)))


add_binary("mul", "mul.Tensor mul.Scalar")
add_binary("div", "div.Tensor div.Scalar")
add_binary("min", "minimum")
add_binary("max", "maximum")
for name in "and", "or", "xor":
    add_binary(name, f"bitwise_{name}.Tensor bitwise_{name}.Scalar")


def truncate(x: Value) -> Value:
    return (x < 0).where(x.unary("ceil"), x.unary("floor"))


def divide_integers(a: Value, b: Value) -> tuple[Value, Value]:
    """The quotient rounded down, and the remainder. A float estimate is corrected twice."""
    quotient = (a.float() / b.float()).to(I32)
    quotient += ((a - quotient * b).float() / b.float()).unary("round").to(I32)
    rest = a - quotient * b
    over = rest.ne(0) & (rest < 0).ne(b < 0)
    return over.where(quotient - 1, quotient), over.where(rest + b, rest)


def divide_floats(a: Value, b: Value) -> tuple[Value, Value]:
    """Long division, 8 bits at a time, so that no product rounds. The remainder has any sign."""
    high = b.to(torch.bfloat16).float()
    quotient, rest = a.beside(0), a
    for _ in range(DIVISION_STEPS):
        digit = truncate(rest / b).to(torch.bfloat16).float()
        rest = digit.eq(0).where(rest, rest - digit * high - digit * (b - high))
        quotient += digit
    return (abs(a / b) < math.inf).where(quotient, a / b), rest


def divide(c: Call, x: Operand, y: Operand, floor: bool) -> tuple[Value, Value]:
    a, b = c.operand(x), c.operand(y)
    if a.is_float:
        a, b = a.float(), b.float()
        quotient, rest = divide_floats(a, b)
        over = rest.ne(0) & (rest < 0).ne((b if floor else a) < 0) & rest.eq(rest)
        step = (rest < 0).ne(b < 0).where(a.beside(1), -1)
        return over.where(quotient - step, quotient), over.where(rest + step * b, rest)
    quotient, rest = divide_integers(a, b)
    if floor:
        return quotient, rest
    short = rest.ne(0) & (a < 0).ne(b < 0)
    return short.where(quotient + 1, quotient), short.where(rest - b, rest)


@lowers("div.Tensor_mode div.Scalar_mode")
def divide_rounding(c: Call, a: Operand, b: Operand, mode: str | None) -> Value:
    if mode == "floor" or not c.dtype.is_floating_point:
        return divide(c, a, b, mode == "floor")[0]
    quotient = c.operand(a) / c.operand(b)
    return truncate(quotient.float().to(c.dtype)) if mode else quotient


lowers("floor_divide")(lambda c, a, b: divide(c, a, b, True)[0])
lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(
    lambda c, a, b: divide(c, a, b, True)[1]
)
lowers("fmod.Tensor fmod.Scalar")(lambda c, a, b: divide(c, a, b, False)[1])


def add_comparison(name: str, op: str, swapped: bool = False) -> None:
    def compare(c: Call, *sides: Operand) -> Value:
        examples = [1 if isinstance(x, torch.SymInt) else x for x in c.fakes]
        examples = [1.0 if isinstance(x, torch.SymFloat) else x for x in examples]
        dtype = torch.result_type(*examples)
        require(dtype != torch.float64, "the device has no torch.float64")
        # Both are rounded to the common type, as PyTorch does.
        a, b = (c.graph.number(x, I32 if dtype == torch.int64 else dtype) for x in sides)
        return b.binary(op, a) if swapped else a.binary(op, b)

    lowers(f"{name}.Tensor {name}.Scalar")(compare)


for name in "eq", "ne", "lt", "le":
    add_comparison(name, name)
add_comparison("gt", "lt", swapped=True)
add_comparison("ge", "le", swapped=True)

lowers("logical_and")(lambda c, a, b: a.ne(0) & b.ne(0))
lowers("logical_or")(lambda c, a, b: a.ne(0) | b.ne(0))
lowers("logical_xor")(lambda c, a, b: a.ne(0).ne(b.ne(0)))
lowers("logical_not")(lambda c, x: x.eq(0))
lowers("bitwise_not")(lambda c, x: x.eq(0) if c.dtype == torch.bool else -1 - c.operand(x))
lowers("isnan")(lambda c, x: x.ne(x))
lowers("isinf")(lambda c, x: abs(x.float()).eq(float("inf")))
lowers("sign")(lambda c, x: (x > 0).to(I32) - (x < 0).to(I32))
lowers("trunc")(lambda c, x: truncate(x) if x.is_float else x)
lowers("where.self")(lambda c, which, a, b: which.where(c.operand(a), c.operand(b)))


def add_exact_unary(op: str, for_integers: bool) -> None:
    lowers(op)(lambda c, x: c.operand(x).unary(op) if x.is_float or for_integers else x)


for name in "neg", "abs", "relu":
    add_exact_unary(name, for_integers=True)
for name in "floor", "ceil", "round":
    add_exact_unary(name, for_integers=False)


@lowers("clamp clamp.Tensor")
def clamp(c: Call, x: Value, least: Operand | None, most: Operand | None) -> Value:
    x = c.operand(x)
    for op, bound in ("max", least), ("min", most):
        if isinstance(bound, int) and not x.is_float:
            bound = min(max(bound, -(2**31)), 2**31 - 1)
        x = x if bound is None else x.binary(op, c.operand(bound))
    return x


@lowers("_to_copy prims::convert_element_type")
def convert(c: Call, x: Value, *_: Any) -> Value:
    if c.dtype.is_floating_point and c.dtype.itemsize == 2 and x.dtype != c.dtype:
        x = x.to(F32)
    return x.to(c.dtype)


@lowers("copy")
def copy(c: Call, _: Value, source: Value, *options: Any) -> Value:
    return source.to(c.dtype).expand(c.shape)
