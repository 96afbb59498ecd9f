"""Builds device.cpp against the installed torch, and binds it."""

import ctypes
import functools
from ctypes import c_char_p, c_int64, c_uint64, c_void_p
from pathlib import Path

from mxfp4_bundle.base.cache import digest
from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.fake_rocm.hip import torch_cpp
from mxfp4_bundle.toolchain.compiler import pinned_compiler
from mxfp4_bundle.toolchain.native import build_library

Handler = ctypes.CFUNCTYPE(c_int64, c_char_p, c_uint64, c_uint64, c_uint64)
FAILED = -1

_SIGNATURES = {
    "attach": (None, Handler, c_uint64),
    "fail": (None, c_char_p),
    "get_stream": (c_int64,),
    "set_stream": (None, c_int64),
    "take_released": (c_void_p,),
    "resize_storage": (c_char_p, c_void_p, c_uint64),
}


def build() -> Path:
    compiler, torch = pinned_compiler(), torch_cpp.folder()
    if not compiler.has_libstdcxx:
        raise UnjudgedError("torch's GPU is built with the system's libstdc++: install g++")
    flags = [
        *("-O0", "-fvisibility=hidden", f"-isystem{torch / 'include'}"),
        f"-DFOR_TORCH={digest([torch_cpp.version()])}",  # each release gets its own build
        *(f"-L{torch / 'lib'}", "-lc10", "-ltorch_cpu"),
    ]
    try:
        return build_library("torch_gpu", [Path(__file__).with_name("device.cpp")], flags, compiler)
    except BundleError as error:
        raise UnjudgedError(f"cannot give this torch a GPU: {error}") from None


@functools.cache
def library() -> ctypes.CDLL:
    """torch must have been imported."""
    native = ctypes.CDLL(str(build()))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(native, name)
        function.restype, function.argtypes = result, arguments
    return native


def current_stream() -> int:
    return library().get_stream()
