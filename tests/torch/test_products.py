# SPDX-License-Identifier: MIT
"""Products, convolutions and attention, in the cases that PyTorch's own samples lack."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close


def compiled(function, **options):
    return torch.compile(function, backend="qnpu", fullgraph=True, **options)


def error(got, exact):
    return (got.double() - exact).norm() / exact.norm()


def gradients(function, *tensors):
    leaves = [x.clone().requires_grad_() for x in tensors]
    result = function(*leaves)
    slopes = torch.arange(result.numel()).sin().view(result.shape).to(result.dtype)
    return [result.detach(), *torch.autograd.grad(result, leaves, slopes)]


@pytest.mark.parametrize("rows", [1, 64])
@pytest.mark.parametrize("depth", [4096, 300_000])
def test_a_long_product_has_at_most_twice_the_cpus_error(rows, depth):
    a, b = torch.rand(rows, depth), torch.rand(depth, 32)
    exact = a.double() @ b.double()
    assert error(compiled(torch.mm, dynamic=False)(a, b), exact) <= 2 * error(a @ b, exact)


def test_a_large_shared_channel_spoils_no_gradient_of_attention():
    q, k, v = torch.randn(3, 1, 2, 12, 64).bfloat16()
    q[..., 3] = k[..., 3] = 60

    def attend(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v)

    exact = gradients(attend, q.double(), k.double(), v.double())
    found = zip(
        gradients(compiled(attend), q, k, v), gradients(attend, q, k, v), exact, strict=True
    )
    for got, eager, wanted in found:
        assert error(got, wanted) <= 2 * error(eager, wanted)


@pytest.mark.parametrize(
    "shapes", [[(40, 16), (3, 16, 8)], [(3, 8, 16), (16, 40)], [(8, 40), (40, 16)]]
)
def test_grouped_products_agree(shapes):
    a, b = (torch.randn(shape).bfloat16() for shape in shapes)
    ends = torch.tensor([16, 16, 40], dtype=torch.int32)

    def multiply(a, b):
        return torch._grouped_mm(a, b, ends)

    assert_close(compiled(multiply, dynamic=False)(a, b), multiply(a, b))


def test_strided_and_transposed_convolutions_train_with_symbolic_sizes():
    def network(x, down, up):
        x = functional.conv2d(x, down, stride=2, padding=1, groups=4)
        return functional.conv_transpose2d(x, up, stride=2, padding=1)

    weights = torch.randn(4, 1, 3, 3), torch.randn(4, 5, 4, 4)
    function = compiled(network)
    for size in 9, 12, 17:
        x = torch.randn(2, 4, size, size + 2)
        wanted = gradients(network, x, *weights)
        assert_close(gradients(function, x, *weights), wanted, rtol=1e-4, atol=1e-4)
