# SPDX-License-Identifier: MIT
"""A guest that the first release saved has its files on 9p, and that release's init."""

import subprocess

import pytest
from snapshot_support import SMALL, refusal, restored
from support import BUILD, ROOT
from vm_support import FAILED, output, run, unique_name

FIRST_RELEASE = "a5de110"
SCRIPT = """exec 3<data 4>log; read first <&3; echo $first >&4; echo kept >/tmp/scratch; echo $first
read status; cat - /tmp/scratch <&3; echo last >&4; ls /dev/accel; exit $status"""


@pytest.fixture(scope="module")
def old_accel_vm(tmp_path_factory):
    """That release's accel-vm, with today's QEMU and kernel."""
    tree = tmp_path_factory.mktemp("release")
    sources = subprocess.check_output(["git", "-C", ROOT, "archive", FIRST_RELEASE])
    subprocess.run(["tar", "-xC", tree], input=sources, check=True)
    targets = ["build/bin/accel-vm", "build/lib/qnpu/init"]
    subprocess.run(["make", "-sC", tree, "BUILD=build", *targets], check=True)
    for part in ("qemu-10.0", "kernel-6.12"):
        (tree / "build/lib/qnpu" / part).symlink_to(BUILD / "lib/qnpu" / part)
    return tree / "build/bin/accel-vm"


def test_it_restores_and_can_be_saved_again(old_accel_vm, tmp_path):
    name, file, again = unique_name(), tmp_path / "vm", tmp_path / "again"
    (tmp_path / "data").write_text("one\ntwo\n")
    with subprocess.Popen(
        [old_accel_vm, *SMALL, "--migratable", "--name", name, "sh", "-c", SCRIPT],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as owner:
        assert owner.stdout.readline() == b"one\n"
        subprocess.run([old_accel_vm, "save", "--vm", name, "--stop", file], check=True)

    assert output(run("restore", file, input=b"0\n")) == "two\nkept\naccel0\n"
    assert (tmp_path / "log").read_text() == "one\nlast\n"
    assert f"{tmp_path}/log has changed" in refusal(FAILED, "restore", file)
    with restored(file, name, "--allow-changed"):
        output(run("save", "--vm", name, again))
    with restored(again, name, "--allow-changed"):
        assert output(run("attach", "--vm", name, input=b"0\n")) == "two\nkept\naccel0\n"
