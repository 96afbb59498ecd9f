"""The Python half of torch's allocator, streams and events. device.cpp calls these by name."""

import atexit
import ctypes
import itertools
import threading
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple

from mxfp4_bundle.base import hardware
from mxfp4_bundle.emulator import Allocation
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu, with_origin
from mxfp4_bundle.fake_rocm.streams.captures import CaptureError, Event
from mxfp4_bundle.fake_rocm.torch_gpu import native

_POOLED_STREAMS = 32  # of each priority, which torch hands out in turn


class Pool:
    """The memory of the graphs that share it. Each replay uses it again, so it outlives tensors."""

    def __init__(self, orphans: list[Allocation]) -> None:
        self.idle: list[Allocation] = []
        weakref.finalize(self, orphans.extend, self.idle).atexit = False


class Wish(NamedTuple):
    """How the next allocation is to be made, if it is ours and not the program's."""

    is_defined: bool = False
    name: str = ""
    is_input: bool = False


@dataclass
class _Block:
    allocation: Allocation
    home: int  # the stream that was current when it was allocated
    pool: "weakref.ref[Pool] | None"
    recorded: set[int] = field(default_factory=set)  # by `record_stream`


class _PerThread(threading.local):
    wish = Wish()


class TorchBackend:
    def __init__(self, gpu: EmulatedGpu) -> None:
        self._gpu, self._queues = gpu, gpu.queues
        self.next = _PerThread()
        self.orphans: list[Allocation] = []  # of pools that are gone
        self._blocks: dict[int, _Block] = {}
        self._events: dict[int, Event] = {}
        self._handles = itertools.count(1)  # of events; no address is as low
        self._streams = [
            itertools.cycle([gpu.queues.clocks.create(False) for _ in range(_POOLED_STREAMS)])
            for _ in ("normal", "urgent")
        ]
        self._handler = native.Handler(self.serve)
        native.library().attach(self._handler, hardware.MEMORY_BYTES)
        atexit.register(native.library().detach)
        gpu.collect = self.collect

    def serve(self, method: bytes, *words: int) -> int:
        function = getattr(self, method.decode())
        try:
            with self._queues.lock:
                return function(*words[: function.__code__.co_argcount - 1]) or 0
        except BaseException as error:  # ctypes would print it and carry on
            text = str(error) if isinstance(error, CaptureError) else f"{error!r}"
            native.library().fail(text.encode())
            return native.FAILED

    def collect(self) -> None:
        """Frees what torch has let go of."""
        for handle in iter(native.library().take_released, None):
            self._events.pop(handle, None)
            if not (block := self._blocks.pop(handle, None)):
                continue
            if block.pool:
                (pool.idle if (pool := block.pool()) else self.orphans).append(block.allocation)
                continue
            if not block.allocation.is_pinned:  # whose own allocator waits for copies
                self._queues.races.free(block.allocation, block.home, block.recorded)
            self._gpu.free(block.allocation)
        while self.orphans:
            self._gpu.free(self.orphans.pop())

    # Memory

    def allocate(self, size: int, words: int) -> int:
        self.collect()
        wish, self.next.wish = self.next.wish, Wish()
        kind = ctypes.string_at(words).decode()
        name = wish.name or with_origin(f"the {kind} tensor" if kind else "a tensor's storage")
        block = self._add(self._gpu.device.allocate(size, name, wish.is_defined, wish.is_input))
        if not block.pool:
            self._queues.races.inherit(block.allocation, block.home)
        return block.allocation.address

    def allocate_pinned(self, size: int) -> int:
        self.collect()
        allocation = self._gpu.device.allocate(size, with_origin("a pinned tensor"), is_pinned=True)
        return self._add(allocation).allocation.address

    def _add(self, allocation: Allocation) -> _Block:
        home = native.current_stream()
        pool = (graph := self._queues.captures.get(home)) and graph.pool
        block = _Block(allocation, home, weakref.ref(pool) if isinstance(pool, Pool) else None)
        self._blocks[allocation.address] = block
        return block

    def is_pinned(self, address: int) -> bool:
        return bool(
            (allocation := self._gpu.device.allocation_at(address)) and allocation.is_pinned
        )

    def record_stream(self, address: int, stream: int) -> None:
        if (block := self._blocks.get(address)) and stream != block.home:
            block.recorded.add(stream)

    def copy(self, destination: int, source: int, size: int) -> None:
        self._gpu.copy(destination, source, size, native.current_stream())

    # Streams and events

    def pooled_stream(self, is_urgent: int) -> int:
        return next(self._streams[is_urgent])

    def is_capturing(self, stream: int) -> bool:
        return stream in self._queues.captures

    def synchronize(self) -> None:
        self._queues.synchronize()

    def synchronize_stream(self, stream: int) -> None:
        self._queues.synchronize(stream)

    def record_event(self, handle: int, stream: int) -> int:
        handle = handle or next(self._handles)
        self._queues.record(self._events.setdefault(handle, Event()), stream)
        return handle

    def wait_event(self, handle: int, stream: int) -> None:
        self._queues.wait(stream, self._events[handle])

    def synchronize_event(self, handle: int) -> None:
        self._queues.synchronize_event(self._events[handle])

    def event_nanoseconds(self, handle: int) -> int:
        self._gpu.note_timing()
        return round(1e9 * self._events[handle].seconds)
