# SPDX-License-Identifier: MIT
"""Adds the nodes of an FX graph to a graph of libaccel."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from .data_sizes import (
    defined_by,
    equal_to,
    has_known_sizes,
    is_data_size,
    results_of,
    size_at,
    sized_by,
)
from .graph import F64, I32, I64, Graph, Size, Value, code_of, product
from .lowering import LOWERINGS, Call, memory_order
from .regions import CONTROL_FLOW, attribute, is_subgraph
from .sizes import Sizes, Symbols
from .status import UnsupportedError

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
aten = torch.ops.aten
EXTREMES = {
    *(op.default for op in (aten.max, aten.min, aten.amax, aten.amin, aten.argmax, aten.argmin)),
    aten.max.dim,
    aten.min.dim,
}


def val(node: Node) -> Any:
    """PyTorch's fake tensor for the node's result."""
    return node.meta.get("val")


def is_size(node: Node) -> bool:
    return isinstance(val(node), torch.SymInt | int)


def is_random(node: Node) -> bool:
    """Attention has the tag too, but draws nothing unless it has dropout."""
    if node.target in CONTROL_FLOW:
        modules = [attribute(each) for each in node.all_input_nodes if is_subgraph(each)]
        return any(is_random(inner) for module in modules for inner in module.graph.nodes)
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    names = [argument.name for argument in node.target._schema.arguments]
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    return "dropout_p" not in names or given.get("dropout_p", 0) != 0


def stored_dtype(fake: Any) -> Any:
    if not isinstance(fake, Tensor):
        return torch.bool if isinstance(fake, torch.SymBool) else F64
    return fake.dtype


def module_name(node: Node) -> str:
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    path = next(reversed(stack.values()), ("",))[0]
    words = path.replace("['", ".").replace("']", "").split(".")
    # The first two are the frame's locals and the model's name among them.
    return ".".join(word for word in words[2:] if word != "_modules")


def all_arguments(node: Node) -> list[Any]:
    """In the order of the op's schema, with the defaults."""
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def check_tensor(fake: Any) -> None:
    if isinstance(fake, Tensor):
        code_of(fake.dtype)
        if fake.layout != torch.strided or fake.device.type != "cpu":
            raise UnsupportedError(f"a tensor is {fake.layout} on {fake.device}")


