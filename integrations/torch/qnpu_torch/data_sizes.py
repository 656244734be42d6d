# SPDX-License-Identifier: MIT
"""Finds the node that defines each of PyTorch's unbacked symbols, which are sizes from data."""

from collections.abc import Iterator, MutableMapping
from typing import Any, TypeAlias

import sympy
import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .sizes import expression

# Which of a node's results has a size, and along which axis unless that result is a number.
Place: TypeAlias = tuple[int, int | None]


def results_of(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def symbolic_sizes(fake: Any) -> Iterator[tuple[Place, Any]]:
    for index, each in enumerate(results_of(fake)):
        for axis, size in enumerate(each.shape) if isinstance(each, Tensor) else [(None, each)]:
            if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool):
                yield (index, axis), size


def is_data_size(size: Any) -> bool:
    """Whether it is one such symbol."""
    return isinstance(size, torch.SymInt) and expression(size) in free_unbacked_symbols(size)


def asserted_equal(size: Any) -> Iterator[Any]:
    """What PyTorch has assumed that this symbol equals, and checks only at run time."""
    symbol = expression(size)
    for checks in size.node.shape_env.deferred_runtime_asserts.values():
        for check in checks:
            if isinstance(check.expr, sympy.Eq) and symbol in check.expr.args:
                yield from check.expr.args


def drop_offset_checks(graph: torch.fx.Graph) -> None:
    """PyTorch asserts that a view's offset is not negative, but a device view has no offset."""
    aten = torch.ops.aten
    for offset in graph.find_nodes(op="call_function", target=aten.sym_storage_offset.default):
        tests = list(offset.users)
        checks = [check for test in tests for check in test.users]
        if all(test.users for test in tests) and all(
            check.target is aten._assert_scalar.default for check in checks
        ):
            for node in *checks, *tests, offset:
                graph.erase_node(node)


def mark_data_sizes(graph: torch.fx.Graph) -> None:
    """A symbol is defined by the first node that has it as a whole size or an integer result."""
    drop_offset_checks(graph)
    definers: dict[Any, Node] = {}
    for node in graph.nodes:
        own, used, twins = {}, set(), {}
        for place, size in symbolic_sizes(node.meta.get("val")):
            used |= set(free_unbacked_symbols(size))
            if is_data_size(size) and (symbol := expression(size)) not in definers:
                own[symbol], definers[symbol] = place, node
                earlier = [s for s in asserted_equal(size) if definers.get(s, node) is not node]
                if earlier and node.op == "call_function" and place[1] is not None:
                    twins[symbol] = earlier[0]
        used |= set(twins.values())
        node.meta["qnpu_defines"] = own
        node.meta["qnpu_sized_by"] = [definers.get(symbol) for symbol in used - own.keys()]
        node.meta["qnpu_equal_to"] = twins


def equal_to(node: Node) -> dict[Any, Any]:
    """For symbols that the node defines, an earlier one that must be equal."""
    return dict(node.meta["qnpu_equal_to"])


def defined_by(node: Node) -> dict[Any, Place]:
    return dict(node.meta["qnpu_defines"])


def sized_by(node: Node) -> list[Node]:
    """The earlier nodes that define the symbols of its results."""
    return [definer for definer in node.meta["qnpu_sized_by"] if definer]


def has_known_sizes(node: Node) -> bool:
    """Whether every symbol of its results has a definition."""
    return all(node.meta["qnpu_sized_by"])


def size_at(result: Any, place: Place) -> Any:
    each = results_of(result)[place[0]]
    return each if place[1] is None else each.shape[place[1]]


def learn_sizes(known: MutableMapping[Any, int], node: Node, result: Any) -> None:
    """Notes the symbols that a node has defined on the CPU."""
    known.update({symbol: size_at(result, place) for symbol, place in defined_by(node).items()})
