# SPDX-License-Identifier: MIT
"""Random numbers. Dynamo keeps an op that has a generator of its own out of every graph."""

from typing import Any

import torch

from ..graph import F32, F64, I64, Operand, Value
from .registry import Call, lowers, maps, require


def draw(c: Call, op: str, *parameters: Operand, dtype: Any = None) -> Value:
    """`dtype` is that of the parameters, if it is not the result's."""
    operands = [c.operand(x, dtype) for x in parameters]
    return c.random_key().apply(f"random_{op}", *operands, shape=c.shape, dtype=c.dtype)


def add_distribution(op: str, names: str, first: int = 1, count: int = 2) -> None:
    """The op's parameters are `count` arguments from `first` on."""
    lowers(names)(lambda c, *args: draw(c, op, *args[first : first + count]))


add_distribution("uniform", "rand rand_like", count=0)
add_distribution("uniform", "uniform")
add_distribution("normal", "randn randn_like", count=0)
add_distribution("normal", "normal_functional")
add_distribution("normal", "normal.Tensor_Tensor normal.Tensor_float", first=0)
add_distribution("normal", "normal.float_Tensor normal.float_float", first=0)
add_distribution("exponential", "exponential", count=1)
add_distribution("cauchy", "cauchy")
lowers("log_normal")(lambda c, _, mean, spread, __: draw(c, "normal", mean, spread).unary("exp"))


@lowers("rrelu_with_noise_functional")
def rrelu(c: Call, x: Value, noise: Value, low: float, high: float, *rest: Any) -> list[Value]:
    """The second result holds the slopes, for the gradient."""
    training, _ = rest
    if not training:
        return [x.apply("leaky_relu", slope=(low + high) / 2), noise]
    slopes = (x <= 0).where(draw(c, "uniform", low, high), 1)
    return [x * slopes, slopes]


@lowers("geometric")
def geometric(c: Call, _: Value, p: float, generator: Any) -> Value:
    dtype = F64 if c.dtype.itemsize == 8 else F32
    return c.random_key().apply("random_geometric", c.operand(p, dtype), shape=c.shape, dtype=dtype)


@lowers("bernoulli bernoulli.p bernoulli.Tensor")
def bernoulli(c: Call, x: Value, *rest: Any) -> Value:
    p = rest[0] if len(rest) == 2 else x
    if isinstance(p, Value):
        c.graph.assert_((p >= 0) & (p <= 1), message="bernoulli needs 0 <= p <= 1")
    else:
        require(0 <= p <= 1, "its chance is not from 0 to 1")
    return c.random_key().apply("random_bernoulli", c.operand(p, F32), shape=c.shape)


def integers(c: Call, low: Operand, high: Operand | None) -> Value:
    """With no upper bound, they reach as far as the type holds every integer."""
    if high is None and c.dtype.is_floating_point:
        high = round(2 / torch.finfo(c.dtype).eps) + 1
    elif high is None:
        high = 2 if c.dtype == torch.bool else torch.iinfo(c.dtype).max + 1
    return draw(c, "integers", low, high, dtype=I64)


lowers("randint")(lambda c, high, *_: integers(c, 0, high))
lowers("randint.low")(lambda c, low, high, *_: integers(c, low, high))
lowers("random")(lambda c, *_: integers(c, 0, None))
lowers("randint_like random.to")(lambda c, _, high, *__: integers(c, 0, high))
lowers("randint_like.low_dtype random.from")(lambda c, _, low, high, *__: integers(c, low, high))


@lowers("_standard_gamma")
def gamma(c: Call, shape: Value, generator: Any) -> Value:
    """PyTorch's samples are never zero."""
    return c.random_key().apply("random_gamma", shape).binary("max", torch.finfo(c.dtype).tiny)


maps("random_gamma_slope", "_standard_gamma_grad")
torch.library.register_fake("aten::_standard_gamma_grad", lambda a, _: torch.empty_like(a))


@lowers("poisson")
def poisson(c: Call, mean: Value, generator: Any) -> Value:
    c.graph.assert_(mean >= 0, message="poisson needs a rate >= 0")
    return c.random_key().apply("random_poisson", mean)
