# SPDX-License-Identifier: MIT
"""The packets between two simulated nodes, on the loopback of a network namespace."""

import socket
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from llm_command import TIMEOUT, environment
from support import BIN

ETHERNET_HEADER = 14
# IP, UDP, RoCE's headers for an RDMA write, and the ICRC.
WRITE_OVERHEAD = 20 + 8 + 28 + 4
MORE_FRAGMENTS = 0x20


def all_reduce(pcap, size, mtu=65536, later_mtu=None, **env):
    """The UDP packets of an all-reduce, whose result accel-bench checks."""
    capture = ["unshare", "-rn", sys.executable, Path(__file__).with_name("capture_links.py")]
    work = [BIN / "accel-bench", "collective", "--ranks=2", "--dtype=bf16", "--rounds=1"]
    command = [*capture, pcap, str(mtu), str(later_mtu or mtu), *work, f"--size={size}"]
    subprocess.run(command, env=environment(**env), timeout=TIMEOUT, check=True)
    data, at, packets = pcap.read_bytes(), 24, []
    while at < len(data):
        size = struct.unpack_from("<I", data, at + 8)[0]
        packets.append(data[at + 16 : at + 16 + size])
        at += 16 + size
    return [packet for packet in packets if packet[23] == socket.IPPROTO_UDP]


def invariant_crc(packet):
    """The ICRC of InfiniBand's annex A17, computed with the packet's real IP header."""
    masked = bytearray(packet[14:-4])
    for at in 1, 8, 10, 11, 26, 27, 32:
        masked[at] = 0xFF
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def test_tshark_decodes_the_wire_as_roce_v2(tmp_path):
    pcap = tmp_path / "links.pcap"
    packets = all_reduce(pcap, 20002)
    fields = ["bth.opcode", "bth.destqp", "reth.dmalen"]
    columns = [f"-einfiniband.{field}" for field in fields] + [
        "-e_ws.malformed",
        "-e_ws.col.Protocol",
    ]
    text = subprocess.check_output(["tshark", "-nr", pcap, "-Yudp && !icmp", "-Tfields", *columns])
    rows = [line.split("\t") for line in text.decode().splitlines()]
    assert {(row[3], row[4]) for row in rows} == {("", "RRoCE")}
    assert {int(row[0]) for row in rows} == {0x04, 0x0A, 0x0B, 0x11, 0x64}
    assert max(int(row[2], 0) for row in rows if row[2]) == 4096

    assert len(packets) == len(rows)
    assert all(packet[-4:] == invariant_crc(packet) for packet in packets)


@pytest.mark.parametrize(
    ("mtu", "settings", "payload"),
    [
        (9000, None, 4096),
        (1500, None, 1024),
        (1088, None, 1024),
        (1087, None, 512),
        (1500, "devices=1,link-mtu=4096", 1024),
        (1500, "devices=1,link-mtu=256", 256),
    ],
)
def test_frames_are_the_largest_that_the_route_carries_whole(tmp_path, mtu, settings, payload):
    packets = all_reduce(tmp_path / "links.pcap", "32K", mtu, ACCEL_SIM=settings)
    longest = max(map(len, packets)) - ETHERNET_HEADER
    # The last frame of a transfer also has 4 bytes of immediate data.
    assert longest - WRITE_OVERHEAD in (payload, payload + 4)
    assert all(packet[-4:] == invariant_crc(packet) for packet in packets)


def test_an_open_connection_survives_a_path_that_narrows(tmp_path):
    packets = all_reduce(tmp_path / "links.pcap", "32K", 9000, 1500)
    assert any(packet[20] & MORE_FRAGMENTS for packet in packets)
