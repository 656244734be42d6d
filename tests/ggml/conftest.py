# SPDX-License-Identifier: MIT
"""Fixtures that the tests of the ggml backend share."""

from functools import cache

import pytest


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Gives the file of a small model of a family, in a type."""
    from llama_command import CPU, run
    from small_gguf import write_model

    folder = tmp_path_factory.mktemp("models")

    @cache
    def make(family="llama", kind="F16"):
        path = folder / f"{family}-{kind}.gguf"
        if kind == "F16":
            return write_model(path, family)
        run("llama-quantize", make(family), path, kind, **CPU)
        return path

    return make
