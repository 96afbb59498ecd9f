"""Findings, and the verdict that follows from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

Verdict = Literal["pass", "fail", "unjudged"]
EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "fail": 1, "unjudged": 3}


@dataclass(frozen=True)
class Finding:
    """Something wrong. The fields after `where` are set when an instruction did it."""

    kind: str
    message: str
    severity: str = "error"
    where: str = ""
    kernel: str | None = None
    instruction: str | None = None
    workgroup: tuple[int, ...] | None = None
    wave: int | None = None
    lane: int | None = None
    called_from: tuple[str, ...] = ()
    related: str | None = None  # the other instruction of a race, wait or hazard
    count: int = 1
    in_vendor_code: bool = False


def fold(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each kind and place, with its repeats counted. Errors come first."""
    folded: dict[tuple[object, ...], Finding] = {}
    for finding in findings:
        place = (finding.where, finding.called_from) if finding.kernel else finding.message
        key = (finding.kind, finding.severity, finding.kernel, place)
        first = folded.get(key)
        folded[key] = replace(first, count=first.count + finding.count) if first else finding
    errors = [finding for finding in folded.values() if finding.severity == "error"]
    # An error says all that a warning of its kind and place would.
    return errors + [
        f for (kind, _, *at), f in folded.items() if (kind, "error", *at) not in folded
    ]


def judge(findings: Iterable[Finding], strict: bool) -> Verdict:
    def verdict(finding: Finding) -> Verdict:
        if finding.kind == "unsupported":
            return "unjudged" if finding.severity == "error" else "pass"
        counts = finding.severity == "error" or (strict and not finding.in_vendor_code)
        return "fail" if counts else "pass"

    return worst(map(verdict, findings))


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    ranks: list[Verdict] = ["pass", "unjudged", "fail"]
    return max(verdicts, key=ranks.index, default="pass")
