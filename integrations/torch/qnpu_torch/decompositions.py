# SPDX-License-Identifier: MIT
"""The decompositions that are applied before a graph is translated. Most are PyTorch's own."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch._guards import detect_fake_mode

from .graph import for_arithmetic
from .lowering import LOWERINGS

aten = torch.ops.aten

BEYOND_CORE = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional
    _unsafe_index_put addmv aminmax batch_norm_backward diagonal dist dot hardtanh
    linalg_vector_norm std_mean unfold vdot
    rrelu_with_noise_backward tril_indices triu_indices
    as_strided_copy narrow_copy permute_copy unbind_copy view_copy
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
    """The forward graph then need not save `out` and `logsumexp`."""
    return tuple(torch.ops.qnpu.attention_backward(grad, q, k, v, attn_mask, is_causal, scale))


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


def multinomial(p: Tensor, count: int, replacement: bool = False, *, generator: Any = None) -> Any:
    if generator is not None:
        return NotImplemented
    p = p.double()
    is_valid = ((p >= 0) & p.isfinite()).all() & (p.sum(-1) > 0).all()
    aten._assert_async.msg(is_valid, "multinomial needs finite weights >= 0, and not only zeros")
    if not replacement:
        return (p / aten.exponential(p)).topk(count).indices
    ends = p.cumsum(-1)
    # These are above 0, so that an element whose weight is 0 is never found.
    points = 1 - torch.rand(*p.shape[:-1], count, dtype=p.dtype)
    return torch.searchsorted(ends, points * ends[..., -1:])


def as_strided_scatter(
    x: Tensor, new: Tensor, shape: Any, strides: Any, offset: int | None = None
) -> Any:
    if not x.is_contiguous() or x.storage_offset() != 0:
        return NotImplemented
    places = torch.arange(x.numel()).as_strided(shape, strides, offset)
    return x.flatten().index_put((places,), new.to(x.dtype)).view(x.shape)


def read_size(number: Tensor) -> Any:
    """A size with no bound cannot be planned for, so the host reads it between two jobs."""
    with patch.object(detect_fake_mode(), "allow_scalar_outputs", True):
        size = number.clamp(min=0).item()
    torch._check(size >= 0)
    return size


def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Any:
    is_valid = x.dim() == 1 and not x.is_floating_point() and x.dtype != torch.bool
    torch._check(is_valid, lambda: "bincount needs a vector of integers")
    torch._check(minlength >= 0, lambda: "bincount needs minlength >= 0")
    places = x.long()
    aten._assert_async.msg((places >= 0).all(), "bincount needs integers >= 0")
    size = read_size(torch.cat((places + 1, places.new_full((1,), minlength))).max())
    if weights is None:
        weights = torch.ones_like(places)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    torch._check(weights.shape == x.shape, lambda: "bincount needs a weight for each integer")
    return weights.new_zeros(size).scatter_add(0, places, weights)


def repeat_interleave(counts: Tensor, *, output_size: int | None = None) -> Any:
    if output_size is None:
        output_size = read_size(counts.sum())
    is_valid = (counts >= 0).all() & (counts.sum() == output_size)
    aten._assert_async.msg(is_valid, "repeats must be >= 0, and add up to output_size")
    places = torch.searchsorted(counts.cumsum(0), torch.arange(output_size), right=True)
    return places.clamp(max=counts.numel() - 1).to(counts.dtype)


def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Any:
    if not x.dim() or not x.numel():
        return torch.full((size, x.dim()), fill_value)
    places = torch.searchsorted((x != 0).flatten().cumsum(0), torch.arange(size), right=True)
    steps = [math.prod(x.shape[axis + 1 :]) for axis in range(x.dim())]
    coordinates = [places // step % length for step, length in zip(steps, x.shape, strict=True)]
    return torch.where(places[:, None] < x.numel(), torch.stack(coordinates, 1), fill_value)


def mode(x: Tensor, axis: int = -1, keepdim: bool = False) -> Any:
    """The end of the first of the longest runs, once the elements are sorted."""
    if not x.dim():
        return x.clone(), torch.zeros((), dtype=torch.int64)
    values, order = x.transpose(axis, -1).sort(stable=True)
    places = torch.arange(values.shape[-1])
    starts = torch.where(values != values.roll(1, -1), places, 0).cummax(-1).values
    end = (places - starts).argmax(-1, keepdim=True)
    results = (each.gather(-1, end).transpose(axis, -1) for each in (values, order))
    return tuple((each if keepdim else each.squeeze(axis)).contiguous() for each in results)


def weight_norm(v: Tensor, g: Tensor, axis: int = 0) -> tuple[Tensor, Tensor]:
    """PyTorch's own takes one norm of a whole vector, where each element needs its own."""
    norms = v.to(for_arithmetic(v.dtype)).square().sum_to_size(g.shape).sqrt()
    return (v * (g / norms)).to(v.dtype), norms


def weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, axis: int) -> Any:
    unit = v / norms
    along = (grad * unit).sum_to_size(g.shape)
    return (g / norms * (grad - unit * along)).to(v.dtype), along.to(g.dtype)


def trilinear(*arguments: Any) -> Tensor:
    """Three tensors, the axes that each one lacks, and the axes to sum."""
    tensors, lacking, summed = arguments[:3], arguments[3:6], arguments[6]
    rank = tensors[0].dim() + len(lacking[0])

    def others(axes: list[int]) -> list[int]:
        return sorted(set(range(rank)) - {axis % rank for axis in axes})

    terms = [each for x, axes in zip(tensors, lacking, strict=True) for each in (x, others(axes))]
    return torch.einsum(*terms, others(summed)).contiguous()


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(_core_aten_decompositions_post_autograd())
    table |= get_decompositions([getattr(aten, name) for name in BEYOND_CORE.split()])
    table |= {
        aten.native_dropout.default: dropout,
        aten.multinomial.default: multinomial,
        aten.as_strided_scatter.default: as_strided_scatter,
        aten.bincount.default: bincount,
        aten.repeat_interleave.Tensor: repeat_interleave,
        aten.nonzero_static.default: nonzero_static,
        aten.mode.default: mode,
        aten._weight_norm_interface.default: weight_norm,
        aten._weight_norm_interface_backward.default: weight_norm_backward,
        aten._trilinear.default: trilinear,
        aten._scaled_dot_product_flash_attention_for_cpu_backward.default: attention_backward,
        aten.diagonal_scatter.default: diagonal_scatter,
    }
    return {op: function for op, function in table.items() if op not in LOWERINGS}
