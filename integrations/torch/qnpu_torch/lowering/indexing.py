# SPDX-License-Identifier: MIT
"""Ops that read or write by indices. An index out of range fails the job."""

from collections.abc import Sequence
from typing import Any

import torch

from ..graph import F32, I32, Operand, Size, Value, product
from .registry import Call, lowers, require


def select_rows(x: Value, axis: int, indices: Value) -> Value:
    """`indices` is a vector."""
    if axis % x.rank == x.rank - 1 and x.rank > 1:
        return x.graph.op("take", x, indices.expand(x.resized(axis, indices.shape[0])))
    return x.graph.op("gather", x.transpose(0, axis), indices).transpose(0, axis)


def at_least_1d(x: Value) -> Value:
    return x if x.rank else x.flatten()


lowers("embedding")(lambda c, table, indices, *_: c.graph.op("gather", table, indices.flatten()))
lowers("index_select")(lambda c, x, axis, at: select_rows(at_least_1d(x), axis, at.flatten()))


@lowers("gather")
def gather(c: Call, x: Value, axis: int, indices: Value, *_: Any) -> Value:
    x, indices = at_least_1d(x), at_least_1d(indices)
    for other in range(x.rank):
        if other != axis % x.rank:
            x = x.slice(other, 0, indices.shape[other])
    taken = c.graph.op("take", x.transpose(axis, -1), indices.transpose(axis, -1))
    return taken.transpose(axis, -1)


def row_numbers(indices: Sequence[Value], sizes: Sequence[Size], wrap: bool) -> Value:
    """In row-major order; -1 where any index is out of range."""
    total = valid = None
    for index, size in zip(indices, sizes, strict=True):
        index = index.to(I32)
        index = (index < 0).where(index + size, index) if wrap else index
        inside = (index >= 0) & (index < size)
        total = index if total is None else total * size + index
        valid = inside if valid is None else valid & inside
    assert total is not None and valid is not None
    return total if len(indices) == 1 else valid.where(total, -1)


class Selection:
    """Advanced indexing, as rows of a matrix."""

    def __init__(self, c: Call, x: Value, indices: Sequence[Value | None]) -> None:
        kinds = {fake.dtype for fake in c.fakes[1] if fake is not None}
        require(not kinds & {torch.bool, torch.uint8}, "a mask as an index gives any size")
        chosen = [axis for axis, index in enumerate(indices) if index is not None]
        others = [axis for axis in range(x.rank) if axis not in chosen]
        sizes, self.rest = ([x.shape[axis] for axis in axes] for axes in (chosen, others))
        self.order = chosen + others
        self.whole = sizes + self.rest
        self.matrix = x.permute(self.order).reshape([product(sizes), product(self.rest)])
        self.rows = row_numbers([index for index in indices if index is not None], sizes, True)
        # Indexed axes that are next to each other stay in their place, and others come first.
        self.ahead = chosen[0] if chosen[-1] - chosen[0] == len(chosen) - 1 else 0
        self.blocks = [product(self.rest[: self.ahead]), product(self.rest[self.ahead :])]


@lowers("index.Tensor _unsafe_index.Tensor")
def index(c: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    s = Selection(c, x, indices)
    rows = c.graph.op("gather", s.matrix, s.rows.flatten())
    return rows.reshape([rows.shape[0], *s.blocks]).transpose(0, 1)


def put_rows(matrix: Value, numbers: Value, rows: Value, add: bool) -> Value:
    """Sums of narrow floats are rounded once."""
    if add and matrix.is_float:
        matrix = matrix.to(F32)
    batch = [x.unsqueeze(0) for x in (matrix, numbers.flatten(), rows)]
    return matrix.graph.op("put", *batch, int(add)).reshape(matrix.shape)


@lowers("index_put _unsafe_index_put")
def index_put(c: Call, x: Value, indices: Sequence[Value | None], new: Value, add: bool) -> Value:
    mask = indices[0]
    if len(indices) == 1 and mask and c.fakes[1][0].dtype == torch.bool and product(new.shape) == 1:
        new, mask = new.reshape([]), mask.reshape([*mask.shape, *[1] * (x.rank - mask.rank)])
        return mask.where(x + new if add else new, x).to(c.dtype)
    s = Selection(c, x, indices)
    shape = [*s.rest[: s.ahead], *s.rows.shape, *s.rest[s.ahead :]]
    new = new.reshape(new.shape[max(new.rank - len(shape), 0) :]).expand(shape)
    count = product(s.rows.shape)
    new = new.reshape([s.blocks[0], count, s.blocks[1]]).transpose(0, 1)
    result = put_rows(s.matrix, s.rows, new.reshape([count, product(s.rest)]), add)
    return result.reshape(s.whole).unpermute(s.order).to(c.dtype)


def scatter(x: Value, axis: int, indices: Value, new: Operand, add: bool) -> Value:
    g = x.graph
    x, indices = at_least_1d(x), at_least_1d(indices)
    if 0 in indices.shape:
        return x
    new = at_least_1d(new) if isinstance(new, Value) else g.full(indices.shape, new, x.dtype)
    places = []
    for other, size in enumerate(indices.shape):
        new = new.slice(other, 0, size)
        places.append(g.arange(size).reshape([size, *[1] * (x.rank - 1 - other)]))
    places[axis] = indices
    numbers = row_numbers(places, x.shape, False).expand(indices.shape)
    column = put_rows(x.flatten().unsqueeze(1), numbers, new.flatten().unsqueeze(1), add)
    return column.reshape(x.shape)


@lowers("scatter.value")
def scatter_number(c: Call, x: Value, axis: int, indices: Value, number: Operand) -> Value:
    number = bool(number) if c.dtype == torch.bool else number
    return scatter(x, axis, indices, number, False)


lowers("scatter.src")(lambda c, x, axis, at, new: scatter(x, axis, at, new, False))
lowers("scatter_add")(lambda c, x, axis, at, new: scatter(x, axis, at, new, True).to(c.dtype))


@lowers("scatter_reduce.two")
def scatter_reduce(
    c: Call, x: Value, axis: int, indices: Value, new: Value, op: str, with_own: bool
) -> Value:
    require(op == "sum" or (op == "mean" and x.is_float), f"it reduces by {op}")
    total = scatter(
        x if with_own else scatter(x, axis, indices, 0, False), axis, indices, new, True
    )
    if op == "sum":
        return total.to(c.dtype)
    counts = scatter(c.graph.full(x.shape, with_own, F32), axis, indices, 1, True)
    return total / counts.binary("max", 1)


@lowers("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    c: Call,
    table: Value,
    indices: Value,
    offsets: Value,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    with_last: bool,
    padding: int,
) -> list[Value | None]:
    require(padding < 0, "it has a padding index")
    weights = weights or table.beside(1)
    bags = c.graph.op("embedding_bag", mode, table, indices, offsets, weights)
    return [bags.slice(0, 0, c.shape[0]), None, None, None]
