# SPDX-License-Identifier: MIT
"""Histograms, segments, CTC and their like, in the cases that PyTorch's own samples lack."""

import math
from functools import partial

import mpmath
import pytest
import qnpu_torch
import torch
from torch.nn import functional
from torch.testing import assert_close

compiled = partial(torch.compile, backend="qnpu", fullgraph=True)


def with_gradient(function, x, *others):
    x = x.clone().requires_grad_()
    y = function(x, *others)
    return y, torch.autograd.grad(y, x, torch.arange(1, y.numel() + 1).view(y.shape).to(y.dtype))


def assert_same(function, *arguments, ours=None):
    got = with_gradient(ours or compiled(function), *arguments)
    assert_close(got, with_gradient(function, *arguments), equal_nan=True, rtol=1e-4, atol=1e-5)


def test_counts_and_repeats_take_their_size_from_the_data():
    def function(x):
        return x.bincount(minlength=3) * 2, x.repeat_interleave(x) + 1

    ours = compiled(function)
    for values in [1, 0, 1], [700, 2, 2], [0, 0, 0], [5, 1, 1, 9], []:
        x = torch.tensor(values, dtype=torch.int64)
        assert_close(ours(x), function(x))


@pytest.mark.parametrize("function", [torch.bincount, torch.repeat_interleave])
def test_a_negative_count_is_an_error(function):
    with pytest.raises(RuntimeError, match=">= 0"):
        compiled(function)(torch.tensor([3, -1]))


def test_histograms_include_their_last_edge_and_skip_what_is_outside():
    def function(x):
        plane = torch.histogramdd(x.view(-1, 2), [2, 4], range=[0, 4, 0, 2], density=True)
        return x.histc(4, 0, 4), *x.histogram(4, range=(0, 4)), plane.hist, x[:1].histc(3)

    x = torch.tensor([0, 1, 4, 2, -1, 5, math.nan, math.inf, 3, 0.5])
    assert_close(compiled(function)(x), function(x))


def test_a_histogram_needs_a_finite_range():
    with pytest.raises(qnpu_torch.AccelError, match="not finite"):
        compiled(torch.histc)(torch.tensor([1, math.inf]))


@pytest.mark.parametrize("reduction", ["sum", "prod", "max", "mean"])
def test_segments_may_be_empty_or_hold_zeros_ties_and_nans(reduction):
    x = torch.tensor([2, 0, 3, 0, 0, 5, 4, 4, math.nan, 2])
    lengths = torch.tensor([3, 0, 3, 2, 2])
    assert_same(lambda x, n: torch.segment_reduce(x, reduction, lengths=n), x, lengths)


def test_segments_must_cover_their_axis():
    ours = compiled(lambda x, n: torch.segment_reduce(x, "sum", lengths=n))
    with pytest.raises(qnpu_torch.AccelError, match="do not fit"):
        ours(torch.ones(4), torch.tensor([1, 2]))


@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize("backend", ["qnpu", "aot_eager"])
def test_ctc_takes_joined_empty_and_impossible_targets(zero_infinity, backend):
    function = partial(functional.ctc_loss, blank=2, reduction="none", zero_infinity=zero_infinity)
    ours = torch.compile(lambda *args: function(*args), backend=backend, fullgraph=True)
    targets = torch.tensor([0, 0, 1, 3, 3, 3, 1])
    lengths = torch.tensor([6, 4, 4, 1]), torch.tensor([3, 0, 3, 1])
    for times in 6, 9:
        assert_same(function, torch.randn(times, 4, 5).log_softmax(2), targets, *lengths, ours=ours)


def test_ctc_takes_lists_of_lengths_and_one_sequence():
    x, targets = torch.randn(6, 4).log_softmax(1), torch.tensor([1, 3])
    assert_same(lambda x: functional.ctc_loss(x, targets, [5], [2]), x)


@pytest.mark.parametrize("kind", [list, torch.tensor])
def test_ctc_does_not_recompile_for_new_lengths(kind):
    ours = torch.compile(
        lambda x, *rest: functional.ctc_loss(x.log_softmax(2), *rest), backend="qnpu"
    )
    x, targets = torch.randn(9, 2, 4), torch.tensor([[1, 3, 2], [2, 2, 1]])
    for n in range(5, 9):
        rest = targets, kind([n, 9]), kind([3, n % 3])
        with torch.compiler.set_stance("fail_on_recompile" if n > 6 else "default"):
            assert_close(ours(x, *rest), functional.ctc_loss(x.log_softmax(2), *rest))


@pytest.mark.parametrize("size", [(5, 4), (23, 30)])
def test_lanczos_resizing_matches_the_cpu(size):
    x = torch.randn(1, 2, 11, 17)
    assert_same(lambda x: functional.interpolate(x, size, mode="lanczos", antialias=True), x)


def test_the_slope_of_a_gamma_sample_keeps_its_quantile():
    def exact(a, x):
        ends = (x, mpmath.inf) if x > a else (0, x)
        change = mpmath.diff(lambda a: mpmath.gammainc(a, *ends, regularized=True), a)
        return float(abs(change) * mpmath.gamma(a) * mpmath.exp(x) / mpmath.mpf(x) ** (a - 1))

    points = [(a, a * r) for a in (0.01, 0.5, 1, 3.9, 8, 300) for r in (0.01, 0.9, 1, 1.2, 3)]
    points += [(0.01, 2), (0.1, 1e-30)]
    a, x = torch.tensor(points, dtype=torch.float64).T
    with mpmath.workdps(30):
        wanted = a.new_tensor([exact(*point) for point in points])
    assert_close(
        compiled(lambda *args: torch._standard_gamma_grad(*args))(a, x), wanted, rtol=1e-10, atol=0
    )


def test_a_gamma_sample_grows_as_its_mean_does():
    a = torch.full((4000,), 2.5, requires_grad=True)
    compiled(lambda a: torch._standard_gamma(a))(a).sum().backward()
    assert abs(a.grad.mean() - 1) < 0.03


def test_these_ops_take_symbolic_sizes():
    def function(x, samples, counts):
        pooled = functional.fractional_max_pool3d(x, 2, (2, 3, 2), _random_samples=samples)
        resized = functional.interpolate(x, (4, 5), mode="lanczos", antialias=True)
        sums = torch.segment_reduce(x.flatten(), "max", lengths=counts, unsafe=True)
        repeated = x.flatten()[: len(counts)].repeat_interleave(counts)
        counted = x.detach().histc(5), x.detach().histogram(3).hist
        return torch.cat([y.flatten() for y in (pooled, resized, sums, repeated, *counted)])

    ours = compiled(function, dynamic=True)
    for n in 6, 11:
        x, counts = torch.randn(2, n, n + 1, n + 2), torch.randint(1, 5, (n,))
        assert_same(function, x, torch.rand(1, 2, 3), counts, ours=ours)
