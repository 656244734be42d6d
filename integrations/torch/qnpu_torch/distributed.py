# SPDX-License-Identifier: MIT
"""The backend "qnpu" of torch.distributed. Every collective is synchronous."""

import atexit
from collections.abc import Sequence
from datetime import timedelta
from types import FunctionType
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import _create_work_from_future

from .communicator import Communicator
from .device import device
from .graph import DTYPES, code_of
from .library import lib
from .status import UnsupportedError

BYTES = DTYPES[torch.uint8]
COMBINATIONS: dict[str, int] = {
    "SUM": lib.COMBINE_SUM,
    "PRODUCT": lib.COMBINE_PRODUCT,
    "MIN": lib.COMBINE_MIN,
    "MAX": lib.COMBINE_MAX,
    "AVG": lib.COMBINE_MEAN,
}


def done(result: Any = None) -> Any:
    future = torch.futures.Future()
    future.set_result(result)
    return _create_work_from_future(future)


def combination(options: Any, dtype: Any) -> int:
    op = options.reduceOp if options else dist.ReduceOp.SUM
    for name, number in COMBINATIONS.items():
        if op == getattr(dist.ReduceOp, name):
            # The sum of bools is a bool.
            return COMBINATIONS["MAX"] if dtype == torch.bool and name == "SUM" else number
    raise UnsupportedError(f"qnpu reduces by {', '.join(COMBINATIONS)}, and no other way")


def fill(parts: Sequence[Tensor], stacked: Tensor) -> None:
    for part, values in zip(parts, stacked, strict=True):
        part.data.copy_(values.view(part.shape))


class Group(dist.ProcessGroup):  # type: ignore[misc]
    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self.comm = Communicator(store, rank, size, timeout)
        self.label = ""
        # Peers then learn at once that this rank has gone.
        atexit.register(self.comm.close)

    def getBackendName(self) -> str:
        return "qnpu"

    def _set_group_name(self, name: str) -> None:
        self.label = name

    @property
    def group_name(self) -> str:
        return self.label

    def shutdown(self) -> None:
        self.comm.close()

    def exchange(self, collective: str, result: Tensor, source: Tensor, *args: Any) -> None:
        """Either may be in HBM or in the host's memory, and they may be the same tensor."""
        chip = device()
        sent = chip.upload(source.detach())
        is_in_place = result.is_contiguous() and chip.holds(result)
        if result is source or is_in_place:
            received = sent if result is source else result
        else:
            received = chip.empty(result.shape, result.dtype)
        self.comm.run(collective, chip.place(received), chip.place(sent), *args)
        if not is_in_place:
            result.data.copy_(chip.download(received))

    def allreduce(self, tensors: Sequence[Tensor], opts: Any = None) -> Any:
        for x in tensors:
            self.exchange(
                "all_reduce", x, x, x.numel(), code_of(x.dtype), combination(opts, x.dtype)
            )
        return done(tensors)

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Sequence[Tensor], opts: Any) -> Any:
        is_root = self.rank() == opts.rootRank
        self.allreduce(tensors if is_root else [x.detach().clone() for x in tensors], opts)
        return done(tensors)

    def broadcast(self, tensors: Sequence[Tensor], opts: Any = None) -> Any:
        for x in tensors:
            self.exchange("broadcast", x, x, x.nbytes, BYTES, opts.rootRank if opts else 0)
        return done(tensors)

    def check_parts(self, whole: Tensor, part: Tensor) -> None:
        if whole.dtype != part.dtype or whole.numel() != part.numel() * self.size():
            raise ValueError(
                f"{whole.numel()} of {whole.dtype} is not {part.numel()} of {part.dtype} for each"
                f" of {self.size()} ranks"
            )

    def all_gather_single(self, result: Tensor, x: Tensor, opts: Any = None) -> Any:
        self.check_parts(result, x)
        self.exchange("all_gather", result, x, x.nbytes, BYTES)
        return done(result)

    _allgather_base = all_gather_single

    def gathered(self, x: Tensor) -> Tensor:
        stacked: Tensor = x.new_empty((self.size(), *x.shape))
        self.all_gather_single(stacked, x)
        return stacked

    def allgather(self, results: Any, tensors: Sequence[Tensor], opts: Any = None) -> Any:
        for parts, x in zip(results, tensors, strict=True):
            fill(parts, self.gathered(x))
        return done(results)

    def gather(self, results: Any, tensors: Sequence[Tensor], opts: Any) -> Any:
        stacks = [self.gathered(x) for x in tensors]
        # Only the root has results.
        for parts, stacked in zip(results, stacks, strict=False):
            fill(parts, stacked)
        return done(results)

    def scatter(self, results: Sequence[Tensor], lists: Any, opts: Any) -> Any:
        for index, x in enumerate(results):
            stacked = x.new_empty((self.size(), *x.shape))
            if self.rank() == opts.rootRank:
                stacked.copy_(torch.stack(lists[index]).detach().view(stacked.shape))
            self.broadcast([stacked], opts)
            x.data.copy_(stacked[self.rank()])
        return done(results)

    def reduce_scatter_single(self, result: Tensor, x: Tensor, opts: Any = None) -> Any:
        self.check_parts(x, result)
        how = code_of(x.dtype), combination(opts, x.dtype)
        self.exchange("reduce_scatter", result, x, result.numel(), *how)
        return done(result)

    _reduce_scatter_base = reduce_scatter_single

    def reduce_scatter(self, results: Sequence[Tensor], lists: Any, opts: Any = None) -> Any:
        for result, parts in zip(results, lists, strict=True):
            self.reduce_scatter_single(result, torch.stack(parts), opts)
        return done(results)

    def all_to_all_single(self, result: Tensor, x: Tensor, *options: Any) -> Any:
        if any(len(set(sizes)) > 1 for sizes in options[:2]) or result.nbytes != x.nbytes:
            raise UnsupportedError("qnpu's all-to-all takes parts of one size")
        self.check_parts(x, x.flatten()[: x.numel() // self.size()])
        self.exchange("all_to_all", result, x, x.nbytes // self.size(), BYTES)
        return done(result)

    alltoall_base = all_to_all_single

    def alltoall(self, results: Sequence[Tensor], parts: Sequence[Tensor], opts: Any = None) -> Any:
        sent = torch.cat([part.detach().flatten() for part in parts])
        received = torch.empty_like(sent)
        self.all_to_all_single(received, sent, [x.numel() for x in (*results, *parts)])
        fill(results, received.view(self.size(), parts[0].numel()))
        return done(results)

    def send(self, tensors: Sequence[Tensor], to: int, tag: int) -> Any:
        for x in tensors:
            sent = device().upload(x.detach())
            self.comm.run("send", device().place(sent), x.nbytes, BYTES, to)
        return done(tensors)

    def recv(self, tensors: Sequence[Tensor], sender: int, tag: int) -> Any:
        for x in tensors:
            received = device().empty(x.shape, x.dtype)
            self.comm.run("receive", device().place(received), x.nbytes, BYTES, sender)
            x.data.copy_(device().download(received))
        return done(tensors)

    def barrier(self, opts: Any = None) -> Any:
        self.comm.run("barrier")
        return done()


# DDP calls these from within a compiled module, whose tracer must stay out.
for name, method in list(vars(Group).items()):
    if isinstance(method, FunctionType) and not name.startswith("__"):
        setattr(Group, name, torch.compiler.disable(method))
