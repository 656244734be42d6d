# SPDX-License-Identifier: MIT
"""The script behind `make bench`, with the real VM and the real peer."""

import json
import runpy
import subprocess
import sys

import pytest
from support import BUILD, ROOT

SCRIPT = ROOT / "tools" / "bench" / "compare.py"


def compare(*args):
    argv = [sys.executable, "-B", SCRIPT, "--build", BUILD, "--passes=1", *args]
    return subprocess.run(argv, capture_output=True, text=True, timeout=600, check=False)


def test_a_ratio_above_one_always_means_that_ours_is_faster():
    done = compare("--only=gemm,latency", "--json")
    assert done.returncode == 0, done.stderr
    rows = {row["work"]: row for row in map(json.loads, done.stdout.splitlines())}
    rate, time = rows["GEMM 2048^3 f32"], rows["empty job, kernel"]
    assert rate["ratio"] == pytest.approx(rate["ours"]["value"] / rate["peer"]["value"])
    assert time["ratio"] == pytest.approx(time["peer"]["value"] / time["ours"]["value"])


def test_a_failure_in_the_guest_ends_the_run():
    done = compare("--only=copy", "--vm-flags=--devices 0")
    assert done.returncode == 1
    assert "failed in the VM" in done.stderr


def test_an_unknown_group_is_misuse():
    done = compare("--only=gem")
    assert done.returncode == 2
    assert "'gem'" in done.stderr


@pytest.mark.parametrize("counted", [9.5, 21.9])
def test_a_guest_clock_that_strays_from_the_hosts_is_refused(counted):
    script = runpy.run_path(str(SCRIPT))
    reading, check_clock = script["Reading"], script["check_clock"]
    first = reading(0.0, 500.0, 0.1)
    check_clock(first, reading(10.0, 510.0, 10.1))
    with pytest.raises(script["BenchError"], match=f"counted {counted}"):
        check_clock(first, reading(10.0, 500 + counted, 10.1))
