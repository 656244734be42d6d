# SPDX-License-Identifier: MIT
"""Convolutions and their gradients.

A transposed convolution is lowered as the input gradient of an ordinary one.
"""

from collections.abc import Sequence
from typing import Any

from ..graph import Size, Value, fixed, for_arithmetic
from .registry import Call, lowers


def attributes(x: Value, lists: Sequence[Sequence[Size]], groups: Size) -> dict[str, Any]:
    # A list of one number is for every axis.
    stride, padding, dilation = ([*each] * ((x.rank - 2) // len(each)) for each in lists)
    return {
        "window_strides": [fixed(step) for step in stride],
        "padding": [amount for amount in padding for _ in range(2)],
        "rhs_dilation": [fixed(step) for step in dilation],
        "feature_group_count": fixed(groups),
        "dtype": for_arithmetic(x.dtype),
    }


@lowers("convolution")
def convolution(c: Call, x: Value, weights: Value, bias: Value | None, *options: Any) -> Value:
    *lists, transposed, _, groups = options
    given = attributes(x, lists, groups)
    if transposed:
        y = x.apply("convolution_input_gradient", weights, size=c.shape[2:], **given)
    else:
        y = x.apply("convolution", weights, **given)
    return y + bias.reshape([*bias.shape, *[1] * (y.rank - 2)]) if bias else y


@lowers("convolution_backward")
def convolution_backward(
    c: Call, grad: Value, x: Value, weights: Value, bias_shape: Any, *options: Any
) -> list[Value | None]:
    *lists, transposed, _, groups, wanted = options
    given = attributes(x, lists, groups)
    results: list[Value | None] = [None] * 3
    if wanted[0]:
        op = "convolution" if transposed else "convolution_input_gradient"
        results[0] = grad.apply(op, weights, size=x.shape[2:], **given)
    if wanted[1]:
        narrow, wide = (x, grad) if transposed else (grad, x)
        size = weights.shape[2:]
        results[1] = narrow.apply("convolution_weight_gradient", wide, size=size, **given)
    if wanted[2]:
        results[2] = grad.widened().apply(
            "reduce_axes", axes=[0, *range(2, x.rank)], reduction="sum"
        )
    return results
