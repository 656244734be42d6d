# SPDX-License-Identifier: MIT
"""Runs one op of libaccel on tensors, without torch.compile."""

from qnpu_torch.device import device
from qnpu_torch.graph import Graph
from qnpu_torch.program import Program


def run(op, *tensors, **attributes):
    graph, chip = Graph(), device()
    inputs = [graph.input("x", x.dtype, x.shape) for x in tensors]
    value = graph.apply(op, *inputs, **attributes)
    graph.output("y", value)
    result = chip.empty(value.shape, value.dtype)
    Program(graph).run([*map(chip.upload, tensors), result])
    return chip.download(result)
