# SPDX-License-Identifier: MIT
"""What ran where, and the errors and warnings for when an op cannot run on the device."""

import itertools
import os
import warnings
from collections import Counter
from dataclasses import dataclass

from .device import device
from .library import fetch, lib


class UnsupportedError(NotImplementedError):
    """The device cannot run an op. It is raised to the user under ACCEL_STRICT=1."""


class CpuFallbackWarning(UserWarning):
    """An op runs on the CPU."""


device_ops: Counter[str] = Counter()
cpu_ops: Counter[str] = Counter()
cpu_reasons: dict[str, str] = {}


def fall_back(op: str, reason: str) -> None:
    if os.environ.get("ACCEL_STRICT", "") not in ("", "0"):
        raise UnsupportedError(f"{op} cannot run on qnpu ({reason}), and ACCEL_STRICT is set")
    if op not in cpu_reasons:
        cpu_reasons[op] = reason
        warnings.warn(f"{op} runs on the CPU, not on qnpu: {reason}", CpuFallbackWarning, 2)


@dataclass(frozen=True)
class Report:
    """Totals since the process began. Ops are counted each time that they run."""

    device_ops: dict[str, int]
    cpu_ops: dict[str, int]
    cpu_reasons: dict[str, str]
    compiles: int
    counters: dict[str, int]

    def __str__(self) -> str:
        lines = [f"{'runs':>8}  where  op"]
        lines += [f"{count:8}  qnpu   {op}" for op, count in sorted(self.device_ops.items())]
        lines += [
            f"{count:8}  CPU    {op}: {self.cpu_reasons[op]}"
            for op, count in sorted(self.cpu_ops.items())
        ]
        lines.append(
            f"{self.compiles} compiles; by DMA, {self.counters['host_read_bytes']} bytes to the"
            f" device and {self.counters['host_write_bytes']} from it"
        )
        return "\n".join(lines)


def report() -> Report:
    """The counters are those of the stream that runs compiled graphs and all copies."""
    names = itertools.takewhile(bool, map(lib.counter_name, itertools.count()))
    stream = device().stream
    counters = {name: fetch(lib.stream_get_counter, stream, name.encode()) for name in names}
    return Report(dict(device_ops), dict(cpu_ops), dict(cpu_reasons), lib.compile_count(), counters)
