# SPDX-License-Identifier: MIT
"""Training against PyTorch on the CPU."""

import copy
import io

import pytest
import qnpu_torch
import torch
from qnpu_torch.device import device
from torch import nn
from training import start, train

SETTINGS = {
    "bert": ("AdamW", {"lr": 2e-3}),
    "resnet": ("SGD", {"lr": 0.005, "momentum": 0.9}),
    "dlrm": ("AdamW", {"lr": 1e-2}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_twenty_steps_follow_the_cpu_and_only_inputs_and_the_loss_cross(name):
    kind, options = SETTINGS[name]
    theirs, batches = start(name, 20)
    ours = copy.deepcopy(theirs)
    expected = train(theirs, getattr(torch.optim, kind)(theirs.parameters(), **options), batches)
    assert min(expected[-5:]) < 0.8 * expected[0]

    compiled = torch.compile(ours, backend="qnpu")
    optimizer = getattr(qnpu_torch, kind)(ours.parameters(), **options)
    losses = train(compiled, optimizer, batches[:10])
    before = qnpu_torch.report().counters
    losses += train(compiled, optimizer, batches[10:])
    after = qnpu_torch.report().counters
    assert losses == pytest.approx(expected, abs=1e-3)

    assert all(device().holds(p) and device().holds(p.grad) for p in ours.parameters())
    grew = {counter: after[counter] - before[counter] for counter in after}
    # The backward graph takes the inputs again, and the loss's own gradient.
    assert 0 < grew["host_read_bytes"] <= 10 * (2 * sum(x.nbytes for x in batches[0]) + 4)
    assert grew["host_write_bytes"] == 10 * 4 and grew["mme_ops"] > 0
    saved = io.BytesIO()
    torch.save(ours.state_dict(), saved)
    loaded = torch.load(io.BytesIO(saved.getvalue()))
    for key, value in theirs.state_dict().items():
        # The loss does not depend on key.bias, so Adam amplifies its gradient's rounding error.
        if not key.endswith("key.bias"):
            torch.testing.assert_close(loaded[key], value, atol=5e-3, rtol=1e-2)


def test_bf16_autocast_follows_the_cpus():
    theirs, batches = start("bert", 10)
    ours = copy.deepcopy(theirs)
    curves = [
        train(torch.autocast("cpu")(model.__call__), make(model.parameters(), lr=2e-3), batches)
        for model, make in (
            (theirs, torch.optim.AdamW),
            (torch.compile(ours, backend="qnpu"), qnpu_torch.AdamW),
        )
    ]
    assert curves[1] == pytest.approx(curves[0], rel=0.01)


def test_fp8_learns_nearly_as_f32_does():
    theirs, batches = start("dlrm", 30, 64)
    ours = qnpu_torch.convert_to_fp8(copy.deepcopy(theirs))
    expected = train(theirs, torch.optim.AdamW(theirs.parameters(), lr=1e-2), batches)
    before = qnpu_torch.report().device_ops.get("aten._scaled_mm.default", 0)
    compiled = torch.compile(ours, backend="qnpu")
    losses = train(compiled, qnpu_torch.AdamW(ours.parameters(), lr=1e-2), batches)
    assert losses == pytest.approx(expected, abs=0.1) and losses[-1] < losses[0] / 2
    assert losses != pytest.approx(expected, abs=1e-3)
    # Three for each of four layers, but the first has no gradient to pass on.
    assert qnpu_torch.report().device_ops["aten._scaled_mm.default"] - before == 30 * 11


def test_pytorchs_own_optimizer_and_accumulated_gradients_work():
    theirs, batches = start("dlrm", 6)
    ours = copy.deepcopy(theirs)
    for model, run in (theirs, theirs), (ours, torch.compile(ours, backend="qnpu")):
        optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-3)
        for index, batch in enumerate(batches):
            run(*batch).backward()
            if index % 2:
                nn.utils.clip_grad_norm_(model.parameters(), 0.1)
                optimizer.step()
                optimizer.zero_grad(set_to_none=False)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-4)


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True}),
    ("AdamW", {}),
    ("AdamW", {"amsgrad": True, "maximize": True, "betas": (0.0, 0.9), "weight_decay": 0.5}),
]


