from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mxfp4_bundle import bench as timing
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import EXIT_STATUS, worst
from mxfp4_bundle.cli._options import json_option, print_json, submission_argument
from mxfp4_bundle.cli._project import warn_if_stale
from mxfp4_bundle.cli._recording import record, results_option
from mxfp4_bundle.cli._running import Selection, problem_options, settings_options

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings
    from mxfp4_bundle.report.benchmarks import Timed

_STOCK = "reference"


@click.command()
@submission_argument
@problem_options
@click.option(
    "--against", metavar=f"FILE|{_STOCK}", help="Also time a second file, or the task's reference."
)
@click.option(
    "--runs",
    type=click.IntRange(3, 10_000),
    default=timing.RANKED_RUNS,
    show_default=True,
    help="The most calls to time for each shape.",
)
@results_option
@settings_options
@json_option
def bench(
    file: Path,
    selection: Selection,
    against: str | None,
    runs: int,
    store: Path,
    settings: "Settings",
    as_json: bool,
) -> None:
    """Time a file on this machine's GPU as the leaderboard does, and record the times.

    This runs the file's code: it is no sandbox. The default shapes are those of `profile`.
    """
    from mxfp4_bundle.report.benchmarks import Timed, print_benchmarks
    from mxfp4_bundle.report.console import console, showing_progress

    other_file = None if against in (None, _STOCK) else Path(str(against))
    files = [file, *filter(None, [other_file])]
    for path in files:
        readable_file(path)
    gpu = timing.require_gpu()
    cases = selection.benchmarks(file)

    def time(path: Path | None) -> Timed:
        with showing_progress(f"timing on {gpu}"):
            times = timing.bench(path, selection.problem, cases, settings, runs)
        authors = " or ".join(sorted({each.reference for each in times if each.reference}))
        return Timed(str(path or f"the reference ({authors or 'not run'})"), times)

    first = time(file)
    other = time(other_file) if against else None
    both = [*first.times, *(other.times if other else [])]
    verdict = worst(each.verdict for each in both)
    if as_json:
        head = {"verdict": verdict, "device": gpu.device, "is_gfx950": gpu.is_gfx950}
        print_json(head | _to_json(first) | {"against": _to_json(other) if other else None})
    else:
        print_benchmarks(console(), gpu, first, other)
    if measurements := timing.measurements_of(both if other_file else first.times):
        record(store, measurements, err=as_json)
    warn_if_stale(file)
    raise SystemExit(EXIT_STATUS[verdict])


def _to_json(timed: "Timed") -> dict[str, Any]:
    cases = [each.to_json() for each in timed.times]
    return {"file": timed.name, "geomean_us": timing.geomean_us(timed.times), "cases": cases}
