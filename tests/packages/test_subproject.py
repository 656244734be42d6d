# SPDX-License-Identifier: MIT
"""libaccel as a subproject of another Meson project."""

import shutil

from package_support import copy_source, run
from support import ROOT

PROJECT = """
project('user', 'c')
executable('graph', 'graph.c', dependencies: [
  dependency('libaccel', fallback: 'qnpu'), meson.get_compiler('c').find_library('m')])
"""


def test_a_program_gets_the_library_and_nothing_else(tmp_path):
    copy_source(tmp_path / "subprojects/qnpu")
    shutil.copy(ROOT / "examples/graph.c", tmp_path)
    (tmp_path / "meson.build").write_text(PROJECT)
    options = ["--wrap-mode=forcefallback", "-Doptimization=1", "-Ddebug=false"]
    run("meson", "setup", *options, "build", cwd=tmp_path)
    run("meson", "compile", "-C", "build", cwd=tmp_path)

    # The example compares its results with its own, and fails if they differ.
    run(tmp_path / "build/graph", env={"ACCEL_BACKEND": "sim"})
    assert not (tmp_path / "build/subprojects/qnpu/bin").exists()
