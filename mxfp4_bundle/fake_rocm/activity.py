"""The record of what an import, a call or a test did on the GPU."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NoReturn

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.places import running_line
from mxfp4_bundle.emulator import Launch, Run


@dataclass
class Activity:
    launches: list[tuple[Launch, Run]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gemm_stand_ins: Counter[str] = field(default_factory=Counter)
    torch_kernels: Counter[str] = field(default_factory=Counter)  # each a launch, on a GPU
    torch_bytes: int = 0  # that they read and write
    shown: list[str] = field(default_factory=list)  # at the breakpoint
    lines_that_saw_junk: set[str] = field(default_factory=set)
    launch_count: int = 0
    instructions: int = 0
    is_cut_short: bool = False  # a launch did not finish, so nothing after it means anything
    result: Any = None

    def refuse(self, reason: str) -> NoReturn:
        """Reported as well as raised: a file that catches it takes a path the runner would not."""
        self.findings.append(Finding("unsupported", reason, where=running_line()))
        self.is_cut_short = True
        raise UnjudgedError(reason)
