# SPDX-License-Identifier: MIT
"""Splits a joint graph into a forward and a backward one, with PyTorch's own partitioner.

The backward graph must not redraw random numbers or read inputs that have been overwritten.
"""

import operator
import sys
from typing import Any
from unittest.mock import patch

from torch._functorch import config, partitioners
from torch._functorch.compile_utils import rand_ops
from torch._functorch.partitioners import choose_saved_values_set
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from .plan import is_view, viewed
from .segment import COPY_INTO
from .translate import is_random


def results_of(node: Node) -> list[Node]:
    """The getitem nodes of a multi-output op, or the node itself if there are none."""
    return [user for user in node.users if user.target is operator.getitem] or [node]


def choose_saved(graph: Any, info: Any, memory_budget: float) -> list[Node]:
    """With a budget of exactly zero, PyTorch would recompute even what must be saved."""
    saved = choose_saved_values_set(graph, info, memory_budget or sys.float_info.min)
    return list(dict.fromkeys(result for node in saved for result in results_of(node)))


def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    written = {
        node.args[0] for node in joint.graph.find_nodes(op="call_function", target=COPY_INTO)
    }
    merges = config.cse
    for node in joint.graph.nodes:
        is_computed = (
            node.op == "call_function" and node.target is not COPY_INTO and not is_view(node)
        )
        if is_computed and (is_random(node) or written & set(map(viewed, node.all_input_nodes))):
            for each in node, *results_of(node):
                each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        # PyTorch would merge two equal calls of a random op that is not in its list.
        if is_random(node) and node.target.overloadpacket not in rand_ops:
            merges = False
    # Random ops are never recomputed here, so turn off PyTorch's check for recomputed ones. It
    # would count attention as random even without dropout.
    changes = patch.multiple(
        partitioners, choose_saved_values_set=choose_saved, has_recomputable_rng_ops=lambda _: False
    )
    with config.patch(cse=merges), changes:
        return partitioners.min_cut_rematerialization_partition(joint, *args, **kwargs)
