"""HIP's memory. native/memory.cpp calls these methods as `memory_NAME`."""

import ctypes

import psutil

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.emulator.memory import Allocation, Borrowed, Footprint, Use
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu, with_origin
from mxfp4_bundle.fake_rocm.hip.ordering import stream_of
from mxfp4_bundle.fake_rocm.hip.pointers import store
from mxfp4_bundle.fake_rocm.hip.status import HipError, Status
from mxfp4_bundle.fake_rocm.streams.captures import Refusal
from mxfp4_bundle.fake_rocm.streams.clocks import DEFAULT
from mxfp4_bundle.fake_rocm.streams.trail import Work

_KINDS = ("hipMalloc", "hipHostMalloc", "hipMallocManaged")


class MemoryCalls:
    def __init__(self, gpu: EmulatedGpu) -> None:
        self._gpu, self._queues = gpu, gpu.queues
        self._calls: dict[Allocation, str] = {}  # what made each of those that are not yet freed

    def allocate(self, out: int, size: int, kind: int) -> None:
        self._queues.captures.refuse_unsafe(call := _KINDS[kind])
        self._allocate(out, size, call, is_pinned=bool(kind))

    def reset(self) -> None:
        self._queues.synchronize()
        for allocation in list(self._calls):
            self._free(allocation)

    def allocate_on(self, out: int, size: int, stream: int) -> None:
        """Until the stream gets here, the memory is not there for any other."""
        if allocation := self._allocate(out, size, "hipMallocAsync"):
            self._claim(allocation, "hipMallocAsync", stream)

    def free(self, address: int) -> None:
        self._queues.captures.refuse_unsafe("hipFree")
        allocation = self._starting_at(address)
        self._queues.host_waits(None)
        self._free(allocation)

    def free_on(self, address: int, stream: int) -> None:
        self._claim(allocation := self._starting_at(address), "hipFreeAsync", stream)
        if stream_of(stream) not in self._queues.captures:  # whose replays each need it again
            self._free(allocation)

    def describe(self, address: int, out: int) -> None:
        """The allocation's start, its size, and whether it is pinned and managed, or else zeros."""
        if found := self._gpu.device.allocation_at(address):
            is_managed = self._calls.get(found) == "hipMallocManaged"
            store(out, found.address, found.size, found.is_pinned, is_managed)

    def register(self, address: int, size: int) -> None:
        if any(map(self._gpu.device.allocation_at, (address, address + size - 1))):
            raise HipError(Status.HOST_MEMORY_ALREADY_REGISTERED)
        memory = Borrowed(address, size, with_origin("memory given to hipHostRegister"))
        self._calls[self._gpu.device.map(memory)] = "hipHostRegister"
        self._gpu.note("the host's own use of hipHostRegister's memory is not checked for races")

    def unregister(self, address: int) -> None:
        if not isinstance(self._gpu.device.allocation_at(address), Borrowed):
            raise HipError(Status.HOST_MEMORY_NOT_REGISTERED)
        self.free(address)

    def fill(self, address: int, pattern: int, width: int, count: int, stream: int) -> None:
        if count and not address:
            raise HipError(Status.INVALID_VALUE)
        if count:
            self._gpu.fill(address, ctypes.string_at(pattern, width), count, stream_of(stream))

    def fill_now(self, address: int, pattern: int, width: int, count: int) -> None:
        """Despite its name, ROCm's waits only for pinned memory, or past an allocation's start."""
        self._refuse_in_capture("hipMemset")
        self.fill(address, pattern, width, count, DEFAULT)
        allocation = self._gpu.device.allocation_at(address)
        if not allocation or allocation.is_pinned or allocation.address != address:
            self._queues.synchronize(DEFAULT)

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        """Into memory that is not pinned, it is over when it returns."""
        stream = stream_of(stream)
        if size and not (destination and source):
            raise HipError(Status.INVALID_VALUE)
        if size:
            self._gpu.copy(destination, source, size, stream)
        if not self._gpu.device.allocation_at(destination) and stream not in self._queues.captures:
            self._queues.host_waits(self._queues.clocks.mark(stream))

    def copy_now(self, destination: int, source: int, size: int, stream: int) -> None:
        """Within the device's own memory, even this does not wait."""
        self._refuse_in_capture("hipMemcpy")
        self.copy(destination, source, size, stream)
        sides = map(self._gpu.device.allocation_at, (destination, source))
        if not all(side and not side.is_pinned for side in sides):
            self._queues.synchronize(stream_of(stream))

    def _allocate(
        self, out: int, size: int, call: str, is_pinned: bool = False
    ) -> Allocation | None:
        if not out or size > hardware.MEMORY_BYTES:
            raise HipError(Status.OUT_OF_MEMORY if out else Status.INVALID_VALUE)
        # Each byte is filled, and has a shadow.
        if size > 2**28 and 2 * size > psutil.virtual_memory().available:
            raise UnjudgedError(f"this machine lacks the memory for a {call} of {size:,} bytes")
        name = with_origin(f"a {call} allocation")
        allocation = self._gpu.device.allocate(size, name, is_pinned=is_pinned) if size else None
        store(out, allocation.address if allocation else 0)
        if allocation:
            self._calls[allocation] = call
        return allocation

    def _free(self, allocation: Allocation) -> None:
        self._calls.pop(allocation, None)
        self._gpu.free(allocation)

    def _starting_at(self, address: int) -> Allocation:
        allocation = self._gpu.device.allocation_at(address)
        if not allocation or allocation.address != address:
            raise HipError(Status.INVALID_VALUE)
        return allocation

    def _claim(self, allocation: Allocation, call: str, stream: int) -> None:
        whole = Footprint.of_range(allocation, Use.WRITTEN, 0, allocation.size)
        self._gpu.submit(stream_of(stream), Work(call, running_line()), lambda: [whole])

    def _refuse_in_capture(self, call: str) -> None:
        self._queues.captures.refuse(call, self._queues.captures.values(), Refusal.IMPLICIT)
