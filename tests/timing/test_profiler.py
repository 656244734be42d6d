# SPDX-License-Identifier: MIT
"""accel-prof, and the records that libaccel writes for it."""

import json
import os
import shlex
import signal
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest
from llm_command import environment
from support import BIN
from timing_commands import MARKUP, MODELS, SUBJECT, command, estimate, profile

FILES = ["ops.json", "roofline.svg", "timeline.svg", "trace.pftrace"]
FILL_BYTES = 65536


def by_name(summary):
    return {op["name"]: op for op in summary["ops"]}


def text_of(path):
    return "".join(ElementTree.parse(path).getroot().itertext())


def test_a_models_ops_have_their_names_work_and_bounds(tmp_path):
    words = ["--config", MODELS / "llama3.1-8b.json", "--input=2048", "--output=1"]
    summary = profile(tmp_path, BIN / "accel-llm", "estimate", *words, options=["--fold"])
    ops = by_name(summary)
    up, head = ops['matmul "model.layers.*.mlp.up_proj"'], ops['matmul "lm_head"']
    assert (up["packets"], up["mme_ops"], up["bound"]) == (32, 32 * 2 * 2048 * 4096 * 14336, "mme")
    assert up["modelled_utilization"]["mme"] > 0.9
    assert head["bound"] == "hbm" and head["hbm_traffic_bytes"] == pytest.approx(
        2 * 128256 * 4096, rel=0.01
    )
    whole = estimate("llama3.1-8b", input=2048, output=1)["first_token_ms"]
    assert summary["modelled_us"] == pytest.approx(1000 * whole, rel=1e-5)
    assert sorted(os.listdir(tmp_path)) == FILES
    for picture in "roofline.svg", "timeline.svg":
        assert "Modelled" in text_of(tmp_path / picture) and "up_proj" in text_of(
            tmp_path / picture
        )


def test_a_command_in_the_vm_gives_the_same_profile(tmp_path):
    on_sim = profile(tmp_path / "sim", SUBJECT, 3, 5, "a", "b")
    in_vm = profile(
        tmp_path / "vm",
        BIN / "accel-vm",
        "--",
        SUBJECT,
        3,
        5,
        "a",
        "b",
        cwd=tmp_path,
        ACCEL_BACKEND="drm",
    )
    for summary in on_sim, in_vm:
        assert [(op["packets"], op["hbm_traffic_bytes"]) for op in summary["ops"]] == [
            (15, 15 * FILL_BYTES)
        ] * 2
        assert summary["jobs"] == 3 and summary["host_us"] > 0
    assert on_sim["modelled_us"] == in_vm["modelled_us"]


def test_names_stay_text_in_every_output(tmp_path):
    done = command("accel-prof", "-o", tmp_path, "--", SUBJECT, 1, 1, MARKUP, b"\xff")
    assert set(by_name(json.loads((tmp_path / "ops.json").read_text()))) == {MARKUP, "\ufffd"}
    compared = command("accel-prof", "--compare", tmp_path, tmp_path)
    for text in done.stdout, compared.stdout, text_of(tmp_path / "timeline.svg"):
        assert "\"</title><b>&amp; ' ]]> \\ é \\x1b[2J" in text and "\x1b" not in text
    assert len(done.stdout.splitlines()) == 6


def test_two_runs_are_compared_by_op(tmp_path):
    profile(tmp_path / "a", SUBJECT, 1, 1, "kept", "old")
    profile(tmp_path / "b", SUBJECT, 1, 3, "kept", "fresh")
    saved = tmp_path / "b/ops.json"
    saved.write_bytes(
        b"\xef\xbb\xbf"
        + json.dumps(json.loads(saved.read_text()), indent=1).replace("\n", "\r\n").encode()
    )
    table = command("accel-prof", "--compare", tmp_path / "a", saved).stdout.splitlines()
    assert [(row.split()[2], row.split()[-1]) for row in table[3:]] == [
        ("new", "fresh"),
        ("+200.0%", "kept"),
        ("gone", "old"),
    ]
    ops = by_name(
        json.loads(command("accel-prof", "--compare", tmp_path / "a", saved, "--json").stdout)
    )
    assert (ops["kept"]["before_hbm_traffic_bytes"], ops["kept"]["after_hbm_traffic_bytes"]) == (
        FILL_BYTES,
        3 * FILL_BYTES,
    )


