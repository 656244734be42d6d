# SPDX-License-Identifier: MIT
"""libaccel's composite functions, against mpmath and at the edges of their domains."""

import itertools
import math

import mpmath as mp
import pytest
import torch
from one_op import run
from torch import special
from torch.nn import functional
from torch.testing import assert_close

COUNT = 60
FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["f32", "f64"])
EDGES = [0, 0.5, 1, 2, 2.5, 30, math.inf]


def between(low, high):
    return lambda: torch.empty(COUNT, dtype=torch.float64).uniform_(low, high)


def powers(low, high, sign=1, offset=0):
    """Numbers whose decimal exponents are spread evenly."""
    return lambda: offset + sign * 10 ** between(low, high)()


ANY = [between(-4, 4), powers(-30, 30), powers(-30, 30, -1)]
POSITIVE = [between(0, 4), powers(-30, 30), between(0, 30)]
UNIT = [between(-1, 1), powers(-30, 0), powers(-7, 0, -1, 1)]
CHANCE = [between(0, 1), powers(-37, 0), powers(-7, 0, -1, 1), powers(-7, -1, 1, 0.5)]
MODERATE = [between(-4, 4), powers(-30, 0), between(-88, 88)]


def ndtri(p):
    with mp.workdps(80):
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


# The op, its attributes, its reference, the ranges of x, and the largest error in units of epsilon.
UNARY = [
    ("exp2", {}, lambda x: 2**x, MODERATE, 2),
    ("log2", {}, lambda x: mp.log(x, 2), POSITIVE, 2),
    ("log10", {}, mp.log10, POSITIVE, 2),
    ("asin", {}, mp.asin, UNIT, 3),
    ("acos", {}, mp.acos, UNIT, 3),
    ("atan", {}, mp.atan, ANY, 2),
    ("sinc", {}, mp.sincpi, MODERATE, 3),
    ("sinh", {}, mp.sinh, MODERATE, 3),
    ("cosh", {}, mp.cosh, MODERATE, 3),
    ("asinh", {}, mp.asinh, ANY, 3),
    ("acosh", {}, mp.acosh, [powers(-7, 30, 1, 1)], 3),
    ("atanh", {}, mp.atanh, UNIT, 3),
    ("logit", {}, lambda x: mp.log(x / (1 - x)), CHANCE, 3),
    ("log_sigmoid", {}, lambda x: -mp.log1p(mp.exp(-x)), MODERATE[:2], 3),
    ("mish", {}, lambda x: x * mp.tanh(mp.log1p(mp.exp(x))), MODERATE[:2], 4),
    ("elu", {}, lambda x: x if x > 0 else mp.expm1(x), ANY, 2),
    ("erfinv", {}, mp.erfinv, UNIT, 5),
    ("ndtri", {}, ndtri, CHANCE, 5),
    ("erfcx", {}, lambda x: mp.exp(x * x) * mp.erfc(x), [between(-9, 12), powers(-9, 6)], 5),
    ("log_ndtr", {}, log_ndtr, [between(-9, 2), powers(-9, 6, -1)], 8),
    ("lgamma", {}, mp.loggamma, [*POSITIVE, powers(-7, 0, 1, 1), powers(-7, 0, -1, 2)], 4),
    ("lgamma", {}, lambda x: mp.loggamma(x).real, [between(-2, 0), between(-99, -20)], 4),
    ("digamma", {}, mp.digamma, [between(0, 1), powers(0.5, 30), powers(-30, -1, -1)], 8),
    ("polygamma", {"order": 1}, lambda x: mp.psi(1, x), [between(-30, 30), powers(-9, 9)], 8),
    ("polygamma", {"order": 6}, lambda x: mp.psi(6, x), [between(0, 30), powers(-3, 3)], 8),
]
for n in 0, 1:
    UNARY += [
        ("bessel_i", {"order": n}, lambda x, n=n: mp.besseli(n, x), MODERATE, 12),
        ("bessel_k", {"order": n}, lambda x, n=n: mp.besselk(n, x), [powers(-9, 1.9)], 24),
        ("bessel_k", {"order": n}, lambda x, n=n: mp.besselk(n, x), [between(1, 3)], 24),
        (
            "bessel_i",
            {"order": n, "scaled": True},
            lambda x, n=n: mp.besseli(n, x) * mp.exp(-abs(x)),
            [between(-30, 30), powers(-9, 9)],
            12,
        ),
    ]


