# SPDX-License-Identifier: MIT
"""How each op of ATen is built from those of libaccel."""

from . import (
    convolutions,
    creation,
    elementwise,
    embeddings,
    functions,
    indexing,
    products,
    random,
    reductions,
    shapes,
    sorting,
    windows,
)
from .registry import LOWERINGS, Call, memory_order

__all__ = [
    "LOWERINGS",
    "Call",
    "convolutions",
    "creation",
    "elementwise",
    "embeddings",
    "functions",
    "indexing",
    "memory_order",
    "products",
    "random",
    "reductions",
    "shapes",
    "sorting",
    "windows",
]
