from pathlib import Path
from typing import TYPE_CHECKING

import click

from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import EXIT_STATUS
from mxfp4_bundle.cli._options import submission_argument
from mxfp4_bundle.cli._project import warn_if_stale
from mxfp4_bundle.cli._running import Selection, problem_options, settings_options

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings


@click.command()
@submission_argument
@problem_options
@settings_options
def asm(file: Path, selection: Selection, settings: "Settings") -> None:
    """Print the assembly of the kernels that a case launches, under their source lines.

    This runs the file's code.
    """
    from mxfp4_bundle.profile import profile_cases
    from mxfp4_bundle.report.console import console, showing_progress
    from mxfp4_bundle.report.verdicts import print_finding

    readable_file(file)
    if not selection.named:
        raise click.UsageError("name a case with --shape MxNxK, or with --case")
    with showing_progress("compiling"):
        profile = profile_cases(
            file, selection.problem, selection.named, settings, detail="assembly"
        )
    for text in dict.fromkeys(each.assembly for case in profile.cases for each in case.launches):
        click.echo(text)
    for case in profile.cases:
        for finding in case.findings:
            print_finding(console(stderr=True), finding, [str(case.shape)])
    warn_if_stale(file)
    raise SystemExit(EXIT_STATUS[profile.status])
