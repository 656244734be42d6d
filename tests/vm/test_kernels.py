# SPDX-License-Identifier: MIT
"""Booting other kernels and modules, and failing a run when the kernel reports a bug."""

import subprocess

import pytest
from support import BUILD
from vm_support import BARE, FAILED, REPORT, Vm, build_buggy, kdir, output, run


@pytest.fixture(scope="module")
def buggy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    return {kernel: build_buggy(kernel, folder) for kernel in ("6.12", "debug")}


def test_the_newest_kernel_boots_with_the_driver():
    release, device = output(run("--kernel", "7", "sh", "-c", "uname -r; ls /dev/accel")).split()
    assert (release[:2], device) == ("7.", "accel0")


def test_a_built_tree_boots_with_a_module_of_its_own_and_reports_nothing(buggy):
    options = ["--kdir", kdir("debug"), "--module", buggy["debug"], "--append", "buggy.bug=none"]
    result = run(
        *options, "--fail-on-report", "--mem", "512M", "cat", "/sys/module/buggy/parameters/bug"
    )
    assert output(result) == "none\n"


@pytest.mark.parametrize(("packer", "suffix"), [("xz", "xz"), ("zstd", "zst"), ("gzip", "gz")])
def test_a_compressed_module_is_loaded(tmp_path, packer, suffix):
    """The host must unpack these. The guest's kernel lacks even xz's default CRC64 check."""
    plain, packed = BUILD / "lib/qnpu/kernel-6.12/qnpu.ko", tmp_path / f"qnpu.ko.{suffix}"
    packed.write_bytes(subprocess.check_output([packer, "-1c", plain]))
    script = 'cmp "$0" /run/qnpu/qnpu.ko && ls /dev/accel'
    assert output(run("--module", packed, "sh", "-c", script, plain)) == "accel0\n"


def test_a_module_for_another_kernel_is_refused(buggy):
    result = run("--module", buggy["debug"], "echo", "ran")
    assert (result.returncode, result.stdout) == (FAILED, b"")
    assert b"cannot load the module buggy" in result.stderr


def test_a_module_that_hangs_in_its_init_is_named_with_its_stack(buggy):
    options = ["--module", buggy["6.12"], "--append", "buggy.bug=hang", "--boot-timeout", "90"]
    result = run(*options, "echo", "ran")
    assert (result.returncode, result.stdout) == (FAILED, b"")
    assert result.stderr.startswith(b"accel-vm: the init of the module buggy has run for 6 s")
    assert b"buggy_init" in result.stderr
    assert result.stderr.endswith(b"the module buggy hangs: its init has not returned in 30 s\n")


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--fail-on-report"], REPORT)])
def test_a_warning_is_shown_and_fails_the_run_on_request(buggy, options, status):
    result = run("--module", buggy["6.12"], "--append", "buggy.bug=warn", *options, "echo", "ran")
    assert (result.returncode, result.stdout) == (status, b"ran\n")
    assert b"WARNING: " in result.stderr
    assert b"buggy_init" in result.stderr


def test_the_debug_kernel_catches_each_kind_of_bug(buggy):
    # A warning comes last, since it switches lockdep off.
    reports = {
        "lock-order": b"possible circular locking",
        "use-after-free": b"KASAN: slab-use-after-free",
        "shift": b"UBSAN: shift-out-of-bounds",
        "dma": b"debug_dma_unmap",
    }
    with Vm("--kernel", "debug", "--mem", "512M", *BARE) as vm:
        for bug, report in reports.items():
            result = vm.sh(f"insmod {buggy['debug']} bug={bug} && rmmod buggy")
            assert result.returncode == REPORT
            assert report in result.stderr
            assert output(vm.run("ls", "/proc/self/fail-nth"))
        assert vm.do("stop").returncode == REPORT


def test_the_debug_kernel_looks_for_leaks_at_the_end(buggy):
    options = ["--kernel", "debug", "--mem", "512M", "--module", buggy["debug"]]
    result = run(*options, "--append", "buggy.bug=leak", "true")
    assert result.returncode == REPORT
    assert b"unreferenced object" in result.stderr
