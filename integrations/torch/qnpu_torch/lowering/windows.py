# SPDX-License-Identifier: MIT
"""Pooling in one or two dimensions, and its gradients."""

import math
from collections.abc import Sequence
from typing import Any

from ..graph import F32, Size, Value, fixed, product
from ..library import pool_options
from .convolutions import CHANNELS_LAST, Window, convolve_back, pair
from .registry import Call, lowers, require

POOL_MAX, POOL_MEAN, POOL_MEAN_WITH_PADDING = range(3)


def pool_window(size: Any, stride: Any, padding: Any, dilation: Any = (1,)) -> Window:
    return Window(pair(size), pair(stride or size), pair(padding), pair(dilation))


def batched(x: Value) -> Value:
    return x if x.rank == 4 else x.unsqueeze(0)


def pool(kind: int, x: Value, w: Window, outputs: Sequence[Size], ceil: bool) -> Value:
    after = list(w.padding)
    for axis in (0, 1) if ceil else ():
        needed = fixed(w.padding_after(axis, x.shape[2 + axis], outputs[axis]))
        after[axis] = max(needed, 0)
    return x.graph.op("pool2d", kind, x, pool_options(w.size, w.stride, w.padding, tuple(after)))


@lowers("max_pool2d_with_indices")
def max_pool(c: Call, x: Value, *options: Any) -> list[Value]:
    *lists, ceil = options
    require(x.is_float, "it is of integers")
    w, x, outputs = pool_window(*lists), batched(x), c.shape[-2:]
    height, width = x.shape[2:]
    taps = [seen for _, seen in w.taps(x.permute(CHANNELS_LAST), outputs, -math.inf)]
    if w.dilation == (1, 1):
        best = pool(POOL_MAX, x, w, outputs, ceil).permute(CHANNELS_LAST)
    else:
        best = taps[0]
        for seen in taps[1:]:
            best = best.binary("max", seen)
    pixels = c.graph.arange(height * width).reshape([1, height, width, 1])
    numbers = [seen for _, seen in w.taps(pixels, outputs, -1)]
    # Ties go to the first element.
    places = numbers[0].beside(0)
    for seen, number in zip(reversed(taps), reversed(numbers), strict=True):
        places = ((seen.eq(best) | seen.ne(seen)) & (number >= 0)).where(number, places)
    return [best.unpermute(CHANNELS_LAST), places.unpermute(CHANNELS_LAST)]


@lowers("max_pool2d_with_indices_backward")
def max_pool_backward(c: Call, grad: Value, x: Value, *options: Any) -> Value:
    planes, count = product(x.shape[:-2]), product(grad.shape[-2:])
    zeros = c.graph.full([planes, product(x.shape[-2:]), 1], 0, F32)
    places = options[-1].reshape([planes, count])
    return c.graph.op("put", zeros, places, grad.reshape([planes, count, 1]), 1)


def divisors(
    x: Value, w: Window, outputs: Sequence[Size], with_padding: bool, override: int | None
) -> Value:
    if override:
        return x.beside(override)
    counts = []
    for axis in 0, 1:
        slack = w.padding[axis] if with_padding else 0
        start = x.graph.arange(outputs[axis]) * w.stride[axis] - w.padding[axis]
        end = (start + w.size[axis]).binary("min", x.shape[2 + axis] + slack)
        counts.append(end - start.binary("max", -slack))
    return (counts[0].unsqueeze(1) * counts[1]).float()


@lowers("avg_pool2d")
def average_pool(c: Call, x: Value, *options: Any) -> Value:
    *lists, ceil, with_padding, override = options
    require(x.is_float, "it is of integers")
    w, x, outputs = pool_window(*lists), batched(x), c.shape[-2:]
    if not override and not (ceil and with_padding):
        return pool(POOL_MEAN_WITH_PADDING if with_padding else POOL_MEAN, x, w, outputs, ceil)
    sums = pool(POOL_MEAN_WITH_PADDING, x.float(), w, outputs, ceil) * product(w.size)
    return sums / divisors(x, w, outputs, with_padding, override)


@lowers("avg_pool2d_backward")
def average_pool_backward(c: Call, grad: Value, x: Value, *options: Any) -> Value:
    *lists, _, with_padding, override = options
    w, x, grad = pool_window(*lists), batched(x), batched(grad)
    shares = grad / divisors(x, w, grad.shape[2:], with_padding, override)
    ones = c.graph.full([x.shape[1], 1, *w.size], 1, F32)
    return convolve_back(shares, ones, w, fixed(x.shape[1]), x.shape[2:])
