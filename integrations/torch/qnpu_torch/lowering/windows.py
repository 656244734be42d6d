# SPDX-License-Identifier: MIT
"""Convolutions and pooling, in one or two dimensions, and their gradients."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..graph import DTYPES, F32, Size, Value, fixed, product
from ..library import conv_options, pool_options
from .reductions import sum_columns
from .registry import Call, lowers, require
from .shapes import flip, spread

Pair = tuple[int, int]
CHANNELS_LAST = (0, 2, 3, 1)
POOL_MAX, POOL_MEAN, POOL_MEAN_WITH_PADDING = range(3)


@dataclass(frozen=True)
class Window:
    size: Pair
    stride: Pair
    padding: Pair
    dilation: Pair = (1, 1)

    def reach(self, axis: int) -> int:
        return self.dilation[axis] * (self.size[axis] - 1) + 1

    def padding_after(self, axis: int, inputs: Size, outputs: Size) -> Size:
        """Only what the last window needs, which may be negative."""
        return (outputs - 1) * self.stride[axis] + self.reach(axis) - inputs - self.padding[axis]

    def taps(
        self, x: Value, outputs: Sequence[Size], filler: float
    ) -> Iterator[tuple[Pair, Value]]:
        """For each place in the window, what it sees of images [N, H, W, C]."""
        for axis in 0, 1:
            after = self.padding_after(axis, x.shape[1 + axis], outputs[axis])
            x = x.pad(1 + axis, self.padding[axis], after, filler)
        for place in itertools.product(range(self.size[0]), range(self.size[1])):
            seen = x
            for axis in 0, 1:
                start = place[axis] * self.dilation[axis]
                seen = seen.slice(1 + axis, start, outputs[axis], self.stride[axis])
            yield place, seen


def pair(numbers: Sequence[Size]) -> Pair:
    return fixed(numbers[0]), fixed(numbers[-1])


def as_images(x: Value) -> Value:
    """A convolution in one dimension is one over images with one row."""
    require(x.rank < 5, "it is in three dimensions")
    return x.unsqueeze(2) if x.rank == 3 else x


def conv_window(weights: Value, *lists: Sequence[Size]) -> Window:
    stride, padding, dilation = map(pair, lists)
    if weights.rank == 3:
        return Window(
            (1, fixed(weights.shape[2])), (1, stride[1]), (0, padding[1]), (1, dilation[1])
        )
    return Window(pair(weights.shape[2:]), stride, padding, dilation)


def convolve(x: Value, weights: Value, w: Window, groups: int) -> Value:
    options = conv_options(w.stride, w.dilation, groups, w.padding, w.padding)
    return x.graph.op("conv2d", x, weights, options, DTYPES[F32])


def convolve_back(y: Value, weights: Value, w: Window, groups: int, size: Sequence[Size]) -> Value:
    """The transpose of convolve(), to images of that size."""
    outputs, inputs = weights.shape[0] // groups, weights.shape[1]
    taps = flip(weights.reshape([groups, outputs, inputs, product(w.size)]).transpose(1, 3), [1])
    turned = taps.permute([0, 2, 1, 3]).reshape([groups * inputs, *w.size, outputs])
    turned = turned.unpermute(CHANNELS_LAST)
    inner = Window(w.size, (1, 1), (0, 0), w.dilation)
    # A window of one pixel need not see the zeros.
    early = w.size == (1, 1)
    y = (convolve(y, turned, inner, groups) if early else y).permute(CHANNELS_LAST)
    for axis in 0, 1:
        y = spread(y, 1 + axis, w.stride[axis])
        before = w.reach(axis) - 1 - w.padding[axis]
        y = y.pad(1 + axis, before, size[axis] + w.padding[axis] - y.shape[1 + axis])
    y = y.unpermute(CHANNELS_LAST)
    return y if early else convolve(y, turned, inner, groups)


def weight_gradient(x: Value, y: Value, w: Window, groups: int) -> Value:
    """The weights' gradient, for the input `x` and the output gradient `y`."""
    batch, outputs, *size = y.shape
    pixels, inputs = batch * product(size), x.shape[1] // groups
    taps = [
        seen.reshape([batch, *size, groups, inputs])
        for _, seen in w.taps(x.permute(CHANNELS_LAST), size, 0)
    ]
    patches = x.graph.concat(taps, -1).reshape([pixels, groups, len(taps) * inputs])
    slopes = y.permute(CHANNELS_LAST).reshape([pixels, groups, outputs // groups])
    sums = slopes.permute([1, 2, 0]) @ patches.transpose(0, 1)
    return sums.reshape([outputs, *w.size, inputs]).unpermute(CHANNELS_LAST)


@lowers("convolution")
def convolution(c: Call, x: Value, weights: Value, bias: Value | None, *options: Any) -> Value:
    *lists, transposed, _, groups = options
    require(x.is_float, "it is of integers")
    window = conv_window(weights, *lists)
    size = [1, *c.shape[2:]][-2:]
    x, weights = as_images(x), as_images(weights)
    if transposed:
        y = convolve_back(x, weights, window, fixed(groups), size)
    else:
        y = convolve(x, weights, window, fixed(groups))
    return y + bias.reshape([*bias.shape, 1, 1]) if bias else y


@lowers("convolution_backward")
def convolution_backward(
    c: Call, grad: Value, x: Value, weights: Value, bias_shape: Any, *options: Any
) -> list[Value | None]:
    *lists, transposed, _, groups, wanted = options
    window, groups = conv_window(weights, *lists), fixed(groups)
    grad, x, weights = map(as_images, (grad, x, weights))
    results: list[Value | None] = [None] * 3
    if wanted[0] and transposed:
        wider = convolve(grad, weights, window, groups)
        results[0] = wider.slice(2, 0, x.shape[2]).slice(3, 0, x.shape[3])
    elif wanted[0]:
        results[0] = convolve_back(grad, weights, window, groups, x.shape[2:])
    if wanted[1]:
        results[1] = weight_gradient(*((grad, x) if transposed else (x, grad)), window, groups)
    if wanted[2]:
        results[2] = sum_columns(grad, [0, 2, 3])
    return results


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
