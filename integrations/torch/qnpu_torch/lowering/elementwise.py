# SPDX-License-Identifier: MIT
"""Arithmetic, comparisons, logic and casts."""

from typing import Any

import torch

from ..graph import F32, F64, Operand, Value, fits
from .registry import Call, lowers, maps, require


@lowers("add.Tensor add.Scalar")
def add(c: Call, a: Operand, b: Operand, alpha: Operand) -> Value:
    return c.operand(a) + scaled(c, b, alpha)


@lowers("sub.Tensor sub.Scalar")
def subtract(c: Call, a: Operand, b: Operand, alpha: Operand) -> Value:
    return c.operand(a) - scaled(c, b, alpha)


def scaled(c: Call, x: Operand, factor: Operand) -> Value:
    return c.operand(x) if factor == 1 else c.operand(x) * c.operand(factor)


maps("mul", "mul.Tensor mul.Scalar")
maps("div", "div.Tensor div.Scalar true_divide.Tensor")
maps("min", "minimum")
maps("max", "maximum")
maps("min_number", "fmin")
maps("max_number", "fmax")
maps("not", "bitwise_not")
maps("signum", "sign sgn")
for name in "neg", "abs", "relu", "gcd", "lcm", "heaviside":
    maps(name)
for name in "and", "or", "xor":
    maps(name, f"bitwise_{name}.Tensor bitwise_{name}.Scalar bitwise_{name}.Scalar_Tensor")


def shifts(way: str) -> str:
    named, special = f"bitwise_{way}_shift", f"__{way[0]}shift__"
    overloads = "Tensor", "Tensor_Scalar", "Scalar_Tensor"
    return " ".join(
        [f"{named}.{each}" for each in overloads] + [f"{special}.Tensor {special}.Scalar"]
    )


maps("shl", shifts("left"))
lowers(shifts("right"))(
    lambda c, a, b: c.operand(a).binary("sar" if c.dtype.is_signed else "shr", c.operand(b))
)


def divide(c: Call, op: str, a: Operand, b: Operand) -> Value:
    """The device gives a result for an integer division by zero, but PyTorch raises an error."""
    divisor = c.operand(b)
    is_safe = isinstance(b, int) and not divisor.is_float and b != 0 and fits(b, c.dtype)
    if not divisor.is_float and not is_safe:
        # Broadcast, since an empty result divides nothing.
        c.graph.assert_(divisor.ne(0).expand(c.shape), message="ZeroDivisionError")
    return c.operand(a).binary(op, divisor)


@lowers("div.Tensor_mode div.Scalar_mode")
def divide_rounding(c: Call, a: Operand, b: Operand, mode: str | None) -> Value:
    quotient = divide(c, "floor_div" if mode == "floor" else "div", a, b)
    if mode == "trunc" and quotient.is_float:
        return quotient.widened().to(c.dtype).unary("trunc")
    return quotient


lowers("floor_divide floor_divide.Scalar")(lambda c, a, b: divide(c, "floor_div", a, b))
lowers("fmod.Tensor fmod.Scalar")(lambda c, a, b: divide(c, "rem", a, b))
lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(
    lambda c, a, b: divide(c, "floor_mod", a, b)
)


def add_comparison(op: str) -> None:
    def compare(c: Call, a: Operand, b: Operand) -> Value:
        numbers = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}
        dtype = torch.result_type(*(numbers.get(type(x), x) for x in c.fakes))
        # Both are rounded to the common type, as PyTorch does.
        return c.graph.number(a, dtype).binary(op, c.graph.number(b, dtype))

    lowers(f"{op}.Tensor {op}.Scalar")(compare)


for name in "eq", "ne", "lt", "le", "gt", "ge":
    add_comparison(name)

# Their result is bool, so their operands are converted to that.
for name in "and", "or", "xor", "not":
    maps(name, f"logical_{name}")
lowers("isnan")(lambda c, x: x.ne(x))
lowers("isinf")(lambda c, x: abs(x.to(F64 if x.dtype == F64 else F32)).eq(float("inf")))
lowers("signbit")(lambda c, x: x.unary("sign_bit") if x.is_float else x < 0)
lowers("where.self")(lambda c, which, a, b: which.where(c.operand(a), c.operand(b)))


def add_rounding(op: str) -> None:
    lowers(op)(lambda c, x: x.unary(op) if x.is_float else x)


for name in "floor", "ceil", "round", "trunc":
    add_rounding(name)
maps("round_decimals", "round.decimals", "decimals")


@lowers("clamp clamp.Tensor")
def clamp(c: Call, x: Value, least: Operand | None, most: Operand | None) -> Value:
    x = c.operand(x)
    for op, bound in ("max", least), ("min", most):
        if isinstance(bound, int) and not x.is_float and c.dtype != torch.bool:
            require(fits(bound, c.dtype), f"{c.dtype} cannot hold {bound}")
        x = x if bound is None else x.binary(op, c.operand(bound))
    return x


@lowers("_to_copy prims::convert_element_type")
def convert(c: Call, x: Value, *_: Any) -> Value:
    return converted(x, c.dtype)


@lowers("view.dtype")
def bitcast(c: Call, x: Value, dtype: Any) -> Value:
    """The device's bool has no fixed bits, but PyTorch's is a byte."""
    given, dtype = (torch.uint8 if each == torch.bool else each for each in (x.dtype, dtype))
    x, parts = x.to(given), dtype.itemsize // given.itemsize
    return (x.reshape([*c.shape, parts]) if parts > 1 else x).apply("bitcast", dtype=dtype)


@lowers("copy")
def copy(c: Call, _: Value, source: Value, *options: Any) -> Value:
    return converted(source, c.dtype).expand(c.shape)


def converted(x: Value, dtype: Any) -> Value:
    """PyTorch reaches a narrow float through f32, and a narrow integer through a wider one."""
    if dtype.is_floating_point and dtype.itemsize < 4 and x.dtype != dtype:
        x = x.to(F32)
    elif x.is_float and not dtype.is_floating_point and dtype != torch.bool and dtype.itemsize < 4:
        x = x.to(torch.int32)
    return x.to(dtype)
