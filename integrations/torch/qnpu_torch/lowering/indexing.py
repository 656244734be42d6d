# SPDX-License-Identifier: MIT
"""Ops that read or write by indices. An index out of range fails the job."""

from collections.abc import Sequence
from typing import Any

from ..graph import Operand, Size, Value, product
from .elementwise import scaled
from .masks import is_mask, mask_indices
from .registry import Call, lowers

MODES = {"sum": "add", "prod": "mul", "multiply": "mul", "amin": "min", "amax": "max"}


def at_least_1d(x: Value) -> Value:
    return x if x.rank else x.flatten()


def combining(op: str, include_self: bool = True) -> dict[str, Any]:
    return {"mode": MODES.get(op, op), "include_self": include_self}


@lowers("index_select")
def index_select(c: Call, x: Value, axis: int, indices: Value) -> Value:
    x = at_least_1d(x)
    return x.apply("index", indices.flatten(), axes=[axis % x.rank])


@lowers("gather")
def gather(c: Call, x: Value, axis: int, indices: Value, *_: Any) -> Value:
    return at_least_1d(x).apply("gather_elements", at_least_1d(indices), axis=axis)


def arrays(
    c: Call, indices: Sequence[Value | None], count: Size = 1
) -> tuple[list[Value], dict[str, Any]]:
    given = {axis: i for axis, i in enumerate(mask_indices(c, indices, count)) if i is not None}
    return list(given.values()), {"axes": list(given), "bounds": "wrap"}


@lowers("index.Tensor _unsafe_index.Tensor")
def index(c: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    given, where = arrays(c, indices)
    return x.apply("index", *given, **where)


def without_leading_ones(x: Value) -> Value:
    return x.reshape(x.shape[next((i for i, n in enumerate(x.shape) if n != 1), x.rank) :])


@lowers("index_put _unsafe_index_put")
def index_put(c: Call, x: Value, indices: Sequence[Value | None], new: Value, add: bool) -> Value:
    new = without_leading_ones(new)
    masks = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    count: Size = 1
    if len(masks) == 1 and is_mask(masks[0][1]):
        axis, mask = masks[0]
        rest = x.rank - axis - mask.rank
        if new.rank <= rest:
            return mask.reshape([*mask.shape, *[1] * rest]).where(x + new if add else new, x)
        count = new.shape[-1 - rest]
    given, where = arrays(c, indices, count)
    return x.apply("index_put", new, *given, **where, mode="add" if add else "replace")


@lowers("index_reduce")
def index_reduce(
    c: Call, x: Value, axis: int, indices: Value, new: Value, op: str, include_self: bool
) -> Value:
    x, how = at_least_1d(x), combining(op, include_self)
    return x.apply("index_put", new, indices.flatten(), axes=[axis % x.rank], **how)


lowers("index_copy")(lambda c, x, axis, at, new: index_reduce(c, x, axis, at, new, "replace", True))


@lowers("index_add")
def index_add(c: Call, x: Value, axis: int, indices: Value, new: Value, alpha: Operand) -> Value:
    return index_reduce(c, x, axis, indices, scaled(c, new, alpha).to(x.dtype), "add", True)


@lowers("max_unpool2d max_unpool3d")
def max_unpool(c: Call, x: Value, indices: Value, sizes: Sequence[Size], *_: Any) -> Value:
    """An index is a position in its own channel, and must not reach another."""
    channels = x.shape[: -len(sizes)]
    lines = [*channels, product(x.shape[-len(sizes) :])]
    zeros = c.graph.full([*channels, product(sizes)], 0, x.dtype)
    return scatter(c, zeros, -1, indices.reshape(lines), x.reshape(lines))


lowers("take")(lambda c, x, at: x.flatten().apply("index", at, axes=[0], bounds="wrap"))


@lowers("put")
def put(c: Call, x: Value, indices: Value, new: Value, add: bool) -> Value:
    where = {"axes": [0], "bounds": "wrap", "mode": "add" if add else "replace"}
    return x.flatten().apply("index_put", new.flatten(), indices.flatten(), **where)


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two")
def scatter(
    c: Call, x: Value, axis: int, indices: Value, new: Operand, op: str = "replace", *own: bool
) -> Value:
    if 0 in indices.shape:
        return x
    operands = at_least_1d(indices), c.graph.number(new, x.dtype)
    return at_least_1d(x).apply("scatter_elements", *operands, axis=axis, **combining(op, *own))


lowers("scatter_add")(lambda c, x, axis, indices, new: scatter(c, x, axis, indices, new, "add"))
lowers("masked_scatter")(lambda c, x, mask, source: x.apply("masked_scatter", mask, source))


@lowers("masked_scatter_backward")
def masked_scatter_backward(c: Call, grad: Value, mask: Value, shape: Sequence[Size]) -> Value:
    return c.graph.compress(grad, mask, size=product(shape))[0]  # type: ignore[no-any-return]


def sampling(mode: int, padding: int, align_corners: bool) -> dict[str, Any]:
    return {
        "mode": ("linear", "nearest", "cubic")[mode],
        "padding": ("zeros", "border", "reflection")[padding],
        "align_corners": align_corners,
    }


@lowers("grid_sampler_2d grid_sampler_3d")
def grid_sample(c: Call, x: Value, grid: Value, *options: Any) -> Value:
    return x.apply("grid_sample", grid, **sampling(*options))


@lowers("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(c: Call, grad: Value, x: Value, grid: Value, *options: Any) -> Any:
    return c.graph.grid_sample_gradient(x, grid, grad, **sampling(*options[:3]))
