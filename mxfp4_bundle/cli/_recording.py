"""What the commands that add to results.jsonl share."""

from pathlib import Path

import click

from mxfp4_bundle.cli._options import FILE, warn
from mxfp4_bundle.leaderboard import records

results_option = click.option(
    "--results",
    "store",
    type=FILE,
    default=records.DEFAULT_PATH,
    show_default=True,
    help="The file that holds the measurements.",
)


def record(store: Path, measurements: list[records.Measurement], err: bool = False) -> None:
    count = records.add(store, measurements, warn)
    known = len(measurements) - count
    already = f"; {known} already there" if known else ""
    click.echo(f"recorded {count} measurement{'s' * (count != 1)} in {store}{already}", err=err)
