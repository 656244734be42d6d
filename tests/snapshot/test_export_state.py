# SPDX-License-Identifier: MIT
"""The saved state of a 9p export: version 1 of its layout, and damage to it.

The loader works on QEMU's own 9p server, out of libFuzzer's reach. So these tests put a state
in the migration stream of a machine that has never run, and have QEMU load it.
"""

import json
import os
import random
import struct
import subprocess

import pytest
from support import BUILD

QEMU = BUILD / "lib/qnpu/qemu-10.0/qemu-system-x86_64"
SECTION = b"\x0fqnpu-9p-session" + struct.pack(">II", 0, 1)  # its name, instance and version
UNMOUNTED_SIZE = 20
WALKED, FILE, FOLDER = range(3)
CONTENT, MODIFIED_NS = b"weights", 1_700_000_000_000_000_000
DAMAGED = "the saved state of a 9p export is damaged"


def fid(number, kind, path, flags=os.O_RDONLY):
    name = path + b"\0"
    record = struct.pack(">IBII", number, kind, 1000, len(name)) + name
    if kind == FILE:
        record += struct.pack(">IQQ", flags, len(CONTENT), MODIFIED_NS)
    return record


def state(*fids):
    """A mount by 9P2000.L, with one entry in each table of inode numbers."""
    return b"".join(
        [
            struct.pack(">BIHQ", 2, 8192, 2, 1),
            struct.pack(">BIQB", 1, 0x11, 7, 1),
            struct.pack(">BIQHIQB", 2, 0x22, 7, 0, 1, 1, 1),
            struct.pack(">BIQQQ", 3, 0x33, 7, 99, 5),
            struct.pack(">BI", 0, len(fids)),
            *fids,
        ]
    )


class Machine:
    """A stopped QEMU with a read-only export that holds one file."""

    def __init__(self, folder):
        self.stream = folder / "stream"
        self.export = folder / "export"
        self.export.mkdir()
        for path in (self.export / "model", folder / "outside"):
            path.write_bytes(CONTENT)
            os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
        assert self.migrate("migrate") == (0, "")
        self.head, rest = self.stream.read_bytes().split(SECTION)
        self.tail = rest[UNMOUNTED_SIZE:]

    def migrate(self, *commands):
        """Does each command on the stream's file, and gives QEMU's status and stderr."""
        fsdev = f"local,id=fs,security_model=none,multidevs=remap,readonly=on,path={self.export}"
        args = [QEMU, "-L", QEMU.parent, "-S", "-nodefaults", "-display", "none", "-qmp", "stdio"]
        args += ["-machine", "q35", "-accel", "tcg", "-m", "16M", "-fsdev", fsdev]
        args += ["-device", "virtio-9p-pci,fsdev=fs,mount_tag=fs"]
        args += ["-device", "qnpu-9p-session,fsdev=fs"]
        args += ["-incoming", "defer"] * ("migrate-incoming" in commands)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

        with subprocess.Popen(args, bufsize=0, **pipes) as qemu:

            def send(command, **arguments):
                qemu.stdin.write(json.dumps({"execute": command, "arguments": arguments}).encode())

            def completes(command):
                send(command, uri=f"file:{self.stream}")
                for line in qemu.stdout:
                    reply = json.loads(line)
                    assert "error" not in reply
                    if (status := reply.get("data", {}).get("status")) in ("completed", "failed"):
                        return status == "completed"
                return False

            try:
                send("qmp_capabilities")
                events = {"capability": "events", "state": True}
                send("migrate-set-capabilities", capabilities=[events])
                if all(map(completes, commands)):
                    send("quit")
                errors = qemu.communicate(timeout=60)[1]
            finally:
                qemu.kill()
        return qemu.returncode, errors.decode(errors="replace")

    def load(self, saved, *then):
        self.stream.write_bytes(self.head + SECTION + saved + self.tail)
        return self.migrate("migrate-incoming", *then)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    "record", [fid(1, WALKED, b"./model"), fid(2, FILE, b"./model"), fid(3, FOLDER, b".")]
)
def test_version_1_is_loaded_whole(machine, record):
    assert machine.load(state(record), "migrate") == (0, "")
    assert SECTION + state(record) + machine.tail[:5] in machine.stream.read_bytes()


@pytest.mark.parametrize(
    "fids",
    [
        [fid(1, FILE, b"./../outside")],
        [fid(1, FILE, b"model")],
        [fid(1, FILE, b"//model")],
        [fid(1, FILE, b"./" + b"x" * 70000)],
        [fid(1, FILE, b"./mo\0del")],
        [fid(1, FILE, b"./model", os.O_RDWR)],
        [fid(1, FOLDER + 1, b"./model")],
        [fid(1, FOLDER, b"."), fid(1, FOLDER, b".")],
    ],
    ids=[
        "outside",
        "no root",
        "absolute",
        "long",
        "nul",
        "writes",
        "unknown kind",
        "one fid twice",
    ],
)
def test_impossible_state_is_refused(machine, fids):
    status, errors = machine.load(state(*fids))
    assert status == 1
    assert DAMAGED in errors


def test_random_damage_is_refused_or_can_be_saved_again(machine):
    whole = state(fid(1, FOLDER, b"."), fid(2, FILE, b"./model"), fid(3, WALKED, b"./model"))
    generator = random.Random(9)
    statuses = set()

    for _ in range(80):
        saved = bytearray(whole)
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(saved))
            saved[at : at + 1] = generator.choice([b"", b"\0", b"\xff", generator.randbytes(1)])
        status, errors = machine.load(bytes(saved), "migrate")
        assert (status, bool(errors)) in ((0, False), (1, True)), saved.hex()
        statuses.add(status)
    assert statuses == {0, 1}
    assert (machine.export / "model").read_bytes() == CONTENT
