import shlex
from pathlib import Path

import click

from mxfp4_bundle.base.errors import INSTALL_EXTRA, BundleError, UnjudgedError
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.bundle import kernels_in
from mxfp4_bundle.cli._options import submission_argument
from mxfp4_bundle.cli._project import staleness, warn
from mxfp4_bundle.cli._recording import board_of, record, results_option
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.leaderboard import submit as popcorn
from mxfp4_bundle.leaderboard.lint import lint_file
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.registry import op_of_board
from mxfp4_bundle.report.console import console
from mxfp4_bundle.report.measurements import print_measurements


@click.command()
@submission_argument
@click.option(
    "--mode",
    type=click.Choice(list(popcorn.MODES), case_sensitive=False),
    default="test",
    show_default=True,
    help="Only `leaderboard` enters the ranking.",
)
@click.option("--dry-run", is_flag=True, help="Lint, print popcorn's command, and stop.")
@click.option("--no-verify", is_flag=True, help="Send the file without running it here first.")
@click.option(
    "--wait",
    type=click.IntRange(1, 86_400),
    default=popcorn.WAIT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for popcorn.",
)
@results_option
def submit(file: Path, mode: str, dry_run: bool, no_verify: bool, wait: int, store: Path) -> None:
    """Lint and verify FILE, send it through your popcorn, and record the result."""
    readable_file(file)
    text = records.read_submission(file)
    _lint(file)
    if stale := staleness(file):
        source = click.get_current_context().get_parameter_source("file")
        if source is click.core.ParameterSource.DEFAULT and not dry_run:
            raise BundleError(f"{stale}, or name the file to send it as it is; nothing was sent")
        warn(stale)
    if dry_run:
        found = popcorn.find_popcorn() or popcorn.PROGRAMS[0]
        click.echo(shlex.join(popcorn.command_for(Path(found).name, file, text, mode)))
        return
    if not (program := popcorn.find_popcorn()):
        raise UnjudgedError(f"popcorn was not found on the PATH: {popcorn.INSTALL}")
    board = board_of(text)
    if (op := op_of_board(board)) and not no_verify:
        _verify(file, popcorn.shapes_run(op, mode))
    elif not no_verify:
        warn(f"sending {file} to {board} unverified; `verify --task DIR` checks it")
    if records.read_submission(file) != text:
        raise BundleError(f"{file} changed while it was being checked; nothing was sent")
    with console(stderr=True).status(f"waiting for the leaderboard's {mode} run"):
        answer = popcorn.send(popcorn.command_for(program, file, text, mode), mode, wait, board)
    if answer.stdout.strip():
        click.echo(f"{answer.stdout.strip()}\n")
    for note in answer.log.notes:
        warn(note)
    if measurements := records.attribute(answer.log.measurements, text, kernels_in(text)):
        print_measurements(console(), measurements)
        record(store, measurements)
    answer.check()
    click.echo(f"{file} passed the leaderboard's {mode} run")
    if mode != "test" and not any(each.shape for each in measurements):
        click.echo(
            "this popcorn prints no time for each shape; `results add` reads the bot's report"
        )


def _lint(file: Path) -> None:
    problems = lint_file(file)
    for problem in problems:
        click.echo(problem, err=True)
    if any(problem.severity == "error" for problem in problems):
        raise BundleError(f"{file} breaks the leaderboard's rules; nothing was sent")


def _verify(file: Path, shapes: list[OpSize]) -> None:
    try:
        from mxfp4_bundle.report.verdicts import print_report
        from mxfp4_bundle.verify import verify
    except ModuleNotFoundError:
        warn(f"sending {file} unverified, as verify needs its extra: {INSTALL_EXTRA}")
        return
    with console(stderr=True).status("verifying (--no-verify skips this)"):
        report = verify(file, shapes, device="auto")
    print_report(console(), report)
    if report.verdict == "fail":
        raise BundleError(f"{file} fails verify; nothing was sent (--no-verify sends it anyway)")
    if report.verdict == "unjudged":
        warn(f"verify could not judge {file}; sending it all the same")
