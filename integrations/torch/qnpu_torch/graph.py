# SPDX-License-Identifier: MIT
"""A graph of libaccel, with sizes and values that take Python's operators."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import torch

from .library import NULL, AccelError, fetch, ffi, lib, load, text_of
from .ops import op_table
from .status import UnsupportedError

F32, F64, I32, I64 = torch.float32, torch.float64, torch.int32, torch.int64
DTYPES: dict[Any, int] = {
    F64: lib.F64,
    F32: lib.F32,
    torch.bfloat16: lib.BF16,
    torch.float16: lib.F16,
    torch.float8_e4m3fn: lib.E4M3,
    torch.float8_e5m2: lib.E5M2,
    torch.int8: lib.I8,
    torch.int16: lib.I16,
    I32: lib.I32,
    I64: lib.I64,
    torch.uint8: lib.U8,
    torch.uint16: lib.U16,
    torch.uint32: lib.U32,
    torch.uint64: lib.U64,
    torch.bool: lib.BOOL,
}
DTYPES_BY_CODE = {code: dtype for dtype, code in DTYPES.items()}

LARGEST_NUMBER = 2**62


def for_arithmetic(dtype: Any) -> Any:
    """The type in which PyTorch and the device compute: f32 for a narrower float."""
    return F32 if dtype.is_floating_point and dtype != F64 else dtype


def fits(number: int | float, dtype: Any) -> bool:
    return bool(torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max)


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


def listed(results: Value | Sequence[Value]) -> list[Value]:
    return [results] if isinstance(results, Value) else list(results)


@ffi.callback(dict(ffi.typeof("struct accel_region").fields)["build"].type)  # type: ignore
def build_region(opaque: Any, _: Any, arguments: Any, count: int, results: Any, wanted: int) -> Any:
    """An exception cannot pass through C, so Graph.apply() raises it again."""
    attributes, function = ffi.from_handle(opaque)
    try:
        values = listed(function(*(Value(attributes.graph, arguments[i]) for i in range(count))))
        if len(values) != wanted:
            raise AccelError(f"a region gave {len(values)} results, not {wanted}")
        results[0:wanted] = [value.handle for value in values]
    except BaseException as error:
        attributes.error = error
        return lib.ERROR_INVALID
    return lib.OK


class Attributes:
    """The attributes of one call as an array of struct accel_attr, and what that points to."""

    def __init__(self, graph: Graph, kinds: Mapping[str, int], given: Mapping[str, Any]) -> None:
        self.graph = graph
        self.owned: list[Any] = []
        self.error: BaseException | None = None
        # The library reports an attribute that it does not know.
        attrs = [
            {"name": self.own("char[]", name.encode()), **self.fields(kinds.get(name), value)}
            for name, value in given.items()
            if value is not None
        ]
        self.array = ffi.new("struct accel_attr[]", [*attrs, {}])

    def own(self, kind: str, contents: Any) -> Any:
        self.owned.append(ffi.new(kind, contents))
        return self.owned[-1]

    def fields(self, kind: int | None, value: Any) -> dict[str, Any]:
        match kind:
            case lib.ATTR_INTEGER | lib.ATTR_BOOL:
                return {"integer": raw(value)}
            case lib.ATTR_TYPE:
                return {"integer": code_of(value)}
            case lib.ATTR_REAL | lib.ATTR_ELEMENT if isinstance(value, Dim | Value | complex):
                raise UnsupportedError("a number must be fixed and real")
            case lib.ATTR_ELEMENT if isinstance(value, int):
                return {"real": float(value), "integer": ffi.cast("int64_t", value)}
            case lib.ATTR_REAL | lib.ATTR_ELEMENT:
                return {"real": float(value)}
            case lib.ATTR_LIST:
                return {"list": self.own("int64_t[]", list(map(raw, value))), "count": len(value)}
            case lib.ATTR_WORD:
                return {"word": self.own("char[]", value.encode(errors="replace"))}
            case lib.ATTR_REGION:
                self.owned.append(ffi.new_handle((self, value)))
                return {"region": {"build": build_region, "opaque": self.owned[-1]}}
            case lib.ATTR_REGIONS:
                regions = [self.fields(lib.ATTR_REGION, each)["region"] for each in value]
                return {"regions": self.own("struct accel_region[]", regions), "count": len(value)}
        return {}


class Graph:
    """`graph.name(*operands, **attributes)` adds any op of libaccel's table, as apply() does.

    A name that is a keyword of Python ends with an underscore, as in `graph.while_()`.
    """

    def __init__(self) -> None:
        self.handle = fetch(lib.graph_create)
        weakref.finalize(self, lib.graph_destroy, self.handle)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.removesuffix("_") not in op_table():
            raise AttributeError(f"libaccel has no op {name!r}")
        return partial(self.apply, name.removesuffix("_"))

    def apply(
        self, name: str, /, *operands: Operand | None, results: int | None = None, **given: Any
    ) -> Any:
        """Returns a value, or a list if the op has several results or `results` gives a count.

        A region is a function from values to a value or a sequence of them. A number among the
        operands takes its type from the last value. Trailing operands that are None are left
        out, as are such attributes.
        """
        op = op_table()[name]
        count = results if results is not None else 1 if op.results < 0 else op.results
        present = list(operands)
        while present and present[-1] is None:
            present.pop()
        model = next((x for x in reversed(present) if isinstance(x, Value)), None)
        inputs = [(model.beside(x) if model else x).handle for x in present]  # type: ignore
        attributes = Attributes(self, op.kinds, given)
        made = ffi.new("struct accel_value *[]", count)
        try:
            lib.graph_apply(
                self.handle, name.encode(), inputs, len(inputs), attributes.array, made, count
            )
        except AccelError as error:
            raise attributes.error or error from None
        values = [Value(self, handle) for handle in made]
        return values[0] if count == 1 and results is None else values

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
        """An integer wraps if it does not fit."""
        if isinstance(number, Dim):
            number = self.size(value=number, dtype=dtype if dtype == I32 else I64)
        if isinstance(number, Value):
            return number.to(dtype)
        if isinstance(number, complex):
            raise UnsupportedError("the device has no complex numbers")
        if dtype == torch.bool:
            number = bool(number)
        elif not dtype.is_floating_point:
            if not math.isfinite(number):
                raise UnsupportedError(f"{dtype} cannot hold {number}")
            info = torch.iinfo(dtype)
            number = (math.trunc(number) - info.min) % 2**info.bits + info.min
        scalar: Value = self.scalar(dtype=for_arithmetic(dtype), value=number)
        return scalar.to(dtype)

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
    """A Python number beside it takes its type for arithmetic, or int64 if it does not fit."""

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
        return self if dtype == self.dtype else self.graph.op("cast", self, code_of(dtype))

    def widened(self) -> Value:
        return self.to(for_arithmetic(self.dtype))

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

    def apply(self, op: str, *others: Operand | None, **attributes: Any) -> Value:
        """Adds an op that has this as its first operand, and one result."""
        result: Value = self.graph.apply(op, self, *others, **attributes)
        return result

    def unary(self, op: str) -> Value:
        return self.apply(op)

    def beside(self, other: Operand) -> Value:
        if isinstance(other, Value):
            return other
        if self.is_float:
            return self.graph.number(other, for_arithmetic(self.dtype))
        if isinstance(other, Dim):
            return self.graph.number(other, self.dtype if self.dtype.itemsize >= 4 else I64)
        dtype = I32 if self.dtype == torch.bool and not isinstance(other, bool) else self.dtype
        return self.graph.number(other, dtype if dtype == torch.bool or fits(other, dtype) else I64)

    def binary(self, op: str, other: Operand) -> Value:
        return self.apply(op, self.beside(other))

    def where(self, a: Operand, b: Operand) -> Value:
        """`a` where this is true. One of the two must be a value."""
        model = a if isinstance(a, Value) else b
        assert isinstance(model, Value)
        return self.graph.op("select", self, model.beside(a), model.beside(b))

    def __neg__(self) -> Value:
        return self.unary("neg")

    def __abs__(self) -> Value:
        return self.unary("abs")

    def __invert__(self) -> Value:
        return self.unary("not")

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

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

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
