"""Findings, and the verdict that follows from them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Verdict = Literal["pass", "fail", "unjudged"]
EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "fail": 1, "unjudged": 3}
# The kinds that come of a rule, which a user may know better than. The others are observed facts.
ACCEPTABLE = ("lds-race", "global-race", "missing-wait", "hazard", "out-of-bounds", "uninitialized")

_ACCEPTING_COMMENT = re.compile(r"(?://|#|/\*).*\bmxfp4-bundle: *accept +([\w, -]+)")


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def split_place(where: str) -> Place | None:
    """None unless it is FILE:LINE. Code with no line table has its kernel's name there."""
    found = re.fullmatch(r"(.+):([1-9][0-9]{0,8})", where)
    return Place(found[1], int(found[2])) if found else None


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
    accepted: bool = False  # by the user, so that it does not count
    is_remote: bool = False  # a warning about a case so unlikely that it does not fail --strict
    schedule: int | None = None  # its seed, if the finding came of a varied one

    @property
    def other_place(self) -> str:
        return (self.related or "").partition(": ")[0]

    @property
    def is_error(self) -> bool:
        return self.severity == "error" and not self.accepted

    @property
    def is_warning(self) -> bool:
        """One that `--strict` fails on."""
        is_excused = self.accepted or self.in_vendor_code or self.is_remote
        return self.severity == "warning" and self.kind != "unsupported" and not is_excused


@dataclass(frozen=True)
class Acceptance:
    """A user's word that the findings of one kind at one line are no fault."""

    kind: str
    where: str
    origin: Place | None = None  # in a file of them

    def __str__(self) -> str:
        return f"{self.kind}@{self.where}"

    def covers(self, finding: Finding) -> bool:
        places = (finding.where, *finding.called_from, finding.other_place)
        return finding.kind == self.kind and any(is_same_location(p, self.where) for p in places)


def is_same_location(one: str, other: str) -> bool:
    """Two spellings of FILE:LINE, of which either may have more of the path."""
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


def comment_accepts(kind: str, lines: Iterable[str]) -> bool:
    """Whether one of these source lines has a comment `mxfp4-bundle: accept KIND`."""
    comments = filter(None, map(_ACCEPTING_COMMENT.search, lines))
    return kind in ACCEPTABLE and any(kind in re.split("[, ]+", found[1]) for found in comments)


def with_acceptances(findings: Iterable[Finding], accepted: Iterable[Acceptance]) -> list[Finding]:
    return [
        replace(f, accepted=True) if any(each.covers(f) for each in accepted) else f
        for f in findings
    ]


def fold(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each kind and place, with its repeats counted. Errors come first."""
    folded: dict[tuple[object, ...], Finding] = {}
    for finding in findings:
        place = (finding.where, finding.called_from) if finding.kernel else finding.message
        key = (finding.kind, finding.severity, finding.kernel, place, finding.accepted)
        first = folded.get(key)
        folded[key] = replace(first, count=first.count + finding.count) if first else finding
    errors = [finding for finding in folded.values() if finding.severity == "error"]
    # An error says all that a warning of its kind and place would.
    return errors + [
        f for (kind, _, *at), f in folded.items() if (kind, "error", *at) not in folded
    ]


def judge(findings: Iterable[Finding], strict: bool = False) -> Verdict:
    def verdict(finding: Finding) -> Verdict:
        if finding.is_error:
            return "unjudged" if finding.kind == "unsupported" else "fail"
        return "fail" if strict and finding.is_warning else "pass"

    return worst(map(verdict, findings))


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    ranks: list[Verdict] = ["pass", "unjudged", "fail"]
    return max(verdicts, key=ranks.index, default="pass")
