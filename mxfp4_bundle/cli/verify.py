from pathlib import Path
from typing import TYPE_CHECKING

import click

from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import EXIT_STATUS
from mxfp4_bundle.cli._options import json_option, print_json, submission_argument
from mxfp4_bundle.cli._project import checked_shapes, warn_if_stale
from mxfp4_bundle.cli._running import settings_options, shapes_option
from mxfp4_bundle.problems.mxfp4.shape import Shape

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings


@click.command()
@submission_argument
@shapes_option
@click.option(
    "--seed",
    type=click.IntRange(0, 2**62),
    help="For every case's inputs.  [default: the leaderboard's]",
)
@click.option(
    "--device",
    type=click.Choice(["auto", "emulator", "gpu"]),
    default="auto",
    show_default=True,
    help="auto takes a gfx950 if there is one; gpu takes any GPU.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave the assembly and each case's tensors here.",
)
@settings_options
@json_option
def verify(
    file: Path,
    shapes: tuple[Shape, ...],
    seed: int | None,
    device: str,
    strict: bool,
    keep: Path | None,
    settings: "Settings",
    as_json: bool,
) -> None:
    """Run a file against the reference. This runs the file's code: it is no sandbox.

    The default cases are those in ./shapes.yaml, and the leaderboard's ten unless that file says
    `fallback: error`.
    """
    from mxfp4_bundle.report.console import console
    from mxfp4_bundle.report.verdicts import print_report
    from mxfp4_bundle.verify import verify as run

    readable_file(file)
    cases = list(shapes) or checked_shapes(file)
    with console(stderr=True).status(
        "verifying (the first run also compiles the emulator)"
    ) as status:
        report = run(
            file,
            cases,
            seed=seed,
            device=device,
            strict=strict,
            keep=keep,
            settings=settings,
            on_case=lambda result: status.update(f"{result.case.shape}: {result.verdict}"),
        )
    if as_json:
        print_json(report.to_json())
    else:
        print_report(console(), report)
    warn_if_stale(file)  # last, where it is seen
    raise SystemExit(EXIT_STATUS[report.verdict])
