# SPDX-License-Identifier: MIT
"""accel-cc as a command, and the tutorial as its page gives it."""

import os
import re
import subprocess

import pytest
from support import BUILD, ROOT

PAGE = (ROOT / "docs/kernels.md").read_text()
MAIN = "#include <tpc/tpc.h>\nvoid tpc_main(long a, long b, long c, long d, long e) { %s }\n"


def run(folder, *command, **variables):
    environment = os.environ | {"ACCEL_BACKEND": "sim", "ACCEL_SIM": "check=on"} | variables
    return subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True)


def cc(folder, *arguments, **variables):
    return run(folder, BUILD / "bin/accel-cc", *arguments, **variables)


def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    sessions = re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL)
    assert len(sessions) == 3
    for session in sessions:
        lines = session.splitlines(keepends=True)
        script = "".join(line[2:] for line in lines if line.startswith("$ "))
        result = run(tmp_path, "sh", "-ec", script)
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout == "".join(line for line in lines if not line.startswith("$ "))


def test_the_tutorials_code_is_the_code_that_runs():
    sources = " ".join(path.read_text() for path in ROOT.glob("examples/kernels/**/*.c"))
    excerpts = re.findall(r"```c\n(.*?)```", PAGE, re.DOTALL)
    assert len(excerpts) >= 4
    for excerpt in excerpts:
        assert " ".join(excerpt.split()) in " ".join(sources.split())


def test_the_tutorial_notices_a_wrong_kernel(tmp_path):
    source = (ROOT / "examples/kernels/add.c").read_text().replace("tile_add", "tile_sub")
    (tmp_path / "add.c").write_text(source)
    assert cc(tmp_path, "add.c").returncode == 0
    result = run(tmp_path, BUILD / "examples/tutorial", "add", "add.tpc")
    assert result.returncode == 1 and "add is off by" in result.stderr


def test_a_kernel_of_format_1_still_runs():
    result = run(ROOT, BUILD / "examples/tutorial", "softmax", "tests/sdk/format-1.tpc")
    assert result.stdout.startswith("row 0: the largest of 64")
    assert result.stdout.endswith("softmax agrees with the library\n")


def test_odd_names_several_sources_and_windows_text_build(tmp_path):
    main = "\ufeffint twice(int);\n" + MAIN % "if (twice(N) != 6) tpc_trap(1);"
    (tmp_path / "my, kernel.c").write_bytes(main.replace("\n", "\r\n").encode())
    (tmp_path / "twice.c").write_text("int twice(int x) { return 2 * x; }\n")
    result = cc(tmp_path, "-DN=3", "-O0", "my, kernel.c", "twice.c")
    assert (result.returncode, result.stderr) == (0, "")
    assert [path.name for path in tmp_path.glob("*.*") if path.suffix != ".c"] == ["my, kernel.tpc"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (MAIN % "oops", "k.c:2"),
        ("volatile int calls;\n" + MAIN % "calls++;", "cannot have writable globals"),
        ("int helper(void) { return 0; }\n", "must define tpc_main"),
        (MAIN % "float x[70000]; tile_fill(x, 0, 1);", "stack frame size"),
        ("const char big[300000] = {1};\n" + MAIN % "tpc_trap(big[a]);", "more than the 262144"),
    ],
)
def test_a_bad_kernel_is_explained_and_the_old_file_stays(tmp_path, source, cause):
    (tmp_path / "k.c").write_text(source)
    (tmp_path / "k.tpc").write_text("old")
    result = cc(tmp_path, "k.c")
    assert result.returncode == 1 and cause in result.stderr
    assert (tmp_path / "k.tpc").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["k.c", "k.tpc"]


def test_misuse_and_a_missing_clang_are_told_apart(tmp_path):
    for arguments in ([], ["k.c", "-o"], ["-c", "k.c"], ["k.c", "-o", "k.c"]):
        assert cc(tmp_path, *arguments).returncode == 2
    result = cc(tmp_path, "k.c", ACCEL_CLANG="no-such-clang")
    assert result.returncode == 1 and "cannot run no-such-clang" in result.stderr
    assert "Example:" in cc(tmp_path, "--help").stdout


@pytest.mark.parametrize(
    ("step", "right", "wrong", "cause"),
    [
        ("add", "tile_load(b, B, at, n)", "tile_load(b, B, at, TILE)", "tensor (number 1)"),
        ("add", "tile_store(a, C, at, n)", "tile_store(a, C, at, TILE)", "tensor (number 2)"),
        ("add", "tile_store(a, C, at, n)", "tile_store(a, C, at, n - 1)", "has not written"),
        ("attention", "        tpc_mme_wait();", "", "race with its own MME operation"),
    ],
)
def test_check_on_names_a_kernels_mistake(tmp_path, step, right, wrong, cause):
    source = (ROOT / f"examples/kernels/{step}.c").read_text().replace(right, wrong)
    (tmp_path / "k.c").write_text(source)
    assert cc(tmp_path, "k.c").returncode == 0
    result = run(tmp_path, BUILD / "examples/tutorial", step, "k.tpc")
    assert result.returncode == 1 and cause in result.stderr
    lines = [source.splitlines()[int(n) - 1] for n in re.findall(r"k\.c:(\d+)", result.stderr)]
    if "tensor" in cause:
        assert [line.strip() for line in lines] == [f"{wrong};"]
    if "race" in cause:
        assert "tile_reduce_max" in lines[0] and "tpc_mme_issue" in lines[1]
