# SPDX-License-Identifier: MIT
"""A rank's communicator, which the ranks set up through a store of torch.distributed."""

import os
import secrets
from datetime import timedelta
from typing import Any

from .device import device
from .library import NULL, AccelError, fetch, lib, mesh_of, sized


class Communicator:
    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        chip = device()
        store.set(f"qnpu/chip/{rank}", str(chip.figure("chip-id")))
        if rank == 0:
            store.set("qnpu/key", str(secrets.randbits(64)))
        chips = [int(store.get(f"qnpu/chip/{other}")) for other in range(size)]
        # Zero defers to ACCEL_COMM_TIMEOUT_MS.
        nanoseconds = 0 if "ACCEL_COMM_TIMEOUT_MS" in os.environ else timeout.total_seconds() * 1e9
        key = int(store.get("qnpu/key"))
        options = sized("comm_options", key=key, timeout_ns=int(nanoseconds), chips=chips)
        self.rank, self.size = rank, size
        self.mesh = mesh_of(size, rank)
        self.handle = fetch(lib.comm_create, chip.handle, self.mesh, options)
        self.stream = lib.comm_stream(self.handle)
        chip.wait(self.stream)

    def check_open(self) -> None:
        if not self.handle:
            raise AccelError("the process group has been destroyed")

    def run(self, collective: str, *args: Any) -> None:
        self.check_open()
        getattr(lib, f"comm_{collective}")(self.handle, *args)
        device().wait(self.stream)

    def close(self) -> None:
        lib.comm_destroy(self.handle)
        self.handle = NULL
