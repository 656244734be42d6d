# SPDX-License-Identifier: MIT
"""libaccel, through cffi and the declarations that the build takes from its headers.

This needs no PyTorch.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

ffi: Any = import_module("._abi", __package__).ffi
NULL = ffi.NULL


class AccelError(RuntimeError):
    """libaccel refused a call, or a job failed."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


@cache
def load() -> Any:
    path = os.environ.get("ACCEL_LIBRARY") or "libaccel.so.0"
    try:
        return ffi.dlopen(path)
    except OSError as error:
        raise AccelError(f"{error}; set ACCEL_LIBRARY to the path of libaccel.so.0") from None


def text_of(pointer: Any) -> str:
    return str(ffi.string(pointer).decode(errors="replace")) if pointer else ""


def last_error(status: int = 1) -> AccelError:
    return AccelError(lib.last_error(), status)


def check_status(status: int) -> None:
    if status != lib.OK:
        raise last_error(status)


def check_value(result: Any) -> Any:
    if result == NULL or result == lib.DIM_INVALID:  # noqa: SIM109
        raise last_error()
    return result


# What to do with a function's result, by its type.
RESULTS: dict[Any, Callable[[Any], Any]] = {
    ffi.typeof("enum accel_status"): check_status,
    ffi.typeof("struct accel_value *"): check_value,
    ffi.typeof("accel_dim"): check_value,
    ffi.typeof("char *"): text_of,
}


class Function:
    def __init__(self, name: str) -> None:
        self.plain = getattr(load(), name)
        self.type = ffi.typeof(self.plain)
        self.finish = RESULTS.get(self.type.result, lambda result: result)

    def __call__(self, *args: Any) -> Any:
        return self.finish(self.plain(*args))


class Library:
    """`lib.name` is accel_name(), which raises AccelError if it fails. `lib.NAME` is ACCEL_NAME."""

    def __getattr__(self, name: str) -> Any:
        found = ffi.integer_const(f"ACCEL_{name}") if name.isupper() else Function(f"accel_{name}")
        setattr(self, name, found)
        return found


lib = Library()


def fetch(function: Function, *args: Any) -> Any:
    """The handle or the number that a function returns through its last argument."""
    result = ffi.new(function.type.args[-1])
    function(*args, result)
    return result[0]


def sized(name: str, **fields: Any) -> Any:
    """A pointer to a struct accel_NAME with its size set. It owns the lists that it points to."""
    struct = ffi.new(f"struct accel_{name} *")
    kinds = {name: field.type for name, field in ffi.typeof(struct).item.fields}
    struct.struct_size = ffi.sizeof(struct[0])
    for field, value in fields.items():
        if kinds[field].kind == "pointer" and isinstance(value, list):
            fields[field] = ffi.new(ffi.getctype(kinds[field].item, "[]"), value)
        setattr(struct, field, fields[field])
    return ffi.gc(struct, lambda _: fields)


def mesh_of(size: int, rank: int = 0) -> Any:
    return sized("mesh", shape=[size], rank=rank)


class Binding(NamedTuple):
    """cffi takes this as a struct accel_binding."""

    buffer: Any
    offset: int


def launch(recipe: Any, stream: Any, tensors: Sequence[Binding], symbols: Sequence[int]) -> None:
    job = sized(
        "launch",
        tensors=list(tensors),
        tensor_count=len(tensors),
        symbols=list(symbols),
        symbol_count=len(symbols),
    )
    lib.recipe_launch(recipe, stream, job)
