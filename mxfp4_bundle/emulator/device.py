"""One emulated GPU: its memory, its loaded code, and launches on it."""

import bisect
import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mxfp4_bundle.base import hardware, progress
from mxfp4_bundle.base.findings import Finding, comment_accepts
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.codeobject.source_map import Frame
from mxfp4_bundle.emulator import native
from mxfp4_bundle.emulator.breakpoints import Breakpoint
from mxfp4_bundle.emulator.dispatch import Launch
from mxfp4_bundle.emulator.memory import FILL_BYTE, Allocation, Footprint, Use
from mxfp4_bundle.emulator.printf import formatted
from mxfp4_bundle.emulator.trace import EVENT, INSTRUCTION, Trace

DEFAULT_STALL_LIMIT = 20_000_000
_QUARANTINE = 256  # freed allocations whose addresses are kept, so that a later use can be named


@dataclass(frozen=True)
class Sample:
    """Part of a launch, run for its trace alone: the results are not to be used."""

    workgroups: Sequence[int]
    wave_limit: int = 0  # instructions after which each wave is cut off; 0 for none


@dataclass(frozen=True)
class Run:
    instructions: int  # one for each wave that ran it
    finished: bool
    findings: list[Finding]
    trace: Trace | None = None
    products: int = 0  # the most multiplications that its instructions could have done
    # Branches that undefined bits steered. They are faults only if other bits change the result.
    undefined_branches: list[Finding] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)  # the first calls of printf, lane by lane
    print_count: int = 0
    footprints: list[Footprint] = field(default_factory=list)
    shown: str = ""  # at the breakpoint


@dataclass
class _Module:
    image: Allocation
    program: int
    instructions: np.ndarray
    first_image: bytes
    is_exposed: bool = False  # the host has the address of one of its variables


