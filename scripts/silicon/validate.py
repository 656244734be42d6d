# SPDX-License-Identifier: MIT
"""Compare the timing model with published measurements. It fails if a target is missed."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from baselines import least_squares, roofline
from error_plot import draw
from fit import CONSTANTS, GAUDI, TPU, fit
from rows import Row, predict, read_rows


@dataclass(frozen=True)
class Group:
    name: str
    profiles: tuple[str, ...]
    kind: str
    target: float | None = None

    def rows(self, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if row.profile in self.profiles and row.kind == self.kind]


GROUPS = (
    Group("TPU v4 GEMMs", TPU, "gemm", 0.11),
    Group("TPU v4 forward passes", TPU, "forward", 0.15),
    Group("Gaudi token rates", GAUDI, "tokens", 0.20),
    Group("Gaudi-2 first tokens", GAUDI, "first-token"),
    Group("Gaudi GEMMs", GAUDI, "gemm"),
)

# The largest error allowed in each multi-chip measurement.
MESH_TARGETS = {"collective": 0.25, "tokens": 0.35}

COLUMNS = f"{'rows':>5}{'modelled':>10}{'roofline':>10}{'least sq.':>10}"

# The predicted seconds of each row.
Times = Mapping[Row, float]


def mean_error(rows: Sequence[Row], times: Times) -> float:
    return fmean(abs(row.error(times[row])) for row in rows)


def print_rows(rows: Sequence[Row], methods: Sequence[Times]) -> None:
    print(
        f"{'chip':7}{'work':14}{'type':5}{'shape':>17}{'measured':>10}{'modelled':>10} {'unit':8}"
        f"{'error':>8}{'roofline':>10}{'least sq.':>10}"
    )
    for row in rows:
        ours, *others = (times[row] for times in methods)
        print(
            f"{row.profile:7}{row.model or 'GEMM':14}{row.dtype:5}{row.shape_text:>17}"
            f"{row.value:10.5g}{row.in_unit(ours):10.5g} {row.unit:8}{row.error(ours):+8.1%}"
            + "".join(f"{row.error(seconds):+10.1%}" for seconds in others)
        )


def print_groups(rows: Sequence[Row], methods: Sequence[Times]) -> bool:
    """Returns whether all targets are met."""
    print(f"\n{'Mean absolute error':24}{COLUMNS}  target")
    met = True
    for group in GROUPS:
        own = group.rows(rows)
        errors = [mean_error(own, times) for times in methods]
        verdict = ""
        if group.target:
            met &= errors[0] <= group.target
            verdict = f"  {group.target:.0%}, {'met' if errors[0] <= group.target else 'MISSED'}"
        print(
            f"{group.name:24}{len(own):5}" + "".join(f"{error:10.1%}" for error in errors) + verdict
        )
    return met


def print_meshes() -> bool:
    """Returns whether all targets are met."""
    rows = read_rows("links.csv")
    print(
        f"\n{'chip':8}{'mesh':5}{'work':11}{'type':5}{'shape':>14}{'measured':>10}{'modelled':>10}"
        f" {'unit':8}{'error':>7}  target"
    )
    met = True
    for row, seconds in zip(rows, predict(rows, {}), strict=True):
        error, target = row.error(seconds), MESH_TARGETS[row.kind]
        met &= abs(error) <= target
        print(
            f"{row.profile:8}{row.mesh:5}{row.model:11}{row.dtype:5}{row.shape_text:>14}"
            f"{row.value:10.5g}{row.in_unit(seconds):10.5g} {row.unit:8}{error:+7.1%}"
            f"  {target:.0%}, {'met' if abs(error) <= target else 'MISSED'}"
        )
    return met


def print_left_out(rows: Sequence[Row]) -> None:
    print(
        f"\n{'Left out of the fit':24}{COLUMNS}",
        flush=True,
    )
    for group in (group for group in GROUPS if group.target):
        for model in dict.fromkeys(row.model for row in group.rows(rows)):
            others = [row for row in rows if row.profile in group.profiles and row.model != model]
            own = [row for row in group.rows(rows) if row.model == model]
            methods = (
                dict(zip(own, predict(own, fit(others, CONSTANTS, {})), strict=True)),
                {row: roofline(row) for row in own},
                {row: least_squares(row, others) for row in own},
            )
            errors = "".join(f"{mean_error(own, times):10.1%}" for times in methods)
            print(f"{model or group.name:24}{len(own):5}{errors}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="do not fit again without each model")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the errors, as SVG")
    options = parser.parse_args()

    rows = read_rows()
    ours = dict(zip(rows, predict(rows, {}), strict=True))
    methods = (
        ours,
        {row: roofline(row) for row in rows},
        {row: least_squares(row, rows) for row in rows},
    )
    print_rows([row for group in GROUPS for row in group.rows(rows)], methods)
    met = print_groups(rows, methods)
    met &= print_meshes()
    if options.plot:
        groups = {group.name: group.rows(rows) for group in GROUPS}
        options.plot.write_text(draw(groups, {row: row.error(ours[row]) for row in rows}))
    if not options.quick:
        print_left_out(rows)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
