# SPDX-License-Identifier: MIT
"""All of test-backend-ops that the device supports."""

import pytest
from backend_ops import passed

FLASH = ["-o", "FLASH_ATTN_EXT", "-p"]


def test_every_op_but_attention():
    # A pattern with a parenthesis would be mistaken for the name of one case.
    assert passed("-o", "[^F].*,F[^L].*,FL[^A].*") >= 3000


@pytest.mark.parametrize("heads", [r"hsk=\d\d,", r"hsk=\d{3,},"], ids=["small", "large"])
def test_attention(heads):
    assert passed(*FLASH, heads) >= 500
