"""What `run` reports."""

from dataclasses import asdict, dataclass, field
from typing import Any

from mxfp4_bundle.base.findings import Finding, Verdict, judge


@dataclass
class ProgramReport:
    command: list[str]
    strict: bool
    ran_on: str = "nothing"
    status: int | None = None  # the program's own; negative for a signal
    launches: int = 0
    instructions: int = 0
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """A program that fails after something that was not modelled may not be at fault."""
        verdict = judge(self.findings, self.strict)
        return "fail" if verdict == "pass" and self.status else verdict

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict} | asdict(self)
