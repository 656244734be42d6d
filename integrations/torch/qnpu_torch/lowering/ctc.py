# SPDX-License-Identifier: MIT
"""ctc_loss() and its gradient.

ATen's op also returns a table whose size depends on data, so Dynamo keeps it out of every graph.
While PyTorch traces, ctc_loss() on the CPU therefore calls the ops here, which have no such result.
That holds for every backend once this module is loaded, so they also have kernels for the CPU.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._guards import detect_fake_mode

from .registry import lowers
from .resizing import DECOMPOSING_KEYS

aten = torch.ops.aten
# The values of ATen's argument `reduction`.
NONE, MEAN, SUM = range(3)
OPERANDS = "Tensor x, Tensor targets, Tensor input_lengths, Tensor target_lengths"
OPTIONS = "int blank, bool zero_infinity"


def losses_on_cpu(*arguments: Any) -> Any:
    losses = aten._ctc_loss.Tensor(*arguments)[0]
    return losses.masked_fill(losses == torch.inf, 0) if arguments[-1] else losses


def gradient_on_cpu(*arguments: Any) -> Any:
    *operands, grad, blank, zero_infinity = arguments
    saved = aten._ctc_loss.Tensor(*operands, blank, zero_infinity)
    return aten._ctc_loss_backward.Tensor(
        grad, *operands, *saved, blank, zero_infinity
    ).contiguous()


def define(name: str, operands: str, on_cpu: Any, fake: Any) -> Any:
    schema = f"({operands}, {OPTIONS}) -> Tensor"
    op = torch.library.custom_op(f"qnpu::{name}", on_cpu, mutates_args=(), schema=schema)
    op.register_fake(fake)
    lowers(f"qnpu::{name}")(
        lambda c, *args: c.graph.apply(name, *args[:-2], blank=args[-2], zero_infinity=args[-1])
    )
    return op


losses_op = define("ctc_loss", OPERANDS, losses_on_cpu, lambda x, *_: x.new_empty(x.shape[1]))
gradient_op = define(
    "ctc_loss_gradient",
    f"{OPERANDS}, Tensor grad",
    gradient_on_cpu,
    lambda x, *_: x.new_empty(x.shape),
)


def save(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:-2])
    ctx.options = inputs[-2:]


def backward(ctx: Any, grad: Tensor) -> Any:
    return gradient_op(*ctx.saved_tensors, grad, *ctx.options), *[None] * 5


losses_op.register_autograd(backward, setup_context=save)


def may_break_graph() -> bool:
    """Lists of lengths are constants, so a break is cheaper than a compile for each batch."""
    sizes = getattr(detect_fake_mode(), "shape_env", None)
    return not (sizes and sizes.allow_dynamic_output_shape_ops)


def ctc_loss(
    op: Any,
    x: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: int = MEAN,
    zero_infinity: bool = False,
) -> Any:
    given = input_lengths, target_lengths
    if x.device.type != "cpu" or (op is aten.ctc_loss.IntList and may_break_graph()):
        key = DispatchKey.CompositeImplicitAutograd
        return op._op_dk(key, x, targets, *given, blank, reduction, zero_infinity)
    lengths = [(n if isinstance(n, Tensor) else torch.tensor(n)).reshape(-1) for n in given]
    is_batch = x.dim() != 2
    losses = losses_op(x if is_batch else x.unsqueeze(1), targets, *lengths, blank, zero_infinity)
    if reduction == MEAN:
        return (losses / lengths[1].clamp(min=1)).mean()
    return losses if reduction == NONE and is_batch else losses.sum()


for overload in aten.ctc_loss.IntList, aten.ctc_loss.Tensor:
    for decomposing in DECOMPOSING_KEYS:
        overload.py_impl(decomposing)(partial(ctc_loss, overload))
