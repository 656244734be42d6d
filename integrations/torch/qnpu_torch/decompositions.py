# SPDX-License-Identifier: MIT
"""The decompositions that are applied before a graph is translated. Most are PyTorch's own."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from .lowering import LOWERINGS

aten = torch.ops.aten

BEYOND_CORE = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional _log_softmax
    _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _unsafe_index_put _upsample_nearest_exact1d
    _upsample_nearest_exact2d addmv aminmax batch_norm_backward diagonal dist dot hardtanh
    linalg_vector_norm logsumexp max_unpool2d native_batch_norm native_group_norm std_mean unfold
    upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d
    upsample_nearest2d_backward vdot
"""


def attention_backward(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    """Recomputes the weights, so that the forward graph need not save them."""
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    groups = k.shape[1]
    if groups != q.shape[1]:
        k, v = (x.repeat_interleave(q.shape[1] // groups, 1) for x in (k, v))
    scores = (q @ k.mT).float() * scale
    if is_causal:
        hidden = torch.arange(k.shape[-2]) > torch.arange(q.shape[-2])[:, None]
        scores = scores.masked_fill(hidden, -math.inf)
    if attn_mask is not None:
        scores = scores + attn_mask
    weights = aten._safe_softmax(scores, -1)
    slopes = (grad @ v.mT).float()
    slopes = (scale * weights * (slopes - (slopes * weights).sum(-1, keepdim=True))).to(q.dtype)
    for_k, for_v = slopes.mT @ q, weights.to(q.dtype).mT @ grad
    if groups != q.shape[1]:
        for_k, for_v = (x.unflatten(1, (groups, -1)).sum(2) for x in (for_k, for_v))
    # With the strides that the op promises, on which later views rely.
    results = slopes @ k, for_k, for_v
    return tuple(x.transpose(1, 2).contiguous().transpose(1, 2) for x in results)


def averages(outputs: int, inputs: int, like: Tensor) -> Tensor:
    """The matrix that pools one axis adaptively."""
    rows, columns = torch.arange(outputs)[:, None], torch.arange(inputs)
    inside = (rows * inputs < (columns + 1) * outputs) & (columns * outputs < (rows + 1) * inputs)
    return (inside / inside.float().sum(1, keepdim=True)).to(like.dtype)


def adaptive_pool(x: Tensor, size: Sequence[int]) -> Tensor:
    wide = x.float()
    pooled = averages(size[0], x.shape[-2], wide) @ wide @ averages(size[1], x.shape[-1], wide).mT
    return pooled.to(x.dtype)


def adaptive_pool_backward(grad: Tensor, x: Tensor) -> Tensor:
    wide = grad.float()
    down, across = (averages(grad.shape[axis], x.shape[axis], wide) for axis in (-2, -1))
    return (down.mT @ wide @ across).to(x.dtype)


def diagonal_scatter(
    x: Tensor, new: Tensor, offset: int = 0, first: int = 0, second: int = 1
) -> Tensor:
    square = x.movedim((first, second), (0, 1))
    along = torch.arange(new.shape[-1])
    places = along + max(-offset, 0), along + max(offset, 0)
    return square.index_put(places, new.movedim(-1, 0).to(x.dtype)).movedim((0, 1), (first, second))


def dropout(x: Tensor, rate: float, training: bool | None) -> tuple[Tensor, Tensor]:
    """PyTorch's own would draw in the type of `x`. Split so, only the mask need be saved."""
    if training is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = ~aten.bernoulli.p(torch.empty_like(x, dtype=torch.bool), rate)
    return x * kept * (1 / (1 - rate) if rate < 1 else 0), kept


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(_core_aten_decompositions_post_autograd())
    table |= get_decompositions([getattr(aten, name) for name in BEYOND_CORE.split()])
    table |= {
        aten.native_dropout.default: dropout,
        aten._scaled_dot_product_flash_attention_for_cpu_backward.default: attention_backward,
        aten._adaptive_avg_pool2d.default: adaptive_pool,
        aten._adaptive_avg_pool2d_backward.default: adaptive_pool_backward,
        aten.diagonal_scatter.default: diagonal_scatter,
    }
    return {op: function for op, function in table.items() if op not in LOWERINGS}
