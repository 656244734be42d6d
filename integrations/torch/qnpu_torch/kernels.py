# SPDX-License-Identifier: MIT
"""Kernels that accel-cc has built, as custom ops of PyTorch."""

import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import program, status
from .device import device
from .graph import Graph, Value, code_of, raw
from .library import fetch, lib, sized
from .lowering import LOWERINGS
from .program import Family
from .segment import check_range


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
    kernel, programs = fetch(lib.kernel_load, os.fsencode(path)), Family()

    def add_call(graph: Graph, *args: Any) -> Value:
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
        return graph.op("kernel", call)

    def stand_in(*args: Any) -> Any:
        launch = describe(*args)
        return torch.empty(launch.shape, dtype=launch.dtype)

    def graph_of(args: Sequence[Any]) -> Graph:
        graph = Graph()
        operands = [
            graph.input("x", a.dtype, a.shape) if isinstance(a, Tensor) else a for a in args
        ]
        graph.output("result", add_call(graph, *operands))
        return graph

    def run_alone(*args: Any) -> Any:
        key = [(a.shape, a.dtype) if isinstance(a, Tensor) else a for a in args]
        job, launch = programs.member(key, lambda: graph_of(args)), describe(*args)
        inputs = [a.detach() for a in args if isinstance(a, Tensor)]
        if program.recording is not None:
            result = stand_in(*args).zero_()
            job.note([x.nbytes for x in (*inputs, result)])
            return result
        chip = device()
        for x in inputs:
            check_range(x)
        result = chip.empty(launch.shape, launch.dtype)
        job.run([*map(chip.upload, inputs), result])
        status.device_ops[str(op._opoverload)] += 1
        return chip.download(result)

    op = torch.library.custom_op(name, run_alone, mutates_args=(), schema=schema)
    op.register_fake(stand_in)
    LOWERINGS[op._opoverload] = lambda c, *args: add_call(c.graph, *args)
    return op
