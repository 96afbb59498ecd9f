"""What `run` found, for the terminal."""

import shlex
import signal

from rich.console import Console
from rich.text import Text

from mxfp4_bundle.program.results import ProgramReport
from mxfp4_bundle.report.profiles import print_kernels
from mxfp4_bundle.report.verdicts import STYLES, caveats, print_finding


def print_program_report(out: Console, report: ProgramReport) -> None:
    if report.profile:
        print_kernels(out, report.profile)
    for finding in report.findings:
        print_finding(out, finding, [])
    for note in report.notes:
        out.print(f"\nnote: {note}", soft_wrap=True)
    launches = f"{report.launches:,} launch{'es' * (report.launches != 1)}"
    summary = f"{launches}, {report.instructions:,} wave-instructions"
    if not report.launches:
        summary = "it launched no kernel, so none was checked"
    if status := report.status:
        end = f"exited with status {status}" if status > 0 else f"died: {signal.strsignal(-status)}"
        summary += f"; the program {end}"
    summary += caveats(report.findings, report.verdict)
    verdict = report.verdict.upper(), STYLES[report.verdict]
    line = f" {shlex.join(report.command)}: {summary}. Emulated: {report.ran_on}."
    out.print(Text.assemble("\n", verdict, line), soft_wrap=True)