def largest_error(got, reference, operands, floor=0):
    """In units of the type's epsilon, relative to the exact value or to `floor`."""
    info, errors = torch.finfo(got.dtype), []
    with mp.workdps(40):
        for y, *args in zip(got.tolist(), *(x.tolist() for x in operands), strict=True):
            exact = reference(*map(mp.mpf, args))
            scale = max(abs(exact), floor, info.tiny) * info.eps
            is_same = y == exact or (abs(exact) > info.max and math.isinf(y))
            error = 0 if is_same else float(abs(y - exact) / scale)
            errors.append((math.inf if math.isnan(error) else error, args))
    return max(errors)


@FLOATS
@pytest.mark.parametrize("row", UNARY, ids=lambda row: row[0])
def test_a_function_is_within_a_few_roundings(row, dtype):
    op, attributes, reference, ranges, limit = row
    x = torch.cat([draw() for draw in ranges]).to(dtype)
    error, at = largest_error(run(op, x, **attributes), reference, [x])
    assert error <= limit, at


@FLOATS
@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("op, reference", [("bessel_j", mp.besselj), ("bessel_y", mp.bessely)])
def test_a_wave_is_accurate_beside_its_amplitude(op, reference, order, dtype):
    x = torch.cat([between(0, 8)(), powers(-9, 3)()]).to(dtype)
    error, at = largest_error(run(op, x, order=order), lambda x: reference(order, x), [x], 0.25)
    assert error <= 24, at


@FLOATS
def test_airys_function_is_accurate_on_both_sides(dtype):
    for draw, floor in (between(-9, 0), 0.25), (between(0, 3), 0), (between(3, 9), 0):
        x = draw().to(dtype)
        error, at = largest_error(run("airy", x), mp.airyai, [x], floor)
        assert error <= (64 if dtype == torch.float64 else 1), at


POLYNOMIALS = {
    "chebyshev_t": mp.chebyt,
    "chebyshev_u": mp.chebyu,
    "hermite_h": mp.hermite,
    "laguerre": lambda n, x: mp.laguerre(n, 0, x),
    "legendre": mp.legendre,
}


@pytest.mark.parametrize("family", POLYNOMIALS)
def test_each_element_has_its_own_degree(family):
    x, n = between(-2, 2)().float(), torch.randint(30, (COUNT,)).float()
    got = run("orthogonal_polynomial", x, n, family=family)
    error, at = largest_error(got, POLYNOMIALS[family], [n, x])
    assert error <= 1, at


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


GAMMA = [(powers(-6, 1), powers(-6, 1)), (between(0, 30), between(0, 30))]
GAMMA += [(between(900, 1000), between(900, 1000))]
BINARY = [
    ("hypot", mp.hypot, [(powers(-30, 30), powers(-30, 30)), (powers(19, 20), powers(19, 20))], 2),
    ("log_add_exp", lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), [(between(1, 200),) * 2], 2),
    ("zeta", mp.zeta, [(powers(-3, 1, 1, 1), powers(-3, 1))], 16),
    ("igamma", lower_gamma, GAMMA, 200),
    ("igammac", upper_gamma, GAMMA, 200),
]


@FLOATS
@pytest.mark.parametrize("row", BINARY, ids=lambda row: row[0])
def test_a_function_of_two_operands_is_accurate(row, dtype):
    op, reference, ranges, limit = row
    a, b = (torch.cat([pair[i]() for pair in ranges]).to(dtype) for i in (0, 1))
    error, at = largest_error(run(op, a, b), reference, [a, b])
    assert error <= (limit if dtype == torch.float64 else 2), at


def edges(dtype):
    return torch.tensor([*EDGES, *(-float(x) for x in EDGES), math.nan], dtype=dtype)


SAME = """acos acosh asin asinh atan atanh cosh digamma erfinv exp2 lgamma log10 log2 logit sinc
    sinh"""
