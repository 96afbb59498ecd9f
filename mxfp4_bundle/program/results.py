"""What `run` reports."""

import os
import shlex
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.accepted import unmatched
from mxfp4_bundle.base.findings import Finding, Verdict, judge
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.profile.kernels import ProgramProfile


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
    profile: ProgramProfile | None = None

    def add(self, found: Activity, settings: Settings) -> None:
        """All that the program's processes did."""
        self.findings, self.notes = found.findings, found.notes
        self.launches, self.instructions = found.launch_count, found.instructions
        if (stop := settings.breakpoint) and not stop.is_shown_in(self.notes):
            self.notes.append(stop.miss)
        self.notes += unmatched(settings.accepted, self.findings)
        if settings.profile:
            self.profile = ProgramProfile.of(shlex.join(self.command), self.ran_on, found.estimates)

    @property
    def file(self) -> str:
        """The first that the command names, or else its first word."""
        return next(filter(os.path.isfile, self.command), self.command[0])

    @property
    def verdict(self) -> Verdict:
        """A program that fails after something that was not modelled may not be at fault."""
        verdict = judge(self.findings, self.strict)
        return "fail" if verdict == "pass" and self.status else verdict

    def to_json(self) -> dict[str, Any]:
        profile = {"profile": self.profile and self.profile.to_json()}
        return {"verdict": self.verdict} | asdict(replace(self, profile=None)) | profile
