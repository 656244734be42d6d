# SPDX-License-Identifier: MIT
"""Ops along axes: sums, extremes, sorting, softmax and norms."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..graph import F32, I32, Size, Value, product
from .indexing import at_least_1d
from .registry import Call, lowers, require

Axes = Sequence[int] | int | None
# From this many columns on, the MME sums them faster than the TPC does.
LEAST_COLUMNS = 16


def axes_of(x: Value, axes: Axes) -> list[int]:
    given = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return sorted({axis % x.rank for axis in given}) if x.rank else []


def as_rows(x: Value, axes: Sequence[int]) -> Value:
    """Merges the axes into one, and moves it last."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    shape = [x.shape[axis] for axis in kept] + [product(x.shape[axis] for axis in axes)]
    return x.permute([*kept, *axes]).reshape(shape)


def sum_columns(x: Value, axes: Sequence[int]) -> Value:
    kept = [axis for axis in range(x.rank) if axis not in axes]
    count, width = (product(x.shape[axis] for axis in each) for each in (axes, kept))
    return x.graph.full([1, count], 1, x.dtype) @ x.permute([*axes, *kept]).reshape([count, width])


def reduce(op: str, x: Value, given: Axes) -> Value:
    """The axes stay, with a size of 1."""
    axes = axes_of(x, given)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    if not axes:
        return x
    if 0 in x.shape:
        return x.graph.full(shape, op == "product", x.dtype)
    if op == "product" or not x.is_float:
        running = as_rows(x.to(F32 if x.is_float else I32), axes).scan(op)
        return running.slice(-1, running.shape[-1] - 1, 1).reshape(shape)
    last = x.shape[-1]
    if op == "sum" and axes[-1] < x.rank - 1 and isinstance(last, int) and last >= LEAST_COLUMNS:
        return sum_columns(x, axes).reshape(shape)
    x = x.float()
    # Those at the end are one long row.
    ending = [axis for axis in axes if all(later in axes for later in range(axis, x.rank))]
    if len(ending) > 1:
        x = as_rows(x, ending).reduce(op, -1).reshape([*x.shape[: ending[0]], *[1] * len(ending)])
    for axis in reversed(axes):
        x = x if x.shape[axis] == 1 else x.reduce(op, axis)
    return x


def count_of(x: Value, axes: Axes) -> Size:
    return product(x.shape[axis] for axis in axes_of(x, axes))


def mean(x: Value, axes: Axes) -> Value:
    return reduce("sum", x, axes) / count_of(x, axes)


def summand(c: Call, x: Value) -> Value:
    return x if x.is_float and c.dtype == F32 else x.to(c.dtype)


@lowers("sum.dim_IntList prims::sum")
def total(c: Call, x: Value, axes: Axes, *_: Any) -> Value:
    return reduce("sum", summand(c, x), axes).to(c.dtype)


lowers("mean")(lambda c, x, _: mean(summand(c, x), None))
lowers("mean.dim")(lambda c, x, axes, *_: mean(summand(c, x), axes))
lowers("prod")(lambda c, x, _: reduce("product", summand(c, x), None))
lowers("prod.dim_int")(lambda c, x, axis, *_: reduce("product", summand(c, x), axis))
lowers("amax")(lambda c, x, axes, _: reduce("max", x, axes))
lowers("amin")(lambda c, x, axes, _: reduce("min", x, axes))
lowers("max")(lambda c, x: reduce("max", x, None))
lowers("min")(lambda c, x: reduce("min", x, None))


@lowers("any any.dim any.dims")
def has_any(c: Call, x: Value, axes: Axes = None, *_: Any) -> Value:
    if not isinstance(axes, int | None) and not axes:
        return x.ne(0)
    return reduce("max", x.ne(0).float(), axes) > 0


@lowers("var_mean.correction")
def variance_and_mean(c: Call, x: Value, axes: Axes, correction: Any, *_: Any) -> list[Value]:
    centre = mean(x, axes)
    apart = x - centre
    freedom = x.beside(count_of(x, axes)) - (1 if correction is None else correction)
    return [reduce("sum", apart * apart, axes) / freedom.binary("max", 0), centre]


lowers("var.correction prims::var")(lambda *args: variance_and_mean(*args)[0])


def position_of(op: str, x: Value, axis: int | None) -> Value:
    if axis is None or not x.rank:
        x, axis = x.flatten(), 0
    if x.is_float:
        return (x if op == "max" else -x).reduce("argmax", axis)
    return x.eq(reduce(op, x, axis)).float().reduce("argmax", axis)


lowers("argmax")(lambda c, x, axis, _: position_of("max", x, axis))
lowers("argmin")(lambda c, x, axis, _: position_of("min", x, axis))
lowers("max.dim")(lambda c, x, axis, _: [reduce("max", x, axis), position_of("max", x, axis)])
lowers("min.dim")(lambda c, x, axis, _: [reduce("min", x, axis), position_of("min", x, axis)])


def add_scan(name: str, op: str) -> None:
    @lowers(name)
    def scan(c: Call, x: Value, axis: int, *_: Any) -> Value:
        rows = at_least_1d(c.operand(summand(c, x))).transpose(axis, -1)
        return (rows.float() if rows.is_float else rows).scan(op).transpose(axis, -1)


add_scan("cumsum", "sum")
add_scan("cumprod", "product")


@lowers("_softmax")
def softmax(c: Call, x: Value, axis: int, *_: Any) -> Value:
    return c.graph.op("softmax", at_least_1d(x), axis)


@lowers("_safe_softmax")
def safe_softmax(c: Call, x: Value, axis: int, *_: Any) -> Value:
    x = x.to(c.dtype)
    return reduce("max", x, axis).eq(-math.inf).where(0, softmax(c, x, axis))


@lowers("native_layer_norm")
def layer_norm(
    c: Call, x: Value, shape: list[Size], weight: Value | None, bias: Value | None, epsilon: Any
) -> list[Value]:
    require(isinstance(epsilon, float), "its epsilon varies")
    rows = as_rows(x, range(x.rank - len(shape), x.rank))
    weight, bias = (
        given.flatten() if given else c.graph.full(rows.shape[-1:], neutral, torch.float32)
        for given, neutral in ((weight, 1), (bias, 0))
    )
    variance, centre = variance_and_mean(c, rows, -1, 0)
    normed = c.graph.op("layer_norm", rows, weight, bias, epsilon)
    return [normed, centre, (variance + epsilon).unary("rsqrt")]
