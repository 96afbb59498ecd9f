"""What the commands that add to results.jsonl share."""

from pathlib import Path

import click

from mxfp4_bundle.bundle import kernels_in
from mxfp4_bundle.cli._options import FILE, warn
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.problems.header import header_of
from mxfp4_bundle.problems.mxfp4.shape import BOARD

results_option = click.option(
    "--results",
    "store",
    type=FILE,
    default=records.DEFAULT_PATH,
    show_default=True,
    help="The file that holds the measurements.",
)


def board_of(text: str) -> str:
    """Whose times a file's are. A bundle's are ours, whatever its project calls the board."""
    return BOARD if kernels_in(text) else header_of(text).get("leaderboard", BOARD)


def record(store: Path, measurements: list[records.Measurement], err: bool = False) -> None:
    count = records.add(store, measurements, warn)
    known = len(measurements) - count
    already = f"; {known} already there" if known else ""
    click.echo(f"recorded {count} measurement{'s' * (count != 1)} in {store}{already}", err=err)
