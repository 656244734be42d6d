# SPDX-License-Identifier: MIT
"""Files that the first release wrote must stay readable. They are never regenerated.

The samples of recipes, graphs as text, kernels, captures and saved devices are
kept beside the tests of each format.
"""

import json
import subprocess
from pathlib import Path

import pytest
from support import BIN

SAMPLES = Path(__file__).with_name("samples")


def report(command, *arguments):
    return json.loads(subprocess.check_output([BIN / command, *arguments]))


def test_a_dump_that_the_driver_took_of_a_hang_is_decoded():
    dump = report("accel-smi", "coredump", SAMPLES / "format-1.coredump", "--json")
    assert (dump["reason"], dump["profile"]) == ("timeout", "gaudi2")
    (stream,) = dump["streams"]
    assert (stream["process"], stream["guilty"], stream["submitted"]) == ("cmdbuf", True, 1)
    assert [each["engine"] for each in stream["commands"]] == ["mme", "dma0"]


def test_a_profiles_records_are_summarised(tmp_path):
    """Two jobs, each with three fills of 64 KiB under each of two names."""
    leave = ["sh", "-c", 'cp "$0" "$ACCEL_PROFILE_DIR"', SAMPLES / "format-1.records"]
    summary = report("accel-prof", "--json", "-o", tmp_path / "out", "--", *leave)
    assert summary["jobs"] == 2
    ops = {op["name"]: (op["packets"], op["hbm_traffic_bytes"]) for op in summary["ops"]}
    assert ops == {"first": (6, 6 << 16), "second": (6, 6 << 16)}


def test_a_profiles_summary_is_compared():
    folder = SAMPLES / "summary-1"
    comparison = report("accel-prof", "--json", "--compare", folder, folder)
    assert comparison["before_modelled_us"] == pytest.approx(54.296914)
    assert sorted(op["name"] for op in comparison["ops"]) == ["first", "second"]
