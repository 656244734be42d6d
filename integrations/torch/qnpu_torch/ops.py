# SPDX-License-Identifier: MIT
"""libaccel's table of ops. docs/ops.md describes each one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from .library import lib, sized, text_of


@dataclass(frozen=True)
class Op:
    # How many results it has, or lib.OP_ANY_RESULTS.
    results: int
    # The enum accel_attr_kind of each attribute.
    kinds: Mapping[str, int]


@cache
def op_table() -> Mapping[str, Op]:
    table, op, attr = {}, sized("op_info"), sized("attr_info")
    for index in range(lib.op_count()):
        lib.op_get(index, op)
        kinds = {}
        for place in range(op.attr_count):
            lib.op_get_attr(index, place, attr)
            kinds[text_of(attr.name)] = attr.kind
        table[text_of(op.name)] = Op(op.results, kinds)
    return table
