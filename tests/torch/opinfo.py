# SPDX-License-Identifier: MIT
"""Runs PyTorch's own samples of an op through the backend, against the CPU."""

import warnings
from pathlib import Path

import qnpu_torch
import torch
from qnpu_torch.backend import compile_graph
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

OPS = {op.full_name: op for op in op_db}
TYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "bf16": torch.bfloat16,
    "i64": torch.int64,
    "bool": torch.bool,
}
BATCH = 32
TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-9, torch.bfloat16: 2e-2}


def claims(kinds):
    lines = Path(__file__).with_name("claimed_ops.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    return [
        (name, kind) for name, *own in rows for kind in own if kind.rstrip("*") in kinds.split()
    ]


def widened(tree):
    return tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, tree)


def assert_close(got, eager, function, tensors):
    """A result may also be nearer to the exact value than the CPU's own is."""
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in eager]
    for index, (ours, theirs) in enumerate(zip(got, eager, strict=True)):
        tolerance = TOLERANCES.get(ours.dtype, 0)
        finite = theirs.detach()[theirs.isfinite()]
        scale = float(finite.abs().max()) if tolerance and finite.numel() else 0
        options = {"rtol": tolerance, "atol": tolerance * (1 + scale) / 10, "equal_nan": True}
        try:
            torch.testing.assert_close(ours, theirs, **options)
        except AssertionError:
            truth = function(*widened(tensors))[index].to(ours.dtype)
            torch.testing.assert_close(ours, truth, **options)


def with_gradients(function):
    def run(*tensors):
        results = [x for x in function(*tensors) if x.requires_grad]
        inputs = [x for x in tensors if x.requires_grad]
        if not results or not inputs:
            return []
        slopes = [torch.arange(x.numel()).sin().view(x.shape).to(x.dtype) for x in results]
        return torch.autograd.grad(results, inputs, slopes, materialize_grads=True)

    return run


def check_samples(op, samples, gradients):
    """All in one graph, since compiling is what takes the time."""
    leaves, structure = tree_flatten([(s.input, s.args, s.kwargs) for s in samples])
    places = [index for index, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*given):
        filled = dict(zip(places, given, strict=True))
        calls = tree_unflatten([filled.get(i, leaf) for i, leaf in enumerate(leaves)], structure)
        results = [op(first, *args, **kwargs) for first, args, kwargs in calls]
        return [x for x in tree_leaves(results) if isinstance(x, torch.Tensor)]

    def copies():
        """Some ops write to an operand."""
        return [
            x.detach().clone().requires_grad_(x.requires_grad) if x.is_contiguous() else x
            for x in (leaves[index] for index in places)
        ]

    # As the graph that torch.compile would pass, which is far slower to get from it.
    graph = torch.fx.Graph()
    graph.output(graph.call_function(function, tuple(graph.placeholder(f"x{i}") for i in places)))
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    examples = [mode.from_tensor(x) for x in copies()]
    with tracing(TracingContext(mode)):
        compiled = compile_graph(torch.fx.GraphModule({}, graph), examples)
    reference = function
    if gradients:
        compiled, reference = with_gradients(compiled), with_gradients(function)
    assert_close(compiled(*copies()), reference(*copies()), reference, copies())


def check_op(name, kind, most=None):
    """Returns the ops that some sample left to the CPU."""
    op, gradients = OPS[name], kind == "grad"
    torch.manual_seed(0)
    samples = op.sample_inputs("cpu", TYPES.get(kind, torch.float32), gradients)
    # The device's random numbers are not the CPU's.
    samples = [sample for sample in samples if not sample.kwargs.get("dropout_p")]
    for sample in samples if "fractional_max_pool" in name else ():
        x, axes = sample.input, int(name[-2])
        planes = x.shape[:2] if x.dim() == axes + 2 else (1, len(x))
        sample.kwargs.setdefault("_random_samples", torch.rand(*planes, axes, dtype=x.dtype))
    # Only a stable sort has one right answer for ties.
    for sample in samples if name in ("sort", "argsort") else ():
        sample.kwargs.update(zip(("dim", "descending"), sample.args, strict=False), stable=True)
        sample.args = ()
    samples = samples[:: -(-len(samples) // most)] if most else samples
    before = qnpu_torch.report().cpu_ops
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for start in range(0, len(samples), BATCH):
            check_samples(op, samples[start : start + BATCH], gradients)
    return {op for op, count in qnpu_torch.report().cpu_ops.items() if count != before.get(op)}


def check_claim(name, kind, monkeypatch, most=None):
    monkeypatch.delenv("ACCEL_STRICT")
    before = qnpu_torch.report().counters["jobs"]
    on_cpu = check_op(name, kind.rstrip("*"), most)
    assert kind.endswith("*") or not on_cpu
    assert most or not on_cpu or qnpu_torch.report().counters["jobs"] > before
