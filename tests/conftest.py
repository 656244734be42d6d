# SPDX-License-Identifier: MIT
"""Makes assertions in the helper modules show their values, as those in tests do."""

from pathlib import Path

import pytest

MODULES = {path.stem for path in Path(__file__).parent.glob("*/*.py")} - {"conftest"}
pytest.register_assert_rewrite(*MODULES)
