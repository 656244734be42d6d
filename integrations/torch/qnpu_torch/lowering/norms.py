# SPDX-License-Identifier: MIT
"""Layer, group and batch norm, and their gradients."""

from collections.abc import Sequence
from typing import Any

from ..graph import Size, Value, fixed
from .registry import Call, lowers

Maybe = Value | None


def or_full(given: Maybe, number: int, shape: Sequence[Size], x: Value) -> Value:
    return given or x.beside(number).expand(shape)


def affine(x: Value, weight: Maybe, bias: Maybe, shape: Sequence[Size]) -> list[Value]:
    return [x, or_full(weight, 1, shape, x), or_full(bias, 0, shape, x)]


@lowers("native_layer_norm")
def layer_norm(c: Call, x: Value, shape: list[Size], weight: Maybe, bias: Maybe, eps: Any) -> Any:
    operands = affine(x, weight, bias, x.shape[-len(shape) :])
    return c.graph.normalize(*operands, axes=range(-len(shape), 0), epsilon=eps)


@lowers("native_layer_norm_backward")
def layer_norm_gradient(c: Call, grad: Value, x: Value, shape: list[Size], *rest: Any) -> Any:
    mean, rstd, weight, *_ = rest
    weight = or_full(weight, 1, x.shape[-len(shape) :], x)
    return c.graph.normalize_gradient(grad, x, mean, rstd, weight, axes=range(-len(shape), 0))


@lowers("native_group_norm")
def group_norm(c: Call, x: Value, weight: Maybe, bias: Maybe, *options: Any) -> Any:
    *_, groups, eps = options
    operands = affine(x, weight, bias, x.shape[1:2]) if bias else [x, weight]
    return c.graph.group_norm(*operands, groups=fixed(groups), epsilon=eps)


@lowers("native_group_norm_backward")
def group_norm_gradient(c: Call, grad: Value, x: Value, *rest: Any) -> Any:
    mean, rstd, weight, *_, groups, _ = rest
    weight = or_full(weight, 1, x.shape[1:2], x)
    return c.graph.group_norm_gradient(grad, x, mean, rstd, weight, groups=fixed(groups))


@lowers("_native_batch_norm_legit_functional")
def batch_norm(c: Call, x: Value, weight: Maybe, bias: Maybe, *rest: Any) -> list[Value]:
    *running, training, momentum, eps = rest
    y, mean, rstd, *updated = c.graph.batch_norm(
        *affine(x, weight, bias, x.shape[1:2]),
        *running,
        training=training,
        momentum=momentum,
        epsilon=eps,
        results=3 + len(running),
    )
    # Like PyTorch's CPU kernel, return an empty mean and rstd unless training.
    return [y, *(each if training else each.slice(0, 0, 0) for each in (mean, rstd)), *updated]


lowers("_native_batch_norm_legit.no_stats")(batch_norm)
lowers("_native_batch_norm_legit_no_training")(
    lambda *args: batch_norm(*args[:-2], False, *args[-2:])[:3]
)


@lowers("native_batch_norm_backward")
def batch_norm_gradient(c: Call, grad: Value, x: Value, weight: Maybe, *rest: Any) -> Any:
    *statistics, training, eps, _ = rest
    operands = (
        *(statistics[2:] if training else statistics[:2]),
        or_full(weight, 1, x.shape[1:2], x),
    )
    return c.graph.batch_norm_gradient(grad, x, *operands, training=training, epsilon=eps)
