# SPDX-License-Identifier: MIT
"""All of PyTorch's samples for each op that is claimed in f32 or f64."""

import opinfo
import pytest


@pytest.mark.parametrize("claim", opinfo.claims("f32 f64"), ids=" ".join)
def test_the_samples_pass(claim, monkeypatch):
    opinfo.check_claim(*claim, monkeypatch)
