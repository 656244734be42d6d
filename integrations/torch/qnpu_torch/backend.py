# SPDX-License-Identifier: MIT
"""The backend of torch.compile."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from . import program
from .decompositions import decompositions
from .device import device
from .graph import DTYPES
from .lowering.resizing import whole_resizes
from .partition import partition
from .plan import Plan, Role, is_dense, viewed
from .segment import check_range
from .translate import val


def is_state(node: Node, example: Any) -> bool:
    """Whether an input is a parameter or a buffer of a module."""
    marked = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    is_plain = type(example) in (Tensor, torch.nn.Parameter) and example.layout == torch.strided
    return (
        is_plain
        and example.dtype in DTYPES
        and example.device.type == "cpu"
        and (bool(marked) or isinstance(example, torch.nn.Parameter))
    )


def stride_from_base(node: Node) -> None:
    """as_strided() needs the base's memory, but a device view has only its own elements."""
    view, shape, strides, offset = [*node.args, node.kwargs.get("storage_offset")][:4]
    base = viewed(view)
    if base is not view and is_dense(val(base)) and val(base).dtype == val(view).dtype:
        offset = val(view).storage_offset() if offset is None else offset
        node.args, node.kwargs = (base, shape, strides, offset), {}


def boxed(module: GraphModule, role: Role) -> Callable[[list[Any]], Any]:
    for node in module.graph.find_nodes(
        op="call_function", target=torch.ops.aten._assert_tensor_metadata.default
    ):
        module.graph.erase_node(node)
    for node in module.graph.find_nodes(
        op="call_function", target=torch.ops.aten.as_strided.default
    ):
        stride_from_base(node)
    plan: Any = Plan(module, role)
    plan._boxed_call = True
    return plan  # type: ignore[no-any-return]


def check_settings(mode: str | None, options: Mapping[str, Any]) -> None:
    """These tune Inductor. They are accepted so that scripts run unchanged, and do nothing."""
    modes = torch._inductor.list_mode_options()
    if mode is not None and mode not in modes:
        raise ValueError(f"mode is {mode!r}, but must be one of {', '.join(modes)}")
    for name in options:
        if name.replace("-", "_") not in torch._inductor.list_options():
            raise ValueError(f"{name!r} is not among torch._inductor.list_options()")


def compile_graph(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    check_settings(mode, options or {})

    def forward(graph: GraphModule, _: Any) -> Any:
        return boxed(graph, Role(TracingContext.get().fw_metadata.num_forward, False))

    def backward(graph: GraphModule, _: Any) -> Any:
        return boxed(graph, Role(0, True))

    inputs = zip(module.graph.find_nodes(op="placeholder"), examples, strict=True)
    state = [index for index, (node, example) in enumerate(inputs) if is_state(node, example)]
    with whole_resizes():
        compiled = aot_autograd(
            fw_compiler=forward,
            bw_compiler=backward,
            decompositions=decompositions(),
            partition_fn=partition,
            keep_inference_input_mutations=True,
        )(module, examples)

    def run(*args: Any) -> Any:
        if state and program.recording is None:
            chip = device()
            for index in state:
                if not chip.holds(args[index]):
                    check_range(args[index].detach())
                    chip.adopt(args[index])
        return compiled(*args)

    return run
