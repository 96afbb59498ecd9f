"""HIP's streams, events and graphs. native/runtime.cpp calls these methods as `order_NAME`."""

import ctypes
from typing import Any

from mxfp4_bundle.fake_rocm.hip.pointers import store
from mxfp4_bundle.fake_rocm.queues import Event, Queues
from mxfp4_bundle.fake_rocm.streams import DEFAULT

_LEGACY = 1  # another handle of the default stream
_NON_BLOCKING = 1


class UnknownHandleError(Exception):
    pass


class _Handles(dict[int, Any]):
    def __missing__(self, handle: int) -> Any:
        raise UnknownHandleError


def stream_of(handle: int) -> int:
    return DEFAULT if handle == _LEGACY else handle


class Ordering:
    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._objects = _Handles()  # events and graphs, by handle
        self._next_handle = 0x1000

    def current_stream(self, out: int) -> None:
        store(out, self._queues.current.stream)

    def set_current_stream(self, stream: int) -> None:
        self._queues.current.stream = stream_of(stream)

    def create_stream(self, out: int, flags: int) -> None:
        store(out, self._queues.streams.create(is_blocking=not flags & _NON_BLOCKING))

    def synchronize(self, *stream: int) -> None:
        self._queues.synchronize(*map(stream_of, stream))

    def create_event(self, out: int) -> None:
        self._add(out, Event())

    def destroy(self, handle: int) -> None:
        self._objects.pop(handle, None)

    def record(self, event: int, stream: int) -> None:
        self._queues.record(self._objects[event], stream_of(stream))

    def wait(self, stream: int, event: int) -> None:
        self._queues.wait(stream_of(stream), self._objects[event])

    def synchronize_event(self, event: int) -> None:
        self._queues.streams.host_waits(self._objects[event].mark)

    def elapsed(self, out: int, start: int, stop: int) -> None:
        seconds = self._objects[stop].seconds - self._objects[start].seconds
        ctypes.c_float.from_address(out).value = 1000 * seconds

    def is_capturing(self, stream: int, out: int) -> None:
        ctypes.c_int.from_address(out).value = bool(self._queues.capture_on(stream))

    def begin_capture(self, stream: int) -> None:
        self._queues.begin_capture(stream_of(stream))

    def end_capture(self, stream: int, out: int) -> None:
        self._add(out, self._queues.end_capture(stream))

    def instantiate(self, out: int, graph: int) -> None:
        self._add(out, self._objects[graph])

    def replay(self, graph: int, stream: int) -> None:
        self._queues.replay(self._objects[graph], stream_of(stream))

    def _add(self, out: int, value: object) -> None:
        self._next_handle += 16
        self._objects[self._next_handle] = value
        store(out, self._next_handle)
