# SPDX-License-Identifier: MIT
"""What the tests of every folder share."""

import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
BIN = BUILD / "bin"
# Requests to loopback must bypass any proxy that the environment names.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment_with(changes):
    """A value of None removes that variable."""
    return {name: str(value) for name, value in (os.environ | changes).items() if value is not None}


def no_accel_variables():
    """Returns the changes to the environment that remove these variables."""
    return {name: None for name in os.environ if name.startswith("ACCEL_")}


def python_with(*packages):
    return subprocess.check_output([ROOT / "scripts/setup/venv", *packages], text=True).strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=60, pause=0.02):
    """Returns the condition's value once it is true."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return result
