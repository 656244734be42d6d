# SPDX-License-Identifier: MIT
"""accel-vm save and restore: the command, the files, and what is refused."""

import ctypes
import os
import resource
import shutil
import signal
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest
from snapshot_support import SMALL, fault, refusal, restored, started
from vm_support import BARE, FAILED, Vm, listed, output, run, unique_name

# It ends on a line that is a number, and runs any other as a command.
SCRIPT = """
exec 3<data 4>log
read first <&3; echo $first >&4; echo kept >/var/tmp/scratch; echo $$ >/run/pid; echo $first
while read line; do
    case $line in [0-9]*) break;; *) eval "$line"; echo done;; esac
done
cat - /var/tmp/scratch <&3; echo last >&4; ls /dev/accel >&2; exit $line
"""


@pytest.fixture(scope="module")
def vm(tmp_path_factory):
    """A VM that has been saved to `file`, and goes on."""
    folder = tmp_path_factory.mktemp("work, a:b")
    file = tmp_path_factory.mktemp("saved") / "vm"
    name = unique_name()
    (folder / "data").write_text("one\ntwo\n")
    options = [*SMALL, "--migratable", "--name", name, "--scratch", "/var/tmp"]
    with started(*options, "sh", "-c", SCRIPT, cwd=folder) as owner:

        def do(line):
            owner.stdin.write(f"{line}\n".encode())
            assert owner.stdout.readline() == b"done\n"

        assert owner.stdout.readline() == b"one\n"
        output(run("inject", "--vm", name, "hang,job=5"))
        assert output(run("save", "--vm", name, file.name, cwd=file.parent)) == ""
        yield SimpleNamespace(name=name, folder=folder, file=file, do=do)
    file.unlink()


def restore(file, *options):
    return ["restore", "--name", unique_name(), "--allow-changed", *options, file]


@pytest.mark.parametrize("status", [0, 7])
def test_the_command_goes_on_with_its_files_each_time(vm, status):
    result = run(*restore(vm.file), input=f"{status}\n".encode(), cwd="/")
    assert (result.stdout, result.stderr) == (b"two\nkept\n", b"accel0\n")
    assert result.returncode == status
    assert (vm.folder / "log").read_text() == "one\nlast\n"


def test_a_guest_does_not_write_into_a_file_that_has_changed(vm):
    (vm.folder / "log").write_text("someone else's lines\n")
    try:
        message = refusal(FAILED, "restore", "--name", unique_name(), vm.file)
        assert f"{vm.folder}/log has changed" in message
        assert (vm.folder / "log").read_text() == "someone else's lines\n"
    finally:
        (vm.folder / "log").write_text("one\n")


def test_memory_that_the_guest_never_touched_costs_nothing_to_save_or_restore(tmp_path):
    def resident_mib():
        status = Path(f"/proc/{listed(vm.name)['qemu_pid']}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) >> 10

    with Vm(*BARE, "--migratable", "--mem", "4G", detach=True) as vm:
        output(vm.do("save", tmp_path / "vm"))
        assert resident_mib() < 1024
    with restored(tmp_path / "vm", vm.name):
        assert resident_mib() < 1024


def test_the_saved_vm_goes_on_and_keeps_its_name(vm):
    vm.do("true")
    assert f"already a VM named '{vm.name}'" in refusal(
        FAILED, "restore", "--allow-changed", vm.file
    )


def test_only_its_owner_can_read_the_file(vm):
    assert vm.file.stat().st_mode & 0o777 == 0o600


def test_a_detached_vm_keeps_its_faults_and_its_command_through_two_saves(vm, tmp_path):
    name = unique_name()
    with restored(vm.file, name, "--allow-changed"):
        output(run("save", "--vm", name, "--stop", tmp_path / "again"))
        assert listed(name) is None
    with restored(tmp_path / "again", name):
        assert fault(name, "hang")["armed"]
        assert "number: 1 (sh)" in refusal(1, "attach", "--vm", name, 2)
        assert run("attach", "--vm", name, input=b"3\n").returncode == 3
        assert "no restored command" in refusal(1, "attach", "--vm", name)
        assert output(run("exec", "--vm", name, "cat", "/var/tmp/scratch", cwd="/")) == "kept\n"


def test_a_command_that_ends_while_it_waits_keeps_its_status(vm):
    name = unique_name()
    script = "read pid </run/pid; kill $pid; while [ -e /proc/$pid ]; do sleep 0.01; done"
    with restored(vm.file, name, "--allow-changed"):
        output(run("exec", "--vm", name, "sh", "-c", script, cwd="/"))
        assert refusal(128 + signal.SIGTERM, "attach", "--vm", name) == ""


def test_another_profile_is_refused(vm):
    message = refusal(FAILED, *restore(vm.file, "--profile", "tpu-v4"))
    assert "saved with profile=gaudi2, but this device has profile=tpu-v4" in message


def test_a_damaged_file_is_refused(vm, tmp_path):
    copy = Path(shutil.copy(vm.file, tmp_path))
    size = copy.stat().st_size
    flips = {0: "not a file from", 8: "version 0", 40: "checksum", size // 2: "checksum"}
    with copy.open("r+b", buffering=0) as file:
        for offset, reason in flips.items():
            byte = os.pread(file.fileno(), 1, offset)
            os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), offset)
            assert reason in refusal(FAILED, *restore(copy))
            os.pwrite(file.fileno(), byte, offset)
    lengths = {size + 1: "damaged", size - 1: "cut short", 20: "cut short", 0: "not a file from"}
    for length, reason in lengths.items():
        os.truncate(copy, length)
        assert reason in refusal(FAILED, *restore(copy))
    assert "not a file from" in refusal(FAILED, *restore(tmp_path))
    assert "No such file" in refusal(FAILED, *restore(tmp_path / "none"))


