# SPDX-License-Identifier: MIT
"""Fixtures that the tests of saving a VM share."""

import shutil

import pytest


@pytest.fixture(autouse=True)
def no_snapshots_left(tmp_path):
    """pytest keeps its folders, and a snapshot is large."""
    yield
    shutil.rmtree(tmp_path)
