# SPDX-License-Identifier: MIT
"""Partitions an FX graph into segments for the device, and the remaining nodes for the CPU.

Segment N runs before the CPU's nodes of stage N, and after those of earlier stages. Most graphs
are one segment and nothing else.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from . import status
from .data_sizes import defined_by, has_known_sizes, learn_sizes, mark_data_sizes, sized_by
from .library import AccelError
from .lowering import memory_order
from .regions import attribute, is_subgraph
from .segment import COPY_INTO, Port, Segment
from .sizes import Symbols, evaluator, expression
from .status import UnsupportedError
from .translate import SYMBOLIC, Translator, is_size, val

aten = torch.ops.aten
# These compute nothing, so they stay on the CPU.
BOOKKEEPING = {
    aten._assert_async.msg,
    aten._assert_scalar.default,
    aten._local_scalar_dense.default,
    aten.sym_constrain_range_for_size.default,
}


@dataclass(frozen=True)
class Role:
    """What a graph is for. Its outputs from `visible` on stay in HBM."""

    visible: int
    is_backward: bool


def is_derived_size(node: Node) -> bool:
    """Whether it can be computed from the sizes of the inputs and of earlier results."""
    is_number = isinstance(val(node), SYMBOLIC | int)
    is_derived = has_known_sizes(node) and not defined_by(node)
    return is_number and node.op == "call_function" and is_derived


def is_bookkeeping(node: Node) -> bool:
    values = tree_leaves([val(each) for each in (node, *node.all_input_nodes)])
    return node.target in BOOKKEEPING or not any(isinstance(each, Tensor) for each in values)


def is_view(node: Node) -> bool:
    maker = node.args[0] if node.target is operator.getitem else node
    return bool(getattr(maker.target, "is_view", False))


def viewed(node: Node) -> Node:
    """The node of which this is a view, however many steps away; or itself."""
    while is_view(node):
        node = node.args[0]
    return node


def is_dense(fake: Any) -> bool:
    return bool(torch._prims_common.is_non_overlapping_and_dense_or_false(fake))


def find_symbols(placeholders: Sequence[Node]) -> dict[Any, tuple[int, int | None]]:
    """For each, the argument that gives it, and the axis if that is a tensor."""
    sources: dict[Any, tuple[int, int | None]] = {}
    for index, fake in enumerate(map(val, placeholders)):
        sizes = enumerate(fake.shape) if isinstance(fake, Tensor) else [(None, fake)]
        for axis, size in sizes:
            if isinstance(size, torch.SymInt) and expression(size).is_Symbol:
                sources.setdefault(expression(size), (index, axis))
    return sources


def counted(op: Any) -> Callable[..., Any]:
    def run_on_cpu(*args: Any, **kwargs: Any) -> Any:
        status.cpu_ops[str(op)] += 1
        return op(*args, **kwargs)

    return run_on_cpu


class Plan:
    """Call it with the arguments of the graph."""

    def __init__(self, module: GraphModule, role: Role) -> None:
        self.module, self.role = module, role
        mark_data_sizes(module.graph)
        self.nodes: list[Node] = list(module.graph.nodes)
        self.results = list(self.nodes.pop().args[0])
        self.sources = find_symbols([node for node in self.nodes if node.op == "placeholder"])
        self.on_cpu = {node for node in self.nodes if node.op != "call_function"}
        self.fallbacks: set[Node] = set()
        self.stages: dict[Node, int] = {}
        self.run: Callable[..., Any] | None = None

    def __call__(self, args: list[Any]) -> Any:
        known = {
            symbol: args[index] if axis is None else args[index].shape[axis]
            for symbol, (index, axis) in self.sources.items()
        }
        if not self.run:
            self.try_nodes(known)
            self.assign_stages()
            self.run = Writer(self).write()
        given = args.copy()
        # This lets PyTorch release saved tensors.
        args.clear()
        return self.run(known, *given)

    def try_nodes(self, known: Symbols) -> None:
        """Finds those that the device cannot run, by translating them at this call's sizes.

        That graph is thrown away: the cuts are not known until its end, and a segment's own has
        symbols for its sizes if it can.
        """
        trial = Translator(known)
        for node in self.nodes:
            if node in self.on_cpu or is_derived_size(node):
                continue
            if is_bookkeeping(node) or (
                node.target is operator.getitem and node.args[0] in self.on_cpu
            ):
                self.on_cpu.add(node)
                continue
            try:
                if node.target is COPY_INTO:
                    map_arg(node.args, trial.argument)
                    trial.values[node] = trial.values[node.args[0]]
                    if node.args[0].op != "placeholder":
                        raise UnsupportedError("it writes to what is not an input")
                    continue
                trial.add(node)
                for user in node.users:
                    if user.target is operator.getitem and user.users and not is_size(user):
                        trial.lower(user)
            except (UnsupportedError, AccelError, GuardOnDataDependentSymNode) as error:
                status.fall_back(str(node.target), str(error))
                trial.values.pop(node, None)
                self.fallbacks.add(node)
                self.on_cpu.add(node)

    def needs(self, node: Node) -> Iterator[tuple[Node, bool]]:
        """The nodes that must precede it, and whether each one's result comes through the CPU."""
        for source in *node.all_input_nodes, *sized_by(node):
            if not is_derived_size(source):
                yield source, source in self.on_cpu
                continue
            for definer in sized_by(source):
                yield definer, definer in self.on_cpu or not is_size(source)

    def assign_stages(self) -> None:
        writes = [node for node in self.nodes if node.target is COPY_INTO]
        for node in self.nodes:
            if node.op != "call_function" or is_derived_size(node):
                self.stages[node] = -1
            elif node.target is not COPY_INTO:
                on_device = node not in self.on_cpu
                self.stages[node] = max(
                    (
                        self.stages[source] + (on_device and by_host)
                        for source, by_host in self.needs(node)
                    ),
                    default=-1,
                )
                self.stages[node] = max(self.stages[node], 0 if on_device else -1)
        # Place it after every node that reads the old values.
        last = max((stage + (n in self.on_cpu) for n, stage in self.stages.items()), default=0)
        self.stages |= dict.fromkeys(writes, max(last, 0))


