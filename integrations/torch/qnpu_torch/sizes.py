# SPDX-License-Identifier: MIT
"""PyTorch's symbolic sizes, as those of a graph and as numbers."""

import math
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions
from torch.utils._sympy.printers import PythonPrinter

from .graph import Graph, Size, product

LARGEST_SIZE = 2**31 - 1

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
    """With `known`, every size of the graph is a number."""

    def __init__(self, graph: Graph, known: Symbols | None) -> None:
        self.graph, self.known = graph, known
        # What each symbol of the graph stands for, in their order.
        self.symbols: dict[Any, Size] = {}

    def of(self, size: Any) -> Size:
        if isinstance(size, int):
            return size
        if self.known is not None:
            return int(evaluate(expression(size), self.known))
        return self.convert(expression(size))

    def convert(self, expr: Any) -> Size:
        if expr.is_Integer:
            return int(expr)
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
        # The host computes anything else.
        if expr not in self.symbols:
            least = 1 if expr.is_positive else 0
            self.symbols[expr] = self.graph.symbol(str(expr), least, LARGEST_SIZE)
        return self.symbols[expr]
