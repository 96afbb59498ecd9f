"""How a file is to be run, and what the parent process readies before it starts a child."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.findings import Acceptance
from mxfp4_bundle.emulator import DEFAULT_STALL_LIMIT, native
from mxfp4_bundle.emulator.breakpoints import Breakpoint
from mxfp4_bundle.isolation.limits import Limits
from mxfp4_bundle.problems.problem import Case, Problem
from mxfp4_bundle.toolchain.compiler import find_compiler

DEFAULT_SECONDS = 240
DEFAULT_MEMORY_GB = 12
_SLOWEST_FLOPS = 4e8


@dataclass(frozen=True)
class Settings:
    max_instructions: int = DEFAULT_STALL_LIMIT
    timeout: float | None = None  # seconds for each case; by default it grows with the shapes
    memory_gb: float = DEFAULT_MEMORY_GB
    aiter: Path | None = None  # a checkout of ROCm/aiter
    show_output: bool = False
    checks: bool = True  # without them, only results and bounds are judged
    accepted: tuple[Acceptance, ...] = ()
    breakpoint: Breakpoint | None = None

    def limits_for(self, problem: Problem, cases: Iterable[Case]) -> Limits:
        largest = max((work.flops for work in map(problem.work, cases) if work), default=0)
        seconds = round(DEFAULT_SECONDS + largest / _SLOWEST_FLOPS)
        return Limits(self.timeout or seconds, self.memory_gb)


def prepare_emulator(settings: Settings) -> str:
    """Build the emulator, outside any child's limits. Returns what runs will have run on."""
    native.build()
    unchecked = "" if settings.checks else "; races, waits, hazards and undefined bits not judged"
    generator = find_compiler().generator
    return f"gfx950 emulator on the CPU, no GPU{unchecked}; HIP compiled by {generator}"
