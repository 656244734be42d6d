# SPDX-License-Identifier: MIT
"""Meson by itself, in a clean copy of the source, as a user with no network."""

from package_support import copy_source, run
from support import BIN


def test_it_builds_tests_and_installs_a_library_that_programs_can_use(tmp_path):
    source, prefix = copy_source(tmp_path / "qnpu"), tmp_path / "prefix"

    def offline(*command, **env):
        user = ["unshare", "--net", "--map-user=1000", "--map-group=1000"]
        return run(*user, *command, cwd=source, env=env)

    offline("meson", "setup", f"--prefix={prefix}", "--libdir=lib", "build")
    offline("meson", "compile", "-C", "build")
    assert " qnpu:host / chip-dma " in offline("meson", "test", "-C", "build")
    offline("meson", "install", "-C", "build")

    commands = {path.name for path in BIN.glob("accel-*") if not path.is_symlink()}
    assert {path.name for path in prefix.glob("bin/*")} == commands
    script = "cc -o graph examples/graph.c $(pkg-config --cflags --libs libaccel) -lm; ./graph"
    paths = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    offline("sh", "-ec", script, ACCEL_BACKEND="sim", **paths)
