# SPDX-License-Identifier: MIT
"""torch.cond and while_loop, whose subgraphs become regions that run on the device."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from .data_sizes import defined_by, has_known_sizes, mark_data_sizes, results_of
from .graph import I64, Value, code_of, dims
from .library import ffi
from .status import UnsupportedError

if TYPE_CHECKING:
    from .translate import Translator

aten = torch.ops.aten
# PyTorch has checked these while it traced.
HINTS = {aten._assert_tensor_metadata.default, aten.sym_constrain_range_for_size.default}
ASSERTIONS = {aten._assert_scalar.default, aten._assert_async.msg}


def attribute(node: Node) -> Any:
    return operator.attrgetter(node.target)(node.graph.owning_module)


def is_subgraph(node: Node) -> bool:
    return node.op == "get_attr" and isinstance(attribute(node), GraphModule)


def as_value(t: Translator, x: Any) -> Value:
    """A region takes and gives only tensors."""
    if isinstance(x, Value):
        return x
    if isinstance(x, float):
        raise UnsupportedError("a float is carried, not a tensor")
    return t.graph.number(x, torch.bool if isinstance(x, bool) else I64)


def constant(t: Translator, tensor: Tensor) -> Value:
    data = tensor.detach().contiguous()
    address = ffi.cast("void *", data.data_ptr())
    return t.graph.op("constant", code_of(data.dtype), *dims(data.shape), address)


def add_node(t: Translator, node: Node) -> None:
    """What a plan leaves to the CPU must run on the device here."""
    fake = node.meta.get("val")
    is_number = isinstance(fake, torch.SymInt | torch.SymBool | int)
    if node.target in HINTS or is_subgraph(node):
        return
    if node.op == "get_attr" and isinstance(attribute(node), Tensor):
        t.values[node] = constant(t, attribute(node))
    elif node.target in ASSERTIONS:
        condition = as_value(t, t.operand(node.args[0])).to(torch.bool)
        t.graph.assert_(condition, message=node.args[1], results=0)
    elif node.target is aten._local_scalar_dense.default:
        t.values[node] = t.argument(node.args[0]).reshape([])
        t.define_sizes(node)
    elif not is_number or defined_by(node) or not has_known_sizes(node):
        try:
            t.add(node)
        except UnsupportedError as error:
            raise UnsupportedError(f"it holds {node.target}: {error}") from None
    elif isinstance(fake, torch.SymBool):
        t.values[node] = t.sizes.condition(fake)


def add_subgraph(t: Translator, module: GraphModule, arguments: Sequence[Any]) -> list[Value]:
    mark_data_sizes(module.graph)
    *nodes, output = module.graph.nodes
    given = iter(arguments)
    for node in nodes:
        if node.op == "placeholder":
            t.values[node] = next(given)
            t.define_sizes(node)
        else:
            add_node(t, node)
    return [as_value(t, t.operand(x)) for x in results_of(output.args[0]) if x is not None]


def cond(t: Translator, fakes: Any, key: Value | None, *arguments: Any) -> list[Value | None]:
    flag, yes, no, operands = arguments
    results = iter(
        t.graph.if_(
            as_value(t, flag).to(torch.bool),
            true_branch=lambda: add_subgraph(t, yes, operands),
            false_branch=lambda: add_subgraph(t, no, operands),
            results=sum(fake is not None for fake in fakes),
        )
    )
    return [None if fake is None else next(results) for fake in fakes]


def next_key(key: Value) -> Value:
    return key.apply("random_bits", shape=[2], dtype=torch.uint32).to(key.dtype)


def while_loop(t: Translator, fakes: Any, key: Value | None, *arguments: Any) -> list[Value]:
    """A loop that draws random numbers also carries a key, which each iteration replaces."""
    test, body, carried, others = arguments
    count, outer_key = len(carried), t.key

    def add(module: GraphModule, *values: Value) -> list[Value]:
        t.key = values[count] if key else outer_key
        try:
            results = add_subgraph(t, module, [*values[:count], *others])
            return [*results, next_key(t.random_key())] if key and module is body else results
        finally:
            t.key = outer_key

    start = [*(as_value(t, x) for x in carried), *([next_key(key)] if key else [])]
    regions = {"cond": partial(add, test), "body": partial(add, body)}
    return list(t.graph.while_(*start, **regions, results=count))


CONTROL_FLOW: dict[Any, Callable[..., Any]] = {
    torch.ops.higher_order.cond: cond,
    torch.ops.higher_order.while_loop: while_loop,
}
