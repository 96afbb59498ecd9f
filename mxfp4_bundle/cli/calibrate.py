import json
from pathlib import Path

import click

from mxfp4_bundle.base.errors import InputError, UnjudgedError
from mxfp4_bundle.base.files import write_atomically
from mxfp4_bundle.cli._options import FILE, json_option, print_json


@click.command()
@click.argument("timings", type=FILE, required=False)
@click.option("--score", "only_score", is_flag=True, help="Fit nothing; score the shipped model.")
@click.option(
    "-o", "--output", type=FILE, help="Write the fitted parameters, for MXFP4_BUNDLE_MODEL to name."
)
@json_option
def calibrate(timings: Path | None, only_score: bool, output: Path | None, as_json: bool) -> None:
    """Fit the timing model to TIMINGS, a CSV file in aiter's tuned-GEMM format.

    The default is the table in the amd-aiter wheel. Half of its (N, K) pairs are fitted, and the
    other half tests the fit.
    """
    from rich.progress import Progress

    from mxfp4_bundle.calibrate import amd_table, calibration
    from mxfp4_bundle.fake_rocm import aiter_kernels
    from mxfp4_bundle.report.calibration import print_calibration
    from mxfp4_bundle.report.console import console
    from mxfp4_bundle.timing import parameters

    if only_score and output:
        raise InputError("--score fits nothing, so there is nothing for --output to hold")
    if not (timings := timings or aiter_kernels.tuned_table()):
        raise UnjudgedError(f"AMD's table is not here; `{aiter_kernels.INSTALL}` installs it")
    rows = amd_table.read_rows(timings)
    fitted, held_out = ([], []) if only_score else calibration.split(rows)
    errors = console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("emulating AMD's kernels", total=len(rows))
        model = parameters.load_parameters() if only_score else calibration.fit(fitted)
        scores = calibration.score(rows, model, lambda: progress.advance(task))

    small = [score for score in scores if score.row.m <= calibration.SMALL_M]
    groups = {"small_m": small}
    if held_out:
        tested = set(held_out)
        groups["held_out"] = [score for score in scores if score.row in tested]
        groups["held_out_small_m"] = [score for score in small if score.row in tested]
    values = {name: getattr(model, name) for name in parameters.FITTED}
    result = calibration.summarize(scores) | {
        "not_run": len(rows) - len(scores),
        "parameters": values,
    }
    result |= {name: calibration.summarize(group) for name, group in groups.items()}
    if output:
        write_atomically(output, json.dumps(values, indent=2) + "\n")
    if as_json:
        print_json(result)
    else:
        print_calibration(console(), result)
