# SPDX-License-Identifier: MIT
"""The lint for the direction of includes, on small trees."""

import subprocess
import sys

import pytest
from support import ROOT

CHIP = "qemu-device/chip"


def lint(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    argv = [sys.executable, ROOT / "scripts/lint_includes.py", *files]
    result = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    return result.returncode, result.stderr


def test_includes_that_follow_the_layers_pass(tmp_path):
    files = {
        "libaccel/runtime/a.c": '#include <stdio.h>\n#include "util/b.h"\n',
        "libaccel/util/b.h": '#include "accel/base.h"\n',
        "include/accel/base.h": "",
        "tools/llm/cli/c.c": '#include "util/b.h"\n',
        "tools/llm/util/b.h": "",
        "tests/runtime/d.c": '#include "../../libaccel/util/b.h"\n',
    }
    assert lint(tmp_path, files) == (0, "")


@pytest.mark.parametrize(
    ("source", "spelling", "header"),
    [
        ("libaccel/compiler/ops/a.c", '"collective/comm.h"', "libaccel/collective/comm.h"),
        ("libaccel/compiler/ir/a.c", '"../compile.h"', "libaccel/compiler/compile.h"),
        ("libaccel/compiler/a.c", '"text/parser.h"', "libaccel/compiler/text/parser.h"),
        ("libaccel/util/a.c", "<runtime/device.h>", "libaccel/runtime/device.h"),
        ("qemu-device/chip/dma/a.c", '"accel/base.h"', "include/accel/base.h"),
        *(
            (f"{CHIP}/{folder}/a.c", '"../core/internal.h"', f"{CHIP}/core/internal.h")
            for folder in ("dma", "mme", "tpc", "nic", "engine", "timing", "check")
        ),
        (f"{CHIP}/dma/a.c", '"../tpc/tpc.h"', f"{CHIP}/tpc/tpc.h"),
        ("qemu-device/pci/a.c", '"../chip/core/internal.h"', f"{CHIP}/core/internal.h"),
        ("tools/smi/a.c", '"../../libaccel/util/os.h"', "libaccel/util/os.h"),
        ("examples/a.c", '"../tests/support/b.h"', "tests/support/b.h"),
        ("unlisted/a.c", '"accel/base.h"', "include/accel/base.h"),
    ],
)
def test_an_include_that_goes_the_wrong_way_is_refused(tmp_path, source, spelling, header):
    status, message = lint(tmp_path, {source: f"\n#  include {spelling}\n", header: ""})
    assert status == 1 and message.startswith(f"{source}:2: includes {header}, ")


def test_a_circle_of_folders_within_one_part_is_refused(tmp_path):
    files = {
        "kmod/a/a.c": '#include "../b/b.h"\n',
        "kmod/b/b.h": '#include "../c/c.h"\n',
        "kmod/c/c.h": "",
        "kmod/a/a.h": "",
    }
    assert lint(tmp_path, files) == (0, "")
    status, message = lint(tmp_path, files | {"kmod/c/c.c": '#include "../a/a.h"\n'})
    assert status == 1
    assert sorted(message.splitlines()) == [
        "  kmod/a/a.c:1: includes kmod/b/b.h",
        "  kmod/b/b.h:1: includes kmod/c/c.h",
        "  kmod/c/c.c:1: includes kmod/a/a.h",
        "these folders include each other:",
    ]
