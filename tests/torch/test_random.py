# SPDX-License-Identifier: MIT
"""Random ops follow their distributions, and a backward pass sees the forward pass's draws."""

import contextlib
import math

import pytest
import torch
from one_op import run
from torch import distributions as d
from torch._functorch import config
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

COUNT = 100_000
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def compiled(function, **options):
    return torch.compile(function, backend="qnpu", fullgraph=True, **options)


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def assert_rate(happened, p):
    """Within five standard deviations."""
    count = happened.numel()
    assert abs(int(happened.sum()) - count * p) <= 5 * math.sqrt(count * p * (1 - p))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_samples_pass_kolmogorovs_test(dtype):
    def draw(x):
        return [
            torch.rand_like(x),
            x.clone().uniform_(-3, 5),
            torch.randn_like(x),
            torch.normal(x + 2, 3.0),
            x.clone().exponential_(4),
            x.clone().cauchy_(1, 2),
            x.clone().log_normal_(1, 0.5),
        ]

    laws = [d.Uniform(0, 1), d.Uniform(-3, 5), d.Normal(0, 1), d.Normal(2, 3), d.Exponential(4)]
    laws += [d.Cauchy(1, 2), d.LogNormal(1, 0.5)]
    for x, law in zip(compiled(draw)(torch.zeros(COUNT, dtype=dtype)), laws, strict=True):
        distance = (law.cdf(x.sort()[0]) - torch.arange(COUNT) / COUNT).abs().max()
        assert x.dtype == dtype and distance < 2.2 / math.sqrt(COUNT), law
        assert dtype == torch.float32 or (x != x.float()).float().mean() > 0.99


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_numbers_exclude_their_upper_bound(dtype):
    draw = compiled(lambda x: (torch.rand_like(x), x.clone().uniform_(100, 101)))
    unit, shifted = draw(torch.zeros(COUNT, dtype=dtype))
    assert unit.min() >= 0 and unit.max() < 1 and shifted.min() >= 100 and shifted.max() < 101
    assert_rate(unit < 0.25, 0.25)


def test_integers_cover_their_range_evenly():
    def draw(x):
        return (
            torch.randint(-3, 4, x.shape),
            torch.randint_like(x, 2**62),
            x.clone().geometric_(0.25),
            torch.ops.aten.random(x.to(torch.uint8)),
        )

    small, large, trials, whole = compiled(draw)(torch.zeros(COUNT, dtype=torch.int64))
    assert small.unique().tolist() == list(range(-3, 4)) and whole.unique().numel() == 256
    assert_rate(small == -3, 1 / 7)
    for bit in 0, 31, 32, 61:
        assert_rate(large >> bit & 1, 0.5)
    assert trials.min() == 1
    assert_rate(trials == 2, 0.75 * 0.25)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_small_chance_is_right_in_every_type(dtype):
    def draw(x):
        return [
            functional.dropout(x, 0.001) == 0,
            functional.dropout(x, 0.999) != 0,
            functional.dropout1d(x[:, None], 0.001) == 0,
            x.clone().bernoulli_(0.001) == 1,
            torch.bernoulli(x * 0.001) == 1,
        ]

    with default_dtype(dtype):
        for happened in compiled(draw)(torch.ones(4 * COUNT)):
            assert_rate(happened, 0.001)


def test_certain_chances_are_certain():
    draw = compiled(lambda p: (torch.bernoulli(p), functional.dropout(p, 1.0)))
    p = torch.tensor([0.0, 1.0]).repeat(COUNT)
    assert_close(draw(p), (p, p * 0))
    with pytest.raises(RuntimeError, match="0 <= p <= 1"):
        draw(p * 2)


def test_gamma_samples_pass_kolmogorovs_test():
    shapes = torch.tensor([[0.2], [1], [2.5], [1e4]]).expand(4, COUNT // 10)
    samples = compiled(torch._standard_gamma)(shapes).sort()[0]
    distance = torch.igamma(shapes, samples) - torch.linspace(0, 1, COUNT // 10)
    assert distance.abs().max() < 2.2 / math.sqrt(COUNT // 10)


def test_counts_have_their_distributions():
    def assert_follows(samples, law):
        counts = torch.arange(samples.max() + 1, dtype=torch.float64)
        found = torch.bincount(samples.long()).cumsum(0) / len(samples)
        distance = (found - law.log_prob(counts).exp().cumsum(0)).abs().max()
        assert distance < 2.2 / math.sqrt(len(samples)), law

    def rows(*numbers):
        return torch.tensor(numbers, dtype=torch.float64)[:, None].repeat(1, COUNT // 5)

    means = rows(0, 0.3, 9.9, 10, 5000)
    for samples, mean in zip(compiled(torch.poisson)(means), means[:, 0], strict=True):
        assert_follows(samples, d.Poisson(mean))
    n, p = rows(0, 5, 1000, 20, 300, 7), rows(0.5, 0.6, 0.009, 0.5, 0.9, 1)
    # PyTorch cannot trace its own op for these.
    drawn = run("random_binomial", torch.tensor([1, 2], dtype=torch.int32), n, p)
    for samples, *law in zip(drawn, n[:, 0], p[:, 0], strict=True):
        assert_follows(samples, d.Binomial(*law))
    extremes = torch.tensor([1e300, math.inf], dtype=torch.float64)
    assert_close(compiled(torch.poisson)(extremes), extremes)
    assert compiled(torch.poisson)(extremes[:0]).shape == (0,)


def test_multinomial_follows_its_weights():
    weights = torch.tensor([0.0, 1, 0, 3, 0])
    draw = compiled(lambda p: (p.multinomial(COUNT, True), p.expand(COUNT, 5).multinomial(2)))
    many, pairs = draw(weights)
    assert many.unique().tolist() == [1, 3] and (pairs.sum(1) == 4).all()
    assert_rate(many == 1, 0.25)
    assert_rate(pairs[:, 0] == 1, 0.25)
    with pytest.raises(RuntimeError, match="weights >= 0"):
        draw(weights - 0.5)


def noisy(x):
    return functional.dropout(x * 3, 0.5) * torch.empty_like(x).uniform_(1, 2)


def in_region(x):
    with torch.autograd.graph.region_activation_memory_budget(0.0):
        return noisy(x)


@pytest.mark.parametrize("budget", [0, 0.01, 0.5, 1])
@pytest.mark.parametrize(
    "function", [noisy, in_region, lambda x: checkpoint(noisy, x, use_reentrant=False)]
)
def test_the_backward_pass_reuses_the_draws(function, budget):
    x = torch.ones(300, requires_grad=True)
    with config.patch(activation_memory_budget=budget):
        y = compiled(function)(x)
    assert 0 < y.count_nonzero() < 300
    assert_close(torch.autograd.grad(y.sum(), x)[0], y)


def test_equal_calls_draw_different_numbers():
    def difference(x):
        first, second = (torch.ops.aten.uniform(x.detach()) for _ in range(2))
        return x * (first - second)

    assert compiled(difference)(torch.ones(100, requires_grad=True)).count_nonzero() == 100


def test_rrelu_draws_slopes_that_its_gradient_shares():
    x = torch.randn(20000, requires_grad=True)
    y = torch.compile(lambda x: torch.rrelu(x, 0.1, 0.3, True), backend="qnpu", fullgraph=True)(x)
    (slopes,) = torch.autograd.grad(y.sum(), x)
    assert torch.equal(y, x * slopes)
    assert (slopes[x > 0] == 1).all()
    drawn = slopes[x <= 0].sort().values
    assert (drawn - torch.linspace(0.1, 0.3, len(drawn))).abs().max() < 0.006
