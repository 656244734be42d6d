# SPDX-License-Identifier: MIT
"""Has an assertion in a helper show its values, as one in a test does."""

from pathlib import Path

import pytest

MODULES = {path.stem for path in Path(__file__).parent.glob("*/*.py")} - {"conftest"}
pytest.register_assert_rewrite(*MODULES)
