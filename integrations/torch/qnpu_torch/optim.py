# SPDX-License-Identifier: MIT
"""PyTorch's SGD and AdamW, with a step that is one job on the device for each group."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .device import device
from .distributed import Group
from .graph import F32, for_arithmetic
from .lowering import memory_order
from .program import Family
from .update import (
    Kind,
    Rule,
    adamw_rule,
    build_update,
    check_update,
    number_type,
    sgd_rule,
    shares,
)

Options = dict[str, Any]


class Compiled(torch.optim.Optimizer):  # type: ignore[misc]
    """`update` says what the ranks of `group` do together: see docs/pytorch.md."""

    def __init__(self, *args: Any, update: str = "local", group: Any = None, **kwargs: Any) -> None:
        check_update(update)
        super().__init__(*args, **kwargs)
        self.update = update
        # With fused=True, PyTorch's own would do the work of a GradScaler.
        self._step_supports_amp_scaling = False
        self.group = None if update == "local" else group or dist.group.WORLD
        if update != "local" and not isinstance(self.group, Group):
            raise ValueError(f'update={update!r} needs init_process_group("qnpu") first')
        self.programs = Family()
        self.numbers: dict[int, tuple[Any, Tensor]] = {}
        # The order of axes in which each has its state.
        self.stepped: dict[Tensor, tuple[int, ...]] = {}

    def __getstate__(self) -> dict[str, Any]:
        own: Options = {"update": self.update, "group": self.group, "numbers": {}}
        return {**super().__getstate__(), **own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """load_state_dict() calls this too."""
        super().__setstate__(state)
        self.stepped = {}
        self.programs = getattr(self, "programs", None) or Family()

    def load_state_dict(self, state_dict: Any) -> None:
        """PyTorch would round the state to the type of its parameter."""
        super().load_state_dict(state_dict)
        for options, numbered in zip(self.param_groups, state_dict["param_groups"], strict=True):
            for p, number in zip(options["params"], numbered["params"], strict=True):
                for name, value in state_dict["state"].get(number, {}).items():
                    self.state[p][name] = value.clone() if isinstance(value, Tensor) else value

    def rule(self, options: Options) -> tuple[Callable[..., Rule], tuple[bool, ...]]:
        raise NotImplementedError

    def values(self, options: Options) -> list[float]:
        """In the order of the rule's numbers."""
        raise NotImplementedError

    def owned(self, parameters: Sequence[Tensor]) -> list[range]:
        counts = [p.numel() for p in parameters]
        if self.update != "sharded":
            return [range(count) for count in counts]
        assert self.group
        return shares(counts, self.group.rank(), self.group.size())

    def trained(self, options: Options) -> list[Tensor]:
        """Ranks must agree on these, so among ranks a missing gradient counts as zeros."""
        alone = self.update == "local"
        return [p for p in options["params"] if (p.grad is not None if alone else p.requires_grad)]

    def placed_numbers(self, index: int, options: Options, dtype: Any) -> Tensor:
        values = [float(value) for value in self.values(options)]
        if self.numbers.get(index, [None])[0] != (values, dtype):
            self.numbers[index] = (
                (values, dtype),
                device().upload(torch.tensor(values, dtype=dtype)),
            )
        return self.numbers[index][1]

    def placed_state(self, p: Tensor, name: str, own: range) -> Tensor:
        """Until the parameter's first step its state is missing, or as it was loaded."""
        chip, state = device(), self.state[p]
        given = state.get(name)
        if self.stepped.get(p) == memory_order(p) and given is not None and chip.holds(given):
            return given
        if name == "step":
            # PyTorch's SGD keeps no count; its first step is the one with no buffer.
            started = state.get("momentum_buffer") is not None
            count = float(started if given is None else given)
            value = chip.upload(torch.tensor(count, dtype=F32))
        else:
            if given is None:
                value = chip.zeros([len(own)], for_arithmetic(p.dtype))
            else:
                value = given.to(for_arithmetic(p.dtype)).permute(memory_order(p)).flatten()
                value = chip.upload(value[own.start : own.stop].clone())
            if self.update != "sharded":
                value = value.as_strided(p.shape, p.stride())
        state[name] = value
        return value

    def tensors_of(self, p: Tensor, rule: Rule, own: range) -> list[Tensor]:
        chip, order = device(), memory_order(p)
        chip.adopt(p)
        if not p.permute(order).is_contiguous():
            raise ValueError("a parameter has gaps between its elements")
        if self.update == "sharded" and self.stepped.get(p, order) != order:
            raise ValueError("a parameter's layout has changed, but its state is sharded")
        if p.grad is not None and p.grad.layout != torch.strided:
            raise ValueError("a gradient is sparse; use sparse=False, or torch.optim")
        grad = (
            chip.zeros(p.shape, Kind.of(p).grad_dtype) if p.grad is None else p.grad.permute(order)
        )
        states = [self.placed_state(p, name, own) for name in rule.states]
        return [chip.upload(p.permute(order)), chip.upload(grad), *states]

    def step_group(self, index: int, options: Options) -> None:
        parameters = self.trained(options)
        if not parameters:
            return
        make_rule, switches = self.rule(options)
        rule, owned = make_rule(*switches), self.owned(parameters)
        kinds = tuple(map(Kind.of, parameters))
        comm = self.group.comm if self.group else None
        program = self.programs.member(
            (switches, kinds),
            lambda: build_update(rule, kinds, self.update, comm and comm.mesh, owned),
        )
        numbers = self.placed_numbers(index, options, number_type(kinds))
        placed = [self.tensors_of(p, rule, own) for p, own in zip(parameters, owned, strict=True)]
        if comm:
            comm.check_open()
        program.run([numbers, *itertools.chain(*placed)], stream=comm.stream if comm else None)
        for p, (copy, *_) in zip(parameters, placed, strict=True):
            if not device().holds(p):
                p.permute(memory_order(p)).copy_(device().download(copy))
        self.stepped |= {p: memory_order(p) for p in parameters}
        torch.autograd.graph.increment_version(parameters)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for index, options in enumerate(self.param_groups):
                torch.compiler.disable(self.step_group)(index, options)
        return loss

    def whole_state(self, p: Tensor, share: Tensor, own: range) -> Tensor:
        whole = share.new_zeros(p.numel())
        whole[own.start : own.stop] = share
        dist.all_reduce(whole, group=self.group)
        return whole.as_strided(p.shape, p.stride())

    def state_dict(self) -> Any:
        """As PyTorch's own. With a sharded update, every rank must call this."""
        packed = super().state_dict()
        for options, numbered in zip(self.param_groups, packed["param_groups"], strict=True):
            numbers = dict(zip(options["params"], numbered["params"], strict=True))
            parameters = self.trained(options) if self.update == "sharded" else []
            for p, own in zip(parameters, self.owned(parameters), strict=True):
                if p in self.stepped and self.state[p]:
                    packed["state"][numbers[p]] = {
                        name: value if name == "step" else self.whole_state(p, value, own)
                        for name, value in self.state[p].items()
                    }
        return packed


class SGD(Compiled, torch.optim.SGD):  # type: ignore[misc]
    def rule(self, options: Options) -> tuple[Callable[..., Rule], tuple[bool, ...]]:
        return sgd_rule, (options["momentum"] != 0, options["nesterov"], options["maximize"])

    def values(self, options: Options) -> list[float]:
        return [
            options["lr"],
            options["weight_decay"],
            options["momentum"],
            1 - options["dampening"],
        ]


class AdamW(Compiled, torch.optim.AdamW):  # type: ignore[misc]
    def rule(self, options: Options) -> tuple[Callable[..., Rule], tuple[bool, ...]]:
        return adamw_rule, (options["amsgrad"], options["maximize"])

    def values(self, options: Options) -> list[float]:
        lr, betas = options["lr"], options["betas"]
        return [lr, 1 - lr * options["weight_decay"], 1 - betas[0], 1 - betas[1], options["eps"]]
