"""HIP's streams, events and graphs. native/streams.cpp calls these methods as `order_NAME`."""

import ctypes
import threading
import weakref
from typing import Any

from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.pointers import store
from mxfp4_bundle.fake_rocm.hip.status import HipError, Status
from mxfp4_bundle.fake_rocm.streams.captures import Event, Graph, Mode
from mxfp4_bundle.fake_rocm.streams.clocks import DEFAULT, THREADS_STREAMS, name_of
from mxfp4_bundle.fake_rocm.streams.trail import Work

_LEGACY, _PER_THREAD = 1, 2  # handles that HIP reserves
_NON_BLOCKING, _UNTIMED = 1, 2  # flags of a stream, and of an event
_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_destroyed: set[int] = set()  # streams, whose handles are never used again


class _Handles(dict[int, Any]):
    def __missing__(self, handle: int) -> Any:
        raise HipError(Status.INVALID_HANDLE)


def stream_of(handle: int) -> int:
    if handle in _destroyed:
        raise HipError(Status.INVALID_HANDLE, f"{name_of(handle)} is used after hipStreamDestroy")
    if handle == _PER_THREAD:
        return THREADS_STREAMS + threading.get_native_id()
    return DEFAULT if handle == _LEGACY else handle


class Ordering:
    def __init__(self, gpu: EmulatedGpu) -> None:
        self._gpu, self._queues = gpu, gpu.queues
        self._timed: weakref.WeakSet[Event] = weakref.WeakSet()
        self._objects = _Handles()  # events and graphs, by handle
        self._next_handle = 0x1000

    def create_stream(self, out: int, flags: int) -> None:
        store(out, self._queues.clocks.create(is_blocking=not flags & _NON_BLOCKING))

    def destroy_stream(self, handle: int) -> None:
        if stream_of(handle) != handle or handle == DEFAULT:
            raise HipError(Status.INVALID_HANDLE)
        _destroyed.add(handle)

    def synchronize(self, *stream: int) -> None:
        self._queues.synchronize(stream_of(*stream) if stream else None)

    def create_event(self, out: int, flags: int) -> None:
        self._add(out, event := Event())
        if not flags & _UNTIMED:
            self._timed.add(event)

    def destroy(self, handle: int) -> None:
        self._objects.pop(handle, None)

    def record(self, event: int, stream: int) -> None:
        self._queues.record(self._objects[event], stream_of(stream))

    def wait(self, stream: int, event: int) -> None:
        self._queues.wait(stream_of(stream), self._objects[event])

    def synchronize_event(self, event: int) -> None:
        self._queues.synchronize_event(self._objects[event])

    def elapsed(self, out: int, start: int, stop: int) -> None:
        first, last = events = self._objects[start], self._objects[stop]
        if not all(event in self._timed and event.seconds for event in events):
            raise HipError(Status.INVALID_HANDLE)
        self._gpu.note_timing()
        ctypes.c_float.from_address(out).value = 1000 * (last.seconds - first.seconds)

    def call_on_host(self, stream: int, function: int, argument: int) -> None:
        work = Work("a host function", running_line())
        self._gpu.submit(stream_of(stream), work, lambda: _HostFunction(function)(argument) or [])

    def is_capturing(self, stream: int, out: int) -> None:
        graph = self._queues.captures.get(stream_of(stream))
        ctypes.c_int.from_address(out).value = 0 if not graph else 2 if graph.spoiled_by else 1

    def begin_capture(self, stream: int, mode: int) -> None:
        self._queues.captures.begin(Graph(stream_of(stream), Mode(mode)))

    def end_capture(self, stream: int, out: int) -> None:
        store(out, 0)
        self._add(out, self._queues.captures.end(stream_of(stream)))

    def instantiate(self, out: int, graph: int) -> None:
        self._add(out, self._objects[graph])

    def replay(self, graph: int, stream: int) -> None:
        self._queues.replay(self._objects[graph], stream_of(stream))

    def _add(self, out: int, value: object) -> None:
        self._next_handle += 16
        self._objects[self._next_handle] = value
        store(out, self._next_handle)
