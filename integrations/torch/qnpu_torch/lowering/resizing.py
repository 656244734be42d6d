# SPDX-License-Identifier: MIT
"""The upsampling ops behind interpolate(), and their gradients."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format

from ..graph import Size, Value
from .registry import Call, lowers

MODES = {
    **{f"upsample_nearest{n}d": "nearest" for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d": "nearest_exact" for n in (1, 2, 3)},
    "upsample_linear1d": "linear",
    "upsample_bilinear2d": "linear",
    "upsample_trilinear3d": "linear",
    "upsample_bicubic2d": "cubic",
    "_upsample_bilinear2d_aa": "linear",
    "_upsample_bicubic2d_aa": "cubic",
    "_upsample_lanczos2d_aa": "lanczos",
}
DECOMPOSING_KEYS = DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd


def resize(op: str, name: str, x: Value, sizes: Sequence[Size], options: Sequence[Any]) -> Value:
    """The options are align_corners, if the mode has it, and then a scale for each axis."""
    scales = zip(("scale_x", "scale_y", "scale_z"), options[::-1][: len(sizes)], strict=False)
    return x.apply(
        op,
        sizes=sizes,
        mode=MODES[name],
        align_corners=len(options) > len(sizes) and options[0],
        antialias=name.endswith("_aa"),
        **dict(scales),
    )


def forward(name: str, c: Call, x: Value, sizes: Sequence[Size], *options: Any) -> Value:
    return resize("resize", name, x, sizes, options)


def backward(name: str, c: Call, grad: Value, _: Any, shape: list[Size], *options: Any) -> Value:
    return resize("resize_gradient", name, grad, shape[2:], options)


for each in MODES:
    lowers(each)(partial(forward, each))
    lowers(each + "_backward")(partial(backward, each))


def with_sizes(op: Any, x: Tensor, sizes: Any, *options: Any) -> Any:
    """PyTorch's own kernel for the overload `vec` would fix symbolic sizes."""
    *align_corners, scales = options
    sizes = upsample_compute_output_size(x.shape, sizes, scales)
    return op(x, sizes, *align_corners, *(scales or ()))


def fake_gradient(grad: Tensor, _: Any, shape: Any, *options: Any) -> Tensor:
    """PyTorch's own kernels for the device `meta` take no symbolic sizes."""
    return grad.new_empty(shape).contiguous(memory_format=suggest_memory_format(grad))


def tracing_kernels() -> Iterator[tuple[Any, dict[Any, Any]]]:
    for name in MODES:
        ops, gradient = getattr(torch.ops.aten, name), getattr(torch.ops.aten, name + "_backward")
        own = ops.default.py_kernels
        yield ops.default, {key: own[key] for key in own if key not in DECOMPOSING_KEYS}
        yield ops.vec, dict.fromkeys(DECOMPOSING_KEYS, partial(with_sizes, ops.default))
        yield gradient.default, {DispatchKey.Meta: fake_gradient}


def set_kernels(kernels: dict[Any, dict[Any, Any]]) -> None:
    for op, own in kernels.items():
        op.py_kernels = own
        op._dispatch_cache.clear()


@contextmanager
def whole_resizes() -> Iterator[None]:
    """While tracing, PyTorch otherwise breaks these ops into gathers before a backend sees them."""
    kernels = dict(tracing_kernels())
    saved = {op: op.py_kernels for op in kernels}
    set_kernels(kernels)
    try:
        yield
    finally:
        set_kernels(saved)