class Writer:
    """Writes a plan as Python code."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.role = plan, plan.role
        self.graph = torch.fx.Graph()
        self.known = self.graph.placeholder("known")
        self.made: dict[Node, Node] = {}
        self.orders: dict[Node, tuple[int, ...]] = {}
        self.kept: set[Node] = set()
        self.shown: set[Node] = set()
        visible = {node for node in plan.results[: self.role.visible] if isinstance(node, Node)}
        # How many of the results that the caller sees share each tensor's memory.
        self.sharers = Counter(map(viewed, visible))
        for index, node in enumerate(plan.results):
            if isinstance(node, Node) and not is_derived_size(node):
                self.want(node, index < self.role.visible)

    def is_free_view(self, node: Node, visible: bool) -> bool:
        """Whether to have the CPU make this output as a view, which moves no data."""
        base = viewed(node)
        if base is node or self.role.is_backward:
            return False
        if visible:
            return base.op == "placeholder" or self.sharers[base] > 1
        return base.op == "placeholder" and is_dense(val(node))

    def want(self, node: Node, visible: bool) -> None:
        if self.is_free_view(node, visible):
            node = viewed(node)
        (self.shown if visible else self.kept).add(node)

    def fetch(self, node: Node) -> Node:
        if node not in self.made:
            if is_derived_size(node):
                function = evaluator(expression(val(node)))
                self.made[node] = self.graph.call_function(function, (self.known,))
            else:
                self.made[node] = self.graph.node_copy(node, self.fetch)
        return self.made[node]

    def fetch_view(self, node: Node) -> Node:
        return self.graph.node_copy(node, self.fetch_view) if is_view(node) else self.fetch(node)

    def fetch_result(self, index: int, node: Any) -> Any:
        if not isinstance(node, Node):
            return node
        is_free = self.is_free_view(node, index < self.role.visible)
        return self.fetch_view(node) if is_free else self.fetch(node)

    def input_order(self, node: Node) -> tuple[int, ...]:
        return self.orders.get(node) or memory_order(val(node))

    def output_order(self, node: Node, to_host: bool) -> tuple[int, ...]:
        fake = val(node)
        if self.role.is_backward and not to_host:
            # A gradient is used without a copy only if it has its parameter's layout.
            channels_last = memory_order(fake) == (0, 2, 3, 1)
            return (0, 2, 3, 1) if channels_last else tuple(range(fake.dim()))
        return memory_order(fake)

    def add_segment(self, nodes: list[Node]) -> None:
        plan, inside = self.plan, set(nodes)
        sources = dict.fromkeys(source for node in nodes for source in node.all_input_nodes)
        inputs = [
            Port(node, self.input_order(node))
            for node in sources
            if node not in inside and not is_size(node) and not is_subgraph(node)
        ]
        outputs = []
        for node in nodes:
            users = [u for u in node.users if u.op != "output" and not is_derived_size(u)]
            to_host = node in self.shown or any(user in plan.on_cpu for user in users)
            if node.target is COPY_INTO:
                self.made[node] = self.fetch(node.args[0])
            elif to_host or node in self.kept or not inside.issuperset(users):
                self.orders[node] = self.output_order(node, to_host)
                outputs.append(Port(node, self.orders[node], to_host))
        if outputs or any(node.target is COPY_INTO or defined_by(node) for node in nodes):
            segment = Segment(nodes, inputs, outputs, " (backward)" * self.role.is_backward)
            given = [self.fetch(port.node) for port in inputs]
            results = self.graph.call_function(segment, (self.known, *given))
            for index, port in enumerate(outputs):
                self.made[port.node] = self.graph.call_function(operator.getitem, (results, index))

    def add_cpu_node(self, node: Node) -> None:
        if node.op == "get_attr":
            constant = attribute(node)
            self.made[node] = self.graph.call_function(lambda: constant)
        elif node.op == "placeholder":
            self.made[node] = self.graph.placeholder(node.name)
        elif node in self.plan.fallbacks:
            # That op needs the exact strides of its operand.
            is_strided = node.target is aten.as_strided.default
            fetch = self.fetch_view if is_strided else self.fetch
            args, kwargs = map_arg((node.args, node.kwargs), fetch)
            self.made[node] = self.graph.call_function(counted(node.target), args, kwargs)
        else:
            self.fetch(node)
        if defined_by(node) and node.op != "placeholder":
            self.graph.call_function(
                lambda known, result: learn_sizes(known, node, result),
                (self.known, self.made[node]),
            )

    def write(self) -> Callable[..., Any]:
        plan = self.plan
        stages: dict[int, tuple[list[Node], list[Node]]] = {}
        for node in plan.nodes:
            if not is_derived_size(node):
                stages.setdefault(plan.stages[node], ([], []))[node in plan.on_cpu].append(node)
        for _, (on_device, on_cpu) in sorted(stages.items()):
            self.add_segment([node for node in on_device if self.is_needed(node)])
            for node in on_cpu:
                self.add_cpu_node(node)
        self.graph.output([self.fetch_result(*each) for each in enumerate(plan.results)])
        forward: Callable[..., Any] = GraphModule({}, self.graph).forward
        return forward

    def is_needed(self, node: Node) -> bool:
        return bool(node.users or defined_by(node)) or node.target is COPY_INTO
