# SPDX-License-Identifier: MIT
"""The first process in the cluster's namespaces. When it ends, the kernel ends all the others."""

import contextlib
import os
import socket
import subprocess
import threading
import time
from pathlib import Path

import control_plane
import nodes
from layout import ALL_NODES, API_PORT, CONTROL, SERVICES, ClusterError


def make_network() -> None:
    """A bridge between the nodes and the control plane, with no route to the outside."""
    steps = ["link set lo up", "link add lan type bridge", f"address add {CONTROL}/24 dev lan"]
    steps += ["link set lan address 52:54:00:77:01:00 up"]
    for node in ALL_NODES:
        steps += [f"tuntap add {node.name} mode tap", f"link set {node.name} master lan up"]
        steps += [f"route add {node.pods} via {node.address}"]
    steps += [f"route add {SERVICES} via {ALL_NODES[0].address}"]
    if subprocess.run(["ip", "-batch", "-"], input="\n".join(steps), text=True).returncode:
        raise ClusterError("cannot make the network; it needs bridges, and /dev/net/tun")


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def relay(client: socket.socket) -> None:
    address = CONTROL, API_PORT
    with client, contextlib.suppress(OSError), socket.create_connection(address) as server:
        upward = threading.Thread(target=copy, args=(client, server), daemon=True)
        upward.start()
        copy(server, client)
        upward.join()


def admit(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()


def check(state: Path, children: dict[str, subprocess.Popen[bytes]]) -> None:
    time.sleep(1)
    for name, child in children.items():
        if child.poll() is not None:
            last = (state / f"logs/{name}.log").read_text(errors="replace").splitlines()[-10:]
            raise ClusterError("\n".join([f"{name} has ended. The last of its log:", *last]))


def run(state: Path, outside: int, vm_options: list[str]) -> None:
    """@outside listens on the host's loopback, and forwards to the API server."""
    # /proc is the host's, so this is our pid on the host.
    (state / "pid").write_text(os.readlink("/proc/self"))
    make_network()
    # The same kubeconfig must work inside the namespaces.
    listener = socket.socket(fileno=outside)
    for each in listener, socket.create_server(listener.getsockname()):
        threading.Thread(target=admit, args=(each,), daemon=True).start()

    children: dict[str, subprocess.Popen[bytes]] = {}

    def start(name: str, command: list[str], folder: str) -> None:
        with (state / f"logs/{name}.log").open("w") as log:
            children[name] = subprocess.Popen(command, cwd=state / folder, stdout=log, stderr=log)

    etcd, server, *clients = control_plane.commands()
    for command in etcd, server:
        start(command[0], command, "keys")
    for node in ALL_NODES:
        start(node.name, nodes.command(node, vm_options), node.name)
    # On a busy host, the controller manager would time out before the API server has started.
    while not control_plane.is_ready():
        check(state, children)
    for command in clients:
        start(command[0], command, "keys")
    while True:
        check(state, children)
