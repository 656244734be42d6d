# SPDX-License-Identifier: MIT
"""A seeded sample of test-backend-ops, and the list of ops in the manual."""

import math
import random
import re

from backend_ops import cases, passed
from llama_command import VM
from support import ROOT

# The share of cases that must run. Upstream skips a case that the CPU cannot do, or whose earlier
# ops are not supported.
COMPARABLE = 0.9


def size(parameters):
    """Estimates a case's size as the product of the sizes among its parameters."""
    sizes = re.sub(
        r"\b(type\w*|per\w*|eps|prec|\w*bias|\w*cap|scale)=(\[.*?\]|[^,]*)", "", parameters
    )
    return math.prod(max(int(number), 1) for number in re.findall(r"(?<![\w.])\d+", sizes))


def sample(each, largest):
    by_op = {}
    for op, parameters, supported in cases():
        if supported and size(parameters) <= largest:
            by_op.setdefault(op, []).append(f"{op}({parameters})")
    draw = random.Random(1)
    counts = {op: each * (12 if re.match("MUL_MAT|FLASH", op) else 1) for op in by_op}
    return [
        name
        for op, names in by_op.items()
        for name in draw.sample(names, min(len(names), counts[op]))
    ]


def test_a_sample_passes_on_sim_with_checking_on():
    names = sample(12, 1e8)
    assert (
        passed("-o", ",".join(names), ACCEL_SIM="threads=1,check=on")
        >= COMPARABLE * len(set(names))
        > 500
    )


def test_a_sample_passes_in_the_vm():
    names = sample(1, 1e5)
    assert passed("-o", ",".join(names), vm=True, **VM) >= COMPARABLE * len(set(names)) > 50


def test_the_manual_lists_the_ops_that_are_not_supported():
    every = cases()
    missing = {op for op, _, _ in every} - {op for op, _, supported in every if supported}
    section = (
        (ROOT / "docs/llama.md").read_text().split("Not supported at all:")[1].split("\n\n")[0]
    )
    listed = re.findall(r"`([A-Z0-9_*]+)`", section)
    patterns = {name: re.compile(name.replace("*", ".*")) for name in listed}
    supported = {op for op, _, _ in every} - missing
    assert not {op for op in supported for pattern in patterns.values() if pattern.fullmatch(op)}
    assert not {op for op in missing if not any(p.fullmatch(op) for p in patterns.values())}
