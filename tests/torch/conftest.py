# SPDX-License-Identifier: MIT
"""Each test is strict, seeded, and starts with nothing compiled."""

import pytest
import torch


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setenv("ACCEL_STRICT", "1")
    monkeypatch.setenv("ACCEL_CACHE_SIZE", "0")
    torch.compiler.reset()
    torch.manual_seed(0)
