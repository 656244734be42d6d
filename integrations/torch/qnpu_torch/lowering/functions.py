# SPDX-License-Identifier: MIT
"""Elementary and special functions, and activations with their gradients."""

import math

import torch

from ..graph import Operand, Value
from .registry import Call, lowers, maps

SAME_NAME = """
    acos acosh asin asinh atan atan2 atanh cos cosh digamma erf erfc erfinv exp exp2 expm1 hypot
    igamma igammac lgamma log log10 log1p log2 mish rsqrt sigmoid silu sin sinc sinh sqrt tan tanh
"""
for name in SAME_NAME.split():
    maps(name)
for name in "erfcx", "log_ndtr", "ndtri":
    maps(name, f"special_{name}")
for name in "xlog1py", "zeta":
    maps(name, f"special_{name} special_{name}.self_scalar special_{name}.other_scalar")
maps("copy_sign", "copysign.Tensor copysign.Scalar")
maps("entropy", "special_entr")
maps("log_add_exp", "logaddexp")
maps("log_add_exp2", "logaddexp2")
maps("next_after", "nextafter")
maps("recip", "reciprocal")
maps("xlogy", "xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other")
lowers("polygamma")(lambda c, order, x: c.operand(x).apply("polygamma", order=order))
lowers("frexp.Tensor")(lambda c, x: [x.unary("mantissa"), x.unary("exponent")])
lowers("angle")(lambda c, x: (x < 0).where(math.pi, x.eq(x).where(0, c.operand(x))))
lowers("special_spherical_bessel_j0")(lambda c, x: c.operand(x).unary("sin_ratio"))

for order in 0, 1:
    for kind in "jy":
        maps(f"bessel_{kind}", f"special_bessel_{kind}{order}", order=order)
    for kind in "ik":
        maps(f"bessel_{kind}", f"special_modified_bessel_{kind}{order}", order=order)
    maps("bessel_i", "special_i1" if order else "i0", order=order)
    maps("bessel_i", f"special_i{order}e", order=order, scaled=True)
    maps("bessel_k", f"special_scaled_modified_bessel_k{order}", order=order, scaled=True)
maps("airy", "special_airy_ai")


def add_polynomial(name: str, family: str, shifted: bool = False) -> None:
    names = f"special_{name} special_{name}.x_scalar special_{name}.n_scalar"
    maps("orthogonal_polynomial", names, family=family, shifted=shifted)


for kind in "tuvw":
    add_polynomial(f"chebyshev_polynomial_{kind}", f"chebyshev_{kind}")
    add_polynomial(f"shifted_chebyshev_polynomial_{kind}", f"chebyshev_{kind}", shifted=True)
for kind in "h", "he":
    add_polynomial(f"hermite_polynomial_{kind}", f"hermite_{kind}")
add_polynomial("laguerre_polynomial_l", "laguerre")
add_polynomial("legendre_polynomial_p", "legendre")


@lowers("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def power(c: Call, base: Operand, exponent: Operand) -> Value:
    x = c.operand(base)
    if x.is_float and isinstance(exponent, int | float):
        return x.apply("power", exponent=exponent)
    if c.dtype == torch.bool:
        return x | ~c.operand(exponent)
    return x.binary("pow", c.operand(exponent))


@lowers("ldexp.Tensor")
def ldexp(c: Call, x: Value, n: Value) -> Value:
    if n.is_float or n.dtype == torch.bool:
        return c.operand(x) * c.operand(n).unary("exp2")
    return c.operand(x).apply("ldexp", n)


@lowers("logit")
def logit(c: Call, x: Value, margin: float | None) -> Value:
    x = c.operand(x)
    if margin is not None and margin >= 0:
        x = (x < margin).where(margin, x.binary("min", 1 - margin))
    return x.unary("logit")


maps("elu", "elu", "alpha scale input_scale")
maps("hard_shrink", "hardshrink", "limit")
maps("hard_sigmoid", "hardsigmoid")
maps("hard_swish", "hardswish")
maps("leaky_relu", "leaky_relu", "slope")
maps("soft_shrink", "softshrink", "limit")
maps("softplus", "softplus", "beta threshold")
lowers("celu")(lambda c, x, alpha: x.apply("elu", alpha=alpha, input_scale=1 / alpha))
lowers("gelu")(lambda c, x, form: x.unary("gelu_tanh" if form == "tanh" else "gelu"))
# The second result is scratch space for the CPU's own gradient.
lowers("log_sigmoid_forward")(lambda c, x: [x.unary("log_sigmoid"), x])

for name in "mish", "sigmoid", "silu", "tanh":
    maps(f"{name}_grad", f"{name}_backward")
maps("clamp_grad", "hardtanh_backward", "low high")
maps("hard_sigmoid_grad", "hardsigmoid_backward")
maps("hard_swish_grad", "hardswish_backward")
maps("relu_grad", "threshold_backward", "threshold")
maps("shrink_grad", "hardshrink_backward softshrink_backward", "limit")
maps("softplus_grad", "softplus_backward", "beta threshold")
lowers("leaky_relu_backward")(lambda c, g, x, slope, _: g.apply("leaky_relu_grad", x, slope=slope))
lowers("log_sigmoid_backward")(lambda c, g, x, _: g.apply("log_sigmoid_grad", x))
lowers("gelu_backward")(
    lambda c, g, x, form: g.apply("gelu_tanh_grad" if form == "tanh" else "gelu_grad", x)
)


@lowers("elu_backward")
def elu_backward(
    c: Call, grad: Value, alpha: float, scale: float, input_scale: float, is_result: bool, x: Value
) -> Value:
    op = "elu_grad_from_result" if is_result else "elu_grad"
    return grad.apply(op, x, alpha=alpha, scale=scale, input_scale=input_scale)
