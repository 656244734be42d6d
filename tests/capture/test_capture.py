# SPDX-License-Identifier: MIT
"""Captures a program, and replays it with accel-opt."""

import json
import os
import pty
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from support import BUILD, environment_with, no_accel_variables

SUBJECT = BUILD / "tests/capture-subject"
# Made by: ACCEL_BACKEND=sim ACCEL_CAPTURE=FILE capture-subject memory fault
SAMPLE = Path(__file__).parent / "samples/format-1.capture"
MEMORY_JOBS = 5
DIFFERS = 3


def environment(**changes):
    usual = {"ACCEL_BACKEND": "sim", "ACCEL_CACHE_SIZE": 0}
    return environment_with(no_accel_variables() | usual | changes)


def run(*command, status=0, **env):
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        env=environment(**env),
        timeout=300,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status in (1, 2) else done.stdout


def capture(path, *scenes, **kwargs):
    """The messages of the failures that the program saw."""
    return run(SUBJECT, *scenes, ACCEL_CAPTURE=path, **kwargs).splitlines()


def replay(*args, **kwargs):
    return run(BUILD / "bin/accel-opt", "replay", *args, **{"ACCEL_BACKEND": "drm"} | kwargs)


def report(path, **kwargs):
    return json.loads(replay(path, "--json", **kwargs))


def replayed(found):
    return [outcome["replayed"] for outcome in found["outcomes"]]


@pytest.fixture(name="path")
def capture_path(tmp_path):
    return tmp_path / "bug.capture"


def test_every_kind_of_write_by_the_cpu_is_replayed(path):
    assert capture(path, "memory") == []
    found = report(path)
    assert (found["jobs"], found["failures"]) == (MEMORY_JOBS, 0)
    # Four copies, a store into a mapping, and a read.
    assert (found["results_compared"], found["results_differing"]) == (6, 0)


def test_pooled_tensors_and_waits_between_streams_are_replayed(path):
    assert capture(path, "tensors") == []
    found = report(path)
    assert found["results_compared"] >= 15
    assert (found["failures"], found["results_differing"]) == (0, 0)


def test_a_graph_replays_on_the_captured_profile_and_parameters(path):
    capture(path, "graph", ACCEL_SIM="profile=tpu-v4,sram-size=200M")
    found = report(path)
    assert (found["profile"], found["jobs"], found["results_match"]) == ("tpu-v4", 1, True)
    assert "bytes of SRAM" in replay(path, status=1, ACCEL_SIM="profile=tpu-v4,sram-size=160M")


def test_failures_come_with_the_messages_that_the_program_saw(path):
    seen = capture(path, "fault", "memory")
    assert 'in "h3.fc"' in seen[0]
    assert "waited for an event" in seen[1]
    assert replayed(report(path)) == seen
    assert f"job 0: {seen[0]}\n  as in the capture\n" in replay(path)


def test_a_kernels_failure_keeps_its_source_line(path):
    run(BUILD / "tests/sdk-runtime", ACCEL_CAPTURE=path)
    outcomes = report(path)["outcomes"]
    assert any("kernels/talk.c:" in outcome["replayed"] for outcome in outcomes)
    assert all(outcome["replayed"] == outcome["captured"] for outcome in outcomes)


def test_a_label_cannot_drive_the_terminal_or_break_json(path):
    capture(path, "odd-label")
    assert '"a\033[2J\ufffd"b"' in replayed(report(path))[0]
    assert r'"a\x1b[2J' in replay(path)
    assert "\033" not in replay(path)


def test_a_failure_that_does_not_recur_is_reported(path):
    seen = capture(path, "race", ACCEL_SIM="inject=mmu-fault,job=1")
    found = report(path, status=DIFFERS)
    assert found["outcomes"] == [{"job": 0, "captured": seen[0], "replayed": "", "differs": True}]


def test_results_that_differ_are_reported_with_the_simd_levels(path):
    capture(path, "memory", ACCEL_SIM="simd=portable,inject=bit-flip,job=1")
    found = report(path, status=DIFFERS, ACCEL_SIM="simd=portable")
    assert (found["outcomes_match"], found["results_match"]) == (True, False)
    assert (found["first_difference"]["jobs_run"], found["simd_may_change_bits"]) == (1, False)
    assert found["first_difference"]["address"].startswith("0x")
    other = report(path, status=DIFFERS)["replayed_simd"] != "portable"
    assert ("SIMD level may change bits" in replay(path, status=DIFFERS)) == other


