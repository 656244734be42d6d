# SPDX-License-Identifier: MIT
"""torch.compile with the backend, as its users meet it."""

import copy
import json
import subprocess
import sys
import warnings

import numpy
import pytest
import qnpu_torch
import torch
from one_op import run as run_op
from qnpu_torch.device import device
from qnpu_torch.library import lib, sized
from support import BUILD, ROOT
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from training import start


def compiled(function, **options):
    return torch.compile(function, backend="qnpu", **options)


def counter(name):
    return qnpu_torch.report().counters[name]


def test_it_needs_no_import_and_the_profiler_shows_module_names(tmp_path):
    script = """
import torch
net = torch.nn.ModuleDict({"stem": torch.nn.Linear(8, 8), "head": torch.nn.Linear(8, 2)})
model = torch.nn.Sequential(net["stem"], torch.nn.Sequential())
model[1].add_module("head", net["head"])
torch.compile(model, backend="qnpu")(torch.ones(3, 8)).sum().backward()
"""
    command = [BUILD / "bin/accel-prof", "-o", tmp_path, "--", sys.executable, "-c", script]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    names = [op["name"] for op in json.loads((tmp_path / "ops.json").read_text())["ops"]]
    assert {'matmul "1.head"', 'matmul "1.head (backward)"'} <= set(names)


