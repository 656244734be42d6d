# SPDX-License-Identifier: MIT
"""Where the cluster's parts are: its addresses, its programs and its files."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

NODES = 2
CONTROL = "10.77.0.1"
API_PORT = 6443
PODS = "10.244.0.0/16"
SERVICES = "10.96.0.0/16"
API_SERVICE = "10.96.0.1"

HERE = Path(__file__).resolve().parent
MANIFESTS = HERE.parent / "manifests"
BUILD = Path(sys.argv[0]).absolute().parent.parent.resolve()
# The build puts the images here, with links to the downloads.
PARTS = BUILD / "lib/qnpu/cluster"
PROGRAMS = f"{BUILD}/bin:{PARTS}/kubernetes/bin:{PARTS}/etcd/usr/bin"
SEARCH_PATH = f"{PROGRAMS}:{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


class ClusterError(Exception):
    """An error whose message is shown to the user."""


@dataclass(frozen=True)
class Node:
    number: int

    @property
    def name(self) -> str:
        return f"node-{self.number}"

    @property
    def address(self) -> str:
        return f"10.77.0.{10 + self.number}"

    @property
    def pods(self) -> str:
        return f"10.244.{self.number}.0/24"


ALL_NODES = [Node(number) for number in range(NODES)]
