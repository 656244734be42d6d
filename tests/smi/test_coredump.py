# SPDX-License-Identifier: MIT
"""accel-smi coredump, on dumps that are packed here field by field."""

import json
import struct
import subprocess

import pytest
from support import BIN

SMI = BIN / "accel-smi"
# Version 1 as it was first written. These must stay readable.
HEADER = struct.Struct("<8s6IQ32s32s5Q")
STREAM = struct.Struct("<6I16s5Q4I4Q8Q8I")
ALL_ONES = 2**64 - 1


def stream(process=b"trainer", flags=1, ring_completed=6, error=(0,) * 7):
    return STREAM.pack(
        *(3, 2, flags, 0, 2, 1234, process),
        *(9, 6, ring_completed, 7, 5_000_000, 0),
        *error,
        *(0, 0, 0xFFFF00001000, 0, 0, 0, 0, 0),
        *(0, 0, 64, 0, 0, 0, 0, 0),
    )


def dump(*streams, version=1, registers=(2, 0, 4096, 45500, 0), growth=0):
    padding = b"\xaa" * growth
    header = HEADER.pack(
        *(b"QNPUDUMP", version, HEADER.size + growth, STREAM.size + growth),
        *(len(streams), 1, 0x10002, 86400 * 10**9, b"0000:01:00.0", b"gaudi2"),
        *registers,
    )
    return b"".join(part + padding for part in (header, *streams))


def run(*args, data=b""):
    return subprocess.run([SMI, *args], input=data, capture_output=True, check=False)


def decode(data):
    result = run("coredump", "-", "--json", data=data)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_every_field_is_decoded():
    assert decode(dump(stream(error=(3, 2, 0x10, 0x2000, 0x3000, 4, 1)))) == {
        "version": 1,
        "reason": "timeout",
        "time": "1970-01-02T00:00:00Z",
        "pci_address": "0000:01:00.0",
        "profile": "gaudi2",
        "firmware_version": "1.2",
        "registers": {
            "firmware_state": "ready",
            "command_status": "ok",
            "memory_used_bytes": 4096,
            "temperature_celsius": 45.5,
            "throttled": False,
        },
        "streams": [
            {
                "id": 3,
                "guilty": True,
                "process": "trainer",
                "pid": 1234,
                "context": 2,
                "user_mode": False,
                "priority": "high",
                "status": "active",
                "submitted": 9,
                "completed": 6,
                "ring": {
                    "state": "active",
                    "started": 7,
                    "completed": 6,
                    "job_run_ns": 5_000_000,
                    "error": {
                        "class": "unmapped address",
                        "engine": "dma0",
                        "opcode": "0x10",
                        "packet": "0x2000",
                        "address": "0x3000",
                        "pc": "0x4",
                        "detail": "0x1",
                    },
                },
                "commands": [{"engine": "dma0", "address": "0xffff00001000", "bytes": 64}],
            }
        ],
    }


def test_text_names_the_reason_and_the_guilty_process(tmp_path):
    path = tmp_path / "a dump"
    path.write_bytes(dump(stream(b"idle", flags=0), stream()))
    text = run("coredump", path).stdout.decode()
    assert "reason: timeout\n" in text
    assert "- id: 3\n  guilty: no\n  process: idle\n" in text
    assert "- id: 3\n  guilty: yes\n  process: trainer\n" in text


def test_fields_that_a_newer_driver_appends_are_skipped():
    streams = stream(b"first"), stream(b"second")
    assert decode(dump(*streams, growth=12)) == decode(dump(*streams))


def test_a_chip_off_the_bus_has_no_registers():
    assert decode(dump(registers=(ALL_ONES,) * 5))["registers"] is None


def test_garbage_in_a_ring_is_shown_exactly():
    ring = decode(dump(stream(ring_completed=ALL_ONES - 1)))["streams"][0]["ring"]
    assert ring["completed"] == "0xfffffffffffffffe"


def test_a_process_name_stays_text():
    data = dump(stream(b'"\x1b[2J\n\xff\\01234567'))
    escaped = r'"\x1b[2J\x0a\xff\x5c01234567'
    assert decode(data)["streams"][0]["process"] == escaped
    assert f"process: {escaped}\n" in run("coredump", "-", data=data).stdout.decode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a qnpu dump"),
        (b"\x7fELF" + bytes(400), "not a qnpu dump"),
        (dump(version=2), "version 2"),
        (dump()[:10], "truncated: 10 bytes"),
        (dump(stream())[:-1], "truncated"),
        (dump(stream()) + b"\n", "damaged"),
        (dump(growth=-1), "too small"),
        (dump() + bytes(16 << 20), "over 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_bad_file_is_refused_with_the_reason(data, message):
    result = run("coredump", "-", data=data)
    assert (result.returncode, result.stdout) == (1, b"")
    assert message in result.stderr.decode()


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    for path in tmp_path, tmp_path / "absent":
        result = run("coredump", path)
        assert result.returncode == 1
        assert str(path) in result.stderr.decode()


@pytest.mark.parametrize(
    "args",
    [["dump"], ["coredump"], ["coredump", "a", "b"], ["coredump", "-", "--xml"]],
)
def test_misuse_gives_status_2(args):
    assert run(*args).returncode == 2


def test_help_has_an_example():
    for args in ["--help"], ["coredump", "--help"]:
        assert b"Example:" in run(*args).stdout
    assert run("--version").stdout.startswith(b"accel-smi ")
