# SPDX-License-Identifier: MIT
"""Kernels that accel-cc has built, as custom ops of PyTorch."""

import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses import FakeTensorMode

from .graph import Value, code_of, raw
from .library import fetch, lib, sized
from .lowering import LOWERINGS, Call
from .segment import MAX_VARIANTS, Port, Segment
from .translate import val


@dataclass(frozen=True)
class Launch:
    """Sizes may be symbolic, so compute them with +, -, * and //."""

    # The result's shape and dtype.
    shape: Sequence[Any]
    dtype: Any
    # The sizes of the index space, from i0 on.
    grid: Sequence[Any]
    # Sizes for tpc_arg(), and floats for tpc_float_arg().
    args: Sequence[Any] = ()


def words(numbers: Sequence[Any]) -> list[int]:
    return [
        struct.unpack("I", struct.pack("f", n))[0] if isinstance(n, float) else raw(n)
        for n in numbers
    ]


def kernel_op(
    name: str, path: str | os.PathLike[str], schema: str, describe: Callable[..., Launch]
) -> Any:
    """Defines the op `name`, as torch.library.custom_op() does, and returns it.

    `describe` takes the op's arguments, and may look at each tensor's shape and dtype. The
    tensors among them are the kernel's inputs. The op runs on the device even outside a graph.
    """
    kernel = fetch(lib.kernel_load, os.fsencode(path))

    def lower(c: Call, *args: Any) -> Value:
        launch = describe(*args)
        inputs = [arg.handle for arg in args if isinstance(arg, Value)]
        call = sized(
            "kernel_call",
            kernel=kernel,
            inputs=inputs,
            input_count=len(inputs),
            shape=words(launch.shape),
            rank=len(launch.shape),
            dtype=code_of(launch.dtype),
            grid=words(launch.grid),
            grid_rank=len(launch.grid),
            args=words(launch.args),
            arg_count=len(launch.args),
        )
        return c.graph.op("kernel", call)

    def stand_in(*args: Any) -> Any:
        launch = describe(*args)
        return torch.empty(launch.shape, dtype=launch.dtype)

    op = torch.library.custom_op(name, lambda *args: alone(*args), mutates_args=(), schema=schema)
    op.register_fake(stand_in)
    alone: Callable[..., Any] = run_alone(op._opoverload)
    LOWERINGS[op._opoverload] = lower
    return op


def run_alone(op: Any) -> Callable[..., Any]:
    """Runs the op as a one-node graph for each shape. A fallback would call this again."""
    segments: dict[Any, Segment] = {}

    def run(*args: Any) -> Any:
        key = tuple((a.shape, a.dtype) if isinstance(a, torch.Tensor) else repr(a) for a in args)
        if key not in segments:
            if len(segments) == MAX_VARIANTS:
                del segments[next(iter(segments))]
            segments[key] = segment_of(op, args)
        return segments[key]({}, *(a for a in args if isinstance(a, torch.Tensor)))[0]

    return run


def segment_of(op: Any, args: Sequence[Any]) -> Segment:
    graph, operands, inputs = torch.fx.Graph(), list(args), []
    with FakeTensorMode():
        for index, arg in enumerate(args):
            if isinstance(arg, torch.Tensor):
                operands[index] = graph.placeholder(f"x{index}")
                operands[index].meta["val"] = torch.empty(arg.shape, dtype=arg.dtype)
                inputs.append(Port(operands[index], tuple(range(arg.dim()))))
        node = graph.call_function(op, tuple(operands))
        node.meta["val"] = op(*torch.fx.map_arg(operands, val))
    return Segment([node], inputs, [Port(node, tuple(range(val(node).dim())), True)], "")
