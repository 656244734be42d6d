# SPDX-License-Identifier: MIT
"""The patches for QEMU and Linux. test_patched_trees.py builds them."""

import re
import shutil

import pytest
from package_support import AUTHOR, attempt, run
from support import ROOT

PROJECTS = ["qemu", "linux"]


@pytest.mark.parametrize("project", PROJECTS)
def test_a_patch_passes_checkpatch_and_is_signed_by_its_maker(project, tmp_path):
    assert ": total: 0 errors, " in run(ROOT / "packaging/upstream" / project, tmp_path)
    patch = (tmp_path / f"{project}.patch").read_text()
    people = re.findall(r"^(?:From:|Signed-off-by:|\+M:)\s(.*)", patch, re.MULTILINE)
    assert people == [AUTHOR] * 3


@pytest.fixture
def small_checkout(tmp_path):
    """It has the scripts, but only a file or two of the device and of the driver."""
    root = tmp_path / "checkout"
    for folder in ("packaging", "scripts/setup", "include/uapi"):
        shutil.copytree(ROOT / folder, root / folder)
    for name in (
        *(".clang-format", "Kbuild", "include/qnpu/types.h", "kmod/qnpu_ring.c"),
        *("kmod/qnpu_ring.h", "kmod/compat/pfn_t.c", "qemu-device/chip/core/pool.c"),
        *("qemu-device/meson.build", "kmod/Kconfig"),
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, root / name)
    return root


@pytest.mark.parametrize(
    ("project", "source"), [("qemu", "qemu-device/chip/core/pool.c"), ("linux", "kmod/qnpu_ring.c")]
)
def test_a_style_error_fails_the_export(small_checkout, project, source, tmp_path):
    with (small_checkout / source).open("a") as file:
        file.write("\nstatic int planted=1;\n")
    result = attempt(small_checkout / "packaging/upstream" / project, tmp_path)
    assert result.returncode == 1
    assert "planted=1" in result.stderr


@pytest.mark.parametrize("project", PROJECTS)
def test_a_folder_that_is_not_the_projects_tree_is_refused(project, tmp_path):
    result = attempt(ROOT / "packaging/upstream" / project, tmp_path, tmp_path)
    assert result.returncode == 1
    assert f"{tmp_path} has no MAINTAINERS" in result.stderr


def test_without_an_identity_no_author_is_made_up(tmp_path):
    script = ROOT / "packaging/upstream/linux"
    result = attempt(script, tmp_path, env={"GIT_AUTHOR_NAME": ""})
    assert result.returncode == 1
    assert "set its user.name and user.email" in result.stderr
