# SPDX-License-Identifier: MIT
"""Views, and ops that join, cut or repeat tensors."""

from collections.abc import Sequence
from typing import Any

from torch._prims_common import is_non_overlapping_and_dense_or_false

from ..graph import LARGEST_NUMBER, Graph, Operand, Size, Value, dims, fixed
from ..status import UnsupportedError
from .registry import Call, lowers, memory_order, require


@lowers("""
    view _unsafe_view reshape unsqueeze squeeze squeeze.dim squeeze.dims alias detach clone
    lift_fresh_copy prims::squeeze prims::collapse_view prims::split_dim prims::view_of
""")
def reshape(c: Call, x: Value, *_: Any) -> Value:
    return x


lowers("permute prims::transpose")(lambda c, x, order: x.permute(order))
lowers("expand")(lambda c, x, *_: x.expand(c.shape))


@lowers("prims::broadcast_in_dim")
def broadcast_in_dim(c: Call, x: Value, shape: Sequence[Size], axes: list[int]) -> Value:
    spread = [x.shape[axes.index(axis)] if axis in axes else 1 for axis in range(len(shape))]
    return x.reshape(spread).expand(c.shape)


def from_start(g: Graph, index: Size, size: Size) -> Size:
    """A negative index counts from the end."""
    return index + size * clamped(g, -index, 1)


def clamped(g: Graph, index: Size, size: Size) -> Size:
    return g.dim("min", g.dim("max", index, 0), size)


@lowers("slice.Tensor")
def cut(c: Call, x: Value, axis: int, start: Size | None, end: Any, step: Size) -> Value:
    g, size = c.graph, x.shape[axis]
    first = 0 if start is None else g.dim("max", from_start(g, start, size), 0)
    try:
        count = c.shape[axis]
    except UnsupportedError:
        # If the sign of an end depends on data, PyTorch gives the count a new symbol.
        is_open = end is None or (isinstance(end, int) and end >= LARGEST_NUMBER)
        last = size if is_open else clamped(g, from_start(g, end, size), size)
        first = g.dim("min", first, last)
        count = g.dim("min", (last - first + step - 1) // step, size)
    return x.slice(axis, first, count, fixed(step))


@lowers("select.int")
def select(c: Call, x: Value, axis: int, index: Size) -> Value:
    return x.slice(axis, from_start(c.graph, index, x.shape[axis]), 1)


@lowers("split_with_sizes")
def split(c: Call, x: Value, sizes: Sequence[Size], axis: int) -> list[Value]:
    parts: list[Value] = []
    start: Size = 0
    for size in sizes:
        parts.append(x.slice(axis, start, size))
        start += size
    return parts


@lowers("as_strided")
def as_strided(c: Call, x: Value, shape: list[Size], strides: list[Size], offset: Any) -> Value:
    fake = c.fakes[0]
    require(is_non_overlapping_and_dense_or_false(fake), "its operand has gaps in memory")
    start = 0 if offset is None else offset - c.size_of(fake.storage_offset())
    return c.graph.op("view", x.permute(memory_order(fake)), start, *dims(shape), dims(strides)[1])


@lowers("cat")
def concatenate(c: Call, parts: Sequence[Value], axis: int) -> Value:
    return c.graph.concat([part.to(c.dtype) for part in parts if 0 not in part.shape], axis)


def edges(x: Value, amounts: Sequence[Size]) -> dict[str, list[Size]]:
    """PyTorch gives pairs of amounts, from the last axis."""
    pairs = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    return {"edge_padding_low": pairs[-2::-2], "edge_padding_high": pairs[::-2]}


@lowers("constant_pad_nd")
def pad(c: Call, x: Value, amounts: Sequence[Size], number: Operand) -> Value:
    return x.apply("pad", c.graph.number(number, x.dtype), **edges(x, amounts))


def add_extension(name: str, mode: str) -> None:
    lowers(name)(lambda c, x, amounts: x.apply("extend", mode=mode, **edges(x, amounts)))
    lowers(f"{name}_backward")(
        lambda c, grad, x, amounts: grad.apply("extend_gradient", mode=mode, **edges(x, amounts))
    )


for rank in 1, 2, 3:
    add_extension(f"reflection_pad{rank}d", "reflect")
    add_extension(f"replication_pad{rank}d", "replicate")


@lowers("repeat")
def repeat(c: Call, x: Value, counts: Sequence[Size]) -> Value:
    return x.reshape([1] * (len(counts) - x.rank) + list(x.shape)).apply("tile", repeats=counts)


@lowers("flip prims::rev")
def flip(c: Call, x: Value, axes: Sequence[int]) -> Value:
    return x.apply("reverse", dimensions=[axis % x.rank for axis in axes]) if x.rank else x


@lowers("slice_scatter")
def slice_scatter(
    c: Call, x: Value, part: Value, axis: int, start: Size | None, end: Any, step: Size
) -> Value:
    g, size = c.graph, x.shape[axis]
    first = 0 if start is None else clamped(g, from_start(g, start, size), size)
    return x.apply("update_slice", part, axis=axis, start=first, step=fixed(step))
