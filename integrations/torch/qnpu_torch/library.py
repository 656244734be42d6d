# SPDX-License-Identifier: MIT
"""libaccel's functions and structs, through ctypes. This needs no PyTorch."""

import ctypes
import os
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_double, c_float, c_int, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

OK, NO_MEMORY = 0, 3
HBM, HOST = 0, 1
USER_MODE = 1
FOREVER = 2**64 - 1
MAX_RANK = 5
INVALID_DIM = -(2**63)
MESH_AXES, MAX_RANKS = 3, 16384
ALL_AXES = 2**MESH_AXES - 1
# PyTorch's names, in the order of enum accel_combine.
COMBINATIONS = ["SUM", "PRODUCT", "MIN", "MAX", "AVG"]

# The result, and then the arguments. "!" is a status, and "v" a value of a graph.
TYPES: dict[str, Any] = {
    "!": c_int,
    "-": None,
    "d": c_double,
    "f": c_float,
    "i": c_int,
    "n": c_int64,
    "p": c_void_p,
    "s": c_char_p,
    "u": c_uint64,
    "v": c_void_p,
}
SIGNATURES = """
    last_error:s counter_name:si compile_count:u
    device_open:!ip device_get_figure:!psp
    buffer_create:!piup buffer_destroy:-p buffer_map:!pp
    stream_create:!ppp stream_copy:!ppupuu stream_fill:!ppuui stream_synchronize:!pu
    stream_get_counter:!psp stream_take_log:!pp
    graph_create:!p graph_destroy:-p graph_set_scope:!ps graph_symbol:npsnn graph_compile:!pppp
    graph_to_text:!pp graph_from_text:!susp
    dim_add:npnn dim_sub:npnn dim_mul:npnn dim_div:npnn dim_min:npnn dim_max:npnn
    value_dtype:ip value_rank:ip value_dim:npi
    graph_input:vpsiip graph_output:!psp graph_store:!ppp graph_scalar:vpid
    graph_range:vpnn graph_reshape:vppip graph_transpose:vppii graph_slice:vppinnn
    graph_broadcast:vppip graph_view:vppnipp graph_concat:vppii graph_gather:vppp graph_cast:vppi
    graph_unary:vpip graph_binary:vpipp graph_select:vpppp graph_matmul:vpppi graph_conv2d:vppppi
    graph_pool2d:vpipp graph_reduce:vpipi graph_softmax:vppi graph_scan:vpip
    graph_layer_norm:vppppf graph_attention:vppppp graph_top_k:vppn graph_take:vppp
    graph_put:vppppi graph_embedding_bag:vpipppp graph_random:vpipip graph_kernel:vpp
    graph_all_reduce:vppipi graph_reduce_scatter:vppipi graph_all_gather:vppnpi
    kernel_load:!sp recipe_launch:!ppp recipe_destroy:-p
    comm_create:!pppp comm_destroy:-p comm_stream:pp comm_barrier:!p
    comm_all_reduce:!pBBuii comm_reduce_scatter:!pBBuii comm_all_gather:!pBBui
    comm_all_to_all:!pBBui comm_broadcast:!pBBuii comm_send:!pBuii comm_receive:!pBuii
"""


class AccelError(RuntimeError):
    """libaccel refused a call, or a job failed."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class Binding(ctypes.Structure):
    _fields_ = [("buffer", c_void_p), ("offset", c_uint64)]


TYPES["B"] = Binding


def sized(**fields: Any) -> Callable[..., Any]:
    """The constructor of a struct that begins with its own size."""
    members = [("struct_size", c_uint64), *fields.items()]
    struct: Any = type("Struct", (ctypes.Structure,), {"_fields_": members})
    return lambda *values: ctypes.pointer(struct(ctypes.sizeof(struct), *values))


PAIR = c_uint32 * 2
DIMS = ctypes.POINTER(c_int64)
stream_options = sized(flags=c_uint32, priority=c_int)
launch_of = sized(tensors=ctypes.POINTER(Binding), count=c_uint64, symbols=DIMS, known=c_uint64)
conv_options = sized(stride=PAIR, dilation=PAIR, groups=c_uint32, before=PAIR, after=PAIR)
pool_options = sized(window=PAIR, stride=PAIR, before=PAIR, after=PAIR)
attention_options = sized(mask=c_void_p, scale=c_float, causal=c_bool, masked=c_bool)
mesh_of = sized(shape=c_uint32 * MESH_AXES, rank=c_uint32, first_chip=c_uint32, reserved=c_uint32)
comm_options = sized(
    key=c_uint64, timeout_ns=c_uint64, chips=ctypes.POINTER(c_uint32), stream_flags=c_uint64
)
kernel_call = sized(
    kernel=c_void_p,
    inputs=ctypes.POINTER(c_void_p),
    input_count=c_uint64,
    shape=DIMS,
    rank=c_uint32,
    dtype=c_int,
    grid=DIMS,
    grid_rank=c_uint64,
    args=DIMS,
    arg_count=c_uint64,
)


def array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


@cache
def load() -> ctypes.CDLL:
    path = os.environ.get("ACCEL_LIBRARY") or "libaccel.so.0"
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise AccelError(f"{error}; set ACCEL_LIBRARY to the path of libaccel.so.0") from None


def last_error(status: int = 1) -> AccelError:
    return AccelError(lib.last_error().decode(errors="replace"), status)


def check_status(status: int, *_: Any) -> int:
    if status != OK:
        raise last_error(status)
    return status


def check_value(result: int | None, *_: Any) -> int:
    if result is None or result == INVALID_DIM:
        raise last_error()
    return result


class Library:
    """`lib.name` is accel_name(). A failure raises AccelError."""

    def __getattr__(self, name: str) -> Any:
        signatures = dict(entry.split(":") for entry in SIGNATURES.split())
        if name not in signatures:
            raise AttributeError(name)
        result, arguments = signatures[name][0], signatures[name][1:]
        function: Any = getattr(load(), f"accel_{name}")
        function.restype = TYPES[result]
        function.argtypes = [TYPES[letter] for letter in arguments]
        if result in "!vn":
            function.errcheck = check_status if result == "!" else check_value
        setattr(self, name, function)
        return function


lib = Library()


def fetch(function: Any, *args: Any) -> int:
    """The handle or the number that a function returns through its last argument."""
    result = c_uint64()
    function(*args, ctypes.byref(result))
    return result.value


def launch(recipe: int, stream: int, tensors: Sequence[Binding], symbols: Sequence[int]) -> None:
    job = launch_of(array(Binding, tensors), len(tensors), array(c_int64, symbols), len(symbols))
    lib.recipe_launch(recipe, stream, job)
