# SPDX-License-Identifier: MIT
"""Runs the cluster guide, which takes minutes."""

from guide import follow


def test_it_can_be_followed(tmp_path):
    follow("cluster.md", tmp_path)
