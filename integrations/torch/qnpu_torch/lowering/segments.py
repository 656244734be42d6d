# SPDX-License-Identifier: MIT
"""segment_reduce() and its gradient."""

from typing import Any

from ..graph import Value
from .registry import Call, lowers, require

REDUCTIONS = {"prod": "product", "amin": "min", "amax": "max"}


def segmented(
    op: str,
    x: Value,
    name: str,
    lengths: Value | None,
    offsets: Value | None,
    axis: int,
    *others: Value,
    **options: Any,
) -> Value:
    given = offsets or lengths
    require(given and given.rank - 1 == axis % x.rank, "its axis is not the last of its segments")
    kind = "offsets" if offsets else "lengths"
    return x.apply(op, given, *others, reduction=REDUCTIONS.get(name, name), given=kind, **options)


@lowers("segment_reduce")
def segment_reduce(c: Call, x: Value, name: str, *arguments: Any) -> Value:
    lengths, _, offsets, axis, unsafe, initial = arguments
    options = {"initial": initial, "complete": not unsafe and not offsets}
    return segmented("segment_reduce", x, name, lengths, offsets, axis, **options)


@lowers("_segment_reduce_backward")
def segment_gradient(c: Call, grad: Value, _: Value, x: Value, name: str, *arguments: Any) -> Value:
    lengths, offsets, axis, initial = arguments
    op = "segment_reduce_gradient"
    return segmented(op, x, name, lengths, offsets, axis, grad, initial=initial)
