"""Sees the host touch pinned memory that work on a stream may still be using. See pinned.cpp."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from ctypes import c_bool, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.emulator.memory import Allocation, Footprint, Use
from mxfp4_bundle.toolchain.native import build_library


class PinnedWatch:
    def __init__(self, on_touch: Callable[[], Any]) -> None:
        """`on_touch` is called as soon as Python's main thread can, at the line that did it."""
        self.watched: dict[int, Allocation] = {}  # by address
        self._on_touch = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p)(lambda _: on_touch() or 0)

    @functools.cached_property
    def _native(self) -> ctypes.CDLL:
        native = ctypes.CDLL(str(build_library("pinned", [Path(__file__).with_suffix(".cpp")], [])))
        native.watch.argtypes = c_uint64, c_uint64, c_void_p, c_uint64, c_bool
        native.unwatch.argtypes = (c_uint64,)
        native.take_touch.restype = c_bool
        native.call_on_touch(ctypes.pythonapi.Py_AddPendingCall, self._on_touch)
        return native

    def watch(self, footprint: Footprint) -> None:
        allocation, use, edges = footprint
        self.watched[allocation.address] = allocation
        self._native.watch(
            allocation.address, allocation.size, edges.ctypes.data, len(edges), use != Use.READ
        )

    def unwatch(self, allocation: Allocation) -> None:
        if self.watched.pop(allocation.address, None):
            self._native.unwatch(allocation.address)

    def touches(self) -> Iterator[tuple[Footprint, str]]:
        """The first in each allocation since it was watched, and its line. Each ends that watch."""
        fields = (c_uint64 * 19)()
        while self.watched and self._native.take_touch(fields):
            address, offset, is_write, *stack = fields
            if allocation := self.watched.pop(address, None):
                yield Footprint.of_range(allocation, Use(is_write), offset, 1), running_line(stack)

    @contextlib.contextmanager
    def device_at_work(self) -> Iterator[None]:
        """Within this, no touch is the host's."""
        if not self.watched:
            yield
            return
        self._native.count_device_work(1)
        try:
            yield
        finally:
            self._native.count_device_work(-1)
