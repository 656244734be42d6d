# SPDX-License-Identifier: MIT
"""PyTorch on the qnpu accelerator. `torch.compile(model, backend="qnpu")` needs no import.

PyTorch imports this as it starts, so the modules behind these names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimate import Estimate, estimate_step
    from .fp8 import convert_to_fp8, fp8_linear
    from .kernels import Launch, kernel_op
    from .library import AccelError
    from .optim import SGD, AdamW
    from .status import CpuFallbackWarning, Report, UnsupportedError, report

__all__ = [
    "SGD",
    "AccelError",
    "AdamW",
    "CpuFallbackWarning",
    "Estimate",
    "Launch",
    "Report",
    "UnsupportedError",
    "convert_to_fp8",
    "estimate_step",
    "fp8_linear",
    "kernel_op",
    "report",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in "library", "status", "optim", "fp8", "kernels", "estimate":
            if found := getattr(import_module(f".{module}", __name__), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _create_group(*args: Any) -> Any:
    return import_module(".distributed", __name__).Group(*args)


def register() -> None:
    """Makes "qnpu" a backend of torch.distributed."""
    import torch.distributed as dist

    if dist.is_available():
        dist.Backend.register_backend("qnpu", _create_group, devices=["cpu"])
