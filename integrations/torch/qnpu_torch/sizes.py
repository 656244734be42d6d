# SPDX-License-Identifier: MIT
"""PyTorch's symbolic sizes, as those of a graph and as numbers."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions
from torch.utils._sympy.printers import PythonPrinter

from .graph import I64, Graph, Size, Value, product
from .library import lib
from .status import UnsupportedError

LARGEST_SIZE = 2**31 - 1
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

# The value of each symbol.
Symbols = Mapping[Any, int]


def expression(size: Any) -> Any:
    is_symbolic = isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool)
    return size.node.expr if is_symbolic else sympy.sympify(size)


@cache
def evaluator(expr: Any) -> Callable[[Symbols], Any]:
    code = compile(PythonPrinter().doprint(expr), "<size>", "eval")
    symbols, scope = list(expr.free_symbols), {"math": math, "torch": torch}
    return lambda known: eval(code, scope, {symbol.name: known[symbol] for symbol in symbols})


def evaluate(expr: Any, known: Symbols) -> Any:
    return evaluator(expr)(known)


class Sizes:
    """With `known`, every size of the graph is a number, unless the graph computes it."""

    def __init__(self, graph: Graph, known: Symbols | None) -> None:
        self.graph, self.known = graph, known
        # What each symbol of the graph stands for, in their order.
        self.symbols: dict[Any, Size] = {}
        # The symbols that the graph reads from data, or None while one is being defined.
        self.computed: dict[Any, Size | None] = {}
        # Those among them that come from integers, and so have no useful bound.
        self.unbounded: set[Any] = set()

    def of(self, size: Any) -> Size:
        if isinstance(size, int):
            return size
        return self.convert(expression(size))

    def of_axis(self, size: Any) -> Size:
        """Likewise, for a size for which memory is planned."""
        if self.unbounded and not isinstance(size, int):
            expr = expression(size)
            worst = {s: LARGEST_SIZE if s in self.unbounded else 1 for s in expr.free_symbols}
            if evaluate(expr, worst) > LARGEST_SIZE // 2:
                raise UnsupportedError("a size is an integer from data, which has no bound")
        return self.of(size)

    def define(self, symbol: Any, size: Size | Value) -> None:
        if isinstance(size, Value):
            shifted = size.to(I64) + LARGEST_SIZE
            code = lib.dim_from_value(self.graph.handle, shifted.handle, 2 * LARGEST_SIZE)
            size = self.graph.size_of(code) - LARGEST_SIZE
            self.unbounded.add(symbol)
        self.computed[symbol] = size

    def condition(self, flag: Any) -> Value:
        """A SymBool, or its expression, computed on the device."""
        expr = expression(flag)
        if isinstance(expr, sympy.logic.boolalg.BooleanAtom):
            return self.graph.number(bool(expr), torch.bool)
        if isinstance(expr, sympy.And | sympy.Or):
            both = operator.and_ if isinstance(expr, sympy.And) else operator.or_
            return reduce(both, map(self.condition, expr.args))
        if isinstance(expr, sympy.Not):
            return ~self.condition(expr.args[0])
        if not isinstance(expr, sympy.Rel) or not all(side.is_integer for side in expr.args):
            raise UnsupportedError(f"the device cannot compute {expr}")
        a, b = (self.graph.number(self.convert(side), I64) for side in expr.args)
        return a.apply(COMPARISONS[expr.rel_op], b)

    def convert(self, expr: Any) -> Size:
        if expr.is_Integer:
            return int(expr)
        if (size := self.computed.get(expr)) is not None:
            return size
        on_device = not self.computed.keys().isdisjoint(expr.free_symbols)
        if self.known is not None and not on_device and expr.free_symbols <= self.known.keys():
            return int(evaluate(expr, self.known))
        if isinstance(expr, sympy.Pow) and expr.exp.is_Integer and expr.exp > 0:
            return product([self.convert(expr.base)] * int(expr.exp))
        if isinstance(expr, functions.Mod | functions.PythonMod):
            a, b = map(self.convert, expr.args)
            return a - a // b * b
        for kinds, op in (
            (sympy.Add, "add"),
            (sympy.Mul, "mul"),
            (functions.FloorDiv, "div"),
            ((sympy.Min, functions.Min), "min"),
            ((sympy.Max, functions.Max), "max"),
        ):
            if isinstance(expr, kinds) and all(arg.is_integer for arg in expr.args):
                terms = [self.convert(arg) for arg in expr.args]
                return reduce(lambda a, b: self.graph.dim(op, a, b), terms)  # noqa: B023
        if on_device:
            raise UnsupportedError(f"the device cannot compute the size {expr} from data")
        # The host computes anything else.
        if expr not in self.symbols:
            least = 1 if expr.is_positive else 0
            self.symbols[expr] = self.graph.symbol(str(expr), least, LARGEST_SIZE)
        return self.symbols[expr]
