# SPDX-License-Identifier: MIT
"""torchrun, with a simulated chip in each process."""

import json
import subprocess
import sys

import pytest
import ranks
import torch
from support import free_port
from training import start, train


def test_four_ranks_follow_one_with_ddp_and_with_each_update():
    options = ["--nproc-per-node=4", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, ranks.__file__]
    curves = json.loads(subprocess.check_output(command, timeout=900))

    model, batches = start("dlrm", ranks.STEPS, ranks.BATCH)
    expected = train(model, torch.optim.AdamW(model.parameters(), lr=1e-2), batches)
    for way in "ddp", "replicated", "sharded":
        assert curves[way]["losses"] == pytest.approx(expected, abs=1e-4)
    assert curves["sharded"]["held"] == -(-curves["replicated"]["held"] // 4)
