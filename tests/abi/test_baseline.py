# SPDX-License-Identifier: MIT
"""The interfaces match their baseline, and the comparison notices what it should."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, ROOT

# A miniature library that uses the real headers. Its private header is named like a public one.
SOURCES = {
    "library.c": """
#include "accel/accel.h"
#include "kernel.h"
int accel_small_launch(const struct accel_launch *launch, int count) { return count; }
int accel_small_load(struct accel_kernel *kernel) { return kernel->size; }
""",
    "kernel.h": "struct accel_kernel { int size; };\n",
    "library.map": "LIBACCEL_0.1 { global: accel_*; local: *; };\n",
}
UAPI = "include/uapi/drm/qnpu_accel.h"
PACKETS = "include/qnpu/packets.h"
RECIPE = "include/accel/recipe.h"


def baseline(action, library, include, folder):
    command = [sys.executable, ROOT / "scripts/abi/baseline.py", action, library, include, folder]
    return subprocess.run(command, capture_output=True, text=True)


def build_and(action, tree):
    link = ["-shared", "-Wl,-soname,libaccel.so.0,--version-script,library.map"]
    subprocess.run(["gcc", "-g", "-fPIC", "-Iinclude", "library.c", *link], cwd=tree, check=True)
    return baseline(action, tree / "a.out", tree / "include", tree / "baseline")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    tree = tmp_path_factory.mktemp("recorded")
    shutil.copytree(ROOT / "include", tree / "include")
    for name, text in SOURCES.items():
        (tree / name).write_text(text)
    assert build_and("record", tree).returncode == 0
    return tree


@pytest.fixture
def plant(recorded, tmp_path):
    def check_after(name, pattern, replacement):
        tree = shutil.copytree(recorded, tmp_path / "tree")
        text, count = re.subn(pattern, replacement, (tree / name).read_text(), count=1, flags=re.S)
        assert count == 1
        (tree / name).write_text(text)
        return build_and("check", tree)

    return check_after


def appended(struct, field):
    return rf"(struct {struct} {{.*?)\n}};", rf"\1\n{field};\n}};"


def test_the_library_and_the_headers_match_the_baseline():
    library, folder = BUILD / "lib/libaccel.so", Path(__file__).with_name("baseline")
    result = baseline("check", library, ROOT / "include", folder)
    assert result.returncode == 0, result.stdout + result.stderr


def test_no_struct_of_the_library_ends_in_padding():
    """A field added there would not change struct_size, and old programs leave it unset."""
    header = ROOT / "include/accel/accel.h"
    command = ["gcc", "-fsyntax-only", "-Wpadded", f"-I{ROOT}/include", "-xc", header]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "padding struct to align" in result.stderr
    assert not re.findall(r"include/accel/.*padding struct size", result.stderr)


BREAKS = {
    "removed function": ("library.c", "int accel_small_load.*", "", "accel_small_load"),
    "wider parameter": ("library.c", "int count", "long count", "accel_small_launch"),
    "other handle": (
        *("library.c", r"accel_kernel \*kernel\).*", "accel_graph *graph) { return 0; }"),
        "accel_small_load",
    ),
    "symbol version": ("library.map", "0.1", "0.2", "LIBACCEL_0.1"),
    "status": ("include/accel/base.h", "TIMEOUT = 4", "TIMEOUT = 40", "ACCEL_ERROR_TIMEOUT was 4"),
    "field inserted": (
        *(RECIPE, r"(struct accel_launch {.*?struct_size;)", r"\1 long added;"),
        "accel_launch.tensors was",
    ),
    "array element grown": (RECIPE, *appended("accel_binding", "long x"), "sizeof(accel_binding)"),
    "ioctl field narrowed": (UAPI, "__u64 pointer;", "__u32 pointer;", ".pointer was"),
    "ioctl renumbered": (
        UAPI,
        r"\tDRM_QNPU_SUBMIT\b[^,\n]*",
        r"DRM_QNPU_SUBMIT = 40",
        "_SUBMIT was",
    ),
    "packet grown": (PACKETS, *appended("qnpu_packet", "__le64 x"), "sizeof(qnpu_packet) was 8"),
    "packet fields swapped": (
        *(PACKETS, r"(__u8 opcode;)\s*(__u8 patch_count;)", r"\2 \1"),
        "qnpu_packet.opcode was",
    ),
    "opcode removed": (PACKETS, "QNPU_OP_FILL = 0x11,", "", "QNPU_OP_FILL is gone"),
    "registers moved": ("include/qnpu/regs.h", r"0x400 \+ 8", "0x400 + 16", "QNPU_REG_FIGURE(2)"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_change_or_a_removal_fails_and_is_named(plant, name):
    *change, message = BREAKS[name]
    result = plant(*change)
    assert (result.returncode, result.stderr) == (1, "")
    assert message in result.stdout


ADDITIONS = {
    "function": ("library.c", r"\Z", "int accel_small_added(void) { return 0; }"),
    "option": (RECIPE, *appended("accel_launch", "long added")),
    "private field": ("kernel.h", "int size", "long added; int size"),
    "status": ("include/accel/base.h", "ACCEL_OK = 0,", "ACCEL_OK = 0, ACCEL_ERROR_ADDED = 99,"),
    "ioctl field": (UAPI, *appended("drm_qnpu_submit", "__u64 added")),
    "opcode": (PACKETS, "QNPU_OP_NOP = 0x01,", "QNPU_OP_NOP = 0x01, QNPU_OP_ADDED = 0xf0,"),
    "type": ("include/qnpu/types.h", "\tQNPU_DTYPE_END", "QNPU_ADDED, QNPU_DTYPE_END"),
}


@pytest.mark.parametrize("name", ADDITIONS)
def test_an_addition_passes(plant, name):
    result = plant(*ADDITIONS[name])
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_library_without_debug_information_is_refused(recorded, tmp_path):
    subprocess.run(["strip", "-g", "-o", tmp_path / "bare.so", recorded / "a.out"], check=True)
    result = baseline("check", tmp_path / "bare.so", recorded / "include", recorded / "baseline")
    assert result.returncode == 1
    assert "no debug information" in result.stderr
