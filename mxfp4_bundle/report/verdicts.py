"""A verify report for the terminal."""

from collections import Counter
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from mxfp4_bundle.base.findings import Finding, Verdict
from mxfp4_bundle.report.console import table
from mxfp4_bundle.report.names import kernel_label, shortened
from mxfp4_bundle.verify import Report

STYLES = {
    "pass": "green",
    "fail": "bold red",
    "unjudged": "yellow",
    "error": "bold red",
    "warning": "yellow",
    "accepted": "cyan",
}
_WARNINGS_OF_A_KIND = 5


def print_report(out: Console, report: Report) -> None:
    cases = table("shape", "verdict", "kernels", right=("wave-instructions",))
    for result in report.cases:
        cases.add_row(
            str(result.case.shape),
            Text(result.verdict, STYLES[result.verdict]),
            "\n".join(
                kernel_label(report.file, result.case.shape, each.kernel)
                for each in result.launches
            )
            or "-",
            "\n".join(f"{launch.instructions:,}" for launch in result.launches) or "-",
        )
    out.print(cases)
    _print_findings(out, report)
    for note in dict.fromkeys(note for result in report.cases for note in result.notes):
        out.print(f"\nnote: {note}", soft_wrap=True)
    counts = Counter(result.verdict for result in report.cases)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    verdict = (report.verdict.upper(), STYLES[report.verdict])
    how = "Emulated" if report.cases[0].device == "emulator" else "Run"
    summary += caveats([f for case in report.cases for f in case.findings], report.verdict)
    out.print(
        Text.assemble("\n", verdict, f" {report.file}: {summary}. {how}: {report.ran_on}."),
        soft_wrap=True,
    )


def caveats(findings: list[Finding], verdict: Verdict) -> str:
    """What the verdict's line must add."""
    count = len({(finding.kind, finding.where) for finding in findings if finding.accepted})
    text = f"; {count} finding{'s' * (count > 1)} accepted" if count else ""
    if verdict == "pass" and any(f.kind == "hazard" and f.is_warning for f in findings):
        text += ", but a hazard means that the result may be wrong on the chip"
    return text


def _print_findings(out: Console, report: Report) -> None:
    """A finding that several shapes share is printed once."""
    groups: dict[object, tuple[Finding, list[str]]] = {}
    for result in report.cases:
        for finding in result.findings:
            key = (
                (finding.kind, finding.severity, finding.where, finding.called_from)
                if finding.kernel
                else replace(finding, count=1)
            )
            groups.setdefault(key, (finding, []))[1].append(str(result.case.shape))
    warnings: Counter[str] = Counter()
    for finding, shapes in sorted(groups.values(), key=lambda group: group[0].severity):
        warnings[finding.kind] += finding.severity == "warning"
        if warnings[finding.kind] <= _WARNINGS_OF_A_KIND:
            print_finding(out, finding, list(dict.fromkeys(shapes)))
    for kind, count in warnings.items():
        if count > _WARNINGS_OF_A_KIND:
            out.print(
                f"\n{count - _WARNINGS_OF_A_KIND} more {kind} warnings; --json lists them all"
            )


def print_finding(out: Console, finding: Finding, shapes: list[str]) -> None:
    label = label_of(finding)
    place = f"{finding.where}: " if finding.where else ""
    heading = (f"{label} [{finding.kind}]", STYLES[label])
    out.print(Text.assemble("\n", (place, "bold"), heading, f" {finding.message}"), soft_wrap=True)
    details = details_of(finding)
    if shapes:
        details.append(("shapes", ", ".join(shapes)))
    for name, value in details:
        out.print(f"  {name + ':':<13}{value}", soft_wrap=True)


def label_of(finding: Finding) -> str:
    if (finding.kind, finding.severity) == ("unsupported", "error"):
        return "unjudged"
    return "accepted" if finding.accepted else finding.severity


def details_of(finding: Finding) -> list[tuple[str, str]]:
    details = [("called from", caller) for caller in finding.called_from]
    if finding.instruction:
        times = f", {finding.count:,} times" if finding.count > 1 else ""
        who = f"workgroup {finding.workgroup}, wave {finding.wave}, lane {finding.lane}{times}"
        details += [
            ("instruction", finding.instruction),
            ("first in", f"{shortened(finding.kernel or '')}, {who}"),
        ]
    if finding.related:
        details.append(("the other", finding.related))
    if finding.in_vendor_code:
        details.append(("inside", "AMD's own code, where a warning does not fail --strict"))
    if finding.is_remote:
        details.append(("weight", "so unlikely a case does not fail --strict"))
    if finding.schedule:
        details.append(("schedule", f"seed {finding.schedule}"))
    return details
