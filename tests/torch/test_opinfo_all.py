# SPDX-License-Identifier: MIT
"""All of PyTorch's samples for each op and type that is claimed."""

import opinfo
import pytest


@pytest.mark.parametrize("claim", opinfo.claims("f32 f64 i64 bool bf16"), ids=" ".join)
def test_the_samples_pass(claim, monkeypatch):
    opinfo.check_claim(*claim, monkeypatch)
