# SPDX-License-Identifier: MIT
"""Ops that make a tensor from nothing."""

from typing import Any

from ..graph import F64, I64, Operand, Value
from .registry import Call, lowers


@lowers("full full_like")
def full(c: Call, _: Any, number: Operand, *options: Any) -> Value:
    return c.graph.full(c.shape, number, c.dtype)


@lowers("scalar_tensor")
def scalar_tensor(c: Call, number: Operand, *options: Any) -> Value:
    return c.graph.number(number, c.dtype)


@lowers("empty.memory_format empty_strided new_empty_strided empty_permuted _efficientzerotensor")
def empty(c: Call, *_: Any) -> Value:
    return c.graph.full(c.shape, 0, c.dtype)


@lowers("arange.start_step")
def arange(c: Call, start: Operand, end: Operand, step: Operand, *options: Any) -> Value:
    if (start, step) == (0, 1):
        counted: Value = c.graph.iota(dtype=c.dtype, shape=c.shape)
        return counted
    # The CPU also computes in 64 bits, and rounds once.
    wide = F64 if c.dtype.is_floating_point else I64
    steps: Value = c.graph.iota(dtype=wide, shape=c.shape)
    return steps * c.operand(step, wide) + c.operand(start, wide)


@lowers("prims::iota")
def iota(c: Call, length: Operand, start: Operand, step: Operand, *options: Any) -> Value:
    return arange(c, start, length, step)
