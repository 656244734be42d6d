# SPDX-License-Identifier: MIT
"""The errors that accel-vm reports before it boots a guest."""

import re
import shutil
import socket
import subprocess

import pytest
from support import BUILD, ROOT
from vm_support import ACCEL_VM, FAILED, MISUSE, output, run, unique_name


def test_the_manual_describes_every_option_in_the_help():
    options = set(re.findall(r"--[a-z][a-z-]+", output(run("--help"))))
    manual = (ROOT / "docs/vm.md").read_text()
    assert "--devices" in options
    assert [option for option in options if option not in manual] == []


def test_version_is_printed():
    assert re.fullmatch(r"accel-vm \d+\.\d+\.\d+\n", output(run("--version")))


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--bogus"], "'--bogus'"),
        (["-x"], "'-x'"),
        (["--devices"], "--devices needs a value"),
        (["--devices", "17"], "'17'"),
        (["--devices", "-1"], "'-1'"),
        (["--devices", "2", "--slots", "1"], "do not fit"),
        (["--cpus", "2x"], "'2x'"),
        (["--mem", "1K"], "'1K'"),
        (["--mem", "nan"], "'nan'"),
        (["--set", "threads"], "PROP=VALUE"),
        (["--set", "bus=x"], "places the devices"),
        (["--forward", "80:70000"], "'70000'"),
        (["--share", "/no/such"], "/no/such"),
        (["--share", "/"], "its own"),
        (["--name", "a/b"], "'a/b'"),
        (["--detach"], "--name"),
        (["--name", "a", "--detach", "true"], "accel-vm exec"),
        (["--kernel", "7", "--kdir", "."], "not both"),
        (["--kdir", "/no/such"], "/no/such"),
        (["inject", "--vm", "a"], "needs a fault"),
        (["inject", "--vm", "a", "one", "two"], "'two'"),
        (["plug", "--json"], "no option '--json'"),
        (["list", "extra"], "'extra'"),
        (["--migratable", "--nodes", "2", "true"], "would not wait"),
        (["save"], "needs a file"),
        (["restore"], "one file"),
        (["restore", "--mem", "1G", "file"], "does not take --mem"),
        (["attach", "first"], "'first'"),
    ],
)
def test_misuse_names_its_cause(args, cause):
    result = run(*args)
    assert (result.returncode, result.stdout) == (MISUSE, b"")
    assert cause in result.stderr.decode()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--kernel", "5.4"], "make vm KERNEL=5.4"),
        (["--qemu", "3"], "make vm QEMU_SERIES=3"),
        (["--kdir", "/usr"], "/usr/vmlinux"),
        (["--module", "/no/such.ko"], "/no/such.ko"),
        (["--module", __file__], "not a kernel module"),
        (["--set", "no-such=1"], "no-such"),
        (["--profile", "a,id=b"], "a,id=b"),
        (["--qemu-arg", "-no-such"], "-no-such"),
        (["exec", "--vm", unique_name()], "no VM named"),
    ],
)
def test_a_vm_that_cannot_start_names_the_cause(args, cause):
    result = run(*args, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (FAILED, b"")
    assert cause in result.stderr.decode()


def test_a_port_that_is_taken_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        result = run("--forward", port, "true")
    assert result.returncode == FAILED
    assert f"127.0.0.1:{port}" in result.stderr.decode()


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["--qemu", "11"], "has only QEMU 10.0"),
        (["--kernel", "debug"], "has only kernel 6.12"),
        (["--kdir", "."], "needs --module"),
    ],
)
def test_an_installed_copy_does_not_advise_make(tmp_path, args, advice):
    for folder in "bin", "lib/qnpu":
        (tmp_path / folder).mkdir(parents=True)
    for part in "init", "qemu-10.0":
        (tmp_path / "lib/qnpu" / part).symlink_to(BUILD / "lib/qnpu" / part)
    (tmp_path / "vmlinux").touch()
    argv = [shutil.copy(ACCEL_VM, tmp_path / "bin"), *args, "true"]
    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == FAILED
    assert advice in result.stderr and "'make" not in result.stderr


def test_a_module_that_cannot_be_unpacked_is_named(tmp_path):
    module = tmp_path / "qnpu.ko.xz"
    module.write_text("not xz")
    for path, cause in ("/usr/bin:/bin", "xz cannot unpack"), (tmp_path, "cannot run xz to unpack"):
        result = run("--module", module, "true", env={"PATH": path})
        assert result.returncode == FAILED
        assert f"{cause} {module}" in result.stderr.decode()
