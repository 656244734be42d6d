# SPDX-License-Identifier: MIT
"""The launchers use the device when they should, and never fall back silently."""

import re
import shutil
import subprocess

import pytest
from llama_command import CPU, environment, run
from support import BIN, BUILD

PROGRAMS = ["llama-cli", "llama-bench", "llama-server", "llama-perplexity", "test-backend-ops"]


def test_on_the_bare_host_it_is_plain_llama_cpp():
    log = run("llama-bench", "--list-devices", **CPU)
    assert "loaded CPU backend" in log and "QNPU" not in log


def test_each_device_is_listed_with_the_memory_that_it_can_give():
    log = run("llama-bench", "--list-devices", ACCEL_SIM="devices=2,hbm-size=4G,host-memory=1G")
    found = re.findall(r"(QNPU\d): qnpu gaudi2 \(sim\) \((\d+) MiB, (\d+) MiB free\)", log)
    assert found == [("QNPU0", "4096", "1024"), ("QNPU1", "4096", "1024")]


def test_a_timing_only_device_is_warned_of():
    assert "QNPU0 is timing-only" in run(
        "llama-bench", "--list-devices", ACCEL_SIM="timing-only=on"
    )


@pytest.mark.parametrize("program", PROGRAMS)
def test_with_no_device_each_program_fails(program, small):
    options = [] if program == "test-backend-ops" else ["-m", small()]
    log = run(program, *options, status=1, ACCEL_SIM="profile=none")
    assert f"{program}: the qnpu backend did not load: " in log and "none" in log


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('const char *ggml_version(void) { return "9.9.9"; }', "and this is 9.9.9"),
        ("long ggml_tensor_overhead(void) { return 8; }", "tensors or ops differ"),
    ],
)
def test_another_ggml_is_refused(tmp_path, source, message):
    shim = tmp_path / "shim.so"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", shim], input=source.encode(), check=True)
    assert message in run("llama-bench", "--list-devices", status=1, LD_PRELOAD=shim)


def test_a_backend_that_cannot_be_opened_is_an_error(tmp_path):
    home = shutil.copytree(BUILD / "lib/qnpu/llama", tmp_path / "a folder", symlinks=True)
    (home / "libggml-qnpu.so").write_text("cut short")
    (tmp_path / "llama-bench").symlink_to(home / "launcher")
    assert "did not load" in run(tmp_path / "llama-bench", "--list-devices", status=1)


def test_in_the_vm_the_driver_is_used_without_being_asked_for(small):
    bench = f"{BIN / 'llama-bench'} -m {small('llama', 'Q4_K_M')} -p 16 -n 4 -r 1 -t 1 -v"
    script = f"{bench} 2>&1 && rmmod qnpu && {{ {bench} 2>&1; echo status $?; }}"
    log = subprocess.check_output(
        [BIN / "accel-vm", "--", "sh", "-c", script], env=environment(**CPU), text=True
    )
    assert "qnpu gaudi2 (drm)" in log
    assert re.search(r"QNPU0: (\d+) graphs, \d recipes; the device counted \1 jobs", log)
    assert "the qnpu backend did not load" in log and log.endswith("status 1\n")
