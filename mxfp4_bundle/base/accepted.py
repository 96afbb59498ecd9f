"""Files of accepted findings: one KIND@FILE:LINE on each line, and comments after `#`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mxfp4_bundle.base.document import unknown
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import locked, read_text, write_atomically
from mxfp4_bundle.base.findings import ACCEPTABLE, Acceptance, Finding, Place

_COMMENT = re.compile(r"(^|\s)#.*")
# Code with no line table is known by its kernel's name, which has neither a dot nor a slash.
_WHERE = re.compile(r"[^:]+:[1-9][0-9]{0,8}|[^./]*[^./:]")
_HEADING = "# Findings that do not count under --accepted, each as KIND@FILE:LINE.\n"


def parse_acceptance(text: str, origin: Place | None = None) -> Acceptance:
    """Raises ValueError."""
    kind, _, where = (part.strip() for part in text.partition("@"))
    if kind not in ACCEPTABLE:
        raise ValueError(unknown("kind to accept", kind, ACCEPTABLE))
    if not _WHERE.fullmatch(where):
        raise ValueError(f"name one file and line, as in {kind}@submission.py:41")
    return Acceptance(kind, where.removeprefix("./"), origin)


def read_accepted(path: Path) -> list[Acceptance]:
    accepted = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if entry := _COMMENT.sub("", line).strip():
            try:
                accepted.append(parse_acceptance(entry, Place(str(path), number)))
            except ValueError as error:
                raise InputError(f"{path}:{number}: {error}") from None
    return accepted


def unmatched(accepted: Iterable[Acceptance], findings: Sequence[Finding]) -> list[str]:
    """A note for each entry of a file that covers no finding."""
    return [
        f"{each.origin}: {each} matched no finding of this run"
        for each in accepted
        if each.origin and not any(map(each.covers, findings))
    ]


def add_accepted(path: Path, findings: Iterable[Finding]) -> list[Acceptance]:
    """Appends an entry for each finding that can have one and has none, and returns those."""
    with locked(path):
        known, text, added = read_accepted(path), read_text(path), list[Acceptance]()
        text = text.removesuffix("\n") + "\n" if text else _HEADING
        for finding in findings:
            entry = _entry_for(finding)
            if entry and not any(each.covers(finding) for each in known + added):
                added.append(entry)
                text += f"\n# {' '.join(finding.message.split())}\n{entry}\n"
        if added:
            write_atomically(path, text)
    return added


def _entry_for(finding: Finding) -> Acceptance | None:
    """Only one that reads back as it was meant."""
    where = finding.where or finding.other_place
    try:
        entry = parse_acceptance(_COMMENT.sub("", f"{finding.kind}@{where}"))
    except ValueError:
        return None
    return entry if entry.covers(finding) and entry.where.isprintable() else None
