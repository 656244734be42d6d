# SPDX-License-Identifier: MIT
"""Splits a joint graph into a forward and a backward one."""

import sys
from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch._functorch import config
from torch._functorch.compile_utils import rand_ops
from torch.fx import GraphModule, Node
from torch.fx.traceback import MEMORY_BUDGET_ANNOTATION_KEY
from torch.utils.checkpoint import CheckpointPolicy

from .plan import is_view, viewed
from .segment import COPY_INTO

# With a memory budget of zero, PyTorch recomputes even the values that must be saved.
LEAST_BUDGET = sys.float_info.min


def is_random(node: Node) -> bool:
    """Attention has the tag too, but draws nothing unless it has dropout."""
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    names = [argument.name for argument in node.target._schema.arguments]
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    return "dropout_p" not in names or given.get("dropout_p", 0) != 0


def raise_zero_budget(node: Node) -> None:
    custom = node.meta.get("custom") or {}
    for notes, key in (node.meta, "memory_budget"), (custom, MEMORY_BUDGET_ANNOTATION_KEY):
        if notes.get(key) == 0:
            notes[key] = LEAST_BUDGET


def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """The backward graph must not redraw random numbers or read overwritten inputs."""
    written = {
        node.args[0] for node in joint.graph.find_nodes(op="call_function", target=COPY_INTO)
    }
    settings = {}
    for node in joint.graph.nodes:
        is_computed = (
            node.op == "call_function" and node.target is not COPY_INTO and not is_view(node)
        )
        if is_computed and (is_random(node) or written & set(map(viewed, node.all_input_nodes))):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
            settings["activation_memory_budget"] = config.activation_memory_budget or LEAST_BUDGET
        # PyTorch would merge two equal calls of a random op that is not in its list.
        if is_random(node) and node.target.overloadpacket not in rand_ops:
            settings["cse"] = False
    if settings:
        for node in joint.graph.nodes:
            raise_zero_budget(node)
    with config.patch(settings):
        return min_cut_rematerialization_partition(joint, *args, **kwargs)
