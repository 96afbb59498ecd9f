"""What `verify` reports."""

from dataclasses import asdict, dataclass, field
from typing import Any

from mxfp4_bundle.base.findings import Finding, Verdict, fold, worst
from mxfp4_bundle.problems.problem import Case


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
        del fields["case"]
        return {**self.case.shape.to_json(), "seed": self.case.seed, **fields}

    @property
    def is_doubtful(self) -> bool:
        """It passed here, where every result is ready at once, and might not on the chip."""
        return self.verdict == "pass" and any(
            finding.kind == "hazard" and finding.is_warning for finding in self.findings
        )


@dataclass(frozen=True)
class Report:
    file: str
    ran_on: str  # in words
    cases: list[CaseResult]

    @property
    def findings(self) -> list[Finding]:
        """Of all the cases."""
        return fold(finding for case in self.cases for finding in case.findings)

    @property
    def verdict(self) -> Verdict:
        return worst(case.verdict for case in self.cases)

    def to_json(self) -> dict[str, Any]:
        cases = [case.to_json() for case in self.cases]
        return {
            "verdict": self.verdict,
            "may_be_wrong_on_the_chip": any(case.is_doubtful for case in self.cases),
            "file": self.file,
            "ran_on": self.ran_on,
            "cases": cases,
        }
