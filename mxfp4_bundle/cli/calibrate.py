import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mxfp4_bundle.base.errors import InputError, UnjudgedError
from mxfp4_bundle.base.files import require_writable, write_atomically
from mxfp4_bundle.cli._options import json_option, print_json
from mxfp4_bundle.cli._running import settings_options
from mxfp4_bundle.options import FILE

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings


@click.command()
@click.argument("timings", type=FILE, required=False)
@click.option("--score", "only_score", is_flag=True, help="Fit nothing; score the shipped model.")
@click.option(
    "-o", "--output", type=FILE, help="Write the fitted parameters, for MXFP4_BUNDLE_MODEL to name."
)
@click.option(
    "--submissions",
    type=FILE,
    metavar="TIMES.csv",
    help="Also use these times from the leaderboard, of the files that lie beside them.",
)
@click.option(
    "--moe",
    type=FILE,
    multiple=True,
    metavar="TABLE.csv",
    help="Also use the flat MXFP4 kernels of this tuned-MoE table, in its checkout of aiter.",
)
@settings_options
@json_option
def calibrate(
    timings: Path | None,
    only_score: bool,
    output: Path | None,
    submissions: Path | None,
    moe: tuple[Path, ...],
    settings: "Settings",
    as_json: bool,
) -> None:
    """Fit the timing model to TIMINGS, a CSV file in aiter's tuned-GEMM format.

    The default is the table in --aiter's checkout, or else in the amd-aiter wheel. Half of its
    (N, K) pairs are fitted, and the other half tests the fit. Published experiments on the
    memory are always fitted too.
    """
    from mxfp4_bundle.base import aiter_tables
    from mxfp4_bundle.calibrate.run import calibrate as run
    from mxfp4_bundle.fake_rocm import aiter_kernels
    from mxfp4_bundle.report.calibration import print_calibration
    from mxfp4_bundle.report.console import console, showing_progress
    from mxfp4_bundle.timing.parameters import FITTED_TO_KERNELS, FITTED_TO_SUBMISSIONS

    if only_score and output:
        raise InputError("--score fits nothing, so there is nothing for --output to hold")
    if not (timings := timings or next(iter(aiter_tables.tuned_tables(settings.aiter)), None)):
        raise UnjudgedError(f"AMD's table is not here; `{aiter_kernels.INSTALL}` installs it")
    if output:
        require_writable(output)
    with showing_progress("emulating AMD's kernels"):
        model, result = run(timings, moe, submissions, settings, only_score)
    ceilings = "hbm_bytes_per_cycle", "xcd_bytes_per_cycle"  # which are held
    shown = (*ceilings, *FITTED_TO_KERNELS, "amd_floor_us", *FITTED_TO_SUBMISSIONS)
    result["parameters"] = {name: getattr(model, name) for name in shown}
    if output:
        write_atomically(output, json.dumps(dataclasses.asdict(model), indent=2) + "\n")
    if as_json:
        print_json(result)
    else:
        print_calibration(console(), result)