def test_a_profile_that_lacks_a_time_is_not_compared(tmp_path):
    summary = profile(tmp_path, SUBJECT, 1, 1, "x")
    summary["ops"][0]["modelled_us"] = None
    (tmp_path / "edited.json").write_text(json.dumps(summary))
    done = command("accel-prof", "--compare", tmp_path, tmp_path / "edited.json", status=1)
    assert "edited.json is not the ops.json" in done.stderr


def test_all_processes_count_and_the_status_is_the_commands(tmp_path):
    script = '"$0" 2 1 x & "$0" 3 1 x; wait; exit 7'
    for number in 1, 2:
        done = command(
            "accel-prof", "--json", "--", "sh", "-c", script, SUBJECT, status=7, cwd=tmp_path
        )
        assert json.loads(done.stdout)["jobs"] == 5
        assert sorted(os.listdir(tmp_path / f"accel-prof-{number}")) == FILES


def test_a_signal_ends_the_command_and_leaves_its_profile(tmp_path):
    script = f"{shlex.quote(str(SUBJECT))} 2 1 x; echo ready; exec sleep 60"
    words = [BIN / "accel-prof", "-o", tmp_path, "sh", "-c", script]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=environment()) as child:
        assert child.stdout.readline() == b"ready\n"
        child.terminate()
        assert child.wait() == 128 + signal.SIGTERM
    assert json.loads((tmp_path / "ops.json").read_text())["jobs"] == 2


def test_the_ring_goes_round_and_a_loss_is_reported(tmp_path):
    # This makes a ring of 1,820 records.
    small = {"ACCEL_SIM": "hbm-size=16M,timing-only=on"}
    whole = profile(tmp_path, SUBJECT, 5, 1000, "x", **small)
    assert (whole["lost_jobs"], whole["ops"][0]["packets"]) == (0, 5000)
    done = command("accel-prof", "-o", tmp_path, "--json", SUBJECT, 2, 5000, "x", **small)
    cut = json.loads(done.stdout)
    assert "records of 2 jobs are missing" in done.stderr
    assert (cut["jobs"], cut["ops"][0]["packets"]) == (2, 2 * 1819)


def test_a_program_outlives_a_full_disk_and_the_loss_is_reported(tmp_path):
    script = 'trap "" XFSZ; prlimit --fsize=70000 "$0" 2000 1 x'
    done = command("accel-prof", "-o", tmp_path, "--json", "sh", "-c", script, SUBJECT)
    assert 10 < json.loads(done.stdout)["jobs"] < 2000 and "disk full" in done.stderr


def test_a_file_that_is_cut_short_is_read_as_far_as_it_goes(tmp_path):
    script = '"$0" 3 1 x; truncate -s -9 "$ACCEL_PROFILE_DIR"/*'
    done = command("accel-prof", "-o", tmp_path, "--json", "sh", "-c", script, SUBJECT)
    assert json.loads(done.stdout)["jobs"] == 2 and "cut short" in done.stderr


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ([], 2, "no command given"),
        (["--top", "-1", "true"], 2, "--top"),
        (["--bogus"], 2, "--bogus"),
        (["true"], 1, "finished no job"),
        (["no-such-command"], 127, "cannot run no-such-command"),
        (["-o", "/dev/null/x", "true"], 1, "cannot create"),
        (["--compare", "a"], 2, "two profiles"),
        (["--compare", "a", "b"], 1, "cannot read a"),
        (["--compare", __file__, __file__], 1, "is not JSON"),
        (["--compare", MODELS / "gpt2.json", "b"], 1, "is not the ops.json"),
        (["env", "ACCEL_PROFILE_DIR=/dev/null/x", SUBJECT, 1, 1], 1, "/dev/null"),
    ],
)
def test_bad_use_is_named_and_leaves_nothing(tmp_path, words, status, cause):
    assert cause in command("accel-prof", *words, status=status, cwd=tmp_path).stderr
    assert not os.listdir(tmp_path)


def test_a_capture_cannot_be_profiled(tmp_path):
    words = ["-o", tmp_path, SUBJECT, 1, 1]
    done = command("accel-prof", *words, status=1, ACCEL_CAPTURE=tmp_path / "capture")
    assert "cannot both be set" in done.stderr