def test_ten_lengths_cause_two_compiles():
    model = start("bert", 0)[0].model.eval()
    ours, before = compiled(model), qnpu_torch.report().compiles
    for length in 5, 9, 2, 3, 17, 33, 64, 100, 257, 8:
        ids = torch.randint(200, (2, length))
        mask = (torch.arange(length) < torch.tensor([[length], [length // 2]])).long()
        with torch.no_grad():
            assert_close(ours(ids, mask).logits, model(ids, mask).logits, atol=1e-4, rtol=1e-4)
    assert qnpu_torch.report().compiles - before == 2


@pytest.mark.parametrize("name", ["bert", "resnet", "dlrm"])
def test_gradients_are_right_with_every_size_symbolic(name):
    theirs = start(name, 0)[0]
    ours = copy.deepcopy(theirs)
    run = compiled(ours, dynamic=True)
    for size in 5, 7:
        batch = start(name, 1, size)[1][0]
        for model in theirs, run:
            model(*batch).backward()
    for p, q in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(p.grad, q.grad, atol=1e-4, rtol=1e-3)


def test_parameters_stay_and_any_change_on_the_host_is_seen():
    model, x = nn.Linear(64, 64), torch.randn(2, 64)
    alias, ours = model.weight.detach()[0], compiled(model)
    ours(x)
    for change in (
        lambda: alias.add_(1),
        lambda: model.weight.data.mul_(2),
        lambda: model.bias.detach().numpy().fill(3),
        lambda: model.load_state_dict(nn.Linear(64, 64).state_dict()),
    ):
        change()
        before = counter("host_read_bytes")
        assert_close(ours(x), model(x), atol=1e-4, rtol=1e-4)
        assert counter("host_read_bytes") - before == x.nbytes
    model.weight.data = torch.eye(64)
    assert_close(ours(x), x + model.bias)


def test_a_parameter_that_numpy_shares_stays_shared():
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    weight, bias = model.weight.detach().numpy(), numpy.ones(4, numpy.float32)
    model.bias = nn.Parameter(torch.from_numpy(bias))
    ours, before = compiled(model), weight.copy()
    ours(x).sum().backward()
    qnpu_torch.SGD(model.parameters(), lr=1).step()
    assert_close(torch.tensor(weight), torch.tensor(before) - x.sum(0))
    assert bias.tolist() == [-1] * 4
    weight.fill(0)
    assert_close(ours(x), torch.full((2, 4), -1.0))


def test_weights_that_are_mapped_from_a_checkpoint_move(tmp_path):
    model = nn.Linear(4, 4)
    torch.save(model.state_dict(), tmp_path / "weights")
    model.load_state_dict(torch.load(tmp_path / "weights", mmap=True), assign=True)
    assert not model.weight.untyped_storage().resizable()
    assert_close(compiled(model)(GRID[:, :4]), model(GRID[:, :4]))
    assert device().holds(model.weight)


def test_memory_is_reused():
    ours = compiled(nn.Linear(256, 256), dynamic=True)
    held, stats = [], sized("pool_stats")
    for _ in range(3):
        for rows in range(100, 200, 7):
            ours(torch.randn(rows, 256)).sum().backward()
        lib.pool_get_stats(device().handle, lib.MEMORY_HBM, stats)
        held.append((stats.allocated_bytes, stats.reserved_bytes))
    assert held[2] == held[1]


def test_inputs_can_be_written_viewed_and_strided():
    def function(a, b):
        old = a.clone()
        a.copy_(b)
        b.add_(old)
        return old, a[1:], b.t() * 2

    pairs = [
        [x.clone()[:, ::2], y.clone().t()] for x, y in [(torch.randn(3, 6), torch.randn(3, 3))] * 2
    ]
    ours, theirs = compiled(function)(*pairs[0]), function(*pairs[1])
    ours[1].zero_(), theirs[1].zero_()
    assert_close((ours, pairs[0]), (theirs, pairs[1]))


def with_matrix_exp(x):
    return (x.exp().matrix_exp() * 0.01 + x).matrix_exp().sin()


def test_an_op_that_is_missing_runs_on_the_cpu_with_one_warning(monkeypatch):
    x = torch.rand(2, 2) / 4
    with pytest.raises(qnpu_torch.UnsupportedError, match="aten.linalg_matrix_exp"):
        compiled(with_matrix_exp)(x)
    monkeypatch.delenv("ACCEL_STRICT")
    torch.compiler.reset()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert_close(compiled(with_matrix_exp)(x), with_matrix_exp(x))
    (warning,) = (w for w in caught if w.category is qnpu_torch.CpuFallbackWarning)
    assert "aten.linalg_matrix_exp" in str(warning.message)
    report = qnpu_torch.report()
    assert (
        report.cpu_ops["aten.linalg_matrix_exp.default"] == 4
        and report.device_ops["aten.sin.default"] >= 2
    )
    assert "CPU    aten.linalg_matrix_exp.default" in str(report)


def test_dropout_follows_the_seed_and_its_gradient_the_mask():
    ours = compiled(lambda x: (nn.functional.dropout(x, 0.25), nn.functional.dropout(x, 0.25)))
    x = torch.ones(20000, requires_grad=True)
    results = []
    for seed in 1, 2, 1:
        torch.manual_seed(seed)
        results.append(ours(x))
    first, second = results[0]
    assert_close(results[2], results[0])
    assert not torch.equal(first, second) and not torch.equal(first, results[1][0])
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)


def test_bad_values_are_errors_and_the_next_call_works():
    ours = compiled(nn.Embedding(4, 2))
    with pytest.raises(qnpu_torch.AccelError, match="out of range"):
        ours(torch.tensor([4]))
    with pytest.raises(qnpu_torch.AccelError, match="out of range"):
        ours(torch.tensor([2**32]))
    assert_close(ours(torch.tensor([3]))[0], ours.weight[3])


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.int64])
def test_integers_are_exact_over_their_whole_range(dtype):
    info = torch.iinfo(dtype)
    a, b = torch.randint(info.min + 1, info.max, (2, 20000), dtype=dtype)
    counts = torch.randint(-2, info.bits + 2, (20000,), dtype=dtype)
    b = b >> counts
    b[b == 0] = 1

    def compute(a, b, n):
        divided = a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a // -7
        return *divided, a * b + 3, a << n, a >> n, a**3, b**n, a.gcd(b), a.double(), a < b

    assert_close(compiled(compute)(a, b, counts), compute(a, b, counts), rtol=0, atol=0)


@pytest.mark.parametrize("op", [torch.floor_divide, torch.remainder, torch.fmod])
def test_an_integer_division_by_zero_raises(op):
    ours, a = compiled(op), torch.tensor([4, 5])
    for zero in torch.tensor([1, 0]), 0:
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            ours(a, zero)
    assert_close(ours(a, a - 2), op(a, a - 2))
    assert ours(a[:0], torch.tensor(0)).shape == (0,)


def test_wide_and_unsigned_types_and_eight_axes():
    def compute(x, n):
        return (x * 3 + 1e-12).exp(), x.to(torch.uint16), n ^ n.flip(0), n.double(), n == 2**63 + 1

    x = torch.rand([2] * 8, dtype=torch.float64).permute(7, 0, 6, 1, 5, 2, 4, 3) * 100
    n = torch.tensor([2**64 - 1, 2**63 + 1, 5], dtype=torch.uint64)
    flipped = n.view(torch.int64).flip(0).view(torch.uint64)
    wanted = (x * 3 + 1e-12).exp(), x.to(torch.uint16), n ^ flipped, n.double(), n == 2**63 + 1
    assert_close(compiled(compute)(x, n), wanted, rtol=1e-15, atol=0)


def test_a_kernel_is_an_op_alone_and_in_a_graph(tmp_path):
    kernel = tmp_path / "add.tpc"
    subprocess.run(
        [BUILD / "bin/accel-cc", ROOT / "examples/kernels/add.c", "-o", kernel], check=True
    )
    add = qnpu_torch.kernel_op(
        "tests::add",
        kernel,
        "(Tensor a, Tensor b) -> Tensor",
        lambda a, b: qnpu_torch.Launch(a.shape, a.dtype, grid=[(a.shape[0] + 1023) // 1024]),
    )
    add.register_autograd(lambda ctx, grad: (grad, grad))
    ours = compiled(lambda a, b: add(a.sin(), b) * 2, dynamic=True, fullgraph=True)
    for count in 5, 3000:
        a, b = torch.randn(count, requires_grad=True), torch.randn(count)
        assert_close(torch.ops.tests.add(a, b), a + b)
        y = ours(a, b)
        assert_close((y, *torch.autograd.grad(y.sum(), a)), ((a.sin() + b) * 2, 2 * a.cos()))
    assert qnpu_torch.report().device_ops["tests.add.default"] == 4


def test_an_estimate_is_the_modelled_time_of_a_real_step_and_changes_nothing():
    model, (batch,) = start("resnet", 1)
    ours, state = compiled(model), copy.deepcopy(model.state_dict())
    one = qnpu_torch.estimate_step(lambda: ours(*batch), model.parameters(), price=3.6)
    assert_close(model.state_dict(), state)
    assert all(p.grad is None for p in model.parameters())
    assert one.cost == pytest.approx(one.step_ms / 1e6) and 0.1 < one.joules / one.step_ms < 0.6

    optimizer = qnpu_torch.AdamW(model.parameters())
    for _ in range(2):
        before = counter("modelled_ps")
        optimizer.zero_grad()
        ours(*batch).backward()
        optimizer.step()
    # The real one also copies its inputs and its loss.
    assert (counter("modelled_ps") - before) / 1e9 == pytest.approx(one.step_ms, rel=0.1)

    options = {"profile": "tpu-v4", "optimizer": "sgd", "update": "replicated"}
    small, large = (
        qnpu_torch.estimate_step(lambda: ours(*batch), model.parameters(), mesh=mesh, **options)
        for mesh in ((2, 2), (16, 16, 16))
    )
    assert (large.chips, large.backward_ms) == (4096, small.backward_ms)
    assert large.update_ms > small.update_ms


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mesh": (2, 0)}, r"such as \(2, 4\)"),
        ({"mesh": "2x2"}, "up to 3 sizes"),
        ({"mesh": (2, 2, 2, 2)}, "up to 3 sizes"),
        ({"mesh": (200, 200)}, "at most 16384"),
        ({"optimizer": "lion"}, "sgd, adamw"),
        ({"profile": "h100"}, "h100"),
    ],
)
def test_a_wrong_estimate_is_refused(options, cause):
    model = compiled(nn.Linear(2, 2))
    with pytest.raises((ValueError, qnpu_torch.AccelError), match=cause):
        qnpu_torch.estimate_step(lambda: model(torch.ones(2)).sum(), model.parameters(), **options)


NAN, INFINITY = float("nan"), float("inf")
GRID = torch.arange(20.0).view(4, 5)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (x * 2)[:, :4].unfold(1, 2, 2) + 1, GRID),
        (lambda x: (x * 2)[1:, :4].as_strided((2, 2), (5, 1)) + 1, GRID),
        (lambda x: x[:, 1:].unfold(1, 2, 1) + 1, GRID),
        (lambda x: (x @ x.T)[1:, :-1].diagonal().sum(), GRID),
        (lambda x: x / x.shape[0] ** 3, torch.ones(2000)),
        (lambda x: torch.stack([x % 7, x.fmod(-6.2831853)]), torch.tensor([1e8, -1e9, 1e10, 3e15])),
        (lambda x: x % 1e35, torch.tensor([1e36, 1.0])),
        (lambda x: x.sort()[0], torch.tensor([NAN, INFINITY, 1])),
        (lambda x: x == -1, torch.tensor([255, 1], dtype=torch.uint8)),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_edge_cases_are_the_cpus(function, x, dynamic):
    assert_close(compiled(function, dynamic=dynamic)(x), function(x), equal_nan=True)


