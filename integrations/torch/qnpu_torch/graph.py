# SPDX-License-Identifier: MIT
"""A graph of libaccel, with sizes and values that take Python's operators."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import torch

from .library import NULL, fetch, lib, load, text_of
from .status import UnsupportedError

F32, I32 = torch.float32, torch.int32
DTYPES: dict[Any, int] = {
    F32: lib.F32,
    torch.bfloat16: lib.BF16,
    torch.float16: lib.F16,
    torch.float8_e4m3fn: lib.E4M3,
    torch.float8_e5m2: lib.E5M2,
    torch.int8: lib.I8,
    torch.bool: lib.U8,
    torch.uint8: lib.U8,
    torch.int16: lib.I16,
    I32: lib.I32,
    torch.int64: lib.I64,
}
DTYPES_BY_CODE = {code: dtype for dtype, code in DTYPES.items()}

LARGEST_NUMBER = 2**62


def code_of(dtype: Any) -> int:
    if dtype not in DTYPES:
        raise UnsupportedError(f"the device has no {dtype}")
    return DTYPES[dtype]


@dataclass(frozen=True)
class Dim:
    """A size that is known only at launch. Those that are equal as polynomials compare equal."""

    graph: Graph
    code: int

    def __add__(self, other: Size) -> Size:
        return self.graph.dim("add", self, other)

    def __sub__(self, other: Size) -> Size:
        return self.graph.dim("sub", self, other)

    def __rsub__(self, other: Size) -> Size:
        return self.graph.dim("sub", other, self)

    def __mul__(self, other: Size) -> Size:
        return self.graph.dim("mul", self, other)

    def __floordiv__(self, other: Size) -> Size:
        return self.graph.dim("div", self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return self.graph.dim("div", other, self)

    def __neg__(self) -> Size:
        return 0 - self

    __radd__ = __add__
    __rmul__ = __mul__


Size: TypeAlias = int | Dim


def raw(size: Size) -> int:
    return size.code if isinstance(size, Dim) else size


def dims(sizes: Sequence[Size]) -> tuple[int, Any]:
    if len(sizes) > lib.MAX_RANK:
        raise UnsupportedError(f"a tensor has at most {lib.MAX_RANK} axes")
    return len(sizes), [raw(size) for size in sizes]


def fixed(size: Size) -> int:
    """If this raises, the graph is compiled for each size instead."""
    if isinstance(size, Dim):
        raise UnsupportedError("a size must be fixed")
    return size


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


class Graph:
    def __init__(self) -> None:
        self.handle = fetch(lib.graph_create)
        weakref.finalize(self, lib.graph_destroy, self.handle)

    def size_of(self, code: int) -> Size:
        return code if abs(code) < LARGEST_NUMBER else Dim(self, code)

    def dim(self, op: str, a: Size, b: Size) -> Size:
        return self.size_of(getattr(lib, f"dim_{op}")(self.handle, raw(a), raw(b)))

    def symbol(self, name: str, least: int, most: int) -> Size:
        return self.size_of(lib.graph_symbol(self.handle, name.encode(), least, most))

    def scope(self, name: str) -> None:
        lib.graph_set_scope(self.handle, name.encode(errors="replace") or NULL)

    def call(self, op: str, *args: Any) -> Any:
        plain = [arg.handle if isinstance(arg, Value) else arg for arg in args]
        plain = [arg.code if isinstance(arg, Dim) else arg for arg in plain]
        return getattr(lib, f"graph_{op}")(self.handle, *plain)

    def op(self, op: str, *args: Any) -> Value:
        return Value(self, self.call(op, *args))

    def input(self, name: str, dtype: Any, shape: Sequence[Size]) -> Value:
        return self.op("input", name.encode(), code_of(dtype), *dims(shape))

    def output(self, name: str, value: Value) -> None:
        self.call("output", name.encode(), value)

    def arange(self, count: Size, start: Size = 0) -> Value:
        return self.op("range", start, count)

    def number(self, number: Operand, dtype: Any) -> Value:
        if isinstance(number, Dim):
            number = self.arange(1, number).reshape([])
        if isinstance(number, Value):
            return number.to(dtype)
        if isinstance(number, complex):
            raise UnsupportedError("the device has no complex numbers")
        if dtype.is_floating_point:
            return self.op("scalar", DTYPES[F32], float(number)).to(dtype)
        if dtype == torch.bool:
            return self.op("scalar", DTYPES[dtype], float(bool(number)))
        if not -(2**31) <= number < 2**31:
            raise UnsupportedError(f"its integers have 32 bits, and cannot be {number}")
        return self.op("scalar", DTYPES[I32], float(math.trunc(number))).to(dtype)

    def full(self, shape: Sequence[Size], number: Operand, dtype: Any) -> Value:
        return self.number(number, dtype).expand(shape)

    def concat(self, values: Sequence[Value], axis: int) -> Value:
        handles = [value.handle for value in values]
        return self.op("concat", handles, len(values), axis)

    def text(self) -> str:
        address = fetch(lib.graph_to_text, self.handle)
        text = text_of(address)
        load().free(address)
        return text


class Value:
    """A Python operand counts as f32 or as a 32-bit integer, to match it. A bool is a uint8."""

    def __init__(self, graph: Graph, handle: Any) -> None:
        self.graph, self.handle = graph, handle

    @cached_property
    def dtype(self) -> Any:
        return DTYPES_BY_CODE[lib.value_dtype(self.handle)]

    @cached_property
    def shape(self) -> tuple[Size, ...]:
        axes = range(lib.value_rank(self.handle))
        return tuple(self.graph.size_of(lib.value_dim(self.handle, axis)) for axis in axes)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return bool(self.dtype.is_floating_point)

    def to(self, dtype: Any) -> Value:
        if dtype == torch.bool:
            return self.ne(0)
        return self if dtype == self.dtype else self.graph.op("cast", self, code_of(dtype))

    def float(self) -> Value:
        return self.to(F32)

    def reshape(self, shape: Sequence[Size]) -> Value:
        return self if tuple(shape) == self.shape else self.graph.op("reshape", self, *dims(shape))

    def flatten(self) -> Value:
        return self.reshape([product(self.shape)])

    def unsqueeze(self, axis: int) -> Value:
        axis %= self.rank + 1
        return self.reshape([*self.shape[:axis], 1, *self.shape[axis:]])

    def expand(self, shape: Sequence[Size]) -> Value:
        same = tuple(shape) == self.shape
        return self if same else self.graph.op("broadcast", self, *dims(shape))

    def transpose(self, a: int, b: int) -> Value:
        return self if a % self.rank == b % self.rank else self.graph.op("transpose", self, a, b)

    def permute(self, order: Sequence[int]) -> Value:
        result, now = self, list(range(self.rank))
        for place, axis in enumerate(order):
            at = now.index(axis % self.rank)
            result = result.transpose(place, at)
            now[place], now[at] = now[at], now[place]
        return result

    def unpermute(self, order: Sequence[int]) -> Value:
        return self.permute(sorted(range(len(order)), key=order.__getitem__))

    def slice(self, axis: int, start: Size, count: Size, step: int = 1) -> Value:
        if (start, count, step) == (0, self.shape[axis], 1):
            return self
        return self.graph.op("slice", self, axis, start, count, step)

    def resized(self, axis: int, size: Size) -> list[Size]:
        shape = list(self.shape)
        shape[axis] = size
        return shape

    def pad(self, axis: int, before: Size, after: Size, number: Operand = 0) -> Value:
        """A negative amount crops."""
        g = self.graph
        cuts = [g.dim("max", -amount, 0) for amount in (before, after)]
        parts = [self.slice(axis, cuts[0], self.shape[axis] - cuts[0] - cuts[1])]
        for place, amount in (0, before), (2, after):
            if (size := g.dim("max", amount, 0)) != 0:
                parts.insert(place, g.full(self.resized(axis, size), number, self.dtype))
        return g.concat(parts, axis) if len(parts) > 1 else parts[0]

    def unary(self, op: str) -> Value:
        return self.graph.op("unary", getattr(lib, op.upper()), self)

    def beside(self, other: Operand) -> Value:
        if isinstance(other, Value):
            return other
        return self.graph.number(other, F32 if self.is_float else I32)

    def binary(self, op: str, other: Operand) -> Value:
        return self.graph.op("binary", getattr(lib, op.upper()), self, self.beside(other))

    def where(self, a: Operand, b: Operand) -> Value:
        """`a` where this is true. One of the two must be a value."""
        model = a if isinstance(a, Value) else b
        assert isinstance(model, Value)
        return self.graph.op("select", self, model.beside(a), model.beside(b))

    def reduce(self, op: str, axis: int) -> Value:
        return self.graph.op("reduce", getattr(lib, f"REDUCE_{op.upper()}"), self, axis)

    def scan(self, op: str) -> Value:
        return self.graph.op("scan", getattr(lib, f"SCAN_{op.upper()}"), self)

    def __matmul__(self, other: Value) -> Value:
        return self.graph.op("matmul", self, other, DTYPES[F32 if self.is_float else I32])

    def __neg__(self) -> Value:
        return self.unary("neg")

    def __abs__(self) -> Value:
        return self.unary("abs")

    def __add__(self, other: Operand) -> Value:
        return self.binary("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.binary("sub", other)

    def __rsub__(self, other: Operand) -> Value:
        return self.beside(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self if isinstance(other, int | float) and other == 1 else self.binary("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("div", other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.beside(other) / self

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __lt__(self, other: Operand) -> Value:
        return self.binary("lt", other)

    def __le__(self, other: Operand) -> Value:
        return self.binary("le", other)

    def __gt__(self, other: Operand) -> Value:
        return self.beside(other) < self

    def __ge__(self, other: Operand) -> Value:
        return self.beside(other) <= self

    def eq(self, other: Operand) -> Value:
        return self.binary("eq", other)

    def ne(self, other: Operand) -> Value:
        return self.binary("ne", other)

    __radd__ = __add__
    __rmul__ = __mul__


Operand: TypeAlias = Value | Dim | int | float
