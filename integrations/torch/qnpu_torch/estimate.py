# SPDX-License-Identifier: MIT
"""The time, energy and cost that one training step would take on silicon."""

import json
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .graph import for_arithmetic
from .library import AccelError, lib, mesh_of
from .program import Program, record_launches
from .update import (
    Kind,
    Rule,
    adamw_rule,
    build_update,
    check_update,
    number_type,
    sgd_rule,
    shares,
)

RULES = {"sgd": sgd_rule(True, False, False), "adamw": adamw_rule(False, False)}


@dataclass(frozen=True)
class Estimate:
    """Modelled, not measured. Energy and cost are totals for all chips."""

    chips: int
    step_ms: float
    forward_ms: float
    backward_ms: float
    # Includes the exchange of gradients.
    update_ms: float
    joules: float
    cost: float | None


def check_mesh(mesh: Sequence[int]) -> None:
    are_sizes = isinstance(mesh, Sequence) and all(isinstance(n, int) and n > 0 for n in mesh)
    axes, ranks = lib.MESH_AXES, lib.MESH_MAX_RANKS
    if not (are_sizes and 1 <= len(mesh) <= axes and math.prod(mesh) <= ranks):
        raise ValueError(
            f"mesh is {mesh!r}, but must be up to {axes} sizes such as (2, 4), for at most"
            f" {ranks} chips"
        )


def note_update(rule: Rule, parameters: Sequence[Tensor], update: str, chips: int) -> None:
    kinds = list(map(Kind.of, parameters))
    owned = shares([kind.count for kind in kinds], 0, chips if update == "sharded" else 1)
    sizes = [number_type(kinds).itemsize * len(rule.numbers)]
    for kind, own in zip(kinds, owned, strict=True):
        own_bytes = for_arithmetic(kind.dtype).itemsize * len(own)
        sizes += [kind.count * dtype.itemsize for dtype in (kind.dtype, kind.grad_dtype)]
        sizes += [4 if state == "step" else own_bytes for state in rule.states]
    Program(build_update(rule, kinds, update, mesh_of(chips), owned)).note(sizes)


def time_launches(launches: Any, profile: str, mesh: Sequence[int]) -> list[dict[str, float]]:
    chips = math.prod(mesh)
    # Ranks count along a mesh's last axis first, and chips along x.
    x, y = [*reversed(mesh[1:]), 0, 0][:2]
    settings = f"profile={profile},chips={chips},fabric-x={x},fabric-y={y}"
    done = subprocess.run(
        [sys.executable, "-m", f"{__package__}.timing"],
        input=json.dumps({"chips": chips, "launches": launches}),
        env=os.environ
        | {"ACCEL_BACKEND": "sim", "ACCEL_SIM": f"{settings},timing-only=on,host-memory=2048G"},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise AccelError(f"cannot time the step: {done.stderr.strip()}")
    timings: list[dict[str, float]] = json.loads(done.stdout)
    return timings


def estimate_step(
    loss: Callable[[], Tensor],
    parameters: Iterable[Tensor],
    *,
    profile: str = "gaudi2",
    mesh: Sequence[int] = (1,),
    optimizer: str = "adamw",
    update: str = "sharded",
    price: float | None = None,
) -> Estimate:
    """`loss` calls a compiled model on one chip's batch. Each chip of the mesh has such a batch.

    Nothing is computed, and nothing in the model changes. `price` is per chip-hour.
    """
    check_mesh(mesh)
    chips = math.prod(mesh)
    check_update(update)
    if optimizer not in RULES:
        raise ValueError(f"optimizer is {optimizer!r}, but must be one of {', '.join(RULES)}")
    trained = [p for p in parameters if p.requires_grad]
    with record_launches() as launches, torch.random.fork_rng([]):
        value = loss()
        ends = [len(launches)]
        if not launches:
            raise ValueError('the loss ran no graph; use torch.compile(model, backend="qnpu")')
        torch.autograd.grad(value, trained, allow_unused=True)
        ends.append(len(launches))
        note_update(RULES[optimizer], trained, update if chips > 1 else "local", chips)
    timings = time_launches(launches, profile, mesh)
    forward, backward, updating = (
        1e3 * sum(timing["seconds"] for timing in timings[start:end])
        for start, end in zip([0, *ends], [*ends, None], strict=True)
    )
    step = forward + backward + updating
    joules = chips * sum(timing["joules"] for timing in timings)
    cost = None if price is None else price * chips * step / 3.6e6
    return Estimate(chips, step, forward, backward, updating, joules, cost)
