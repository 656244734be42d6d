# SPDX-License-Identifier: MIT
"""For torchrun: checks each collective, trains in each way, and has rank 0 print the curves."""

import copy
import json

import qnpu_torch
import torch
import torch.distributed as dist
from torch.testing import assert_close
from training import start, train

STEPS, BATCH = 12, 32


def check_collectives(rank, size):
    def of(member):
        return torch.arange(2.0 * size) + 100 * member

    everyone = torch.stack([of(member) for member in range(size)])
    x = of(rank)
    dist.all_reduce(x, dist.ReduceOp.MAX)
    assert_close(x, of(size - 1))
    x = of(rank).double()
    dist.broadcast(x, 1)
    assert_close(x, of(1).double())
    dist.reduce_scatter_single(x := torch.empty(2), of(rank))
    assert_close(x, everyone.sum(0).view(size, 2)[rank])
    dist.all_to_all_single(x := torch.empty(2 * size), of(rank))
    assert_close(x, everyone.view(size, size, 2)[:, rank].flatten())
    dist.reduce(x := of(rank), 1)
    assert_close(x, everyone.sum(0) if rank == 1 else of(rank))
    parts = list(torch.zeros_like(everyone))
    dist.gather(of(rank), parts if rank == 1 else None, 1)
    assert_close(torch.stack(parts), everyone * (rank == 1))
    dist.scatter(x, list(everyone + 1) if rank == 1 else None, 1)
    assert_close(x, of(rank) + 1)
    dist.all_to_all(parts, list(everyone * rank))
    assert_close(parts, [of(rank) * member for member in range(size)])
    dist.all_gather_object(names := [None] * size, f"rank {rank}")
    assert names == [f"rank {member}" for member in range(size)]
    if rank % 2:
        dist.recv(x, rank - 1)
        assert_close(x, of(rank - 1))
    else:
        dist.send(of(rank), rank + 1)
    dist.barrier()


def curve(way, rank, size):
    model, batches = start("dlrm", STEPS, BATCH)
    batches = [[x.chunk(size)[rank] for x in batch] for batch in batches]
    update = "local" if way == "ddp" else way
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if way == "ddp" else model
    compiled = torch.compile(wrapped, backend="qnpu")
    optimizer = qnpu_torch.AdamW(model.parameters(), lr=1e-2, update=update)
    losses = train(compiled, optimizer, batches[: STEPS // 2])
    held = sum(state["exp_avg"].numel() for state in optimizer.state.values())

    # A checkpoint is whole, however it was made.
    checkpoint = copy.deepcopy(optimizer.state_dict())
    shapes = [checkpoint["state"][i]["exp_avg"].shape for i in range(len(optimizer.state))]
    assert shapes == [p.shape for p in model.parameters()]
    optimizer = qnpu_torch.AdamW(model.parameters(), update=update)
    optimizer.load_state_dict(checkpoint)
    losses = torch.tensor(losses + train(compiled, optimizer, batches[STEPS // 2 :]))
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    return {"losses": losses.tolist(), "held": held}


if __name__ == "__main__":
    dist.init_process_group("qnpu")
    place = dist.get_rank(), dist.get_world_size()
    check_collectives(*place)
    curves = {way: curve(way, *place) for way in ("ddp", "replicated", "sharded")}
    if dist.get_rank() == 0:
        print(json.dumps(curves))
    dist.destroy_process_group()
