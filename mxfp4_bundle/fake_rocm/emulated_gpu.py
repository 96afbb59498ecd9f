"""The GPU that the stand-ins drive: the emulator, and a record of what was done on it.

Device addresses are host addresses, and work is done as soon as it is submitted.
"""

import ctypes
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from mxfp4_bundle.base.findings import Acceptance, Finding, with_acceptances
from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.emulator import Allocation, Device, Dim3, Launch, Run
from mxfp4_bundle.emulator.memory import Footprint, Use
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.fake_rocm.stopwatch import Stopwatch
from mxfp4_bundle.fake_rocm.streams.clocks import DEFAULT
from mxfp4_bundle.fake_rocm.streams.queues import Queues
from mxfp4_bundle.fake_rocm.streams.trail import Work

Runner = Callable[[Device, Launch], Run]
# Is told of each piece of work: its stream, its start on the host's clock, and its length.
Listener = Callable[[Work, int, float, float], None]

_WORDS_TO_EXPLAIN = 256
_WAITS = "the kernel may be waiting for the host, which cannot run until it has ended"
_STOPPED = "a launch stopped at a finding that was accepted, so it has no result to judge"
_TIMED = "the program timed work on the GPU, and got the emulator's times"
_ESTIMATED = (
    "the program timed work on the GPU, and got estimates. Streams do not overlap in them, and a "
    "copy or one of torch's operations is charged only a launch and its traffic"
)