def test_a_python_float_and_an_f64_scalar_are_computed_on_the_device():
    def function(x, rate):
        return (x.double().sum() * rate).exp(), x * rate

    ours, before = compiled(function), counter("jobs")
    for rate in 0.001, 0.002, -0.003:
        assert_close(ours(GRID, rate), function(GRID, rate))
    assert counter("jobs") > before and qnpu_torch.report().device_ops["aten.exp.default"] >= 3


def test_repeats_follow_their_counts():
    ours = compiled(lambda x, counts: x.repeat_interleave(counts, 0, output_size=6))
    counts = torch.tensor([2, 0, 3, 1])
    assert_close(ours(GRID, counts), GRID.repeat_interleave(counts, 0))
    with pytest.raises(RuntimeError, match="add up to output_size"):
        ours(GRID, counts + 1)


def test_a_python_int_can_turn_negative_or_large():
    def function(x, k):
        return x * k, x[k:] + 1, x[-k:] + 1

    ours = compiled(function)
    for k in 2, 3, -2, 1, 3 * 10**9:
        assert_close(ours(GRID, k), function(GRID, k))


def test_gradients_see_a_buffer_as_it_was_when_it_was_read():
    theirs = nn.utils.parametrizations.spectral_norm(nn.Linear(5, 4))
    ours = copy.deepcopy(theirs)
    for model in theirs, compiled(ours):
        model(GRID).square().sum().backward()
    assert_close(*([p.grad for p in m.parameters()] for m in (ours, theirs)), atol=1e-2, rtol=1e-4)


