# SPDX-License-Identifier: MIT
"""Max, average and adaptive pooling, and their gradients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch.library import register_fake

from ..graph import Size, Value, fixed
from .registry import Call, lowers

MAX_OPTIONS = "window", "strides", "padding", "dilations", "ceil_mode"
AVERAGE_OPTIONS = "window", "strides", "padding", "ceil_mode", "count_padding", "divisor"


def named(axes: int, names: Sequence[str], options: Sequence[Any]) -> dict[str, Any]:
    """A list with one entry serves every axis, and an empty one is left out."""
    return {
        name: [fixed(n) for n in each] * (axes // len(each)) if isinstance(each, Sequence) else each
        for name, each in zip(names, options, strict=True)
        if each not in ([], ())
    }


def as_promised(c: Call, y: Value) -> Value:
    """PyTorch may spell a symbolic size in another way. The launch checks that it fits."""
    for axis, size in enumerate(c.shape):
        y = y.slice(axis, 0, size)
    return y


def max_pool(axes: int, c: Call, x: Value, *options: Any) -> list[Value]:
    results = c.graph.max_pool(x, **named(axes, MAX_OPTIONS, options))
    return [as_promised(c, each) for each in results]


def max_pool_gradient(axes: int, c: Call, grad: Value, x: Value, *options: Any) -> Value:
    return grad.apply("max_pool_gradient", x, options[-1], axes=axes)


def average_pool(axes: int, c: Call, x: Value, *options: Any) -> Value:
    return as_promised(c, x.apply("avg_pool", **named(axes, AVERAGE_OPTIONS, options)))


def average_pool_gradient(axes: int, c: Call, grad: Value, x: Value, *options: Any) -> Value:
    return grad.apply("avg_pool_gradient", x, **named(axes, AVERAGE_OPTIONS, options))


def adaptive_pool(op: str, c: Call, x: Value, sizes: Sequence[Size]) -> Any:
    return c.graph.apply(op, x, sizes=sizes)


def adaptive_pool_gradient(axes: int, c: Call, grad: Value, x: Value) -> Value:
    return grad.apply("adaptive_avg_pool_gradient", x, sizes=grad.shape[-axes:])


def fractional_max_pool(
    axes: int, c: Call, x: Value, window: Sequence[int], sizes: Sequence[int], samples: Value
) -> Any:
    """In two dimensions, PyTorch has the sample for the width first. It allows spare batches."""
    samples = samples.slice(0, 0, x.shape[0] if x.rank == axes + 2 else 1)
    samples = samples.apply("reverse_rows") if axes == 2 else samples
    options = named(axes, ("window", "sizes"), (window, sizes))
    return c.graph.fractional_max_pool(x, samples, **options)


for n in 2, 3:
    lowers(f"max_pool{n}d_with_indices")(partial(max_pool, n))
    lowers(f"max_pool{n}d_with_indices_backward")(partial(max_pool_gradient, n))
    lowers(f"avg_pool{n}d")(partial(average_pool, n))
    lowers(f"avg_pool{n}d_backward")(partial(average_pool_gradient, n))
    lowers(f"adaptive_max_pool{n}d")(partial(adaptive_pool, "adaptive_max_pool"))
    lowers(f"adaptive_max_pool{n}d_backward")(partial(max_pool_gradient, n))
    lowers(f"_adaptive_avg_pool{n}d")(partial(adaptive_pool, "adaptive_avg_pool"))
    lowers(f"_adaptive_avg_pool{n}d_backward")(partial(adaptive_pool_gradient, n))
    lowers(f"fractional_max_pool{n}d")(partial(fractional_max_pool, n))
    lowers(f"fractional_max_pool{n}d_backward")(partial(max_pool_gradient, n))

register_fake("aten::fractional_max_pool3d_backward", lambda _, x, *__: x.new_empty(x.shape))
