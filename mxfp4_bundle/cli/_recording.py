"""What the commands that add to results.jsonl share."""

from pathlib import Path

import click

from mxfp4_bundle.bundle import kernels_in
from mxfp4_bundle.cli._project import warn
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.ops.registry import GEMM, OPS
from mxfp4_bundle.options import FILE
from mxfp4_bundle.problems.header import header_of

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
    boards = (OPS[shape.op].board for shape in kernels_in(text))
    return next(boards, header_of(text).get("leaderboard", GEMM.board))


def record(store: Path, measurements: list[records.Measurement], err: bool = False) -> None:
    count = records.add(store, measurements, warn)
    known = len(measurements) - count
    already = f"; {known} already there" if known else ""
    click.echo(f"recorded {count} measurement{'s' * (count != 1)} in {store}{already}", err=err)
