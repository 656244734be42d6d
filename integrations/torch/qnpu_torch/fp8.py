# SPDX-License-Identifier: MIT
"""Linear layers that multiply in FP8, forwards and backwards, with a scale for each tensor."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
# Gaudi-2's E4M3 ends at 240 and the others' at 448. Using 240 everywhere loses only subnormals.
LARGEST = {E4M3: 240.0, E5M2: 57344.0}
LEAST_PEAK = 1e-20


def quantize(x: Tensor, dtype: Any) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax().float().clamp(min=LEAST_PEAK) / LARGEST[dtype]
    return (x.float() / scale).to(dtype), scale


def multiply(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, dtype: Any) -> Tensor:
    # _scaled_mm needs a row-major a and a column-major b, which cost nothing on the device.
    b = b.t().contiguous().t()
    return torch._scaled_mm(a.contiguous(), b, scale_a, scale_b, out_dtype=dtype)


class Product(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        (a, scale_a), (w, scale_w) = quantize(x, E4M3), quantize(weight, E4M3)
        ctx.save_for_backward(a, w, scale_a, scale_w)
        ctx.dtypes = x.dtype, weight.dtype
        return multiply(a, w.t(), scale_a, scale_w, x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        a, w, scale_a, scale_w = ctx.saved_tensors
        g, scale_g = quantize(grad, E5M2)
        return (
            multiply(g, w, scale_g, scale_w, ctx.dtypes[0]),
            multiply(g.t(), a, scale_g, scale_a, ctx.dtypes[1]),
        )


def fp8_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch.nn.functional.linear(), with operands in E4M3 and gradients in E5M2."""
    y = Product.apply(x.reshape(-1, x.shape[-1]), weight).view(*x.shape[:-1], weight.shape[0])
    return y if bias is None else y + bias.to(y.dtype)


class Fp8Linear(nn.Linear):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return fp8_linear(x, self.weight, self.bias)


def convert_to_fp8(model: Any, chosen: Callable[[str], bool] = lambda name: True) -> Any:
    """Makes each nn.Linear whose name is chosen use fp8_linear(). Parameters stay as they are."""
    for name, module in model.named_modules():
        if type(module) is nn.Linear and chosen(name):
            module.__class__ = Fp8Linear
    return model
