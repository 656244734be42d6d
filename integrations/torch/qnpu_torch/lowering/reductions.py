# SPDX-License-Identifier: MIT
"""Ops along axes: sums, extremes, scans and the softmax family."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from ..graph import Value
from .registry import Call, lowers, require

Axes = Sequence[int] | int | None


def axes_of(x: Value, axes: Axes) -> list[int] | None:
    """None stands for all axes. PyTorch lets a scalar have the axis 0."""
    return None if not x.rank else [axes] if isinstance(axes, int) else list(axes or ()) or None


def as_line(x: Value) -> Value:
    return x if x.rank else x.reshape([1])


def reduce(reduction: str, c: Call, x: Value, axes: Axes = None, *_: Any) -> Value:
    return x.to(c.dtype).apply("reduce_axes", axes=axes_of(x, axes), reduction=reduction)


def reduce_bools(reduction: str, c: Call, x: Value, axes: Axes = None, *_: Any) -> Value:
    """Here an empty list of axes means none."""
    chosen = [] if not isinstance(axes, int | None) and not axes else axes_of(x, axes)
    return x.to(torch.bool).apply("reduce_axes", axes=chosen, reduction=reduction)


lowers("sum.dim_IntList prims::sum")(partial(reduce, "sum"))
lowers("mean.dim")(partial(reduce, "mean"))
lowers("mean")(lambda c, x, _: reduce("mean", c, x))
lowers("prod.dim_int")(partial(reduce, "product"))
lowers("prod")(lambda c, x, _: reduce("product", c, x))
lowers("amax max")(partial(reduce, "max"))
lowers("amin min")(partial(reduce, "min"))
lowers("any any.dim any.dims")(partial(reduce_bools, "or"))
lowers("all all.dim all.dims")(partial(reduce_bools, "and"))


@lowers("hash_tensor")
def hash_tensor(c: Call, x: Value, axes: Axes, _: bool, mode: int) -> Value:
    require(mode == 0, f"it has no mode {mode}")
    return x.apply("xor_hash", axes=axes_of(x, axes))


def position(extreme: str, c: Call, x: Value, axis: int | None, *_: Any) -> Value:
    return x.apply("arg" + extreme, axes=axes_of(x, axis))


lowers("argmax")(partial(position, "max"))
lowers("argmin")(partial(position, "min"))
lowers("max.dim")(lambda *args: [reduce("max", *args), position("max", *args)])
lowers("min.dim")(lambda *args: [reduce("min", *args), position("min", *args)])


@lowers("var_mean.correction")
def variance_and_mean(c: Call, x: Value, axes: Axes, correction: Any, *_: Any) -> Any:
    correction = 1 if correction is None else correction
    return c.graph.variance(x, axes=axes_of(x, axes), correction=correction)


@lowers("std_mean.correction")
def deviation_and_mean(c: Call, x: Value, *args: Any) -> Any:
    """A variance can be outside the range of f32 where its root is not."""
    variance, mean = variance_and_mean(c, x.to(torch.float64), *args)
    return variance.apply("sqrt"), mean


lowers("std.correction")(lambda *args: deviation_and_mean(*args)[0])
lowers("var.correction prims::var")(lambda *args: variance_and_mean(*args)[0])
lowers("logsumexp")(lambda c, x, axes, _: x.to(c.dtype).apply("logsumexp", axes=axes_of(x, axes)))


def along(op: str, c: Call, x: Value, axis: int, *_: Any, **attributes: Any) -> Any:
    return c.graph.apply(op, as_line(x).to(c.dtype), axis=axis, **attributes)


lowers("cumsum")(partial(along, "scan", kind="sum"))
lowers("cumprod")(partial(along, "scan", kind="product"))
lowers("cummax")(partial(along, "cummax"))
lowers("cummin")(partial(along, "cummin"))
lowers("logcumsumexp _logcumsumexp")(partial(along, "logcumsumexp"))
lowers("_softmax")(partial(along, "softmax"))
lowers("_safe_softmax")(partial(along, "safe_softmax"))
lowers("_log_softmax")(partial(along, "log_softmax"))


def softmax_gradient(op: str, c: Call, grad: Value, y: Value, axis: int, _: Any) -> Value:
    return as_line(grad).apply(op, as_line(y), axis=axis)


lowers("_softmax_backward_data")(partial(softmax_gradient, "softmax_gradient"))
lowers("_log_softmax_backward_data")(partial(softmax_gradient, "log_softmax_gradient"))
