"""What `verify` reports."""

from dataclasses import asdict, dataclass, field
from typing import Any

from mxfp4_bundle.base.findings import Finding, Verdict, worst
from mxfp4_bundle.problems.mxfp4.shape import Shape


@dataclass(frozen=True)
class Case:
    shape: Shape
    seed: int


@dataclass(frozen=True)
class LaunchSummary:
    kernel: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    instructions: int  # one for each wave that ran it
    spills: int


@dataclass(frozen=True)
class CaseResult:
    case: Case
    verdict: Verdict
    device: str  # "emulator" or "gpu"
    findings: list[Finding]
    mismatches: int = 0
    launches: list[LaunchSummary] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        case = fields.pop("case")
        return {**case["shape"], "seed": case["seed"], **fields}


@dataclass(frozen=True)
class Report:
    file: str
    ran_on: str  # in words
    cases: list[CaseResult]

    @property
    def verdict(self) -> Verdict:
        return worst(case.verdict for case in self.cases)

    def to_json(self) -> dict[str, Any]:
        cases = [case.to_json() for case in self.cases]
        return {"verdict": self.verdict, "file": self.file, "ran_on": self.ran_on, "cases": cases}
