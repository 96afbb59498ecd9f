from pathlib import Path

import click

from mxfp4_bundle.base.errors import INSTALL_EXTRA, BundleError, InputError
from mxfp4_bundle.bundle import kernel_id, kernels_in
from mxfp4_bundle.bundle.config import Config, load_config
from mxfp4_bundle.bundle.variants import Choice
from mxfp4_bundle.cli._options import json_option, print_json, shapes_file_option
from mxfp4_bundle.cli._project import warn
from mxfp4_bundle.cli._recording import board_of, record, results_option
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.leaderboard.records import Measurement
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.options import FILE
from mxfp4_bundle.problems.header import header_of
from mxfp4_bundle.report.console import console
from mxfp4_bundle.report.measurements import Estimate, print_measurements


@click.group()
def results() -> None:
    """Import and list times that were measured on real hardware."""


@results.command()
@click.argument("log_file", metavar="LOG", type=FILE)
@click.option("--submission", type=FILE, help="The file that ran, so that tune can use its times.")
@click.option(
    "--device",
    metavar="NAME",
    help=f"The GPU, where the log names none.  [default: {records.LEADERBOARD_DEVICE}]",
)
@click.option(
    "--board",
    metavar="NAME",
    help=f"The leaderboard.  [default: the file's or the log's, else {GEMM.board}]",
)
@results_option
def add(
    log_file: Path, submission: Path | None, device: str | None, board: str | None, store: Path
) -> None:
    """Record the times in LOG: eval.py's log, the bot's report or popcorn's output.

    A LOG of - is standard input.
    """
    source = Path("/dev/stdin") if str(log_file) == "-" else log_file
    text = records.read_submission(submission) if submission else ""
    board = board or (board_of(text) if "leaderboard" in header_of(text) else None)
    log = records.read_log(source, device or records.LEADERBOARD_DEVICE, board)
    measurements = log.measurements
    if submission:
        measurements = records.attribute(measurements, text, kernels_in(text))
    for message in (*log.notes, *log.failures, *log.errors):
        warn(f"{log_file}: {message}")
    if log.is_empty:
        forms = "an eval.py log, the bot's report or popcorn's output"
        raise InputError(f"{log_file}: found no time and no verdict; expected {forms}")
    if not measurements:
        if log.failures or log.errors:
            raise BundleError(f"{log_file}: the run failed, and has no time to record")
        click.echo(f"{log_file}: the run passed, but has no time to record")
        return
    print_measurements(console(), measurements)
    record(store, measurements)
    if log.assumed_device and not device:
        assumed = records.LEADERBOARD_DEVICE
        click.echo(f"the log names no GPU, so {assumed} is assumed; --device names another")
    if not submission:
        click.echo("add it again with --submission FILE to tie the times to their kernels")
    elif unknown := [
        str(each.shape)
        for each in measurements
        if isinstance(each.shape, OpSize) and not each.kernel
    ]:
        warn(f"{submission} declares no kernel for {', '.join(unknown)}")


@results.command("list")
@click.option("--all", "everything", is_flag=True, help="Every measurement, not only the best.")
@click.option("--no-estimate", is_flag=True, help="Skip the estimates, which run the emulator.")
@shapes_file_option
@results_option
@json_option
def list_best(
    everything: bool, no_estimate: bool, shapes_file: Path | None, store: Path, as_json: bool
) -> None:
    """Show the best measurement for each shape and device, beside the estimate."""
    stored = records.load(store, warn)
    shown = stored if everything else records.best(stored)
    shown.sort(key=_place_in_list)
    per_shape = [each for each in shown if isinstance(each.shape, OpSize)]
    estimates = {} if no_estimate or not per_shape else _estimates(per_shape, shapes_file)
    if as_json:
        rows = [each.to_json() | estimates.get(each, Estimate())._asdict() for each in per_shape]
        scores = [each.to_json() for each in shown if not each.shape and each.is_of_gemm]
        others = [each.to_json() for each in shown if not (each.is_of_gemm or each in per_shape)]
        print_json(
            {"measurements": rows, "geomeans": scores}
            | ({"other_boards": others} if others else {})
        )
    elif shown:
        print_measurements(console(), shown, estimates)
    else:
        click.echo(
            f"{store} holds no measurements; `bench`, `submit` and `results add` record them"
        )


def _place_in_list(each: Measurement) -> tuple[object, ...]:
    size = (0, each.shape) if isinstance(each.shape, OpSize) else (1, str(each.shape))
    return not each.is_of_gemm, each.board, each.shape is None, size, each.device, each.mean_us


def _estimates(shown: list[Measurement], shapes_file: Path | None) -> dict[Measurement, Estimate]:
    """Whatever goes wrong here, the measurements are still listed."""
    try:
        from mxfp4_bundle.profile import estimates_for

        config = load_config(shapes_file)
        choices = {each: choice for each in shown if (choice := _choice_for(each, config))}
        with console(stderr=True).status("estimating (--no-estimate skips this)"):
            times = estimates_for(list(dict.fromkeys(choices.values()))) if choices else {}
    except ModuleNotFoundError:
        warn(f"estimates need the `verify` extra: {INSTALL_EXTRA}")
        times, choices = {}, {}
    except BundleError as error:
        warn(f"no estimates: {error}")
        times, choices = {}, {}
    return {
        each: Estimate(
            times.get(choices[each]) if each in choices else None,
            _subject(each, choices.get(each)),
        )
        for each in shown
    }


def _subject(measurement: Measurement, choice: Choice | None) -> str | None:
    if choice is None:
        return None
    return "the measured kernel" if measurement.kernel else f"shapes.yaml's {choice.variant.name}"


def _choice_for(measurement: Measurement, config: Config) -> Choice | None:
    """The recorded kernel if it still renders the same, or for no record, the listed one."""
    shape, kernel = measurement.shape, measurement.kernel
    assert isinstance(shape, OpSize)
    entry = config.entry_for(shape)
    listed = entry.choice if entry and entry.shape == shape else None
    if kernel is None or (listed and kernel_id(listed, config.target) == kernel.id):
        return listed
    try:
        choice = config.catalog.choose(shape, kernel.variant, kernel.params)
        return choice if kernel_id(choice, config.target) == kernel.id else None
    except InputError:
        return None
