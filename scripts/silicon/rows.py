# SPDX-License-Identifier: MIT
"""Published measurements of real chips, and what the timing model says of each."""

import csv
import json
import math
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BIN = Path(os.environ.get("BUILD", ROOT / "build")) / "bin"

# The hardware parameters to override on each profile.
Settings = Mapping[str, Mapping[str, int]]


@dataclass(frozen=True)
class Row:
    """The shape is a GEMM's MxNxK, a collective's bytes, or else batch, input and output."""

    profile: str
    kind: str
    model: str
    dtype: str
    shape: tuple[int, ...]
    value: float
    unit: str
    mesh: str = "1"

    @property
    def shape_text(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def is_rate(self) -> bool:
        return self.unit in ("TFLOPS", "tokens/s", "GB/s")

    def _scale(self) -> float:
        if self.unit == "GB/s":  # bus bandwidth, as nccl-tests defines it
            others = 1 - 1 / math.prod(map(int, self.mesh.split("x")))
            return 1e-9 * self.shape[0] * others * (2 if self.model == "all-reduce" else 1)
        scales = {
            "us": 1e6,
            "ms": 1e3,
            "TFLOPS": 2e-12 * math.prod(self.shape),
            "tokens/s": self.shape[0] * self.shape[-1],
        }
        return scales[self.unit]

    @property
    def seconds(self) -> float:
        return self._scale() / self.value if self.is_rate else self.value / self._scale()

    def in_unit(self, seconds: float) -> float:
        return self._scale() / seconds if self.is_rate else seconds * self._scale()

    def error(self, seconds: float) -> float:
        """The error of a prediction, relative to the published value."""
        return self.in_unit(seconds) / self.value - 1


def read_rows(name: str = "measurements.csv") -> list[Row]:
    with (HERE / name).open(newline="") as file:
        return [
            Row(
                line["profile"],
                line["kind"],
                line["model"],
                line["dtype"],
                tuple(map(int, line["shape"].split("x"))),
                float(line["value"]),
                line["unit"],
                line.get("mesh", "1"),
            )
            for line in csv.DictReader(file)
        ]


def config_of(row: Row) -> Path:
    return HERE / "models" / f"{row.model}.json"


@cache
def run(row: Row, settings: str) -> dict[str, Any]:
    if row.kind == "gemm":
        command = ["accel-bench", "gemm", "--timing-only", "--shape", row.shape_text]
    elif row.kind == "collective":
        command = ["accel-bench", "collective", "--timing-only", "--op", row.model]
        command += ["--mesh", row.mesh, "--size", row.shape_text]
    else:
        command = ["accel-llm", "estimate", "--config", str(config_of(row)), "--mesh", row.mesh]
        command += [
            f"--{name}={size}"
            for name, size in zip(("batch", "input", "output"), row.shape, strict=True)
        ]
        # A fit tries many settings, and can do with fewer decode steps.
        command += ["--set", settings, "--samples=6"] if settings else []
    command += ["--profile", row.profile, "--dtype", row.dtype, "--json"]
    ours = {name: value for name, value in os.environ.items() if not name.startswith("ACCEL_")}
    environment = ours | {"ACCEL_SIM": settings, "ACCEL_CACHE_SIZE": "0"}
    output = subprocess.check_output([BIN / command[0], *command[1:]], env=environment)
    result: dict[str, Any] = json.loads(output)
    return result


def modelled_seconds(row: Row, settings: Settings) -> float:
    own = settings.get(row.profile, {})
    result = run(row, ",".join(f"{name}={value}" for name, value in own.items()))
    if row.kind == "collective":
        return float(result["rows"][0]["out_of_place"]["modelled_us"] / 1e6)
    return float(result["modelled_us"] / 1e6 if row.kind == "gemm" else result["total_seconds"])


def in_parallel(function: Callable[[Row], float], rows: Sequence[Row]) -> list[float]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, rows))


def predict(rows: Sequence[Row], settings: Settings) -> list[float]:
    return in_parallel(lambda row: modelled_seconds(row, settings), rows)
