"""The GPU that the stand-ins drive: the emulator, and a record of what was done on it.

Device addresses are host addresses, and work is done as soon as it is submitted.
"""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import numpy as np

from mxfp4_bundle.base.findings import Acceptance, Finding, with_acceptances
from mxfp4_bundle.base.places import running_line
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.emulator import Allocation, Device, Dim3, Launch, Run
from mxfp4_bundle.emulator.memory import READ, WRITTEN, Footprint
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.fake_rocm.queues import Queues
from mxfp4_bundle.fake_rocm.streams import DEFAULT, Work

Runner = Callable[[Device, Launch], Run]

_STOPPED = "a launch stopped at a finding that was accepted, so it has no result to judge"


class EmulatedGpu:
    def __init__(self, device: Device, runner: Runner = Device.run) -> None:
        self.device = device
        self.activity = Activity()
        self.queues = Queues(self.add)
        self.accepted: tuple[Acceptance, ...] = ()
        self.is_output_hidden = False
        # A whole program has no output to judge, so undefined bits are a fault when it sees them.
        self.runs_a_program = False
        self.on_finding: Callable[[Finding], None] = lambda finding: None
        self._runner = runner

    def begin(self) -> Activity:
        """What happens from now on is recorded apart."""
        self.queues.settle()
        self.activity = Activity()
        return self.activity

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
        work = Work(launch.kernel.display_name, running_line(), is_kernel=True)
        self.queues.submit(queue, lambda stream: self._run(launch, work, stream), work)

    def _run(self, launch: Launch, work: Work, stream: int) -> None:
        activity = self.activity
        if activity.is_cut_short:
            return
        self.device.records_footprints = not self.queues.streams.is_alone(stream)
        run = self._runner(self.device, launch)
        self.queues.did(stream, work, run.footprints)
        findings = with_acceptances(run.findings, self.accepted)
        branches = [f for f in with_acceptances(run.junk_branches, self.accepted) if not f.accepted]
        if self.runs_a_program:  # it cannot be run again, to see whether they matter
            findings += [replace(branch, severity="warning") for branch in branches]
        else:
            activity.launches.append((launch, replace(run, junk_branches=branches, footprints=[])))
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
        for finding in findings:
            self.add(finding)

    def _print(self, run: Run) -> None:
        print(*run.printed, sep="", end="", flush=True)
        if (hidden := run.print_count - len(run.printed)) > 0:
            print(f"[{hidden:,} more calls of printf in this launch are not shown]", flush=True)
        if self.is_output_hidden:
            self.note("a kernel printed something; --show-output shows it")

    def symbol_address(self, code: CodeObject, name: str) -> int:
        """Where a `__device__` variable lives."""
        return self.device.symbol_address(code, name)

    def malloc(self, size: int) -> int:
        return self.device.allocate(size, with_origin("a hipMalloc allocation")).address

    def free(self, address: int) -> None:
        if allocation := self.device.allocation_at(address):
            self.device.free(allocation)

    def fill(self, address: int, pattern: bytes, count: int, stream: int = DEFAULT) -> None:
        data, work = np.frombuffer(pattern * count, np.uint8), Work("a memset", running_line())

        def step(on: int) -> None:
            self.activity.torch_kernels["memset"] += 1
            self._copy(address, data.ctypes.data, len(data), work, on)

        self.queues.submit(stream, step)

    def copy(self, destination: int, source: int, size: int, stream: int = DEFAULT) -> None:
        """Either side may be device or host memory."""
        work = Work("a memcpy", running_line())
        self.queues.submit(stream, lambda on: self._copy(destination, source, size, work, on))

    def _copy(self, destination: int, source: int, size: int, work: Work, stream: int) -> None:
        sides: list[Footprint | None] = []
        for address, use in ((destination, WRITTEN), (source, READ)):
            allocation = self.device.allocation_at(address)
            start = address - allocation.address if allocation else 0
            if allocation and start + size > allocation.size:
                place = f"offset {start} of {allocation.name}, which holds {allocation.size} bytes"
                message = f"a memcpy or memset covers {size} bytes at {place}"
                return self.report("out-of-bounds", message, work.where)
            sides.append(Footprint.of_range(allocation, start, size, use) if allocation else None)
        ctypes.memmove(destination, source, size)
        self.queues.did(stream, work, filter(None, sides))
        written, read = sides
        junk = read.allocation.undefined[read.first : read.first + size] if read else None
        if written:
            written.allocation.undefined[written.first :][:size] = 0 if junk is None else junk
        elif read and junk is not None and junk.any():
            cause = self.device.explain_junk(source + int(junk.nonzero()[0][0]))
            self.junk_reaches("the host, by a memcpy", read.allocation, cause)

    def junk_reaches(self, what: str, allocation: Allocation, cause: Finding | None) -> None:
        """`cause` is the load that brought it there, unless nothing has written the allocation."""
        line = running_line()
        if not self.runs_a_program or line in self.activity.lines_that_saw_junk:
            return  # one call of torch's may be many operations
        self.activity.lines_that_saw_junk.add(line)
        if cause:
            message = f"{cause.message}; it reaches {what} at {line}"
            return self.add(replace(cause, message=message))
        message = f"elements of {allocation.name} that nothing has written reach {what}"
        self.add(Finding("uninitialized", message, where=line))

    def add(self, finding: Finding) -> None:
        [finding] = with_acceptances([finding], self.accepted)
        self.activity.findings.append(finding)
        self.on_finding(finding)

    def report(self, kind: str, message: str, where: str = "", severity: str = "error") -> None:
        """The kind `unsupported` makes the case unjudged."""
        self.activity.is_cut_short |= severity == "error" and kind in ("launch", "unsupported")
        self.add(Finding(kind, message, severity, where))

    def refuse(self, reason: str) -> NoReturn:
        """Stop the file at something that is not modelled."""
        self.activity.refuse(reason)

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


def with_origin(name: str) -> str:
    line = running_line()
    return f"{name} (allocated at {line})" if line else name
