# SPDX-License-Identifier: MIT
"""Control flow, and results whose sizes depend on data, against eager PyTorch."""

import pytest
import qnpu_torch
import torch
from torch._higher_order_ops.while_loop import while_loop
from torch.testing import assert_close


def compiled(function, **options):
    return torch.compile(function, backend="qnpu", fullgraph=True, **options)


def check(function, *calls, jobs=1, **options):
    """Each call takes this many launches, and none after the first compiles anything."""
    fast, launches = compiled(function, **options), []
    run = qnpu_torch.program.Program.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            qnpu_torch.program.Program, "run", lambda *a: launches.append(a[0]) or run(*a)
        )
        for arguments in calls:
            assert_close(fast(*arguments), function(*arguments), equal_nan=True)
    assert len(launches) == jobs * len(calls)
    assert len(set(launches)) == jobs


def masks(*shape):
    """Inputs with some, no and only positive elements."""
    x = torch.randn(shape)
    return [(x,), (-x.abs(),), (x.abs(),)]


def test_cond_takes_either_branch_at_any_size():
    def function(x, w):
        return torch.cond(x.sum() > 0, lambda x: (x @ w).sin(), lambda x: x.cos(), (x,)) * 2

    w = torch.randn(6, 6)
    check(function, (torch.rand(4, 6), w), (-torch.rand(9, 6), w), dynamic=True)


def test_cond_has_gradients():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin() * x, lambda x: x.exp(), (x,)).sum()

    fast = compiled(function)
    for sign in 1, -1:
        x = (sign * torch.rand(5)).requires_grad_()
        slope = x.cos() * x + x.sin() if sign > 0 else x.exp()
        assert_close(torch.autograd.grad(fast(x), x)[0], slope)


def test_a_loop_with_a_branch_counts_collatz_steps():
    def function(start):
        def step(n, count):
            n = torch.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, (n,))
            return n, count + 1

        return while_loop(lambda n, _: n != 1, step, (start, torch.zeros_like(start)))[1]

    fast = compiled(function)
    for start, steps in (1, 0), (27, 111), (2**40, 40):
        assert fast(torch.tensor(start)) == steps


def test_a_loop_carries_integers_and_indexes_with_them():
    def function(x):
        def step(i, total):
            torch._check(i >= 0)
            torch._check(i < x.shape[0])
            return i + 1, total * 0.5 + x[i] * torch.tensor([1.0, 2.0, 3.0]) + i

        return while_loop(lambda i, _: i < x.shape[0], step, (0, torch.zeros(3)))

    x, total = torch.randn(7, 3), torch.zeros(3)
    for i, row in enumerate(x):
        total = total * 0.5 + row * torch.tensor([1.0, 2.0, 3.0]) + i
    assert_close(compiled(function)(x), (7, total))


def test_each_iteration_draws_other_numbers():
    def function(rows):
        def step(i, rows):
            new = torch.cond(i >= 0, lambda: torch.rand(1, 50), lambda: torch.zeros(1, 50))
            return i + 1, torch.cat([rows[1:], new])

        return while_loop(lambda i, _: i < 20, step, (torch.tensor(0), rows))[1]

    fast = compiled(function)
    drawn = torch.cat([fast(torch.zeros(20, 50)) for _ in range(2)])
    assert drawn.unique().numel() > 1990 and abs(drawn.mean() - 0.5) < 0.03


def test_an_estimate_takes_the_bound_of_a_size():
    layer = torch.nn.Linear(2048, 2048)
    x = torch.randn(4096, 2048)
    whole, masked = compiled(layer), compiled(lambda x: layer(x[x[:, 0] > 0]))
    full, estimate = (
        qnpu_torch.estimate_step(lambda f=f: f(x).sum(), layer.parameters()).step_ms
        for f in (whole, masked)
    )
    assert 0.9 * full < estimate < 2 * full


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.gt(0).nonzero(),
        lambda x: torch.where(x > 0),
        lambda x: x[x > 0].exp(),
        lambda x: (x[x[:, 0] > 0] @ x.T).sum(0),
        lambda x: x[:, x[0] > 0].T,
        lambda x: x.masked_select(x[0] > 0) * 2,
        lambda x: (x[(mask := x > 0)] + (x * x)[mask]).mean(),
        lambda x: (y := x[x > 0])[y < 1],
        lambda x: x.index_put((mask := x > 0,), x[mask].sqrt()),
        lambda x: x[(mask := x[:, 0] > 0), mask.nonzero()[:, 0]],
        lambda x: torch.cat([x[x > 0], x[x < 0]]),
        lambda x: torch.unique(x.round(), return_inverse=True, return_counts=True),
        lambda x: torch.unique(x.gt(0).long(), dim=1, return_counts=True),
        lambda x: torch.unique_consecutive(x.sign(), return_counts=True),
    ],
)
def test_sizes_from_data_stay_in_one_job(function):
    check(function, *masks(5, 7))


