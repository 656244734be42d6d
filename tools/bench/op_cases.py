# SPDX-License-Identifier: MIT
"""The rows of `make bench-ops`: each family of op, with shapes and types from a seed."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

ELEMENTS = {"small": 1 << 14, "large": 3 << 20}
FLOATS = [torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64]
INTEGERS = [torch.int64, torch.int32, torch.uint8]
NUMBERS = FLOATS + INTEGERS


@dataclass
class Case:
    name: str
    function: Callable[..., Any]
    inputs: list[Tensor]

    def label(self) -> str:
        x = self.inputs[0]
        shape = "x".join(map(str, x.shape))
        return f"{self.name} {str(x.dtype).removeprefix('torch.')}[{shape}]"


class Maker:
    """Makes operands of about one size."""

    def __init__(self, seed: str, elements: int) -> None:
        self.random, self.elements = random.Random(seed), elements

    def near(self, size: float) -> int:
        return max(1, round(size * self.random.uniform(0.75, 1.25)))

    def values(self, shape: list[int], dtype: Any) -> Tensor:
        if dtype.is_floating_point:
            return torch.randn(shape).to(dtype)
        return torch.randint(1, 100, shape).to(dtype)

    def matrix(self, types: list[Any], length: float = 0) -> Tensor:
        length = self.near(length or math.sqrt(self.elements))
        return self.values([self.near(self.elements / length), length], self.random.choice(types))

    def axes(self, types: list[Any]) -> Iterator[tuple[str, Tensor, int]]:
        """Operands with an axis to work along: the first, a middle one, and short and long rows."""
        side = self.elements ** (1 / 3)
        cube = self.values([self.near(side) for _ in range(3)], self.random.choice(types))
        yield "first axis", self.matrix(types), 0
        yield "middle axis", cube, 1
        yield "short rows", self.matrix(types, self.random.choice([4, 12, 40])), 1
        yield "long rows", self.matrix(types, self.elements / 8), 1

    def images(self, channels: int, types: list[Any] = FLOATS[:3]) -> Tensor:
        side = 2 * self.near(math.sqrt(self.elements / channels / 8)) + 2
        return self.values([2, channels, side, side], self.random.choice(types))


def elementwise(make: Maker) -> Iterator[Case]:
    unary: dict[str, Callable[..., Any]] = {
        "exp": torch.exp,
        "tanh": torch.tanh,
        "sin": torch.sin,
        "gelu": functional.gelu,
        "softplus": functional.softplus,
        "log1p": lambda x: x.abs().log1p(),
        "pow": lambda x: x.abs() ** 1.7,
        "atan": torch.atan,
        "lgamma": torch.lgamma,
    }
    binary: dict[str, tuple[Callable[..., Any], list[Any]]] = {
        "add": (torch.add, NUMBERS),
        "chain": (lambda a, b: (a * b + 2).clamp(1, 50) - a, NUMBERS),
        "where": (lambda a, b: torch.where(a < b, a, b * 2), NUMBERS),
        "swiglu": (lambda a, b: functional.silu(a) * b, FLOATS),
        "floor division": (lambda a, b: a // b, INTEGERS),
        "bits": (lambda a, b: (a << 2) ^ (b >> 1), INTEGERS),
    }
    for name, function in unary.items():
        yield Case(name, function, [make.matrix(FLOATS)])
    for name, (function, types) in binary.items():
        x = make.matrix(types)
        yield Case(name, function, [x, make.values(list(x.shape), x.dtype)])
    for name, x, axis in make.axes(NUMBERS):
        yield Case(f"broadcast, {name}", torch.mul, [x, x.narrow(axis, 0, 1).clone()])
    x = make.matrix(NUMBERS)
    yield Case("transposed add", lambda a, b: a + b.T, [x, x.T.contiguous()])
    yield Case("strided add", lambda a: a[:, :-1:2] + a[:, 1::2], [make.matrix(NUMBERS)])
    yield Case("cast", lambda a: a.to(torch.int16), [make.matrix(FLOATS)])


def along_axes(make: Maker) -> Iterator[Case]:
    functions: dict[str, tuple[Callable[..., Any], list[Any]]] = {
        "sum": (torch.sum, NUMBERS),
        "amax": (torch.amax, NUMBERS),
        "argmax": (torch.argmax, NUMBERS),
        "var": (torch.var, FLOATS),
        "norm": (lambda x, axis: x.norm(dim=axis), FLOATS),
        "softmax": (torch.softmax, FLOATS),
        "log_softmax": (torch.log_softmax, FLOATS),
        "cumsum": (torch.cumsum, NUMBERS),
        "sort": (lambda x, axis: x.sort(dim=axis, stable=True), NUMBERS),
        "topk": (lambda x, axis: x.topk(3, axis).values, NUMBERS),
        "flip": (lambda x, axis: x.flip(axis), NUMBERS),
        "cat": (lambda x, axis: torch.cat([x, x + 1], axis), NUMBERS),
    }
    for name, (function, types) in functions.items():
        for kind, x, axis in make.axes(types):
            yield Case(f"{name}, {kind}", lambda x, f=function, axis=axis: f(x, axis), [x])
    yield Case("sum of all", torch.sum, [make.matrix(NUMBERS)])
    yield Case("any", lambda x: (x > 200).any(1), [make.matrix(NUMBERS)])


def indexed(make: Maker) -> Iterator[Case]:
    for kind, x, axis in make.axes(NUMBERS):
        index = torch.randint(x.shape[axis], x.shape)
        line = torch.randint(x.shape[axis], [x.shape[axis]])
        yield Case(f"gather, {kind}", lambda x, i, d=axis: x.gather(d, i), [x, index])
        yield Case(f"index_select, {kind}", lambda x, i, d=axis: x.index_select(d, i), [x, line])
    for kind, x, axis in make.axes([torch.float32, torch.int64]):
        index = torch.randint(x.shape[axis], x.shape)
        yield Case(f"scatter_add, {kind}", lambda x, i, d=axis: x.scatter_add(d, i, x), [x, index])
    table = make.matrix(FLOATS[:1], 64)
    bags = torch.randint(len(table), [len(table) // 16, 16])
    yield Case("embedding_bag", lambda x, i: functional.embedding_bag(i, x), [table, bags])
    yield Case("transpose", lambda x: x.T.contiguous(), [make.matrix(NUMBERS)])
    yield Case("tril", torch.tril, [make.matrix(NUMBERS)])
    yield Case("roll", lambda x: x.roll(5, 1), [make.matrix(NUMBERS)])


def on_images(make: Maker) -> Iterator[Case]:
    functions: dict[str, Callable[..., Any]] = {
        "pad": lambda x: functional.pad(x, (1, 2, 2, 1)),
        "reflection pad": lambda x: functional.pad(x, (1, 2, 2, 1), "reflect"),
        "max pool": lambda x: functional.max_pool2d(x, 3, 2, 1),
        "average pool": lambda x: functional.avg_pool2d(x, 2),
        "adaptive pool": lambda x: functional.adaptive_avg_pool2d(x, 7),
        "nearest resize": lambda x: functional.interpolate(x, scale_factor=2),
        "bilinear resize": lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear"),
        "group norm": lambda x: functional.group_norm(x, 8),
        "batch norm": lambda x: functional.batch_norm(x, None, None, training=True),
        "channels last": lambda x: x.permute(0, 2, 3, 1).contiguous(),
    }
    for name, function in functions.items():
        yield Case(name, function, [make.images(make.random.choice([16, 32, 64]))])
    for length in (24, 768):
        x = make.matrix(FLOATS, length)
        weight = make.values([x.shape[1]], x.dtype)
        yield Case("layer norm", lambda x, w: functional.layer_norm(x, w.shape, w, w), [x, weight])
        yield Case("RMS norm", lambda x, w: functional.rms_norm(x, w.shape, w), [x, weight])


def products(make: Maker) -> Iterator[Case]:
    convolutions: dict[str, tuple[Callable[..., Any], list[int]]] = {
        "convolution": (lambda x, w: functional.conv2d(x, w, padding=1), [32, 32, 3, 3]),
        "pointwise convolution": (functional.conv2d, [64, 32, 1, 1]),
        "depthwise convolution": (lambda x, w: functional.conv2d(x, w, groups=32), [32, 1, 3, 3]),
        "transposed convolution": (
            lambda x, w: functional.conv_transpose2d(x, w, stride=2),
            [32, 16, 4, 4],
        ),
    }
    for name, (function, shape) in convolutions.items():
        x = make.images(32, FLOATS[:1])
        yield Case(name, function, [x, make.values(shape, x.dtype)])
    for dtype in (torch.float32, torch.float64):
        x = make.matrix([dtype], make.elements**0.4)
        yield Case("matmul", torch.mm, [x, make.values([x.shape[1], 200], dtype)])
    for side in (4, 32):
        x = make.values([make.near(make.elements / side**2), side, side], torch.float32)
        yield Case("batched matmul", torch.bmm, [x, x.clone()])
    x = make.matrix(FLOATS[:1])
    yield Case("matrix by vector", torch.mv, [x, x[0].clone()])
    x = make.values([1, 8, make.near(math.sqrt(make.elements / 8)), 64], torch.float32)
    attend = functional.scaled_dot_product_attention
    yield Case("attention", lambda q, k: attend(q, k, k, is_causal=True), [x, x.clone()])


def cases(seed: int, size: str) -> Iterator[Case]:
    for family in (elementwise, along_axes, indexed, on_images, products):
        torch.manual_seed(seed)
        yield from family(Maker(f"{seed} {size} {family.__name__}", ELEMENTS[size]))
