# SPDX-License-Identifier: MIT
"""Runs a part of the driver's suite in a boot of its own."""

import re
import subprocess
from pathlib import Path

from support import BUILD


def assert_tap_passes(command, env=None):
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=env, check=False)
    print(result.stdout)
    assert result.returncode == 0
    planned = re.search(r"^1\.\.(\d+)$", result.stdout, re.MULTILINE)
    assert planned
    assert len(re.findall(r"^ok \d", result.stdout, re.MULTILINE)) == int(planned[1])


def assert_suite_passes(machine, arguments, program="driver"):
    """A report from the kernel fails the run, as a failed test does."""
    vm = [BUILD / "bin/accel-vm", "--devices", "2", "--mem", "1G", "--fail-on-report"]
    if "stress" in arguments:
        vm += [f"--scratch={folder}" for folder in ("/tmp", "/var/tmp", Path.home())]
    assert_tap_passes([*vm, *machine.split(), "--", BUILD / "tests" / program, *arguments.split()])