def test_a_buffer_is_saved_even_with_no_memory_budget():
    def function(x, buffer):
        y = (x * buffer.exp() * buffer.max(0)[0]).sin()
        buffer.add_(1)
        return y.sum()

    x = torch.randn(9, requires_grad=True)
    with torch._functorch.config.patch(activation_memory_budget=0):
        runs = [run(x, torch.ones(9)) for run in (compiled(function), function)]
    assert_close(*(torch.autograd.grad(y, x) for y in runs))


@pytest.mark.parametrize(
    "settings",
    [{"mode": "reduce-overhead"}, {"mode": "max-autotune"}, {"options": {"epilogue-fusion": True}}],
)
def test_inductors_settings_are_accepted(settings):
    def loss(x):
        attend = nn.functional.scaled_dot_product_attention
        return checkpoint(attend, x, x, x, is_causal=True, use_reentrant=False).square().sum()

    x = torch.randn(1, 2, 4, 8, requires_grad=True)
    assert_close(*(torch.autograd.grad(run(x), x) for run in (compiled(loss, **settings), loss)))


@pytest.mark.parametrize("settings", [{"mode": "fastest"}, {"options": {"fastest": True}}])
def test_an_unknown_setting_is_refused_by_name(settings):
    with pytest.raises(RuntimeError, match="ValueError.*'fastest'"):
        compiled(torch.sin, **settings)(GRID)


def test_results_share_memory_as_they_do_in_eager_mode():
    def views(x):
        board = x + 1
        return board.view(-1), board[1], board.T[2:]

    ours, theirs = compiled(views)(GRID), views(GRID)
    ours[1].zero_(), theirs[1].zero_()
    assert_close(ours, theirs)


def test_a_graph_that_needs_fixed_sizes_is_compiled_once_for_each():
    def function(x):
        return torch.ops.aten.leaky_relu(x, x.shape[0])

    ours, before = compiled(function, dynamic=True), qnpu_torch.report().compiles
    for size in 3, 4, 3, 4:
        assert_close(ours(-torch.ones(size)), function(-torch.ones(size)))
    assert qnpu_torch.report().compiles - before == 2


def test_a_region_is_a_python_function():
    def triple(**changes):
        regions = {"cond": lambda n: n < 2**40, "body": lambda n: n * 3}
        return run_op("while", torch.tensor(1), **regions | changes)

    assert triple() == 3**26
    with pytest.raises(ZeroDivisionError):
        triple(cond=lambda n: 1 / 0)
    with pytest.raises(qnpu_torch.AccelError, match="no attribute 'colour'"):
        triple(colour=1)
