# SPDX-License-Identifier: MIT
"""Convolutions in one or two dimensions, and their gradients."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..graph import DTYPES, F32, Size, Value, fixed, product
from ..library import conv_options
from .registry import Call, lowers, require

Pair = tuple[int, int]
CHANNELS_LAST = (0, 2, 3, 1)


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
    taps = weights.reshape([groups, outputs, inputs, product(w.size)]).transpose(1, 3)
    taps = taps.apply("reverse", dimensions=[1])
    turned = taps.permute([0, 2, 1, 3]).reshape([groups * inputs, *w.size, outputs])
    turned = turned.unpermute(CHANNELS_LAST)
    inner = Window(w.size, (1, 1), (0, 0), w.dilation)
    # A window of one pixel need not see the zeros.
    early = w.size == (1, 1)
    y = (convolve(y, turned, inner, groups) if early else y).permute(CHANNELS_LAST)
    for axis in 0, 1:
        none = [0] * y.rank
        gaps = [*none[: 1 + axis], w.stride[axis] - 1, *none[2 + axis :]]
        amounts = {"edge_padding_low": none, "edge_padding_high": none, "interior_padding": gaps}
        y = y.apply("pad", y.graph.number(0, y.dtype), **amounts)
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
        results[2] = grad.apply("reduce_axes", axes=[0, 2, 3])
    return results
