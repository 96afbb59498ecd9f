from pathlib import Path
from typing import TYPE_CHECKING

import click

from mxfp4_bundle.base.files import readable_file, write_atomically
from mxfp4_bundle.base.findings import EXIT_STATUS, worst
from mxfp4_bundle.cli._options import FILE, json_option, print_json, submission_argument
from mxfp4_bundle.cli._project import warn_if_stale
from mxfp4_bundle.cli._running import Selection, problem_options, settings_options

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings
    from mxfp4_bundle.timing.timers import Timer


@click.command()
@submission_argument
@problem_options
@click.option("--against", type=FILE, help="A second file, to compare with.")
@click.option(
    "--html", type=FILE, help="Also write one offline page, with a roofline and timelines."
)
@click.option(
    "--timer",
    type=click.Choice(["ranked", "benchmark", "kernel"]),
    default="ranked",
    show_default=True,
    help="One of the leaderboard's two modes, or the timer of AMD's tables.",
)
@settings_options
@json_option
def profile(
    file: Path,
    selection: Selection,
    against: Path | None,
    html: Path | None,
    timer: "Timer",
    settings: "Settings",
    as_json: bool,
) -> None:
    """Count a file's instructions and estimate its time. This runs the file's code.

    The default shapes are those in ./shapes.yaml, without the leaderboard's four tests; with no
    such file, the leaderboard's six benchmarks.
    """
    from mxfp4_bundle.profile import profile_cases
    from mxfp4_bundle.report.console import console, showing_progress
    from mxfp4_bundle.report.profiles import print_profile

    files = [file, against] if against else [file]
    paths = [readable_file(name) for name in files]
    if html and html.resolve() in paths:
        raise click.BadParameter("that is the file to profile", param_hint="--html")
    cases = selection.benchmarks(paths[0])
    with showing_progress("profiling"):
        ours, *others = profiles = [
            profile_cases(name, selection.problem, cases, settings, timer) for name in files
        ]
    if html:
        from mxfp4_bundle.report.page import render_page

        write_atomically(html, render_page(ours, *others))
    if as_json:
        print_json(ours.to_json() | ({"against": others[0].to_json()} if others else {}))
    else:
        print_profile(console(), ours, *others)
    warn_if_stale(file)
    raise SystemExit(EXIT_STATUS[worst(result.status for result in profiles)])
