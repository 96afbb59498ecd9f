"""Builds the C++ core for this machine on first use, and binds core/api.cpp."""

import ctypes
import functools
import threading
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from mxfp4_bundle.toolchain.compiler import pinned_compiler
from mxfp4_bundle.toolchain.native import build_library, vector_flags

CORE = Path(__file__).with_name("core")
# Contraction would round a * b + c once where the instruction rounds twice.
_FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv"]

FindingSink = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, POINTER(c_int64))
MessageSink = ctypes.CFUNCTYPE(None, c_void_p, c_uint64)
FootprintSink = ctypes.CFUNCTYPE(None, c_uint64, ctypes.c_int, c_void_p, c_uint64)
OUT_OF_MEMORY = -(2**63)


class Breakpoint(ctypes.Structure):
    _fields_ = (
        ("addresses", POINTER(c_uint32)),
        ("count", c_uint32),
        ("workgroup", c_uint32),
        ("wave", c_uint32),
    )


class Dispatch(ctypes.Structure):
    _fields_ = (
        ("program", c_void_p),
        ("descriptor", c_uint64),
        ("kernarg", c_uint64),
        ("packet", c_uint64),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("lds_bytes", c_uint32),
        ("resident_limit", c_uint32),
        ("stall_limit", c_uint64),
        ("sample", POINTER(c_uint32)),
        ("sample_size", c_uint32),
        ("wave_limit", c_uint32),
        ("skip_arithmetic", c_uint32),
        ("fill_byte", c_uint32),
        ("schedule", c_uint64),
        ("threads", c_uint32),
        ("checks", c_uint32),
        ("traces", c_uint32),
        ("breakpoint", Breakpoint),
    )


_SIGNATURES = {
    "device_create": (c_void_p,),
    "device_destroy": (None, c_void_p),
    "device_map": (None, c_void_p, c_void_p, c_uint64, c_void_p, c_char_p, c_bool),
    "device_free": (None, c_void_p, c_uint64),
    "device_unmap": (None, c_void_p, c_uint64),
    "device_explain_undefined": (None, c_void_p, c_uint64, FindingSink),
    "device_launch": (c_int64, c_void_p, POINTER(Dispatch), c_uint32, FindingSink),
    "device_forget": (None, c_void_p),
    "device_progress": (c_uint64, c_void_p),
    "device_footprints": (None, c_void_p, FootprintSink),
    "device_take_snapshots": (None, c_void_p, MessageSink),
    "device_open_hostcall": (c_uint64, c_void_p),
    "device_take_messages": (c_uint64, c_void_p, MessageSink),
    "device_products": (c_uint64, c_void_p),
    "device_trace": (None, c_void_p, POINTER(c_uint64)),
    "program_create": (c_void_p, c_void_p, c_char_p),
    "program_confine": (None, c_void_p, c_uint64, c_uint32, c_uint32),
    "program_destroy": (None, c_void_p),
    "program_describe": (None, c_void_p, c_void_p),
}


def build() -> Path:
    flags = [*_FLAGS, "-fvisibility=hidden", *vector_flags()]
    return build_library("gfx950", sorted(CORE.rglob("*.cpp")), flags, pinned_compiler())


@functools.cache
def library() -> ctypes.CDLL:
    core = ctypes.CDLL(str(build()))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(core, name)
        function.restype, function.argtypes = result, arguments
    return core


class OneAtATime:
    """The core's functions behind a lock, since any thread's garbage collection may free memory."""

    def __init__(self, core: ctypes.CDLL) -> None:
        self._core, self.lock = core, threading.RLock()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            with self.lock:
                return function(*arguments)

        function = getattr(self._core, name)
        setattr(self, name, call)
        return call