def with_checksum(content):
    """The file that docs/snapshots.md describes, for these bytes."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    hashed = content[32:] + content[:24]
    checksum = xxh3(hashed, ctypes.c_size_t(len(hashed)))
    return content[:24] + struct.pack("<Q", checksum) + content[32:]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b"\0transport\0virtiofs\0", b"\0transport\0virtiofz\0", "description is damaged"),
        (b"\0slot-window\000128\0", b"\0slot-window\0-28\0", "description is damaged"),
        (b"\0own-session\0", b"\0new-feature\0", "from a later release"),
    ],
    ids=["transport", "window", "later"],
)
def test_a_right_checksum_does_not_make_nonsense_acceptable(vm, tmp_path, old, new, reason):
    content = vm.file.read_bytes()
    assert old in content
    (tmp_path / "vm").write_bytes(with_checksum(content.replace(old, new)))
    assert reason in refusal(FAILED, *restore(tmp_path / "vm"))


def test_an_open_file_that_has_changed_or_gone_is_refused(vm):
    data = vm.folder / "data"
    before = data.stat()
    try:
        os.utime(data, ns=(0, before.st_mtime_ns + 10**9))
        assert f"{data} has changed" in refusal(FAILED, *restore(vm.file))
        data.rename(vm.folder / "moved")
        assert f"cannot open {data}" in refusal(FAILED, *restore(vm.file))
    finally:
        for moved in vm.folder.glob("moved"):
            moved.rename(data)
        os.utime(data, ns=(0, before.st_mtime_ns))


def test_a_guest_that_holds_a_removed_file_cannot_be_saved(vm, tmp_path):
    vm.do("exec 5>gone; rm gone")
    message = refusal(1, "save", "--vm", vm.name, "--stop", tmp_path / "vm")
    assert f"{vm.folder}/gone open, which has since been removed" in message
    assert list(tmp_path.iterdir()) == []
    vm.do("exec 5>&-")


def test_a_save_that_fails_keeps_the_older_file_and_the_vm(vm, tmp_path):
    older = tmp_path / "vm"
    older.write_text("older")
    save = ["save", "--vm", vm.name, "--stop"]
    status = Path(f"/proc/{listed(vm.name)['qemu_pid']}/stat").read_text()
    supervisor = int(status.rpartition(")")[2].split()[1])
    limits = resource.prlimit(supervisor, resource.RLIMIT_FSIZE)
    resource.prlimit(supervisor, resource.RLIMIT_FSIZE, (vm.file.stat().st_size // 2, limits[1]))
    try:
        assert f"cannot write {older}: File too large" in refusal(1, *save, older)
    finally:
        resource.prlimit(supervisor, resource.RLIMIT_FSIZE, limits)
    assert "not a regular file" in refusal(1, *save, tmp_path)
    assert "No such file" in refusal(1, *save, tmp_path / "no/vm")
    assert (list(tmp_path.iterdir()), older.read_text()) == ([older], "older")
    vm.do("true")
    output(run("save", "--vm", vm.name, older))
    assert run(*restore(older), input=b"4\n").returncode == 4
