# SPDX-License-Identifier: MIT
"""Ops whose results have sizes that depend on data."""

from collections.abc import Sequence
from typing import Any

import torch

from ..graph import Size, Value
from .registry import Call, lowers


@lowers("nonzero")
def nonzero(c: Call, x: Value) -> Value:
    padded, count = c.graph.nonzero(x)
    trimmed: Value = c.graph.trim(padded, count)
    return trimmed


def is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def mask_indices(c: Call, indices: Sequence[Value | None], count: Size = 1) -> list[Value | None]:
    """Replaces each mask by the coordinates of its true elements, one array for each axis.

    All must have as many as `count` and the other arrays, unless those are 1 and so broadcast.
    """
    lengths = [x.shape[-1] for x in indices if x is not None and x.rank and not is_mask(x)]
    length = next((n for n in (count, *lengths) if n != 1), None)
    arrays: list[Value | None] = []
    for index in indices:
        if index is None or not is_mask(index):
            arrays.append(index)
            continue
        places, found = c.graph.nonzero(index)
        if length is None:
            length = c.graph.trim(places, found).shape[0]
        else:
            message = "shape mismatch: a mask does not select as many elements as it must"
            c.graph.assert_(found.eq(length), message=message, results=0)
        places = places.slice(0, 0, length)
        arrays += [places.slice(1, axis, 1).flatten() for axis in range(index.rank)]
    return arrays


@lowers("masked_select")
def masked_select(c: Call, x: Value, mask: Value) -> Any:
    shape = mask.where(x, x).shape
    return c.graph.trim(*c.graph.compress(x.expand(shape), mask.expand(shape)))


def unique(c: Call, x: Value, axis: int | None, consecutive: bool, *wanted: bool) -> list[Value]:
    """`wanted` tells whether the inverse and the counts are. PyTorch gives empty ones if not."""
    x = x.flatten() if axis is None else x
    order = sorted(range(x.rank), key=lambda each: each != (axis or 0) % x.rank)
    padded, count, inverse, counts = c.graph.unique(x.permute(order), consecutive=consecutive)
    values = c.graph.trim(padded, count)
    extras = zip((inverse, counts.slice(0, 0, values.shape[0])), wanted, strict=False)
    return [
        values.unpermute(order),
        *(extra if want else extra.slice(0, 0, 0) for extra, want in extras),
    ]


lowers("_unique _unique2")(lambda c, x, _, *wanted: unique(c, x, None, False, *wanted))
lowers("unique_dim")(lambda c, x, axis, _, *wanted: unique(c, x, axis, False, True, True))


@lowers("unique_consecutive")
def unique_consecutive(c: Call, x: Value, inverse: bool, counts: bool, axis: int | None) -> Any:
    return unique(c, x, axis, True, inverse or axis is not None, counts or axis is not None)