def test_sizes_from_data_have_symbolic_bounds():
    check(lambda x: x[x > 0].softmax(0), *masks(5, 7), *masks(40, 3), dynamic=True)


def test_a_size_from_data_reaches_the_next_job():
    def function(x):
        some = x[x > 0]
        return torch.cond(some.shape[0] > 3, lambda: some.sum(), lambda: x.max())

    check(function, *masks(4, 4), jobs=2)


def test_the_cpu_and_the_device_exchange_sizes_from_data(monkeypatch):
    def function(x):
        some, clipped = x[x > 0], x.relu()
        return torch.complex(some, some).abs().neg(), torch.complex(clipped, clipped).nonzero() * 2

    monkeypatch.delenv("ACCEL_STRICT")
    fast = compiled(function)
    with pytest.warns(qnpu_torch.CpuFallbackWarning):
        for (x,) in masks(9):
            assert_close(fast(x), function(x))


def test_values_for_a_mask_must_be_as_many_as_it_selects():
    fast = compiled(lambda x, values: x.index_put((x > 0,), values))
    x = torch.tensor([1.0, -1.0, 2.0])
    assert fast(x, torch.tensor([5.0, 6.0])).tolist() == [5, -1, 6]
    with pytest.raises(RuntimeError, match="shape mismatch"):
        fast(x.abs(), torch.tensor([5.0, 6.0]))


def test_a_slice_takes_its_ends_from_data():
    def function(x, ends):
        return x[ends[0].item() : ends[1].item() : 2] * 2

    x, fast = torch.randn(7, 2), compiled(function)
    for ends in (1, 6), (-5, -1), (4, 2), (-20, 20), (9, 11):
        assert_close(fast(x, torch.tensor(ends)), function(x, torch.tensor(ends)))


def test_an_extreme_of_no_elements_is_an_error():
    fast = compiled(lambda x: x[x > 0].max())
    assert fast(torch.tensor([-1.0, 2.0])) == 2
    with pytest.raises(RuntimeError, match="no elements"):
        fast(torch.tensor([-1.0, -2.0]))


def test_a_mask_has_gradients():
    def function(x):
        return x[x > 0].exp().sum() + x.masked_select(x < 0).square().sum()

    fast = compiled(function)
    for (x,) in masks(4, 3):
        x.requires_grad_()
        assert_close(torch.autograd.grad(fast(x), x), torch.autograd.grad(function(x), x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_count_from_data_combines_with_sizes_that_equal_it(dynamic):
    def fixed(x, y):
        return x[x > 0] * y

    def counted(x, y):
        return x[x > 0] * y[y > 0]

    short, long = torch.tensor([2.0, -1, 3, -1]), torch.tensor([-1.0, 4, -1, -1, -1, 5, -1])
    cases = (fixed, long, torch.rand(2)), (counted, short, long), (counted, long, short)
    for function, x, y in cases:
        fast = compiled(function, dynamic=dynamic)
        inputs = x.clone().requires_grad_(), y.clone().requires_grad_()
        assert_close(fast(*inputs), function(*inputs))
        assert_close(*(torch.autograd.grad(f(*inputs).sum(), inputs) for f in (fast, function)))
        for wrong in x.abs(), -x.abs():
            with pytest.raises(RuntimeError, match="shape mismatch"):
                fast(wrong.requires_grad_(), inputs[1])


def test_values_that_are_put_under_a_mask_have_gradients():
    def function(x, values):
        return (x.index_put((x > 0,), values) * torch.arange(3)).sum()

    inputs = [torch.tensor(each, requires_grad=True) for each in ([1.0, -1, 2], [5.0, 6])]
    assert_close(*(torch.autograd.grad(f(*inputs), inputs) for f in (compiled(function), function)))
