# SPDX-License-Identifier: MIT
"""All of PyTorch's samples for each op that is claimed in bf16, i64 or bool."""

import opinfo
import pytest


@pytest.mark.parametrize("claim", opinfo.claims("bf16 i64 bool"), ids=" ".join)
def test_the_samples_pass(claim, monkeypatch):
    opinfo.check_claim(*claim, monkeypatch)
