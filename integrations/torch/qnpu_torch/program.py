# SPDX-License-Identifier: MIT
"""A graph that is compiled when it first runs, or only recorded during an estimate."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from torch import Tensor

from .device import device
from .graph import Graph
from .library import NULL, fetch, ffi, launch, lib, sized, text_of

# While an estimate is made: what would have been launched, as timing.py takes it.
recording: list[dict[str, Any]] | None = None


@contextmanager
def record_launches() -> Iterator[list[dict[str, Any]]]:
    global recording
    recording = []
    try:
        yield recording
    finally:
        recording = None


def owned(recipe: Any) -> Any:
    return ffi.gc(recipe, lib.recipe_destroy)


class Program:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def recipe(self) -> Any:
        return owned(fetch(lib.graph_compile, self.graph.handle, device().handle, NULL))

    def tensor_shape(self, tensor: int, symbols: list[int]) -> list[int]:
        """That of an input or an output, with each size from data at its bound."""
        if recording is not None:
            info = sized("shard_info")
            lib.graph_get_shard(self.graph.handle, tensor, symbols, info)
            return list(info.count[0 : info.rank])
        info = sized("tensor_info")
        lib.recipe_get_tensor(self.recipe, tensor, symbols, info)
        return list(info.shape[0 : info.rank])

    def note(self, sizes: Sequence[int], symbols: Sequence[int] = ()) -> None:
        """`sizes` has the bytes of each tensor."""
        assert recording is not None
        recording.append({"graph": self.graph.text(), "sizes": sizes, "symbols": symbols})

    def run(
        self, tensors: Sequence[Tensor], symbols: Sequence[int] = (), stream: Any = None
    ) -> None:
        """The tensors are dense, and in HBM."""
        chip = device()
        stream = stream or chip.stream
        places = [chip.place(tensor) for tensor in tensors]
        with chip.lock:
            launch(self.recipe, stream, places, symbols)
            try:
                chip.wait(stream)
            finally:
                if log := text_of(fetch(lib.stream_take_log, stream)):
                    print(log, end="", file=sys.stderr)


@ffi.callback("enum accel_status(void *, struct accel_recipe **)")  # type: ignore
def hand_over(compiled: Any, recipe: Any) -> Any:
    recipe[0] = lib.recipe_retain(compiled)
    return lib.OK


class CachedProgram(Program):
    """Its graph is built only if the device's cache has no recipe under the key."""

    def __init__(self, key: bytes, build: Callable[[], Graph]) -> None:
        self.key, self.build = key, build

    @cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        return self.build()

    @cached_property
    def recipe(self) -> Any:
        place = device().handle, self.key, len(self.key)
        if found := fetch(lib.cache_get, *place, NULL, NULL):
            return owned(found)
        compiled = super().recipe
        return owned(fetch(lib.cache_get, *place, hand_over, compiled))


class Family:
    """Programs that differ by a key, such as their sizes. There may be any number of them."""

    numbers = itertools.count()

    def __init__(self) -> None:
        self.number = next(self.numbers)

    def member(self, key: Any, build: Callable[[], Graph]) -> Program:
        """Keys are told apart by their repr()."""
        return CachedProgram(f"qnpu_torch {self.number} {key!r}".encode(), build)
