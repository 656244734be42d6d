# SPDX-License-Identifier: MIT
"""A graph that is compiled when it first runs, or only recorded during an estimate."""

import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from torch import Tensor

from .device import device
from .graph import Graph
from .library import NULL, fetch, launch, lib, text_of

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


class Program:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def recipe(self) -> Any:
        recipe = fetch(lib.graph_compile, self.graph.handle, device().handle, NULL)
        weakref.finalize(self, lib.recipe_destroy, recipe).atexit = False
        return recipe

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
            chip.with_room(lambda: launch(self.recipe, stream, places, symbols))
            try:
                chip.wait(stream)
            finally:
                if log := text_of(fetch(lib.stream_take_log, stream)):
                    print(log, end="", file=sys.stderr)
