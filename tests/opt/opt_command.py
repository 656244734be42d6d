# SPDX-License-Identifier: MIT
"""Runs accel-opt, and a program that launches graphs."""

import subprocess
from pathlib import Path

import numpy as np
from support import BUILD, environment_with

LAUNCH = BUILD / "tests/opt-launch"
SAMPLES = Path(__file__).parent / "samples"
BLOCK = SAMPLES / "block.ir"
TIMEOUT = 300


def environment(**changes):
    """The sim backend and no cache, unless changed. None removes a variable."""
    return environment_with({"ACCEL_BACKEND": "sim", "ACCEL_CACHE_SIZE": "0"} | changes)


def run(*command, status=0, text="", **env):
    """Standard output, or standard error if a failure is expected."""
    done = subprocess.run(
        command,
        input=text,
        capture_output=True,
        encoding="utf-8",
        env=environment(**env),
        timeout=TIMEOUT,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def opt(*args, **kwargs):
    return run(BUILD / "bin/accel-opt", *args, **kwargs)


def launch(*files, **env):
    """For each file, the compiles so far and the last tensor."""
    rows = [line.split() for line in run(LAUNCH, *files, **env).splitlines()]
    return [(int(row[0]), np.array(row[1:], np.float32)) for row in rows]


def given(*shape):
    """The input that the program makes."""
    return (np.sin(np.arange(np.prod(shape))).astype(np.float32) / 4).reshape(shape).astype(float)


def block_values():
    """Some values of block.ir, worked out by NumPy."""
    x, w, gain = given(64, 32), given(32, 32), given(32)
    n = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * gain
    e = np.exp(n @ w @ n.T / 8)
    p = e / e.sum(1, keepdims=True)
    r = x - p @ n
    return {"n": n, "p": p, "r": r, "h": r @ w}
