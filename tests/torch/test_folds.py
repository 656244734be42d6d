# SPDX-License-Identifier: MIT
"""Scans, pooling, resizing and norms, in the cases that PyTorch's own samples lack."""

import math
from functools import partial

import pytest
import qnpu_torch
import torch
from torch.nn import functional
from torch.testing import assert_close

MAX_POOLS = {
    "max": partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1, ceil_mode=True),
    "dilated max": lambda x, **more: functional.max_pool3d(x.contiguous(), 2, 1, 1, 2, **more),
    "adaptive max": partial(functional.adaptive_max_pool2d, output_size=(3, 4)),
}
WINDOWS = {
    **MAX_POOLS,
    "average": partial(functional.avg_pool2d, kernel_size=3, stride=2, padding=1, ceil_mode=True),
    "adaptive average": partial(functional.adaptive_avg_pool2d, output_size=(4, 3)),
    "nearest": partial(functional.interpolate, scale_factor=2),
    "bilinear": partial(functional.interpolate, size=(5, 17), mode="bilinear"),
    "bicubic": partial(functional.interpolate, size=(13, 6), mode="bicubic", align_corners=True),
    "antialiased": partial(functional.interpolate, size=(3, 4), mode="bicubic", antialias=True),
}
OTHERS = {
    "group norm": partial(functional.group_norm, num_groups=2),
    "batch norm": lambda x: functional.batch_norm(x, None, None, training=True),
    "layer norm": lambda x: functional.layer_norm(x, x.shape[2:]),
    "softmax": lambda x: x.softmax(2) + x.log_softmax(1),
    "scans": lambda x: x.cumsum(2) + x.cummax(3).values,
    "variance": lambda x: x.var((0, 3)),
}


def with_gradient(function, x):
    y = function(x := x.detach().requires_grad_())
    slopes = torch.arange(y.numel(), dtype=y.dtype).sin().view(y.shape)
    return y, torch.autograd.grad(y, x, slopes)[0]


@pytest.mark.parametrize("name", [*WINDOWS, *OTHERS])
def test_float64_keeps_its_precision_and_sizes_stay_symbolic(name):
    function = (WINDOWS | OTHERS)[name]
    compiled = torch.compile(lambda x: function(x), backend="qnpu")
    compiles = []
    for height, width in (11, 14), (19, 10):
        x = torch.randn(2, 4, height, width, dtype=torch.float64)
        torch._dynamo.maybe_mark_dynamic(x, [2, 3])
        x.requires_grad_()
        y = compiled(x)
        slopes = torch.randn_like(y)
        results = [(each, *torch.autograd.grad(each, x, slopes)) for each in (y, function(x))]
        assert_close(*results, rtol=1e-12, atol=1e-12)
        compiles.append(qnpu_torch.report().compiles)
    assert compiles[0] == compiles[1]


@pytest.mark.parametrize("name", WINDOWS)
def test_nan_and_infinity_spoil_only_their_own_windows(name):
    x = torch.randn(2, 20, 11, 13).contiguous(memory_format=torch.channels_last)
    x[0, 0, 10, 12], x[1, 3, 4, 5], x[1, 7, 0, 0] = math.nan, math.inf, -math.inf
    compiled = torch.compile(lambda x: WINDOWS[name](x), backend="qnpu")
    assert_close(with_gradient(compiled, x), with_gradient(WINDOWS[name], x), equal_nan=True)


@pytest.mark.parametrize("name", MAX_POOLS)
def test_a_max_pool_breaks_ties_as_the_cpu_does(name):
    x = torch.tensor([-math.inf, -math.inf, 0, 1, 1, math.nan])[torch.randint(6, (3, 5, 9, 11))]
    x[0] = -math.inf

    def function(x):
        return MAX_POOLS[name](x, return_indices=True)

    assert_close(torch.compile(function, backend="qnpu")(x), function(x), equal_nan=True)


def test_integers_are_pooled_scanned_and_summed_in_64_bits():
    def function(x):
        pools = functional.avg_pool2d(x, 3, 2, 1), functional.max_pool2d(x, 2)
        return *pools, x.cumsum(1), x.argmin(2), x.to(torch.uint8).sum()

    x = torch.randint(-(2**58), 2**58, (3, 9, 8))
    assert_close(torch.compile(function, backend="qnpu")(x), function(x), rtol=0, atol=0)


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e19)])
def test_a_variance_is_right_far_from_zero(offset, scale):
    def variances(x):
        return x.var(0), x.var(1), x.std()

    x = torch.randn(60, 70) * scale + offset
    wanted = [each.float() for each in variances(x.double())]
    assert_close(torch.compile(variances, backend="qnpu")(x), wanted, rtol=3e-7, atol=0)


@pytest.mark.parametrize("scale", [1e25, 1e-25])
def test_a_deviation_is_right_where_the_variance_is_out_of_range(scale):
    def deviations(x):
        return x.std(), *torch.std_mean(x, 1, keepdim=True)

    x = (torch.rand(6, 70) + 1) * scale
    wanted = [each.float() for each in deviations(x.double())]
    assert_close(torch.compile(deviations, backend="qnpu")(x), wanted, rtol=3e-7, atol=0)


def test_a_product_that_is_scaled_by_zero_is_not_read():
    x, nan = torch.randn(3, 3), torch.full((3, 3), torch.nan)
    added = torch.compile(lambda x, a: torch.addmm(x, a, a, alpha=0), backend="qnpu")
    assert_close(added(x, nan), x)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (torch._weight_norm, [(4, 3, 2), (4, 1, 1)]),
        (lambda v, g: torch._weight_norm(v, g, 2), [(4, 3, 2), (1, 1, 2)]),
        (lambda v, g: torch._weight_norm(v, g, 0), [(4,), (4,)]),
        (functional.bilinear, [(5, 3), (5, 4), (2, 3, 4)]),
    ],
)
def test_weight_norm_and_bilinear_layers_train(function, shapes):
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    got = torch.compile(lambda *each: function(*each), backend="qnpu", fullgraph=True)(*inputs)
    wanted = function(*inputs)
    assert_close(got, wanted)
    grad = torch.randn_like(wanted)
    assert_close(*(torch.autograd.grad(y, inputs, grad) for y in (got, wanted)))


def test_a_mean_loss_trains_on_the_device_with_dynamic_sizes(monkeypatch):
    monkeypatch.setenv("ACCEL_STRICT", "1")
    x, y = torch.randn(5, 7, requires_grad=True), torch.randn(5, 7)
    loss = torch.compile(lambda a, b: functional.mse_loss(a, b), backend="qnpu", dynamic=True)
    assert_close(torch.autograd.grad(loss(x, y), x)[0], 2 * (x - y) / 35)
