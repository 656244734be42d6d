# SPDX-License-Identifier: MIT
"""The graph of an optimizer's step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from torch import Tensor

from .graph import F32, F64, Graph, Value, for_arithmetic
from .library import lib

UPDATES = ("local", "replicated", "sharded")

Values = Mapping[str, Value]


@dataclass(frozen=True)
class Rule:
    """`apply` takes a parameter, its gradient, the numbers, and the state, which it changes."""

    apply: Callable[[Value, Value, Values, dict[str, Value]], Value]
    # These can change from step to step.
    numbers: tuple[str, ...]
    # "step" is one f32. The others have an f32 for each element, or an f64 for one of f64.
    states: tuple[str, ...]


@dataclass(frozen=True)
class Kind:
    """The properties of a parameter that a step's graph depends on."""

    count: int
    dtype: Any
    grad_dtype: Any

    @staticmethod
    def of(p: Tensor) -> "Kind":
        grad_dtype = (p.grad_dtype or p.dtype) if p.grad is None else p.grad.dtype
        return Kind(p.numel(), p.dtype, grad_dtype)


def number_type(kinds: Sequence[Kind]) -> Any:
    """That of a step's numbers, and of the gradients that ranks exchange."""
    return F64 if any(kind.dtype == F64 for kind in kinds) else F32


def check_update(update: str) -> None:
    if update not in UPDATES:
        raise ValueError(f"update is {update!r}, but must be one of {', '.join(UPDATES)}")


def sgd_rule(momentum: bool, nesterov: bool, maximize: bool) -> Rule:
    def apply(p: Value, grad: Value, n: Values, state: dict[str, Value]) -> Value:
        grad = (-grad if maximize else grad) + n["weight_decay"] * p
        if momentum:
            later = n["momentum"] * state["momentum_buffer"] + n["undamped"] * grad
            moved = state["momentum_buffer"] = state["step"].eq(0).where(grad, later)
            state["step"] += 1
            grad = grad + n["momentum"] * moved if nesterov else moved
        return p - n["lr"] * grad

    states = ("step", "momentum_buffer") if momentum else ()
    return Rule(apply, ("lr", "weight_decay", "momentum", "undamped"), states)


def adamw_rule(amsgrad: bool, maximize: bool) -> Rule:
    def apply(p: Value, grad: Value, n: Values, state: dict[str, Value]) -> Value:
        grad = -grad if maximize else grad
        state["step"] += 1
        # The numbers hold 1 - beta, which an f32 represents more precisely than beta.
        logs = [(-n[name]).unary("log1p") for name in ("rest1", "rest2")]
        first, second = (-(state["step"] * log).unary("expm1") for log in logs)
        state["exp_avg"] += n["rest1"] * (grad - state["exp_avg"])
        state["exp_avg_sq"] += n["rest2"] * (grad * grad - state["exp_avg_sq"])
        squares = state["exp_avg_sq"]
        if amsgrad:
            squares = state["max_exp_avg_sq"] = squares.binary("max", state["max_exp_avg_sq"])
        spread = squares.unary("sqrt") * second.unary("rsqrt") + n["eps"]
        return p * n["kept"] - n["lr"] / first * state["exp_avg"] / spread

    states = ("step", "exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * amsgrad)
    return Rule(apply, ("lr", "kept", "rest1", "rest2", "eps"), states)


def shares(counts: Sequence[int], rank: int, ranks: int) -> list[range]:
    """A rank's elements of each parameter, when all are sharded as one long vector."""
    starts = [0, *accumulate(counts)]
    first, end = (-(-member * starts[-1] // ranks) for member in (rank, rank + 1))
    return [
        range(count)[max(first - start, 0) : max(end - start, 0)]
        for start, count in zip(starts, counts, strict=False)
    ]


def cut_up(vector: Value, counts: Sequence[int]) -> list[Value]:
    starts = accumulate(counts, initial=0)
    return [vector.slice(0, start, count) for start, count in zip(starts, counts, strict=False)]


def build_update(
    rule: Rule, kinds: Sequence[Kind], update: str, mesh: Any, owned: Sequence[range]
) -> Graph:
    """Its tensors are the numbers, and then each parameter with its gradient and its state.

    `owned` has the elements of each to update here.
    """
    g = Graph()
    g.scope("optimizer")
    given = g.input("numbers", number_type(kinds), [len(rule.numbers)])
    numbers = {name: given.slice(0, i, 1) for i, name in enumerate(rule.numbers)}
    weights, grads, states = [], [], []
    for kind, own in zip(kinds, owned, strict=True):
        weights.append(g.input("parameter", kind.dtype, [kind.count]))
        grads.append(g.input("gradient", kind.grad_dtype, [kind.count]).to(given.dtype))
        types = {s: (for_arithmetic(kind.dtype), [len(own)]) for s in rule.states}
        states.append({s: g.input(s, *((F32, [1]) if s == "step" else types[s])) for s in types})

    if update != "local":
        collective = "reduce_scatter" if update == "sharded" else "all_reduce"
        means = g.op(collective, g.concat(grads, 0), lib.COMBINE_MEAN, mesh, lib.MESH_ALL)
        grads = cut_up(means, [len(own) for own in owned])
    fresh = []
    for weight, grad, state, own in zip(weights, grads, states, owned, strict=True):
        changed = dict(state)
        part = weight.slice(0, own.start if own else 0, len(own))
        fresh.append(rule.apply(part.to(given.dtype), grad, numbers, changed))
        for name, value in changed.items():
            g.call("store", state[name], value)
        if update != "sharded":
            g.call("store", weight, fresh[-1])
    if update == "sharded":
        counts = [kind.count for kind in kinds]
        gathered = g.op("all_gather", g.concat(fresh, 0), sum(counts), mesh, lib.MESH_ALL)
        for weight, values in zip(weights, cut_up(gathered, counts), strict=True):
            g.call("store", weight, values)
    return g
