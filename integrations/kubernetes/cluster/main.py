#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""Run Kubernetes on two VMs that have qnpu devices, in a network of its own."""

import argparse
import contextlib
import fcntl
import json
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import control_plane
import credentials
import nodes
import supervise
from layout import ALL_NODES, BUILD, MANIFESTS, PARTS, SEARCH_PATH, ClusterError

EXAMPLE = """example:
  make cluster
  accel-cluster run -- accel-vm inject --vm node-1 --device 0 all-ones
"""
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
LOCK = "cluster.lock"
ENTRIES = ["etcd", "keys", "kubeconfig", "kubectl", "logs", "pid", "volumes"]
ENTRIES += [node.name for node in ALL_NODES]
PATIENCE_S = 1200


def is_running(state: Path) -> bool:
    """The lock is held for as long as the cluster's first process lives."""
    try:
        with (state / LOCK).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def remove(state: Path) -> None:
    """Leaves the user's own files in the folder."""
    paths = [state / name for name in ENTRIES]
    if not (state / LOCK).exists():
        if taken := [path for path in paths if os.path.lexists(path)]:
            raise ClusterError(f"{taken[0]} is not a cluster's; choose another --state")
        return
    while is_running(state):
        try:
            process = os.pidfd_open(int((state / "pid").read_text()))
            signal.pidfd_send_signal(process, signal.SIGKILL)
            select.select([process], [], [])
        except (FileNotFoundError, ProcessLookupError, ValueError):
            time.sleep(0.1)
    for path in *paths, state / LOCK:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        state.rmdir()


def wait_for(state: Path, what: str, condition: Callable[[], object]) -> None:
    print(f"Waiting for {what}", file=sys.stderr)
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if not is_running(state):
            log = state / "logs/cluster.log"
            cause = log.read_text().removeprefix("accel-cluster: ") if log.exists() else ""
            raise ClusterError(f"the cluster did not start: {cause.strip() or 'it was removed'}")
        if time.monotonic() > deadline:
            raise ClusterError(f"gave up waiting for {what}; see {state}/logs")
        time.sleep(2)


def nodes_have_devices() -> bool:
    found = json.loads(control_plane.get("nodes", "-o", "json") or '{"items": []}')["items"]
    counts = [int(node["status"]["allocatable"].get("qnpu.io/accel", 0)) for node in found]
    return len(counts) == len(ALL_NODES) and all(counts)


def launch(state: Path, options: argparse.Namespace) -> None:
    state.mkdir(parents=True, exist_ok=True)
    with (state / LOCK).open("x") as lock, socket.create_server(("127.0.0.1", 0)) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # The keys, and the secrets in etcd, are the user's alone.
        os.umask(0o077)
        keys = state / "keys"
        credentials.create(keys)
        server = f"127.0.0.1:{listener.getsockname()[1]}"
        credentials.write_kubeconfig(state / "kubeconfig", keys, "admin", server)
        for node in ALL_NODES:
            nodes.prepare(node, state / node.name, keys, str(options.model.resolve()))
        (state / "logs").mkdir()
        inner = [sys.argv[0], f"--state={state}", "supervise", str(listener.fileno()), "--"]
        with (state / "logs/cluster.log").open("w") as log:
            subprocess.Popen(
                [*UNSHARE, *inner, *options.rest],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno(), listener.fileno()],
                start_new_session=True,
            )


def up(state: Path, options: argparse.Namespace) -> None:
    if not (PARTS / "images.tar").exists():
        raise ClusterError("the cluster's parts are not built; run 'make cluster'")
    if not options.model.is_file():
        raise ClusterError(f"there is no model file {options.model}")
    if is_running(state):
        print("The cluster runs already; 'accel-cluster down' removes it", file=sys.stderr)
    else:
        remove(state)
        launch(state, options)
    base = [f"--filename={MANIFESTS}/{name}.yaml" for name in ("plugin", "exporter")]
    api = "/apis/external.metrics.k8s.io/v1beta1"
    wait_for(state, "the control plane", control_plane.is_ready)
    subprocess.run(["kubectl", "apply", *base], stdout=sys.stderr, check=True)
    wait_for(state, "the nodes and their devices (minutes)", nodes_have_devices)
    wait_for(state, "the exporter", lambda: control_plane.get(f"--raw={api}"))
    print(f"export KUBECONFIG={shlex.quote(str(state / 'kubeconfig'))}")


def enter(state: Path, command: list[str]) -> None:
    if not is_running(state):
        raise ClusterError(f"no cluster runs in {state}; start one with 'make cluster'")
    target = ["--target", (state / "pid").read_text(), "--user", "--net", "--preserve-credentials"]
    os.execvp("nsenter", ["nsenter", *target, "--", *command])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="accel-cluster",
        description=__doc__,
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument(
        "--state",
        type=Path,
        default=BUILD / "cluster",
        metavar="DIR",
        help="where its keys, data and logs are (cluster, in the build folder)",
    )
    verbs = parser.add_subparsers(dest="verb", metavar="{up,down,run}")
    start = verbs.add_parser("up", help="start it, and print where its kubeconfig is")
    start.add_argument("--model", type=Path, required=True, help="a GGUF file for llama-server")
    start.add_argument("rest", nargs="*", metavar="-- VM-OPTION", help="for accel-vm")
    verbs.add_parser("down", help="end it, and remove its files")
    inside = verbs.add_parser("run", help="run a command in its network, with kubectl set up")
    inside.add_argument("rest", nargs="+", metavar="-- COMMAND")
    inner = verbs.add_parser("supervise")
    inner.add_argument("listener", type=int)
    inner.add_argument("rest", nargs="*")
    options = parser.parse_args()
    if not options.verb and not options.version:
        parser.error("choose up, down or run")
    return options


def main() -> int:
    options = parse()
    state = options.state.resolve()
    os.environ.update(
        PATH=SEARCH_PATH, KUBECONFIG=f"{state}/kubeconfig", KUBECACHEDIR=f"{state}/kubectl"
    )
    # A proxy cannot be reached from inside, and must not see the cluster from outside.
    for name in "http_proxy", "https_proxy", "all_proxy":
        os.environ.pop(name, None)
        os.environ.pop(name.upper(), None)
    try:
        if options.version:
            print("accel-cluster", (PARTS / "version").read_text().strip())
        elif options.verb == "up":
            up(state, options)
        elif options.verb == "down":
            remove(state)
        elif options.verb == "run":
            enter(state, options.rest)
        else:
            supervise.run(state, options.listener, options.rest)
    except (ClusterError, OSError, subprocess.CalledProcessError) as error:
        print(f"accel-cluster: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("accel-cluster: interrupted; 'down' removes what has started", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