class EmulatedGpu:
    def __init__(self, device: Device, runner: Runner = Device.run) -> None:
        self.device = device
        self.activity = Activity()
        self.stopwatch = Stopwatch()
        self.queues = Queues(self.add, lambda: self.stopwatch.seconds())
        self.accepted: tuple[Acceptance, ...] = ()
        self.is_output_hidden = False
        self.is_quick = False  # an autotuned kernel runs with only one of its configurations
        # A whole program has no output to judge, so undefined bits are a fault when it uses them.
        self.runs_a_program = False
        self.on_news: Callable[[], None] = lambda: None  # in `activity`
        self.on_exit = lambda message: self.note(message)  # the process is about to end
        self.collect: Callable[[], None] = lambda: None  # frees what torch has let go of
        self.listeners: list[Listener] = []
        self._runner = runner

    def submit(self, stream: int, work: Work, do: Callable[[], Sequence[Footprint]]) -> None:
        """`do` does the work, now or at each replay of a graph, and returns what it used."""

        def step(on: int) -> None:
            self.collect()
            start, before = time.perf_counter(), self.stopwatch.seconds()
            footprints = do()
            if not work.is_kernel:
                self.stopwatch.charge(footprints)
            self.queues.did(on, work, footprints)
            self.activity.follow_results(work.is_kernel, footprints)
            for listener in self.listeners:
                listener(work, on, start, self.stopwatch.seconds() - before)

        self.queues.submit(stream, step, work)

    def launch(
        self,
        code: CodeObject,
        kernel: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: bytes,
        queue: int = DEFAULT,
        is_vendor_code: bool = False,
    ) -> None:
        """`arguments` is the kernel's explicit kernarg block, and `grid` counts workgroups."""
        launch = Launch(
            code, code.kernels[kernel], grid, block, shared_bytes, arguments, is_vendor_code
        )
        # While a graph holds these, no later allocation gets the address of one that is freed.
        words = np.frombuffer(arguments, np.uint64, len(arguments) // 8).tolist()
        held = list(map(self.device.allocation_at, words))
        work = Work(launch.kernel.display_name, running_line(), is_kernel=True)
        self.submit(queue, work, lambda _=held: self._run(launch))  # type: ignore[misc]

    def _run(self, launch: Launch) -> list[Footprint]:
        activity = self.activity
        if activity.is_cut_short:
            return []
        run = self.stopwatch.launch(launch, lambda: self._runner(self.device, launch))
        findings = with_acceptances(run.findings, self.accepted)
        if any(each.allocation.is_pinned and each.use == Use.READ for each in run.footprints):
            findings = [
                replace(f, kind="unsupported", message=_WAITS) if f.kind == "hang" else f
                for f in findings
            ]
        branches = with_acceptances(run.undefined_branches, self.accepted)
        # A program cannot be run again to see whether they matter, and an accepted one need not be.
        findings += [
            replace(f, severity="warning") for f in branches if self.runs_a_program or f.accepted
        ]
        if not self.runs_a_program:
            branches = [branch for branch in branches if not branch.accepted]
            activity.launches.append(
                (launch, replace(run, undefined_branches=branches, footprints=[]))
            )
        if not run.finished and not any(finding.is_error for finding in findings):
            findings.append(Finding("unsupported", _STOPPED))
        activity.launch_count += 1
        activity.instructions += run.instructions
        activity.is_cut_short = not run.finished
        if run.shown:
            activity.shown.append(run.shown)
            self.device.breakpoint = None  # once is enough
        if run.print_count:
            self._print(run)
        activity.findings += findings
        self.on_news()
        return run.footprints if run.finished else []

    def _print(self, run: Run) -> None:
        print(*run.printed, sep="", end="", flush=True)
        if (hidden := run.print_count - len(run.printed)) > 0:
            print(f"[{hidden:,} more calls of printf in this launch are not shown]", flush=True)
        if self.is_output_hidden:
            self.note("a kernel printed something; --show-output shows it")

    def free(self, allocation: Allocation) -> None:
        self.queues.forget(allocation)
        self.device.free(allocation)

    def fill(self, address: int, pattern: bytes, count: int, stream: int = DEFAULT) -> None:
        data, work = np.frombuffer(pattern * count, np.uint8), Work("a memset", running_line())

        def do() -> list[Footprint]:
            self.activity.torch_kernels["memset"] += 1
            return self._copy(address, data.ctypes.data, len(data), work)

        self.submit(stream, work, do)

    def copy(self, destination: int, source: int, size: int, stream: int = DEFAULT) -> None:
        """Either side may be device or host memory."""
        work = Work("a memcpy", running_line())
        self.submit(stream, work, lambda: self._copy(destination, source, size, work))

    def _copy(self, destination: int, source: int, size: int, work: Work) -> list[Footprint]:
        sides: list[Footprint | None] = []
        for address, use in ((destination, Use.WRITTEN), (source, Use.READ)):
            allocation = self.device.allocation_at(address) or self.device.allocation_near(address)
            start = address - allocation.address if allocation else 0
            if allocation and (allocation.is_freed or not 0 <= start <= allocation.size - size):
                state = (
                    "has been freed" if allocation.is_freed else f"holds {allocation.size} bytes"
                )
                place = f"offset {start} of {allocation.name}, which {state}"
                message = f"a memcpy or memset covers {size} bytes at {place}"
                self.report("out-of-bounds", message, work.where)
                return []
            sides.append(Footprint.of_range(allocation, use, start, size) if allocation else None)
        ctypes.memmove(destination, source, size)
        written, read = sides
        undefined = read and read.allocation.undefined[slice(*read.edges)]
        if written and not written.allocation.is_pinned:
            written.allocation.undefined[slice(*written.edges)] = (
                0 if undefined is None else undefined
            )
        elif read and undefined is not None and undefined.any():
            self._undefined_leaves(read.allocation, source, undefined)
        return [side for side in sides if side]

    def _undefined_leaves(
        self, allocation: Allocation, address: int, undefined: NDArray[np.uint8]
    ) -> None:
        """A struct's padding or a buffer's spare end may never be looked at. But a copy of nothing
        else, which a kernel has written, is a wrong result."""
        is_undefined = undefined[: len(undefined) // 4 * 4].reshape(-1, 4).all(1)
        words = np.flatnonzero(is_undefined)
        tried = words[:: len(words) // _WORDS_TO_EXPLAIN + 1].tolist()
        causes = (self.device.explain_undefined(address + 4 * word) for word in tried)
        if self.runs_a_program and (cause := next(filter(None, causes), None)):
            message = f"{cause.message}; a memcpy takes it to the host at {running_line()}"
            severity = "error" if is_undefined.all() else "warning"
            self.add(replace(cause, message=message, severity=severity))
        else:
            self.lose_track_of_undefined(allocation.name, "a memcpy")

    def lose_track_of_undefined(self, name: str, through: str) -> None:
        if self.runs_a_program:
            self.note(
                f"bytes of {name} that nothing has written go to the host through {through} at "
                f"{running_line()}; whether it uses them is not judged"
            )

    def add(self, finding: Finding) -> None:
        self.activity.findings += with_acceptances([finding], self.accepted)
        self.on_news()

    def report(self, kind: str, message: str, where: str = "", severity: str = "error") -> None:
        """The kind `unsupported` makes the case unjudged."""
        self.activity.is_cut_short |= severity == "error" and kind in ("launch", "unsupported")
        self.add(Finding(kind, message, severity, where))

    def refuse(self, reason: str) -> NoReturn:
        """Stop the file at something that is not modelled."""
        try:
            self.activity.refuse(reason)
        finally:
            self.on_news()

    def stand_in(self, what: str, is_gemm: bool = False) -> None:
        """Say that `what` was computed on the CPU."""
        if is_gemm:
            self.activity.gemm_stand_ins[what] += 1
        else:
            self.activity.torch_kernels[what] += 1
            self.note(f"{what} was computed by a stand-in on the CPU")

    def note(self, text: str) -> None:
        """Tell the user something that is no fault."""
        if text not in self.activity.notes:
            self.activity.notes.append(text)
            self.on_news()

    def note_timing(self, text: str = _TIMED) -> None:
        """The program has read the stopwatch. `text` is for one that times only the emulator."""
        self.note(_ESTIMATED if self.stopwatch.is_estimated else text)


def with_origin(name: str) -> str:
    line = running_line()
    return f"{name} (allocated at {line})" if line else name
