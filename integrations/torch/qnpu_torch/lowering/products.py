# SPDX-License-Identifier: MIT
"""Matrix products and attention."""

import math
from typing import Any

from ..graph import F32, Operand, Value
from ..library import attention_options
from .registry import Call, lowers, require

SHORTEST_SUM, MOST_PIECES = 256, 12


@lowers("mm bmm _int_mm")
def multiply(c: Call, a: Value, b: Value) -> Value:
    require(a.is_float or c.dtype != a.dtype, "the MME's only integers are int8, by _int_mm")
    depth = a.shape[-1]
    if a.dtype != F32 or not isinstance(depth, int) or depth < 2 * SHORTEST_SUM:
        return a @ b
    # The MME adds sequentially. Summing in pieces keeps the error as small as a CPU library's.
    step = SHORTEST_SUM * -(-depth // (SHORTEST_SUM * MOST_PIECES))
    total = a.slice(-1, 0, step) @ b.slice(-2, 0, step)
    for start in range(step, depth, step):
        count = min(step, depth - start)
        total += a.slice(-1, start, count) @ b.slice(-2, start, count)
    return total


@lowers("addmm baddbmm")
def multiply_add(
    c: Call, addend: Value, a: Value, b: Value, beta: Operand, alpha: Operand
) -> Value:
    result = multiply(c, a, b) * alpha
    return result if beta == 0 else result + addend * beta


@lowers("_scaled_mm")
def multiply_scaled(
    c: Call, a: Value, b: Value, scale_a: Value, scale_b: Value, bias: Value | None, *rest: Any
) -> Value:
    require(rest[0] is None and scale_a.dtype == scale_b.dtype == F32, "its scales are unusual")
    result = (a @ b) * (scale_a * scale_b)
    return result + bias if bias else result


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    c: Call,
    q: Value,
    k: Value,
    v: Value,
    dropout: float,
    causal: bool,
    mask: Value | None,
    scale: Any,
) -> list[Value | None]:
    require(not dropout and isinstance(scale, float | None), "it has dropout, or a varying scale")
    g, queries, keys = c.graph, q.shape[2], k.shape[2]
    # The op sets no guard that would give these one symbol for their length.
    v = v.slice(2, 0, keys)
    if mask and mask.rank and mask.shape[-1] != 1:
        mask = mask.slice(-1, 0, keys)
    # PyTorch lines the first query up with the first key, and the library the last with the last.
    if causal and queries != keys:
        seen = g.arange(keys) <= g.arange(queries).unsqueeze(1)
        mask, causal = seen.where(mask or q.beside(0), -math.inf), False
    if scale == 0:
        q, scale = q * 0, 1.0
    options = attention_options(mask and mask.handle, scale or 0, causal)
    heads_inside = (x.transpose(1, 2) for x in (q, k, v))
    return [g.op("attention", *heads_inside, options).transpose(1, 2), None]
