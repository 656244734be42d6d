# SPDX-License-Identifier: MIT
"""The conventions that every command and subcommand follows."""

import os
import re
import shutil
import subprocess

import pytest
from support import BIN, ROOT

SUBCOMMANDS = {
    "accel-bench": "gemm conv decode copy latency collective compile serve",
    "accel-cc": "",
    "accel-llm": "estimate fetch generate perplexity tokenize",
    "accel-opt": "replay",
    "accel-prof": "",
    "accel-smi": "show watch query topo health reset metrics cdi coredump",
    "accel-vm": "list exec stop inject plug unplug save restore attach",
}
COMMANDS = [
    f"{name} {word}".strip() for name, words in SUBCOMMANDS.items() for word in ["", *words.split()]
]


def run(command, option, stdout=subprocess.PIPE):
    name, *words = command.split()
    argv = [BIN / name, *words, option]
    return subprocess.run(argv, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=60)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_version_go_to_stdout(command):
    name = command.split()[0]
    long, short, version = (run(command, option) for option in ("--help", "-h", "--version"))
    assert [(each.returncode, each.stderr) for each in (long, short, version)] == [(0, "")] * 3
    assert long.stdout.startswith(f"Usage: {name} ") and "\nExample:\n  " in long.stdout
    assert short.stdout == long.stdout
    assert re.fullmatch(rf"{name} \d+\.\d+\.\d+\n", version.stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_misuse_gives_status_2_and_points_to_the_help(command):
    result = run(command, "--no-such-option")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"{command.split()[0]}: ") and "--help" in result.stderr


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_output_that_is_lost_is_a_failure(command):
    with open("/dev/full", "w") as full:
        result = run(command, "--version", stdout=full)
    assert result.returncode != 0 and "cannot write" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        [b"--output=\xff"],
        [b"--output", b"\xff"],
        [b"--out", b"\xff"],
        [b"-o\xff"],
        [b"-o", b"first", b"-o", b"\xff"],
    ],
)
def test_each_form_of_an_option_passes_its_bytes_unchanged(tmp_path, words):
    shutil.copy(ROOT / "tests/opt/samples/sliced.ir", tmp_path / "-graph")
    argv = [BIN / "accel-opt", *words, "--", "-graph"]
    subprocess.run(argv, cwd=tmp_path, check=True, timeout=60)
    assert sorted(os.listdir(bytes(tmp_path))) == [b"-graph", b"\xff"]