class Translator:
    def __init__(self, known: Symbols | None, suffix: str = "") -> None:
        self.graph = Graph()
        self.sizes = Sizes(self.graph, known)
        self.suffix = suffix
        self.values: dict[Node, Any] = {}
        self.key: Value | None = None
        self.draws = 0

    def shape_of(self, fake: Any) -> list[Any]:
        return [self.sizes.of_axis(size) for size in getattr(fake, "shape", ())]

    def add_input(self, node: Node, order: Sequence[int]) -> None:
        """`order` lists its axes from the outermost in memory."""
        shape = self.shape_of(val(node))
        stored = self.graph.input(node.name, stored_dtype(val(node)), [shape[i] for i in order])
        self.values[node] = stored.unpermute(order)

    def add_key(self) -> Value:
        self.key = self.graph.input("random_key", I32, [2])
        return self.key

    def random_key(self) -> Value:
        """A different key for each op. All derive from one input, which comes after the others."""
        self.draws += 1
        return (self.key or self.add_key()) ^ self.graph.arange(2) * self.draws

    def argument(self, node: Node) -> Any:
        if is_subgraph(node):
            return attribute(node)
        if not has_known_sizes(node) and isinstance(val(node), Tensor | torch.SymInt):
            raise UnsupportedError("a size depends on data in a way that PyTorch does not tell")
        if node.op == "get_attr" and not isinstance(val(node), Tensor):
            raise UnsupportedError("it has a generator, or another object, as an argument")
        if is_size(node):
            return self.sizes.of(val(node))
        if node not in self.values:
            self.add_input(node, memory_order(val(node)))
        return self.values[node]

    def operand(self, argument: Any) -> Any:
        return map_arg(argument, self.argument)

    def define_sizes(self, node: Node) -> None:
        for symbol, place in defined_by(node).items():
            # Equal symbols share a size, so that their tensors can be combined. fit() checks it.
            if (twin := equal_to(node).get(symbol)) is not None:
                self.sizes.define(symbol, self.sizes.convert(twin))
            else:
                self.sizes.define(symbol, size_at(self.values[node], place))

    def check_size(self, node: Node, given: Size, wanted: Size) -> None:
        a, b = (self.graph.number(n, I64) for n in (given, wanted))
        message = f"shape mismatch: a size from {node.target} does not fit the ops that use it"
        self.graph.assert_(a.eq(b), message=message, results=0)

    def fit(self, node: Node, value: Value | None, fake: Any) -> Value | None:
        if value is None or not isinstance(fake, Tensor):
            return None
        # The graph gives each count from data its own size. PyTorch gives one symbol to all counts
        # of a mask, and replaces a count by any size that a later op needs it to equal.
        if value.rank == fake.dim() and product(value.shape) != product(self.shape_of(fake)):
            counts = torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ())
            for axis, size in enumerate(fake.shape):
                wanted = self.sizes.of(size)
                if value.shape[axis] != wanted and (counts or is_data_size(size) or wanted == 0):
                    if wanted != 0:
                        self.check_size(node, value.shape[axis], wanted)
                    value = value.slice(axis, 0, wanted)
        # PyTorch leaves some results empty when its own kernels do not need them.
        if 0 in (shape := self.shape_of(fake)):
            return self.graph.full(shape, 0, fake.dtype)
        return value.to(fake.dtype).reshape(shape)

    def check_not_empty(self, node: Node, x: Value) -> None:
        """PyTorch refuses an extreme of no elements, but cannot tell while it traces."""
        results = product(self.shape_of(results_of(val(node))[0]))
        given, wanted = (self.graph.number(n, I64) for n in (product(x.shape), results))
        message = f"{node.target} has no elements to choose from"
        self.graph.assert_(given >= wanted, message=message, results=0)

    def lower(self, node: Node) -> Any:
        if node.target is operator.getitem:
            if (value := self.values[node.args[0]][node.args[1]]) is None:
                raise UnsupportedError(f"its result {node.args[1]} is used")
            return value
        if node.target in CONTROL_FLOW:
            if node.kwargs:
                raise UnsupportedError("it changes its operands")
            # The key is an input of the graph, so it must be added outside the regions.
            key = self.random_key() if is_random(node) else None
            return CONTROL_FLOW[node.target](self, val(node), key, *self.operand(node.args))
        if node.target not in LOWERINGS:
            raise UnsupportedError("the backend does not have it")
        fake = val(node)
        several = isinstance(fake, tuple | list)
        if not has_known_sizes(node):
            raise UnsupportedError("a size depends on data in a way that PyTorch does not tell")
        for each in fake if several else [fake]:
            check_tensor(each)
        arguments = all_arguments(node)
        values = map_arg(arguments, self.argument)
        values = [self.sizes.of(x) if isinstance(x, torch.SymInt) else x for x in values]
        if not several and not defined_by(node) and 0 in (shape := self.shape_of(fake)):
            return self.graph.full(shape, 0, fake.dtype)

        self.graph.scope(module_name(node) + self.suffix)
        if node.target in EXTREMES and (sized_by(node.args[0]) or defined_by(node.args[0])):
            self.check_not_empty(node, values[0])
        first = next(each for each in fake if each is not None) if several else fake
        call = Call(self.graph, first, map_arg(arguments, val), self.sizes.of, self.random_key)
        return LOWERINGS[node.target](call, *values)

    def add(self, node: Node) -> None:
        fake, new = val(node), defined_by(node)
        self.sizes.computed |= dict.fromkeys(new)
        try:
            result = self.values[node] = self.lower(node)
            self.define_sizes(node)
            if isinstance(fake, tuple | list):
                pairs = zip(result, fake, strict=True)
                self.values[node] = [self.fit(node, *pair) for pair in pairs]
            else:
                self.values[node] = self.fit(node, result, fake)
        except BaseException:
            # If the CPU runs the node, later ones get its sizes at launch.
            for symbol in new:
                del self.sizes.computed[symbol]
            raise
