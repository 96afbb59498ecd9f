"""What `profile` reports. Counts are emulated and times are estimated; nothing is measured."""

import statistics
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.findings import Finding, Verdict, judge
from mxfp4_bundle.problems.problem import Size, Work
from mxfp4_bundle.timing import timers
from mxfp4_bundle.timing.parameters import load_parameters


@dataclass(frozen=True)
class Limit:
    """What no kernel can beat: one launch, as long as the slower of memory and the MFMAs."""

    floor_us: float
    bytes: int  # of the inputs and outputs, each moved once
    flops: int
    memory_us: float
    mfma_us: float
    us: float

    @classmethod
    def of(cls, work: Work, timer: timers.Timer) -> "Limit":
        size, flops = work
        times = size / hardware.HBM_BYTES_PER_US, flops / hardware.FP4_FLOPS_PER_US
        parameters = load_parameters()
        least = timers.timed_us(timer, parameters, [max(times)])
        return cls(timers.floor_us(timer, parameters), size, flops, *times, least)


@dataclass(frozen=True)
class LineCost:
    where: str
    share: float  # of the waves' estimated time
    instructions: int
    text: str = ""
    reason: str = ""  # what most of that time went to
    bank_conflict_cycles: int = 0


class InstructionCost(NamedTuple):
    where: str
    text: str
    share: float
    executed: int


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
    # On one CU: wave, activity, start and end in microseconds, and the line that it began at.
    timeline: list[tuple[int, str, float, float, str]] = field(repr=False)
    lines: list[LineCost] = field(
        default_factory=list, repr=False
    )  # all, in the order of the files
    code: list[InstructionCost] = field(default_factory=list, repr=False)
    assembly: str = field(default="", repr=False)
    replay: Any = field(default=None, repr=False, compare=False)  # for `calibrate`

    def to_json(self) -> dict[str, Any]:
        fields = asdict(replace(self, timeline=[], code=[], replay=None))
        for name in ("timeline", "code", "assembly", "replay"):
            del fields[name]
        return fields


@dataclass(frozen=True)
class CaseProfile:
    shape: Size
    estimated_us: float | None  # None if the findings prevent an estimate
    launches: list[LaunchProfile] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    work: Work | None = None  # if the problem says
    timer: timers.Timer = "ranked"
    torch: timers.TorchWork = field(default_factory=timers.TorchWork)

    @property
    def instructions(self) -> int:
        return sum(launch.instructions for launch in self.launches)

    @property
    def busy_us(self) -> float:
        """The estimate, were the timer to have no floor."""
        return timers.timed_us(
            "kernel", load_parameters(), [each.span_us for each in self.launches], self.torch
        )

    @property
    def likely_error_us(self) -> float | None:
        """Nine in ten of the measured times that the model was fitted to were this close."""
        return (
            self.estimated_us
            and self.estimated_us * timers.likely_errors(self.timer, load_parameters())[1]
        )

    @property
    def limit(self) -> Limit:
        return Limit.of(self.work or Work(0, 0), self.timer)

    @property
    def bound(self) -> str:
        """What bounds the longest launch."""
        return max(self.launches, key=lambda launch: launch.span_us).bound if self.launches else ""

    def to_json(self) -> dict[str, Any]:
        fields = asdict(replace(self, launches=[]))
        fields["launches"] = [launch.to_json() for launch in self.launches]
        derived = {
            "instructions": self.instructions,
            "likely_error_us": self.likely_error_us,
            "bound": self.bound,
            "limit": asdict(self.limit) if self.work else None,
        }
        del fields["shape"], fields["work"], fields["timer"]
        return self.shape.to_json() | derived | fields


@dataclass(frozen=True)
class Profile:
    file: str
    ran_on: str
    cases: list[CaseProfile]
    timer: timers.Timer = "ranked"
    disclaimer: ClassVar[str] = "Nothing ran on a GPU, and the results were not checked."

    @property
    def basis(self) -> str:
        median, p90 = timers.likely_errors(self.timer, load_parameters())
        return (
            f"estimated for an MI355X under {timers.DESCRIPTIONS[self.timer]}, from emulated "
            f"instructions. Half of the measured times were within {median:.0%} of their "
            f"estimates, and nine in ten within {p90:.0%}; none was of a fused HIP kernel, so the "
            "estimate for one is an extrapolation"
        )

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
            "timer": self.timer,
            "basis": self.basis,
            "file": self.file,
            "ran_on": self.ran_on,
            "cases": cases,
        }
