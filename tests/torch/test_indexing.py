# SPDX-License-Identifier: MIT
"""Indexing and sorting, on inputs that PyTorch's own samples leave out."""

import pytest
import qnpu_torch
import torch
from torch.nn import functional


def compiled(function, **options):
    return torch.compile(function, backend="qnpu", fullgraph=True, **options)


def assert_same(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("descending", [False, True])
def test_one_recipe_sorts_any_length_with_special_values(descending):
    largest = torch.finfo(torch.float32).max
    special = torch.tensor([torch.inf, largest, torch.nan, 0.0, -0.0, -largest, -torch.inf, 2])

    def sort(x):
        return tuple(x.sort(stable=True, descending=descending))

    ours = compiled(sort, dynamic=True)
    for length in 9, 8193, 70000:
        x = torch.where(
            torch.rand(length) < 0.5, special[torch.randint(8, [length])], torch.randn(length)
        )
        assert_same(ours(x), sort(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_arrays_index_any_axes_from_either_end(dynamic):
    def select(x, i, j):
        y = x.clone()
        y[i[:, 0], :, 1] += 1
        z = x.transpose(0, 2)
        return x[i, :, j], x[:, i, j], x[..., j], z[i, j], x[1:, 1:][:, i], y

    x = torch.randint(-(2**62), 2**62, [7, 8, 9, 5])
    i, j = torch.tensor([[-7], [2], [6]]), torch.tensor([4, -5, 0, -1])
    assert_same(compiled(select, dynamic=dynamic)(x, i, j), select(x, i, j))


@pytest.mark.parametrize("shape", [[300, 270], [3, 70, 300], [2, 40, 3, 5]])
def test_elements_are_gathered_and_added_along_outer_axes(shape):
    axis = len(shape) > 2
    x, index = torch.randint(-9, 9, shape).float(), torch.randint(shape[axis], shape)

    def both(x, index):
        return x.gather(int(axis), index), x.scatter_add(int(axis), index, x)

    assert_same(compiled(both)(x, index), both(x, index))


@pytest.mark.parametrize("select", [lambda x, i: x[i, 0], lambda x, i: x[0].gather(0, i)])
def test_an_index_does_not_wrap_at_32_bits(select):
    with pytest.raises(qnpu_torch.AccelError, match="index out of range"):
        compiled(select)(torch.ones(3, 3), torch.tensor([2**32 + 1])).sum().item()


def test_masked_scatter_refuses_a_source_that_is_too_short():
    with pytest.raises(qnpu_torch.AccelError, match="index out of range"):
        compiled(torch.masked_scatter)(torch.ones(3), torch.ones(3) > 0, torch.ones(2)).sum().item()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("dynamic", [False, True])
def test_many_duplicates_in_a_large_table_sum_exactly(dtype, dynamic):
    table, index = torch.zeros(9000, 8, dtype=dtype), torch.randint(-3, 3, [2000]) * 100
    rows = torch.randint(-9, 99, [2000, 8]).to(dtype)

    def add(table, index, rows):
        return table.index_put((index,), rows, accumulate=True)

    wanted = add(table.double(), index, rows.double()).to(dtype)
    assert_same(compiled(add, dynamic=dynamic)(table, index, rows), wanted)


def test_padding_passes_on_no_nan():
    def gradients(function):
        table = torch.tensor([[torch.nan], [1.0], [2.0]], requires_grad=True)
        weights = torch.tensor([torch.inf, 3.0, 4.0], requires_grad=True)
        result = function(torch.tensor([[0, 1, 2]]), table, weights[None])
        return result, *torch.autograd.grad(result.sum(), (table, weights))

    def bags(indices, table, weights):
        return functional.embedding_bag(
            indices, table, mode="sum", per_sample_weights=weights, padding_idx=0
        )

    assert_same(gradients(compiled(bags)), gradients(bags))


def test_a_permutation_holds_each_number_once_and_favours_no_place():
    draw = compiled(lambda x: torch.randperm(4000) + x)
    first, second = draw(torch.tensor(0)), draw(torch.tensor(0))
    assert_same(first.sort().values, torch.arange(4000))
    correlations = torch.stack([first, second, torch.arange(4000)]).double().corrcoef()
    assert (correlations - torch.eye(3)).abs().max() < 0.08


@pytest.mark.parametrize(
    ("function", "index"),
    [
        (lambda x, i: x.index_add(0, i, x), [0, -1]),
        (lambda x, i: x.index_copy(0, i, x), [0, -1]),
        (lambda x, i: functional.max_unpool1d(x, i, 2), [[2], [0]]),
        (lambda x, i: functional.max_unpool1d(x, i, 2), [[0], [-1]]),
    ],
)
def test_a_bad_index_does_not_write_to_another_row(function, index):
    with pytest.raises(qnpu_torch.AccelError, match="index out of range"):
        compiled(function)(torch.ones(2, 1), torch.tensor(index)).sum().item()


@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.float32, torch.int64])
def test_a_view_as_another_type_keeps_every_bit(dtype):
    def views(x, raw):
        others = torch.uint8, torch.int16, torch.int64
        return [~x.view(each) for each in others], ~raw.view(dtype).flip(0).view(torch.uint8)

    raw = torch.randint(2 if dtype == torch.bool else 256, [40, 64], dtype=torch.uint8)
    x = raw.clone().view(dtype)
    assert_same(compiled(views)(x, raw), views(x, raw))
