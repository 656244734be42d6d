# SPDX-License-Identifier: MIT
"""Embeddings and bags of them."""

from typing import Any

from ..graph import Size, Value
from .registry import Call, lowers, require

BAG_MODES = "sum", "mean", "max"

lowers("embedding")(lambda c, table, indices, *_: table.apply("index", indices, axes=[0]))


@lowers("embedding_renorm")
def renorm(c: Call, table: Value, indices: Value, max_norm: float, p: float) -> Value:
    return table.apply("embedding_renorm", indices, max_norm=max_norm, p=p)


@lowers("embedding_dense_backward")
def embedding_backward(
    c: Call, grad: Value, indices: Value, rows: Size, padding: int, by_frequency: bool
) -> Value:
    options = {"rows": rows, "padding": max(padding, -1), "by_frequency": by_frequency}
    return grad.apply("embedding_gradient", indices, **options)


def bag_options(mode: int, padding: int) -> dict[str, Any]:
    return {"mode": BAG_MODES[mode], "padding": max(padding, -1)}


@lowers("_embedding_bag")
def bags(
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
) -> Any:
    options = bag_options(mode, padding)
    return c.graph.embedding_bags(table, indices, offsets, weights, count=c.shape[0], **options)


lowers("_embedding_bag_forward_only")(lambda *arguments: [bags(*arguments)[0], None, None, None])


@lowers("_embedding_bag_backward")
def bags_backward(
    c: Call,
    grad: Value,
    indices: Value,
    offsets: Value,
    bag_of_entry: Value,
    sizes: Value,
    largest: Value,
    rows: Size,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    padding: int,
) -> Value:
    require(not sparse, "its result is sparse")
    options = {"rows": rows, "by_frequency": by_frequency, **bag_options(mode, padding)}
    last = largest if options["mode"] == "max" else weights
    return grad.apply("embedding_bags_gradient", indices, offsets, last, **options)


@lowers("_embedding_bag_per_sample_weights_backward")
def bag_weights_backward(
    c: Call, grad: Value, table: Value, indices: Value, offsets: Value, _: Value, *options: int
) -> Value:
    operands = indices, offsets, table
    return grad.apply("embedding_bags_weights_gradient", *operands, **bag_options(*options))
