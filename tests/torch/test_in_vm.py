# SPDX-License-Identifier: MIT
"""Inference and training through the driver."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from support import BUILD
from training import start, train

SCRIPT = """
import ctypes, json, qnpu_torch, torch
from qnpu_torch.device import device
from training import start, train
model, batches = start("dlrm", 10)
compiled = torch.compile(model, backend="qnpu")
with torch.no_grad():
    first = compiled(*batches[0]).item()
optimizer = qnpu_torch.AdamW(model.parameters(), lr=1e-2)
losses = train(compiled, optimizer, batches[:5])

# The counters see only DMA, so protect the mappings of HBM to catch any access by the CPU.
protect = ctypes.CDLL(None).mprotect
protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
spans = [[int(n, 16) for n in line.split()[0].split("-")] for line in open("/proc/self/maps")]
spans = [(a, b) for a, b in spans if any(a <= address < b for address in list(device().blocks))]
assert spans and not any(protect(a, b - a, 0) for a, b in spans)
losses += train(compiled, optimizer, batches[5:])
assert not any(protect(a, b - a, 3) for a, b in spans)
print(json.dumps([first, losses, model.top[2].bias.item(), qnpu_torch.report().counters]))
"""


def test_a_model_infers_and_trains_in_the_vm():
    command = [
        BUILD / "bin/accel-vm",
        "--fail-on-report",
        BUILD / "bin/accel-python",
        "-Bc",
        SCRIPT,
    ]
    env = os.environ | {"ACCEL_BACKEND": "drm"}
    printed = subprocess.check_output(command, cwd=Path(__file__).parent, env=env, timeout=1500)
    first, losses, bias, counters = json.loads(printed)

    model, batches = start("dlrm", 10)
    expected = train(model, torch.optim.AdamW(model.parameters(), lr=1e-2), batches)
    assert [first, *losses] == pytest.approx([expected[0], *expected], abs=1e-3)
    assert bias == pytest.approx(model.top[2].bias.item(), abs=1e-3) and counters["mme_ops"] > 0
