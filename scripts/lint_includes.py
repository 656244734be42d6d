# SPDX-License-Identifier: MIT
"""Refuse an #include that goes against the layers, or that closes a circle between folders.

usage: lint_includes.py FILE...

Run it at the top of the tree, on all C files. An include of any other file is ignored.
"""

import os
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

HARDWARE = ["include/qnpu", "include/uapi"]
POLICY = "include/qnpu/driver"
PUBLIC = [*HARDWARE, "include/accel", "include/tpc"]
COMMAND = [*PUBLIC, "tools/common"]
LIBRARY = [*PUBLIC, "libaccel/util"]
COMPILER = [*LIBRARY, "libaccel/compiler/ir"]
# The headers at the top of the chip's folder are its interface to the rest of the tree.
CHIP = "qemu-device/chip"
ENGINE = [*HARDWARE, "qemu-device/simd", CHIP, f"{CHIP}/util", f"{CHIP}/engine"]
CORE = [*ENGINE, f"{CHIP}/core"]

# Each part of the tree, with the folders and single headers that it may include besides its own.
# A folder stands for its subfolders too, except those that are listed as parts themselves.
ALLOWED = {
    "include/qnpu": [],
    "include/uapi": [],
    POLICY: HARDWARE,
    "include/tpc": HARDWARE,
    "include/accel": HARDWARE,
    "kmod": [*HARDWARE, POLICY],
    "qemu-device/simd": HARDWARE,
    CHIP: HARDWARE,
    f"{CHIP}/util": [*HARDWARE, CHIP],
    f"{CHIP}/engine": ENGINE,
    f"{CHIP}/check": ENGINE,
    f"{CHIP}/dma": ENGINE,
    f"{CHIP}/mme": ENGINE,
    f"{CHIP}/nic": ENGINE,
    f"{CHIP}/tpc": [*ENGINE, f"{CHIP}/check/checker.h", f"{CHIP}/mme/product.h"],
    f"{CHIP}/timing": [*ENGINE, f"{CHIP}/nic/connection.h", f"{CHIP}/tpc/launch.h"],
    f"{CHIP}/core": [
        *ENGINE,
        f"{CHIP}/check/checker.h",
        f"{CHIP}/dma/dma.h",
        f"{CHIP}/mme/mme.h",
        f"{CHIP}/nic",
        f"{CHIP}/timing/fitted.h",
        f"{CHIP}/timing/timeline.h",
        f"{CHIP}/tpc/launch.h",
    ],
    f"{CHIP}/faults": CORE,
    f"{CHIP}/state": [
        *CORE,
        f"{CHIP}/dma/dma.h",
        f"{CHIP}/faults/inject_text.h",
        f"{CHIP}/timing/steps.h",
        f"{CHIP}/tpc/tpc.h",
    ],
    "qemu-device/fabric": [*HARDWARE, CHIP, f"{CHIP}/util"],
    "qemu-device/pci": [*HARDWARE, CHIP, "qemu-device/fabric"],
    "qemu-device/virtfs": ["qemu-device/pci/compat.h"],
    "libaccel/util": PUBLIC,
    "libaccel/kernels": PUBLIC,
    "libaccel/capture": LIBRARY,
    "libaccel/backend": [
        *LIBRARY,
        POLICY,
        CHIP,
        "qemu-device/fabric",
        "qemu-device/simd",
    ],
    "libaccel/runtime": [
        *LIBRARY,
        POLICY,
        "libaccel/backend/backend.h",
        "libaccel/backend/sim.h",
        "libaccel/backend/sim-config.h",
        "libaccel/capture",
    ],
    "libaccel/monitor": [*LIBRARY, "libaccel/backend/backend.h", "libaccel/runtime/device.h"],
    "libaccel/compiler/ir": [*LIBRARY, "libaccel/runtime/expr.h"],
    "libaccel/compiler/backend": [
        *COMPILER,
        "libaccel/kernels",
        "libaccel/runtime/collective_tag.h",
        "libaccel/runtime/recipe_image.h",
    ],
    "libaccel/compiler/ops": [
        *COMPILER,
        "libaccel/compiler/expand",
        "libaccel/compiler/backend/collective/plan.h",
        "libaccel/compiler/backend/control.h",
        "libaccel/compiler/backend/outer_dims.h",
        "libaccel/compiler/backend/packet.h",
        "libaccel/compiler/backend/tile_program.h",
        "libaccel/kernels",
        "libaccel/runtime/kernel.h",
        "libaccel/runtime/log.h",
    ],
    "libaccel/compiler/expand": COMPILER,
    "libaccel/compiler/passes": [
        *COMPILER,
        "libaccel/compiler/expand/formula.h",
        "libaccel/compiler/backend/tile_program.h",
        "libaccel/kernels/abi.h",
        "libaccel/kernels/index_abi.h",
        "libaccel/runtime/target.h",
    ],
    "libaccel/compiler/text": [
        *COMPILER,
        "libaccel/compiler/passes/pipeline.h",
        "libaccel/runtime/failure.h",
        "libaccel/runtime/kernel.h",
        "libaccel/runtime/recipe_image.h",
    ],
    "libaccel/compiler/cache": [
        *COMPILER,
        "libaccel/compiler/text/text.h",
        "libaccel/runtime/recipe_file.h",
        "libaccel/runtime/recipe_image.h",
        "libaccel/runtime/target.h",
    ],
    "libaccel/compiler": [
        *COMPILER,
        "libaccel/compiler/backend/program.h",
        "libaccel/compiler/cache",
        "libaccel/compiler/passes/dump.h",
        "libaccel/compiler/passes/pipeline.h",
        "libaccel/compiler/text/scan.h",
    ],
    "libaccel/collective": [
        *LIBRARY,
        "libaccel/compiler/ir/group.h",
        "libaccel/runtime/collective_tag.h",
        "libaccel/runtime/device.h",
        "libaccel/runtime/stream.h",
    ],
    "tools/common": PUBLIC,
    "tools/bench": COMMAND,
    "tools/cc": COMMAND,
    "tools/llm": COMMAND,
    "tools/opt": COMMAND,
    "tools/prof": COMMAND,
    "tools/smi": COMMAND,
    "tools/vm": COMMAND,
    "integrations/kubernetes": COMMAND,
    "integrations/ggml": PUBLIC,
    "examples": PUBLIC,
}
# These may include anything, and nothing else may include them.
UNRESTRICTED = "tests"