class Device:
    def __init__(self, stall_limit: int = DEFAULT_STALL_LIMIT) -> None:
        """A launch hangs once `stall_limit` instructions have run with no wave ending."""
        self._core = native.OneAtATime(native.library())
        self.lock = self._core.lock  # while it is held, no other thread is inside the emulator
        self._handle = self._core.device_create()
        weakref.finalize(self, self._core.device_destroy, self._handle).atexit = False
        self._stall_limit = stall_limit
        self._fill_byte = FILL_BYTE
        self.schedule = 0  # the seed of the order in which waves run; see core/machine/schedule.hpp
        self.threads = len(os.sched_getaffinity(0))
        self.breakpoint: Breakpoint | None = None
        self._starts: list[int] = []  # of the allocations, in order
        self._freed: dict[int, Allocation] = {}  # the oldest first
        self._allocations: dict[int, Allocation] = {}
        self._modules: dict[CodeObject, _Module] = {}
        self._launches: list[Launch] = []
        self._arguments: tuple[Allocation, ...] = ()  # of the last launch

    def allocate(
        self,
        size: int,
        name: str,
        defined: bool = False,
        is_input: bool = False,
        is_pinned: bool = False,
    ) -> Allocation:
        """Zeros if `defined`, else fill byte. A kernel that writes to an input is reported."""
        allocation = Allocation(size, name, defined or is_pinned, self._fill_byte)
        allocation.is_pinned = is_pinned
        return self.map(allocation, is_input, is_tracked=not (is_pinned or (defined and is_input)))

    def map(
        self, allocation: Allocation, is_input: bool = False, is_tracked: bool = False
    ) -> Allocation:
        """Lets kernels use it. `is_tracked` says whether its undefined bits are followed."""
        address, name = allocation.address, allocation.name.encode()
        self._allocations[address] = allocation
        bisect.insort(self._starts, address)
        undefined = allocation.undefined.ctypes.data if is_tracked else None
        self._core.device_map(self._handle, address, allocation.size, undefined, name, is_input)
        return allocation

    def upload(self, data: bytes, name: str, is_input: bool = False) -> Allocation:
        allocation = self.allocate(len(data), name, defined=True, is_input=is_input)
        allocation.data[:] = np.frombuffer(data, np.uint8)
        return allocation

    def free(self, allocation: Allocation) -> None:
        if self._allocations.pop(allocation.address, None):
            self._core.device_free(self._handle, allocation.address)
            allocation.discard()
            self._freed[allocation.address] = allocation
            if allocation.is_borrowed or len(self._freed) > _QUARANTINE:
                gone = allocation.address if allocation.is_borrowed else next(iter(self._freed))
                self._core.device_unmap(self._handle, gone)
                del self._starts[bisect.bisect_left(self._starts, gone)], self._freed[gone]

    def forget(self) -> None:
        """Drops all that refers to past launches, and the code that has no state of its own."""
        self._core.device_forget(self._handle)
        self._launches.clear()
        for code, module in list(self._modules.items()):
            if not module.is_exposed and module.image.data.tobytes() == module.first_image:
                del self._modules[code]
                self.free(module.image)

    def set_fill_byte(self, byte: int) -> None:
        """Changes what undefined memory holds, now and in later allocations and launches."""
        self._fill_byte = byte
        for allocation in list(self._allocations.values()):
            if allocation.undefined.any():
                allocation.data ^= (allocation.data ^ byte) & allocation.undefined

    def allocation_at(self, address: int) -> Allocation | None:
        if address in self._allocations:
            return self._allocations[address]
        # As a slice, because the garbage collector may free a tensor at any step.
        index = bisect.bisect(self._starts, address)
        found = next(map(self._allocations.get, self._starts[max(index - 1, 0) : index]), None)
        return found if found and 0 <= address - found.address < found.size else None

    def allocation_near(self, address: int) -> Allocation | None:
        """The one, freed or not, that an address in no allocation must have been meant for."""
        index = bisect.bisect(self._starts, address)
        starts = self._starts[max(index - 1, 0) : index + 1]
        known = (self._allocations.get(start) or self._freed.get(start) for start in starts)
        return next((each for each in known if each and each.is_near(address)), None)

    def symbol_address(self, code: CodeObject, name: str) -> int:
        module = self._load(code)
        module.is_exposed = True
        return module.image.address + code.symbols[name][0]

    def run(
        self, launch: Launch, checks: bool = True, trace: bool = False, sample: Sample | None = None
    ) -> Run:
        if refusal := launch.refusal():
            name = launch.kernel.display_name
            return Run(0, False, [Finding("launch", f"{name}: {refusal}", kernel=name)])
        module = self._load(launch.code)
        kernarg, packet = self._arguments_of(launch)
        dispatch = native.Dispatch(
            module.program,
            launch.kernel.descriptor_address,
            kernarg.address,
            packet.address,
            launch.grid,
            launch.block,
            launch.lds_bytes,
            launch.workgroups_per_cu * hardware.COMPUTE_UNITS,
            self._stall_limit,
            fill_byte=self._fill_byte,
            threads=self.threads,
            checks=checks,
            traces=trace,
        )
        if sample:
            dispatch.sample = (ctypes.c_uint32 * len(sample.workgroups))(*sample.workgroups)
            dispatch.sample_size = len(sample.workgroups)
            dispatch.wave_limit = sample.wave_limit
            dispatch.skip_arithmetic = True
        else:
            dispatch.schedule = self.schedule
        if self.breakpoint and (addresses := self.breakpoint.addresses_in(launch)):
            dispatch.breakpoint = native.Breakpoint(
                (ctypes.c_uint32 * len(addresses))(*addresses),
                len(addresses),
                self.breakpoint.workgroup_in(launch),
                self.breakpoint.wave,
            )
        self._launches.append(launch)
        number = len(self._launches) - 1
        with self._telling_progress(launch):
            executed, findings = self._collect(
                lambda sink: self._core.device_launch(self._handle, dispatch, number, sink)
            )
        if executed == native.OUT_OF_MEMORY:
            raise MemoryError(f"to emulate {launch.kernel.display_name}")
        return Run(
            abs(executed),
            executed > 0,
            [finding for finding in findings if finding.kind != "undefined-branch"],
            self._trace(module) if trace else None,
            self._core.device_products(self._handle),
            [replace(f, kind="uninitialized") for f in findings if f.kind == "undefined-branch"],
            *self._printed(),
            self._footprints(),
            self._shown(launch) if dispatch.breakpoint.count else "",
        )

    def explain_undefined(self, address: int) -> Finding | None:
        """The load behind an undefined byte; None if simply nothing has written it."""
        _, found = self._collect(
            lambda sink: self._core.device_explain_undefined(self._handle, address, sink)
        )
        return found[0] if found else None

    def _arguments_of(self, launch: Launch) -> tuple[Allocation, ...]:
        """A launch that is run in parts keeps its addresses, so that the traces can be joined."""
        if not self._launches or self._launches[-1] is not launch:
            for allocation in self._arguments:
                self.free(allocation)
            hostcall = self._core.device_open_hostcall(self._handle) if launch.calls_the_host else 0
            self._arguments = (
                self.upload(
                    launch.kernarg_segment(hostcall), "the kernel's arguments", is_input=True
                ),
                self.upload(launch.packet(), "the dispatch packet", is_input=True),
            )
        return self._arguments

    def _load(self, code: CodeObject) -> _Module:
        if code not in self._modules:
            padded = code.image.ljust(round_up(len(code.image), 64), b"\0")
            image = self.upload(padded, "the module's constants and variables")
            for offset, target in code.relocations:
                image.data[offset : offset + 8].view(np.uint64)[0] = image.address + target
            listing = "\n".join(f"{address} {size} {text}" for address, size, text in code.listing)
            program = self._core.program_create(image.address, listing.encode())
            for address, (first, end) in code.shared_arrays.items():
                self._core.program_confine(program, address, first, end)
            instructions = np.empty(len(code.listing) + 1, INSTRUCTION)
            self._core.program_describe(program, instructions.ctypes.data)
            module = self._modules[code] = _Module(
                image, program, instructions, image.data.tobytes()
            )
            weakref.finalize(module, self._core.program_destroy, program).atexit = False
        return self._modules[code]

    def _printed(self) -> tuple[list[str], int]:
        messages: list[bytes] = []
        sink = native.MessageSink(
            lambda words, count: messages.append(ctypes.string_at(words, 8 * count))
        )
        count = self._core.device_take_messages(self._handle, sink)
        return list(map(formatted, messages)), count

    def _footprints(self) -> list[Footprint]:
        found = []

        def take(address: int, use: int, edges: int, count: int) -> None:
            if allocation := self._allocations.get(address):
                copy = np.frombuffer(ctypes.string_at(edges, 8 * count), np.int64)
                found.append(Footprint(allocation, Use(use), copy))

        self._core.device_footprints(self._handle, native.FootprintSink(take))
        return found

    def _shown(self, launch: Launch) -> str:
        snapshots: list[list[int]] = []
        sink = native.MessageSink(
            lambda words, count: snapshots.append((ctypes.c_uint64 * count).from_address(words)[:])
        )
        self._core.device_take_snapshots(self._handle, sink)
        return self.breakpoint.describe(launch, snapshots) if self.breakpoint and snapshots else ""

    @contextlib.contextmanager
    def _telling_progress(self, launch: Launch) -> Iterator[None]:
        has_ended = threading.Event()

        def tell() -> None:
            while not has_ended.wait(1):
                count = (
                    f"{native.library().device_progress(self._handle):,} of {launch.workgroups:,}"
                )
                progress.tell(f"{launch.kernel.display_name[:40]}: {count} workgroups")

        teller = threading.Thread(target=tell, daemon=True)
        with contextlib.suppress(RuntimeError):  # there may be no room for a thread
            teller.start()
        try:
            yield
        finally:
            has_ended.set()
            if teller.ident:
                teller.join()

    def _trace(self, module: _Module) -> Trace:
        fields = (ctypes.c_uint64 * 4)()
        self._core.device_trace(self._handle, fields)
        events, lines = np.empty(fields[1], EVENT), np.empty(fields[3], np.uint64)
        ctypes.memmove(events.ctypes.data, fields[0], events.nbytes)
        ctypes.memmove(lines.ctypes.data, fields[2], lines.nbytes)
        return Trace(module.instructions, events, lines)

    def _collect(self, call: Callable[[Any], int]) -> tuple[int, list[Finding]]:
        raw: list[tuple[bytes, bytes, list[int]]] = []
        result = call(
            native.FindingSink(lambda kind, text, numbers: raw.append((kind, text, numbers[:14])))
        )
        return result, [self._finding(*fields) for fields in raw]

    def _finding(self, kind: bytes, message: bytes, numbers: list[int]) -> Finding:
        is_error, number, address, related, x, y, z, wave, lane, count, *calls = numbers
        launch = self._launches[number]
        text, frames = _locate(launch.code, address)
        frames += [frame for call in calls for frame in _locate(launch.code, call)[1]]
        other_text, other_frames = _locate(launch.code, related)
        places = list(map(str, frames))
        return Finding(
            kind.decode(),
            message.decode(errors="replace"),
            "error" if is_error else "warning",
            where=places[0] if places else launch.kernel.display_name,
            kernel=launch.kernel.display_name,
            instruction=text,
            workgroup=(x, y, z),
            wave=wave,
            lane=lane,
            called_from=tuple(places[1:]),
            related=other_text and ": ".join([*map(str, other_frames[:1]), other_text]),
            count=count,
            in_vendor_code=launch.is_vendor_code,
            accepted=comment_accepts(kind.decode(), (f.text for f in frames + other_frames)),
        )


def _locate(code: CodeObject, address: int) -> tuple[str | None, list[Frame]]:
    """An instruction's text and its source lines, innermost first."""
    text = code.text_at(address)
    return text, code.frames(address) if text else []
