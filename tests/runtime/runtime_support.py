# SPDX-License-Identifier: MIT
"""Runs built programs on either backend."""

import re
import shlex
import subprocess

from support import BUILD, environment_with, no_accel_variables


def run(argv, **variables):
    return subprocess.run(
        argv,
        env=environment_with(no_accel_variables() | {"CMOCKA_MESSAGE_OUTPUT": "TAP"} | variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1500,
        check=False,
    )


def output(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def on_sim(program, settings=""):
    return output(run([BUILD / program], ACCEL_BACKEND="sim", ACCEL_SIM=settings))


def in_vm(programs, *options):
    """Runs the programs in one boot, and gives the output of each."""
    script = " && ".join(f"echo '###' && {shlex.quote(str(BUILD / name))}" for name in programs)
    boot = [BUILD / "bin/accel-vm", "--devices", "2", "--fail-on-report", *options]
    texts = output(run([*boot, "--", "sh", "-c", script])).split("###\n")[1:]
    return dict(zip(programs, texts, strict=True))


def passed(tap):
    """How many tests there were, all of which must have passed."""
    count = len(re.findall(r"^ok ", tap, re.MULTILINE))
    assert f"1..{count}\n" in tap, tap
    return count
