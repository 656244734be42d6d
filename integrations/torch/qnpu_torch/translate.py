# SPDX-License-Identifier: MIT
"""Adds the nodes of an FX graph to a graph of libaccel."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_arg

from .graph import F64, I32, Graph, Value, code_of
from .lowering import LOWERINGS, Call, memory_order
from .sizes import Sizes, Symbols
from .status import UnsupportedError

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool


def val(node: Node) -> Any:
    """PyTorch's fake tensor for the node's result."""
    return node.meta.get("val")


def is_size(node: Node) -> bool:
    return isinstance(val(node), torch.SymInt | int)


def is_random(node: Node) -> bool:
    """Attention has the tag too, but draws nothing unless it has dropout."""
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
        return [self.sizes.of(size) for size in getattr(fake, "shape", ())]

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
        if free_unbacked_symbols(val(node)) and not isinstance(val(node), torch.SymFloat):
            raise UnsupportedError("a size depends on data")
        if node.op == "get_attr" and not isinstance(val(node), Tensor):
            raise UnsupportedError("it has a generator, or another object, as an argument")
        if is_size(node):
            return self.sizes.of(val(node))
        if node not in self.values:
            self.add_input(node, memory_order(val(node)))
        return self.values[node]

    def fit(self, value: Value | None, fake: Any) -> Value | None:
        if value is None or fake is None:
            return None
        # PyTorch leaves some results empty when its own kernels do not need them.
        if 0 in (shape := self.shape_of(fake)):
            return self.graph.full(shape, 0, fake.dtype)
        return value.to(fake.dtype).reshape(shape)

    def lower(self, node: Node) -> Any:
        if node.target is operator.getitem:
            if (value := self.values[node.args[0]][node.args[1]]) is None:
                raise UnsupportedError(f"its result {node.args[1]} is used")
            return value
        if node.target not in LOWERINGS:
            raise UnsupportedError("the backend does not have it")
        fake = val(node)
        several = isinstance(fake, tuple | list)
        if free_unbacked_symbols(fake):
            raise UnsupportedError("a size depends on data")
        for each in fake if several else [fake]:
            check_tensor(each)
        arguments = all_arguments(node)
        values = map_arg(arguments, self.argument)
        values = [self.sizes.of(x) if isinstance(x, torch.SymInt) else x for x in values]
        if not several and 0 in (shape := self.shape_of(fake)):
            return self.graph.full(shape, 0, fake.dtype)

        self.graph.scope(module_name(node) + self.suffix)
        first = next(each for each in fake if each is not None) if several else fake
        call = Call(self.graph, first, map_arg(arguments, val), self.sizes.of, self.random_key)
        result = LOWERINGS[node.target](call, *values)
        if several:
            return [self.fit(value, each) for value, each in zip(result, fake, strict=True)]
        return self.fit(result, fake)

    def add(self, node: Node) -> None:
        self.values[node] = self.lower(node)