def make_parameters():
    torch.manual_seed(0)
    shapes = [(), (0, 3), (70, 130), (5,)]
    channels_last = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    return [nn.Parameter(x) for x in (*map(torch.randn, shapes), channels_last)]


@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
def test_a_step_is_pytorchs_and_checkpoints_pass_both_ways(kind, options):
    def run(modules):
        parameters, state = make_parameters(), None
        for module in modules:
            groups = [{"params": parameters[:3]}, {"params": parameters[3:], "lr": 0.3}]
            optimizer = getattr(module, kind)(groups, lr=0.1, **options)
            if state:
                optimizer.load_state_dict(copy.deepcopy(state))
            for step in range(3):
                for index, p in enumerate(parameters):
                    p.grad = None if index == step else torch.randn(p.shape)
                optimizer.step()
                optimizer.param_groups[0]["lr"] *= 0.9
            state = optimizer.state_dict()
        return parameters

    expected = run([torch.optim] * 3)
    for modules in [qnpu_torch, torch.optim, qnpu_torch], [torch.optim, qnpu_torch, qnpu_torch]:
        torch.testing.assert_close(run(modules), expected, atol=1e-5, rtol=1e-5)


def test_a_gradient_may_have_another_type_than_its_parameter():
    p = nn.Parameter(torch.zeros(4, dtype=torch.bfloat16))
    p.grad_dtype, optimizer = None, qnpu_torch.SGD([p], lr=1)
    for dtype in torch.float32, torch.bfloat16:
        p.grad = torch.tensor([1, 2, 3, 4], dtype=dtype)
        optimizer.step()
    assert p.tolist() == [-2, -4, -6, -8]


def test_a_wrong_update_is_refused():
    with pytest.raises(ValueError, match="local, replicated, sharded"):
        qnpu_torch.SGD(make_parameters(), update="zero")
    with pytest.raises(ValueError, match="init_process_group"):
        qnpu_torch.SGD(make_parameters(), update="sharded")


def test_state_follows_a_new_layout_and_a_scaler_and_stays_in_f32():
    results = []
    for module in torch.optim, qnpu_torch:
        torch.manual_seed(0)
        model, scaler = nn.Conv2d(3, 4, 2), torch.amp.GradScaler("cpu")
        optimizer = module.SGD(model.parameters(), 0.1, 0.9, fused=module is qnpu_torch)
        for layout in torch.contiguous_format, torch.channels_last, torch.channels_last:
            model.to(memory_format=layout).zero_grad()
            scaler.scale(model(torch.randn(1, 3, 4, 4)).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        results.append(model.weight)
    torch.testing.assert_close(*results)

    p = nn.Parameter(torch.ones(9, dtype=torch.bfloat16))
    p.grad = torch.randn_like(p)
    first, second = qnpu_torch.AdamW([p]), qnpu_torch.AdamW([p])
    first.step()
    second.load_state_dict(first.state_dict())
    torch.testing.assert_close(second.state[p], first.state[p], atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize(("kind", "options"), [OPTIMIZERS[1], OPTIMIZERS[3]])
def test_a_step_does_not_depend_on_the_default_type(kind, options, dtype):
    def run(module, default, own):
        p = nn.Parameter(torch.arange(8, dtype=own))
        torch.set_default_dtype(default)
        try:
            optimizer = getattr(module, kind)([p], lr=0.01, **options)
            for step in range(300):
                p.grad = (p.detach() + step).cos()
                optimizer.step()
        finally:
            torch.set_default_dtype(torch.float32)
        return p

    for own, tolerance in (torch.float32, 1e-5), (torch.float64, 1e-12):
        ours, theirs = run(qnpu_torch, dtype, own), run(torch.optim, torch.float32, own)
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=tolerance)