# The folders that the build passes with -I: to every file, and to some.
COMMON_PATH = ["include", "include/uapi"]
PRIVATE_PATH = ["libaccel", "qemu-device", "kmod", "tools/llm", "integrations/ggml", "."]
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"(.+?)"|<(.+?)>)')


class Include(NamedTuple):
    source: Path
    line: int
    header: Path

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: includes {self.header}"


def includes_of(source: Path, files: set[Path]) -> Iterator[Include]:
    nearest_first = sorted(PRIVATE_PATH, key=lambda root: not source.is_relative_to(root))
    quoted_path = [str(source.parent), *COMMON_PATH, *nearest_first]
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            roots = quoted_path if match[1] else [*COMMON_PATH, *nearest_first]
            paths = (Path(os.path.normpath(f"{root}/{match[1] or match[2]}")) for root in roots)
            if header := next((path for path in paths if path in files), None):
                yield Include(source, number, header)


def part_of(file: Path) -> str | None:
    return next((str(folder) for folder in file.parents if str(folder) in ALLOWED), None)


def wrong_directions(includes: list[Include]) -> Iterator[str]:
    for include in includes:
        if include.source.is_relative_to(UNRESTRICTED):
            continue
        part = part_of(include.source)
        if part is None:
            yield f"{include}, but its folder is not in ALLOWED in {Path(__file__).name}"
        elif not {part_of(include.header), str(include.header)} & {part, *ALLOWED[part]}:
            yield f"{include}, which {part} may not use; it may use {', '.join(ALLOWED[part])}"


def circles(includes: list[Include]) -> Iterator[str]:
    """Describe each include cycle, with one example include for each of its edges."""
    steps: dict[Path, dict[Path, Include]] = {}
    for include in includes:
        user, used = include.source.parent, include.header.parent
        if user != used:
            steps.setdefault(user, {}).setdefault(used, include)
    while True:
        try:
            TopologicalSorter(steps).prepare()
            return
        except CycleError as error:
            # Removing these edges lets the next iteration find another cycle.
            found = [steps[user].pop(used) for used, user in pairwise(error.args[1])]
            yield "\n  ".join(["these folders include each other:", *map(str, reversed(found))])


def main() -> int:
    files = {Path(name) for name in sys.argv[1:]}
    if not files:
        print(__doc__, file=sys.stderr)
        return 2
    includes = [include for file in sorted(files) for include in includes_of(file, files)]
    problems = [*wrong_directions(includes), *circles(includes)]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