AT_EDGES = {name: getattr(torch, name) for name in SAME.split()} | {
    "entropy": special.entr,
    "erfcx": special.erfcx,
    "hard_sigmoid": functional.hardsigmoid,
    "log_ndtr": special.log_ndtr,
    "log_sigmoid": functional.logsigmoid,
    "ndtri": special.ndtri,
    "sign_bit": torch.signbit,
    "signum": torch.sign,
    "softplus": functional.softplus,
}
PAIRS_AT_EDGES = {
    "copy_sign": torch.copysign,
    "floor_div": torch.floor_divide,
    "floor_mod": torch.remainder,
    "hypot": torch.hypot,
    # PyTorch's ignore a NaN if the other operand is 0 or infinite.
    "igamma": lambda a, x: torch.igamma(a, x).masked_fill(a.isnan() | x.isnan(), math.nan),
    "igammac": lambda a, x: torch.igammac(a, x).masked_fill(a.isnan() | x.isnan(), math.nan),
    "log_add_exp": torch.logaddexp,
    "log_add_exp2": torch.logaddexp2,
    "max_number": torch.fmax,
    "xlog1py": special.xlog1py,
    "xlogy": torch.xlogy,
}


@FLOATS
def test_poles_infinities_and_nan_are_where_pytorch_has_them(dtype):
    x = edges(dtype)
    for op, function in AT_EDGES.items():
        assert_close(run(op, x), function(x), equal_nan=True, msg=lambda m, op=op: f"{op}: {m}")
    a, b = torch.cartesian_prod(x, x).T.contiguous()
    for op, function in PAIRS_AT_EDGES.items():
        got = run(op, a, b)
        assert_close(got, function(a, b), equal_nan=True, msg=lambda m, op=op: f"{op}: {m}")


@FLOATS
def test_logarithms_of_powers_are_exact(dtype):
    n = torch.arange(-149, 128, dtype=dtype)
    assert torch.equal(run("log2", torch.tensor([2.0**k for k in n.tolist()], dtype=dtype)), n)
    tens = torch.tensor([10.0**k for k in range(11)], dtype=dtype)
    assert run("log10", tens).tolist() == list(range(11))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_parts_of_a_float_are_exact(dtype):
    info = torch.finfo(dtype)
    sizes = [0, info.tiny * info.eps, info.tiny / 3, info.tiny, 0.7, 1, 3, info.max, math.inf]
    x = torch.tensor([*sizes, *(-float(size) for size in sizes), math.nan], dtype=dtype)
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    assert_close((run("mantissa", x), run("exponent", x)), tuple(torch.frexp(x)), **exactly)
    a, b = torch.cartesian_prod(x, x).T.contiguous()
    assert_close(run("next_after", a, b), torch.nextafter(a, b), **exactly)

    shifts = [0, 1, -1, -20, 150, -150, 270, 1100, -1075, 2090, -(2**40), 2**40]
    pairs = list(itertools.product(x.tolist(), shifts))
    exact = torch.tensor([float(mp.ldexp(*pair)) for pair in pairs], dtype=torch.float64)
    a, n = torch.tensor([a for a, _ in pairs], dtype=dtype), torch.tensor([n for _, n in pairs])
    assert_close(run("ldexp", a, n), exact.to(dtype), **exactly)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64, torch.uint64])
def test_integer_division_is_pythons(dtype):
    info, fibonacci = torch.iinfo(dtype), [1, 2]
    while sum(fibonacci[-2:]) <= info.max:
        fibonacci.append(sum(fibonacci[-2:]))
    numbers = {1, 6, 15, info.max, info.max // 3, *fibonacci[-2:]}
    numbers |= {-n for n in numbers if dtype.is_signed}
    pairs = list(itertools.product(numbers | {0}, numbers))
    a, b = (torch.tensor(column, dtype=dtype) for column in zip(*pairs, strict=True))
    assert run("floor_div", a, b).tolist() == [x // y for x, y in pairs]
    assert run("floor_mod", a, b).tolist() == [x % y for x, y in pairs]
    assert run("gcd", a, b).tolist() == [math.gcd(x, y) for x, y in pairs]
