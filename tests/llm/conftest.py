# SPDX-License-Identifier: MIT
"""Fixtures that the tests of accel-llm share."""

import pytest


@pytest.fixture
def model(tmp_path):
    """The folder of a small Llama."""
    from small_models import LLAMA, write_model

    write_model(tmp_path / "model", LLAMA)
    return tmp_path / "model"