def test_a_difference_from_the_first_release_is_explained(path):
    damage = {"status": DIFFERS, "ACCEL_SIM": "inject=bit-flip,job=1"}
    capture(path, "memory")
    assert "from release 0.1" in replay(SAMPLE, **damage)
    assert "from release 0.1" not in replay(path, **damage)


def test_a_replay_with_checks_names_both_packets_of_a_race(path):
    assert capture(path, "race") == []
    (message,) = replayed(report(path, status=DIFFERS, ACCEL_SIM="check=on"))
    assert '"first"' in message
    assert '"second"' in message


def test_the_file_holds_only_what_changed(path):
    capture(path, "sparse")
    assert report(path)["jobs"] == 100
    assert path.stat().st_size < 2 * 16 * 4096 + 100 * 1024


def test_a_killed_program_leaves_a_file_that_replays(path):
    capture(path, "memory", "killed", status=-signal.SIGKILL)
    assert report(path)["jobs"] == MEMORY_JOBS
    path.write_bytes(path.read_bytes() + b"half a record")
    assert report(path)["jobs"] == MEMORY_JOBS


def test_the_job_that_was_running_at_a_kill_is_in_the_file(path):
    with subprocess.Popen([SUBJECT, "endless"], env=environment(ACCEL_CAPTURE=path)) as program:
        try:
            deadline = time.monotonic() + 120
            data = b""
            while b"endless" not in data or struct.unpack_from("<Q", data, 16)[0] != len(data):
                assert time.monotonic() < deadline
                time.sleep(0.02)
                data = path.read_bytes() if path.exists() else b""
            # A second process must not overwrite a capture that is being written.
            capture(path, "memory")
        finally:
            program.kill()
    (outcome,) = report(path, ACCEL_SIM="job-budget-ms=50")["outcomes"]
    assert outcome["captured"] is None
    assert "still running after 50 ms" in outcome["replayed"]
    (other,) = path.parent.glob("bug.capture.*")
    assert report(other)["jobs"] == MEMORY_JOBS


@pytest.mark.parametrize("name", ["one", "each-%p.capture"])
def test_a_forked_child_has_a_file_of_its_own(tmp_path, name):
    capture(tmp_path / name, "memory", "child", "memory")
    assert sorted(report(file)["jobs"] for file in tmp_path.iterdir()) == [2, 2 * MEMORY_JOBS]


def test_a_write_error_reaches_the_program_and_the_file_stays_valid(path):
    limited = ["prlimit", "--fsize=20000", SUBJECT, "memory", "sparse"]
    error = run(*limited, status=1, ACCEL_CAPTURE=path)
    assert f"ACCEL_CAPTURE: cannot write {path}: File too large" in error
    assert report(path)["jobs"] == MEMORY_JOBS
    assert "cannot create" in capture(path / "below", status=1)[0]


def test_the_first_format_still_replays():
    found = report(SAMPLE)
    assert (found["jobs"], found["failures"], found["results_compared"]) == (MEMORY_JOBS + 2, 2, 6)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: b"some text" + data, "not a capture"),
        (lambda data: data[:8] + b"\3" + data[9:], "format version 3"),
        (lambda data: data[:17] + b"\0" + data[18:], "header is damaged"),
        (lambda data: data[:45] + b"\1" + data[46:], "byte 32 runs past the end"),
        (lambda data: data.replace(b"written", b"writteN"), "wrong checksum"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(path, change, reason):
    path.write_bytes(change(SAMPLE.read_bytes()))
    assert reason in replay(path, status=1)


def test_progress_is_shown_on_a_terminal():
    master, slave = pty.openpty()
    command = [BUILD / "bin/accel-opt", "replay", SAMPLE]
    subprocess.run(command, stderr=slave, env=environment(), timeout=300, check=True)
    os.close(slave)
    with open(master, "rb", buffering=0) as terminal:
        assert b"replaying: " in terminal.read(4096)


def test_misuse_has_its_own_status():
    assert "give one capture" in replay(status=2)


def test_a_capture_on_drm_replays_on_sim(path):
    script = 'ACCEL_BACKEND=drm ACCEL_CAPTURE=/tmp/c "$0" memory fault graph && od -An -vtx1 /tmp/c'
    boot = [BUILD / "bin/accel-vm", "--fail-on-report", "--", "sh", "-c", script, SUBJECT]
    lines = run(*boot).splitlines()
    path.write_bytes(bytes.fromhex("".join(lines[2:])))
    found = report(path)
    assert (found["backend"], found["jobs"]) == ("drm", MEMORY_JOBS + 3)
    assert replayed(found) == lines[:2]
