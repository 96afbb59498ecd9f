"""The record of what an import, a call or a test did on the GPU."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn
from weakref import WeakSet

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.emulator import Launch, Run
from mxfp4_bundle.emulator.memory import Allocation, Footprint, Use


@dataclass
class Activity:
    launches: list[tuple[Launch, Run]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gemm_stand_ins: Counter[str] = field(default_factory=Counter)
    torch_kernels: Counter[str] = field(default_factory=Counter)  # each a launch, on a GPU
    torch_bytes: int = 0  # that they read and write
    shown: list[str] = field(default_factory=list)  # at the breakpoint
    estimates: list[Any] = field(default_factory=list)  # of launches, by the stopwatch
    lines_that_used_undefined: set[str] = field(default_factory=set)
    # What a kernel has written, or torch has computed from that.
    owed_to_kernels: WeakSet[Allocation] = field(default_factory=WeakSet)
    launch_count: int = 0
    instructions: int = 0
    is_cut_short: bool = False  # a launch did not finish, so nothing after it means anything
    result: Any = None

    def follow_results(self, is_kernel: bool, footprints: Sequence[Footprint]) -> None:
        owed = self.owed_to_kernels
        read = (each.allocation for each in footprints if each.use == Use.READ)
        is_owed = is_kernel or any(allocation in owed for allocation in read)
        for written in (each for each in footprints if each.use != Use.READ):
            if is_owed:
                owed.add(written.allocation)
            elif written.is_whole:
                owed.discard(written.allocation)

    def refuse(self, reason: str) -> NoReturn:
        """Reported as well as raised: a file that catches it takes a path the runner would not."""
        self.findings.append(Finding("unsupported", reason, where=running_line()))
        self.is_cut_short = True
        raise UnjudgedError(reason)
