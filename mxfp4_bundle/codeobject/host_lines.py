"""Finds the line of a C++ program from which the running code was called."""

import ctypes
import functools
import itertools
import os
import re
import shutil
import subprocess
from collections.abc import Sequence

from mxfp4_bundle.base.locations import is_users, where

_DEPTH = 128
_RUNTIME = re.compile(r"/lib(mxfp4_hip|amdhip64|hiprtc)\.")
_libc = ctypes.CDLL(None)


class _Place(ctypes.Structure):
    """Dl_info"""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("symbol", ctypes.c_void_p * 2),
    )


def calling_line(stack: Sequence[int] = ()) -> str:
    """The innermost of the user's lines on a stack, or "" if none has a line table.

    By default that is the present stack, from the HIP runtime outwards.
    """
    if not stack:
        addresses = (ctypes.c_size_t * _DEPTH)()
        present = addresses[: _libc.backtrace(addresses, _DEPTH)]
        stack = list(itertools.dropwhile(lambda at: not _RUNTIME.search(file_at(at)[0]), present))
    return next(filter(None, map(_line, stack)), "")


@functools.cache
def file_at(address: int) -> tuple[str, int]:
    """The file that an address was loaded from, and its address in there."""
    place = _Place()
    if not _libc.dladdr(ctypes.c_size_t(address), ctypes.byref(place)):
        return "", 0
    is_moved = ctypes.c_uint16.from_address(place.base + 16).value == 3  # ET_DYN
    name = os.fsdecode(place.file)
    # The program's own name is as it was typed, and it may have changed its folder since.
    return name if ".so" in name else f"/proc/{os.getpid()}/exe", address - place.base * is_moved


@functools.cache
def _line(return_address: int) -> str:
    file, address = file_at(return_address)
    if not file or _RUNTIME.search(file) or "/libc." in file or not shutil.which("addr2line"):
        return ""
    command = ["addr2line", "--inlines", "-e", file, hex(address - 1)]
    listed = os.fsdecode(subprocess.run(command, capture_output=True).stdout)
    for name, line in re.findall(r"(?m)^(.+):([1-9]\d*)", listed):
        if is_users(name) and "<system>" not in name and not name.startswith("/usr/include/"):
            return where(os.path.normpath(name), int(line))
    return ""


def forget_files() -> None:
    file_at.cache_clear()
    _line.cache_clear()
