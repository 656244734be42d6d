# SPDX-License-Identifier: MIT
"""The table of lowerings, and the Call that each receives.

A lowering takes a Call and then every argument of the op's schema, in order. Its result is cast
and reshaped to what the op promises. It returns None for a result that it cannot make.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ..graph import Graph, Operand, Size, Value, for_arithmetic
from ..status import UnsupportedError

LOWERINGS: dict[Any, Callable[..., Any]] = {}

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Call:
    graph: Graph
    # PyTorch's fake tensors for the first result, and for the arguments.
    result: Any
    fakes: Sequence[Any]
    size_of: Callable[[Any], Size]
    random_key: Callable[[], Value]

    @property
    def dtype(self) -> Any:
        return self.result.dtype

    @property
    def shape(self) -> list[Size]:
        return [self.size_of(size) for size in self.result.shape]

    def operand(self, x: Operand, dtype: Any = None) -> Value:
        """Ready for arithmetic whose result is of `dtype`, or of the op's type."""
        dtype = dtype or self.dtype
        if isinstance(x, Value) and x.dtype == dtype and dtype.itemsize > 1:
            return x
        return self.graph.number(x, for_arithmetic(dtype))


def lowers(names: str) -> Callable[[Function], Function]:
    """Each name is NAME or NAME.OVERLOAD of aten, or has another namespace and :: before that."""

    def register(function: Function) -> Function:
        for name in names.split():
            space, _, name = name.rpartition("::")
            packet, _, overload = name.partition(".")
            ops = getattr(getattr(torch.ops, space or "aten"), packet)
            LOWERINGS[getattr(ops, overload or "default")] = function
        return function

    return register


def maps(op: str, names: str = "", attributes: str = "", **fixed: Any) -> None:
    """Lowers ops of aten, by default the one of the same name, to an elementwise op.

    Their last arguments become the named attributes, and the others its operands.
    """
    keys = attributes.split()

    def lower(c: Call, *args: Any) -> Any:
        count = len(args) - len(keys)
        given = dict(zip(keys, args[count:], strict=True))
        return c.graph.apply(op, *map(c.operand, args[:count]), **given, **fixed)

    lowers(names or op)(lower)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise UnsupportedError(otherwise)


def memory_order(fake: Any) -> tuple[int, ...]:
    """A tensor's axes, from the outermost in memory. It adds no guard on a symbolic size."""
    if not isinstance(fake, torch.Tensor) or fake.layout != torch.strided:
        return ()
    sizes, strides = (
        [n.node.hint if isinstance(n, torch.SymInt) else n for n in numbers]
        for numbers in (fake.shape, fake.stride())
    )
    order = list(range(fake.dim()))
    if None in sizes + strides or 0 in strides:
        return tuple(order)
    # An axis of one element stays where it is.
    long = [axis for axis in order if sizes[axis] != 1]
    for place, axis in zip(long, sorted(long, key=lambda axis: -strides[axis]), strict=True):
        order[place] = axis
    return tuple(order)
