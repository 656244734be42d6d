# SPDX-License-Identifier: MIT
"""Time each family of op against PyTorch's CPU, with one thread on each side.

Prints the rows with the worst ratios first. A ratio above 1 means that ours is faster.
"""

import argparse
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from op_cases import ELEMENTS, Case, cases
from qnpu_torch.backend import boxed
from qnpu_torch.decompositions import decompositions
from qnpu_torch.device import device
from qnpu_torch.plan import Role
from torch._dynamo.backends.common import aot_autograd

PEERS = ("eager", "inductor")
TURN_SECONDS = 0.01


def compile_for_device(function: Callable[..., Any]) -> Any:
    """As backend="qnpu" does, but the results stay in HBM."""
    backend = aot_autograd(
        fw_compiler=lambda graph, _: boxed(graph, Role(0, False)), decompositions=decompositions()
    )
    return torch.compile(function, backend=backend, dynamic=False, fullgraph=True)


def sides_of(case: Case, peers: list[str]) -> dict[str, Callable[[], Any]]:
    torch._dynamo.reset()
    ours, placed = compile_for_device(case.function), [device().upload(x) for x in case.inputs]
    # A function of its own, so that Dynamo does not search the other side's guards.
    inductor = torch.compile(lambda *x: case.function(*x), dynamic=False, fullgraph=True)
    sides = {
        "ours": lambda: ours(*placed),
        "eager": lambda: case.function(*case.inputs),
        "inductor": lambda: inductor(*case.inputs),
    }
    return {name: sides[name] for name in ("ours", *peers)}


def check(case: Case, got: Any) -> None:
    """Loosely, since the tests check accuracy: a time counts only if the work was done."""
    wanted = case.function(*case.inputs)
    if isinstance(wanted, tuple):
        got, wanted = got[0], wanted[0]
    scale = float(wanted.double().abs().nan_to_num(0, 0, 0).max())
    slack = 0.03 * scale if wanted.is_floating_point() else 0
    torch.testing.assert_close(got, wanted, rtol=0, atol=slack, equal_nan=True)


def seconds_each(work: Callable[[], Any], count: int, clock: Callable[[], float]) -> float:
    start = clock()
    for _ in range(count):
        work()
    return (clock() - start) / count


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    clock = time.process_time if options.cpu_time else time.perf_counter
    sides = sides_of(case, options.peers)
    check(case, sides["ours"]())
    counts = {}
    for name, work in sides.items():
        work()
        counts[name] = int(TURN_SECONDS / seconds_each(work, 1, time.perf_counter)) + 1
    turns = [
        {name: seconds_each(work, counts[name], clock) for name, work in sides.items()}
        for _ in range(options.turns)
    ]
    return {
        "case": case.label(),
        "ms": {name: 1e3 * statistics.median(turn[name] for turn in turns) for name in sides},
        "ratio": {
            peer: statistics.median(turn[peer] / turn["ours"] for turn in turns)
            for peer in options.peers
        },
    }


def report(rows: list[dict[str, Any]], peers: list[str]) -> None:
    print(f"{'':56}{'ours, ms':>10}", *(f"{peer:>9}" for peer in peers))
    for row in rows:
        ratios = (f"{row['ratio'][peer]:9.2f}" for peer in peers)
        print(f"{row['case']:56}{row['ms']['ours']:10.3f}", *ratios)
    for size in dict.fromkeys(["all", *(row["size"] for row in rows)]):
        chosen = [row["ratio"] for row in rows if size in ("all", row["size"])]
        means = (statistics.geometric_mean(ratio[peer] for ratio in chosen) for peer in peers)
        print(f"{f'Geometric mean of {size} rows':66}", *(f"{mean:9.2f}" for mean in means))
    if long := [row for row in rows if max(row["ms"].values()) >= 1]:
        print(f"Worst row of 1 ms or more: {long[0]['case']}, {long[0]['ratio'][peers[0]]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="chooses the shapes and types")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the rows that match")
    parser.add_argument("--sizes", nargs="+", choices=list(ELEMENTS), default=list(ELEMENTS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--turns", type=int, default=5, help="a ratio is the median of these")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    parser.add_argument("--json", action="store_true", help="print an object for each row")
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows = []
    for size in options.sizes:
        for case in cases(options.seed, size):
            if re.search(options.only, case.label()):
                if sys.stderr.isatty():
                    print(f"\r\x1b[K{case.label()}\r", end="", file=sys.stderr)
                rows.append(measure(case, options) | {"size": size})
    if not rows:
        parser.error(f"no row matches {options.only!r}")
    rows.sort(key=lambda row: row["ratio"][options.peers[0]])
    if options.json:
        print(*map(json.dumps, rows), sep="\n")
    else:
        report(rows, options.peers)


if __name__ == "__main__":
    main()
