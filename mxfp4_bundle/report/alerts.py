"""Findings as CI's formats need them: with a level, a whole text, and a line to hang on."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from mxfp4_bundle.base.findings import Finding, Place, judge, split_place
from mxfp4_bundle.report.verdicts import details_of, label_of

_IN_TEXT, _IN_PROPERTY = "[%\r\n]", "[%\r\n:,]"  # what an annotation must escape


@dataclass(frozen=True)
class Alert:
    finding: Finding
    level: Literal["error", "warning", "note"]
    chain: Sequence[Place]  # its line, and then the calls that led there

    @classmethod
    def of(cls, finding: Finding, strict: bool) -> Self:
        """An error is what fails the run. So what was not judged is a warning."""
        chain = list(filter(None, map(place_of, (finding.where, *finding.called_from))))
        if judge([finding], strict) == "fail":
            return cls(finding, "error", chain)
        return cls(finding, "note" if finding.accepted else "warning", chain)

    @property
    def place(self) -> Place | None:
        """The innermost line in the project, since a library's file cannot be shown. The host's
        side of a race may have no line, and then the other side's serves."""
        own = (each for each in self.chain if _is_in_project(each.file))
        return next(own, self.chain[0] if self.chain else place_of(self.finding.other_place))

    @property
    def title(self) -> str:
        return f"{label_of(self.finding)} [{self.finding.kind}] on the emulated gfx950"

    @property
    def text(self) -> str:
        finding = self.finding
        is_elsewhere = finding.where and place_of(finding.where) != (self.place or "")
        details = [("at", finding.where)] * bool(is_elsewhere) + details_of(finding)
        message = "not judged: " * (finding.kind == "unsupported") + finding.message
        return "\n".join([message, *(f"{name}: {value}" for name, value in details)])


def place_of(where: str) -> Place | None:
    """With its file named from the working folder, if it lies in that."""
    place = split_place(where)
    if place and _is_in_project(place.file):
        return place._replace(file=os.path.relpath(place.file))
    return place


def _is_in_project(file: str) -> bool:
    return os.path.isfile(file) and Path(os.path.abspath(file)).is_relative_to(Path.cwd())


def annotation(alert: Alert) -> str:
    """One of GitHub's workflow commands. Escaping keeps it to one line, whatever the text holds."""
    fields = (alert.place._asdict() if alert.place else {}) | {"title": alert.title}
    properties = ",".join(f"{k}={_escaped(str(v), _IN_PROPERTY)}" for k, v in fields.items())
    level = "notice" if alert.level == "note" else alert.level
    return f"::{level} {properties}::{_escaped(alert.text, _IN_TEXT)}"


def _escaped(text: str, special: str) -> str:
    return re.sub(special, lambda found: f"%{ord(found[0]):02X}", text)
