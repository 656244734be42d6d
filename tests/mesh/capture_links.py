# SPDX-License-Identifier: MIT
"""Usage: capture_links.py FILE MTU LATER_MTU COMMAND...

In a network namespace of its own, runs COMMAND as two simulated nodes, and saves their packets.
Loopback has the first MTU until one node has opened its connection, and then the second.
"""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS, SIOCSIFMTU, IFF_UP, ETH_P_IP = 0x8914, 0x8922, 1, 0x0800
file, mtu, later_mtu, *command = sys.argv[1:]

with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_IP)) as tap:
    fcntl.ioctl(tap, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    fcntl.ioctl(tap, SIOCSIFMTU, struct.pack("16si20x", b"lo", int(mtu)))
    settings = os.environ.get("ACCEL_SIM", "devices=1") + ",chips=2,nodes=127.0.0.2-3,chip-id="

    def start(node):
        return subprocess.Popen(command, env=os.environ | {"ACCEL_SIM": f"{settings}{node}"})

    nodes = [start(0)]
    tap.settimeout(120)
    tap.recv(1, socket.MSG_PEEK)
    fcntl.ioctl(tap, SIOCSIFMTU, struct.pack("16si20x", b"lo", int(later_mtu)))
    nodes.append(start(1))
    tap.settimeout(0.1)
    with open(file, "wb") as pcap:
        pcap.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        while True:
            ended = all(node.poll() is not None for node in nodes)
            with contextlib.suppress(TimeoutError):
                packet = tap.recv(65535)
                pcap.write(struct.pack("<IIII", 0, 0, len(packet), len(packet)) + packet)
                continue
            if ended:
                break
sys.exit(any(node.returncode for node in nodes))
