# SPDX-License-Identifier: MIT
"""A run of nodes that is one job on the device."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from . import program, status
from .data_sizes import defined_by
from .device import device
from .graph import I64
from .library import AccelError
from .program import Family, Program
from .regions import CONTROL_FLOW
from .sizes import LARGEST_SIZE, Symbols, evaluate, expression
from .status import UnsupportedError
from .translate import Translator, is_random, is_size, stored_dtype, val

COPY_INTO = torch.ops.aten.copy_.default


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    node: Node
    # Its axes, from the outermost in memory.
    order: tuple[int, ...]
    # For an output: whether the CPU will read it.
    to_host: bool = False


@dataclass(frozen=True)
class Variant:
    program: Program
    symbols: list[Any]


def check_range(tensor: Tensor) -> None:
    if tensor.dtype == torch.float8_e4m3fn:
        limit = device().figure("e4m3-max")
        if (tensor.float().abs() > limit).any():
            raise AccelError(f"a float8_e4m3fn input is past {limit}, this chip's largest")


def shrink(tensor: Tensor, port: Port, shape: Sequence[int]) -> Tensor:
    """An output is dense in its real shape, at the start of the memory for its bound."""
    strides = torch.empty_permuted(shape, port.order, device="meta").stride()
    return tensor.as_strided(shape, strides)


class Segment:
    def __init__(
        self, nodes: Sequence[Node], inputs: Sequence[Port], outputs: Sequence[Port], suffix: str
    ) -> None:
        self.__name__ = "run_on_qnpu"
        self.nodes, self.inputs, self.outputs, self.suffix = nodes, inputs, outputs, suffix
        self.stores = [node for node in nodes if node.target is COPY_INTO]
        self.written = {node.args[0] for node in self.stores}
        self.ops = Counter(
            str(node.target)
            for node in nodes
            if hasattr(node.target, "_schema") or node.target in CONTROL_FLOW
        )
        # The sizes that the job reads from data. They are its last output.
        self.defined = [symbol for node in nodes for symbol in defined_by(node)]
        self.input_dtypes = [stored_dtype(val(port.node)) for port in inputs]
        self.shapes = [
            [size if isinstance(size, int) else expression(size) for size in val(port.node).shape]
            for port in outputs
        ]
        sources = {source for node in nodes for source in node.all_input_nodes}
        numbers = {expression(val(source)) for source in sources if is_size(source)}
        self.numbers = {expr for expr in numbers if expr.free_symbols.isdisjoint(self.defined)}
        self.general: Variant | None = None
        self.needs_fixed_sizes = False
        self.fixed = Family()
        self.is_random = any(map(is_random, nodes))

    def build(self, known: Symbols | None) -> Variant:
        t = Translator(known, self.suffix)
        for port in self.inputs:
            t.add_input(port.node, port.order)
        if self.is_random:
            t.add_key()
        for node in self.nodes:
            if node.target is not COPY_INTO:
                t.add(node)
        t.graph.scope("")
        for port in self.outputs:
            t.graph.output(port.node.name, t.values[port.node].permute(port.order))
        if self.defined:
            sizes = [t.graph.number(t.sizes.convert(symbol), I64) for symbol in self.defined]
            t.graph.output("sizes", t.graph.concat([size.flatten() for size in sizes], 0))
        # Copied first, since one may be a view of an input that another store changes.
        sources = [t.values[node.args[1]] for node in self.stores]
        sources = [t.graph.concat([x.flatten()], 0).reshape(x.shape) for x in sources]
        for node, source in zip(self.stores, sources, strict=True):
            t.graph.call("store", t.values[node.args[0]], source.to(val(node).dtype))
        return Variant(Program(t.graph), list(t.sizes.symbols))

    def suits(self, variant: Variant, known: Symbols) -> bool:
        """A Python int can be negative, or too large for a size."""
        return all(0 <= evaluate(expr, known) <= LARGEST_SIZE for expr in variant.symbols) and all(
            abs(evaluate(expr, known)) <= LARGEST_SIZE for expr in self.numbers
        )

    def variant(self, known: Symbols) -> Variant:
        if not self.general and not self.needs_fixed_sizes:
            try:
                self.general = self.build(None)
            except (UnsupportedError, AccelError):
                if not known:
                    raise
                self.needs_fixed_sizes = True
        if self.general and self.suits(self.general, known):
            return self.general
        sizes = tuple(known.values())
        return Variant(self.fixed.member(sizes, lambda: self.build(known).program.graph), [])

    def prepare(self, given: Any, port: Port, dtype: Any) -> Tensor:
        """In the order of the graph's input."""
        if not isinstance(given, Tensor):
            return torch.tensor(given, dtype=dtype)
        return given.to(dtype).permute(port.order)

    def shapes_at(self, known: Symbols) -> list[list[int]]:
        return [
            [size if isinstance(size, int) else evaluate(size, known) for size in shape]
            for shape in self.shapes
        ]

    def bounds(self, variant: Variant, inputs: int, symbols: list[int]) -> list[list[int]]:
        """The shapes that the outputs' memory must hold, if their sizes depend on data."""
        shapes = []
        for index, port in enumerate(self.outputs):
            stored = variant.program.tensor_shape(inputs + index, symbols)
            shapes.append([stored[port.order.index(axis)] for axis in range(len(stored))])
        return shapes

    def __call__(self, known: dict[Any, int], *given: Any) -> list[Tensor]:
        variant = self.variant(known)
        symbols = [evaluate(expr, known) for expr in variant.symbols]
        with torch.no_grad():
            inputs = list(map(self.prepare, given, self.inputs, self.input_dtypes))
            if self.is_random:
                inputs.append(torch.randint(2**31, (2,), dtype=torch.int32))
            if self.defined:
                shapes = self.bounds(variant, len(inputs), symbols)
            else:
                shapes = self.shapes_at(known)
            run = self.run if program.recording is None else self.pretend
            return run(variant, inputs, shapes, symbols, known)

    def run(
        self,
        variant: Variant,
        inputs: list[Tensor],
        shapes: list[list[int]],
        symbols: list[int],
        known: dict[Any, int],
    ) -> list[Tensor]:
        chip = device()
        for tensor in inputs:
            if not chip.holds(tensor):
                check_range(tensor)
        placed = [chip.upload(tensor) for tensor in inputs]
        results = [
            chip.empty(shape, val(port.node).dtype, port.order)
            for port, shape in zip(self.outputs, shapes, strict=True)
        ]
        sizes = [chip.empty([len(self.defined)], I64)] if self.defined else []
        variant.program.run(placed + results + sizes, symbols)
        if self.defined:
            known.update(zip(self.defined, chip.download(sizes[0]).tolist(), strict=True))
            results = list(map(shrink, results, self.outputs, self.shapes_at(known)))
        status.device_ops.update(self.ops)
        for port, tensor, copy in zip(self.inputs, inputs, placed, strict=False):
            if port.node in self.written and copy is not tensor:
                tensor.data.copy_(chip.download(copy))
        return [
            chip.download(result) if port.to_host else result
            for port, result in zip(self.outputs, results, strict=True)
        ]

    def pretend(
        self,
        variant: Variant,
        inputs: list[Tensor],
        shapes: list[list[int]],
        symbols: list[int],
        known: dict[Any, int],
    ) -> list[Tensor]:
        """Memory that nothing touches costs the host nothing."""
        results = []
        for port, shape in zip(self.outputs, shapes, strict=True):
            results.append(torch.empty_permuted(shape, port.order, dtype=val(port.node).dtype))
            if port.to_host:
                results[-1].zero_()
        sizes = [math.prod(tensor.shape) * tensor.dtype.itemsize for tensor in inputs + results]
        if self.defined:
            sizes.append(len(self.defined) * I64.itemsize)
            # Nothing is computed. An output's size is taken to be its bound, and any other to be 1.
            known.update(dict.fromkeys(self.defined, 1))
            for exprs, shape in zip(self.shapes, shapes, strict=True):
                known.update((e, n) for e, n in zip(exprs, shape, strict=True) if e in self.defined)
            results = list(map(shrink, results, self.outputs, self.shapes_at(known)))
        variant.program.note(sizes, symbols)
        return results
