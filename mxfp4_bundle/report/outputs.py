"""Sends a report wherever the options ask, beside the terminal."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.accepted import add_accepted, read_accepted
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import require_writable, write_atomically
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.options.program import Outputs
from mxfp4_bundle.program.results import ProgramReport
from mxfp4_bundle.report.alerts import Alert, annotation
from mxfp4_bundle.report.sarif import sarif
from mxfp4_bundle.verify import Report


def check_outputs(outputs: Outputs, settings: Settings, program: Iterable[Path | str]) -> None:
    """Fails before the long work, if an output cannot be written or would destroy something."""
    taken = {os.path.realpath(file): "the program" for file in program}
    lists = {os.path.realpath(each.origin.file) for each in settings.accepted if each.origin}
    for name, file in outputs._asdict().items():
        if not isinstance(file, Path):
            continue
        flag, path = f"--{name.replace('_', '-')}", os.path.realpath(file)
        if path in taken:
            raise InputError(f"{flag}: {file} is {taken[path]}")
        if path in lists and name != "write_accepted":
            raise InputError(f"{flag}: {file} is the file of accepted findings")
        if file.is_file() or not file.exists():  # and no device or pipe
            require_writable(file)
            taken[path] = f"given to {flag} too"
    if outputs.write_accepted and outputs.write_accepted.exists():
        read_accepted(outputs.write_accepted)


def write_outputs(
    outputs: Outputs, report: Report | ProgramReport, settings: Settings, strict: bool
) -> list[str]:
    """Returns notes for the user."""
    if outputs.report:
        _write_json(outputs.report, report.to_json())
    if outputs.html and isinstance(report, ProgramReport) and report.profile:
        from mxfp4_bundle.report.page import render_page

        write_atomically(outputs.html, render_page(report.profile))
    if outputs.sarif:
        alerts = [Alert.of(finding, strict) for finding in report.findings]
        properties = {"verdict": report.verdict, "ranOn": report.ran_on}
        _write_json(outputs.sarif, sarif(alerts, report.file, properties))
    if not outputs.write_accepted:
        return []
    # What a comment in the source accepts needs no entry.
    wanted = [
        finding
        for finding in report.findings
        if not finding.accepted or any(each.covers(finding) for each in settings.accepted)
    ]
    note = f"entries added to {outputs.write_accepted}: "
    note += f"{len(add_accepted(outputs.write_accepted, wanted))}"
    entries = read_accepted(outputs.write_accepted)
    left = sorted({f.kind for f in wanted if not any(each.covers(f) for each in entries)})
    return [note + f"; these findings cannot be accepted: {', '.join(left)}" * bool(left)]


def annotations(findings: Sequence[Finding], strict: bool) -> str:
    """Each begins a line, however the program's own output ended."""
    lines = dict.fromkeys(annotation(Alert.of(finding, strict)) for finding in findings)
    return "".join(f"\n{line}" for line in lines) + "\n" * bool(lines)


def _write_json(file: Path, value: dict[str, Any]) -> None:
    write_atomically(file, json.dumps(value, indent=2) + "\n")
