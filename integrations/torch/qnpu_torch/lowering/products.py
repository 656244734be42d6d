# SPDX-License-Identifier: MIT
"""Matrix products, attention and distances."""

from typing import Any

import torch
from torch import Tensor

from ..graph import F32, Operand, Value, for_arithmetic
from .registry import Call, lowers, require

aten = torch.ops.aten


@lowers("mm bmm _int_mm")
def multiply(c: Call, a: Value, b: Value) -> Value:
    return a.apply("matmul", b, dtype=for_arithmetic(c.dtype))


@lowers("addmm baddbmm addbmm")
def multiply_add(
    c: Call, addend: Value, a: Value, b: Value, beta: Operand, alpha: Operand
) -> Value:
    if alpha == 0:
        result = c.graph.full(c.shape, 0, for_arithmetic(c.dtype))
    elif a.rank > len(c.shape):
        axes = {"lhs_contracting_dimensions": [0, 2], "rhs_contracting_dimensions": [0, 1]}
        result = a.apply("dot_general", b, dtype=for_arithmetic(c.dtype), **axes) * alpha
    else:
        result = multiply(c, a, b) * alpha
    return result if beta == 0 else result + addend * beta


@lowers("_scaled_mm")
def multiply_scaled(
    c: Call, a: Value, b: Value, scale_a: Value, scale_b: Value, bias: Value | None, *rest: Any
) -> Value:
    require(rest[0] is None and scale_a.dtype == scale_b.dtype == F32, "its scales are unusual")
    result = a.apply("matmul", b, dtype=F32) * (scale_a * scale_b)
    return result + bias if bias else result


@lowers("_grouped_mm")
def multiply_grouped(
    c: Call, a: Value, b: Value, ends: Value | None, bias: Value | None, dtype: Any
) -> Value:
    require(bias is None, "it has a bias")
    return a.apply("grouped_matmul" if ends else "matmul", b, ends, dtype=c.dtype)


def attend(op: str, *operands: Value, mask: Value | None, causal: bool, scale: Any) -> Any:
    """The operands end with k and v. The library has the heads inside the tokens."""
    *others, k, v = operands
    keys = k.shape[2]
    # The op sets no guard that would give these one symbol for their length.
    v = v.slice(2, 0, keys)
    if mask and mask.rank and mask.shape[-1] != 1:
        mask = mask.slice(-1, 0, keys)
    tensors = [x.transpose(1, 2) for x in (*others, k, v)]
    return k.graph.apply(op, *tensors, mask, scale=scale, causal=causal, upper_left=True)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(c: Call, q: Value, k: Value, v: Value, *options: Any) -> list[Value | None]:
    dropout, causal, mask, scale = options
    require(not dropout, "it has dropout")
    return [
        attend("attention", q, k, v, mask=mask, causal=causal, scale=scale).transpose(1, 2),
        None,
    ]


Tensors = tuple[Tensor, Tensor, Tensor]


@torch.library.custom_op("qnpu::attention_backward", mutates_args=())  # type: ignore[untyped-decorator]
def attention_backward(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
) -> Tensors:
    """Unlike ATen's op, it needs nothing that the forward pass computed."""
    options = {"attn_mask": mask, "scale": scale}
    saved = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0.0, causal, **options)
    results: Tensors = aten._scaled_dot_product_flash_attention_for_cpu_backward(
        grad, q, k, v, *saved, 0.0, causal, **options
    )
    return results


@attention_backward.register_fake  # type: ignore[untyped-decorator]
def attention_gradients_like(grad: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    """With the strides that ATen's op promises, on which later views rely."""
    return tuple(x.new_empty(x.transpose(1, 2).shape).transpose(1, 2) for x in arguments[:3])


@lowers("qnpu::attention_backward")
def attention_gradients(c: Call, *arguments: Any) -> list[Value]:
    *tensors, mask, causal, scale = arguments
    results = attend("attention_gradient", *tensors, mask=mask, causal=causal, scale=scale)
    return [x.transpose(1, 2) for x in results]


@lowers("_cdist_forward")
def distances(c: Call, a: Value, b: Value, p: float, mode: Any) -> Value:
    return a.apply("distances", b, p=p)


@lowers("_cdist_backward")
def distances_backward(c: Call, grad: Value, a: Value, b: Value, p: float, result: Any) -> Value:
    # Only then does the op not broadcast its result over the batch.
    if 0 in b.shape:
        return c.graph.full(c.shape, 0, c.dtype)
    return grad.apply("distances_gradient", a, b, p=p)


@lowers("_pdist_forward")
def pair_distances(c: Call, x: Value, p: float) -> Value:
    return x.apply("pair_distances", p=p)


@lowers("_pdist_backward")
def pair_distances_backward(c: Call, grad: Value, x: Value, p: float, result: Any) -> Value:
    return grad.apply("pair_distances_gradient", x, p=p)
