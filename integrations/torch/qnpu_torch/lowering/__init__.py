# SPDX-License-Identifier: MIT
"""How each op of ATen is built from those of libaccel."""

from . import (
    convolutions,
    creation,
    ctc,
    elementwise,
    embeddings,
    functions,
    histograms,
    indexing,
    masks,
    norms,
    pooling,
    products,
    random,
    reductions,
    resizing,
    segments,
    shapes,
    sorting,
)
from .registry import LOWERINGS, Call, memory_order

__all__ = [
    "LOWERINGS",
    "Call",
    "convolutions",
    "creation",
    "ctc",
    "elementwise",
    "embeddings",
    "functions",
    "histograms",
    "indexing",
    "masks",
    "memory_order",
    "norms",
    "pooling",
    "products",
    "random",
    "reductions",
    "resizing",
    "segments",
    "shapes",
    "sorting",
]
