"""What `profile` reports. Counts are emulated and times are estimated; nothing is measured."""

import statistics
from dataclasses import asdict, dataclass, field
from typing import Any

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.findings import Finding, Verdict, judge
from mxfp4_bundle.problems.problem import Size, Work
from mxfp4_bundle.timing.parameters import EMPTY_KERNEL_US

BASIS = "estimated for an MI355X under the leaderboard's timer, from emulated instructions"


@dataclass(frozen=True)
class Limit:
    """What no kernel can beat: one launch, and then the slower of memory and the MFMAs."""

    floor_us: float
    bytes: int  # of the inputs and outputs, each moved once
    flops: int
    memory_us: float
    mfma_us: float
    us: float

    @classmethod
    def of(cls, work: Work) -> "Limit":
        size, flops = work
        times = size / hardware.HBM_BYTES_PER_US, flops / hardware.FP4_FLOPS_PER_US
        return cls(EMPTY_KERNEL_US, size, flops, *times, EMPTY_KERNEL_US + max(times))


@dataclass(frozen=True)
class LineCost:
    where: str
    share: float  # of the waves' estimated time
    instructions: int


@dataclass(frozen=True)
class LaunchProfile:
    kernel: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    instructions: int
    is_sampled: bool  # if so, counts are scaled up from some of the workgroups
    span_us: float  # on top of the launch's own cost
    bound: str
    instruction_classes: dict[str, int]
    vector_registers: int  # VGPRs and AGPRs
    scalar_registers: int
    spills: int
    lds_bytes: int
    waves_per_simd: float  # that fit at once
    compute_units: int
    l1_fill_bytes: int
    memory_bytes: int  # between the L2s and memory
    bank_conflict_cycles: int
    activities: dict[str, float]  # shares of the waves' time
    resources: dict[str, float]  # the share of the span for which each is busy
    costliest_lines: list[LineCost]
    # On one CU: wave, activity, and start and end in microseconds.
    timeline: list[tuple[int, str, float, float]] = field(repr=False)


@dataclass(frozen=True)
class CaseProfile:
    shape: Size
    estimated_us: float | None  # None if the findings prevent an estimate
    launches: list[LaunchProfile] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    work: Work | None = None  # if the problem says

    @property
    def instructions(self) -> int:
        return sum(launch.instructions for launch in self.launches)

    @property
    def limit(self) -> Limit:
        return Limit.of(self.work or Work(0, 0))

    @property
    def bound(self) -> str:
        """What bounds the longest launch."""
        return max(self.launches, key=lambda launch: launch.span_us).bound if self.launches else ""

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        for launch in fields["launches"]:
            del launch["timeline"]
        derived = {
            "instructions": self.instructions,
            "bound": self.bound,
            "limit": asdict(self.limit) if self.work else None,
        }
        del fields["shape"], fields["work"]
        return self.shape.to_json() | derived | fields


@dataclass(frozen=True)
class Profile:
    file: str
    ran_on: str
    cases: list[CaseProfile]

    @property
    def geomean_us(self) -> float | None:
        times = [case.estimated_us for case in self.cases if case.estimated_us]
        return statistics.geometric_mean(times) if len(times) == len(self.cases) else None

    @property
    def status(self) -> Verdict:
        """Whether every case got an estimate. It says nothing about the results being right."""
        return judge((finding for case in self.cases for finding in case.findings), strict=False)

    def to_json(self) -> dict[str, Any]:
        cases = [case.to_json() for case in self.cases]
        return {
            "geomean_us": self.geomean_us,
            "basis": BASIS,
            "file": self.file,
            "ran_on": self.ran_on,
            "cases": cases,
        }
