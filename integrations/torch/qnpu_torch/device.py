# SPDX-License-Identifier: MIT
"""The process's device, and tensors whose storage is its HBM, mapped for the CPU.

Such a tensor is an ordinary one to PyTorch. Both sides see one copy of it, so there is nothing
to synchronise, as long as every job is waited for.
"""

import ctypes
import os
import threading
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .library import NULL, AccelError, Binding, fetch, ffi, lib, sized


@dataclass
class Block:
    buffer: Any
    address: int
    # The tensor's old host memory, if others may still point to it.
    former: Any = None


def is_loaded_from_file(address: int) -> bool:
    """Whether it is in a private mapping of a file, as weights from a checkpoint often are."""
    with open("/proc/self/maps", errors="replace") as maps:
        for span, permissions, _, _, inode, *_ in map(str.split, maps):
            start, end = (int(number, 16) for number in span.split("-"))
            if start <= address < end:
                return permissions.endswith("p") and inode != "0"
    return False


def join_simulated_ranks() -> None:
    """Under torchrun, links the simulators of the processes, unless ACCEL_SIM does."""
    size, own = int(os.environ.get("WORLD_SIZE", 1)), os.environ.get("ACCEL_SIM", "")
    if size > 1 and "RANK" in os.environ and "chips=" not in own:
        run = zlib.crc32(os.environ.get("MASTER_PORT", "").encode())
        nodes = f"127.{1 + run % 254}.{run >> 8 & 255}.1-{size}"
        fabric = f"devices=1,chips={size},chip-id={os.environ['RANK']},nodes={nodes}"
        os.environ["ACCEL_SIM"] = f"{own},{fabric}" if own else fabric


def device_index() -> int:
    simulated = os.environ.get("ACCEL_BACKEND") == "sim"
    text = os.environ.get("ACCEL_DEVICE") or ("0" if simulated else os.environ.get("LOCAL_RANK"))
    if text and not (text.isdecimal() and len(text) < 6):
        raise AccelError(f"ACCEL_DEVICE or LOCAL_RANK is {text!r}, which is no device's number")
    return int(text or 0)


class Device:
    def __init__(self) -> None:
        join_simulated_ranks()
        self.handle = fetch(lib.device_open, device_index())
        # In user mode, since a step can outlast the driver's budget for a job.
        options = sized("stream_options", flags=lib.STREAM_USER_MODE)
        self.stream = fetch(lib.stream_create, self.handle, options)
        self.lock = threading.RLock()
        self.blocks: dict[int, Block] = {}
        # Storages whose memory something else can reach, such as an array of NumPy. PyTorch
        # marks these as not resizable.
        self.lent: weakref.WeakSet[Any] = weakref.WeakSet()
        self.nothing = fetch(lib.pool_allocate, self.handle, NULL, lib.MEMORY_HBM, 1)

    def figure(self, name: str) -> int:
        return int(fetch(lib.device_get_figure, self.handle, name.encode()))

    def wait(self, stream: Any = None) -> None:
        lib.stream_synchronize(stream or self.stream, lib.FOREVER)

    def free(self, block: Block) -> None:
        del self.blocks[block.address]
        lib.buffer_destroy(block.buffer)

    def new_storage(self, size: int) -> Any:
        buffer = fetch(lib.pool_allocate, self.handle, NULL, lib.MEMORY_HBM, size)
        block = Block(buffer, int(ffi.cast("uintptr_t", fetch(lib.buffer_map, buffer))))
        self.blocks[block.address] = block
        memory = (ctypes.c_char * size).from_address(block.address)
        weakref.finalize(memory, self.free, block).atexit = False
        return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()

    def empty(self, shape: Sequence[int], dtype: Any, order: Sequence[int] = ()) -> Tensor:
        """`order` lists the axes from the outermost in memory."""
        strides, count = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], count = count, count * shape[axis]
        if not count:
            return torch.empty(shape, dtype=dtype)
        storage = self.new_storage(count * dtype.itemsize)
        return torch.empty(0, dtype=dtype).set_(storage, 0, shape, strides)

    def zeros(self, shape: Sequence[int], dtype: Any) -> Tensor:
        tensor = self.empty(shape, dtype)
        place = self.place(tensor)
        with self.lock:
            lib.stream_fill(self.stream, place.buffer, 0, tensor.nbytes, 0)
            self.wait()
        return tensor

    def holds(self, tensor: Tensor) -> bool:
        return not tensor.numel() or tensor.untyped_storage().data_ptr() in self.blocks

    def place(self, tensor: Tensor) -> Binding:
        block = self.blocks.get(tensor.untyped_storage().data_ptr())
        if not block or not tensor.numel():
            assert not tensor.numel()
            return Binding(self.nothing, 0)
        return Binding(block.buffer, tensor.data_ptr() - block.address)

    @contextmanager
    def bytes_at(self, place: Binding, size: int) -> Iterator[Any]:
        """Gives them as a tensor of libaccel, and holds the stream meanwhile."""
        tensor = fetch(lib.tensor_create, *place, lib.U8, 1, [size], NULL)
        try:
            with self.lock:
                yield tensor
        finally:
            lib.tensor_destroy(tensor)

    def write(self, place: Binding, address: int, size: int) -> None:
        with self.bytes_at(place, size) as tensor:
            lib.tensor_write(self.stream, tensor, ffi.cast("void *", address), NULL)
            self.wait()

    def upload(self, tensor: Tensor) -> Tensor:
        """A contiguous tensor in HBM with these values; the tensor itself if it already is one."""
        tensor = tensor.resolve_neg().contiguous()
        if self.holds(tensor):
            return tensor
        copy = self.empty(tensor.shape, tensor.dtype)
        self.write(self.place(copy), tensor.data_ptr(), tensor.nbytes)
        return copy

    def download(self, tensor: Tensor) -> Tensor:
        """A copy in the host's memory of a dense tensor in HBM."""
        copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
        with self.bytes_at(self.place(tensor), copy.nbytes) as source:
            lib.tensor_read(self.stream, source, ffi.cast("void *", copy.data_ptr()), NULL)
        return copy

    def adopt(self, tensor: Tensor) -> None:
        """Moves a tensor's storage to HBM, for all tensors that share it, if that is safe."""
        storage = tensor.untyped_storage()
        with self.lock:
            if self.holds(tensor) or storage.is_shared() or storage in self.lent:
                return
            if not storage.resizable() and not is_loaded_from_file(storage.data_ptr()):
                self.lent.add(storage)
                return
            other = self.new_storage(storage.nbytes())
            block = self.blocks[other.data_ptr()]
            self.write(Binding(block.buffer, 0), storage.data_ptr(), storage.nbytes())
            # A file's mapping is kept, since an array that numpy() gave may point into it.
            block.former = None if storage.resizable() else other
            storage._swap_data_ptr_(other)


@cache
def device() -> Device:
    return Device()
