# SPDX-License-Identifier: MIT
"""Histograms. PyTorch has no fake kernels for most, so these let it trace symbolic sizes."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.library import register_fake

from ..graph import Value
from .registry import Call, lowers, require

Range = Sequence[float] | None


def edges_of(x: Value, bins: int, ends: Range, **options: Any) -> Value:
    require(ends is None or len(ends) == 2, "a range has two numbers")
    low, high = ends or (None, None)
    return x.apply("histogram_edges", bins=bins, low=low, high=high, **options)


@lowers("_histogramdd_from_bin_tensors")
def count(c: Call, x: Value, edges: Sequence[Value], weights: Value | None, density: bool) -> Value:
    return x.apply("histogram", weights or 1, *edges, density=density)


@lowers("_histogramdd_bin_edges")
def all_edges(c: Call, x: Value, bins: Sequence[int], ends: Range, *_: Any) -> list[Value]:
    require(ends is None or len(ends) == 2 * len(bins), "a range has two numbers for each axis")
    return [
        edges_of(x.slice(-1, i, 1), n, ends and ends[2 * i : 2 * i + 2]) for i, n in enumerate(bins)
    ]


@lowers("_histogramdd_from_bin_cts")
def count_evenly(c: Call, x: Value, bins: Sequence[int], ends: Range, *options: Any) -> Value:
    return count(c, x, all_edges(c, x, bins, ends), *options)


@lowers("histogram.bins_tensor")
def histogram(c: Call, x: Value, edges: Value, weights: Value | None, density: bool) -> list[Value]:
    points = x.flatten().unsqueeze(1)
    return [count(c, points, [edges], weights and weights.flatten(), density), edges]


@lowers("histogram.bin_ct")
def even_histogram(c: Call, x: Value, bins: int, ends: Range, *options: Any) -> list[Value]:
    return histogram(c, x, edges_of(x, bins, ends), *options)


@lowers("histc")
def histc(c: Call, x: Value, bins: int, low: float, high: float) -> Value:
    points = x.widened().flatten().unsqueeze(1)
    edges = edges_of(points, bins, None if low == high else (low, high), margin=1)
    return points.apply("histogram", 1, edges, even=True)


def fake_histogram(x: Tensor, bins: Any = 100, **_: Any) -> tuple[Tensor, Tensor]:
    size = bins.numel() - 1 if isinstance(bins, Tensor) else bins
    return x.new_empty(size), x.new_empty(size + 1)


for name, fake in {
    "histogram.bins_tensor": fake_histogram,
    "histogram.bin_ct": fake_histogram,
    "_histogramdd_bin_edges": lambda x, bins, **_: [x.new_empty(n + 1) for n in bins],
    "_histogramdd_from_bin_cts": lambda x, bins, **_: x.new_empty(bins),
    "_histogramdd_from_bin_tensors": lambda x, bins, **_: x.new_empty(
        [edges.numel() - 1 for edges in bins]
    ),
}.items():
    register_fake(f"aten::{name}", fake)
