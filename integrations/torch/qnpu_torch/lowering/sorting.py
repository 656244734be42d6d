# SPDX-License-Identifier: MIT
"""Ops that put elements in order, or that search an order."""

from typing import Any

import torch

from ..graph import Operand, Size, Value
from .indexing import at_least_1d
from .registry import Call, lowers, require


@lowers("topk")
def top_k(c: Call, x: Value, k: Size | None, axis: int, descending: bool, *_: Any) -> Any:
    return c.graph.sort(at_least_1d(x), dimension=axis, descending=descending, count=k, results=2)


lowers("sort")(lambda c, x, axis, descending: top_k(c, x, None, axis, descending))
lowers("sort.stable")(lambda c, x, _, axis, descending: top_k(c, x, None, axis, descending))


@lowers("kthvalue")
def kth_value(c: Call, x: Value, k: Size, axis: int, _: bool) -> list[Value]:
    return [each.slice(axis, k - 1, 1) for each in top_k(c, x, k, axis, False)]


def add_median(name: str, skip_nan: bool) -> None:
    lowers(name)(lambda c, x: c.graph.median(x.flatten(), skip_nan=skip_nan)[0])
    lowers(f"{name}.dim")(
        lambda c, x, axis, _: c.graph.median(at_least_1d(x), axis=axis, skip_nan=skip_nan)
    )


add_median("median", False)
add_median("nanmedian", True)


def search(c: Call, ordered: Value, values: Operand, right: bool) -> Value:
    dtype = torch.result_type(*(1 if isinstance(x, torch.SymInt) else x for x in c.fakes[:2]))
    return ordered.to(dtype).apply("searchsorted", c.graph.number(values, dtype), right=right)


@lowers("searchsorted.Tensor searchsorted.Scalar")
def search_sorted(
    c: Call, x: Value, values: Operand, _: bool, right: bool, side: str | None, order: Value | None
) -> Value:
    return search(c, x.apply("take", order) if order else x, values, right or side == "right")


lowers("bucketize.Tensor bucketize.Scalar")(lambda c, x, ends, _, right: search(c, ends, x, right))


@lowers("randperm randperm.generator")
def random_permutation(c: Call, count: Size, *options: Any) -> Value:
    require(not isinstance(options[0], torch.Generator), "it has a generator of its own")
    return c.random_key().apply("random_permutation", count=count)
