from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mxfp4_bundle.base.accepted import unmatched
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import EXIT_STATUS
from mxfp4_bundle.cli._options import json_option, print_json, submission_argument
from mxfp4_bundle.cli._project import warn_if_stale
from mxfp4_bundle.cli._running import (
    Selection,
    problem_options,
    settings_options,
)
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.options import FILE
from mxfp4_bundle.options.accepting import accept_options
from mxfp4_bundle.options.debugging import breakpoint_options
from mxfp4_bundle.options.emulation import checks_options
from mxfp4_bundle.options.program import Outputs, output_options

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings


@click.command()
@submission_argument
@problem_options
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
@click.option(
    "--inputs", type=FILE, help="Your own `a` and `b`, in an .npz, .pt or .safetensors file."
)
@output_options
@accept_options
@checks_options
@breakpoint_options
@settings_options
@json_option
def verify(
    file: Path,
    selection: Selection,
    seed: int | None,
    device: str,
    strict: bool,
    keep: Path | None,
    inputs: Path | None,
    outputs: Outputs,
    settings: "Settings",
    as_json: bool,
) -> None:
    """Run a file against the reference. This runs the file's code: it is no sandbox.

    The default cases are those in ./shapes.yaml, and the leaderboard's ten unless that file says
    `fallback: error`. With --task they are that problem's tests.
    """
    from mxfp4_bundle.report.console import console, showing_progress
    from mxfp4_bundle.report.outputs import annotations, check_outputs, write_outputs
    from mxfp4_bundle.report.verdicts import print_report
    from mxfp4_bundle.verify import verify_cases

    check_outputs(outputs, settings, [readable_file(file)])
    problem = selection.problem
    if not inputs:
        cases = selection.tests(file)
    elif isinstance(problem, OpProblem) and not selection.named:
        problem = replace(problem, inputs_file=readable_file(inputs))
        cases = problem.tests
    else:
        raise click.UsageError("--inputs gives the one case, so it goes with no --shape or --task")
    with showing_progress("verifying (the first run also compiles the emulator)"):
        report = verify_cases(file, problem, cases, settings, seed, device, strict, keep)
    notes = unmatched(settings.accepted, report.findings)
    notes += write_outputs(outputs, report, settings, strict)
    if as_json:
        print_json(report.to_json())
    else:
        print_report(console(), report)
    if outputs.annotate:
        click.echo(annotations(report.findings, strict), nl=False, err=as_json)
    for note in notes:
        click.echo(f"note: {note}", err=True)
    warn_if_stale(file)  # last, where it is seen
    raise SystemExit(EXIT_STATUS[report.verdict])
