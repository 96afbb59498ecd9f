from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mxfp4_bundle.base.files import readable_file, write_atomically
from mxfp4_bundle.base.findings import EXIT_STATUS, worst
from mxfp4_bundle.cli._options import json_option, print_json, submission_argument
from mxfp4_bundle.cli._project import declared_spans, warn_if_stale
from mxfp4_bundle.cli._running import Selection, problem_options, settings_options
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.options import FILE

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings
    from mxfp4_bundle.timing.timers import Timer


@click.command()
@submission_argument
@problem_options
@click.option(
    "--against", type=FILE, help="A second file to compare with, or `aiter` for what engines run."
)
@click.option(
    "--html", type=FILE, help="Also write one offline page, with a roofline and timelines."
)
@click.option(
    "--timer",
    type=click.Choice(["ranked", "benchmark", "kernel"]),
    help="One of the leaderboard's two modes, or the timer of AMD's tables.  "
    "[default: ranked, or kernel against aiter]",
)
@settings_options
@json_option
def profile(
    file: Path,
    selection: Selection,
    against: Path | None,
    html: Path | None,
    timer: "Timer | None",
    settings: "Settings",
    as_json: bool,
) -> None:
    """Count a file's instructions and estimate its time. This runs the file's code.

    The default shapes are those in ./shapes.yaml, without the leaderboard's four tests; with no
    such file, the leaderboard's six benchmarks.
    """
    from mxfp4_bundle.profile import profile_cases
    from mxfp4_bundle.report.comparisons import print_comparison
    from mxfp4_bundle.report.console import console, showing_progress
    from mxfp4_bundle.report.profiles import print_findings, print_profile
    from mxfp4_bundle.serving.comparison import batch_sizes, compare

    is_against_aiter = against == Path("aiter") and not Path("aiter").is_file()
    own = selection.problem if isinstance(selection.problem, OpProblem) else None
    if is_against_aiter and (timer not in (None, "kernel") or not own):
        raise click.UsageError("--against aiter goes with no --task, and under --timer kernel")
    files = [file, against] if against and not is_against_aiter else [file]
    paths = [readable_file(name) for name in files]
    if html and html.resolve() in paths:
        raise click.BadParameter("that is the file to profile", param_hint="--html")
    cases, kernels = selection.benchmarks(paths[0]), declared_spans(paths[0])
    if is_against_aiter and own and own.is_library and kernels and not selection.named:
        cases = selection.problem.cases(batch_sizes(kernels))
    timer = timer or ("kernel" if is_against_aiter else "ranked")
    with showing_progress("profiling"):
        ours, *others = profiles = [
            profile_cases(name, selection.problem, cases, settings, timer) for name in files
        ]
        comparison = compare(ours, kernels, settings) if is_against_aiter else None
    other = next(iter(others), None)
    if html:
        from mxfp4_bundle.report.page import render_page

        write_atomically(html, render_page(ours, other, comparison))
    if as_json:
        extras: dict[str, Any] = {"against": other, "aiter": comparison}
        print_json(ours.to_json() | {key: each.to_json() for key, each in extras.items() if each})
    elif comparison:
        print_findings(console(), ours)
        print_comparison(console(), comparison)
    else:
        print_profile(console(), ours, other)
    warn_if_stale(file)
    raise SystemExit(EXIT_STATUS[worst(result.status for result in profiles)])
